"""Turning what the user names as input into a list of files, Delta tables and data frames.

A folder stands for its data files. One that belongs to a Delta, Hudi or Iceberg table is not read
file by file, as its files may hold rows that the table has deleted.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from streameval.errors import InputError
from streameval.readers.frames import is_stream
from streameval.readers.names import show_names

_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Input:
    """A path, or else a data frame or a stream of them, with a name for messages."""

    name: str
    partition: Mapping[str, str | None] = field(default_factory=dict)  # from day=2024-01-31/
    frame: Any = None

    @property
    def can_be_read_again(self) -> bool:
        """Whether a second reading gives the same rows, as that of a pipe or a stream may not."""
        if self.frame is not None:
            return not is_stream(self.frame)
        return self.name != "-" and (Path(self.name).is_file() or Path(self.name).is_dir())


def inputs_in(given: Any, name: str, notify: Callable[[str], None]) -> list[Input]:
    """Return the inputs that a path, a data frame or a list of them stands for.

    `name` is what messages call a data frame.
    """
    if isinstance(given, list | tuple):
        found = list(chain.from_iterable(inputs_in(item, name, notify) for item in given))
        paths = [Path(item.name).absolute() for item in found if item.frame is None]
        above = {folder for path in paths for folder in path.parents}
        for table in sorted(folder for folder in above if (folder / "_delta_log").is_dir()):
            notify(f"{table} is a Delta table, whose files may hold deleted rows; name its folder")
        return found
    if not isinstance(given, str | os.PathLike):
        return [given if isinstance(given, Input) else Input(name, frame=given)]
    path = Path(given)
    if given == "-" or not path.is_dir() or (path / "_delta_log").is_dir():
        return [Input(os.fspath(given))]
    found = [Input(str(path / file), _partition(file)) for file in _files_in(path, notify)]
    if not found:
        raise InputError(f"{path} is a folder with no files to read")
    return found


def _files_in(folder: Path, notify: Callable[[str], None]) -> Iterator[Path]:
    """Return a folder's data files, relative to it, in the order of their names, 2 before 10.

    Names that start with "." or "_" are left out. So, with a notice, are a README, files that
    Hadoop is still copying, files of another suffix beside part-* files, and those that a Spark
    stream has not committed.
    """
    import pyarrow as pa
    import pyarrow.dataset

    root = folder.resolve()
    signs = [folder.rglob(sign) for sign in ("_delta_log", ".hoodie", "metadata/*.metadata.json")]
    if found := next(chain(*signs, *(above.glob("_delta_log") for above in root.parents)), None):
        raise InputError(
            f"{found} belongs to a table whose files may hold deleted rows; "
            "name a Delta table's own folder, and export any other"
        )
    listed = pyarrow.dataset.dataset(root, pa.schema([])).files
    files = [Path(file).relative_to(root) for file in sorted(listed, key=_padded)]
    left_out = {file for file in files if file.stem == "README" or file.suffix == "._COPYING_"}
    if suffixes := {file.suffix for file in set(files) - left_out if file.match("part[-.]*")}:
        left_out |= {file for file in files if file.suffix not in suffixes}
    for log in (above / "_spark_metadata" for above in (root, *root.parents)):
        if log.is_dir():  # a stream lists there the files that it committed
            entries = "".join(batch.read_text(errors="replace") for batch in log.glob("[0-9]*"))
            committed = set(re.findall(r'"path":"[^"]*/([^"/]+)"', entries))
            left_out |= {file for file in files if file.name not in committed}
    if left_out:
        notify(f"{folder}: left out, as not of its table: {show_names(sorted(map(str, left_out)))}")
    return (file for file in files if file not in left_out)


def _padded(path: str) -> str:
    """Return a path with zeros before its numbers, so that they sort by their value."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _partition(file: Path) -> dict[str, str | None]:
    """Return the columns that a file's folders state, as Hive writes them: day=2024-01-31/."""
    pairs = (part.split("=", 1) for part in file.parent.parts if "=" in part)
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}
