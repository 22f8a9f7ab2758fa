"""Where periods begin and end, by the calendar of a time zone or by the number of rows."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from streameval.evaluation.times import DAY, HOUR, SECOND, Span, Times, as_datetime, microseconds
from streameval.sketch.packed import FIRST_TIME, LAST_TIME

MAX_PERIODS = 50_000  # in one report
MOST_AUTOMATIC = 150  # as many as a timeline shows well

_MINUTE = 60 * SECOND
_MONDAY = 4 * DAY  # the first after the epoch

# The automatic lengths. Each divides the next, so that periods can be joined as the stream grows.
_TIMED = (SECOND, 5 * SECOND, 15 * SECOND, _MINUTE, 5 * _MINUTE, 15 * _MINUTE, HOUR, 6 * HOUR, DAY)
_TIMED_LENGTHS = (*_TIMED, *(7 * DAY * 4**power for power in range(8)))
_ROW_LENGTHS = tuple(step * 10**power for power in range(2, 18) for step in (1, 5))


def automatic_lengths(timed: bool) -> tuple[int, ...]:
    return _TIMED_LENGTHS if timed else _ROW_LENGTHS


def automatic_span(extent: int, timed: bool) -> Span:
    """Return the shortest round length that gives at most MOST_AUTOMATIC periods."""
    lengths = automatic_lengths(timed)
    return Span(next(n for n in lengths if extent // n + 2 <= MOST_AUTOMATIC), timed)


def period_edges(span: Span, zone: tzinfo, low: int, high: int) -> Times:
    """Return the edges of the periods from the one that holds `low` to the one that holds `high`.

    Months, whole days, and parts of a day from 15 minutes up, follow the local clock, so a day may
    last 23 or 25 hours. Weeks begin on Monday, and quarters in January. Other lengths are elapsed
    time since the epoch.
    """
    length = span.length
    if not span.timed:
        return np.arange(low // length, high // length + 2) * length
    by_day = span.months or length % DAY == 0
    local = zone is not UTC and (by_day or (DAY % length == 0 and length >= HOUR // 4))
    anchor = _MONDAY if length % (7 * DAY) == 0 and not span.months else 0
    margin = 2 * DAY * bool(local) + length * bool(span.months)
    steps = np.arange((low - margin - anchor) // length, (high + margin - anchor) // length + 2)
    edges = anchor + steps * length
    if span.months:
        edges = (steps * span.months).astype("M8[M]").astype("M8[us]").view(np.int64)
    edges = np.clip(edges, FIRST_TIME - DAY, LAST_TIME + DAY)
    if local:
        edges = _instants(edges, zone, twice=length <= HOUR)
    edges = np.unique(np.clip(edges, FIRST_TIME, LAST_TIME + 1))
    return edges[edges.searchsorted(low, "right") - 1 : edges.searchsorted(high, "right") + 1]


def _instants(wall_times: Times, zone: tzinfo, twice: bool) -> Times:
    """When the local clock shows these times: if `twice`, also after it has been put back."""
    instants = []
    for wall_time in wall_times.tolist():
        moment = datetime(1970, 1, 1) + timedelta(microseconds=wall_time)
        first, second = microseconds(moment, zone), microseconds(moment.replace(fold=1), zone)
        if second < first:
            instants.append(_jump(zone, second, first))
        else:
            instants += [first, second] if twice else [first]
    return np.array(instants, np.int64)


def _jump(zone: tzinfo, before: int, after: int) -> int:
    """When the clock was put forward, between these times. A skipped edge falls then."""
    offset, times = as_datetime(before, zone).utcoffset(), range(before, after + 1)
    return times[bisect_left(times, True, key=lambda t: as_datetime(t, zone).utcoffset() != offset)]
