"""Valid predictions, with the columns that a Monitor needs beyond a Batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.batch import Batch
from streameval.evaluation.times import NO_TIME, Times
from streameval.metrics.numeric import Floats
from streameval.monitoring.ids import Hashes, Index

NO_SEGMENT, OTHER_SEGMENT = -1, -2

# What a row holds in a column for which it has no value.
ABSENT: dict[str, Any] = {
    "time": np.int64(NO_TIME),
    "weight": np.float64(1),
    "amount": np.float64("nan"),
    "decision": np.int8(-1),
    "segment": np.int16(NO_SEGMENT),
    "entity": np.int64(-1),
    "label_time": np.int64(NO_TIME),
}


@dataclass(frozen=True, eq=False)
class Rows:
    """Columns of equal length. An optional one is None, or holds its ABSENT value where empty."""

    score: Floats  # a column for each model, the champion's first
    label: NDArray[np.int8]
    row: NDArray[np.int64]
    time: Times | None = None
    weight: Floats | None = None
    amount: Floats | None = None
    decision: NDArray[np.int8] | None = None
    segment: NDArray[np.int16] | None = None
    entity: NDArray[np.int64] | None = None
    label_time: Times | None = None  # of a positive: when it was first called one
    key: Hashes | None = None  # of its id

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: NDArray[Any] | slice) -> "Rows":
        columns: dict[str, Any] = vars(self)
        return Rows(**{name: c[rows] for name, c in columns.items() if c is not None})

    def column(self, name: str) -> NDArray[Any]:
        """An optional column, filled in if it is None."""
        column: NDArray[Any] | None = getattr(self, name)
        return np.full(len(self), ABSENT[name]) if column is None else column

    def batch(self, model: int = 0) -> Batch:
        """One model's rows. Logged decisions were the champion's, so only it has them."""
        score = np.ascontiguousarray(self.score[:, model])
        decision = None if model else self.decision
        return Batch(score, self.label, self.weight, self.amount, self.time, decision, self.row)

    @staticmethod
    def join(parts: "Sequence[Rows]") -> "Rows":
        """A copy of the parts, end to end and without their keys."""
        columns = {
            name: np.concatenate([part.column(name) for part in parts])
            for name in ("score", "label", "row", *ABSENT)
            if any(getattr(part, name) is not None for part in parts)
        }
        return Rows(**columns)


def split(codes: NDArray[Any]) -> Iterator[tuple[int, Index | slice]]:
    """Each distinct code with its rows, which are a slice if the codes are in order."""
    if not len(codes):
        return
    order = None
    if (codes[1:] < codes[:-1]).any():
        small = codes.max() < 2**15  # NumPy sorts these in linear time
        order = np.argsort(codes.astype(np.int16) if small else codes, kind="stable")
        codes = codes[order]
    starts = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist()]
    for start, end in zip(starts, [*starts[1:], len(codes)], strict=True):
        yield int(codes[start]), slice(start, end) if order is None else order[start:end]
