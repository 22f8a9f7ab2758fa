"""Data frames, and streams of them, which are read piece by piece.

A stream is an iterator of frames, a cursor that fetches Arrow batches, or anything else that offers
Arrow's stream interface without being a table in memory, as a DuckDB relation does.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from itertools import chain, takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, InputTypeError, show
from streameval.readers.columnar import Columnar, joined
from streameval.readers.limits import SAMPLE_ROWS
from streameval.readers.text import Column, Table


def is_stream(data: Any) -> bool:
    is_table = isinstance(data, pa.Table | pa.RecordBatch) or _is_pandas(data) or _is_polars(data)
    offers_batches = hasattr(data, "__arrow_c_stream__") or hasattr(data, "fetch_record_batch")
    return not is_table and (offers_batches or isinstance(data, Iterator))


def open_frame(name: str, data: Any) -> Columnar:
    """Open a pandas, Polars or Arrow table, a dict of columns, or a stream, under this name."""
    if not is_stream(data):
        data = [data]
    elif hasattr(data, "__arrow_c_stream__"):
        data = pa.RecordBatchReader.from_stream(data)
    elif hasattr(data, "fetch_record_batch"):
        data = data.fetch_record_batch()
    pieces = (_as_arrow(name, piece) for piece in data)
    head: list[Table] = []  # the first rows, from which the columns are chosen
    while sum(map(len, head)) < SAMPLE_ROWS and (piece := next(pieces, None)) is not None:
        head.append(piece)
    if not (head or hasattr(data, "schema")):
        raise InputError(f"{name} is a stream that is empty, or has been read already")

    def batches(source: Iterable[Table], names: list[str], size: int) -> Iterator[Table]:
        for table in joined(_selected(piece, names, name) for piece in source if len(piece)):
            yield from table.to_batches(size) if len(table) > size else [table]

    schema = max(head, key=len).schema if head else data.schema
    return Columnar(name, schema, partial(batches, chain(head, pieces)), partial(batches, head))


def _selected(piece: Table, names: list[str], stream_name: str) -> Table:
    if lacking := set(names) - set(piece.column_names):
        raise InputError(f"{stream_name}: a later frame lacks the column {show(min(lacking))}")
    return piece.select(names)


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def _is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars.") and not isinstance(data, Iterator)


def _as_arrow(name: str, data: Any) -> Table:
    if hasattr(data, "to_frame"):  # a Series
        data = data.to_frame()
    if hasattr(data, "collect_schema"):  # Polars, which may be lazy, and whose Int128 Arrow lacks
        wide = {key: kind for key, kind in data.collect_schema().items() if "Int128" in str(kind)}
        data = data.lazy().cast({key: str for key in wide if wide[key].is_integer()})
        data = data.drop(key for key in wide if wide[key].is_nested()).collect().to_arrow()
    if _is_pandas(data):  # whose named index counts as a column
        if any(level is not None and level not in data for level in data.index.names):
            data = data.reset_index(allow_duplicates=True)
        columns = [_from_pandas(column) for _, column in data.items()]
        data = pa.table(columns, list(map(str, data.columns)))
    if isinstance(data, dict):
        data = {key: _from_list(values) for key, values in data.items()}
    try:
        return pa.table(data)
    except (TypeError, ValueError) as error:
        kind = type(data).__name__
        raise InputTypeError(
            f"{name} must be a data frame or a path, not {kind} ({error})"
        ) from None


def _from_pandas(column: Any) -> Column:
    """Return a pandas column as Arrow's, or as text if its values are of mixed kinds."""
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if hasattr(column, "cat") and hasattr(column.cat.categories, "start_time"):  # of Periods
        column = column.astype(column.cat.categories.dtype)  # or Arrow may keep only their numbers
    with suppress(pa.ArrowException, OverflowError, TypeError):
        if not (column.dtype == object and _mixes_times(column.dropna())):
            return pa.array(column, from_pandas=True)
    return pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _from_list(values: Any) -> Any:
    """Return a dict's column as Arrow takes it, with times of mixed kinds as text."""
    if _is_pandas(values):
        return _from_pandas(values)
    is_loose = isinstance(values, list | tuple | np.ndarray)
    if is_loose and _mixes_times(value for value in values if value is not None):
        return [None if time is None else str(time) for time in values]
    return values


def _mixes_times(values: Iterable[Any]) -> bool:
    """Return whether these are dates and times that differ in having an hour, or a time zone.

    Arrow would read them all like the first.
    """
    times = takewhile(lambda value: isinstance(value, date), values)
    return len({(isinstance(time, datetime), not getattr(time, "tzinfo", 0)) for time in times}) > 1
