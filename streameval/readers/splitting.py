"""Delimited text to records, one at a time. This defines the format; Arrow is the fast way."""

import csv
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from streameval.readers.limits import MAX_COLUMNS, MAX_LINE

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

_DAY, _CLOCK = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"\d\d:\d\d")


class Record(NamedTuple):
    line: int  # from 0, in the text given
    end: int
    fields: list[str] | None  # None where a quote opens and is not closed


def split_records(
    text: str, separator: str, width: int = MAX_COLUMNS, *, final: bool = True
) -> Iterator[Record]:
    """The records of some whole lines. Unless `final`, stop at one that may end in later lines.

    A record may span lines only if it has at most `width` fields and its quotes close properly,
    so that a stray quote does not swallow the rows after it.
    """
    one_line, several = _record_pattern(separator, MAX_LINE), _record_pattern(separator, width)
    start = line = 0
    while start < len(text):
        end = text.index("\n", start) + 1
        if text.find('"', start, end) < 0:
            yield Record(line, end, text[start : end - 1].split(separator))
        elif standard := _without_backslashes(text[start:end], separator):
            yield Record(line, end, next(csv.reader([standard], delimiter=separator)))
        elif match := (
            one_line.match(text, start, end) or several.match(text, start, start + MAX_LINE + 1)
        ):
            end = match.end()
            reader = csv.reader([match[0]], delimiter=separator, skipinitialspace=separator != " ")
            yield Record(line, end, next(reader))
        elif final or len(text) - start > MAX_LINE:
            yield Record(line, end, None)
        else:
            return
        line, start = line + text.count("\n", start, end), end


def _without_backslashes(line: str, separator: str) -> str | None:
    """Spark and R's write.table put a backslash before a quote, where others double it."""
    if '\\"' not in line or re.fullmatch(plain_lines(separator), line):
        return None
    standard = re.sub(r'\\(["\\])', lambda match: match[1] * (1 + (match[1] == '"')), line)
    return standard if re.fullmatch(plain_lines(separator), standard) else None


def with_whole_times(cells: list[str]) -> list[str]:
    """Cells that were split at spaces, with each date joined again to its time of day."""
    joined: list[str] = []
    for cell in cells:
        if joined and _CLOCK.match(cell) and _DAY.fullmatch(joined[-1]):
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return joined


@cache
def _record_pattern(separator: str, width: int) -> re.Pattern[str]:
    mark, pad = re.escape(separator), "" if separator == " " else " *+"
    on_one_line = rf'{pad}"(?:[^"\n]++|"")*+"[^{mark}\n]*+'
    on_several = rf'{pad}"(?:[^"]++|"")*+"{pad}'
    field = rf'(?>{on_one_line}|{on_several}|(?!{pad}")[^{mark}\n]*+)'
    return re.compile(rf"{field}(?:{mark}{field}){{0,{width - 1}}}+\n")


def plain_lines(separator: str) -> str:
    """A pattern for lines whose quotes each enclose a whole field, which all parsers read alike."""
    mark = f"\\x{ord(separator):02x}"
    return rf'(?:(?:"(?:[^"\n]|"")*"|[^"{mark}\n]*)[{mark}\n])*'
