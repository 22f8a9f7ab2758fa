"""Whether the newest positives rank any better than guessing. It needs no baseline, and no blocks.

Each positive is placed among the rows around it, from a sample of all scores. The mean placement is
the ROC-AUC, which guessing puts at one half. Spans of the newest 15, 17, 20, ... positives are
tried, so that a sudden collapse shows within days even where positives are few.

Skill is lost if a span is not clearly better than one half, and also has fallen clearly from the
positives before it, is clearly backwards, or is surely under 0.6. It is back once the newest
positives clearly beat guessing. The constants were set with
`python -m simulations.health --tuning`.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.evaluation.times import DAY, HOUR, NO_TIME
from streameval.metrics.numeric import Floats
from streameval.state import SavedNames, State

_DENSE = 2_048  # the newest rows are all in the sample, and so many of each doubling of age
_NEIGHBOURS = 128  # the sampled rows among which a positive is placed
_SPANS = np.unique(np.rint(15 * 1.15 ** np.arange(36))).astype(int)  # of positives, up to 2,000
_FEWEST_EARLIER = 10
_PLENTY = 400  # positives, which show by themselves that a model has next to no skill

# In standard errors:
_LIKE_CHANCE, _BETTER, _FALLEN, _BACKWARDS, _MENDED = 2.33, 3.0, 3.5, 4.0, 4.0
_BEYOND_DIPS = 1.5  # a fall must be this many times the deepest earlier dip, as bursts make those
_SAVED = SavedNames("row", "score", "label", "time", "weight")


@dataclass(frozen=True, eq=False)
class ScoreSample:
    """One row in every stride of rows, which doubles with their age. It is a value."""

    pieces: tuple[Rows, ...] = ()

    def plus(self, rows: Rows) -> Self:
        """With the next rows of the stream."""
        own = Rows(rows.score, rows.label, rows.weight, time=rows.time, row=rows.row)
        new = type(self)((*self.pieces, _thinned(own)))
        is_large = len(new.pieces) > 64 or sum(map(len, new.pieces[1:])) > 16 * _DENSE
        return new.settled() if is_large else new

    def merged(self, other: "ScoreSample", first_row: int) -> Self:
        """With the sample of another stream, whose rows are numbered on from `first_row`."""
        if not other.pieces:
            return self
        rows = other.settled().pieces[0]
        return self.plus(replace(rows, row=rows.column("row") + first_row))

    def settled(self) -> Self:
        """With at most one piece, which does not depend on how the rows were batched."""
        return type(self)((_thinned(Rows.join(self.pieces)),)) if len(self.pieces) > 1 else self

    def share_out_of_order(self) -> float:
        """The share of pairs of rows in which the one that came first is clearly the newer.

        That is by a tenth of the stream's length, but by at least an hour and at most a day.
        """
        if not self.pieces:
            return 0.0
        rows = self.settled().pieces[0]
        row = rows.column("row")
        time = rows.column("time")[np.unique(row.searchsorted(np.linspace(row[0], row[-1], 200)))]
        time = time[time != NO_TIME]
        if len(time) < 2:
            return 0.0
        is_newer = time[:, None] - time > np.clip(np.ptp(time) // 10, HOUR, DAY)
        return float(is_newer[np.triu_indices(len(time), 1)].mean())

    def to_state(self) -> list[State]:
        return [_SAVED.state_of(it) | {"cost": None} for it in self.settled().pieces]

    @classmethod
    def from_state(cls, state: list[State]) -> Self:
        return cls(tuple(Rows(**_SAVED.arguments(it)) for it in state))


def _thinned(rows: Rows) -> Rows:
    """The last row up to each multiple of the stride, as a merge moves rows off the multiples."""
    row = rows.column("row")
    doublings = np.arange(1, max(int(row[-1] - row[0]) // _DENSE, 1).bit_length())
    ends = [len(row), *row.searchsorted(row[-1] - (_DENSE << doublings), "right"), 0]
    before = np.append(row - 1, row[-1]).view(np.uint64)
    changed = before[:-1] ^ before[1:]  # reaches the stride if a multiple lies before the next row
    kept = [
        np.flatnonzero(changed[start:end] >= 1 << power) + start
        for power, (end, start) in enumerate(pairwise(ends))
    ]
    rows = rows.take(np.concatenate(kept[::-1]))
    return replace(rows, label=np.zeros(len(rows), np.int8))  # which a later one would change


class Placed(NamedTuple):
    """Positives in the order of the stream, singly or pooled: their mean placement, and weights."""

    placement: Floats
    weight: Floats
    squares: Floats  # of their weights
    positives: Floats

    @classmethod
    def among(cls, positives: Rows, sample: Rows, place: str) -> "Placed":
        """`place` is the column that orders the rows, in which the positives are sorted already."""
        others = sample.take(~np.isin(sample.column("row"), positives.column("row")))
        if not len(others):
            return cls(*np.empty((4, 0)))
        others = others.take(others.column(place).argsort(kind="stable"))
        positives = positives.take(slice(-2 * _SPANS[-1], None))
        steps = np.diff(others.score)
        is_sorted = (steps >= 0).all() or (steps <= 0).all()  # then nearness says nothing of time
        size = len(others) if is_sorted else min(_NEIGHBOURS, len(others))
        sides = (
            others.column(place).searchsorted(positives.column(place), it)
            for it in ("left", "right")
        )
        middles = sum(sides) // 2
        starts = np.clip(middles - size // 2, 0, len(others) - size) // 16 * 16
        placement = np.empty(len(positives))
        for start in np.unique(starts):
            near, own = others.take(slice(start, start + size + 15)), starts == start
            order = near.score.argsort()
            scores, below = near.score[order], np.append(0, near.column("weight")[order].cumsum())
            twice = sum(
                below[scores.searchsorted(positives.score[own], it)] for it in ("left", "right")
            )
            placement[own] = twice / (2 * below[-1])
        weight = positives.column("weight") / positives.column("weight").max(initial=0)
        return cls(placement, weight, weight**2, np.ones(len(weight)))


class Skill(NamedTuple):
    """What the positives show. If `is_lost`, it is of the newest so many, against `before` them."""

    is_shown: bool  # whether the model has been seen to beat guessing
    is_lost: bool = False
    roc_auc: float = np.nan
    positives: int = 0
    before: float = np.nan


def skill_of(placed: Placed) -> Skill:
    """Of the spans no better than guessing, the one that fell most clearly, or else the longest."""
    columns = placed.placement * placed.weight, *placed[1:]
    sums = np.array([np.append(0, column[::-1].cumsum()) for column in columns])  # newest first

    def mean(start: int | np.ndarray, end: int | np.ndarray) -> tuple[Floats, Floats]:
        """With the standard error that guessing would give it."""
        total, weight, squares, _ = (sums[:, end].T - sums[:, start].T).T
        return total / weight, np.sqrt(squares / 12) / weight

    counts, last = sums[-1], len(placed.positives)
    if counts[-1] < _FEWEST_EARLIER:
        return Skill(is_shown=False)
    whole, whole_error = mean(0, last)
    is_shown = bool(whole > 0.5 + _BETTER * whole_error)
    found, steepest = Skill(is_shown), 0.0
    for end in np.unique(counts.searchsorted([*_SPANS, counts[-1]]).clip(max=last)).tolist():
        now, error = mean(0, end)
        if counts[end] < _SPANS[0]:
            continue
        if now > 0.5 + _MENDED * error and not found.is_lost:
            return Skill(is_shown=True)  # whatever came before
        if now > 0.5 + _LIKE_CHANCE * error:
            continue
        before, fall = np.nan, 0.0
        if counts[-1] - counts[end] >= _FEWEST_EARLIER:
            before, starts = float(mean(end, last)[0]), np.arange(end, last - end + 1)
            dip = before - mean(starts, starts + end)[0].min(initial=before)
            gap = np.hypot(error, mean(end, last)[1] * np.sqrt(4 * before * (1 - before)))
            if before - now > max(_FALLEN * gap, _BEYOND_DIPS * dip):
                fall = float((before - now) / gap)
        is_near_chance = now + 2 * error < 0.6 and (
            not is_shown or (counts[end] >= _PLENTY and now < 0.5 + error)
        )
        is_backwards = not is_shown and now < 0.5 - _BACKWARDS * error
        if (fall or is_near_chance or is_backwards) and fall >= steepest:
            found = Skill(is_shown, True, float(now), int(counts[end]), before if fall else np.nan)
            steepest = fall
    if not steepest:
        return found
    ends = np.arange(1, last)  # the spans are coarse, so the fall is now placed to the positive
    (after, error), (earlier, earlier_error) = mean(0, ends), mean(ends, last)
    at = int(((earlier - after) / np.hypot(error, earlier_error) * (after < 0.6)).argmax())
    if after[at] >= 0.6:
        return found
    return Skill(is_shown, True, float(after[at]), int(counts[ends[at]]), float(earlier[at]))
