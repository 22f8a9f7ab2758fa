"""Sums that survive subtraction: adding 1e17 and 1, then taking 1e17 back, leaves 1."""

import math

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.confusion import Cells
from streameval.metrics.numeric import Floats

# Every float is a whole number of 2**-1074, so sums of these "units" are exact Python integers.
ONE = 1 << 1074

# Two rows of floats: the rounded sums, and what the rounding lost. Together about 32 digits.
Pairs = NDArray[np.float64]


def to_units(value: float) -> int:
    numerator, denominator = value.as_integer_ratio()
    return numerator << (1075 - denominator.bit_length())


def as_parts(units: int) -> list[float]:
    """Floats of rising size, whose digits do not overlap, that add up to exactly so many units."""
    parts = []
    while units:
        parts.append(units / ONE)
        units -= to_units(parts[-1])
    return parts[::-1]


def rounded_cells(
    rows: list[int], with_amount: list[int], weight: list[int], money: list[int], factor: float
) -> Cells:
    """A confusion matrix's exact sums, each rounded once, times `factor`."""

    def floats(sums: list[int]) -> list[float]:
        cells = zip(sums, rows, strict=True)
        return [units / ONE * factor if count else 0.0 for units, count in cells]

    weights = [max(total, 0.0) for total in floats(weight)]
    return weights, floats(money) if with_amount == rows else None


def exact_sums(values: Floats, group: NDArray[np.intp], groups: int) -> list[int]:
    """The exact sum of each group, in units.

    Each pass rounds the values to a grid so coarse that their float sums are exact, and leaves
    the remainders to the next pass. Ordinary data needs two or three.
    """
    sums, others = [0] * groups, np.flatnonzero(group)  # most rows are in the first group
    while largest := max(values.max(initial=0), -values.min(initial=0)):
        pivot = math.ldexp(1.0, math.frexp(largest * (len(values) + 2))[1] + 1)
        rounded = (values + pivot) - pivot
        values = values - rounded
        parts = np.bincount(group[others], rounded[others], groups).tolist()
        parts[0] = float(rounded.sum()) - sum(parts)
        sums = [total + to_units(part) for total, part in zip(sums, parts, strict=True)]
    return sums


def as_pairs(values: Floats) -> Pairs:
    pairs = np.zeros((2, len(values)))
    pairs[0] = values
    return pairs


def add_pairs(first: Pairs, second: Pairs) -> Pairs:
    high, lost = _two_sum(first[0], second[0])
    return np.stack(_two_sum(high, lost + first[1] + second[1]))


def sum_runs(pairs: Pairs, starts: NDArray[np.intp]) -> Pairs:
    """The sum of each run of columns, by one pass of the method of `exact_sums`."""
    lengths = np.diff(starts, append=pairs.shape[1])
    is_long = lengths > 1
    if 2 * np.count_nonzero(is_long) < len(starts):  # a run of one is its own sum
        sums, long = pairs.take(starts, 1), np.flatnonzero(is_long)
        if len(long):
            tied = pairs.compress(np.repeat(is_long, lengths), 1)
            sums[:, long] = sum_runs(tied, lengths[long].cumsum() - lengths[long])
        return sums
    size = np.add.reduceat(np.abs(pairs[0]), starts)
    pivot = np.repeat(np.ldexp(4.0, np.frexp(size)[1]), lengths)
    rounded = (pairs[0] + pivot) - pivot
    rest = np.add.reduceat((pairs[0] - rounded) + pairs[1], starts)
    return np.stack(_two_sum(np.add.reduceat(rounded, starts), rest))


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)
