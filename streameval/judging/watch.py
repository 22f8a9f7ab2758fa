"""The life of one kind's alarms in one scope: when each is raised, and what ends it.

    steady ..........[onset ....... raised ................. end] steady ....
           reference  left out of every later reference           reference

An alarm is raised at the first check at which some window has left its reference by more than
`min_change`, with enough evidence. The reference then stands still. The alarm ends when a window
that began after its onset is back at the reference, and surely half way back from where such
windows have been since. No later window reaches back across that end.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streameval.evaluation.score_table import Integers
from streameval.evaluation.times import DAY, NO_TIME
from streameval.judging.alarm import FOR_EVER, AlarmRecord, Scope
from streameval.judging.change_test import Comparison, Contrast, Series, Use, compare
from streameval.judging.counts import Counts
from streameval.judging.kinds import Kind
from streameval.judging.scales import WEEK
from streameval.metrics.numeric import Floats, Mask

MOST_ALARMS = 250  # that a watch keeps; the oldest are dropped

# The least and the most rows that a day counts for, against the rows between false alarms.
_ROWS_IN_A_DAY = (50, 20_000)
_FEWEST_TRIES = 50  # of a window of any length, for each false alarm
_PLAIN = 10  # a change is plain if it is so many times the default `min_change`
_WINDOWS_SINCE = 2  # so many whole windows since the onset show where their length now stands
_NEXT_TO_NONE = 0.25  # a gap counts as none if it is under this share of the alarm's own
_SURELY = 2.5  # the standard errors by which a recovery must be past half way back
_LONGEST_RHYTHM = 4 * DAY  # a shorter alarm may have been a weekend, so its rows stay usual
_NEW_LEVEL_TIME, _NEW_LEVEL_ROWS = 30 * DAY, 500_000  # after which a harmless change is the norm

# Where a reference starts, where it ends, and the spans of places that it leaves out.
_Bounds = tuple[int, int, tuple[tuple[int, int], ...]]


class Restart(NamedTuple):
    """From `place` on, only the rows from `since` on are the reference.

    A `cause` also ends the alarm that is active, and is what that alarm was ended by.
    """

    place: int
    since: int
    cause: str | None = None


@dataclass(frozen=True, eq=False)
class Watch:
    """The judging of one kind in one scope.

    - `series` gives the kind's series, finest first: of every figure, or of the one with a cut.
    - `budget` is the least mean number of rows between its false alarms.
    - `graver` are the alarms that this kind's may be a symptom of. Their rows are no reference
      here either, and their recovery ends an alarm that was raised during them.
    - `blind` are spans of places. A window that touches one is neither judged nor a reference.
    - `pinned`, if given, is the span of places that the user chose as the reference.
    """

    kind: Kind
    scope: Scope
    series: Callable[[float | None], Sequence[Series]]
    prices: Floats
    is_timed: bool
    min_change: float
    budget: float
    restarts: Sequence[Restart] = ()
    graver: Sequence[AlarmRecord] = ()
    blind: Sequence[tuple[int, int]] = ()
    pinned: tuple[int, int] | None = None
    _compared: dict[object, list[Comparison]] = field(default_factory=dict)

    def run(self, earlier: Sequence[AlarmRecord], judged_until: int) -> list[AlarmRecord]:
        """Return the alarms, given those that had been raised when this place was reached."""
        alarms, place = list(earlier), judged_until
        while True:
            if alarms and alarms[-1].end is None:
                if not (end := self._end(alarms, place)):
                    return alarms[-MOST_ALARMS:]
                alarms[-1], place = alarms[-1].ended(*end), end[0]
                continue
            until = min(
                (restart.place for restart in self.restarts if restart.place > place),
                default=FOR_EVER,
            )
            if found := self._first_change(alarms, place, until):
                alarms.append(found)
                place = found.raised
            elif until == FOR_EVER:
                return alarms[-MOST_ALARMS:]
            else:
                place = until

    def contrasts(
        self, alarms: Sequence[AlarmRecord], place: int, cut: float | None = None
    ) -> Iterator[tuple[Series, Contrast]]:
        """Yield each series against the reference that holds just after a place."""
        return ((one.series, one.contrast) for one in self._comparisons(alarms, place, cut))

    def reference_steps(self, counts: Counts, alarms: Sequence[AlarmRecord], place: int) -> Mask:
        """Return which steps before a place are the reference there."""
        serves = _serves(counts.starts, counts.ends, *self._bounds(alarms, place))
        return serves & (counts.ends <= place)

    def may_judge(self, series: Series, alarms: Sequence[AlarmRecord], place: int) -> Mask:
        """Return which windows can raise an alarm under the reference that holds after a place."""
        since, ends = self._since(alarms, place), series.counts.ends
        recoveries = [
            alarm.end for alarm in (*alarms, *self.graver) if alarm.ended_by == "recovery"
        ]
        floors = np.array([NO_TIME, *sorted(filter(None, recoveries))])
        floor = np.maximum(floors[floors.searchsorted(ends, "right") - 1], since)
        if self.kind.is_harm and self.kind.has_rhythm and self.is_timed:  # it must know a weekend
            first = self.series(None)[-1].counts.starts[0]
            floor = np.maximum(floor, max(since, first) + WEEK)
        is_clear = _serves(series.starts, ends, NO_TIME, FOR_EVER, self.blind)
        return np.asarray(
            series.is_comparable & series.is_due & is_clear & (series.starts >= floor)
        )

    def is_telling(self, series: Series, contrast: Contrast) -> Mask:
        """Return which windows would show a plain change, of ten times the default `min_change`."""
        value = contrast.usual + np.sqrt(contrast.bluntness)
        change = self.kind.change(contrast.usual, value, series.readings.base)
        return np.asarray((change < _PLAIN * self.kind.min_change).any(-1))

    def _comparisons(
        self, alarms: Sequence[AlarmRecord], place: int, cut: float | None = None
    ) -> list[Comparison]:
        """Return the comparisons behind `contrasts`. The last ones are kept, to be asked again."""
        by_scale, bounds = self.series(cut), self._bounds(alarms, place)
        key = cut, bounds, sum(alarm.ended_by == "recovery" for alarm in alarms)
        if key not in self._compared:
            uses = [self._use(series, alarms, bounds) for series in by_scale]
            self._compared.clear()
            self._compared[key] = list(compare(by_scale, uses))
        return self._compared[key]

    def _since(self, alarms: Sequence[AlarmRecord], place: int) -> int:
        """Return the place from which rows can be the reference, after the last restart."""
        restarts = [restart.since for restart in self.restarts if restart.place <= place]
        if not self.kind.is_harm:
            restarts += [alarm.onset for alarm in alarms if alarm.ended_by == "new level"]
        return max(restarts, default=NO_TIME)

    def _bounds(self, alarms: Sequence[AlarmRecord], place: int) -> _Bounds:
        """Return where the reference starts and ends, and the spans that are left out of it."""
        start, end = self._since(alarms, place), FOR_EVER
        if self.pinned and self.pinned[1] > start:
            return max(start, self.pinned[0]), self.pinned[1], tuple(self.blind)
        shortest = _LONGEST_RHYTHM if self.kind.has_rhythm and self.is_timed else 0
        spans = (
            alarm.span
            for alarm in (*alarms, *self.graver)
            if alarm.ended_by != "accepted"
            and (alarm.kind.is_harm or alarm.ended_by != "new level")
        )
        return start, end, (*self.blind, *(span for span in spans if span[1] - span[0] > shortest))

    def _use(self, series: Series, alarms: Sequence[AlarmRecord], bounds: _Bounds) -> Use:
        """Return the use of a series' windows.

        Those that led up to an alarm which has recovered still show how far the stream strays.
        Without them, each alarm would make the next one more likely.
        """
        ends = series.counts.ends
        serves = _serves(series.starts, ends, *bounds)
        led_up = np.zeros(len(ends), bool)
        for alarm in (*alarms, *self.graver):
            led_up |= (ends > alarm.onset) & (ends <= alarm.raised) & (alarm.ended_by == "recovery")
        return Use(serves, led_up & ~serves & (series.starts >= bounds[0]))

    def _first_change(
        self, alarms: Sequence[AlarmRecord], after: int, until: int
    ) -> AlarmRecord | None:
        """Return the first alarm of the checks after one place and up to another."""
        found = []
        for comparison in self._comparisons(alarms, after):
            series = comparison.series
            ends, readings, needed = series.counts.ends, series.readings, self._needed(series)
            is_open = self.may_judge(series, alarms, after) & (ends > after) & (ends <= until)
            if not (is_open[..., None] & (comparison.most_evidence > needed)).any():
                continue
            contrast = comparison.contrast
            change = self.kind.change(contrast.usual, readings.value, readings.base)
            is_large = (change if self.kind.is_harm else np.abs(change)) > self.min_change
            is_large &= is_open[..., None]
            surplus = np.where(is_large, contrast.evidence - needed, -1)
            if (passes := (surplus > 0).any((0, 2))).any():
                check = int(passes.argmax())
                length = int(np.nanargmax(surplus[:, check])) // surplus.shape[2]
                gaps = np.where(is_large[length, check], np.abs(contrast.gap[length, check]), 0)
                figure = int(gaps.argmax())
                found.append((ends[check], series, contrast, (length, check, figure)))
        if not found:
            return None
        _, series, contrast, cell = min(found, key=lambda candidate: candidate[0])
        return self._raised(series, contrast, cell, alarms, self._since(alarms, after))

    def _raised(
        self,
        series: Series,
        contrast: Contrast,
        cell: tuple[int, int, int],
        earlier: Sequence[AlarmRecord],
        since: int,
    ) -> AlarmRecord:
        """Return the alarm that a window raises, given its length, its check and its figure."""
        (_, check, figure), counts, value = cell, series.counts, series.readings.value
        start, raised = int(series.starts[cell[:2]]), int(counts.ends[check])
        alarm = AlarmRecord(
            kind=self.kind, scope=self.scope, onset=start, raised=raised, window=raised - start,
            step=counts.scale.step, cut=series.readings.cuts[figure],
            before=float(contrast.usual[cell]), after=float(value[cell]),
            at_equal_age=self.kind.needs_labels and counts.is_late,
        )  # fmt: skip
        ended = [other.end for other in (*earlier, *self.graver) if other.end]
        earliest = max([start - alarm.window, since, *(end for end in ended if end <= start)])
        now = check + 1 + series.windows.lag
        onset, _ = self.span_of(alarm, counts, earlier, earliest, now, is_over=False)
        # The rows before the onset dilute a change. A harm keeps that margin, as it recovers by it.
        for length in (
            () if self.kind.is_harm else np.flatnonzero(series.starts[:, check] >= onset)[-1:]
        ):
            cell = length, check, figure
            if contrast.gap[cell] * alarm.direction > abs(alarm.after - alarm.before):
                alarm = replace(alarm, before=float(contrast.usual[cell]), after=float(value[cell]))
        return replace(alarm, onset=onset)

    def span_of(
        self,
        alarm: AlarmRecord,
        counts: Counts,
        earlier: Sequence[AlarmRecord],
        earliest: int,
        now: float,
        *,
        is_over: bool,
    ) -> tuple[int, int]:
        """Return the likeliest start and end of an alarm's change, from the labels known `now`.

        `now` counts steps. The start is looked for from `earliest` on. The steps since the alarm's
        onset show by what factor the thing has changed, and each step's Poisson likelihood then
        votes for that factor or for none, as in Page's (1954) cumulative sum.
        """
        end = alarm.end or FOR_EVER
        reference = self.reference_steps(counts, earlier, alarm.onset)
        seen, usual = self.kind.by_step(counts, self.prices, alarm.cut, reference, now)
        is_open = (counts.ends > earliest) & (counts.starts < end)
        is_since = is_open & (counts.ends > alarm.onset) & (np.arange(len(seen)) < now)
        total, expected = seen[is_since].sum(), usual[is_since].sum()
        if not (reference.any() and (total - expected) * alarm.direction > 0):
            return alarm.onset, end
        factor = float(np.clip(total / max(expected, 1e-300), 1e-3, 1e3))
        votes = (seen * math.log(factor) - (factor - 1) * usual)[is_open]
        running, starts = np.append(0, votes.cumsum()), counts.starts[is_open]
        candidates = running[:-1][starts < alarm.raised]
        first = len(candidates) - 1 - int(candidates[::-1].argmin())
        if is_over:
            end = min(int(counts.ends[is_open][first + running[first + 1 :].argmax()]), end)
        return max(int(starts[first]), earliest), end

    def _needed(self, series: Series) -> Floats:
        """Return the evidence that each window needs. A longer one is tried less often."""
        rows = series.windows.lengths[:, None] * float(series.counts.scale.step)
        if self.is_timed:
            rows = series.windows.rows.clip(*(pace * rows / DAY for pace in _ROWS_IN_A_DAY))
        tries = np.maximum(self.budget / rows, _FEWEST_TRIES)
        return np.asarray(np.log(self.kind.strictness * tries)[..., None])

    def _end(self, alarms: Sequence[AlarmRecord], after: int) -> tuple[int, str] | None:
        """Return the place at which the last alarm ends, if it has by now, and the cause."""
        alarm = alarms[-1]
        ends = [
            (restart.place, restart.cause)
            for restart in self.restarts
            if restart.cause and restart.place >= alarm.raised
        ]
        ends += [
            (cause.end, "recovery")
            for cause in self.graver
            if cause.ended_by == "recovery" and cause.end and cause.onset < alarm.raised < cause.end
        ]
        for series, contrast in self.contrasts(alarms, alarm.raised - 1, alarm.cut):
            checks = series.counts.ends
            is_due = series.is_due & (checks > max(after, alarm.raised))
            is_back = self._is_back(alarm, series, contrast).any(0) & is_due
            ends += [(int(place), "recovery") for place in checks[is_back][:1]]
            if not self.kind.is_harm:
                lasting = _NEW_LEVEL_TIME if self.is_timed else _NEW_LEVEL_ROWS
                is_norm = is_due & (checks >= alarm.raised + lasting)
                ends += [(int(place), "new level") for place in checks[is_norm][:1]]
        return min(ends, key=lambda end: end[0], default=None)

    def _is_back(self, alarm: AlarmRecord, series: Series, contrast: Contrast) -> Mask:
        """Return which windows show that an alarm's figure has recovered.

        Such a window reads as usual. It must also be surely half way back from where the figure has
        been, unless the windows since the alarm have failed to bear it out.
        """
        value, variance, size = series.readings[:3]
        length = series.windows.lengths[:, None, None] * series.counts.scale.step
        is_as_long = length >= (alarm.window or WEEK * self.is_timed)
        is_inside = series.is_comparable & (series.starts >= alarm.onset)

        # Where the rows before the onset are too few or gone, the alarm still knows their level.
        coarsest = self.series(alarm.cut)[-1].counts
        is_gone = alarm.is_inherited or coarsest.starts[0] >= alarm.onset
        is_own = (length == alarm.window) & (series.counts is coarsest)
        stands_in = np.isnan(contrast.usual) & (is_gone | is_own)
        usual = np.where(stands_in, alarm.before, contrast.usual)
        error = np.where(stands_in, np.sqrt(variance), contrast.error)
        gap = (value - usual) * alarm.direction

        def change(gap: Floats) -> Floats:
            """Return a gap in the alarm's direction as a change, in the terms of `min_change`."""
            changed = usual + alarm.direction * gap
            return self.kind.change(usual, changed, series.readings.base) * alarm.direction

        def earlier_means(chosen: Mask, *terms: Floats) -> list[Floats]:
            """Return each term's mean over the chosen earlier windows, or NaN if they are few."""
            weight = np.where(np.isnan(gap), 0, series.novelty(chosen) * size)
            weighted = [weight * np.nan_to_num(term) for term in terms]
            total, *sums = series.earlier(np.array([weight, *weighted]))
            return [np.where(total >= _WINDOWS_SINCE * size, one / total, np.nan) for one in sums]

        # Late labels show less of a change in a short window. So each length has its own gap to
        # close, and its own variance, from the windows since the onset. Until there are enough of
        # those, a window that is as long as the one that raised the alarm has that one's gap.
        at_first = np.where(is_as_long, abs(alarm.after - alarm.before), 0.0)
        since, squares = earlier_means(is_inside, gap, variance * size + value**2)
        is_known = (since > _NEXT_TO_NONE * at_first) & (change(since) > self.min_change / 2)
        to_close = np.where(is_known, since, at_first)
        changed = usual + alarm.direction * to_close
        changed_variance = np.where(
            is_known, (squares - changed**2) / size, error**2 * np.abs(changed / usual)
        )
        half_way_variance = (error**2 + np.fmax(changed_variance, error**2)) / 2
        half_way_error = np.sqrt(half_way_variance * contrast.dispersion)
        is_half_way = to_close / 2 - gap.clip(0) > _SURELY * half_way_error

        # The window that raised the alarm was picked for its gap, so only later ones can test it.
        [afterwards] = earlier_means(is_inside & (series.starts >= alarm.raised), gap)
        was_false = is_as_long & (afterwards < _NEXT_TO_NONE * at_first)
        is_usual = (change(gap) < self.min_change) | (gap < error)
        return np.asarray(is_inside & (is_usual & (is_half_way | was_false))[..., 0])


def _serves(
    starts: Integers, ends: Integers, first: int, last: int, spans: Sequence[tuple[int, int]]
) -> Mask:
    """Return which windows lie between two places, and touch none of the spans."""
    serves = (starts >= first) & (ends <= last)
    for start, end in spans:
        serves &= (ends <= start) | (starts >= end)
    return serves
