"""The kinds of alarm. Each is one class, with everything that sets it apart from the others.

To add one, subclass LabelKind or ScoreKind and decorate it with `register`. The settings, the saved
state and the messages follow from that. In a state from before the kind existed, it starts with
"not enough data".

A kind sums up each block in a few *statistics*, each a set of moments. From a window's statistics
it gives the *figures* that the change test compares, which are most often the statistics unchanged.

Each kind's `strictness`, `first_day_caution` and `first_week_caution` were chosen by simulation.
`python -m simulations.drift` checks the false alarms and the delays that they give.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, TypeVar

import numpy as np

from streameval.drift import moments
from streameval.drift.moments import MOMENTS, W, X
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import DAY, HOUR
from streameval.metrics.numeric import Floats, Index, Mask

# The ages of a stream at which `first_day_caution` starts, `first_week_caution` takes over, and
# caution ends. A day or a week takes half as long again to settle into the baseline.
_CAUTIOUS_AGES = (HOUR, 36 * HOUR, 10 * DAY)

TOP = 0.064  # the share of a block's rows that are its top scores


class Kind(ABC):
    """A kind of alarm: what it measures, which changes count, and how they are worded."""

    name: str
    figure_count = 1

    needs_labels: bool
    needs_cost = False
    per_model = True  # False if every model would show the same

    both_ways: bool  # otherwise only a rise of `values` raises an alarm
    min_change: float  # the default, in the terms of `change`
    unreachable_change = math.inf  # a min_change from this up is refused

    # An alarm needs evidence of log(blocks per false alarm * strictness). The factor pays for
    # trying many windows and figures, and keeps a kind within a quarter of the false alarms.
    strictness: float
    # Until a day, and then a week, has settled into the baseline, a change may be a rhythm that
    # is still new. So min_change is multiplied by these.
    first_day_caution = 1.0
    first_week_caution = 1.0
    told_by: tuple[str, ...] = ()  # if any, it tells only of the rises that these do not
    has_rhythm = True  # whether a change that comes back every day or week is usual
    trusts_weeks = False  # whether min_change is so large that whole weeks seldom differ by it

    measure: str  # what an alarm's `before` and `after` are, as in mid-sentence
    unit: Literal["area", "share", "money"]

    @property
    def family(self) -> str:
        """The kind that users know it as."""
        return self.name

    def values(self, figures: Floats) -> Floats:
        """The value that each figure is evidence for."""
        return moments.mean(figures)

    def change(self, before: Floats, after: Floats) -> Floats:
        """The signed change between values, in the terms of `min_change`."""
        return after - before

    def caution(self, age: Floats) -> Floats:
        """The factor by which min_change is raised, for a stream of this age."""
        factors = np.array([1.0, self.first_day_caution, self.first_week_caution, 1.0])
        return factors[np.searchsorted(_CAUTIOUS_AGES, age)]

    def reported_figure(self, changed: int) -> int:
        """The figure that an alarm reports and follows, when this one gave the evidence."""
        return changed

    def reported_value(self, value: float) -> float:
        """One of `values`, as an alarm's `before` or `after`."""
        return value

    def subject(self, figure: int, cut: float | None) -> str:
        """What changed, as the start of an alarm's message."""
        return self.measure[0].upper() + self.measure[1:]

    def format(self, value: float, more_digits: int) -> str:
        return f"{value:.{3 + more_digits}g}"

    @abstractmethod
    def headline(self, rose: bool, cost_name: str) -> str:
        """What happened, in two or three words. `cost_name` is the report's word for the cost."""

    @abstractmethod
    def advice(self, rose: bool) -> str:
        """A sentence on what to check."""


@dataclass(frozen=True)
class Cells:
    """Rows that are to be summed up in `count` cells, such as blocks, with the `cell` of each.

    A row's `placement` is the share of its block's negatives that it outranks, with ties at one
    half, or NaN if that was not worked out. For a late label it is a share of all the block's rows.
    """

    rows: Rows
    cell: Index
    count: int
    placement: Floats

    @cached_property
    def weight(self) -> Floats:
        return self.rows.column("weight")

    @cached_property
    def negatives(self) -> Floats:
        return self.total(self.rows.label == 0)

    def total(self, which: Mask) -> Floats:
        """The weight of these rows in each cell."""
        return np.bincount(self.cell, self.weight * which, self.count).astype(np.float64)


class LabelKind(Kind):
    """A kind whose statistics are sums over labelled rows, so that its blocks wait for labels."""

    needs_labels = True
    statistic_count = 1

    @abstractmethod
    def statistics(self, cells: Cells) -> Sequence[Floats]:
        """The moments of each statistic, by cell."""

    def late_statistics(self, late: Floats, entry: Index, known: Floats) -> Floats:
        """What cells of late labels add, in order, each to its `entry` of the `known` ones."""
        return late

    def figures(self, statistics: Floats) -> Floats:
        return statistics


class ScoreKind(Kind):
    """A kind whose figures are the shares of rows above some scores, its *cuts*.

    The cuts are the `levels` quantiles of the usual scores. The lower ones count the rows tied with
    them and the upper ones do not, so that any move of a tie shows.
    """

    needs_labels = False
    unreachable_change = 1.0
    unit = "share"

    levels: tuple[float, ...]
    sees_top = False  # whether it is given the quantiles of the top scores in place of them all
    stale_after = 0.25  # once a usual share has moved this far, the cuts tell little and are reset

    def __init__(self) -> None:
        self.figure_count = len(self.levels)
        self._is_upper = np.array(self.levels) > 0.5

    def shares(self, quantiles: Floats, cuts: Floats) -> Floats:
        """The share of each block's scores above each cut."""
        scores, cuts = quantiles[:, None, :], cuts[:, None]
        above = np.where(self._is_upper[:, None], scores > cuts, scores >= cuts)
        shares: Floats = above.mean(axis=-1)
        return shares

    def statistics(self, shares: Floats, weight: Floats, squares: Floats) -> Floats:
        return moments.of_shares(shares, weight, squares)

    def subject(self, figure: int, cut: float | None) -> str:
        assert cut is not None
        # Four digits or, as probabilities crowd near 1, enough to tell how far from it.
        more = -math.floor(math.log10(1 - cut)) - 2 if 0.99 < cut < 1 else 0
        side = "above" if self._is_upper[figure] else "at or above"
        return f"The share of scores {side} {cut:.{min(4 + more, 17)}g}"

    def format(self, value: float, more_digits: int) -> str:
        return f"{value:.{more_digits}%}"


KINDS: list[str] = []  # the names, the gravest kind first
_BY_NAME: dict[str, Kind] = {}

K = TypeVar("K", bound=Kind)


def register(cls: type[K]) -> type[K]:
    kind = _BY_NAME[cls.name] = cls()
    if kind.family == kind.name:
        KINDS.append(kind.name)
    return cls


def every_kind() -> list[Kind]:
    """With those that users know as part of another."""
    return [kind for kind in _BY_NAME.values() if kind.family in KINDS]


def kind_named(name: str) -> Kind:
    return _BY_NAME[name]


@register
class Ranking(LabelKind):
    """A fall in ROC-AUC, which is the mean placement of the positives.

    As each is placed within its own block, neither the prevalence nor a rising transform of all
    scores moves it. Placements are the components of DeLong, DeLong and Clarke-Pearson (1988),
    "Comparing the areas under two or more correlated receiver operating characteristic curves".
    """

    name = "ranking"
    both_ways = False
    min_change = 0.02
    unreachable_change = 1.0
    strictness = 0.75
    has_rhythm = False
    measure, unit = "ROC-AUC", "area"

    # MISS is 1 - placement, and feels a few positives that look like negatives. ODDS is its logit,
    # and feels a small slip of them all. These two are the figures. OFFSET is what MISS overstates
    # for late labels, which are placed among positives too. It equals how far the NEGATIVES fall
    # short of a placement of one half.
    MISS, ODDS, OFFSET, NEGATIVES = range(4)
    figure_count, statistic_count = 2, 4

    FINEST = 0.005  # keeps the logit finite: placements this near to 0 or 1 count as much the same

    def statistics(self, cells: Cells) -> Sequence[Floats]:
        label, weight, placement = cells.rows.label, cells.weight, cells.placement
        placed = np.flatnonzero(placement == placement)
        at = placed[label[placed] == 1]
        missed = 1 - placement[at]
        logit = np.log((missed + self.FINEST) / (1 - missed + self.FINEST))
        miss = moments.of_values(cells.cell[at], cells.count, weight[at], missed)
        odds = moments.of_values(cells.cell[at], cells.count, weight[at], logit)
        offset = np.zeros_like(miss)
        offset[:, W] = miss[:, W]
        at = placed[label[placed] == 0]
        shortfall = weight[at] * (0.5 - placement[at])
        return miss, odds, offset, moments.of_events(cells.cell[at], cells.negatives, shortfall)

    def late_statistics(self, late: Floats, entry: Index, known: Floats) -> Floats:
        """An entry's positives are offset by its own negatives, as prevalence differs by entry."""

        def terms(statistics: Floats) -> Floats:
            return statistics[:, [self.OFFSET, self.NEGATIVES, self.NEGATIVES], [W, X, W]]

        def offset(sums: Floats) -> Floats:
            return sums[:, 0] * np.clip(moments.divide(sums[:, 1], sums[:, 2]), -0.5, 0.5)

        order = entry.argsort(kind="stable")
        steps, entry = terms(late)[order], entry[order]
        running = steps.cumsum(axis=0) - steps
        before = terms(known)[entry] + (running - running[entry.searchsorted(entry)])
        late = late.copy()
        late[order, self.OFFSET, X] = offset(before + steps) - offset(before)
        return late

    def figures(self, statistics: Floats) -> Floats:
        figures, offset = statistics[..., : self.figure_count, :], statistics[..., self.OFFSET, :]
        if offset[..., X].any():
            # Negatives that outrank their block were picked for review, and say nothing of it.
            figures, by = figures.copy(), np.maximum(moments.mean(offset), 0)
            figures[..., self.MISS, :] = moments.lowered(figures[..., self.MISS, :], by)
        return figures

    def values(self, figures: Floats) -> Floats:
        """Both figures are evidence for 1 - ROC-AUC."""
        return np.maximum(moments.mean(figures)[..., [self.MISS, self.MISS]], 0)

    def reported_figure(self, changed: int) -> int:
        return self.MISS

    def reported_value(self, value: float) -> float:
        return 1 - value

    def format(self, value: float, more_digits: int) -> str:
        return f"{value:.{3 + more_digits}f}"

    def headline(self, rose: bool, cost_name: str) -> str:
        return "Ranking got worse"

    def advice(self, rose: bool) -> str:
        return "Look for a new kind of positive or a broken feature, and consider retraining."


@register
class Prevalence(LabelKind):
    """A rise or a fall in the share of labelled rows that are positive."""

    name = "prevalence"
    per_model = False
    both_ways = True
    min_change = 0.5
    strictness = 32.0
    first_day_caution = 30.0
    first_week_caution = 1.5
    trusts_weeks = True
    measure, unit = "the share of positives", "share"

    def statistics(self, cells: Cells) -> Sequence[Floats]:
        at = np.flatnonzero(cells.rows.label == 1)
        cell, weight = cells.cell[at], cells.weight[at]
        labelled = cells.negatives + np.bincount(cell, weight, cells.count)
        return [moments.of_events(cell, labelled, weight)]

    def change(self, before: Floats, after: Floats) -> Floats:
        """Relative to the smaller value, so that a halving is as large as a doubling."""
        return _relative(after - before, np.minimum(before, after))

    def format(self, value: float, more_digits: int) -> str:
        return f"{100 * value:.{3 + more_digits}g}%"

    def headline(self, rose: bool, cost_name: str) -> str:
        return "More positives" if rose else "Fewer positives"

    def advice(self, rose: bool) -> str:
        if rose:
            return "Look for a wave of positives, or a change in how rows are labelled."
        return "Check the label feed, and whether positives now go unreported."


@register
class MeanCost(LabelKind):
    """A rise in the mean cost of the labelled rows that have one."""

    name = "cost"
    needs_cost = True
    both_ways = False
    min_change = 0.25
    strictness = 32.0
    first_day_caution = 30.0
    first_week_caution = 3.0
    measure, unit = "the cost per row", "money"

    def statistics(self, cells: Cells) -> Sequence[Floats]:
        cost = cells.rows.cost
        if cost is None or not (priced := (cells.rows.label >= 0) & (cost == cost)).any():
            return [np.zeros((cells.count, MOMENTS))]
        at = np.flatnonzero(priced & (cost != 0))
        return [moments.of_events(cells.cell[at], cells.total(priced), cells.weight[at] * cost[at])]

    def change(self, before: Floats, after: Floats) -> Floats:
        return _relative(after - before, np.abs(before))

    def format(self, value: float, more_digits: int) -> str:
        return (
            f"{value:,.{more_digits}f}" if abs(value) > 99 else super().format(value, more_digits)
        )

    def headline(self, rose: bool, cost_name: str) -> str:
        return f"{cost_name} rose"

    def advice(self, rose: bool) -> str:
        return "Check the amounts, the share of positives and the threshold."


@register
class Scores(ScoreKind):
    """A move of the bulk of the scores."""

    name = "scores"
    levels: tuple[float, ...] = (0.1, 0.25, 0.45, 0.55, 0.75, 0.9)
    both_ways = True
    min_change = 0.1
    strictness = 24.0
    first_day_caution = 3.0
    first_week_caution = 1.5
    measure = "the share of high scores"

    def headline(self, rose: bool, cost_name: str) -> str:
        return "Scores shifted"

    def advice(self, rose: bool) -> str:
        # The share above a cut says nothing of that above the threshold, so no flags are foretold.
        return "Check the features, the traffic, the model version and the number of flags."


@register
class TopScores(Scores):
    """A rise in the few highest scores, which are the ones that get flagged.

    A fall is followed too, so that its end is not taken for a rise. It raises no alarm: where it
    does harm, `ranking` says so.
    """

    name = "top_scores"
    family = "scores"
    told_by = ("scores", "prevalence")
    sees_top = True
    levels = tuple(1 - share / TOP for share in (0.025, 0.01, 0.004))
    stale_after = 0.01
    strictness = 24_000.0
    first_day_caution = 30.0
    first_week_caution = 1.0

    RISE, FALL = 0.7, 1.25  # the relative changes that count as much as the default `min_change`

    def __init__(self) -> None:
        super().__init__()
        self._is_upper[1] = False  # so that a tie at the highest score is seen too

    def shares(self, quantiles: Floats, cuts: Floats) -> Floats:
        return TOP * super().shares(quantiles, cuts)

    def statistics(self, shares: Floats, weight: Floats, squares: Floats) -> Floats:
        return moments.of_rare_shares(shares, weight, squares)

    def change(self, before: Floats, after: Floats) -> Floats:
        relative = _relative(after - before, np.minimum(before, after))
        return relative * self.min_change / np.where(relative > 0, self.RISE, self.FALL)

    def format(self, value: float, more_digits: int) -> str:
        return super().format(value, more_digits + 1)


def _relative(difference: Floats, base: Floats) -> Floats:
    return difference / np.maximum(base, 1e-100)


class Layout:
    """The places of several kinds' statistics in one array, so that they are summed in one go.

    The array's last two axes are statistic and moment. A saved state has an array for each kind.
    """

    def __init__(self, counts: Mapping[str, int]) -> None:
        ends = [0, *accumulate(counts.values())]
        self.places = dict(zip(counts, map(slice, ends, ends[1:]), strict=True))
        self.width = ends[-1]

    @classmethod
    def of(cls, kinds: Sequence[LabelKind]) -> "Layout":
        return cls({kind.name: kind.statistic_count for kind in kinds})

    def split(self, statistics: Floats) -> dict[str, Floats]:
        return {name: statistics[..., place, :] for name, place in self.places.items()}

    def join(self, by_kind: Mapping[str, Floats], length: int) -> Floats:
        """One array, with zeros for any kind that is not given."""
        statistics = np.zeros((length, self.width, MOMENTS))
        for name in self.places.keys() & by_kind.keys():
            statistics[:, self.places[name]] = by_kind[name]
        return statistics


def statistics_of(kinds: Sequence[LabelKind], cells: Cells) -> Floats:
    """The kinds' statistics, one after another. Axes: cell, statistic, moment."""
    return np.stack([each for kind in kinds for each in kind.statistics(cells)], axis=1)
