"""Gives a time to rows that have none, and holds the others against `store.guard`.

The very first row has nothing to be held against, so it stays *unconfirmed* until more come. If
they contradict it, the DurableMonitor takes it back.

A prediction with no time gets its Kafka timestamp or its time of arrival. It is refused if its
field was named, or if the stream's own times are over an hour older, as in a replay. A label with
no time gets the newest in the stream, so that a correction overrules what came before it.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import HOUR, NO_TIME, SECOND, Times
from streameval.metrics.numeric import Index
from streameval.monitoring.control import MonitorControl
from streameval.readers.convert import Fault, rows_of
from streameval.readers.feed import times_in
from streameval.readers.text import Table
from streameval.service.ingest import TIME_FIELD, Batch
from streameval.service.settings import ServiceSettings
from streameval.store import guard

_TOO_OLD_TO_STAMP = (
    "is missing, and the stream's own times are too old for a time of arrival to stand in; "
    "give the row its time, or pass --time '' to date every row on arrival"
)


def reference_time(kind: str, control: MonitorControl) -> int:
    """Return the time that new rows of this kind are held against, or NO_TIME."""
    newest = control.clocks.newest
    return newest if kind == "predictions" else max(newest, control.clocks.newest_label)


def untimed(table: Table, bad: Sequence[int]) -> Index:
    """Return the predictions that brought no time, and have nothing else wrong with them."""
    if not table["time"].null_count:
        return np.empty(0, np.intp)
    absent = times_in(table, "time") == NO_TIME
    absent[list(bad)] = False
    return np.flatnonzero(absent)


class Timestamps:
    """The rules for one stream's times.

    Each method takes a batch and its converted `table`. `bad` are the rows already refused.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings, self._has_stamped = settings, False
        self._checks = {
            name: guard.TimeGuard(settings.limits, in_order=True) for name in TIME_FIELD.values()
        }

    def cannot_stamp(
        self, batch: Batch, table: Table, bad: Sequence[int], clock: int
    ) -> list[Fault]:
        """Return a fault for the rows with no time that must not be given their time of arrival.

        That time would drag a replayed stream into the present. `clock` is the stream's own, if it
        rests on times that the rows brought.
        """
        if batch.kind != "predictions" or self._settings.reader.named.time is not None:
            return []
        if not len(rows := untimed(table, bad)):
            return []
        if 2 * table["time"].null_count > len(table) and clock == NO_TIME:
            return []
        times = times_in(table, "time")
        newest = int(times.max(initial=clock, where=times <= guard.now()))
        rows = rows[_arrivals(batch)[rows] > newest + HOUR]
        if not len(rows) or newest == NO_TIME:
            return []
        return [Fault("time", rows, None, _TOO_OLD_TO_STAMP)]

    def stamp_predictions(self, batch: Batch, table: Table) -> Table:
        """Return the table with Kafka's timestamp, or the time of arrival, where a time is missing.

        If the user named the field of times, nothing is filled in.
        """
        named = self._settings.reader.named.time
        if named:
            return table
        if named is None and not self._has_stamped:
            message = "rows with no field 'time' get their time of arrival"
            self._settings.log("notice", message=message)
        self._has_stamped = True
        return _stamped(table, "time", _arrivals(batch))

    def stamp_labels(self, batch: Batch, table: Table, control: MonitorControl) -> Table:
        """Return the table with the stream's own clock where a label has no time.

        That clock suits old logs too. Each stamp is later than the last, so the later label stands.
        """
        newest = control.clocks.newest
        if batch.kind != "labels" or newest == NO_TIME or not table["label_time"].null_count:
            return table
        first = max(newest, control.clocks.newest_label + 1)
        return _stamped(table, "label_time", first + np.arange(len(table)))

    def absurd(
        self,
        batch: Batch,
        table: Table,
        bad: Sequence[int],
        control: MonitorControl,
        is_confirmed: bool,
        last_arrival: int | None,
    ) -> list[Fault]:
        """Return faults for times that are too far ahead.

        Until the predictions' clock `is_confirmed`, times that are too far behind are faults too.
        """
        faults: list[Fault] = []
        settings, newest = self._settings, control.clocks.newest
        idle = 0 if last_arrival is None else int((settings.clock() - last_arrival) * SECOND)
        clock = reference_time(batch.kind, control)
        stream = guard.StreamSoFar(clock, control.clocks.rows, settings.retention, idle)
        if batch.kind == "labels":
            stream = stream._replace(newest_prediction=newest)
        for name, check in self._checks.items():
            if column := getattr(batch.fields, name):
                behind = settings.limits.long_pause if name == "time" and not is_confirmed else None
                faults += check.faults(column, times_in(table, name, bad), stream, behind)
                bad = [*bad, *rows_of(faults)]
                if name == "time":  # for the labels that come with their rows
                    newest = int(times_in(table, name, bad).max(initial=newest))
                    clock = max(newest, control.clocks.newest_label)
                    stream = stream._replace(clock=clock, newest_prediction=newest)
        return sorted(faults, key=lambda fault: fault.row)

    def may_leap(self, batch: Batch, table: Table, control: MonitorControl) -> bool:
        """Return whether a time is so far ahead that the other rows of its batch have a say."""
        latest = reference_time(batch.kind, control) + self._settings.limits.shortest_leap
        names = (name for name in self._checks if getattr(batch.fields, name))
        return any(times_in(table, name).max() > latest for name in names)

    def contradicts(self, batch: Batch, table: Table, bad: Sequence[int], first: int) -> bool:
        """Return whether these rows show that the stream is far from its unconfirmed `first`."""
        name, settings = TIME_FIELD[batch.kind], self._settings
        times = times_in(table, name, bad)
        times = times[(times != NO_TIME) & (times <= settings.limits.latest)]
        reach = max(settings.retention, settings.limits.long_pause)
        if not len(times) or (abs(times - first) <= reach).any():
            return False
        return self._checks[name].witnesses(times) > 1


def _arrivals(batch: Batch) -> Times:
    """Return each row's Kafka timestamp or, if it has none, the present time."""
    sent = [message.sent for message in batch.messages] or np.full(len(batch.raw), NO_TIME)
    return np.where(np.equal(sent, NO_TIME), guard.now(), sent)


def _stamped(table: Table, name: str, stamps: Times) -> Table:
    times = times_in(table, name)
    column = pa.array(np.where(times == NO_TIME, stamps, times), table[name].type)
    return table.set_column(table.column_names.index(name), name, column)
