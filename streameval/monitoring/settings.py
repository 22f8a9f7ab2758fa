"""MonitorSettings: the choices that a Monitor has beyond an Evaluator's."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from streameval.errors import InputError, Message, option
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import Span, duration_text, iso
from streameval.judging import Sensitivity, sensitivity_of
from streameval.metrics.cost import Cost, reviewing
from streameval.settings.given import Given, resets_in, value_of
from streameval.settings.parsers import AUTO as AUTO
from streameval.settings.parsers import period
from streameval.settings.table import OF_ALARMS, OPTIONS, PRICES
from streameval.state import saved, saved_as
from streameval.state.schema import Default, Maybe

DRAWING_BINS = 2**14  # finer than any chart can show


def _plain_period(every: Span | str) -> int | str:
    return every.to_plain() if isinstance(every, Span) else every


@saved(
    at=tuple[str, ...],
    on_flag=Default(Maybe(str), None),
    every=Maybe(saved_as(int | str, _plain_period, lambda plain: period(plain, "every"))),
)
@dataclass(frozen=True, kw_only=True)
class MonitorSettings(Settings):
    """Monitor's arguments, checked. Times and durations are in microseconds.

    A field that has the name of an option gets its default and its parser from the table.
    """

    thresholds: dict[str, float]  # of the models that have their own
    every: Span | Literal["auto"] | None
    timezone: str
    silence: str
    on_flag: str | None
    maturity: int | None
    retention: int | None
    top_k: int | None
    trace: int | Literal["auto"] | None
    as_of: int | None
    max_segments: int
    alarms: Sensitivity | None
    reference: tuple[int, int] | None  # the span of time that the user pinned

    @classmethod
    def of(cls, given: Given) -> Self:
        """Return the settings of a new monitor. Options that are not its own are ignored."""
        defaults = {name: OPTIONS[name].default for name in cls._options()}
        settings = cls(**defaults, thresholds={}, alarms=Sensitivity.parse())._with(given)
        settings.check()
        if settings.maturity is not None and settings.every is None:
            return replace(settings, every=AUTO)  # only periods can mature
        return settings

    def updated(self, given: Given) -> Self:
        """Return the settings of a later run: these, but for what was given or reset.

        A threshold or a least change can be given for one model or kind, which leaves the others.
        """
        resets, kept = resets_in(given), self
        if self.cost is None:  # there is no price to reset, and a default one would turn prices on
            resets = {name: value for name, value in resets.items() if not name.startswith("cost")}
        if "threshold" in resets:
            kept = replace(kept, thresholds={})
        if "min_change" in resets and self.alarms:
            kept = replace(kept, alarms=Sensitivity.parse(self.alarms.false_alarm_every))
        return kept._with({**given, **resets})

    def check(self) -> None:
        super().check()
        if self.top_k is not None and self.every in (None, AUTO):
            raise InputError(
                option("top_k"), " is a number of alerts in each period, so give ",
                option("every"), ", such as '1d'",
            )  # fmt: skip

    @classmethod
    def _options(cls) -> list[str]:
        return [field.name for field in fields(cls) if field.name in OPTIONS]

    def _with(self, given: Given) -> Self:
        """Return a copy that has the given options, checked."""
        timezone = OPTIONS["timezone"].checked("timezone", given.get("timezone", self.timezone))
        values = vars(self) | {
            name: OPTIONS[name].checked(name, given[name], timezone)
            for name in self._options()
            if name in given
        }
        if "threshold" in given:
            by_model = values["threshold"]
            values["threshold"] = by_model.pop(None, self.threshold)
            values["thresholds"] = self.thresholds | by_model
        if prices := {name.removeprefix("cost_"): given[name] for name in PRICES if name in given}:
            values["cost"] = Cost(**(values["cost"] or Cost()).to_dict() | prices)
        values["at"], values["alarms"] = values["at"] or (), self._alarms(given)
        return type(self)(**values)

    def _alarms(self, given: Given) -> Sensitivity | None:
        """Return the alarms' settings. Giving any of them turns the alarms on."""
        if "drift" in given:
            return sensitivity_of(given["drift"])
        if not given.keys() & OF_ALARMS.keys():
            return self.alarms
        if value_of(given, "no_drift"):
            return None
        kept = self.alarms or Sensitivity.parse()
        return Sensitivity.parse(
            given.get("false_alarm_every", kept.false_alarm_every),
            kept.min_change | (given.get("min_change") or {}),
        )

    @property
    def needing_time(self) -> str | None:
        if isinstance(self.every, Span) and self.every.timed:
            return Message(f"every={self.every}", flags=f"--every {self.every}")
        needing = "maturity", "retention", "as_of", "reference"
        given = (name for name in needing if getattr(self, name) is not None)
        return next(map(option, given), super().needing_time)

    @property
    def threshold_prices(self) -> Cost:
        return reviewing(self.prices) if self.on_flag == "review" else self.prices

    def threshold_of(self, model: str) -> float:
        return self.thresholds.get(model, self.threshold)

    def for_drawing(self) -> Self:
        """Return these with a small sketch, for automatic periods and traces, which are drawn."""
        return replace(self, max_bins=self.max_bins and min(self.max_bins, DRAWING_BINS))

    def described(self) -> dict[str, Any]:
        options = super().described()
        for name in ("maturity", "retention"):
            options[name] = options[name] and duration_text(options[name])
        options |= {name: options[name] or None for name in ("thresholds", "at")}
        if self.reference:
            options["reference"] = "/".join(iso(time, self.timezone) for time in self.reference)
        alarms = options.pop("alarms")
        return options | {"no_drift": alarms is None} | (alarms or {})

    def _counting(self) -> dict[str, Any]:
        return Settings._counting(replace(self, trace=None, alarms=None, reference=None))
