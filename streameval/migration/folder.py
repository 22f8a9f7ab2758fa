"""What a service's folder holds beside its monitor: its facts, and its rows on hold."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import as_duration
from streameval.judging import Alarm
from streameval.state import State
from streameval.state.schema import held_prediction

Records = NDArray[np.void]


def translated_facts(facts: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the facts of a journal of this format as today's."""
    if version <= 1:
        facts = _facts_of_format_1(facts)
    if version <= 2 and (arrivals := facts.get("arrivals")):  # a day's longest pause, uncounted
        arrivals["gaps"] = [[*gap, 1][:3] for gap in arrivals["gaps"]]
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
    monitor: State,
) -> tuple[np.dtype[np.void], Callable[[Records], Records]] | None:
    """Return the layout of a checkpoint's predictions and the way to today's, if they differ.

    A table that was begun in format 1 has no room for the decisions of challengers.
    """
    models, dimensions = monitor["ledger"]["models"], len(monitor["breakdown"]["dimensions"])
    if models < 2 or monitor["ledger"]["holds_challenger_decisions"]:
        return None

    def widened(old: Records) -> Records:
        new = np.empty(len(old), held_prediction(models, dimensions, models - 1))
        new["challenger_decisions"] = -1
        for name in old.dtype.names or ():
            new[name] = old[name]
        return new

    return held_prediction(models, dimensions, 0), widened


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
