"""The guard on times, for every way into a store.

The newest times drive windows, maturity and expiry, and those clocks cannot be put back. So a few
rows must not move them past the rest of the stream, though a true pause must get through. In a
stream of 10,000 rows that stands at day 100, where *few* is under 99:

    day 130, and the stream stays there     is believed: a month's pause
    day 130, a few among rows of day 100    is refused: the rest of the stream has not leapt
    day 180, a few rows                     is refused, even if they are the last
    day 180, many rows                      is believed: the stream has really paused
    years before day 0, even many rows      is refused
    a time to come                          is always refused

A leap needs no witnesses if as much time has passed on the machine's clock since rows last came.
"""

import math
import time
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.errors import Message, OptionError, option
from streameval.evaluation.times import DAY, NO_TIME, Times, as_duration, duration_text, iso
from streameval.metrics.numeric import Mask
from streameval.readers.convert import Fault

_LONG_PAUSE = 90 * DAY  # one row alone never moves a clock further
_LONGEST_REACH_BACK = 1_000 * DAY  # further back lie only blanks and wrong units, as in 1970
_SHORTEST_LEAP, _LONGEST_FREE_PAUSE = 7 * DAY, 45 * DAY
_MOST_WITNESSES = 100
_LEAST_SHARE = 0.05  # of a run's rows, that must lie beyond a long pause


class Limits(NamedTuple):
    """The user's limits. A `max_gap` that is given is the only length that makes a leap."""

    max_ahead: int
    max_gap: int | None = None

    @classmethod
    def parse(cls, max_ahead: Any, max_gap: Any) -> Self:
        ahead = as_duration(max_ahead, "max_ahead", allow_zero=True)
        return cls(ahead, None if max_gap is None else as_duration(max_gap, "max_gap"))

    def check_not_ahead(self, time: int, name: str) -> None:
        """Refuse a time that was given for an option, if it has yet to come."""
        if time > self.latest:
            raise OptionError(name, iso(time), self.too_far_ahead)

    @property
    def long_pause(self) -> int:
        return self.max_gap or _LONG_PAUSE

    @property
    def latest(self) -> int:
        """The latest time that a row can have now."""
        return now() + self.max_ahead

    @property
    def shortest_leap(self) -> int:
        return self.max_gap or _SHORTEST_LEAP

    @property
    def too_far_ahead(self) -> Message:
        return Message(
            f"is over {duration_text(self.max_ahead)} ahead of this machine's clock; mend it, or ",
            "see " + option("timezone") + " and " + option("max_ahead"),
        )


class StreamSoFar(NamedTuple):
    """What new times are held against."""

    clock: int  # or NO_TIME
    rows: int  # predictions so far
    retention: int | None
    idle: int  # by the machine's clock, since rows last came
    oldest: int = NO_TIME  # the time of its first row, if that is known
    newest_prediction: int = NO_TIME  # for labels, which thin out after the last prediction


class TimeGuard:
    """The check of one field's times. It remembers those that it has doubted, as witnesses.

    With `in_order`, the times are in their order of arrival, so the last says where the stream
    stands. Otherwise they are all those of one run, and most of them say so.
    """

    def __init__(self, limits: Limits, *, in_order: bool) -> None:
        self.limits, self._in_order = limits, in_order
        self._doubted: set[int] = set()

    def faults(
        self, column: str, times: Times, stream: StreamSoFar, behind: int | None = None
    ) -> list[Fault]:
        """Return the rows whose times cannot be true, which may lie over `behind` in the past."""
        future = times > self.limits.latest
        rows = np.flatnonzero((times != NO_TIME) & ~future)
        far = np.zeros(len(times), bool)
        if len(rows):
            far[rows] = self._far(times[rows], stream, behind)
            self._doubted.update(times[far][-_MOST_WITNESSES:].tolist())
            if not far[rows[-1]] or len(self._doubted) > 10 * _MOST_WITNESSES:
                self._doubted.clear()
        too_far = Message(
            "is far from the stream's other times, which do not bear it out; mend it, or pass ",
            option("max_gap") + " with the longest true pause",
        )
        return [
            Fault(column, np.flatnonzero(bad), iso(times[bad][0]), problem)
            for bad, problem in ((future, self.limits.too_far_ahead), (far, too_far))
            if bad.any()
        ]

    def witnesses(self, times: Times) -> int:
        """Return how many rows bear these times out. The very same time again is a retry."""
        others = self._doubted - set(times.tolist()) if self._doubted else ()
        reach = self.limits.long_pause
        return len(times) + sum(abs(other - int(times[-1])) <= reach for other in others)

    def _far(self, times: Times, stream: StreamSoFar, behind: int | None) -> Mask:
        """Return the times beyond a leap from the clock or, with none, from their own median."""
        far, shortest = np.zeros(len(times), bool), self.limits.shortest_leap
        if stream.clock != NO_TIME and behind is None and times.max() <= stream.clock + shortest:
            return far
        anchor = stream.clock if stream.clock != NO_TIME else np.sort(times)[len(times) // 2]
        oldest = anchor if stream.oldest == NO_TIME else stream.oldest
        steps = np.sort(np.append(times, [oldest, anchor]))
        for at in np.flatnonzero(np.diff(steps) > shortest).tolist():
            edge, gap = int(steps[at]), int(steps[at + 1] - steps[at])
            if edge >= anchor:
                pace = edge - int(steps[max(at - _MOST_WITNESSES, 0)])
                if self._is_false_leap(times, edge, gap, pace, stream):
                    far |= times > edge
            elif behind is not None and edge < oldest and gap > behind:
                beyond = times <= edge
                is_absurd = gap > _LONGEST_REACH_BACK or (self._in_order and not beyond[0])
                if is_absurd or self._are_few(times, beyond, gap, stream):
                    far |= beyond
        return far

    def _is_false_leap(
        self, times: Times, edge: int, gap: int, pace: int, stream: StreamSoFar
    ) -> bool:
        """Judge the `gap` after the time `edge`. The rows just before it took as long as `pace`."""
        if edge + gap <= stream.clock + stream.idle + self.limits.shortest_leap:
            return False
        beyond, given = times > edge, self.limits.max_gap
        if not given and stream.newest_prediction != NO_TIME:
            pace = max(pace, trailing := edge - stream.newest_prediction)
            if gap <= trailing:
                return False
        stays = beyond[-1] if self._in_order else 2 * beyond.sum() >= len(times)
        is_few = self._are_few(times, beyond, gap, stream)
        if gap > self.limits.long_pause and self._in_order and not stays:
            return True
        if given or gap > min(_LONGEST_FREE_PAUSE, stream.retention or _LONGEST_FREE_PAUSE):
            return is_few  # for then later rows may be lost as too late
        return is_few and not stays and gap > pace

    def _are_few(self, times: Times, beyond: Mask, gap: int, stream: StreamSoFar) -> bool:
        """Return whether too few rows lie beyond a gap in time to show that it is real.

        A long stream needs more such witnesses than a short one: the square root of its rows.
        """
        needed = min(math.isqrt(stream.rows + len(times)) - 1, _MOST_WITNESSES)
        if gap > self.limits.long_pause:
            needed = max(needed, 2, 0 if self._in_order else int(_LEAST_SHARE * len(times)))
        return self.witnesses(times[beyond]) < needed


def now() -> int:
    """Return the machine's clock in microseconds."""
    return time.time_ns() // 1_000
