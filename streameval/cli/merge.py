"""`streameval merge`: one report from states that were saved apart."""

from dataclasses import replace
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streameval.cli.groups import with_groups
from streameval.cli.output import Outputs
from streameval.errors import InputError, Message
from streameval.evaluation.evaluator import Evaluator, settings_of
from streameval.readers.fields import Spelling
from streameval.settings.table import ReportOptions

if TYPE_CHECKING:
    from streameval.monitoring.report import Report

_USE_STATE = "To join labels to the predictions of earlier runs, use evaluate --state"


@with_groups
def merge(
    states: Annotated[
        list[Path],
        typer.Argument(metavar="STATE", help="Files from --save, or from save() in Python."),
    ],
    outputs: Outputs,
    options: ReportOptions,
    settle: Annotated[
        bool, typer.Option("--settle", help="Stop waiting for labels, so that states can merge.")
    ] = False,
) -> None:
    """Merge saved states into one report, with the alarms of all their rows.

    A single state is reported as it is.
    """
    from streameval.loading import load
    from streameval.monitoring.control import MonitorControl
    from streameval.monitoring.ledger import StillWaiting
    from streameval.monitoring.monitor import Monitor
    from streameval.run.times import with_times_read

    if len(set(map(realpath, states))) < len(states):
        raise InputError("a state is named twice, which would count its rows twice")
    outputs.check()
    replace(outputs, save=None).check(*states)  # --save may update a running total in place
    whole: Any = None
    for path in states:
        part = load(path)
        if not isinstance(part, Evaluator | Monitor):
            raise InputError(f"{path} holds a saved {type(part).__name__}, which has no report")
        if settle and isinstance(part, Monitor):
            MonitorControl(part).settle()
        if whole is None:
            whole = part
            continue
        if type(part) is not type(whole):
            raise InputError(
                f"{path} holds a saved {type(part).__name__}, "
                f"which cannot merge with the {type(whole).__name__} in {states[0]}"
            )
        try:
            whole.merge(part)
        except InputError as error:
            hint = f", or pass --settle. {_USE_STATE}" if isinstance(error, StillWaiting) else ""
            raise InputError(f"{states[0]} and {path}: ", error.message, hint) from None
    if isinstance(whole, Monitor):
        spelling = Spelling(timezone=MonitorControl(whole).settings.timezone)
        report = whole.report(with_times_read(options, spelling).get("since"))
        report = _of_settled(report) if settle and len(states) > 1 else report
    elif options.get("since") or outputs.mistakes:
        raise InputError(
            "--since and --mistakes need a Monitor's state; an Evaluator keeps no rows"
        )
    else:
        report = _report(whole)
    outputs.write(report, whole, wording=_of_evaluate)


def _of_evaluate(advice: str) -> str:
    """Its options are those of the command that made the states, as `merge` has none of them."""
    parts = Message(advice).parts
    return "".join(f"evaluate's {it.flags}" if isinstance(it, Message) else it for it in parts)


def _of_settled(report: "Report") -> "Report":
    """With the cause of the unmatched labels that only a merge has, in place of the usual ones."""
    from streameval.monitoring.report import UNMATCHED

    rows = report.rows
    if not (unmatched := rows.labels_waiting + rows.labels_orphaned):
        return report
    words = (
        f"{UNMATCHED}: {unmatched:,} of {rows.labels_read:,}. A merge joins no label to a "
        f"prediction in another state, so the figures may flatter the model. {_USE_STATE}."
    )
    findings = tuple(
        replace(it, message=words) if it.kind == "labels_unmatched" else it
        for it in report.health.findings
    )
    notes = tuple(words if note.startswith(UNMATCHED) else note for note in report.notes)
    return replace(report, notes=notes, health=replace(report.health, findings=findings))


def _report(evaluator: Evaluator) -> "Report":
    from streameval.monitoring.health import health_of_totals
    from streameval.monitoring.report import Model, Report, ReportSettings, RowCounts

    settings, snapshot, curve = settings_of(evaluator), evaluator.snapshot(), evaluator.curve()
    notes = []
    if settings.window:
        notes.append(f"The figures are of the evaluator's window, the last {settings.window}.")
    if settings.half_life:
        notes.append(f"Old rows fade from the figures, with a half-life of {settings.half_life}.")
    report = Report(
        overall=snapshot,
        curve=curve,
        models={"score": Model(snapshot=snapshot, curve=curve)},
        rows=RowCounts(read=snapshot.n, scored=snapshot.n),
        notes=tuple(notes),
        settings=ReportSettings(threshold=settings.threshold, cost=settings.cost),
    )
    return replace(report, health=health_of_totals(report))
