"""Sorted scores with class weights: exact up to `max_bins` distinct scores, then coarser."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.areas import Steps
from streameval.metrics.bins import Bins
from streameval.metrics.numeric import Floats
from streameval.sketch.kernel import kernel
from streameval.sketch.keys import bits_to_drop, score_keys
from streameval.sketch.tally import SAVED_BINS, Tally
from streameval.state import State, saved_by_hand

Tallies = tuple[Tally, Tally]
_Unsorted = tuple[Floats, Floats | None, Floats | None]  # scores, weights and amounts

# Rows wait unsorted until they are half as many as the bins, which spreads the cost of merging.
# With `max_bins` set, no more than _MOST_WAITING are sorted at once, which bounds the memory.
_LEAST_WAITING = 2**15
_MOST_WAITING = 3 * 2**17  # set with `python -m simulations.speed.footprint`
_MOST_PIECES = 512  # many tiny arrays weigh more than their rows

_EMPTY = Tally(0, np.empty(0), np.empty(0), np.empty(0), np.empty(0, np.int64))


@saved_by_hand(
    {"max_bins": int | None, "dropped_bits": int, "negatives": SAVED_BINS, "positives": SAVED_BINS}
)
class ScoreSketch:
    """The scores of some rows: a tally for each class, at the finest level that fits `max_bins`.

    The level depends only on the set of scores, so order, batching and merging do not change the
    result. Taking rows back never makes it finer again. A sketch is a value: each change gives a
    new one, which shares its arrays with the old.
    """

    def __init__(self, max_bins: int | None = None, tallies: Tallies = (_EMPTY, _EMPTY)) -> None:
        self.max_bins = max_bins
        self._tallies = _within(max_bins, *tallies)
        self._waiting: tuple[tuple[Any, ...], ...] = ((), ())  # negatives, positives
        self._waiting_rows = 0

    @property
    def size(self) -> int:
        """An upper limit on the number of bins, at no cost."""
        return sum(map(len, self._tallies)) + self._waiting_rows

    @property
    def tallies(self) -> Tallies:
        """The negatives and the positives."""
        if self._waiting_rows:
            # Of copies: after Ctrl+C, a sort's second thread may still be moving the scores.
            self._sort_waiting(_concatenated)
        return self._tallies

    @property
    def level(self) -> int:
        return self.tallies[0].level

    @property
    def least_level(self) -> int:
        """A lower limit on the level, at no cost."""
        return self._tallies[0].level

    def is_shared_with(self, other: "ScoreSketch") -> bool:
        """Whether the two are one object, or both as new. It compares no scores."""
        is_new = (not (sketch.size or sketch.least_level) for sketch in (self, other))
        return self is other or (self.max_bins == other.max_bins and all(is_new))

    def plus(
        self,
        positive: NDArray[np.bool_],
        score: Floats,
        weight: Floats | None = None,
        amount: Floats | None = None,
    ) -> "ScoreSketch":
        """With more rows, whose weights are not 0. A negative weight takes a row back."""
        new, step = copy(self), _MOST_WAITING if self.max_bins else max(len(score), 1)
        for start in range(0, len(score), step):
            part = slice(start, start + step)
            new._wait(
                positive[part],
                *(data if data is None else data[part] for data in (score, weight, amount)),
            )
        return new

    def merged(self, other: "ScoreSketch", factor: float = 1.0) -> "ScoreSketch":
        """With another sketch's rows, whose weights are multiplied by `factor`."""
        level = max(self.level, other.level)
        neg, pos = (
            ours.at_level(level).plus(theirs.scaled(factor).at_level(level))
            for ours, theirs in zip(self.tallies, other.tallies, strict=True)
        )
        return ScoreSketch(self.max_bins, (neg, pos))

    def shrunk(self, max_bins: int) -> "ScoreSketch":
        return ScoreSketch(min(max_bins, self.max_bins or max_bins), self.tallies)

    def scaled(self, factor: float, least: float) -> "ScoreSketch":
        """With every weight multiplied by `factor`, less the bins that fall under `least`."""
        scaled = (tally.scaled(factor) for tally in self.tallies)
        neg, pos = (tally.where(tally.column("weight") >= least) for tally in scaled)
        return ScoreSketch(self.max_bins, (neg, pos))

    def steps(self) -> Steps:
        """What AUC and AP need, without joining the two classes."""
        neg, pos = (tally.with_weight() for tally in self.tallies)
        weight = neg.sums["weight"][0] if "weight" in neg.sums else neg.rows
        index, tied = neg.find(pos.keys[::-1])
        ties = np.zeros(len(pos))
        ties[tied] = weight[index[tied]]
        above = np.append(len(neg) - index - tied, len(neg))  # the bins above each, and all
        if "weight" in neg.sums or weight.sum() > len(neg):  # or else each bin weighs 1
            running = np.zeros(len(neg) + 1, weight.dtype)
            np.cumsum(weight[::-1], out=running[1:])
            above = running[above]
        higher = above[:-1].astype(np.float64)
        return Steps(pos.column("weight")[::-1], ties, higher, float(above[-1]))

    def bins(self, with_amounts: bool, factor: float = 1.0) -> Bins:
        """Both classes side by side, with their weights multiplied by `factor`."""
        neg, pos = (tally.scaled(factor).with_weight() for tally in self.tallies)
        neg_at, pos_at, size = kernel().interleave(neg.keys, pos.keys)

        def spread(at: NDArray[Any], values: NDArray[Any], empty: float = 0) -> NDArray[Any]:
            column = np.full(size, empty, values.dtype)
            column[::-1][at] = values
            return column

        def sums(name: str) -> tuple[Floats, Floats]:
            return spread(pos_at, pos.column(name)), spread(neg_at, neg.column(name))

        low = high = spread(neg_at, neg.low, np.inf)
        np.minimum.at(low[::-1], pos_at, pos.low)
        if neg.level:
            high = spread(neg_at, neg.high, -np.inf)
            np.maximum.at(high[::-1], pos_at, pos.high)
        weights = sums("weight")
        squares = sums("squares") if "squares" in neg.sums.keys() | pos.sums.keys() else weights
        amounts = sums("amount") if with_amounts else (None, None)
        rows = spread(pos_at, pos.rows), spread(neg_at, neg.rows)
        return Bins(low, high, *weights, *rows, *squares, amounts[0], amounts[1], neg.level == 0)

    def to_state(self) -> State:
        neg, pos = (tally.to_state() for tally in self.tallies)
        return {
            "max_bins": self.max_bins,
            "dropped_bits": self.level,
            "negatives": neg,
            "positives": pos,
        }

    @classmethod
    def from_state(cls, state: State) -> "ScoreSketch":
        sides = state["negatives"], state["positives"]
        neg, pos = (Tally.from_state(side, state["dropped_bits"]) for side in sides)
        return cls(state["max_bins"], (neg, pos))

    def _wait(self, positive: NDArray[np.bool_], *columns: Any) -> None:
        self._waiting = tuple(
            (*waiting, tuple(data if data is None else data[mask] for data in columns))
            for waiting, mask in zip(self._waiting, (~positive, positive), strict=True)
        )
        self._waiting_rows += len(positive)
        due = max(_LEAST_WAITING, (self.size - self._waiting_rows) // 2)
        if self._waiting_rows >= (min(due, _MOST_WAITING) if self.max_bins else due):
            self._sort_waiting(_joined)
        elif len(self._waiting[0]) > _MOST_PIECES:
            self._waiting = tuple((_joined(waiting),) for waiting in self._waiting)

    def _sort_waiting(self, join: Callable[[tuple[_Unsorted, ...]], _Unsorted]) -> None:
        pairs = list(zip(self._tallies, self._waiting, strict=True))
        if not pairs[0][1]:  # another thread that reads this sketch has just done it
            return
        grown = (old.plus(Tally.of(*join(waiting), old.level)) for old, waiting in pairs)
        tallies = _within(self.max_bins, *(tally.where(tally.rows > 0) for tally in grown))
        self._tallies, self._waiting, self._waiting_rows = tallies, ((), ()), 0


def _within(max_bins: int | None, neg: Tally, pos: Tally) -> Tallies:
    """The tallies at the finest level at which they have no more than `max_bins` keys together."""
    if max_bins is None or len(neg) + len(pos) <= max_bins:
        return neg, pos
    index, found = neg.find(pos.keys)
    if len(neg) + len(pos) - int(found.sum()) <= max_bins:
        return neg, pos
    keys = np.insert(neg.keys, index[~found], pos.keys[~found])
    level = max(neg.level, 1) + bits_to_drop(keys if neg.level else score_keys(keys, 1), max_bins)
    del keys
    return neg.at_level(level), pos.at_level(level)


def _joined(parts: tuple[_Unsorted, ...]) -> _Unsorted:
    return parts[0] if len(parts) == 1 else _concatenated(parts)


def _concatenated(parts: tuple[_Unsorted, ...]) -> _Unsorted:
    scores, weights, amounts = zip(*parts, strict=True)

    def join(columns: tuple[Floats | None, ...], default: float) -> Floats | None:
        if all(column is None for column in columns):
            return None
        both = zip(scores, columns, strict=True)
        return np.concatenate(
            [np.full(len(score), default) if column is None else column for score, column in both]
        )

    return np.concatenate(scores), join(weights, 1.0), join(amounts, 0.0)
