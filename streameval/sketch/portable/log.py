"""The ring of rows, and the entry of one plainly valid row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streameval.sketch.rows import (
    FIRST_TIME,
    LARGEST,
    LAST_TIME,
    MOST_DOUBLINGS,
    PLAIN_NUMBERS,
    ROW,
    Rows,
)


def _plain(value: Any) -> float:
    """A plain number as a float, and anything else as NaN."""
    try:
        return (
            float(value) if isinstance(value, float) or type(value) in PLAIN_NUMBERS else math.nan
        )
    except OverflowError:
        return math.nan


class Log:
    clock: Callable[[Any], int]

    def __init__(self) -> None:
        self.rows: Rows = np.empty(0, ROW)
        self.start = self.stop = self.room = self.floor = self.pushed = 0
        self.newest = self.window = self.half_life = self.origin = 0
        self.classes: dict[Any, int] = {}
        self.threshold = 0.0
        self.needs_amount = self.timed = False

    def push(
        self, y_true: Any, score: Any, weight: Any, amount: Any, time: Any, decision: Any, /
    ) -> bool:
        try:
            label = self.classes.get(y_true)
        except TypeError:
            return False
        score, weight, money = _plain(score), _plain(weight), _plain(amount)
        flagged = score >= self.threshold if decision is None else _plain(decision)
        if label is None or not (math.isfinite(score) and 0 < weight <= LARGEST):
            return False
        if (amount is not None or self.needs_amount) and not abs(money * weight) <= LARGEST:
            return False
        place = self._place(time)
        if flagged not in (0, 1) or place is None:
            return False
        if self.half_life:
            doublings, rest = divmod(place - self.origin, self.half_life)
            if not 0 <= doublings < MOST_DOUBLINGS:
                return False
            weight = math.ldexp(weight * math.exp2(rest / self.half_life), doublings)
        return self._write((place, score, weight, money, 2 * label + int(flagged)))

    def _place(self, time: Any) -> int | None:
        """The row's place, or None if its time is not valid or a window finds it out of order."""
        if time is not None or self.timed:
            time = self.clock(time)
            if not FIRST_TIME <= time <= LAST_TIME:
                return None
        if not self.timed:
            return self.newest + 1
        return None if self.window and time < self.newest else int(time)

    def _write(self, row: tuple[int, float, float, float, int]) -> bool:
        start, size = self.start, len(self.rows)
        edge = row[0] - self.window
        while self.window and start < self.stop and self.rows.item(start % size)[0] <= edge:
            start += 1
        if self.stop - start >= self.room:
            return False
        self.rows[self.stop % size] = row
        self.start, self.stop, self.pushed = start, self.stop + 1, self.pushed + 1
        self.newest = max(self.newest, row[0])
        return True
