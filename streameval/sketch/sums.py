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
