"""The slices that account for a change: values of one dimension, or pairs from two.

A slice is blamed if it holds more of the later mistakes than chance would give it, had the whole
excess been spread evenly. Say that 300 misses were usual and there are 360, and that a shop had
1% of the usual ones and of the positives. An even spread gives it 3.6: 5 is chance, 40 is not.

The test is a binomial likelihood ratio. It is divided by how many times more than Poisson's the
slice's counts vary (quasi-likelihood), and allows for the number of slices tried (Bonferroni).
The best slice is taken, its rows are set aside, and the search is repeated. SliceLine (Sagadeeva
and Boehm 2021) does the like for a fixed data set. The constants were set with
`python -m simulations.accuracy.explain --tuning`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.score_table import Integers, ranks
from streameval.explain.traffic import LEAST_CODE
from streameval.metrics.numeric import Floats, Index, Mask

MOST_SLICES = 5

_FALSE_BLAME = 0.05  # the chance of blaming some slice by chance alone
_MUCH_THE_SAME = 0.8  # a pair with this share of one value's rows is named by that value alone
_UNEVEN = 2  # a slice must get this many times its even odds of the excess, to be worth naming


def unit_of(values: Floats) -> float:
    """Return a power of two near the largest of the values in size.

    Weights and amounts may be so large or small that their squares overflow or vanish. Dividing by
    this unit first prevents that, and rounds nothing.
    """
    return math.ldexp(0.5, math.frexp(np.abs(values).max(initial=0))[1])


class Measure(NamedTuple):
    """One kind of harm, such as missed positives. Each row adds `size * repeats` of it.

    `repeats` is 1 or 0 for a later row. For an earlier row it is scaled, so that the sum over the
    earlier rows is the harm that would be usual in the later span. `at_risk` is the harm that each
    row could have done, such as a positive had it been missed. It is None if any row of the traffic
    could have done the harm.
    """

    size: Floats
    repeats: Floats
    at_risk: Floats | None

    def without(self, rows: Mask) -> "Measure":
        at_risk = None if self.at_risk is None else np.where(rows, 0, self.at_risk)
        return Measure(self.size, np.where(rows, 0, self.repeats), at_risk)


class Blamed(NamedTuple):
    """A slice that stands out.

    `where` maps each of its one or two dimensions to a code, `rows` marks its rows, and `shares`
    has its share of the traffic before and after.
    """

    where: dict[int, int]
    rows: Mask
    shares: Floats

    def is_part_of(self, other: "Blamed") -> bool:
        return other.where.items() <= self.where.items()


class _Candidate(NamedTuple):
    """The slice that stands out most in one family, which is a dimension or a pair of them.

    Of the candidates that chance does not explain, the one with the highest `merit` is blamed.
    """

    merit: float
    log_chance: float  # that any slice of those dimensions stands out as much
    blamed: Blamed


@dataclass(frozen=True)
class Search:
    """The flagged and positive rows before and after a moment, and the traffic around them."""

    codes: NDArray[np.int16]  # a column for each dimension
    is_after: Mask
    usual_repeats: float  # of an earlier row
    steps: Integers  # of time, within which a burst mostly stays
    bursts: Integers  # a number for each entity, or for each row that has none
    shares: dict[int, Floats]  # for each dimension to search, of the traffic before and after

    def blamed(self, measures: Sequence[Measure]) -> list[Blamed]:
        """Return the slices that hold more of some harm than chance explains, as they are found."""
        families = [*combinations(self.shares, 1), *combinations(self.shares, 2)]
        if not (families and self.is_after.any()):
            return []
        limit = math.log(_FALSE_BLAME / len(families) / len(measures))
        blamed: list[Blamed] = []
        for _ in range(MOST_SLICES):
            candidates = [self._best(family, measures) for family in families]
            found = [candidate for candidate in candidates if candidate.log_chance < limit]
            if not found:
                break
            best = max(found, key=lambda candidate: candidate.merit).blamed
            best = next(other.blamed for other in found if _is_much_the_same(other.blamed, best))
            blamed = [earlier for earlier in blamed if not earlier.is_part_of(best)] + [best]
            measures = [measure.without(best.rows) for measure in measures]
        return blamed

    def error(self, harm: Floats) -> float:
        """Return the standard error of the later rows' harm less the earlier rows'.

        Each entity counts as one event. Where the earlier steps vary more than that explains, as
        with bursts and no entities, the variance grows to match.
        """
        unit = unit_of(harm)
        harm, is_before = harm / unit, ~self.is_after
        by_entity = (np.bincount(self.bursts[side], harm[side]) for side in self._sides)
        variance_after, variance_before = (sums @ sums for sums in by_entity)
        by_step = np.bincount(ranks(self.steps[is_before])[1], harm[is_before])
        seen = np.diff(by_step) @ np.diff(by_step) / 2  # from step to step, so that no trend counts
        clumping = max(seen / variance_before, 1) if variance_before else 1
        # A later span that happens to have few events is no surer for it.
        variance_after = max(variance_after, variance_before / self.usual_repeats)
        return unit * math.sqrt(clumping * (variance_after + variance_before))

    def excess(self, harm: Floats, rows: Mask, shares: Floats) -> float:
        """Return how much more harm a slice's `rows` did in the later span than is usual for it."""
        earlier = np.where(self.is_after, 0, harm)
        overall, unit = earlier.sum(), unit_of(earlier)
        one_row = (earlier / unit) @ earlier / (overall / unit) if overall else 0.0  # as a prior
        usual = _at_later_traffic(earlier @ rows, shares, overall, one_row)
        return float(harm @ (rows & self.is_after) - usual)

    @property
    def _sides(self) -> tuple[Mask, Mask]:
        return self.is_after, ~self.is_after

    def _best(self, family: tuple[int, ...], measures: Sequence[Measure]) -> _Candidate:
        """Return the slice of these dimensions that stands out most, by any of the measures."""
        from scipy.special import log_ndtr

        slice_of_row, codes = self._slices(family)
        shares = np.ones((2, len(codes)))  # a pair's are taken to be the product of its values'
        for dimension, column in zip(family, codes.T, strict=True):
            shares *= self.shares[dimension][:, column - LEAST_CODE]
        tests = np.array([self._test(measure, slice_of_row, shares) for measure in measures])
        has_name = (codes >= 0).all(axis=1)
        log_ratio, merit = np.where(has_name, tests.max(axis=0), 0)
        best, log_tried = int(log_ratio.argmax()), math.log(len(codes))
        where = dict(zip(family, codes[best].tolist(), strict=True))
        return _Candidate(
            merit=merit[best] - log_tried,
            log_chance=log_ndtr(-math.sqrt(2 * log_ratio[best])) + log_tried,
            blamed=Blamed(where, slice_of_row == best, shares[:, best]),
        )

    def _slices(self, family: tuple[int, ...]) -> tuple[Index, NDArray[np.int16]]:
        """Number the slices of these dimensions. Return each row's number, and each slice's codes.

        Only slices that have a kept row are numbered.
        """
        keys = np.zeros(len(self.codes), np.int64)
        for dimension in family:
            column = self.codes[:, dimension] - LEAST_CODE
            keys = keys * (int(column.max()) + 1) + column
        distinct, slice_of_row = ranks(keys)
        example_row = np.zeros(len(distinct), np.intp)
        example_row[slice_of_row] = np.arange(len(keys))
        return slice_of_row, self.codes[example_row][:, family]

    def _test(self, measure: Measure, slice_of_row: Index, shares: Floats) -> Floats:
        """Return the log likelihood ratio of each slice having more harm than is due, in two lines.

        The first line is divided by each slice's own dispersion, and tells whether it is chance.
        The second is divided by that of all rows, so slices of any dimensions compare by it.
        """
        from scipy.special import rel_entr

        harm, count = measure.size * measure.repeats, shares.shape[1]
        harmful = np.flatnonzero(harm)
        unit = unit_of(measure.size[harmful])
        after, before = (self._by_slice(harm / unit, side, slice_of_row) for side in self._sides)
        total_after, total_before = after.sum(), before.sum()
        if not total_after:
            return np.zeros((2, count))
        sizes = measure.size[harmful] / unit
        overall, own = self._dispersion(sizes, slice_of_row[harmful], harmful, count)
        dispersion = np.array([own, np.full(count, overall)])
        burst = dispersion * self.usual_repeats  # what one earlier burst adds; it serves as a prior
        usual = _at_later_traffic(before, shares, total_before, burst)

        # An even spread gives a slice its share of the traffic or, if that is known, of the harm at
        # risk. It gets at least its share of the usual harm, and then _UNEVEN times those odds.
        even = shares[1]
        if measure.at_risk is not None:
            at_risk = self._by_slice(measure.at_risk / unit, ~self.is_after, slice_of_row)
            even = (at_risk + even * burst) / (at_risk.sum() + burst)
        even = np.maximum(even, (usual + even * burst) / (total_before + burst)).clip(0, 1)
        even = _UNEVEN * even / (1 + (_UNEVEN - 1) * even)

        total = max(total_after, total_before)
        due = (usual + burst + even * (total - total_before)).clip(max=total)
        log_ratio = rel_entr(after, due) + rel_entr((total - after).clip(0), total - due)
        # What is usual was itself estimated from few rows, which adds to the variance.
        inflation = 1 + self.usual_repeats * (usual + burst) ** 2 / (before + burst) / due
        return np.asarray(np.where(after > due, log_ratio.clip(0), 0) / (inflation * dispersion))

    @staticmethod
    def _by_slice(values: Floats, rows: Mask, slice_of_row: Index) -> Floats:
        """Return the sum of these rows' values in each slice."""
        return np.asarray(np.bincount(slice_of_row, np.where(rows, values, 0)))

    def _dispersion(
        self, size: Floats, slice_of_row: Index, rows: Index, count: int
    ) -> tuple[float, Floats]:
        """Return the variance over the mean of the harm: of all these `rows`, and of each slice.

        A slice's is the greatest that three things show: its own entities, the sizes of all the
        rows, and Pearson's statistic for the earlier rows by slice and step.
        """
        by_burst = np.bincount(self.bursts[rows], size)
        bursts, burst_of_row = ranks(self.bursts[rows] * count + slice_of_row)
        squares = np.bincount(bursts % count, np.bincount(burst_of_row, size) ** 2, count)
        own = squares / np.maximum(np.bincount(slice_of_row, size, count), 1e-300)
        earlier = ~self.is_after[rows]
        pearson = _pearson(size[earlier], slice_of_row[earlier], self.steps[rows][earlier])
        least = max(pearson, size @ size / size.sum())
        return float(by_burst @ by_burst / size.sum()), np.maximum(own, least)


def _at_later_traffic(usual: Any, shares: Floats, overall: float, prior: Any) -> Any:
    """Return a slice's `usual` harm, raised if its share of the traffic has grown.

    The new rows come at the slice's rate, drawn towards that of all rows by a `prior` of harm.

    `shares` are those before and after, and `overall` is the usual harm of all slices together.
    """
    if not overall:
        return usual
    rate = (usual + prior) / (shares[0] + prior / overall)
    return usual + rate * (shares[1] - shares[0]).clip(0)


def _is_much_the_same(wider: Blamed, best: Blamed) -> bool:
    """Return whether `best` is most of `wider`, as when a merchant has just one channel."""
    return best.is_part_of(wider) and bool(best.rows.sum() >= _MUCH_THE_SAME * wider.rows.sum())


def _pearson(harm: Floats, slice_of_row: Index, steps: Integers) -> float:
    """Return how many times more than Poisson's the table of harm by slice and by step varies.

    That is the sum of the squared gaps between the table and one in which slices and steps are
    independent, over what Poisson counts would give. Empty cells are never built.
    """
    if not len(harm):
        return 0.0
    steps, step_of_row = ranks(steps)
    cells, cell_of_row = ranks(slice_of_row * len(steps) + step_of_row)
    seen, total = np.bincount(cell_of_row, harm), harm.sum()
    by_slice = np.bincount(slice_of_row, harm) / total
    by_step = np.bincount(step_of_row, harm) / total
    expected = total * by_slice[cells // len(steps)] * by_step[cells % len(steps)]
    slice_squares, step_squares = by_slice @ by_slice, by_step @ by_step
    gaps = seen @ (seen - 2 * expected) + total**2 * slice_squares * step_squares
    return float(gaps / max(total * (1 - slice_squares) * (1 - step_squares), 1e-9 * total))
