"""The package's structure: layers, no import circles, private names, and lazy heavy libraries."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import streameval

PARTS = [
    "errors",
    "state",
    "metrics",
    "sketch",
    "evaluation",
    "explain",
    "judging",
    "settings",
    "migration",
    "nowcast",
    "report",
    "render",
    "monitoring",
    "online",
    "readers",
    "notify",
    "store",
    "replay",
    "run",
    "service",
    "loading",
    "simulate",
    "spark",
    "cli",
    "__main__",
]
PACKAGE = Path(streameval.__file__).parent
SOURCES = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]


def nodes(source):
    return ast.walk(ast.parse((PACKAGE / source).read_text(encoding="utf-8")))


def part_of(source):
    return source.parts[0].removesuffix(".py")


def imported(source):
    for node in nodes(source):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{source} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_only_from_those_above_it(part):
    allowed = {*PARTS[: PARTS.index(part) + 1], "__version__"}
    sources = [source for source in SOURCES if part_of(source) == part]
    assert sources
    for source in sources:
        used = {name.split(".")[1] for name in imported(source) if name.startswith("streameval.")}
        assert used <= allowed, source


def test_every_file_is_in_a_part():
    assert set(map(part_of, SOURCES)) == {*PARTS, "__init__"}


def test_no_files_import_each_other_in_a_circle():
    """Imports in functions, and those for types alone, count too."""
    modules = {
        ".".join(("streameval", *source.with_suffix("").parts)).removesuffix(".__init__"): source
        for source in SOURCES
    }
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in imported(source)}
        for module, source in modules.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(modules)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_names(source):
    """The private names that a file defines, and those that it uses on other objects than self."""
    defined, used = set(), set()
    for node in nodes(source):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            is_own = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
            (defined if is_own else used).add(node.attr)
    return set(filter(is_private, defined)), set(filter(is_private, used))


@pytest.mark.parametrize("part", PARTS)
def test_a_part_touches_no_private_name_of_another(part):
    sources = [source for source in SOURCES if part_of(source) == part]
    own = {"_asdict", "_make", "_replace", "_fields"}  # a named tuple's, which are public
    own |= {"_PARTITION_EOF", "_AUTO_OFFSET_RESET"}  # as are these error codes of librdkafka
    own = own.union(*(private_names(source)[0] for source in sources))
    for source in sources:
        assert private_names(source)[1] <= own, source
        for name in imported(source):
            if name.startswith("streameval.") and name.split(".")[1] != part:
                assert not any(map(is_private, name.split("."))), (source, name)


def test_every_file_and_class_says_what_it_is():
    silent = [
        f"{source}: {getattr(node, 'name', '')}"
        for source in SOURCES
        for node in nodes(source)
        if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node)
    ]
    assert not silent


def test_evaluating_loads_no_heavy_library():
    program = "import streameval, sys; streameval.Evaluator().snapshot(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"jinja2", "pandas", "plotly", "pyarrow", "rich", "river", "scipy"} & set(loaded)


def test_every_public_name_is_there():
    assert [getattr(streameval, name).__name__ for name in streameval.__all__] == streameval.__all__
