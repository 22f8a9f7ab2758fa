"""Timeline: all of a service's periods, of which its reports list only the newest."""

from dataclasses import replace

from streameval.errors import InputError
from streameval.evaluation.times import microseconds
from streameval.monitoring.breakdown.breakdown import Breakdown
from streameval.monitoring.breakdown.period_edges import MAX_PERIODS
from streameval.monitoring.breakdown.period_results import period_results
from streameval.report.parts import Period
from streameval.report.report import Report
from streameval.report.sentences import note
from streameval.sketch.packed import FIRST_TIME, LAST_TIME


class Timeline:
    """The periods at one moment. Any thread may read it while the monitor goes on.

    Its methods take the report of that same moment, and choose which periods it lists. So one
    report serves readers who ask for different ranges.
    """

    def __init__(self, breakdown: Breakdown, label_clock: int, horizon: int) -> None:
        self._periods = breakdown.periods and breakdown.periods.copy()
        self._groups, self._models = breakdown.groups.copy(), breakdown.models
        self._label_clock = label_clock
        self._listed = self._periods.listed(horizon) if self._periods else (0, 0)

    def newest(self, report: Report) -> Report:
        """Return the report as it is, with a note if it leaves older periods out."""
        if not self._periods or self._listed[0] <= self._periods.first:
            return report
        return _listing(report, report.periods, "newest_periods")

    def whole(self, report: Report) -> Report:
        """Return the report with every period, or with the newest MAX_PERIODS."""
        if not (self._periods and self._periods.span):
            return report
        low = self._listed[1] - 1 - (MAX_PERIODS - 1) * self._periods.span.length
        periods = self._earlier(report, low, self._listed[0]) + report.periods
        return _listing(report, periods, None if low <= self._periods.first else "newest_periods")

    def between(self, report: Report, start: int | None, end: int | None) -> Report:
        """Return the report with the periods that reach into a range of time, [start, end)."""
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
            period for period in report.periods
            if microseconds(period.end_time) > low and microseconds(period.start_time) < high
        )  # fmt: skip
        periods = (*self._earlier(report, low, min(high, self._listed[0])), *listed)
        return _listing(report, periods, "periods_in_range")

    def _earlier(self, report: Report, low: int, high: int) -> tuple[Period, ...]:
        """Return the periods in [low, high), which are older than those that a report lists."""
        assert self._periods
        periods = period_results(
            self._periods, (low, high), self._label_clock, self._groups, self._models
        )
        return report.stability.added_to(periods) if report.stability else periods


def _listing(report: Report, periods: tuple[Period, ...], kind: str | None) -> Report:
    """Return a copy that lists other periods, with a note of this `kind` if they are not all."""
    is_timed = any(period.start_time for period in periods[:1])
    notes = [note(kind, periods=len(periods), is_timed=is_timed)] if kind else []
    return replace(report, periods=periods, notes=(*report.notes, *notes))
