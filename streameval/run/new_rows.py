"""NewRows: how far back a daily job's query must reach, so that it loses no row that came late.

The query says which rows are recent, as in `WHERE time >= :since`. Binding the newest time that has
been read would lose every row that reaches the table after a newer one. So each run also has the
database count the query's rows from a few earlier times, and the next run counts them again:

    :since                     last run      now    more
    the retention's start       120,000  121,003   1,003
    7 days before the newest      7,000    8,003   1,003
    1 day before it               1,000    2,003   1,003   <- the latest time that has all 1,003
    1 hour before it                 40    1,041   1,001
    the newest                        1    1,001   1,000

It fetches from the latest time that takes in all the growth, and the ids weed out the rows that
come twice. Rows are counted by their label, so one that is put right in place shows too. The counts
and the fetch see one snapshot of the database, so it does not matter when a writer commits.

A label that is fetched again may have outlived its prediction, and must not then pass for one that
matches none. So a label that is no newer than the last run's is taken only if its prediction is at
hand. Should that come later still, the query of labels reaches back to the prediction's time.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, keyword, show
from streameval.evaluation.times import DAY, HOUR, NO_TIME, Times
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.ledger.ids import Ids
from streameval.readers.feed import times_in
from streameval.readers.history import FileHistory, Mark
from streameval.readers.text import Table, plain
from streameval.run.database import Session
from streameval.sketch.packed import LAST_TIME
from streameval.store.held_files import HeldFiles

_STEPS_BACK = (30 * DAY, 7 * DAY, DAY, HOUR, 0)


class NewRows:
    """Take the `rows` of a query, and `mark` them once they have been counted."""

    def __init__(self, session: Session, history: FileHistory) -> None:
        self._session, self.history = session, history
        self._latest_since, self._columns = LAST_TIME, list[str]()

    def reach_back_to(self, predictions: Times) -> None:
        """Have a query of labels take in those of the predictions that have these times."""
        oldest = predictions.min(initial=LAST_TIME, where=predictions != NO_TIME)
        self._latest_since = int(oldest) - DAY  # as a label may have only a date

    def rows(self, horizon: int, *, rereads: bool) -> Iterator[Table]:
        """Yield the new rows among others. Rows before the `horizon` are past the retention."""
        since = min(self._since(horizon, rereads), self._latest_since)
        for batch in self._session.rows(max(since, horizon)):
            self._columns = batch.column_names
            yield batch

    def _since(self, horizon: int, rereads: bool) -> int:
        """Return the latest time that takes in every change since the last run."""
        marks = self.history.query_marks.get(self._session.query.fingerprint)
        if rereads or not marks:
            return horizon
        growth = self._growth(marks[0])
        enough = (mark for mark in reversed(marks[1:]) if self._growth(mark) == growth)
        return next(enough, marks[0]).since

    def mark(self, horizon: int, newest: int) -> None:
        """Store the counts that the next run compares its own with."""
        fields = self.history.fields
        if fields and fields.label and fields.label not in self._columns:
            raise InputError(
                "a query with :since is counted by its label, so select "
                f"{show(fields.label)} as a column of its own"
            )
        if fields and not fields.id:
            raise InputError(
                "a query with :since fetches some rows again, so as to lose no late one, and needs "
                "ids to count them once; select them, and name them with ", keyword("id"),
            )  # fmt: skip
        steps = () if newest == NO_TIME else _STEPS_BACK
        times = [horizon, *(newest - step for step in steps if newest - step > horizon)]
        marks = [Mark(time, self._counts(time)) for time in times]
        self.history.query_marks[self._session.query.fingerprint] = marks
        self._session.close()  # as its snapshot may hold up a writer

    def _counts(self, since: int) -> dict[str, int]:
        fields = self.history.fields
        return self._session.counts(since, fields.label if fields else None)

    def _growth(self, mark: Mark) -> dict[str, int]:
        """Return how many more rows of each label there are now, where that is not 0."""
        now = self._counts(mark.since)
        more = {label: now.get(label, 0) - mark.rows.get(label, 0) for label in now | mark.rows}
        return {label: rows for label, rows in more.items() if rows}


def leave_out_unmatched(labels: HeldFiles, predictions: HeldFiles, control: MonitorControl) -> None:
    """Leave out the labels that may have been read before, unless their predictions are at hand."""
    newest, doubtful = control.clocks.newest_label, []
    for table in labels.tables():
        times = times_in(table, "label_time")
        if len(old := table.filter((times != NO_TIME) & (times <= newest))):
            is_held = control.engine.ledger.holds(Ids.read(plain(old["id"])))
            doubtful.append(old.select(["id", "number"]).filter(np.invert(is_held)))
    if doubtful:
        unmatched = pa.concat_tables(doubtful)
        for table in predictions.tables():
            unmatched = unmatched.filter(pc.invert(pc.is_in(unmatched["id"], plain(table["id"]))))
        labels.leave_out(unmatched)
