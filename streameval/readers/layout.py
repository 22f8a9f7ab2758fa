"""Finding the separator and the header of delimited text.

A file may begin with titles or comments, and nothing in it states its separator. So `read_layout`
tries each separator, and each of the first lines as the header. It keeps the pair that names the
most of the columns wanted and is as wide as the rows below it:

    Export of 31 January, all shops      two fields by commas, but no known name
    score;label;shop                     by semicolons, two known names, and the rows fit
    0,9;1;Lisbon
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from statistics import mode
from typing import NamedTuple

from streameval.errors import InputError, option, show
from streameval.readers.fields import SEPARATORS, Spelling
from streameval.readers.limits import MAX_COLUMNS, SAMPLE_ROWS, TOO_LONG
from streameval.readers.names import Request, usual
from streameval.readers.quoting import split_rows, with_whole_times

_HEADER_WITHIN = 100  # rows from the top, not counting blank ones
_ROWS_COMPARED = 20  # below a possible header: enough for a few broken ones to be outvoted
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_DATE_THEN_TIME = re.compile(r"(date|day) \S{0,40}(time|hour|clock)\b", re.IGNORECASE)


class Layout(NamedTuple):
    """The separator and the header of a file."""

    separator: str
    names: list[str]  # one for each field of a row, and "" where the header has none
    header: list[str]  # as it stands in the file
    line: int  # on which the header begins, from 1
    lines: int  # above the first row
    end: int  # of the header, in characters
    fits: bool = True  # whether most rows below the header are as wide as it is


def read_layout(
    name: str, sample: str, request: Request, spelling: Spelling, notify: Callable[[str], None]
) -> Layout:
    """Return the layout that `sample`, the first lines of the file called `name`, shows.

    `notify` is told of any lines or fields that are left out.
    """
    if not sample:
        raise InputError(f"{name}, line 1: the line {TOO_LONG}")
    separators = [spelling.delimiter] if spelling.delimiter else list(SEPARATORS.values())
    found: list[Layout] = []
    for separator in separators:
        if spelling.no_header:
            found += _bare_layouts(sample, separator)
        else:
            found += _layouts(sample, separator, request)
    layout = max(found, key=lambda layout: _merit(layout, request), default=None)
    if layout is None:
        limit = f"the limit of {SAMPLE_ROWS:,} lines"
        raise InputError(f"{name} has no row within {limit}; they are blank, or a quote is open")
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns")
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
    if layout.names[0] == "" and layout.header[0]:
        notify(f"{name}: each row's first field has no heading, so it is the row's name")
    return layout


def _merit(layout: Layout, request: Request) -> tuple[int, ...]:
    """Return how good a header is, as numbers to be compared from left to right.

    The best names the columns wanted and is as wide as the rows below it. Titles, comments and
    Excel's "sep=" line lose on one count or the other. A space or a comma may be part of a value,
    so another separator that does as well goes first.
    """
    names, is_worded = layout.names, not _is_data(layout.names)
    known = request.count_known(names)
    # One such word may stand by chance in a row of data, or in a name that has spaces.
    is_torn = layout.separator == " " and re.search(r"[,;|\t]", "".join(names))
    if is_torn or (known == 1 and not is_worded):
        known = 0
    has_several, is_comment = sum(map(bool, names)) > 1, layout.header[0].startswith("#")
    return (
        *(known > 0, has_several and layout.fits, is_worded, known, has_several, layout.fits),
        *(not is_comment, layout.separator != " ", -layout.line),
        has_several and layout.separator != ",",
    )


def _is_data(names: list[str]) -> bool:
    """Return whether a row holds a number, which a header seldom does."""
    return any(_NUMBER.fullmatch(name) for name in names)


def _bare_layouts(sample: str, separator: str) -> Iterator[Layout]:
    """Yield the layout of a file without a header, whose columns are called @1, @2 and so on."""
    comments = re.match(r"(?:#.*\n)*", sample)[0]  # type: ignore[index]
    top = islice(split_rows(sample[len(comments) :], separator), _ROWS_COMPARED)
    if widths := [len(row.cells) for row in top if row.cells]:
        names = [f"@{place + 1}" for place in range(mode(widths))]
        yield Layout(separator, names, [""], 0, comments.count("\n"), len(comments))


def _layouts(sample: str, separator: str, request: Request) -> Iterator[Layout]:
    """Yield each of the first lines as a possible header under this separator."""
    top = list(islice(split_rows(sample, separator), _HEADER_WITHIN + _ROWS_COMPARED))
    for index, (line, start, end, header) in enumerate(top[:_HEADER_WITHIN]):
        if not header:
            continue
        names = header[1:] if separator == " " and header[0] == "#" else header  # as NumPy has it
        below = [row.cells for row in top[index + 1 : index + 1 + _ROWS_COMPARED] if row.cells]
        if separator == " " and not _DATE_THEN_TIME.search(" ".join(names)):
            below = [row if len(row) == len(names) else with_whole_times(row) for row in below]
        fitted = _fitted(names, below, separator, is_quoted=sample.startswith('"', end))
        lines = line + sample.count("\n", start, end)
        yield Layout(separator, fitted or names, header, line + 1, lines, end, bool(fitted))
        if (
            request.count_known(fitted) > 1
            and list(map(len, below)) == [len(fitted)] * _ROWS_COMPARED
        ):
            return  # a table has begun, so no later line is its header


def _fitted(names: list[str], rows: list[list[str]], separator: str, is_quoted: bool) -> list[str]:
    """Return a name for each field of the rows, or none at all if the header does not fit them.

    The rows may have one field more than the header, which is named "". That is an empty one after
    a trailing separator, or else a row's name in front, as R writes it. Row names all differ, and
    either the first `is_quoted`, or they stand where the header has a score or a label.
    """
    width = mode(map(len, rows)) if rows else len(names)
    if width <= len(names):
        return [] if any(names[width:]) else names[:width]
    rows = [row for row in rows if len(row) == width]
    firsts, is_trailing = [row[0] for row in rows], not any(row[-1] for row in rows)
    # An extra field may also be half of an unquoted 0,5, which must not pass.
    has_points = any(re.search(r"\d\.\d", cell) for row in rows for cell in row)
    if width > len(names) + 1 or (separator == "," and not has_points):
        return []
    is_misplaced = usual("score", names[:1]) or usual("label", names[:1])
    if is_trailing:
        is_counting = firsts == [str(row + 1) for row in range(len(rows))]
        return ["", *names] if is_misplaced and is_counting and len(rows) > 1 else [*names, ""]
    are_keys = len(set(firsts)) == len(rows) and not _is_data(
        [f for f in firsts if not f.isdigit()]
    )
    return ["", *names] if are_keys and (is_quoted or is_misplaced) else []
