"""Where a report goes: the terminal or JSON, and the files asked for."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import click

from streameval.cli.config import added_to_config
from streameval.cli.messages import say
from streameval.cli.options import Text, Texts, option
from streameval.cli.requirements import Requirement
from streameval.errors import InputError, in_flags
from streameval.state import write_atomically

if TYPE_CHECKING:
    from streameval.report.report import Report
    from streameval.run.job import DailyJob

_output = partial(option, "Output")

MistakesFile = Annotated[
    Path | None, _output("FILE", "Write the missed positives and wrong flags, from --since.")
]
OfIncident = Annotated[Text, _output("ID", "Limit --mistakes to this incident's rows.")]
InSegments = Annotated[Texts, _output("NAME=VALUE", "Limit --mistakes to a segment. Repeats.")]


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """The flags that say where a report goes."""

    json: Annotated[bool, _output(None, "Print JSON in place of tables.")] = False
    details: Annotated[bool, _output(None, "Print every table.")] = False
    html: Annotated[Path | None, _output("FILE", "Write a page that works offline.")] = None
    export: Annotated[Path | None, _output("FILE", "Write the periods as CSV or Parquet.")] = None
    mistakes: MistakesFile = None
    incident: OfIncident = None
    where: InSegments = None
    save: Annotated[Path | None, _output("FILE", "Write the state, for merge or load.")] = None
    fail_on_alarm: Annotated[bool, _output(None, "Exit with status 1 if an alarm is active.")] = (
        False
    )
    require: Annotated[
        Texts,
        _output(
            "EXPRESSION",
            "Exit with 1 unless, say, 'overall.roc_auc>=0.9'. Repeats.",
            callback=added_to_config,
        ),
    ] = None

    def check(self, *inputs: str | Path) -> None:
        """Refuse before a long run what would fail, or overwrite an input, after it."""
        self._requirements()
        if (self.incident is not None or self.where) and not self.mistakes:
            raise InputError("--incident and --where choose the rows of --mistakes FILE; add that")
        taken = {realpath(path): "an input" for path in inputs}
        for flag, path in self._files.items():
            if realpath(path) in taken:
                raise InputError(f"{flag} {path} would overwrite {taken[realpath(path)]}")
            taken[realpath(path)] = f"the file of {flag}"
            if path.is_dir():
                raise InputError(f"{flag} {path} is a folder; give the name of a file")
            if not path.parent.is_dir():
                raise InputError(f"{flag} {path}: there is no folder {path.parent}")
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                raise InputError(f"{flag} {path} cannot be written: permission denied")
        for path in filter(None, (self.export, self.mistakes)):
            from streameval.render.export import check_export_path

            check_export_path(path)

    @property
    def _files(self) -> dict[str, Path]:
        paths = {name: getattr(self, name) for name in ("html", "export", "mistakes", "save")}
        return {f"--{name}": path for name, path in paths.items() if path}

    def _requirements(self) -> list[Requirement]:
        return [Requirement.parse(text) for text in self.require or ()]

    def write(
        self,
        report: "Report",
        state: Any,
        command: Sequence[str],
        job: "DailyJob | None" = None,
        wording: Callable[[str], str] = in_flags,
    ) -> None:
        """Write the files, print the report, and exit with status 1 if a gate calls for it.

        `state` is the Monitor or Evaluator behind the report, and `command` gives the report again.
        A `job` is saved once nothing is left that could refuse its rows, which no gate does.
        `wording` spells the options that advice names.
        """
        from streameval.readers.doubts import doubts_about
        from streameval.report.report import worded_in_flags

        unworded, report = report, worded_in_flags(report, wording)
        figures = report.to_dict() if self.json or self.require else {}
        try:
            verdicts = [requirement.failure(figures) for requirement in self._requirements()]
        except InputError as error:
            if not job:
                raise
            job.save(unworded)
            raise InputError(error.message, ". This run's rows are kept") from None
        failures = list(filter(None, verdicts))
        self._write_files(report, state, command)
        if job:
            failures += self._failures_if_stale(report)
            job.save(unworded)
        if self.save:
            from streameval.loading import load

            (load(job.path) if job else state).save(self.save)  # a job's rows on hold are on disk
        if self.json:
            print(json.dumps(figures, indent=2, allow_nan=False), flush=True)
        else:
            from streameval.render.terminal import print_report

            print_report(report, details=self.details)
        for doubt in doubts_about(report):
            say("Warning: " + wording(doubt))
        if self.fail_on_alarm and not report.drift_status:
            say("Warning: alarms are off for this report, so --fail-on-alarm can never fail.")
        for path in self._files.values():
            say(f"Wrote {path}")
        for failure in failures:
            say(f"Failed: {failure}")
        if failures or (self.fail_on_alarm and any(alarm.active for alarm in report.alarms)):
            raise click.exceptions.Exit(1)

    def _failures_if_stale(self, report: "Report") -> list[str]:
        """Return the stall, if the rows are stale. It fails every gate but one on the health."""
        paths = [requirement.path for requirement in self._requirements()]
        is_on_health = all(path.startswith(("health.status", "health.findings")) for path in paths)
        if is_on_health and not self.fail_on_alarm:
            return []
        findings = report.health.findings
        return [finding.message for finding in findings if finding.kind == "predictions_stalled"]

    def _write_files(self, report: "Report", state: Any, command: Sequence[str]) -> None:
        """Write the page, the periods and the mistakes, as far as they were asked for."""
        if self.html:
            from streameval.render.page import offline_page

            write_atomically(self.html, offline_page(report, command).encode())
        if self.export:
            from streameval.render.export import export_periods

            export_periods(report, self.export)
        if self.mistakes:
            from streameval.monitoring.control import MonitorControl
            from streameval.render.export import export_table

            since = report.explanation and report.explanation.since
            table, lacking = MonitorControl(state).mistakes(since, self.incident, self.where or ())
            export_table(table, self.mistakes)
            if lacking:
                say(f"Warning: {self.mistakes} lacks some mistakes, as {lacking}.")


def command_again() -> list[str]:
    """Return the words of a command that gives this one's report again, and writes nothing.

    A page shows them, so they must hold no secret. A daily job's state needs no other option.
    """
    context = click.get_current_context()
    words = ["streameval", context.info_name or ""]
    if state := context.params.get("state"):
        return [*words, "--state", str(state)]
    left_out = {"config", "notify", "since", *(field.name for field in fields(Outputs))}
    for parameter in context.command.params:
        given = context.params.get(parameter.name or "")
        if parameter.name in left_out or given is None or given is False:
            continue
        flag = [name for name in parameter.opts if name.startswith("--")][:1]
        is_input = not flag or parameter.name == "labels"
        for value in given if isinstance(given, list | tuple) else [given]:
            words += flag if value is True else [*flag, _input(value) if is_input else str(value)]
    return words


def _input(name: str | Path) -> str:
    """Return an input's name, or "FILE" for a pipe or anything else that cannot be read again."""
    if not (Path(name).is_file() or Path(name).is_dir()):
        return "FILE"
    return f"./{name}" if str(name).startswith("-") else str(name)
