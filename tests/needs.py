"""Outside things that a test needs: it skips without them, but fails in CI."""

import importlib
import os
import shutil

import pytest


def lacking(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what}, and CI must have it")
    pytest.skip(what, allow_module_level=True)


def need_program(name):
    return shutil.which(name) or lacking(f"the program {name} is not on PATH")


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return lacking(f"the module {name} is not installed")
