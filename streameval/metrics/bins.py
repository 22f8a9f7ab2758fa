"""The weight of each class at each score: all that an order-free metric can depend on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streameval.metrics.areas import Steps
from streameval.metrics.numeric import Floats


@dataclass(frozen=True, eq=False)
class Bins:
    """One entry for each distinct score or coarse bin, highest first. None is empty.

    `low` and `high` are the lowest and highest score seen in a bin, so `low` is the threshold
    that flags it. For each class there are its weight, its rows, its sum of squared weights, and
    its sum of weight times amount, which is None unless every row had an amount.
    """

    low: Floats
    high: Floats
    pos: Floats
    neg: Floats
    pos_rows: NDArray[np.int64]
    neg_rows: NDArray[np.int64]
    pos_squares: Floats
    neg_squares: Floats
    pos_amount: Floats | None = None
    neg_amount: Floats | None = None
    is_exact: bool = True

    @classmethod
    def from_rows(
        cls,
        y: ArrayLike,
        score: ArrayLike,
        weight: ArrayLike | None = None,
        amount: ArrayLike | None = None,
    ) -> "Bins":
        """Exact bins of rows that are already known to be valid."""
        positive = np.asarray(y) > 0
        weights = np.ones(len(positive)) if weight is None else np.asarray(weight, float)
        kept = weights > 0
        negated, index = np.unique(-np.asarray(score, float)[kept], return_inverse=True)
        scores = 0.0 - negated

        def by_class(values: Floats) -> tuple[Floats, Floats]:
            sums = np.bincount(2 * index + positive[kept], values[kept], 2 * len(scores))
            return sums[1::2].astype(float), sums[::2].astype(float)

        pos_rows, neg_rows = by_class(np.ones(len(positive)))
        with np.errstate(over="ignore"):
            squares = by_class(weights * weights)
        amounts = (None, None) if amount is None else by_class(weights * np.asarray(amount, float))
        rows = pos_rows.astype(np.int64), neg_rows.astype(np.int64)
        return cls(scores, scores, *by_class(weights), *rows, *squares, *amounts)

    @cached_property
    def roc_auc(self) -> float:
        return self._steps.roc_auc()

    @cached_property
    def average_precision(self) -> float:
        return self._steps.average_precision()

    @cached_property
    def roc_auc_bounds(self) -> tuple[float, float]:
        if self.is_exact:
            return self.roc_auc, self.roc_auc
        return self._steps.roc_auc_bounds(self._mixed)

    @cached_property
    def average_precision_bounds(self) -> tuple[float, float]:
        if self.is_exact:
            return self.average_precision, self.average_precision
        return self._steps.average_precision_bounds(self._mixed, self.pos_rows[self._held] == 1)

    @cached_property
    def _held(self) -> NDArray[np.intp]:
        """The bins that hold positives."""
        return np.flatnonzero(self.pos > 0)

    @property
    def _mixed(self) -> NDArray[np.bool_]:
        """Which of those hold more than one score. A bin of one score is a true tie."""
        return self.low[self._held] < self.high[self._held]

    @cached_property
    def _steps(self) -> Steps:
        above = np.zeros(len(self.neg) + 1)
        np.cumsum(self.neg, out=above[1:])
        held = self._held
        return Steps(self.pos[held], self.neg[held], above[held], float(above[-1]))
