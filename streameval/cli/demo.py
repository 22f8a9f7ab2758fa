"""`streameval demo`: the whole job, on a simulated stream in which something goes wrong."""

import shutil
import textwrap
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import click
import numpy as np

from streameval.cli.messages import say
from streameval.cli.options import command, option
from streameval.cli.output import InSegments, MistakesFile, OfIncident, Outputs
from streameval.errors import InputError
from streameval.metrics.cost import Cost
from streameval.report.sentences import Note, note
from streameval.simulate import Stream, transactions
from streameval.simulate.columns import Columns

if TYPE_CHECKING:
    from streameval.monitoring.monitor import Monitor
    from streameval.service.service import Service

LABEL_DAYS = 21
COST = Cost(fp=5, fn="amount")

_LIVE_SPEED = 1.8 * 86_400  # so that the alarm comes after about half a minute


@command
def demo(
    html: Annotated[Path, option(None, "FILE", "The page. Default: streameval-demo.html.")] = Path(
        "streameval-demo.html"
    ),
    json: Annotated[bool, option(None, None, "Print JSON in place of tables.")] = False,
    details: Annotated[bool, option(None, None, "Print every table.")] = False,
    mistakes: MistakesFile = None,
    incident: OfIncident = None,
    where: InSegments = None,
    live: Annotated[bool, option(None, None, "Watch it happen, on a live page.")] = False,
    port: Annotated[
        int, option(None, "N", "For --live. 0 takes a free one.", type=click.IntRange(0, 65_535))
    ] = 0,
) -> None:
    """See it work: monitor a simulated fraud model as a new kind of fraud appears."""
    from streameval.monitoring.control import MonitorControl
    from streameval.monitoring.reporting.context import Context

    if live:
        if json or mistakes:
            raise InputError("--live has no --json or --mistakes; see /v1/report and /v1/mistakes")
        _live(port)
        return
    outputs = Outputs(
        html=html, json=json, details=details, mistakes=mistakes, incident=incident, where=where
    )
    outputs.check()
    stream, monitor = demo_stream(), demo_monitor()
    _tell(_story(stream))
    for day in stream.replay("1d"):
        day.feed(monitor, dimension="channel")
    report = MonitorControl(monitor).report(None, Context(first_notes=[_truth(stream)]))
    outputs.write(report, monitor, ["streameval", "demo"])
    _tell("Open that page for the charts. For a log of your own: streameval evaluate FILE")


def demo_stream() -> Stream:
    return transactions(
        days=84, per_day=3_000, fraud_rate=0.02, scenario="takeover", change_day=49, strength=0.6,
        label_days=LABEL_DAYS, seed=1,
    )  # fmt: skip


def demo_monitor(**changes: Any) -> "Monitor":
    from streameval.monitoring.monitor import Monitor

    return Monitor(
        every="7d", window="7d", cost=COST, silence="negative",
        maturity=f"{LABEL_DAYS}d", **changes,
    )  # fmt: skip


def _live(port: int) -> None:
    """Run the real service on a folder of its own, and feed it at the pace of a story."""
    from streameval.readers.fields import Fields, Spelling
    from streameval.service import server
    from streameval.service.access import Access
    from streameval.service.ingest import RecordReader
    from streameval.service.log import EventLog
    from streameval.service.settings import ServiceSettings

    server.need_extra("serve", "the live demo")
    stream = demo_stream()
    named = Fields(score=("score", "challenger"), segment=("channel",))
    with TemporaryDirectory(prefix="streameval-demo-") as folder:
        settings = ServiceSettings(
            folder=Path(folder),
            monitor=demo_monitor(retention="120d", max_bins=2**14),
            reader=RecordReader(named, Spelling(), "negative"),
            log=EventLog(write=_tell_alarm),
            notes=(note("simulated"),),
        )
        with server.serving(settings, Access(), port) as (service, address):
            _tell(_story(stream))
            say("")
            say(f"Open {address}/ and watch: a day passes in under a second. Ctrl+C stops it.")
            say("")
            _play(stream, service)
            server.wait(service)


def _play(stream: Stream, service: "Service") -> None:
    """Feed the stream to the service, half a day at a time, and tell how far it has come."""
    from streameval.service.ingest import KINDS, Delivery

    for piece in stream.replay("12h", speed=_LIVE_SPEED):
        if service.stopping.is_set():
            return
        tables = zip(KINDS, (piece.predictions, piece.labels), strict=True)
        batches = [service.settings.reader.batch(kind, _records(table)) for kind, table in tables]
        service.deliver(Delivery([batch for batch in batches if len(batch.raw)]))
        if piece.changes:
            _tell(f"Day {(piece.start - stream.start).days}: the new fraud begins.")
        elif (piece.end - stream.start) % timedelta(days=10) == timedelta(0):
            _tell(f"Day {(piece.end - stream.start).days}")
    _tell("The stream has ended, and the page stays until Ctrl+C.")
    _tell("For a model of your own: streameval monitor --state DIR")


def _records(columns: Columns) -> list[dict[str, str]]:
    texts = (map(str, column.tolist()) for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*texts, strict=True)]


def _tell_alarm(event: dict[str, Any]) -> None:
    """Tell of the alarm that opens an incident, and of none that joins it."""
    if event["event"] == "alarm" and event["incident"] == event["id"]:
        _tell(f"ALARM on {event['time'][:10]}: {event['message']}")


def _story(stream: Stream) -> str:
    return (
        f"Replaying {len(stream):,} simulated card payments, in which a new kind of fraud appears. "
        f"Missed fraud is reported up to {LABEL_DAYS} days later."
    )


def _truth(stream: Stream) -> Note:
    """Return a note on what only a simulation can know, to hold the report against."""
    from streameval.evaluation.evaluator import Evaluator

    time, truth = stream.predictions["time"], Evaluator()
    week = time > time.max() - np.timedelta64(7, "D")
    truth.update_many(stream.truth[week], stream.predictions["score"][week])
    return note("simulated_truth", onset=stream.changes[0].time, roc_auc=truth.roc_auc)


def _tell(text: str) -> None:
    for line in textwrap.wrap(text, min(100, shutil.get_terminal_size().columns)):
        say(line)
