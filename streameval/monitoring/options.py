"""The choices that a Monitor has beyond an Evaluator's."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Final, Literal

from streameval.evaluation.columns import number_or_nan
from streameval.evaluation.errors import show
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import Span, as_datetime, as_duration, as_span, as_time, as_zone
from streameval.monitoring.report import ReportSettings

AUTO: Final = "auto"
MOST_SEGMENTS = 10_000
DRAWING_BINS = 2**14


@dataclass(frozen=True, kw_only=True)
class Options:
    """Times and durations are in microseconds."""

    every: Span | Literal["auto"] | None
    timezone: str
    silence: str
    maturity: int | None
    retention: int | None
    top_k: int | None
    trace: int | Literal["auto"] | None
    as_of: int | None
    max_segments: int

    @classmethod
    def parse(cls, **given: Any) -> "Options":
        every, maturity, retention = given["every"], given["maturity"], given["retention"]
        timezone, as_of, top_k, trace = (given[n] for n in ("timezone", "as_of", "top_k", "trace"))
        if given["silence"] not in ("unknown", "negative"):
            raise ValueError(
                f"silence must be 'unknown' or 'negative', not {show(given['silence'])}"
            )
        if top_k is not None and every in (None, AUTO):
            raise ValueError(
                "top_k is a number of alerts in each period, so give every, such as '1d'"
            )
        if maturity is not None:
            maturity = as_duration(maturity, "maturity", allow_zero=True)
            every = AUTO if every is None else every  # only periods can mature
        name = str(timezone)  # a ZoneInfo, or UTC, gives its name
        as_zone(name)
        return cls(
            every=every if every in (None, AUTO) else as_span(every, "every"),
            timezone=name,
            silence=given["silence"],
            maturity=maturity,
            retention=None if retention is None else as_duration(retention, "retention"),
            top_k=None if top_k is None else _count(top_k, "top_k"),
            trace=trace if trace in (None, AUTO) else _count(trace, "trace"),
            as_of=None if as_of is None else as_time(as_of, name, "as_of"),
            max_segments=_count(given["max_segments"], "max_segments", MOST_SEGMENTS),
        )

    @property
    def needing_time(self) -> str | None:
        """The name of an option that cannot work unless every prediction has a time."""
        if isinstance(self.every, Span) and self.every.timed:
            return f"every={self.every}"
        given = (n for n in ("maturity", "retention", "as_of") if getattr(self, n) is not None)
        return next(given, None)

    def check_same(self, other: "Options") -> None:
        """Refuse to merge figures that were counted in different ways."""
        ours, theirs = self._readable(), other._readable()
        for name, value in ours.items():
            if name != "trace" and value != theirs[name]:
                raise ValueError(f"cannot merge: {name} differs, {value} against {theirs[name]}")

    def describe(self, settings: Settings, every: Span | None) -> ReportSettings:
        readable = self._readable()
        shown = ("timezone", "silence", "maturity", "retention", "top_k", "as_of")
        return ReportSettings(
            threshold=settings.threshold,
            cost=settings.cost,
            window=_length(settings.window),
            half_life=_length(settings.half_life),
            every=_length(every),
            every_is_automatic=self.every == AUTO,
            trace_is_automatic=self.trace == AUTO,
            **{name: readable[name] for name in shown},
        )

    def _readable(self) -> dict[str, Any]:
        return vars(self) | {
            "maturity": None if self.maturity is None else timedelta(microseconds=self.maturity),
            "retention": None if self.retention is None else timedelta(microseconds=self.retention),
            "as_of": None if self.as_of is None else as_datetime(self.as_of, self.timezone),
        }

    def to_dict(self) -> dict[str, Any]:
        every = self.every.to_plain() if isinstance(self.every, Span) else self.every
        return vars(self) | {"every": every}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Options":
        options = cls(**state)
        if options.every in (None, AUTO):
            return options
        return replace(options, every=as_span(options.every, "every"))


def for_drawing(settings: Settings) -> Settings:
    """The same with a small sketch, for automatic periods and traces, which are only drawn."""
    return replace(settings, max_bins=settings.max_bins and min(settings.max_bins, DRAWING_BINS))


def _count(value: Any, name: str, most: int = 2**62) -> int:
    number = 0.0 if isinstance(value, bool) else number_or_nan(value)
    if not (1 <= number <= most and number.is_integer()):
        limits = "of at least 1" if most == 2**62 else f"from 1 to {most:,}"
        raise ValueError(f"{name} {show(value)} is not a whole number {limits}")
    return int(number)


def _length(span: Span | None) -> int | timedelta | None:
    if span is None:
        return None
    return timedelta(microseconds=span.length) if span.timed else span.length
