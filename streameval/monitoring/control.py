"""MonitorControl: what the command line, the service and Spark need of a Monitor."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from streameval.errors import InputError, Unfinished
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.times import NO_TIME, Times
from streameval.monitoring import reconfigure
from streameval.monitoring.changes import Setup
from streameval.monitoring.context import Context
from streameval.monitoring.dimensions import Name
from streameval.monitoring.engine import Engine
from streameval.monitoring.groups import Group
from streameval.monitoring.ids import Ids
from streameval.monitoring.intake import COLUMNS, read_labels, read_predictions
from streameval.monitoring.ledger_table import LedgerTable, MemoryTable
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.periods import Archive
from streameval.monitoring.settings import MonitorSettings
from streameval.monitoring.timeline import Timeline
from streameval.report.report import Report
from streameval.report.results import RowCounts, SettingChange, has_only_positives
from streameval.report.sentences import SILENCE_ADVICE
from streameval.state import Piece, State, restore


class Clocks(NamedTuple):
    """How far a monitor's stream has come."""

    rows: int  # the predictions that have been accepted
    oldest: int  # the times of the predictions
    newest: int
    newest_label: int  # what the label feed's clock would be if it had never been declared
    declared: int  # the time that `labels_complete_until` was last given

    @property
    def latest(self) -> int:
        return max(self.newest, self.newest_label, self.declared)


class MonitorControl:
    """The calls on a monitor that serve this package's own front ends, and are not public.

    It holds nothing but the monitor, so make one wherever it is needed. Times are microseconds,
    or NO_TIME.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    @property
    def settings(self) -> MonitorSettings:
        return self._engine.settings

    @property
    def dimensions(self) -> tuple[Name, ...]:
        """The names of those in use."""
        return self._engine.setup.dimensions

    @property
    def clocks(self) -> Clocks:
        engine = self._engine
        triangle = engine.judging.triangle
        return Clocks(
            rows=engine.rows,
            oldest=triangle.extent[0] if triangle.is_timed and triangle.extent else NO_TIME,
            newest=engine.ledger.newest,
            newest_label=replace(engine.clock, declared=NO_TIME).time,
            declared=engine.clock.declared,
        )

    @property
    def segments(self) -> list[list[str]]:
        """For each dimension, the values that have been given figures of their own."""
        return [it.values[: self.settings.max_segments] for it in self._engine.breakdown.dimensions]

    @property
    def has_other_segments(self) -> bool:
        """Whether some dimension had more values than `max_segments`."""
        return any(dimension.has_others for dimension in self._engine.breakdown.dimensions)

    @property
    def rows_to_trace_point(self) -> int:
        """How many more predictions the trace's next point waits for."""
        trace = self._engine.trace
        assert trace, "the monitor has no trace"
        return trace.step - self._engine.rows % trace.step

    def row_counts(self) -> RowCounts:
        """The report's counts alone, which cost next to nothing."""
        return self._engine.row_counts()

    def report(self, since: Any, context: Context) -> Report:
        """Return what `Monitor.report` gives, built with what the caller knows besides."""
        return self._monitor._report(since, context)

    def mistakes(self, since: Any) -> tuple[Any, str | None]:
        """What `Monitor.mistakes` gives, and in place of a warning, which rows it lacks."""
        return self._monitor._mistakes(since)

    def change_settings(
        self,
        settings: MonitorSettings,
        models: Sequence[str] | None = None,
        dimensions: Sequence[Name] | None = None,
        *,
        lead: str = "the figures were counted in another way",
        remedy: str = "give the settings as they were",
    ) -> list[SettingChange]:
        """Go on under these settings and names, or refuse and change nothing. Says what changed.

        Names that are not given stay as they are. A refusal begins with `lead` and ends with
        `remedy`. Tables that are kept elsewhere may be rewritten, so save them with the state.
        """
        engine, monitor = self._engine, self._monitor
        old = engine.setup
        new = old._replace(settings=settings)
        if engine.rows:  # or else the first rows give the names
            new = Setup(
                settings,
                old.models if models is None else tuple(models),
                old.dimensions if dimensions is None else tuple(dimensions),
            )
        if new == old:
            return []
        reconfigure.check(engine, new, lead, remedy)
        change = reconfigure.change_to(engine, new)
        monitor._state = cast(Engine, Unfinished("change_settings"))
        monitor._state = reconfigure.reconfigured(engine, change)
        return list(change.listed())

    def judge_by(self, settings: MonitorSettings) -> None:
        """Take the alarms' settings and the reference from these, with no record of a change."""
        engine = self._engine
        engine.settings = replace(
            engine.settings, alarms=settings.alarms, reference=settings.reference
        )

    def rename_dimension(self, name: str) -> None:
        """Give the first dimension the name that its column has now."""
        self._engine.breakdown.dimensions.first.name = name

    def count_invalid(self, predictions: int = 0, labels: int = 0) -> None:
        """Count rows that were read just now, but set aside."""
        for count, are_labels in ((predictions, False), (labels, True)):
            if count:
                self.count_invalid_at(np.full(count, NO_TIME), are_labels=are_labels)

    def count_invalid_at(self, times: Times, *, are_labels: bool) -> None:
        """The same for rows of about these times. NO_TIME stands for the newest prediction's."""
        engine = self._engine
        names = ("labels_read", "labels_invalid") if are_labels else ("read", "invalid")
        engine.counts.update(dict.fromkeys(names, len(times)))
        recent = engine.ledger.recent if are_labels else engine.recent
        recent.add(np.where(times == NO_TIME, engine.ledger.newest, times), "read", "invalid")

    def add_if_all_count(self, score: Any = None, **columns: Any) -> bool:
        """Add predictions or, with no score, labels. If any would be left out, add none."""
        engine = self._engine
        if score is None:
            labels = read_labels(
                engine.settings, engine.rule, *map(columns.get, ("id", "label", "label_time"))
            )
            if engine.ledger.would_leave_out(labels.ids, labels.time):
                return False
            self._monitor.add_labels(**columns)
            return True
        models, columns = engine.breakdown.models, {name: columns.get(name) for name in COLUMNS}
        new = read_predictions(engine.settings, engine.rule, models, score=score, **columns)
        screened = engine.screen(new)
        if len(screened.predictions.rows) < len(new.rows) or engine.past_retention(new.rows).any():
            return False
        self._monitor._change("add_predictions", engine.add_predictions, screened)
        return True

    def check_silence(self) -> None:
        """Once the labels have ended, refuse them if they name no negative and one is needed."""
        overall = self._engine.flush().groups[Group()].champion.snapshot
        named_none = not self._engine.counts["negatives_read"]
        if named_none and has_only_positives(self.row_counts(), overall):
            raise InputError("every label is positive. ", SILENCE_ADVICE)

    def use_tables(self, predictions: LedgerTable, waiting_labels: LedgerTable) -> None:
        """Keep the ledger's rows elsewhere, and out of saved states. Call again after a load."""
        self._engine.ledger.move_to(predictions, waiting_labels)

    def use_archive(self, archive: Archive) -> Mapping[int, State]:
        """Let old periods retire, and find their figures there. Call again after a load.

        It returns the figures that the archive lacks, if the monitor was once taken out of another.
        """
        periods = self._engine.breakdown.periods
        return periods.use_archive(archive) if periods else {}

    def treat_repeats(self, *, replace: bool = False, compare_times: bool = True) -> None:
        """Say what becomes of a row whose id is on hold, until the monitor is loaded again.

        It may `replace` the row that holds the id. A service does not `compare_times`, as a row
        that is sent again may get a new time of arrival.
        """
        self._engine.replaces, self._engine.ledger.times_tell_rows_apart = replace, compare_times

    def forget_labels(self, id: Any) -> None:
        """Take back every label that these ids have had, so that others can take their place."""
        self._monitor._change("forget_labels", self._engine.forget_labels, Ids.read(id))

    def hold_in_memory(self) -> None:
        """Undo `use_tables` and `use_archive`, and take in all that those hold."""
        self._engine.ledger.move_to(MemoryTable(), MemoryTable())
        if periods := self._engine.breakdown.periods:
            periods.take_back_archive()

    def retire_periods(self) -> dict[int, State]:
        """The figures of the periods that retire now, which the archive must hold from here on."""
        engine = self._engine
        if not (engine.breakdown.periods and engine.breakdown.periods.may_retire):
            return {}
        breakdown = engine.flush()  # a buffered row may be of a period that is now old enough
        assert breakdown.periods
        return breakdown.periods.retire(engine.ledger.horizon, breakdown.groups, breakdown.models)

    def timeline(self) -> Timeline:
        """Every period as it stands now, for any thread to read."""
        engine = self._engine
        return Timeline(engine.flush(), engine.clock.time, engine.ledger.horizon)

    def state_without_pieces(self) -> State:
        """Call it before `pieces`, with which it makes the whole state."""
        return self._engine.state_without_pieces()

    def pieces(self) -> list[Piece]:
        return self._engine.pieces()

    def leave_on_disk(self, names: Collection[str], read: Callable[[str], list[State]]) -> None:
        """Say that these pieces were loaded as outlines, and how to read each one whole."""
        self._engine.breakdown.groups.leave_on_disk(names, read)

    def take_any_order(self, segments: Mapping[Name, Iterable[str]]) -> None:
        """For a part of an unordered table: let nothing expire, and keep these segments apart."""
        self._engine.ledger.expires = False
        if segments:
            self._engine.name((), segments)
        for dimension in self._engine.breakdown.dimensions:
            dimension.reserve(segments.get(dimension.name, ()))

    def settle(self, newest: int = NO_TIME) -> None:
        """Forget every id, so as to merge. Counts stay as they are when the clock is `newest`."""
        self._engine.ledger.settle(newest)

    @property
    def _engine(self) -> Engine:
        return self._monitor._engine


def empty_monitor(settings: MonitorSettings) -> Monitor:
    """A Monitor with these settings and no rows, whose labels are 1 and 0."""
    return restore(Monitor, Engine(settings, LabelRule(None, None)).to_state())
