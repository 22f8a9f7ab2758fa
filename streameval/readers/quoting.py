"""Cutting one row of delimited text into its fields, by the rules of quoting.

This is the slow and careful way, for a file's first lines and for the rows that Arrow is not
trusted with. One pattern finds where a row ends, and another cuts it into fields. Python's csv
module does not serve here: it refuses a long field unless a limit is raised for the whole process.

>>> split_row('7, "Lisbon, PT","a ""b"" c"\\n8,Faro,d\\n', 0, ",", width=3)
(['7', 'Lisbon, PT', 'a "b" c'], 28)
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from streameval.readers.limits import MAX_COLUMNS, MAX_LINE

_DAY, _CLOCK = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"\d\d:\d\d")


class SplitRow(NamedTuple):
    """The fields of one row, and where it stands in the text."""

    line: int  # from 0, in the text given
    end: int  # in characters
    fields: list[str]


def split_row(text: str, start: int, separator: str, width: int) -> tuple[list[str] | None, int]:
    """Return the fields of the row that begins at `start`, and the offset after its end.

    The fields are None if a quote is left open. A row may span lines only if it has at most `width`
    fields and its quotes close properly, so that a stray quote does not swallow the rows after it.
    """
    line_end = text.index("\n", start) + 1
    if text.find('"', start, line_end) < 0:
        return text[start : line_end - 1].split(separator), line_end
    if standard := _without_backslashes(text[start:line_end], separator):
        return _fields(standard, separator), line_end
    row = _row_pattern(separator, MAX_LINE).match(text, start, line_end)
    row = row or _row_pattern(separator, width).match(text, start, start + MAX_LINE + 1)
    return (_fields(row[0], separator), row.end()) if row else (None, line_end)


def filled_rows(text: str, separator: str) -> Iterator[SplitRow]:
    """Yield the rows of some whole lines, except those that are blank or leave a quote open."""
    start = line = 0
    while start < len(text):
        fields, end = split_row(text, start, separator, MAX_COLUMNS)
        if fields and any(map(str.strip, fields)):
            yield SplitRow(line, end, fields)
        line, start = line + text.count("\n", start, end), end


def with_whole_times(cells: list[str]) -> list[str]:
    """Return cells that were split at spaces, with each date joined again to its time of day."""
    joined: list[str] = []
    for cell in cells:
        if joined and _CLOCK.match(cell) and _DAY.fullmatch(joined[-1]):
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return joined


def plain_lines(separator: str, width: int | None = None) -> str:
    """Return a pattern for lines in which each pair of quotes encloses a whole field.

    All parsers read such lines alike. With a `width`, the pattern is for one line of that many
    fields. It suits both Python and Arrow's RE2.
    """
    mark = f"\\x{ord(separator):02x}"
    field = rf'(?:"(?:[^"\n]|"")*"|[^"{mark}\n]*)'
    return rf"(?:{field}{mark}){{{width - 1}}}{field}\n" if width else rf"(?:{field}[{mark}\n])*"


def _without_backslashes(line: str, separator: str) -> str | None:
    """Return a line with its escaped quotes doubled instead, or None if it needs no such change.

    Spark and R's write.table put a backslash before a quote, where the standard doubles the quote.
    """
    if '\\"' not in line or re.fullmatch(plain_lines(separator), line):
        return None
    standard = re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", line)
    return standard if re.fullmatch(plain_lines(separator), standard) else None


@cache
def _row_pattern(separator: str, width: int) -> re.Pattern[str]:
    """Return a pattern for one row of at most `width` fields. It never backtracks."""
    mark, pad = re.escape(separator), _padding(separator)
    on_one_line = rf'{pad}"(?:[^"\n]++|"")*+"[^{mark}\n]*+'
    on_several = rf'{pad}"(?:[^"]++|"")*+"{pad}'
    field = rf'(?>{on_one_line}|{on_several}|(?!{pad}")[^{mark}\n]*+)'
    return re.compile(rf"{field}(?:{mark}{field}){{0,{width - 1}}}+\n")


@cache
def _field_pattern(separator: str) -> re.Pattern[str]:
    """Return a pattern for a field and its end. Its groups are the quoted part and the rest."""
    mark, pad = re.escape(separator), _padding(separator)
    return re.compile(rf'{pad}(?:"((?:[^"]++|"")*+)")?([^{mark}\n]*+)[{mark}\n]')


def _fields(row: str, separator: str) -> list[str]:
    """Return the values of one whole row whose quotes are all closed."""
    parts = _field_pattern(separator).findall(row)
    return [quoted.replace('""', '"') + rest for quoted, rest in parts]


def _padding(separator: str) -> str:
    """Return a pattern for the spaces that may stand beside a value."""
    return "" if separator == " " else " *+"
