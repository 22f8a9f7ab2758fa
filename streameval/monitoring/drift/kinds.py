"""What each kind of alarm measures, and how big a change in it is."""

import numpy as np

from streameval.evaluation.times import DAY, HOUR
from streameval.metrics.numeric import Floats
from streameval.monitoring.drift import marks, moments

# Scores are watched by the share of rows from, or above, those at these quantiles. The lower ones
# count the rows tied with them and the upper ones do not, so that any move of a tie shows.
CUTS = np.array([0.1, 0.25, 0.45, 0.55, 0.75, 0.9])

# The figures that a kind reads, and how many of them, from the first, give evidence.
FIGURES = {
    "ranking": (slice(marks.MISS, marks.OFFSET + 1), 2),
    "prevalence": (slice(marks.PREVALENCE, marks.PREVALENCE + 1), 1),
    "cost": (slice(marks.COST, marks.COST + 1), 1),
    "scores": (slice(0, len(CUTS)), len(CUTS)),
}

# Every figure is bad when it rises. For these kinds a fall is good news, and raises no alarm.
ONE_SIDED = ("ranking", "cost")

# Until a whole day and a whole week have been seen, a change may be a rhythm that is still new.
_AGES, _CAUTION = np.array([HOUR, DAY, 7 * DAY]), np.array([1.0, 3.0, 1.5, 1.0])


def values(kind: str, sums: Floats) -> Floats:
    """The value that each piece of evidence speaks for. For `ranking` it is 1 - ROC-AUC."""
    means = moments.mean(sums)
    if kind != "ranking":
        return means
    # Negatives that outrank their peers were picked for review, and say nothing of the rest.
    miss = means[..., marks.MISS] - np.maximum(means[..., marks.OFFSET], 0)
    return np.maximum(miss, 0)[..., None].repeat(2, axis=-1)


def change(kind: str, before: Floats, after: Floats) -> Floats:
    """The signed change, in the terms of `min_change`."""
    if kind in ("ranking", "scores"):
        return after - before
    base = np.minimum(before, after) if kind == "prevalence" else np.abs(before)
    return (after - before) / np.maximum(base, 1e-100)


def caution(kind: str, elapsed: Floats) -> Floats:
    """The factor by which the smallest change is raised, for a stream of this age."""
    return np.ones(len(elapsed)) if kind == "ranking" else _CAUTION[_AGES.searchsorted(elapsed)]
