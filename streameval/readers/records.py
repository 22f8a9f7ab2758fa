"""Reading JSON, from a message or a file, into columns. All JSON input is parsed here.

A record is one JSON object, and becomes one row. Numbers keep the text that they were written in,
so that the same rules read them as read a CSV file, and no digit of an id is lost.

>>> records = parse_records('{"id": 7, "model": {"p": 0.50}} {"id": "007"}')
>>> to_table(records, Fields(id="id", score=("model.p",))).to_pydict()
{'model.p': ['0.50', None], 'id': ['7', '007']}

Records that are laid out in any other way, such as in an indented array, are first put one to a
line. Arrow then reads a block of lines if its types are regular. It cannot keep a number's text or
say which record is bad, so Python's parser reads the rest.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray

from streameval.errors import InputError, show
from streameval.readers.chunks import Chunk, Format, LineBlock, as_block, blocks, read_ahead, resume
from streameval.readers.fields import Fields
from streameval.readers.limits import MAX_DEPTH, MAX_LINE, TOO_DEEP, TOO_LONG
from streameval.readers.nested import DECODER, find, paths_in, text_column
from streameval.readers.text import Column, Table, flatten

Record = dict[str, Any]
Integers = NDArray[np.intp]

_TYPED_BY = 250  # the lines of a block that show its types; no result depends on it
_CLASS_FIELDS = {"label", "decision", "holdout"}
_VERBATIM_TYPES = (pa.null(), pa.string(), pa.int64())
_GAP = b" \t\r\n,[]"  # what may stand between records
_JSON_LINE = re.compile(r'^ *\{ *".*\} *$', re.MULTILINE)


class BadJson(InputError):
    """Text that does not hold JSON records."""


_QUICK_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def parse_record(text: str) -> Record:
    """Return the one JSON object in a text.

    Otherwise it raises BadJson with the end of a sentence, such as "is not valid JSON".
    """
    if len(text) > MAX_LINE or _is_too_deep(text):
        raise BadJson(TOO_LONG if len(text) > MAX_LINE else TOO_DEEP)
    try:
        record = DECODER.decode(text)
    except json.JSONDecodeError as error:
        near = show(text[error.pos : error.pos + 30]) if error.pos < len(text) else "the end"
        raise BadJson(f"is not valid JSON ({error.msg.removesuffix(' at')} at {near})") from None
    if not isinstance(record, dict):
        raise BadJson('is not a JSON object such as {"score": 0.9, "label": 1}')
    return record


def parse_records(text: str, decimal: str | None = None) -> list[Record]:
    """Return all the records of a message: a JSON array, JSON Lines, or one object.

    `decimal` is as for `to_table`.
    """
    text = text.strip().removeprefix("\ufeff")
    inside = text[1:-1] if text[:1] + text[-1:] == "[]" else text
    if len(text) <= MAX_LINE and (records := _at_once(inside, decimal)):
        return records
    records = []
    for line in filter(None, "".join(_one_to_a_line([text], "the body")).split("\n")):
        try:
            records.append(parse_record(line))
        except BadJson as error:
            raise BadJson(f"record {len(records)} {error}") from None
    return records


def _at_once(text: str, decimal: str | None) -> list[Record] | None:
    """Return the records of a text that has only records, between commas or line feeds, or None.

    Unless `decimal` is "comma", a number need not be told from text, which is quicker.
    """
    with suppress(json.JSONDecodeError, RecursionError):
        decoder = DECODER if decimal == "comma" else _QUICK_DECODER
        records: list[Record] = decoder.decode("[" + text.replace("}\n{", "},\n{") + "]")
        is_flat = text.count("{") + text.count("[") < len(records) + MAX_DEPTH
        if set(map(type, records)) == {dict} and (is_flat or not _is_too_deep(text)):
            return records
    return None


def _one_to_a_line(pieces: Iterable[str], name: str) -> Iterator[str]:
    """Yield a text of objects, which may stand in arrays or span lines, as JSON Lines.

    Anything else that stands between them is kept, to be refused with the next record.
    """
    rest, open_arrays = b"", 0
    for piece in pieces:
        data = rest + piece.encode(errors="backslashreplace").replace(b"\n", b" ")
        places, steps = _brackets(data, b"{", b"}")
        ends = places[(steps < 0) & (steps.cumsum() <= 0)] + 1
        cuts = [0, *ends.tolist()]
        parts = [data[start:end] for start, end in pairwise(cuts)]
        lines, rest = [part.lstrip(_GAP) for part in parts], data[cuts[-1] :]
        open_arrays += _brackets(data[: cuts[-1]], b"[", b"]")[1].sum()
        if lines:
            yield b"\n".join([*lines, b""]).decode()
        if len(rest) > MAX_LINE:
            raise BadJson(f"{name} has a record that {TOO_LONG}")
    if last := rest.strip(_GAP):
        yield last.decode() + "\n"
    elif open_arrays + rest.count(b"[") != rest.count(b"]"):
        raise BadJson(f"{name} has a JSON array that never closes: the text is cut off")


def _brackets(data: bytes, opening: bytes, closing: bytes) -> tuple[Integers, Integers]:
    """Return the places of such brackets outside strings, and 1 if each opens, or else -1."""
    codes = np.frombuffer(data.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), np.uint8)
    places = np.flatnonzero(np.isin(codes, list(opening + closing), kind="sort"))
    places = places[np.flatnonzero(codes == ord('"')).searchsorted(places) % 2 == 0]
    return places, np.where(np.isin(codes[places], list(opening)), 1, -1)


def _is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return False
    steps = _brackets(text.encode(errors="replace"), b"[{", b"]}")[1]
    return bool(steps.cumsum().max(initial=0) > MAX_DEPTH)


def to_table(records: Sequence[Record], fields: Fields, decimal: str | None = None) -> Table:
    """Return the fields' columns as text, with null where a record has no value.

    A name is a key, or a dotted path such as `model.scores.1`. `decimal` is the mark that the
    columns will be read with: a JSON number always has a point, so it is respelled to suit.
    """
    return pa.table({name: _column(records, name, fields, decimal) for name in fields.columns()})


def _column(records: Sequence[Record], name: str, fields: Fields, decimal: str | None) -> Column:
    values = [find(record, name) if "." in name else record.get(name) for record in records]
    return text_column(values, with_commas=decimal == "comma" and name in fields.numeric_columns())


def is_json_lines(sample: str) -> bool:
    """Return whether most lines are whole objects. A log may well start in the middle of one."""
    lines = [line for line in sample.split("\n") if line.strip()]
    if len(lines) < 2 or lines[0].lstrip().startswith("["):
        return False
    return 2 * len(_JSON_LINE.findall(sample)) >= len(lines)


class JsonFile(Format):
    """An open file of records. If they are one to a line, a broken one costs only its own row."""

    may_gain_columns = True

    def __init__(self, name: str, pieces: Iterator[str], sample: str, decimal: str | None) -> None:
        """Take the whole text in `pieces`, and its first lines again as `sample`."""
        self._name, self._decimal = name, decimal
        if not is_json_lines(sample):
            self.unit, pieces = "record", _one_to_a_line(pieces, name)
            head, sample = read_ahead(pieces)
            pieces = resume(head, pieces)
        self._blocks = blocks(pieces, name)
        self._sample = self._read_lines(as_block(sample.encode(errors="replace"), 1))[0]
        if len(self._sample) == 1:
            self.hint = '. Each row must be an object of its own, as with pandas\' orient="records"'
        self.names = paths_in(self._sample)

    def head(self, name: str) -> Column:
        return _column(self._sample, name, self.fields, self._decimal)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Yield all the rows. Lines are parsed by Arrow where it can, and otherwise one by one."""
        for block in self._blocks:
            if table := _read_with_arrow(block, names, self.fields):
                yield Chunk(table, np.arange(block.lines) + block.first)
            else:
                records, places, broken = self._read_lines(block)
                columns = {
                    name: _column(records, name, self.fields, self._decimal) for name in names
                }
                yield Chunk(pa.table(columns), np.asarray(places, np.int64), broken)

    def _read_lines(self, block: LineBlock) -> tuple[list[Record], Any, dict[int, str]]:
        """Return a block's records, the line of each, and what is wrong with the broken ones.

        A broken line gives an empty record, and its problem is listed under that record's index.
        """
        text = block.data.decode()
        if text.count("}\n{") == block.lines - 1:
            records = _at_once(text, self._decimal) or []
            if len(records) == block.lines:
                return records, np.arange(block.lines) + block.first, {}
        records, places, broken = [], [], {}
        for place, line in enumerate(text.split("\n"), block.first):
            if line.strip():
                try:
                    records.append(parse_record(line))
                except BadJson as error:
                    if self.unit == "record":  # there is no telling where the next one starts
                        raise InputError(f"{self._name}: record {place} {error}") from None
                    broken[len(records)] = f"the line {error}"
                    records.append({})
                places.append(place)
        return records, places, broken


def _read_with_arrow(block: LineBlock, names: Sequence[str], fields: Fields) -> Table | None:
    """Return the columns of a block, or None unless Arrow reads them as the slower way would.

    Each line must be one shallow record, with the types that the block's first records have.
    """
    codes = np.frombuffer(block.data, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    opened = np.flatnonzero(codes | 32 == ord("{")).searchsorted(ends)  # [ and { alike
    one_a_line = (codes[ends - 1] == ord("}")).all() and (codes[ends[:-1] + 1] == ord("{")).all()
    if not one_a_line or np.diff(opened, prepend=0).max() > MAX_DEPTH:
        return None
    keys = {*names, *(name.partition(".")[0] for name in names)}
    try:
        firsts = map(json.loads, block.data[: ends[:_TYPED_BY][-1]].decode().split("\n"))
        types = pa.array([{key: row[key] for key in keys & row.keys()} for row in firsts]).type
        table = pyarrow.json.read_json(
            pa.py_buffer(block.data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
        )
        table = flatten(table).select(names)
        table.validate(full=True)
    except (pa.ArrowException, ValueError, KeyError, OverflowError, AttributeError):
        return None
    is_faithful = all(_is_faithful(column, fields) for column in table.schema)
    return table if is_faithful and len(table) == block.lines else None


def _is_faithful(column: Any, fields: Fields) -> bool:
    """Return whether a column's type in Arrow loses nothing that its field needs.

    Arrow keeps no number's text, so a fraction must not be an id or a name, nor `true` a number.
    """
    is_class = {field for field, name in fields.pairs() if name == column.name} <= _CLASS_FIELDS
    if column.type == pa.float64():
        return is_class or column.name in fields.numeric_columns()
    return is_class if column.type == pa.bool_() else column.type in _VERBATIM_TYPES
