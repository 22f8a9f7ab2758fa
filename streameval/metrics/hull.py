"""The ROC convex hull of curves and hard classifiers: which model is best, and where."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from streameval.errors import InputError
from streameval.metrics import geometry
from streameval.metrics.cost import Cost, as_cost
from streameval.metrics.numeric import TIE, Floats, as_share, read_only
from streameval.metrics.point import OperatingPoint
from streameval.metrics.summaries import fpr_range


class RocCurve(Protocol):
    """What a hull needs of a Curve, which itself builds on this file."""

    @property
    def thresholds(self) -> Floats: ...
    @property
    def tp(self) -> Floats: ...
    @property
    def fp(self) -> Floats: ...
    @property
    def tpr(self) -> Floats: ...
    @property
    def fpr(self) -> Floats: ...
    @property
    def roc_auc(self) -> float: ...
    @property
    def is_exact(self) -> bool: ...
    def at_fpr(self, max: float) -> OperatingPoint: ...
    def at_threshold(self, threshold: float) -> OperatingPoint: ...
    def cheapest(self, cost: Cost) -> OperatingPoint: ...
    def _reweighted(self, pos_share: float, neg_share: float) -> Self: ...


@dataclass(frozen=True)
class Choice:
    """A model and its threshold, and where they stand in ROC space.

    `name` is None for flagging nothing (threshold inf) or everything (-inf), which need no model.
    A hard classifier's threshold is NaN. `mean_cost` is given by `Hull.cheapest` only.
    """

    name: str | None
    threshold: float
    fpr: float
    tpr: float
    mean_cost: float | None = None


@dataclass(frozen=True)
class Crossing:
    """A place where two ROC curves cross, and the model that is ahead from there on."""

    fpr: float
    tpr: float
    ahead: str


class Hull:
    """The best that some models can do between them. Get one from `roc_hull` or `Curve.hull`.

    Where choices are equally good, the one that flags less wins, then the model named first.
    """

    def __init__(self, curves: Mapping[str, RocCurve], hard: Collection[str] = ()) -> None:
        """`hard` names the curves that stand for hard classifiers, which have no threshold."""
        self._given, self._hard = list(curves), hard
        self._curves = {name: roc for name, roc in curves.items() if roc.tp[-1] and roc.fp[-1]}
        self._own = [
            self._choice(name, curve.thresholds[corner], curve.fpr[corner], curve.tpr[corner])
            for name, curve in self._curves.items()
            for corner in geometry.upper_hull(curve.fpr, curve.tpr)
        ]
        ordered = sorted(self._own, key=lambda choice: (choice.fpr, choice.tpr))
        points = np.array([(choice.fpr, choice.tpr) for choice in ordered]).reshape(-1, 2)
        corners = [ordered[index] for index in geometry.upper_hull(*points.T)]
        self._sharing = [[own for own in self._own if _coincide(own, corner)] for corner in corners]

    def __repr__(self) -> str:
        return (
            f"<Hull of {len(self.points)} points: roc_auc={self.roc_auc:.6f}, "
            f"on_hull={self.on_hull}, dominated={self.dominated}"
            + (f", below_diagonal={self.below_diagonal}" if self.below_diagonal else "")
            + ("" if self.is_exact else ", approximate")
            + ">"
        )

    @property
    def points(self) -> tuple[Choice, ...]:
        """The corners, from (0, 0) to (1, 1). A point on a straight edge is not a corner."""
        return tuple(choices[0] for choices in self._sharing)

    @property
    def fpr(self) -> Floats:
        """Each corner's false positive rate."""
        return read_only(np.array([point.fpr for point in self.points]))

    @property
    def tpr(self) -> Floats:
        """Each corner's true positive rate."""
        return read_only(np.array([point.tpr for point in self.points]))

    @property
    def thresholds(self) -> Floats:
        """Each corner's threshold, for the model that its point names."""
        return read_only(np.array([point.threshold for point in self.points]))

    @property
    def roc_auc(self) -> float:
        """The area under the hull."""
        return float(np.trapezoid(self.tpr, self.fpr)) if self._curves else math.nan

    @property
    def is_exact(self) -> bool:
        """False if a curve comes from a coarsened sketch, and so may lack a corner."""
        return all(curve.is_exact for curve in self._curves.values())

    @property
    def on_hull(self) -> tuple[str, ...]:
        """The models that reach a corner. If there is just one, no other is ever needed."""
        reaching = {choice.name for choices in self._sharing for choice in choices}
        return tuple(name for name in self._curves if name in reaching)

    @property
    def dominated(self) -> tuple[str, ...]:
        """The models that reach no corner: at no fixed prices or prevalence are they needed."""
        on_hull = self.on_hull
        return tuple(name for name in self._curves if name not in on_hull)

    @property
    def below_diagonal(self) -> tuple[str, ...]:
        """The models that do worse than chance. Their opposites do better: see `mirrored()`."""
        return tuple(name for name, curve in self._curves.items() if curve.roc_auc < 0.5 - TIE)

    @property
    def undefined(self) -> dict[str, str]:
        """The models that have no place in ROC space and were left out, with the reason."""
        left_out = (name for name in self._given if name not in self._curves)
        return dict.fromkeys(left_out, "needs both positives and negatives")

    def dominates(self, a: str, b: str) -> bool:
        """Whether the ROC curve of `a` is above that of `b` somewhere, and below it nowhere."""
        _, _, lead = self._lead(a, b)
        return bool((lead >= 0).all() and lead.any())

    def crossings(self, a: str, b: str) -> tuple[Crossing, ...]:
        """Where the lead passes from one of two models to the other, by rising FPR."""
        found = geometry.sign_changes(*self._lead(a, b))
        return tuple(Crossing(fpr, tpr, a if a_leads else b) for fpr, tpr, a_leads in found)

    def between(self, min_fpr: float, max_fpr: float) -> tuple[Choice, ...]:
        """The corners that are best for a range of FPRs, with the nearest on each side of it."""
        start, end = fpr_range(min_fpr, max_fpr)
        first = int(np.searchsorted(self.fpr, start * (1 + TIE), side="right")) - 1
        last = int(np.searchsorted(self.fpr, end * (1 - TIE)))
        return self.points[first : max(first, last) + 1]

    def at_fpr(self, max: float) -> Choice:
        """The one model and threshold with the most recall at an FPR of at most `max`."""
        limit = as_share(max, "the largest FPR")
        choices = []
        for name, curve in self._curves.items():
            point = curve.at_fpr(limit)
            cells = point.confusion
            choice = self._choice(name, point.threshold, cells.fpr, cells.recall)
            choices.append((-choice.tpr, choice))
        return _least(choices, TIE)

    def cheapest(self, cost: Cost, prevalence: float | None = None) -> Choice:
        """The model and threshold with the least mean cost if `prevalence` of rows are positive.

        By default the prevalence is that of the models' rows. Every threshold is searched, since
        with amounts the cheapest need not be a corner.
        """
        cost = as_cost(cost)
        if prevalence is None:
            shares = self._class_shares()
        else:
            shares = as_share(prevalence, "prevalence"), 1 - prevalence
        choices = []
        for name, curve in self._curves.items():
            point = curve._reweighted(*shares).cheapest(cost)
            cells = curve.at_threshold(point.threshold).confusion
            choice = self._choice(name, point.threshold, cells.fpr, cells.recall)
            choices.append((point.total_cost, replace(choice, mean_cost=point.total_cost)))
        return _least(choices, TIE * min((abs(mean) for mean, _ in choices), default=0))

    def _class_shares(self) -> tuple[float, float]:
        ends = [(curve.tp[-1], curve.fp[-1]) for curve in self._curves.values()]
        totals = np.array(ends or [(1.0, 1.0)])
        shares = totals / totals.sum(axis=1, keepdims=True)
        if not np.allclose(shares, shares[0], rtol=1e-9, atol=0):
            raise InputError(
                "the models saw different shares of positives, so their costs do not compare; "
                "pass the prevalence= that you expect"
            )
        return float(shares[0, 0]), float(shares[0, 1])

    def _choice(self, name: str, threshold: float, fpr: float, tpr: float) -> Choice:
        if fpr == tpr == 0:
            return Choice(None, math.inf, 0.0, 0.0)
        if fpr == tpr == 1:
            return Choice(None, -math.inf, 1.0, 1.0)
        is_hard = name in self._hard
        return Choice(name, math.nan if is_hard else float(threshold), float(fpr), float(tpr))

    def _lead(self, a: str, b: str) -> tuple[Floats, Floats, Floats]:
        for name in (a, b):
            if name not in self._given:
                raise InputError(f"there is no model {name!r}; choose from {self._given}")
        if a not in self._curves or b not in self._curves:
            return np.empty(0), np.empty(0), np.empty(0)
        one, other = self._curves[a], self._curves[b]
        return geometry.lead(one.fpr, one.tpr, other.fpr, other.tpr)


def _coincide(a: Choice, b: Choice) -> bool:
    return math.isclose(a.fpr, b.fpr, rel_tol=TIE) and math.isclose(a.tpr, b.tpr, rel_tol=TIE)


def _least(choices: list[tuple[float, Choice]], tolerance: float) -> Choice:
    """The choice with the least value; among ties, the first of those that flag least."""
    if not choices:
        return Choice(None, math.inf, math.nan, math.nan, math.nan)
    least = min(value for value, _ in choices)
    tied = [choice for value, choice in choices if value <= least + tolerance]
    quietest = min(tied, key=lambda choice: choice.fpr + choice.tpr)
    return next(choice for choice in tied if _coincide(choice, quietest))
