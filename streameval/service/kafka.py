"""Kafka as a source.

Offsets are stored with their rows, so each message counts once, and there is no group to join and
no rebalance. An offset alone does not name a message, though, as a log can change in three ways:

    retention deletes its start     the stored offset is before the log's first
    a new leader lacks its end      it is past the last, or the messages before it have a later
                                    leader epoch than was stored; so a fetch starts a little early
    the topic is made anew          the topic or the cluster has another id

A replaced topic is read from its start, so if it is a mirror, rows without ids count again. The
rows of a partition that was passed over for its silence, like any that were produced late, are
counted as late, too late or orphaned if they are. A Schema Registry is never contacted.
"""

import logging
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from typing import Any

from streameval.errors import InputError
from streameval.evaluation.times import NO_TIME
from streameval.service.backlog import Backlog, Partition, merge
from streameval.service.cluster import Cluster, Topic
from streameval.service.durable import DurableMonitor
from streameval.service.facts import Origin
from streameval.service.ingest import FeedMessage, Kind
from streameval.service.log import EventLog
from streameval.service.service import Service
from streameval.service.store import Offsets

_BATCH = 5_000  # messages in one transaction
_MOST_HELD = 100_000  # messages, shared between the partitions
_PATIENCE = 60.0  # seconds for which a silent partition may hold up the others
_LOOK_AGAIN, _LOOK_SOON = 30.0, 1.0  # seconds until it looks for new partitions
_WAIT = 0.5  # seconds for a batch to fill; each costs a look at the topics' ids
_FRAMES = {b"\0": 5, b"\1": 17}  # a Schema Registry's first byte, and the length with its id
_NOT_JSON = "the record has a Schema Registry's frame, but no JSON; Avro and Protobuf are not read"
_UNKNOWN = Origin(None, None, {})
_SECRET = re.compile(r"password|passphrase|secret|token|jaas|key\.pem|oauthbearer\.config")
_OURS = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    # No group is joined, so a session only limits how long a stop waits to tell one its offsets.
    "group.protocol": "classic",
    "session.timeout.ms": 3_000,
}


@dataclass(frozen=True)
class Topics:
    """The topics to read, and how to reach them."""

    kinds: Mapping[str, Kind]  # by topic
    settings: Mapping[str, str] = field(repr=False)  # librdkafka's

    @property
    def secrets(self) -> list[str]:
        return [value for name, value in self.settings.items() if _SECRET.search(name)]

    @property
    def client_settings(self) -> dict[str, str]:
        """Return the settings, with one spelling for those that are also read here.

        librdkafka takes a choice in any case and after spaces, and "topic." before some names.
        """
        settings = {}
        for name, value in self.settings.items():
            if name in ("auto.offset.reset", "topic.auto.offset.reset", "isolation.level"):
                name, value = name.removeprefix("topic."), value.strip().lower()
            settings[name] = value
        return settings


class KafkaSource:
    """A consumer of every partition of some topics. Making one checks the client's settings."""

    def __init__(self, topics: Topics, log: EventLog) -> None:
        import confluent_kafka

        self._kafka: Any = confluent_kafka
        self._kinds, self._settings, self._log = topics.kinds, topics.client_settings, log
        self._group = self._settings.get("group.id", "").strip()
        self._backlogs: dict[Partition, Backlog] = {}
        self._look_at = 0.0
        try:
            self._consumer = self._new_consumer()
            self._cluster = Cluster(self._settings, _logger(log), self._error)
        except self._kafka.KafkaException as error:
            problem = log.hide(error.args[0].str())
            raise InputError(f"the Kafka settings are refused: {problem}") from None

    def run(self, service: Service) -> None:
        """Store messages until the service stops."""
        self._service, wait = service, _WAIT
        try:
            self._origins = dict(service.facts.kafka_origins)
            while not service.stopping.is_set():
                start = time.monotonic()
                fetched = self._consumer.consume(_BATCH, wait)
                self._cluster.report_errors()
                # The ids are checked after the fetch, which may have been from a new topic.
                if (fetched or start >= self._look_at) and self._look_at_topics():
                    self._take(fetched)
                self._find_lost()
                self._review(time.monotonic() - start)
                wait = 0 if self._store(self._backlogs.items()) == _BATCH else _WAIT
        finally:
            self._consumer.close()

    # Topics and their partitions

    def _look_at_topics(self) -> bool:
        """Start on new partitions, and return whether the topics are still those that were being
        read.
        """
        if (found := self._described()) is None:
            return False
        is_same = True
        for name, topic in found.items():
            if topic.error:
                self._error(topic.error, f"topic {name}: ")
            elif self._is_replaced(name, topic):
                is_same = False
                self._start_anew(name, topic)
            else:
                self._learn_ids(name, topic)
        partitions = {partition for topic in found.values() for partition in topic.partitions}
        self._start(partitions - set(self._backlogs))
        has_error = any(topic.error for topic in found.values())
        is_whole = partitions <= set(self._backlogs) and not has_error
        self._look_at = time.monotonic() + (_LOOK_AGAIN if is_whole else _LOOK_SOON)
        return is_same

    def _described(self) -> dict[str, Topic] | None:
        """Return each topic as it is now, asking until the brokers answer.

        Return None if the service stops first.
        """
        while True:
            try:
                return {name: self._cluster.topic(name) for name in self._kinds}
            except self._kafka.KafkaException as error:
                self._error(error.args[0])
                if self._service.stopping.wait(_LOOK_SOON):
                    return None

    def _is_replaced(self, name: str, topic: Topic) -> bool:
        """Return whether the topic or its cluster has another id than the stored one."""
        old = self._origins.get(name, _UNKNOWN)
        pairs = (old.cluster_id, topic.cluster_id), (old.topic_id, topic.topic_id)
        return any(stored and now and stored != now for stored, now in pairs)

    def _learn_ids(self, name: str, topic: Topic) -> None:
        """Store the ids of a topic and its cluster, where none was known before."""
        old = self._origins.get(name, _UNKNOWN)
        ids = old.cluster_id or topic.cluster_id, old.topic_id or topic.topic_id
        self._origins[name] = Origin(*ids, old.epochs)
        if self._origins[name] != old:
            self._deliver([], self._stored(name))

    def _start_anew(self, name: str, topic: Topic) -> None:
        """Store what is held of the old topic, and go to the start of the new one."""
        old = [(key, self._backlogs.pop(key)) for key in list(self._backlogs) if key[0] == name]
        for _, backlog in old:
            backlog.is_drained = True
        while self._store(old):
            pass
        self._origins[name] = Origin(topic.cluster_id, topic.topic_id, {})
        partitions = [*self._stored(name), *topic.partitions]
        self._deliver([], dict.fromkeys(partitions, self._kafka.OFFSET_BEGINNING))
        self._service.counts["kafka_resets"] += 1
        words = "it is read from its start; what was still unread in the old topic is lost"
        self._log("kafka_topic_replaced", topic=name, message=words)
        self._consumer.close()  # it would go on waiting for the old topic's leader epochs
        self._consumer = self._new_consumer()
        for partition, backlog in self._backlogs.items():
            backlog.is_paused = False
            self._assign(partition)

    def _start(self, partitions: set[Partition]) -> None:
        """Begin to read partitions from their stored offsets.

        A topic that is new to the store may be set to start at its end, which is then stored at
        once.
        """
        if not partitions:
            return
        stored = self._service.ask(DurableMonitor.offsets).result()
        if self._settings.get("auto.offset.reset") in ("latest", "largest", "end"):
            known = {topic for topic, _ in stored}
            new = {partition for partition in partitions if partition[0] not in known}
            if (ends := self._cluster.offsets(new, "latest")).keys() != new:
                return
            self._deliver([], ends)
            stored |= ends
        for topic, number in partitions:
            start = stored.get((topic, number), self._kafka.OFFSET_BEGINNING)
            epoch = self._origins.get(topic, _UNKNOWN).epochs.get(str(number))
            backlog = Backlog(next=start, epoch=epoch, stored=start, stored_epoch=epoch)
            self._backlogs[topic, number] = backlog
            self._assign((topic, number))
        self._log("kafka_reading", partitions=len(self._backlogs))

    def _stored(self, topic: str) -> Offsets:
        stored = self._service.ask(DurableMonitor.offsets).result()
        return {key: offset for key, offset in stored.items() if key[0] == topic}

    # The place in a partition

    def _assign(self, partition: Partition, low: int = 0) -> None:
        """Fetch a partition from a little before its next message, but not from before `low`."""
        backlog = self._backlogs[partition]
        start = backlog.next if backlog.next < 0 else max(low, backlog.next - backlog.overlap)
        backlog.end, backlog.is_lost, backlog.is_matched = None, False, start <= low
        self._consumer.incremental_assign([self._at(partition, start)])

    def _find_lost(self) -> None:
        """Go on from the nearest offset that the log still has."""
        lost = [partition for partition, backlog in self._backlogs.items() if backlog.is_lost]
        lows, highs = self._cluster.offsets(lost, "earliest"), self._cluster.offsets(lost, "latest")
        if not (lows and self._look_at_topics()):
            return
        for partition in lows.keys() & highs.keys():
            backlog, low = self._backlogs[partition], lows[partition]
            if (missed := low - backlog.next) > 0 and backlog.next >= 0:
                self._service.counts["kafka_missed_messages"] += missed
                self._log("kafka_gap", topic=partition[0], partition=partition[1], missed=missed)
                backlog.next = low
            self._cut(partition, highs[partition])
            self._consumer.incremental_unassign([self._at(partition)])
            self._assign(partition, low)

    def _cut(self, partition: Partition, end: int) -> None:
        """Note that no message read from this offset on is still in the log. Their rows stay."""
        backlog, (topic, number) = self._backlogs[partition], partition
        if (lost := backlog.next - end) > 0:
            self._service.counts["kafka_resets"] += 1
            self._log("kafka_truncated", topic=topic, partition=number, offset=end, lost=lost)
            backlog.next = end

    # Messages

    def _take(self, fetched: Sequence[Any]) -> None:
        """Put fetched messages in their backlogs, and note which partitions ended or lost their
        place.
        """
        messages: dict[Partition, list[Any]] = {}
        ends, lost = Offsets(), set[Partition]()
        for message in fetched:
            partition, error = (message.topic(), message.partition()), message.error()
            if error is None:
                messages.setdefault(partition, []).append(message)
            elif error.code() == self._kafka.KafkaError._PARTITION_EOF:
                ends[partition] = message.offset()
                if message.offset() < self._backlogs[partition].next:
                    lost.add(partition)
            elif error.code() == self._kafka.KafkaError._AUTO_OFFSET_RESET:
                lost.add(partition)
            else:
                self._error(error)
        for partition, backlog in self._backlogs.items():
            new = [] if backlog.is_lost else self._unread(partition, messages.get(partition, []))
            if new:
                self._hold(partition, new)
            backlog.is_lost |= partition in lost
            backlog.end = None if backlog.is_lost else ends.get(partition, backlog.end)
            if backlog.end is not None:  # past the markers of transactions, which have offsets too
                backlog.next = max(backlog.next, backlog.end)

    def _unread(self, partition: Partition, fetched: Sequence[Any]) -> Sequence[Any]:
        """Return the messages that are new.

        If more new ones may lie before the first, return none, and have the next fetch start
        earlier.
        """
        backlog = self._backlogs[partition]

        def was_read(message: Any) -> bool:
            return backlog.has_read(message.offset(), message.leader_epoch())

        new = list(dropwhile(was_read, fetched))
        backlog.is_matched |= len(new) < len(fetched)
        if new and new[0].offset() < backlog.next and not backlog.is_matched:
            backlog.is_lost, backlog.overlap = True, 16 * backlog.overlap
            return []
        return new

    def _hold(self, partition: Partition, fetched: Sequence[Any]) -> None:
        """Parse messages into their partition's backlog.

        Tombstones, which have no value, are passed over.
        """
        backlog, kind = self._backlogs[partition], self._kinds[partition[0]]
        self._cut(partition, fetched[0].offset())
        if valued := [message for message in fetched if message.value() is not None]:
            messages = [_parsed(kind, partition, message) for message in valued]
            times = self._service.settings.reader.times(kind, messages).tolist()
            offsets = [message.offset() for message in valued]
            backlog.held.extend(zip(times, offsets, messages, strict=True))
        backlog.next, backlog.epoch = fetched[-1].offset() + 1, fetched[-1].leader_epoch()
        backlog.silence = 0.0

    def _review(self, waited: float) -> None:
        """Find which partitions need not be waited for, and pause those that are far ahead."""
        lag, room = 0, max(1_000, _MOST_HELD // (len(self._backlogs) or 1))
        for partition, high in self._ends().items():
            backlog = self._backlogs[partition]
            at_end = backlog.is_at(high)
            backlog.silence = 0.0 if at_end or len(backlog.held) > 1 else backlog.silence + waited
            is_silent = backlog.silence > _PATIENCE
            if is_silent and not backlog.is_drained:
                self._log("kafka_silent", topic=partition[0], partition=partition[1])
            backlog.is_drained = at_end or is_silent
            lag += len(backlog.held) + (0 if at_end else max(0, high - max(0, backlog.next)))
            pause = len(backlog.held) > (room // 2 if backlog.is_paused else room)
            if pause != backlog.is_paused:
                (self._consumer.pause if pause else self._consumer.resume)([self._at(partition)])
                backlog.is_paused = pause
        self._service.kafka_lag = lag

    def _ends(self) -> Offsets:
        """Return where each partition ends.

        That is its high watermark or, where a fetch has ended short of that, the last stable
        offset.
        """
        ends, short = Offsets(), []
        for partition, backlog in self._backlogs.items():
            _, high = self._consumer.get_watermark_offsets(self._at(partition), cached=True)
            ends[partition] = high
            is_short = backlog.is_at(backlog.next) and not backlog.is_at(high)
            if is_short and backlog.silence <= _PATIENCE:
                short.append(partition)
        return ends | self._cluster.offsets(short, "latest")

    def _store(self, backlogs: Collection[tuple[Partition, Backlog]]) -> int:
        """Store the next batch, and return how many messages it had."""
        messages, offsets = merge(backlogs, _BATCH)
        for partition, backlog in backlogs:
            if not backlog.held and (partition in offsets or backlog.next != backlog.stored):
                offsets[partition], backlog.stored_epoch = backlog.next, backlog.epoch
            backlog.stored = offsets.get(partition, backlog.stored)
            if partition in offsets and backlog.stored_epoch is not None:
                origin = self._origins.get(partition[0], _UNKNOWN)
                epochs = {**origin.epochs, str(partition[1]): backlog.stored_epoch}
                self._origins[partition[0]] = origin._replace(epochs=epochs)
        self._deliver(messages, offsets)
        return len(messages)

    def _deliver(self, messages: Sequence[FeedMessage], offsets: Offsets) -> None:
        if offsets:
            delivery = self._service.settings.reader.delivery(messages, offsets)
            self._service.deliver(replace(delivery, origins=dict(self._origins)))
            self._tell_group(offsets)

    # The client

    def _new_consumer(self) -> Any:
        """Return a consumer. The client insists on a group's name, even if the user has none."""
        settings = {**self._settings, "group.id": self._group or "streameval", **_OURS}
        return self._kafka.Consumer(settings, logger=_logger(self._log), error_cb=self._error)

    def _tell_group(self, offsets: Mapping[Partition, int]) -> None:
        """Commit offsets to the user's group, for their own lag monitoring.

        They are never read back.
        """
        if self._group:
            with suppress(self._kafka.KafkaException):
                self._consumer.commit(offsets=[self._at(*item) for item in offsets.items()])

    def _at(self, partition: Partition, *offset: int) -> Any:
        return self._kafka.TopicPartition(*partition, *offset)

    def _error(self, error: Any, where: str = "") -> None:
        if error.code() == self._kafka.KafkaError.GROUP_AUTHORIZATION_FAILED and not self._group:
            return  # the client looks up the stand-in group, which is never used
        self._service.counts["kafka_errors"] += 1
        if error.fatal():
            raise OSError(f"Kafka failed for good: {self._log.hide(error.str())}")
        self._log.trouble("kafka_error", where + error.str())


class _Relay(logging.Handler):
    """A handler that takes librdkafka's own messages through the log, which hides secrets."""

    def __init__(self, log: EventLog) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.trouble("kafka_client", record.getMessage())


def _logger(log: EventLog) -> logging.Logger:
    logger = logging.Logger("kafka", logging.DEBUG)
    logger.addHandler(_Relay(log))
    return logger


def _parsed(kind: Kind, partition: Partition, message: Any) -> FeedMessage:
    """Return a Kafka message as a record, without any frame of a Schema Registry."""
    data, place = message.value(), f"{partition[0]} [{partition[1]}] offset {message.offset()}"
    frame = _FRAMES.get(data[:1], 0)
    parsed = FeedMessage.parse(kind, place, data[frame:], _sent(message), message.leader_epoch())
    if frame and parsed.problem and not parsed.data.lstrip().startswith(b"{"):
        return parsed._replace(data=data, problem=_NOT_JSON)
    return parsed


def _sent(message: Any) -> int:
    """Return a message's timestamp in microseconds, or NO_TIME if it has no plausible one."""
    milliseconds = message.timestamp()[1]
    return milliseconds * 1_000 if 0 < milliseconds < 2**47 else NO_TIME
