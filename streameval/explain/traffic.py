"""Traffic: how many rows came in each step of the stream, for each value of a dimension.

An explanation scales the mistakes of an earlier span to the traffic of a later one. It must
therefore know how many rows came between any two places (times or row numbers), although most rows
are not kept. The counts are a table with a line for each step and a column for each code:

              code -2   code -1   code 0   code 1
    09:00           0         3      410       95
    10:00           0         1      388      102

Codes from 0 up are the values of a dimension, and negative ones stand for rows without a value of
their own. When the stream outgrows the table, neighbouring lines are joined into longer steps.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import DAY, HOUR, SECOND
from streameval.metrics.numeric import Floats
from streameval.state import saved

Places = NDArray[np.int64]

LEAST_CODE = -2  # the code of a table's first column

# Each divides the next, so that steps can be joined as the stream grows. They serve for rows too.
_SUB_DAY = (*(SECOND * seconds for seconds in (1, 5, 15, 60, 300, 900)), HOUR, 6 * HOUR)
_STEPS = (*(10**power for power in range(6)), *_SUB_DAY, *(DAY << power for power in range(20)))


@saved(first_step="first", without=("most", "retention"))
@dataclass(frozen=True, eq=False)
class Traffic:
    """The weight of the rows by step and by code. It is immutable: a change gives a new one.

    The step is the shortest round one with which `most` lines span the stream, or the `retention`
    if that is shorter. Within a step, rows are taken to have come evenly.
    """

    most: int
    retention: int | None
    step: int = 1
    first: int = 0  # the step of the first line
    extent: tuple[int, ...] = ()  # the least and the greatest place so far
    weights: Floats = field(default_factory=lambda: np.zeros((0, 1)))

    def plus(self, places: Places, codes: NDArray[Any] | None, weight: Floats | None) -> Self:
        """Return the traffic with these rows added. A negative weight takes a row back.

        Without `codes`, all rows count in the first column.
        """
        width = 1 if codes is None else int(codes.max()) - LEAST_CODE + 1
        new = self._stretched((int(places.min()), int(places.max())), width)
        lines, width = places // new.step - new.first, new.weights.shape[1]
        first_line = max(int(lines.min()), 0)
        cells = (lines - first_line) * width + (0 if codes is None else codes - LEAST_CODE)
        if not (retained := cells >= 0).all():
            cells, weight = cells[retained], None if weight is None else weight[retained]
        sums, first_cell = np.bincount(cells, weight), first_line * width
        new.weights.ravel()[first_cell : first_cell + len(sums)] += sums
        return new

    def merged(self, other: Self, codes: NDArray[Any] | None) -> Self:
        """Return the sum of both tables. `codes[c]` is our code for the other's code `c`."""
        if not other.extent:
            return self
        theirs = np.arange(other.weights.shape[1])
        columns = theirs if codes is None else codes[theirs + LEAST_CODE] - LEAST_CODE
        new = self._stretched(other.extent, int(columns.max()) + 1)
        other._add_to(new, columns)
        return new

    def before(self, places: Places) -> Floats:
        """Return the weight that came before each place: a line per place, a column per code."""
        starts = (self.first + np.arange(len(self.weights))) * self.step
        step_starts, step_ends = np.clip(
            [starts, starts + self.step], self.extent[0], self.extent[1] + 1
        )
        lines = (places // self.step - self.first).clip(0, len(starts) - 1)
        share_to_come = 1 - ((places - step_starts[lines]) / (step_ends - step_starts)[lines]).clip(
            0, 1
        )
        return np.asarray(
            self.weights.cumsum(0)[lines] - share_to_come[:, None] * self.weights[lines]
        )

    def _stretched(self, places: tuple[int, ...], width: int) -> Self:
        """Return a copy with room for these places and `width` codes, in longer steps if needed."""
        low, high = min(*self.extent, *places), max(*self.extent, *places)
        oldest = max(low, high - self.retention) if self.retention else low
        step = next(step for step in _STEPS if (high - oldest) // step < self.most)
        shape = high // step - oldest // step + 1, max(width, self.weights.shape[1])
        new = type(self)(
            self.most, self.retention, step, oldest // step, (low, high), np.zeros(shape)
        )
        self._add_to(new, slice(self.weights.shape[1]))
        return new

    def _add_to(self, new: Self, columns: NDArray[Any] | slice) -> None:
        """Add our weights to these columns of `new`, whose step is ours or a multiple of it."""
        lines = (self.first + np.arange(len(self.weights))) * self.step // new.step - new.first
        starts = np.flatnonzero((np.diff(lines, prepend=-1) != 0) & (lines >= 0))
        if len(starts):
            is_same = self.step == new.step
            joined = self.weights[starts[0] :] if is_same else np.add.reduceat(self.weights, starts)
            target = new.weights[lines[starts[0]] : lines[-1] + 1]
            if isinstance(columns, slice):
                target[:, columns] += joined
            else:  # several of their codes may be one of ours
                np.add.at(target.T, columns, joined.T)
