"""Every row of a stream, in a sketch of bounded size."""

from typing import Any, Self

from streameval.evaluation.batch import Batch
from streameval.evaluation.saved import restore
from streameval.evaluation.settings import Settings
from streameval.evaluation.totals import Totals
from streameval.evaluation.views.base import View
from streameval.evaluation.views.membership import was_added
from streameval.evaluation.views.rows import as_batch, as_rows, taking_back
from streameval.sketch import ring
from streameval.sketch.rows import Rows
from streameval.sketch.sketch import ScoreSketch

# The log holds the rows that the sketch has not had yet, up to this many.
_MOST_LOGGED = 2**13


class Whole(View):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._scores = ScoreSketch(settings.max_bins)
        self._counted = 0  # the first held row that the totals have not had

    def merge(self, other: Self) -> None:
        self.settings.check_same(other.settings)
        self._merge(other, 1.0)

    def shrink(self, max_bins: int) -> None:
        self._sketch().shrink(max_bins)
        self._forget()

    @property
    def is_exact(self) -> bool:
        # A tree that still follows has not passed max_bins, so the level is the one it began with.
        return (self._scores if self._follow() else self._sketch()).level == 0

    def revert(self, row: Batch) -> bool:
        """Take back one row, unless its cell or its bin shows that it was never added."""
        rows = as_rows(taking_back(row), self.settings.threshold)
        most = self._scores.max_bins
        may_coarsen = most and not self._follow() and self._size() > most
        if may_coarsen or len(self.log.held) >= _MOST_LOGGED // 4:
            self._sketch()
        if not was_added(rows, self._current_totals(), self._scores, self.log):
            return False
        self._write(rows)
        self._edits += 1
        return True

    def _advance(self, batch: Batch) -> None:
        """Rows have no place here."""

    def _add(self, batch: Batch) -> None:
        if len(batch) > (min(self._few(), _MOST_LOGGED) if self._follow() else 1):
            self.tree = None
            self._totals.add(batch, self.settings.threshold)
            # The logged rows go first: these may take them back.
            self._sketch().add(batch.label > 0, batch.score, batch.weight, batch.amount)
        elif len(batch):
            self._write(as_rows(batch, self.settings.threshold))

    def _write(self, rows: Rows) -> None:
        if len(self.log.held) + len(rows) > _MOST_LOGGED:
            self._sketch()
        ring.hold(self.log, rows, _MOST_LOGGED)
        ring.write(self.log.changes, rows)

    def _remove(self, batch: Batch) -> None:
        self._add(taking_back(batch))

    def _merge(self, other: Self, factor: float) -> None:
        self._sketch().merge(other._sketch(), factor)
        self._totals.merge(other._totals, factor)
        self._added += other.seen
        self._forget()

    def _current_totals(self) -> Totals:
        held = self.log.held
        if self._counted < held.stop:
            self._count(held, self._counted)
            self._counted = held.stop
        return self._totals

    def _sketch(self) -> ScoreSketch:
        held = self.log.held
        if len(held):
            self._current_totals()
            batch = as_batch(ring.read(held))
            self._scores.add(batch.label > 0, batch.score, batch.weight, batch.amount)
            held.start = held.stop
        return self._scores

    def _size(self) -> int:
        return self._scores.size + len(self.log.held)

    def __getstate__(self) -> dict[str, Any]:
        sketch = self._sketch().__getstate__()
        return super().__getstate__() | {"sketch": sketch, "totals": self._totals.__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._scores = restore(ScoreSketch, state["sketch"])
        self._totals = restore(Totals, state["totals"])
