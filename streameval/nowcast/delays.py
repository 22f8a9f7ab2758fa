"""Delays: how soon positives are reported. Flagged and passed rows each have their own."""

import numpy as np

from streameval.metrics.numeric import Floats, Index
from streameval.nowcast.grid import Grid, at_ages

_LEAST_EXPORT = 8  # positives in a delivery, below which an empty step may be chance
_EMPTY_SHARE = 0.25  # of the steps, from which a feed is taken to come in exports
_UNEVEN = 4  # Pearson's statistic for each band, from which delays are taken to depend on the score
_FEWEST_IN_BAND = 40  # the positives that a band needs to have delays of its own
# The labels that came between two checkpoints are counted together when their speed is judged.
_CHECKPOINTS = np.array([28, 21, 14, 10, 7, 5, 3, 2, 1, 0])  # steps before the clock


class Delays:
    """The label feed of one decision, as it stood at `clock`, in steps since the first began.

    `known` has the positives of each step by each age, and `mature` lists the steps to learn from.
    `phases` says how far into a step labels come, which is all at once if they bear only a date.
    `fallback` stands in for the shares of a feed with no positives.

    `shares[a]` is the share of positives that are known at age a. Where labels come in exports,
    that is the share just after one, and the feed is taken to stand where the last one left it.
    """

    def __init__(
        self, known: Floats, mature: Index, clock: float, phases: Floats, fallback: Floats
    ) -> None:
        self._known, self._mature, self._steps = known, mature, np.arange(len(known))
        self.now = int(np.ceil(clock)) - 1  # the diagonal that is being filled
        phase = min(int((clock - self.now) * len(phases) + 1e-9), len(phases) - 1)
        self._progress = float(phases[phase])
        diagonal = self._steps[:, None] + np.arange(known.shape[1] - 1)
        arrivals = np.bincount(diagonal.ravel(), np.diff(known, prepend=0)[:, :-1].ravel())
        arrivals = arrivals[: max(self.now + 1, 0)]
        self._deliveries = np.flatnonzero(arrivals > 1e-9)
        lately = arrivals[-known.shape[1] - 28 :]
        lately = np.trim_zeros(lately * (lately > 1e-9))
        self.is_exported = bool(
            np.count_nonzero(lately) > 2
            and np.mean(lately == 0) >= _EMPTY_SHARE
            and np.median(lately[lately > 0]) >= _LEAST_EXPORT
        )
        self.is_seen = np.ones(known.shape, bool)  # whether a step's age shows all that was known
        if self.is_exported:
            self.now, self._progress = int(self._deliveries[-1]), 1.0
            self.is_seen[:, :-1] = np.isin(diagonal, self._deliveries)
        seen, final = self.is_seen[mature], known[mature, -1:]
        self.evidence = float((seen * final).sum(0).mean())  # the positives behind each share
        shares = ((seen * known[mature]).sum(0) + fallback) / ((seen * final).sum(0) + 1)
        self.shares = (
            np.maximum.accumulate(shares) + np.minimum.accumulate(shares[::-1])[::-1]
        ) / 2

    @property
    def ages(self) -> Index:
        """The age that each step has reached at the clock."""
        return self.now - self._steps

    def progress(self) -> Floats:
        """Return, for each step, the share that has come of the labels due at its present age.

        At the first two ages labels come fastest at the start, so the share is higher there.
        """
        return np.where(self.ages <= 1, self._progress**0.5, self._progress)

    def share_known(self, speed: float = 1.0) -> Floats:
        """Return the share of each step's positives that is known by now.

        `speed` says how many times as fast as usual the labels are taken to come.
        """
        before, after = (self._shares_at(ages, speed) for ages in (self.ages - 1, self.ages))
        return before + self.progress() * (after - before)

    def band_offsets(self, by_band: Floats, dispersion: float) -> Floats:
        """Return, by step and band, how much larger a share is known than `share_known` says.

        `by_band` is `known` with an axis of bands. The offsets are 0 unless the bands clearly
        differ, as when reviews begin below the threshold.
        """
        seen, known = self.is_seen[self._mature, None], by_band[self._mature]
        totals = known[..., -1].sum(0)
        pool = (totals.cumsum() - totals) // _FEWEST_IN_BAND  # sparse bands join the next
        known = (1.0 * (pool[:, None] == pool)) @ known
        final = (seen * known[..., -1:]).sum(0)
        gaps = (seen * known).sum(0) - final * self.shares
        pearson = (gaps**2 / (final * self.shares * (1 - self.shares) + 1)).mean(0).max()
        offsets = (gaps / (final + 2)).T * (pearson > _UNEVEN * dispersion)
        offsets = np.vstack([0 * offsets[:1], offsets])  # before the first age, nothing is known
        before, after = (offsets.take(self.ages + lag, 0, mode="clip") for lag in (0, 1))
        return np.asarray(before + self.progress()[:, None] * (after - before))

    def age_evidence(self, speeds: Floats) -> Floats:
        """Return, by speed and step, the log likelihood of the ages at which positives came."""
        whole = self.now - (self._progress < 0.9)
        diagonals = self._deliveries[-10:] if self.is_exported else whole - _CHECKPOINTS
        ages = diagonals[:, None] - self._steps
        counts = np.diff([at_ages(self._known, row) for row in ages], axis=0, prepend=0)
        shares = np.diff([self._shares_at(ages, speed) for speed in speeds], axis=1, prepend=0)
        shares += (ages >= 0) / (self.evidence + 2)  # no age is ruled out by never having been seen
        shares += 1e-12
        return np.asarray((counts * np.log(shares / shares.sum(1, keepdims=True))).sum(1))

    def _shares_at(self, ages: Index, speed: float = 1.0) -> Floats:
        """Return the share of the positives that is known at the end of each age, at a speed."""
        middles = np.arange(len(self.shares)) + 0.5  # a step's rows are half a step old at its end
        shares = np.interp((ages + 0.5) * speed, [0, *middles], [0, *self.shares])
        return np.where(ages >= len(self.shares) - 1, 1.0, shares)


def feeds_of(grid: Grid, mature: Index, clock: float, phases: Floats) -> list[Delays]:
    """Return the delays of the passed rows and of the flagged.

    A decision with few positives of its own falls back on the delays of all of them.
    """
    known = grid.reported.sum(2)
    pooled = known[mature].sum((0, 1))
    pooled /= max(pooled[-1], 1e-9)
    return [Delays(known[:, side], mature, clock, phases[side], pooled) for side in (0, 1)]
