"""What every view shares: taking in rows, and choosing the quickest way to each figure.

A view works with three objects of the kernel, which sketch/interface.py describes. The *log* takes
single rows and records each change. The *tree* and the *matrix* follow those changes, to keep the
areas and the confusion matrix up to date. Either may *decline* a read by returning None, and the
view then builds a new one or falls back on NumPy.

A row's *place* is its time if the window or the half-life is a duration, and otherwise its number.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np

from streameval.evaluation.figures import Basis
from streameval.evaluation.rows import Rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import QuickFigures, Snapshot
from streameval.evaluation.summary import Interventions, Summary, Totals
from streameval.evaluation.times import microseconds
from streameval.metrics.areas import Steps
from streameval.metrics.confusion import Confusion, confusion_of
from streameval.metrics.cost import prices_by_cell
from streameval.metrics.curve import Curve
from streameval.metrics.point import OperatingPoint
from streameval.sketch.interface import Matrix, Point, Tree
from streameval.sketch.kernel import kernel
from streameval.sketch.packed import FIRST_TIME, ROW
from streameval.sketch.sketch import ScoreSketch
from streameval.state import State, saved_by_hand, schema_of
from streameval.state.schema import Default, Maybe, conform

T = TypeVar("T")


# A place is a row's number or, where the window or half-life is a duration, its time. Each kind of
# view saves only those of the last three fields that it has.
@saved_by_hand(
    {
        "rows_seen": int,
        "rows_late": int,
        "newest_place": int,
        "origin": Default(int, 0),  # the place at which a fading weight is stored as it is
        "summary": Default(Maybe(Summary), None),
        "window_rows": Default(Maybe({name: ROW[name] for name in ROW.names or ()}), None),
        "interventions": Default(Maybe(dict), None),  # a view of the same kind
    }
)
class View(ABC):
    """The rows of a stream that count, and their figures.

    Single rows enter through `log.push`, and nothing is computed until it is read. A read after
    many changes is answered by NumPy. Reads that follow each other closely build the kernel's
    tree, which then answers until it declines. So does the kernel's matrix, for counts and costs.

    A read may bring the sketch up to date. It works out the new value first, and stores it together
    with how far it has got in one statement, so an interrupt loses nothing.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._kernel = kernel()
        self.log = self._kernel.Log()
        self.log.threshold = settings.threshold
        self.log.needs_amount = settings.prices.needs_amount
        self.log.clock = microseconds
        self.log.timed = bool(settings.recent and settings.recent.timed)
        self.log.newest = FIRST_TIME - 1 if self.log.timed else -1
        self.matrix: Matrix | None = None
        self.tree: Tree | None = None
        self._added = 0  # rows that came in other ways than `log.push`
        self._edits = 0  # every other change, in rows
        self._last_read: tuple[int, Steps | None] | None = None
        self._last_snapshot: tuple[int, Snapshot] | None = None
        self._interventions: View | None = None  # of a monitor's reviewed and blocked rows

    def add(self, rows: Rows) -> None:
        """Take new rows. Unlabelled ones are not scored, but they move the stream on."""
        if self._has_interventions(rows):
            assert self._interventions
            self._interventions.add(self._as_interventions(rows))
        rows = self._placed(rows)
        self._added += len(rows)
        self._edits += len(rows)
        if len(rows):
            self._advance(rows)
            self._add(rows.labelled())

    def remove(self, rows: Rows) -> None:
        """Take back rows that were added, unless they have left the view."""
        rows = self._placed(rows).labelled()
        self._edits += len(rows)
        if len(rows):
            self._remove(rows)

    def restate(self, old: Rows, new: Rows) -> None:
        """Replace earlier rows where they stand, without moving the stream or being late."""
        if self._has_interventions(old) or self._has_interventions(new):
            assert self._interventions
            self._interventions.restate(self._as_interventions(old), self._as_interventions(new))
        self._edits += len(new)
        self._add(self._placed(new).labelled())
        self.remove(old)

    def check_mergeable(self, other: Self) -> None:
        self.settings.check_mergeable(other.settings)

    def merge(self, other: Self) -> None:
        """Add the rows of a view that has passed `check_mergeable`."""
        raise NotImplementedError

    @property
    def seen(self) -> int:
        """How many rows have come, including those that have left."""
        return self.log.pushed + self._added

    @property
    def late(self) -> int:
        return self.log.late

    @property
    def n(self) -> int:
        return sum(self._from_matrix(lambda matrix: matrix.rows()))

    @property
    @abstractmethod
    def is_exact(self) -> bool: ...

    def roc_auc(self) -> float:
        value = self.tree.roc_auc() if self.tree else None
        return self._read(lambda source: source.roc_auc()) if value is None else value

    def average_precision(self, stepwise: bool = False) -> float:
        """Return AP. If `stepwise`, its last digits do not depend on how rows were batched."""
        value = self.tree.average_precision(stepwise) if self.tree else None
        # The first read of a new tree takes linear time in any case.
        return self._read(_stepwise_average_precision) if value is None else value

    def confusion(self) -> Confusion:
        cells = self.matrix and self.matrix.cells()
        return confusion_of(cells or self._from_matrix(lambda matrix: matrix.cells()))

    def total_cost(self) -> float:
        return self._from_matrix(lambda matrix: matrix.total_cost())

    def point(self, rule: str, *value: float) -> OperatingPoint:
        """Return what the Curve method called `rule` gives, but from the tree where that can be.

        Only a *detailed* tree, which is built with a matrix, knows operating points.
        """
        found: Point | None = None
        if self._kernel.HAS_DETAILS:
            found = getattr(self.tree, rule)(*value) if self.tree else None
            if not found:
                self.tree = None
                self.tree = self._new_tree(self._sketch(), self._new_matrix())
                found = getattr(self.tree, rule)(*value)
        if found:
            return OperatingPoint(found[0], confusion_of(found[1]), found[2], found[3])
        return getattr(self.curve(), rule)(*value)  # type: ignore[no-any-return]

    def curve(self) -> Curve:
        return self.summary().curve()

    def summary(self) -> Summary:
        parts = self._sketch(), self._current_totals(), self._fading()
        return Summary(self.settings, *parts, interventions=self._current_interventions())

    def quick_figures(self) -> QuickFigures:
        """Return the cheap figures. A trace keeps them, so batching must not show in them."""
        areas = self.roc_auc(), self.average_precision(stepwise=True), self.is_exact
        rows = self._from_matrix(lambda matrix: matrix.rows())
        confusion, prices = self.confusion(), self.settings.prices
        if not self._interventions:
            return QuickFigures.from_basis(Basis(rows, confusion, prices, *areas))
        interventions, fading = self._current_interventions(), self._fading()
        basis = Basis(rows, interventions.with_reviews(confusion, fading), prices, *areas)
        return interventions.with_blocks(QuickFigures.from_basis(basis), fading)

    def snapshot(self) -> Snapshot:
        now = self._version
        if self._last_snapshot is None or self._last_snapshot[0] != now:
            self._last_snapshot = now, self.summary().snapshot
        return self._last_snapshot[1]

    def to_state(self) -> State:
        state = {"rows_seen": self.seen, "rows_late": self.late, "newest_place": self.log.newest}
        return state | {"interventions": self._interventions and self._interventions.to_state()}

    def restored(self, state: State) -> Self:
        """Become, from empty, the view that gave this state."""
        self._added, self.log.late = state["rows_seen"], state["rows_late"]
        self.log.newest = state["newest_place"]
        if inner := state["interventions"]:
            self._interventions = type(self)(self.settings).restored(
                conform(inner, schema_of(View))
            )
        return self

    @abstractmethod
    def _advance(self, rows: Rows) -> None:
        """Move on to the newest of these rows."""

    @abstractmethod
    def _add(self, rows: Rows) -> None: ...

    @abstractmethod
    def _remove(self, rows: Rows) -> None: ...

    @abstractmethod
    def _current_totals(self) -> Totals: ...

    @abstractmethod
    def _sketch(self) -> ScoreSketch:
        """Return a sketch of every row that is in the view now."""

    @abstractmethod
    def _size(self) -> int:
        """Return about how many bins the sketch has, without building it."""

    @property
    def _version(self) -> int:
        """A count of the changes so far."""
        return self.log.pushed + self.log.reverted + self._edits

    def _fading(self) -> float:
        """Return what the stored weights must be multiplied by."""
        return 1.0

    def _has_interventions(self, rows: Rows) -> bool:
        """Return whether reviewed or blocked rows have come, and make their view with the first."""
        if not self._interventions and rows.interventions(self.settings.threshold):
            self._interventions = type(self)(self.settings)
            newest = np.array([self.log.newest])
            self._interventions._advance(Rows(np.zeros(1), np.full(1, -1, np.int8), row=newest))
        return self._interventions is not None

    def _as_interventions(self, rows: Rows) -> Rows:
        """Return the rows for that view. The others have no label there, but move it on."""
        others = replace(rows, label=np.full(len(rows), -1, np.int8), decision=None)
        return rows.interventions(self.settings.threshold) or others

    def _current_interventions(self) -> Interventions:
        if not (view := self._interventions):
            return Interventions()
        return Interventions(view._current_totals().scaled(view._fading() / self._fading()))

    def _placed(self, rows: Rows) -> Rows:
        """Return the rows whose weight is not 0, with their place in the stream as `row`."""
        if rows.weight is not None and not rows.weight.all():
            rows = rows.take(rows.weight > 0)
        if self.log.timed:
            return replace(rows, row=rows.time)
        if self.settings.recent and rows.row is None:
            return replace(rows, row=np.arange(len(rows)) + (self.log.newest + 1))
        return rows

    def _few(self) -> int:
        """Return how many rows the tree can follow in the time that NumPy takes to start anew."""
        return self._size() // 16 + 64

    def _read(self, figure: Callable[[Tree | Steps], float | None]) -> float:
        """Return an area that the tree could not give, from a new tree or from NumPy.

        A tree is built only if few rows have changed since the last read, which suggests that more
        such reads will come, and if the last tree did not just decline.
        """
        last, now = self._last_read, self._version
        steps = last[1] if last and last[0] == now else None
        declined, self.tree = self.tree is not None, None
        if steps is None:
            sketch = self._sketch()
            if last and not declined and now - last[0] <= self._few():
                tree = self._new_tree(sketch)
                if (value := figure(tree)) is not None:
                    self.tree, self._last_read = tree, (now, None)
                    return value
            steps = sketch.steps()
        self._last_read = now, steps
        value = figure(steps)
        return math.nan if value is None else value

    def _from_matrix(self, figure: Callable[[Matrix], T | None]) -> T:
        """Return a figure from the matrix, which is built anew if it is absent or declines."""
        value = figure(self.matrix) if self.matrix else None
        if value is None:
            self.matrix = self._new_matrix()
            value = figure(self.matrix)
        assert value is not None
        return value

    def _new_matrix(self) -> Matrix:
        prices = prices_by_cell(self.settings.prices)
        return self._kernel.Matrix(self.log, self._current_totals(), prices)

    def _new_tree(self, sketch: ScoreSketch, matrix: Matrix | None = None) -> Tree:
        return self._kernel.Tree(self.log, *sketch.tallies, sketch.max_bins or 2**62, matrix)

    def _follow(self) -> Tree | None:
        """Bring the tree up to date and return it, or return None if it cannot follow."""
        if self.tree and not self.tree.follow():
            self.tree = None
        return self.tree

    def _forget(self) -> None:
        """Drop what was derived from the rows, after a change that the log does not show."""
        self.tree = self.matrix = self._last_read = self._last_snapshot = None


def _stepwise_average_precision(source: Tree | Steps) -> float | None:
    if isinstance(source, Steps):
        return source.average_precision()
    return source.average_precision(True)
