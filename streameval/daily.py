"""DailyJob: the file behind `--state`, which lets each run carry on from the last.

It holds the Monitor, the options that earlier runs were given, a History of the predictions and of
the labels, and the Outbox. A run holds a lock, and is one transaction of a StateFile. So a run that
fails changes nothing, and two at once take turns.

The report is that of one run over all the files, with two exceptions. A label with no time counts
as having come in the run that brought it, so alarms and traces can differ. And a label that comes
after the retention counts as unmatched, where one run would call it too late.

Periods, windows and the maturity are fixed by the first run. `Monitor.save` and `merge --save`
write the monitor alone, without the columns and the files that were read.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from streameval.errors import InputError, Message, check_same_settings, keyword, option
from streameval.evaluation.times import NO_TIME, Span
from streameval.monitoring.context import Context
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.health import MOST_SKIPPED
from streameval.monitoring.monitor import Monitor
from streameval.notify import Attempt, Outbox, Receivers
from streameval.readers.fields import Fields, Spelling
from streameval.readers.history import History, label_words
from streameval.readers.text import plain
from streameval.report.report import Report
from streameval.state import State, StrPath, from_state, lock, to_state
from streameval.state.sqlite import LONGEST_WAIT, storage_errors
from streameval.store import guard
from streameval.store.file import StateFile
from streameval.store.freshness import Freshness
from streameval.store.held_files import HeldFiles
from streameval.store.options import (
    MAX_BINS,
    as_options,
    kept_settings,
    kept_spelling,
    spelling_from,
    state_of_spelling,
)

_REMEDY = Message(
    "leave it out to use the stored one, or give a new ", keyword("state"),
    " file and keep this one, which streameval.load opens",
)  # fmt: skip
_FIXED_SPELLING = ("timezone", "id_format")  # the rest describes only the files at hand
_OF_LABELS = ("label", "label_time")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What holds for one run of a job. `given` names the other options that the user gave."""

    given: Collection[str]
    urls: Collection[Any]
    limits: guard.Limits
    replaces: bool


class DailyJob(ExitStack):
    """A state file that is open for one run.

    Ask for the spelling, the columns and the monitor, `admit` the files, add their rows, `report`
    and `save`. Messages go out on leaving, once the lock has been let go.
    """

    def __init__(self, path: StrPath, options: RunOptions, tell: Callable[[str], None]) -> None:
        super().__init__()
        self.path, self.options, self._tell = Path(path), options, tell
        self.predictions, self.labels = History(), History()
        self._receivers = Receivers(options.urls)
        self._monitor: Monitor | None = None
        self._spelling: State | None = None
        self._named: dict[str, list[str]] = {}
        self._freshness: Freshness | None = None
        self._every: Span | None = None  # of this run's report, if its periods are to be joined
        self._outbox, self._is_saved = Outbox(), False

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
        return self

    @property
    def is_new(self) -> bool:
        return self._monitor is None

    def spelling(self, today: Spelling) -> Spelling:
        """How to read the values: as before, but for what was given."""
        if self._monitor is not None:
            stored = spelling_from(self._spelling, MonitorControl(self._monitor).settings.timezone)
            today = kept_spelling(stored, today, self.options.given)
            self._check(*({n: str(vars(it)[n]) for n in _FIXED_SPELLING} for it in (stored, today)))
            for history in (self.predictions, self.labels):
                label_words(history.label_words, today)
        self._spelling = state_of_spelling(today)
        return today

    def check_columns(self, named: Fields, label_id: str | None, *, has_labels: bool) -> None:
        """Refuse a column that is neither the one that is read, nor named as it was before.

        Further scores and segments, and a first model version, are read from now on.
        """
        self._add_columns(named)
        today = as_options(named) | ({"label_id": [label_id]} if label_id else {})
        read = as_options(self.predictions.fields or Fields())
        of_labels = as_options(self.labels.fields or Fields())
        read |= {name: of_labels[name] for name in _OF_LABELS if name in of_labels}
        read |= {"label_id": of_labels["id"]} if of_labels else {}
        for name, columns in today.items():
            is_of_labels = name == "label_id" or (name in _OF_LABELS and has_labels)
            is_settled = (self.labels if is_of_labels else self.predictions).fields is not None
            if is_settled and columns not in (self._named.get(name), read.get(name, [""])):
                self._check({name: ", ".join(read.get(name, ())) or None}, {name: _shown(columns)})
        self._named = today | self._named

    def for_first_labels(self, named: Fields, label_id: str | None) -> tuple[Fields, str | None]:
        """Today's columns with the ids that were named before, which a first label file needs."""
        own, theirs = (next(iter(self._named.get(name, ())), None) for name in ("id", "label_id"))
        return replace(named, id=named.id or own), label_id or theirs

    def monitor(self, arguments: dict[str, Any]) -> Monitor:
        """The stored monitor, under those of the arguments that were given, or a new one."""
        if arguments.get("as_of") is not None:
            raise InputError(
                option("as_of"), " would leave later rows out for good, so it cannot be used with ",
                option("state"),
            )  # fmt: skip
        given = self.options.given
        if self._monitor is None:
            if arguments.get("retention") is not None and "max_bins" not in given:
                arguments = arguments | {"max_bins": MAX_BINS}
            monitor = Monitor(**arguments)
        else:
            monitor = self._monitor
        self._file.keep(monitor)
        control, fields = MonitorControl(monitor), self.predictions.fields
        if self._monitor is not None:
            stored = control.settings
            settings = kept_settings(stored, arguments, given)
            is_report_only = isinstance(stored.every, Span) and isinstance(settings.every, Span)
            if is_report_only and settings.every != stored.every:
                assert isinstance(settings.every, Span)
                self._every, settings = settings.every, replace(settings, every=stored.every)
            names = (fields.score, fields.dimensions) if fields and self.predictions.added else ()
            changes = control.change_settings(settings, *names, lead=self._lead, remedy=_REMEDY)
            for change in changes:
                self._tell(f"{self.path}: " + change.message)
        self._before, self._counts_before = control.clocks, control.row_counts()
        return monitor

    def admit(self, monitor: Monitor, predictions: HeldFiles, labels: HeldFiles | None) -> None:
        """Read this run's files, and hold their times against the stream's."""
        for files, history in ((predictions, self.predictions), (labels, self.labels)):
            if files:
                with history.rereading(self.options.replaces):
                    files.hold(self.enter_context(TemporaryFile()), self._file.spill)  # noqa: SIM115
        control, limits = MonitorControl(monitor), self.options.limits
        clocks, check = control.clocks, guard.TimeGuard(limits, in_order=False)
        idle = guard.now() - self._freshness.machine if self._freshness else 0
        stream = guard.Stream(clocks.newest, clocks.rows, control.settings.retention, idle)
        of_predictions = stream._replace(oldest=clocks.oldest)
        newest = predictions.check_times("time", check, of_predictions, limits.long_pause)
        newest = max(newest, clocks.newest)
        stream = stream._replace(
            clock=max(newest, clocks.newest_label),
            rows=clocks.rows + predictions.rows,
            newest_prediction=newest,
        )
        for files in filter(None, (predictions, labels)):
            files.check_times("label_time", guard.TimeGuard(limits, in_order=False), stream)
        if self.options.replaces:
            if not (predictions.fields.id or labels):
                raise InputError(option("replace"), f" needs ids, and {self.path} has none")
            control.treat_repeats(replace=True)
            for table in labels.tables() if labels else ():
                control.forget_labels(plain(table["id"]))

    def check_ids(self, monitor: Monitor) -> None:
        """Refuse the run if many of its rows were left out, as other rows hold their ids."""
        rows, before = MonitorControl(monitor).row_counts(), self._counts_before
        reused, read = rows.reused - before.reused, rows.read - before.read
        if reused > MOST_SKIPPED * read:
            raise InputError(
                f"{reused:,} of {read:,} rows have the id of an earlier row, but another score or "
                "time. If they correct those rows, pass ", option("replace", True),
                ". To leave them out, pass ", option("skip_invalid", True),
                ". If the ids are not unique, mend them, or begin a new state with ",
                option("id", ""),
            )  # fmt: skip

    def report(self, monitor: Monitor, since: Any) -> Report:
        """Return the report, with its retired periods, and a finding if the rows are stale."""
        control = MonitorControl(monitor)
        stall = self._renewed(control).stall(guard.now(), control.clocks.latest)
        report = control.report(since, Context(every=self._every, stall=stall))
        return report if self._every else control.timeline().whole(report)

    def save(self, monitor: Monitor, report: Report) -> None:
        """Store the rows and, in the same transaction, the messages that they call for."""
        control = MonitorControl(monitor)
        if self._receivers:
            self._outbox = self._outbox.after(report, self.path.name)
        self.predictions.newest_time = min(self.predictions.newest_time, control.clocks.newest)
        job = {
            "spelling": self._spelling,
            "named": self._named,
            "predictions": to_state(self.predictions),
            "labels": to_state(self.labels),
            "outbox": to_state(self._outbox),
            "freshness": self._renewed(control)._asdict(),
        }
        self._file.write_monitor(monitor)
        self._file.commit(job)
        self._is_saved = True

    def _renewed(self, control: MonitorControl) -> Freshness:
        """Return the freshness after this run. Only rows that move the clock on are new."""
        clocks, before = control.clocks, self._before
        if self._freshness is None:
            return Freshness(guard.now(), clocks.latest, [])
        is_untimed = clocks.newest == NO_TIME
        if clocks.rows > before.rows and (is_untimed or clocks.newest > before.newest):
            return self._freshness.renewed(guard.now(), clocks.latest)
        return self._freshness

    def _load(self, monitor: Monitor, job: State | None) -> None:
        self._monitor = monitor
        last_written = self.path.stat().st_mtime_ns // 1_000
        self._freshness = Freshness(last_written, MonitorControl(monitor).clocks.latest, [])
        if job is None:
            self._tell(
                f"{self.path} was not written by " + option("state") + ", so it knows neither its "
                "columns nor its files: name the columns again, and give only new rows"
            )
            return
        self._spelling, self._named = job["spelling"], job["named"]
        self.predictions = from_state(History, job["predictions"])
        self.labels = from_state(History, job["labels"])
        self._outbox = from_state(Outbox, job["outbox"])
        if job["freshness"]:
            self._freshness = Freshness(**job["freshness"])

    def _add_columns(self, named: Fields) -> None:
        if (read := self.predictions.fields) is None:
            return
        today, new = as_options(named), read
        for name in ("score", "segment", "model_version"):
            before, given = as_options(read).get(name, []), today.get(name, [])
            is_same = given[: len(before)] in (before, self._named.get(name))
            if not (is_same and len(given) > len(before) and all(given)):
                continue
            value = getattr(named, name)
            if isinstance(value, tuple):
                value = getattr(read, name) + value[len(before) :]
            new = replace(new, **{name: value})
            if name == "segment":
                new = replace(new, bands=named.bands)
            self._named[name] = given
        self.predictions.extend(new)

    @property
    def _lead(self) -> str:
        return f"the figures in {self.path} were counted in another way"

    def _check(self, stored: dict[str, Any], today: dict[str, Any]) -> None:
        check_same_settings(stored, today, self._lead, _REMEDY)

    def _send(self) -> None:
        """Send each receiver what it lacks. Other runs may add rows meanwhile, but not send."""
        if not (self._is_saved and self._receivers and self._outbox.unsent):
            return
        with self._lock("sending"):
            with self._opened() as file:
                outbox = from_state(Outbox, file.job["outbox"]) if file.job else Outbox()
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
                        outbox = self._after(attempts, from_state(Outbox, file.job["outbox"]))
                        file.commit(file.job | {"outbox": to_state(outbox)})

    def _after(self, attempts: list[Attempt], outbox: Outbox) -> Outbox:
        return reduce(Outbox.crossed_off, attempts, outbox).for_only(self._receivers.fingerprints)

    @contextmanager
    def _opened(self) -> Iterator[StateFile]:
        with self._lock("lock"), storage_errors(self.path), closing(StateFile(self.path)) as file:
            yield file

    @contextmanager
    def _lock(self, suffix: str) -> Iterator[None]:
        """A lock on an empty file beside the state."""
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


def _shown(columns: list[str]) -> str:
    return ", ".join(columns) or "''"
