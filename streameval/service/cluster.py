"""Cluster: what Kafka's brokers say about their topics, apart from the messages."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from streameval.service.backlog import Partition
from streameval.service.store import Offsets

_TIMEOUT = 2  # seconds


class Topic(NamedTuple):
    """A topic as it is now. An id that the brokers do not give is None."""

    cluster_id: str | None
    topic_id: str | None
    partitions: list[Partition]
    error: Any  # a KafkaError or None


class Cluster:
    """A client of its own, as a consumer's questions would wait behind its long fetches."""

    def __init__(
        self, settings: Mapping[str, str], logger: logging.Logger, on_error: Callable[[Any], None]
    ) -> None:
        """`on_error` is told why a connection failed, which a question's own error does not say."""
        import confluent_kafka.admin

        self._kafka: Any = confluent_kafka
        self._isolation = settings.get("isolation.level", "read_committed").upper()
        # It is handed the consumer's settings, and would warn of each that it has no use for.
        logger.addFilter(lambda record: "CONFWARN" not in record.getMessage())
        own = {**settings, "allow.auto.create.topics": False}
        self._admin = self._kafka.admin.AdminClient(own, logger=logger, error_cb=on_error)

    def report_errors(self) -> None:
        """Pass the client's errors to `on_error`.

        Call this often, or an outage is reported only once it is over.
        """
        self._admin.poll(0)

    def topic(self, name: str) -> Topic:
        """Return a topic's ids and partitions, or raise KafkaException if no broker answers."""
        self.report_errors()
        metadata = self._admin.list_topics(name, timeout=_TIMEOUT)
        topic, topic_id = metadata.topics[name], None
        if not topic.error and metadata.controller_id in metadata.brokers:  # it gives the ids
            names = self._kafka.TopicCollection([name])
            described = self._admin.describe_topics(names, request_timeout=_TIMEOUT)
            id = described[name].result().topic_id
            topic_id = str(id) if id.get_most_significant_bits() else None  # 0 before Kafka 2.8
        partitions = [(name, number) for number in topic.partitions]
        return Topic(metadata.cluster_id, topic_id, partitions, topic.error)

    def offsets(
        self, partitions: Iterable[Partition], at: Literal["earliest", "latest"]
    ) -> Offsets:
        """Return where the partitions' logs start or end, for those whose leaders answer.

        While a transaction is open, the end is the last stable offset: no consumer gets past it.
        """
        spec, offsets = getattr(self._kafka.admin.OffsetSpec, at)(), Offsets()
        if asked := {self._kafka.TopicPartition(*partition): spec for partition in partitions}:
            level = self._kafka.IsolationLevel[self._isolation]
            answers = self._admin.list_offsets(
                asked, isolation_level=level, request_timeout=_TIMEOUT
            )
            for place, answer in answers.items():
                with suppress(self._kafka.KafkaException):
                    offsets[place.topic, place.partition] = answer.result().offset
        return offsets
