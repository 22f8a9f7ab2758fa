"""Rows, cut into blocks and summed up. Only the rows decide where, so batching changes nothing.

A block has 1,000 rows, or closes sooner if up to 15 *steps* of 50 rows have taken two days. No step
counts for more than a day, so a block has at least two, and a pause is not taken for slowness.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streameval.drift.kinds import TOP, Cells, LabelKind, Layout, statistics_of
from streameval.drift.moments import MOMENTS
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import DAY, NO_TIME, Times
from streameval.metrics.numeric import Floats, Index
from streameval.state import SavedNames, State

BLOCK = 1_000
QUANTILES = 64  # that stand for a block's scores; a power of two, for bisecting

_MIDDLES = (np.arange(QUANTILES) + 0.5) / QUANTILES
_LEVELS = np.append(_MIDDLES, 1 - TOP + TOP * _MIDDLES)  # of all the scores, then of the top ones
_STEP, _LONGEST_STEP, _SPAN = 50, DAY, 2 * DAY
_MOST_STEPS = 15  # a block that is nearly full gains little by closing, and equal ones tell more
_AT_ONCE = 32  # blocks; few enough to stay in the processor's cache
_MAX_PIECES = 64  # more are joined, as each takes room of its own
_ABSURD = 365 * DAY  # a time this far past the middle of its block would stop the clock for good
_LARGEST = 1e25  # of a weight or a cost, so that their cubes can be summed

SAVED_ROWS = SavedNames("row", "score", "label", "time", "weight", "cost")
_SAVED_BLOCKS = SavedNames(
    "first_row", "last_row", "first_time", "last_time", "weight",
    squared_weight="squares", score_quantiles="quantiles",
)  # fmt: skip


class Columns:
    """A dataclass whose fields are arrays of equal length."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def take(self, at: NDArray[Any] | slice) -> Self:
        return type(self)(**{name: column[at] for name, column in vars(self).items()})

    def followed_by(self, *others: Self) -> Self:
        """A copy, with the others at its end."""
        parts = [vars(part) for part in (self, *others)]
        return type(self)(**{name: np.concatenate([p[name] for p in parts]) for name in parts[0]})


@dataclass(frozen=True, eq=False)
class Blocks(Columns):
    """Consecutive blocks, with all that is kept of their rows."""

    first_row: NDArray[np.int64]
    last_row: NDArray[np.int64]
    first_time: Times
    last_time: Times
    weight: Floats
    squares: Floats  # the sum of the squared weights
    quantiles: Floats  # of the scores
    statistics: Floats  # of the kinds that need labels. Axes: block, statistic, moment

    @classmethod
    def empty(cls, statistics: int) -> Self:
        whole, real = np.empty(0, np.int64), np.empty(0)
        quantiles, sums = np.empty((0, QUANTILES)), np.empty((0, statistics, MOMENTS))
        return cls(whole, whole, whole, whole, real, real, quantiles, sums)

    def after(self, count: int) -> Self:
        """All but the first so many, as a copy that lets the memory of those go."""
        return self.take(np.arange(count, len(self)))

    def to_state(self, layout: Layout) -> State:
        return _SAVED_BLOCKS.state_of(self) | {"statistics": layout.split(self.statistics)}

    @classmethod
    def from_state(cls, state: State | None, layout: Layout) -> Self:
        if state is None:
            return cls.empty(layout.width)
        statistics = layout.join(state["statistics"], len(state["weight"]))
        return cls(**_SAVED_BLOCKS.arguments(state), statistics=statistics)


@dataclass(frozen=True)
class OpenRows:
    """The rows that are in no block yet. They are numbered, and their weights are above 0."""

    by_time: bool = True  # whether a block may close before it is full
    pieces: tuple[Rows, ...] = ()
    count: int = 0
    last_time: int = NO_TIME  # of the newest block
    unit: float = 0.0  # of weight: the greatest in the first block
    clock: int = NO_TIME  # the latest time at which a step of a closed block ended

    def added(self, rows: Rows) -> "OpenRows":
        if not len(rows):
            return self
        pieces = (*self.pieces, rows)
        if len(pieces) > _MAX_PIECES:
            pieces = (Rows.join(pieces),)
        count = self.count + len(rows)
        return OpenRows(self.by_time, pieces, count, self.last_time, self.unit, self.clock)

    @cached_property
    def ends(self) -> list[int]:
        """For each block that can be closed, how many of the rows it and those before it hold."""
        if not self.by_time or self.count < 2 * _STEP:
            return list(range(BLOCK, self.count + 1, BLOCK))
        taken = np.where(self._clocks[:-1] == NO_TIME, 0, np.diff(self._clocks))
        elapsed = [0, *np.minimum(taken, _LONGEST_STEP).cumsum().tolist()]
        ends: list[int] = []
        step = 0
        while True:
            steps = bisect_left(elapsed, elapsed[step] + _SPAN) - step
            step += steps if steps <= _MOST_STEPS else BLOCK // _STEP
            if step >= len(elapsed):
                return ends
            ends.append(step * _STEP)

    def may_close(self, more: int, time: int) -> bool:
        """Whether so many more rows, the last at this time, could close a block. It is quick."""
        count = self.count + more
        return count >= BLOCK or (time >= self.clock + _SPAN and not count % _STEP)

    def cut(self, kinds: Sequence[LabelKind]) -> "tuple[Blocks, Floats, OpenRows]":
        """The closed blocks (there must be one), their top scores' quantiles, and the rows left."""
        rows = self.pieces[0] if len(self.pieces) == 1 else Rows.join(self.pieces)
        edges, whole = np.array([0, *self.ends]), self.ends[-1]
        unit = self.unit or float(rows.column("weight")[: edges[1]].max())
        parts, time = [], self.last_time
        for at in range(0, len(self.ends), _AT_ONCE):
            own = edges[at : at + _AT_ONCE + 1]
            part = scaled(rows.take(slice(own[0], own[-1])), unit)
            parts.append(_sum_up(part, own - own[0], kinds, time))
            time = int(parts[-1].last_time[-1])
        clock = int(self._clocks[whole // _STEP]) if self.by_time else NO_TIME
        left = OpenRows(self.by_time, (), 0, time, unit, clock)
        blocks = parts[0].followed_by(*parts[1:])
        quantiles, top = np.hsplit(blocks.quantiles, 2)
        left = left.added(rows.take(np.arange(whole, self.count)))
        return replace(blocks, quantiles=quantiles), top, left

    @cached_property
    def _clocks(self) -> Times:
        """The clock before the first step and after each. One absurd time does not move it."""
        times = [piece.column("time") for piece in self.pieces]
        time = times[0] if len(times) == 1 else np.concatenate(times)
        last_two = time[: self.count - self.count % _STEP].reshape(-1, _STEP)[:, -2:]
        return np.maximum.accumulate(np.append(self.clock, np.minimum(*last_two.T)))

    def to_state(self) -> State:
        return {
            "rows": [SAVED_ROWS.state_of(Rows.join(self.pieces))] if self.pieces else [],
            "last_block_time": self.last_time,
            "unit_weight": self.unit,
            "step_clock": self.clock,
        }

    @classmethod
    def from_state(cls, state: State | None, by_time: bool) -> Self:
        if state is None:
            return cls(by_time)
        pieces = tuple(Rows(**SAVED_ROWS.arguments(it)) for it in state["rows"])
        kept = state["last_block_time"], state["unit_weight"], state["step_clock"]
        return cls(by_time, pieces, sum(map(len, pieces)), *kept)


def weighted_copy(rows: Rows) -> Rows:
    """The rows whose weights are above 0, in memory of their own."""
    return Rows.join([rows]) if rows.weight is None else rows.take(rows.weight > 0)


def scaled(rows: Rows, unit: float) -> Rows:
    """The rows with weights near 1, as only their ratios matter, and no cost that overflows."""
    weight = None
    if rows.weight is not None or unit != 1:
        weight = np.clip(rows.column("weight"), unit / _LARGEST, unit * _LARGEST) / unit
    cost = None if rows.cost is None else np.clip(rows.cost, -_LARGEST, _LARGEST)
    return replace(rows, weight=weight, cost=cost)


def _sum_up(rows: Rows, edges: Index, kinds: Sequence[LabelKind], time_before: int) -> Blocks:
    first, last, sizes = edges[:-1], edges[1:] - 1, np.diff(edges)
    row, time, weight = map(rows.column, ("row", "time", "weight"))
    quantiles, placement = _rank(rows, edges)
    # Times never run backwards, and the first and last rows speak for the block.
    ends, middle = time[np.column_stack([first, last])], time[first + sizes // 2, None]
    ends = np.where((middle != NO_TIME) & (ends > middle + _ABSURD), middle, ends)
    times = np.maximum.accumulate(np.append(time_before, ends))[1:]
    cells = Cells(rows, np.arange(len(sizes)).repeat(sizes), len(sizes), placement)
    return Blocks(
        first_row=row[first],
        last_row=row[last],
        first_time=times[::2],
        last_time=times[1::2],
        weight=np.add.reduceat(weight, first),
        squares=np.add.reduceat(np.square(weight), first),
        quantiles=quantiles,
        statistics=statistics_of(kinds, cells),
    )


def _rank(rows: Rows, edges: Index) -> tuple[Floats, Floats]:
    """Each block's quantiles, and each positive's placement among the block's negatives."""
    quantiles, placement = np.empty((len(edges) - 1, len(_LEVELS))), np.full(len(rows), np.nan)
    for block, (start, end) in enumerate(pairwise(edges.tolist())):
        score, label = rows.score[start:end], rows.label[start:end]
        positive = label == 1
        if rows.weight is not None and ((weight := rows.weight[start:end]) != 1).any():
            quantiles[block], found = _rank_weighted(score, label, weight, score[positive])
        else:
            quantiles[block], found = _rank_unweighted(score, label, score[positive])
        placement[start:end][positive] = found
    return quantiles, placement


def _rank_weighted(
    score: Floats, label: NDArray[np.int8], weight: Floats, positives: Floats
) -> tuple[Floats, Floats | float]:
    order = score.argsort()
    ranked, weight = score[order], weight[order]
    reached = weight.cumsum()
    quantiles = ranked[reached.searchsorted(_LEVELS * reached[-1])]
    below = np.append(0.0, (weight * (label[order] == 0)).cumsum())
    if not below[-1]:
        return quantiles, np.nan
    twice = below[ranked.searchsorted(positives)] + below[ranked.searchsorted(positives, "right")]
    return quantiles, twice / (2 * below[-1])


def _rank_unweighted(
    score: Floats, label: NDArray[np.int8], positives: Floats
) -> tuple[Floats, Floats | float]:
    """The same for weights of 1, where a sort does the work of the slower argsort."""
    ranked, others = np.sort(score), score[label != 0]
    if not len(positives) or len(others) == len(score):
        return ranked[_ranks(len(score))], np.nan
    others.sort()
    twice = ranked.searchsorted(positives) + ranked.searchsorted(positives, "right")
    twice -= others.searchsorted(positives) + others.searchsorted(positives, "right")
    return ranked[_ranks(len(score))], twice / (2 * (len(score) - len(others)))


@cache
def _ranks(size: int) -> Index:
    return (_LEVELS * size).astype(np.intp)
