"""Engine: the state of a Monitor, and the way that checked rows take through it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace

import numpy as np

from streameval.errors import InputError
from streameval.evaluation.decisions import HELD_OUT, HIDDEN
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME, Times
from streameval.evaluation.views import View, make_view
from streameval.explain import Evidence, Explainer
from streameval.judging.alarm import Scope
from streameval.judging.judge import Acceptance, Judge
from streameval.judging.reading import Reading
from streameval.judging.triangle import SavedBlock, Triangle
from streameval.metrics.cost import price_table
from streameval.metrics.numeric import Mask
from streameval.monitoring.blocked.estimates import Estimator
from streameval.monitoring.blocked.held_out import HeldOut
from streameval.monitoring.breakdown.breakdown import Breakdown
from streameval.monitoring.breakdown.dimensions import Name
from streameval.monitoring.breakdown.groups import SAVED_GROUP, Group
from streameval.monitoring.breakdown.periods import SAVED_PERIOD, Archive
from streameval.monitoring.changes import Setup, SetupChange, SetupChanges
from streameval.monitoring.clock import LabelClock
from streameval.monitoring.intake import Labels, Predictions
from streameval.monitoring.judging import Judging
from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.ledger.ledger import Ledger, Restatement
from streameval.monitoring.ledger.table import MemoryTable
from streameval.monitoring.recent_counts import RecentCounts
from streameval.monitoring.screening import Screened, screen_rows
from streameval.monitoring.settings import MonitorSettings
from streameval.monitoring.trace import Trace
from streameval.report.results import RowCounts, has_only_positives
from streameval.report.sentences import SILENCE_ADVICE
from streameval.state import (
    Field,
    Piece,
    State,
    counts_of,
    from_state,
    saved,
    saved_as,
    section,
    to_state,
    with_pieces,
)
from streameval.state.schema import Default


@saved(
    settings=MonitorSettings,
    changes=saved_as(tuple[SetupChange, ...], lambda changes: changes.all, SetupChanges),
    label_values=Field("rule", LabelRule),
    rows=int,
    counts=counts_of(
        *("read", "zero_weight", "repeated", "too_late", "after_as_of", "invalid", "silent"),
        *("labels_read", "labels_too_late", "labels_empty", "labels_after_as_of"),
        *("labels_invalid", "undated", "negatives_read", "cut_short", "reused", "replaced"),
        *("hidden", "hidden_silent", "decided"),
    ),
    recent_predictions=Field("recent", RecentCounts),
    label_clock=Field("clock", LabelClock),
    ledger=Ledger,
    breakdown=Breakdown,
    window=View | None,
    trace=Trace | None,
    triangle=Field("judging.triangle", Triangle),
    judge=Field("judging.judge", Judge),
    lost_in_merge=list[str],
    held_out=Default(HeldOut, to_state(HeldOut())),
)
class Engine:
    """Everything that a Monitor holds. `rows` is how many predictions it has accepted.

    A call comes in two steps. `screen` and `check_mergeable` may refuse, and change nothing. The
    methods that change the state refuse nothing.

    `counts` holds those of RowCounts that the ledger does not keep, and some more:

    - "silent": rows with no label;
    - "hidden_silent": those of them that are hidden, as they were blocked;
    - "decided": not 0 once rows have come with their decisions;
    - "undated": labels on their rows that `as_of` could not check;
    - "negatives_read": negative labels, even those that count in no figure;
    - "cut_short": rows that a merge made mature, though their own labels had stopped earlier.
    """

    def __init__(self, settings: MonitorSettings, rule: LabelRule) -> None:
        self.settings, self.rule = settings, rule
        self.breakdown = Breakdown(settings)
        self.ledger = Ledger(settings.retention)
        self.clock, self.changes = LabelClock(), SetupChanges()
        self.window = make_view(settings) if settings.recent else None
        self.trace = Trace(settings) if settings.trace else None
        self.judging = Judging(settings)
        self.held_out = HeldOut()
        self.rows = 0
        self.replaces = False  # whether a repeated row takes the place of the one on hold
        self.counts: Counter[str] = Counter()
        self.recent = RecentCounts()  # of the predictions
        self.lost_in_merge: list[str] = []

    @property
    def setup(self) -> Setup:
        return Setup(self.settings, self.breakdown.models, self.breakdown.dimensions.in_use)

    def take_over(self, other: "Engine") -> None:
        """Take another engine's tables and archive, wherever they are kept."""
        self.ledger.predictions = other.ledger.predictions
        self.ledger.waiting = other.ledger.waiting
        self.ledger.times_tell_rows_apart = other.ledger.times_tell_rows_apart
        if self.breakdown.periods and other.breakdown.periods:
            self.breakdown.periods.archive = other.breakdown.periods.archive

    def screen(self, new: Predictions) -> Screened:
        """Set aside the rows that cannot count, and say how many go for each reason."""
        result = screen_rows(new, self.settings, self.ledger)
        self.check_room(result.predictions)
        self.held_out.check_weights(result.predictions.rows)
        return result.without_repeats(self.ledger, replaces=self.replaces)

    def check_room(self, new: Predictions) -> None:
        """Refuse rows for which the dimensions or the periods have no place."""
        self.breakdown.dimensions.check(new.segments)
        if len(new.rows) and self.breakdown.periods:
            self.breakdown.periods.check(new.rows, self.rows + len(new.rows))

    def name(self, models: tuple[str, ...], dimensions: Collection[str | None]) -> None:
        """Take the names of the models and dimensions, once they have been checked."""
        self.breakdown.name(models, dimensions)
        self.ledger.dimensions = len(self.breakdown.dimensions.all)

    def add_predictions(self, screened: Screened) -> None:
        """Count the new rows, and take what the repeated ones add: labels, or corrections."""
        self.rule = screened.predictions.rule
        self.counts.update(screened.counts, reused=len(screened.reused))
        self.recent.add(screened.reused, "read", "reused")
        self._count_as_read(screened.predictions.rows.column("time"))
        self.recent.add(screened.too_late, "read", "too_late")
        for new, horizons, newest, repeats in screened.in_turns(self.settings.retention):
            if len(new.rows):
                self._admit(new, horizons, newest)
            else:
                self.ledger.advance(newest)
            if repeats and len(repeats.rows):
                (self._replace if self.replaces else self._take_labels_of)(repeats)

    def _count_as_read(self, times: Times) -> None:
        """Count rows by their day. One that lacks a time counts on the newest day before it."""
        if (times == NO_TIME).any():
            clock = np.maximum.accumulate(np.append(self.ledger.newest, times))[1:]
            is_timeless = (times == NO_TIME) & (clock != NO_TIME)  # in a stream that has times
            self.recent.add(clock[is_timeless], "read", "timeless")
            times = times[~is_timeless]
        self.recent.add(times, "read")

    def _admit(self, new: Predictions, horizons: Times, newest: int) -> None:
        self.name(new.models, new.segments)
        rows = replace(self._known_labels(new.rows), row=np.arange(len(new.rows)) + self.rows)
        rows = replace(rows, segments=self.breakdown.dimensions.encode(new.segments, len(rows)))
        rows = self.ledger.admit(new.ids, rows, horizons, newest)
        self.counts["decided"] |= bool(new.is_decided.any())
        self._take_note(None, rows)
        self._score(self._as_scored(rows), new.ids)
        self.judging.add(self._for_judging(rows), self.breakdown.evidence.places(rows))
        self._move_on()

    def _take_labels_of(self, repeats: Predictions) -> None:
        """Count the labels that came on repeated rows, except those that are known already."""
        labels = repeats.labels()
        ids, label, time = labels.ids, labels.label, labels.time
        if len(undated := np.flatnonzero((label >= 0) & (time == NO_TIME))):
            self._exchange(self.ledger.relabel(ids.take(undated), label[undated]))
        if len(dated := np.flatnonzero((label >= 0) & (time != NO_TIME))):
            news = dated[~self.ledger.has_labels(ids.take(dated), label[dated], time[dated])]
            self.add_labels(labels.take(news))

    def _replace(self, repeats: Predictions) -> None:
        assert repeats.ids
        segments = self.breakdown.dimensions.encode(repeats.segments, len(repeats.rows))
        rows = replace(self._known_labels(repeats.rows), segments=segments)
        self.counts["replaced"] += len(rows)
        self.recent.clear(rows.column("time"), "reused")
        self._exchange(self.ledger.replace_rows(repeats.ids, rows))

    def forget_labels(self, ids: Ids) -> None:
        self._exchange(self.ledger.forget_labels(ids))

    def _exchange(self, change: Restatement | None) -> None:
        """Take rows out of every figure, and count others that may differ in all but the id."""
        if not change:
            return
        old, new = map(self.changes.decided, (change.old, change.new))
        self._take_note(old, new)
        for rows in (old.undoing(), new):
            self.judging.add(self._for_judging(rows), self.breakdown.evidence.places(rows))
        old, new = self._as_scored(old), self._as_scored(new)
        self.breakdown.vacate(old, new, change.ids)
        if self.window and new.time is not None and new.time.max() > old.column("time").max():
            newest = new.of_model(0).take(np.array([new.time.argmax()]))
            self.window.add(replace(newest, label=np.full(1, -1, np.int8)))  # only moves it on
        self.recount(old, new, change.ids)
        self._move_on()

    def add_labels(self, new: Labels) -> None:
        """Join labels to their predictions, and restate the rows whose class they change."""
        self.rule = new.rule
        empty = new.label < 0
        future = ~empty & self._after_as_of(new.time)
        self.counts.update(
            labels_read=len(empty),
            labels_empty=int(empty.sum()),
            labels_after_as_of=int(future.sum()),
            negatives_read=int(np.count_nonzero(new.label == 0)),
        )
        kept = np.flatnonzero(~(empty | future))
        if not len(kept):
            return
        self.clock.see_labels(new.time[kept])
        change = self.ledger.label(new.ids.take(kept), new.label[kept], new.time[kept])
        if change and len(change.new):
            old, restated = map(self.changes.decided, (change.old, change.new))
            self._restate(old, restated, change.ids)
        self._move_on()

    def recount(self, old: Rows, new: Rows, ids: Ids | None) -> None:
        """Replace rows in every figure. Without `ids`, no row becomes a positive or ceases to."""
        self.breakdown.restate(old, new, ids)
        for view in filter(None, (self.window, self.trace.running if self.trace else None)):
            view.restate(old.of_model(0), new.of_model(0))

    def can_wait(self, labels: Labels, new: Predictions) -> bool:
        """Return whether labels that came among these predictions may be counted after them.

        They may if every figure comes out the same either way.
        """
        if self.trace and self.rows % self.trace.step + len(new.rows) >= self.trace.step:
            return False
        admitted = self.screen(new).predictions.ids if self.settings.retention else None
        return self.ledger.is_steady(labels.ids, labels.time, admitted, new.rows)

    def past_retention(self, rows: Rows) -> Mask:
        """Return which rows have a label that is dated more than the retention after them."""
        if self.settings.retention is None:
            return np.zeros(len(rows), bool)
        return np.asarray(rows.column("label_time") > rows.column("time") + self.settings.retention)

    def complete_until(self, time: int) -> None:
        as_of = self.settings.as_of
        self.clock.declared = time if as_of is None else min(time, as_of)
        self._move_on()

    def flush(self) -> Breakdown:
        """Return the breakdown, once it has counted every row and aged its periods."""
        self.breakdown = self.breakdown.flushed(self.clock.time, self.ledger.horizon)
        return self.breakdown

    def explainer(self) -> Explainer:
        evidence, settings = self._settled_evidence(), self.settings
        values = {dimension.name: dimension.values for dimension in self.breakdown.dimensions}
        breaks = self.changes.for_explanations(list(values), is_timed=bool(evidence.is_timed))
        return Explainer(
            evidence, values, settings.prices, settings.timezone, self.clock.dated, breaks
        )

    def reading(self) -> Reading:
        """Return the triangle as it stands now, under the settings."""
        settings = self.settings
        return Reading(
            self.judging.triangle, self.rows, price_table(settings.prices),
            settings.silence == "negative", self.clock.dated, settings.timezone,
            is_in_order=self.ledger.expires, flags_may_block=settings.on_flag in (None, "block"),
        )  # fmt: skip

    def estimator(self, reading: Reading) -> Estimator | None:
        """Return what weighs the held-out rows into the figures, if there are any."""
        if not (self.held_out.rows and reading.counts(Scope())):
            return None
        rows = self._without_silence(self.changes.decided(self.held_out.as_decided()))
        return Estimator(self.breakdown.dimensions.counted(rows), reading)

    def accept(self, acceptances: Sequence[Acceptance]) -> None:
        self.judging.judge = self.judging.judge.accepting(acceptances)

    def row_counts(self) -> RowCounts:
        counts = self.counts + self.ledger.counts
        silent = counts["silent"] - counts["hidden_silent"]
        unlabelled = silent if self.settings.silence == "unknown" else 0
        return replace(
            RowCounts(**{field.name: counts[field.name] for field in fields(RowCounts)}),
            scored=self.rows - unlabelled - counts["hidden"],
            unlabelled=unlabelled,
            assumed_negative=silent - unlabelled,
            late=self.window.late if self.window else 0,
        )

    @property
    def segments(self) -> list[list[str]]:
        """For each dimension, the values that have been given figures of their own."""
        most = self.settings.max_segments
        return [dimension.values[:most] for dimension in self.breakdown.dimensions]

    @property
    def has_other_segments(self) -> bool:
        """Whether some dimension had more values than `max_segments`."""
        return any(dimension.has_others for dimension in self.breakdown.dimensions)

    @property
    def rows_to_trace_point(self) -> int:
        """How many more predictions the trace's next point waits for."""
        trace = self.trace
        assert trace, "the monitor has no trace"
        return trace.step - self.rows % trace.step

    def judge_by(self, settings: MonitorSettings) -> None:
        """Take the alarms' settings and the reference from these, with no record of a change."""
        self.settings = replace(self.settings, alarms=settings.alarms, reference=settings.reference)

    def rename_dimension(self, name: str) -> None:
        """Give the first dimension the name that its column has now."""
        self.breakdown.dimensions.first.name = name

    def count_invalid(self, predictions: int = 0, labels: int = 0) -> None:
        """Count rows that were read just now, but set aside."""
        for count, are_labels in ((predictions, False), (labels, True)):
            if count:
                self.count_invalid_at(np.full(count, NO_TIME), are_labels=are_labels)

    def count_invalid_at(self, times: Times, *, are_labels: bool) -> None:
        """Count such rows at about these times. NO_TIME stands for the newest prediction's."""
        names = ("labels_read", "labels_invalid") if are_labels else ("read", "invalid")
        self.counts.update(dict.fromkeys(names, len(times)))
        recent = self.ledger.recent if are_labels else self.recent
        recent.add(np.where(times == NO_TIME, self.ledger.newest, times), "read", "invalid")

    def check_silence(self) -> None:
        """Once the labels have ended, refuse them if they name no negative and one is needed."""
        overall = self.flush().groups[Group()].champion.snapshot
        named_none = not self.counts["negatives_read"]
        if named_none and has_only_positives(self.row_counts(), overall):
            raise InputError("every label is positive. ", SILENCE_ADVICE)

    def treat_repeats(self, *, replace: bool = False, compare_times: bool = True) -> None:
        """Say what becomes of a row whose id is on hold, until the monitor is loaded again.

        It may `replace` the row that holds the id. A service does not `compare_times`, as a row
        that is sent again may get a new time of arrival.
        """
        self.replaces, self.ledger.times_tell_rows_apart = replace, compare_times

    def take_any_order(self, segments: Mapping[Name, Iterable[str]]) -> None:
        """For a part of an unordered table: let nothing expire, and keep these segments apart."""
        self.ledger.expires = False
        if segments:
            self.name((), segments)
        for dimension in self.breakdown.dimensions:
            dimension.reserve(segments.get(dimension.name, ()))

    def use_archive(self, archive: Archive) -> Mapping[int, State]:
        """Let old periods retire, and find their figures there. Call again after a load.

        It returns the figures that the archive lacks, if the monitor was once taken out of another.
        """
        periods = self.breakdown.periods
        return periods.use_archive(archive) if periods else {}

    def hold_in_memory(self) -> None:
        """Take in all that outside tables and the archive hold, and use them no more."""
        self.ledger.move_to(MemoryTable(), MemoryTable())
        if periods := self.breakdown.periods:
            periods.take_back_archive()

    def retire_periods(self) -> dict[int, State]:
        """Return the figures of the periods that retire now, which the archive must then hold."""
        if not (self.breakdown.periods and self.breakdown.periods.may_retire):
            return {}
        breakdown = self.flush()  # a buffered row may be of a period that is now old enough
        assert breakdown.periods
        estimator = self.estimator(self.reading()) if self.held_out.rows else None
        return breakdown.periods.retire(
            self.ledger.horizon,
            breakdown.groups,
            breakdown.models,
            estimator.of_period if estimator else None,
        )

    def check_mergeable(self, other: "Engine") -> None:
        self.settings.check_mergeable(other.settings)
        self.rule.merge(other.rule)
        self.flush().check_mergeable(other.flush())
        self.ledger.check_mergeable(other.ledger)

    def merge(self, other: "Engine") -> None:
        """Take in the rows of an engine that has just passed `check_mergeable`."""
        self.counts["cut_short"] += self._cut_short(other) + other._cut_short(self)
        had = {*self._parts(), *other._parts(), *self.lost_in_merge, *other.lost_in_merge}
        codes = self.breakdown.merge(other.breakdown, self.rows)
        dimensions = zip(self.breakdown.dimensions, codes, strict=False)
        counted = [dimension.counted_as(own) for dimension, own in dimensions]
        self.judging.merge(other.judging, self.rows, counted)
        self.ledger.dimensions = len(self.breakdown.dimensions.all)
        self.ledger.merge(other.ledger, self.rows, codes)
        self.held_out = self.held_out.merged(other.held_out, self.rows, codes)
        self.clock.merge(other.clock)
        self.changes = self.changes.merged(other.changes, self.rows)
        self.rule, self.rows = self.rule.merge(other.rule), self.rows + other.rows
        self.counts.update(other.counts)
        self.recent.merge(other.recent)
        self.window = self.trace = None
        self.lost_in_merge = sorted(had - set(self._parts()))

    def to_state(self) -> State:
        state = self.state_without_pieces()
        return with_pieces(state, [piece.to_state() for piece in self.pieces()])

    def pieces(self) -> list[Piece]:
        return [*self.breakdown.pieces(), *self.judging.triangle.pieces()]

    def state_without_pieces(self) -> State:
        """Return the state without its `pieces`, which a store writes only when they change."""
        self._settled_evidence()
        state: State = to_state(self)
        return state

    @classmethod
    def from_state(cls, state: State) -> "Engine":
        empty = cls(from_state(MonitorSettings, state["settings"]), LabelRule())
        engine = from_state(empty, state)
        engine.breakdown.dimensions.is_settled |= engine.rows > 0
        engine.ledger.dimensions = len(engine.breakdown.dimensions.all)
        return engine

    def _settled_evidence(self) -> Evidence:
        """Flush the breakdown, and return its evidence without the rows that it need not keep."""
        breakdown = self.flush()
        breakdown.evidence = breakdown.evidence.settled(self.ledger.newest)
        return breakdown.evidence

    def _cut_short(self, other: "Engine") -> int:
        """Return how many rows the other's label clock would make mature while labels lack."""
        periods = self.breakdown.periods
        if periods and self.ledger.expires and self.ledger.counts["pending"]:
            return periods.maturing(other.clock.time)
        return 0

    def _parts(self) -> list[str]:
        """Return the names of the parts that a merge may have to drop."""
        parts = {"window": self.window, "trace": self.trace}
        return [
            name for name, part in (parts | {"periods": self.breakdown.periods}).items() if part
        ]

    def _after_as_of(self, times: Times) -> Mask:
        as_of = self.settings.as_of
        return np.zeros(len(times), bool) if as_of is None else times > as_of

    def _known_labels(self, rows: Rows) -> Rows:
        """Blank the labels that came with their rows but are dated too late to count."""
        if self.settings.as_of is not None:
            undated = (rows.label >= 0) & (rows.column("label_time") == NO_TIME)
            self.counts["undated"] += int(np.count_nonzero(undated))
        if rows.label_time is None:
            return rows
        unknown = self._after_as_of(rows.label_time)
        self.clock.see_labels(rows.label_time[~unknown])
        late = ~unknown & self.past_retention(rows)
        count = int(np.count_nonzero(late))
        self.counts.update(labels_read=count, labels_too_late=count)
        self.ledger.recent.add(rows.label_time[~unknown & (rows.label_time != NO_TIME)], "read")
        self.ledger.recent.add(rows.label_time[late], "too_late")
        unknown |= late
        label = np.where(unknown, np.int8(-1), rows.label)
        return replace(rows, label=label, label_time=np.where(unknown, NO_TIME, rows.label_time))

    def _without_silence(self, rows: Rows) -> Rows:
        """Return the rows with the label that silence stands for, where it stands for one."""
        if self.settings.silence == "negative":
            return replace(rows, label=rows.label + (rows.label == -1))
        return rows

    def _as_scored(self, rows: Rows) -> Rows:
        """Return the rows with the labels that the figures count. A blocked row's is HIDDEN."""
        return self._without_silence(rows.hiding())

    def _take_note(self, old: Rows | None, new: Rows) -> None:
        """Keep the counts, the label clock and the hold-out up with rows that replace others."""
        for sign, rows in ((-1, old), (1, new)):
            if rows:
                is_silent = rows.label < 0
                self.counts["silent"] += sign * int(is_silent.sum())
            if rows and (hiding := rows.hiding()) is not rows:
                is_hidden = (hiding.label == HIDDEN) & (rows.decision != HELD_OUT)
                self.counts["hidden"] += sign * int(is_hidden.sum())
                self.counts["hidden_silent"] += sign * int((is_hidden & is_silent).sum())
        self.clock.see_rows(new)
        self.held_out = self.held_out.exchanged(old, new)

    def _score(self, rows: Rows, ids: Ids | None) -> None:
        self.breakdown.add(rows, ids)
        self.rows += len(rows)
        champion = rows.of_model(0)
        for piece in self.trace.pieces(champion) if self.trace else [champion]:
            if self.window:
                self.window.add(piece)
            if self.trace:
                self.trace.add(piece, self.window)

    def _restate(self, old: Rows, new: Rows, ids: Ids) -> None:
        self._take_note(old, new)
        places = self.breakdown.evidence.places(new)
        self.judging.restate(self._for_judging(old), self._for_judging(new), places)
        old, new = self._as_scored(old), self._as_scored(new)
        changed = (old.label != new.label) | (new.label == 1)  # a positive's age may have changed
        if changed.any():
            self.recount(old.take(changed), new.take(changed), ids.take(changed))

    def _for_judging(self, rows: Rows) -> Rows:
        """Return rows with the segments that they count in, and no times if the first had none."""
        rows = self.breakdown.dimensions.counted(rows.hiding())
        return rows if self.breakdown.evidence.is_timed else replace(rows, time=None)

    def _move_on(self) -> None:
        if self.breakdown.is_due:
            self.flush()


section("monitor", Engine)
section(
    "piece",
    {
        "groups": Default([SAVED_GROUP], []),
        "periods": Default([SAVED_PERIOD], []),
        "blocks": Default([SavedBlock], []),
    },
)
