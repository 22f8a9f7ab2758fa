"""When rows reach the service, by the machine's clock, and when a silence is a stall.

A report's own clocks move only with the rows, so they cannot see that the rows have stopped.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from streameval.evaluation.times import DAY, SECOND
from streameval.judging.feed import HABIT, is_stalled
from streameval.monitoring.reporting.health import predictions_stalled
from streameval.report.report import Finding

_MINUTE = 60 * SECOND
_ENOUGH_GAPS = 50  # are kept however old they are, so that a monthly feed has a habit too
_SHORTEST_STALL = 15  # minutes, so that restarting a sender is never one


@dataclass(frozen=True)
class RefusedPosts:
    """So many posts that changed nothing, and the latest. Its `reason` may quote its sender."""

    count: int
    time: int  # in seconds since 1970
    path: str
    status: int
    reason: str


@dataclass(frozen=True)
class Arrivals:
    """The `last` minute in which a prediction came, and the `count` of such minutes.

    Each of the `gaps` is a recent day, a pause in minutes that ended on it, and how often it did.
    Here a feed posts every hour, so a silence of two hours is no stall, and one of four is:

    >>> arrivals = Arrivals()
    >>> for hour in range(5):
    ...     arrivals = arrivals.plus(hour * 3_600)
    >>> arrivals.stall(6 * 3_600), arrivals.stall(8 * 3_600).kind
    (None, 'predictions_stalled')
    """

    last: int = 0
    count: int = 0
    gaps: list[list[int]] = field(default_factory=list)

    def plus(self, now: float) -> Self:
        """Return the arrivals after predictions came at `now`, in seconds since 1970."""
        minute = int(now // 60)
        if minute == self.last and self.count:
            return self
        today = minute * _MINUTE // DAY
        gaps = self._counted_gaps()
        if self.count:
            gaps[today, max(minute - self.last, 1)] += 1  # the machine's clock may be put back
        kept = [
            [day, pause, times]
            for place, ((day, pause), times) in enumerate(gaps.items())
            if day > today - HABIT // DAY or place >= len(gaps) - _ENOUGH_GAPS
        ]
        return type(self)(minute, self.count + 1, kept)

    def stall(self, now: float) -> Finding | None:
        """Return the finding that the predictions have stalled, if by this time they have."""
        silence = int(now // 60) - self.last
        if silence <= _SHORTEST_STALL:
            return None
        pauses = np.array([pause for _, pause in self._counted_gaps().elements()])
        return predictions_stalled(silence * _MINUTE) if is_stalled(silence, pauses) else None

    def _counted_gaps(self) -> Counter[tuple[int, int]]:
        """Return how often each day had each pause."""
        return Counter({(day, pause): times for day, pause, times in self.gaps})
