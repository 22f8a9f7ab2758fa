"""Choosing which points of a long curve or series to draw, so that the page stays small.

Each function returns indexes. Nothing is averaged, so each point that is drawn is a true one.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.curve import Curve

Indexes = NDArray[np.intp]

WHOLE_CURVE = 1_000  # a curve of up to this many points keeps them all
_STEPS = 250


def landmarks(curve: Curve, also: Iterable[int] = ()) -> Indexes:
    """Return a curve's ends, `also`, and points so spread that no chart of it visibly changes.

    Recall and the false positive rate advance in even steps. The flagged weight advances in even
    ratios too, which resolves the top of the ranking, where rare positives are.
    """
    size = len(curve.thresholds)
    if size <= WHOLE_CURVE:
        return np.arange(size)
    flagged = curve.tp + curve.fp
    rises = np.searchsorted(curve.tp, np.linspace(0, curve.tp[-1], _STEPS))
    picks = (
        rises,
        rises - 1,
        np.searchsorted(curve.fp, np.linspace(0, curve.fp[-1], _STEPS)),
        np.searchsorted(flagged, np.geomspace(flagged[1], flagged[-1], _STEPS)),
        np.array([0, size - 1, *also]),
    )
    return np.unique(np.concatenate(picks).clip(0, size - 1))


def extremes(values: Sequence[float], limit: int) -> list[int]:
    """Return at most `limit` positions in a series that keep its ends, peaks, dips and gaps.

    The series is cut into equal stretches, and each keeps its lowest and its highest value. One
    that is all NaN keeps its first, so that the line breaks there.
    """
    if len(values) <= limit:
        return list(range(len(values)))
    series = np.asarray(values, float)
    kept = {0, len(series) - 1}
    for part in np.array_split(np.arange(len(series)), limit // 2 - 1):
        known = part[~np.isnan(series[part])]
        kept.update(
            known[[series[known].argmin(), series[known].argmax()]] if len(known) else part[:1]
        )
    return sorted(map(int, kept))


def evenly(size: int, limit: int) -> list[int]:
    """Return at most `limit` evenly spaced positions, with the first and the last."""
    return [round(position) for position in np.linspace(0, size - 1, min(size, limit))]
