"""DailyJob: the file behind `--state`, which lets each run carry on from the last.

It holds the Monitor, the options that the first run was given, a History of the predictions and of
the labels, and the Outbox. A run holds a lock from reading the file to writing it, and writes it
once, whole. So a run that fails changes nothing, and two at once take turns.

The report is that of one run over all the files, with two exceptions. A label with no time counts
as having come in the run that brought it, so alarms and traces can differ. And a label that comes
after the retention counts as unmatched, where one run would call it too late.

Periods, windows and the maturity are fixed by the first run. `Monitor.save` and `merge --save`
write the monitor alone, without the columns and the files that were read.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from streameval.errors import InputError, Message, check_same_settings, keyword, option
from streameval.metrics.cost import Cost
from streameval.migration import read
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.report import Report
from streameval.monitoring.settings import MonitorSettings
from streameval.notify import Outbox, Receivers
from streameval.readers.fields import FIELDS, Fields, Spelling
from streameval.readers.history import History, frozen, label_words
from streameval.state import State, StrPath, lock, object_in, write, write_atomically

LONGEST_WAIT = 600  # seconds, for another run

_REMEDY = Message(
    "leave it out to use the stored one, or give a new ", keyword("state"),
    " file and keep this one, which streameval.load opens",
)  # fmt: skip
_CLASSES = ("positive", "negative")  # values may be added to these
_FIXED_SPELLING = ("timezone", "id_format")  # the rest describes only the files at hand
_OF_LABELS = ("label", "label_time")
_CELLS = ("fp", "fn", "tp", "tn")


class DailyJob(ExitStack):
    """A state file that is open for one run. Ask for the spelling, the columns and the monitor,
    add the rows, and `save`. Messages go out on leaving, once the lock has been let go.

    `given` names the options that the user gave this time. The others are as they were stored.
    """

    def __init__(
        self,
        path: StrPath,
        given: Collection[str],
        receivers: Receivers,
        tell: Callable[[str], None],
    ) -> None:
        super().__init__()
        self.path, self._given, self._receivers, self._tell = Path(path), given, receivers, tell
        self.predictions, self.labels = History(), History()
        self._monitor: Monitor | None = None
        self._spelling: State | None = None
        self._named: dict[str, list[str]] = {}
        self._outbox, self._is_saved = Outbox(), False

    def __enter__(self) -> "DailyJob":
        if self.path.is_dir():
            problem = f" {self.path} is a folder; give the name of a file"
            raise InputError(option("state"), problem)
        if not (folder := self.path.resolve().parent).is_dir():
            raise InputError(option("state"), f" {self.path}: there is no folder {folder}")
        with ExitStack() as opening:
            opening.callback(self._send)
            opening.enter_context(self._lock("lock"))
            if self.path.exists():
                self._load(read(self.path.read_bytes(), str(self.path)))
            self.push(opening.pop_all())
        return self

    @property
    def is_new(self) -> bool:
        return self._monitor is None

    def spelling(self, today: Spelling) -> Spelling:
        """How to read the values: as before, but for what was given."""
        if self._monitor is not None:
            zone = MonitorControl(self._monitor).settings.timezone
            stored = replace(Spelling(**frozen(self._spelling or {})), timezone=zone)
            given = {name: it for name, it in vars(today).items() if name in self._given}
            for name in _CLASSES:
                values = map(str, (*getattr(stored, name), *given.get(name, ())))
                given[name] = tuple(dict.fromkeys(values))
            today = replace(stored, **given)
            self._check(*({n: str(vars(it)[n]) for n in _FIXED_SPELLING} for it in (stored, today)))
            for history in (self.predictions, self.labels):
                label_words(history.label_words, today)
        self._spelling = asdict(today) | {"timezone": str(today.timezone)}
        self._spelling |= {name: list(map(str, getattr(today, name))) for name in _CLASSES}
        return today

    def check_columns(self, named: Fields, label_id: str | None, *, has_labels: bool) -> None:
        """Refuse a column that is neither the one that is read, nor named as it was before.

        Further scores and segments, and a first model version, are read from now on.
        """
        self._add_columns(named)
        today = _as_options(named) | ({"label_id": [label_id]} if label_id else {})
        read = _as_options(self.predictions.fields or Fields())
        of_labels = _as_options(self.labels.fields or Fields())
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
        if self._monitor is None:
            return Monitor(**arguments)
        control, fields = MonitorControl(self._monitor), self.predictions.fields
        stored = control.settings
        if "every" not in self._given:  # top_k is checked against it
            arguments = arguments | {"every": stored.described()["every"]}
        today = MonitorControl(Monitor(**arguments)).settings
        settings = _overlaid(stored, today, self._given, arguments.get("threshold"))
        names = (fields.score, fields.dimensions) if fields and self.predictions.added else ()
        for change in control.change_settings(settings, *names, lead=self._lead, remedy=_REMEDY):
            self._tell(f"{self.path}: " + change.message)
        return self._monitor

    def save(self, monitor: Monitor, report: Report) -> None:
        """Store the rows and, in the same write, the messages that they call for."""
        if self._receivers:
            self._outbox = self._outbox.after(report, self.path.name)
        job = {
            "spelling": self._spelling,
            "named": self._named,
            "predictions": self.predictions.to_state(),
            "labels": self.labels.to_state(),
            "outbox": self._outbox.to_state(),
        }
        write_atomically(self.path, write({"monitor": monitor.__getstate__(), "job": job}))
        self._is_saved = True

    def _load(self, contents: State) -> None:
        saved, job = contents["monitor"], contents["job"]
        if not saved or contents["spark"]:
            raise InputError(f"{self.path} holds no Monitor that a run can carry on from")
        classes = (saved["label_values"][name] for name in _CLASSES)
        if saved["settings"]["as_of"] is not None or any(classes):
            raise InputError(
                f"{self.path} was saved with an as-of time, or with label values of its own, so a "
                "run cannot carry on from it; give a new ", keyword("state"), " file",
            )  # fmt: skip
        self._monitor = object_in(contents, Monitor, source=str(self.path))
        if job is None:
            self._tell(
                f"{self.path} was not written by " + option("state") + ", so it knows neither its "
                "columns nor its files: name the columns again, and give only new rows"
            )
            return
        self._spelling, self._named = job["spelling"], job["named"]
        self.predictions, self.labels = map(History.from_state, (job["predictions"], job["labels"]))
        self._outbox = Outbox.from_state(job["outbox"])

    def _add_columns(self, named: Fields) -> None:
        if (read := self.predictions.fields) is None:
            return
        today, new = _as_options(named), read
        for name in ("score", "segment", "model_version"):
            before, given = _as_options(read).get(name, []), today.get(name, [])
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
        """Try each receiver until it fails. Other runs may add rows meanwhile, but not send."""
        if not (self._is_saved and self._receivers and self._outbox.unsent):
            return
        with self._lock("sending"):
            outbox, sent = self._stored()[1], []
            for receiver in self._receivers:
                due = outbox.due_to(receiver.fingerprint)
                for done, unsent in enumerate(due):
                    if not receiver.send(unsent.message, self.path.name):
                        self._tell(
                            "Warning: " + option("notify") + f" URL number {receiver.number} took "
                            f"no message. The next run tries again; unsent: {len(due) - done:,}"
                        )
                        break
                    sent.append((unsent.number, receiver.fingerprint))
            everyone = self._receivers.fingerprints
            if sent or outbox.for_only(everyone) != outbox:
                with self._lock("lock"):
                    contents, outbox = self._stored()
                    for number, fingerprint in sent:
                        outbox = outbox.crossed_off(number, fingerprint, everyone)
                    contents["job"]["outbox"] = outbox.for_only(everyone).to_state()
                    write_atomically(self.path, write(contents))

    def _stored(self) -> tuple[State, Outbox]:
        contents = read(self.path.read_bytes(), str(self.path))
        return contents, Outbox.from_state(contents["job"]["outbox"])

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


def _overlaid(
    stored: MonitorSettings, today: MonitorSettings, given: Collection[str], threshold: Any
) -> MonitorSettings:
    """The stored settings, with today's value for each option that was given.

    A flag gives one price, one model's threshold or one setting of the alarms, and leaves the rest.
    """
    values = {name: it for name, it in vars(today).items() if name in given}
    if "threshold" in given:
        values["thresholds"] = stored.thresholds | today.thresholds
        if isinstance(threshold, Mapping) and None not in threshold:
            del values["threshold"]
    if cells := [cell for cell in _CELLS if f"cost_{cell}" in given]:
        prices = {cell: getattr(today.prices, cell) for cell in cells}
        values["cost"] = Cost(**stored.prices.to_dict() | prices)
    parts = [name for name in ("false_alarm_every", "min_change") if name in given]
    if parts or "drift" in given or "no_drift" in given:
        values["alarms"] = today.alarms
    if parts and stored.alarms and today.alarms:
        values["alarms"] = replace(stored.alarms, **{it: vars(today.alarms)[it] for it in parts})
    return replace(stored, **values)


def _as_options(fields: Fields) -> dict[str, list[str]]:
    """Each field that has a column, as its option is written."""
    values = {name: getattr(fields, name) for name in FIELDS}
    found = {n: list(it) if isinstance(it, tuple) else [it] for n, it in values.items()}
    found["segment"] = fields.layout()["segment"] or found["segment"]
    for at, model in enumerate(fields.deciders):
        if model:
            found["decision"][at] = f"{fields.score[model]}={fields.decision[at]}"
    return {name: columns for name, columns in found.items() if columns not in ([], [None])}


def _shown(columns: list[str]) -> str:
    return ", ".join(columns) or "''"
