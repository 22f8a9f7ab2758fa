"""What every executor needs to know: the columns, their spelling and the monitor's settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from streameval.errors import InputError, InputTypeError
from streameval.evaluation.times import NO_TIME, Span
from streameval.monitoring.breakdown.dimensions import UNNAMED
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.settings import MonitorSettings
from streameval.readers.convert import Converter
from streameval.readers.fields import Fields, Spelling
from streameval.settings.given import check_names, value_of
from streameval.settings.option import arguments_of
from streameval.settings.table import OPTIONS, ClassOptions, LogOptions, MonitorOptions

_SETTINGS = arguments_of(MonitorOptions).keys() - arguments_of(ClassOptions).keys()


@dataclass(frozen=True, kw_only=True)
class Job:
    """The arguments of `evaluate` or a Sink, checked, in a form that can be sent to executors."""

    predictions: Fields
    labels: Fields | None = None  # of a second table
    spelling: Spelling = field(default_factory=Spelling)
    skip_invalid: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    # For each dimension, the segments that get figures of their own in every partition.
    segments: Sequence[Sequence[str]] = ()
    newest: int = NO_TIME  # the newest prediction of all, where the retention needs it

    @classmethod
    def parse(cls, *, joined: bool, **given: Any) -> "Job":
        """Check a user's arguments, so that nothing starts on the cluster with bad ones."""
        check_names(given, LogOptions)
        if "since" in given:
            raise InputTypeError("unexpected argument 'since'; give it to report()")
        for name in given:
            if OPTIONS[name].needs_order:
                raise InputError(
                    f"{name} depends on the order of the rows, which Spark does not keep; "
                    "use periods, such as every='1d', or filter the DataFrame"
                )
        job = cls(
            predictions=Fields.of(given),
            spelling=Spelling().updated(given | {"timezone": str(value_of(given, "timezone"))}),
            skip_invalid=value_of(given, "skip_invalid"),
            settings={name: given[name] for name in given if name in _SETTINGS},
        )
        if not job.predictions.score:
            raise InputError("score names no column")
        Converter(job.predictions, job.spelling)  # which checks the spelling
        job._check_settings()
        if not (joined or job.predictions.label):
            raise InputError("label names no column; give one, or a DataFrame of labels=")
        return job._joined() if joined else job

    @property
    def sides(self) -> dict[str, Fields]:
        """The columns of each table, by the name that messages call it."""
        return {"predictions": self.predictions} | ({"labels": self.labels} if self.labels else {})

    @property
    def dimensions(self) -> list[Any]:
        """The dimensions as the monitor has them: with no segment column, an unnamed one leads."""
        named = self.predictions.dimensions
        return list(named) if any(self.predictions.segment) else [UNNAMED, *named]

    def monitor(self) -> Monitor:
        """Return an empty monitor for one partition: it takes rows in any order, with no alarms."""
        monitor = Monitor(drift=False, **self.settings)
        reserved: Any = zip_longest(self.dimensions, self.segments, fillvalue=())
        MonitorControl(monitor).engine.take_any_order(dict(reserved))
        return monitor

    def _joined(self) -> "Job":
        """Return the job with the label's columns moved to a second table, joined by id."""
        own = self.predictions
        if own.id is None:
            raise InputError("labels are joined by id; pass id=, a column of both DataFrames")
        labels = Fields(id=own.id, label=own.label, label_time=own.label_time)
        return replace(self, predictions=replace(own, label=None, label_time=None), labels=labels)

    def _check_settings(self) -> None:
        settings = MonitorSettings.of(self.settings)
        every = settings.every
        if isinstance(every, Span) and not every.timed:
            raise InputError(
                "periods by rows depend on the order of the rows, which Spark does not keep; "
                "give every as a duration, such as '1d'"
            )
        timed = settings.needing_time or (every and "every")
        if timed and self.predictions.time is None:
            raise InputError(f"{timed} needs each row's time; name its column with time=")
        if settings.prices.needs_amount and self.predictions.amount is None:
            raise InputError("the prices need each row's amount; name its column with amount=")
