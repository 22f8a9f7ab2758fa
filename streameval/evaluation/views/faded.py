"""Every row of a stream, each weighing half as much for every half-life of its age."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from streameval.evaluation.batch import Batch
from streameval.evaluation.settings import Settings
from streameval.evaluation.views.whole import Whole
from streameval.sketch.rows import MOST_DOUBLINGS

# A row whose weight has faded below this leaves the sketch.
_FADED_OUT = 1e-280


class Faded(Whole):
    """Rather than shrink every old weight, it grows each new one, from 1 at `log.origin`.

    Before they could overflow, the origin moves on by whole half-lives, which scales all weights
    by a power of two and so rounds nothing.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert settings.half_life
        self.log.half_life = settings.half_life.length
        self.log.origin = self._whole_half_lives(self.log.newest)

    def merge(self, other: Self) -> None:
        """By time, the two streams are interleaved. By rows, the other comes after this one."""
        self.settings.check_same(other.settings)
        other = copy.deepcopy(other) if other is self else other
        shift = 0 if self.log.timed else self.log.newest + 1
        self._move_to(other.log.newest + shift)
        self._merge(other, self._growth(other.log.origin + shift))
        self._scores.scale(1.0, _FADED_OUT)

    def _advance(self, batch: Batch) -> None:
        assert batch.row is not None
        self._move_to(int(batch.row.max()))

    def _add(self, batch: Batch) -> None:
        assert batch.row is not None
        doublings, rest = np.divmod(batch.row - self.log.origin, self.log.half_life)
        weight = np.exp2(rest / self.log.half_life) * (1 if batch.weight is None else batch.weight)
        batch = replace(batch, weight=np.ldexp(weight, doublings.clip(-4096).astype(np.int32)))
        assert batch.weight is not None
        gone = np.abs(batch.weight) < _FADED_OUT
        if gone.any():
            self._totals.add(batch.take(gone), self.settings.threshold)
            batch = batch.take(~gone)
        super()._add(batch)

    def _fading(self) -> float:
        return 1 / self._growth(self.log.newest)

    def _growth(self, place: int) -> float:
        return math.exp2((place - self.log.origin) / self.log.half_life)

    def _whole_half_lives(self, place: int) -> int:
        return place - place % self.log.half_life

    def _move_to(self, place: int) -> None:
        log = self.log
        log.newest = max(log.newest, place)
        if log.newest - log.origin >= MOST_DOUBLINGS * log.half_life:
            origin = self._whole_half_lives(log.newest)
            factor = math.ldexp(1.0, max((log.origin - origin) // log.half_life, -4096))
            self._sketch().scale(factor, _FADED_OUT)
            self._totals.scale(factor)
            self._forget()
            log.origin = origin

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"newest": self.log.newest, "origin": self.log.origin}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.log.newest, self.log.origin = state["newest"], state["origin"]
