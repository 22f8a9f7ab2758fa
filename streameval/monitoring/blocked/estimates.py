"""Estimates: the figures of all rows, with the held-out rows weighted to stand for the blocked.

An interval says what the rows would have read had every label been known. Each figure is taken as a
sum over the held-out rows, by its derivative, and has the variance of such a sum in a stratified
sample. Few heavy rows understate that variance, and 20 that are all positive show none at all. So
each end also allows for three more rows of the kind that would move it, as in the rule of three.
"""

import math
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.times import moment
from streameval.judging.alarm import Scope
from streameval.judging.bands import band_keys
from streameval.judging.reading import Reading
from streameval.metrics.bins import Bins
from streameval.metrics.cost import Cost, row_costs
from streameval.metrics.numeric import Floats, Index, Mask, ratio
from streameval.monitoring.blocked.strata import stratify
from streameval.monitoring.breakdown.clusters import ClusteredSummary
from streameval.monitoring.breakdown.groups import MATURE, Group, Groups, Summaries
from streameval.monitoring.breakdown.periods import Periods
from streameval.report.parts import Model, Period

FEWEST_HELD_OUT = 10  # labelled rows; a part with fewer gets no estimate

_UNSEEN_ROWS = 3


class _Sample(NamedTuple):
    """The labelled held-out rows of one part, each with the weight of those that it stands for.

    `share` is the share of its stratum that was held out.
    """

    rows: Rows
    stratum: Index
    share: Floats

    def take(self, which: Mask | slice) -> "_Sample":
        return _Sample(self.rows.take(which), self.stratum[which], self.share[which])

    def interval(self, value: float, effects: Floats) -> tuple[float, float]:
        """Return the 95% interval of a figure that has this `value`.

        `effects` has two lines: what a unit of each row's weight adds to the figure if the row is
        negative, and what it adds if the row is positive.
        """
        label, weight = self.rows.label, self.rows.column("weight")
        own, other = (effects[side, np.arange(len(label))] for side in (label, 1 - label))
        stratum, doubt = self.stratum, weight * np.sqrt((1 - self.share).clip(0))
        sizes = np.bincount(stratum)[stratum]
        means = np.bincount(stratum, weight * own)[stratum] / np.bincount(stratum, weight)[stratum]
        error = math.sqrt((doubt * (own - means)) ** 2 @ (sizes / np.maximum(sizes - 1, 1)))
        moves = doubt * (other - own)  # if a row had the other label
        down, up = (
            math.hypot(1.96 * error, _UNSEEN_ROWS * math.sqrt(side @ side / max(len(side), 1)))
            for side in (moves[moves < 0], moves[moves > 0])
        )
        return value - down, value + up

    def costs(self, prices: Cost, action: Any) -> Floats:
        """Return the effects on the cost, if the rows meet these actions."""
        labels = np.repeat([[0], [1]], len(self.rows), 1)
        return np.array([row_costs(prices, label, action, self.rows.amount) for label in labels])


class Estimator:
    """Weighs a monitor's held-out rows into its summaries.

    The `rows` have their labels as they count, and their segments as they are grouped.
    `unrepresented` is the weight of the blocked rows for which none of them stands.
    """

    def __init__(self, rows: Rows, reading: Reading) -> None:
        counts = reading.finest_from(Scope(), reading.triangle.extent[0])
        hidden, shape = counts.hidden, (len(counts.starts), len(counts.keys))
        blocked = np.zeros(shape)
        np.add.at(blocked, (hidden.step, hidden.band), hidden.weight * counts.unit)
        rows = rows.take(reading.triangle.places(rows) >= counts.starts[0])
        steps = counts.starts.searchsorted(reading.triangle.places(rows), "right") - 1
        bands = counts.keys.searchsorted(band_keys(rows.score) >> counts.level)
        strata = stratify(blocked, (steps, bands.clip(max=shape[1] - 1)), rows.column("weight"))
        weighted = replace(rows, weight=rows.column("weight") * strata.factor)
        self._sample = _Sample(weighted, strata.number, 1 / strata.factor)
        self._is_timed = reading.is_timed
        # A few rows seldom include the largest amounts, but those of all blocked rows are known.
        drawn = weighted.column("weight") @ (rows.column("weight") * rows.column("amount") ** 2)
        self._tails = np.fmax(np.sqrt(ratio(hidden.squared_money.sum() * counts.unit**2, drawn)), 1)
        lacking = strata.unrepresented.any(1)
        if reading.miscounted_until is not None:
            lacking |= counts.starts <= reading.miscounted_until
        self._gaps = counts.starts[lacking], counts.ends[lacking]
        self.unrepresented = float(blocked[strata.unrepresented].sum())

    @property
    def rows(self) -> Rows:
        """The held-out rows, with their weights."""
        return self._sample.rows

    def of_groups(self, groups: Groups, newest_mature: int) -> Groups:
        """Return the groups with estimates for all rows, the mature ones and each segment."""
        groups = groups.copy()
        for period in (None, MATURE):
            for group, summaries in groups.of_period(period).items():
                if sample := self._of_group(group, newest_mature):
                    groups.store(period, {group: _estimated(summaries, sample)})
        return groups

    def of_period(self, summaries: Summaries, start: int, end: int, is_timed: bool) -> Summaries:
        """Return the estimates for the rows between two times, or else two row numbers."""
        places = self.rows.column("time" if is_timed else "row")
        has_gap = (self._gaps[0] < end) & (self._gaps[1] > start) | (is_timed != self._is_timed)
        if has_gap.any():
            return summaries
        return _estimated(summaries, self._part((places >= start) & (places < end)))

    def since_gaps(self, periods: Periods, groups: Groups) -> Period | None:
        """Return the periods after the last that the hold-out cannot stand for, as one.

        With a maturity, only the mature ones count.
        """
        if not (len(self._gaps[1]) and periods.span):
            return None
        starts = sorted(
            start
            for start, state in periods.states.items()
            if start >= self._gaps[1].max() and (state.is_mature or not periods.settings.maturity)
        )
        if not starts:
            return None
        start, end, is_timed = starts[0], periods.states[starts[-1]].end, periods.span.timed
        joined = reduce(ClusteredSummary.merged, (groups[Group(at)].champion for at in starts))
        figures = self.of_period(Summaries(joined), start, end, is_timed).champion.snapshot
        if not figures.is_estimate:
            return None
        period = Period(snapshot=figures, rows=sum(periods.states[at].rows for at in starts))
        if periods.settings.maturity:
            period = replace(period, status="mature")
        if not is_timed:
            return replace(period, start_row=start, end_row=min(end, periods.extent[1] + 1))
        first, last = (moment(place, periods.settings.timezone) for place in (start, end))
        return replace(period, start_time=first, end_time=last)

    def compared(self, model: Model, place: int, groups: Groups, newest_mature: int) -> Model:
        """Return a challenger with its intervals widened by what the hold-out leaves unknown."""
        gap, equal, whole = model.difference, model.at_equal_alerts, groups[Group()]
        if not (gap and equal and model.snapshot.is_estimate) or math.isnan(gap.roc_auc):
            return model
        settings = whole.champion.settings
        tails = self._tails if settings.prices.needs_amount else 1
        sample = _scored_by(self._sample, place, whole.of(place))
        own, first = sample.rows.of_model(place), sample.rows.of_model(0)
        effects = _roc_auc_effects(whole.of(place).bins(), own.score)
        effects -= _roc_auc_effects(whole.champion_beside(place).bins(), first.score)
        ends = _widened(gap.roc_auc, gap.roc_auc_interval, sample.interval(0, effects))
        p_value = math.erfc(abs(ratio(gap.roc_auc, (ends[1] - ends[0]) / 2 / 1.96)) / math.sqrt(2))
        own_costs, first_costs = (
            sample.costs(settings.prices, rows.actions(settings.threshold)) for rows in (own, first)
        )
        gap = replace(
            gap, roc_auc_interval=ends, p_value=max(gap.p_value, p_value),
            total_cost_interval=sample.interval(gap.total_cost, tails * (own_costs - first_costs)),
        )  # fmt: skip
        if equal.mature_only:
            sample = self._part(self.rows.column("time") <= newest_mature)
            sample = _scored_by(sample, place, groups[Group(MATURE)].of(place))
        own_costs, first_costs = (
            sample.costs(settings.threshold_prices, sample.rows.of_model(at).score >= threshold)
            for at, threshold in ((place, equal.threshold), (0, equal.champion.threshold))
        )
        margins = sample.interval(0, tails * (own_costs - first_costs))
        ends = _widened(equal.cost_difference, equal.cost_difference_interval, margins)
        equal = replace(equal, cost_difference_interval=ends)
        return replace(model, difference=gap, at_equal_alerts=equal)

    def _of_group(self, group: Group, newest_mature: int) -> _Sample | None:
        """Return the held-out rows of a group, or None if they cannot stand for its others."""
        if group.period == MATURE:
            is_mature = self.rows.column("time") <= newest_mature
            return None if (self._gaps[0] <= newest_mature).any() else self._part(is_mature)
        if len(self._gaps[0]):
            return None
        if group.dimension is None:
            return self._sample
        segments = self.rows.segments
        return None if segments is None else self._part(segments[:, group.dimension] == group.value)

    def _part(self, which: Mask) -> _Sample:
        """Return some of the rows as one stratum, since a part has no counts by stratum."""
        part = self._sample.take(which)
        return part._replace(stratum=0 * part.stratum)


def _estimated(summaries: Summaries, sample: _Sample) -> Summaries:
    """Return one group's summaries with its held-out rows weighed in, for every model."""

    def estimated(summary: ClusteredSummary, model: int, scorer: int) -> ClusteredSummary:
        own = _scored_by(sample, scorer, summary)
        measured = summary.snapshot
        if not measured.is_unknown or len(own.rows) < FEWEST_HELD_OUT:
            return summary
        own = own._replace(rows=own.rows.of_model(model))
        whole = summary.without_blocks().plus(own.rows)
        figures = replace(
            whole.snapshot, blocked=measured.blocked, passed=measured.passed, is_estimate=True,
            intervals=_intervals(whole, own),
        )  # fmt: skip
        return replace(whole, sealed_figures=figures)

    return Summaries(
        estimated(summaries.champion, 0, 0),
        {model: estimated(own, model, model) for model, own in summaries.challengers.items()},
        {model: estimated(first, 0, model) for model, first in summaries.paired.items()},
    )


def _scored_by(sample: _Sample, model: int, summary: ClusteredSummary) -> _Sample:
    """Return the labelled rows that a model scored, weighted up to a summary's blocked rows."""
    sample = sample.take(sample.rows.scored_by(model))
    weight = sample.rows.column("weight")
    blocked = summary.interventions.hidden_weight or weight.sum()  # an estimate has none left
    rows = replace(sample.rows, weight=weight * ratio(blocked, weight.sum()))
    return sample._replace(rows=rows).take(rows.label >= 0)


def _intervals(summary: ClusteredSummary, sample: _Sample) -> dict[str, tuple[float, float]]:
    """Return the intervals of a summary that the sample has been weighed into."""
    figures: Snapshot = summary.snapshot
    settings, rows, cells = summary.settings, sample.rows, figures.confusion
    flagged, costs = rows.flagged(settings.threshold), rows.actions(settings.threshold)
    with np.errstate(all="ignore"):
        shares = {
            "recall": np.outer([0, 1], flagged - cells.recall) / (cells.tp + cells.fn),
            "precision": np.outer(np.array([0, 1]) - cells.precision, flagged)
            / (cells.tp + cells.fp),
            "average_precision": _average_precision_effects(summary.bins(), rows.score),
        }
    intervals = {}
    for name, effects in shares.items():
        if not math.isnan(value := getattr(figures, name)):
            low, high = sample.interval(value, effects)
            intervals[name] = max(low, 0.0), min(high, 1.0)
    in_use = sample.costs(settings.prices, costs)
    intervals["total_cost"] = sample.interval(figures.total_cost, in_use)
    if best := figures.cheapest:
        effects = in_use - sample.costs(settings.threshold_prices, rows.score >= best.threshold)
        intervals["cheapest_saving"] = sample.interval(
            figures.total_cost - best.total_cost, effects
        )
    return intervals


def _roc_auc_effects(bins: Bins, scores: Floats) -> Floats:
    """Return ROC-AUC's derivatives by the weight of a negative and a positive at each score."""
    at = _bins_of(bins, scores)
    positives_above, negatives_above = (
        (weights.cumsum() - weights / 2)[at] / weights.sum() for weights in (bins.pos, bins.neg)
    )
    placements = np.array([positives_above, 1 - negatives_above])
    return np.asarray((placements - bins.roc_auc) / [[bins.neg.sum()], [bins.pos.sum()]])


def _average_precision_effects(bins: Bins, scores: Floats) -> Floats:
    """Return the same derivatives of average precision.

    A row moves the precision of every positive from its own score down.
    """
    at, flagged = _bins_of(bins, scores), (bins.pos + bins.neg).cumsum()
    precision = bins.pos.cumsum() / flagged
    lowering, raising = (
        (bins.pos * share / flagged)[::-1].cumsum()[::-1][at]
        for share in (precision, 1 - precision)
    )
    effects = np.array([-lowering, raising + precision[at] - bins.average_precision])
    return np.asarray(effects / bins.pos.sum())


def _bins_of(bins: Bins, scores: Floats) -> Index:
    return (-bins.low).searchsorted(-scores).clip(max=len(bins.low) - 1)


def _widened(
    value: float, ends: tuple[float, float], margins: tuple[float, float]
) -> tuple[float, float]:
    """Return an interval around a value, with the margins of an independent error added."""
    down, up = (math.hypot(end - value, margin) for end, margin in zip(ends, margins, strict=True))
    return value - down, value + up
