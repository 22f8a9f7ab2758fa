"""The weight of each class at each score: all that an order-free metric can depend on."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.areas import Steps
from streameval.metrics.confusion import Confusion
from streameval.metrics.numeric import Floats

LEAST_POOLED = 4096  # fewer bins are searched faster than they are pooled


@dataclass(frozen=True, eq=False)
class Bins:
    """The scores of both classes, with one entry for each distinct score or coarse bin.

    The highest comes first, and none is empty.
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
    def of_decisions(cls, model: Confusion) -> "Bins":
        """A hard classifier as two scores: 1 for flagged and 0 for passed."""
        cells, sums = model.to_dict(), model.amounts or {}
        pos, neg = np.array([model.tp, model.fn]), np.array([model.fp, model.tn])
        kept = pos + neg > 0
        money = None
        if all(cell in sums for cell, count in cells.items() if count):
            money = np.array([sums.get(cell, 0.0) for cell in cells]).reshape(2, 2)[kept]
        score, unknown = np.array([1.0, 0.0])[kept], np.zeros(np.count_nonzero(kept))
        return cls(
            low=score,
            high=score,
            pos=pos[kept],
            neg=neg[kept],
            pos_rows=unknown.astype(np.int64),
            neg_rows=unknown.astype(np.int64),
            pos_squares=unknown,
            neg_squares=unknown,
            pos_amount=None if money is None else money[:, 0],
            neg_amount=None if money is None else money[:, 1],
            is_exact=True,
        )

    def reweighted(self, pos: float, neg: float, totals: tuple[float, float]) -> "Bins":
        """The same rows, weighted so that the classes add up to `pos` and `neg`, not `totals`."""
        bins = replace(self, pos=self.pos / totals[0] * pos, neg=self.neg / totals[1] * neg)
        if self.pos_amount is None or self.neg_amount is None:
            return bins
        return replace(
            bins,
            pos_amount=self.pos_amount / totals[0] * pos,
            neg_amount=self.neg_amount / totals[1] * neg,
        )

    @cached_property
    def roc_auc(self) -> float:
        return self.steps.roc_auc()

    @cached_property
    def average_precision(self) -> float:
        return self.steps.average_precision()

    @property
    def ks(self) -> float:
        return self.steps.ks()

    @cached_property
    def roc_auc_bounds(self) -> tuple[float, float]:
        if self.is_exact:
            return self.roc_auc, self.roc_auc
        return self.steps.roc_auc_bounds(self._mixed)

    @cached_property
    def average_precision_bounds(self) -> tuple[float, float]:
        if self.is_exact:
            return self.average_precision, self.average_precision
        return self.steps.average_precision_bounds(self._mixed, self.pos_rows[self.held] == 1)

    @cached_property
    def held(self) -> NDArray[np.intp]:
        """The bins that hold positives."""
        return np.flatnonzero(self.pos > 0)

    @property
    def _mixed(self) -> NDArray[np.bool_]:
        """Which of those hold more than one score. A bin of one score is a true tie."""
        return self.low[self.held] < self.high[self.held]

    @cached_property
    def steps(self) -> Steps:
        above = np.zeros(len(self.neg) + 1)
        np.cumsum(self.neg, out=above[1:])
        held = self.held
        return Steps(self.pos[held], self.neg[held], above[held], float(above[-1]))


def pool_negatives(bins: Bins) -> tuple[Bins, NDArray[np.intp]] | None:
    """Join each run of bins that hold no positive; None if that would save little.

    Also gives, for each point of the pooled curve, the number of the original bins it flags.
    """
    if len(bins.pos) < LEAST_POOLED:
        return None
    held = bins.pos > 0
    cuts = np.flatnonzero(np.concatenate(([True], held[1:] | held[:-1], [True])))
    if len(cuts) > max(len(held) // 4, 64):
        return None
    return join(bins, cuts), cuts


def join(bins: Bins, cuts: NDArray[np.intp]) -> Bins:
    """One bin for each stretch between `cuts`, which rise from 0 to the number of bins."""
    starts = cuts[:-1]
    columns = {field.name: getattr(bins, field.name) for field in fields(bins)}
    low, high, is_exact = (columns.pop(name) for name in ("low", "high", "is_exact"))
    with np.errstate(over="ignore"):
        sums = {
            key: np.add.reduceat(data, starts) for key, data in columns.items() if data is not None
        }
    return Bins(low[cuts[1:] - 1], high[starts], **sums, is_exact=is_exact)
