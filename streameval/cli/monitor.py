"""`streameval monitor`: the live service."""

import os
import re
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from streameval.cli.config import Config
from streameval.cli.help import Command
from streameval.cli.messages import say
from streameval.cli.options import Text, Texts, command, notify_urls, option
from streameval.errors import InputError
from streameval.evaluation.times import duration_text
from streameval.settings.table import SERVICE_RETENTION, STORED_BINS, ServiceOptions

if TYPE_CHECKING:
    from streameval.service.ingest import Kind
    from streameval.service.kafka import Topics

PORT = 8750

_OWN_HELP = {
    "max_bins": f"Distinct scores kept exactly. Default: {STORED_BINS}.",
    "retention": f"How long a row can still change. Default: {duration_text(SERVICE_RETENTION)}, "
    "or twice the maturity if longer.",
}
_KAFKA_VARIABLES = "STREAMEVAL_KAFKA_"
# What Kubernetes sets in every pod for a service whose name begins with streameval-kafka.
_SERVICE_LINK = re.compile(r"_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$")

_service = partial(option, "Service")
_kafka = partial(option, "Kafka")


@dataclass(frozen=True, kw_only=True)
class Serving:
    """The flags of the service itself."""

    state: Annotated[Path, _service("DIR", "The folder that holds everything.")]
    host: Annotated[
        str, _service("ADDRESS", "Default: 127.0.0.1. One that is not loopback needs a token.")
    ] = "127.0.0.1"
    port: Annotated[int, _service("N", f"Default: {PORT}. 0 takes a free one.")] = PORT
    token_file: Annotated[
        Path | None, _service("FILE", "Holds the bearer token. Or set STREAMEVAL_TOKEN.")
    ] = None
    max_body: Annotated[int, _service("BYTES", "Of a request. Default: 8388608.")] = 8 * 2**20
    max_queue: Annotated[int, _service("N", "Posts that may wait at once. Default: 32.")] = 32
    max_ahead: Annotated[
        str, _service("DURATION", "How far a time may be in the future. Default: 10m.")
    ] = "10m"
    max_gap: Annotated[Text, _service("DURATION", "The longest true pause. Default: found.")] = None
    checkpoint_every: Annotated[
        int, _service("N", "About the most rows that a restart replays. Default: 200000.")
    ] = 200_000

    def check(self) -> None:
        if not 0 <= self.port < 2**16:
            raise InputError(f"--port {self.port} is not from 0 to 65535")
        if min(self.max_body, self.max_queue, self.checkpoint_every) < 1:
            raise InputError("--max-body, --max-queue and --checkpoint-every must be at least 1")

    def token(self) -> str | None:
        if self.token_file:
            return self.token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
        return os.environ.get("STREAMEVAL_TOKEN")


@dataclass(frozen=True, kw_only=True)
class Kafka:
    """The flags for reading from Kafka."""

    kafka: Annotated[Text, _kafka("HOST:PORT", "The brokers, with commas between.")] = None
    predictions_topic: Annotated[Texts, _kafka("TOPIC", "A topic of predictions. Repeats.")] = None
    labels_topic: Annotated[Texts, _kafka("TOPIC", "A topic of labels. Repeats.")] = None
    kafka_setting: Annotated[
        Texts,
        _kafka("KEY=VALUE", "For the client. Repeats. Or set STREAMEVAL_KAFKA_SASL_PASSWORD, say."),
    ] = None

    def topics(self) -> "Topics | None":
        from streameval.service.kafka import Topics

        kinds: dict[str, Kind] = dict.fromkeys(self.predictions_topic or (), "predictions")
        for topic in self.labels_topic or ():
            if kinds.setdefault(topic, "labels") != "labels":
                raise InputError("one topic cannot hold both the predictions and the labels")
        if not (kinds or self.kafka or self.kafka_setting):
            return None
        settings = self._settings()
        if not (kinds and settings.get("bootstrap.servers")):
            raise InputError("Kafka needs --kafka, and --predictions-topic or --labels-topic")
        return Topics(kinds, settings)

    def _settings(self) -> dict[str, str]:
        settings = {
            name.removeprefix(_KAFKA_VARIABLES).lower().replace("_", "."): value
            for name, value in os.environ.items()
            if name.startswith(_KAFKA_VARIABLES) and not _SERVICE_LINK.search(name)
        }
        for number, setting in enumerate(self.kafka_setting or (), 1):
            name, equals, value = setting.partition("=")
            if not equals:  # it may be a password, so it is not shown
                raise InputError(f"--kafka-setting number {number} must be KEY=VALUE")
            settings[name.strip()] = value
        return settings | ({"bootstrap.servers": self.kafka} if self.kafka else {})


class _WithSecrets(Command):
    """A command of options alone, which does not show a stray word, as it may be a secret."""

    allow_extra_args = True

    def invoke(self, ctx: Any) -> Any:
        if ctx.args:
            raise InputError(
                "a value has no option before it, and is not shown as it may be a secret; "
                "give each its own, as in --notify A --notify B"
            )
        return super().invoke(ctx)


@partial(command, kind=_WithSecrets)
def monitor(
    serving: Serving,
    kafka: Kafka,
    options: Annotated[ServiceOptions, _OWN_HELP],
    config: Config = None,
) -> None:
    """Monitor a live model: rows in by HTTP, a pipe or Kafka; a page, JSON and Prometheus out.

    Fields are read under their own names (id, score, time, label, ...) unless named here.

    Without --every, periods are chosen for you. Once it runs, post a prediction:

    curl 127.0.0.1:8750/v1/predictions -d '{"id": "t1", "score": 0.91}'
    """
    from streameval.notify import Receivers
    from streameval.service import server
    from streameval.service.access import Access
    from streameval.service.log import EventLog
    from streameval.service.settings import ServiceSettings
    from streameval.service.start import monitor_and_reader
    from streameval.service.store import peek_at_facts
    from streameval.store.guard import Limits

    server.need_extra("serve", "the live service")
    serving.check()
    access, topics = Access(serving.host, serving.token()), kafka.topics()
    if topics:
        server.need_extra("kafka", "reading from Kafka")
    receivers = Receivers(notify_urls(options))
    urls = [receiver.url for receiver in receivers]
    empty, reader = monitor_and_reader(options, peek_at_facts(serving.state))
    settings = ServiceSettings(
        folder=serving.state,
        monitor=empty,
        reader=reader,
        max_body=serving.max_body,
        max_queue=serving.max_queue,
        limits=Limits.parse(serving.max_ahead, serving.max_gap),
        checkpoint_every=serving.checkpoint_every,
        log=EventLog([access.token, *urls, *(topics.secrets if topics else ())]),
        receivers=receivers,
    )
    pipe = sys.stdin is not None and not sys.stdin.isatty()
    running = server.serving(settings, access, serving.port, topics=topics, pipe=pipe)
    with running as (service, address):
        say(f"The live page is at {address}/ and the state in {serving.state}. Ctrl+C stops it.")
        server.wait(service)
