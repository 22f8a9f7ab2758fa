"""A copy of the package with an example from docs/contributing.md added to one of its files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import streameval

GUIDE = Path(__file__).parents[1] / "docs" / "contributing.md"


def example(heading):
    section = GUIDE.read_text(encoding="utf-8").partition(f"## {heading}\n")[2]
    return re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]


def run_extended(folder, file, before, addition, program, more=()):
    """What `program` prints, once `addition` stands in front of the text `before` in that file.

    `more` has further additions, each as its file, `before` and `addition`.
    """
    package = folder / "streameval"
    shutil.copytree(Path(streameval.__file__).parent, package)
    for name, place, text in [(file, before, addition), *more]:
        head, _, tail = (package / name).read_text(encoding="utf-8").rpartition(place)
        assert head
        (package / name).write_text(head + text + place + tail, encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)
