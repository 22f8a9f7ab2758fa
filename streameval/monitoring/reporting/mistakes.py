"""The rows behind a report: the champion's mistakes since a time, in an incident, or in a slice."""

from collections.abc import Sequence
from typing import Any

from streameval.errors import InputError, option, show
from streameval.evaluation.times import NO_TIME, microseconds
from streameval.explain import Explainer
from streameval.judging import Alarm
from streameval.judging.alarm import FOR_EVER
from streameval.judging.incidents import Incident
from streameval.monitoring.engine import Engine
from streameval.monitoring.reporting.assembly import report_of
from streameval.monitoring.reporting.context import Context


def mistakes_of(
    engine: Engine, since: int | None, incident: str | None, where: Sequence[str]
) -> tuple[Any, str | None]:
    """Return the table of the mistakes that meet every condition, and why it lacks some, if so.

    `incident` is the id of an incident or an alarm, and stands for its span and its segment.
    Each of `where` names a segment, as in "channel=app".
    """
    start, end = NO_TIME if since is None else since, FOR_EVER
    if incident is not None:
        event = _event(engine, incident)
        onset, end = _span(event)
        start = max(start, onset)
        if event.segment is not None:
            where = [*where, f"{event.dimension}={event.segment}"]
    explainer = engine.explainer()
    table = explainer.mistakes(start, end, [_segment(explainer, text) for text in where])
    evidence = explainer.evidence
    is_cut = evidence.cut_by != "retention" if start == NO_TIME else start < evidence.start
    return table, explainer.gap if is_cut else None


def _event(engine: Engine, id: str) -> Incident | Alarm:
    """Return the champion's incident with this id or, if there is none, its alarm."""
    report = report_of(engine, None, Context())
    events: list[Incident | Alarm] = [*report.incidents, *report.alarms]
    event = next((event for event in events if event.id == id), None)
    if event is None:
        known = ", ".join(incident.id for incident in report.incidents[-5:]) or "none"
        raise InputError(option("incident"), f" {show(id)} names no incident (newest: {known})")
    if event.model not in (None, next(iter(report.models))):
        raise InputError(f"incident {id} is a challenger's, and only the champion's rows are kept")
    return event


def _span(event: Incident | Alarm) -> tuple[int, int]:
    """Return the places [start, end) of its rows: times or, without those, row numbers."""
    if event.onset_time is None:
        return event.onset_row, FOR_EVER if event.end_row is None else event.end_row + 1
    end = FOR_EVER if event.end_time is None else microseconds(event.end_time)
    return microseconds(event.onset_time), end


def _segment(explainer: Explainer, text: str) -> tuple[int, int]:
    """Return the dimension and the code that NAME=VALUE stands for. Either may hold "=" too."""
    for index, (name, values) in enumerate(explainer.dimensions.items()):
        value = text.removeprefix(f"{name or 'model_version'}=")
        if value != text and value in values:
            return index, values.index(value)
    named = (name or "model_version" for name, values in explainer.dimensions.items() if values)
    raise InputError(
        option("where"),
        f" {show(text)} names no segment; give NAME=VALUE, with a value that some row has "
        f"(names: {', '.join(map(show, named)) or 'none'})",
    )
