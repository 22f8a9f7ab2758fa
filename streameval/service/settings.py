"""ServiceSettings: how a service is set up, and which changes its stored figures can bear."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streameval.errors import check_same_settings
from streameval.evaluation.times import SECOND
from streameval.monitoring.breakdown.dimensions import UNNAMED
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.settings import MonitorSettings
from streameval.notify import Receivers
from streameval.readers.fields import Fields
from streameval.report.results import SettingChange
from streameval.report.sentences import Note
from streameval.service.facts import Facts
from streameval.service.ingest import RecordReader
from streameval.service.log import EventLog
from streameval.store.guard import Limits

_LIMITS = Limits(max_ahead=600 * SECOND)
_REMEDY = (
    "leave it out to use the stored one, or give a new --state folder. The old figures stay "
    "readable: `streameval backup {} DESTINATION` copies them, and streameval.load opens either "
    "folder"
)


@dataclass(frozen=True, kw_only=True)
class ServiceSettings:
    """The options of `streameval monitor`, checked. Durations are in microseconds."""

    folder: Path
    monitor: Monitor  # an empty one with the right settings, among them a retention
    reader: RecordReader
    max_body: int = 8 * 2**20  # bytes
    max_queue: int = 32  # posts that have begun and have not been answered
    limits: Limits = _LIMITS
    checkpoint_every: int = 200_000  # rows, or other work that takes as long to do again
    notes: tuple[Note, ...] = ()  # put before each report's own
    log: EventLog = field(default_factory=EventLog)
    receivers: Receivers = field(default_factory=Receivers)
    clock: Callable[[], float] = time.time  # by which predictions arrive, in seconds since 1970

    @property
    def counting(self) -> MonitorSettings:
        return MonitorControl(self.monitor).settings

    @property
    def name(self) -> str:
        """What a notification calls this service."""
        return self.folder.resolve().name

    @property
    def retention(self) -> int:
        return self.counting.retention or 0

    @property
    def facts(self) -> dict[str, Any]:
        """What a folder keeps of these settings."""
        reader = self.reader
        return {
            "settings": self.counting,
            "fields": reader.fields,
            "spelling": reader.spelling,
            "layout": reader.layout(),
        }

    def counts_otherwise(self, facts: Facts) -> bool:
        """Whether the journal of a folder with these facts could not be replayed under ours."""
        layout = {name: facts.layout.get(name) for name in self.reader.layout()}
        stored = facts.settings, facts.fields.score, layout
        return stored != (self.counting, self.reader.models, self.reader.layout())

    def apply_to(self, control: MonitorControl, facts: Facts) -> list[SettingChange]:
        """Give these settings to the monitor of a folder with these facts.

        What its figures cannot bear is refused.
        """
        lead = f"the figures in {self.folder} were counted in another way"
        remedy = _REMEDY.format(self.folder)
        given, stored, layout = self.reader.fields, facts.fields, facts.layout
        has_values = list(map(bool, control.engine.segments))[: max(1, len(stored.segment))]
        is_recut = any(
            used and _edges(stored, at) != _edges(given, at) for at, used in enumerate(has_values)
        )
        before = _fixed(layout, stored.score, is_recut)
        after = _fixed(self.reader.layout(), stored.score, is_recut)
        check_same_settings(before, after, lead, remedy)
        dimensions = given.dimensions
        old = list(filter(None, control.engine.setup.dimensions))
        new = list(filter(None, dimensions))
        had_no_name = not layout and old == [UNNAMED]
        if len(old) == 1 and not new:  # a lone segment's field may have any name, or its own
            dimensions = [*old, *dimensions]
        elif len(old) == len(new) == 1 or (new and had_no_name):
            control.engine.rename_dimension(new[0])
        return control.change_settings(
            self.counting, given.score, dimensions, lead=lead, remedy=remedy
        )


def _edges(fields: Fields, at: int) -> tuple[str, ...]:
    return fields.bands[at] if at < len(fields.bands) else ()


def _fixed(layout: dict[str, Any], models: Sequence[str], is_recut: bool) -> dict[str, Any]:
    """Return the part of a layout that must not change.

    The monitor judges the version itself, a segment's name is free unless its bands are cut anew,
    and a model that is added may bring a decision.
    """
    return layout | {
        "segment": layout.get("segment") if is_recut else None,
        "model_version": None,
        "decision": [name for name in layout.get("decision") or () if name in models[1:]] or None,
    }
