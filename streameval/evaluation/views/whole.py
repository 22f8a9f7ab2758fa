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
from streameval.sketch.sketch import ScoreSketch

# The log holds the rows that the sketch has not had yet, up to this many.
_MOST_LOGGED = 2**13


class Whole(View):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._scores = ScoreSketch(settings.max_bins)
        self._counted = 0  # the first row of the log that the totals have not had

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
        log, most = self.log, self._scores.max_bins
        may_coarsen = most and not self._follow() and self._size() > most
        if may_coarsen or log.stop - log.start >= _MOST_LOGGED // 4:
            self._sketch()
        if not was_added(rows, self._current_totals(), self._scores, log):
            return False
        ring.append(log, rows, _MOST_LOGGED)
        self._edits += 1
        return True

    def _advance(self, batch: Batch) -> None:
        """Rows have no place here."""

    def _add(self, batch: Batch) -> None:
        log, tree = self.log, self._follow()
        if len(batch) > (min(self._size() // 16 + 64, _MOST_LOGGED) if tree else 1):
            self._tree = None
            self._totals.add(batch, self.settings.threshold)
            # The logged rows go first: these may take them back.
            self._sketch().add(batch.label > 0, batch.score, batch.weight, batch.amount)
        elif len(batch):
            if log.stop - log.start + len(batch) > _MOST_LOGGED:
                self._sketch()
            ring.append(log, as_rows(batch, self.settings.threshold), _MOST_LOGGED)

    def _remove(self, batch: Batch) -> None:
        self._add(taking_back(batch))

    def _merge(self, other: Self, factor: float) -> None:
        self._sketch().merge(other._sketch(), factor)
        self._totals.merge(other._totals, factor)
        self._added += other.seen
        self._forget()

    def _current_totals(self) -> Totals:
        if self._counted < self.log.stop:
            self._count(self._counted, self.log.stop, 1)
            self._counted = self.log.stop
        return self._totals

    def _sketch(self) -> ScoreSketch:
        log = self.log
        if log.start < log.stop:
            self._current_totals()
            self._follow()
            batch = as_batch(ring.read(log, log.start, log.stop))
            self._scores.add(batch.label > 0, batch.score, batch.weight, batch.amount)
            log.start = log.stop
        return self._scores

    def _size(self) -> int:
        return self._scores.size + self.log.stop - self.log.start

    def __getstate__(self) -> dict[str, Any]:
        sketch = self._sketch().__getstate__()
        return super().__getstate__() | {"sketch": sketch, "totals": self._totals.__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._scores = restore(ScoreSketch, state["sketch"])
        self._totals = restore(Totals, state["totals"])
