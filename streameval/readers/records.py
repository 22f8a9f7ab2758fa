"""Reading JSON, from a message or a file, into columns. All JSON input is parsed here.

A record is one JSON object, and becomes one row. Numbers keep the text that they were written in,
so that the same rules read them as read a CSV file, and no digit of an id is lost.

>>> records = parse_records('{"id": 7, "model": {"p": 0.50}} {"id": "007"}')
>>> to_table(records, Fields(id="id", score=("model.p",))).to_pydict()
{'model.p': ['0.50', None], 'id': ['7', '007']}

Arrow reads a block of JSON Lines if its types are regular. It cannot read an array, keep a number's
text or say which record is bad, so Python's parser reads the rest: many records at once, or else
one by one, to find the fault.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from streameval.errors import InputError, show
from streameval.readers import limits
from streameval.readers.chunks import Chunk, Format, LineBlock, as_block, blocks
from streameval.readers.fields import Fields
from streameval.readers.limits import MAX_DEPTH, MAX_LINE, SAMPLE_ROWS, TOO_DEEP, TOO_LONG
from streameval.readers.nested import DECODER, find, paths_in, text_column
from streameval.readers.text import Column, Table, flatten

Record = dict[str, Any]

_STRINGS = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_AT_ONCE = 2**18  # characters decoded in one call; no result depends on it
_TYPED_BY = 250  # the lines of a block that show its types; likewise
_CLASS_FIELDS = {"label", "decision"}
_VERBATIM_TYPES = (pa.null(), pa.string(), pa.int64())
_GAP = re.compile(r"[\s,]*")
_JSON_LINE = re.compile(r'^ *\{ *".*\} *$', re.MULTILINE)


class BadJson(InputError):
    """Text that does not hold JSON records."""


_QUICK_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def parse_record(text: str) -> Record:
    """Return the one JSON object in a text.

    Otherwise it raises BadJson with the end of a sentence, such as "is not valid JSON".
    """
    record, end = _record_at(text := text.strip(), 0)
    if end < len(text):
        raise BadJson(f"is not valid JSON (more follows the record, at {show(text[end:], 30)})")
    return record


def parse_records(text: str, decimal: str | None = None) -> list[Record]:
    """Return all the records of a message: a JSON array, JSON Lines, or one object.

    `decimal` is as for `to_table`.
    """
    pieces = iter([text.strip().removeprefix("\ufeff")])
    return list(chain.from_iterable(_scan(pieces, decimal, number=0)))


def _at_once(text: str, decimal: str | None) -> list[Record] | None:
    """Return the records of a text that has only records, between commas or line feeds, or None.

    Unless `decimal` is "comma", a number need not be told from text, which is quicker.
    """
    with suppress(json.JSONDecodeError, RecursionError):
        decoder = DECODER if decimal == "comma" else _QUICK_DECODER
        records: list[Record] = decoder.decode("[" + text.replace("}\n{", "},\n{") + "]")
        is_flat = text.count("{") + text.count("[") < len(records) + MAX_DEPTH
        if set(map(type, records)) == {dict} and (is_flat or not _too_deep(text)):
            return records
    return None


def _scan(pieces: Iterator[str], decimal: str | None, number: int = 1) -> Iterator[list[Record]]:
    """Yield, in lists, the objects of a text that comes in pieces. They may stand in arrays.

    There is no telling where the next record starts after a broken one, so that is an error.
    Errors count the records from `number`.
    """
    text, start, in_array, has_more, tried_until = "", 0, False, True, 0
    while True:
        while has_more and len(text) - start <= MAX_LINE:  # so that any record is there whole
            piece = next(pieces, None)
            text, tried_until = text[start:] + (piece or ""), tried_until - start
            start, has_more = 0, piece is not None
        if start == len(text):
            break
        if (end := _GAP.match(text, start).end()) > start:  # type: ignore[union-attr]
            start = end
            continue
        if text[start] == ("]" if in_array else "["):
            start, in_array = start + 1, not in_array
            continue
        records = None
        # The last } in reach may well end a record. If it does not, go one by one up to there.
        if start >= tried_until:
            tried_until = end = text.rfind("}", start, start + _AT_ONCE) + 1
            records = _at_once(text[start:end], decimal)
        if not records:
            try:
                record, end = _record_at(text, start)
            except BadJson as error:
                raise BadJson(f"record {number} {error}") from None
            records = [record]
        start, number = end, number + len(records)
        yield records
    if in_array:
        raise BadJson("the JSON array never closes: the text is cut off")


def _record_at(text: str, start: int) -> tuple[Record, int]:
    """Return the record that begins at `start`, and the offset after its end."""
    try:
        record, end = DECODER.raw_decode(text, start)
    except RecursionError:
        raise BadJson(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        stop = len(text) if error.msg.startswith("Unterminated") else error.pos
        if stop - start > MAX_LINE - 16:  # it only ran out of text, perhaps within a word
            raise BadJson(TOO_LONG) from None
        near = show(text[error.pos : error.pos + 30]) if error.pos < len(text) else "the end"
        raise BadJson(f"is not valid JSON ({error.msg.removesuffix(' at')} at {near})") from None
    if not isinstance(record, dict):
        raise BadJson('is not a JSON object such as {"score": 0.9, "label": 1}')
    if end - start > MAX_LINE:
        raise BadJson(TOO_LONG)
    if _too_deep(text[start:end]):
        raise BadJson(TOO_DEEP)
    return record, end


def _too_deep(text: str) -> bool:
    """Return whether the brackets outside strings nest deeper than the limit."""
    if text.count("[") + text.count("{") <= MAX_DEPTH:
        return False
    codes = np.frombuffer(_STRINGS.sub("", text).encode(errors="replace"), np.uint8) | 32
    steps = (codes == ord("{")).astype(np.int8) - (codes == ord("}"))  # [ and ] count alike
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
        self._name, self._pieces, self._decimal = name, pieces, decimal
        if is_json_lines(sample):
            self._sample = self._read_lines(as_block(sample.encode(errors="replace"), 1))[0]
        else:
            self.unit, self._records = "record", self._read_values()
            self._sample = list(islice(self._records, SAMPLE_ROWS))
        if len(self._sample) == 1:
            self.hint = '. Each row must be an object of its own, as with pandas\' orient="records"'
        self.names = paths_in(self._sample)

    def head(self, name: str) -> Column:
        return _column(self._sample, name, self.fields, self._decimal)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Yield all the rows. Lines are parsed by Arrow where it can, and otherwise one by one."""

        def table_of(batch: list[Record]) -> Table:
            columns = [_column(batch, name, self.fields, self._decimal) for name in names]
            return pa.table(columns, list(names))

        if self.unit == "record":
            records, first = chain(self._sample, self._records), 1
            while batch := list(islice(records, limits.CHUNK_ROWS // 4)):
                yield Chunk(table_of(batch), np.arange(len(batch)) + first)
                first += len(batch)
            return
        for block in blocks(self._pieces, self._name):
            if table := _read_with_arrow(block, names, self.fields):
                yield Chunk(table, np.arange(block.lines) + block.first)
            else:
                batch, places, broken = self._read_lines(block)
                yield Chunk(table_of(batch), np.asarray(places, np.int64), broken)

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
                    broken[len(records)] = f"the line {error}"
                    records.append({})
                places.append(place)
        return records, places, broken

    def _read_values(self) -> Iterator[Record]:
        """Yield the records of a file that does not have one to a line."""
        try:
            yield from chain.from_iterable(_scan(self._pieces, self._decimal))
        except BadJson as error:
            raise InputError(f"{self._name}: {error}") from None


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
