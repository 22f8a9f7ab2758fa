"""Delta tables: the deltalake library says which files hold the rows, which are read as Parquet.

A compaction puts old and new rows together in new files, in any order. So a daily job remembers the
version that it has read, and takes from the table's log the files that were appended since.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlparse

import pyarrow as pa

from streameval.errors import InputError, MissingExtra
from streameval.readers.columnar import Columnar, Parquet
from streameval.readers.history import FileHistory
from streameval.readers.source import reading
from streameval.readers.text import Table

Action = dict[str, Any]  # as the log has it: a file's `path`, and its `partitionValues`


def open_delta(path: str, history: FileHistory | None) -> Columnar:
    """Open a table's current rows or, if its log shows them, those that the `history` lacks."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise MissingExtra(f"{path} is a Delta table, which", "delta") from None
    root, versions = Path(path).resolve(), history.delta_versions if history else {}
    with TemporaryDirectory() as alias:
        if has_escapes := "%" in str(root):  # the library would read a%20b as "a b"
            Path(alias, "_delta_log").symlink_to(root / "_delta_log")
        try:
            table = DeltaTable(alias if has_escapes else root.as_uri())
            schema = table.to_pyarrow_dataset().schema  # it refuses what plain files cannot show
        except DeltaError as error:
            raise InputError(f"{path} is a Delta table that cannot be read ({error})") from None
        id = str(table.metadata().id)
        appended = _appended(root, versions[id], table.version()) if id in versions else None
        files = _current(table) if appended is None else appended

    def batches(names: list[str], size: int) -> Iterator[Table]:
        for action in files:
            with reading(path), _place(root, action).open("rb") as opened:
                file, stated = Parquet(path, opened), action["partitionValues"]
                stored = set(file.schema.names) - set(stated)
                for batch in file.batches([name for name in names if name in stored], size):
                    for name in set(names) - stored:  # of the partition, or added since
                        value = _typed(stated.get(name), schema.field(name).type)
                        batch = batch.append_column(name, pa.repeat(value, len(batch)))
                    yield batch

    rows = Columnar(path, schema, batches)
    rows.repeats_earlier_rows = id in versions and appended is None
    versions[id] = table.version()
    return rows


def _current(table: Any) -> list[Action]:
    """Return the files of the current version, in the order in which they were written."""
    added = pa.table(table.get_add_actions(flatten=True))
    added = added.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    names = table.metadata().partition_columns
    stated = {name: added[f"partition.{name}"].cast(pa.string()).to_pylist() for name in names}
    return [
        {"path": path, "partitionValues": {name: stated[name][row] for name in names}}
        for row, path in enumerate(added["path"].to_pylist())
    ]


def _appended(root: Path, after: int, until: int) -> list[Action] | None:
    """Return the files that were appended in these versions.

    Returns None if rows were also changed or deleted, or if those files have been cleared away.
    """
    commits = [root / "_delta_log" / f"{number + 1:020}.json" for number in range(after, until)]
    if until < after or not all(map(Path.exists, commits)):
        return None
    lines = [json.loads(line) for commit in commits for line in commit.read_bytes().splitlines()]
    added, removed = (
        [line[kind] for line in lines if kind in line and line[kind]["dataChange"]]
        for kind in ("add", "remove")
    )
    return added if not removed and all(_place(root, file).exists() for file in added) else None


def _place(root: Path, action: Action) -> Path:
    """Return where a file lies. The log has a URL, which may be relative to the table."""
    return root / unquote(urlparse(action["path"]).path)


def _typed(text: str | None, kind: Any) -> Any:
    """Return a partition's value, which the log has as text. Its instants are in UTC."""
    if text and getattr(kind, "tz", None):
        text = text.removesuffix("Z") + "Z"
    return pa.scalar(text).cast(kind) if text else pa.scalar(None, kind)
