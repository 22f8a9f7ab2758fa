"""DailyJob: the file behind `--state`, which lets each run carry on from the last.

It holds the Monitor, the options that earlier runs were given, a FileHistory of the predictions
and of the labels, and the Outbox. A run holds a lock, and is one transaction of a StateFile. So a
run that fails changes nothing, and two at once take turns.

The report is that of one run over all the files, with two exceptions. A label with no time counts
as having come in the run that brought it, so alarms and traces can differ. And a label that comes
after the retention counts as unmatched, where one run would call it too late.

Periods, windows and the maturity are fixed by the first run. `Monitor.save` and `merge --save`
write the monitor alone, without the columns and the files that were read.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from streameval.errors import InputError, Message, check_same_settings, keyword, option
from streameval.evaluation.times import NO_TIME, Span, as_time
from streameval.monitoring.control import MonitorControl, empty_monitor
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.reporting.health import MOST_SKIPPED
from streameval.monitoring.settings import MonitorSettings
from streameval.notify import Attempt, Outbox, Receivers
from streameval.readers.fields import REPEATED, Fields, Spelling
from streameval.readers.history import FileHistory, label_words
from streameval.readers.text import Table, plain
from streameval.report.report import Report
from streameval.report.results import SettingChange
from streameval.report.sentences import Note
from streameval.run.database import Query, Session
from streameval.run.new_rows import NewRows, leave_out_unmatched
from streameval.settings.given import Given, value_of
from streameval.settings.option import Later
from streameval.settings.parsers import several
from streameval.settings.table import STORED_BINS, names_that
from streameval.state import lock
from streameval.state.sqlite import LONGEST_WAIT, storage_errors
from streameval.store import guard
from streameval.store.file import StateFile
from streameval.store.freshness import Freshness
from streameval.store.held_files import HeldFiles
from streameval.store.schema import JobRecord

_REMEDY = Message(
    "leave it out to use the stored one, or give a new ", keyword("state"),
    " file and keep this one, which streameval.load opens",
)  # fmt: skip
_OF_LABELS = ("label", "label_time")


class DailyJob(ExitStack):
    """A state file that is open for one run.

    Ask for the spelling, the columns and the monitor, `admit` the files, add their rows, `report`
    and `save`. Messages go out on leaving, once the lock has been let go.
    """

    _monitor: Monitor  # from the start, unless the job `is_new`

    def __init__(self, given: Given, tell: Callable[[str], None]) -> None:
        super().__init__()
        if given.get("join") == "order":
            why = ", as row numbers start again in each run; join by id"
            raise InputError(option("join", "order"), " cannot be used with ", option("state"), why)
        if "as_of" in given:
            why = " would leave later rows out for good, so it cannot be used with "
            raise InputError(option("as_of"), why, option("state"))
        self.path, self._given, self._tell = Path(given["state"]), given, tell
        self.is_new, self._is_saved, self._record = True, False, JobRecord()
        self._limits = guard.Limits.parse(value_of(given, "max_ahead"), given.get("max_gap"))
        self._receivers = Receivers(several(given.get("notify")))
        self._every: Span | None = None  # of this run's report, if its periods are to be joined
        self._changes: list[SettingChange] = []
        self._new_rows: list[NewRows] = []

    def __enter__(self) -> "DailyJob":
        if self.path.is_dir():
            problem = f" {self.path} is a folder; give the name of a file"
            raise InputError(option("state"), problem)
        if not (folder := self.path.resolve().parent).is_dir():
            raise InputError(option("state"), f" {self.path}: there is no folder {folder}")
        with ExitStack() as opening:
            opening.callback(self._send)
            self._file = opening.enter_context(self._opened())
            if monitor := self._file.read_monitor():
                self._load(monitor, self._file.job)
            self.push(opening.pop_all())
        self.predictions, self.labels = self._record.predictions, self._record.labels
        return self

    def spelling(self) -> Spelling:
        """Return how to read the values: as before, but for what was given."""
        stored = self._record.spelling
        today = self._record.spelling = stored.updated(self._given)
        if not self.is_new:
            self._check(_fixed_part(stored), _fixed_part(today))
            for history in (self.predictions, self.labels):
                label_words(history.label_words, today)
        return today

    def check_columns(self, *, has_labels: bool) -> None:
        """Refuse a column that is neither the one that is read, nor named as it was before.

        Further scores, decisions and segments, and a first version or hold-out, are now read too.
        """
        models = (self.predictions.fields or Fields()).score  # which a decision may name
        named = Fields(score=models).updated(self._given)
        self._add_columns(named)
        label_id = self._given.get("label_id")
        today = named.as_options() | ({"label_id": [label_id]} if label_id else {})
        read = (self.predictions.fields or Fields()).as_options()
        of_labels = (self.labels.fields or Fields()).as_options()
        read |= {name: of_labels[name] for name in _OF_LABELS if name in of_labels}
        read |= {"label_id": of_labels["id"]} if of_labels else {}
        for name, columns in today.items():
            is_of_labels = name == "label_id" or (name in _OF_LABELS and has_labels)
            is_settled = (self.labels if is_of_labels else self.predictions).fields is not None
            if is_settled and columns not in (self._record.named.get(name), read.get(name, [""])):
                self._check({name: ", ".join(read.get(name, ())) or None}, {name: _shown(columns)})
        self._record.named = today | self._record.named

    def ids_named(self) -> dict[str, Any]:
        """Return the id columns that any run has named, which a first file of labels needs."""
        named = self._record.named
        return {name: named[name][0] for name in ("id", "label_id") if name in named}

    def fields_left_out(self) -> list[str]:
        """Return the fields that a run has named "", so that no column is read for them."""
        return [name for name, columns in self._record.named.items() if columns == [""]]

    def monitor(self, given: Given, defaults: Given) -> Monitor:
        """Return the stored monitor under the given options, or a new one with these defaults."""
        if self.is_new:
            bounded = {"max_bins": STORED_BINS} if "retention" in given else {}
            self._monitor = empty_monitor(MonitorSettings.of({**defaults, **bounded, **given}))
        self._file.keep(self._monitor)
        if not self.is_new:
            self._change_settings(self._control.settings.updated(given))
        self._before, self._counts_before = self._control.clocks, self._control.engine.row_counts()
        return self._monitor

    def _change_settings(self, settings: MonitorSettings) -> None:
        """Go on under these settings. Another length of period holds for this report alone."""
        every, fields = self._control.settings.every, self.predictions.fields
        if isinstance(every, Span) and isinstance(settings.every, Span) and settings.every != every:
            self._every, settings = settings.every, replace(settings, every=every)
        names = (fields.score, fields.dimensions) if fields and self.predictions.added else ()
        control = self._control
        self._changes = control.change_settings(settings, *names, lead=self._lead, remedy=_REMEDY)

    def new_rows(self, query: Query, history: FileHistory) -> Iterator[Table]:
        """Return the rows of a query that has `:since`, set so that they include all new ones."""
        session = self.enter_context(Session(query, self._control.settings.timezone))
        self._new_rows.append(new_rows := NewRows(session, history))
        horizon, rereads = self._control.engine.ledger.horizon, bool(self._given.get("replace"))
        return new_rows.rows(horizon, rereads=rereads)

    def mark_queries(self) -> None:
        """Note how far those queries have been read, once their rows have been counted."""
        clocks, horizon = self._control.clocks, self._control.engine.ledger.horizon
        for new_rows in self._new_rows:
            is_dated = new_rows.history is self.labels and clocks.newest_label != NO_TIME
            new_rows.mark(horizon, clocks.newest_label if is_dated else clocks.newest)

    def admit(self, predictions: HeldFiles, labels: HeldFiles | None, labels_until: Any) -> None:
        """Read this run's files, and hold their times against the stream's."""
        control, limits, replaces = self._control, self._limits, bool(self._given.get("replace"))
        if labels_until is not None:
            limits.check_not_ahead(as_time(labels_until, control.settings.timezone), "labels_until")
        query = next((own for own in self._new_rows if own.history is self.labels), None)
        with self.predictions.rereading(replaces):
            predictions.hold(self.enter_context(TemporaryFile()), self._file.spill)  # noqa: SIM115
        if query:
            query.reach_back_to(predictions.times("time"))
        if labels:
            with self.labels.rereading(replaces or query is not None):
                labels.hold(self.enter_context(TemporaryFile()), self._file.spill)  # noqa: SIM115
        clocks, check = control.clocks, guard.TimeGuard(limits, in_order=False)
        idle = guard.now() - self._record.freshness.machine if self._record.freshness else 0
        stream = guard.StreamSoFar(clocks.newest, clocks.rows, control.settings.retention, idle)
        of_predictions = stream._replace(oldest=control.oldest_time())
        newest = predictions.check_times("time", check, of_predictions, limits.long_pause)
        newest = max(newest, clocks.newest)
        stream = stream._replace(
            clock=max(newest, clocks.newest_label),
            rows=clocks.rows + predictions.rows,
            newest_prediction=newest,
        )
        for files in filter(None, (predictions, labels)):
            files.check_times("label_time", guard.TimeGuard(limits, in_order=False), stream)
        if labels and query and predictions.fields.time:
            leave_out_unmatched(labels, predictions, control)
        predictions.leave_out_repeats(refuses=self._given.get("id") != "" and not replaces)
        if replaces:
            if not (predictions.fields.id or labels):
                raise InputError(option("replace"), f" needs ids, and {self.path} has none")
            control.engine.treat_repeats(replace=True)
            for table in labels.tables() if labels else ():
                control.forget_labels(plain(table["id"]))

    def check_rows_left_out(self) -> None:
        """Refuse the run if other rows hold many of its ids. Tell of corrections that came late."""
        rows, before = self._control.engine.row_counts(), self._counts_before
        reused, read = rows.reused - before.reused, rows.read - before.read
        if self._given.get("replace") and (late := rows.too_late - before.too_late):
            self._tell(
                f"Warning: {late:,} rows are past the retention, so " + option("replace", True)
                + " left them out. Any earlier rows with their ids stand"
            )  # fmt: skip
        if reused > MOST_SKIPPED * read and not self._given.get("skip_invalid"):
            raise InputError(
                f"{reused:,} of {read:,} rows have the id of an earlier row, but another score or "
                "time. If they correct those rows, pass ", option("replace", True),
                ". To leave them out, pass ", option("skip_invalid", True),
                ". If the ids are not unique, mend them, or begin a new state with ",
                option("id", ""),
            )  # fmt: skip

    def report(self, since: Any, notes: Sequence[Note]) -> Report:
        """Return the report, with its retired periods, and a finding if the rows are stale."""
        control = self._control
        stall = self._renewed().stall(guard.now(), control.clocks.latest)
        report = control.report(since, Context(every=self._every, stall=stall, notes=notes))
        return report if self._every else control.timeline().whole(report)

    def save(self, report: Report) -> None:
        """Store the rows and, in the same transaction, the messages that they call for."""
        if self._receivers:
            self._record.outbox = self._record.outbox.after(report, self.path.name)
        newest = self._control.clocks.newest
        self.predictions.newest_time = min(self.predictions.newest_time, newest)
        self._file.write_monitor(self._monitor)
        self._file.commit(replace(self._record, freshness=self._renewed()))
        self._is_saved = True
        for change in self._changes:  # only now, as a run that is refused changes no setting
            self._tell(f"{self.path}: " + change.message)

    @property
    def _control(self) -> MonitorControl:
        return MonitorControl(self._monitor)

    def _renewed(self) -> Freshness:
        """Return the freshness after this run. Only rows that move the clock on are new."""
        clocks, before = self._control.clocks, self._before
        if self._record.freshness is None:
            return Freshness(guard.now(), clocks.latest, [])
        is_untimed = clocks.newest == NO_TIME
        if clocks.rows > before.rows and (is_untimed or clocks.newest > before.newest):
            return self._record.freshness.renewed(guard.now(), clocks.latest)
        return self._record.freshness

    def _load(self, monitor: Monitor, stored: JobRecord | None) -> None:
        self._monitor, self.is_new = monitor, False
        record = self._record = stored or JobRecord()
        record.spelling = replace(record.spelling, timezone=self._control.settings.timezone)
        if record.freshness is None:
            last_written = self.path.stat().st_mtime_ns // 1_000
            record.freshness = Freshness(last_written, self._control.clocks.latest, [])
        if stored is None:
            self._tell(
                f"{self.path} was not written by " + option("state") + ", so it knows neither its "
                "columns nor its files: name the columns again, and give only new rows"
            )

    def _add_columns(self, named: Fields) -> None:
        """Read from now on the columns that an option names after those that it had."""
        today = named.as_options()
        for name in filter(today.get, names_that(Later.GROWS)):
            if (read := self.predictions.fields) is None:
                return
            before, given = read.as_options().get(name, []), today[name]
            is_same = given[: len(before)] in (before, self._record.named.get(name))
            if is_same and len(given) > len(before) and all(given):
                columns = before + given[len(before) :]
                value = columns if name in REPEATED else columns[0]
                self.predictions.extend(read.updated({name: value}))
                self._record.named[name] = given

    @property
    def _lead(self) -> str:
        return f"the figures in {self.path} were counted in another way"

    def _check(self, stored: dict[str, Any], today: dict[str, Any]) -> None:
        check_same_settings(stored, today, self._lead, _REMEDY)

    def _send(self) -> None:
        """Send each receiver what it lacks. Other runs may add rows meanwhile, but not send."""
        if not (self._is_saved and self._receivers and self._record.outbox.unsent):
            return
        with self._lock("sending"):
            with self._opened() as file:
                outbox = file.job.outbox if file.job else Outbox()
            attempts = []
            for receiver in self._receivers:
                due = outbox.due_to(receiver.fingerprint)
                tried = list(receiver.deliver(due))
                attempts += tried
                if left := len(due) - sum(attempt.is_taken for attempt in tried):
                    self._tell(
                        "Warning: " + option("notify") + f" URL number {receiver.number} did not "
                        f"take {left:,} of {len(due):,} messages. The next run tries again"
                    )
            if self._after(attempts, outbox) != outbox:
                with self._opened() as file:
                    if file.job:
                        file.job.outbox = self._after(attempts, file.job.outbox)
                        file.commit(file.job)

    def _after(self, attempts: list[Attempt], outbox: Outbox) -> Outbox:
        return reduce(Outbox.crossed_off, attempts, outbox).for_only(self._receivers.fingerprints)

    @contextmanager
    def _opened(self) -> Iterator[StateFile]:
        with self._lock("lock"), storage_errors(self.path), closing(StateFile(self.path)) as file:
            yield file

    @contextmanager
    def _lock(self, suffix: str) -> Iterator[None]:
        """Hold a lock on an empty file beside the state."""
        target = self.path.resolve()
        path = target.with_name(f".{target.name[:200]}.{suffix}")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(option("state"), f" {self.path} cannot be written: permission denied")
        if not (held := lock(path, 1)):
            self._tell(f"Waiting for another run that is using {self.path}")
            tries = (lock(path, 1) for _ in range(1, LONGEST_WAIT))  # short, to let Ctrl+C in
            if not (held := next(filter(None, tries), None)):
                raise InputError(f"{self.path} is in use by another run; try again when it ends")
        with closing(held):
            yield


def _fixed_part(spelling: Spelling) -> dict[str, str]:
    """Return what must not change. The rest of a spelling describes only the files at hand."""
    fixed = names_that(Later.FIXED)
    return {name: str(value) for name, value in vars(spelling).items() if name in fixed}


def _shown(columns: list[str]) -> str:
    return ", ".join(columns) or "''"
