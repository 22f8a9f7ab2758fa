"""The newest rows of a stream, by number or by time. They are kept, so figures are always exact."""

from collections import Counter
from typing import Any, Self

import numpy as np

from streameval.evaluation.batch import Batch
from streameval.evaluation.settings import Settings
from streameval.evaluation.totals import Totals
from streameval.evaluation.views.base import View
from streameval.evaluation.views.rows import as_batch, as_rows
from streameval.sketch import ring
from streameval.sketch.rows import ROW, Rows
from streameval.sketch.sketch import ScoreSketch


class Window(View):
    """The log holds the rows whose place is in (newest - length, newest], in order of place."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert settings.window
        self.log.window = settings.window.length
        self._most_rows = 2**62 if settings.window.timed else settings.window.length
        self._counted = (0, 0)  # the rows of the log that the totals hold

    def merge(self, other: Self) -> None:
        raise ValueError(
            "cannot merge windows, as it is not known how their rows interleave; "
            "merge evaluators that have no window"
        )

    def shrink(self, max_bins: int) -> None:
        """A window never coarsens."""

    @property
    def is_exact(self) -> bool:
        return True

    def _advance(self, batch: Batch) -> None:
        assert batch.row is not None
        log = self.log
        newest = np.maximum(np.maximum.accumulate(batch.row), log.newest)
        if log.timed:
            self.late += int(np.count_nonzero(batch.row <= newest - log.window))
        log.newest = int(newest[-1])
        log.start = ring.first_after(log, log.newest - log.window)

    def _add(self, batch: Batch) -> None:
        rows = self._inside(batch)
        if not len(rows):
            return
        first = ring.first_after(self.log, int(rows["place"].min()))
        if first == self.log.stop:
            ring.append(self.log, _in_order(rows), self._most_rows)
        else:
            tail = np.concatenate([*ring.pieces(self.log, first, self.log.stop), rows])
            self._splice(first, _in_order(tail), rows)

    def _remove(self, batch: Batch) -> None:
        rows = self._inside(batch)
        if not len(rows):
            return
        first = ring.first_after(self.log, int(rows["place"].min()) - 1)
        tail = ring.read(self.log, first, self.log.stop)
        wanted, leaving = Counter(map(_identity, rows.tolist())), np.zeros(len(tail), bool)
        near = np.flatnonzero(np.isin(tail["place"], rows["place"]))
        for index, row in zip(near.tolist(), map(_identity, tail[near].tolist()), strict=True):
            leaving[index] = wanted[row] > 0
            wanted[row] -= 1
        undoing = tail[leaving]
        undoing["weight"] *= -1
        self._splice(first, tail[~leaving], undoing)

    def _inside(self, batch: Batch) -> Rows:
        assert batch.row is not None
        inside = batch.row > self.log.newest - self.log.window
        return as_rows(batch if inside.all() else batch.take(inside), self.settings.threshold)

    def _splice(self, first: int, tail: Rows, changes: Rows) -> None:
        """Replace the log from row `first` on with `tail`, which differs from it by `changes`."""
        log, totals, tree = self.log, self._current_totals(), self._follow()
        log.stop = first
        ring.append(log, tail, self._most_rows)
        totals.add(as_batch(changes), self.settings.threshold)
        self._counted = log.start, log.stop
        if tree and len(changes) <= self._size() // 16 + 64:
            tree.apply(changes)
        else:
            self._tree = None

    def _current_totals(self) -> Totals:
        log, (start, stop) = self.log, self._counted
        if log.start - start > min(self._size() // 32 + 64, stop - start) or not ring.holds(
            log, start
        ):
            self._totals, start, stop = Totals(), log.start, log.start
        if start < log.start:
            self._count(start, log.start, -1)
        if stop < log.stop:
            self._count(stop, log.stop, 1)
        self._counted = log.start, log.stop
        return self._totals

    def _sketch(self) -> ScoreSketch:
        sketch = ScoreSketch()
        for batch in map(as_batch, ring.pieces(self.log, self.log.start, self.log.stop)):
            sketch.add(batch.label > 0, batch.score, batch.weight, batch.amount)
        return sketch

    def _size(self) -> int:
        return self.log.stop - self.log.start

    def __getstate__(self) -> dict[str, Any]:
        rows = ring.read(self.log, self.log.start, self.log.stop)
        columns = {name: rows[name].copy() for name in ROW.names or ()}
        return super().__getstate__() | {"newest": self.log.newest, "rows": columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        rows = np.empty(len(state["rows"]["place"]), ROW)
        for name in ROW.names or ():
            rows[name] = state["rows"][name]
        self.log.newest = state["newest"]
        ring.append(self.log, rows, self._most_rows)


def _in_order(rows: Rows) -> Rows:
    place = rows["place"]
    return rows if (place[1:] >= place[:-1]).all() else rows[np.argsort(place, kind="stable")]


def _identity(row: tuple[int, float, float, float, int]) -> tuple[float | None, ...]:
    """A row as a key, which a NaN amount would spoil."""
    return tuple(value if value == value else None for value in row)
