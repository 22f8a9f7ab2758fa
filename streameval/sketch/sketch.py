"""Sorted scores with class weights: exact up to `max_bins` distinct scores, then coarser."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.areas import Steps
from streameval.metrics.bins import Bins
from streameval.metrics.numeric import Floats
from streameval.sketch.keys import bits_to_drop, score_keys
from streameval.sketch.tally import Tally

_Unsorted = tuple[Floats, Floats | None, Floats | None]

# Rows wait unsorted until they are half as many as the bins, which spreads the cost of merging.
# With `max_bins` set, no more than _MOST_WAITING are sorted at once, which bounds the memory.
_LEAST_WAITING = 2**15
_MOST_WAITING = 2**18

_EMPTY = Tally(0, np.empty(0), np.empty(0), np.empty(0), np.empty(0, np.int64))


class ScoreSketch:
    """A tally for each class, at the finest level that fits in `max_bins`.

    The level depends only on the set of scores, so order, batching and merging do not change the
    result. Taking rows back never makes it finer again.
    """

    def __init__(self, max_bins: int | None = None) -> None:
        self.max_bins = max_bins
        self._tallies = (_EMPTY, _EMPTY)
        self._waiting: tuple[list[_Unsorted], list[_Unsorted]] = ([], [])
        self._waiting_rows = 0

    @property
    def size(self) -> int:
        """An upper limit on the number of bins, at no cost."""
        return sum(map(len, self._tallies)) + self._waiting_rows

    @property
    def tallies(self) -> tuple[Tally, Tally]:
        """The negatives and the positives."""
        if self._waiting_rows:
            self._settle()
        return self._tallies

    @property
    def level(self) -> int:
        return self.tallies[0].level

    def add(
        self,
        positive: NDArray[np.bool_],
        score: Floats,
        weight: Floats | None = None,
        amount: Floats | None = None,
    ) -> None:
        """Add rows, whose weights are not 0. A negative weight takes a row back."""
        step = _MOST_WAITING if self.max_bins else max(len(score), 1)
        for start in range(0, len(score), step):
            part = slice(start, start + step)
            for waiting, mask in zip(self._waiting, (~positive[part], positive[part]), strict=True):
                weights, amounts = (None if c is None else c[part][mask] for c in (weight, amount))
                waiting.append((score[part][mask], weights, amounts))
            self._waiting_rows += len(score[part])
            due = max(_LEAST_WAITING, (self.size - self._waiting_rows) // 2)
            if self._waiting_rows >= (min(due, _MOST_WAITING) if self.max_bins else due):
                self._settle()
            elif len(self._waiting[0]) > 512:  # many tiny arrays weigh more than their rows
                self._waiting = ([_joined(self._waiting[0])], [_joined(self._waiting[1])])

    def merge(self, other: "ScoreSketch", factor: float = 1.0) -> None:
        """Add another sketch's rows, with their weights multiplied by `factor`."""
        theirs = [tally.scaled(factor) for tally in other.tallies]
        level = max(self.level, other.level)
        pairs = zip(self._tallies, theirs, strict=True)
        self._store(*(ours.at_level(level).plus(new.at_level(level)) for ours, new in pairs))

    def shrink(self, max_bins: int) -> None:
        self.max_bins = min(max_bins, self.max_bins or max_bins)
        self._store(*self.tallies)

    def scale(self, factor: float, least: float) -> None:
        """Multiply every weight by `factor`, and drop the bins that fall under `least`."""
        scaled = (tally.scaled(factor) for tally in self.tallies)
        self._store(*(tally.where(tally.column("weight") >= least) for tally in scaled))

    def steps(self) -> Steps:
        """What AUC and AP need, without joining the two classes."""
        neg, pos = (tally.with_weight() for tally in self.tallies)
        weight = neg.sums["weight"][0] if "weight" in neg.sums else neg.rows
        index, tied = neg.find(pos.keys[::-1])
        above = np.zeros(len(neg) + 1, weight.dtype)
        np.cumsum(weight[::-1], out=above[1:])
        ties = np.zeros(len(pos))
        ties[tied] = weight[index[tied]]
        higher = above[len(neg) - index - tied].astype(np.float64)
        return Steps(pos.column("weight")[::-1], ties, higher, float(above[-1]))

    def bins(self, with_amounts: bool, factor: float = 1.0) -> Bins:
        """Both classes side by side, with their weights multiplied by `factor`."""
        neg, pos = (tally.scaled(factor).with_weight() for tally in self.tallies)
        neg_at, pos_at, _ = neg.interleave(pos)

        def spread(at: NDArray[Any], values: NDArray[Any], empty: float = 0) -> NDArray[Any]:
            column = np.full(len(neg_at), empty, values.dtype)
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

    def _settle(self) -> None:
        """Sort the waiting rows into the tallies."""
        pairs = zip(self._tallies, self._waiting, strict=True)
        grown = [old.plus(Tally.of(*_joined(waiting), old.level)) for old, waiting in pairs]
        self._waiting, self._waiting_rows = ([], []), 0
        self._store(*(tally.where(tally.rows > 0) for tally in grown))

    def _store(self, neg: Tally, pos: Tally) -> None:
        self._tallies = neg, pos
        if self.max_bins is None or len(neg) + len(pos) <= self.max_bins:
            return
        index, found = neg.find(pos.keys)
        if len(neg) + len(pos) - int(found.sum()) <= self.max_bins:
            return
        keys = np.insert(neg.keys, index[~found], pos.keys[~found])
        level = max(neg.level, 1)
        level += bits_to_drop(keys if neg.level else score_keys(keys, 1), self.max_bins)
        del keys
        self._tallies = neg.at_level(level), pos.at_level(level)

    def __getstate__(self) -> dict[str, Any]:
        neg, pos = (tally.to_state() for tally in self.tallies)
        return {"max_bins": self.max_bins, "level": self.level, "negatives": neg, "positives": pos}

    def __setstate__(self, state: dict[str, Any]) -> None:
        ScoreSketch.__init__(self, state["max_bins"])
        self._store(
            *(Tally.from_state(state[k], state["level"]) for k in ("negatives", "positives"))
        )


def _joined(parts: list[_Unsorted]) -> _Unsorted:
    if len(parts) == 1:
        return parts[0]
    scores, weights, amounts = zip(*parts, strict=True)

    def join(columns: tuple[Floats | None, ...], default: float) -> Floats | None:
        if all(column is None for column in columns):
            return None
        both = zip(scores, columns, strict=True)
        return np.concatenate([np.full(len(s), default) if c is None else c for s, c in both])

    return np.concatenate(scores), join(weights, 1.0), join(amounts, 0.0)
