"""The newest rows of a stream, by number or by time. They are kept, so figures are always exact."""

from collections import Counter
from functools import reduce
from typing import Self

import numpy as np

from streameval.errors import InputError
from streameval.evaluation.rows import Rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.summary import Totals
from streameval.evaluation.views.base import View
from streameval.sketch import ring
from streameval.sketch.packed import ROW, PackedRows
from streameval.sketch.sketch import ScoreSketch
from streameval.state import State

_ROWS_PER_UNORDERED = 4  # a larger heap is emptied less often, but takes more memory


class Window(View):
    """A view of the rows whose place is in (newest - length, newest].

    The log holds them in order of place, so that they leave from one end. Putting a row in the
    middle would move all those after it. So a row that comes out of order goes to the log's heap,
    and so does one with a negative weight, which takes another back. When the heap is full, its
    rows are sorted in among the others all at once.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert settings.window
        self.log.window = settings.window.length
        self._most_rows = 2**62 if settings.window.timed else settings.window.length

    def check_mergeable(self, other: Self) -> None:
        raise InputError(
            "cannot merge windows, as it is not known how their rows interleave; "
            "merge evaluators that have no window"
        )

    @property
    def is_exact(self) -> bool:
        return True

    def _advance(self, batch: Rows) -> None:
        """Move the window on to the newest of these rows, and drop the rows that leave it."""
        assert batch.row is not None
        log = self.log
        newest = np.maximum(np.maximum.accumulate(batch.row), log.newest)
        if log.timed:
            log.late += int(np.count_nonzero(batch.row <= newest - log.window))
        log.newest = int(newest[-1])
        log.unordered.expire(log.newest - log.window, log.changes)
        first = ring.first_after(log.held, log.newest - log.window)
        for rows in ring.pieces(log.held):
            leaving = rows[: first - log.held.start]
            log.held.start += len(leaving)
            ring.write(log.changes, ring.undoing(leaving))

    def _add(self, batch: Rows) -> None:
        rows, held = _in_order(self._inside(batch)), self.log.held
        if len(held):
            last = ring.read(held, held.stop - 1)["place"][0]
            earlier, rows = np.split(rows, [rows["place"].searchsorted(last)])
            self._add_unordered(earlier)
        self._append(rows)

    def _remove(self, batch: Rows) -> None:
        self._add_unordered(ring.undoing(self._inside(batch)))

    def _append(self, rows: PackedRows) -> None:
        if len(rows):
            ring.hold(self.log, rows, self._most_rows)
            ring.write(self.log.changes, rows)

    def _add_unordered(self, rows: PackedRows) -> None:
        """Put rows on the heap or, if it is full, sort them and the heap in among the others."""
        log = self.log
        if not log.unordered.extend(rows):
            every = _in_order(_net(np.concatenate([*self._pieces(), rows])))
            log.unordered.rows = np.empty(len(every) // _ROWS_PER_UNORDERED + 16, ROW)
            log.held.start = log.held.stop
            ring.hold(log, every, self._most_rows)
        ring.write(log.changes, rows)

    def _pieces(self) -> list[PackedRows]:
        """Return all rows held, with those that take another back. The heap's come last."""
        return [*ring.pieces(self.log.held), self.log.unordered.rows[: self.log.unordered.size]]

    def _net_pieces(self) -> list[PackedRows]:
        """Return the rows that are held and have not been taken back."""
        pieces = self._pieces()
        return [_net(np.concatenate(pieces))] if (pieces[-1]["weight"] < 0).any() else pieces

    def _inside(self, batch: Rows) -> PackedRows:
        """Return those of the rows whose place is in the window, packed."""
        assert batch.row is not None
        inside = batch.row > self.log.newest - self.log.window
        return (batch if inside.all() else batch.take(inside)).packed(self.settings.threshold)

    def _current_totals(self) -> Totals:
        return reduce(Totals.plus_packed, self._pieces(), Totals())

    def _sketch(self) -> ScoreSketch:
        sketch = ScoreSketch()
        for rows in map(Rows.unpacked, self._net_pieces()):
            sketch = sketch.plus(rows.label > 0, rows.score, rows.weight, rows.amount)
        return sketch

    def _size(self) -> int:
        return len(self.log.held) + self.log.unordered.size

    def to_state(self) -> State:
        packed = _in_order(np.concatenate(self._net_pieces()))
        columns = {name: packed[name].copy() for name in ROW.names or ()}
        return super().to_state() | {"window_rows": columns}

    def restored(self, state: State) -> Self:
        super().restored(state)
        packed = np.empty(len(state["window_rows"]["place"]), ROW)
        for name in ROW.names or ():
            packed[name] = state["window_rows"][name]
        self._append(packed)
        return self


def _in_order(rows: PackedRows) -> PackedRows:
    place = rows["place"]
    return rows if (place[1:] >= place[:-1]).all() else rows[np.argsort(place, kind="stable")]


def _net(rows: PackedRows) -> PackedRows:
    """Return the rows without those of negative weight, nor the ones that those take back."""
    leaving = rows["weight"] < 0
    if not leaving.any():
        return rows
    wanted = Counter(map(_identity, ring.undoing(rows[leaving]).tolist()))
    near = np.flatnonzero(np.isin(rows["score"], rows["score"][leaving]) & ~leaving)
    near = near[np.isin(rows["place"][near], rows["place"][leaving])]
    for index, row in zip(near.tolist(), map(_identity, rows[near].tolist()), strict=True):
        leaving[index] = wanted[row] > 0
        wanted[row] -= 1
    return rows[~leaving]


def _identity(row: tuple[int, float, float, float, int]) -> tuple[float | None, ...]:
    """Return a row as a dict key. A NaN amount becomes None, as NaN does not equal itself."""
    return tuple(value if value == value else None for value in row)
