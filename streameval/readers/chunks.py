"""What the readers of all formats share: the Format interface, and the chunks of rows it gives.

A chunk knows where each of its rows stands in the file, so that an error can name the line.
`Extended` adds the columns that a file implies but does not store, and `blocks` cuts text into
whole lines for the formats that are read by the line.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streameval.errors import InputError
from streameval.readers.fields import ROW_NUMBER, Fields
from streameval.readers.limits import MAX_BLANK_LINES, MAX_LINE, TOO_LONG
from streameval.readers.text import Column, Table, item, plain


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file, with the columns wanted as the file has them: mostly as text."""

    table: Table
    places: NDArray[np.int64]  # each row's line, record or row number, from 1
    broken: dict[int, str] = field(default_factory=dict)  # rows left empty, and what is wrong


class Format(ABC):
    """An open file of one format, whose column `names` are known and whose rows are yet to come."""

    names: Sequence[str]
    unit = "line"  # what `Chunk.places` counts
    separator: str | None = None  # of delimited text
    may_gain_columns = False  # whether later rows may have columns that are not in `names`
    repeats_earlier_rows = False  # whether it has those of a job's earlier runs, in any order
    fields = Fields()  # what its columns hold, once they are chosen
    hint = ""  # a likely cause, should the columns wanted not be there

    @abstractmethod
    def head(self, name: str) -> Column:
        """Return the first values of a column, which show what it holds."""

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Yield all the rows, with these columns."""


class Extended(Format):
    """A file with the columns that it implies but does not store.

    These are the values in the names of its folders (its partition, as in day=2024-01-31/), the row
    numbers, and the items of its lists, such as `proba.1`.
    """

    def __init__(
        self, file: Format, partition: Mapping[str, str | None], first: int | None
    ) -> None:
        """Wrap a file. It gets a column of row numbers only if `first`, the first one, is given."""
        self._file, self._first = file, first
        self.partition = {key: value for key, value in partition.items() if key not in file.names}
        self.names = [*file.names, *self.partition, *([] if first is None else [ROW_NUMBER])]
        self.may_gain_columns = file.may_gain_columns

    def head(self, name: str) -> Column:
        if name in self.partition or name == ROW_NUMBER:
            return pa.array([self.partition.get(name)], pa.string())
        return self._picked(name, self._file.head(self._stored(name)))

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Yield the file's rows, with the columns that its path and its row numbers imply."""
        implied = (*self.partition, ROW_NUMBER)
        stored = {name: self._stored(name) for name in names if name not in implied}
        # Some column must be read, if only to count the rows.
        to_read, first = list(dict.fromkeys(stored.values())) or self.names[:1], self._first or 0
        for chunk in self._file.chunks(to_read):
            size, columns = len(chunk.table), {}
            for name in names:
                if name in stored:
                    columns[name] = self._picked(name, chunk.table[stored[name]])
                elif name == ROW_NUMBER:
                    columns[name] = np.arange(first, first + size)
                else:
                    columns[name] = pa.repeat(pa.scalar(self.partition[name], pa.string()), size)
            first += size
            yield replace(chunk, table=pa.table(columns))

    def _stored(self, name: str) -> str:
        """Return the stored column behind a name. For `proba.1`, that may be the list `proba`."""
        is_item = name not in self.names and name[-2:-1] == "." and name[:-2] in self.names
        return name[:-2] if is_item and name[-1].isdecimal() else name

    def _picked(self, name: str, column: Column) -> Column:
        """Return the values of `name`, given the stored column behind it."""
        return column if self._stored(name) == name else item(plain(column), int(name[-1]))


class LineBlock(NamedTuple):
    """Whole lines in UTF-8, each with its line feed."""

    data: bytes
    first: int  # the number of the first line
    lines: int


def as_block(data: bytes, first: int) -> LineBlock:
    return LineBlock(data, first, int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))))


def blocks(pieces: Iterator[str], name: str, first: int = 1) -> Iterator[LineBlock]:
    """Yield a text as blocks of whole lines, which are numbered from `first`.

    An overlong line or run of blank lines is refused as soon as it passes its limit, so a small
    file that unpacks to gigabytes costs little. `name` is the file's, for those errors.
    """
    rest, blank_lines = b"", 0
    for piece in pieces:
        data, end = rest + piece.encode(errors="backslashreplace"), 0
        while (found := data.rfind(b"\n", end, end + MAX_LINE + 1)) >= 0:
            end = found + 1
        block, rest = as_block(data[:end], first), data[end:]
        first += block.lines
        end_of_values = len(block.data.rstrip())
        blank_lines = (0 if end_of_values else blank_lines) + block.data.count(b"\n", end_of_values)
        if blank_lines > MAX_BLANK_LINES:
            raise InputError(f"{name} has a gap over the limit of {MAX_BLANK_LINES:,} blank lines")
        if block.lines:
            yield block
        if len(rest) > MAX_LINE:
            raise InputError(f"{name}, line {first}: the line {TOO_LONG}")
    if rest:
        yield LineBlock(rest + b"\n", first, 1)
