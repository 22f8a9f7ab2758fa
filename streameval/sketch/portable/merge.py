"""The two steps by which tally.py joins sorted bins, in NumPy. interface.py says what they do."""

import numpy as np

from streameval.metrics.numeric import Floats, Index
from streameval.sketch.keys import Keys
from streameval.sketch.sums import Pairs


def interleave(first: Keys, second: Keys) -> tuple[Index, Index, int]:
    index = first.searchsorted(second)
    is_new = index == first.searchsorted(second, "right")
    places = index + is_new.cumsum() - is_new
    is_of_first = np.ones(len(first) + int(is_new.sum()), bool)
    is_of_first[places[is_new]] = False
    return np.flatnonzero(is_of_first), places, len(is_of_first)


@np.errstate(over="ignore", invalid="ignore")
def add_pairs_at(sums: Pairs, places: Index, pairs: Pairs) -> None:
    """Each run of one place is summed first, by one pass of the method of `exact_sums`."""
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    size = np.add.reduceat(np.abs(pairs[0]), starts)
    pivot = np.repeat(np.ldexp(4.0, np.frexp(size)[1]), np.diff(starts, append=len(places)))
    rounded = (pairs[0] + pivot) - pivot
    rest = np.add.reduceat((pairs[0] - rounded) + pairs[1], starts)
    run, lost_in_run = _two_sum(np.add.reduceat(rounded, starts), rest)
    before = sums[:, places[starts]]
    total, lost = _two_sum(before[0], run)
    sums[:, places[starts]] = _two_sum(total, lost + before[1] + lost_in_run)


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)
