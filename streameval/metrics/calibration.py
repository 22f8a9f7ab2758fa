"""How well scores serve as probabilities."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from streameval.errors import InputTypeError
from streameval.metrics.bins import Bins
from streameval.metrics.numeric import Floats, as_share, finite_or_none

# About even in log odds. Tenths would put nearly every row of a rare-event model in the first.
_EDGES = (1e-5, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 0.999)
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Band:
    """The rows with a score in [low, high); the last band includes 1. Rates are weighted."""

    low: float
    high: float
    n: int
    positives: int
    mean_score: float
    prevalence: float


@dataclass(frozen=True)
class Calibration:
    """The Brier score, the log loss and a reliability table; NaN and empty if `undefined` says why.

    As in scikit-learn, log loss gives the true class a probability of at least 2.2e-16, so that
    one confident miss does not make it infinite. `clipped` counts the rows that needed this.
    """

    brier: float
    log_loss: float
    table: tuple[Band, ...]
    clipped: int
    is_exact: bool
    undefined: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, with None for undefined."""
        return {
            **vars(self),
            "brier": finite_or_none(self.brier),
            "log_loss": finite_or_none(self.log_loss),
            "table": [asdict(band) for band in self.table],
        }

    def __str__(self) -> str:
        if self.undefined:
            return f"Calibration is undefined: {self.undefined}"
        lines = [
            f"Brier score {self.brier:.4g}, log loss {self.log_loss:.4g}"
            + (f" (rows clipped: {self.clipped:,})" if self.clipped else "")
            + ("" if self.is_exact else " (approximate)"),
            f"{'scores':<18}{'rows':>12}{'positives':>11}{'predicted':>11}{'observed':>11}",
        ]
        lines += [
            f"{f'{band.low:g} to {band.high:g}':<18}{band.n:>12,}{band.positives:>11,}"
            f"{band.mean_score:>11.3g}{band.prevalence:>11.3g}"
            for band in self.table
        ]
        return "\n".join(lines)


def calibrate(bins: Bins, edges: Sequence[float] | None) -> Calibration:
    """A coarse bin counts as if all its scores were at its middle."""
    if not isinstance(edges, Iterable | None):
        raise InputTypeError(
            f"edges must list the scores between bands, as [0.1, 0.5], not {edges!r}"
        )
    inner = _EDGES if edges is None else [as_share(edge, "edge") for edge in edges]
    cuts = sorted({0.0, 1.0, *inner})
    if reason := _why_undefined(bins):
        return Calibration(math.nan, math.nan, (), 0, bins.is_exact, reason)
    score = _middles(bins)
    total, log_loss, clipped = bins.pos.sum() + bins.neg.sum(), 0.0, 0
    for weight, rows, right in (
        (bins.pos, bins.pos_rows, score),
        (bins.neg, bins.neg_rows, 1 - score),
    ):
        log_loss -= float(np.sum(weight / total * np.log(np.maximum(right, _LEAST_PROBABILITY))))
        clipped += int(rows[right < _LEAST_PROBABILITY].sum())
    return Calibration(brier(bins), log_loss, _table(bins, score, cuts), clipped, bins.is_exact)


def brier(bins: Bins) -> float:
    """The mean squared gap between score and label; NaN unless the scores are probabilities."""
    if _why_undefined(bins):
        return math.nan
    score, held = _middles(bins), np.flatnonzero(bins.pos > 0)
    squares = np.einsum("i,i,i", bins.neg, score, score) + bins.pos[held] @ (1 - score[held]) ** 2
    return float(squares / (bins.pos.sum() + bins.neg.sum()))


def mean_score(bins: Bins) -> float:
    """If the scores are good probabilities, this is near the prevalence."""
    weight = bins.pos + bins.neg
    weight /= weight.sum() or 1
    return float(np.einsum("i,i", weight, _middles(bins))) if len(weight) else math.nan


def _middles(bins: Bins) -> Floats:
    return bins.low if bins.is_exact else bins.low + (bins.high / 2 - bins.low / 2)


def _why_undefined(bins: Bins) -> str | None:
    if not len(bins.low):
        return "there are no rows"
    lowest, highest = float(bins.low[-1]), float(bins.high[0])
    if lowest < 0 or highest > 1:
        return f"the scores run from {lowest!r} to {highest!r}, so they are not probabilities"
    return None


def _table(bins: Bins, score: Floats, cuts: list[float]) -> tuple[Band, ...]:
    at_least = [*np.searchsorted(-score, np.negative(cuts[:-1]), side="right"), 0]
    bands = []
    for (low, high), (stop, start) in zip(pairwise(cuts), pairwise(at_least), strict=True):
        part = slice(start, stop)
        weight = bins.pos[part] + bins.neg[part]
        if total := weight.sum():
            positives = int(bins.pos_rows[part].sum())
            n = positives + int(bins.neg_rows[part].sum())
            mean_score = float(np.sum(weight / total * score[part]))
            prevalence = float(bins.pos[part].sum() / total)
            bands.append(Band(low, high, n, positives, mean_score, prevalence))
    return tuple(bands)
