"""One class's weight at each key, with rank queries. Weights are exact integers, in units."""

from bisect import bisect_right

from sortedcontainers import SortedDict

from streameval.sketch.sums import to_units
from streameval.sketch.tally import Tally

_BLOCK = 16


class Weights:
    """Sorted keys in blocks, with a Fenwick tree over the blocks' totals."""

    _starts: list[float]
    _sums: list[int]
    _waste: int

    def __init__(self, tally: Tally) -> None:
        keys, (high, lost) = tally.keys.tolist(), tally.pairs("weight").tolist()
        units = [to_units(main) + to_units(rest) for main, rest in zip(high, lost, strict=True)]
        self.at = SortedDict(zip(keys, units, strict=True))
        self.total = sum(units)
        self._rows: dict[float, int] = dict(zip(keys, tally.rows.tolist(), strict=True))
        self._cut_blocks()

    def change(self, key: float, units: int) -> int:
        """Add a row or, with negative units, take one out. Returns the change in weight."""
        self._rows[key] = self._rows.get(key, 0) + (1 if units > 0 else -1)
        if self._rows[key]:
            self.at[key] = self.at.get(key, 0) + units
        else:
            del self._rows[key]
            units = -self.at.pop(key)
        self.total += units
        node = bisect_right(self._starts, key) + 1
        while node < len(self._sums):
            self._sums[node] += units
            node += node & -node
        return units

    def below(self, key: float) -> int:
        """The weight at lower keys."""
        if self._waste > 4 * len(self.at):  # long blocks have cost more than cutting them anew
            self._cut_blocks()
        node = bisect_right(self._starts, key)
        start = self._starts[node - 1] if node else None
        block = list(self.at.irange(start, key, inclusive=(True, False)))
        self._waste += max(len(block) - 2 * _BLOCK, 0)
        total: int = sum(map(self.at.__getitem__, block))
        while node:
            total += self._sums[node]
            node -= node & -node
        return total

    def _cut_blocks(self) -> None:
        keys = list(self.at)
        units = [self.at[key] for key in keys]
        starts = range(0, len(keys) or 1, _BLOCK)
        sums = [0, *(sum(units[start : start + _BLOCK]) for start in starts)]
        for node in range(1, len(sums)):
            if (parent := node + (node & -node)) < len(sums):
                sums[parent] += sums[node]
        self._starts, self._sums, self._waste = keys[_BLOCK::_BLOCK], sums, 0
