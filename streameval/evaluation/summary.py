"""Summary: all that the figures of a set of rows depend on, in bounded memory.

It has two parts. The Totals of the confusion matrix give the counts and costs, exactly. The sketch
of the scores gives the curve and the areas. Both can add rows, take rows back, and merge.
"""

import math
import operator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import QuickFigures, Snapshot
from streameval.metrics.bins import Bins
from streameval.metrics.confusion import Confusion, confusion_of
from streameval.metrics.curve import Curve
from streameval.sketch.packed import PackedRows
from streameval.sketch.sketch import ScoreSketch
from streameval.sketch.sums import ONE, exact_sums, rounded_cells
from streameval.state import Form, saved, to_state
from streameval.state.schema import Default, Maybe

Figures = TypeVar("Figures", bound=QuickFigures)

_ZEROS = [0] * 4


class Totals(NamedTuple):
    """Rows, weight and money in each cell of the confusion matrix, in the order tn, fp, fn, tp.

    The sums are exact integers, in the units of sketch/sums.py, so order and removal leave no
    trace. As everywhere, a row with a negative weight takes back the same row with the positive.
    """

    rows: list[int] = _ZEROS
    rows_with_amount: list[int] = _ZEROS
    weight: list[int] = _ZEROS
    money: list[int] = _ZEROS

    @property
    def has_amounts(self) -> bool:
        return self.rows_with_amount == self.rows

    def plus(self, rows: Rows, threshold: float) -> "Totals":
        """Return the totals with these labelled rows added."""
        cell_bytes = 2 * rows.label + rows.flagged(threshold)  # 0 to 3, for tn, fp, fn and tp
        counts = [int(np.count_nonzero(cell_bytes == cell)) for cell in range(4)]
        weight, with_amount, money = [count * ONE for count in counts], _ZEROS, _ZEROS
        if rows.weight is not None or rows.amount is not None:
            cell = cell_bytes.astype(np.intp)
            sign = 1.0 if rows.weight is None else np.copysign(1.0, rows.weight)
            if rows.weight is not None:
                counts, weight = _counts(cell, sign), exact_sums(rows.weight, cell, 4)
            if rows.amount is not None:
                absent = np.isnan(rows.amount)
                amounts = rows.amount if rows.weight is None else rows.amount * rows.weight
                with_amount = _counts(cell, np.where(absent, 0, sign)) if absent.any() else counts
                money = exact_sums(np.where(absent, 0.0, amounts), cell, 4)
        return self.merged(Totals(counts, with_amount, weight, money))

    def plus_packed(self, packed: PackedRows) -> "Totals":
        if not len(packed):
            return self
        return self.plus(Rows.unpacked(packed), math.nan)  # each has its decision

    def merged(self, other: "Totals") -> "Totals":
        pairs = zip(self, other, strict=True)
        return Totals(*(list(map(operator.add, ours, theirs)) for ours, theirs in pairs))

    def scaled(self, factor: float) -> "Totals":
        """Return the totals with each row's weight multiplied by `factor`."""
        numerator, denominator = factor.as_integer_ratio()
        return self._replace(
            weight=[units * numerator // denominator for units in self.weight],
            money=[units * numerator // denominator for units in self.money],
        )

    def confusion(self, factor: float = 1.0) -> Confusion:
        return confusion_of(rounded_cells(*self, factor))


class Interventions(NamedTuple):
    """The rows that were reviewed or blocked, as Totals of the cells of `Rows.interventions`."""

    cells: Totals = Totals()

    @property
    def hidden(self) -> Confusion:
        """The hidden rows, as `fn` if the model lets them through and `tp` if it flags them."""
        return self.cells.confusion()

    @property
    def hidden_weight(self) -> float:
        return self.hidden.fn + self.hidden.tp

    def plus(self, rows: Rows, threshold: float) -> "Interventions":
        counted = rows.interventions(threshold)
        return Interventions(self.cells.plus(counted.labelled(), math.nan)) if counted else self

    def with_reviews(self, confusion: Confusion, factor: float = 1.0) -> Confusion:
        """Return the confusion matrix of the same rows, with those that were reviewed marked."""
        if not any(self.cells.rows[:2]):
            return confusion
        reviewed = Totals(*([0, sums[0], 0, sums[1]] for sums in self.cells)).confusion(factor)
        return Confusion(**confusion.to_dict(), amounts=confusion.amounts, reviewed=reviewed)

    def with_blocks(self, figures: Figures, factor: float = 1.0) -> Figures:
        """Return the figures of the same rows, as far as the blocked ones leave them known."""
        if not (rows := sum(self.cells.rows[2:])):
            return figures
        return figures.beside_blocked(rows, factor * self.hidden_weight)


@saved(
    cells="totals",
    interventions=Default(Interventions, to_state(Interventions())),
    sealed_figures=Maybe(Form(dict, Snapshot.to_dict, Snapshot.from_dict)),
    without=("settings", "fading"),
)
@dataclass(frozen=True, eq=False)
class Summary:
    """The totals and the score sketch of some rows.

    It is immutable: a change gives a new summary, so a snapshot is worked out once, and an
    interrupt cannot leave one half changed. `fading` is what the stored weights must be multiplied
    by.

    A summary that expects no more rows can be *sealed*, to save memory. Its sketch is then shrunk,
    and `sealed_figures` keeps the figures that the full sketch gave. Adding rows breaks the seal.
    """

    settings: Settings
    sketch: ScoreSketch
    totals: Totals = field(default_factory=Totals)
    fading: float = 1.0
    sealed_figures: Snapshot | None = None
    interventions: Interventions = field(default_factory=Interventions)

    @classmethod
    def empty(cls, settings: Settings) -> "Summary":
        return cls(settings, ScoreSketch(settings.max_bins))

    def plus(self, rows: Rows, sketch: ScoreSketch | None = None) -> "Summary":
        """Return the summary with those of these rows added that are labelled or hidden.

        Give the `sketch` that will result, if it has been worked out already.
        """
        threshold = self.settings.threshold
        interventions, rows = self.interventions.plus(rows, threshold), rows.labelled()
        sketch = sketch or self.sketch.plus(rows.label > 0, rows.score, rows.weight, rows.amount)
        totals = self.totals.plus(rows, threshold)
        return Summary(self.settings, sketch, totals, interventions=interventions)

    def merged(
        self, other: "Summary", factor: float = 1.0, sketch: ScoreSketch | None = None
    ) -> "Summary":
        """Return the summary with another's rows added, their weights multiplied by `factor`."""
        totals = self.totals.merged(other.totals.scaled(factor))
        sketch = sketch or self.sketch.merged(other.sketch, factor)
        both = self.interventions.cells.merged(other.interventions.cells.scaled(factor))
        return Summary(self.settings, sketch, totals, interventions=Interventions(both))

    def sealed(self, max_bins: int) -> "Summary":
        """Return the summary with at most `max_bins` bins, but with its figures as they are."""
        return replace(self, sketch=self.sketch.shrunk(max_bins), sealed_figures=self.snapshot)

    def repriced(self) -> Self:
        """Return the summary with any sealed figures at the prices that its settings now have.

        The cheapest point has to come from the shrunk sketch.
        """
        if not (sealed := self.sealed_figures):
            return self
        cheapest = self.curve().cheapest() if sealed.n else None
        return replace(self, sealed_figures=sealed.repriced(self.settings.prices, cheapest))

    def bins(self) -> Bins:
        return self.sketch.bins(self.totals.has_amounts, self.fading)

    def curve(self) -> Curve:
        return Curve(self.bins(), self.settings.threshold_prices)

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.sealed_figures or self._figures(self.bins())

    def _figures(self, bins: Bins) -> Snapshot:
        curve = Curve(bins, self.settings.threshold_prices)
        confusion = self.interventions.with_reviews(self.totals.confusion(self.fading), self.fading)
        prices, rules = self.settings.prices, self.settings.at
        figures = Snapshot.of(self.totals.rows, confusion, prices, curve, rules)
        return self.interventions.with_blocks(figures, self.fading)


def _counts(cell: Any, sign: Any) -> list[int]:
    """Return the rows in each of the four cells, where each row counts as its `sign`."""
    return [int(count) for count in np.bincount(cell, sign, 4)]
