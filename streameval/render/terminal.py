"""The report in a terminal of any width and any encoding: its story, a timeline and tables.

The words and cells come from the modules that the page uses too. This one chooses which of them to
print, and `_Printer` fits them to the width.
"""

from dataclasses import replace
from itertools import chain, islice

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from streameval.render import (
    advice,
    blocked,
    breakdowns,
    explanations,
    incidents,
    learners,
    policies,
    review,
    sparklines,
    story,
    tables,
    text,
    wording,
)
from streameval.render.tables import TextTable
from streameval.report.report import Report

_GAP = 2  # spaces between columns
_LEAST_NAME = 26  # a longer name is folded before figures are moved to a second block
_WIDEST_PROSE = 100
_MOST_PERIODS = 10  # in a table by period or segment that was not asked for
_WORST_SEGMENTS = 5
_SCREEN = 41  # lines, after which a brief report prints no more notes

_STYLES = {"plain": "bold", "good": "bold green", "caution": "bold yellow", "alarm": "bold red"}


def print_report(report: Report, console: Console | None = None, *, details: bool = False) -> None:
    """Print the story and the main figures or, with `details`, every table too."""
    report = wording.as_report(report)
    out, health = _Printer(console or Console()), story.health(report)
    out.prose(f"{wording.champion(report)}: {wording.scope(report)}", "bold")
    out.prose(f"Health: {health.headline.lower()}", _STYLES[health.tone])
    for finding in health.sentences:
        out.prose(finding, indent=2)
    out.line("")
    for card in story.cards(report):
        out.prose(f"{card.topic}: {card.headline}", _STYLES[card.tone])
        out.prose(" ".join([*card.sentences, *(card.more if details else ())]), indent=2)
    if explanation := report.explanation:
        out.heading(explanations.title(report, explanation))
        out.prose(" ".join(explanations.sentences(report, explanation)))
        for table in explanations.tables(report, explanation) if details else ():
            out.table(table)
    out.table(tables.figures(report, is_brief=not details), is_titled=False)
    has_blocks = out.can_write(sparklines.BLOCKS)
    if lines := sparklines.timeline(report, out.width, has_blocks=has_blocks, details=details):
        out.heading(
            f"Timeline, in periods{wording.period_length(report)}" if report.periods else "Timeline"
        )
        for line in lines:
            out.line(line)
    if details:
        _print_details(report, out)
    else:
        _print_briefly(report, out)


def _print_briefly(report: Report, out: "_Printer") -> None:
    """Print the short tables that the story does not cover, and the notes that fit."""
    incident = incidents.featured(report)
    story_names_segment = incident and incident.explanation and incident.explanation.slices
    for table in chain(
        () if story_names_segment else breakdowns.worst_segments(report, _WORST_SEGMENTS),
        islice(blocked.tables(report), 1 if blocked.estimated(report) else 0),
        breakdowns.by_rule(report),
        learners.beside_baselines(report),
        islice(policies.totals(report), 1),
    ):
        out.table(table)
    out.line("")
    if left_out := tables.left_out(report):
        out.prose(left_out)
    notes = list(report.notes)
    while notes:  # the first is printed even on a full screen
        out.prose(text.sentence(notes.pop(0)))
        if out.lines >= _SCREEN:
            break
    rest = ["every table"]
    if report.alarms:
        rest.append("every alarm")
    if notes:
        rest.append(text.plural(len(notes), "more note"))
    out.prose(f"--details prints {text.listed(rest)}.", "dim")


def _print_details(report: Report, out: "_Printer") -> None:
    """Print every table, alarm and note, but for periods or a trace that nobody asked for."""
    asked_for = replace(report, periods=()) if report.settings.every_is_automatic else report
    if not report.settings.trace_is_automatic:
        out.table(tables.trace(report))
    periods = tables.periods(asked_for)
    out.table(_starred(periods) if any(period.status for period in asked_for.periods) else periods)
    _print_breakdowns(asked_for, out)
    out.table(tables.ages(report))
    _print_alarms(report, out)
    out.table(tables.nowcast(report))
    out.table(tables.track_record(report))
    out.table(tables.rows(report), is_titled=False)
    out.table(tables.labels(report), is_titled=False)
    if report.notes:
        out.heading("Notes")
        for note in report.notes:
            out.prose(text.sentence(note))


def _print_breakdowns(report: Report, out: "_Printer") -> None:
    """Print the tables by segment, rule, learner, policy and model that the report has."""
    for table in chain(
        blocked.tables(report),
        review.tables(report, _MOST_PERIODS),
        breakdowns.calibration(report, _MOST_PERIODS),
        breakdowns.by_segment(report),
        breakdowns.by_rule(report),
        breakdowns.rules_by_part(report),
        learners.beside_baselines(report),
        policies.by_period(report, _MOST_PERIODS),
        policies.totals(report),
    ):
        out.table(table)
    if len(report.models) > 1 and not wording.policies(report):
        out.heading("Champion and challengers")
        out.prose(advice.contest(report))
    for table in chain(
        breakdowns.by_model(report), breakdowns.models_by_part(report, _MOST_PERIODS)
    ):
        out.table(table)


def _print_alarms(report: Report, out: "_Printer") -> None:
    """Print each incident with its alarms, and then the alarms that are in none."""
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
    """Return the periods with a star on provisional ones, in place of the wide Status column."""
    rows = [
        [f"{name} *" if status == "provisional" else name, *cells]
        for name, *cells, status in table.rows
    ]
    notes = ["* provisional; the other periods are mature.", *table.notes]
    return replace(table, header=table.header[:-1], rows=rows, notes=notes)


def _column_blocks(table: TextTable, widths: list[int], room: int) -> list[list[int]]:
    """Return the indexes of the columns of figures, in as few blocks as fit `room` each.

    The table's spare columns are dropped, in their turn, for as long as one block would not do.
    """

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
        """Print a table, if it has rows. No figure is cut: a wide table continues below itself."""
        if not table.rows:
            return
        self.line("")
        if is_titled:
            self.prose(table.title, "bold")
        grid = [[self._writable(cell) for cell in row] for row in (table.header, *table.rows)]
        widths = [max(map(cell_len, column)) for column in zip(*grid, strict=True)]
        blocks = _column_blocks(table, widths, self.width - min(widths[0], _LEAST_NAME))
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
        """Print one row. A name that is too long is folded onto lines below it."""
        first, *more = chop_cells(name, width) or [""]
        self.line(first + " " * (width - cell_len(first)) + figures, style)
        for part in more:
            self.line(part, style)

    def _writable(self, words: str) -> str:
        encoding = self.console.encoding
        return words.encode(encoding, "backslashreplace").decode(encoding)
