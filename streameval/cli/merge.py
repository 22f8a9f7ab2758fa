"""`streameval merge`: one report from states that were saved apart."""

from dataclasses import replace
from os.path import realpath
from pathlib import Path
from typing import Annotated, Any

from streameval.cli.options import argument, command, option
from streameval.cli.output import Outputs, command_again
from streameval.errors import InputError, Message
from streameval.evaluation.evaluator import Evaluator
from streameval.readers.fields import Spelling
from streameval.settings.table import ReportOptions


@command
def merge(
    states: Annotated[
        list[Path],
        argument("STATE", "Files from --save, or from save() in Python."),
    ],
    outputs: Outputs,
    options: ReportOptions,
    settle: Annotated[
        bool, option(None, None, "Stop waiting for labels, so that states can merge.")
    ] = False,
) -> None:
    """Merge saved states into one report, with the alarms of all their rows.

    A single state is reported as it is.
    """
    from streameval.loading import load
    from streameval.monitoring.control import MonitorControl
    from streameval.monitoring.ledger.ledger import StillWaiting
    from streameval.monitoring.monitor import Monitor
    from streameval.monitoring.reporting.assembly import report_of_evaluator
    from streameval.monitoring.reporting.context import Context
    from streameval.report.sentences import USE_STATE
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
            MonitorControl(part).engine.ledger.settle()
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
            hint = f", or pass --settle. {USE_STATE}" if isinstance(error, StillWaiting) else ""
            raise InputError(f"{states[0]} and {path}: ", error.message, hint) from None
    if isinstance(whole, Monitor):
        spelling = Spelling(timezone=MonitorControl(whole).settings.timezone)
        merged = Context(is_settled_merge=settle and len(states) > 1)
        since = with_times_read(options, spelling).get("since")
        report = MonitorControl(whole).report(since, merged)
    elif options.get("since") or outputs.mistakes:
        raise InputError(
            "--since and --mistakes need a Monitor's state; an Evaluator keeps no rows"
        )
    else:
        report = report_of_evaluator(whole)
    # A running total that is saved in place would take in the other states a second time.
    again = ["streameval", "merge", str(outputs.save)] if outputs.save else command_again()
    outputs.write(report, whole, again, wording=_of_evaluate)


def _of_evaluate(advice: str) -> str:
    """Return the advice with its options called evaluate's, as `merge` has none of them."""
    parts = Message(advice).parts
    return "".join(
        f"evaluate's {part.flags}" if isinstance(part, Message) else part for part in parts
    )
