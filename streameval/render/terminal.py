"""The report in a terminal of any width and any encoding: its story, a timeline and tables."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import numpy as np
from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from streameval.evaluation.snapshot import Reading
from streameval.monitoring.report import Report
from streameval.render import (
    advice,
    breakdowns,
    explanations,
    incidents,
    learners,
    policies,
    story,
    tables,
    text,
    wording,
)
from streameval.render.tables import TextTable
from streameval.render.timeline_charts import TimelineAxis, is_too_thin

_GAP = 2
_LEAST_NAME = 26  # a longer name is folded before figures are moved to a second block
_WIDEST_PROSE = 100
_MOST_LINES = 10  # of a table that was not asked for
_WORST_SEGMENTS = 5
_SCREEN = 41  # lines, after which a brief report prints no more notes

_STYLES = {"plain": "bold", "good": "bold green", "caution": "bold yellow", "alarm": "bold red"}

_BLOCKS = "▁▂▃▄▅▆▇█"
_PLAIN = "_.:-=+*#"  # for an encoding that lacks the blocks
_MARKS = {"v": "new version", "s": "new settings", "^": "shift", "?": "provisional"}
_SPARK_NAME = 10  # this and the next two are widths, in characters
_LEAST_SPARK = 12
_USUAL_SPARK = 32  # a few periods are stretched to about this

Series = tuple[Sequence[float], Callable[[float], str]]


def print_report(report: Report, console: Console | None = None, *, details: bool = False) -> None:
    """Print the story and the main figures or, with `details`, every table too."""
    out, health = _Printer(console or Console()), story.health(report)
    out.prose(f"{wording.champion(report)}: {wording.scope(report)}", "bold")
    out.prose(f"Health: {health.headline.lower()}", _STYLES[health.tone])
    for finding in health.sentences:
        out.prose(finding, indent=2)
    out.line("")
    for card in story.cards(report):
        out.prose(f"{card.topic}: {card.headline}", _STYLES[card.tone])
        out.prose(" ".join(card.sentences), indent=2)
    if told := report.explanation:
        out.heading(explanations.title(report, told))
        out.prose(" ".join(explanations.sentences(report, told)))
        for table in explanations.tables(report, told) if details else ():
            out.table(table)
    out.table(tables.figures(report, is_brief=not details), is_titled=False)
    if lines := _sparklines(report, out.width, out.can_write(_BLOCKS), details):
        out.heading(
            f"Timeline, in periods{wording.period_length(report)}" if report.periods else "Timeline"
        )
        for line in lines:
            out.line(line)
    (_print_details if details else _print_briefly)(report, out)


def _print_briefly(report: Report, out: "_Printer") -> None:
    """The short tables that the story does not stand in for, and the notes that fit the screen."""
    incident = incidents.told(report)
    is_placed = incident and incident.explanation and incident.explanation.slices
    for table in chain(
        () if is_placed else breakdowns.worst_segments(report, _WORST_SEGMENTS),
        breakdowns.by_rule(report),
        learners.beside_baselines(report),
        islice(policies.totals(report), 1),
    ):
        out.table(table)
    out.line("")
    if left_out := tables.left_out(report):
        out.prose(left_out)
    notes = list(report.notes)
    while notes and (out.lines < _SCREEN or len(notes) == len(report.notes)):
        out.prose(text.sentence(notes.pop(0)))
    rest = ["every table"] + ["every alarm"] * bool(report.alarms)
    rest += [text.plural(len(notes), "more note")] * bool(notes)
    out.prose(f"--details prints {text.listed(rest)}.", "dim")


def _print_details(report: Report, out: "_Printer") -> None:
    found = tables.all_tables(report)
    unasked = {
        "trace": report.settings.trace_is_automatic,
        "periods": report.settings.every_is_automatic,
    }
    for name in ("trace", "periods"):
        if name in found and not unasked[name]:
            out.table(found[name])
    _print_breakdowns(replace(report, periods=()) if unasked["periods"] else report, out)
    if "ages" in found:
        out.table(found["ages"])
    _print_alarms(report, out)
    for name in ("nowcast", "track_record"):
        if name in found:
            out.table(found[name])
    for name in ("rows", "labels"):
        if name in found:
            out.table(found[name], is_titled=False)
    if report.notes:
        out.heading("Notes")
        for note in report.notes:
            out.prose(text.sentence(note))


def _print_breakdowns(report: Report, out: "_Printer") -> None:
    for table in chain(
        breakdowns.calibration(report, _MOST_LINES),
        breakdowns.by_segment(report),
        breakdowns.by_rule(report),
        breakdowns.rules_by_part(report),
    ):
        out.table(table)
    for table in learners.beside_baselines(report):
        out.table(table)
    for table in chain(policies.by_period(report, _MOST_LINES), policies.totals(report)):
        out.table(table)
    if len(report.models) > 1 and not wording.policies(report):
        out.heading("Champion and challengers")
        out.prose(advice.contest(report))
    for table in chain(breakdowns.by_model(report), breakdowns.models_by_part(report, _MOST_LINES)):
        out.table(table)


def _print_alarms(report: Report, out: "_Printer") -> None:
    if not report.alarms:
        return
    if report.incidents:
        out.heading("Incidents")
    for entry in incidents.entries(report):
        incident = entry.incident
        title = f"{entry.number}. {entry.title} ({incident.status}, id {incident.id})"
        out.prose(title, "red" if incident.status == "open" else "")
        out.prose(" ".join(entry.sentences), indent=3)
        _print_notices(entry.notices, out, indent=3)
    if shifts := incidents.shifts(report):
        out.heading("Alarms in no incident")
        _print_notices(shifts, out, indent=0)
    for words in (*incidents.hints(report), *wording.watching(report)):
        out.prose(words, "dim")


def _print_notices(notices: list[incidents.Notice], out: "_Printer", indent: int) -> None:
    for notice in notices:
        out.prose(f"- {notice.title} ({notice.state})", indent=indent)
        out.prose(f"{notice.finding} {notice.when}", "dim", indent=indent + 2)


def _starred(table: TextTable) -> TextTable:
    """The table with a star in place of its wide column of statuses."""
    if not table.has_statuses:
        return table
    rows = [
        [f"{name} *" if status == "provisional" else name, *cells]
        for name, *cells, status in table.rows
    ]
    notes = ["* provisional; the other periods are mature.", *table.notes]
    return replace(table, header=table.header[:-1], rows=rows, notes=notes)


def _blocks(table: TextTable, widths: list[int], room: int) -> list[list[int]]:
    """The columns of figures, in as few groups as fit."""

    def fit(block: list[int]) -> bool:
        return sum(widths[column] + _GAP for column in block) <= room

    columns = list(range(1, len(table.header)))
    for spare in sorted(table.spare, key=table.spare.__getitem__):
        if not fit(columns):
            columns.remove(table.header.index(spare))
    blocks: list[list[int]] = []
    for column in columns:
        if blocks and fit([*blocks[-1], column]):
            blocks[-1].append(column)
        else:
            blocks.append([column])
    return blocks


def _sparklines(report: Report, width: int, has_blocks: bool, details: bool) -> list[str]:
    """The timeline: a line for each figure, for the incidents, and for other marks."""
    series = _series(report, details)
    known = {name: [v for v in values if not math.isnan(v)] for name, (values, _) in series.items()}
    ranges = {
        name: f"{write(min(known[name]))} to {write(max(known[name]))}"
        for name, (_, write) in series.items()
        if known[name]
    }
    size = len(report.periods or report.trace)
    room = min(width, 120) - _SPARK_NAME - 2 - max(map(len, ranges.values()), default=0)
    if size < 2 or is_too_thin(report) or not ranges or room < _LEAST_SPARK:
        return []
    cells = room if size > room else size * min(room // size, max(3, _USUAL_SPARK // size))
    levels = _BLOCKS if has_blocks else _PLAIN
    areas = known["ROC-AUC"] + known["  nowcast"]  # which share a scale
    scales = known | {"ROC-AUC": areas, "  nowcast": areas, "Rows": [0, *known.get("Rows", [])]}
    sparks = {name: _spark(series[name][0], cells, levels, scales[name]) for name in ranges}
    drawn = [f"{name:<{_SPARK_NAME}}{sparks[name]}  {ranges[name]}" for name in ranges]
    if report.incidents:
        drawn.append(f"{'Incidents':<{_SPARK_NAME}}{_incident_marks(report, cells)}")
    first, last = _ends(report)
    drawn.append(" " * _SPARK_NAME + first + last.rjust(max(cells - len(first), len(last) + 2)))
    if (marks := _marks(report, cells)).strip():
        key = ", ".join(f"{mark} {word}" for mark, word in _MARKS.items() if mark in marks)
        marked = " " * _SPARK_NAME + marks
        fits = len(marked) + 2 + len(key) <= width
        keyed = (
            [f"{marked}  {key}", drawn[-1]]
            if fits
            else [marked, drawn[-1], " " * _SPARK_NAME + key]
        )
        drawn[-1:] = keyed
    return drawn


def _series(report: Report, details: bool) -> dict[str, Series]:
    area = partial(text.area, places=3)
    readings: list[Reading] = [period.snapshot for period in report.periods]
    readings = readings or [point.window or point.overall for point in report.trace]
    series: dict[str, Series] = {"ROC-AUC": ([r.roc_auc for r in readings], area)}
    casts = [it.nowcast.roc_auc.value if it.nowcast else math.nan for it in report.periods]
    series["  nowcast"] = casts, area
    if details:
        series["AP"] = [r.average_precision for r in readings], area
    if report.periods:
        costs = [r.total_cost for r in readings]
        series[wording.cost_name(report)] = costs, wording.cost_writer(report)
    if report.periods and details:
        series["Rows"] = [period.rows for period in report.periods], text.count
    return series


def _spark(values: Sequence[float], cells: int, levels: str, scale: list[float]) -> str:
    """Each cell is the mean of the values that it covers, and blank if none is defined."""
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


def _ends(report: Report) -> tuple[str, str]:
    if start := report.oldest_time:
        return wording.moment(report, None, start), wording.moment(
            report, None, report.newest_time or start
        )
    if report.periods:
        return (
            f"row {report.periods[0].start_row:,}",
            f"row {(report.periods[-1].start_row or 0) + report.periods[-1].rows:,}",
        )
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


class _Printer:
    """A console that wraps prose and tables to its width, and escapes what it cannot encode."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.width = console.width
        self.lines = 0  # printed so far

    def can_write(self, words: str) -> bool:
        return self._writable(words) == words

    def line(self, words: str, style: str = "") -> None:
        self.lines += 1
        self.console.print(Text(self._writable(words).rstrip(), style), soft_wrap=True)

    def heading(self, words: str, style: str = "bold") -> None:
        self.line("")
        self.prose(words, style)

    def prose(self, words: str, style: str = "", indent: int = 0) -> None:
        width = max(min(self.width, _WIDEST_PROSE) - indent, 1)
        for part in Text(self._writable(words)).wrap(self.console, width, overflow="fold"):
            self.line(" " * indent + part.plain, style)

    def table(self, table: TextTable, *, is_titled: bool = True) -> None:
        """Figures are never cut: a table that is too wide continues below itself."""
        self.line("")
        if is_titled:
            self.prose(table.title, "bold")
        table = _starred(table)
        grid = [[self._writable(cell) for cell in row] for row in (table.header, *table.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*grid, strict=True)]
        blocks = _blocks(table, widths, self.width - min(widths[0], _LEAST_NAME))
        for block in blocks:
            if block is not blocks[0]:
                self.line("")
            room = self.width - sum(widths[column] + _GAP for column in block)
            for row in grid:
                figures = "".join(row[column].rjust(widths[column] + _GAP) for column in block)
                name_width = min(widths[0], max(room, _LEAST_NAME))
                self._row(row[0], name_width, figures, "bold" if row is grid[0] else "")
        for note in table.notes:
            self.prose(note, "dim")

    def _row(self, name: str, width: int, figures: str, style: str) -> None:
        first, *more = chop_cells(name, width) or [""]
        self.line(first + " " * (width - cell_len(first)) + figures, style)
        for part in more:
            self.line(part, style)

    def _writable(self, words: str) -> str:
        encoding = self.console.encoding
        return words.encode(encoding, "backslashreplace").decode(encoding)
