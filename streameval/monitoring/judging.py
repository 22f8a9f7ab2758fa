"""Judging: the part of a monitor that keeps its triangle and its judge."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME, Times, midnight
from streameval.judging.alarm import FOR_EVER
from streameval.judging.judge import Hearing, Judge, Terms
from streameval.judging.reading import Reading
from streameval.judging.standing import NewestWindow, newest_windows
from streameval.judging.triangle import Triangle
from streameval.monitoring.settings import MonitorSettings

_MOST_WAITING = 2**17  # rows; enough to spread the fixed cost of a change to the triangle
_ROWS_PER_CALL = 64  # the room that a call takes while it waits, beyond that of its rows


class Heard(NamedTuple):
    """What a hearing found: the champion's newest windows, and the status of each kind of alarm.

    It holds while the judge, the terms and the ends of the newest `checks` stay the same.
    """

    judge: Judge | None = None
    terms: Terms | None = None
    checks: Sequence[int] = ()
    windows: Sequence[NewestWindow] = ()
    status: Mapping[str, str] = {}


class _Counted(NamedTuple):
    """A triangle, and the rows that it has yet to be given, with the room that they take."""

    triangle: Triangle
    waiting: list[Rows]
    size: int = 0


class Judging:
    """A monitor's triangle and judge. Work is put off until rows have gathered or someone asks."""

    def __init__(self, settings: MonitorSettings) -> None:
        self.judge, self._threshold = Judge(), settings.threshold
        self._counted = _Counted(Triangle(midnight(settings.timezone), settings.maturity), [])
        self._heard = Heard()

    @property
    def triangle(self) -> Triangle:
        """The triangle, with every row counted. An interrupted read loses nothing."""
        triangle, waiting, _ = self._counted
        if waiting:
            triangle = triangle.plus(Rows.join(waiting), self._threshold)
            self._counted = _Counted(triangle, [])
        return triangle

    @triangle.setter
    def triangle(self, triangle: Triangle) -> None:
        self._counted = _Counted(triangle, [])

    def add(self, rows: Rows, places: Times) -> None:
        """Count new rows, which are at these places."""
        self._count(rows, places)
        if places.min() < max(self._heard.checks, default=NO_TIME):
            self._heard = Heard()

    def restate(self, old: Rows, new: Rows, places: Times) -> None:
        """Replace rows whose labels have changed. Nothing was known of a label before its time."""
        for rows in (old.undoing(), new):
            known = places if rows.time is None else np.maximum(rows.column("label_time"), places)
            self._count(rows, known[rows.label >= 0])

    def hear(self, reading: Reading, terms: Terms) -> tuple[Hearing, Heard]:
        """Return the hearing of a reading. It judges again only if a check is new or changed."""
        hearing, triangle = Hearing(self.judge, reading, terms), reading.triangle
        checks = [
            reading.judged_until(scale, needs_labels)
            for scale in (triangle.scales() if triangle.extent else ())
            for needs_labels in (False, True)
        ]
        if self._heard[:3] != (self.judge, terms, checks):
            self.judge = hearing.rejudge()
            self._heard = Heard(
                self.judge, terms, checks, newest_windows(hearing), hearing.status()
            )
        return hearing, self._heard

    def judge_anew(self) -> None:
        """Have the whole stream judged again, as far as the triangle still has it."""
        self.judge, self._heard = self.judge.touched(NO_TIME), Heard()

    def widen(self, places: Sequence[int]) -> None:
        """Move each dimension to its new place."""
        self.triangle = self.triangle.widened(places)

    def merge(self, other: Self, rows: int, codes: Sequence[NDArray[np.int16]]) -> None:
        """Take the other's rows as coming after our `rows`, given our code at each of its own."""
        triangle = self.triangle.merged(other.triangle, rows, codes)
        # If only one side has times, the other side's rows have no place, and nor have its alarms.
        ours, theirs = (
            side.judge if side.triangle.is_timed == triangle.is_timed else Judge()
            for side in (self, other)
        )
        self.judge = ours.merged(theirs, 0 if triangle.is_timed else rows, rows, codes)
        self.triangle, self._heard = triangle, Heard()

    def _count(self, rows: Rows, changed_places: Times) -> None:
        triangle, waiting, size = self._counted
        waiting.append(Rows.join([replace(rows, key=None)]))  # a copy of the caller's columns
        self._counted = _Counted(triangle, waiting, size + len(rows) + _ROWS_PER_CALL)
        first = changed_places.min(initial=FOR_EVER, where=changed_places != NO_TIME)
        self.judge = self.judge.touched(int(first))
        if self._counted.size >= _MOST_WAITING:
            self._counted = _Counted(self.triangle, [])
