"""Gives a time to rows that have none, and refuses times that cannot be true.

The newest times drive windows, maturity and expiry, and those clocks can never be put back. So one
mistyped year must not move them. With a `max_gap` of 90 days, and the stream at day 10:

    day 11             is believed
    day 400, alone     is refused, and remembered as doubted
    day 401, next      is believed: two rows agree, so the stream has really paused
    a time to come     is always refused, if it is over `max_ahead` beyond the machine's clock

The very first row has nothing to be held against, so it stays *unconfirmed* until more come. If
they contradict it, the DurableMonitor takes it back.

A prediction with no time gets its Kafka timestamp or its time of arrival. It is refused if its
field was named, or if the stream's own times are over an hour older, as in a replay. A label with
no time gets the newest in the stream, so that a correction overrules what came before it.
"""

import time
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streameval.errors import OptionError
from streameval.evaluation.times import HOUR, NO_TIME, Times, duration_text, iso
from streameval.metrics.numeric import Index, Mask
from streameval.monitoring.control import MonitorControl
from streameval.readers.convert import Fault
from streameval.readers.text import Table
from streameval.service.ingest import TIME_FIELD, Batch, Kind, times_of
from streameval.service.settings import ServiceSettings

_TOO_OLD_TO_STAMP = (
    "is missing, and the stream's own times are too old for a time of arrival to stand in; "
    "give the row its time, or pass --time '' to date every row on arrival"
)


def reference_time(kind: Kind, control: MonitorControl) -> int:
    """The time that new rows of this kind are held against, or NO_TIME."""
    newest = control.newest_time
    return newest if kind == "predictions" else max(newest, control.newest_label_time)


def check_not_ahead(time: int, settings: ServiceSettings) -> None:
    if time > _now() + settings.max_ahead:
        raise OptionError("time", iso(time), _too_far_ahead(settings.max_ahead))


def untimed(table: Table, bad: Sequence[int]) -> Index:
    """The predictions that brought no time, and have nothing else wrong with them."""
    if not table["time"].null_count:
        return np.empty(0, np.intp)
    absent = times_of(table, "time") == NO_TIME
    absent[list(bad)] = False
    return np.flatnonzero(absent)


class Timestamps:
    """The rules for one stream's times.

    Each method takes a batch and its converted `table`. `bad` are the rows already refused.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings, self._has_stamped = settings, False
        self._checks = {name: _TimeCheck(settings) for name in TIME_FIELD.values()}

    def cannot_stamp(
        self, batch: Batch, table: Table, bad: Sequence[int], clock: int
    ) -> list[Fault]:
        """Rows with no time, if theirs of arrival would drag a replayed stream into the present.

        `clock` is the stream's, if it rests on times that the rows brought.
        """
        if batch.kind != "predictions" or self._settings.reader.named.time is not None:
            return []
        if not len(rows := untimed(table, bad)):
            return []
        if 2 * table["time"].null_count > len(table) and clock == NO_TIME:
            return []
        times = times_of(table, "time")
        newest = int(times.max(initial=clock, where=times <= _now()))
        rows = rows[_arrivals(batch)[rows] > newest + HOUR]
        if not len(rows) or newest == NO_TIME:
            return []
        return [Fault("time", rows, None, _TOO_OLD_TO_STAMP)]

    def stamp_predictions(self, batch: Batch, table: Table) -> Table:
        """With the time that Kafka gives, or that of arrival. A time that was named is needed."""
        named = self._settings.reader.named.time
        if named:
            return table
        if named is None and not self._has_stamped:
            message = "rows with no field 'time' get their time of arrival"
            self._settings.log("notice", message=message)
        self._has_stamped = True
        return _stamped(table, "time", _arrivals(batch))

    def stamp_labels(self, batch: Batch, table: Table, control: MonitorControl) -> Table:
        """With the stream's own clock, which suits old logs too, so that the later label stands."""
        newest = control.newest_time
        if batch.kind != "labels" or newest == NO_TIME or not table["label_time"].null_count:
            return table
        first = max(newest, control.newest_label_time + 1)
        return _stamped(table, "label_time", first + np.arange(len(table)))

    def absurd(
        self,
        batch: Batch,
        table: Table,
        bad: Sequence[int],
        control: MonitorControl,
        is_confirmed: bool,
    ) -> list[Fault]:
        """Times too far ahead and, until the predictions' clock `is_confirmed`, too far behind."""
        faults: list[Fault] = []
        clock = reference_time(batch.kind, control)
        for name, check in self._checks.items():
            if column := getattr(batch.fields, name):
                times = times_of(table, name, [*bad, *(r for f in faults for r in f.rows)])
                both_ways = name == "time" and not is_confirmed
                faults += check.faults(column, times, clock, both_ways)
                if name == "time":  # for the labels that come with their rows
                    times[[row for fault in faults for row in fault.rows]] = NO_TIME
                    clock = int(times.max(initial=reference_time("labels", control)))
        return sorted(faults, key=lambda fault: fault.row)

    def may_leap(self, batch: Batch, table: Table, control: MonitorControl) -> bool:
        """Whether any time is so far ahead that the other rows of its batch have a say in it."""
        latest = reference_time(batch.kind, control) + self._settings.max_gap
        names = (name for name in self._checks if getattr(batch.fields, name))
        return any(times_of(table, name).max() > latest for name in names)

    def contradicts(self, batch: Batch, table: Table, bad: Sequence[int], first: int) -> bool:
        """Whether these rows show that the stream is nowhere near its unconfirmed `first` time."""
        name, settings = TIME_FIELD[batch.kind], self._settings
        times = times_of(table, name, bad)
        times = times[(times != NO_TIME) & (times <= _now() + settings.max_ahead)]
        reach = max(settings.retention, settings.max_gap)
        if not len(times) or (abs(times - first) <= reach).any():
            return False
        return len(times) > 1 or self._checks[name].is_near_doubted(int(times[0]))


class _TimeCheck:
    """The check of one field's times. None may be in the future, and a long leap takes two rows.

    The second is another at the end of the same batch, or the last row that was doubted.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self._max_ahead, self._max_gap = settings.max_ahead, settings.max_gap
        self._doubted = NO_TIME

    def faults(self, column: str, times: Times, clock: int, both_ways: bool) -> list[Fault]:
        """`clock` is the stream's, if any. With `both_ways`, times long before it are judged."""
        future = times > _now() + self._max_ahead
        rows = np.flatnonzero((times != NO_TIME) & ~future)
        far = np.zeros(len(times), bool)
        if len(rows):
            far[rows] = self._far(times[rows], clock, both_ways)
            self._doubted = int(times[far][-1]) if far[rows[-1]] else NO_TIME
        problems = (
            _too_far_ahead(self._max_ahead),
            f"is over {duration_text(self._max_gap)} away from the stream's other times; "
            "mend it, or raise --max-gap",
        )
        return [
            Fault(column, np.flatnonzero(bad), iso(times[bad][0]), problem)
            for bad, problem in zip((future, far), problems, strict=True)
            if bad.any()
        ]

    def is_near_doubted(self, time: int) -> bool:
        """The very same time is a retry, and no second opinion."""
        return 0 < abs(time - self._doubted) <= self._max_gap

    def _far(self, times: Times, clock: int, both_ways: bool) -> Mask:
        """The times beyond a gap from the clock or, with no clock, from their own median."""
        far = np.zeros(len(times), bool)
        if clock != NO_TIME and not both_ways and times.max() <= clock + self._max_gap:
            return far
        anchor = int(np.sort(times)[len(times) // 2]) if clock == NO_TIME else clock
        steps = np.unique(np.append(times, anchor))
        for gap in np.flatnonzero(np.diff(steps) > self._max_gap):
            if steps[gap] >= anchor:  # a stream that leaps ahead stays there
                beyond, edge = times > steps[gap], -1
            elif both_ways:
                beyond, edge = times <= steps[gap], 0
            else:
                continue
            if not (beyond[edge] and (beyond.sum() > 1 or self.is_near_doubted(int(times[edge])))):
                far |= beyond
        return far


def _too_far_ahead(max_ahead: int) -> str:
    return (
        f"is over {duration_text(max_ahead)} ahead of this machine's clock; "
        "mend it, or see --timezone and --max-ahead"
    )


def _arrivals(batch: Batch) -> Times:
    sent = [message.sent for message in batch.messages] or np.full(len(batch.raw), NO_TIME)
    return np.where(np.equal(sent, NO_TIME), _now(), sent)


def _stamped(table: Table, name: str, stamps: Times) -> Table:
    times = times_of(table, name)
    column = pa.array(np.where(times == NO_TIME, stamps, times), table[name].type)
    return table.set_column(table.column_names.index(name), name, column)


def _now() -> int:
    return time.time_ns() // 1_000
