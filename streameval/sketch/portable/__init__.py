"""The kernel in plain Python: the readable twin of the compiled one, and its stand-in.

The tests hold the two to the same answers. Here average precision takes O(p), for p distinct
positive scores, and operating points take O(n), as they are read from the curve.
"""

from streameval.metrics.numeric import Floats
from streameval.sketch.portable.log import Log
from streameval.sketch.portable.matrix import Matrix
from streameval.sketch.portable.merge import add_pairs_at, interleave
from streameval.sketch.portable.tree import Tree
from streameval.sketch.sorting import numpy_sort as sort

__all__ = [
    "HAS_DETAILS",
    "NAME",
    "Log",
    "Matrix",
    "Tree",
    "add_pairs_at",
    "halve",
    "interleave",
    "sort",
]

NAME = "python"
HAS_DETAILS = False  # operating points are read from the curve, and NumPy checks each revert


def halve(scores: Floats) -> int:
    scores.partition(len(scores) // 2)
    return len(scores) // 2
