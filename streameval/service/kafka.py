"""Kafka as a source. Offsets are the store's, so there is no group to join and no rebalance."""

import logging
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from streameval.evaluation.times import NO_TIME
from streameval.service.dating import message_times
from streameval.service.intake import Delivery, Kind, Message
from streameval.service.ordering import Lane, Partition, merge
from streameval.service.service import Service
from streameval.service.store import Offsets

_BATCH = 5_000
_MOST_HELD = 100_000  # messages, shared between the partitions
_PATIENCE = 60.0  # seconds for which a silent partition may hold up the others
_LOOK_AGAIN, _LOOK_SOON = 30.0, 1.0  # seconds until it looks for new partitions
_SECRET = re.compile(r"password|passphrase|secret|token|jaas|key\.pem|oauthbearer\.config")
_OURS = {"enable.auto.commit": False, "enable.partition.eof": True, "auto.offset.reset": "error"}


@dataclass(frozen=True)
class Topics:
    kinds: Mapping[str, Kind]  # by topic
    settings: Mapping[str, str] = field(repr=False)  # librdkafka's

    @property
    def secrets(self) -> list[str]:
        return [value for name, value in self.settings.items() if _SECRET.search(name)]


@dataclass
class _Feed(Lane):
    next: int = -1  # the offset to be fetched
    end: int | None = None  # where the partition last said it had no more
    silence: float = 0.0  # seconds spent waiting for it
    is_paused: bool = False


class KafkaSource:
    def __init__(self, service: Service, topics: Topics) -> None:
        import confluent_kafka

        self._kafka: Any = confluent_kafka
        self._service, self._topics = service, topics
        self._feeds: dict[Partition, _Feed] = {}
        self._was_reset: set[Partition] = set()
        self._look_at = 0.0
        logger = logging.Logger("kafka", logging.DEBUG)
        logger.addHandler(_Relay(service))
        settings = {"group.id": "streameval", **topics.settings, **_OURS}
        try:
            self._consumer = self._kafka.Consumer(settings, logger=logger, error_cb=self._error)
        except self._kafka.KafkaException as error:
            problem = service.log.hide(error.args[0].str())
            raise ValueError(f"the Kafka settings are refused: {problem}") from None

    def run(self) -> None:
        """Store messages until the service stops."""
        wait = 0.1
        try:
            while not self._service.stopping.is_set():
                start = time.monotonic()
                if start >= self._look_at:
                    self._look_for_partitions()
                self._fetch(wait)
                self._review(time.monotonic() - start)
                messages, offsets = merge(self._feeds.items(), _BATCH)
                if messages:
                    self._service.deliver(self._service.intake.delivery(messages, offsets))
                    self._tell_group(offsets)
                wait = 0 if len(messages) == _BATCH else 0.1
        finally:
            self._consumer.close()

    def _look_for_partitions(self) -> None:
        self._look_at = time.monotonic() + _LOOK_SOON
        try:
            found = [self._consumer.list_topics(t, timeout=2).topics[t] for t in self._topics.kinds]
            new = {(topic.topic, number) for topic in found for number in topic.partitions}
            starts = self._starts(new - set(self._feeds))
        except self._kafka.KafkaException as error:
            self._error(error.args[0])
            return
        for topic in found:
            if topic.error:
                self._error(topic.error, f"topic {topic.topic}: ")
        if not any(topic.error for topic in found):
            self._look_at += _LOOK_AGAIN
        if starts:
            self._feeds |= {partition: _Feed(next=start) for partition, start in starts.items()}
            self._consumer.incremental_assign([self._at(p, start) for p, start in starts.items()])
            self._service.log("kafka_reading", partitions=len(self._feeds))

    def _starts(self, partitions: set[Partition]) -> Offsets:
        """A topic that is new to the store may start at its end. That is then stored at once."""
        stored = self._service.offsets()
        if self._topics.settings.get("auto.offset.reset") in ("latest", "largest", "end"):
            known = {topic for topic, _ in stored}
            ends = {
                partition: self._consumer.get_watermark_offsets(self._at(partition), timeout=5)[1]
                for partition in partitions
                if partition[0] not in known
            }
            self._service.deliver(Delivery(offsets=ends))
            stored |= ends
        return {each: stored.get(each, self._kafka.OFFSET_BEGINNING) for each in partitions}

    def _fetch(self, wait: float) -> None:
        fetched: dict[Partition, list[Any]] = {}
        for message in self._consumer.consume(_BATCH, wait):
            partition, error = (message.topic(), message.partition()), message.error()
            if error is None:
                fetched.setdefault(partition, []).append(message)
            elif error.code() == self._kafka.KafkaError._PARTITION_EOF:
                self._feeds[partition].end = message.offset()
            elif error.code() == self._kafka.KafkaError._AUTO_OFFSET_RESET:
                self._error(error)
                self._consumer.incremental_unassign([self._at(partition)])
                self._consumer.incremental_assign(
                    [self._at(partition, self._kafka.OFFSET_BEGINNING)]
                )
                self._feeds[partition].end = None
                self._was_reset.add(partition)
            else:
                self._error(error)
        for partition, messages in fetched.items():
            self._hold(partition, messages)

    def _hold(self, partition: Partition, fetched: Sequence[Any]) -> None:
        feed, (topic, number) = self._feeds[partition], partition
        if partition in self._was_reset:
            self._was_reset.remove(partition)
            missed = max(0, fetched[0].offset() - feed.next)
            self._service.counts["kafka_missed_messages"] += missed
            self._service.log("kafka_gap", topic=topic, partition=number, missed=missed)
        kind, offsets = self._topics.kinds[topic], [message.offset() for message in fetched]
        messages = [
            Message.parse(kind, f"{topic} [{number}] offset {offset}", m.value() or b"", _sent(m))
            for offset, m in zip(offsets, fetched, strict=True)
        ]
        times = message_times(self._service.intake, kind, messages).tolist()
        feed.held.extend(zip(times, offsets, messages, strict=True))
        feed.next, feed.silence = offsets[-1] + 1, 0.0

    def _review(self, waited: float) -> None:
        """Find which partitions need not be waited for, and pause those that are far ahead."""
        lag, room = 0, max(1_000, _MOST_HELD // (len(self._feeds) or 1))
        for partition, feed in self._feeds.items():
            high = self._consumer.get_watermark_offsets(self._at(partition), cached=True)[1]
            at_end = feed.end is not None and max(high, feed.next) <= feed.end
            feed.silence = 0.0 if at_end or len(feed.held) > 1 else feed.silence + waited
            is_silent = feed.silence > _PATIENCE
            if is_silent and not feed.is_drained:
                self._service.log("kafka_silent", topic=partition[0], partition=partition[1])
            feed.is_drained = at_end or is_silent
            lag += len(feed.held) + (0 if at_end else max(0, high - max(0, feed.next)))
            pause = len(feed.held) > (room // 2 if feed.is_paused else room)
            if pause != feed.is_paused:
                (self._consumer.pause if pause else self._consumer.resume)([self._at(partition)])
                feed.is_paused = pause
        self._service.counts["kafka_lag"] = lag

    def _tell_group(self, offsets: Mapping[Partition, int]) -> None:
        """For the user's own lag monitoring. These offsets are never read back."""
        if "group.id" in self._topics.settings:
            with suppress(self._kafka.KafkaException):
                self._consumer.commit(offsets=[self._at(*item) for item in offsets.items()])

    def _at(self, partition: Partition, *offset: int) -> Any:
        return self._kafka.TopicPartition(*partition, *offset)

    def _error(self, error: Any, where: str = "") -> None:
        self._service.counts["kafka_errors"] += 1
        if error.fatal():
            raise OSError(f"Kafka failed for good: {self._service.log.hide(error.str())}")
        self._service.log.trouble("kafka_error", where + error.str())


class _Relay(logging.Handler):
    """Takes librdkafka's own messages through the log, which hides secrets."""

    def __init__(self, service: Service) -> None:
        super().__init__()
        self._log = service.log

    def emit(self, record: logging.LogRecord) -> None:
        self._log.trouble("kafka_client", record.getMessage())


def _sent(message: Any) -> int:
    milliseconds = message.timestamp()[1]
    return milliseconds * 1_000 if 0 < milliseconds < 2**47 else NO_TIME
