"""Every row of a stream, each weighing half as much for every half-life of its age."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.views.whole import Whole
from streameval.sketch.packed import MOST_DOUBLINGS
from streameval.state import State

# A row whose weight has faded below this leaves the sketch.
_FADED_OUT = 1e-280


class Faded(Whole):
    """A view of all rows in which the old ones fade.

    Rather than shrink every old weight, it grows each new one, from 1 at `log.origin`.
    Before they could overflow, the origin moves on by whole half-lives, which scales all weights
    by a power of two and so rounds nothing.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert settings.half_life
        self.log.half_life = settings.half_life.length
        self.log.origin = self._whole_half_lives(self.log.newest)

    def merge(self, other: Self) -> None:
        """Add the other's rows: interleaved if fading is by time, and otherwise after ours."""
        if other is self:
            other = type(self)(self.settings)
            other.restored(self.to_state())
        shift = 0 if self.log.timed else self.log.newest + 1
        self._move_to(other.log.newest + shift)
        self._merge(other, self._growth(other.log.origin + shift))
        self._scores = self._scores.scaled(1.0, _FADED_OUT)

    def to_state(self) -> State:
        return super().to_state() | {"origin": self.log.origin}

    def restored(self, state: State) -> Self:
        super().restored(state)
        self.log.origin = state["origin"]
        return self

    def _advance(self, rows: Rows) -> None:
        assert rows.row is not None
        self._move_to(int(rows.row.max()))

    def _add(self, rows: Rows) -> None:
        assert rows.row is not None
        doublings, rest = np.divmod(rows.row - self.log.origin, self.log.half_life)
        weight = np.exp2(rest / self.log.half_life) * (1 if rows.weight is None else rows.weight)
        rows = replace(rows, weight=np.ldexp(weight, doublings.clip(-4096).astype(np.int32)))
        assert rows.weight is not None
        gone = np.abs(rows.weight) < _FADED_OUT
        if gone.any():
            self._totals = self._totals.plus(rows.take(gone), self.settings.threshold)
            self._forget()
            rows = rows.take(~gone)
        super()._add(rows)

    def _fading(self) -> float:
        return 1 / self._growth(self.log.newest)

    def _growth(self, place: int) -> float:
        """Return the factor by which the stored weight of a row at this place is grown."""
        return math.exp2((place - self.log.origin) / self.log.half_life)

    def _whole_half_lives(self, place: int) -> int:
        """Return a place rounded down to a whole number of half-lives."""
        return place - place % self.log.half_life

    def _move_to(self, place: int) -> None:
        """Make this place the newest if it is, and move the origin before weights overflow."""
        log = self.log
        log.newest = max(log.newest, place)
        if log.newest - log.origin >= MOST_DOUBLINGS * log.half_life:
            origin = self._whole_half_lives(log.newest)
            factor = math.ldexp(1.0, max((log.origin - origin) // log.half_life, -4096))
            self._scores = self._sketch().scaled(factor, _FADED_OUT)
            self._totals = self._totals.scaled(factor)
            self._forget()
            log.origin = origin
