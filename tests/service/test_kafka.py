"""Kafka as a source, on a real broker.

The tests are in one file so that they share one broker, also when pytest runs files side by side.
"""

import json
import os
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import pytest

from simulations.shared.live import json_lines
from streameval.cli.monitor import Kafka
from streameval.errors import InputError
from streameval.service import kafka
from streameval.service.durable import DurableMonitor
from streameval.service.ingest import Delivery
from streameval.service.kafka import KafkaSource, Topics
from streameval.service.log import EventLog
from streameval.service.service import Service
from streameval.simulate import transactions
from tests.service.broker import PASSWORD, USER, Broker, Topic, make_certificate
from tests.service.rigs import START, assert_alike, live, predictions, refusal, settings_for

pytestmark = pytest.mark.slow

IMPATIENT = {
    "fetch.wait.max.ms": "100",
    "fetch.error.backoff.ms": "100",
    "reconnect.backoff.max.ms": "500",
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("broker"))
    try:
        broker.start()
        yield broker
    finally:
        broker.kill()


class Reader:
    """A service in this process, which reads one topic whenever `reading` is open."""

    def __init__(self, broker, topic, folder):
        self.topic, self.events = topic, []
        self._client = {"bootstrap.servers": broker.plain, **IMPATIENT}
        self._settings = settings_for(folder, self.events)

    @contextmanager
    def reading(self, settings=None):
        topics = Topics({self.topic.name: "predictions"}, self._client | (settings or {}))
        with closing(Service(self._settings)) as self.service:
            source = KafkaSource(topics, self._settings.log)
            self._thread = threading.Thread(target=source.run, args=[self.service])
            self._thread.start()
            try:
                yield
            finally:
                self.service.stopping.set()
                self._thread.join(30)  # the client's own patience with a group is 45 seconds
                assert not self._thread.is_alive()

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert self._thread.is_alive()
            assert time.monotonic() < deadline, (self.offsets(), self.events)
            time.sleep(0.02)

    def offsets(self):
        return self.service.ask(DurableMonitor.offsets).result()

    def rows(self):
        return self.service.report().result().rows

    def reaches(self, offset, partition=0):
        """Wait until this offset is stored, and return how many rows have been read."""
        self.until(lambda: self.offsets().get((self.topic.name, partition)) == offset)
        return self.rows().read

    def logged(self, event, detail):
        return [entry[detail] for entry in self.events if entry["event"] == event]

    def troubles(self):
        return dict(self.service.total_counts().result())


@pytest.fixture
def new_reader(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(kafka, "_WAIT", 0.02)
    monkeypatch.setattr(kafka, "_LOOK_AGAIN", 0.2)
    return lambda topic: Reader(broker, topic, tmp_path / topic.name)


@pytest.fixture
def topic(broker):
    return broker.topic()


@pytest.fixture
def reader(new_reader, topic):
    return new_reader(topic)


def rows(count):
    """Return rows with no ids, so that one that is read twice counts twice."""
    return [{"score": 0.5, "label": 1, "time": START + n} for n in range(count)]


def read(service):
    counts = service.report()["rows"]
    return counts["read"] + counts["labels_read"]


def topic_flags(scores, labels):
    return [f"--predictions-topic={scores.name}", f"--labels-topic={labels.name}"]


def sasl_over_tls(broker):
    return {
        "bootstrap.servers": broker.secure,
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(broker.certificate),
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": USER,
        "sasl.password": PASSWORD,
    }


# Crashes and restarts


def test_a_broker_that_is_down_holds_up_neither_http_nor_a_stop(broker, new_reader, tmp_path):
    reader = new_reader(topic := broker.topic())
    flags = ["--kafka", broker.plain, "--predictions-topic", topic.name]
    settings = IMPATIENT | {"group.id": topic.name}
    flags += [f"--kafka-setting={name}={value}" for name, value in settings.items()]
    topic.send(rows(100))
    with reader.reading(), live(tmp_path / "stopped", *flags) as stopped:
        assert reader.reaches(100) == 100
        stopped.until(lambda: read(stopped) == 100)
        broker.stop()
        try:
            stopped.until(lambda: stopped.logged("kafka_error"))
            assert stopped.post("predictions", json.dumps(predictions(3))) == {"rows": 3}
            assert stopped.stop() == 0
            started = live(tmp_path / "stopped", *flags)
        finally:
            broker.start()
        with started:
            topic.send(rows(50))
            assert reader.reaches(150) == 150
            started.until(lambda: read(started) == 153)
        assert reader.troubles().keys() == {"kafka_errors"}
    assert len(reader.events) < 20


def test_a_crash_that_loses_the_ends_of_logs(broker, new_reader):
    """The broker is killed, and its files are cut short as a power cut would leave them.

    Each log had 100 messages, keeps some, and is then written to. For each such case one service
    reads all the while, and one is started afterwards. They share a crash, which takes seconds.
    """
    cases = []
    for kept, written in [(100, 5), (98, 1), (40, 0), (40, 70)]:
        for is_running in (True, False):
            topic = broker.topic(partitions=1)
            topic.send(rows(kept))
            size = topic.log_file.stat().st_size
            topic.send(rows(100 - kept))
            cases.append((new_reader(topic), size, kept, written, is_running))
    with ExitStack() as running:
        for reader, *_, is_running in cases:
            with ExitStack() as stack:
                (running if is_running else stack).enter_context(reader.reading())
                assert reader.reaches(100) == 100
        broker.kill()
        for reader, size, *_ in cases:
            os.truncate(reader.topic.log_file, size)
        broker.start()
        for reader, _, _, written, is_running in cases:
            reader.topic.send(rows(written))
            if not is_running:
                running.enter_context(reader.reading())
        for reader, _, kept, written, is_running in cases:
            case = f"{kept=} {written=} {is_running=}"
            assert reader.reaches(kept + written) == 100 + written, case
            reader.topic.send(rows(9))
            assert reader.reaches(kept + written + 9) == 109 + written, case
            assert sum(reader.logged("kafka_truncated", "lost")) == 100 - kept, case
            assert not reader.logged("kafka_gap", "missed"), case


def test_uneven_partitions_and_kills_give_the_report_of_one_ordered_log(broker, tmp_path, rig):
    stream = transactions(
        30, 1_500, fraud_rate=0.05, scenario="sudden-decay", strength=1, change_day=20, label_days=2
    )
    scores, labels = json_lines(stream.predictions), json_lines(stream.labels)
    score_topic, label_topic = broker.topic(4), broker.topic(4)
    # One partition has the last third alone, and the retention is far shorter than its lead.
    third = len(scores) * 2 // 3
    for partition, share in enumerate([scores[third:], scores[:third:2], scores[1:third:2]]):
        score_topic.send(share, partition)
    label_topic.send(labels[::2], 0)
    label_topic.send(labels[1::2], 3)
    options = {"silence": "negative", "retention": "3d", "window": "1d", "every": "2d"}
    flags = ["--kafka", broker.plain, *topic_flags(score_topic, label_topic)]
    flags += [f"--{name}={value}" for name, value in options.items()]
    for enough in (5_000, 25_000, len(scores) + len(labels)):
        with live(tmp_path / "kafka", *flags, "--checkpoint-every", 20_000) as service:
            service.until(lambda service=service, enough=enough: read(service) >= enough)
            report = service.report()
        assert service.process.returncode == -9

    ordered = rig(**options)
    for piece in stream.replay("12h"):
        ordered.post("predictions", b"\n".join(json_lines(piece.predictions)))
        ordered.post("labels", b"\n".join(json_lines(piece.labels)))
    assert report["rows"]["late"] == report["rows"]["too_late"] == report["rows"]["repeated"] == 0
    assert report["alarms"]
    for part in ("rows", "overall", "window", "periods", "alarms"):
        assert_alike(report[part], ordered.report()[part])


# Transactions, each of which ends with a marker that has an offset


def test_aborted_transactions_are_not_read(topic, reader):
    topic.begin(rows(10)).commit_transaction()
    topic.begin(rows(30)).abort_transaction()
    with reader.reading():
        assert reader.reaches(42) == 10
        topic.begin(rows(20)).abort_transaction()
        assert reader.reaches(63) == 10
    topic.begin(rows(5)).commit_transaction()
    with reader.reading():
        assert reader.reaches(69) == 15
        reader.until(lambda: reader.service.kafka_lag == 0)
        assert reader.troubles() == {}


@pytest.mark.parametrize("before", [0, 3])
def test_an_open_transaction_holds_up_no_other_partition(topic, reader, before):
    topic.send(rows(100))
    topic.send(rows(before), partition=1)
    transaction = topic.begin(rows(5), partition=1)
    with reader.reading():
        assert reader.reaches(100) == 100 + before
        topic.send(rows(10))
        assert reader.reaches(110) == 110 + before
        transaction.commit_transaction()
        assert reader.reaches(before + 6, partition=1) == 115 + before
    assert not reader.logged("kafka_silent", "partition")


# Topics that change


@pytest.mark.parametrize(("deleted", "missed"), [(50, 0), (70, 20), (100, 50)])
def test_records_that_were_deleted_unread_are_counted(topic, reader, deleted, missed):
    topic.send(rows(50))
    with reader.reading():
        reader.reaches(50)
    topic.send(rows(50))
    topic.delete_before(deleted)
    with reader.reading():
        assert reader.reaches(100) == 100 - missed
    topic.send(rows(5))
    with reader.reading():
        assert reader.reaches(105) == 105 - missed
        assert reader.troubles() == ({"kafka_missed_messages": missed} if missed else {})
    assert sum(reader.logged("kafka_gap", "missed")) == missed


@pytest.mark.parametrize(("count", "partitions"), [(100, 3), (40, 1)])
@pytest.mark.parametrize("is_running", [True, False])
def test_a_topic_made_anew_is_read_whole(topic, reader, count, partitions, is_running):
    topic.send(rows(100))
    topic.send(rows(7), partition=1)
    with ExitStack() as stack:
        stack.enter_context(reader.reading())
        reader.reaches(7, partition=1)
        assert reader.reaches(100) == 107
        if not is_running:
            stack.close()
        topic.delete()
        topic.create(partitions)
        topic.send(rows(count))
        if not is_running:
            stack.enter_context(reader.reading())
        reader.until(lambda: reader.logged("kafka_topic_replaced", "topic"))
        assert reader.reaches(count) == 107 + count
        assert reader.troubles()["kafka_resets"] == 1
    assert reader.logged("kafka_topic_replaced", "topic") == [topic.name]


def test_another_cluster_is_known_by_its_id_alone(topic, reader):
    """The state is given what a broker before Kafka 2.8, which has no topic ids, would leave."""
    topic.send(rows(100))
    with reader.reading():
        reader.reaches(100)
        origin = reader.service.facts.kafka_origins[topic.name]._replace(
            cluster_id="other", topic_id=None
        )
        delivery = Delivery(offsets=reader.offsets())
        reader.service.deliver(replace(delivery, origins={topic.name: origin}))
    topic.send(rows(50))
    with reader.reading():
        assert reader.reaches(150) == 250


def test_a_missing_topic_is_waited_for_and_never_made(broker, new_reader):
    reader = new_reader(topic := Topic(broker))
    with reader.reading():
        reader.until(lambda: reader.logged("kafka_error", "message"))
        assert not topic.exists()
        topic.create()
        topic.send(rows(10))
        assert reader.reaches(10) == 10
    assert topic.name in reader.logged("kafka_error", "message")[0]


@pytest.mark.parametrize("start", ["earliest", "latest"])
def test_added_partitions_are_read_from_their_start(topic, reader, start):
    with reader.reading({"auto.offset.reset": start}):
        reader.until(lambda: reader.logged("kafka_reading", "partitions"))
        topic.send(rows(10))
        reader.reaches(10)
        topic.grow_to(3)
        topic.send(rows(20), partition=2)
        assert reader.reaches(20, partition=2) == 30
    topic.grow_to(4)
    topic.send(rows(30), partition=3)
    with reader.reading({"auto.offset.reset": start}):
        assert reader.reaches(30, partition=3) == 60
        assert reader.troubles() == {}


# Messages


def test_frames_are_read_and_tombstones_ignored(topic, reader):
    one, two, three = (json.dumps(row).encode() for row in rows(3))
    by_id, by_guid = b"\0\0\0\0{", b"\1" + bytes(range(16))
    topic.send([by_id + one, None, by_guid + two, three, by_id + b"\x04t1\xff", None])
    with reader.reading():
        assert reader.reaches(6) == 4
        assert reader.rows().scored == 3
        (reject,) = reader.service.ask(DurableMonitor.rejects).result()
    assert (reject.place, "Avro" in reject.reason) == (f"{topic.name} [0] offset 4", True)


def test_bad_messages_are_set_aside_and_the_group_is_told(broker, tmp_path):
    scores, labels, config = broker.topic(), broker.topic(), tmp_path / "monitor.toml"
    scores.send(predictions(3))
    config.write_text(f'[kafka-setting]\ngroup.id = "{scores.name}"\nauto.offset.reset = "latest"')
    flags = ["--kafka", broker.plain, *topic_flags(scores, labels), "--config", config]
    with live(tmp_path / "state", *flags) as service:
        service.until(lambda: service.logged("kafka_reading"))
        odd = {"id": "odd", "score": 0.5, "time": "2999-01-01"}
        scores.send([odd, b"\xff", b"", *predictions(4, first=3)])
        labels.send([{"id": "p4", "label": 1, "label_time": START + 600}, b"[]"], 1)
        service.until(lambda: read(service) == 9)
        counts = service.report()["rows"]
        rejected = service.request("GET", "/v1/rejected")[1].decode()
        assert service.stop() == 0
    assert [counts[n] for n in ("invalid", "labels_invalid", "scored", "pending")] == [3, 1, 1, 3]
    assert f"{scores.name} [0] offset 4" in rejected
    with closing(broker.kafka.Consumer(broker.settings | {"group.id": scores.name})) as group:
        place = broker.kafka.TopicPartition(scores.name, 0)
        assert group.committed([place], timeout=30)[0].offset == 10


# Settings


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("auto.offset.reset", "LATEST", 5),
        ("topic.auto.offset.reset", " Largest", 5),
        ("isolation.level", " Read_Uncommitted", 18),
        ("group.id", "", 15),
    ],
)
def test_a_setting_counts_in_every_spelling_that_the_client_takes(
    topic, reader, name, value, expected
):
    topic.send(rows(10))
    topic.begin(rows(3)).abort_transaction()
    with reader.reading({name: value}):
        assert reader.reaches(14) == expected - 5
        topic.send(rows(5))
        assert reader.reaches(19) == expected


@pytest.mark.parametrize(
    "name", ["auto.offset.reset", "topic.auto.offset.reset", "isolation.level"]
)
@pytest.mark.parametrize("value", ["newest", ""])
def test_a_value_that_the_client_does_not_know_is_refused(broker, name, value):
    topics = Topics({"scores": "predictions"}, {"bootstrap.servers": broker.plain, name: value})
    with pytest.raises(InputError, match="Kafka settings are refused"):
        KafkaSource(topics, EventLog())


def test_a_refused_setting_shows_no_secret(broker, tmp_path):
    flags = ["--kafka", broker.plain, "--labels-topic=labels"]
    flags += [f"--kafka-setting={name}={PASSWORD}" for name in ("sasl.password", "acks")]
    said = refusal("monitor", "--state", tmp_path, "--port=0", *flags)
    assert "Kafka settings are refused" in said
    assert PASSWORD not in said


def test_the_variables_that_kubernetes_sets_are_no_settings(monkeypatch):
    links = "SERVICE_HOST SERVICE_PORT SERVICE_PORT_TLS PORT PORT_9092_TCP PORT_9092_TCP_ADDR"
    for name in [*links.split(), "BOOTSTRAP_SERVICE_HOST", "SASL_KERBEROS_SERVICE_NAME"]:
        monkeypatch.setenv(f"STREAMEVAL_KAFKA_{name}", "x")
    settings = Kafka(kafka="127.0.0.1:1", labels_topic=["labels"]).topics().settings
    assert settings == {"bootstrap.servers": "127.0.0.1:1", "sasl.kerberos.service.name": "x"}


# SASL over TLS


def test_sasl_over_tls_needs_only_the_right_to_read_and_shows_no_secret(broker, topic, tmp_path):
    topic.allow_reading()
    topic.send(rows(10))
    settings = sasl_over_tls(broker) | {"debug": "conf,security"}
    environment = os.environ | {"STREAMEVAL_KAFKA_SASL_PASSWORD": settings.pop("sasl.password")}
    flags = [f"--kafka-setting={name}={value}" for name, value in settings.items()]
    with live(tmp_path, "--predictions-topic", topic.name, *flags, env=environment) as service:
        service.until(lambda: read(service) == 10)
        topic.send(rows(5))
        service.until(lambda: read(service) == 15)
        shown = [service.request("GET", path)[1] for path in ("/", "/metrics", "/v1/rejected")]
        assert service.stop() == 0
    assert "authorization" not in str(service.logged("kafka_error"))
    assert service.logged("kafka_client")
    stored = [file.read_bytes() for file in tmp_path.iterdir()]
    assert PASSWORD not in f"{service.events} {service.errors} {shown} {stored}"


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        ("password", "Authentication failed"),
        ("certificate", "certificate verify failed"),
        ("right", "Topic authorization failed"),
    ],
)
def test_the_log_says_why_the_broker_cannot_be_read(
    broker, topic, reader, tmp_path, mistake, reason
):
    topic.send(rows(10))
    settings = sasl_over_tls(broker)
    if mistake == "password":
        settings["sasl.password"] = "mistyped"
    if mistake == "certificate":
        settings["ssl.ca.location"] = str(make_certificate(tmp_path)[1])
    if mistake != "right":
        topic.allow_reading()
    with reader.reading(settings):
        reader.until(lambda: reason in str(reader.logged("kafka_error", "message")))
        assert reader.rows().read == 0
        assert reader.troubles().keys() == {"kafka_errors"}


def test_a_group_that_may_not_be_told_holds_up_neither_rows_nor_a_stop(broker, topic, reader):
    topic.allow_reading()
    topic.send(rows(10))
    with reader.reading(sasl_over_tls(broker) | {"group.id": "forbidden"}):
        assert reader.reaches(10) == 10
        reader.until(lambda: "Group authorization" in str(reader.logged("kafka_error", "message")))
