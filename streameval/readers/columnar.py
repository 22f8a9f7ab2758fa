"""Inputs that have typed columns already: Parquet files, Delta tables and data frames.

Each `open_` function returns a Columnar, made from the input's schema and a function that reads
batches of it. Only the columns that are wanted are ever read.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, InputTypeError, MissingExtra, show
from streameval.readers import limits
from streameval.readers.chunks import Chunk, Format
from streameval.readers.limits import CHUNK_ROWS, MAX_TEXT, SAMPLE_ROWS
from streameval.readers.source import Source, reading
from streameval.readers.text import Column, Table, flatten, plain

Batches = Callable[[list[str], int], Iterable[Table]]  # these stored columns, so many rows at once

_FEW_ROWS = 128  # unpacked at a time, while text is being measured
_PARQUET_OPTIONS = {"pre_buffer": False, "buffer_size": 2**20, "coerce_int96_timestamp_unit": "us"}
_UTC = pa.timestamp("us", "UTC")


class Columnar(Format):
    """Typed columns, read in batches. A nested field is a column with a dotted name."""

    unit = "row"

    def __init__(self, name: str, schema: Any, batches: Batches) -> None:
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{name}: several columns have the same name; rename all but one")
        self._batches = batches
        self._stored = {  # for each dotted name, the stored column that holds it
            path: column.name
            for column in schema
            for path in flatten(pa.table([pa.nulls(0, column.type)], [column.name])).column_names
        }
        self.names = list(self._stored)

    def head(self, name: str) -> Column:
        chunks = self.chunks([name], SAMPLE_ROWS)
        first = next((chunk for chunk in chunks if len(chunk.table)), None)
        return pa.array([], pa.string()) if first is None else plain(first.table[name])

    def chunks(self, names: Sequence[str], size: int = 0) -> Iterator[Chunk]:
        stored, first = list(dict.fromkeys(self._stored[name] for name in names)), 1
        for batch in self._batches(stored, size or limits.CHUNK_ROWS):
            table = flatten(pa.table(batch)).select(names)
            yield Chunk(table, np.arange(first, first + len(table)))
            first += len(table)


def open_parquet(source: Source) -> Columnar:
    with reading(source.name):
        file = _Parquet(source)
    return Columnar(source.name, file.schema, file.batches)


class _Parquet:
    """A Parquet file, read so that a small one cannot unpack to gigabytes in memory.

    Parquet stores a *part* for each column in each group of rows. A part's stated size misses the
    repeats in its text, so text that may swell is measured first, a few rows at a time.
    """

    def __init__(self, source: Source) -> None:
        from pyarrow.parquet import ParquetFile

        self._name, self._open = source.name, partial(ParquetFile, source.seekable())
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
                table = flatten(pa.table(batch))
                table.validate(full=True)  # Arrow does not check on reading that text is UTF-8
                zoned = (own.with_type(_UTC) if own.name in in_utc else own for own in table.schema)
                yield table.cast(pa.schema(zoned)) if in_utc else table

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


def open_delta(path: str) -> Columnar:
    """Open a Delta table's current rows, in the order in which its files were written."""
    from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise MissingExtra(f"{path} is a Delta table, which", "delta") from None
    try:
        table = DeltaTable(path)
        rows = table.to_pyarrow_dataset(
            filesystem=SubTreeFileSystem(str(Path(path).resolve()), LocalFileSystem())
        )
    except DeltaError as error:
        raise InputError(f"{path} is a Delta table that cannot be read ({error})") from None
    log = pa.table(table.get_add_actions()).select(["path", "modification_time"]).to_pydict()
    written = {Path(name).name: time for name, time in zip(*log.values(), strict=True)}
    files = list(rows.get_fragments())
    files.sort(key=lambda file: (written.get(Path(file.path).name, 0), file.path))

    def batches(names: list[str], size: int) -> Iterator[Table]:
        with reading(path):
            for file in files:
                yield from file.to_batches(rows.schema, names, batch_size=size)

    return Columnar(path, rows.schema, batches)


def open_frame(name: str, data: Any) -> Columnar:
    """Open a pandas, Polars or Arrow table, or a dict of columns. `name` is for messages."""
    if hasattr(data, "to_frame"):  # a Series
        data = data.to_frame()
    if hasattr(data, "collect_schema"):  # Polars, which may be lazy
        data = data.lazy().collect().to_arrow()
    if hasattr(data, "iloc"):  # pandas, whose named index counts as a column
        if any(level is not None and level not in data for level in data.index.names):
            data = data.reset_index(allow_duplicates=True)
        columns = [_from_pandas(column) for _, column in data.items()]
        data = pa.table(columns, list(map(str, data.columns)))
    try:
        table = pa.table(data)
    except (TypeError, ValueError) as error:
        kind = type(data).__name__
        raise InputTypeError(
            f"{name} must be a data frame or a path, not {kind} ({error})"
        ) from None
    return Columnar(name, table.schema, lambda names, size: table.select(names).to_batches(size))


def _from_pandas(column: Any) -> Column:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # mixed types, which read well as text
        return pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)
