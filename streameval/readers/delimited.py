"""CSV, TSV and other delimited text: the reader of the rows below the header.

`layout.py` has found the separator and the header by then. The rows are read a block of lines at a
time, by Arrow, which is fast. But Arrow swallows the rows after an unclosed quote, and cannot say
on which line a bad row stands. So it gets only the lines that are plainly one row each. The others
are called *odd*, and are cut into cells one by one, by `quoting.split_row`:

    0.9,1,"Lisbon, PT"     plain: to Arrow
    0.2,0,"two             odd: its value goes on in the next line
    lines"
    0.4,1                  odd: a field is missing, so the row is reported as broken

Both kinds of row are then put back in the order of the file.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from streameval.errors import InputError, show
from streameval.metrics.numeric import Mask
from streameval.readers.chunks import Chunk, Format, LineBlock, as_block, blocks
from streameval.readers.layout import Layout
from streameval.readers.limits import LINE_LIMIT, MAX_LINE
from streameval.readers.quoting import filled_rows, plain_lines, split_row, with_whole_times
from streameval.readers.text import Column, Table, mask, matches, plain

_ODD_AT_ONCE = 2**13  # rows; no result depends on it
_WIDEST_PATTERN = 1_000  # fields; RE2 counts no further

_BOM = "\ufeff"  # each of several files joined end to end may start with a byte-order mark
_TOTALS = {
    case(word)
    for word in ("total", "totals", "total:", "grand total", "sum")
    for case in (str.lower, str.upper, str.title, str.capitalize)
}


class OddRow(NamedTuple):
    """A row that Arrow was not trusted with: its cells, or else what is wrong with it."""

    line: int
    cells: list[str] | None
    problem: str | None


class Delimited(Format):
    """An open file of delimited text. Blank rows and repeats of the header are left out.

    So are spaces around a value. A value in double quotes may hold separators, line breaks and
    doubled quotes. A row is bad if it has too few or too many fields, leaves a quote open, or
    starts with "Total" and has a gap in a column that other rows fill. A file that is cut off
    within its last value shows no sign of that.
    """

    separator: str

    def __init__(self, name: str, pieces: Iterator[str], layout: Layout, sample: str) -> None:
        """Take the text after the header in `pieces`, and its first lines again as `sample`."""
        self._name, self.names, self.separator = name, layout.names, layout.separator
        self._header = [cell.strip() for cell in layout.header]
        first = layout.line + 1 + sum(cell.count("\n") for cell in layout.header)
        self._blocks = blocks(pieces, name, first)
        self._held: LineBlock | None = None  # the last lines of a block, if a quote is open there
        rows = (self._respaced(row.fields) for row in filled_rows(sample, self.separator))
        self._sample = [
            row for row in rows if len(row) == len(self.names) and row[0].strip() not in _TOTALS
        ]

    def head(self, name: str) -> Column:
        index = self._index(name)
        return pa.array([row[index] for row in self._sample if not self._is_filler(row)], "string")

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        indexes = list(map(self._index, names))
        for block, is_last in self._blocks_with_held_lines():
            # The first column is always read, as it shows totals and repeats of the header.
            for chunk in self._read(block, [0, *indexes], is_last):
                table = pa.table([chunk.table[str(index)] for index in indexes], list(names))
                if len(table):
                    yield replace(chunk, table=table)

    def _blocks_with_held_lines(self) -> Iterator[tuple[LineBlock, bool]]:
        """Yield each block, after any lines held back from the one before.

        The flag is True for lines that are still held when the file ends.
        """
        for block in self._blocks:
            held, self._held = self._held, None
            yield as_block(held.data + block.data, held.first) if held else block, False
        if self._held:
            yield self._held, True

    def _index(self, name: str) -> int:
        """Return a column's position from 0. Its name may be a position from 1, as in @2."""
        return self.names.index(name) if name in self.names else int(name[1:]) - 1

    def _read(self, block: LineBlock, wanted: list[int], is_last: bool) -> Iterator[Chunk]:
        """Yield a block's rows, with the columns at the positions `wanted`, named by position."""
        data, width = block.data, len(self.names)
        table = _read_with_arrow(data, self.separator, width, wanted)
        if table and len(table) == block.lines and not self._suspects(table).any():
            yield Chunk(table, np.arange(block.lines) + block.first)  # as nearly always
            return
        ends = np.flatnonzero(np.frombuffer(b"\n" + data, np.uint8) == ord("\n")).astype(np.int32)
        lines = pa.StringArray.from_buffers(block.lines, pa.py_buffer(ends), pa.py_buffer(data))
        filled = np.diff(ends) > 1  # Arrow leaves out the empty lines
        by_arrow = filled.copy()
        if table is None or len(table) != filled.sum():  # so give Arrow only the plain lines
            by_arrow &= self._are_plain(lines)
            kept = np.frombuffer(data, np.uint8)[by_arrow.repeat(np.diff(ends))]
            table = _read_with_arrow(kept.tobytes(), self.separator, width, wanted)
        places = np.flatnonzero(by_arrow)
        by_arrow[places[self._suspects(table)]] = False
        if (odd := filled & ~by_arrow).any():
            has_value = pc.not_equal(pc.ascii_ltrim(lines, f" \t\n{self.separator}"), "")
            odd_rows = self._odd_rows(block, odd & mask(has_value), by_arrow, is_last)
            yield from _merged(table, places + block.first, by_arrow, odd_rows, block.first)
        else:
            yield Chunk(table, places + block.first)

    def _are_plain(self, lines: Column) -> Mask:
        """Return which lines are one whole row of the right width, with no quote out of place."""
        if len(self.names) > _WIDEST_PATTERN:
            return np.zeros(len(lines), bool)
        is_one_row = matches(lines, plain_lines(self.separator, len(self.names)))
        return is_one_row & ~mask(pc.starts_with(lines, _BOM))

    def _suspects(self, table: Table) -> Mask:
        """Return which of Arrow's rows may be a total, a blank row, or the header again."""
        least_and_greatest = pc.min_max(table["0"]).as_py().values()
        all_start_with_digits = all(cell and "0" <= cell[0] <= "9" for cell in least_and_greatest)
        if all_start_with_digits and not self._header[0][:1].isdigit():
            return np.zeros(len(table), bool)
        first = pc.utf8_trim_whitespace(plain(table["0"]))
        headings = pa.array(["", *self._header, *(_BOM + name for name in self._header)])
        suspect = mask(pc.is_in(first, pa.array([*_TOTALS, *headings.to_pylist()])))
        if not suspect.any():
            return suspect
        for column in table.columns:
            suspect = suspect & mask(pc.is_in(pc.utf8_trim_whitespace(plain(column)), headings))
        return suspect | mask(pc.is_in(first, pa.array(_TOTALS, pa.string())))

    def _odd_rows(
        self, block: LineBlock, odd: Mask, by_arrow: Mask, is_last: bool
    ) -> Iterator[OddRow]:
        """Yield the rows that start on the `odd` lines, and clear their lines in `by_arrow`.

        A row whose quoted field may go on in the next block is held back for it, unless this block
        `is_last`.
        """
        text, next_line = block.data.decode(), 0
        one_byte_each = np.frombuffer(f"\n{text}".encode("ascii", "replace"), np.uint8)
        starts = np.flatnonzero(one_byte_each == ord("\n"))  # of the lines, in characters
        for line in map(int, np.flatnonzero(odd)):
            if line < next_line:
                continue
            start = int(starts[line])
            cells, end = split_row(text, start, self.separator, len(self.names))
            if cells is None and not is_last and len(text) - start <= MAX_LINE:
                by_arrow[line:] = False
                self._held = as_block(text[start:].encode(), block.first + line)
                return
            next_line = line + text.count("\n", start, end)
            by_arrow[line:next_line] = False
            if cells and self._is_filler(cells) and (cells[1:] or next_line == line + 1):
                continue
            if cells and self._is_header(cells := self._respaced(cells)):
                raise InputError(
                    f"{self._name}, line {block.first + line}: the header comes again with its "
                    "columns in another order; name the files apart, in place of joining them"
                )
            problem = self._problem(cells)
            yield OddRow(block.first + line, None if problem else cells, problem)

    def _respaced(self, cells: list[str]) -> list[str]:
        """Return the cells of a row that was split at spaces, mended to the header's width.

        Spaces may also line columns up, or stand between a date and its time.
        """
        if self.separator != " " or len(cells) == len(self.names):
            return cells
        filled = [cell for cell in cells if cell]
        readings = (filled, with_whole_times(cells), with_whole_times(filled))
        return next((cells for cells in readings if len(cells) == len(self.names)), filled)

    def _is_header(self, cells: list[str]) -> bool:
        """Return whether a row holds the names of the columns, in another order."""
        if cells[0].strip().removeprefix(_BOM) not in self._header:
            return False
        found = [name for cell in cells if (name := cell.strip().removeprefix(_BOM))]
        names = [name for name in self._header if name]
        return found != names and sorted(found) == sorted(names)

    def _is_filler(self, cells: list[str]) -> bool:
        """Return whether a row is blank, or repeats the header, as in files joined end to end."""
        first = cells[0].strip().removeprefix(_BOM)
        if first and first != self._header[0]:
            return False
        others = [cell.strip() for cell in cells[1:]]
        return [first, *others] == self._header or not (first or any(others))

    def _problem(self, cells: list[str] | None) -> str | None:
        """Return what is wrong with an odd row, or None. It has no `cells` if a quote is open."""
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
        """The columns that all the first rows fill, so that a gap in one marks a total.

        The label's columns are not among them, as a label may be missing in any row.
        """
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
    """Yield Arrow's rows and the odd `rows` together, in the order of the file.

    `places` are the lines of the rows in `table`. Those that `by_arrow`, which begins at the line
    `first`, no longer marks are dropped. The odd rows are taken some thousands at a time, so that a
    bad one stops a run soon.
    """
    start, has_more = 0, True
    while has_more:
        odd = list(islice(rows, _ODD_AT_ONCE))
        has_more = len(odd) == _ODD_AT_ONCE
        end = int(places.searchsorted(odd[-1].line)) if has_more else len(places)
        kept = by_arrow[places[start:end] - first]
        lines = np.append(np.array([row.line for row in odd], np.int64), places[start:end][kept])
        order = np.argsort(lines, kind="stable")
        cells = {
            name: [row.cells and row.cells[int(name)] for row in odd] for name in table.column_names
        }
        both = pa.concat_tables([pa.table(cells, table.schema), table[start:end].filter(kept)])
        indexes = order.argsort().tolist()  # where each row goes, the odd ones first
        broken = {indexes[number]: row.problem for number, row in enumerate(odd) if row.problem}
        yield Chunk(both.take(order), lines[order], broken)
        start = end


def _read_with_arrow(data: bytes, separator: str, width: int, wanted: list[int]) -> Table:
    """Return the columns at the positions `wanted` as text, each named by its position.

    The result is None if any line has a quote out of place, or other than `width` fields.
    """
    if data.startswith(_BOM.encode()):  # Arrow would drop it here, but not in mid-block
        return None
    all_plain = rf"\A{plain_lines(separator)}\z"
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
