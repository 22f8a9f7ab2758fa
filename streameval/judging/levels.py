"""Levels: ROC-AUC and recall of some steps of a triangle, taken together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from streameval.evaluation.snapshot import Record
from streameval.judging.alarm import Scope
from streameval.judging.cells import BUCKETS
from streameval.judging.counts import Counts, squares_by_entity
from streameval.judging.kinds import misranked
from streameval.judging.reading import Reading
from streameval.judging.scales import WEEK
from streameval.metrics.numeric import Floats, Mask, ratio

ENOUGH_POSITIVES = 100  # for a span to stand for the present

_NEWEST_PART = 5  # in a short stream, or one without times, one part in so many is the newest rows
_LONGEST_RECENT = 16 * WEEK
_STRETCHES = 14  # of a span, whose differences widen its intervals


@dataclass(frozen=True, eq=False)
class Measurement(Record):
    """A value with its 95% interval. What is not known is NaN."""

    value: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)


@dataclass(frozen=True, eq=False, kw_only=True)
class Level(Record):
    """How a model does on the rows of a span, which begins at `start_row`.

    If `is_estimate`, the rows' labels are still coming. The figures are then the nowcast's, of what
    the rows will read in the end, and are NaN if it is withheld. Otherwise they are measured, on
    scores that are rounded to at most 128 bands.
    """

    start_time: datetime | None = None
    end_time: datetime | None = None
    start_row: int = 0
    is_estimate: bool = False
    roc_auc: Measurement = Measurement()
    recall: Measurement = Measurement()


@dataclass(frozen=True, eq=False, kw_only=True)
class Reference(Record):
    """How a model does when it is as it should be.

    It is measured on the rows between these times that are in no incident. If `is_mature`, those
    are only the rows whose labels are all in; otherwise none are, and the figures may still change.
    """

    start_time: datetime | None = None
    end_time: datetime | None = None
    roc_auc: float = math.nan
    recall: float = math.nan
    is_mature: bool = True
    psi_edges: tuple[float, ...] = ()  # the scores near its deciles, which part the bins of PSI


def least_recent_length(reading: Reading) -> int:
    """Return how far back the newest rows reach at least: a week, or a fifth of the stream."""
    part = (reading.end - reading.triangle.extent[0]) // _NEWEST_PART
    return min(WEEK, part) if reading.is_timed else min(part, 100_000)


def recent_start(reading: Reading) -> int:
    """Return where the newest rows begin: far enough back to hold enough of each class."""
    least, by_scale = least_recent_length(reading), reading.counts(Scope())
    counts = next((fine for fine in by_scale[::-1] if fine.scale.step * 4 <= least), by_scale[0])
    is_enough = np.ones(len(counts.starts), bool)
    for events in (counts.positives, counts.rows.minus(counts.positives)):
        weight, squares = (
            counts.by_step(events, sums)[::-1].cumsum()[::-1]
            for sums in (events.weight, events.squares)
        )
        is_enough &= weight**2 >= ENOUGH_POSITIVES * squares.clip(1e-9)
    length = counts.ends[-1] - counts.starts
    is_too_long = reading.is_timed & (length >= _LONGEST_RECENT)
    starts = counts.starts[(is_enough & (length >= least)) | is_too_long]
    return max(int(starts.max(initial=counts.starts[0])), reading.triangle.extent[0])


def measured(counts: Counts, steps: Mask) -> tuple[Measurement, Measurement]:
    """Return ROC-AUC and recall of some steps, with every label that has come.

    The intervals count an entity once, and are wider still if stretches of the span differ more.
    """
    positives, negatives = (
        events.take(steps[events.step]) for events in (counts.positives, counts.negatives)
    )
    by_band = [counts.by_band(events, steps) for events in (positives, negatives)]
    weight, other_weight = (float(weights.sum()) for weights in by_band)
    if weight < 1e-6:
        return Measurement(), Measurement()
    size = np.array(weight**2 / positives.squares.sum() / rows_per_entity(counts, steps))
    stretch = (steps.cumsum() - 1)[positives.step] * min(_STRETCHES, steps.sum()) // steps.sum()

    def measurement(values: Floats, variance: float) -> Measurement:
        """Return the mean of a value of each positive."""
        mean = float(np.clip(positives.weight @ values / weight, 0, 1))
        strays = np.bincount(stretch, positives.weight * (values - mean)) / weight
        return _with_interval(mean, max(variance, float(strays @ strays)), float(size))

    caught = positives.weight @ positives.flagged / weight
    recall = measurement(positives.flagged.astype(float), float(caught * (1 - caught) / size))
    if other_weight < 1e-6:
        return Measurement(), recall
    other_size = np.array(other_weight**2 / negatives.squares.sum())
    _, variance = misranked(by_band[0], by_band[1], size, other_size)
    placements = (by_band[1].cumsum() - by_band[1] / 2) / other_weight
    return measurement(placements[positives.band], float(variance)), recall


def rows_per_entity(counts: Counts, steps: Mask) -> float:
    """Return how many times fewer the positives of some steps tell, as an entity counts once."""
    squares = max(float(counts.positives.squares @ steps[counts.positives.step]), 1e-9)
    cards = np.bincount(counts.cards.band, counts.cards.weight * steps[counts.cards.step], BUCKETS)
    return float(squares_by_entity(np.array(squares), cards.astype(float)) / squares)


def mean_roc_auc(counts: Counts, steps: Mask, seams: Sequence[int]) -> float:
    """Return the ROC-AUC of some steps, in which no row is ranked against one across a seam."""
    stretch = np.searchsorted(seams, counts.starts, "right")
    positives = counts.by_step(counts.positives, counts.positives.weight)
    parts = [steps & (stretch == number) for number in np.unique(stretch[steps])]
    areas = np.array([measured(counts, part)[0].value for part in parts])
    weights = np.array([positives[part].sum() for part in parts]) * ~np.isnan(areas)
    return ratio(float(weights @ np.nan_to_num(areas)), float(weights.sum()))


def _with_interval(share: float, variance: float, size: float) -> Measurement:
    """Return a share with Wilson's interval, for as many trials as would give this variance."""
    trials = share * (1 - share) / variance if variance > 1e-15 else size
    slack = 1.96**2 / max(trials, 1e-9)
    middle = (share + slack / 2) / (1 + slack)
    margin = math.sqrt(slack * share * (1 - share) + slack**2 / 4) / (1 + slack)
    return Measurement(share, (max(middle - margin, 0.0), min(middle + margin, 1.0)))
