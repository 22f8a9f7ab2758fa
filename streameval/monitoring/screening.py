"""Screening: which of a call's predictions will count, decided before anything is changed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.evaluation.times import NO_TIME, Times
from streameval.metrics.numeric import Mask
from streameval.monitoring.intake import Predictions
from streameval.monitoring.ledger.ledger import Ledger
from streameval.monitoring.settings import MonitorSettings


class Screened(NamedTuple):
    """The predictions of a call that will count, and what the others leave behind."""

    predictions: Predictions
    horizons: Times  # the ledger's horizon as each of them came
    newest: int  # repeated ids move the clock too
    counts: dict[str, int]
    too_late: Times  # the newest prediction's time as each such row came
    repeats: Predictions | None  # those whose ids are on hold, but for the reused
    reused: Times  # the times of those that are other rows than the ones that hold their ids

    def without_repeats(self, ledger: Ledger, *, replaces: bool) -> "Screened":
        """Return the result with the rows set aside whose ids the ledger holds already.

        Unless a repeated row `replaces` the one on hold, one that differs has reused its id.
        """
        new = self.predictions
        if not new.ids:
            return self
        repeated, is_other = ledger.repeated(new.ids, new.rows)
        if not repeated.any():
            return self
        is_reused = is_other & (not replaces)
        return self._replace(
            predictions=new.without(repeated),
            horizons=self.horizons[~repeated],
            counts=self.counts | {"repeated": int(np.count_nonzero(repeated))},
            repeats=new.without(is_reused | ~repeated),
            reused=new.rows.column("time")[is_reused],
        )

    def in_turns(self) -> Iterator[tuple[Predictions, Times, int, Predictions | None]]:
        """Yield the predictions, their horizons, the newest time and the repeats, in parts.

        A part ends before a row would move the horizon past one whose repeat is still to be taken.
        """
        new, horizons, repeats = self.predictions, self.horizons, self.repeats
        while repeats and len(repeats.rows):
            is_later = horizons > repeats.rows.column("time").min()
            if not is_later.any():
                break
            comes_later = repeats.rows.column("row") > new.rows.column("row")[is_later][0]
            part = new.without(is_later)
            newest = int(part.rows.column("time").max(initial=NO_TIME))
            yield part, horizons[~is_later], newest, repeats.without(comes_later)
            new, horizons = new.without(~is_later), horizons[is_later]
            repeats = repeats.without(~comes_later)
        yield new, horizons, self.newest, repeats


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
