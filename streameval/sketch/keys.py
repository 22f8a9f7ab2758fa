"""Order-preserving keys for scores, at every level of coarseness.

The levels need no range of scores. Their steps are finest near 0 and 1, and widest for scores far
from both, such as logits that all lie near 10.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.numeric import Floats

Keys = NDArray[Any]

_HALF = 0x3FE0_0000_0000_0000
_ONE = 0x3FF0_0000_0000_0000


def score_keys(scores: Floats, level: int) -> Keys:
    """The bin of each score. Level 0 is the score itself, and each further level drops a bit.

    A float's bits give fine steps near 0. Between 0.5 and 1 the key uses the bits of 1 - score,
    so that steps are as fine near 1. That needs 65 bits, so level 1 is already halved.
    """
    if level == 0:
        return scores
    bits = np.abs(scores).view(np.int64)
    upper = np.flatnonzero(scores > 0.5)
    above_one = _HALF + ((bits[upper] - _ONE) >> 1)
    keys = np.where(scores < 0, -bits, bits) if scores.min(initial=0) < 0 else bits
    keys >>= 1
    mirrored = _HALF - ((1 - scores[upper]).view(np.int64) >> 1)
    keys[upper] = np.where(scores[upper] <= 1, mirrored, above_one)
    keys >>= level - 1
    return keys


def bits_to_drop(keys: NDArray[np.int64], most: int) -> int:
    """How many low bits sorted keys must lose to have at most `most` distinct values."""
    if len(keys) <= most:
        return 0
    # Two neighbours stay apart until the highest bit in which they differ has been dropped.
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    differences.partition(len(differences) - most)
    return int(differences[-most]).bit_length()
