"""Cutting delimited text into rows, and each row into its cells.

Python's csv module cuts the cells, but like Arrow it swallows the rows after an unclosed quote. So
it is given one row at a time. A row is one line, unless it is *well quoted*, which means that each
pair of quotes encloses a whole cell. All parsers read such a row alike.

>>> [row.cells for row in split_rows('7,"two\\nlines"\\n8,"open\\n9, "Faro"\\n', ",", width=2)]
[['7', 'two\\nlines'], None, ['9', 'Faro']]
"""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from streameval.readers.limits import MAX_COLUMNS, MAX_LINE

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE + 1))  # it is one for the whole process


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
        cells = _cells(row, separator, skips_spaces=separator != " ")
        if separator == " " and len(cells) != width:  # then spaces line the columns up
            cells = _cells(row.strip() + "\n", separator, skips_spaces=True)
        if not whole and cells and cells[-1].endswith("\n"):
            yield SplitRow(line, start, end, None)
        elif any(cells := [cell.strip() for cell in cells]):
            yield SplitRow(line, start, end, cells)
        line += row.count("\n")


def _cells(row: str, separator: str, *, skips_spaces: bool) -> list[str]:
    return next(csv.reader([row], delimiter=separator, skipinitialspace=skips_spaces))
