"""Exact sums for the four cells of the confusion matrix."""

import math
from typing import Any

import numpy as np

from streameval.evaluation.batch import Batch
from streameval.metrics.confusion import Confusion
from streameval.sketch.rows import Rows
from streameval.sketch.sums import ONE, exact_sums, to_units

# In the order of a row's `cell`, which is 2 * positive + flagged.
_BY_CELL = ("tn", "fp", "fn", "tp")


class Totals:
    """Rows, weight and money by cell. The sums are integers, so order and removal leave no trace.

    As everywhere, a row with a negative weight takes back the same row with the positive weight.
    """

    def __init__(self) -> None:
        self.rows = [0] * 4
        self.rows_with_amount = [0] * 4
        self.weight = [0] * 4
        self.money = [0] * 4

    @property
    def has_amounts(self) -> bool:
        return self.rows_with_amount == self.rows

    def add(self, batch: Batch, threshold: float) -> None:
        small = 2 * batch.label + batch.flagged(threshold)
        rows = [int(np.count_nonzero(small == cell)) for cell in range(4)]
        weight, with_amount, money = [count * ONE for count in rows], [0] * 4, [0] * 4
        if batch.weight is None and batch.amount is None:
            self._add(rows, with_amount, weight, money)
            return
        cell = small.astype(np.intp)
        sign = 1.0 if batch.weight is None else np.copysign(1.0, batch.weight)
        if batch.weight is not None:
            rows, weight = _counts(cell, sign), exact_sums(batch.weight, cell, 4)
        if batch.amount is not None:
            absent = np.isnan(batch.amount)
            amounts = batch.amount if batch.weight is None else batch.amount * batch.weight
            with_amount = _counts(cell, sign * ~absent) if absent.any() else rows
            money = exact_sums(np.where(absent, 0.0, amounts), cell, 4)
        self._add(rows, with_amount, weight, money)

    def add_few(self, rows: Rows) -> None:
        """The same as `add`, for so few rows that a loop is quicker."""
        for _, _, weight, amount, cell in rows.tolist():
            count = int(math.copysign(1, weight))
            self.rows[cell] += count
            self.weight[cell] += to_units(weight)
            if not math.isnan(amount):
                self.rows_with_amount[cell] += count
                self.money[cell] += to_units(weight * amount)

    def merge(self, other: "Totals", factor: float = 1.0) -> None:
        weight, money = _scaled(other.weight, factor), _scaled(other.money, factor)
        self._add(other.rows, other.rows_with_amount, weight, money)

    def scale(self, factor: float) -> None:
        self.weight, self.money = _scaled(self.weight, factor), _scaled(self.money, factor)

    def confusion(self, factor: float = 1.0) -> Confusion:
        """The sums, each rounded once, times `factor`."""

        def floats(sums: list[int]) -> list[float]:
            return [s / ONE * factor if n else 0.0 for s, n in zip(sums, self.rows, strict=True)]

        tn, fp, fn, tp = (max(weight, 0.0) for weight in floats(self.weight))
        amounts = dict(zip(_BY_CELL, floats(self.money), strict=True)) if self.has_amounts else None
        return Confusion(tp=tp, fp=fp, fn=fn, tn=tn, amounts=amounts)

    def _add(self, *changes: list[int]) -> None:
        sums = self.rows, self.rows_with_amount, self.weight, self.money
        for ours, theirs in zip(sums, changes, strict=True):
            ours[:] = [a + b for a, b in zip(ours, theirs, strict=True)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: list(sums) for name, sums in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Totals.__init__(self)
        self._add(*(state[name] for name in vars(self)))


def _counts(cell: Any, sign: Any) -> list[int]:
    return [int(count) for count in np.bincount(cell, sign, 4)]


def _scaled(sums: list[int], factor: float) -> list[int]:
    numerator, denominator = factor.as_integer_ratio()
    return [value * numerator // denominator for value in sums]
