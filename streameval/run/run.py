"""Run: one pass over a log, from the options that were given to the report.

The library and the command line both take these steps, and differ only in where they send words:

    run = Run(data, given, notice)
    with run.opened(tell):
        report = run.read(listener)
        run.save(report)

With a `state` the run is one of a daily job, and with `policies` it is a backtest.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from os.path import realpath
from typing import TYPE_CHECKING, Any

from streameval.errors import InputError, OptionError, keyword, option, show
from streameval.evaluation.times import NO_TIME
from streameval.monitoring.control import MonitorControl, empty_monitor
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.settings import MonitorSettings
from streameval.readers.fields import Fields, Spelling
from streameval.readers.files import Files, Listener
from streameval.readers.inputs import Input, inputs_in
from streameval.report.report import Report
from streameval.report.sentences import Note
from streameval.run import columns
from streameval.run.database import Query, fetched, with_queries
from streameval.run.labels import labels_between, labels_first
from streameval.run.order import OutOfOrder, Rewindable, Ties, in_time_order
from streameval.run.times import with_times_read
from streameval.settings.given import Given, value_of
from streameval.settings.option import arguments_of
from streameval.settings.parsers import several
from streameval.settings.table import JobOptions
from streameval.store.held_files import HeldFiles

if TYPE_CHECKING:  # a plain run loads neither
    from streameval.replay.policy import Policy
    from streameval.run.job import DailyJob


class Run:
    """A log, the options to read it by, and the monitor that it is read into.

    `notice` is told what was left out of a folder. `warnings` gathers what the caller should show.
    """

    monitor: Monitor  # once it is `opened`

    def __init__(
        self,
        data: Any,
        given: Given,
        notice: Callable[[str], None],
        policies: "Mapping[str, Policy] | None" = None,
    ) -> None:
        self._as_backtest = None
        if policies is not None:
            from streameval.replay.backtest import prepared

            self._as_backtest, given = prepared(data, policies, given)
        self._given, self._join = dict(given), value_of(given, "join")
        self._named = Fields.of(given)
        has_rows = data is not None or "state" not in given
        sources = with_queries(data if has_rows else [], given.get("query"), "query")
        self._predictions = inputs_in(sources, "data", notice)
        labels = given.get("labels", data if "labels_query" in given else [])
        sources = with_queries(labels, given.get("labels_query"), "labels_query")
        self._labels = inputs_in(sources, "labels", notice)
        self.paths = [source.name for source in self._predictions + self._labels]
        self.job: DailyJob | None = None
        self.warnings: list[str] = []
        self._check_inputs()
        self._check_options()
        self._spelling = Spelling().updated(given)

    @contextmanager
    def opened(self, tell: Callable[[str], None], **defaults: Any) -> Iterator[None]:
        """Make the monitor, or take that of the daily job, whose lock is held meanwhile.

        `tell` hears what the job has to say. The `defaults` are options for a new monitor alone.
        """
        if "state" not in self._given:
            self._given = with_times_read(self._given, self._spelling)
            monitor = empty_monitor(MonitorSettings.of(defaults | self._given))
            self.monitor = self._as_backtest(monitor) if self._as_backtest else monitor
            yield
            return
        from streameval.run.job import DailyJob

        with DailyJob(self._given, tell) as self.job:
            self._spelling = self.job.spelling()
            self.job.check_columns(has_labels=bool(self._labels))
            self._given = with_times_read(self._given, self._spelling)
            for name, column in self.job.ids_named().items():
                self._given[name] = self._given.get(name) or column
            self.monitor = self.job.monitor(self._given, defaults)
            yield

    def read(self, listener: Listener, notes: Sequence[Note] = ()) -> Report:
        """Add every row to the monitor, and return its report.

        The report ends with the `notes`, to which the listener may add as the rows are read.
        """
        listener = Rewindable(listener)
        self._predictions = [self._streamed(source) for source in self._predictions]
        self._labels = [self._streamed(source, of_labels=True) for source in self._labels]
        can_restart = all(source.can_be_read_again for source in self._predictions + self._labels)
        try:
            files = self._add_rows(listener, trusts_order=can_restart)
        except OutOfOrder:
            files = None  # the run begins again below, where the error no longer holds the monitor
            listener.rewind()
            self.monitor = empty_monitor(MonitorControl(self.monitor).settings)
        predictions, labels = files or self._add_rows(listener, trusts_order=False)
        control, job = MonitorControl(self.monitor), self.job
        until = self._given.get("labels_until")
        self._check_read(predictions, labels, listener)
        if job:
            job.check_rows_left_out()
            job.mark_queries()
        control.engine.check_silence()
        report = self._report(notes)
        self._warn_of_rows_left_out(report, predictions)
        if accepted := several(self._given.get("accept")):
            self._accept(accepted, report)
            report = self._report(notes)
        if until is None and control.clocks.declared != NO_TIME:
            self.warnings.append(
                f"labels are still taken to be complete only until {report.label_clock}; once "
                "given, " + keyword("labels_until") + " is needed in every run"
            )
        return report

    def save(self, report: Report) -> None:
        """Store the rows, if this is a run of a daily job."""
        if self.job:
            self.job.save(report)

    def _streamed(self, source: Input, *, of_labels: bool = False) -> Input:
        """Return an input that holds a query with the stream of its rows instead."""
        query, job = source.frame, self.job
        if not isinstance(query, Query):
            return source
        if job and query.has_since:
            rows = job.new_rows(query, job.labels if of_labels else job.predictions)
        else:
            rows = fetched(query, MonitorControl(self.monitor).settings.timezone)
        return replace(source, frame=rows)

    def _add_rows(self, listener: Listener, *, trusts_order: bool) -> tuple[Files, Files | None]:
        """Give the monitor the labels, and the predictions in time order. Return their readers."""
        monitor, control = self.monitor, MonitorControl(self.monitor)
        until, notify = self._given.get("labels_until"), listener.notice
        predictions, labels = self._files(control.settings, listener)
        if self.job:
            assert isinstance(predictions, HeldFiles) and isinstance(labels, HeldFiles | None)
            self.job.admit(predictions, labels, until)
        is_traced = isinstance(control.settings.trace, int)
        if labels and not is_traced:
            labels_first(monitor, labels, at_once=self._is_resumed)
        if until is not None:
            monitor.labels_complete_until(until)
        if self._as_backtest:  # which holds the log back, and sorts it itself
            rows = (table for table in predictions.tables())
        else:
            rows = in_time_order(predictions, notify, trusts_order=trusts_order)
        ties = Ties(control)
        with closing(rows):
            if labels and is_traced:
                labels_between(monitor, predictions, ties.noted(rows), labels)
            else:
                for table in ties.noted(rows):
                    predictions.add(monitor, table)
        ties.tell(notify)
        return predictions, labels

    @property
    def _is_resumed(self) -> bool:
        return self.job is not None and not self.job.is_new

    def _check_inputs(self) -> None:
        if self.paths.count("-") > 1:
            raise InputError("standard input (-) can be read only once")
        for inputs in (self._predictions, self._labels):
            paths = [realpath(source.name) for source in inputs if source.frame is None]
            if len(set(paths)) < len(paths):
                raise InputError("a file is named twice, which would count its rows twice")

    def _check_options(self) -> None:
        """Refuse options that contradict each other, or that lack the one which they serve."""
        given, by_order = self._given, self._join == "order"
        if self._join not in ("id", "order"):
            raise OptionError("join", self._join, "is neither id nor order")
        if by_order and (given.get("label_id") or self._named.id):
            raise InputError(option("join", "order"), " reads no ids; leave out one or the other")
        if "state" in given:
            return
        for name in filter(given.get, arguments_of(JobOptions)):
            why = ", which remembers what has been sent" if name == "notify" else ""
            raise InputError(keyword(name), " needs ", keyword("state"), why)
        if (given.get("label_id") or by_order) and not self._labels:
            name = "join" if by_order else "label_id"
            raise InputError(keyword(name), " serves ", keyword("labels"), ", which was not given")

    def _files(self, settings: MonitorSettings, listener: Listener) -> tuple[Files, Files | None]:
        """Return the readers of the predictions and of the labels."""
        job, given = self.job, self._given
        files = partial(
            HeldFiles if job else Files,
            spelling=self._spelling,
            skip_invalid=value_of(given, "skip_invalid"),
            listener=listener,
        )
        wanted = columns.of_predictions(given, settings, job, has_labels=bool(self._labels))
        predictions = files(self._predictions, wanted, history=job.predictions if job else None)
        if not self._labels:
            return predictions, None
        wanted = columns.of_labels(given, settings, job)
        return predictions, files(self._labels, wanted, history=job.labels if job else None)

    def _report(self, notes: Sequence[Note]) -> Report:
        since = self._given.get("since")
        if self.job:
            return self.job.report(since, notes)
        return MonitorControl(self.monitor).report(since, Context(notes=notes))

    def _accept(self, ids: tuple[str, ...], report: Report) -> None:
        """Accept the incidents that are still open, and warn of each that has recovered.

        An unknown id is refused, but only after a daily job has stored the rows of this run.
        """
        statuses = {incident.id: incident.status for incident in report.incidents}
        if unknown := [id for id in ids if id not in statuses]:
            open_ids = ", ".join(id for id, status in statuses.items() if status == "open")
            problem = f" {show(unknown[0])} names no incident (open: {open_ids or 'none'})"
            if self.job:
                self.job.save(report)
                problem += ". Nothing was accepted, and this run's rows are kept"
            raise InputError(option("accept"), problem)
        for id in ids:
            if statuses[id] == "open":
                self.monitor.accept(id)
            elif statuses[id] == "recovered":
                self.warnings.append(f"incident {id} has recovered, so there is nothing to accept")

    def _check_read(self, predictions: Files, labels: Files | None, listener: Listener) -> None:
        if not (predictions.rows or self._is_resumed):
            raise InputError(
                "there is nothing to evaluate: the input is empty, or a header with no rows"
            )
        if self._join == "order" and labels and labels.rows != predictions.rows:
            counts = f"there are {predictions.rows:,} predictions and {labels.rows:,} labels"
            raise InputError(option("join", "order"), f" needs equal lengths, but {counts}")
        for files, noun in ((predictions, "rows"), (labels, "labels")):
            if files and files.skipped == files.rows > 0:
                raise InputError(f"all {files.rows:,} {noun} are invalid: ", files.first_skipped)
            if files and files.skipped:
                skipped = f"Skipped {files.skipped:,} of {files.rows:,} {noun}, first "
                listener.notice(skipped + files.first_skipped)

    def _warn_of_rows_left_out(self, report: Report, predictions: Files) -> None:
        rows = report.rows
        if rows.after_as_of >= predictions.rows > 0 and not report.overall.n:
            self.warnings.append(
                "every prediction is later than " + option("as_of") + f" {report.settings.as_of}"
            )
        unmatched = rows.labels_waiting + rows.labels_orphaned
        is_as_text = self._join == "id" and self._spelling.id_format == "text"
        if unmatched and is_as_text and not self._is_resumed:  # or else the option is fixed
            self.warnings.append(
                f"{unmatched:,} of {rows.labels_read:,} labels match no prediction. "
                "If ids such as 03 and 3 are the same, pass " + option("id_format", "number")
            )
