"""When each label of a test-then-train run becomes known.

Rows wait in a heap by the time at which their label is due, and ties leave in the order they came.
A delay is fixed, or is read from each row by a feature's name or a function.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Generic, TypeVar

import numpy as np

from streameval.errors import InputError, show
from streameval.evaluation.columns import number_or_nan
from streameval.evaluation.times import SECOND, as_duration
from streameval.online.models import Features, read_field

Delay = float | str | timedelta | Callable[[Features, Any], Any]
Row = TypeVar("Row")


class Schedule(Generic[Row]):
    """The rows whose labels are not due yet, on a clock of microseconds if `timed`, else rows."""

    def __init__(self, delay: Delay | None, timed: bool) -> None:
        self._delay, self._timed = delay, timed
        self._waiting: list[tuple[float, int, Row]] = []
        self._held = 0
        self._latest_released = -math.inf
        self._fixed = None if callable(delay) or _names_feature(delay) else self._length(delay or 0)

    def __len__(self) -> int:
        return len(self._waiting)

    def wait(self, x: Features, y: Any) -> float:
        """Return how long a row's label takes, on the schedule's clock."""
        if self._fixed is not None:
            return self._fixed
        if callable(self._delay):
            return self._length(self._delay(x, y))
        return self._length(read_field(str(self._delay), x, "delay"))

    def hold(self, row: Row, due: float) -> None:
        heapq.heappush(self._waiting, (due, self._held, row))
        self._held += 1

    def release(self, now: float) -> Iterator[Row]:
        """Yield the rows whose labels are due by `now`, in the order in which they fall due."""
        if now < self._latest_released:
            raise InputError(
                "its time is before that of a label which the model has already learned; "
                "sort the rows by time"
            )
        while self._waiting and self._waiting[0][0] <= now:
            self._latest_released, _, row = heapq.heappop(self._waiting)
            yield row

    def _length(self, delay: Any) -> float:
        """Return a delay on the schedule's clock. With times, a bare number is seconds."""
        if isinstance(delay, str | timedelta | np.timedelta64):
            length = as_duration(delay, "delay", allow_zero=True)
            if not self._timed:
                raise InputError(f"the delay {show(delay)} is a duration, so pass time= as well")
            return length
        number = number_or_nan(delay)
        if not 0 <= number < 1e18:
            raise InputError(f"delay {show(delay)} is neither a duration nor a number of 0 or more")
        return round(number * SECOND) if self._timed else number


def _names_feature(delay: object) -> bool:
    """Return whether a delay is a feature's name: text that does not start like a duration."""
    return isinstance(delay, str) and delay.lstrip()[:1] not in "0123456789+-."
