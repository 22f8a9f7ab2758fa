"""HeldFiles: a daily job's files, read to their end before any of their rows counts.

Whether a time is wild shows only beside the other times of the run. So the rows wait in a
Spool, and only their times and places stay in memory. If they have no ids, so do their scores and
labels, by which they are then known.
"""

from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import NO_TIME, Times
from streameval.monitoring.monitor import Monitor
from streameval.readers.feed import skipped_times, times_in
from streameval.readers.fields import TIME_FIELDS
from streameval.readers.files import Files
from streameval.readers.text import Table
from streameval.store.guard import StreamSoFar, TimeGuard
from streameval.store.repeats import find_repeats
from streameval.store.spool import Spool, TimeOrder


class HeldFiles(Files):
    """Call `hold`, then `check_times` and `leave_out_repeats`, and only then `tables`."""

    def hold(self, file: IO[bytes], spill: Callable[[], None]) -> None:
        """Read every input into a `file`, which must stay open for as long as the rows are needed.

        `spill` is called whenever some of them have been added to a monitor.
        """
        self._spill, summaries = spill, []

        def summarised(table: Table) -> Table:
            names = ["file", "place", *TIME_FIELDS, *(() if self.fields.id else ("score", "label"))]
            places = [table.column_names.index(own) for own in names if own in table.column_names]
            summaries.append(table.select(places))
            return table

        self.spool = Spool(map(summarised, super().tables()), file)
        self._summary = pa.concat_tables(summaries or [pa.table({})], promote_options="permissive")
        self._is_good = np.ones(len(self._summary), bool)

    def times(self, field: str) -> Times:
        """Return a field's times as the rows were read, with NO_TIME for those left out."""
        return np.where(self._is_good, times_in(self._summary, field), NO_TIME)

    def check_times(
        self, field: str, guard: TimeGuard, stream: StreamSoFar, behind: int | None = None
    ) -> int:
        """Stop at the rows whose times cannot be true, or skip them. Return the newest left."""
        times = self.times(field)
        for fault in guard.faults(getattr(self.fields, field), times, stream, behind):
            self._stop_or_skip(fault, self._summary)
            self._is_good[fault.rows] = False
            self.skipped += len(fault.rows)
            others = np.isin(np.arange(len(times)), fault.rows, invert=True)
            beside = skipped_times(self.fields, self._summary, others)
            self._uncounted.append(np.minimum(beside, guard.limits.latest))
        return int(times.max(initial=NO_TIME, where=self._is_good))

    def leave_out_repeats(self, *, refuses: bool) -> None:
        """Leave out the rows with no ids that earlier runs counted. See `find_repeats`."""
        if self.fields.id or not (self._history and self._is_good.any()):
            return
        times, rows = TimeOrder().follow(self._summary), np.flatnonzero(self._is_good)
        rows = rows[np.argsort(times[rows], kind="stable")]
        scores = np.asarray(self._summary["score"])[rows]
        has_labels = "label" in self._summary.column_names
        labels = np.asarray(self._summary["label"])[rows] if has_labels else np.zeros(len(rows))
        self._is_good[rows] = ~find_repeats(
            self._history, times[rows], scores, labels, self._listener.notice, refuses=refuses
        )

    def leave_out(self, rows: Table) -> None:
        """Leave out some of the rows that `tables` gave."""
        self._is_good[rows["number"].to_numpy()] = False

    def add(self, monitor: Monitor, table: Table) -> None:
        super().add(monitor, table)
        self._spill()

    def tables(self) -> Iterator[Table]:
        """Yield the rows that have passed, in time order. They can be gone through again."""
        for table in self.spool.tables():
            is_good = self._is_good[table["number"].to_numpy()]
            yield table if is_good.all() else table.filter(is_good)
