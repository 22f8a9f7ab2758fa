"""What every view shares: taking in rows, and choosing the quickest way to each figure."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from streameval.evaluation.batch import Batch
from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import Reading, Snapshot
from streameval.evaluation.times import microseconds
from streameval.evaluation.totals import Totals
from streameval.evaluation.views.rows import as_batch, labelled
from streameval.metrics.areas import Steps
from streameval.metrics.bins import Bins
from streameval.metrics.confusion import Confusion
from streameval.metrics.curve import Curve
from streameval.sketch import ring
from streameval.sketch.kernel import Ring, Tree, kernel
from streameval.sketch.rows import FIRST_TIME
from streameval.sketch.sketch import ScoreSketch


class View(ABC):
    """Figures over valid rows.

    Single rows enter through `log.push`, and nothing is computed until it is read. A read after
    many changes is answered by NumPy. Reads that follow each other closely build the kernel's
    tree, which then answers until it declines.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.late = 0
        self._kernel = kernel()
        self.log = self._kernel.Log()
        self.log.threshold = settings.threshold
        self.log.needs_amount = settings.prices.needs_amount
        self.log.clock = microseconds
        self.log.timed = settings.needs_time
        self.log.newest = FIRST_TIME - 1 if settings.needs_time else -1
        self._totals = Totals()
        self.tree: Tree | None = None
        self._added = 0  # rows that came in other ways than `log.push`
        self._edits = 0  # every other change, in rows
        self._last_read: tuple[int, Steps | None] | None = None

    def add(self, batch: Batch) -> None:
        """Take new rows. Unlabelled ones are not scored, but they move the stream on."""
        batch = self._placed(batch)
        self._added += len(batch)
        self._edits += len(batch)
        if len(batch):
            self._advance(batch)
            self._add(labelled(batch))

    def remove(self, batch: Batch) -> None:
        """Take back rows that were added, unless they have left the view."""
        batch = labelled(self._placed(batch))
        self._edits += len(batch)
        if len(batch):
            self._remove(batch)

    def restate(self, old: Batch, new: Batch) -> None:
        """Replace earlier rows where they stand, without moving the stream or being late."""
        self._edits += len(new)
        self._add(labelled(self._placed(new)))
        self.remove(old)

    @abstractmethod
    def merge(self, other: Self) -> None: ...

    @abstractmethod
    def shrink(self, max_bins: int) -> None:
        """Keep the sketch within fewer bins from now on."""

    @property
    def seen(self) -> int:
        """How many rows have come, including those that have left."""
        return self.log.pushed + self._added

    @property
    def n(self) -> int:
        return sum(self._current_totals().rows)

    @property
    @abstractmethod
    def is_exact(self) -> bool: ...

    def roc_auc(self) -> float:
        value = self.tree.roc_auc() if self.tree else None
        return self._read(lambda source: source.roc_auc()) if value is None else value

    def average_precision(self) -> float:
        value = self.tree.average_precision() if self.tree else None
        return self._read(lambda source: source.average_precision()) if value is None else value

    def confusion(self) -> Confusion:
        return self._current_totals().confusion(self._fading())

    def bins(self) -> Bins:
        return self._sketch().bins(self._current_totals().has_amounts, self._fading())

    def curve(self) -> Curve:
        return Curve(self.bins(), self.settings.prices)

    def reading(self) -> Reading:
        return self._reading(self.roc_auc(), self.average_precision())

    def snapshot(self) -> Snapshot:
        bins = self.bins()
        curve = Curve(bins, self.settings.prices)
        ranked = not math.isnan(bins.roc_auc)
        return Snapshot(
            **vars(self._reading(bins.roc_auc, bins.average_precision)),
            roc_auc_bounds=bins.roc_auc_bounds,
            average_precision_bounds=bins.average_precision_bounds,
            roc_auc_interval=curve.roc_auc_interval(),
            cheapest=curve.cheapest() if len(bins.low) else None,
            recall_at_1pct_fpr=curve.at_fpr(0.01).confusion.recall if ranked else math.nan,
        )

    @abstractmethod
    def _advance(self, batch: Batch) -> None:
        """Move on to the newest of these rows."""

    @abstractmethod
    def _add(self, batch: Batch) -> None: ...

    @abstractmethod
    def _remove(self, batch: Batch) -> None: ...

    @abstractmethod
    def _current_totals(self) -> Totals: ...

    @abstractmethod
    def _sketch(self) -> ScoreSketch:
        """A sketch of every row that is in the view now."""

    @abstractmethod
    def _size(self) -> int:
        """About how many bins the sketch has, at no cost."""

    def _fading(self) -> float:
        """What the stored weights must be multiplied by."""
        return 1.0

    def _placed(self, batch: Batch) -> Batch:
        """The rows that weigh something, with their place in the stream as `row`."""
        if batch.weight is not None and not batch.weight.all():
            batch = batch.take(batch.weight > 0)
        if self.log.timed:
            return replace(batch, row=batch.time)
        if self.settings.recent and batch.row is None:
            return replace(batch, row=np.arange(len(batch)) + (self.log.newest + 1))
        return batch

    def _count(self, source: Ring, start: int) -> None:
        """Add a ring's rows from `start` on to the totals."""
        for rows in ring.pieces(source, start):
            if len(rows) < 64:
                self._totals.add_few(rows)
            else:
                self._totals.add(as_batch(rows), self.settings.threshold)

    def _few(self) -> int:
        """How many rows the tree can follow in the time that NumPy takes to start anew."""
        return self._size() // 16 + 64

    def _read(self, figure: Callable[[Tree | Steps], float | None]) -> float:
        """A figure that the tree could not give, from a new tree or from NumPy."""
        last, now = self._last_read, self.log.pushed + self._edits
        steps = last[1] if last and last[0] == now else None
        declined, self.tree = self.tree is not None, None
        if steps is None:
            sketch = self._sketch()
            if last and not declined and now - last[0] <= self._few():
                tree = self._kernel.Tree(self.log, *sketch.tallies, sketch.max_bins or 2**62)
                if (value := figure(tree)) is not None:
                    self.tree, self._last_read = tree, (now, None)
                    return value
            steps = sketch.steps()
        self._last_read = now, steps
        value = figure(steps)
        return math.nan if value is None else value

    def _follow(self) -> Tree | None:
        """The tree, brought up to date, if there still is one."""
        if self.tree and not self.tree.follow():
            self.tree = None
        return self.tree

    def _forget(self) -> None:
        """Drop what was derived from the sketch, after a change to all of it."""
        self.tree = self._last_read = None

    def _reading(self, roc_auc: float, average_precision: float) -> Reading:
        rows, confusion, prices = (
            self._current_totals().rows,
            self.confusion(),
            self.settings.prices,
        )
        return Reading(
            n=sum(rows),
            positives=sum(rows[2:]),
            roc_auc=roc_auc,
            average_precision=average_precision,
            is_exact=self.is_exact,
            confusion=confusion,
            total_cost=prices.total(confusion),
            mean_cost=prices.mean(confusion),
            savings=prices.savings(confusion),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"settings": self.settings.to_dict(), "seen": self.seen, "late": self.late}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, Settings.from_dict(state["settings"]))
        self._added, self.late = state["seen"], state["late"]
