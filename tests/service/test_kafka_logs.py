"""Logs that change under the reader, on librdkafka's mock cluster, steered by its C interface."""

import ctypes
import json
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from streameval.service import kafka
from streameval.service.ingest import Delivery
from streameval.service.kafka import KafkaSource, Topics
from streameval.service.service import Service
from tests.needs import need_module
from tests.service.rigs import START, settings_for


class Mock:
    """One broker on loopback, with the topic "scores" of two partitions."""

    def __init__(self):
        self.kafka = need_module("confluent_kafka")
        self._library = library = ctypes.CDLL(self.kafka.cimpl.__file__)
        library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        self._client = ctypes.c_void_p(library.rd_kafka_new(0, None, None, ctypes.c_size_t(0)))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, 1))
        servers = self.call("cluster_bootstraps").decode()
        self.settings = {"bootstrap.servers": servers}
        self.call("set_controller_id", 1)
        self.call("topic_create", b"scores", 2, 1)

    def call(self, name, *arguments):
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)

    def close(self):
        self.call("cluster_destroy")
        self._library.rd_kafka_destroy(self._client)

    def send(self, values, partition=0):
        producer = self.kafka.Producer(self.settings)
        producer.list_topics("scores", timeout=30)
        for value in values:
            producer.produce("scores", value, partition=partition)
        assert producer.flush(60) == 0

    def make_anew(self):
        self.call("topic_delete", b"scores")
        self.call("topic_create", b"scores", 2, 1)

    def elect(self):
        """Begin a new leader epoch."""
        self.call("partition_set_leader", b"scores", 0, 1)


@pytest.fixture
def mock():
    with closing(Mock()) as mock:
        yield mock


class Reader:
    """A service that reads "scores" whenever `reading` is open."""

    def __init__(self, folder):
        self.events = []
        self.settings = settings_for(folder, self.events)

    @contextmanager
    def reading(self, mock, prepare=lambda source: None):
        topics = Topics({"scores": "predictions"}, mock.settings | {"fetch.wait.max.ms": "20"})
        with closing(Service(self.settings)) as self.service:
            prepare(source := KafkaSource(topics, self.settings.log))
            self._thread = threading.Thread(target=source.run, args=[self.service])
            self._thread.start()
            try:
                yield
            finally:
                self.service.stopping.set()
                self._thread.join()

    def rows(self):
        return self.service.present("report", lambda report: report).result().rows

    def reaches(self, offset, partition=0):
        """How many rows have been read once this offset is stored."""
        deadline = time.monotonic() + 30
        while self.service.offsets().get(("scores", partition)) != offset:
            assert self._thread.is_alive()
            assert time.monotonic() < deadline, self.events
            time.sleep(0.02)
        return self.rows().read

    def logged(self, event, detail):
        return [entry[detail] for entry in self.events if entry["event"] == event]

    def forget_ids(self):
        with closing(Service(self.settings)) as service:
            old = service.origins()["scores"]
            origins = {"scores": old._replace(cluster_id=None, topic_id=None)}
            service.deliver(replace(Delivery(offsets=service.offsets()), origins=origins))


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.setattr(kafka, "_WAIT", 0.02)
    monkeypatch.setattr(kafka, "_LOOK_AGAIN", 0.2)
    return Reader(tmp_path)


def rows(count):
    """With no ids, so one that is read twice counts twice."""
    return [
        json.dumps({"score": 0.5, "label": 1, "time": START + n}).encode() for n in range(count)
    ]


@pytest.mark.parametrize("count", [150, 100])
def test_a_topic_made_anew_is_read_whole(mock, reader, count):
    mock.send(rows(100))
    with reader.reading(mock):
        assert reader.reaches(100) == 100
    mock.make_anew()
    mock.send(rows(count))
    mock.send(rows(1), partition=1)
    with reader.reading(mock):
        reader.reaches(1, partition=1)
        assert reader.reaches(count) == 101 + count
    assert reader.logged("kafka_topic_replaced", "topic") == ["scores"]


@pytest.mark.parametrize("elections", [0, 1])
def test_a_topic_made_anew_while_it_is_being_read(mock, reader, elections):
    for _ in range(elections):
        mock.elect()
    mock.send(rows(100))
    with reader.reading(mock):
        assert reader.reaches(100) == 100
        mock.make_anew()
        mock.send(rows(150))
        assert reader.reaches(150) == 250


def test_another_cluster_is_known_by_its_id_alone(mock, reader):
    mock.call("set_controller_id", 0)  # none, so no topic id is to be had
    mock.send(rows(100))
    with reader.reading(mock):
        reader.reaches(100)
        assert reader.service.origins()["scores"].topic_id is None
    with closing(Mock()) as other:
        other.send(rows(150))
        with reader.reading(other):
            assert reader.reaches(150) == 250


@pytest.mark.parametrize(("kept", "written"), [(98, 0), (98, 1), (40, 0), (40, 70)])
def test_a_log_that_loses_its_end(mock, reader, kept, written):
    """The mock cannot truncate, so the log is built again, and passed off as the same."""
    mock.send(rows(100))
    with reader.reading(mock):
        reader.reaches(100)
    reader.forget_ids()
    mock.make_anew()
    mock.send(rows(kept))
    mock.elect()
    mock.send(rows(written))
    with reader.reading(mock):
        assert reader.reaches(kept + written) == 100 + written
    mock.send(rows(9))
    with reader.reading(mock):
        assert reader.reaches(kept + written + 9) == 109 + written
    assert sum(reader.logged("kafka_truncated", "lost")) == 100 - kept
    assert not reader.logged("kafka_gap", "missed")


def test_a_new_leader_and_retention_up_to_the_stored_offset_lose_nothing(mock, reader):
    mock.send(rows(50))
    mock.elect()
    mock.send(rows(50))
    with reader.reading(mock):
        reader.reaches(100)
    mock.elect()
    mock.send(rows(5))
    with reader.reading(mock):
        assert reader.reaches(105) == 105
    mock.call("partition_delete_records", b"scores", 0, ctypes.c_int64(105))
    mock.send(rows(5))
    with reader.reading(mock):
        assert reader.reaches(110) == 110
        assert not reader.service.total_counts().result()


def test_frames_are_read_and_tombstones_ignored(mock, reader):
    one, two, three = rows(3)
    by_id, by_guid = b"\0\0\0\0{", b"\1" + bytes(range(16))
    mock.send([by_id + one, None, by_guid + two, three, by_id + b"\x04t1\xff", None])
    with reader.reading(mock):
        assert reader.reaches(6) == 4
        assert reader.rows().scored == 3
        (reject,) = reader.service.rejects().result()
    assert (reject.place, "Avro" in reject.reason) == ("scores [0] offset 4", True)


class WithOpenTransaction:
    """The mock holds no transaction back, so this adds its 5 messages to the high watermark."""

    def __init__(self, consumer):
        self._consumer = consumer

    def __getattr__(self, name):
        return getattr(self._consumer, name)

    def get_watermark_offsets(self, place, cached):
        low, high = self._consumer.get_watermark_offsets(place, cached=cached)
        return low, high + 5 * (place.partition == 1)


def test_an_open_transaction_holds_up_no_other_partition(mock, reader):
    mock.send(rows(100))
    mock.send(rows(1), partition=1)
    with reader.reading(
        mock, lambda it: setattr(it, "_consumer", WithOpenTransaction(it._consumer))
    ):
        assert reader.reaches(100) == 101
    assert not reader.logged("kafka_silent", "partition")
