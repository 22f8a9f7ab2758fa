"""When rows reach the service, by the machine's clock, and when a silence is a stall.

A report's own clocks move only with the rows, so they cannot see that the rows have stopped.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from streameval.evaluation.times import SECOND
from streameval.monitoring.health import predictions_stalled
from streameval.monitoring.report import Finding

# These are a policy, not tuned. Times and lengths are in minutes.
_DAY = 1_440
_HABIT_DAYS = 35
_FEWEST = 4  # minutes with predictions, before anything is usual
_UNUSUAL = 3  # times the longest usual gap
_SHORTEST_STALL = 15


@dataclass(frozen=True)
class Feed:
    """The predictions or the labels. Both fields outlast a restart."""

    last_arrival: datetime | None  # of a valid row; a prediction with its label counts for both
    rows_read: int  # the rejected among them


@dataclass(frozen=True)
class RefusedPost:
    """A post that changed nothing. The `reason` may quote its sender's text."""

    time: datetime
    path: str
    status: int
    reason: str


@dataclass(frozen=True)
class Feeds:
    """The state of a service's input."""

    predictions: Feed
    labels: Feed
    refused_posts: int  # since the service started
    last_refused: RefusedPost | None


@dataclass(frozen=True)
class Arrivals:
    """The `last` minute in which a prediction came, and the `count` of such minutes.

    `gaps` pairs each recent day with the longest silence that ended on it. Here a feed posts every
    hour, so a silence of two hours is no stall, and one of four is:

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
        """After predictions came at this time, in seconds since 1970."""
        minute = int(now // 60)
        if minute == self.last and self.count:
            return self
        today = minute // _DAY
        gaps = {day: gap for day, gap in self.gaps if day > today - _HABIT_DAYS}
        if self.count:
            gaps[today] = max(gaps.get(today, 0), minute - self.last)
        return type(self)(minute, self.count + 1, [list(pair) for pair in gaps.items()])

    def stall(self, now: float) -> Finding | None:
        silence = int(now // 60) - self.last
        usual = max((gap for _, gap in self.gaps), default=0)
        if self.count < _FEWEST or silence <= max(_UNUSUAL * usual, _SHORTEST_STALL):
            return None
        return predictions_stalled(silence * 60 * SECOND)
