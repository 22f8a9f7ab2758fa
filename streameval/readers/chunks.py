"""What the readers of all formats share: the Format interface, and the chunks of rows it gives.

A chunk knows where each of its rows stands in the file, so that an error can name the line.
`Extended` adds the columns that a file implies but does not store, and `blocks` cuts text into
whole lines for the formats that are read by the line.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.errors import InputError
from streameval.readers import limits
from streameval.readers.fields import ROW_NUMBER, Fields
from streameval.readers.limits import MAX_BLANK_LINES, MAX_LINE, SAMPLE_ROWS, TOO_LONG
from streameval.readers.nested import CLASS_LISTS, find, paths_in, text_column, with_classes
from streameval.readers.text import Column, Table, plain


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file, with the columns wanted as the file has them: mostly as text."""

    table: Table
    places: NDArray[np.int64]  # each row's line, record or row number, from 1
    broken: dict[int, str] = field(default_factory=dict)  # rows left empty, and what is wrong

    def from_row(self, start: int) -> "Chunk":
        broken = {row - start: why for row, why in self.broken.items() if row >= start}
        return Chunk(self.table.slice(start), self.places[start:], broken)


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
    numbers, and the values within its columns, such as `response.proba.1`.
    """

    def __init__(
        self, file: Format, partition: Mapping[str, str | None], first: int | None
    ) -> None:
        """Wrap a file. It gets a column of row numbers only if `first`, the first one, is given."""
        self._file, self._first = file, first
        self.partition = {key: value for key, value in partition.items() if key not in file.names}
        self.names: list[str] = [*file.names, *self.partition]
        self.names += [] if first is None else [ROW_NUMBER]
        self.may_gain_columns = file.may_gain_columns
        self.decimal: str | None = None  # the mark that the user has given for numbers

    def enter(self, name: str) -> None:
        """Add to `names` the paths within the first values of a column."""
        if name in self._file.names:
            values = _values([self._file.head(own) for own in self._stored(f"{name}.")])
        else:
            values = self.head(name).to_pylist()
        paths = (f"{name}.{path}" for path in paths_in(values))
        self.names += [path for path in paths if path not in self.names]

    def head(self, name: str) -> Column:
        if name in self.partition or name == ROW_NUMBER:
            return pa.array([self.partition.get(name)], pa.string())
        return self._picked(name, self._file.head)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Yield the file's rows, with the columns that its path and its row numbers imply."""
        implied = (*self.partition, ROW_NUMBER)
        stored = [own for name in names if name not in implied for own in self._stored(name)]
        # Some column must be read, if only to count the rows.
        to_read, first = list(dict.fromkeys(stored)) or self.names[:1], self._first or 0
        for chunk in self._file.chunks(to_read):
            size, columns = len(chunk.table), {}
            for name in names:
                if name not in implied:
                    columns[name] = self._picked(name, chunk.table.column)
                elif name == ROW_NUMBER:
                    columns[name] = np.arange(first, first + size)
                else:
                    columns[name] = pa.repeat(pa.scalar(self.partition[name], pa.string()), size)
            first += size
            yield replace(chunk, table=pa.table(columns))

    def _stored(self, name: str) -> list[str]:
        """Return the stored column behind a name, and then any list of classes beside it."""
        names = self._file.names
        holders = [own for own in names if own and name.startswith(f"{own}.")]
        if name in names or not holders:
            return [name]
        parent, dot, _ = holders[0].rpartition(".")
        return [holders[0], *(own for key in CLASS_LISTS if (own := parent + dot + key) in names)]

    def _picked(self, name: str, read: Callable[[str], Column]) -> Column:
        """Return the values of `name`, given a way to `read` the stored columns."""
        stored = self._stored(name)
        columns, path = list(map(read, stored)), name.removeprefix(f"{stored[0]}.")
        if stored == [name]:
            return columns[0]
        items = getattr(columns[0].type, "value_type", pa.null())
        if len(stored) == 1 and path.isdecimal() and pa.types.is_floating(items):
            index = int(path)  # Arrow is far quicker than `find`, and pads short lists with null
            return pc.list_slice(plain(columns[0]), index, index + 1, 1, True).values
        with_commas = self.decimal == "comma" and name in self._file.fields.numeric_columns()
        values = [find(value, path) for value in _values(columns)]
        return text_column(values, with_commas=with_commas)


def _values(columns: list[Column]) -> list[Any]:
    """Return the first column's values, with its lists keyed by any classes in the second."""
    own = columns[0].type  # a float32 is read as it would be printed, as in any other column
    first = columns[0].cast(_widened(own, pa.string())).cast(_widened(own, pa.float64()))
    values, *classes = (part.to_pylist(maps_as_pydicts="lossy") for part in (first, *columns[1:]))
    return list(map(with_classes, values, classes[0])) if classes else values


def _widened(kind: Any, wide: Any) -> Any:
    """Return a nested type with `wide` for each float32, and with text for the keys of a map."""
    if pa.types.is_struct(kind):
        return pa.struct([own.with_type(_widened(own.type, wide)) for own in kind])
    if pa.types.is_map(kind):
        return pa.map_(pa.string(), _widened(kind.item_type, wide))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.large_list(_widened(kind.value_type, wide))
    return wide if kind == pa.float32() else kind


def read_ahead(pieces: Iterator[str]) -> tuple[str, str]:
    """Read the start of a text, and return all that was read and its first whole lines.

    Those lines are the same however the text is cut into pieces.
    """
    head = ""
    while len(head) <= MAX_LINE and head.count("\n") < SAMPLE_ROWS:
        if (piece := next(pieces, None)) is None:
            head += "" if head.endswith("\n") else "\n"
            break
        head += piece
    *lines, _ = head[: MAX_LINE + 1].split("\n", SAMPLE_ROWS)
    return head, "".join(line + "\n" for line in lines)


def resume(head: str, pieces: Iterator[str]) -> Iterator[str]:
    """Return the whole text in pieces again: the `head` that was read ahead, and then the rest."""
    size = limits.BLOCK
    return chain((head[start : start + size] for start in range(0, len(head), size)), pieces)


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
