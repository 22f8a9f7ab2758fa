"""A log in time order, however it was stored, and what its ties leave open.

A file is taken to be in order until it shows otherwise, so a sorted one is read once and nothing is
written. If it shows that in its first rows, it goes through a Spool, which sorts it. If it does so
later, when rows have been counted, the run begins again. What cannot be read twice, such as a pipe,
goes through the Spool from the start.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from itertools import chain
from tempfile import TemporaryFile

import numpy as np

from streameval.errors import Message, option
from streameval.evaluation.times import NO_TIME, Span
from streameval.metrics.numeric import Mask
from streameval.monitoring.control import MonitorControl
from streameval.readers.feed import times_in
from streameval.readers.files import Files, Listener
from streameval.readers.text import Table
from streameval.store.held_files import HeldFiles
from streameval.store.spool import Spool, TimeOrder

_SORTED = "the rows are not in time order, so they are sorted by time"


class OutOfOrder(Exception):
    """A row is older than one that has been counted already."""


def in_time_order(
    files: Files, notify: Callable[[str], None], *, trusts_order: bool
) -> Generator[Table, None, None]:
    """Yield the rows by their times, if they have any. Rows of equal times keep their order.

    If it `trusts_order`, it yields rows as they come, and may then raise OutOfOrder.
    """
    tables, order, has_yielded = files.tables(), TimeOrder(), False
    if isinstance(files, HeldFiles):  # which have been through a Spool of their own
        if not files.spool.order.is_kept:
            notify(_SORTED)
        yield from tables
        return
    for table in tables:
        if files.fields.time:
            order.follow(table)
        if not files.fields.time or (trusts_order and order.is_kept):
            has_yielded |= len(table) > 0
            yield table
        elif has_yielded:
            raise OutOfOrder
        else:
            with TemporaryFile() as file:
                spool = Spool(chain([table], tables), file)
                if not spool.order.is_kept:
                    notify(_SORTED)
                yield from spool.tables()


class Rewindable:
    """A Listener that passes on what it hears, but not again what it heard before a `rewind`."""

    def __init__(self, listener: Listener) -> None:
        self._listener, self._rows, self._size = listener, 0, 0
        self._heard, self._earlier = Counter[str](), Counter[str]()

    def notice(self, message: str) -> None:
        self._heard[message] += 1
        if self._heard[message] > self._earlier[message]:
            self._listener.notice(message)

    def advance(self, rows: int, size: int) -> None:
        self._rows, self._size = self._rows + rows, self._size + size
        self._listener.advance(rows, size)

    def rewind(self) -> None:
        self._earlier, self._heard = self._heard, Counter()
        self.advance(-self._rows, -self._size)


class Ties:
    """Finds the options that count rows, and that part rows of one time by doing so.

    A window of 1,000 rows that begins in the middle of a day's rows, which have only a date, holds
    those that happen to come last. A window of 7 days does not depend on that.
    """

    def __init__(self, control: MonitorControl) -> None:
        self._control, self._rows_before = control, control.engine.rows
        self._lengths: dict[str, int] = {}  # in rows, by option
        for name in ("window", "half_life", "every", "trace"):
            value = getattr(control.settings, name)
            length = value.length if isinstance(value, Span) and not value.timed else value
            if isinstance(length, int):
                self._lengths[name] = length
        self._is_tied: list[Mask] = []  # whether each row has the time of the row before it

    def noted(self, tables: Iterator[Table]) -> Iterator[Table]:
        """Yield the same tables, which are in time order, and note their ties if those matter."""
        last = NO_TIME
        for table in tables:
            if self._lengths and "time" in table.column_names:
                times = np.append(last, times_in(table, "time"))
                self._is_tied.append((times[1:] == times[:-1]) & (times[1:] != NO_TIME))
                last = times[-1]
            yield table

    def tell(self, notify: Callable[[str], None]) -> None:
        """Name each option whose figures depend on the order of tied rows, once all are counted."""
        is_tied = np.concatenate(self._is_tied or [np.zeros(0, bool)])
        for name in self._lengths:
            if self._parts_a_tie(name, is_tied):
                remedy = "" if name == "trace" else ". A duration, such as 7d, would not"
                notify(
                    Message(option(name), " counts rows, and parts some that have the same time, ")
                    + f"so its figures depend on the order in which those were read{remedy}"
                )

    def _parts_a_tie(self, name: str, is_tied: Mask) -> bool:
        engine, length = self._control.engine, self._lengths[name]
        counted = engine.rows - self._rows_before
        if name == "window" and engine.rows <= length:
            return False
        # Rows past the as-of time come last. Any others that are left out may have moved the edges.
        if name == "half_life" or counted + engine.counts["after_as_of"] != len(is_tied):
            return bool(is_tied.any())
        if name == "window":
            return counted > length and bool(is_tied[counted - length])
        return bool(is_tied[-self._rows_before % length : counted : length].any())
