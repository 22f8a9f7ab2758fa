"""Importing the package changes nothing in the process of the program that uses it."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import streameval

PACKAGE = Path(streameval.__file__).parent

# The libraries are imported first, as what they change is not ours to prevent.
SCRIPT = """
import csv, decimal, gc, importlib, json, locale, logging, os, random, signal, socket, sys
import threading, warnings
import numpy, pyarrow

def import_all(names):
    for name in names:
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:  # an extra may not be installed
            if error.name.startswith("streameval"):
                raise

def settings():
    return {
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "decimal": repr(decimal.getcontext()),
        "environment": (dict(os.environ), os.getcwd(), list(sys.path)),
        "garbage": (gc.isenabled(), gc.get_threshold()),
        "hooks": (sys.excepthook, threading.excepthook, sys.stdout, sys.stderr),
        "limits": (sys.getrecursionlimit(), sys.getswitchinterval(), socket.getdefaulttimeout()),
        "locale": locale.setlocale(locale.LC_ALL),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "numpy": (numpy.geterr(), numpy.get_printoptions()),
        "pyarrow": (pyarrow.cpu_count(), pyarrow.default_memory_pool().backend_name),
        "random": (random.getstate(), repr(numpy.random.get_state())),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "threads": threading.enumerate(),
        "warnings": list(warnings.filters),
    }

libraries, ours = json.load(sys.stdin)
import_all(libraries)
before = settings()
import_all(ours)
print(json.dumps([name for name, value in settings().items() if value != before[name]]))
"""


def libraries_imported_by(path):
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield statement.module


@pytest.mark.slow
def test_importing_every_module_changes_no_setting_of_the_process():
    paths = [path for path in sorted(PACKAGE.rglob("*.py")) if path.stem != "__main__"]
    dotted = (".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in paths)
    ours = [name.removesuffix(".__init__") for name in dotted]
    imported = {name for path in paths for name in libraries_imported_by(path)}
    libraries = sorted(name for name in imported if not name.startswith("streameval"))
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        input=json.dumps([libraries, ours]),
        stdout=subprocess.PIPE,
        text=True,
        cwd=PACKAGE.parent,
        check=True,
    )
    assert json.loads(done.stdout) == []
