"""Counts: one model's rows, or one segment's, on one scale, in the form that is summed over."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.score_table import Integers, ranks
from streameval.judging import cells as statuses
from streameval.judging.cells import Cells
from streameval.judging.scales import Scale
from streameval.metrics.numeric import Floats, Index, Mask

_LATE_SHARE = 0.1  # of the labels; if more come after their own step, labels are late


class Events(NamedTuple):
    """Weight that joins a class `age` steps after its own `step`. Negative weight leaves it.

    `squares` is the sum of the rows' squared weights. `money` is that of weight times amount, and
    `squared_money` that of its square.
    """

    step: Index
    age: Integers
    band: Index
    flagged: Index
    weight: Floats
    squares: Floats
    money: Floats
    squared_money: Floats

    def take(self, which: NDArray[Any]) -> "Events":
        return Events._make(column[which] for column in self)

    def plus(self, other: "Events") -> "Events":
        return Events._make(map(np.concatenate, zip(self, other, strict=True)))

    def minus(self, other: "Events") -> "Events":
        return self.plus(Events._make([*other[:4], *(-sums for sums in other[4:])]))


class Counts:
    """Some cells of a triangle, as the events of each class. Steps and bands are numbered from 0.

    - `starts` and `ends` are the places of the steps. A long pause in the stream is cut short.
    - `keys` are those of the bands, at `level`.
    - Weights are in `unit`s, the mean weight of a row, so that their scale is of no account.
    - `rows` has every row at age 0, and `labels` every label at the age at which it came.
    - `cards` has the positives with an entity, with its bucket in place of the band.
    """

    def __init__(
        self, cells: Cells, scale: Scale, offset: int, level: int, *, silence_is_negative: bool
    ) -> None:
        self.scale, self.level, self.silence_is_negative = scale, level, silence_is_negative
        steps, step = _without_long_pauses(cells.step, scale)
        self.starts = steps * scale.step + offset
        self.ends = self.starts + scale.step
        status, (count, weight, money, money_squares) = cells.status, cells.sums
        is_row, is_card = status <= statuses.UNDATED, status >= statuses.CARD
        self.keys = ranks(cells.key[~is_card])[0]
        band = np.where(is_card, status - statuses.CARD, self.keys.searchsorted(cells.key))
        self.unit = float(weight[is_row].sum() / max(count[is_row].sum(), 1)) or 1.0
        self.row_counts = np.bincount(step, count * is_row, len(steps))
        weight, money, money_squares = (sums / self.unit for sums in (weight, money, money_squares))
        mean_weight = weight / count  # the rows of one cell are taken to weigh the same
        sums = weight, weight * mean_weight, money, np.nan_to_num(money_squares * mean_weight)
        events = Events(step, cells.age, band, cells.flagged, *sums)

        self.rows = events.take(is_row)._replace(age=np.zeros(is_row.sum(), np.int64))
        self.labels = events.take(is_row & (status != statuses.UNLABELLED))
        self.cards = events.take(is_card)
        called_positive = (status >= statuses.POSITIVE) & (status <= statuses.DISPUTED)
        withdrawn = events.take(status == statuses.WITHDRAWN)
        self.positives = events.take(called_positive).minus(withdrawn)
        self.undated_positives = float(weight[status == statuses.UNDATED].sum())
        if silence_is_negative:
            self.negatives = self.rows.minus(self.positives)
        else:
            self.negatives = events.take(status == statuses.NEGATIVE)

    @cached_property
    def is_late(self) -> bool:
        """Whether labels come so late that a young window reads differently from an old one."""
        weight, age = self.positives.weight.clip(0), self.positives.age
        return bool(weight[age > 0].sum() > _LATE_SHARE * weight.sum())

    def by_step(self, events: Events, values: Floats) -> Floats:
        """Return the sum of the events' values in each step."""
        return np.bincount(events.step, values, len(self.starts)).astype(float)

    def by_band(self, events: Events, steps: Mask) -> Floats:
        """Return the events' weight in each band, in the chosen steps."""
        weight = events.weight * steps[events.step]
        return np.bincount(events.band, weight, len(self.keys)).astype(float).clip(0)

    def known_and_usual(
        self,
        events: Events,
        values: Floats,
        reference: Mask,
        now: float,
        volume: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """Return, for each step, the sum of the values known by `now`, and what is usual for that.

        `now` counts steps from the start of the first. What is usual is the sum that the
        `reference` steps had at the same label age, for as many rows. That holds for the steps
        after the reference. `volume` may give each step's rows, if not all of them count.
        """
        is_known = events.step + events.age < now
        known = self.by_step(events, values * is_known)
        rows = self.volume if volume is None else volume
        ages = now - np.arange(len(rows))
        at_each_age = np.bincount(events.age, values * (is_known & reference[events.step]), 1)
        by_age = np.append(0, at_each_age.cumsum()) / max(rows[reference].sum(), 1e-300)
        if len(at_each_age) == 1:  # nothing comes late, so all is known at once
            ages = np.ceil(ages)
        return known, rows * np.interp(ages, np.arange(len(by_age)), by_age)

    @cached_property
    def volume(self) -> Floats:
        """The weight of the rows in each step."""
        return self.by_step(self.rows, self.rows.weight)


class Windows:
    """The windows of some lengths that end with each step, as they read `lag` steps after that.

    Windows of one length have their labels at the same ages, so they can be compared as they are.
    """

    def __init__(self, counts: Counts, lengths: Sequence[int], lag: int = 0) -> None:
        self.counts, self.lengths, self.lag = counts, np.array(lengths), lag

    def total(self, events: Events, values: Floats) -> Floats:
        """Return the sum of the events' values in each window, by length and by last step."""
        return self.by_column(events, values, 0 * events.band, 1)[..., 0]

    def by_column(self, events: Events, values: Floats, column: Index, width: int) -> Floats:
        """Return the same sums with a third axis, on which each event has its column."""
        steps = len(self.counts.starts)

        def running(step: Index, which: Mask) -> Floats:
            which = which & (step < steps)
            sums = np.bincount(step[which] * width + column[which], values[which], steps * width)
            return sums.reshape(steps, width).cumsum(0, float)

        delay = (events.age - self.lag).clip(0)
        prompt = running(events.step, delay == 0)
        windows = np.repeat(prompt[None], len(self.lengths), 0)
        is_late = (delay > 0) & (delay < self.lengths.max())
        step, delay, column, values = (
            each[is_late] for each in (events.step, delay, column, values)
        )
        for window, length in zip(windows, self.lengths.tolist(), strict=True):
            window[length:] -= prompt[: max(steps - length, 0)]
            if (is_in_time := delay < length).any():
                window += running(step + delay, is_in_time) - running(step + length, is_in_time)
        return windows


def _without_long_pauses(steps: Integers, scale: Scale) -> tuple[Integers, Index]:
    """Return the steps from the first with rows to the last, and each given step's place in them.

    A pause that no window could span loses whole blocks, so that a stray time costs no room.
    """
    blocks, block = ranks(steps // scale.block)
    longest_pause = max(scale.lengths) // scale.block + 2
    widths = np.minimum(np.diff(blocks, append=blocks[-1] + 1), longest_pause) * scale.block
    shifts = blocks * scale.block - (widths.cumsum() - widths)
    every, place = np.arange(widths.sum()) + shifts.repeat(widths), steps - shifts[block]
    return every[place.min() : place.max() + 1], place - place.min()
