"""DeLong's standard error of ROC-AUC, for one model and for the difference between two.

A row's placement is the share of the other class that it is ranked rightly against, ties at one
half. AUC is the mean placement in either class, and its variance is that of those two means.
Weights are sampling weights: a mean's variance is sum(w^2 (v - mean)^2) / (sum(w)^2 - sum(w^2)),
which is DeLong's for equal weights and does not change when all weights are scaled.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError
from streameval.metrics.bins import Bins
from streameval.metrics.numeric import Floats, as_number, finite_or_none, running_sum

_LEAST_EFFECTIVE_ROWS = 1.5  # a class that amounts to one row shows nothing of its spread
_LEAST_SQUARES = 1e-290  # below this, squared weights have lost digits to underflow
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Comparison:
    """DeLong's paired test of ROC-AUC: `difference` is a less b, and `p_value` is two-sided."""

    roc_auc_a: float
    roc_auc_b: float
    difference: float
    z: float
    p_value: float
    interval: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, with None for undefined."""
        figures = {
            name: finite_or_none(value) for name, value in vars(self).items() if name != "interval"
        }
        return {**figures, "interval": [finite_or_none(end) for end in self.interval]}


class Clustering(NamedTuple):
    """How many times the variance exceeds that of independent rows, and how well that is known."""

    design_effect: float
    degrees_of_freedom: int

    def widening(self, level: float) -> float:
        """The factor on the margin of an interval for independent rows."""
        critical = student_critical_value(self.degrees_of_freedom, level)
        return math.sqrt(self.design_effect) * critical / _critical_value(level)

    def p_value(self, z: float) -> float:
        """Two-sided, from the z of independent rows."""
        from scipy.special import stdtr

        return 2 * float(stdtr(self.degrees_of_freedom, -abs(z) / math.sqrt(self.design_effect)))


def standard_error(bins: Bins, tp: Floats, fp: Floats, auc: float) -> float:
    """From the bins, the running sums of their two classes, and their AUC."""
    if math.isnan(auc):
        return math.nan
    return math.sqrt(
        _variance(_share_above(fp), 1 - auc, bins.pos_squares, float(tp[-1]))
        + _variance(_share_above(tp), auc, bins.neg_squares, float(fp[-1]))
    )


def interval(bounds: tuple[float, float], error: float, level: float) -> tuple[float, float]:
    """The confidence interval around all that the sketch leaves open."""
    margin = _critical_value(level) * error
    if math.isnan(margin):
        return math.nan, math.nan
    return max(bounds[0] - margin, 0.0), min(bounds[1] + margin, 1.0)


def clustered_interval(
    bounds: tuple[float, float], independent: tuple[float, float], clustering: Clustering
) -> tuple[float, float]:
    """The 95% interval for independent rows, widened on the logit scale, and never narrowed."""
    (low, high), auc = bounds, sum(bounds) / 2
    margin = max(low - independent[0], independent[1] - high)  # one end may have been cut off
    if not (margin > 0 and 0 < auc < 1):
        return independent
    odds = math.exp(min(margin * clustering.widening(0.95) / (auc * (1 - auc)), 30))
    ends = low / (low + (1 - low) * odds), high / (high + (1 - high) / odds)
    return min(ends[0], independent[0]), max(ends[1], independent[1])


def paired_test(
    positive: NDArray[np.bool_],
    score_a: Floats,
    score_b: Floats,
    weight: Floats,
    level: float,
    *,
    sampled: tuple[float, float] = (1, 1),
    difference: float | None = None,
    clustering: Callable[[float], Clustering | None] = lambda _: None,
) -> Comparison:
    """Compare two models on the same valid rows, whose weights are all above 0.

    If the rows are only a random share of the positives and of the negatives, give those shares
    as `sampled`, and the `difference` over all rows. The test is then that of all rows.
    `clustering` is given the positives' part of the variance, and says whether there is more.
    """
    critical = _critical_value(level)
    if positive.all() or not positive.any():
        return Comparison(math.nan, math.nan, math.nan, math.nan, math.nan, (math.nan, math.nan))
    weight = weight / np.where(positive, weight[positive].max(), weight[~positive].max())
    a, b = _placements(positive, score_a, weight), _placements(positive, score_b, weight)
    auc_a, auc_b = (
        float(np.average(places[positive], weights=weight[positive])) for places in (a, b)
    )
    variances = []
    for rows, share in zip((positive, ~positive), sampled, strict=True):
        gaps, weights = a[rows] - b[rows], weight[rows]
        variances.append(share * _variance(gaps, auc_a - auc_b, weights**2, float(weights.sum())))
    error = math.sqrt(sum(variances))
    difference = auc_a - auc_b if difference is None else difference
    if error < _ROUNDING:  # no spread: either the same ranking, or too few rows to judge a gap
        error, z = (0.0, 0.0) if abs(difference) < _ROUNDING else (math.nan, math.nan)
    else:
        z = difference / error
    p_value = math.erfc(abs(z) / math.sqrt(2))
    if error > 0 and (clusters := clustering(variances[0])):
        critical, p_value = critical * clusters.widening(level), clusters.p_value(z)
    ends = difference - critical * error, difference + critical * error
    return Comparison(auc_a, auc_b, difference, z, p_value, ends)


def _placements(positive: NDArray[np.bool_], score: Floats, weight: Floats) -> Floats:
    _, rank = np.unique(-score, return_inverse=True)
    tp = running_sum(np.bincount(rank, weight * positive).astype(np.float64))
    fp = running_sum(np.bincount(rank, weight * ~positive).astype(np.float64))
    return np.where(positive, 1 - _share_above(fp)[rank], _share_above(tp)[rank])


def _share_above(running: Floats) -> Floats:
    """For each bin, the share of a class that scores higher, with its own bin at one half."""
    share = running[:-1] + running[1:]
    share /= 2 * running[-1]
    return share


def _variance(values: Floats, mean: float, squares: Floats, weight: float) -> float:
    """The variance of a weighted mean. Overwrites `values`."""
    with np.errstate(over="ignore"):
        total_squares = float(squares.sum())
    if not _LEAST_SQUARES < total_squares < math.inf:
        return math.nan
    effective_rows = weight / total_squares * weight
    if effective_rows < _LEAST_EFFECTIVE_ROWS:
        return math.nan
    values -= mean
    spread = float(np.einsum("i,i,i", values, values, squares)) / total_squares
    return max(spread, 0.0) / (effective_rows - 1)


@lru_cache(maxsize=1_024)
def student_critical_value(degrees: int, level: float) -> float:
    """The t for which Student's distribution has the share `level` between -t and t.

    SciPy has this, but takes longer to import than a million rows take to count. The angle whose
    tangent is t / sqrt(degrees) has a density in proportion to cos(angle) ** (degrees - 1). Its
    integral follows from the reduction formula for powers of the cosine, and is bisected.

    >>> round(student_critical_value(10, 0.95), 6)
    2.228139
    """

    def integral(angle: float) -> float:
        sine, cosine = math.sin(angle), math.cos(angle)
        total = angle if degrees % 2 else sine
        for power in range(3 - degrees % 2, degrees, 2):
            total = (cosine ** (power - 1) * sine + (power - 1) * total) / power
        return total

    low, high = 0.0, math.pi / 2
    wanted = level * integral(high)
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if integral(middle) < wanted else (low, middle)
    return math.sqrt(degrees) * math.tan(low) if degrees else math.nan


def _critical_value(level: float) -> float:
    level = as_number(level, "level")
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return -NormalDist().inv_cdf((1 - level) / 2)
