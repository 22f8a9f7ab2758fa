"""Every threshold at once: ROC and precision-recall points, their summaries, and the best ones."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputTypeError
from streameval.metrics import delong, pricing, summaries
from streameval.metrics.bins import Bins, join, pool_negatives
from streameval.metrics.calibration import Calibration, calibrate
from streameval.metrics.confusion import CELLS, Confusion
from streameval.metrics.cost import Cost, as_cost
from streameval.metrics.hull import Hull
from streameval.metrics.numeric import (
    TIE,
    Floats,
    as_share,
    first_best,
    ratios,
    read_only,
    running_sum,
)
from streameval.metrics.point import OperatingPoint, as_fpr, as_recall, as_threshold, as_top

__all__ = ["Curve", "OperatingPoint", "bins_of", "highest_passed", "keeping", "roc_hull"]

_UNIT_COST = Cost()


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Curve:
    """What each threshold would do. Get one from `Evaluator.curve()`; it never changes.

    The arrays have equal length, highest threshold first, and begin with "flag nothing" at inf.
    Each is computed when first read. Among equally good operating points the highest threshold
    wins, and a demand that no point meets gives "flag nothing". Points are priced at the
    evaluator's cost.

    A search that is undefined for lack of a class gives "flag nothing" too. Figures within one part
    in 1e12 count as equal, so 3 of 10 meets `at_recall(0.3)` with any weights; but a recall or
    precision of 1 and an FPR of 0 are met exactly. A curve depends on the scores alone, and ignores
    logged decisions.

    >>> import streameval as se
    >>> ev = se.Evaluator()
    >>> ev.update_many([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
    >>> ev.curve().recall
    array([0. , 0.5, 0.5, 1. , 1. ])
    >>> ev.curve().cheapest(se.Cost(fp=1, fn=10)).threshold
    0.4
    """

    _bins: Bins
    _cost: Cost

    def __init__(self, bins: Bins, cost: Cost | None = None) -> None:
        vars(self).update(_bins=bins, _cost=_UNIT_COST if cost is None else cost)

    def __reduce__(self) -> tuple[Any, ...]:
        return Curve, (self._bins, self._cost)

    def __repr__(self) -> str:
        return (
            f"<Curve of {len(self._bins.low) + 1:,} points: roc_auc={self.roc_auc:.6f}, "
            f"average_precision={self.average_precision:.6f}"
            f"{'' if self.is_exact else ', approximate'}>"
        )

    @property
    def is_exact(self) -> bool:
        """False once the sketch has joined scores: the points are true, but some are missing."""
        return self._bins.is_exact

    @cached_property
    def thresholds(self) -> Floats:
        """inf, then every distinct score."""
        return read_only(np.concatenate(([np.inf], self._bins.low)))

    @cached_property
    def tp(self) -> Floats:
        """The weight of the flagged positives."""
        return running_sum(self._bins.pos)

    @cached_property
    def fp(self) -> Floats:
        """The weight of the flagged negatives."""
        return running_sum(self._bins.neg)

    @cached_property
    def tpr(self) -> Floats:
        """The share of positives flagged."""
        return ratios(self.tp, self.tp[-1])

    @cached_property
    def fpr(self) -> Floats:
        """The share of negatives flagged."""
        return ratios(self.fp, self.fp[-1])

    @cached_property
    def precision(self) -> Floats:
        """The share of flagged rows that are positive."""
        return ratios(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Floats:
        """The same as `tpr`. Against `flag_rate`, it is the cumulative gain chart."""
        return self.tpr

    @cached_property
    def flag_rate(self) -> Floats:
        """The share of all rows flagged."""
        return ratios(self.tp + self.fp, self.tp[-1] + self.fp[-1])

    @cached_property
    def lift(self) -> Floats:
        """How many times more positives are caught than by flagging as many rows at random."""
        return ratios(self.tpr, self.flag_rate)

    @cached_property
    def amount_recall(self) -> Floats:
        """The share of the positives' money flagged; NaN unless that money is known and above 0."""
        amounts = self._bins.pos_amount
        caught = np.zeros(len(self.tp)) if amounts is None else running_sum(amounts)
        return ratios(caught, caught[-1] if caught[-1] > TIE * np.abs(caught).max() else 0.0)

    def costs(self, cost: Cost | None = None) -> Floats:
        """The total cost at each threshold."""
        return pricing.costs(self._bins, self._cost if cost is None else as_cost(cost))

    @property
    def roc_auc(self) -> float:
        """The chance that a positive outscores a negative, ties counting one half."""
        return self._bins.roc_auc

    @property
    def average_precision(self) -> float:
        """The mean, over the positives, of the precision at each one's score."""
        return self._bins.average_precision

    @property
    def interpolated_pr_auc(self) -> float:
        """The area under the PR curve, with Davis and Goadrich's interpolation between points.

        It is integrated exactly, so it may differ slightly from a sum over whole positives.
        """
        return summaries.interpolated_pr_auc(self._bins, self.tp, self.fp)

    @property
    def gini(self) -> float:
        """2 AUC - 1."""
        return 2 * self.roc_auc - 1

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the two classes' scores: max |TPR - FPR|."""
        return self._bins.ks

    def consistency(self, threshold: float) -> float:
        """The AUC less the area under (0, 0), the point of `threshold`, and (1, 1)."""
        return self.roc_auc - self.at_threshold(threshold).confusion.balanced_accuracy

    def partial_auc(
        self, max_fpr: float, *, min_fpr: float = 0.0, standardized: bool = False
    ) -> float:
        """The ROC area between two FPRs; if standardized (McClish), chance is 0.5 and perfect 1."""
        return summaries.partial_auc(self.fpr, self.tpr, min_fpr, max_fpr, standardized)

    def roc_auc_interval(self, level: float = 0.95) -> tuple[float, float]:
        """DeLong's confidence interval, within [0, 1]. NaN without two rows of each class.

        Weights are sampling weights, so scaling them all changes nothing. It is NaN too if a
        class's weights amount to under 1.5 rows, or are too extreme to square. On a coarse sketch
        it is widened by the bounds. It is too narrow if positives are few or come in clusters, and
        has no width if the classes separate perfectly.
        """
        pooled = self._pooled[0] if self._pooled else self
        error = delong.standard_error(pooled._bins, pooled.tp, pooled.fp, self.roc_auc)
        return delong.interval(self._bins.roc_auc_bounds, error, level)

    def hull(self) -> Hull:
        """The ROC convex hull: the only thresholds that can be best under fixed prices."""
        return Hull({"model": self})

    def calibration(self, edges: Sequence[float] | None = None) -> Calibration:
        """How well the scores serve as probabilities. `edges` divides the reliability table.

        By default its bands are about even in log odds. A coarse bin counts at its middle.
        """
        return calibrate(self._bins, edges)

    def at_threshold(self, threshold: float) -> OperatingPoint:
        """Flag scores >= `threshold`. One inside a coarse bin is raised to the next bin."""
        threshold = as_threshold(threshold)
        low, high = self._bins.low, self._bins.high
        index = int(np.count_nonzero(low >= threshold))
        splits_bin = index < len(low) and high[index] >= threshold
        return self._point(index, threshold=None if splits_bin else threshold)

    def at_top(self, k: int) -> OperatingPoint:
        """Flag as many top rows as fit in `k`. Tied rows go together, so it may be fewer.

        `k` counts rows, whatever their weight.
        """
        rows = np.cumsum(self._bins.pos_rows + self._bins.neg_rows)
        return self._point(int(np.searchsorted(rows, as_top(k), side="right")))

    def at_alert_rate(self, max: float) -> OperatingPoint:
        """Flag the top rows, but at most this share of them. Tied rows go together."""
        flagged = self.tp + self.fp
        most = as_share(max, "the largest alert rate") * (1 + TIE) * flagged[-1]
        return self._point(int(flagged.searchsorted(most, "right")) - 1)

    def at_fpr(self, max: float) -> OperatingPoint:
        """The most recall with an FPR of at most `max`."""
        share = as_fpr(max) * (1 + TIE)
        index = self._find(lambda roc: int(roc.fp.searchsorted(share * roc.fp[-1], "right")) - 1)
        return self._most_recall(index)

    def at_recall(self, min: float) -> OperatingPoint:
        """The highest threshold with a recall of at least `min`."""
        share = as_recall(min)
        if share == 1:
            return self._most_recall(len(self._bins.low))
        return self._point(int(np.searchsorted(self.tp, share * self.tp[-1] * (1 - TIE))))

    def at_precision(self, min: float) -> OperatingPoint:
        """The most recall with a precision of at least `min`."""
        share = as_share(min, "the least precision")
        enough = self.fp == 0 if share == 1 else self.precision >= share * (1 - TIE)
        return self._most_recall(int(np.flatnonzero(enough).max(initial=0)))

    def best_youden(self) -> OperatingPoint:
        """The largest TPR - FPR."""
        return self._point(first_best(self.tpr - self.fpr))

    def best_f1(self) -> OperatingPoint:
        """The largest F1."""
        f1 = ratios(2 * self.tp, self.tp + self.fp + self.tp[-1])
        return self._point(first_best(f1, TIE * f1.max()))

    def balance_point(self) -> OperatingPoint:
        """Where sensitivity is closest to specificity."""
        return self._point(first_best(-np.abs(self.tpr + self.fpr - 1)))

    def cheapest(self, cost: Cost | None = None) -> OperatingPoint:
        """The least total cost, over every distinct score and flagging nothing."""
        prices = self._cost if cost is None else as_cost(cost)
        if pricing.negatives_can_pay(prices):
            return self._point(pricing.cheapest(self._bins, prices), prices)
        return self._point(self._find(lambda curve: pricing.cheapest(curve._bins, prices)), prices)

    @cached_property
    def _pooled(self) -> "tuple[Curve, NDArray[np.intp]] | None":
        pooled = pool_negatives(self._bins)
        return pooled and (Curve(pooled[0]), pooled[1])

    def _reweighted(self, pos_share: float, neg_share: float) -> "Curve":
        return Curve(self._bins.reweighted(pos_share, neg_share, (self.tp[-1], self.fp[-1])))

    def _find(self, search: "Callable[[Curve], int]") -> int:
        """Run a search that has no need to stop between two bins without positives."""
        return int(self._pooled[1][search(self._pooled[0])]) if self._pooled else search(self)

    def _most_recall(self, index: int) -> OperatingPoint:
        """The highest threshold that catches every positive which point `index` catches."""
        catches = self._bins.pos[:index] > 0
        return self._point(index - int(catches[::-1].argmax()) if catches.any() else 0)

    def _point(
        self, index: int, cost: Cost | None = None, threshold: float | None = None
    ) -> OperatingPoint:
        """The point that flags the first `index` bins."""
        bins, cost = self._bins, self._cost if cost is None else cost
        amounts = None
        if bins.pos_amount is not None and bins.neg_amount is not None:
            amounts = _cells(bins.pos_amount, bins.neg_amount, index)
        confusion = Confusion(**_cells(bins.pos, bins.neg, index), amounts=amounts, reviewed=None)
        if threshold is None:
            threshold = float(bins.low[index - 1]) if index else math.inf
        return OperatingPoint(threshold, confusion, cost.total(confusion), self.is_exact)


def roc_hull(models: Mapping[str, Curve | Confusion]) -> Hull:
    """The ROC convex hull of named curves and hard classifiers.

    >>> a = Confusion(tp=63, fp=28, fn=37, tn=72)
    >>> c = Confusion(tp=24, fp=88, fn=76, tn=12)
    >>> roc_hull({"A": a, "C": c}).below_diagonal
    ('C',)
    >>> roc_hull({"A": a, "not C": c.mirrored()}).on_hull
    ('not C',)
    """
    if not isinstance(models, Mapping):
        raise InputTypeError(
            f"roc_hull takes a dict from names to curves or confusions, not {models!r}"
        )
    hard = [name for name, model in models.items() if isinstance(model, Confusion)]
    return Hull({name: _as_curve(name, model) for name, model in models.items()}, hard)


def _as_curve(name: str, model: Curve | Confusion) -> Curve:
    if isinstance(model, Curve):
        return model
    if not isinstance(model, Confusion):
        raise InputTypeError(
            f"model {name!r} must be a Curve or a Confusion, not {type(model).__name__}; "
            "pass evaluator.curve() or evaluator.confusion"
        )
    return Curve(Bins.of_decisions(model))


def bins_of(curve: Curve) -> Bins:
    """The bins behind a curve. These functions serve the package, and are no part of the class."""
    return curve._bins


def keeping(curve: Curve, points: NDArray[np.intp]) -> Curve:
    """The curve with just these points, which include both ends."""
    if len(points) == len(curve.thresholds):
        return curve
    return Curve(replace(join(curve._bins, points), is_exact=False), curve._cost)


def highest_passed(curve: Curve, points: NDArray[np.intp]) -> Floats:
    """The highest score that each of these points passes; -inf where it flags everything."""
    high = curve._bins.high
    passed, has_next = np.full(len(points), -np.inf), points < len(high)
    passed[has_next] = high[points[has_next]]
    return passed


def _cells(pos: Floats, neg: Floats, index: int) -> dict[str, float]:
    parts = pos[:index], neg[:index], pos[index:], neg[index:]
    return {cell: float(part.sum()) for cell, part in zip(CELLS, parts, strict=True)}
