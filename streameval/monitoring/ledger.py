"""Joins labels to predictions by id. Its rules are the same wherever its tables are kept."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.saved import restore
from streameval.evaluation.times import NO_TIME, Times
from streameval.monitoring.ids import Ids, Index
from streameval.monitoring.records import (
    LABEL,
    NEVER,
    PASSED_OVER,
    UNDATED,
    apply_labels,
    count_votes,
    dated,
    first_positive,
    news,
    prediction_layout,
    to_records,
    to_rows,
)
from streameval.monitoring.rows import Rows
from streameval.monitoring.table import Layout, MemoryTable, Records, Table

Mask = NDArray[np.bool_]


class Admission(NamedTuple):
    """New rows with the labels that stand, and with the first that were heard, for alarms."""

    rows: Rows
    heard: Rows


class Restatement(NamedTuple):
    """Held rows before and after some labels; and those first heard of, with their last label."""

    old: Rows
    new: Rows
    heard: Rows
    previous: NDArray[np.int8]


class Ledger:
    """Holds predictions that a label may still restate, and labels that came early.

    Its clock is the newest prediction time. What is older than the `horizon`, one retention
    behind that, is let go.
    """

    def __init__(self, retention: int | None, silence: str) -> None:
        self.retention, self.silence = retention, silence
        self.expires = True  # False in one share of a table, which has no order or clock of its own
        self.predictions: Table = MemoryTable()
        self.waiting: Table = MemoryTable()
        self.newest = NO_TIME
        self.models = 0  # how many scores a record has, once one has been held
        self.counts: Counter[str] = Counter()
        self._given_up = 0

    @property
    def horizon(self) -> int:
        if self.retention is None or not self.expires or self.newest == NO_TIME:
            return NO_TIME
        return self.newest - self.retention

    @property
    def unsettled(self) -> int:
        """How many predictions and labels are waiting for each other."""
        return self.counts["pending"] + self.counts["labels_waiting"] - self._given_up

    @property
    def _may_hold_labels(self) -> bool:
        return bool(self.counts["labels_waiting"] or self.counts["labels_too_late"])

    @property
    def _layout(self) -> Layout:
        return prediction_layout(self.models)

    def horizons(self, rows: Rows) -> Times:
        """The horizon as each row comes, so that batch boundaries change nothing."""
        if self.retention is None or not self.expires:
            return np.broadcast_to(np.int64(NO_TIME), len(rows))
        return np.maximum(np.maximum.accumulate(rows.column("time")), self.newest) - self.retention

    def repeated(self, ids: Ids, rows: Rows) -> Mask:
        """Which predictions have an id that is on hold as they come. Changes nothing."""
        times, horizons = rows.column("time"), self.horizons(rows)
        repeated = np.zeros(len(ids), bool)
        first, group = ids.groups()
        if self.models and len(ids):
            found, held = self.predictions.find(ids.take(first), self._layout)
            if len(found):
                is_held, since = np.zeros(len(first), bool), np.zeros(len(first), np.int64)
                is_held[found], since[found] = True, held["time"]
                repeated = is_held[group] & (since[group] >= horizons)
        rest = np.flatnonzero(~repeated) if len(first) < len(ids) else first[:0]
        while len(rest):  # more than once only if an id is used again after it has expired
            first, group = ids.take(rest).groups()
            holder = rest[first][group]
            rest, holder = rest[holder != rest], holder[holder != rest]
            repeated[rest] = times[holder] >= horizons[rest]
            rest = rest[~repeated[rest]]
        return repeated

    def admit(self, ids: Ids | None, rows: Rows, horizons: Times, newest: int) -> Admission:
        """Take predictions that are neither too late nor repeated, and give them their labels.

        Repeats move the clock too, so `horizons` and `newest` are from before they were dropped.
        """
        if ids is None:
            self.advance(newest)
            return Admission(rows, rows)
        self.models = rows.score.shape[1]
        records, heard = to_records(rows), rows
        if self._may_hold_labels:
            label, time = rows.label.copy(), rows.column("label_time").copy()
            for use in _uses(ids):
                places, labels = self._apply(ids, records, *self._collect(ids, use, horizons))
                label[places], time[places] = labels["label"], dated(labels["label_time"])
            heard = replace(rows, label=label, label_time=time)
            rows = replace(rows, label=records["label"].copy(), label_time=first_positive(records))
        self.advance(newest)
        kept = records["time"] >= self.horizon
        held, records = (ids, records) if kept.all() else (ids.take(kept), records[kept])
        if len(held):
            self.predictions.insert(held, records)
        self.counts["pending"] += _count(records["label"] < 0)
        return Admission(replace(rows, key=ids.high), heard)

    def label(self, ids: Ids, label: NDArray[np.int8], time: Times) -> Restatement | None:
        """Take known labels. Returns None if none of them is for a prediction on hold."""
        labels = np.empty(len(ids), LABEL)
        labels["label"], labels["label_time"] = label, np.maximum(time, UNDATED)
        now = NEVER if self.newest == NO_TIME else self.newest
        labels["time"] = np.where(time == NO_TIME, now, time)
        if not self.models:
            self._wait(ids, labels)
            return None
        first, group = ids.groups()
        found, held = self.predictions.find(ids.take(first), self._layout)
        place = np.full(len(first), -1)
        place[found] = np.arange(len(found))
        matched = place[group] >= 0
        self._wait(ids.take(~matched), labels[~matched])
        if not len(found):
            return None
        return self._restate(ids.take(first[found]), held, place[group[matched]], labels[matched])

    def advance(self, time: int) -> None:
        """Move the clock, and let go of what is now past the retention."""
        before, self.newest = self.horizon, max(self.newest, time)
        if self.horizon > before:
            self._expire(self.horizon)

    def settle(self, newest: int = NO_TIME) -> None:
        """Forget every id, but keep the counts as they stand when the clock is at `newest`."""
        if self.retention is not None and newest != NO_TIME:
            self._expire(newest - self.retention)
        self.predictions, self.waiting = MemoryTable(), MemoryTable()
        self._given_up += self.unsettled

    def _expire(self, horizon: int) -> None:
        if self.models:
            for records in self.predictions.expire(horizon, self._layout):
                self.counts["pending"] -= _count(records["label"] < 0)
        if self._may_hold_labels:
            for labels in self.waiting.expire(horizon, LABEL):
                self._orphan(labels)

    def _orphan(self, labels: Records) -> None:
        """Give up on labels that waited. Those that were too late stay counted as that."""
        orphans = _count(labels["label"] < PASSED_OVER)
        self.counts.update(labels_waiting=-orphans, labels_orphaned=orphans)

    def _wait(self, ids: Ids, labels: Records) -> None:
        kept = labels["time"] >= self.horizon
        self.counts.update(labels_waiting=_count(kept), labels_orphaned=_count(~kept))
        if kept.any():
            self.waiting.insert(ids.take(kept), labels[kept])

    def _collect(self, ids: Ids, rows: Index, horizons: Times) -> tuple[Index, Records]:
        """Take out the labels that waited for these rows, each with the row it is for."""
        found, labels = self.waiting.find(ids.take(rows), LABEL)
        if len(found):
            self.waiting.delete(ids.take(rows[np.unique(found)]))
        places = rows[found]
        kept = labels["time"] >= horizons[places]
        self._orphan(labels[~kept])
        places, labels = places[kept], labels[kept]
        late = _count(labels["label"] >= PASSED_OVER)
        self.counts.update(labels_waiting=late - len(labels), labels_too_late=-late)
        labels["label"] %= PASSED_OVER
        return places, labels

    def _restate(self, ids: Ids, old: Records, places: Index, labels: Records) -> Restatement:
        new = old.copy()
        places, labels = self._apply(ids, new, places, labels)
        self.predictions.update(ids, new)
        self.counts["pending"] -= _count((old["label"] < 0) & (new["label"] >= 0))
        changed = (old["label"] != new["label"]) | (first_positive(old) != first_positive(new))
        before = to_rows(ids.take(changed), old[changed])
        after = replace(
            before, label=new["label"][changed], label_time=first_positive(new)[changed]
        )
        unheard = to_rows(ids.take(places), old[places])
        heard = replace(unheard, label=labels["label"], label_time=dated(labels["label_time"]))
        return Restatement(before, after, heard, unheard.label)

    def _apply(
        self, ids: Ids, records: Records, places: Index, labels: Records
    ) -> tuple[Index, Records]:
        """Apply the labels that are dated within the retention. Returns the news among them."""
        if self.retention is not None:
            time = records["time"][places]
            age = np.where(labels["label_time"] > UNDATED, labels["label_time"], time) - time
            late, early = age > self.retention, age < -self.retention
            self.counts.update(labels_too_late=_count(late), labels_orphaned=_count(early))
            if late.any():
                passed = labels[late]
                passed["label"] += PASSED_OVER
                self.waiting.insert(ids.take(places[late]), passed)
            places, labels = places[~(late | early)], labels[~(late | early)]
        if not len(places):
            return places, labels
        first = news(records, places, labels, self.silence)
        self.counts.subtract(count_votes(records))
        apply_labels(records, places, labels)
        self.counts.update(count_votes(records))
        return places[first], labels[first]

    def check_merge(self, other: "Ledger") -> None:
        if self.unsettled or other.unsettled:
            raise ValueError(
                f"cannot merge: {self.unsettled + other.unsettled:,} rows are still waiting for "
                "their label or their prediction; give them to one monitor, or let them expire"
            )
        if self.models:
            for ids, _ in other._held():
                if len(self.predictions.find(ids, self._layout)[0]):
                    raise ValueError(
                        "cannot merge: both sides hold some of the same ids, "
                        "which would be counted twice"
                    )

    def merge(self, other: "Ledger", rows: int, recode: NDArray[np.int16]) -> None:
        """Take the other's rows as coming after our `rows`, so that labels can restate them."""
        self.models = self.models or other.models
        for ids, records in other._held():
            records["row"] += rows
            records["segment"] = recode[records["segment"]]
            self.predictions.insert(ids, records)
        self.counts.update(other.counts)
        self._given_up += other._given_up
        self.newest = max(self.newest, other.newest)
        self._expire(self.horizon)

    def _held(self) -> Iterator[tuple[Ids, Records]]:
        if not isinstance(self.predictions, MemoryTable):
            raise ValueError("cannot merge: the other monitor's predictions are not in memory")
        return self.predictions.contents(self._layout)

    def __getstate__(self) -> dict[str, Any]:
        """Tables that live elsewhere are left out, and come back empty."""
        tables = {"predictions": self.predictions, "waiting": self.waiting}
        kept = {
            n: t.__getstate__() if isinstance(t, MemoryTable) else [] for n, t in tables.items()
        }
        return vars(self) | kept | {"counts": dict(self.counts)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, counts=Counter(state["counts"]))
        self.predictions = restore(MemoryTable, state["predictions"])
        self.waiting = restore(MemoryTable, state["waiting"])


def _uses(ids: Ids) -> Iterator[Index]:
    """The first row of each id, then the second of each that was used again, and so on."""
    rest = np.arange(len(ids))
    while len(rest):
        first, _ = (ids if len(rest) == len(ids) else ids.take(rest)).groups()
        yield rest[first]
        rest = np.delete(rest, first)


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))
