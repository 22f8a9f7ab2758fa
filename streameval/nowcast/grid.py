"""Grid: the triangle's newest steps as dense arrays, by step, decision, band and label age."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from streameval.evaluation.score_table import Integers
from streameval.judging.bands import band_keys
from streameval.judging.counts import Counts, Events
from streameval.judging.scales import nowcast_step
from streameval.metrics.bins import Bins
from streameval.metrics.numeric import Floats, Index, Mask

# The shares of all rows that lie below each band's edge. The threshold is an edge too.
_QUANTILES = (0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998, 0.999, 0.9997)
_SPARE_STEPS = 364  # beyond two maturities, for the baseline and the track record


class ClassWeights(NamedTuple):
    """The two classes of some rows. Weights are by decision and band, and money by decision.

    There may be a first axis: of draws, or of steps.
    """

    positives: Floats
    negatives: Floats
    positive_money: Floats
    negative_money: Floats


@dataclass(frozen=True, eq=False)
class Grid:
    """Weights and money. On the axis of decisions 0 is passed and 1 is flagged; bands rise.

    Weights are in `unit`s, the mean weight of a positive, so that they behave like counts.
    """

    start: int  # the time at which the first step begins
    step: int
    unit: float
    level: int
    edges: Integers  # the lowest score key of each band but the first
    counts: Floats  # by step: rows, unweighted
    rows: Floats  # by step, decision and band: labelled or not
    row_money: Floats  # by step and decision
    latest: ClassWeights  # by step, with every label that has come
    reported: Floats  # by step, decision, band and age: the rows called positive by that age
    positives: Floats  # the same, less those whose labels were withdrawn by that age
    positive_money: Floats  # by step, decision and age
    money_squares: Floats  # by step: of the positives
    fine: Floats  # by step, class and the triangle's own bands: the positives, then the negatives
    is_reference: Mask  # by step: whether the model was then as it should be
    reference: Floats  # by band: the mature positives of such steps, however old

    @classmethod
    def of(cls, counts: Counts, offset: int, maturity: int, clock: int, is_reference: Mask) -> Self:
        """Return the grid of the counts' newest steps, which are numbered from a time `offset`.

        `clock` is the label clock, and `is_reference` has an item for each of the counts' steps.
        """
        length = nowcast_step(maturity)
        mature_age = -(-maturity // length)
        steps = (counts.starts - offset) // length
        is_kept = steps > steps[-1] - 2 * mature_age - _SPARE_STEPS
        first = int(steps[is_kept & (counts.row_counts > 0)][0])
        size, is_kept = int(steps[-1]) - first + 1, steps >= first

        def folded(events: Events) -> Events:
            """Return the kept events, with their steps and ages in the grid's longer steps."""
            events = events.take(is_kept[events.step])
            came = (counts.starts[events.step] + events.age * counts.scale.step - offset) // length
            age = np.minimum(came - steps[events.step], mature_age + 1)
            return events._replace(step=steps[events.step] - first, age=age)

        rows, positives, negatives = map(folded, (counts.rows, counts.positives, counts.negatives))
        row_weights = positives.squares / positives.weight
        found = round((positives.weight / row_weights).sum())
        unit = float(positives.weight.sum() / found) if found > 0 else 1.0
        cuts = _cuts(rows, len(counts.keys))
        band = cuts.searchsorted(np.arange(len(counts.keys)), "right")

        def total(events: Events, values: Floats, *axes: str) -> Floats:
            """Return the sum of the events' values by step, and by some further axes."""
            known_axes = {
                "decision": (events.flagged, 2),
                "band": (band[events.band], len(cuts) + 1),
                "age": (events.age, mature_age + 2),
                "key": (events.band, len(band)),
            }
            chosen = [(events.step, size), *(known_axes[axis] for axis in axes)]
            places, shape = zip(*chosen, strict=True)
            cells = np.ravel_multi_index(places, shape)
            return np.bincount(cells, values, math.prod(shape)).reshape(shape) / unit

        standing = reported = total(positives, positives.weight, "decision", "band", "age").cumsum(
            -1
        )
        if (positives.weight < 0).any():
            reported = total(positives, positives.weight.clip(0), "decision", "band", "age").cumsum(
                -1
            )
        money = total(positives, positives.money, "decision", "age").cumsum(-1)
        fine = [total(events, events.weight, "key") for events in (positives, negatives)]
        reference = counts.by_band(
            counts.positives, is_reference & (counts.ends + maturity <= clock)
        )
        return cls(
            start=offset + first * length,
            step=length,
            unit=unit * counts.unit,
            level=counts.level,
            edges=counts.keys[cuts],
            counts=np.bincount(steps[is_kept] - first, counts.row_counts[is_kept]).astype(float),
            rows=total(rows, rows.weight, "decision", "band"),
            row_money=total(rows, rows.money, "decision"),
            latest=ClassWeights(
                standing[..., -1].clip(0),
                total(negatives, negatives.weight, "decision", "band").clip(0),
                money[..., -1],
                total(negatives, negatives.money, "decision"),
            ),
            reported=reported,
            positives=standing,
            positive_money=money,
            money_squares=total(positives, positives.squared_money / row_weights),
            fine=np.stack(fine, 1).clip(0),
            is_reference=np.bincount(steps[is_kept] - first, ~is_reference[is_kept]) == 0,
            reference=np.bincount(band, reference) / unit,
        )

    @property
    def mature_age(self) -> int:
        """The maturity in steps. The axis of ages ends with one item for all the greater ones."""
        return int(self.positives.shape[-1]) - 2

    def time_of(self, step: int) -> int:
        return self.start + step * self.step

    def step_from(self, time: int) -> int:
        """Return the first step that lies wholly at or after a time."""
        return -((self.start - time) // self.step)

    def mature_at(self, clock: float) -> Index:
        """Return the steps with rows that are mature at a clock, in steps since the first began."""
        return np.flatnonzero(self.counts[: max(math.floor(clock) - self.mature_age, 0)])

    def parts_of(self, steps: Index) -> Floats:
        """Return 1 for each of these steps, and 0 for the others."""
        return np.bincount(steps, minlength=len(self.rows)).astype(float)

    def class_weights(self, parts: Floats) -> ClassWeights:
        """Return the two classes in these parts of each step, with every label that has come."""
        return ClassWeights(*(summed(parts, column) for column in self.latest))

    def fine_areas(self, parts: Floats) -> Floats:
        """Return ROC-AUC and average precision of these parts, in the triangle's own bands."""
        return areas(*summed(parts, self.fine[: len(parts)]))

    def banding_error(self, parts: Floats) -> Floats:
        """Return what the grid's wider bands take off those two figures."""
        weights = self.class_weights(parts)
        banded = areas(weights.positives.sum(0), weights.negatives.sum(0))
        return np.nan_to_num(self.fine_areas(parts) - banded)

    def reported_in(self, step: int) -> float:
        """Return the positives that were reported during a step."""
        ages = step - np.arange(len(self.rows))
        return float((at_ages(self.reported, ages) - at_ages(self.reported, ages - 1)).sum())

    def as_of(self, end: int) -> Self:
        """Return the steps before `end`, whose `latest` labels are those known as they ended.

        The young steps have no negatives, as the triangle keeps their label ages only roughly.
        No incident is known, as hindsight would flatter the track record.
        """
        ages = end - 1 - np.arange(end)
        is_mature = (ages >= self.mature_age)[:, None]
        latest = ClassWeights(
            at_ages(self.positives, ages).clip(0),
            self.latest.negatives[:end] * is_mature[..., None],
            at_ages(self.positive_money, ages),
            self.latest.negative_money[:end] * is_mature,
        )
        by_step = "counts", "rows", "row_money", "reported", "positives", "positive_money"
        return replace(
            self,
            latest=latest,
            is_reference=np.ones(end, bool),
            **{name: getattr(self, name)[:end] for name in by_step},
        )

    def banded(self, bins: Bins) -> tuple[Floats, Floats]:
        """Return the positives and the negatives of some bins in each band."""
        band, bands = (
            self.edges.searchsorted(band_keys(bins.low) >> self.level, "right"),
            self.rows.shape[-1],
        )
        positives, negatives = (np.bincount(band, weight, bands) for weight in (bins.pos, bins.neg))
        return positives / self.unit, negatives / self.unit


def _cuts(rows: Events, keys: int) -> Index:
    """Return which of the triangle's bands begin one of the grid's, but for the first."""
    passed, flagged = (
        np.bincount(rows.band, rows.weight * (rows.flagged == side), keys) for side in (0, 1)
    )
    below = (passed + flagged).cumsum() / rows.weight.sum()
    threshold = (passed - flagged).cumsum().argmax()
    cuts = np.unique(np.append(below.searchsorted(_QUANTILES), threshold)) + 1
    return np.asarray(cuts[cuts < keys])


def summed(parts: Floats, by_step: Floats) -> Floats:
    """Return the sum over the first axis, of which each step gives its part."""
    return np.asarray(np.einsum("d,d...->...", parts, by_step))


def at_ages(known: Floats, ages: Index) -> Floats:
    """Return each step at its own age, from an array with steps first and ages last."""
    taken = known[np.arange(len(ages)), ..., ages.clip(0, known.shape[-1] - 1)]
    taken[ages < 0] = 0
    return taken


def areas(positives: Floats, negatives: Floats) -> Floats:
    """Return ROC-AUC and average precision, if the classes are evenly mixed within each band.

    Bands are the last axis, and the two figures become the first.
    """
    pos, neg = positives[..., ::-1], negatives[..., ::-1]
    rows, found, passed = pos + neg, pos.cumsum(-1) - pos, neg.cumsum(-1) - neg / 2
    above = rows.cumsum(-1) - rows
    with np.errstate(all="ignore"):
        roc_auc = 1 - (pos * passed).sum(-1) / (pos.sum(-1) * neg.sum(-1))
        share = np.where(rows > 0, pos / rows, 0)
        lead = np.where(above > 1e-9, (found - share * above) * np.log1p(rows / above), 0)
        return np.array([roc_auc, (share * (pos + lead)).sum(-1) / pos.sum(-1)])
