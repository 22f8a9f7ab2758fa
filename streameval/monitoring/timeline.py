"""Timeline: all of a service's periods, of which its reports list only the newest."""

from dataclasses import replace

from streameval.errors import InputError
from streameval.evaluation.times import microseconds
from streameval.monitoring.breakdown import Breakdown
from streameval.monitoring.period_edges import MAX_PERIODS
from streameval.monitoring.period_results import period_results
from streameval.monitoring.report import Period, Report
from streameval.sketch.packed import FIRST_TIME, LAST_TIME


class Timeline:
    """The periods at one moment. Any thread may read it while the monitor goes on.

    Its methods take the report of that same moment.
    """

    def __init__(self, breakdown: Breakdown, label_clock: int, horizon: int) -> None:
        self._periods = breakdown.periods and breakdown.periods.copy()
        self._groups, self._models = breakdown.groups.copy(), breakdown.models
        self._label_clock = label_clock
        self._listed = self._periods.listed(horizon) if self._periods else (0, 0)

    def newest(self, report: Report) -> Report:
        """The report as it is, with a note if it leaves older periods out."""
        if not self._periods or self._listed[0] <= self._periods.first:
            return report
        return _noted(report, f"the newest {len(report.periods):,} periods")

    def whole(self, report: Report) -> Report:
        """The report with every period, or with the newest MAX_PERIODS."""
        if not (self._periods and self._periods.span):
            return report
        low = self._listed[1] - 1 - (MAX_PERIODS - 1) * self._periods.span.length
        whole = replace(report, periods=self._earlier(low, self._listed[0]) + report.periods)
        if low <= self._periods.first:
            return whole
        return _noted(whole, f"the newest {len(whole.periods):,} periods")

    def between(self, report: Report, start: int | None, end: int | None) -> Report:
        """The report with the periods that reach into a range of time, [start, end)."""
        span = self._periods and self._periods.span
        if not (self._periods and span):
            return report
        if not span.timed:
            raise InputError("the periods are numbers of rows, so they have no range of time")
        low, high = FIRST_TIME if start is None else start, LAST_TIME if end is None else end
        if low >= high:
            raise InputError("the range of time must end after it begins")
        if min(high, self._listed[1]) - max(low, self._periods.first) > MAX_PERIODS * span.length:
            raise InputError(f"that is more than {MAX_PERIODS:,} periods; ask for a shorter range")
        listed = (
            it for it in report.periods
            if microseconds(it.end_time) > low and microseconds(it.start_time) < high
        )  # fmt: skip
        periods = (*self._earlier(low, min(high, self._listed[0])), *listed)
        return _noted(replace(report, periods=periods), "the periods in the range asked for")

    def _earlier(self, low: int, high: int) -> tuple[Period, ...]:
        assert self._periods
        return period_results(
            self._periods, (low, high), self._label_clock, self._groups, self._models
        )


def _noted(report: Report, which: str) -> Report:
    note = f"Only {which} are listed. The other figures are of all rows."
    if any(period.start_time for period in report.periods[:1]):
        note += " For other periods, add ?from=TIME&to=TIME to the address."
    return replace(report, notes=(*report.notes, note))
