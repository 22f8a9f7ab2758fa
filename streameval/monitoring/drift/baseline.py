"""What is usual: each window's earlier readings, their level, and how widely they spread.

A window is only ever compared with what windows of the same length showed when they closed. So
labels are compared at equal age, and the spread that bursts and rhythm add is learned at the very
scale at which it matters.
"""

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.numeric import Floats
from streameval.monitoring.drift import moments
from streameval.monitoring.drift.history import WINDOWS, Readings
from streameval.monitoring.drift.moments import MOMENTS, W, X, divide
from streameval.monitoring.drift.state import Part

MIN_SUPPORT = 30  # positives, or costly rows, that a baseline needs

_MIN_BLOCKS = 8
_TRUST = 8.0  # degrees of freedom that a window borrows from the spread of the next shorter one
_DOUBT = 12.0  # with this many degrees of freedom, the learned excess spread is doubled

_SQUARES, _SPAN, _READINGS, _BLOCKS = range(MOMENTS, MOMENTS + 4)
_FILLING, _WAITING, _SETTLED = range(3)


class Baseline(Part):
    """Sums of the readings of the windows that lie wholly after block `since`.

    A reading settles, and counts, only once no window in use overlaps it: a change must not
    become its own baseline. The attributes that `renew` sets have the axes window and figure.
    """

    def __init__(self, figures: int, since: int, earlier: "Baseline | None" = None) -> None:
        self.since = since
        self.until = since
        self.sums = np.zeros((3, len(WINDOWS), figures, MOMENTS + 4))
        # The level starts afresh after a change, but the bursts and the rhythm are as before.
        self.carried: Floats = np.zeros(self.sums.shape[1:3] + (2,))
        if earlier is not None:
            self.carried = earlier.spread.copy()
        self._fit()

    def resume(self, since: int) -> None:
        """Carry on after an episode, without the unsettled readings that may hold its start."""
        self.since = self.until = since
        self.sums[:_SETTLED] = 0

    def covers(self, readings: Readings) -> NDArray[np.bool_]:
        return readings.end[:, None] - WINDOWS >= self.since

    def learn(self, readings: Readings, until: int) -> None:
        """Take in readings of the epoch that ends at `until`."""
        self._age(until)
        covered = self.covers(readings)
        count = int(covered[-1].sum())
        if not count:
            return
        covered, seen = covered[:, :count], readings.moments[:, :count]
        stage = np.minimum(until // WINDOWS - (readings.end[:, None] - 1) // WINDOWS, _SETTLED)
        staged = (stage[:, :count] == np.arange(3)[:, None, None]) & covered
        terms = np.empty((*seen.shape[:3], _BLOCKS))
        terms[..., :MOMENTS] = seen
        terms[..., _SQUARES] = seen[..., X] * moments.mean(seen)
        terms[..., _SPAN] = readings.span[:, :count, None]
        terms[..., _READINGS] = 1
        heard = (staged & readings.heard[:, None]).astype(np.float64)
        by_window = heard.transpose(2, 0, 1) @ terms.reshape(len(seen), count, -1).swapaxes(0, 1)
        self.sums[:, :count, :, :_BLOCKS] += by_window.swapaxes(0, 1).reshape(3, *terms.shape[1:])
        self.sums[:, :count, :, _BLOCKS] += staged.sum(axis=1)[..., None]
        if readings.end[-1] == until:
            self._fit()

    def _age(self, until: int) -> None:
        if until == self.until:
            return
        steps = until // WINDOWS - self.until // WINDOWS
        self.until = until
        for moving in (steps >= 1, steps >= 2):
            count = self.sums[:, moving]
            count[_SETTLED] += count[_WAITING]
            count[_WAITING], count[_FILLING] = count[_FILLING], 0
            self.sums[:, moving] = count

    def _fit(self) -> None:
        sums, window = self.sums[_SETTLED], WINDOWS[:, None]
        usual = divide(sums, sums[..., _READINGS, None])
        blocks = sums[..., _BLOCKS] + window - 1
        repeats = np.minimum(blocks / window, sums[..., _READINGS])
        self.moments = usual[..., :MOMENTS] * repeats[..., None]
        self.span = usual[:, 0, _SPAN]
        self.level = moments.mean(usual)
        enough = (repeats >= 1.5) & (blocks >= _MIN_BLOCKS)
        self.usable = (enough & (moments.support(self.moments) >= MIN_SUPPORT))[:, 0]

        seen = (usual[..., _SQUARES] - self.level * usual[..., X]) * usual[..., W]
        expected = moments.variance(usual, self.level) * (1 - divide(np.ones(1), repeats))
        freedom = np.where(expected > 0, np.maximum(repeats - 1, 0), 0)
        self.spread = self.carried + np.stack([freedom * divide(seen, expected), freedom], axis=-1)
        self.dispersion = _dispersion(self.spread, self.usable)


def _dispersion(spread: Floats, usable: NDArray[np.bool_]) -> Floats:
    """How many times wider than for independent rows each window's readings vary.

    Long windows have been seen only a few times, so each leans on the one before.
    """
    total, freedom = spread[..., 0], spread[..., 1] + _TRUST
    ratio, last = np.ones(total.shape), np.ones(total.shape[1])
    for window in range(usable.nonzero()[0].max(initial=-1) + 1):
        ratio[window] = last = (total[window] + _TRUST * last) / freedom[window]
    return 1 + np.maximum(ratio - 1, 0) * (1 + _DOUBT / freedom)
