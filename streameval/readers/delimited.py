"""CSV, TSV and other delimited text: the reader of the rows below the header.

`layout.py` has found the separator and the header by then. The rows are read a block of lines at a
time, by Arrow, which is fast. But Arrow swallows the rows after an unclosed quote, and cannot say
on which line a bad row stands. So it gets a block only if every row is well quoted and of the right
width. Any other block is read row by row, by `quoting.split_rows`.
"""

from collections.abc import Generator, Iterator, Sequence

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
from streameval.readers.quoting import split_rows, well_quoted
from streameval.readers.text import Column, Table, mask, plain

_ROWS_AT_ONCE = 2**13  # of those read one by one, so that a bad one stops a run soon
_TOTALS = ("total", "totals", "total:", "grand total", "sum")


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
        self._header = layout.header
        self._blocks = blocks(pieces, name, layout.lines + 1)
        self._sample = [
            cells
            for *_, cells in split_rows(sample, self.separator, len(self.names))
            if cells and len(cells) == len(self.names)
            if cells != self._header and cells[0].lower() not in _TOTALS
        ]

    def head(self, name: str) -> Column:
        index = self._index(name)
        return pa.array([cells[index] for cells in self._sample], pa.string())

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        wanted = {name: self._index(name) for name in names}
        held = None  # the last lines of a block, if a quote is open there
        for block in self._blocks:
            lines = as_block(held.data + block.data, held.first) if held else block
            if chunk := self._read_with_arrow(lines, wanted):
                held = None
                yield chunk
            else:
                held = yield from self._read_rows(lines, wanted, is_last=False)
        if held:
            yield from self._read_rows(held, wanted, is_last=True)

    def _index(self, name: str) -> int:
        """Return a column's position from 0. Its name may be a position from 1, as in @2."""
        return self.names.index(name) if name in self.names else int(name[1:]) - 1

    def _read_with_arrow(self, block: LineBlock, wanted: dict[str, int]) -> Chunk | None:
        """Return the columns `wanted` as text, or None if any row needs a closer look."""
        data, all_well_quoted = block.data, rf"\A(?:{well_quoted(self.separator)})*\z"
        if b'"' in data and not pc.match_substring_regex(data, all_well_quoted).as_py():
            return None
        positions = list(map(str, range(len(self.names))))
        kinds = {str(index): pa.string() for index in (0, *wanted.values())}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=positions
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=kinds, include_columns=list(kinds)
                ),
            )
        except pa.ArrowInvalid:
            return None
        lines = _first_lines(block, len(table))
        if (is_odd := self._may_be_no_row(table)).any():
            texts, filler = data.split(b"\n"), f" {self.separator}".encode()
            if any(texts[line].strip(filler) for line in lines[is_odd]):
                return None
            table, lines = table.filter(~is_odd), lines[~is_odd]
        columns = {name: table[str(index)] for name, index in wanted.items()}
        return Chunk(pa.table(columns), block.first + lines) if len(table) else None

    def _may_be_no_row(self, table: Table) -> Mask:
        """Return which of Arrow's rows may be a total, a blank row, or the header again."""
        may_be = _may_be_one_of([*self._header, *_TOTALS], plain(table["0"]))
        table = table.filter(may_be)
        first = pc.utf8_trim_whitespace(plain(table["0"]))
        headings = pa.array(["", *self._header])
        is_odd = mask(pc.is_in(first, headings))
        for column in table.columns if is_odd.any() else ():
            is_odd = is_odd & mask(pc.is_in(pc.utf8_trim_whitespace(plain(column)), headings))
        may_be[may_be] = is_odd | mask(pc.is_in(pc.ascii_lower(first), pa.array(_TOTALS)))
        return may_be

    def _read_rows(
        self, block: LineBlock, wanted: dict[str, int], *, is_last: bool
    ) -> Generator[Chunk, None, LineBlock | None]:
        """Yield a block's rows, and return the lines from a quote that the next block may close."""
        text, held = block.data.decode(), None
        rows: dict[int, list[str] | str] = {}  # by line: the cells, or what is wrong
        for line, start, _, cells in split_rows(text, self.separator, len(self.names)):
            if cells is None and not is_last and len(text) - start <= MAX_LINE:
                held = as_block(text[start:].encode(), block.first + line)
                break
            if cells and self._is_header(cells, block.first + line):
                continue
            rows[block.first + line] = self._problem(cells) or cells or []
            if len(rows) == _ROWS_AT_ONCE:
                yield _as_chunk(rows, wanted)
                rows = {}
        if rows:
            yield _as_chunk(rows, wanted)
        return held

    def _is_header(self, cells: list[str], line: int) -> bool:
        """Return whether a row repeats the header, as in files that were joined end to end."""
        if cells[0] not in self._header or set(cells) | {""} != set(self._header) | {""}:
            return False
        if list(filter(None, cells)) != list(filter(None, self._header)):
            raise InputError(
                f"{self._name}, line {line}: the header comes again with its columns in another "
                "order; name the files apart, in place of joining them"
            )
        return cells == self._header

    def _problem(self, cells: list[str] | None) -> str | None:
        """Return what is wrong with a row, or None. It has no `cells` if a quote is open."""
        if cells is None:
            return f'a quote (") opens a value and is not closed within {LINE_LIMIT}'
        if len(cells) != len(self.names):
            problem = f"the row should have {len(self.names)} fields, not {len(cells)}"
            if len(cells) > len(self.names) and self.separator == ",":
                return f"{problem}; a value with a comma in it, such as 0,5, must be in quotes"
            return f"{problem}: {show(self.separator.join(cells))}"
        if cells[0].lower() in _TOTALS:
            may_lack = (self.fields.label, self.fields.label_time)
            for index, name in enumerate(self.names):
                is_gap = not cells[index] and name not in may_lack
                if is_gap and self._sample and all(row[index] for row in self._sample):
                    return "the row looks like a total, not a prediction; remove it"
        return None


def _as_chunk(rows: dict[int, list[str] | str], wanted: dict[str, int]) -> Chunk:
    """Return a chunk of rows, given by its line each row's cells or what is wrong with it."""
    columns = {
        name: pa.array(
            [None if type(row) is str else row[index] for row in rows.values()], "string"
        )
        for name, index in wanted.items()
    }
    broken = {index: row for index, row in enumerate(rows.values()) if isinstance(row, str)}
    return Chunk(pa.table(columns), np.array(list(rows), np.int64), broken)


def _may_be_one_of(words: list[str], text: Column) -> Mask:
    """Return which values may be blank or one of the words, in any case and with any spaces.

    Only their last bytes are looked at, which is many times quicker than comparing them.
    """
    offsets = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)
    is_ending = np.ones(256, bool)
    is_ending[ord("!") : ord("~") + 1] = False
    is_ending[list("".join(word[-1:] + word[-1:].upper() for word in words).encode())] = True
    last = np.frombuffer(text.buffers()[2] or b" ", np.uint8).take(offsets[1:] - 1, mode="clip")
    return np.asarray(is_ending.take(last) | (offsets[1:] == offsets[:-1]))


def _first_lines(block: LineBlock, rows: int) -> NDArray[np.int64]:
    """Return the line, from 0, on which each of the `rows` of a well-quoted block begins."""
    if rows == block.lines:
        return np.arange(rows)
    codes = np.frombuffer(block.data, np.uint8)
    starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
    is_in_quotes = np.flatnonzero(codes == ord('"')).searchsorted(starts) % 2 == 1
    return np.flatnonzero(~is_in_quotes & (codes[starts] != ord("\n")))
