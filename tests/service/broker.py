"""A real Apache Kafka for the tests: one KRaft node on 127.0.0.1, from .ci/fetch-kafka's jars."""

import json
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

from tests.needs import lacking, need_module, need_program

JARS = Path(__file__).parents[2] / "build" / "kafka"
USER, PASSWORD = "monitor", "a-password-for-these-tests"

_PATIENCE = 120  # seconds
_JAVA_OPTIONS = [
    "-Xmx256m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]
# This runs a command, and kills it when standard input closes: so even if pytest is killed.
_WHILE_INPUT_IS_OPEN = 'exec 3<&0; (read -r line <&3; kill -s KILL -- -$$) & exec "$@"'
_PROPERTIES = """
process.roles=broker,controller
node.id=1
log.dirs={folder}/logs
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{plain},SASL_SSL://{secure},CONTROLLER://{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT

ssl.keystore.type=PEM
ssl.keystore.location={folder}/keystore.pem
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS

offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=2000000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
"""


class Broker:
    """A node with two addresses.

    Anybody may do anything at `plain`. At `secure`, which is SASL over TLS with `certificate`,
    USER may do only what a test has allowed.
    """

    def __init__(self, folder):
        self.kafka = need_module("confluent_kafka")
        self.admin_module = need_module("confluent_kafka.admin")
        if not any(JARS.glob("kafka_*.jar")):
            lacking("Kafka's jars are missing: `bash .ci/fetch-kafka` fetches them")
        self._java = [need_program("java"), *_JAVA_OPTIONS, "-cp", JARS / "*"]
        self.folder, self._properties = folder, folder / "server.properties"
        self.plain, self.secure, controller = _free_addresses(3)
        self.settings = {"bootstrap.servers": self.plain, "log_level": 0}

        key, self.certificate = make_certificate(folder)
        (folder / "keystore.pem").write_text(key.read_text() + self.certificate.read_text())
        self._properties.write_text(
            _PROPERTIES.format(
                folder=folder, plain=self.plain, secure=self.secure, controller=controller
            )
        )
        _run(
            *self._java, "kafka.tools.StorageTool", "format", "--config", self._properties,
            "--cluster-id", "streameval-test-broker",
            "--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]",
        )  # fmt: skip

    def start(self):
        """Start the node, and wait until it leads every partition that it has."""
        output = self.folder / "output.txt"
        command = [*self._java, "kafka.Kafka", self._properties]
        with output.open("a") as file:
            self._process = subprocess.Popen(
                ["sh", "-c", _WHILE_INPUT_IS_OPEN, "sh", *command],
                stdin=subprocess.PIPE, stdout=file, stderr=file, start_new_session=True,
            )  # fmt: skip
        self.admin = self.admin_module.AdminClient(
            self.settings | {"reconnect.backoff.max.ms": 200}
        )

        def is_ready():
            assert self._process.poll() is None, output.read_text()
            topics = self.admin.list_topics(timeout=1).topics.values()
            return all(part.leader == 1 for topic in topics for part in topic.partitions.values())

        self.until(is_ready)

    def kill(self):
        self._process.stdin.close()
        self._process.wait(_PATIENCE)

    def stop(self):
        """Shut the node down in good order."""
        self._process.terminate()
        self._process.wait(_PATIENCE)
        self._process.stdin.close()

    def until(self, condition):
        """Wait for a condition, which may raise Kafka's errors until it holds."""
        deadline, error = time.monotonic() + _PATIENCE, None
        while time.monotonic() < deadline:
            try:
                if condition():
                    return
            except self.kafka.KafkaException as raised:
                error = raised
            time.sleep(0.05)
        raise TimeoutError(f"waited in vain for the broker: {error}")

    def topic(self, partitions=2):
        """Return a new topic with a name of its own."""
        topic = Topic(self)
        topic.create(partitions)
        return topic


class Topic:
    """A topic, and what producers and administrators do to it. Each change is waited for."""

    def __init__(self, broker):
        self.name = f"topic-{uuid.uuid4()}"
        self._broker, self._kafka, self._types = broker, broker.kafka, broker.admin_module

    def create(self, partitions=2):
        _finish(self._broker.admin.create_topics([self._types.NewTopic(self.name, partitions)]))
        self._wait_for(partitions)

    def delete(self):
        _finish(self._broker.admin.delete_topics([self.name]))
        self._broker.until(lambda: not self.exists())

    def exists(self):
        return self.name in self._broker.admin.list_topics(timeout=_PATIENCE).topics

    def grow_to(self, partitions):
        change = self._types.NewPartitions(self.name, partitions)
        _finish(self._broker.admin.create_partitions([change]))
        self._wait_for(partitions)

    def delete_before(self, offset):
        """Delete the first records of partition 0, as retention does."""
        place = self._kafka.TopicPartition(self.name, 0, offset)
        _finish(self._broker.admin.delete_records([place]))

    def allow_reading(self):
        """Give USER the right to read this topic, and no other right."""
        types = self._types
        rule = types.AclBinding(
            types.ResourceType.TOPIC, self.name, types.ResourcePatternType.LITERAL,
            f"User:{USER}", "*", types.AclOperation.READ, types.AclPermissionType.ALLOW,
        )  # fmt: skip
        _finish(self._broker.admin.create_acls([rule]))

    def send(self, values, partition=0, producer=None):
        """Send bytes as they are, dicts as JSON, and None as a tombstone."""
        if producer is None:
            producer = self._kafka.Producer(self._broker.settings | {"acks": "all"})
        errors = []
        producer.list_topics(self.name, timeout=_PATIENCE)
        for value in values:
            data = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(
                self.name, data, partition=partition, on_delivery=lambda e, _: errors.append(e)
            )
        assert producer.flush(_PATIENCE) == 0
        assert not any(errors)

    def begin(self, values, partition=0):
        """Send values in a transaction, and return the producer that can commit or abort it."""
        settings = self._broker.settings | {"transactional.id": str(uuid.uuid4())}
        producer = self._kafka.Producer(settings)
        producer.list_topics(self.name, timeout=_PATIENCE)
        producer.init_transactions(_PATIENCE)
        producer.begin_transaction()
        self.send(values, partition, producer)
        return producer

    @property
    def log_file(self):
        """The file in which the broker keeps partition 0."""
        return self._broker.folder / "logs" / f"{self.name}-0" / f"{0:020}.log"

    def _wait_for(self, partitions):
        places = [self._kafka.TopicPartition(self.name, number) for number in range(partitions)]
        asked = dict.fromkeys(places, self._types.OffsetSpec.latest())
        self._broker.until(
            lambda: self.exists() and _finish(self._broker.admin.list_offsets(asked))
        )


def make_certificate(folder):
    """Return the files of a new key and its self-signed certificate for 127.0.0.1."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    _run(
        need_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2",
        "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1",
        "-keyout", key, "-out", certificate,
    )  # fmt: skip
    return key, certificate


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE)
    assert done.returncode == 0, done.stdout + done.stderr


def _finish(futures):
    return [future.result(_PATIENCE) for future in futures.values()]


def _free_addresses(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in held]
