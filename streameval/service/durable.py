"""DurableMonitor: a Monitor whose accepted rows outlast a crash, and count once."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, OptionError, in_flags, respelled, show
from streameval.evaluation.times import NO_TIME, Span
from streameval.judging import Alarm
from streameval.judging.incidents import Incident
from streameval.judging.judge import Names
from streameval.judging.levels import Level
from streameval.migration.folder import logged_by_id
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.reporting.assembly import newest_levels_of
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.reporting.timeline import Timeline
from streameval.notify import Attempt, Outbox
from streameval.readers import feed
from streameval.readers.convert import Fault, rows_of
from streameval.readers.history import known_words, label_words
from streameval.readers.labels import LabelWords
from streameval.readers.text import Table
from streameval.report.report import Finding, Report, worded_in_flags
from streameval.report.results import Results
from streameval.service.access import Refusal
from streameval.service.facts import Facts, FirstRow, Tally
from streameval.service.ingest import Batch, Delivery, Kind, Post
from streameval.service.log import log_changes
from streameval.service.restore import replay, restore
from streameval.service.settings import ServiceSettings
from streameval.service.store import JournalEntry, Offsets, Reject, Store
from streameval.service.timestamps import Timestamps, reference_time, untimed
from streameval.store import schema

Answer = dict[str, Any]

# About how many rows take as long to replay as the fixed cost of a batch, and of a rewritten chunk.
_BATCH_WORK, _CHUNK_WORK = 200, 10
_LEFT_OUT = ("repeated", "too_late", "labels_too_late", "labels_orphaned")  # an answer counts these
_ROUTES = {"labels_complete_until": "the clock with POST /v1/labels-until"}  # in a note's advice


class StorageError(OSError):
    """A failed write. Nothing was stored, and nothing stored before was lost."""


class _NotTogether(InputError):
    """Posts that would not each get the answer in one batch that they would get alone."""


class DurableMonitor:
    """A Monitor and its Store, kept in step. It is for one thread, the service's writer.

    Rows go to the Monitor, which may refuse them, and then to the journal. If anything fails in
    between, the Monitor is thrown away and read from the disk again. `replayed` is how many rows
    that last took from the journal.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings, self._log, self._timestamps = settings, settings.log, Timestamps(settings)
        self._store, self._is_loaded = Store(settings.folder), False
        try:
            with self._guarded():
                self._start()
        except BaseException:
            self._store.close()
            raise

    def _start(self) -> None:
        """Go on under the settings given now. Nothing is written until they have been accepted.

        A change takes effect with one checkpoint, which covers the whole journal. The facts follow
        it, so no batch is ever replayed under other settings than its own.
        """
        store, settings = self._store, self._settings
        changes = settings.apply_to(self._control, store.facts)
        store.start()
        if changes or settings.counts_otherwise(store.facts) or store.checkpoint.saved.is_converted:
            self._save_change()
        self.keep(**settings.facts, first_start=store.facts.first_start or int(settings.clock()))
        for change in changes:
            self._log("setting_changed", **change.to_dict(), message=in_flags(change.message))

    @property
    def facts(self) -> Facts:
        """What the journal keeps beside its rows. Any thread may read this."""
        return self._store.facts

    def add(self, delivery: Delivery) -> Answer:
        """Store a delivery, or none of it. The answer says what became of its rows."""
        return self._add(delivery)[0]

    def add_posts(self, posts: Sequence[Post]) -> list[Answer | Exception]:
        """Store posts that wait at the same time. Each gets its answer, or the error that it met.

        Those of one shape share a batch and a write. None of their senders has had an answer yet,
        so any order among them is right.
        """
        by_shape: dict[Hashable, list[int]] = defaultdict(list)
        for place, post in enumerate(posts):
            by_shape[post.shape].append(place)
        answers: dict[int, Answer | Exception] = {}
        for places in by_shape.values():
            found = self._add_alike([posts[place] for place in places])
            answers.update(zip(places, found, strict=True))
        return [answers[place] for place in range(len(posts))]

    def _add_alike(self, posts: Sequence[Post]) -> Sequence[Answer | Exception]:
        """Store posts of one shape together or, if one needs an answer of its own, half by half."""
        try:
            return self._add(self._settings.reader.joined(posts))
        except Exception as error:
            if len(posts) == 1 or not isinstance(error, InputError):
                return [error] * len(posts)
        half = len(posts) // 2
        return [*self._add_alike(posts[:half]), *self._add_alike(posts[half:])]

    def _add(self, delivery: Delivery) -> list[Answer]:
        """Store a delivery, and return an answer for each of its posts, or one for its messages."""
        with self._guarded():
            if answer := self._earlier_answer(delivery):
                return [answer | {"retry": True}]
            if delivery.offsets and delivery.id == self.facts.kafka_delivery:
                return [{"retry": True}]  # a commit that reported failure had reached the disk
            self._keep_up()
            before = self._control.engine.row_counts().to_dict()
            rejects = self._add_rows(delivery, is_joined=len(delivery.receipts) > 1)
            answers = _answers(delivery, before, self._control.engine.row_counts().to_dict())
            pairs = zip(delivery.receipts, answers, strict=False)
            self._store.add_receipts(
                [(key, digest, answer) for (key, digest, _), answer in pairs if key]
            )
            if delivery.offsets:
                origins = {**self.facts.kafka_origins, **delivery.origins}
                self._store.set_offsets(delivery.offsets)
                self._store.set_facts(kafka_origins=origins, kafka_delivery=delivery.id)
            self._store.add_rejects(rejects)
            self._store.commit()
        if rejects:
            self._log("set_aside", rows=len(rejects), place=rejects[0][0], reason=rejects[0][1])
        return answers

    def _earlier_answer(self, delivery: Delivery) -> Answer | None:
        """Return the answer that a post got before, if this is a retry of it.

        Joined posts are sent back to be taken apart if any is a retry, or if the stream's first
        times are still unconfirmed.
        """
        keys = [receipt.key for receipt in delivery.receipts if receipt.key]
        stored = next(filter(None, map(self._store.receipt, keys)), None)
        is_joined = len(delivery.receipts) > 1
        if is_joined and (stored or len(set(keys)) < len(keys) or not self._is_settled):
            raise _NotTogether()
        if stored and stored[0] != delivery.receipts[0].digest:
            raise Refusal(409, "this Idempotency-Key was used for a different request")
        return stored[1] if stored else None

    def labels_complete_until(self, time: int) -> None:
        """Set the label feed's clock."""
        clock = pa.table({"label_time": pa.array([time], schema.ROW_COLUMNS["label_time"])})
        with self._guarded():
            if time != self._control.clocks.declared:
                entry = JournalEntry("labels_until", 0, clock)
                replay(self._monitor, self._settings.reader.fields, entry)
                self._append(entry)
                self._store.commit()

    def tally(self, counts: Mapping[str, int]) -> dict[str, int]:
        """Raise each counter by what its count has risen since the last call. Return the totals.

        They are on disk before anyone sees them, so none falls, even if its count does.
        """
        with self._guarded():
            counters = dict(self.facts.counters)
            for name, count in counts.items():
                total, last = counters.get(name, Tally())
                counters[name] = Tally(total + max(0, count - last), count)
            self.keep(counters=counters)
        return {name: counter.total for name, counter in counters.items()}

    def keep(self, /, **facts: Any) -> None:
        """Put these facts on disk."""
        with self._guarded():
            self._store.set_facts(**facts)
            self._store.commit()

    def mistakes(
        self, since: Any, incident: str | None, where: Sequence[str]
    ) -> tuple[Table, str | None]:
        with self._guarded():
            try:
                return self._control.mistakes(since, incident, where)
            except InputError as error:
                raise Refusal(400, str(error)) from None

    def report(
        self, since: Any = None, every: Span | None = None, stall: Finding | None = None
    ) -> Report:
        """Return the report as the service shows it, with the `stall` of its predictions."""
        with self._guarded():
            revise = partial(_acknowledged, seen=self.facts.acknowledged_alarms)
            context = Context(
                every=every, revise=revise, first_notes=self._settings.notes, stall=stall
            )
            try:
                report = self._control.report(since, context)
            except OptionError as error:
                raise Refusal(400, in_flags(error.message)) from None
        return worded_in_flags(report, lambda advice: in_flags(respelled(advice, _ROUTES)))

    def newest_levels(self) -> dict[tuple[Names, bool], Level]:
        with self._guarded():
            return newest_levels_of(self._control.engine)

    def timeline(self) -> Timeline:
        with self._guarded():
            return self._control.timeline()

    def acknowledge(self, report: Report, id: str) -> Alarm:
        """Mark an alarm of a recent report and its incident as seen, and drop an unsent start."""
        alarms = {alarm.id: alarm for alarm in report.alarms}
        if id not in alarms:
            raise Refusal(404, f"no alarm has the id {show(id)}; /v1/report lists them")
        with self._guarded():
            seen = self.facts.acknowledged_alarms | {id, alarms[id].incident or id}
            self.keep(acknowledged_alarms=seen, outbox=self.facts.outbox.without(seen))
        return replace(alarms[id], acknowledged=True)

    def accept(self, id: str) -> Incident:
        """Accept an incident, unless that has been done, and return it as it then stands."""
        if (incident := self._incident(id)).status == "recovered":
            raise Refusal(409, f"incident {id} has recovered, so there is nothing to accept")
        if incident.status == "accepted":
            return incident
        with self._guarded():
            self._monitor.accept(id)
            self._save_change()
        return self._incident(id)

    def _incident(self, id: str) -> Incident:
        for incident in self.report().incidents:
            if incident.id == id:
                return incident
        raise Refusal(404, f"no incident has the id {show(id)}; /v1/report lists them")

    def outbox(self) -> Outbox:
        with self._guarded():
            return self.facts.outbox

    def cross_off(self, attempt: Attempt) -> None:
        """Note what came of sending a message."""
        everyone = self._settings.receivers.fingerprints
        self.keep(outbox=self.outbox().crossed_off(attempt).for_only(everyone))

    def offsets(self) -> Offsets:
        with self._guarded():
            return self._store.offsets()

    def rejects(self) -> list[Reject]:
        with self._guarded():
            return self._store.rejects()

    def log_alarms(self, report: Report) -> None:
        """Log each alarm and incident as it begins and ends, and put what is new in the outbox.

        A crash just then may repeat a line. A new alarm is saved before anyone is told its id, as
        replaying the journal could raise it at another row, and so under another id.
        """
        with self._guarded():
            logged = self.facts.logged_alarms
            if any(f"alarm {alarm.id}" not in logged for alarm in report.alarms):
                self._save_change()
                logged = logged_by_id(logged, report.alarms)
            logged, outbox = log_changes(self._log, report, logged), self.facts.outbox
            if receivers := self._settings.receivers:
                outbox = outbox.after(report, self._settings.name).for_only(receivers.fingerprints)
            # An alarm may have been acknowledged since the report was made.
            self.keep(logged_alarms=logged, outbox=outbox.without(self.facts.acknowledged_alarms))

    def close(self) -> None:
        """Leave a checkpoint if that can be done, so that the next start has nothing to do."""
        try:
            if self._is_loaded:
                with self._guarded():
                    if self._work and not self.facts.unconfirmed_rows:
                        self._begin_checkpoint()
                    self._store.end_checkpoint()
                    self._store.stop()
        except StorageError as error:
            self._log("storage_error", message=str(error))
        finally:
            self._store.close()

    # Keeping the Monitor and the disk in step

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Have the Monitor loaded, and have it loaded again after a failure that changed it."""
        try:
            if not self._is_loaded:
                self._store.rollback()
                self._load()
            yield
        except (Fault, Refusal, _NotTogether):
            self._is_loaded &= not self._store.rollback()
            raise
        except BaseException as error:
            self._is_loaded = False
            if isinstance(error, sqlite3.Error | OSError) and not isinstance(error, StorageError):
                raise StorageError(f"the state folder's storage failed: {error}") from error
            raise

    def _load(self) -> None:
        """Go back to the checkpoint, and replay the journal."""
        settings, self._is_loaded = self._settings, False
        self._store.read_facts()
        if not self.facts.settings:  # a new folder, whose facts `_start` writes
            self._store.facts = replace(self.facts, **settings.facts)
        self._words = label_words(self.facts.label_words, settings.reader.spelling)
        restored = restore(self._store)
        self._monitor, self._control = restored.monitor, MonitorControl(restored.monitor)
        self.replayed, self._work = restored.rows, _BATCH_WORK * restored.batches + restored.rows
        self._is_loaded = True

    def _keep_up(self) -> None:
        """Between deliveries, move old periods to the disk, and end or begin a checkpoint."""
        store = self._store
        if retired := self._control.engine.retire_periods():
            store.add_retired_periods(retired)
            store.commit()
        if store.checkpoint.is_written:
            store.end_checkpoint()
        work = self._work + _CHUNK_WORK * store.checkpoint.saved.changed_chunks
        if work >= self._settings.checkpoint_every:
            self._begin_checkpoint()

    def _save_change(self) -> None:
        """Put on disk a change to the Monitor that is not in the journal, by a checkpoint.

        An empty batch goes before it, so that the earlier checkpoint is known to be stale.
        """
        self._store.append(JournalEntry("predictions", 0, None))
        self._begin_checkpoint()
        self._store.end_checkpoint()

    def _begin_checkpoint(self) -> None:
        """Begin a checkpoint, once the last one has been written.

        If that one failed, raise its error.
        """
        self._store.end_checkpoint()
        self._store.set_facts(unconfirmed_rows={})  # only a row in the journal can be taken back
        self._store.commit()
        self._store.begin_checkpoint(self._control).add_done_callback(self._log_failure)
        self._work = 0

    def _log_failure(self, writing: Future[int]) -> None:
        if error := writing.exception():
            self._log.trouble("storage_error", f"a checkpoint failed: {error}; no row is lost")

    def _append(self, entry: JournalEntry) -> int:
        self._work += _BATCH_WORK + len(entry.rows or ())
        return self._store.append(entry)

    # Adding rows

    def _add_rows(self, delivery: Delivery, is_joined: bool) -> list[Reject]:
        """Add a delivery's rows, and return the messages that were set aside.

        The words for labels are not learned from those, nor from a refused post.
        """
        rejects = [message.reject(message.problem or "") for message in delivery.unreadable]
        for kind, count in Counter(message.kind for message in delivery.unreadable).items():
            self._control.engine.count_invalid(**{kind: count})
            self._append(JournalEntry(kind, count, None))
        for batch in delivery.batches:
            words = copy(self._words)
            segmented = batch.segmented() if self._control.engine.segments[0] else batch
            reasons = self._add_batch(segmented, words, is_joined)
            if reasons and words.learned != self._words.learned:
                words = copy(self._words)
                words.read(batch.labels(without=list(reasons)))
            self._words = words
            self._store.set_facts(label_words=known_words(words, self._settings.reader.spelling))
            rejects += [batch.messages[row].reject(why) for row, why in sorted(reasons.items())]
        return rejects

    def _add_batch(self, batch: Batch, words: LabelWords, is_joined: bool) -> dict[int, str]:
        """Add a batch to the Monitor and the journal, and return why each bad row was set aside."""
        reasons: dict[int, str] = {}

        def on_fault(fault: Fault) -> None:
            if not batch.messages:
                raise fault
            field = f"the field {fault.column!r} " if fault.column else ""
            for row in fault.rows.tolist():
                reasons.setdefault(row, field + in_flags(fault.problem))

        table, faults, is_stamped = self._values(batch, words, on_fault, is_joined)
        is_first = reference_time(batch.kind, self._control) == NO_TIME
        if is_joined and (faults or not self._add_if_all_count(table)):
            raise _NotTogether()
        try:
            if not is_joined:
                feed.add_values(self._monitor, batch.fields, table, on_fault, faults)
        except Fault:
            raise
        except InputError as error:  # the Monitor refuses the rows as a whole
            on_fault(Fault(None, range(len(table)), None, error.message))
            self._control.engine.count_invalid(**{batch.kind: len(table)})
        if reasons:
            table = table.filter(np.isin(np.arange(len(table)), list(reasons), invert=True))
        number = self._append(JournalEntry(batch.kind, len(reasons), table))
        if len(table):
            self._set_unconfirmed(batch.kind, number if is_first and len(table) == 1 else None)
            self._note_arrival(batch.kind, table, is_stamped)
        return reasons

    def _note_arrival(self, kind: Kind, table: Table, is_stamped: bool) -> None:
        """Store when rows came. A prediction that brings its label is an arrival of both kinds."""
        now = int(self._settings.clock())
        last = self.facts.last_arrivals | {kind: now}
        if "label" in table.column_names and table["label"].null_count < len(table):
            last["labels"] = now
        self._store.set_facts(last_arrivals=last)
        if kind == "predictions":
            arrivals = self.facts.arrivals.plus(now)
            self._store.set_facts(arrivals=arrivals, predictions_have_times=not is_stamped)

    def _values(
        self, batch: Batch, words: LabelWords, on_fault: feed.OnFault, is_joined: bool
    ) -> tuple[Table, list[Fault], bool]:
        """Return the rows, their faults, and whether any prediction was given its time here."""
        timestamps = self._timestamps
        table, faults = batch.convert(self._settings.reader.spelling, words)
        has_own_clock = self._is_confirmed and self.facts.predictions_have_times
        clock = self._control.clocks.newest if has_own_clock else NO_TIME
        faults += timestamps.cannot_stamp(batch, table, rows_of(faults), clock)
        for fault in faults:
            on_fault(fault)
        bad = rows_of(faults)
        if is_stamped := batch.kind == "predictions" and len(untimed(table, bad)) > 0:
            table = timestamps.stamp_predictions(batch, table)
        if is_joined and timestamps.may_leap(batch, table, self._control):
            raise _NotTogether()
        self._take_back_contradicted(batch, table, bad)
        last = self.facts.last_arrivals.get("predictions")
        faults += timestamps.absurd(batch, table, bad, self._control, self._is_confirmed, last)
        return timestamps.stamp_labels(batch, table, self._control), faults, is_stamped

    def _add_if_all_count(self, table: Table) -> bool:
        """Add the rows of joined posts if none would be left out, and return whether it did."""
        try:
            return self._control.add_if_all_count(
                **feed.arguments(self._settings.reader.fields, table)
            )
        except InputError:
            return False

    # The very first row of each kind, whose time may yet turn out to be absurd

    @property
    def _is_confirmed(self) -> bool:
        """Whether the predictions' clock rests on more than one row."""
        has_clock = self._control.clocks.newest != NO_TIME
        return has_clock and "predictions" not in self.facts.unconfirmed_rows

    @property
    def _is_settled(self) -> bool:
        """Whether no row's time is left to be confirmed."""
        return self._is_confirmed and not self.facts.unconfirmed_rows

    def _set_unconfirmed(self, kind: str, batch: int | None) -> None:
        """Note which `batch` holds a kind's lone first row or, with None, that it is confirmed."""
        rows = {other: row for other, row in self.facts.unconfirmed_rows.items() if other != kind}
        if batch and (time := reference_time(kind, self._control)) != NO_TIME:
            rows[kind] = FirstRow(batch, time)
        self._store.set_facts(unconfirmed_rows=rows)

    def _take_back_contradicted(self, batch: Batch, table: Table, bad: list[int]) -> None:
        """Set aside an unconfirmed first row, if this batch shows that its time was absurd."""
        for kind, first in self.facts.unconfirmed_rows.items():
            is_judge = kind in (batch.kind, "labels")
            if is_judge and self._timestamps.contradicts(batch, table, bad, first.time):
                place = f"the first of the {kind}"
                reason = "its time turned out to be far from the stream's other times"
                self._store.void(first.batch)
                self._store.add_rejects([Reject(place, reason, "")])
                self._set_unconfirmed(kind, None)
                self._load()
                self._log("set_aside", rows=1, place=place, reason=reason)


def _answers(
    delivery: Delivery, before: Mapping[str, int], after: Mapping[str, int]
) -> list[Answer]:
    """Return the answers to a delivery, from the counts of rows before it and after it."""
    sizes = [receipt.rows for receipt in delivery.receipts]
    sizes = sizes or [sum(len(batch.raw) for batch in delivery.batches)]
    answers: list[Answer] = [{"rows": rows} for rows in sizes]
    # Of joined posts no row is left out, though they may end an earlier label's wait.
    answers[-1] |= {name: rise for name in _LEFT_OUT if (rise := after[name] - before[name]) > 0}
    return answers


def _acknowledged(results: Results, seen: frozenset[str]) -> Results:
    """Return the results with a mark on the alarms and incidents whose ids have been `seen`."""
    alarms = tuple(
        replace(alarm, acknowledged=alarm.id in seen or alarm.incident in seen)
        for alarm in results.alarms
    )
    incidents = tuple(
        replace(incident, acknowledged=incident.id in seen) for incident in results.incidents
    )
    return replace(results, alarms=alarms, incidents=incidents)
