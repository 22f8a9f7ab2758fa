"""CSV, TSV and other delimited text, in three steps.

1. `_split_row` finds where a row ends, and has the csv module cut it into fields.
2. `read_layout` tries each separator, and each of the first lines as the header, and keeps the pair
   that best fits the columns wanted and the rows below.
3. `Delimited` reads the rows below the header, with Arrow. Arrow swallows the rows after an
   unclosed quote, so any line that is not plainly one row goes through step 1 instead.
"""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from streameval.errors import InputError, option, show
from streameval.metrics.numeric import Mask
from streameval.readers.chunks import Block, Chunk, Format, as_block, blocks
from streameval.readers.fields import SEPARATORS, Spelling
from streameval.readers.limits import LINE_LIMIT, MAX_COLUMNS, MAX_LINE, SAMPLE_ROWS, TOO_LONG
from streameval.readers.names import Request, usual
from streameval.readers.text import Column, Table, mask, matches, plain

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))

_DAY, _CLOCK = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"\d\d:\d\d")

_HEADER_WITHIN = 100  # rows from the top, not counting blank ones
_ODD_AT_ONCE = 2**13  # rows; no result depends on it
_WIDEST_PATTERN = 1_000  # fields; RE2 counts no further
_ROWS_COMPARED = 20  # below a possible header: enough for a few broken ones to be outvoted
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_DATE_THEN_TIME = re.compile(r"(date|day)\n.{0,40}(time|hour|clock)$", re.IGNORECASE | re.MULTILINE)

_BOM = "\ufeff"  # each of several files joined end to end may start with a byte-order mark
_TOTALS = {
    case(word)
    for word in ("total", "totals", "total:", "grand total", "sum")
    for case in (str.lower, str.upper, str.title, str.capitalize)
}


class SplitRow(NamedTuple):
    """The fields of one row, and where it stands in the text."""

    line: int  # from 0, in the text given
    end: int  # in characters
    fields: list[str]


class OddRow(NamedTuple):
    """A row that Arrow was not trusted with: its cells, or else what is wrong with it."""

    line: int
    cells: list[str] | None
    problem: str | None


def _split_row(text: str, start: int, separator: str, width: int) -> tuple[list[str] | None, int]:
    """The fields of the row that starts here, or None if a quote is left open, and its end.

    A row may span lines only if it has at most `width` fields and its quotes close properly,
    so that a stray quote does not swallow the rows after it.
    """
    end = text.index("\n", start) + 1
    if text.find('"', start, end) < 0:
        return text[start : end - 1].split(separator), end
    if standard := _without_backslashes(text[start:end], separator):
        return next(csv.reader([standard], delimiter=separator)), end
    match = _row_pattern(separator, MAX_LINE).match(text, start, end)
    match = match or _row_pattern(separator, width).match(text, start, start + MAX_LINE + 1)
    if match is None:
        return None, end
    reader = csv.reader([match[0]], delimiter=separator, skipinitialspace=separator != " ")
    return next(reader), match.end()


def _filled_rows(text: str, separator: str) -> Iterator[SplitRow]:
    """The rows of some whole lines, less the blank and the broken."""
    start = line = 0
    while start < len(text):
        fields, end = _split_row(text, start, separator, MAX_COLUMNS)
        if fields and any(map(str.strip, fields)):
            yield SplitRow(line, end, fields)
        line, start = line + text.count("\n", start, end), end


def _without_backslashes(line: str, separator: str) -> str | None:
    """Spark and R's write.table put a backslash before a quote, where others double it."""
    if '\\"' not in line or re.fullmatch(_plain_lines(separator), line):
        return None
    standard = re.sub(r'\\(["\\])', lambda match: match[1] * (1 + (match[1] == '"')), line)
    return standard if re.fullmatch(_plain_lines(separator), standard) else None


def _with_whole_times(cells: list[str]) -> list[str]:
    """Cells that were split at spaces, with each date joined again to its time of day."""
    joined: list[str] = []
    for cell in cells:
        if joined and _CLOCK.match(cell) and _DAY.fullmatch(joined[-1]):
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return joined


@cache
def _row_pattern(separator: str, width: int) -> re.Pattern[str]:
    mark, pad = re.escape(separator), "" if separator == " " else " *+"
    on_one_line = rf'{pad}"(?:[^"\n]++|"")*+"[^{mark}\n]*+'
    on_several = rf'{pad}"(?:[^"]++|"")*+"{pad}'
    field = rf'(?>{on_one_line}|{on_several}|(?!{pad}")[^{mark}\n]*+)'
    return re.compile(rf"{field}(?:{mark}{field}){{0,{width - 1}}}+\n")


def _plain_lines(separator: str, width: int | None = None) -> str:
    """A pattern for lines whose quotes each enclose a whole field, which all parsers read alike.

    With a `width`, it is for one such line of that many fields.
    """
    mark = f"\\x{ord(separator):02x}"
    field = rf'(?:"(?:[^"\n]|"")*"|[^"{mark}\n]*)'
    return rf"(?:{field}{mark}){{{width - 1}}}{field}\n" if width else rf"(?:{field}[{mark}\n])*"


@dataclass(frozen=True)
class Layout:
    """The separator and the header of a file."""

    separator: str
    names: list[str]  # one for each field of a row, and "" where the header has none
    header: list[str]  # as it stands in the file
    line: int  # of the header, from 1
    end: int  # of the header, in characters


def read_layout(
    name: str, sample: str, request: Request, spelling: Spelling, notify: Callable[[str], None]
) -> Layout:
    """The layout that a file's first lines show. `notify` hears of whatever is left out."""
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
    by_position = any(column[:1] == "@" for column in request.named.columns())
    if request.count_known(layout.names) <= by_position and _is_data(layout.names):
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
    """Columns named by position. A comma or a space may be part of a value, so they come last."""
    start = re.match(r"(?:#.*\n)*", sample).end()  # type: ignore[union-attr]
    widths: dict[str, int] = {}
    for separator in sorted(separators, key=lambda separator: separator in ", "):
        rows = islice(_filled_rows(sample[start:], separator), _ROWS_COMPARED)
        cells = (_cells(row, sample[start:], separator) for row in rows)
        counts = Counter(len(_with_whole_times(c) if separator == " " else c) for c in cells)
        if counts:
            widths[separator] = counts.most_common(1)[0][0]
    if not widths:
        return None
    separator = max(widths, key=lambda separator: widths[separator] > 1)
    names = [f"@{place + 1}" for place in range(widths[separator])]
    return Layout(separator, names, [""], sample.count("\n", 0, start), start)


def _find_layout(
    sample: str, separators: Sequence[str], count_known: Callable[[Sequence[str]], int]
) -> Layout | None:
    """The best header: one that names the columns wanted and is as wide as the rows below it.

    Titles, comments and Excel's "sep=" line lose on one count or the other. Ties go to the
    higher line, and then to the earlier separator.
    """
    best, best_merit, last_line = None, None, math.inf
    for separator in separators:
        for layout, fits, comment in _candidates(sample, separator):
            if layout.line > last_line:
                break
            known = count_known(layout.names)
            several = sum(map(bool, layout.names)) > 1
            worded = not _is_data(layout.names)
            known *= worded or known > 1  # a row may hold one such word by chance
            merit = (  # compared from left to right
                *(known > 0, several and fits, worded, known, several, fits),
                *(not comment, separator != " ", -layout.line),
            )
            if best_merit is None or merit > best_merit:
                best, best_merit = layout, merit
                if known > 1 and fits and worded and not comment:
                    last_line = layout.line + _ROWS_COMPARED  # what follows is rows that fit it
    return best


def _is_data(names: Sequence[str]) -> bool:
    """Whether a row holds a number, which a header seldom does."""
    return any(_NUMBER.fullmatch(name) for name in names)


def _candidates(sample: str, separator: str) -> Iterator[tuple[Layout, bool, bool]]:
    """Each line as a header, with whether the rows below fit it and whether it is a comment."""
    top = list(islice(_filled_rows(sample, separator), _HEADER_WITHIN + _ROWS_COMPARED))
    rows = [_cells(split_row, sample, separator) for split_row in top]
    mark = re.escape(separator)  # R quotes a row's name, even a number, but no other number
    row_name = re.compile(rf'"[^"\n]+"(?={mark}).*?{mark}-?\d')
    for index, split_row in enumerate(top[:_HEADER_WITHIN]):
        names, comment = list(rows[index]), rows[index][0].startswith("#")
        if comment and len(names) > 1 and separator == " " and names[0] == "#":
            del names[0]  # as NumPy's savetxt writes a header
        below = rows[index + 1 : index + 1 + _ROWS_COMPARED]
        if separator == " " and not _DATE_THEN_TIME.search("\n".join(names)):
            below = [row if len(row) == len(names) else _with_whole_times(row) for row in below]
        quoted = row_name.match(sample, split_row.end) is not None
        names, fits = _align(names, below, separator, quoted)
        layout = Layout(separator, names, split_row.fields, split_row.line + 1, split_row.end)
        yield layout, fits, comment


def _cells(split_row: SplitRow, sample: str, separator: str) -> list[str]:
    """Between spaces, an empty cell is padding unless it was written as "", as R does."""
    cells = [cell.strip() for cell in split_row.fields]
    if separator != " ":
        return cells
    line = sample[sample.rfind("\n", 0, split_row.end - 1) + 1 : split_row.end]
    return cells if line.split().count('""') == cells.count("") else [c for c in cells if c]


def _align(
    names: list[str], rows: list[list[str]], separator: str, quoted: bool
) -> tuple[list[str], bool]:
    """Names for the fields of the rows, which may have row names or a trailing separator."""
    if not rows:
        return names, True
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    if not any(names[width:]) and width <= len(names):
        return names[:width], True
    # An extra field may also be half of an unquoted decimal comma, which must not pass.
    halved = separator == "," and not any(
        re.search(r"\d\.\d", cell) for row in rows for cell in row
    )
    if width == len(names) + 1 and not halved:
        trailing = not any(row[-1] for row in rows)
        if _have_row_names(names, rows, quoted, trailing):
            return ["", *names], True
        if trailing:
            return [*names, ""], True
    return names, False


def _have_row_names(names: list[str], rows: list[list[str]], quoted: bool, trailing: bool) -> bool:
    """Whether the field with no heading is the first, as R's write.table has it, or the last."""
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
    """Whether a column's cells all differ, and are whole numbers or words."""
    cells = {row[column] for row in rows}
    return len(cells) == len(rows) and all(c.isdecimal() or not _is_data([c]) for c in cells)


class Delimited(Format):
    """An open file of delimited text. Blank rows and repeats of the header are left out.

    So are spaces around a value. A value in double quotes may hold separators, line breaks and
    doubled quotes. A row is bad if it has too few or too many fields, leaves a quote open, or
    starts with "Total" and has a gap in a column that other rows fill. A file that is cut off
    within its last value shows no sign of that.
    """

    separator: str

    def __init__(self, name: str, pieces: Iterator[str], layout: Layout, sample: str) -> None:
        """`pieces` is the text after the header, and `sample` its first lines."""
        self._name, self.names, self.separator = name, layout.names, layout.separator
        self._header = [cell.strip() for cell in layout.header]
        first = layout.line + 1 + sum(cell.count("\n") for cell in layout.header)
        self._blocks = blocks(pieces, name, first)
        self._held: Block | None = None
        rows = (self._respaced(row.fields) for row in _filled_rows(sample, self.separator))
        self._sample = [
            row for row in rows if len(row) == len(self.names) and row[0].strip() not in _TOTALS
        ]

    def head(self, name: str) -> Column:
        index = self._index(name)
        return pa.array([row[index] for row in self._sample if not self._is_filler(row)], "string")

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        wanted = [0, *map(self._index, names)]
        for block in chain(self._blocks, [None]):
            held, self._held = self._held, None
            text = as_block(held.data + block.data, held.first) if held and block else held or block
            for chunk in self._read(text, wanted, final=block is None) if text else ():
                table = pa.table([chunk.table[str(index)] for index in wanted[1:]], list(names))
                if len(table):
                    yield replace(chunk, table=table)

    def _index(self, name: str) -> int:
        return self.names.index(name) if name in self.names else int(name[1:]) - 1

    def _read(self, block: Block, wanted: list[int], final: bool) -> Iterator[Chunk]:
        """A block's rows: by Arrow where a line is plainly one row, and else by `_odd_rows`."""
        data, width = block.data, len(self.names)
        table = _read_with_arrow(data, self.separator, width, wanted)
        if table and len(table) == block.lines and not self._suspects(table).any():
            yield Chunk(table, np.arange(block.lines) + block.first)
            return
        ends = np.flatnonzero(np.frombuffer(b"\n" + data, np.uint8) == ord("\n")).astype(np.int32)
        lines = pa.StringArray.from_buffers(block.lines, pa.py_buffer(ends), pa.py_buffer(data))
        filled = np.diff(ends) > 1  # Arrow leaves out the empty lines
        by_arrow = filled.copy()
        if table is None or len(table) != filled.sum():
            by_arrow &= width <= _WIDEST_PATTERN and matches(
                lines, _plain_lines(self.separator, width)
            )
            by_arrow &= ~mask(pc.starts_with(lines, _BOM))
            kept = np.frombuffer(data, np.uint8)[by_arrow.repeat(np.diff(ends))]
            table = _read_with_arrow(kept.tobytes(), self.separator, width, wanted)
        places = np.flatnonzero(by_arrow)
        by_arrow[places[self._suspects(table)]] = False
        if (odd := filled & ~by_arrow).any():
            odd &= mask(pc.not_equal(pc.ascii_ltrim(lines, f" \t\n{self.separator}"), ""))
            rows = self._odd_rows(block, odd, by_arrow, final)
            yield from _merged(table, places + block.first, by_arrow, rows, block.first)
        else:
            yield Chunk(table, places + block.first)

    def _suspects(self, table: Table) -> Mask:
        """The rows that may be a total, blank, or the header again. First cells tell most."""
        ends = pc.min_max(table["0"]).as_py().values()  # if these start with a digit, all do
        if all(end and "0" <= end < ":" for end in ends) and not self._header[0][:1].isdigit():
            return np.zeros(len(table), bool)
        first = pc.utf8_trim_whitespace(plain(table["0"]))
        headings = pa.array(["", *self._header, *(_BOM + name for name in self._header)])
        suspect = mask(pc.is_in(first, pa.array([*_TOTALS, *headings.to_pylist()])))
        if suspect.any():
            for column in table.columns:
                suspect = suspect & mask(pc.is_in(pc.utf8_trim_whitespace(plain(column)), headings))
            return suspect | mask(pc.is_in(first, pa.array(_TOTALS, pa.string())))
        return suspect

    def _odd_rows(self, block: Block, odd: Mask, by_arrow: Mask, final: bool) -> Iterator[OddRow]:
        """The rows that start on the odd lines. Lines that they span are taken from `by_arrow`.

        A row whose quoted field may go on in the next block is held back for it.
        """
        text, after = block.data.decode(), 0
        starts = np.flatnonzero(np.frombuffer(f"\n{text}".encode("ascii", "replace"), "u1") == 10)
        for line in map(int, np.flatnonzero(odd)):
            if line < after:
                continue
            start = int(starts[line])
            cells, end = _split_row(text, start, self.separator, len(self.names))
            if cells is None and not final and len(text) - start <= MAX_LINE:
                by_arrow[line:] = False
                self._held = as_block(text[start:].encode(), block.first + line)
                return
            after = line + text.count("\n", start, end)
            by_arrow[line:after] = False
            if cells and self._is_filler(cells) and (cells[1:] or after == line + 1):
                continue
            if cells and self._is_header(cells := self._respaced(cells)):
                raise InputError(
                    f"{self._name}, line {block.first + line}: the header comes again with its "
                    "columns in another order; name the files apart, in place of joining them"
                )
            problem = self._problem(cells)
            yield OddRow(block.first + line, None if problem else cells, problem)

    def _respaced(self, cells: list[str]) -> list[str]:
        """Spaces may also line columns up, or stand between a date and its time."""
        if self.separator != " " or len(cells) == len(self.names):
            return cells
        filled = [cell for cell in cells if cell]
        readings = (filled, _with_whole_times(cells), _with_whole_times(filled))
        return next((cells for cells in readings if len(cells) == len(self.names)), filled)

    def _is_header(self, cells: list[str]) -> bool:
        """Whether a row holds the names of the columns, in another order."""
        if cells[0].strip().removeprefix(_BOM) not in self._header:
            return False
        found = [name for cell in cells if (name := cell.strip().removeprefix(_BOM))]
        names = [name for name in self._header if name]
        return found != names and sorted(found) == sorted(names)

    def _is_filler(self, cells: list[str]) -> bool:
        """A blank row, or the header again, as files joined end to end have it."""
        first = cells[0].strip().removeprefix(_BOM)
        if first and first != self._header[0]:
            return False
        others = [cell.strip() for cell in cells[1:]]
        return [first, *others] == self._header or not (first or any(others))

    def _problem(self, cells: list[str] | None) -> str | None:
        if cells is None:
            return f'a quote (") opens a value and is not closed within {LINE_LIMIT}'
        if len(cells) != len(self.names):
            problem = f"the row should have {len(self.names)} fields, not {len(cells)}"
            if len(cells) > len(self.names) and self.separator == ",":
                return f"{problem}; a value with a comma in it, such as 0,5, must be in quotes"
            return f"{problem}: {show(self.separator.join(cells))}"
        if cells[0].strip() in _TOTALS and any(
            not cell.strip() and index in self._always_filled for index, cell in enumerate(cells)
        ):
            return "the row looks like a total, not a prediction; remove it"
        return None

    @cached_property
    def _always_filled(self) -> set[int]:
        """The columns in which a gap marks a total. A label may be missing in any row."""
        columns = enumerate(zip(self.names, zip(*self._sample, strict=True), strict=False))
        return {
            index
            for index, (name, cells) in columns
            if all(map(str.strip, cells))
            and name not in (self.fields.label, self.fields.label_time)
        }


def _merged(
    table: Table, places: NDArray[np.int64], by_arrow: Mask, rows: Iterator[OddRow], first: int
) -> Iterator[Chunk]:
    """Arrow's rows and the odd ones in file order, in parts, so that a bad row stops a run soon."""
    start, more = 0, True
    while more:
        odd = list(islice(rows, _ODD_AT_ONCE))
        more = len(odd) == _ODD_AT_ONCE
        end = int(places.searchsorted(odd[-1].line)) if more else len(places)
        kept = by_arrow[places[start:end] - first]
        lines = np.array([row.line for row in odd], np.int64)
        order = np.argsort(lines := np.append(lines, places[start:end][kept]), kind="stable")
        cells = {n: [row.cells and row.cells[int(n)] for row in odd] for n in table.column_names}
        both = pa.concat_tables([pa.table(cells, table.schema), table[start:end].filter(kept)])
        broken = {int(at): r.problem for at, r in zip(order.argsort(), odd) if r.problem}  # noqa: B905
        yield Chunk(both.take(order), lines[order], broken)
        start = end


def _read_with_arrow(data: bytes, separator: str, width: int, wanted: list[int]) -> Table:
    """Some columns as text, named by their place, unless a line is odd in its quotes or width."""
    if data.startswith(_BOM.encode()):  # Arrow would drop it here, but not in mid-block
        return None
    all_plain = rf"\A{_plain_lines(separator)}\z"
    if b'"' in data and not pc.match_substring_regex(data, all_plain).as_py():
        return None
    kinds = {str(index): pa.string() for index in wanted}
    if not data:
        return pa.schema(kinds).empty_table()
    names = list(map(str, range(width)))
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                include_columns=list(kinds), column_types=kinds, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
