"""Screening: which of a call's predictions will count, decided before anything is changed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.evaluation.times import NO_TIME, Times
from streameval.metrics.numeric import Mask
from streameval.monitoring.intake import Predictions
from streameval.monitoring.ledger.ledger import NEVER, Ledger
from streameval.monitoring.settings import MonitorSettings


class Turn(NamedTuple):
    """Some predictions with their horizons, the clock after them, and the repeats to take then."""

    predictions: Predictions
    horizons: Times
    newest: int
    repeats: Predictions | None


class Screened(NamedTuple):
    """The predictions of a call that will count, and what the others leave behind."""

    predictions: Predictions
    horizons: Times  # the ledger's horizon as each of them came
    newest: int  # repeated ids move the clock too
    counts: dict[str, int]
    too_late: Times  # the newest prediction's time as each such row came
    repeats: Predictions | None  # those whose ids are on hold, but for the reused
    reused: Times  # the times of those that are other rows than the ones that hold their ids
    held_times: Times | None = None  # of the rows that the repeats are of, unless those may move

    def without_repeats(self, ledger: Ledger, *, replaces: bool) -> "Screened":
        """Return the result with the rows set aside whose ids the ledger holds already.

        Unless a repeated row `replaces` the one on hold, one that differs has reused its id.
        """
        new = self.predictions
        if not new.ids:
            return self
        repeated, is_other, held_times = ledger.repeated(new.ids, new.rows)
        if not repeated.any():
            return self
        is_reused = is_other & (not replaces)
        may_move = replaces and (held_times != new.rows.column("time"))[repeated].any()
        return self._replace(
            predictions=new.without(repeated),
            horizons=self.horizons[~repeated],
            counts=self.counts | {"repeated": int(np.count_nonzero(repeated))},
            repeats=new.without(is_reused | ~repeated),
            reused=new.rows.column("time")[is_reused],
            held_times=None if may_move else held_times[repeated & ~is_reused],
        )

    def in_turns(self, retention: int | None) -> Iterator[Turn]:
        """Yield the rows in parts, so that no row expires before its repeats have been taken."""
        new, horizons, repeats = self.predictions, self.horizons, self.repeats
        if retention is None or repeats is None or self.held_times is None:
            yield Turn(new, horizons, self.newest, repeats)
            return
        oldest = np.minimum.accumulate(self.held_times[::-1])[::-1]  # from each repeat on
        places, start, taken = np.append(new.rows.column("row"), NEVER), 0, 0
        while taken < len(oldest):
            end = int(horizons.searchsorted(oldest[taken], "right"))
            until = int(repeats.rows.column("row").searchsorted(places[end]))
            newest = int(horizons[end - 1]) + retention if end > start else NO_TIME
            part, its_repeats = new.take(np.arange(start, end)), np.arange(taken, until)
            yield Turn(part, horizons[start:end], newest, repeats.take(its_repeats))
            start, taken = end, until
        yield Turn(new.take(np.arange(start, len(horizons))), horizons[start:], self.newest, None)


def screen_rows(new: Predictions, settings: MonitorSettings, ledger: Ledger) -> Screened:
    """Set aside the rows that are after the as-of time, weigh nothing, or are too late."""
    negatives = int(np.count_nonzero(new.rows.label == 0))
    counts = {"read": len(new.rows), "negatives_read": negatives}

    def without(reason: str, unwanted: Mask) -> Predictions:
        counts[reason] = int(np.count_nonzero(unwanted))
        return new.without(unwanted)

    if new.rows.time is not None and settings.as_of is not None:
        new = without("after_as_of", new.rows.time > settings.as_of)
    if new.rows.weight is not None:
        new = without("zero_weight", new.rows.weight == 0)
    too_late = no_times = np.empty(0, np.int64)
    if new.rows.time is not None and settings.retention is not None:
        horizons = ledger.horizons(new.rows)
        is_late = new.rows.time < horizons
        too_late = horizons[is_late] + settings.retention
        new = without("too_late", is_late)
    newest = NO_TIME if new.rows.time is None else int(new.rows.time.max(initial=NO_TIME))
    return Screened(new, ledger.horizons(new.rows), newest, counts, too_late, None, no_times)
