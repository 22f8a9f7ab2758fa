"""Adding rows to a Monitor, from a file, a message or a Spark batch alike.

Both the Converter and the Monitor may refuse rows. Each refusal goes to the caller's `on_fault`,
which either raises, and then nothing has changed, or returns, and then the other rows are added.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import RowError
from streameval.evaluation.decisions import NAMES
from streameval.evaluation.times import NO_TIME, Times
from streameval.metrics.numeric import Mask
from streameval.monitoring.breakdown.dimensions import UNNAMED
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.readers.convert import Fault
from streameval.readers.fields import FIELDS, Fields
from streameval.readers.text import Column, Table, plain

OnFault = Callable[[Fault], None]  # raises to stop, or returns to have the rows skipped


def add_values(
    monitor: Monitor,
    fields: Fields,
    table: Table,
    on_fault: OnFault,
    faults: Sequence[Fault] = (),
) -> int:
    """Add rows that a Converter has read, and return how many were skipped.

    `faults` are those that the Converter found. The monitor may find more, one kind at a time, so
    the rows that are left are offered again until it takes them.
    """
    good = np.ones(len(table), bool)
    while True:
        for fault in faults:
            on_fault(fault)
            good[fault.rows] = False
        try:
            add_all(monitor, fields, table if good.all() else table.filter(good))
            break
        except RowError as error:
            names = (name for field, name in fields.pairs() if field == error.column)
            rows = np.flatnonzero(good)[error.rows]
            faults = [Fault(next(names, error.column), rows, error.value, error.problem)]
            # Which times are "too far from the others" depends on the rows that came first.
            faults[0].skippable = error.column != "time" or error.value is None
    skipped = skipped_times(fields, table, good)
    count_skipped(monitor, fields, skipped)
    return len(skipped)


def skipped_times(fields: Fields, table: Table, good: Mask) -> Times:
    """Return a time for each row that is not `good`, by which to count it in a period.

    Its own time may be what is wrong with it, so it gets that of the nearest good row before it, or
    else of the first good row.
    """
    kept, skipped = np.flatnonzero(good), np.flatnonzero(~good)
    if not (len(kept) and len(skipped)):
        return np.full(len(skipped), NO_TIME)
    before = kept[np.maximum(kept.searchsorted(skipped) - 1, 0)]
    return times_in(table, "time" if fields.score else "label_time")[before]


def count_skipped(monitor: Monitor, fields: Fields, times: Times) -> None:
    """Tell the monitor of rows that were skipped at these times, so that its report shows them."""
    if len(times):
        MonitorControl(monitor).engine.count_invalid_at(times, are_labels=not fields.score)


def times_in(table: Table, field: str, without: Sequence[int] = ()) -> Times:
    """Return a field's converted times, with NO_TIME where a row has none or is left `without`."""
    if field not in table.column_names:
        return np.full(len(table), NO_TIME)
    column = table[field].cast("int64")
    times = np.asarray(column.fill_null(NO_TIME) if column.null_count else column)
    return np.where(np.isin(np.arange(len(times)), without), NO_TIME, times) if without else times


def add_all(monitor: Monitor, fields: Fields, table: Table) -> None:
    """Add converted rows as predictions or, if they have no score, as labels."""
    if len(table):
        add = monitor.add_predictions if "score" in table.column_names else monitor.add_labels
        add(**arguments(fields, table))


def _as_words(decisions: Column) -> Column:
    """Return the codes of decisions as the words that a Monitor takes."""
    codes = pa.array(np.asarray(decisions), from_pandas=True).cast(pa.int8())
    return pa.DictionaryArray.from_arrays(codes, NAMES)


def arguments(fields: Fields, table: Table) -> dict[str, Any]:
    """Return converted rows as the arguments of `add_predictions` or `add_labels`.

    A field that may have several columns becomes a dict: scores and decisions by model, and
    segments by dimension.
    """
    columns: dict[str, list[Any]] = {}
    for field, column in zip(table.column_names, table.columns, strict=True):
        if field in FIELDS:
            values = _as_words(plain(column)) if field == "decision" else plain(column)
            columns.setdefault(field, []).append(values)
    keys: dict[str, Sequence[Any]] = {
        "score": fields.score,
        "decision": [fields.score[model] for model in fields.deciders or (0,) if fields.score],
        "segment": [name for name in fields.dimensions if name] or [UNNAMED],
    }
    return {
        field: dict(zip(keys[field], given, strict=True)) if field in keys else given[0]
        for field, given in columns.items()
    }
