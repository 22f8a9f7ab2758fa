"""Reading: a triangle as it stands at one moment, with what is needed to make sense of it."""

from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cached_property

import numpy as np

from streameval.evaluation.rows import split
from streameval.evaluation.snapshot import hides_outcomes
from streameval.evaluation.times import DAY, HOUR, NO_TIME, moment
from streameval.judging.alarm import Scope
from streameval.judging.cells import Cells
from streameval.judging.change_test import Series
from streameval.judging.counts import Counts, Windows
from streameval.judging.kinds import Kind
from streameval.judging.scales import Scale
from streameval.judging.silent_top import SilentTop, silent_top
from streameval.judging.triangle import ALL_ROWS, Table, Triangle
from streameval.metrics.numeric import Floats

_NEARLY_ALL = 0.95  # of a step, or of the labels that it usually brings, for it to be over
_FEWEST_IN_WINDOW = 4  # positives, on average, for a length to be worth trying
_ROWS_FOR_A_POSITIVE = 10  # for a kind that needs no labels
_FEWEST_POSITIVES = 15  # that all come together, for rows to seem sorted by label


@dataclass(frozen=True, eq=False)
class Reading:
    """A triangle of a stream with so many `rows`.

    `prices` is a `price_table`. `label_clock` is the time until which labels are complete, or
    NO_TIME if they have no times.
    """

    triangle: Triangle
    rows: int
    prices: Floats
    silence_is_negative: bool = False
    label_clock: int = NO_TIME
    timezone: str | tzinfo = "UTC"
    is_in_order: bool = True  # False for the parts of a table, whose rows come in any order
    flags_may_block: bool = False  # then it is noticed if the top scores get no labels
    lacks_blocked_rows: bool = False  # as a backtest leaves them out
    _counts: dict[Scope, list[Counts]] = field(default_factory=dict)
    _windows: dict[Counts, dict[tuple[int, int], Windows]] = field(default_factory=dict)
    _cells: dict[Table, dict[int, Cells]] = field(default_factory=dict)

    @property
    def is_timed(self) -> bool:
        return bool(self.triangle.is_timed)

    @property
    def end(self) -> int:
        """The place just after the newest row."""
        return self.triangle.extent[1] + 1 if self.triangle.extent else NO_TIME

    def time_of(self, place: int) -> datetime | None:
        return moment(place, self.timezone) if self.is_timed else None

    def rows_before(self, place: int) -> int:
        """Return how many rows come before a place, as exactly as the steps there can tell."""
        if not self.is_timed:
            return min(place, self.rows)
        counts = self.finest_from(Scope(), place)
        return self.rows - int(counts.row_counts[counts.ends > place].sum())

    def holds(self, counts: Counts, place: int) -> bool:
        """Return whether a scale still has every row from a place on."""
        return bool(counts.starts[0] <= max(place, self.triangle.extent[0]))

    def finest_from(self, scope: Scope, place: int) -> Counts:
        """Return a scope's counts on the finest scale that still has every row from a place on."""
        by_scale = self.counts(scope)
        return next((counts for counts in by_scale if self.holds(counts, place)), by_scale[-1])

    def counts(self, scope: Scope) -> list[Counts]:
        """Return a scope's counts on each scale that has rows, the finest first.

        A challenger's are large and seldom read twice, so they are kept only until the next one's.
        """
        if scope not in self._counts:
            triangle, found = self.triangle, []
            for other in [other for other in self._counts if other.model and scope.model]:
                for counts in self._counts.pop(other):
                    self._windows.pop(counts, None)
            for scale in triangle.scales(scope.dimension):
                table = Table(scope.model, scope.dimension, scale.step)
                if cells := self._by_segment(table).get(scope.segment):
                    settings = scale, triangle.offset, triangle.level(table)
                    is_negative = self.silence_is_negative
                    found.append(Counts(cells, *settings, silence_is_negative=is_negative))
            self._counts[scope] = found
        return self._counts[scope]

    def segments(self, dimension: int) -> list[int]:
        """Return the codes of a dimension's segments that have rows."""
        step = self.triangle.scales(dimension)[-1].step
        return list(self._by_segment(Table(0, dimension, step)))

    def series(self, kind: Kind, scope: Scope, cut: float | None = None) -> list[Series]:
        """Return a kind's series on each scale that has windows worth trying, the finest first.

        If labels have gone on after the last row, a further series reads the newest windows with
        those labels, against earlier windows at that same age.
        """
        found = []
        for counts in self.counts(scope):
            scale, steps = counts.scale, len(counts.starts)
            pace = counts.row_counts.sum() / steps / _ROWS_FOR_A_POSITIVE
            if kind.needs_labels:
                pace = counts.positive_count / steps
            lengths = [
                length
                for length in scale.lengths
                if length < steps and length * pace >= _FEWEST_IN_WINDOW
            ]
            if not self.holds(counts, NO_TIME):
                lengths = [length for length in lengths if length <= scale.longest_lasting]
            if not lengths:
                continue
            until = self.judged_until(scale, kind.needs_labels)
            lags = {0: counts.ends <= min(until, self.judged_until(scale, False))}
            lag = (until - int(counts.ends[-1])) // scale.step
            if kind.needs_labels and counts.is_late and lag > 0:
                lags[lag] = np.arange(steps) == steps - 1
            for lag, is_due in lags.items():
                shared = self._windows.setdefault(counts, {})
                windows = shared.setdefault((lengths[0], lag), Windows(counts, lengths, lag))
                readings = kind.read(windows, self.prices, cut)
                found.append(Series(kind, windows, readings, is_due, self.is_timed))
        return found

    def judged_until(self, scale: Scale, needs_labels: bool) -> int:
        """Return the end of a scale's last step that has all its rows, or all its due labels."""
        step, offset, newest = scale.step, self.triangle.offset, self.end - 1
        if not self.is_timed:
            return self.end - self.end % step
        if needs_labels and self.has_label_times:
            place = self.label_clock - offset
            is_over = step == DAY and self._share_of_daily_labels(place) >= _NEARLY_ALL
        elif needs_labels and self.triangle.maturity:  # each label may take as long as that
            place, is_over = max(newest, self.label_clock) - self.triangle.maturity - offset, False
        else:
            place = max(newest, self.label_clock) - offset
            is_over = (newest - offset) % step == 0 and newest >= self.label_clock  # it is a date
        is_over = is_over or place % step >= _NEARLY_ALL * step
        return place - place % step + is_over * step + offset

    def steps_now(self, counts: Counts) -> float:
        """Return how many steps lie between the start of the first and the label clock."""
        steps, step = len(counts.starts), counts.scale.step
        if not (self.has_label_times and counts.is_late):
            return steps + float(counts.labels.age.max(initial=0))
        clock = max(self.label_clock, self.judged_until(counts.scale, True))
        return steps + (clock - int(counts.ends[-1])) / step

    @cached_property
    def has_label_times(self) -> bool:
        """Whether most of the positives have labels with times."""
        if self.label_clock == NO_TIME or not (by_scale := self.counts(Scope())):
            return False
        return bool(2 * by_scale[-1].undated_positives <= by_scale[-1].positives.weight.sum())

    @cached_property
    def silent_top(self) -> SilentTop | None:
        """The highest scores, if they seem to be blocked though no one has said so."""
        if not (self.flags_may_block and (by_scale := self.counts(Scope()))):
            return None
        counts, since = by_scale[-1], self.blocking_since
        return silent_top(counts, counts.starts > (NO_TIME if since is None else since))

    @cached_property
    def miscounted_until(self) -> int | None:
        """The place before which rows seem to have been blocked too, though none is hidden."""
        if (since := self.blocking_since) is None:
            return None
        counts = self.counts(Scope())[-1]
        return since if silent_top(counts, counts.starts < since) else None

    @property
    def hides_outcomes(self) -> bool:
        """Whether blocks hide so much that the share of positives caught is not known."""
        return self.has_blocks or bool(self.silent_top)

    @cached_property
    def has_blocks(self) -> bool:
        """Whether the rows that are known to be blocked are enough to matter.

        A long history does not make them few, if they are many since the first of them.
        """
        if not (by_scale := self.counts(Scope())) or not len(by_scale[-1].hidden.step):
            return self.lacks_blocked_rows
        hidden, positives = by_scale[-1].hidden, by_scale[-1].positives
        first = hidden.step.min() if hidden.weight.sum() >= _FEWEST_POSITIVES else 0
        return hides_outcomes(hidden.weight.sum(), positives.weight[positives.step >= first].sum())

    @cached_property
    def blocking_since(self) -> int | None:
        """The place from which rows are hidden, if the model began to block within the stream.

        It did if many rows would have been hidden before then, at the rate since.
        """
        if not self.has_blocks:
            return None
        counts = self.finest_from(Scope(), NO_TIME)
        first = int(counts.hidden.step.min(initial=len(counts.starts) - 1))
        before, since = counts.volume[:first].sum(), counts.volume[first:].sum()
        is_new = counts.hidden.weight.sum() * before > _FEWEST_POSITIVES * since
        return int(counts.starts[first]) if is_new else None

    @cached_property
    def has_no_order(self) -> bool:
        """Whether rows with no times tell of no order, as when sorted by score or by label."""
        if not (self.is_timed or self.is_in_order):
            return True
        by_scale = [counts for counts in self.counts(Scope()) if self.holds(counts, 0)]
        if self.is_timed or not by_scale or len(by_scale[0].starts) < 3:
            return False
        counts, steps = by_scale[0], len(by_scale[0].starts)
        lowest, highest = np.full(steps, len(counts.keys)), np.full(steps, -1)
        np.minimum.at(lowest, counts.traffic.step, counts.traffic.band)
        np.maximum.at(highest, counts.traffic.step, counts.traffic.band)
        is_by_score = (lowest[1:] >= highest[:-1]).all() or (highest[1:] <= lowest[:-1]).all()
        positives, negatives = (
            counts.by_step(events, events.weight) for events in (counts.positives, counts.negatives)
        )
        is_by_label = np.count_nonzero((positives > 1e-9) & (negatives > 1e-9)) <= 1
        is_telling = min(positives.sum(), negatives.sum()) >= _FEWEST_POSITIVES
        return bool((is_by_score and len(counts.keys) > 2) or (is_by_label and is_telling))

    def _share_of_daily_labels(self, place: int) -> float:
        """Return the share of a day's labels that have usually come in the hours up to a place."""
        progress = self.triangle.labels.daily_progress(self.triangle.offset)
        counts = self.triangle.labels.arrivals.counts.sum(0).clip(0) + 1e-9
        arrivals = self.triangle.labels.arrival_places()
        if place % DAY == 0 and place + self.triangle.offset not in arrivals:
            return 0.0  # the day has only just begun
        return float(counts @ progress[:, place % DAY // HOUR] / counts.sum())

    def _by_segment(self, table: Table) -> dict[int, Cells]:
        """Return a table's cells by the code of their segment, which is 0 over all rows."""
        if table in self._cells:
            return self._cells[table]
        cells = self.triangle.cells(table, self.triangle.level(table))
        by_segment = {code: cells.take(part) for code, part in split(cells.segment)}
        if table.dimension != ALL_ROWS:  # only segments share a table, and the others are large
            self._cells[table] = by_segment
        return by_segment
