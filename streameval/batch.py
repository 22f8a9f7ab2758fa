"""Evaluating a whole log at once: `se.evaluate`, `se.backtest`, and the commands' run."""

import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, fields, replace
from inspect import signature
from os.path import realpath
from typing import Any

from streameval.daily import DailyJob, RunOptions
from streameval.errors import (
    InputError,
    InputTypeError,
    Message,
    OptionError,
    keyword,
    option,
    show,
)
from streameval.evaluation.times import NO_TIME, as_time
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.settings import MonitorSettings
from streameval.readers import replay
from streameval.readers.doubts import doubts_about
from streameval.readers.fields import FIELDS, ROW_NUMBER, Fields, Spelling, several
from streameval.readers.files import Files, Listener
from streameval.readers.history import History
from streameval.readers.inputs import Input, inputs_in
from streameval.readers.names import Request
from streameval.readers.times import read_time
from streameval.replay.backtest import prepared
from streameval.replay.policy import Policy
from streameval.report.report import Report
from streameval.report.sentences import Note, note
from streameval.state import StrPath
from streameval.store.guard import Limits
from streameval.store.held_files import HeldFiles
from streameval.store.options import given_names

OF_A_JOB = ("replace", "reset", "max_ahead", "max_gap")  # options that need a state

_MAX_AHEAD = "1d"  # which allows for a time zone that was not given
_WHY_ID = Message(", which joins the labels unless you pass ", option("join", "order"))


def evaluate(
    data: Any,
    *,
    score: Any = None,
    label: str | None = None,
    labels: Any = None,
    label_id: str | None = None,
    join: str = "id",
    labels_until: Any = None,
    since: Any = None,
    skip_invalid: bool = False,
    state: StrPath | None = None,
    notify: Any = None,
    accept: Any = None,
    **options: Any,
) -> Report:
    """The Report for a pandas, Polars or Arrow table, a dict of columns, or one or more paths.

    >>> evaluate({"y_true": [0, 1, 0, 1], "y_prob": [0.1, 0.4, 0.6, 0.9]}).overall.roc_auc
    0.75

    Columns are found as the `evaluate` command finds them, and the report's notes say which were
    read. `score` may name several, the champion first. `labels` is a second table or path, joined
    by `id` or, with `join="order"`, row by row. `since` asks what changed from that time on. The
    other options are:

    - names of columns: `id`, `time`, `label_time`, `amount`, `weight`, `decision`, `entity`,
      `segment` (one or several, such as "amount:50,200"), `model_version` and `predicted_class`;
    - how values are read: `positive`, `negative`, `time_format`, `decimal` and `id_format`, and
      for files `separator`, `encoding`, `no_header` and `sheet`;
    - those of Monitor, such as `threshold`, `cost`, `every` and `reference`.

    A named pandas index counts as a column. A bad row raises a ValueError, which counts rows from
    1, and the command's warnings are Python warnings.

    With `state`, a file, the run carries on from the last one and needs its options no more.
    `notify` is then one or several Apprise URLs, which are told of incidents and findings.

    `accept` is the id of an incident, or several. Once the rows are read, the level of each becomes
    the new reference.

    These too need a `state`. With `replace=True`, rows and labels take the place of earlier ones
    with their ids. `reset` names one or several options that go back to their defaults. A time may
    be `max_ahead` (a day) in the future, and `max_gap` is the longest true pause.
    """
    return _evaluate(
        Monitor, data, score=score, label=label, labels=labels, label_id=label_id, join=join,
        labels_until=labels_until, since=since, skip_invalid=skip_invalid, state=state,
        notify=notify, accept=accept, **options,
    )  # fmt: skip


def backtest(
    data: Any, policies: Mapping[str, Policy] | Policy, *, labels: Any = None, **options: Any
) -> Report:
    """The Report of what each policy would have done with a log. It takes `evaluate`'s options.

    Each policy is an entry of `models`, and the first is the champion. No policy sees a label
    before it was reported. `decision` names the column that says what the log really blocked.

    A policy has its `fits`, an `outcome` for the whole log, and a `mature` one: go by that, as
    younger rows still lack some positives. `period.models[name].outcome` is one period's, and
    segments have the same. The intervals take the fitted thresholds as given. Alarms and
    explanations price the first policy's mistakes without its reviews, and if it has reviews there
    is no nowcast. The log is held in memory and sorted by time, and there is no window, trace or
    saved state.

    >>> from streameval.metrics.cost import Cost
    >>> log = {"time": ["2025-01-06"] * 3, "score": [0.95, 0.6, 0.7], "label": [1, 0, 1]}
    >>> policies = {
    ...     "strict": Policy(block=0.5),
    ...     "reviewed": Policy(block=0.9, review=0.5, capacity="1/1d", review_cost=2),
    ... }
    >>> report = backtest(log, policies, cost=Cost(fp=5, fn=100))
    >>> [(it.snapshot.total_cost, it.reviewed, it.over_capacity) for it in report.models.values()]
    [(5.0, 0.0, 0.0), (102.0, 1.0, 1.0)]
    """
    if refused := options.keys() & {"state", "notify", "accept", *OF_A_JOB}:
        raise InputTypeError(f"a backtest keeps no state, and takes no {min(refused)!r}")
    make, options = prepared(data, policies, options)
    return _evaluate(make, data, labels=labels, **options)


def _evaluate(
    make: Callable[..., Monitor], data: Any, /, *, score: Any = None, label: str | None = None,
    labels: Any = None, label_id: str | None = None, join: str = "id", labels_until: Any = None,
    since: Any = None, skip_invalid: bool = False, state: StrPath | None = None, notify: Any = None,
    accept: Any = None, **options: Any,
) -> Report:  # fmt: skip
    """`evaluate`, in the monitor that `make` gives for Monitor's arguments."""
    of_job = {name: options.pop(name, None) for name in OF_A_JOB}
    given = {name: it for name, it in options.items() if it is not None or name == "max_bins"}
    names = {field: options.pop(field, None) for field in FIELDS}
    named = Fields.named(**names | {"score": score, "label": label})
    written = {f.name: options.pop(f.name) for f in fields(Spelling) if f.name in options}
    written |= {name: several(written.get(name)) for name in ("positive", "negative")}
    spelling = Spelling(**written)
    if unknown := options.keys() - signature(Monitor).parameters.keys():
        raise InputTypeError(f"unexpected argument {min(unknown)!r}")
    options["as_of"] = given_time(options.get("as_of"), "as_of", spelling)
    notices = _Notices()
    log = Log(
        predictions=[] if data is None and state else inputs_in(data, "data", notices.notice),
        labels=[] if labels is None else inputs_in(labels, "labels", notices.notice),
        named=named, spelling=spelling, label_id=label_id, join=join, labels_until=labels_until,
        since=since, skip_invalid=skip_invalid, accept=several(accept),
    )  # fmt: skip
    told: list[str] = []
    with open_job(state, given, several(notify), told.append, **of_job) as job:
        log, monitor = log.resumed(job, options, make)
        report, doubts = log.read_into(monitor, notices)
        if job:
            job.save(monitor, report)
    for doubt in (*told, *doubts, *doubts_about(report)):
        warnings.warn(str(doubt), stacklevel=3)
    return replace(report, notes=(*report.notes, *notices))


def open_job(
    state: StrPath | None,
    given: Mapping[str, Any],
    urls: Collection[Any],
    tell: Callable[[str], None],
    **of_job: Any,
) -> AbstractContextManager[DailyJob | None]:
    """Return the job of a run that has a state.

    `given` has the options that the user gave, and `of_job` has all those of OF_A_JOB.
    """
    if state is not None:
        options = RunOptions(
            given=given_names(given, several(of_job["reset"])),
            urls=urls,
            limits=Limits.parse(of_job["max_ahead"] or _MAX_AHEAD, of_job["max_gap"]),
            replaces=bool(of_job["replace"]),
        )
        return DailyJob(state, options, tell)
    if urls:
        why = ", which remembers what has been sent"
        raise InputError(keyword("notify"), " needs ", keyword("state"), why)
    if name := next((name for name, value in of_job.items() if value), None):
        raise InputError(keyword(name), " needs ", keyword("state"))
    return nullcontext()


class _Notices(list[Note]):
    """The readers' Listener, which keeps their notices for the report."""

    def notice(self, message: str) -> None:
        self.append(note("reading", notice=message))

    def advance(self, rows: int, size: int) -> None:
        pass


def given_time(value: Any, name: str, spelling: Spelling) -> Any:
    """The time given for an option, which as text may be written like the times of the rows."""
    if isinstance(value, str):
        return read_time(value, name, spelling.time_format, spelling.timezone)
    return value


def given_reference(value: Any, spelling: Spelling) -> Any:
    """Return a reference with its two times read as `given_time` reads them.

    The times may hold slashes themselves, so the text is cut at the one that leaves two times.

    >>> spelling = Spelling(time_format="day-first")
    >>> [time.month for time in given_reference("31/01/2025/28/02/2025", spelling)]
    [1, 2]
    """
    if isinstance(value, list | tuple):
        return [given_time(time, "reference", spelling) for time in value]
    if not (isinstance(value, str) and value):
        return value
    for slash in (at for at, sign in enumerate(value) if sign == "/"):
        with suppress(OptionError):
            start, end = given_reference((value[:slash], value[slash + 1 :]), spelling)
            if start < end:
                return start, end
    problem = "is not a time, a slash and a later time, such as 2025-01-01/2025-03-01"
    advice = ". Times that are not in ISO may need " + keyword("time_format")
    raise OptionError("reference", value, problem + advice)


@dataclass(frozen=True, kw_only=True)
class Log:
    """The predictions and labels to evaluate, and how to read them."""

    predictions: list[Input]
    labels: list[Input]
    named: Fields
    spelling: Spelling
    label_id: str | None = None
    join: str = "id"
    labels_until: Any = None
    since: Any = None
    skip_invalid: bool = False
    accept: Collection[str] = ()  # the ids of incidents
    job: DailyJob | None = None  # see `resumed`

    def __post_init__(self) -> None:
        if [given.name for given in self.predictions + self.labels].count("-") > 1:
            raise InputError("standard input (-) can be read only once")
        for inputs in (self.predictions, self.labels):
            paths = [realpath(given.name) for given in inputs if given.frame is None]
            if len(set(paths)) < len(paths):
                raise InputError("a file is named twice, which would count its rows twice")
        if self.join not in ("id", "order"):
            raise OptionError("join", self.join, "is neither id nor order")
        if self.join == "order" and (self.label_id or self.named.id):
            raise InputError(option("join", "order"), " reads no ids; leave out one or the other")

    def resumed(
        self, job: DailyJob | None, arguments: dict[str, Any], make: Callable[..., Monitor]
    ) -> tuple["Log", Monitor]:
        """This log as the job's earlier runs read theirs, and the monitor to read it into.

        `arguments` are those of Monitor. With no job, `make` gives a new one from them.
        """
        if job is None:
            return self, make(**self._spelled(arguments))
        if self.join == "order":
            why = ", as row numbers start again in each run; join by id"
            raise InputError(option("join", "order"), " cannot be used with ", option("state"), why)
        spelling = job.spelling(self.spelling)
        job.check_columns(self.named, self.label_id, has_labels=bool(self.labels))
        named, label_id = job.for_first_labels(self.named, self.label_id)
        log = replace(self, job=job, spelling=spelling, named=named, label_id=label_id)
        return log, job.monitor(log._spelled(arguments))

    def _spelled(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return Monitor's arguments with this log's zone, and the reference read in it."""
        reference = given_reference(arguments.get("reference"), self.spelling)
        return arguments | {"timezone": self.spelling.timezone, "reference": reference}

    def read_into(self, monitor: Monitor, listener: Listener) -> tuple[Report, list[str]]:
        """Add every row to a monitor. Gives its report, and warnings about rows left out."""
        if (self.label_id or self.join == "order") and not (self.labels or self.job):
            name = "label_id" if self.label_id else "join"
            raise InputError(keyword(name), " serves ", keyword("labels"), ", which was not given")
        control, job = MonitorControl(monitor), self.job
        settings = control.settings
        until = given_time(self.labels_until, "labels_until", self.spelling)
        since = given_time(self.since, "since", self.spelling)

        def files(inputs: list[Input], request: Request, history: History | None) -> Files:
            return (HeldFiles if job else Files)(
                inputs, request, self.spelling,
                skip_invalid=self.skip_invalid, listener=listener, history=history,
            )  # fmt: skip

        wanted = self._wanted_of_predictions(settings)
        predictions = files(self.predictions, wanted, job.predictions if job else None)
        labels = None
        if self.labels:
            wanted = self._wanted_of_labels(settings)
            labels = files(self.labels, wanted, job.labels if job else None)
        if job:
            assert isinstance(predictions, HeldFiles) and isinstance(labels, HeldFiles | None)
            if until is not None:
                job.options.limits.check_not_ahead(
                    as_time(until, settings.timezone), "labels_until"
                )
            job.admit(monitor, predictions, labels)
        is_traced = isinstance(settings.trace, int)
        if is_together := self._is_resumed and not is_traced:
            replay.labels_together(monitor, labels)
        if until is not None:
            monitor.labels_complete_until(until)
        if labels and is_traced:
            replay.in_time_order(monitor, predictions, labels)
        else:
            replay.labels_first(monitor, predictions, None if is_together else labels)
        self._check_read(predictions, labels, listener)
        if job and not self.skip_invalid:
            job.check_ids(monitor)
        control.check_silence()
        report = job.report(monitor, since) if job else monitor.report(since)
        doubts = self._left_out(report, predictions)
        if self.accept:
            doubts += self._accept_incidents(monitor, report)
            report = job.report(monitor, since) if job else monitor.report(since)
        if until is None and control.clocks.declared != NO_TIME:
            doubts.append(
                f"labels are still taken to be complete only until {report.label_clock}; once "
                "given, " + keyword("labels_until") + " is needed in every run"
            )
        return report, doubts

    def _accept_incidents(self, monitor: Monitor, report: Report) -> list[str]:
        """Accept those that are still open, and return a warning for each that has recovered.

        An unknown id is refused, but only after a daily job has stored the rows of this run.
        """
        statuses = {incident.id: incident.status for incident in report.incidents}
        if unknown := [id for id in self.accept if id not in statuses]:
            open_ids = ", ".join(id for id, status in statuses.items() if status == "open")
            problem = f" {show(unknown[0])} names no incident (open: {open_ids or 'none'})"
            if self.job:
                self.job.save(monitor, report)
                problem += ". Nothing was accepted, and this run's rows are kept"
            raise InputError(option("accept"), problem)
        warnings = []
        for id in dict.fromkeys(self.accept):
            if statuses[id] == "open":
                monitor.accept(id)
            elif statuses[id] == "recovered":
                warnings.append(f"incident {id} has recovered, so there is nothing to accept")
        return warnings

    @property
    def _is_resumed(self) -> bool:
        return self.job is not None and not self.job.is_new

    def _wanted_of_predictions(self, settings: MonitorSettings) -> Request:
        """The score and the label are found by name, and so is any column that an option needs.

        Of the others only the time is taken unasked, and in a daily job the id, by which a row that
        comes again is known. The rest would change the figures.
        """
        named, needed = self.named, {"score": ""}
        if self.labels or (self.job and self.job.labels.fields):
            named = replace(named, label=None, label_time=None, id=self._id(named.id))
            needed["id"] = _WHY_ID
        elif not (self.job and named.id):  # or else the labels may come in a later run
            later = ", or " + keyword("id") + " if they come in a later run" if self.job else ""
            needed["label"] = " (labels in another file need " + keyword("labels") + later + ")"
        timed = settings.needing_time or (None if self.since is None else option("since"))
        if timed := timed or (named.label_time and keyword("label_time")):
            needed["time"] = ", which " + timed + " needs"
        if settings.prices.needs_amount:
            needed["amount"] = ", which the prices need"
        uses = settings.as_of, settings.maturity, self.since
        is_joined = "id" in needed
        dated = not is_joined and any(it is not None for it in uses)
        welcome: tuple[str, ...] = ("label_time", "time") if dated else ("time",)
        if self.job and not is_joined:
            welcome += ("id",)
        return Request(named, needed, welcome if is_joined else ("label", *welcome))

    def _wanted_of_labels(self, settings: MonitorSettings) -> Request:
        own, needed = self.named, dict[str, str](id=_WHY_ID)
        named = Fields(
            id=self._id(self.label_id or own.id), label=own.label, label_time=own.label_time
        )
        if self.join == "order":
            needed["label"] = ""
        elif settings.silence != "negative":
            advice = option("silence", "negative")
            needed["label"] = " (if the file lists only positives, pass " + advice + ")"
        if settings.as_of is not None:
            needed["label_time"] = ", which " + option("as_of") + " needs"
        return Request(named, needed, ("label", "label_time"))

    def _id(self, name: str | None) -> str | None:
        return ROW_NUMBER if self.join == "order" else name

    def _check_read(self, predictions: Files, labels: Files | None, listener: Listener) -> None:
        if not (predictions.rows or self._is_resumed):
            raise InputError(
                "there is nothing to evaluate: the input is empty, or a header with no rows"
            )
        if self.join == "order" and labels and labels.rows != predictions.rows:
            counts = f"there are {predictions.rows:,} predictions and {labels.rows:,} labels"
            raise InputError(option("join", "order"), f" needs equal lengths, but {counts}")
        for files, noun in ((predictions, "rows"), (labels, "labels")):
            if files and files.skipped == files.rows > 0:
                raise InputError(f"all {files.rows:,} {noun} are invalid: ", files.first_skipped)
            if files and files.skipped:
                skipped = f"Skipped {files.skipped:,} of {files.rows:,} {noun}, first "
                listener.notice(skipped + files.first_skipped)

    def _left_out(self, report: Report, predictions: Files) -> list[str]:
        rows, found = report.rows, list[str]()
        if rows.after_as_of >= predictions.rows > 0 and not report.overall.n:
            found.append(
                "every prediction is later than " + option("as_of") + f" {report.settings.as_of}"
            )
        unmatched = rows.labels_waiting + rows.labels_orphaned
        is_as_text = self.join == "id" and self.spelling.id_format == "text"
        if unmatched and is_as_text and not self._is_resumed:  # or else the option is fixed
            found.append(
                f"{unmatched:,} of {rows.labels_read:,} labels match no prediction. "
                "If ids such as 03 and 3 are the same, pass " + option("id_format", "number")
            )
        return found
