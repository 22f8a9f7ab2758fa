"""What a service's folder holds beside its monitor: its facts, and its rows on hold."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import as_duration
from streameval.judging import Alarm
from streameval.migration import format1
from streameval.migration.gaps import fill_outbox, filled_settings
from streameval.state import opened, version_of
from streameval.state.ledger_records import held_prediction

Records = NDArray[np.void]


def translated_facts(facts: dict[str, Any], version: int, name: str) -> dict[str, Any]:
    """Return the facts of a journal of this format as today's. `name` is that of its folder."""
    if version <= 1:
        facts = _facts_of_format_1(facts)
    if version <= 2:
        facts = _facts_of_format_2(facts, name)
    return facts


def logged_by_id(logged: Mapping[str, bool], alarms: Iterable[Alarm]) -> dict[str, bool]:
    """Return the fact `logged_alarms` with today's keys for those of these alarms that it has.

    Until format 3 an alarm's key was what its id is made from, and only the alarm has both.
    """
    keys = {
        json.dumps([alarm.kind, alarm.model, alarm.segment, alarm.row]): f"alarm {alarm.id}"
        for alarm in alarms
    }
    return {keys.get(key, key): is_open for key, is_open in logged.items()}


def widening_of_rows_on_hold(
    data: bytes, source: str
) -> tuple[np.dtype[np.void], Callable[[Records], Records]] | None:
    """Return the layout of a checkpoint's predictions and the way to today's, if they differ.

    `data` is the checkpoint's saved monitor. A table that was begun in format 1 has no room for the
    decisions of challengers.
    """
    if version_of(data) > 2:
        return None
    with opened(data, source) as (version, contents):
        monitor = (format1.translate(contents) if version == 1 else contents)["monitor"]
    models, dimensions = monitor["ledger"]["models"], len(monitor["breakdown"]["dimensions"])
    if models < 2 or monitor["ledger"].get("holds_challenger_decisions"):
        return None
    layout = held_prediction(models, dimensions)
    names = [name for name in layout.names or () if name != "challenger_decisions"]

    def widened(old: Records) -> Records:
        new = np.empty(len(old), layout)
        new["challenger_decisions"] = -1
        for name in old.dtype.names or ():
            new[name] = old[name]
        return new

    return np.dtype([(name, layout[name]) for name in names]), widened


def _facts_of_format_2(old: dict[str, Any], name: str) -> dict[str, Any]:
    """A fact that was not known was None. Of the spelling, only two options were kept."""
    facts = {fact: value for fact, value in old.items() if value is not None}
    facts.setdefault("fields", {})["score"] = facts.pop("models", [])
    if arrivals := facts.get("arrivals"):  # each day had its longest pause, but no count
        arrivals["gaps"] = [[*gap, 1][:3] for gap in arrivals["gaps"]]
    if "settings" in facts:
        facts["settings"] = filled_settings(facts["settings"])
        id_format = facts.get("layout", {}).get("id_format") or "text"
        facts["spelling"] = {"timezone": facts["settings"]["timezone"], "id_format": id_format}
    if "outbox" in facts:
        fill_outbox(facts["outbox"], name)
    return facts


def _facts_of_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had other facts, and no seal, pieces or periods. A cleared fact was None."""
    first_rows = (old.get("lone") or {}).items()
    facts = {
        "label_words": old.get("words") or {},
        "predictions_have_times": bool(old.get("own_times")),
        "unconfirmed_rows": {kind: {"batch": n, "time": time} for kind, (n, time) in first_rows},
        "logged_alarms": old.get("alarms") or {},
    }
    if "settings" not in old:
        return facts
    settings = dict(old["settings"])
    prices = [name for name in settings if name.startswith("cost_")]
    settings["cost"] = {name.removeprefix("cost_"): settings.pop(name) for name in prices} or None
    for name in ("maturity", "retention"):
        settings[name] = settings[name] and as_duration(settings[name], name)
    alarms = {name: settings.pop(name, None) for name in ("false_alarm_every", "min_change")}
    settings["alarms"] = None if settings.pop("no_drift") else alarms
    return facts | {"models": settings.pop("score"), "settings": settings}
