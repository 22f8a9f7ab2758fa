"""HeldFiles: a daily job's files, read to their end before any of their rows counts.

Whether a time is wild shows only beside the other times of the run. So the rows wait in a
Spool, and only their times and places stay in memory.
"""

from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import NO_TIME
from streameval.monitoring.monitor import Monitor
from streameval.readers.feed import skipped_times, times_in
from streameval.readers.fields import TIME_FIELDS
from streameval.readers.files import Files
from streameval.readers.text import Table
from streameval.store.guard import StreamSoFar, TimeGuard
from streameval.store.spool import Spool


class HeldFiles(Files):
    """Call `hold`, then `check_times` for each field of times, and only then `tables`."""

    def hold(self, file: IO[bytes], spill: Callable[[], None]) -> None:
        """Read every input into a `file`, which must stay open for as long as the rows are needed.

        `spill` is called whenever some of them have been added to a monitor.
        """
        self._spill, summaries = spill, []

        def summarised(table: Table) -> Table:
            kept = [name for name in ("file", "place", *TIME_FIELDS) if name in table.column_names]
            summaries.append(table.select(kept))
            return table

        self.spool = Spool(map(summarised, super().tables()), file)
        self._summary = pa.concat_tables(summaries or [pa.table({})], promote_options="permissive")
        self._is_good = np.ones(len(self._summary), bool)

    def check_times(
        self, field: str, guard: TimeGuard, stream: StreamSoFar, behind: int | None = None
    ) -> int:
        """Stop at the rows whose times cannot be true, or skip them. Return the newest left."""
        times = np.where(self._is_good, times_in(self._summary, field), NO_TIME)
        for fault in guard.faults(getattr(self.fields, field), times, stream, behind):
            self._stop_or_skip(fault, self._summary)
            self._is_good[fault.rows] = False
            self.skipped += len(fault.rows)
            others = np.isin(np.arange(len(times)), fault.rows, invert=True)
            beside = skipped_times(self.fields, self._summary, others)
            self._uncounted.append(np.minimum(beside, guard.limits.latest))
        return int(times.max(initial=NO_TIME, where=self._is_good))

    def add(self, monitor: Monitor, table: Table) -> None:
        super().add(monitor, table)
        self._spill()

    def tables(self) -> Iterator[Table]:
        """Yield the rows that have passed, in time order. They can be gone through again."""
        for table in self.spool.tables():
            is_good = self._is_good[table["number"].to_numpy()]
            yield table if is_good.all() else table.filter(is_good)
