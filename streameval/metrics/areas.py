"""ROC-AUC, average precision and their bounds, from the bins that hold positives."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.numeric import Floats


@dataclass(frozen=True, eq=False)
class Steps:
    """The bins that hold positives, highest first. Both areas depend on nothing else.

    `pos` is each bin's positive weight, `tied` its negative weight, and `above` the negative
    weight in higher bins. `negatives` is the weight of all negatives.
    """

    pos: Floats
    tied: Floats
    above: Floats
    negatives: float

    def roc_auc(self) -> float:
        return self._pair_share(self.negatives - self.above - self.tied / 2)

    def average_precision(self) -> float:
        tp = np.cumsum(self.pos)
        return self._mean(tp / (tp + (self.above + self.tied)))

    def ks(self) -> float:
        """The largest gap between the classes' shares above a score. It is next to a positive."""
        if not (len(self.pos) and self.negatives > 0):
            return math.nan
        tp = np.cumsum(self.pos)
        after = tp / tp[-1] - (self.above + self.tied) / self.negatives
        before = self.above / self.negatives - (tp - self.pos) / tp[-1]
        return float(max(after.max(), before.max(), 0.0))

    def roc_auc_bounds(self, mixed: NDArray[np.bool_]) -> tuple[float, float]:
        """The AUC if every pair inside a `mixed` bin is ordered wrongly, and if rightly."""
        below = self.negatives - self.above
        return (
            self._pair_share(below - np.where(mixed, self.tied, self.tied / 2)),
            self._pair_share(below - np.where(mixed, 0.0, self.tied / 2)),
        )

    def average_precision_bounds(
        self, mixed: NDArray[np.bool_], lone: NDArray[np.bool_]
    ) -> tuple[float, float]:
        """Limits on AP over every order inside the `mixed` bins. `lone` bins hold one positive.

        Precision rises with each positive taken and falls with each negative. So the best order
        ties a bin's positives above its negatives. The worst spreads them out below, where the
        mean of their precisions is at least its integral over the bin.
        """
        tp = np.cumsum(self.pos)
        fp = self.above + self.tied
        as_tie = tp / (tp + fp)
        best = tp / (tp + self.above)
        before = np.concatenate(([0.0], tp))[:-1] + fp
        with np.errstate(all="ignore"):
            spread = np.where(fp > 0, 1 - fp / self.pos * np.log1p(self.pos / before), 1.0)
        worst = np.clip(np.nan_to_num(spread), 0.0, as_tie)
        return (
            self._mean(np.where(mixed & ~lone, worst, as_tie)),
            self._mean(np.where(mixed, best, as_tie)),
        )

    def _pair_share(self, outranked: Floats) -> float:
        """The share of pairs in order, given the negative weight that each bin outranks."""
        positives = float(self.pos.sum())
        if not (positives > 0 and self.negatives > 0):
            return math.nan
        # Scaling by powers of two is exact, and keeps the products in range for any weights.
        (pos, pos_scale), (neg, neg_scale) = math.frexp(positives), math.frexp(self.negatives)
        pairs = np.ldexp(self.pos, -pos_scale) * np.ldexp(outranked, -neg_scale)
        return min(max(float(pairs.sum()) / (pos * neg), 0.0), 1.0)

    def _mean(self, precision: Floats) -> float:
        if not len(self.pos):
            return math.nan
        # Summed in rank order, as the kernel does, so that both give the same last digit.
        return float(np.cumsum(self.pos * precision)[-1] / np.cumsum(self.pos)[-1])
