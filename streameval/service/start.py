"""What a service starts with: the options of its last start, but for those that were given."""

from typing import Any

from streameval.errors import InputError
from streameval.evaluation.times import as_duration, duration_text
from streameval.monitoring.control import empty_monitor
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.settings import MonitorSettings
from streameval.readers.convert import Converter
from streameval.readers.fields import Fields, Spelling
from streameval.run.times import with_times_read
from streameval.service.facts import Facts
from streameval.service.ingest import RecordReader
from streameval.settings.given import Given
from streameval.settings.table import SERVICE_RETENTION, STORED_BINS


def monitor_and_reader(given: Given, facts: Facts | None = None) -> tuple[Monitor, RecordReader]:
    """Return an empty monitor and a reader. `facts` are what a folder has kept of its settings."""
    if facts and facts.settings:
        spelling, named = facts.spelling.updated(given), facts.fields.updated(given)
        settings = facts.settings.updated(with_times_read(given, spelling))
    else:
        spelling, named = Spelling().updated(given), Fields.of(given)
        settings = MonitorSettings.of(_defaults(given) | with_times_read(given, spelling))
    if named.label == "" and settings.silence != "negative" and named.id != "":
        raise InputError("with --label '' every label is a positive; pass --silence negative")
    if len(set(scores := given.get("score", ()))) < len(scores):
        raise InputError("--score names one field twice")
    Converter(named, spelling)  # refuses a bad spelling now, not at a post
    return empty_monitor(settings), RecordReader(named, spelling, settings.silence)


def _defaults(given: Given) -> dict[str, Any]:
    """Return the defaults that give the page its charts, and keep memory and disk bounded."""
    maturity = as_duration(given.get("maturity", "0s"), "maturity", allow_zero=True)
    retention = duration_text(max(SERVICE_RETENTION, 2 * maturity))
    return {"retention": retention, "max_bins": STORED_BINS, "every": "auto", "trace": "auto"}
