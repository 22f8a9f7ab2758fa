"""What is drawn across the timeline's panels, in Plotly's schema.

Provisional periods are shaded, and each incident is a numbered band. An upright line marks each
alarm in no incident, each new version and each change of settings. Every panel has the `shapes`,
but only the top one has the labels.
"""

import math
from itertools import groupby

from streameval.judging.incidents import Incident
from streameval.render import incidents, style, wording
from streameval.render.style import Json
from streameval.render.timeline_axis import TimelineAxis
from streameval.report.report import Report

_MOST_CHANGES = 24  # of the newest changes of settings
_SHADE = "#c9a227"
_LABEL_HEIGHTS = 3  # at which the labels of neighbours are stacked


def shapes(report: Report, axis: TimelineAxis) -> list[Json]:
    """Return what every panel shows: the shading, the incidents' bands and the upright lines."""
    drawn = []
    for status, group in groupby(report.periods, lambda period: period.status):
        if status == "provisional":
            run = list(group)
            ends = axis.edges(run[0])[0], axis.edges(run[-1])[1]
            shade = {"type": "rect", "fillcolor": style.faint(_SHADE, 0.16), "layer": "below"}
            drawn.append(_box(axis, *ends) | shade | {"line": {"width": 0}})
    for _, x in _changes(report, axis):
        line = {"color": style.BLUE, "width": 1.5, "dash": "longdash"}
        drawn.append(_box(axis, x, x) | {"type": "line", "line": line})
    for entry, start, end in _bands(report, axis):
        colour = _colour(entry.incident)
        fill = {"type": "rect", "fillcolor": style.faint(colour, 0.1), "layer": "below"}
        edge = {"line": {"color": style.faint(colour, 0.5), "width": 1}}
        drawn.append(_box(axis, start, end) | fill | edge)
    for shift in incidents.shifts(report):
        if (onset := axis.place(shift.alarm.onset_row, shift.alarm.onset_time)) is not None:
            line = {"color": style.GREY, "width": 1, "dash": "dot"}
            drawn.append(_box(axis, onset, onset) | {"type": "line", "line": line})
    return drawn


def add_labels(figure: Json, report: Report, axis: TimelineAxis) -> None:
    """Add what one panel shows for all: each incident's number, each version's name, and a key."""
    for entry, start, _ in _bands(report, axis)[::-1]:  # so that an open one lies on top
        figure["layout"]["annotations"].append(_badge(axis.x(start), entry))
    for number, (name, x) in enumerate(_changes(report, axis)):
        height = 0.36 + 0.1 * (number % _LABEL_HEIGHTS)
        label: Json = {"xref": "x", "yref": "y domain", "x": axis.x(x), "y": height}
        label |= {"text": f" {style.legend_names([name])[0]} "}
        label |= {"font": {"color": "white", "size": 11}, "showarrow": False, "bgcolor": style.BLUE}
        figure["layout"]["annotations"].append(label)
    if wording.is_provisional(report):
        square = {"symbol": "square", "size": 13, "color": style.faint(_SHADE, 0.35)}
        key: Json = {"type": "scatter", "mode": "markers", "marker": square, "legendrank": 1002}
        figure["data"].append(key | {"name": "Provisional", "x": [None], "y": [None]})


def levels(report: Report, axis: TimelineAxis) -> list[Json]:
    """Return the ROC-AUC before and since the story's incident, each as a line across its rows.

    Their figures stand in the legend, where they cover neither each other nor the periods.
    """
    incident = incidents.featured(report)
    if not incident or incidents.place(report, incident) or not (span := axis.span(incident)):
        return []
    before, since = incident.before, incident.since
    is_in_sight = span[0] <= axis.end and span[1] >= axis.start
    if math.isnan(before.roc_auc + since.roc_auc.value) or not is_in_sight:
        return []
    first = max(axis.place(0, before.start_time) or axis.start, axis.start)
    later = "Meanwhile" if incident.status == "recovered" else "Since"
    lines = []
    for name, y, is_estimate, ends in (
        ("Before", before.roc_auc, False, (first, axis.place(None, before.end_time) or span[0])),
        (later, since.roc_auc.value, since.is_estimate, span),
    ):
        colour = style.PURPLE if is_estimate else _colour(incident) if name == later else style.BLUE
        words = f"{name}: {'about ' if is_estimate else ''}{wording.level(y)}"
        line = style.line(words, list(map(axis.x, ends)), [y, y], style.faint(colour, 0.6), width=5)
        lines.append(line | {"meta": name, "hoverinfo": "skip"})
    return lines


def _changes(report: Report, axis: TimelineAxis) -> list[tuple[str, float]]:
    """Return the name and place of each new version, and of the newest changes of settings."""
    marks = [(name, axis.place(None, time)) for name, time in wording.deployments(report)]
    # Settings that changed at the same row share one mark, named after the first of them.
    by_row = {change.row: change for change in reversed(report.setting_changes)}
    for change in list(by_row.values())[:_MOST_CHANGES]:
        name = "new prices" if change.setting.startswith("cost") else "new settings"
        if change.setting == "threshold":
            name = f"threshold {change.after:g}"
        marks.append((name, axis.place(change.row, change.time)))
    return [(name, x) for name, x in marks if x is not None]


def _bands(report: Report, axis: TimelineAxis) -> list[tuple[incidents.ToldIncident, float, float]]:
    """Return each listed incident that has a place on the axis, with its start and its end."""
    spans = ((entry, axis.span(entry.incident)) for entry in incidents.entries(report))
    return [(entry, *span) for entry, span in spans if span]


def _box(axis: TimelineAxis, start: float, end: float) -> Json:
    """Return the corners of a shape that spans a panel's height between two places."""
    ends = {"x0": axis.x(start), "x1": axis.x(end), "y0": 0, "y1": 1}
    return {"xref": "x", "yref": "y domain", **ends}


def _colour(incident: Incident) -> str:
    return style.RED if incident.status == "open" else style.GREY


def _badge(x: float | str, entry: incidents.ToldIncident) -> Json:
    """Return an incident's number, which names the incident and its alarms under the pointer."""
    lines = [f"{entry.title} ({entry.incident.status})"]
    lines += [f"- {notice.title} ({notice.state})" for notice in entry.notices]
    return {
        "xref": "x",
        "yref": "y domain",
        "x": x,
        "y": 0.06 + 0.1 * ((entry.number - 1) % _LABEL_HEIGHTS),
        "yanchor": "middle",
        "text": f"<b> {entry.number} </b>",
        "name": f"incident-{entry.incident.id}",  # the card that a click leads to
        "hovertext": "<br>".join(map(style.label, lines)),
        "showarrow": False,
        "bgcolor": _colour(entry.incident),
        "font": {"color": "white", "size": 11},
    }
