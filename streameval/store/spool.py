"""Spool: rows that wait in a temporary file, and come back in the order of their times.

They are written once, as an Arrow stream. Rows that came in time order are simply read back. Others
are sorted by DuckDB, which spills to a temporary folder what does not fit in its memory.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import NO_TIME, Times
from streameval.readers import limits
from streameval.readers.columnar import joined
from streameval.readers.feed import times_in
from streameval.readers.text import Table

# Each thread needs a share of the memory, so a larger machine must not start more.
_SORTER = {"memory_limit": "512MB", "threads": "2", "autoinstall_known_extensions": "false"}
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
    """Takes all of these tables, which have the same columns, into an empty file.

    The rows come back with one more column, `number`, which counts them from 0 as they came.
    """

    def __init__(self, tables: Iterable[Table], file: IO[bytes]) -> None:
        self._file, self.order, self._names = file, TimeOrder(), list[str]()
        keyed = self._keyed(tables)
        if (first := next(keyed, None)) is None:
            return
        self._schema = first.schema
        with pa.ipc.new_stream(file, first.schema) as writer:
            for table in chain([first], keyed):
                writer.write_table(table.cast(first.schema))

    def _keyed(self, tables: Iterable[Table]) -> Iterator[Table]:
        """Yield the rows with their number and the time to sort by, as the last two columns.

        Columns are named by position, as several scores have one name, which SQL does not allow.
        """
        rows = 0
        for table in joined(tables):
            self._names = [*table.column_names, "number"]
            times = self.order.follow(table)
            # A monitor ignores all times if its first row has none, so such rows must not lead.
            key = np.where(times == NO_TIME, _AFTER_ALL, times)
            columns = [*table.columns, np.arange(rows, rows + len(table)), key]
            names = [*(f"c{place}" for place in range(table.num_columns)), "number", "key"]
            yield pa.table(columns, names)
            rows += len(table)

    def tables(self) -> Iterator[Table]:
        """Yield the rows in time order. Those of equal times keep the order in which they came."""
        if not self._names:
            return
        self._file.seek(0)
        stream = pa.ipc.open_stream(self._file)
        for table in joined(stream if self.order.is_kept else self._sorted(stream)):
            yield table.drop_columns("key").combine_chunks().rename_columns(self._names)

    def _sorted(self, stream: pa.RecordBatchReader) -> Iterator[Table]:
        import duckdb

        with (
            TemporaryDirectory(prefix="streameval-") as folder,
            duckdb.connect(config={**_SORTER}) as connection,
        ):
            connection.execute("SET temp_directory = ?", [folder])
            connection.execute("SET enable_progress_bar = false")
            # Given the reader itself, DuckDB has Arrow scan it, which reads far ahead.
            rows = connection.from_arrow(stream.__arrow_c_stream__()).order("key, number")
            try:
                for batch in rows.to_arrow_reader(limits.CHUNK_ROWS):
                    yield batch.cast(self._schema)
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise OSError(f"the log could not be sorted in {folder} ({error})") from None
