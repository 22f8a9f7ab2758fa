"""The examples in the manual run, and say what they are shown to say.

`pycon` blocks are doctests. In `console` blocks each `$ ` line is run by bash, and each line shown
under it must occur in its output, with `...` standing for anything. A page's blocks run in order,
in one folder and one namespace. Those that need a cluster are run by tests/spark/test_cluster.py.
"""

import doctest
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.needs import need_module, need_program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXTRAS = {"service.md": "fastapi", "library.md": "mlflow"}
BLOCK = re.compile(r"^```(pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def run_python(block, name, namespace):
    example = doctest.DocTestParser().get_doctest(block, namespace, name, name, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    complaints = []
    runner.run(example, out=complaints.append, clear_globs=False)
    namespace.update(example.globs)
    assert not complaints, "".join(complaints)


def run_commands(block):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        done = subprocess.run(
            [need_program("bash"), "-o", "pipefail", "-c", command],
            env=os.environ | {"PATH": path, "COLUMNS": "100"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        output = " ".join((done.stdout + done.stderr).split())
        for line in shown:
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
            assert re.search(pattern, output), f"{command}\nlacks: {line}\n{done.stdout}"


def pages_with_examples():
    """A page of commands starts a process for each, so it is slow. The README is always checked."""
    for page in PAGES:
        if languages := {language for language, _ in BLOCK.findall(text_of(page))}:
            is_slow = "console" in languages and page.name != "README.md"
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] if is_slow else [])


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples(page, tmp_path, monkeypatch):
    if page.name in EXTRAS:
        need_module(EXTRAS[page.name])
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, block in BLOCK.findall(text_of(page)):
        run_python(block, page.name, namespace) if language == "pycon" else run_commands(block)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of(PAGES[0])] == []
