"""The timeline for a terminal: one line of characters for each figure.

    ROC-AUC   ▇▇█▇▇▇▂▁▂▁  0.712 to 0.958
    Cost      ▁▁▂▁▁▂▇█▆▅  210.50 to 2,904.12
    Incidents       !!!!  ! open
                     ???  ? provisional
              6 Jan 2025  7 Mar 2025

The values are those of the periods or, without any, of the trace. One character is a cell, which
covers several values if they are many, and a part of one if they are few.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from streameval.evaluation.snapshot import QuickFigures
from streameval.render import text, wording
from streameval.render.timeline_axis import TimelineAxis, is_too_thin
from streameval.report.report import Report

BLOCKS = "▁▂▃▄▅▆▇█"
_PLAIN = "_.:-=+*#"  # for an encoding that lacks the blocks
_MARKS = {"v": "new version", "s": "new settings", "^": "shift", "?": "provisional"}
_NOWCAST = "  nowcast"  # the name of the line under that of ROC-AUC

# Widths, in characters.
_NAME_WIDTH = 10
_WIDEST_LINE = 120
_FEWEST_CELLS = 12
_USUAL_CELLS = 32  # a few periods are stretched to about this

_Series = tuple[Sequence[float], Callable[[float], str]]  # values, and the writer of one


def timeline(report: Report, width: int, *, has_blocks: bool, details: bool) -> list[str]:
    """Return the lines to print, or none if there is too little to draw or too little room."""
    series = _series(report, details)
    defined = {
        name: [value for value in values if not math.isnan(value)]
        for name, (values, _) in series.items()
    }
    ranges = {
        name: f"{write(min(defined[name]))} to {write(max(defined[name]))}"
        for name, (_, write) in series.items()
        if defined[name]
    }
    size = len(report.periods or report.trace)
    room = min(width, _WIDEST_LINE) - _NAME_WIDTH - 2 - max(map(len, ranges.values()), default=0)
    if size < 2 or is_too_thin(report) or not ranges or room < _FEWEST_CELLS:
        return []
    cells = room if size > room else size * min(room // size, max(3, _USUAL_CELLS // size))

    # ROC-AUC shares its scale with its nowcast, and the number of rows is measured from 0.
    areas = defined["ROC-AUC"] + defined[_NOWCAST]
    scales = defined | {"ROC-AUC": areas, _NOWCAST: areas, "Rows": [0, *defined.get("Rows", [])]}
    lines = []
    for name, span in ranges.items():
        spark = _spark(series[name][0], cells, BLOCKS if has_blocks else _PLAIN, scales[name])
        lines.append(_named(name, f"{spark}  {span}"))
    if report.incidents:
        lines.append(_named("Incidents", _incident_marks(report, cells)))
    return lines + _footer(report, cells, width)


def _named(name: str, line: str) -> str:
    return name.ljust(_NAME_WIDTH) + line


def _series(report: Report, details: bool) -> dict[str, _Series]:
    """Return the figures to draw, by the name that starts each line."""
    area = partial(text.area, places=3)
    periods = report.periods
    parts: list[QuickFigures] = [period.snapshot for period in periods]
    parts = parts or [point.window or point.overall for point in report.trace]
    series: dict[str, _Series] = {"ROC-AUC": ([part.roc_auc for part in parts], area)}
    nowcasts = [period.nowcast.roc_auc.value if period.nowcast else math.nan for period in periods]
    series[_NOWCAST] = nowcasts, area
    if details:
        series["AP"] = [part.average_precision for part in parts], area
    if periods:
        costs = [part.total_cost for part in parts]
        name = "Cost" if report.settings.cost else "Mistakes"  # a longer one would shift its line
        series[name] = costs, wording.cost_writer(report)
    if periods and details:
        series["Rows"] = [period.rows for period in periods], text.count
    return series


def _spark(values: Sequence[float], cells: int, levels: str, scale: list[float]) -> str:
    """Return a character of `levels` for each cell, by the mean of the values that it covers.

    The levels run from the least of `scale` to its greatest. A cell with no value is blank.
    """
    series = np.asarray(values, float)
    low, high = min(scale), max(scale)
    marks = []
    for cell in range(cells):
        start, end = cell * len(series) // cells, (cell + 1) * len(series) // cells
        part = series[start : max(end, start + 1)]
        part = part[np.isfinite(part)]
        height = (part.mean() - low) / (high - low) if len(part) and high > low else 0.5
        marks.append(levels[round(height * (len(levels) - 1))] if len(part) else " ")
    return "".join(marks)


def _footer(report: Report, cells: int, width: int) -> list[str]:
    """Return the line of marks, if any, and that of the axis. The key goes wherever it fits."""
    first, last = _ends(report)
    axis = _named("", first + last.rjust(max(cells - len(first), len(last) + 2)))
    marks = _named("", _marks(report, cells))
    key = ", ".join(f"{mark} {meaning}" for mark, meaning in _MARKS.items() if mark in marks)
    if not key:
        return [axis]
    if len(keyed := f"{marks}  {key}") <= width:
        return [keyed, axis]
    return [marks, axis, _named("", key)]


def _ends(report: Report) -> tuple[str, str]:
    """Return the labels of the timeline's two ends."""
    if start := report.oldest_time or (report.periods[0].first_time if report.periods else None):
        end = report.newest_time or start
        return wording.moment(report, None, start), wording.moment(report, None, end)
    if report.periods:
        first, last = report.periods[0], report.periods[-1]
        return f"row {first.start_row:,}", f"row {(last.start_row or 0) + last.rows:,}"
    return f"row {report.trace[0].row:,}", f"row {report.trace[-1].row:,}"


def _cell_finder(report: Report, cells: int) -> Callable[[float], int]:
    """Return the function that gives the cell of a place on the timeline's axis."""
    axis = TimelineAxis.of(report)
    if report.periods:
        ends = [axis.edges(period)[1] for period in report.periods]
    else:
        ends = [axis.place(point.row, point.time) or 0 for point in report.trace]
    return lambda place: min(bisect_right(ends, place), len(ends) - 1) * cells // len(ends)


def _incident_marks(report: Report, cells: int) -> str:
    """Return a line with "!" along each open incident, and "-" along each other one."""
    axis, cell_of, marks = TimelineAxis.of(report), _cell_finder(report, cells), [" "] * cells
    for incident in sorted(report.incidents, key=lambda incident: incident.status == "open"):
        if span := axis.span(incident):
            is_open = incident.status == "open"
            first, last = cell_of(span[0]), cell_of(span[1] - 1)  # the end itself is outside
            for cell in range(first, cells if is_open else max(first, last) + 1):
                marks[cell] = "!" if is_open else "-"
    return "".join(marks) + ("  ! open" if "!" in marks else "")


def _marks(report: Report, cells: int) -> str:
    """Return a line with one of `_MARKS` in each cell that has such an event or period."""
    axis, cell_of, marks = TimelineAxis.of(report), _cell_finder(report, cells), [" "] * cells
    for cell in range(cells if report.periods else 0):
        if report.periods[((cell + 1) * len(report.periods) - 1) // cells].status == "provisional":
            marks[cell] = "?"
    shifts = (alarm for alarm in report.alarms if alarm.incident is None)
    places = [("^", axis.place(alarm.onset_row, alarm.onset_time)) for alarm in shifts]
    places += [("v", axis.place(None, time)) for _, time in wording.deployments(report)]
    places += [("s", axis.place(change.row, change.time)) for change in report.setting_changes]
    for mark, place in places:
        if place is not None:
            marks[cell_of(place)] = mark
    return "".join(marks)
