"""The model review's figures that come from the triangle: stability of scores, and vintages."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from streameval.evaluation.times import DAY, NO_TIME, as_datetime, as_period, as_zone
from streameval.judging.alarm import Scope
from streameval.judging.counts import Counts
from streameval.judging.reading import Reading
from streameval.metrics.numeric import Floats, Mask
from streameval.monitoring.breakdown.period_edges import period_edges
from streameval.report.review import Vintage
from streameval.report.stability import RunningCounts, Stability

_VINTAGE_DAYS = (0, 1, 3, 7, 14, 21, 30, 45, 60, 90, 120, 180, 365)
_MOST_VINTAGES = 36


def decile_keys(reading: Reading, counts: Counts, reference: Mask) -> np.ndarray:
    """Return the keys of the bands whose lower edges lie nearest to the reference's deciles."""
    below = counts.by_band(counts.traffic, _counted(reading, counts, reference)).cumsum()
    if len(below) < 2 or not below[-1]:
        return counts.keys[:0]
    nearest = np.abs(below[:-1, None] / below[-1] - np.arange(1, 10) / 10).argmin(0)
    return np.asarray(counts.keys[np.unique(nearest) + 1])


def stability_of(reading: Reading, counts: Counts, reference: Mask) -> Stability | None:
    """Return the counts that give each period's PSI against the reference's steps."""
    if not len(cuts := decile_keys(reading, counts, reference)):
        return None
    scales, triangle = [], reading.triangle
    for scale in reading.counts(Scope())[::-1]:
        first = NO_TIME if reading.holds(scale, NO_TIME) else int(scale.starts[0])
        bounds = np.column_stack([scale.starts, scale.ends]).clip(triangle.extent[0], reading.end)
        running = np.vstack([np.zeros(len(cuts) + 1), _by_step(scale, cuts).cumsum(0)])
        scales.append(RunningCounts(max(first, triangle.begins), bounds, running))
    usual = _by_step(counts, cuts)[_counted(reading, counts, reference)].sum(0)
    return Stability(usual, scales, reading.is_timed)


def vintages_of(reading: Reading, *, has_amounts: bool) -> Iterator[Vintage]:
    """Yield the newest months, the oldest first, if labels have times that tell their ages."""
    if not (reading.is_timed and reading.has_label_times):
        return
    counts, zone = reading.counts(Scope())[-1], as_zone(reading.timezone)
    edges = period_edges(
        as_period("1mo", "every"), zone, int(counts.starts[0]) + DAY // 2, reading.end + DAY
    )
    rows, positives = counts.rows, counts.positives
    money_unit = counts.unit if has_amounts else math.nan
    month = edges.searchsorted(counts.starts + DAY // 2, "right") - 1
    longest = next(
        (days for days in _VINTAGE_DAYS if days >= positives.age.max(initial=0)), math.inf
    )
    for number, (start, _) in list(enumerate(pairwise(edges.tolist())))[-_MOST_VINTAGES:]:
        steps = (month == number) & (counts.row_counts > 0)
        if not steps.any() or start < reading.triangle.begins:
            continue
        reached = (reading.label_clock + DAY // 24 - counts.ends[steps][-1]) // DAY
        days = np.array([age for age in _VINTAGE_DAYS if age <= min(reached, longest)], np.int64)
        own, found = (events.take(steps[events.step]) for events in (rows, positives))
        is_known = found.age <= days[:, None]
        is_missed = is_known & (found.flagged == 0)
        yield Vintage(
            start_time=as_datetime(start, zone),
            rows=float(own.weight.sum() * counts.unit),
            amount=float(own.money.sum() * money_unit),
            ages_seconds=tuple((days * 86_400).tolist()),
            positives=tuple((is_known @ found.weight * counts.unit).tolist()),
            missed=tuple((is_missed @ found.weight * counts.unit).tolist()),
            missed_amount=tuple((is_missed @ found.money * money_unit).tolist()),
        )


def _counted(reading: Reading, counts: Counts, steps: Mask) -> Mask:
    """Return the steps less those from an earlier release's state, whose bands are too wide."""
    return steps & (counts.starts >= reading.triangle.begins)


def _by_step(counts: Counts, cuts: np.ndarray) -> Floats:
    """Return the weight of all rows, labelled or not, by step and by the bin between two cuts."""
    rows, bins = counts.traffic, len(cuts) + 1
    cells = rows.step * bins + cuts.searchsorted(counts.keys, "right")[rows.band]
    return (
        np.bincount(cells, rows.weight, len(counts.starts) * bins).reshape(-1, bins).astype(float)
    )
