"""The report in a terminal, of any width and any encoding."""

from dataclasses import replace

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from streameval.monitoring.report import Report
from streameval.render import sparklines, summary, tables, text, wording
from streameval.render.table import Table

_GAP = 2
_LEAST_NAME = 26  # a longer name is folded before figures are moved to a second block
_WIDEST_PROSE = 100


def print_report(report: Report, console: Console | None = None) -> None:
    """Print a report. Figures are never cut: a table that is too wide continues below itself."""
    out = _Printer(console or Console())
    found = tables.all_tables(report)
    out.prose(f"{wording.champion(report)}: {wording.scope(report)}", "bold")
    out.table(found["figures"], is_titled=False)
    if lines := sparklines.lines(report, out.width, out.can_write(sparklines.BLOCKS)):
        out.heading(
            f"Timeline, in periods{wording.period_length(report)}" if report.periods else "Timeline"
        )
        for line in lines:
            out.line(line)
    unasked = {
        "trace": report.settings.trace_is_automatic,
        "periods": report.settings.every_is_automatic,
    }
    for name in ("trace", "periods", "segments", "models", "differences", "ages"):
        if name in found and not unasked.get(name):
            out.table(found[name])
    _print_alarms(report, out)
    if (waiting := summary.provisional(report)).tone == "caution":
        out.heading(f"Provisional: {waiting.headline.lower()}", "bold yellow")
        out.prose(" ".join(waiting.sentences))
    for name in ("rows", "labels"):
        if name in found:
            out.table(found[name], is_titled=False)
    if report.notes:
        out.heading("Notes")
        for note in report.notes:
            out.prose(text.sentence(note))


def _print_alarms(report: Report, out: "_Printer") -> None:
    if not (report.alarms or report.drift_status):
        return
    verdict = summary.verdict(report)
    out.heading(
        f"Drift: {verdict.headline.lower()}", "bold red" if verdict.tone == "alarm" else "bold"
    )
    for notice in wording.notices(report):
        out.prose(
            f"{notice.number}. {notice.title} ({notice.state})",
            "red" if notice.alarm.active else "",
        )
        out.prose(notice.message, indent=3)
        out.prose(notice.when, "dim", indent=3)
    for words in filter(None, [wording.alarms_left_out(report), *summary.watching(report)]):
        out.prose(words, "dim")


def _starred(table: Table) -> Table:
    """The table with a star in place of its wide column of statuses."""
    if table.header[-1] != "Status":
        return table
    rows = [
        [f"{name} *" if status == "provisional" else name, *cells]
        for name, *cells, status in table.rows
    ]
    notes = ["* provisional; the other periods are mature.", *table.notes]
    return replace(table, header=table.header[:-1], rows=rows, notes=notes)


def _blocks(table: Table, widths: list[int], room: int) -> list[list[int]]:
    """The columns of figures, in as few groups as fit."""

    def fit(block: list[int]) -> bool:
        return sum(widths[column] + _GAP for column in block) <= room

    columns = list(range(1, len(table.header)))
    for spare in table.spare:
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
    def __init__(self, console: Console) -> None:
        self.console = console
        self.width = console.width

    def can_write(self, words: str) -> bool:
        return self._writable(words) == words

    def line(self, words: str, style: str = "") -> None:
        self.console.print(Text(self._writable(words).rstrip(), style), soft_wrap=True)

    def heading(self, words: str, style: str = "bold") -> None:
        self.line("")
        self.prose(words, style)

    def prose(self, words: str, style: str = "", indent: int = 0) -> None:
        width = max(min(self.width, _WIDEST_PROSE) - indent, 1)
        for part in Text(self._writable(words)).wrap(self.console, width, overflow="fold"):
            self.line(" " * indent + part.plain, style)

    def table(self, table: Table, *, is_titled: bool = True) -> None:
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
