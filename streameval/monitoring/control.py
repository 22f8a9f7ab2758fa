"""MonitorControl: what the command line, the service and Spark need of a Monitor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from streameval.errors import Unfinished
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.times import NO_TIME
from streameval.monitoring import reconfigure
from streameval.monitoring.breakdown.dimensions import Name
from streameval.monitoring.changes import Setup
from streameval.monitoring.engine import Engine
from streameval.monitoring.intake import COLUMNS, read_labels, read_predictions
from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.reporting.timeline import Timeline
from streameval.monitoring.settings import MonitorSettings
from streameval.report.report import Report
from streameval.report.results import SettingChange
from streameval.state import restore


class Clocks(NamedTuple):
    """How far a monitor's stream has come."""

    rows: int  # the predictions that have been accepted
    newest: int  # the time of the newest of them
    newest_label: int  # what the label feed's clock would be if it had never been declared
    declared: int  # the time that `labels_complete_until` was last given

    @property
    def latest(self) -> int:
        return max(self.newest, self.newest_label, self.declared)


class MonitorControl:
    """The calls on a monitor that serve this package's own front ends, and are not public.

    They are the calls that need the monitor's locks, or its guard against an interrupted change.
    Whatever only concerns the state is a method of the `engine`.

    It holds nothing but the monitor, so make one wherever it is needed. Times are microseconds,
    or NO_TIME.
    """

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    @property
    def engine(self) -> Engine:
        """The engine, with every row so far. Do not keep it: a change of settings replaces it."""
        return self._monitor._engine

    @property
    def settings(self) -> MonitorSettings:
        return self.engine.settings

    @property
    def clocks(self) -> Clocks:
        engine = self.engine
        return Clocks(
            rows=engine.rows,
            newest=engine.ledger.newest,
            newest_label=replace(engine.clock, declared=NO_TIME).time,
            declared=engine.clock.declared,
        )

    def oldest_time(self) -> int:
        """Return the oldest prediction's time. This has the triangle count its waiting rows."""
        triangle = self.engine.judging.triangle
        return triangle.extent[0] if triangle.is_timed and triangle.extent else NO_TIME

    def report(self, since: Any, context: Context) -> Report:
        """Return what `Monitor.report` gives, built with what the caller knows besides."""
        return self._monitor._report(since, context)

    def mistakes(
        self, since: Any, incident: str | None, where: Sequence[str]
    ) -> tuple[Any, str | None]:
        """Return what `Monitor.mistakes` gives and, in place of a warning, which rows it lacks."""
        return self._monitor._mistakes(since, incident, where)

    def change_settings(
        self,
        settings: MonitorSettings,
        models: Sequence[str] | None = None,
        dimensions: Sequence[Name] | None = None,
        *,
        lead: str = "the figures were counted in another way",
        remedy: str = "give the settings as they were",
    ) -> list[SettingChange]:
        """Go on under these settings, and return what changed. A refusal changes nothing.

        Names that are not given stay as they are. A refusal begins with `lead` and ends with
        `remedy`. Tables that are kept elsewhere may be rewritten, so save them with the state.
        """
        engine, monitor = self.engine, self._monitor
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

    def add_if_all_count(self, score: Any = None, **columns: Any) -> bool:
        """Add predictions or, with no score, labels. If any would be left out, add none."""
        engine = self.engine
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

    def forget_labels(self, id: Any) -> None:
        """Take back every label that these ids have had, so that others can take their place."""
        self._monitor._change("forget_labels", self.engine.forget_labels, Ids.read(id))

    def timeline(self) -> Timeline:
        """Return every period as it stands now, for any thread to read."""
        engine = self.engine
        return Timeline(engine.flush(), engine.clock.time, engine.ledger.horizon)


def empty_monitor(settings: MonitorSettings) -> Monitor:
    """Return a Monitor with these settings and no rows, whose labels are 1 and 0."""
    return restore(Monitor, Engine(settings, LabelRule(None, None)).to_state())
