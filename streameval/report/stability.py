"""Stability: the population stability index (PSI) of any period's scores against the reference.

It is the sum over the reference's deciles of (share - usual) * ln(share / usual). A report keeps
the counts, so that a store's older periods can be given theirs when they are asked for.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import microseconds
from streameval.metrics.numeric import Floats, Index
from streameval.report.parts import Period

_LEAST_SHARE = 1e-4  # stands for the share of an empty bin, whose logarithm is not finite
_MOST_MISPLACED = 0.02  # of a period's rows, that steps which cross its ends may add or leave out


class RunningCounts(NamedTuple):
    """The weight in each bin of scores before each step of one scale, and after the last.

    `bounds` has each step's start and end. A period may start no earlier than the place `first`.
    """

    first: int
    bounds: NDArray[np.int64]
    running: Floats

    def cut(self, places: Floats) -> tuple[Index, Floats]:
        """Return how many steps come before each place, and the weight then on its wrong side.

        A step's rows are taken to lie evenly in it.
        """
        steps, totals = self.bounds.mean(1).searchsorted(places), self.running.sum(1)
        before = np.interp(places, self.bounds.ravel(), totals.repeat(2)[1:-1])
        return steps, np.abs(before - totals[steps])


class Stability(NamedTuple):
    """The `reference`'s weight in each bin, and the counts on all `scales`, the coarsest first."""

    reference: Floats
    scales: Sequence[RunningCounts]
    is_timed: bool

    def added_to(self, periods: Sequence[Period]) -> tuple[Period, ...]:
        """Return the periods with their PSI, from the finest scale whose steps fit their ends."""
        starts, ends = np.array(list(map(self._places, periods))).reshape(-1, 2).T
        usual, psi = _shares(self.reference), np.full(len(periods), math.nan)
        for scale in self.scales:
            (first, early), (last, late) = scale.cut(starts), scale.cut(ends)
            rows = scale.running[last] - scale.running[first]
            is_read = (starts >= scale.first) & (
                early + late + 1e-6 < _MOST_MISPLACED * rows.sum(1)
            )
            shares = _shares(rows[is_read])
            psi[is_read] = ((shares - usual) * np.log(shares / usual)).sum(1)
        pairs = zip(periods, psi.tolist(), strict=True)
        return tuple(replace(period, psi=index) for period, index in pairs)

    def _places(self, period: Period) -> tuple[int, int]:
        """Return where a period starts and ends: as times or, in a stream with none, as rows."""
        if not self.is_timed:
            return period.start_row or 0, period.end_row or 0
        start, end = period.start_time or period.first_time, period.end_time or period.last_time
        return (microseconds(start), microseconds(end)) if start and end else (0, 0)


def _shares(rows: Floats) -> Floats:
    return np.asarray(rows / rows.sum(-1, keepdims=True)).clip(_LEAST_SHARE)
