"""The order in which a Monitor gets the predictions and the labels of a log.

A Monitor's figures do not depend on that order, but its trace does, as each point of it shows
what was known at the time.

Labels are read first, so memory grows with their number. Giving them between the predictions is
slower, the more so the more points there are, so it is done only for a trace that was asked for. An
automatic trace uses every label in hindsight.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import NO_TIME
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.readers.feed import times_in
from streameval.readers.files import Files
from streameval.readers.text import Table

_MAX_PIECE_ROWS = 2**17


def labels_first(monitor: Monitor, labels: Files, *, at_once: bool) -> None:
    """Add all labels before the predictions, so that no row has to be counted again.

    A monitor that holds predictions already must get them `at_once`. In several calls, its label
    clock could pass a label that is yet to come.
    """
    tables: Iterable[Table] = labels.tables()
    if at_once and (tables := list(tables)):
        tables = [pa.concat_tables(tables, promote_options="permissive")]
    for table in tables:
        labels.add(monitor, table)


def labels_between(
    monitor: Monitor, predictions: Files, rows: Iterator[Table], labels: Files
) -> None:
    """Add the labels between the predictions, so that a trace shows what was known at the time."""
    tables = list(labels.tables())
    waiting = pa.concat_tables(tables) if tables else pa.table({})
    times = times_in(waiting, "label_time")
    order = np.argsort(times, kind="stable")
    waiting, times = waiting.take(order), times[order]
    added = 0  # how many of the labels the monitor has
    for piece in _pieces(monitor, rows):
        newest = times_in(piece, "time").max(initial=NO_TIME)
        due = int(times.searchsorted(newest, "right")) if predictions.fields.time else len(times)
        labels.add(monitor, waiting.slice(added, max(due - added, 0)))
        predictions.add(monitor, piece)
        added = max(added, due)
    labels.add(monitor, waiting.slice(added))


def _pieces(monitor: Monitor, tables: Iterator[Table]) -> Iterator[Table]:
    """Yield the rows, cut at the trace's points and never where a file's blocks happen to end."""
    control, rest = MonitorControl(monitor), None
    for table in tables:
        rest = table if rest is None else pa.concat_tables([rest, table])
        while len(rest) >= (size := min(control.engine.rows_to_trace_point, _MAX_PIECE_ROWS)):
            yield rest.slice(0, size)
            rest = rest.slice(size)
    if rest is not None:
        yield rest
