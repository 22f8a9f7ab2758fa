"""Keeps an absurd timestamp from moving a clock, which could never be put back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import DAY, NO_TIME, SECOND, Times, duration_text, iso
from streameval.readers.convert import Fault

MAX_AHEAD = 600 * SECOND
MAX_GAP = 90 * DAY

Mask = NDArray[np.bool_]


@dataclass
class TimeCheck:
    """For one field's times. None may be in the future, and a long leap needs a second witness.

    The witness is another row at the end of the same batch, or the last row that was doubted.
    """

    max_ahead: int = MAX_AHEAD
    max_gap: int = MAX_GAP
    doubted: int = NO_TIME

    def faults(self, name: str, times: Times, clock: int, now: int, *, early: bool) -> list[Fault]:
        """`clock` is the stream's, if any. With `early`, times long before it are judged too."""
        future = times > now + self.max_ahead
        rows = np.flatnonzero((times != NO_TIME) & ~future)
        far = np.zeros(len(times), bool)
        if len(rows):
            far[rows] = self._far(times[rows], clock, early)
            self.doubted = int(times[far][-1]) if far[rows[-1]] else NO_TIME
        problems = (
            f"is over {duration_text(self.max_ahead)} ahead of this machine's clock; "
            "mend it, or see --timezone and --max-ahead",
            f"is over {duration_text(self.max_gap)} away from the stream's other times; "
            "mend it, or raise --max-gap",
        )
        return [
            Fault(name, np.flatnonzero(bad), iso(times[bad][0]), problem)
            for bad, problem in zip((future, far), problems, strict=True)
            if bad.any()
        ]

    def outvotes(self, times: Times, lone: int, now: int, reach: int) -> bool:
        """Whether these times show that the stream is nowhere near the only one before them."""
        times = times[(times != NO_TIME) & (times <= now + self.max_ahead)]
        if not len(times) or (abs(times - lone) <= max(reach, self.max_gap)).any():
            return False
        return len(times) > 1 or self._backs(int(times[0]))

    def _far(self, times: Times, clock: int, early: bool) -> Mask:
        far = np.zeros(len(times), bool)
        if clock != NO_TIME and not early and times.max() <= clock + self.max_gap:
            return far
        anchor = int(np.sort(times)[len(times) // 2]) if clock == NO_TIME else clock
        steps = np.unique(np.append(times, anchor))
        for gap in np.flatnonzero(np.diff(steps) > self.max_gap):
            if steps[gap] >= anchor:  # a stream that leaps ahead stays there
                beyond, edge = times > steps[gap], -1
            elif early:
                beyond, edge = times <= steps[gap], 0
            else:
                continue
            if not (beyond[edge] and (beyond.sum() > 1 or self._backs(int(times[edge])))):
                far |= beyond
        return far

    def _backs(self, time: int) -> bool:
        return 0 < abs(time - self.doubted) <= self.max_gap
