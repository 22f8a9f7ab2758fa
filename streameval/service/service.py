"""Service: the threads around a DurableMonitor, one to write and one to present reports."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from streameval.errors import in_flags
from streameval.evaluation.times import Span
from streameval.judging import Alarm
from streameval.monitoring.reporting.timeline import Timeline
from streameval.notify import Receiver
from streameval.render import text
from streameval.report.report import Finding, Report
from streameval.service.access import Refusal
from streameval.service.arrivals import RefusedPosts
from streameval.service.durable import Answer, DurableMonitor, StorageError
from streameval.service.facts import Facts
from streameval.service.ingest import Delivery, Kind, Post
from streameval.service.settings import ServiceSettings

P = ParamSpec("P")
T = TypeVar("T")
Method = Callable[Concatenate[DurableMonitor, P], T]
Listing = Callable[[Timeline, Report], Report]  # chooses a report's periods

_RETRY_SECONDS = 2.0  # between tries at a full disk
_ALARM_SECONDS = 1.0  # at least, between looks for new alarms
_MOST_SHOWN = 16  # results of `present` that are kept, as each reader may ask for a page of its own
_LONGEST_PAUSE = 300.0  # seconds between tries at a receiver that is down


class Service:
    """A DurableMonitor that is safe to call from any thread.

    `counts` holds the troubles met since it started, and `kafka_lag` the messages not stored yet.
    `refused` has the posts that were refused, in any run, since a person last dismissed them.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self.settings, self.log = settings, settings.log
        self.stopping = threading.Event()
        self.counts: Counter[str] = Counter()
        self.kafka_lag = 0
        self._monitor = DurableMonitor(settings)
        self.refused = self.facts.refused
        self.replayed = self._monitor.replayed
        self._earlier_counts = self._monitor.tally({})
        self._writer = ThreadPoolExecutor(1, "writer")
        self._reader = ThreadPoolExecutor(1, "reader")
        self._version = 0  # rises with each change, and so tells when a report is out of date
        self._report: tuple[int, Report, Timeline] | None = None
        self._shown: dict[Hashable, Any] = {}
        self._shown_stall: Finding | None = None
        self._rest_until = self._report_seconds = 0.0

    @property
    def facts(self) -> Facts:
        return self._monitor.facts

    def ask(self, method: Method[P, T], *arguments: P.args, **named: P.kwargs) -> Future[T]:
        """Queue for the writer a call of a DurableMonitor's method that changes no report."""
        return self._writer.submit(method, self._monitor, *arguments, **named)

    def change(self, method: Method[P, T], *arguments: P.args, **named: P.kwargs) -> Future[T]:
        """Queue a call that changes the report. It is on disk once the future has a result."""

        def changed(monitor: DurableMonitor) -> T:
            try:
                answer = method(monitor, *arguments, **named)
            except StorageError as error:
                self._note_trouble(error)
                self._version += 1  # even a write that reports failure may have reached the disk
                raise
            self._version += 1
            return answer

        return self.ask(changed)

    def add(self, delivery: Delivery) -> Future[Answer]:
        return self.change(DurableMonitor.add, delivery)

    def add_posts(self, posts: Sequence[Post]) -> Future[list[Answer | Exception]]:
        """Queue posts for the writer. The future has each one's answer, or its error."""
        return self._writer.submit(self._add_posts, posts)

    def deliver(self, delivery: Delivery) -> None:
        """Store a delivery that can wait, trying until the disk has room or the service stops."""
        while True:
            try:
                self.add(delivery).result()
                return
            except StorageError:
                if self.stopping.wait(_RETRY_SECONDS):
                    raise

    def note_refused(self, path: str, refusal: Refusal) -> None:
        """Count a refused post, and keep it for the live page."""
        self.counts[f"refused {refusal.status}"] += 1
        path, reason = map(self.log.hide, (path, in_flags(refusal.message)))
        count, now = self.refused.count if self.refused else 0, int(self.settings.clock())
        latest = now, text.name(path), refusal.status, text.sentence(reason)
        self.refused = RefusedPosts(count + 1, *latest)

    def kept_refused(self) -> RefusedPosts | None:
        """Return `refused` once it is on disk, if the disk allows.

        A refusal itself writes nothing, so that a flood of them cannot hold up the writer.
        """
        if self.refused != self.facts.refused:
            with suppress(StorageError):
                self.ask(lambda monitor: monitor.keep(refused=self.refused)).result()
        return self.refused

    def dismiss_refused(self) -> None:
        """Forget the refused posts. It returns once that is on disk."""
        self.refused = None
        self.ask(DurableMonitor.keep, refused=None).result()

    def silence(self, kind: Kind) -> float:
        """Return the seconds since rows of this kind last came, or else since the first start."""
        return self.settings.clock() - self.facts.last_arrivals.get(kind, self.facts.first_start)

    def total_counts(self) -> Future[Counter[str]]:
        """Return a future of `counts`, with those of earlier runs added."""
        return self._writer.submit(self._total_counts)

    def present(
        self, key: Hashable, show: Callable[[Report], T], listing: Listing = Timeline.newest
    ) -> Future[T]:
        """Return a future of what `show` makes of a report that has every row stored so far.

        Unless `key` is None, the result is kept under it until the report changes.
        """
        return self._reader.submit(self._present, self._version, key, show, listing)

    def report(self) -> Future[Report]:
        return self.present("report", lambda report: report)

    def special_report(self, since: Any, every: Span | None, listing: Listing) -> Report:
        """Return a report of its own, which explains a change or has longer periods."""
        _, report, timeline = self._writer.submit(self._read, self._stall(), since, every).result()
        return report if every else listing(timeline, report)

    def acknowledge(self, id: str) -> Alarm:
        """Mark an alarm and its incident as seen. It returns once that is on disk."""
        report = self.report().result()
        alarm = self.change(DurableMonitor.acknowledge, report, id).result()
        self.log("alarm_acknowledged", id=id)
        return alarm

    def watch_alarms(self) -> None:
        """Log alarms and fill the outbox until the service stops, in a twentieth of its time."""
        seen = None
        while not self.stopping.wait(max(_ALARM_SECONDS, 20 * self._report_seconds)):
            self.kept_refused()
            if seen != (now := (self._version, self._stall() is None)) and self._log_alarms():
                seen = now

    def notify(self, receiver: Receiver) -> None:
        """Send to one receiver until the service stops.

        Each has a thread of its own, so a slow one holds up no other.
        """
        pause = _ALARM_SECONDS
        while not self.stopping.wait(pause):
            pause = _ALARM_SECONDS if self.send(receiver) else min(2 * pause, _LONGEST_PAUSE)

    def send(self, receiver: Receiver) -> bool:
        """Send a receiver the messages that it lacks, and return whether it took them all."""
        took_all = True
        try:
            due = self.ask(DurableMonitor.outbox).result().due_to(receiver.fingerprint)
            for attempt in receiver.deliver(due):
                took_all &= attempt.is_taken
                if attempt.marks or attempt.is_setback:
                    self.ask(DurableMonitor.cross_off, attempt).result()
                if self.stopping.is_set():
                    break
        except StorageError as error:
            self._note_trouble(error)
            return False
        if not took_all:
            self.counts["notification_errors"] += 1
            words = f"--notify URL number {receiver.number} did not take a message; it is kept"
            self.log.trouble("notification_error", words)
        return took_all

    def close(self) -> None:
        self.stopping.set()
        try:
            self._log_alarms()
            self.kept_refused()
            self.total_counts().result()
        finally:
            self._reader.shutdown()
            self._writer.shutdown()
            self._monitor.close()

    def _log_alarms(self) -> bool:
        """Log and queue what is new in the report, and return whether the storage allowed that."""
        try:
            report = self.report().result()
            self.ask(DurableMonitor.log_alarms, report).result()
        except StorageError:
            return False
        return True

    def _total_counts(self) -> Counter[str]:
        totals = Counter(self._earlier_counts) + self.counts.copy()
        with suppress(StorageError):  # the count of such errors must still get out
            self._monitor.tally({name: totals[name] for name in self.counts.copy()})
        return totals

    def _stall(self) -> Finding | None:
        return self.facts.arrivals.stall(self.settings.clock())

    def _add_posts(self, posts: Sequence[Post]) -> list[Answer | Exception]:
        answers = self._monitor.add_posts(posts)
        for answer in answers:
            if isinstance(answer, StorageError):
                self._note_trouble(answer)
            elif not isinstance(answer, Exception):
                self._version += 1
        return answers

    def _note_trouble(self, error: StorageError) -> None:
        self.counts["storage_errors"] += 1
        self.log.trouble("storage_error", str(error))

    def _present(
        self, version: int, key: Hashable, show: Callable[[Report], T], listing: Listing
    ) -> T:
        """Do the work of `present`, on the reader's thread.

        Readers share one report, and rest for as long as they worked, so that the writer has at
        least half of the time for rows.
        """
        stall = self._stall()  # it changes while no row comes
        if self._report is None or self._report[0] < version or stall != self._shown_stall:
            self.stopping.wait(self._rest_until - time.monotonic())
            self._report = self._writer.submit(self._read, stall).result()
            self._shown, self._shown_stall = {}, stall
            self._rest_until = time.monotonic() + self._report_seconds
        if key is None or key not in self._shown:
            if len(self._shown) >= _MOST_SHOWN:
                self._shown.clear()
            start, (_, report, timeline) = time.thread_time(), self._report
            self._shown[key] = show(listing(timeline, report))
            self._rest_until = max(self._rest_until, time.monotonic()) + time.thread_time() - start
        shown: T = self._shown[key]
        return shown

    def _read(
        self, stall: Finding | None, since: Any = None, every: Span | None = None
    ) -> tuple[int, Report, Timeline]:
        """Return the version, and the report and timeline as of that version, on the writer's
        thread.
        """
        start = time.thread_time()
        report = self._monitor.report(since, every, stall)
        self._report_seconds = time.thread_time() - start
        return self._version, report, self._monitor.timeline()
