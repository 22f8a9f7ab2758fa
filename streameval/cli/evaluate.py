"""`streameval evaluate`: replay files of predictions and labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from streameval.cli.groups import Config, with_groups
from streameval.cli.messages import progress, say
from streameval.cli.options import (
    Notify,
    Options,
    Reset,
    Text,
    Texts,
    given_in,
    notify_urls,
    option,
)
from streameval.cli.output import Outputs
from streameval.errors import InputError

if TYPE_CHECKING:
    from streameval.monitoring.monitor import Monitor

_late = partial(option, "Late labels")
_job = partial(option, "Daily job")
_files = partial(option, "Files")


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The options that only files have."""

    labels: Annotated[Texts, _late("FILE", "Labels to join by id. Repeats.")] = None
    label_id: Annotated[Text, _late("COLUMN", "Their id, if it has another name there.")] = None
    join: Annotated[
        Literal["id", "order"], _late("id|order", "Join labels by id, or row by row. Default: id.")
    ] = "id"
    as_of: Annotated[Text, _late("TIME", "Leave out all that came later.")] = None
    labels_until: Annotated[
        Text, _late("TIME", "Labels are complete until then. Default: the newest one's time.")
    ] = None
    separator: Annotated[
        Text, _files("CHARACTER", "Or comma, semicolon, tab, pipe, space. Default: found.")
    ] = None
    encoding: Annotated[Text, _files("NAME", "If not UTF-8, UTF-16 or Windows-1252.")] = None
    no_header: Annotated[
        bool, _files(None, "There is none: name columns @1, @2 and so on.", "--no-header")
    ] = False
    sheet: Annotated[Text, _files("NAME", "Of a workbook that has several.")] = None
    skip_invalid: Annotated[bool, _files(None, "Count bad rows and go on.", "--skip-invalid")] = (
        False
    )


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    """The options that need `--state`, and hold for one run."""

    replace: Annotated[
        bool, _job(None, "These rows take the place of earlier ones with their ids.", "--replace")
    ] = False
    reset: Reset = None
    max_ahead: Annotated[
        Text, _job("DURATION", "How far a time may be in the future. Default: 1d.")
    ] = None
    max_gap: Annotated[Text, _job("DURATION", "The longest true pause. Default: found.")] = None


@with_groups
def evaluate(
    context: typer.Context,
    *,
    files: Annotated[
        Texts,
        typer.Argument(
            metavar="FILE",
            help="CSV, JSON, Parquet, a workbook, a folder or a Delta table; - for standard input.",
        ),
    ] = None,
    options: Options,
    file_options: FileOptions,
    outputs: Outputs,
    state: Annotated[
        Path | None, _job("FILE", "Carry on from this state if it exists; update it.")
    ] = None,
    job_options: JobOptions,
    accept: Annotated[
        Texts, option("Alarms", "ID", "Take this incident's level as the new reference. Repeats.")
    ] = None,
    notify: Notify = None,
    config: Config = None,
) -> None:
    """Evaluate a log of predictions: ROC-AUC, average precision, cost and drift."""
    if not (files or (state and state.exists())):
        lead = f"there is no state {state} yet, so " if state else ""
        raise InputError(lead, "name a FILE to evaluate, or - for standard input")
    if notify and any("://" in name for name in files or ()):  # "no such file" would show it
        raise InputError("a FILE looks like a URL; give each URL its own --notify")
    urls = notify_urls(notify) if state else notify or ()
    run(
        files or [], options, file_options, outputs,
        accept=accept or (), state=state, job_options=job_options, given=given_in(context),
        urls=urls,
    )  # fmt: skip


def run(
    files: list[str], options: Options, file_options: FileOptions, outputs: Outputs, *,
    make: "Callable[..., Monitor] | None" = None, accept: Sequence[str] = (),
    state: Path | None = None, job_options: JobOptions | None = None,
    given: Mapping[str, Any] | None = None, urls: Sequence[str] = (),
) -> None:  # fmt: skip
    """Read the files into a Monitor, or into what `make` gives for its arguments, and report.

    With a `state`, `given` has the options that the user gave, and `urls` are notified.
    """
    from streameval.batch import Log, given_time, open_job
    from streameval.monitoring.monitor import Monitor
    from streameval.readers.inputs import inputs_in

    of_files = ("separator", "encoding", "no_header", "sheet")
    log = Log(
        predictions=inputs_in(files, "", say),
        labels=inputs_in(file_options.labels or [], "", say),
        named=options.named(),
        spelling=replace(options.spelling(), **{n: getattr(file_options, n) for n in of_files}),
        label_id=file_options.label_id,
        join=file_options.join,
        labels_until=file_options.labels_until,
        since=outputs.since,
        skip_invalid=file_options.skip_invalid,
        accept=accept,
    )
    paths = [given.name for given in log.predictions + log.labels]
    outputs.check(*paths, *filter(None, [state]))
    changes: dict[str, Any] = {"as_of": given_time(file_options.as_of, "as_of", log.spelling)}
    if options.every is None and (outputs.html or outputs.export):
        changes["every"] = "auto"
    if options.trace is None and outputs.html and make is None:
        changes["trace"] = "auto"
    with open_job(state, given or {}, urls, say, **vars(job_options or JobOptions())) as job:
        log, monitor = log.resumed(job, options.arguments() | changes, make or Monitor)
        with progress(paths) as display:
            report, warnings = log.read_into(monitor, display)
        if job and (outputs.html or outputs.export) and report.settings.every is None:
            warnings.append(f"{state} was begun without --every, so it has no periods to show")
        for warning in warnings:
            say("Warning: " + warning)
        outputs.write(report, monitor, job)
