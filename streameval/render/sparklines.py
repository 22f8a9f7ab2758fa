"""The timeline in a few lines of text."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from streameval.evaluation.snapshot import Reading
from streameval.monitoring.report import Report
from streameval.render import text, wording
from streameval.render.marks import Axis

BLOCKS = "▁▂▃▄▅▆▇█"

_PLAIN = "_.:-=+*#"
_NAME = 10
_LEAST_WIDTH = 12
_USUAL_WIDTH = 32  # a few periods are stretched to about this

Series = tuple[Sequence[float], Callable[[float], str]]


def lines(report: Report, width: int, has_blocks: bool) -> list[str]:
    """A line for each figure, with its range; then marks for alarms and provisional periods."""
    series = _series(report)
    known = {name: [v for v in values if not math.isnan(v)] for name, (values, _) in series.items()}
    ranges = {
        name: f"{write(min(known[name]))} to {write(max(known[name]))}"
        for name, (_, write) in series.items()
        if known[name]
    }
    size = len(report.periods or report.trace)
    room = min(width, 120) - _NAME - 2 - max(map(len, ranges.values()), default=0)
    if size < 2 or not ranges or room < _LEAST_WIDTH:
        return []
    cells = room if size > room else size * min(room // size, max(3, _USUAL_WIDTH // size))
    levels = BLOCKS if has_blocks else _PLAIN
    sparks = {
        name: _spark(series[name][0], cells, levels, from_zero=name == "Rows") for name in ranges
    }
    drawn = [f"{name:<{_NAME}}{sparks[name]}  {ranges[name]}" for name in ranges]
    first, last = _ends(report)
    drawn.append(" " * _NAME + first + last.rjust(max(cells - len(first), len(last) + 2)))
    if (marks := _marks(report, cells)).strip():
        keys = {"!": "alarm", "^": "onset", "?": "provisional"}
        key = ", ".join(f"{mark} {word}" for mark, word in keys.items() if mark in marks)
        drawn[-1:] = [" " * _NAME + marks, drawn[-1], " " * _NAME + key]
    return drawn


def _series(report: Report) -> dict[str, Series]:
    area = partial(text.area, places=3)
    readings: list[Reading] = [period.snapshot for period in report.periods]
    readings = readings or [point.window or point.overall for point in report.trace]
    series: dict[str, Series] = {
        "ROC-AUC": ([r.roc_auc for r in readings], area),
        "AP": ([r.average_precision for r in readings], area),
    }
    if report.periods:
        costs = [r.total_cost for r in readings]
        series[wording.cost_name(report)] = costs, wording.cost_writer(report)
        series["Rows"] = [period.rows for period in report.periods], text.count
    return series


def _spark(values: Sequence[float], cells: int, levels: str, *, from_zero: bool) -> str:
    """Each cell is the mean of the values that it covers, and blank if none is defined."""
    series = np.asarray(values, float)
    low, high = 0 if from_zero else np.nanmin(series), np.nanmax(series)
    marks = []
    for cell in range(cells):
        start, end = cell * len(series) // cells, (cell + 1) * len(series) // cells
        part = series[start : max(end, start + 1)]
        part = part[np.isfinite(part)]
        height = (part.mean() - low) / (high - low) if len(part) and high > low else 0.5
        marks.append(levels[round(height * (len(levels) - 1))] if len(part) else " ")
    return "".join(marks)


def _ends(report: Report) -> tuple[str, str]:
    if report.periods and (start := report.periods[0].start_time):
        return wording.moment(report, None, start), wording.moment(
            report, None, report.newest_time or start
        )
    if report.periods:
        return (
            f"row {report.periods[0].start_row:,}",
            f"row {(report.periods[-1].start_row or 0) + report.periods[-1].rows:,}",
        )
    return f"row {report.trace[0].row:,}", f"row {report.trace[-1].row:,}"


def _marks(report: Report, cells: int) -> str:
    axis = Axis.of(report)
    if report.periods:
        ends = [axis.edges(period)[1] for period in report.periods]
    else:
        ends = [axis.place(point.row, point.time) or 0 for point in report.trace]
    marks = [" "] * cells
    for cell in range(cells if report.periods else 0):
        if report.periods[((cell + 1) * len(ends) - 1) // cells].status == "provisional":
            marks[cell] = "?"
    places = [("^", axis.place(a.onset_row, a.onset_time)) for a in report.alarms]
    places += [("!", axis.place(a.row, a.time)) for a in report.alarms]
    for mark, place in places:
        if place is not None:
            index = min(int(np.searchsorted(ends, place, side="right")), len(ends) - 1)
            marks[index * cells // len(ends)] = mark
    return "".join(marks)
