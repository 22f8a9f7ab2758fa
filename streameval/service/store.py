"""The state folder: a journal of what was accepted, and a checkpoint that it continues.

They are two databases, so that they can commit apart. The journal commits with every batch. The
checkpoint's transaction stays open while the waiting rows change, and commits only together with
the Monitor's own state. So a crash takes both back to the same batch, and the journal has the rest.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from streameval.readers.text import Table
from streameval.service.table import DiskTable

FORMAT = 1
KEPT_RECEIPTS = 100_000
KEPT_REJECTS = 1_000

_APPLICATION = int.from_bytes(b"SEvl")
_PIECE = 2**22
_JOURNAL = """
CREATE TABLE batches (number INTEGER PRIMARY KEY AUTOINCREMENT, kind, invalid, rows);
CREATE TABLE facts (name PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE offsets (topic, partition, next, PRIMARY KEY (topic, partition)) WITHOUT ROWID;
CREATE TABLE receipts (number INTEGER PRIMARY KEY, key UNIQUE, digest, answer);
CREATE TABLE rejects (number INTEGER PRIMARY KEY, place, reason, record);
"""
_CHECKPOINT = "CREATE TABLE monitor (piece INTEGER PRIMARY KEY, batch, state);"

Offsets = dict[tuple[str, int], int]


class Entry(NamedTuple):
    """A batch of the journal: its valid rows, converted and dated, and how many others it had."""

    kind: str
    invalid: int
    rows: Table | None


class Reject(NamedTuple):
    place: str
    reason: str
    record: str


class Store:
    """Only one Store can have a folder open. Changes last once `commit` or `checkpoint` returns."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as opened:
            self._journal = opened.enter_context(closing(self._open("journal", _JOURNAL)))
            self._checkpoint = opened.enter_context(closing(self._open("checkpoint", _CHECKPOINT)))
            self.close = opened.pop_all().close

    def _open(self, name: str, schema: str) -> sqlite3.Connection:
        path = self.folder / f"{name}.sqlite"
        database = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            is_new = _check_format(database, path)
            for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
                database.execute(f"PRAGMA {setting}")
            database.execute("PRAGMA temp_store = MEMORY")
            marks = f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {FORMAT};"
            database.executescript(f"BEGIN EXCLUSIVE; {schema + marks if is_new else ''} COMMIT;")
        except (sqlite3.Error, ValueError) as error:
            database.close()
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise ValueError(
                    f"{self.folder} is in use by another process; stop it, or give another --state"
                ) from None
            if isinstance(error, ValueError):
                raise
            raise OSError(f"{path} cannot be opened: {error}") from None
        return database

    def rewind(self) -> tuple[bytes | None, DiskTable, DiskTable]:
        """Go back to the checkpoint. Gives the saved Monitor, its predictions and its labels."""
        database = self._checkpoint
        database.rollback()
        database.execute("BEGIN")
        self._tables = DiskTable(database, "predictions", 23), DiskTable(database, "labels", 20)
        self._changes = database.total_changes
        pieces = database.execute("SELECT state FROM monitor ORDER BY piece")
        return b"".join(piece for (piece,) in pieces) or None, *self._tables

    def entries(self) -> Iterator[Entry]:
        """The batches since the checkpoint."""
        (done,) = self._checkpoint.execute("SELECT coalesce(max(batch), 0) FROM monitor").fetchone()
        after = "FROM batches WHERE number > ?"
        (count,) = self._journal.execute(f"SELECT count(*) {after}", (done,)).fetchone()
        if done + count != self._last_batch():
            raise ValueError(
                f"the journal and the checkpoint in {self.folder} do not belong together; "
                "restore the whole folder from one copy"
            )
        query = f"SELECT kind, invalid, rows {after} ORDER BY number"
        with closing(self._journal.execute(query, (done,))) as rows:
            for kind, invalid, data in rows:
                yield Entry(kind, invalid, data and pa.ipc.open_stream(data).read_all())

    def append(self, entry: Entry) -> int:
        data = None
        if entry.rows:
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, entry.rows.schema) as writer:
                writer.write_table(entry.rows)
            data = memoryview(stream.getvalue())
        query = "INSERT INTO batches VALUES (NULL, ?, ?, ?)"
        return self._journal.execute(query, (entry.kind, entry.invalid, data)).lastrowid or 0

    def void(self, number: int) -> None:
        """Count a batch's only row as invalid after all."""
        query = "UPDATE batches SET invalid = invalid + 1, rows = NULL WHERE number = ?"
        self._journal.execute(query, (number,))

    def commit(self) -> None:
        self._journal.commit()

    def rollback(self) -> bool:
        """Drop what has not been committed to the journal, and say if there was any."""
        changed = self._journal.in_transaction
        self._journal.rollback()
        return changed

    @property
    def changed_chunks(self) -> int:
        """How many chunks of waiting rows have been rewritten since the checkpoint."""
        return self._checkpoint.total_changes - self._changes

    def checkpoint(self, state: bytes) -> None:
        """Save the Monitor as it stands after the last batch, and empty the journal."""
        database, last = self._checkpoint, self._last_batch()
        for table in self._tables:
            table.flush()
        database.execute("DELETE FROM monitor")
        pieces = (memoryview(state)[at : at + _PIECE] for at in range(0, len(state), _PIECE))
        database.executemany("INSERT INTO monitor VALUES (NULL, ?, ?)", ((last, p) for p in pieces))
        database.commit()
        database.execute("BEGIN")
        self._changes = database.total_changes
        self._journal.execute("DELETE FROM batches")
        self._journal.commit()

    def _last_batch(self) -> int:
        row = self._journal.execute("SELECT seq FROM sqlite_sequence").fetchone()
        return int(row[0]) if row else 0

    def facts(self) -> dict[str, Any]:
        rows = self._journal.execute("SELECT name, value FROM facts")
        return {name: json.loads(value) for name, value in rows}

    def set_fact(self, name: str, value: Any) -> None:
        self._journal.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def offsets(self) -> Offsets:
        rows = self._journal.execute("SELECT topic, partition, next FROM offsets")
        return {(topic, partition): offset for topic, partition, offset in rows}

    def set_offsets(self, offsets: Mapping[tuple[str, int], int]) -> None:
        rows = [(*partition, offset) for partition, offset in offsets.items()]
        self._journal.executemany("REPLACE INTO offsets VALUES (?, ?, ?)", rows)

    def receipt(self, key: bytes) -> tuple[bytes, dict[str, Any]] | None:
        """The digest of the request that had this key, and the answer that it got."""
        query = "SELECT digest, answer FROM receipts WHERE key = ?"
        row = self._journal.execute(query, (key,)).fetchone()
        return (row[0], json.loads(row[1])) if row else None

    def add_receipt(self, key: bytes, digest: bytes, answer: dict[str, Any]) -> None:
        self._add("receipts", [(key, digest, json.dumps(answer))], KEPT_RECEIPTS)

    def rejects(self) -> list[Reject]:
        query = "SELECT place, reason, record FROM rejects ORDER BY number"
        return list(map(Reject._make, self._journal.execute(query)))

    def add_rejects(self, rejects: Sequence[Reject]) -> None:
        if rejects:
            self._add("rejects", rejects[-KEPT_REJECTS:], KEPT_REJECTS)

    def _add(self, table: str, rows: Sequence[tuple[Any, Any, Any]], kept: int) -> None:
        self._journal.executemany(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?)", rows)
        self._journal.execute(
            f"DELETE FROM {table} WHERE number <= (SELECT max(number) FROM {table}) - {kept}"
        )


def _check_format(database: sqlite3.Connection, path: Path) -> bool:
    """Refuse a database that this release cannot read, and say whether it is empty."""
    application, version, tables = (
        database.execute(query).fetchone()[0]
        for query in (
            "PRAGMA application_id",
            "PRAGMA user_version",
            "SELECT count(*) FROM sqlite_master",
        )
    )
    if tables and application != _APPLICATION:
        raise ValueError(f"{path} is not streameval's; give --state a folder of its own")
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, newer than the {FORMAT} that this release reads; "
            "upgrade streameval"
        )
    return not tables
