"""What runs on Spark's executors: counting a partition's rows, and merging the results.

`summarise` turns a partition's Arrow batches into one `PartialResult`, packed as bytes in the
format of saved state. `combine` merges two of those, and Spark calls it along a tree.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.monitoring.control import MonitorControl
from streameval.readers.convert import Converter
from streameval.readers.fields import Fields
from streameval.readers.text import Table, mask, plain
from streameval.spark.job import Job
from streameval.spark.partial import TEXT_TYPES, PartialResult
from streameval.state import read, write

KEY = "key"  # equal for all rows of one id
IS_LABEL = "is_label"

_ROWS_AT_ONCE = 2**18  # Spark's batches are much smaller, and each call has a fixed cost
_MAX_STATE_BYTES = 2**30  # well within the 2 GB that one value may have in Arrow and in Java


def aliases(job: Job, side: str) -> dict[str, str]:
    """Return one side's column names by the alias that each travels under.

    Both sides share one table on the cluster, where users' own names could clash.
    """
    return {f"{side}_{index}": name for index, name in enumerate(job.sides[side].columns())}


def summarise(job: Job, batches: Iterable[Table]) -> Iterator[Table]:
    """Yield one row for a partition, which holds the packed partial result of its rows."""
    result = PartialResult(job)
    for table in _gathered(batches, by_key=job.predictions.id is not None):
        if job.predictions.id is None:
            _add(result, table)
        else:
            # Rows are sorted by key, so only the last key can have more to come. Every other id
            # can be forgotten, and the ledger never holds more than one table.
            if cut := _start_of_last_key(table):
                _add(result, _earliest_first(job, table.slice(0, cut)))
                MonitorControl(result.monitor).engine.ledger.settle(job.newest)
            _add(result, _earliest_first(job, table.slice(cut)))
        if result.error:
            break
    MonitorControl(result.monitor).engine.ledger.settle(job.newest)
    yield pa.record_batch({"result": pa.array([_pack(result)], pa.binary())})


def combine(
    job: Job, ours: bytes | PartialResult | None, theirs: bytes | PartialResult | None
) -> bytes | PartialResult | None:
    """Return two partial results merged. Each is packed, or already unpacked, or None."""
    if ours is None or theirs is None:
        return theirs if ours is None else ours
    result = unpack(job, ours)
    result.merge(unpack(job, theirs))
    return result


def unpack(job: Job, result: bytes | PartialResult | None) -> PartialResult:
    """Return a partial result as an object. None stands for one with no rows."""
    if isinstance(result, PartialResult):
        return result
    return PartialResult(job) if result is None else PartialResult.from_state(job, read(result))


def _pack(result: PartialResult) -> bytes:
    """Return a partial result as bytes or, if it is too large to send, an error in its place."""
    packed = write(result.to_state())
    if len(packed) <= _MAX_STATE_BYTES:
        return packed
    refusal = PartialResult(result.job)
    refusal.error = (
        f"one partition's sketches take {len(packed) / 1e9:.1f} GB, too much to send; "
        "pass a smaller max_bins, such as 16384, or longer periods"
    )
    return _pack(refusal)


def _add(result: PartialResult, table: Table) -> None:
    """Split a table into its predictions and its labels, and add each under its own names."""
    is_label = mask(plain(table[IS_LABEL])) if result.job.labels else None
    for side in result.job.sides:
        names = aliases(result.job, side)
        own = table.select(list(names)).rename_columns(list(names.values()))
        result.add(side, own if is_label is None else own.filter(is_label == (side == "labels")))


def _earliest_first(job: Job, table: Table) -> Table:
    """Return the rows in time order, if Spark has had to sort their times as text."""
    name = job.predictions.time
    alias = next((key for key, own in aliases(job, "predictions").items() if own == name), None)
    if alias is None or table[alias].type not in TEXT_TYPES:
        return table
    times, _ = Converter(Fields(time=alias), job.spelling).convert(table)
    return table.take(pc.sort_indices(times["time"]))


def _start_of_last_key(table: Table) -> int:
    keys = table[KEY].to_numpy()
    return int(np.searchsorted(keys, keys[-1]))


def _gathered(batches: Iterable[Table], *, by_key: bool) -> Iterator[Table]:
    """Yield the batches joined into tables of about `_ROWS_AT_ONCE` rows.

    `by_key` keeps the rows of a key in one table, unless they alone would fill it.
    """
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += len(batch)
        if rows >= _ROWS_AT_ONCE:
            table = pa.Table.from_batches(held)
            cut = (by_key and _start_of_last_key(table)) or rows
            yield table.slice(0, cut)
            held, rows = table.slice(cut).to_batches(), rows - cut
    if rows:
        yield pa.Table.from_batches(held)
