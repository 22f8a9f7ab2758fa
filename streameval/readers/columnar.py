"""Inputs that have typed columns already: Parquet and Feather files, and what others share.

Each `open_` function returns a Columnar, made from the input's schema and a function that reads
batches of it. Only the columns that are wanted are ever read.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, show
from streameval.readers import limits
from streameval.readers.chunks import Chunk, Format
from streameval.readers.limits import CHUNK_ROWS, MAX_TEXT, SAMPLE_ROWS
from streameval.readers.pandas_types import without_pandas_type
from streameval.readers.source import Source, reading
from streameval.readers.text import Column, Table, flatten, plain

Batches = Callable[[list[str], int], Iterable[Table]]  # these stored columns, so many rows at once

_FEW_ROWS = 128  # unpacked at a time, while text is being measured
_PARQUET_OPTIONS = {
    "pre_buffer": False,
    "buffer_size": 2**20,
    "coerce_int96_timestamp_unit": "us",
    "page_checksum_verification": True,
}
_UTC = pa.timestamp("us", "UTC")


class Columnar(Format):
    """Typed columns, read in batches. A nested field is a column with a dotted name.

    An input that can be read only once gives its first rows apart, as its `sample`.
    """

    unit = "row"

    def __init__(
        self, name: str, schema: Any, batches: Batches, sample: Batches | None = None
    ) -> None:
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{name}: several columns have the same name; rename all but one")
        self._batches, self._sample = batches, sample or batches
        self._stored = {  # for each dotted name, the stored column that holds it
            path: column.name
            for column in schema
            for path in _flat(
                pa.table([pa.nulls(0, column.type)], pa.schema([column]))
            ).column_names
        }
        self.names = list(self._stored)

    def head(self, name: str) -> Column:
        first = next(filter(len, self._sample([self._stored[name]], SAMPLE_ROWS)), None)
        return (
            pa.array([], pa.string()) if first is None else plain(_picked(first, [name], [name])[0])
        )

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        stored, first = list(dict.fromkeys(self._stored[name] for name in names)), 1
        for batch in self._batches(stored, limits.CHUNK_ROWS):
            table = _picked(batch, names, [self.fields.time, self.fields.label_time])
            yield Chunk(table, np.arange(first, first + len(table)))
            first += len(table)


def _flat(table: Table, times: Sequence[str | None] = ()) -> Table:
    """Return a table with no nested fields and no types of pandas. `times` are read as such."""
    columns = [
        without_pandas_type(field, column, as_time=field.name in times)
        for field, column in zip(table.schema, table.columns, strict=True)
    ]
    return flatten(pa.table(columns, table.column_names))


def _picked(batch: Table, names: Sequence[str], times: Sequence[str | None]) -> Table:
    """Return these flat columns. A nested field that none of the rows has is null."""
    table, nulls = _flat(batch, times), pa.nulls(len(batch))
    return pa.table({name: table[name] if name in table.column_names else nulls for name in names})


def open_parquet(source: Source) -> Columnar:
    with reading(source.name):
        file = Parquet(source.name, source.seekable())
    return Columnar(source.name, file.schema, file.batches)


class Parquet:
    """A Parquet file, read so that a small one cannot unpack to gigabytes in memory.

    Parquet stores a *part* for each column in each group of rows. A part's stated size misses the
    repeats in its text, so text that may swell is measured first, a few rows at a time.
    """

    def __init__(self, name: str, file: IO[bytes]) -> None:
        from pyarrow.parquet import ParquetFile

        self._name, self._open = name, partial(ParquetFile, file)
        self._file = self._open(**_PARQUET_OPTIONS)
        self.schema, metadata = self._file.schema_arrow, self._file.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        self._parts = [
            (number, group.column(column))
            for number, group in enumerate(groups)
            for column in range(metadata.num_columns)
        ]
        self._checked: set[str] = set()

    def batches(self, names: list[str], size: int) -> Iterator[Table]:
        # Spark's old type of time is always in UTC, but Arrow gives it no zone.
        in_utc = {part.path_in_schema for _, part in self._parts if part.physical_type == "INT96"}
        with reading(self._name):
            for name in names:
                if name not in self._checked:
                    self._check_size(name)
            for batch in self._file.iter_batches(size, columns=names):
                batch.validate(full=True)  # Arrow does not check on reading that text is UTF-8
                zoned = pa.schema(_zoned(field, field.name, in_utc) for field in batch.schema)
                yield batch.cast(zoned) if in_utc else batch

    def _check_size(self, name: str) -> None:
        """Refuse a stored column if a chunk of it, or of a field within it, would be too large."""
        for group, part in self._parts:
            is_own = f"{part.path_in_schema}.".startswith(f"{name}.")
            if is_own and any(size > MAX_TEXT for size in self._sizes(group, part)):
                limit = f"the limit of {MAX_TEXT // 2**20} MiB in {CHUNK_ROWS:,} rows"
                raise InputError(f"{self._name}: the column {show(name)} unpacks to over {limit}")
        self._checked.add(name)

    def _sizes(self, group: int, part: Any) -> Iterator[float]:
        """Yield the stated bytes of a chunk of a part, then each chunk's real bytes so far."""
        rows = self._file.metadata.row_group(group).num_rows
        yield part.total_uncompressed_size / max(rows / CHUNK_ROWS, 1)
        if part.physical_type == "BYTE_ARRAY" and rows and self._may_swell(group, part):
            path = [part.path_in_schema]
            few = self._file.iter_batches(_FEW_ROWS, [group], path, use_threads=False)
            unpacked = (plain(flatten(pa.table(batch)).column(0)).nbytes for batch in few)
            for _ in range(0, rows, CHUNK_ROWS):
                yield from accumulate(islice(unpacked, CHUNK_ROWS // _FEW_ROWS))

    def _may_swell(self, group: int, part: Any) -> bool:
        """Return whether a part's text shares its prefixes, or has long values in a dictionary."""
        shares_prefixes = "DELTA_BYTE_ARRAY" in part.encodings
        if shares_prefixes or not part.has_dictionary_page:
            return shares_prefixes
        path = [part.path_in_schema]
        packed = self._open(metadata=self._file.metadata, read_dictionary=path, **_PARQUET_OPTIONS)
        words = next(packed.iter_batches(1, [group], path)).column(0)  # one row brings them all
        while pa.types.is_nested(words.type):
            words = words.field(0) if pa.types.is_struct(words.type) else words.values
        words = words.dictionary if pa.types.is_dictionary(words.type) else pa.array([], "string")
        longest = pc.max(pc.binary_length(plain(words))).as_py()
        return longest is None or longest * CHUNK_ROWS > MAX_TEXT


def _zoned(field: Any, path: str, in_utc: set[str]) -> Any:
    """Return a field in which those that are at the paths `in_utc` have that zone."""
    if pa.types.is_struct(field.type):
        inner = [_zoned(own, f"{path}.{own.name}", in_utc) for own in field.type]
        return field.with_type(pa.struct(inner))
    return field.with_type(_UTC) if path in in_utc else field


def open_feather(source: Source) -> Columnar:
    """Open a Feather file, which is Arrow's own format."""
    with reading(source.name):
        schema = pa.ipc.open_file(file := source.seekable()).schema

    def batches(names: list[str], size: int) -> Iterator[Table]:
        wanted = pa.ipc.IpcReadOptions(included_fields=list(map(schema.names.index, names)))
        with reading(source.name):
            reader = pa.ipc.open_file(file, options=wanted)
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                batch.validate(full=True)  # Arrow trusts the offsets in such a file
                yield from pa.table(batch).to_batches(size)

    return Columnar(source.name, schema, batches)


def joined(pieces: Iterable[Table], most: int | None = None) -> Iterator[Table]:
    """Yield the same rows with small pieces joined, as each table has a fixed cost.

    Pieces are joined up to `most` rows, or by default up to a chunk's.
    """
    held, rows, most = list[Table](), 0, most or limits.CHUNK_ROWS
    for piece in map(pa.table, pieces):
        if held and (piece.schema != held[0].schema or rows + len(piece) > most):
            yield pa.concat_tables(held)
            held, rows = [], 0
        held.append(piece)
        rows += len(piece)
    if held:
        yield pa.concat_tables(held)
