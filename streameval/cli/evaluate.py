"""`streameval evaluate`: a Run whose report goes to the Outputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from streameval.cli.config import Config
from streameval.cli.messages import progress, say
from streameval.cli.options import Texts, argument, command, notify_urls
from streameval.cli.output import Outputs, command_again
from streameval.cli.process import importing
from streameval.errors import InputError
from streameval.settings.given import Given
from streameval.settings.table import EvaluateOptions

if TYPE_CHECKING:
    from streameval.replay.policy import Policy


@command
def evaluate(
    *,
    files: Annotated[
        Texts,
        argument(
            "FILE",
            "CSV, JSON, Parquet, Feather, a workbook, a folder, a Delta table, SQLite or a "
            "postgresql:// URL; - for standard input.",
        ),
    ] = None,
    outputs: Outputs,
    options: EvaluateOptions,
    config: Config = None,
) -> None:
    """Evaluate a log of predictions: ROC-AUC, average precision, cost and drift."""
    state = options.get("state")
    if not (files or (state and Path(state).exists())):
        lead = f"there is no state {state} yet, so " if state else ""
        raise InputError(lead, "name a FILE to evaluate, or - for standard input")
    urls = (name for name in files or () if "://" in name and not name.startswith("postgres"))
    if "notify" in options and any(urls):
        raise InputError("a FILE looks like a URL; give each URL its own --notify")
    if state:
        options["notify"] = notify_urls(options)
    run_files(files or [], options, outputs)


def run_files(
    files: list[str],
    given: Given,
    outputs: Outputs,
    policies: "Mapping[str, Policy] | None" = None,
) -> None:
    """Read the files, and send the report to the outputs. With `policies`, it is a backtest."""
    with importing():
        from streameval.run.run import Run

    run, state = Run(files, given, say, policies), given.get("state")
    outputs.check(*run.paths, *filter(None, [state]))
    shows_periods = outputs.html or outputs.export
    defaults = {"every": "auto"} if shows_periods else {}
    if outputs.html and policies is None:
        defaults["trace"] = "auto"
    with run.opened(say, **defaults):
        with progress(run.paths) as display:
            report = run.read(display)
        if run.job and shows_periods and report.settings.every is None:
            run.warnings.append(f"{state} was begun without --every, so it has no periods to show")
        for warning in run.warnings:
            say("Warning: " + warning)
        outputs.write(report, run.monitor, command_again(), run.job)
