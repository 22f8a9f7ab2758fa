"""The one rule for the options of a later run or start: what is left out is kept.

`given` names the options that the user gave, or asked to have reset. Two of them can also be given
in part, which leaves the rest: "threshold=new" is that of one model, "threshold=" that of the
models with none of their own, and "min_change=cost" the least change of one kind.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from streameval.errors import InputError, OptionError, option
from streameval.metrics.cost import Cost
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.settings import MonitorSettings
from streameval.readers.fields import FIELDS, Fields, Spelling
from streameval.readers.history import frozen
from streameval.state import State

MAX_BINS = 2**14  # the default of a store with a retention, which has a sketch for every period

_CLASSES = ("positive", "negative")  # values may be added to these
_PARTS_OF_FIELDS = {"deciders": "decision", "bands": "segment"}
_CELLS = ("fp", "fn", "tp", "tn")
RESETTABLE = (
    "threshold", *(f"cost_{cell}" for cell in _CELLS), "silence", "false_alarm_every",
    "min_change", "no_drift", "reference", "time_format", "decimal", "separator", "encoding",
    "no_header", "sheet",
)  # fmt: skip


def given_names(values: Mapping[str, Any], reset: Iterable[str]) -> set[str]:
    """Return `given` for these options and their values, and for those that are to be reset.

    >>> sorted(given_names({"min_change": ["cost=0.9"], "threshold": 0.3}, ["cost-fn"]))
    ['cost_fn', 'min_change=cost', 'threshold=']
    """
    given = set(values) - {"threshold", "min_change"}
    for name in values.keys() - given:
        value = values[name]
        if isinstance(value, Mapping):
            keys = [key or "" for key in value]
        elif isinstance(value, list | tuple):
            keys = [text.rpartition("=")[0].strip() for text in value]
        else:
            keys = [""]
        given |= {f"{name}={key}" for key in keys}
    for text in reset:
        if (name := text.lstrip("-").replace("-", "_")) not in RESETTABLE:
            choices = ", ".join(RESETTABLE).replace("_", "-")
            raise OptionError("reset", text, f"is not one of {choices}")
        if name in values:
            raise InputError(option(name), " is both given and reset; leave out one or the other")
        given.add(name)
    return given


def kept_settings(
    stored: MonitorSettings, arguments: dict[str, Any], given: Collection[str]
) -> MonitorSettings:
    """Return the stored settings, with those of Monitor's arguments that were given."""
    if "every" not in given:  # top_k is checked against it
        arguments = arguments | {"every": stored.described()["every"]}
    today = MonitorControl(Monitor(**arguments)).settings
    values = {name: value for name, value in vars(today).items() if name in given}
    values["thresholds"] = ({} if "threshold" in given else stored.thresholds) | today.thresholds
    if "threshold=" in given:
        values["threshold"] = today.threshold
    if prices := {cell: getattr(today.prices, cell) for cell in _CELLS if f"cost_{cell}" in given}:
        values["cost"] = Cost(**stored.prices.to_dict() | prices)
    names = {name.partition("=")[0] for name in given}
    if names & {"drift", "no_drift", "false_alarm_every", "min_change"}:
        values["alarms"] = today.alarms
    if stored.alarms and today.alarms and "drift" not in given:
        least = dict(stored.alarms.min_change)
        for kind, change in today.alarms.min_change.items():
            if "min_change" in given or f"min_change={kind}" in given:
                least[kind] = change
        alarms = today.alarms if "false_alarm_every" in given else stored.alarms
        values["alarms"] = replace(alarms, min_change=least)
    return replace(stored, **values)


def kept_spelling(stored: Spelling, today: Spelling, given: Collection[str]) -> Spelling:
    """Return the stored spelling with what was given. Label values are added to the old ones."""
    values = {name: value for name, value in vars(today).items() if name in given}
    for name in _CLASSES:
        words = map(str, (*getattr(stored, name), *values.get(name, ())))
        values[name] = tuple(dict.fromkeys(words))
    return replace(stored, **values)


def kept_fields(stored: Fields, today: Fields, given: Collection[str]) -> Fields:
    """Return a service's stored fields, with those that were named today."""
    names = [name for name in FIELDS if name in given]
    names += [part for part, name in _PARTS_OF_FIELDS.items() if name in given]
    return replace(stored, **{name: getattr(today, name) for name in names})


def spelling_from(state: State | None, timezone: str) -> Spelling:
    return replace(Spelling(**frozen(state or {})), timezone=timezone)


def state_of_spelling(spelling: Spelling) -> State:
    words = {name: list(map(str, getattr(spelling, name))) for name in _CLASSES}
    return asdict(spelling) | words | {"timezone": str(spelling.timezone)}


def as_options(fields: Fields) -> dict[str, list[str]]:
    """Return each field that has a column, as its option is written."""
    values = {name: getattr(fields, name) for name in FIELDS}
    found = {
        name: list(value) if isinstance(value, tuple) else [value] for name, value in values.items()
    }
    found["segment"] = fields.layout()["segment"] or found["segment"]
    for at, model in enumerate(fields.deciders):
        if model:
            found["decision"][at] = f"{fields.score[model]}={fields.decision[at]}"
    return {name: columns for name, columns in found.items() if columns not in ([], [None])}
