"""Validated columns: the one definition of a valid row."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.columns import as_amounts, as_decisions, as_scores, as_weights
from streameval.evaluation.errors import refuse
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import NO_TIME, Times, as_times
from streameval.metrics.numeric import Floats
from streameval.sketch.rows import LARGEST


@dataclass(frozen=True, eq=False)
class Batch:
    """Valid rows, as columns that may share memory with the caller's.

    A column is None if no row has it. Otherwise a row without a value holds -1 as its label or
    decision, NaN as its amount, and NO_TIME as its time. `row` is the place in the stream.
    """

    score: Floats
    label: NDArray[np.int8]
    weight: Floats | None = None
    amount: Floats | None = None
    time: Times | None = None
    decision: NDArray[np.int8] | None = None
    row: NDArray[np.int64] | None = None

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: NDArray[Any] | slice) -> "Batch":
        columns: dict[str, Any] = vars(self)
        return Batch(**{name: c[rows] for name, c in columns.items() if c is not None})

    def flagged(self, threshold: float) -> NDArray[np.bool_]:
        """Each row's logged decision or, without one, whether its score reaches the threshold."""
        reached = self.score >= threshold
        if self.decision is None:
            return reached
        return np.where(self.decision < 0, reached, self.decision > 0)


def read_batch(
    settings: Settings,
    rule: LabelRule,
    y_true: Any,
    score: Any,
    weight: Any = None,
    amount: Any = None,
    time: Any = None,
    decision: Any = None,
    *,
    timezone: str | tzinfo = "UTC",
    allow_unlabelled: bool = False,
) -> tuple[Batch, LabelRule]:
    """Check raw columns. Keep the returned rule once the rows have been accepted."""
    scores = as_scores(score)
    if y_true is None and allow_unlabelled:
        labels = np.full(len(scores), -1, np.int8)
    else:
        labels, rule = rule.read(y_true, allow_unlabelled)
    batch = Batch(
        scores,
        labels,
        None if weight is None else as_weights(weight),
        None if amount is None else as_amounts(amount),
        None if time is None else as_times(time, timezone),
        None if decision is None else as_decisions(decision),
    )
    for name, column in vars(batch).items():
        if column is not None and len(column) != len(scores):
            raise ValueError(
                f"{name} has {len(column):,} rows but score has {len(scores):,}; "
                "columns must be of equal length"
            )
    _check_amounts(batch, settings)
    if settings.needs_time:
        absent = None if batch.time is None else batch.time == NO_TIME
        _refuse_missing(batch, "time", absent, f"a window or half-life of {settings.recent} needs")
    return batch, rule


def _check_amounts(batch: Batch, settings: Settings) -> None:
    if settings.prices.needs_amount:
        absent = None if batch.amount is None else np.isnan(batch.amount)
        _refuse_missing(batch, "amount", absent, "the prices need")
    if batch.amount is not None:
        with np.errstate(over="ignore"):
            size = np.abs(batch.amount if batch.weight is None else batch.amount * batch.weight)
        problem = f"times its weight is beyond {LARGEST:g}; scale the amounts down"
        refuse(size > LARGEST, "amount", batch.amount, problem)


def _refuse_missing(batch: Batch, name: str, absent: NDArray[np.bool_] | None, who: str) -> None:
    if absent is None:
        absent = np.ones(len(batch), bool)
    nothing = np.broadcast_to(np.array(None), len(batch))
    refuse(absent, name, nothing, f"is missing, but {who} one for every row; pass {name}=")
