"""Spool: rows that wait in a temporary file, and come back in the order of their times.

They are written once, as an Arrow stream. Rows that came in time order are simply read back. Others
go through a merge sort, whose file has no name, so not even a kill leaves the user's rows behind:

1. As many rows as fit in memory, a *run*, are sorted and written in small *pieces*.
2. The pieces of all runs are read in the order of their first rows. Whatever has been read and
   comes before the next piece's first row is then complete, and is sorted and handed on.
"""

from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import NO_TIME, Times
from streameval.readers import limits
from streameval.readers.columnar import joined
from streameval.readers.feed import times_in
from streameval.readers.text import Table

_RUN_ROWS, _PIECE_ROWS = 2**19, 2**12  # the merge holds a run's worth, and a piece of each run
_AFTER_ALL = np.iinfo(np.int64).max


class TimeOrder:
    """Follows the times of a log, table by table, and knows whether they have been in order."""

    def __init__(self) -> None:
        self.is_kept = True
        self._last = NO_TIME

    def follow(self, table: Table) -> Times:
        """Return the time of each of these rows. One with none takes that of the row before it."""
        times = np.append(self._last, times_in(table, "time"))
        if (is_timeless := times[1:] == NO_TIME).any():
            places = np.where(is_timeless, 0, np.arange(1, len(times)))
            times[1:] = times[np.maximum.accumulate(places)]
        self.is_kept &= bool((times[1:] >= times[:-1]).all())
        self._last = times[-1]
        return times[1:]


class Spool:
    """Takes these tables, and any that are added before they are read, into an empty file.

    All have the same columns. The rows come back with one more, `number`, which counts them from 0
    as they came.
    """

    def __init__(self, tables: Iterable[Table], file: IO[bytes]) -> None:
        self._file, self.order, self._names = file, TimeOrder(), list[str]()
        self._rows = 0
        for table in joined(tables):
            self.add(table)

    def add(self, table: Table) -> None:
        """Write some rows, with their number and the time to sort by as the last two columns.

        Columns are named by position, as several scores have one name, which Arrow does not expect.
        """
        times = self.order.follow(table)
        # A monitor ignores all times if its first row has none, so such rows must not lead.
        key = np.where(times == NO_TIME, _AFTER_ALL, times)
        columns = [*table.columns, np.arange(self._rows, self._rows + len(table)), key]
        keyed = pa.table(columns, [*map(str, range(table.num_columns)), "number", "key"])
        if not self._names:
            self._names, self._schema = [*table.column_names, "number"], keyed.schema
            self._writer = pa.ipc.new_stream(self._file, keyed.schema)
        self._writer.write_table(keyed.cast(self._schema))
        self._rows += len(table)

    def tables(self) -> Iterator[Table]:
        """Yield the rows in time order. Those of equal times keep the order in which they came."""
        if not self._rows:
            return
        self._file.seek(0)
        stream = pa.ipc.open_stream(self._file)
        for table in joined(stream if self.order.is_kept else _sorted(stream)):
            yield table.drop_columns("key").combine_chunks().rename_columns(self._names)


def _sorted(stream: pa.RecordBatchReader) -> Iterator[Table]:
    """Yield the rows in the order of their column `key`. Those of equal keys keep their order."""
    with TemporaryFile() as file:
        first_keys = []
        with pa.ipc.new_file(file, stream.schema) as writer:
            for run in joined(stream, _RUN_ROWS):
                for piece in _by_key(run).to_batches(_PIECE_ROWS):
                    writer.write_batch(piece)
                    first_keys.append(piece["key"][0].as_py())
        for table in _merged(pa.ipc.open_file(file), first_keys):
            yield from table.to_batches(limits.CHUNK_ROWS)


def _merged(pieces: pa.RecordBatchFileReader, first_keys: list[int]) -> Iterator[Table]:
    """Yield the rows of sorted pieces as one sequence. In a tie, the earlier piece goes first."""
    turns, step = np.argsort(first_keys, kind="stable").tolist(), _RUN_ROWS // _PIECE_ROWS
    held: dict[int, Table] = {}  # what is left of each piece, by its place in the file
    for end in range(step, len(turns) + step, step):
        held |= {place: pieces.get_batch(place) for place in turns[end - step : end]}
        complete = []
        for place in sorted(held):
            piece = held.pop(place)
            rows = len(piece)
            if end < len(turns):
                side: Any = "right" if place < turns[end] else "left"
                rows = piece["key"].to_numpy().searchsorted(first_keys[turns[end]], side)
            complete.append(piece[:rows])
            if rows < len(piece):
                held[place] = piece[rows:]
        yield _by_key(pa.Table.from_batches(complete))


def _by_key(table: Table) -> Table:
    return table.take(np.argsort(table["key"].to_numpy(), kind="stable"))
