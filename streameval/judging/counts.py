"""Counts: one model's rows, or one segment's, on one scale, in the form that is summed over.

A triangle's cells become Events, each of which says that some weight joined a class at some label
age. Windows sums those events over every run of consecutive steps, as they were known at its end.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.evaluation.score_table import Integers, ranks
from streameval.judging import cells as statuses
from streameval.judging.cells import BUCKETS, Cells
from streameval.judging.scales import Scale
from streameval.metrics.cost import outcome_of
from streameval.metrics.numeric import Floats, Index, Mask, ratio

_LATE_SHARE = 0.1  # of the labels; if more come after their own step, labels are late


class Events(NamedTuple):
    """Weight that joins a class `age` steps after its own `step`. Negative weight leaves it.

    `squares` is the sum of the rows' squared weights. `money` is that of weight times amount, and
    `squared_money` that of its square.
    """

    step: Index
    age: Integers
    band: Index
    action: Index
    weight: Floats
    squares: Floats
    money: Floats
    squared_money: Floats

    @property
    def flagged(self) -> Index:
        """1 for the events of flagged rows, reviewed or not, and 0 for the others."""
        return np.minimum(self.action, 1)

    def costs(self, prices: Floats, label: Mask | int) -> Floats:
        """Return what each event costs with this label, at the prices of a `price_table`."""
        fixed, rate = prices[outcome_of(label, self.action)].T
        return np.asarray(fixed * self.weight + rate * self.money)

    def take(self, which: Mask) -> "Events":
        at = np.flatnonzero(which)
        return self if len(at) == len(which) else Events._make(column[at] for column in self)

    def first(self, count: int) -> "Events":
        """Return the first so many events, with no copy."""
        return Events._make(column[:count] for column in self)

    def plus(self, *others: "Events") -> "Events":
        return Events._make(map(np.concatenate, zip(self, *others, strict=True)))

    def minus(self, other: "Events") -> "Events":
        return self.plus(other.leaving())

    def leaving(self) -> "Events":
        """Return the events that undo these."""
        return Events._make([*self[:4], *(-sums for sums in self[4:])])


class Counts:
    """Some cells of a triangle, as the events of each class. Steps and bands are numbered from 0.

    - `starts` and `ends` are the places of the steps. A long pause in the stream is cut short.
    - `keys` are those of the bands, at `level`.
    - Weights are in `unit`s, the mean weight of a row, so that their scale is of no account.
    - `rows` has every row at age 0, but for the `hidden` ones, which only `traffic` includes.
    - `labels` has every label at the age at which it came.
    - `scored` has the `negatives`, and then the `positives`.
    - `arrivals` are steps in which some label is known to have come.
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
        events = Events(step, cells.age, band, cells.action, *sums)

        self.hidden = events.take(status == statuses.HIDDEN)
        is_row &= status != statuses.HIDDEN
        self.rows = events.take(is_row)._replace(age=np.zeros(is_row.sum(), np.int64))
        is_labelled = is_row & (status != statuses.UNLABELLED)
        self.labels = events.take(is_labelled)
        exact = np.where(status == statuses.NEGATIVE, 1, scale.exact_ages)
        has_come = is_labelled & (cells.age <= exact)
        self.arrivals = (step + cells.age)[has_come]
        self.cards = events.take(is_card)
        called_positive = (status >= statuses.POSITIVE) & (status <= statuses.DISPUTED)
        withdrawn = events.take(status == statuses.WITHDRAWN)
        self.positives = events.take(called_positive).minus(withdrawn)
        self.positive_count = float(count[called_positive].sum())
        self.undated_positives = float(weight[status == statuses.UNDATED].sum())
        del events, sums, weight, money, money_squares  # a reading's largest arrays
        if silence_is_negative:
            self.scored = self.rows.plus(self.positives.leaving(), self.positives)
            self.rows = self.scored.first(len(self.rows.step))
        else:
            is_negative = status[is_labelled] == statuses.NEGATIVE
            self.scored = self.labels.take(is_negative).plus(self.positives)
        self.negatives = self.scored.first(len(self.scored.step) - len(self.positives.step))

    @cached_property
    def traffic(self) -> Events:
        return self.rows.plus(self.hidden) if len(self.hidden.step) else self.rows

    @property
    def is_positive(self) -> Mask:
        """Which of the `scored` events are those of positives."""
        return np.arange(len(self.scored.step)) >= len(self.negatives.step)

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

    def labelled_share(self, steps: Mask) -> float:
        """Return the share of the chosen steps' rows that have a label, or NaN with no rows."""
        labelled = self.by_step(self.labels, self.labels.weight)
        return ratio(float(labelled[steps].sum()), float(self.volume[steps].sum()))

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

    @cached_property
    def rows(self) -> Floats:
        """The weight of each window's rows.

        This and the other properties have an axis for the window's length and one for its last
        step.
        """
        return self.total(self.counts.rows, self.counts.rows.weight)

    @cached_property
    def positives(self) -> "WeightSums":
        return self._weight_sums(self.counts.positives)

    @cached_property
    def negatives(self) -> "WeightSums":
        return self._weight_sums(self.counts.negatives)

    @cached_property
    def scored(self) -> "WeightSums":
        return WeightSums(*map(np.add, self.positives, self.negatives))

    @cached_property
    def entity_squares(self) -> Floats:
        """The positives' squared weights, with all those of one entity as one row."""
        squares, cards = self.positives.squares, self.counts.cards
        if not len(cards.step):
            return squares
        return squares_by_entity(squares, self.by_column(cards, cards.weight, cards.band, BUCKETS))

    def total(self, events: Events, values: Floats) -> Floats:
        """Return the sum of the events' values in each window, by length and by last step."""
        return np.asarray(self.by_column(events, values, 0, 1)[0])

    def by_band(self, events: Events) -> Floats:
        """Return the events' weight in each band and window."""
        return self.by_column(events, events.weight, events.band, len(self.counts.keys))

    def by_column(self, events: Events, values: Floats, column: Index | int, width: int) -> Floats:
        """Return sums like those of `total`, with a first axis of `width` columns besides.

        Each event counts in its own `column`, such as its band. It enters the windows when it
        becomes known, and leaves them with its own step.
        """
        steps, lengths = len(self.counts.starts), self.lengths.tolist()
        room, delay = steps + max(lengths), events.age - self.lag
        cell, late = events.step + column * room, np.flatnonzero(delay > 0)

        def at_steps(cells: Index, weights: Floats) -> Floats:
            sums = np.bincount(cells, weights, width * room).astype(float, copy=False)
            return sums.reshape(width, room)[:, :steps]

        prompt = at_steps(cell, values * (delay <= 0) if len(late) else values).cumsum(1, float)
        windows = np.empty((width, len(lengths), steps))
        for at, length in enumerate(lengths):
            window, older = windows[:, at], max(steps - length, 0)
            window[:, :length] = prompt[:, :length]
            np.subtract(prompt[:, length:], prompt[:, :older], out=window[:, length:])
            if len(timely := late[delay[late] < length]):
                cells = np.append(cell[timely] + delay[timely], cell[timely] + length)
                window += at_steps(cells, np.append(values[timely], -values[timely])).cumsum(1)
        return windows

    def _weight_sums(self, events: Events) -> "WeightSums":
        return WeightSums(self.total(events, events.weight), self.total(events, events.squares))


class WeightSums(NamedTuple):
    """The sums of some rows' weights, and of their squares."""

    weight: Floats
    squares: Floats

    @property
    def size(self) -> Floats:
        """How many rows of equal weight would tell as much."""
        return self.weight**2 / self.squares


def squares_by_entity(squares: Floats, buckets: Floats) -> Floats:
    """Return the positives' sum of squared weights, with all those of an entity as one row.

    `squares` is that sum row by row. `buckets` has their weights by bucket on its first axis. The
    variance between buckets estimates the sum, as entities are hashed to them at random.
    """
    return np.asarray(np.maximum(squares, BUCKETS * buckets.var(0, ddof=1)))


def _without_long_pauses(steps: Integers, scale: Scale) -> tuple[Integers, Index]:
    """Return the steps from the first with rows to the last, and each given step's place in them.

    A pause that no window could span loses whole blocks, so that a stray time costs no room.
    """
    blocks, block = ranks(steps // scale.block)
    longest_pause = max(scale.lengths) // scale.block + 2
    widths = np.minimum(np.diff(blocks, append=blocks[-1] + 1), longest_pause) * scale.block
    shifts = blocks * scale.block - (widths.cumsum() - widths)
    all_steps, place = np.arange(widths.sum()) + shifts.repeat(widths), steps - shifts[block]
    return all_steps[place.min() : place.max() + 1], place - place.min()
