"""Incidents and alarms in words: the list of them, and the incident that the story tells.

An incident is a fall in ranking or a rise in cost, with all the alarms that it raised. An alarm in
no incident, such as one about the scores alone, is called a shift. A `ToldIncident` holds the words
for an incident and a `Notice` those for an alarm, and each output lays them out in its own way.
"""

import math
from dataclasses import dataclass
from datetime import datetime

from streameval.judging import Alarm, kind_named
from streameval.judging.incidents import Incident
from streameval.render import explanations, text, wording
from streameval.report.report import Report

MOST_LISTED = 100  # of the incidents, and of the alarms

_ENDINGS = {
    "recovery": "recovered",
    "accepted": "accepted",
    "new level": "now the norm",
    "further change": "replaced",
    "new version": "ended by a new version",
    "new settings": "ended by new settings",
}


@dataclass(frozen=True)
class Notice:
    """An alarm in words."""

    alarm: Alarm
    title: str
    state: str
    finding: str
    when: str


@dataclass(frozen=True)
class ToldIncident:
    """An incident in words, with its alarms. Its number is its place in the report, from 1."""

    number: int
    incident: Incident
    title: str
    sentences: list[str]
    notices: list[Notice]


def featured(report: Report) -> Incident | None:
    """Return the incident that the story tells: an open one, or else the newest.

    The champion's come before a challenger's. Among open ones, all rows come before a segment.
    """

    def priority(incident: Incident) -> tuple[bool, bool, bool, int]:
        is_open = incident.status == "open"
        is_champions = not is_of_challenger(report, incident)
        return is_open, is_champions, is_open and incident.segment is None, incident.onset_row

    return max(report.incidents, key=priority, default=None)


def entries(report: Report) -> list[ToldIncident]:
    """Return the open incidents and then the others, each with the newest first."""
    numbered = list(enumerate(report.incidents, 1))[::-1]
    numbered.sort(key=lambda pair: pair[1].status != "open")
    by_id = {notice.alarm.id: notice for notice in notices(report)}
    return [
        ToldIncident(
            number=number,
            incident=incident,
            title=headline(report, incident),
            sentences=_sentences(report, incident),
            notices=[by_id[id] for id in incident.alarms if id in by_id],
        )
        for number, incident in numbered[:MOST_LISTED]
    ]


def notices(report: Report) -> list[Notice]:
    """Return the active alarms and then the others in words, each with the newest first."""
    alarms = sorted(report.alarms, key=lambda alarm: (not alarm.active, -alarm.row))
    return [notice(report, alarm) for alarm in alarms[:MOST_LISTED]]


def shifts(report: Report) -> list[Notice]:
    """Return the `notices` of the alarms that are in no incident."""
    return [notice for notice in notices(report) if notice.alarm.incident is None]


def hints(report: Report) -> list[str]:
    """Return how to read the list, and what it leaves out."""
    words = []
    if report.incidents:
        words.append(
            "An alarm's own onset and figures are as they seemed when it was raised, so they may "
            "differ from those of its incident."
        )
    for noun, events in (("incident", report.incidents), ("alarm", report.alarms)):
        if len(events) > MOST_LISTED:
            more = text.plural(len(events) - MOST_LISTED, f"more {noun}")
            words.append(f"The JSON report has {more}.")
    return words


def notice(report: Report, alarm: Alarm) -> Notice:
    """Return an alarm in words. The advice that ends its message is left to the story."""

    def at(row: int, time: datetime | None) -> str:
        return wording.calendar(report).spoken(time) if time else f"row {row:,}"

    kind, rose = kind_named(alarm.kind), alarm.after > alarm.before
    when = f"{alarm.kind.capitalize()} alarm, raised at {at(alarm.row, alarm.time)}"
    if alarm.end_row is not None:
        when += f" and ended at {at(alarm.end_row, alarm.end_time)}"
    return Notice(
        alarm=alarm,
        title=kind.headline(rose, wording.cost_name(report)) + place(report, alarm),
        state="active" if alarm.active else _ENDINGS.get(alarm.ended_by or "", "ended"),
        finding=text.sentence(alarm.summary or alarm.message),
        when=f"{when}.",
    )


def headline(report: Report, incident: Incident) -> str:
    """Return what happened, where and when."""
    change = kind_named(incident.kind).headline(True, wording.cost_name(report))
    when = "for a time, from" if incident.status == "recovered" else "around"
    onset = wording.moment(report, incident.onset_row, incident.onset_time)
    return f"{change}{place(report, incident)} {when} {onset}"


def levels(report: Report, incident: Incident) -> str:
    """Return a sentence on the levels before and since or, if one is unknown, the alarm's own."""
    before, since = incident.before, incident.since
    if not (math.isnan(before.roc_auc + since.roc_auc.value) or incident.kind == "misses"):
        estimated = "an estimated " if since.is_estimate else ""
        so_far = " so far" if wording.lacks_maturity(report) else ""
        subject = "Among the rows let through, ROC-AUC" if wording.has_blocks(report) else "ROC-AUC"
        words = f"{subject} went from {wording.level(before.roc_auc)} to {estimated}"
        words += f"{wording.level(since.roc_auc.value)}{so_far}"
        if not math.isnan(before.recall + since.recall.value):
            caught = text.percent(since.recall.value)
            words += f", and the share caught from {text.percent(before.recall)} to "
            words += f"about {caught}" if since.is_estimate else caught
        return f"{words}."
    lead = next(alarm for alarm in report.alarms if alarm.id == incident.alarms[0])
    kind = kind_named(lead.kind)
    words = f"{kind.subject(None)} went from {kind.format(lead.before, 0)} to "
    words += f"{kind.format(lead.after, 0)}, as it read when the alarm was raised."
    if since.is_estimate:
        words += " Those figures are of young labels, and the final ones are not known yet."
    return words


def ending(report: Report, incident: Incident) -> list[str]:
    """Return a sentence on how an incident ended, unless it is open."""
    if incident.status == "open":
        return []
    when = wording.moment(report, incident.end_row, incident.end_time)
    if incident.status == "recovered":
        return [f"It recovered around {when}."]
    return [f"It was accepted as the new normal at {when}, which is no sign of recovery."]


def opening(incident: Incident) -> str:
    """Return the first words of a sentence on what the model did during an incident."""
    return f"{'Since it began' if incident.status == 'open' else 'While it lasted'}, the model"


def place(report: Report, event: Alarm | Incident) -> str:
    """Return words such as " in channel app", or none for the champion's whole stream."""
    if event.model is not None and is_of_challenger(report, event):
        return f"{segment(event)} for model {text.name(event.model)}"
    return segment(event)


def segment(event: Alarm | Incident) -> str:
    """Return the part of the `place` that names some of the rows."""
    if event.segment is None:
        return ""
    return f" in {text.name(event.dimension or 'segment')} {text.name(event.segment)}"


def is_of_challenger(report: Report, event: Alarm | Incident) -> bool:
    return event.model not in (None, next(iter(report.models), None))


def _sentences(report: Report, incident: Incident) -> list[str]:
    """Return an incident's levels, its end, and its cost if that is known."""
    sentences = [levels(report, incident), *ending(report, incident)]
    if incident.explanation:
        sentences += explanations.sentences(
            report, incident.explanation, segment(incident), opening(incident)
        )
    return sentences
