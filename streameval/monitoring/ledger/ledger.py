"""The ledger: it joins labels to predictions by id, and says which rows must be restated.

With a retention of 30 days, and the newest prediction as the clock:

    day 0    prediction "a"        is held, and counted as pending
    day 1    label "b": 1          has no prediction, so it waits
    day 2    prediction "b"        collects that label, and is counted with it at once
    day 9    label "a": 1          restates "a": the old row is taken back, and the new one added
    day 12   label "a": 0          is later, so it stands, and restates "a" again
    day 31   prediction "c"        moves the horizon past day 0, so "a" is let go
    day 32   label "a": 1          finds nothing on hold, and in the end is counted as orphaned

The label that *stands* is the latest, and the figures use it. A row also remembers when it was
first called positive, as the triangle counts labels by their age. Neither depends on the order or
the batching of the calls, nor on where the tables are kept.

This is a symmetric hash join whose two tables expire by event time.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError
from streameval.evaluation.rows import ABSENT, Rows
from streameval.evaluation.times import NO_TIME, SECOND, Times
from streameval.metrics.numeric import Index, Mask
from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.ledger.table import (
    Layout,
    LedgerTable,
    MemoryTable,
    Records,
    saved_table,
)
from streameval.monitoring.recent_counts import RecentCounts
from streameval.state import Field, counts_of, saved
from streameval.state.ledger_records import WAITING_LABEL, held_prediction

# The time of a label that was given apart, with none. It outranks one given with its prediction.
UNDATED = NO_TIME + 1
NEVER = int(np.iinfo(np.int64).max)

# Added to a waiting label that was too late for one prediction, but whose id may be used again.
TOO_LATE = 2

# The field of a held prediction that stores each optional column of Rows.
_FIELDS = {name: name for name in ("time", "weight", "amount", "decision", "entity", "label_time")}
_FIELDS |= {"segments": "segment", "challenger_decisions": "challenger_decisions"}

# The fields with a column for each model or dimension, and what a row holds for one that it lacks.
_BY_NAME = {"score": np.nan, "segment": ABSENT["segments"], "challenger_decisions": -1}

# The fields that say how a held prediction was labelled, and what they hold if it was not.
_OF_LABELS = {"label": -1, "label_time": NO_TIME, "first_positive": NEVER, "votes": 0}

_SAME_SCORE = 1e-5  # relative: another export may have rounded a score, or a time to the second


class Restatement(NamedTuple):
    """The held rows that changed, before and after."""

    old: Rows
    new: Rows
    ids: Ids


class StillWaiting(InputError):
    """A merge of monitors in which predictions or labels are waiting for each other."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        super().__init__(
            f"cannot merge: {rows:,} rows are still waiting for their label or their prediction; "
            "give them to one monitor, or let them expire"
        )


@saved(
    newest_time=Field("newest", int),
    models=int,
    expires=bool,
    given_up=Field("_given_up", int),  # rows and labels whose ids were forgotten while they waited
    counts=counts_of(
        *("pending", "labels_matched", "labels_repeated", "labels_overruled", "labels_waiting"),
        *("labels_orphaned", "labels_too_late"),
    ),
    recent_labels=Field("recent", RecentCounts),
    predictions=saved_table(held_prediction(2, 1), optional=("challenger_decisions",)),
    waiting_labels=Field("waiting", saved_table(WAITING_LABEL)),
)
class Ledger:
    """The predictions that a label may still restate, and the labels that came early.

    Its clock is `newest`, the newest prediction time. What is older than the `horizon`, one
    retention behind that, is let go. `counts` says what became of the labels.
    """

    def __init__(self, retention: int | None) -> None:
        self.expires = True  # False for a part of a table, which has no order or clock of its own
        self.times_tell_rows_apart = True  # whether a repeated id with another time is another row
        self.predictions: LedgerTable = MemoryTable()
        self.waiting: LedgerTable = MemoryTable()
        self.newest = NO_TIME
        self.models = 0  # how many scores a record has, once one has been held
        self.dimensions = 1  # and how many segments
        self.counts: Counter[str] = Counter()
        self.recent = RecentCounts()  # of the labels
        self._retention = retention
        self._given_up = 0

    @property
    def horizon(self) -> int:
        if self._retention is None or not self.expires or self.newest == NO_TIME:
            return NO_TIME
        return self.newest - self._retention

    @property
    def unsettled(self) -> int:
        """How many predictions and labels are waiting for each other."""
        return self.counts["pending"] + self.counts["labels_waiting"] - self._given_up

    @property
    def unlabelled(self) -> int:
        """How many of the predictions on hold have no label."""
        return 0 if self._given_up else self.counts["pending"]

    @property
    def _may_hold_labels(self) -> bool:
        return bool(self.counts["labels_waiting"] or self.counts["labels_too_late"])

    @property
    def _layout(self) -> Layout:
        return held_prediction(self.models, self.dimensions)

    def horizons(self, rows: Rows) -> Times:
        """Return the horizon as each row comes, so that batch boundaries change nothing."""
        if self._retention is None or not self.expires:
            return np.broadcast_to(np.int64(NO_TIME), len(rows))
        return np.maximum(np.maximum.accumulate(rows.column("time")), self.newest) - self._retention

    def repeated(self, ids: Ids, rows: Rows) -> tuple[Mask, Mask, Times]:
        """Return which predictions have an id that is on hold as they come, which of those are
        other rows than the one that holds it, and that row's time. Changes nothing."""
        times, horizons = rows.column("time"), self.horizons(rows)
        repeated = np.zeros(len(ids), bool)
        held_time, held_score = times.copy(), rows.score.copy()  # of the row that holds each id
        first, group = ids.groups()
        if self.models and len(ids):
            found, held = self.predictions.find(ids.take(first), self._layout)
            if len(found):
                place = np.full(len(first), -1)
                place[found] = np.arange(len(found))
                held_time, held_score = held["time"][place[group]], held["score"][place[group], 0]
                repeated = (place[group] >= 0) & (held_time >= horizons)
        rest = np.flatnonzero(~repeated) if len(first) < len(ids) else first[:0]
        while len(rest):  # more than once only if an id is used again after it has expired
            first, group = ids.take(rest).groups()
            holder = rest[first][group]
            rest, holder = rest[holder != rest], holder[holder != rest]
            repeated[rest] = times[holder] >= horizons[rest]
            held_time[rest], held_score[rest] = times[holder], rows.score[holder]
            rest = rest[~repeated[rest]]
        if not repeated.any():
            return repeated, repeated, held_time
        differs = ~np.isclose(held_score, rows.score, rtol=_SAME_SCORE, atol=0)
        if self.times_tell_rows_apart:
            differs |= abs(held_time // SECOND - times // SECOND) > 1
        return repeated, repeated & differs, held_time

    def has_labels(self, ids: Ids, label: NDArray[np.int8], time: Times) -> Mask:
        """Return which of these labels stand already, with the same time."""
        first, group = ids.groups()
        found, held = self.predictions.find(ids.take(first), self._layout)
        labels, times = np.full(len(first), -1, np.int8), np.full(len(first), NO_TIME)
        labels[found], times[found] = held["label"], held["label_time"]
        return np.asarray((labels[group] == label) & (times[group] == time))

    def relabel(self, ids: Ids, label: NDArray[np.int8]) -> Restatement | None:
        """Take undated labels from repeated rows. Each overrules only an earlier one like it."""
        rows, old = self._last_of_each(ids)
        new = old.copy()
        new["label"] = np.where(old["label_time"] == NO_TIME, label[rows], old["label"])
        return self._rewrite(ids.take(rows), old, new)

    def replace_rows(self, ids: Ids, rows: Rows) -> Restatement | None:
        """Put rows in place of those with their ids, which hand on the labels that came apart."""
        places, old = self._last_of_each(ids)
        new = _to_records(rows.take(places), self._layout)
        new["row"], was_labelled = old["row"], old["votes"].any(axis=1)
        for field in _OF_LABELS:
            new[field][was_labelled] = old[field][was_labelled]
        return self._rewrite(ids.take(places), old, new)

    def forget_labels(self, ids: Ids) -> Restatement | None:
        """Take back every label that these ids have had. Those count as overruled."""
        if self._may_hold_labels:
            _, labels = self._collect(ids, ids.groups()[0], np.full(len(ids), NO_TIME))
            self.counts["labels_overruled"] += len(labels)
        if not self.models:
            return None
        rows, old = self._last_of_each(ids)
        new = old.copy()
        for field, nothing in _OF_LABELS.items():
            new[field] = nothing
        self.counts.subtract(_count_votes(old))
        self.counts["labels_overruled"] += int(old["votes"].sum())
        return self._rewrite(ids.take(rows), old, new)

    def _last_of_each(self, ids: Ids) -> tuple[Index, Records]:
        """Return the last place of each of these ids that is on hold, and its record."""
        first, group = ids.groups()
        found, held = self.predictions.find(ids.take(first), self._layout)
        last = np.zeros(len(first), np.intp)
        np.maximum.at(last, group, np.arange(len(ids)))
        return last[found], held

    def _rewrite(self, ids: Ids, old: Records, new: Records) -> Restatement | None:
        """Store new records in place of the old ones, and return those that differ."""
        as_bytes = f"V{old.itemsize}"
        if not len(changed := np.flatnonzero(old.view(as_bytes) != new.view(as_bytes))):
            return None
        ids, old, new = ids.take(changed), old[changed], new[changed]
        if (old["time"] == new["time"]).all():
            self.predictions.update(ids, new)
        else:
            self.predictions.delete(ids)
            self.predictions.insert(ids, new)
        self.counts["pending"] += _count(new["label"] < 0) - _count(old["label"] < 0)
        return Restatement(_to_rows(ids, old), _to_rows(ids, new), ids)

    def admit(self, ids: Ids | None, rows: Rows, horizons: Times, newest: int) -> Rows:
        """Take predictions that are neither too late nor repeated, and give them their labels.

        Repeats move the clock too, so `horizons` and `newest` are from before they were dropped.
        """
        if ids is None:
            self.advance(newest)
            return rows
        self.models = rows.models
        records = _to_records(rows, self._layout)
        if self._may_hold_labels:
            for use in _uses(ids):
                self._apply(ids, records, *self._collect(ids, use, horizons))
            rows = replace(rows, **_labelling(records))
        self.advance(newest)
        kept = records["time"] >= self.horizon
        held, records = (ids, records) if kept.all() else (ids.take(kept), records[kept])
        if len(held):
            self.predictions.insert(held, records)
        self.counts["pending"] += _count(records["label"] < 0)
        return replace(rows, key=ids.high)

    def label(self, ids: Ids, label: NDArray[np.int8], time: Times) -> Restatement | None:
        """Take known labels. Returns None if none of them is for a prediction on hold."""
        labels = np.empty(len(ids), WAITING_LABEL)
        labels["label"], labels["label_time"] = label, np.maximum(time, UNDATED)
        now = NEVER if self.newest == NO_TIME else self.newest
        labels["time"] = np.where(time == NO_TIME, now, time)
        self._count_recent(labels, "read")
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

    def is_steady(self, ids: Ids, time: Times, admitted: Ids | None, new: Rows) -> bool:
        """Return whether these labels would fare alike before, among or after the new rows."""
        if self._retention is None or not self.expires:
            return True
        horizon = int(self.horizons(new)[-1])
        first, group = ids.groups()
        found, held = self.predictions.find(ids.take(first), self._layout)
        times = new.column("time"), held["time"], time[time != NO_TIME]
        # An undated label that has to wait does so from the time of the newest prediction.
        waits = (time == NO_TIME) & ~np.isin(group, found)
        if admitted is not None:
            waits &= ~np.isin(ids.high, admitted.high)
        return not waits.any() and all(
            column.min(initial=self.newest) >= horizon for column in times
        )

    def holds(self, ids: Ids) -> Mask:
        """Return which of these ids have a prediction on hold."""
        if not self.models:
            return np.zeros(len(ids), bool)
        first, group = ids.groups()
        return np.isin(group, self.predictions.find(ids.take(first), self._layout)[0])

    def would_leave_out(self, ids: Ids, time: Times) -> bool:
        """Return whether any label is dated before the horizon, or too long after its row."""
        if self._retention is None or not (self.models and len(ids)):
            return False
        first, group = ids.groups()
        found, held = self.predictions.find(ids.take(first), self._layout)
        latest = np.full(len(first), NEVER)
        latest[found] = held["time"] + self._retention
        return bool(((time != NO_TIME) & ((time < self.horizon) | (time > latest[group]))).any())

    def advance(self, time: int) -> None:
        """Move the clock, and let go of what is now past the retention."""
        before, self.newest = self.horizon, max(self.newest, time)
        if self.horizon > before:
            self._expire(self.horizon)

    def settle(self, newest: int = NO_TIME) -> None:
        """Forget every id, but keep the counts as they stand when the clock is at `newest`."""
        if self._retention is not None and newest != NO_TIME:
            self._expire(newest - self._retention)
        self.predictions, self.waiting = MemoryTable(), MemoryTable()
        self._given_up += self.unsettled

    def move_to(self, predictions: LedgerTable, waiting_labels: LedgerTable) -> None:
        """Move the rows on hold into these tables, which take the place of ours."""
        held = self.predictions.contents(self._layout)
        waiting = self.waiting.contents(WAITING_LABEL)
        self.predictions, self.waiting = predictions, waiting_labels
        for ids, records in held if self.models else ():
            self.predictions.insert(ids, records)
        for ids, labels in waiting:
            self.waiting.insert(ids, labels)

    def unlabelled_rows(self) -> Iterator[Rows]:
        """Yield the predictions on hold that have no label, in pieces and in any order."""
        for ids, records in self.predictions.contents(self._layout) if self.unlabelled else ():
            if (is_silent := records["label"] < 0).any():
                yield _to_rows(ids.take(is_silent), records[is_silent])

    def widen(self, models: int, places: list[int], dimensions: int) -> None:
        """Give each record room for so many models and dimensions, with its codes at `places`."""
        old, self.dimensions = self._layout, dimensions
        self.models = self.models and models
        layout = self._layout

        def widened(records: Records) -> Records:
            new = np.empty(len(records), layout)
            for field in layout.names or ():
                if field not in _BY_NAME:
                    new[field] = records[field]
                    continue
                new[field] = _BY_NAME[field]
                if field in (old.names or ()):
                    at = places if field == "segment" else slice(records[field].shape[1])
                    new[field][:, at] = records[field]
            return new

        if self.models and layout != old:
            self.predictions.convert(old, widened)

    def _expire(self, horizon: int) -> None:
        if self.models:
            for records in self.predictions.expire(horizon, self._layout):
                self.counts["pending"] -= _count(records["label"] < 0)
        if self._may_hold_labels:
            for labels in self.waiting.expire(horizon, WAITING_LABEL):
                self._orphan(labels)

    def _orphan(self, labels: Records) -> None:
        """Give up on labels that waited. Those that were too late stay counted as that."""
        orphans = _count(labels["label"] < TOO_LATE)
        self.counts.update(labels_waiting=-orphans, labels_orphaned=orphans)

    def _count_recent(self, labels: Records, name: str, each: int = 1) -> None:
        self.recent.add(np.where(labels["time"] == NEVER, NO_TIME, labels["time"]), name, each=each)

    def _wait(self, ids: Ids, labels: Records) -> None:
        self._count_recent(labels, "unmatched")
        kept = labels["time"] >= self.horizon
        self.counts.update(labels_waiting=_count(kept), labels_orphaned=_count(~kept))
        if kept.any():
            self.waiting.insert(ids.take(kept), labels[kept])

    def _collect(self, ids: Ids, rows: Index, horizons: Times) -> tuple[Index, Records]:
        """Take out the labels that waited for these rows, each with the row it is for."""
        found, labels = self.waiting.find(ids.take(rows), WAITING_LABEL)
        if len(found):
            self.waiting.delete(ids.take(rows[np.unique(found)]))
        places = rows[found]
        kept = labels["time"] >= horizons[places]
        self._orphan(labels[~kept])
        places, labels = places[kept], labels[kept]
        was_late = labels["label"] >= TOO_LATE
        self._count_recent(labels[was_late], "too_late", -1)
        self._count_recent(labels[~was_late], "unmatched", -1)
        late = _count(was_late)
        self.counts.update(labels_waiting=late - len(labels), labels_too_late=-late)
        labels["label"] %= TOO_LATE
        return places, labels

    def _restate(self, ids: Ids, old: Records, places: Index, labels: Records) -> Restatement:
        new = old.copy()
        self._apply(ids, new, places, labels)
        self.predictions.update(ids, new)
        self.counts["pending"] -= _count((old["label"] < 0) & (new["label"] >= 0))
        was, now = _labelling(old), _labelling(new)
        changed = np.any([was[name] != now[name] for name in now], axis=0)
        before = _to_rows(ids.take(changed), old[changed])
        return Restatement(before, replace(before, **_labelling(new[changed])), ids.take(changed))

    def _apply(self, ids: Ids, records: Records, places: Index, labels: Records) -> None:
        """Apply the labels that are dated within the retention."""
        if self._retention is not None:
            time = records["time"][places]
            age = np.where(labels["label_time"] > UNDATED, labels["label_time"], time) - time
            late, early = age > self._retention, age < -self._retention
            self.counts.update(labels_too_late=_count(late), labels_orphaned=_count(early))
            self._count_recent(labels[late], "too_late")
            self._count_recent(labels[early], "unmatched")
            if late.any():
                passed = labels[late]
                passed["label"] += TOO_LATE
                self.waiting.insert(ids.take(places[late]), passed)
            places, labels = places[~(late | early)], labels[~(late | early)]
        if not len(places):
            return
        self.counts.subtract(_count_votes(records))
        _apply_labels(records, places, labels)
        self.counts.update(_count_votes(records))

    def check_mergeable(self, other: "Ledger") -> None:
        if self.unsettled or other.unsettled:
            raise StillWaiting(self.unsettled + other.unsettled)
        if self.models:
            for ids, _ in other._held():
                if len(self.predictions.find(ids, self._layout)[0]):
                    raise InputError(
                        "cannot merge: both sides hold some of the same ids, "
                        "which would be counted twice"
                    )

    def merge(self, other: "Ledger", rows: int, codes: Sequence[NDArray[np.int16]]) -> None:
        """Take the other's rows as coming after our `rows`, with our `codes` for its segments."""
        self.models = self.models or other.models
        for ids, records in other._held():
            records["row"] += rows
            for column, ours in zip(records["segment"].T, codes, strict=True):
                column[:] = ours[column]
            self.predictions.insert(ids, records)
        self.counts.update(other.counts)
        self.recent.merge(other.recent)
        self._given_up += other._given_up
        self.newest = max(self.newest, other.newest)
        self._expire(self.horizon)

    def _held(self) -> Iterator[tuple[Ids, Records]]:
        if not isinstance(self.predictions, MemoryTable):
            raise InputError("cannot merge: the other monitor's predictions are not in memory")
        return self.predictions.contents(self._layout)


def _fields_in(layout: Layout) -> list[tuple[str, str]]:
    return [(name, field) for name, field in _FIELDS.items() if field in (layout.names or ())]


def _to_records(rows: Rows, layout: Layout) -> Records:
    records = np.zeros(len(rows), layout)
    records["row"], records["score"], records["label"] = rows.row, rows.scores(), rows.label
    for name, field in _fields_in(layout):
        column = getattr(rows, name)
        records[field] = ABSENT[name] if column is None else column
    records["first_positive"] = _positive_times(rows.label, records["label_time"])
    return records


def _to_rows(ids: Ids, records: Records) -> Rows:
    columns = {"row": records["row"].copy()}
    for name, field in _fields_in(records.dtype):
        column = records[field].copy()
        if not (np.isnan(column) if name == "amount" else column == ABSENT[name]).all():
            columns[name] = column
    columns |= _labelling(records)
    scores = records["score"]
    challengers = scores[:, 1:].copy() if scores.shape[1] > 1 else None
    return Rows(scores[:, 0].copy(), **columns, challengers=challengers, key=ids.high)


def _labelling(records: Records) -> dict[str, Any]:
    """Return the columns of Rows that say what the records' labels are, and when they came."""
    label, first = records["label"].copy(), records["first_positive"]
    first = np.where(first == NEVER, NO_TIME, first)
    return {
        "label": label,
        "label_time": np.where(label == 1, first, _dated(records["label_time"])),
        "disputed_time": np.where((label == 0) & (first < records["label_time"]), first, NO_TIME),
    }


def _apply_labels(records: Records, places: Index, labels: Records) -> None:
    """Give each label to the record at its place. The latest stands, and a positive wins a tie.

    The records come out the same for any order and batching of the labels.
    """
    label, time = labels["label"], labels["label_time"]
    np.add.at(records["votes"], (places, label), np.uint32(1))
    np.minimum.at(records["first_positive"], places, _positive_times(label, time))
    best = _least_at_each(places, -label, -time)
    old_time, old_label = records["label_time"][places[best]], records["label"][places[best]]
    best = best[(time[best] > old_time) | ((time[best] == old_time) & (label[best] > old_label))]
    records["label"][places[best]] = label[best]
    records["label_time"][places[best]] = time[best]


def _least_at_each(places: Index, minor: NDArray[Any], major: NDArray[Any]) -> Index:
    order = np.lexsort((minor, major, places))
    return order.compress(np.diff(places[order], prepend=-1) != 0)


def _dated(time: Times) -> Times:
    """Stored label times, with NO_TIME for the undated."""
    return np.where(time > UNDATED, time, NO_TIME)


def _count_votes(records: Records) -> dict[str, int]:
    """Return how many of these records' labels were matched, repeated and overruled."""
    votes = records["votes"]
    agreeing = np.where(records["label"] == 1, votes[:, 1], votes[:, 0])
    matched, agreed = int(np.count_nonzero(agreeing)), int(agreeing.sum())
    return {
        "labels_matched": matched,
        "labels_repeated": agreed - matched,
        "labels_overruled": int(votes.sum()) - agreed,
    }


def _positive_times(label: NDArray[np.int8], time: Times) -> Times:
    return np.where((label == 1) & (time > UNDATED), time, NEVER)


def _uses(ids: Ids) -> Iterator[Index]:
    """Yield the first row of each id, then the second of each that came again, and so on."""
    rest = np.arange(len(ids))
    while len(rest):
        first, _ = (ids if len(rest) == len(ids) else ids.take(rest)).groups()
        yield rest[first]
        rest = np.delete(rest, first)


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))
