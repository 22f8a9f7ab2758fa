"""One class's side of a sketch: its sorted bins and what they hold."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.numeric import Floats
from streameval.sketch.kernel import kernel
from streameval.sketch.keys import Keys, score_keys
from streameval.sketch.sorting import sort
from streameval.sketch.sums import Pairs, as_pairs
from streameval.state import State
from streameval.state.schema import F8, I8, Maybe

_SUMS = ("weight", "squares", "amount")

# Squares of extreme weights may overflow. Only the AUC interval reads them, and it checks.
_quietly = np.errstate(over="ignore", invalid="ignore")


# One class's bins, in rising order. A sum has two rows: its float, and what rounding that lost.
SAVED_BINS = {
    "low": F8,
    "high": Maybe(F8),  # None while each bin holds one score
    "rows": I8,
    "weight": Maybe(F8),  # None while every weight is 1, as are the squares
    "squares": Maybe(F8),
    "amount": Maybe(F8),
}


@dataclass(frozen=True, eq=False)
class Tally:
    """Bins in rising order. At level 0 `keys`, `low` and `high` are one array.

    `sums` may hold "weight", "squares" (of weights) and "amount" (times weight). The first two
    are left out while every weight is 1, and the last while no row has an amount.

    A bin keeps its lowest and highest score. So every threshold that is reported was seen, and a
    bin of one score is a true tie, which widens no bound. Its sums have about 32 digits, so taking
    back a row blurs one in the same bin that is over 1e20 times lighter.
    """

    level: int
    keys: Keys
    low: Floats
    high: Floats
    rows: NDArray[np.int64]
    sums: dict[str, Pairs] = field(default_factory=dict)

    @classmethod
    @_quietly
    def of(cls, score: Floats, weight: Floats | None, amount: Floats | None, level: int) -> "Tally":
        """Tally rows. A negative weight takes a row back. Bare scores are sorted in place."""
        sums, is_bare = {}, weight is None and amount is None
        score = score if is_bare else score.copy()
        order = sort(score, not is_bare)
        if weight is None:
            rows = np.ones(len(score), np.int64)
        else:
            weight = weight[order]
            rows = np.sign(weight).astype(np.int64)
            if (weight != rows).any():
                sums["weight"] = as_pairs(weight)
                sums["squares"] = as_pairs(weight * np.abs(weight))
        if amount is not None:
            amount = amount[order]
            amount[np.isnan(amount)] = 0.0
            sums["amount"] = as_pairs(amount if weight is None else weight * amount)
        score[score.searchsorted(0.0) : score.searchsorted(0.0, "right")] = 0.0  # no -0.0
        return cls(0, score, score, score, rows, sums)._grouped(level)

    def __len__(self) -> int:
        return len(self.keys)

    def pairs(self, name: str) -> Pairs:
        return self.sums[name] if name in self.sums else as_pairs(self.column(name))

    def column(self, name: str) -> Floats:
        """One of the sums, rounded to floats."""
        if name in self.sums:
            values: Floats = self.sums[name][0]
            return values if name == "amount" else np.maximum(values, 0.0)
        return np.zeros(len(self)) if name == "amount" else self.rows.astype(np.float64)

    def find(self, keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Where each key is or would go, and whether it is there."""
        index = self.keys.searchsorted(keys)
        if not len(self):
            return index, np.zeros(len(keys), bool)
        return index, self.keys.take(index, mode="clip") == keys

    def take(self, index: NDArray[Any] | slice) -> "Tally":
        sums = {name: pairs[:, index] for name, pairs in self.sums.items()}
        keys = self.keys[index]
        low, high = (self.low[index], self.high[index]) if self.level else (keys, keys)
        return Tally(self.level, keys, low, high, self.rows[index], sums)

    def where(self, kept: NDArray[np.bool_]) -> "Tally":
        return self if kept.all() else self.take(kept)

    def with_weight(self) -> "Tally":
        """Without the bins whose weight was lost in the rounding of far heavier rows that left."""
        return self.where(self.sums["weight"][0] > 0) if "weight" in self.sums else self

    def at_level(self, level: int) -> "Tally":
        return self if level == self.level else self._grouped(level)

    @_quietly
    def scaled(self, factor: float) -> "Tally":
        """The same rows with every weight multiplied by `factor`."""
        if factor == 1:
            return self
        sums = {name: self.pairs(name) * factor for name in {"weight", "squares", *self.sums}}
        sums["squares"] *= factor
        return replace(self, sums=sums)

    def plus(self, other: "Tally") -> "Tally":
        """Both tallies together, in linear time. They must be at the same level."""
        if not (len(self) and len(other)):
            return self if len(self) else other
        ours, theirs, size = kernel().interleave(self.keys, other.keys)

        def join(first: NDArray[Any], second: NDArray[Any], ufunc: np.ufunc) -> NDArray[Any]:
            """Return a column of both. Only adding is harmed by meeting a value twice."""
            joined = np.zeros(size, first.dtype)
            if ufunc is not np.add:
                joined[theirs] = second
            joined[ours] = first
            ufunc.at(joined, theirs, second)
            return joined

        low = high = keys = np.empty(size, self.keys.dtype)
        keys[ours], keys[theirs] = self.keys, other.keys
        if self.level:
            low = join(self.low, other.low, np.minimum)
            high = join(self.high, other.high, np.maximum)
        sums = {name: np.zeros((2, size)) for name in self.sums.keys() | other.sums.keys()}
        for name, total in sums.items():
            kernel().add_pairs_at(total, ours, self.pairs(name))
            kernel().add_pairs_at(total, theirs, other.pairs(name))
        return Tally(self.level, keys, low, high, join(self.rows, other.rows, np.add), sums)

    def _grouped(self, level: int) -> "Tally":
        """Join the neighbours that share a key at this level."""
        keys = self.keys >> (level - self.level) if self.level else score_keys(self.low, level)
        first = np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=first[1:])
        if first.all():
            return replace(self, level=level, keys=keys)
        starts, places = np.flatnonzero(first), first.cumsum() - 1
        rows = np.zeros(len(starts), np.int64)
        np.add.at(rows, places, self.rows)
        distinct: Keys = keys[starts]
        low = high = distinct
        if level:
            high = self.high[np.append(starts[1:], len(keys)) - 1]
            low = self.low[starts]
        sums = {name: np.zeros((2, len(starts))) for name in self.sums}
        for name, total in sums.items():
            kernel().add_pairs_at(total, places, self.sums[name])
        return Tally(level, distinct, low, high, rows, sums)

    def to_state(self) -> State:
        sums = {name: self.sums.get(name) for name in _SUMS}
        return {
            "low": self.low,
            "high": self.high if self.level else None,
            "rows": self.rows,
        } | sums

    @classmethod
    def from_state(cls, state: State, level: int) -> "Tally":
        low, rows = state["low"], state["rows"]
        sums = {name: state[name] for name in _SUMS if state[name] is not None}
        high = state["high"] if level else low
        if any(column.shape[-1] != len(low) for column in (high, rows, *sums.values())):
            raise ValueError("a sketch's columns differ in length")
        return cls(level, score_keys(low, level), low, high, rows, sums)
