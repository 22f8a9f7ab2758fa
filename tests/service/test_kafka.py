"""Against librdkafka's mock cluster, or the brokers that STREAMEVAL_TEST_KAFKA names."""

import json
import os
import socket
import uuid

import pytest

from simulations.live import json_lines
from streameval.cli.monitor import Kafka
from streameval.service.backlog import Backlog, merge
from streameval.service.ingest import Message
from streameval.simulate import transactions
from tests.needs import need_module
from tests.service.rigs import START, assert_alike, live, predictions, refusal

HOUR = 3_600_000_000
PASSWORD = "a-password-for-these-tests"


class Cluster:
    def __init__(self):
        real, self.kafka = os.environ.get("STREAMEVAL_TEST_KAFKA"), need_module("confluent_kafka")
        settings = {"bootstrap.servers": real} if real else {"test.mock.num.brokers": 3}
        self.producer = self.kafka.Producer(settings | {"enable.idempotence": True})
        brokers = self.producer.list_topics(timeout=30).brokers.values()
        self.servers = real or ",".join(f"{broker.host}:{broker.port}" for broker in brokers)
        self.topics = {kind: f"streameval-{uuid.uuid4()}" for kind in ("predictions", "labels")}
        if real:
            admin = need_module("confluent_kafka.admin")
            client = admin.AdminClient(settings)
            made = client.create_topics([admin.NewTopic(t, 4) for t in self.topics.values()])
            for future in made.values():
                future.result(60)
        for topic in self.topics.values():
            self.producer.list_topics(topic, timeout=30)  # the mock makes four partitions
        self.flags = ["--kafka", self.servers]
        self.flags += [f"--{kind}-topic={topic}" for kind, topic in self.topics.items()]

    def send(self, kind, values, partition):
        for value in values:
            data = json.dumps(value) if isinstance(value, dict) else value
            self.producer.produce(self.topics[kind], data, partition=partition)
        assert self.producer.flush(60) == 0


def read(service):
    rows = service.report()["rows"]
    return rows["read"] + rows["labels_read"]


def test_uneven_partitions_and_kills_give_the_report_of_one_ordered_log(tmp_path, rig):
    cluster = Cluster()
    stream = transactions(
        30, 1_500, fraud_rate=0.05, scenario="sudden-decay", strength=1, change_day=20, label_days=2
    )
    rows, labels = json_lines(stream.predictions), json_lines(stream.labels)
    # One partition has the last third alone, and the retention is far shorter than its lead.
    third = len(rows) * 2 // 3
    for partition, share in enumerate([rows[third:], rows[:third:2], rows[1:third:2]]):
        cluster.send("predictions", share, partition)
    cluster.send("labels", labels[::2], 0)
    cluster.send("labels", labels[1::2], 3)
    options = {"silence": "negative", "retention": "3d", "window": "1d", "every": "2d"}
    flags = [*cluster.flags, *(f"--{name}={value}" for name, value in options.items())]
    for enough in (5_000, 25_000, len(rows) + len(labels)):
        with live(tmp_path / "kafka", *flags, "--checkpoint-every", 20_000) as service:
            service.until(lambda service=service, enough=enough: read(service) >= enough)
            report = service.report()

    ordered = rig(**options)
    for piece in stream.replay("12h"):
        ordered.post("predictions", b"\n".join(json_lines(piece.predictions)))
        ordered.post("labels", b"\n".join(json_lines(piece.labels)))
    assert report["rows"]["late"] == report["rows"]["too_late"] == report["rows"]["repeated"] == 0
    assert report["alarms"]
    for part in ("rows", "overall", "window", "periods", "alarms"):
        assert_alike(report[part], ordered.report()[part])


def test_bad_messages_secrets_and_the_users_settings(tmp_path):
    cluster, config = Cluster(), tmp_path / "monitor.toml"
    cluster.send("predictions", predictions(3), 0)
    config.write_text(
        f'[kafka-setting]\nsasl.password = "{PASSWORD}"\ngroup.id = "{cluster.topics["labels"]}"\n'
        'auto.offset.reset = "latest"\ndebug = "conf"\n'
    )
    with live(tmp_path / "state", *cluster.flags, "--config", config) as service:
        service.until(lambda: service.logged("kafka_reading"))
        odd = {"id": "odd", "score": 0.5, "time": "2999-01-01"}
        cluster.send("predictions", [odd, b"\xff", b"", *predictions(4, first=3)], 0)
        cluster.send("labels", [{"id": "p4", "label": 1, "label_time": START + 600}, b"[]"], 1)
        service.until(lambda: read(service) == 9)
        rows = service.report()["rows"]
        shown = [service.request("GET", path)[1] for path in ("/", "/metrics", "/v1/rejected")]
        assert service.stop() == 0
    assert [rows[n] for n in ("invalid", "labels_invalid", "scored", "pending")] == [3, 1, 1, 3]
    assert f"{cluster.topics['predictions']} [0] offset 4" in shown[2].decode()
    assert service.logged("kafka_client")
    stored = [file.read_bytes() for file in (tmp_path / "state").iterdir()]
    assert PASSWORD not in f"{service.events} {service.errors} {shown} {stored}"

    settings = {"bootstrap.servers": cluster.servers, "group.id": cluster.topics["labels"]}
    group = cluster.kafka.Consumer(settings)
    place = cluster.kafka.TopicPartition(cluster.topics["predictions"], 0)
    assert group.committed([place], timeout=30)[0].offset == 10
    group.close()

    mistaken = f"--kafka-setting=sasl.password={PASSWORD}", f"--kafka-setting=acks={PASSWORD}"
    said = refusal("monitor", "--state", tmp_path / "other", "--port=0", *cluster.flags, *mistaken)
    assert "Kafka settings are refused" in said
    assert PASSWORD not in said


def test_messages_that_kafka_deleted_unread_are_counted(tmp_path):
    if os.environ.get("STREAMEVAL_TEST_KAFKA"):
        pytest.skip("this relies on the mock cluster, which keeps 5 MiB of a partition")
    cluster = Cluster()
    cluster.send("predictions", predictions(5), 0)
    with live(tmp_path, *cluster.flags) as service:
        service.until(lambda: read(service) == 5)
    cluster.send("predictions", [r | {"pad": "x" * 100_000} for r in predictions(80, first=5)], 0)
    with live(tmp_path, *cluster.flags) as service:
        missed = service.until(lambda: service.logged("kafka_gap"))[0]["missed"]
        service.until(lambda: read(service) == 85 - missed)
        assert f"missed_messages_total {missed}.0".encode() in service.request("GET", "/metrics")[1]
    assert missed > 0


def test_http_goes_on_while_the_brokers_are_down(tmp_path):
    need_module("confluent_kafka")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and never listening
        brokers = f"127.0.0.1:{closed.getsockname()[1]}"
        with live(tmp_path, "--kafka", brokers, "--predictions-topic", "scores") as service:
            service.until(lambda: service.logged("kafka_error"))
            assert service.post("predictions", json.dumps(predictions(3))) == {"rows": 3}
            assert service.stop() == 0
    assert len(service.events) < 20


def test_the_variables_that_kubernetes_sets_are_no_settings(monkeypatch):
    links = "SERVICE_HOST SERVICE_PORT SERVICE_PORT_TLS PORT PORT_9092_TCP PORT_9092_TCP_ADDR"
    for name in [*links.split(), "BOOTSTRAP_SERVICE_HOST", "SASL_KERBEROS_SERVICE_NAME"]:
        monkeypatch.setenv(f"STREAMEVAL_KAFKA_{name}", "x")
    settings = Kafka(kafka="127.0.0.1:1", labels_topic=["labels"]).topics().settings
    assert settings == {"bootstrap.servers": "127.0.0.1:1", "sasl.kerberos.service.name": "x"}


def lane(hours, drained):
    message = Message("predictions", "", b"", {})
    held = [(h * HOUR, offset, message._replace(place=h)) for offset, h in enumerate(hours)]
    made = Backlog(is_drained=drained)
    made.held.extend(held)
    return made


def merged(*lanes):
    return [m.place for m in merge([(("t", n), it) for n, it in enumerate(lanes)], 99)[0]]


def test_a_partition_that_lags_is_waited_for():
    assert merged(lane([1, 5, 9], True), lane([], False)) == []
    assert merged(lane([1, 5, 9], True), lane([2, 6, 7], False)) == [1, 2, 5, 6]
    assert merged(lane([1, 5, 9], True), lane([2, 6, 7], True)) == [1, 2, 5, 6, 7, 9]


def test_an_absurd_time_does_not_hold_up_its_partition():
    assert merged(lane([1, 10**6, 3, 5], True), lane([2, 4], True)) == [1, 2, 10**6, 3, 4, 5]
