"""`streameval evaluate` and `streameval backtest`: a Run whose report goes to the Outputs."""

import gc
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streameval.cli.groups import Config, with_groups
from streameval.cli.messages import progress, say
from streameval.cli.options import Texts, notify_urls, option
from streameval.cli.output import Outputs, command_again
from streameval.errors import InputError
from streameval.settings.given import Given
from streameval.settings.table import EvaluateOptions, FileOptions

if TYPE_CHECKING:
    from streameval.replay.policy import Policy
    from streameval.run.run import Run


@with_groups
def evaluate(
    context: typer.Context,
    *,
    files: Annotated[
        Texts,
        typer.Argument(
            metavar="FILE",
            help="CSV, JSON, Parquet, Feather, a workbook, a folder, a Delta table, SQLite or a "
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
    _run(context, files or [], options, outputs)


@with_groups
def backtest(
    context: typer.Context,
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="The log, in any format of evaluate.")
    ],
    policies: Annotated[
        Path, option("Policies", "FILE", "TOML: [today], and under it block = 0.5, and so on.")
    ],
    outputs: Outputs,
    options: FileOptions,
    config: Config = None,
) -> None:
    """Find what policies that block, review and retune would have cost on a log."""
    from streameval.replay.policy import read_policies

    if outputs.save:
        raise InputError("a backtest has no state to keep; leave out --save")
    outputs.check(policies)
    _run(context, files, options, outputs, read_policies(policies))


def _run(
    context: typer.Context,
    files: list[str],
    given: Given,
    outputs: Outputs,
    policies: "Mapping[str, Policy] | None" = None,
) -> None:
    """Read the files, and send the report to the outputs. With `policies`, it is a backtest."""
    run, state = _load_run()(files, given, say, policies), given.get("state")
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
        outputs.write(report, run.monitor, command_again(context), run.job)


@cache
def _load_run() -> "type[Run]":
    """Import Run, and exempt all that has been loaded from the search for garbage.

    Modules last as long as the process, and searching them takes a quarter of a short run's time.
    """
    gc.disable()
    try:
        from streameval.run.run import Run
    finally:
        gc.freeze()
        gc.enable()
    return Run
