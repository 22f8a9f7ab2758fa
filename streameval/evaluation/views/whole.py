"""Every row of a stream, in a sketch of bounded size."""

from typing import Self

from streameval.evaluation.rows import Rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.summary import Summary, Totals
from streameval.evaluation.views.base import View
from streameval.evaluation.views.membership import was_added
from streameval.sketch import ring
from streameval.sketch.packed import PackedRows
from streameval.sketch.sketch import ScoreSketch
from streameval.state import State, from_state, to_state

# The log holds the rows that the sketch has not had yet, up to this many.
_MOST_LOGGED = 2**13

# NumPy checks one revert in about the time that a detailed tree takes to build so many bins.
_BINS_PER_CHECK = 2_000


class Whole(View):
    """A view of all rows. Single ones wait in the log, and join the sketch in bulk."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._scores = ScoreSketch(settings.max_bins)
        self._totals = Totals()  # of the same rows as the sketch
        self._checks = 0  # reverts that NumPy has checked since the last detailed tree

    def merge(self, other: Self) -> None:
        self._merge(other, 1.0)

    @property
    def is_exact(self) -> bool:
        # A tree that still follows has not passed max_bins, so the level is the one it began with.
        return (self._scores.least_level if self._follow() else self._sketch().level) == 0

    def make_room(self) -> bool:
        """Enlarge or empty a full log, in which no tree can revert. Return whether it was full."""
        held = self.log.held
        if len(held) < len(held.rows):
            return False
        if len(held) >= _MOST_LOGGED:
            self._sketch()
        ring.hold(self.log, held.rows[:0], _MOST_LOGGED)
        return True

    def holds(self, row: Rows) -> bool:
        """Return whether one row may have been added, as far as its cell and its bin can show.

        A detailed tree can check reverts by itself. One is built once the checks by NumPy have
        taken about as long as that would.
        """
        max_bins = self._scores.max_bins
        may_coarsen = max_bins and not self._follow() and self._size() > max_bins
        if may_coarsen or len(self.log.held) >= _MOST_LOGGED // 4:
            self._sketch()
        self._checks += 1
        if self._kernel.HAS_DETAILS and (self._checks - 1) * _BINS_PER_CHECK > self._size():
            self.tree, self._checks = None, 0
            self.tree = self._new_tree(self._sketch(), self._new_matrix())  # for the next ones
        undoing = row.undoing().packed(self.settings.threshold)
        return was_added(undoing, self._current_totals(), self._scores, self.log)

    def to_state(self) -> State:
        return super().to_state() | {"summary": to_state(self.summary())}

    def restored(self, state: State) -> Self:
        super().restored(state)
        self._become(from_state(Summary.empty(self.settings), state["summary"]))
        return self

    def _advance(self, rows: Rows) -> None:
        """Rows have no place here."""

    def _add(self, rows: Rows) -> None:
        """Add many rows to the sketch at once, or a few to the log, where the tree follows them."""
        if len(rows) > (self._few() if self._follow() else 1):
            self.tree = self.matrix = None
            self._become(self.summary().plus(rows))
            return
        packed = rows.packed(self.settings.threshold)
        for start in range(0, len(rows), _MOST_LOGGED):
            self._follow()
            self._write(packed[start : start + _MOST_LOGGED])

    def _write(self, rows: PackedRows) -> None:
        if len(self.log.held) + len(rows) > _MOST_LOGGED:
            self._sketch()
        ring.hold(self.log, rows, _MOST_LOGGED)
        ring.write(self.log.changes, rows)

    def _remove(self, rows: Rows) -> None:
        self._add(rows.undoing())

    def _merge(self, other: Self, factor: float) -> None:
        self._become(self.summary().merged(other.summary(), factor))
        self._added += other.seen
        self._forget()

    def _become(self, summary: Summary) -> None:
        self._scores, self._totals = summary.sketch, summary.totals

    def _current_totals(self) -> Totals:
        return self._totals.plus_packed(ring.read(self.log.held))

    def _sketch(self) -> ScoreSketch:
        """Move the rows that wait in the log into the sketch, and return it."""
        held = self.log.held
        if len(held):
            rows, totals = Rows.unpacked(ring.read(held)), self._current_totals()
            scores = self._scores.plus(rows.label > 0, rows.score, rows.weight, rows.amount)
            self._scores, self._totals, held.start = scores, totals, held.stop
        return self._scores

    def _size(self) -> int:
        return self._scores.size + len(self.log.held)
