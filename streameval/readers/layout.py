"""Finding the separator and the header of delimited text.

A file may begin with titles or comments, and nothing in it states its separator. So `read_layout`
tries each separator, and each of the first lines as the header. It keeps the pair that names the
most of the columns wanted and is as wide as the rows below it:

    Export of 31 January, all shops      two fields by commas, but no known name
    score;label;shop                     by semicolons, two known names, and the rows fit
    0,9;1;Lisbon
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from streameval.errors import InputError, option, show
from streameval.readers.fields import SEPARATORS, Spelling
from streameval.readers.limits import MAX_COLUMNS, SAMPLE_ROWS, TOO_LONG
from streameval.readers.names import Request, usual
from streameval.readers.quoting import SplitRow, filled_rows, with_whole_times

_HEADER_WITHIN = 100  # rows from the top, not counting blank ones
_ROWS_COMPARED = 20  # below a possible header: enough for a few broken ones to be outvoted
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_DATE_THEN_TIME = re.compile(r"(date|day)\n.{0,40}(time|hour|clock)$", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Layout:
    """The separator and the header of a file."""

    separator: str
    names: list[str]  # one for each field of a row, and "" where the header has none
    header: list[str]  # as it stands in the file
    line: int  # of the header, from 1
    end: int  # of the header, in characters


class _Candidate(NamedTuple):
    """A line that may be the header. It `fits` if most rows below it are as wide as it is."""

    layout: Layout
    fits: bool
    is_comment: bool


def read_layout(
    name: str, sample: str, request: Request, spelling: Spelling, notify: Callable[[str], None]
) -> Layout:
    """Return the layout that `sample`, the first lines of the file called `name`, shows.

    `notify` is told of any lines or fields that are left out.
    """
    if not sample:
        raise InputError(f"{name}, line 1: the line {TOO_LONG}")
    separators = [spelling.delimiter] if spelling.delimiter else list(SEPARATORS.values())
    if spelling.no_header:
        layout = _bare_layout(sample, separators)
    else:
        layout = _find_layout(sample, separators, request.count_known)
    if layout is None:
        limit = f"the limit of {SAMPLE_ROWS:,} lines"
        raise InputError(f"{name} has no row within {limit}; they are blank, or a quote is open")
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns")
    if spelling.no_header:
        return layout
    # Positions fit any first row, and one of its values may be a usual name, such as "target".
    by_position = any(column.startswith("@") for column in request.named.columns())
    known_by_chance = 1 if by_position else 0
    if request.count_known(layout.names) <= known_by_chance and _is_data(layout.names):
        raise InputError(
            f"{name} has no header with the columns wanted: it starts with {show(layout.names)}; "
            "name the columns in its first line, or pass ",
            option("no_header", True),
        )
    if layout.line > 1:
        notify(f"{name}: the header is on line {layout.line}; the lines above are left out")
    if layout.names[0] == "" and layout.header[0].strip():
        notify(f"{name}: each row's first field has no heading, so it is the row's name")
    return layout


def _bare_layout(sample: str, separators: Sequence[str]) -> Layout | None:
    """Return the layout of a file without a header, whose columns are called @1, @2 and so on.

    The separator is the first that gives several fields. A comma or a space may be part of a value,
    so those are tried last. The result is None if the sample has no row.
    """
    start = re.match(r"(?:#.*\n)*", sample).end()  # type: ignore[union-attr]
    widths: dict[str, int] = {}
    for separator in sorted(separators, key=lambda separator: separator in ", "):
        top = islice(filled_rows(sample[start:], separator), _ROWS_COMPARED)
        if rows := [_cells(row, sample[start:], separator) for row in top]:
            rows = list(map(with_whole_times, rows)) if separator == " " else rows
            widths[separator] = _usual_width(rows)
    if not widths:
        return None
    separator = max(widths, key=lambda separator: widths[separator] > 1)
    names = [f"@{place + 1}" for place in range(widths[separator])]
    return Layout(separator, names, [""], sample.count("\n", 0, start), start)


def _find_layout(
    sample: str, separators: Sequence[str], count_known: Callable[[Sequence[str]], int]
) -> Layout | None:
    """Return the layout with the best header, or None if the sample has no row.

    The best header names the columns wanted and is as wide as the rows below it. Titles, comments
    and Excel's "sep=" line lose on one count or the other. Ties go to the higher line, and then to
    the earlier separator.
    """
    best, best_merit, last_line = None, None, math.inf
    for separator in separators:
        for layout, fits, is_comment in _candidates(sample, separator):
            if layout.line > last_line:
                break
            known = count_known(layout.names)
            has_several = sum(map(bool, layout.names)) > 1
            is_worded = not _is_data(layout.names)
            if known == 1 and not is_worded:  # a row of data may hold one such word by chance
                known = 0
            merit = (  # compared from left to right
                *(known > 0, has_several and fits, is_worded, known, has_several, fits),
                *(not is_comment, separator != " ", -layout.line),
            )
            if best_merit is None or merit > best_merit:
                best, best_merit = layout, merit
                if known > 1 and fits and is_worded and not is_comment:
                    last_line = layout.line + _ROWS_COMPARED  # what follows is rows that fit it
    return best


def _is_data(names: Sequence[str]) -> bool:
    """Return whether a row holds a number, which a header seldom does."""
    return any(_NUMBER.fullmatch(name) for name in names)


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _candidates(sample: str, separator: str) -> Iterator[_Candidate]:
    """Yield each of the first lines as a possible header under this separator."""
    top = list(islice(filled_rows(sample, separator), _HEADER_WITHIN + _ROWS_COMPARED))
    rows = [_cells(line, sample, separator) for line in top]
    mark = re.escape(separator)  # R quotes a row's name, even a number, but no other number
    row_name = re.compile(rf'"[^"\n]+"(?={mark}).*?{mark}-?\d')
    for index, line in enumerate(top[:_HEADER_WITHIN]):
        names, is_comment = list(rows[index]), rows[index][0].startswith("#")
        if is_comment and len(names) > 1 and separator == " " and names[0] == "#":
            del names[0]  # as NumPy's savetxt writes a header
        below = rows[index + 1 : index + 1 + _ROWS_COMPARED]
        if separator == " " and not _DATE_THEN_TIME.search("\n".join(names)):
            below = [row if len(row) == len(names) else with_whole_times(row) for row in below]
        is_name_quoted = row_name.match(sample, line.end) is not None
        names, fits = _align(names, below, separator, is_name_quoted)
        layout = Layout(separator, names, line.fields, line.line + 1, line.end)
        yield _Candidate(layout, fits, is_comment)


def _cells(row: SplitRow, sample: str, separator: str) -> list[str]:
    """Return a row's trimmed cells.

    If spaces separate them, an empty cell is only padding, unless it was written as "", as R does.
    """
    cells = [cell.strip() for cell in row.fields]
    if separator != " ":
        return cells
    line = sample[sample.rfind("\n", 0, row.end - 1) + 1 : row.end]
    return cells if line.split().count('""') == cells.count("") else list(filter(None, cells))


def _align(
    names: list[str], rows: list[list[str]], separator: str, is_name_quoted: bool
) -> tuple[list[str], bool]:
    """Return a name for each field of the rows, and whether the header fits them.

    The rows may have one field more than the header: a row name in front, or an empty field after a
    trailing separator. That field is named "". `is_name_quoted` says whether the first row begins
    as R writes a row name.
    """
    if not rows:
        return names, True
    width = _usual_width(rows)
    rows = [row for row in rows if len(row) == width]
    if not any(names[width:]) and width <= len(names):
        return names[:width], True
    # An extra field may also be half of an unquoted decimal comma, which must not pass.
    may_be_halved = separator == "," and not any(
        re.search(r"\d\.\d", cell) for row in rows for cell in row
    )
    if width == len(names) + 1 and not may_be_halved:
        trailing = not any(row[-1] for row in rows)
        if _have_row_names(names, rows, is_name_quoted, trailing):
            return ["", *names], True
        if trailing:
            return [*names, ""], True
    return names, False


def _have_row_names(names: list[str], rows: list[list[str]], quoted: bool, trailing: bool) -> bool:
    """Return whether the field without a heading is the first, as R's write.table has it.

    Row names all differ. They are taken to be there if they are `quoted` as R does, if they are
    whole numbers, or if the first heading is that of a score or a label, which such values cannot
    be. If every row ends in a separator (`trailing`), that explains the extra field too, so more
    proof is needed.
    """
    if not _are_keys(rows, 0) or (usual("id", names[:1]) and not _are_keys(rows, 1)):
        return False
    firsts = [row[0] for row in rows]
    numbers = all(map(str.isdecimal, firsts))
    if quoted and (numbers or not trailing):
        return True
    cannot_be_keys = usual("score", names[:1]) or usual("label", names[:1])
    if trailing:
        counting = firsts == [str(number + 1) for number in range(len(rows))]
        return bool(cannot_be_keys) and counting and len(rows) > 2
    return bool(cannot_be_keys) or numbers


def _are_keys(rows: list[list[str]], column: int) -> bool:
    """Return whether a column's cells all differ, and are whole numbers or words."""
    cells = {row[column] for row in rows}
    return len(cells) == len(rows) and all(
        cell.isdecimal() or not _is_data([cell]) for cell in cells
    )
