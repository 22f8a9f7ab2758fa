"""The order in which a Monitor gets the predictions and the labels of a log."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import HOUR, NO_TIME, Times
from streameval.monitoring.monitor import Monitor
from streameval.readers.files import Files
from streameval.readers.text import Table

_STEPS = 200


def labels_first(monitor: Monitor, predictions: Files, labels: Files | None) -> None:
    """The quickest order, as no row is restated. Only a trace depends on the order."""
    for files in filter(None, (labels, predictions)):
        for table in files.tables():
            files.add(monitor, table)


def in_time_order(monitor: Monitor, predictions: Files, labels: Files, *, expires: bool) -> None:
    """Give the labels between the predictions, so that a trace shows what was known at the time.

    If rows expire, labels come a step early, so that none misses its prediction.
    """
    tables = list(labels.tables())
    waiting = pa.concat_tables(tables) if tables else pa.table({})
    times = _times(waiting, "label_time")
    order = np.argsort(times, kind="stable")
    waiting, given = waiting.take(order), 0
    for due, table in _pieces(predictions, times[order], expires):
        labels.add(monitor, waiting.slice(given, due - given))
        predictions.add(monitor, table)
        given = due
    labels.add(monitor, waiting.slice(given))


def _pieces(predictions: Files, label_times: Times, early: bool) -> Iterator[tuple[int, Table]]:
    """Runs of predictions, each with how many labels are known before it.

    The cuts follow the clock in steps that the labels alone decide, so no result depends on where
    the file's blocks end.
    """
    known = label_times[label_times != NO_TIME]
    span = int(known[len(known) * 99 // 100] - known[len(known) // 100]) if len(known) else 0
    step, newest, latest = (span // _STEPS // HOUR + 1) * HOUR, NO_TIME, 0
    for table in predictions.tables():
        if not predictions.fields.time:
            yield len(label_times), table
        elif not len(table):
            yield latest, table
        else:
            clock = np.maximum(np.maximum.accumulate(_times(table, "time")), newest)
            newest = clock[-1]
            due = np.searchsorted(label_times, (clock // step + early) * step)
            due[clock == NO_TIME] = len(label_times) - len(known)
            latest = int(due[-1])
            for start, end in pairwise([0, *(np.flatnonzero(np.diff(due)) + 1), len(table)]):
                yield int(due[start]), table.slice(start, end - start)


def _times(table: Table, field: str) -> Times:
    if field not in table.column_names:
        return np.full(len(table), NO_TIME)
    return np.asarray(table[field].cast(pa.int64()).fill_null(NO_TIME))
