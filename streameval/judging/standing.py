"""Standing: what the newest rows say of a model's ranking, short of an alarm.

It is judged afresh at each reading, from the newest window of each length, by the same change test
that raises alarms.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streameval.evaluation.times import NO_TIME
from streameval.judging.alarm import FOR_EVER, Scope
from streameval.judging.change_test import Series
from streameval.judging.judge import Hearing
from streameval.judging.kinds import RANKING
from streameval.judging.levels import ENOUGH_POSITIVES, least_recent_length, measured
from streameval.metrics.numeric import Mask

FEWEST_POSITIVES = 15  # by which a model can be told from guessing
NEAR_CHANCE = 0.6  # a ROC-AUC must be under this to be called no better than guessing

_MOST_BURSTS = 3.0  # the dispersion that bursts may account for; more than that is wandering
_MOST_GROWTH = 5  # beyond which a window has too few of its misses yet to say anything of them
# A window is below the reference if it has fallen by so many standard errors, and by so many times
# `min_change`. It may be at most _LONGEST_BELOW times as long as the recent window.
_BELOW, _BELOW_CHANGES = 3.0, 1.5
_LONGEST_BELOW = 4
# In standard errors: the lead over guessing under which a window is like it, the fall from the
# reference that it must also show, and the leads from which rows are better, and clearly better.
_LIKE_CHANCE, _FALLEN, BETTER, _MENDED = 2.33, 3.5, 3.0, 4.0


class NewestWindow(NamedTuple):
    """The newest rows from a `start` on, which hold as much as so many independent `positives`.

    `roc_auc` is as they read, and `usual` what the reference read at the same label age, or NaN.
    `error` is that of their difference from sampling, and `dispersion` as in the change test.
    `growth` is how many times the pairs in the wrong order will multiply as labels come in.
    It is NaN without a reference.
    """

    start: int
    length: int
    positives: float
    roc_auc: float
    usual: float
    error: float
    dispersion: float
    growth: float = 1.0

    @property
    def fall(self) -> float:
        return self.usual - self.roc_auc

    @property
    def lead(self) -> float:
        """By how many standard errors it beats guessing."""
        return (self.roc_auc - 0.5) / guessing_error(self.positives)

    @property
    def chance_error(self) -> float:
        """The standard error of the fall, with bursts allowed for, but no wandering."""
        return self.error * math.sqrt(min(self.dispersion, _MOST_BURSTS))

    @property
    def could_miss(self) -> float:
        """The largest fall in the final ROC-AUC that these rows do not rule out."""
        return min(max(self.fall + 1.645 * self.chance_error, 0.0) * self.growth, 1.0)


class Standing(NamedTuple):
    """The newest window of each length, the shortest first.

    `recent` is the one that stands for the present, if any has a reference. `below` is the one
    that lies furthest below the reference beyond chance, if any does. It `lacks_pinned_rows` if the
    user chose a span as the reference that cannot serve.
    """

    windows: tuple[NewestWindow, ...] = ()
    recent: NewestWindow | None = None
    below: NewestWindow | None = None
    lacks_pinned_rows: bool = False

    @classmethod
    def of(cls, hearing: Hearing, newest: Sequence[NewestWindow], since: int) -> "Standing":
        """Return the standing by those of the `newest_windows` that begin at a place or later."""
        windows = [window for window in newest if window.start >= since]
        compared = [window for window in windows if window.growth <= _MOST_GROWTH]
        if not compared:
            return cls(tuple(windows))
        least = least_recent_length(hearing.reading)
        enough = (
            window
            for window in compared
            if window.length >= least and window.positives >= ENOUGH_POSITIVES
        )
        recent = next(enough, max(compared, key=lambda window: window.positives))
        smallest = _BELOW_CHANGES * hearing.watch(RANKING, Scope()).min_change
        below = [
            window
            for window in compared
            if min(least, recent.length) <= window.length <= _LONGEST_BELOW * recent.length
            and window.fall > max(smallest, _BELOW * window.chance_error)
        ]
        worst = max(below, key=lambda window: window.fall / window.chance_error, default=None)
        return cls(tuple(windows), recent, worst)

    @property
    def could_miss(self) -> float:
        return self.recent.could_miss if self.recent else math.nan

    @property
    def beats_guessing(self) -> bool:
        """Whether some of the newest rows clearly do."""
        return any(
            window.lead > _MENDED and window.positives >= FEWEST_POSITIVES
            for window in self.windows
        )

    def could_miss_since(self, place: int) -> float:
        """Return the largest fall that the rows since a place do not rule out, or infinity."""
        since = (
            window
            for window in self.windows
            if window.start >= place and window.growth <= _MOST_GROWTH
        )
        return min((window.could_miss for window in since), default=math.inf)

    def like_guessing(self) -> NewestWindow | None:
        """Return the window that has most clearly fallen to the level of guessing, if any has.

        None has if a shorter one clearly beats guessing.
        """
        fallen = []
        for window in self.windows:
            if window.positives < FEWEST_POSITIVES:
                continue
            if window.lead > _MENDED:
                break
            deviate = window.fall / (window.error * math.sqrt(window.dispersion))
            if window.lead < _LIKE_CHANCE and window.roc_auc < NEAR_CHANCE and deviate > _FALLEN:
                fallen.append((deviate, window))
        return max(fallen)[1] if fallen else None


def guessing_error(positives: float) -> float:
    """Return the standard error of a guessing model's ROC-AUC on so many of the rarer class."""
    return math.sqrt(1 / 12 / positives) if positives else math.inf


def newest_windows(hearing: Hearing) -> tuple[NewestWindow, ...]:
    """Return the champion's newest window of each length that can be judged, the shortest first."""
    reading = hearing.reading
    if not reading.counts(Scope()) or reading.has_no_order:
        return ()
    with np.errstate(all="ignore"):
        windows = sorted(_newest_of_each_length(hearing), key=lambda window: window.length)
    losses = [1 - window.usual for window in windows if not math.isnan(window.usual)]
    final = losses[-1] if losses and reading.counts(Scope())[-1].is_late else 0.0
    return tuple(
        window._replace(growth=float(np.maximum(final / np.maximum(1 - window.usual, 1e-9), 1)))
        for window in windows
    )


def _newest_of_each_length(hearing: Hearing) -> Iterator[NewestWindow]:
    """Return the champion's newest window of each length that can be judged, in any order.

    Where two series have windows of one length, the later window wins, and then the one whose
    labels are older.
    """
    scope = Scope()
    watch, records = hearing.watch(RANKING, scope), hearing.records(RANKING, scope)
    found: dict[int, tuple[tuple[int, int], NewestWindow]] = {}
    for series, contrast in watch.contrasts(records, FOR_EVER):
        ends, is_open = series.counts.ends, series.is_comparable & series.is_due
        newest = int(ends[series.is_due].max(initial=NO_TIME))
        for at, steps in enumerate(series.windows.lengths.tolist()):
            length = steps * series.counts.scale.step
            for check in np.flatnonzero(is_open[at] & (ends > newest - 2 * length))[-1:]:
                cell = at, check, 0
                window = NewestWindow(
                    start=int(series.starts[at, check]),
                    length=length,
                    positives=float(series.readings.size[cell]),
                    roc_auc=1 - float(series.readings.value[cell]),
                    usual=1 - float(contrast.usual[cell]),
                    error=float(contrast.error[cell]),
                    dispersion=float(contrast.dispersion[cell]),
                )
                if math.isnan(window.usual) and not series.counts.is_late:
                    steps = watch.reference_steps(series.counts, records, FOR_EVER)
                    window = _against_steps(window, series, cell, steps)
                age = int(ends[check]), series.windows.lag
                if length not in found or age > found[length][0]:
                    found[length] = age, window
    return (window for _, window in found.values())


def _against_steps(
    window: NewestWindow, series: Series, cell: tuple[int, int, int], reference: Mask
) -> NewestWindow:
    """Return a window that is longer than the reference before it, held against those steps."""
    before, _ = measured(series.counts, reference & (series.counts.ends <= window.start))
    reference_error = (before.interval[1] - before.interval[0]) / 4
    error = math.sqrt(series.readings.variance[cell] + reference_error**2)
    return window._replace(usual=before.value, error=error)
