"""Where the ledger keeps its rows: the Protocol, and the table that lives in memory."""

import mmap
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.numeric import Index
from streameval.monitoring.ledger.ids import Ids
from streameval.state import Form, State
from streameval.state.schema import U8, Default, Maybe

Records = NDArray[np.void]
Layout = np.dtype[np.void]

_KEYS = ("high", "low", "time")  # always kept in full


class LedgerTable(Protocol):
    """Fixed-size records under ids. It holds no rules: those are the ledger's.

    A table need only understand a record's "time" field, an int64 by which it expires. It may
    keep the rest as bytes, and rebuild records with `np.frombuffer(data, layout)`. A ledger has
    two tables: predictions, one record for an id, and waiting labels, any number for an id.
    No call has an empty `ids`, and only `insert` ever has an id twice.
    """

    def find(self, ids: Ids, layout: Layout) -> tuple[Index, Records]:
        """Return the records under these ids, in any order, and each one's place in `ids`."""

    def insert(self, ids: Ids, records: Records) -> None:
        """Add one record under each id."""

    def update(self, ids: Ids, records: Records) -> None:
        """Overwrite the one record that each id has. Its time stays the same."""

    def delete(self, ids: Ids) -> None:
        """Drop every record under these ids."""

    def expire(self, before: int, layout: Layout) -> Iterable[Records]:
        """Drop the records whose time is less than `before`, and give them, in any pieces."""

    def contents(self, layout: Layout) -> Iterable[tuple[Ids, Records]]:
        """Return every record with its id, in any pieces that are not empty."""

    def convert(self, layout: Layout, change: Callable[[Records], Records]) -> None:
        """Replace every record by one of another layout, with the same time."""


class MemoryTable:
    """A LedgerTable in memory: runs of columns, each sorted by the hash of the ids.

    A new run is joined to the one before until each is at least twice as long as the next, as in a
    log-structured merge tree (O'Neil et al. 1996), so there are few of them.

    There is no index and no spare room, and a field that is the same throughout a run is kept
    once. Inserting costs O(log n) a row, amortised, and finding O(log² n).
    """

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def __len__(self) -> int:
        return sum(run.size for run in self._runs)

    def find(self, ids: Ids, layout: Layout) -> tuple[Index, Records]:
        found = [(rows, run.read(places, layout)) for run, rows, places in self._matches(ids)]
        if not found:
            return np.empty(0, np.intp), np.empty(0, layout)
        rows, records = zip(*found, strict=True)
        return np.concatenate(rows), np.concatenate(records)

    def insert(self, ids: Ids, records: Records) -> None:
        columns = {name: records[name] for name in records.dtype.names or ()}
        columns |= {"high": ids.high, "low": ids.low}
        for name, column in columns.items():
            same = name not in _KEYS and _is_constant(column)
            columns[name] = column[:1].copy() if same else column[ids.order]
        self._runs.append(_Run(columns))
        while len(self._runs) > 1 and self._runs[-2].size < 2 * self._runs[-1].size:
            newest = self._runs.pop().compacted()
            self._runs[-1] = self._runs[-1].compacted().joined(newest)

    def update(self, ids: Ids, records: Records) -> None:
        for run, rows, places in self._matches(ids):
            run.write(places, records[rows])

    def delete(self, ids: Ids) -> None:
        for run, _, places in self._matches(ids):
            run.drop(places)
        self._tidy()

    def expire(self, before: int, layout: Layout) -> list[Records]:
        expired = [
            run.read(run.expire(before), layout) for run in self._runs if run.oldest < before
        ]
        self._tidy()
        return expired

    def contents(self, layout: Layout) -> Iterator[tuple[Ids, Records]]:
        for run in self._runs:
            places = np.flatnonzero(run.alive)
            yield (
                Ids(run.columns["high"], run.columns["low"]).take(places),
                run.read(places, layout),
            )

    def convert(self, layout: Layout, change: Callable[[Records], Records]) -> None:
        new = MemoryTable()
        for ids, records in self.contents(layout):
            new.insert(ids, change(records))
        self._runs = new._runs

    def _matches(self, ids: Ids) -> "Iterator[tuple[_Run, Index, Index]]":
        if not self._runs:
            return
        high, low = ids.high[ids.order], ids.low[ids.order]  # sorted, they are kind to the cache
        for run in self._runs:
            rows, places = run.locate(high, low)
            if len(rows):
                yield run, ids.order[rows], places

    def _tidy(self) -> None:
        """Give back the memory of runs that have lost an eighth of their rows."""
        self._runs = [
            run if 8 * run.size > 7 * len(run.alive) else run.compacted()
            for run in self._runs
            if run.size
        ]

    def to_state(self) -> list[dict[str, NDArray[Any]]]:
        return [
            {name: c if len(c) == 1 else c[run.alive] for name, c in run.columns.items()}
            for run in self._runs
        ]

    @classmethod
    def from_state(cls, state: list[dict[str, Any]]) -> "MemoryTable":
        table = cls()
        for run in state:
            columns = {name: column.copy() for name, column in run.items() if column is not None}
            table._runs.append(_Run(columns))
        return table


class _Run:
    """A run of records, as columns sorted by "high", the first half of the id's hash.

    Dropped rows stay in place, marked, until the run is rebuilt.
    A column of length 1 holds the value of every row.
    """

    def __init__(self, columns: dict[str, NDArray[Any]]) -> None:
        self.columns = columns
        self.size = len(columns["high"])
        self.alive = np.ones(self.size, bool)
        self.oldest = int(columns["time"].min())
        self._next_out: tuple[Index, NDArray[np.int64]] | None = None

    def compacted(self) -> "_Run":
        """Return the run without its dropped rows. This one must not be used again."""
        if self.size == len(self.alive):
            return self
        for name, column in self.columns.items():
            if len(column) > 1:
                self.columns[name] = column.compress(self.alive, 0, _room(column, self.size))
        return _Run(self.columns)

    def joined(self, newer: "_Run") -> "_Run":
        """Two compacted runs as one, made a column at a time so that memory never doubles."""
        size = self.size + newer.size
        theirs = self.columns["high"].searchsorted(newer.columns["high"]) + np.arange(newer.size)
        ours = np.ones(size, bool)
        ours[theirs] = False
        for name, old in self.columns.items():
            new = newer.columns.pop(name)
            short = name not in _KEYS and len(old) == len(new) == 1
            if not (short and _is_constant(np.concatenate([old, new]))):
                column = self.columns[name] = _room(old, size)
                column[ours], column[theirs] = old, new
        return _Run(self.columns)

    def locate(self, high: NDArray[np.uint64], low: NDArray[np.uint64]) -> tuple[Index, Index]:
        """Return each match, as its row among the fingerprints and its place here."""
        ours = self.columns["high"]
        starts = ours.searchsorted(high)
        rows = np.flatnonzero(ours.take(starts, mode="clip") == high)
        if not len(rows):
            return rows, rows
        counts = ours.searchsorted(high[rows], "right") - starts[rows]
        places = np.repeat(starts[rows] - counts.cumsum() + counts, counts)
        places += np.arange(len(places))
        rows = np.repeat(rows, counts)
        same = (self.columns["low"][places] == low[rows]) & self.alive[places]
        return rows[same], places[same]

    def read(self, places: Index, layout: Layout) -> Records:
        records = np.empty(len(places), layout)
        for name in layout.names or ():
            column = self.columns[name]
            records[name] = column if len(column) == 1 else column[places]
        return records

    def write(self, places: Index, records: Records) -> None:
        for name in records.dtype.names or ():
            if len(column := self.columns[name]) < len(self.alive):
                if _is_constant(np.concatenate([column, records[name]])):
                    continue
                self.columns[name] = _room(column, len(self.alive))
                self.columns[name][:] = column
            self.columns[name][places] = records[name]

    def drop(self, places: Index) -> None:
        self.alive[places] = False
        self.size -= len(places)

    def expire(self, before: int) -> Index:
        """Drop the older rows. The next eighth to go is kept sorted, so most calls scan nothing."""
        if self._next_out is None or before > self._next_out[1][-1]:
            times = self.columns["time"]
            limit = max(before, np.partition(times, len(times) // 8)[len(times) // 8])
            places = np.flatnonzero(times <= limit)
            places = places[np.argsort(times[places])]
            self._next_out = places, times[places]
        places, times = self._next_out
        start, end = times.searchsorted([self.oldest, before])
        self.oldest = int(times[end]) if end < len(times) else before
        places = places[start:end][self.alive[places[start:end]]]
        self.drop(places)
        return places


def _room(like: NDArray[Any], rows: int) -> NDArray[Any]:
    """Return an empty column of so many rows, of the same type and width as another.

    A long column gets memory pages of its own, as the holes that it would leave in the heap cost as
    much again.
    """
    size, shape = rows * like[0].nbytes, (rows, *like.shape[1:])
    if size < 2**18:
        return np.empty(shape, like.dtype)
    return np.ndarray(shape, like.dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def _is_constant(column: NDArray[Any]) -> bool:
    bits = column.view(f"u{column.itemsize}")  # so that NaN equals NaN
    return bool((bits == bits[0]).all())


def saved_table(layout: Layout, optional: tuple[str, ...] = ()) -> Form:
    """Return the form of a table of such records, which may lack the `optional` columns.

    It is saved as runs of columns, sorted by the id's hash. A column of one value is every row's.
    A table that lives in a store is left out, and comes back empty.
    """
    columns: State = {name: layout[name].base.newbyteorder("=") for name in layout.names or ()}
    columns |= {name: Default(Maybe(columns[name]), None) for name in optional}

    def runs_of(table: LedgerTable) -> list[State]:
        return table.to_state() if isinstance(table, MemoryTable) else []

    return Form([{"high": U8, "low": U8, **columns}], runs_of, MemoryTable.from_state)
