"""`streameval demo`: the whole job, on a simulated stream in which something goes wrong."""

import shutil
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streameval.cli.messages import say
from streameval.cli.output import Outputs
from streameval.metrics.cost import Cost
from streameval.simulate import Stream, transactions

if TYPE_CHECKING:
    from streameval.monitoring.monitor import Monitor
    from streameval.monitoring.report import Report

LABEL_DAYS = 14
COST = Cost(fp=5, fn="amount")


def demo(
    html: Annotated[Path, Option(metavar="FILE", help="Where to write the page.")] = Path(
        "streameval-demo.html"
    ),
    json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
) -> None:
    """See it work: monitor a simulated fraud model as a new kind of fraud appears."""
    outputs = Outputs(html=html, json=json)
    outputs.check()
    stream, monitor = demo_stream(), demo_monitor()
    _tell(_story(stream))
    for day in stream.replay("1d"):
        day.feed(monitor)
    report = monitor.report()
    outputs.write(replace(report, notes=(_truth(stream, report), *report.notes)))
    _tell("Open that page for the charts. For a log of your own: streameval evaluate FILE")


def demo_stream() -> Stream:
    return transactions(
        days=60, per_day=4_000, fraud_rate=0.02, scenario="new-pattern", change_day=36,
        strength=0.45, label_days=LABEL_DAYS,
    )  # fmt: skip


def demo_monitor() -> "Monitor":
    from streameval.monitoring.monitor import Monitor

    return Monitor(
        every="3d", window="7d", trace="auto", cost=COST, silence="negative",
        maturity=f"{LABEL_DAYS}d",
    )  # fmt: skip


def _story(stream: Stream) -> str:
    return (
        f"Replaying {len(stream):,} simulated card payments, scored by a model and a challenger. "
        f"Alerts are confirmed in hours, and missed fraud is reported up to {LABEL_DAYS} days "
        "later. A false alert costs 5, and a missed fraud its amount. "
        f"On {stream.changes[0].time:%Y-%m-%d} a new kind of fraud appears."
    )


def _truth(stream: Stream, report: "Report") -> str:
    """What only a simulation can know, to hold the report against."""
    from streameval.evaluation.evaluator import Evaluator

    assert report.window
    week, truth = slice(-report.window.n, None), Evaluator()
    truth.update_many(stream.truth[week], stream.predictions["score"][week])
    return (
        f"The data is simulated, so the truth is known: a new kind of fraud began on "
        f"{stream.changes[0].time:%Y-%m-%d}. The last 7 days read ROC-AUC "
        f"{report.window.roc_auc:.3f}, and will read {truth.roc_auc:.3f} once their labels are in."
    )


def _tell(text: str) -> None:
    for line in textwrap.wrap(text, min(100, shutil.get_terminal_size().columns)):
        say(line)
