"""Sorts a batch of scores by the quickest means that this machine has.

NumPy's sort is several times quicker than the kernel's radix sort on some processors, and several
times slower on others. Their features do not tell which, so both are tried once on a sample. The
choice changes no figure.
"""

import os
import time
from functools import cache

import numpy as np

from streameval.metrics.numeric import Floats, Index
from streameval.sketch.interface import Sort
from streameval.sketch.kernel import kernel
from streameval.sketch.two_cores import on_two_cores

# Both were set with `python -m simulations.speed.batch`.
_SAMPLE = 2**15  # a sort of fewer scores would not repay the trial
_WORTH_TWO_CORES = 2**19


def sort(scores: Floats, with_order: bool) -> Index | None:
    """Sort in place and, if asked, give the index that each score came from."""
    ours = kernel().sort
    method = _quicker(ours, with_order) if len(scores) >= _SAMPLE else ours
    if with_order or len(scores) < _WORTH_TWO_CORES or (os.cpu_count() or 1) < 2:
        return method(scores, with_order)
    on_two_cores(lambda half: method(half, False), np.split(scores, [kernel().halve(scores)]))
    return None


def numpy_sort(scores: Floats, with_order: bool) -> Index | None:
    if not with_order:
        scores.sort()
        return None
    order = scores.argsort()
    scores[:] = scores[order]
    return order


@cache
def _quicker(ours: Sort, with_order: bool) -> Sort:
    sample = np.sin(np.arange(_SAMPLE) ** 2.0)

    def seconds(method: Sort) -> float:
        scores, start = sample.copy(), time.perf_counter()
        method(scores, with_order)
        return time.perf_counter() - start

    return min([ours, numpy_sort] * 2, key=seconds)
