"""Where periods begin and end."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from streameval.evaluation.times import DAY, HOUR, SECOND, Span, Times, as_datetime, microseconds
from streameval.sketch.rows import FIRST_TIME, LAST_TIME

MOST_AUTOMATIC = 150

_MINUTE = 60 * SECOND
_MONDAY = 4 * DAY  # the first after the epoch

# Each length divides the next, so that periods can be joined as the stream grows.
_TIMED = (SECOND, 5 * SECOND, 15 * SECOND, _MINUTE, 5 * _MINUTE, 15 * _MINUTE, HOUR, 6 * HOUR, DAY)
_TIMED_LADDER = (*_TIMED, *(7 * DAY * 4**power for power in range(8)))
_ROW_LADDER = tuple(step * 10**power for power in range(2, 18) for step in (1, 5))


def automatic_span(extent: int, timed: bool) -> Span:
    """The shortest round length that cuts a stretch into no more than MOST_AUTOMATIC periods."""
    ladder = _TIMED_LADDER if timed else _ROW_LADDER
    return Span(next(n for n in ladder if extent // n + 2 <= MOST_AUTOMATIC), timed)


def period_edges(span: Span, zone: tzinfo, low: int, high: int) -> Times:
    """The edges of the periods from the one that holds `low` to the one that holds `high`.

    Whole days, and parts of a day from 15 minutes up, follow the local clock, so a day may last
    23 or 25 hours. Weeks begin on Monday. Other lengths are elapsed time since the epoch.
    """
    length = span.length
    if not span.timed:
        return np.arange(low // length, high // length + 2) * length
    local = zone is not UTC and (length % DAY == 0 or (DAY % length == 0 and length >= HOUR // 4))
    anchor, margin = (_MONDAY if length % (7 * DAY) == 0 else 0), (2 * DAY if local else 0)
    steps = np.arange((low - margin - anchor) // length, (high + margin - anchor) // length + 2)
    edges = np.clip(anchor + steps * length, FIRST_TIME - DAY, LAST_TIME + DAY)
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
