"""Bands of scores that do not depend on which rows came first.

Each score is moved to an axis on which probabilities, logits and points all spread out well. The
axis is cut into equal bands, which are numbered by their *key*. Their width is a power of two, the
*level*, and is the least that leaves at most MOST_BANDS bands with rows. So it depends only on the
set of scores, and the bands of two parts of a stream always fit into each other.
"""

from typing import NamedTuple

import numpy as np

from streameval.evaluation.score_table import Integers
from streameval.metrics.numeric import Floats
from streameval.sketch.keys import bits_to_drop

MOST_BANDS = 128

_FINEST = 2.0**-40  # the width of a band at level 0
_EDGE = 1.7  # where the scores 0 and 1 lie on the axis, just beyond the most extreme probability


class Bands(NamedTuple):
    """The keys that a model's scores have had, in rising order, and their level."""

    level: int = 0
    keys: Integers = np.empty(0, np.int64)

    def plus(self, other: "Bands") -> "Bands":
        """Return the bands of both sets of scores. The other's keys may repeat, in any order."""
        level = max(self.level, other.level)
        keys = [bands.keys >> (level - bands.level) for bands in (self, other)]
        rising = np.sort(np.concatenate(keys))
        distinct = np.append(rising[:1], rising[1:][rising[1:] != rising[:-1]])
        dropped = bits_to_drop(distinct, MOST_BANDS)
        return Bands(level + dropped, np.unique(distinct >> dropped))


def band_keys(scores: Floats) -> Integers:
    """Return each score's key at level 0. A higher score never has a lower key."""
    within = scores.clip(1e-320, 1 - 2.0**-53)
    axis = np.arcsinh(np.log(within / (1 - within)) / 2) / 4
    outside = np.flatnonzero(within != scores)
    if len(outside):
        beyond = scores[outside].clip(-1e300, 1e300)
        is_high = beyond > 0.5
        axis[outside] = np.arcsinh(beyond - is_high) + np.where(is_high, _EDGE, -_EDGE)
    keys: Integers = np.floor(axis / _FINEST).astype(np.int64)
    return keys


def lowest_score(key: int, level: int) -> float:
    """Return the score at which a band begins.

    >>> key = int(band_keys(np.array([0.25]))[0])
    >>> round(lowest_score(key, 0), 9)
    0.25
    """
    axis = (key << level) * _FINEST
    if abs(axis) >= _EDGE:
        return float(np.sinh(axis - np.copysign(_EDGE, axis)) + (axis > 0))
    return float(np.exp(-np.logaddexp(0, -2 * np.sinh(4 * axis))))
