"""SavedMonitor: a Monitor in a database, of which each save writes only what has changed."""

import sqlite3
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from streameval.migration import read
from streameval.migration.folder import widening_of_rows_on_hold
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.state import Piece, State, object_in, version_of, write
from streameval.state.schema import FORMAT
from streameval.store.database import Database, Write, has_table
from streameval.store.pending import DiskTable

_PART_BYTES = 2**22  # a saved state may be larger than SQLite lets one value be
_FILTER_BITS = {"predictions": 23, "labels": 20}  # filters of 64 MiB and 8 MiB


class SavedMonitor:
    """The tables of `schema.CHECKPOINT`, as `reader` sees them.

    A save has three steps: `freeze` takes what has changed, any thread writes that, and `thaw` lets
    go of its memory. Rows may be added between them. After a failure, make a new SavedMonitor.

    With `in_outline`, a piece's outline is saved beside it and read in its place. The piece is then
    read only if its scores are needed, so the Monitor serves only while `reader` is open.
    """

    def __init__(self, reader: sqlite3.Connection, path: Path, *, in_outline: bool = False) -> None:
        self._reader, self._path, self._in_outline = reader, path, in_outline
        self.tables = [DiskTable(reader, *table) for table in _FILTER_BITS.items()]
        self._names: set[str] = set()  # of the pieces on the disk
        self._values: WeakValueDictionary[str, object] = WeakValueDictionary()

    def read(self) -> Monitor | None:
        """Return the Monitor, which must then be given the `tables`, or None if none was saved.

        The pieces of an earlier format count as changed. So the next save replaces them all, and a
        monitor and its pieces are always of one format.
        """
        parts = self._reader.execute("SELECT state FROM monitor ORDER BY piece")
        if not (data := b"".join(part for (part,) in parts)):
            return None
        query = "SELECT name, state FROM outlines"
        outlines = dict(self._reader.execute(query).fetchall()) if self._in_outline else {}
        contents = read(data, str(self._path), self._read_pieces(outlines))
        if widening := widening_of_rows_on_hold(data, str(self._path)):
            self.tables[0].convert(*widening)
        monitor = object_in(contents, Monitor, source=str(self._path))
        control = MonitorControl(monitor)
        control.engine.breakdown.groups.leave_on_disk(outlines.keys(), self._read_groups)
        if version_of(data) == FORMAT:
            held = (piece for piece in control.engine.pieces() if piece.name in self._names)
            self._values.update((piece.name, piece.value) for piece in held)
        return monitor

    @property
    def changed_chunks(self) -> int:
        """How many chunks of rows on hold have changed since the last `freeze`."""
        return sum(table.changed_chunks for table in self.tables)

    @property
    def is_converted(self) -> bool:
        """Whether the next save rewrites the rows on hold, so that none may be read meanwhile."""
        return self.tables[0].is_converted

    def freeze(self, control: MonitorControl, batch: int = 0) -> Write:
        """Return the work of saving a Monitor as it stands now, after this batch of a journal."""
        # It is written at once, as later rows change its arrays.
        data = write({"monitor": control.engine.state_without_pieces()})
        pieces = control.engine.pieces()
        changed = [piece for piece in pieces if self._values.get(piece.name) is not piece.value]
        names = {piece.name for piece in pieces}
        gone, self._names = self._names - names, names
        self._values = WeakValueDictionary((piece.name, piece.value) for piece in pieces)
        tables = [table.freeze() for table in self.tables]
        return partial(self._write, batch, data, changed, gone, tables)

    def thaw(self) -> None:
        """Let go of what was frozen, now that `reader` finds it in the database."""
        for table in self.tables:
            table.thaw()

    def _read_pieces(self, outlines: dict[str, bytes]) -> Iterator[bytes]:
        if has_table(self._reader, "pieces"):
            names = self._reader.execute("SELECT DISTINCT name FROM pieces ORDER BY name")
            for (name,) in names.fetchall():
                self._names.add(name)
                yield outlines.get(name) or self._read_piece(name)

    def _read_piece(self, name: str) -> bytes:
        query = "SELECT state FROM pieces WHERE name = ? ORDER BY part"
        return b"".join(part for (part,) in self._reader.execute(query, [name]))

    def _read_groups(self, name: str) -> list[State]:
        return list(read(self._read_piece(name), str(self._path))["piece"]["groups"])

    def _write(
        self,
        batch: int,
        state: bytes,
        changed: list[Piece],
        gone: set[str],
        tables: list[Write],
        database: Database,
    ) -> None:
        for write_table in tables:
            write_table(database)
        while changed:
            piece = changed.pop()
            parts = enumerate(_parts(write({"piece": piece.to_state()})))
            self._delete(piece.name, database)
            rows = ((piece.name, *part) for part in parts)
            database.executemany("INSERT INTO pieces VALUES (?, ?, ?)", rows)
            if self._in_outline and piece.outline:
                outline = write({"piece": {piece.field: piece.outline()}})
                database.execute("INSERT INTO outlines VALUES (?, ?)", (piece.name, outline))
        for name in gone:  # last, as a piece that has moved may still be read by its old name
            self._delete(name, database)
        database.execute("DELETE FROM monitor")
        query = "INSERT INTO monitor VALUES (NULL, ?, ?)"
        database.executemany(query, ((batch, part) for part in _parts(state)))

    def _delete(self, name: str, database: Database) -> None:
        database.execute("DELETE FROM pieces WHERE name = ?", [name])
        if self._in_outline:
            database.execute("DELETE FROM outlines WHERE name = ?", [name])


def _parts(data: bytes) -> Iterator[memoryview]:
    return (memoryview(data)[at : at + _PART_BYTES] for at in range(0, len(data), _PART_BYTES))
