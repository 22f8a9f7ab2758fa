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
"""

from streameval.errors import InputError, keyword
from streameval.evaluation.times import DAY, HOUR, NO_TIME
from streameval.readers.history import FileHistory, Mark
from streameval.run.database import Session

_STEPS_BACK = (30 * DAY, 7 * DAY, DAY, HOUR, 0)


class NewRows:
    """Ask `since` before the rows are fetched, and `mark` once they have been counted."""

    def __init__(self, session: Session, history: FileHistory) -> None:
        self._session, self.history = session, history

    def since(self, horizon: int, *, rereads: bool) -> int:
        """Return the time to bind. Rows before the `horizon` are past the retention."""
        marks = self.history.query_marks.get(self._session.query.fingerprint)
        if rereads or not marks:
            return horizon
        growth = self._growth(marks[0])
        enough = (mark for mark in reversed(marks[1:]) if self._growth(mark) == growth)
        return max(next(enough, marks[0]).since, horizon)

    def mark(self, horizon: int, newest: int) -> None:
        """Store the counts that the next run compares its own with."""
        if self.history.fields and not self.history.fields.id:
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
