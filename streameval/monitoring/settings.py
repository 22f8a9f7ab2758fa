"""MonitorSettings: the choices that a Monitor has beyond an Evaluator's."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Final, Literal, Self

from streameval.errors import InputError, Message, OptionError, option, show
from streameval.evaluation.columns import number_or_nan
from streameval.evaluation.settings import SETTINGS, SPAN, Settings, as_count
from streameval.evaluation.times import (
    Span,
    as_duration,
    as_period,
    as_time,
    as_zone,
    duration_text,
    iso,
)
from streameval.judging import Sensitivity
from streameval.metrics.rules import as_rule
from streameval.state import State, saved_by_hand
from streameval.state.schema import MapOf, Maybe

AUTO: Final = "auto"
MOST_SEGMENTS = 10_000
DRAWING_BINS = 2**14  # finer than any chart can show


MONITOR_SETTINGS = SETTINGS | {
    "thresholds": MapOf(float),  # of the models that do not use "threshold"
    "at": [str],
    "every": SPAN,  # or "auto", or months such as "1mo"
    "timezone": str,
    "silence": str,
    "maturity": int | None,
    "retention": int | None,
    "top_k": int | None,
    "trace": int | str | None,
    "as_of": int | None,
    "max_segments": int,
    "alarms": Maybe(Sensitivity),
    "reference": Maybe([int]),
}


@saved_by_hand(MONITOR_SETTINGS)
@dataclass(frozen=True, kw_only=True)
class MonitorSettings(Settings):
    """Monitor's arguments, checked. Times and durations are in microseconds."""

    thresholds: dict[str, float]  # of the models that have their own
    every: Span | Literal["auto"] | None
    timezone: str
    silence: str
    maturity: int | None
    retention: int | None
    top_k: int | None
    trace: int | Literal["auto"] | None
    as_of: int | None
    max_segments: int
    alarms: Sensitivity | None
    reference: tuple[int, int] | None  # the span of time that the user pinned

    @classmethod
    def extend(cls, settings: Settings, alarms: Sensitivity | None, **given: Any) -> Self:
        """An evaluator's settings with the rest of Monitor's arguments, as the user gave them."""
        every, maturity, retention = given["every"], given["maturity"], given["retention"]
        as_of, top_k, trace = given["as_of"], given["top_k"], given["trace"]
        if given["silence"] not in ("unknown", "negative"):
            problem = f" must be 'unknown' or 'negative', not {show(given['silence'])}"
            raise InputError(option("silence"), problem)
        if top_k is not None and every in (None, AUTO):
            raise InputError(
                option("top_k"), " is a number of alerts in each period, so give ",
                option("every"), ", such as '1d'",
            )  # fmt: skip
        if maturity is not None:
            maturity = as_duration(maturity, "maturity", allow_zero=True)
            every = AUTO if every is None else every  # only periods can mature
        timezone = str(given["timezone"])  # a ZoneInfo, or UTC, gives its name
        as_zone(timezone)
        rules = () if given["at"] is None else given["at"]
        rules = rules if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
        return cls(
            **vars(replace(settings, at=tuple(dict.fromkeys(as_rule(it, "at") for it in rules)))),
            thresholds=given["thresholds"],
            every=every if every in (None, AUTO) else as_period(every, "every"),
            timezone=timezone,
            silence=given["silence"],
            maturity=maturity,
            retention=None if retention is None else as_duration(retention, "retention"),
            top_k=None if top_k is None else as_count(top_k, "top_k"),
            trace=trace if trace in (None, AUTO) else as_count(trace, "trace"),
            as_of=None if as_of is None else as_time(as_of, timezone, "as_of"),
            max_segments=as_count(given["max_segments"], "max_segments", most=MOST_SEGMENTS),
            alarms=alarms,
            reference=_as_reference(given["reference"], timezone),
        )

    @property
    def needing_time(self) -> str | None:
        if isinstance(self.every, Span) and self.every.timed:
            return Message(f"every={self.every}", flags=f"--every {self.every}")
        needing = "maturity", "retention", "as_of", "reference"
        given = (n for n in needing if getattr(self, n) is not None)
        return next(map(option, given), super().needing_time)

    def threshold_of(self, model: str) -> float:
        return self.thresholds.get(model, self.threshold)

    def for_drawing(self) -> Self:
        """With a small sketch, for automatic periods and traces, which are only drawn."""
        return replace(self, max_bins=self.max_bins and min(self.max_bins, DRAWING_BINS))

    def described(self) -> dict[str, Any]:
        options = self._own_state()
        for name in ("maturity", "retention"):
            options[name] = options[name] and duration_text(options[name])
        options |= {name: options[name] or None for name in ("thresholds", "at")}
        if self.reference:
            options["reference"] = "/".join(iso(time, self.timezone) for time in self.reference)
        alarms = options.pop("alarms")
        return super().described() | options | {"no_drift": alarms is None} | (alarms or {})

    def _counting(self) -> dict[str, Any]:
        return Settings._counting(replace(self, trace=None, alarms=None, reference=None))

    def to_state(self) -> State:
        return super().to_state() | self._own_state()

    def _own_state(self) -> State:
        return {
            "thresholds": dict(self.thresholds),
            "at": list(self.at),
            "every": self.every.to_plain() if isinstance(self.every, Span) else self.every,
            "timezone": self.timezone,
            "silence": self.silence,
            "maturity": self.maturity,
            "retention": self.retention,
            "top_k": self.top_k,
            "trace": self.trace,
            "as_of": self.as_of,
            "max_segments": self.max_segments,
            "alarms": self.alarms and self.alarms.to_state(),
            "reference": self.reference,
        }

    @staticmethod
    def from_state(state: State) -> "MonitorSettings":
        every = state["every"]
        return MonitorSettings(
            **vars(replace(Settings.from_state(state), at=tuple(state["at"]))),
            thresholds=state["thresholds"],
            every=every if every in (None, AUTO) else as_period(every, "every"),
            timezone=state["timezone"],
            silence=state["silence"],
            maturity=state["maturity"],
            retention=state["retention"],
            top_k=state["top_k"],
            trace=state["trace"],
            as_of=state["as_of"],
            max_segments=state["max_segments"],
            alarms=state["alarms"] and Sensitivity.from_state(state["alarms"]),
            reference=state["reference"] and tuple(state["reference"]),
        )


def _as_reference(given: Any, timezone: str) -> tuple[int, int] | None:
    """Return the times of a span that is given as a pair, or as text with a slash. "" is none."""
    if given is None or (isinstance(given, str) and not given):
        return None
    ends = given.split("/") if isinstance(given, str) else given
    if not (isinstance(ends, list | tuple) and len(ends) == 2):
        raise OptionError("reference", given, "is not a span such as '2025-01-01/2025-03-01'")
    start, end = (as_time(time, timezone, "reference") for time in ends)
    if start >= end:
        raise OptionError("reference", given, "must end after it begins")
    return start, end


def split_thresholds(given: Any) -> tuple[Any, dict[str, float]]:
    """The threshold of most models, and those of the named ones. In a dict, None is the rest."""
    if not isinstance(given, Mapping):
        return given, {}
    named = {str(model): it for model, it in given.items() if model is not None}
    for value in named.values():
        if math.isnan(number_or_nan(value)):
            raise OptionError("threshold", value, "is not a number")
    return given.get(None, Settings.threshold), {m: number_or_nan(it) for m, it in named.items()}
