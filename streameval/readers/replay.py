"""Giving a Monitor a log's predictions and labels in the order in which they became known."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import HOUR, NO_TIME, Times
from streameval.monitoring.monitor import Monitor
from streameval.readers.files import Files
from streameval.readers.text import Table

_STEPS = 200


def replay(
    monitor: Monitor, predictions: Files, labels: Files | None = None, *, expires: bool = False
) -> None:
    """Add every row. Dated labels come between the predictions; others come before them all.

    If rows expire, labels come a step early, so that none misses its prediction.
    """
    dated = None if labels is None else _add_undated(monitor, labels)
    if labels is None or dated is None:
        for table in predictions.tables():
            predictions.add(monitor, table)
    else:
        given = 0
        for due, table in _pieces(predictions, _times(dated, "label_time"), expires):
            labels.add(monitor, dated.slice(given, due - given))
            predictions.add(monitor, table)
            given = due
        labels.add(monitor, dated.slice(given))
        predictions.count_skipped(monitor)


def _add_undated(monitor: Monitor, labels: Files) -> Table | None:
    """Add labels that have no column of times. If they have one, return them sorted by it."""
    tables = []
    for table in labels.tables():
        if labels.fields.label_time:
            tables.append(table)
        else:
            labels.add(monitor, table)
    labels.count_skipped(monitor)
    if not sum(map(len, tables)):
        return None
    dated = pa.concat_tables(tables)
    return dated.take(np.argsort(_times(dated, "label_time"), kind="stable"))


def _pieces(predictions: Files, label_times: Times, early: bool) -> Iterator[tuple[int, Table]]:
    """Runs of predictions, each with how many labels are known before it.

    The cuts follow the clock in steps that the labels alone decide, so no result depends on where
    the file's blocks end.
    """
    known = label_times[label_times != NO_TIME]
    span = int(known[len(known) * 99 // 100] - known[len(known) // 100]) if len(known) else 0
    step, newest = (span // _STEPS // HOUR + 1) * HOUR, NO_TIME
    for table in predictions.tables():
        if not predictions.fields.time:
            yield len(label_times), table
        elif len(table):
            clock = np.maximum(np.maximum.accumulate(_times(table, "time")), newest)
            newest = clock[-1]
            due = np.searchsorted(label_times, (clock // step + 1) * step - (not early) * step)
            due[clock == NO_TIME] = len(label_times) - len(known)
            for start, end in pairwise([0, *(np.flatnonzero(np.diff(due)) + 1), len(table)]):
                yield int(due[start]), table.slice(start, end - start)


def _times(table: Table, field: str) -> Times:
    return np.asarray(table[field].cast(pa.int64()).fill_null(NO_TIME))
