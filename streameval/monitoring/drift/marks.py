"""What a labelled row adds to each figure that is watched.

A positive's placement is the share of its peers that it outranks, with ties at one half. Its
peers are rows of its own block, so the mean placement is the ROC-AUC of its own time, which
neither the prevalence nor a rising transform of all scores moves.
"""

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.numeric import Floats
from streameval.monitoring.drift import moments
from streameval.monitoring.drift.moments import Index
from streameval.monitoring.drift.state import Table

# MISS is 1 - placement, and feels a few positives that look like negatives. ODDS is its logit,
# and feels a small slip of them all. OFFSET is what MISS overstates when the peers were unlabelled
# and so held positives: ROC-AUC = mean placement of positives - that of negatives + 1/2.
MISS, ODDS, OFFSET, PREVALENCE, COST = range(5)

_FINEST = 0.005  # placements closer than this to 0 or 1 count as much the same


def label_marks(cell: Index, cells: int, rows: Table, placement: Floats) -> Floats:
    """The moments of each figure in each cell. A placement is NaN where it is not known."""
    label, weight, cost = rows["label"], rows["weight"], rows["cost"]

    def total(which: NDArray[np.bool_]) -> Floats:
        return np.bincount(cell, weight * which, cells).astype(np.float64)

    marks = np.empty((cells, 5, moments.MOMENTS))
    placed = np.flatnonzero(placement == placement)
    at = placed[label[placed] == 1]
    miss = 1 - placement[at]
    odds = np.log((miss + _FINEST) / (1 - miss + _FINEST))
    marks[:, MISS] = moments.of_values(cell[at], cells, weight[at], miss)
    marks[:, ODDS] = moments.of_values(cell[at], cells, weight[at], odds)

    at, negatives = placed[label[placed] == 0], total(label == 0)
    marks[:, OFFSET] = moments.of_events(cell[at], negatives, weight[at] * (0.5 - placement[at]))

    at = np.flatnonzero(label == 1)
    labelled = negatives + np.bincount(cell[at], weight[at], cells)
    marks[:, PREVALENCE] = moments.of_events(cell[at], labelled, weight[at])

    priced = (label >= 0) & (cost == cost)
    at = np.flatnonzero(priced & (cost != 0))
    exposure = total(priced) if priced.any() else np.zeros(cells)
    marks[:, COST] = moments.of_events(cell[at], exposure, weight[at] * cost[at])
    return marks


def place_among(points: Floats, block: Index, score: Floats) -> Floats:
    """Each score's placement among the sorted `points` of its block, by bisecting all at once."""
    width = points.shape[1]
    flat, first = points.ravel(), block * width
    placement: Floats = np.zeros(len(score))
    for passed in (np.less, np.less_equal):
        at, step = first.copy(), width // 2
        while step:
            at += step * passed(flat[at + (step - 1)], score)
            step //= 2
        placement += at + passed(flat[at], score) - first
    placement /= 2 * width
    return placement
