"""HeldOut: the rows that would have been blocked, but were let through at random."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, keyword
from streameval.evaluation.decisions import ALLOW, HELD_OUT, NOT_DRAWN
from streameval.evaluation.rows import Rows
from streameval.metrics.numeric import Floats, Mask
from streameval.monitoring.breakdown.comparison import sampling_keys
from streameval.state import saved

MOST_HELD_OUT = 50_000  # rows; these leave under half a point of doubt about the precision

_BEYOND_CHANCE = 20  # held-out rows below every blocked one
_FEWEST_HELD_OUT, _FEWEST_BLOCKED = 5, 50  # rows, whose weights part by chance once in 10**6


@saved(highest_key="limit")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """The held-out rows, with their labels as they came. It is a value: a change gives a new one.

    Only the rows whose hash, their `key`, is at most `limit` are kept. That is lowered if there are
    too many, which is the same as holding out a smaller share, and so biases nothing.

    So many rows were `blocked` while there was a draw. `lowest_blocked` is their lowest score, and
    `heaviest_blocked` their greatest weight.
    """

    rows: Rows = field(default_factory=Rows.empty)
    limit: int = 2**64 - 1
    blocked: int = 0
    lowest_blocked: float = math.inf
    heaviest_blocked: float = 0.0

    def is_suspect(self, weight: float | Floats) -> bool | Mask:
        """Return whether a held-out row of this weight may have been made to stand for others."""
        return (weight != 1) & (weight > self.heaviest_blocked)

    def check_weights(self, new: Rows) -> None:
        """Refuse weights by which the held-out rows stand for blocked ones that are counted too.

        A call is refused only for a suspect weight of its own, however the earlier rows came.
        """
        if new.weight is None:
            return
        if not np.any(self.is_suspect(new.weight[new.column("decision") == HELD_OUT])):
            return
        after = self.exchanged(None, new)
        is_enough = len(after.rows) >= _FEWEST_HELD_OUT and after.blocked >= _FEWEST_BLOCKED
        if is_enough and after.rows.column("weight").min() > after.heaviest_blocked:
            raise InputError(
                "every held-out row weighs more than any blocked row, so those would count twice. ",
                keyword("holdout"), " works out such weights itself: leave them out of ",
                keyword("weight"),
            )  # fmt: skip

    def exchanged(self, old: Rows | None, new: Rows) -> Self:
        """Return the hold-out without the `old` rows, and with those of the `new` that belong."""
        kept, blocked = self.rows, self.blocked
        if old and old.decision is not None:
            blocked -= int(np.count_nonzero(old.decision == NOT_DRAWN))
            if len(kept) and (leaving := _held_out(old)):
                kept = kept.take(~np.isin(kept.column("key"), leaving.column("key")))
        if new.decision is None or new.decision.max(initial=0) < NOT_DRAWN:
            return replace(self, rows=kept, blocked=blocked) if old else self
        newly = new.take(new.decision == NOT_DRAWN)
        held_out = replace(
            self,
            rows=kept,
            blocked=blocked + len(newly),
            lowest_blocked=float(newly.score.min(initial=self.lowest_blocked)),
            heaviest_blocked=float(newly.column("weight").max(initial=self.heaviest_blocked)),
        )
        return held_out._with(coming, self.limit) if (coming := _held_out(new)) else held_out

    def merged(self, other: Self, rows: int, codes: Sequence[NDArray[np.int16]]) -> Self:
        """Return both hold-outs, with the other's rows after our `rows` and in our `codes`."""
        theirs = other.rows.renumbered(rows, codes) if other.rows else None
        both = self._with(theirs, min(self.limit, other.limit))
        return replace(
            both,
            blocked=self.blocked + other.blocked,
            lowest_blocked=min(self.lowest_blocked, other.lowest_blocked),
            heaviest_blocked=max(self.heaviest_blocked, other.heaviest_blocked),
        )

    def as_decided(self) -> Rows:
        return without_needless_draws(self.rows, self.lowest_blocked)

    def widened(self, models: int, places: Sequence[int], dimensions: int) -> Self:
        """Return the rows with more models and dimensions. The present ones move to `places`."""
        rows, more = self.rows.with_dimensions(places, dimensions), models - self.rows.models
        if not (more and len(rows)):
            return replace(self, rows=rows)
        scores = np.hstack([rows.scores()[:, 1:], np.full((len(rows), more), np.nan)])
        decisions = rows.challenger_decisions
        if decisions is not None:
            decisions = np.pad(decisions, [(0, 0), (0, more)], constant_values=-1)
        return replace(self, rows=replace(rows, challengers=scores, challenger_decisions=decisions))

    def _with(self, coming: Rows | None, limit: int) -> Self:
        rows = Rows.join([part for part in (self.rows, coming) if part] or [Rows.empty()])
        if rows.key is None:
            return replace(self, rows=rows, limit=limit)
        if len(rows) > MOST_HELD_OUT:
            limit = min(limit, int(np.partition(rows.key, MOST_HELD_OUT)[MOST_HELD_OUT]) - 1)
        order = np.argsort(rows.key)  # so that sums do not depend on how the rows came
        return replace(self, rows=rows.take(order[rows.key[order] <= limit]), limit=limit)


def without_needless_draws(rows: Rows, lowest_blocked: float) -> Rows:
    """Return the rows, with the held-out ones allowed that score below every blocked one.

    If many do, the draw was of all rows, and these would have gone through without it.
    """
    is_below = (rows.column("decision") == HELD_OUT) & (rows.score < lowest_blocked)
    if not _BEYOND_CHANCE <= is_below.sum() < (rows.column("decision") == HELD_OUT).sum():
        return rows
    return replace(rows, decision=np.where(is_below, np.int8(ALLOW), rows.column("decision")))


def _held_out(rows: Rows) -> Rows | None:
    """Return those of the rows that were held out, with their keys, or None if none was."""
    if rows.decision is None or rows.decision.max(initial=0) < HELD_OUT:
        return None
    rows = rows.take(rows.decision == HELD_OUT)
    return replace(rows, key=sampling_keys(rows), label_time=None, disputed_time=None)
