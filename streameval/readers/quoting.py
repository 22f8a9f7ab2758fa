"""Cutting delimited text into rows, and each row into its cells.

Arrow and Python's csv module swallow the rows after an unclosed quote, and the latter refuses a
long cell unless a limit is raised for the whole process. Here a row is one line, unless it is *well
quoted*, which means that each pair of quotes encloses a whole cell. All parsers read those alike.

>>> [row.cells for row in split_rows('7,"two\\nlines"\\n8,"open\\n9, "Faro"\\n', ",", width=2)]
[['7', 'two\\nlines'], None, ['9', 'Faro']]
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streameval.readers.limits import MAX_COLUMNS, MAX_LINE


class SplitRow(NamedTuple):
    """One row, and where it stands in the text."""

    line: int  # from 0
    start: int  # in characters
    end: int
    cells: list[str] | None  # trimmed; None if a quote is left open


def well_quoted(separator: str, repeat: str = "*") -> str:
    """Return a pattern for a well-quoted row, for Python or for Arrow's RE2.

    `repeat` says how many cells may follow the first.
    """
    mark = f"\\x{ord(separator):02x}"
    cell = rf'(?:"[^"]*(?:""[^"]*)*"|[^"{mark}\n]*)'
    return rf"{cell}(?:{mark}{cell}){repeat}\n"


def split_rows(text: str, separator: str, width: int = MAX_COLUMNS) -> Iterator[SplitRow]:
    """Yield the rows of some whole lines that are not blank. A row should have `width` cells."""
    row_pattern = re.compile(well_quoted(separator, f"{{,{width - 1}}}"))
    line, end, end_of_values = 0, 0, len(text.rstrip(f" \t\n{separator}"))
    while (start := end) < end_of_values:
        whole = row_pattern.match(text, start, start + MAX_LINE + 1)
        end = whole.end() if whole else text.index("\n", start) + 1
        row = text[start:end]
        if not whole and '\\"' in row:  # as Spark and R write a quote, which the standard doubles
            row = re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", row)
        cells = _cells(row, separator, "" if separator == " " else " *+")
        if separator == " " and len(cells) != width:  # then spaces line the columns up
            cells = _cells(row.strip() + "\n", separator, " *+")
            cells = joined if len(joined := with_whole_times(cells)) == width else cells
        if not whole and cells[-1].endswith("\n"):
            yield SplitRow(line, start, end, None)
        elif any(cells := [cell.strip() for cell in cells]):
            yield SplitRow(line, start, end, cells)
        line += row.count("\n")


def with_whole_times(cells: list[str]) -> list[str]:
    """Return cells that were parted at spaces, with each date joined again to its time of day."""
    return re.sub(r"(\d{4}-\d\d-\d\d)\0(?=\d\d:\d\d)", r"\1 ", "\0".join(cells)).split("\0")


def _cells(row: str, separator: str, padding: str) -> list[str]:
    """Return a row's cells, each after its `padding`. One left open ends with the line feed."""
    if '"' not in row and separator != " ":
        return row[:-1].split(separator)
    mark = re.escape(separator)
    cell = rf'(?!\Z){padding}(?:"((?:[^"]++|"")*+)"?)?([^{mark}\n]*+)[{mark}\n]?'
    return [quoted.replace('""', '"') + rest for quoted, rest in re.findall(cell, row)]
