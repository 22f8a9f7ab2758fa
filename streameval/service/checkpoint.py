"""Checkpoint: the saved Monitor and its rows on hold, written on a thread of its own."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import groupby
from pathlib import Path
from weakref import WeakValueDictionary

from streameval.migration import read
from streameval.service import schema
from streameval.service.database import Database, has_table, read_only
from streameval.service.folder import saved_batch
from streameval.service.pending import DiskTable
from streameval.state import Piece, State, version_of, write
from streameval.state.schema import FORMAT

_PART_BYTES = 2**22  # a saved state may be larger than SQLite lets one value be
_FILTER_BITS = {"predictions": 23, "labels": 20}  # filters of 64 MiB and 8 MiB


class Checkpoint:
    """The checkpoint's database. `batch` is the newest of the journal's that it covers.

    `begin` takes what has changed, and returns while that is written in one transaction. Rows go
    on meanwhile: the tables answer from memory for what is not on the disk yet. `end` then lets
    that memory go. Call `rewind` first, and again after any failure.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._database = path, Database(path)
        # Format 1 made the tables of the rows on hold only with its first checkpoint.
        self._database.create(schema.CHECKPOINT, unless="predictions")
        self._reader = read_only(path)
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[int] | None = None
        self._is_current = False  # whether the saved state is in today's format

    def upgrade(self, folder: str) -> None:
        """Bring the database to today's format, as one of this folder's."""
        self._database.begin(schema.CHECKPOINT, folder)
        self._database.mark(is_open=False)

    def rewind(self) -> State | None:
        """Go back to what is on the disk, and give the Monitor's state, if one has been saved."""
        wait(filter(None, [self._writing]))
        self._writing = None
        self._database.rollback()
        self.batch = saved_batch(self._reader)
        self.tables = [DiskTable(self._reader, *table) for table in _FILTER_BITS.items()]
        self._names: set[str] = set()  # of the pieces on the disk
        self._values: WeakValueDictionary[str, object] = WeakValueDictionary()
        parts = self._reader.execute("SELECT state FROM monitor ORDER BY piece")
        if not (data := b"".join(part for (part,) in parts)):
            return None
        monitor: State = read(data, str(self._path), self._read_pieces())["monitor"]
        self._is_current = version_of(data) == FORMAT
        return monitor

    def note_unchanged(self, pieces: Sequence[Piece]) -> None:
        """Take these as the pieces of the state that `rewind` gave.

        Those of an earlier format count as changed. So the next checkpoint replaces them all in its
        one transaction, and a monitor and its pieces are always of one format.
        """
        if self._is_current:
            held = (piece for piece in pieces if piece.name in self._names)
            self._values.update((piece.name, piece.value) for piece in held)

    @property
    def changed_chunks(self) -> int:
        """How many chunks of rows on hold have changed since the last `begin`."""
        return sum(table.changed_chunks for table in self.tables)

    @property
    def is_written(self) -> bool:
        """Whether `end` would succeed at once, and have something to do."""
        return bool(self._writing and self._writing.done() and not self._writing.exception())

    def begin(self, batch: int, state: State, pieces: Sequence[Piece]) -> Future[int]:
        """Start to save a Monitor as it stands after this batch. The last one must have ended."""
        assert not self._writing
        changed = [it for it in pieces if self._values.get(it.name) is not it.value]
        names = {piece.name for piece in pieces}
        gone, self._names = self._names - names, names
        self._values = WeakValueDictionary((piece.name, piece.value) for piece in pieces)
        tables = [table.freeze() for table in self.tables]
        data = write({"monitor": state})  # here, as it has arrays that the next rows will change
        self._writing = self._thread.submit(self._write, batch, data, changed, gone, tables)
        return self._writing

    def end(self) -> bool:
        """Wait until what was begun is on the disk, or raise its error. False if nothing was."""
        if not self._writing:
            return False
        self.batch, self._writing = self._writing.result(), None
        for table in self.tables:
            table.thaw()
        return True

    def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()
        self._database.close()

    def _write(
        self,
        batch: int,
        state: bytes,
        changed: list[Piece],
        gone: set[str],
        tables: list[Callable[[Database], None]],
    ) -> int:
        database = self._database
        try:
            for write_table in tables:
                write_table(database)
            names = ([name] for name in (*gone, *(piece.name for piece in changed)))
            database.executemany("DELETE FROM pieces WHERE name = ?", names)
            while changed:
                piece = changed.pop()
                parts = enumerate(_parts(write({"piece": piece.to_state()})))
                rows = ((piece.name, *part) for part in parts)
                database.executemany("INSERT INTO pieces VALUES (?, ?, ?)", rows)
            database.execute("DELETE FROM monitor")
            query = "INSERT INTO monitor VALUES (NULL, ?, ?)"
            database.executemany(query, ((batch, part) for part in _parts(state)))
            database.commit()
        except BaseException:
            database.rollback()
            raise
        return batch

    def _read_pieces(self) -> Iterator[bytes]:
        if not has_table(self._reader, "pieces"):  # format 1
            return
        rows = self._reader.execute("SELECT name, state FROM pieces ORDER BY name, part")
        for name, parts in groupby(rows, lambda row: row[0]):
            self._names.add(name)
            yield b"".join(part for _, part in parts)


def _parts(data: bytes) -> Iterator[memoryview]:
    return (memoryview(data)[at : at + _PART_BYTES] for at in range(0, len(data), _PART_BYTES))
