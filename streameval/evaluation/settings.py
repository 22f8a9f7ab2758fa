"""Settings: an Evaluator's arguments, checked, which decide what it counts and how."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from streameval.errors import (
    InputError,
    InputTypeError,
    OptionError,
    check_same_settings,
    option,
    show,
)
from streameval.evaluation.columns import number_or_nan
from streameval.evaluation.times import Span, as_period, as_span
from streameval.metrics.cost import Cost
from streameval.state import saved, saved_as, to_state
from streameval.state.schema import Default, Maybe

MAX_BINS = 2**20

_UNIT_PRICES = Cost()


# A number of rows, a duration such as "7d", or months such as "1mo".
_SAVED_SPAN = saved_as(int | str, Span.to_plain, lambda plain: as_period(plain, "a saved span"))
_SAVED_PRICES: dict[str, Any] = dict.fromkeys(("fp", "fn", "tp", "tn"), float | str)
_SAVED_PRICES |= {"review": Default(float | str, 0.0)}


@saved(
    threshold=saved_as(float, float, lambda score: as_threshold(score, "threshold")),
    cost=Maybe(saved_as(_SAVED_PRICES, Cost.to_dict, lambda prices: Cost(**prices))),
    window=Maybe(_SAVED_SPAN),
    half_life=Maybe(_SAVED_SPAN),
    max_bins=Maybe(saved_as(int, int, lambda bins: as_bins(bins, "max_bins"))),
    without=("at",),
)
@dataclass(frozen=True, kw_only=True)
class Settings:
    """An Evaluator's arguments as `parse` has checked them. Evaluator says what each means."""

    threshold: float = 0.5
    cost: Cost | None = None
    window: Span | None = None
    half_life: Span | None = None
    max_bins: int | None = MAX_BINS
    at: tuple[str, ...] = ()  # a monitor's threshold rules

    @staticmethod
    def parse(
        *,
        threshold: Any = 0.5,
        cost: Any = None,
        window: Any = None,
        half_life: Any = None,
        max_bins: Any = MAX_BINS,
    ) -> "Settings":
        """Return the settings for an Evaluator's arguments, or refuse one by its name."""
        settings = Settings(
            threshold=as_threshold(threshold, "threshold"),
            cost=as_cost(cost, "cost"),
            window=None if window is None else as_span(window, "window"),
            half_life=None if half_life is None else as_span(half_life, "half_life"),
            max_bins=as_bins(max_bins, "max_bins"),
        )
        settings.check()
        return settings

    def check(self) -> None:
        """Refuse options that do not go together."""
        if self.window and self.half_life:
            raise InputError(
                "give a ", option("window"), " or a ", option("half_life"), ", not both"
            )

    @property
    def prices(self) -> Cost:
        """The cost or, if none was given, 1 for each mistake."""
        return self.cost or _UNIT_PRICES

    @property
    def threshold_prices(self) -> Cost:
        """The prices of the rows that some other threshold would flag or pass."""
        return self.prices

    @property
    def recent(self) -> Span | None:
        """The window or the half-life, whichever was given."""
        return self.window or self.half_life

    @property
    def needing_time(self) -> str | None:
        """For a message, an option that cannot work unless every row has a time."""
        if self.recent and self.recent.timed:
            return f"a window or half-life of {self.recent}"
        return None

    def whole(self) -> Self:
        """Return the same settings for the whole stream, with no window or fading."""
        return replace(self, window=None, half_life=None)

    def described(self) -> dict[str, Any]:
        """Return each option by name, as a user would write it and JSON would hold it."""
        state = to_state(self)
        options = {name: state[name] for name in vars(self) if name in state}
        prices = options.pop("cost") or {}
        return {f"cost_{cell}": price for cell, price in prices.items()} | options

    def check_mergeable(self, other: Self) -> None:
        """Refuse to merge figures that were counted in different ways."""
        check_same_settings(self._counting(), other._counting(), "cannot merge")

    def _counting(self) -> dict[str, Any]:
        """Return the options that must agree for figures to be merged."""
        return replace(self, cost=None).described() | {"cost": self.prices}


def as_threshold(value: Any, name: str) -> float:
    if math.isnan(number := number_or_nan(value)):
        raise OptionError(name, value, "is not a number")
    return number


def as_cost(value: Any, name: str) -> Cost | None:
    if not isinstance(value, Cost | None):
        raise InputTypeError(
            f"{name} must be a Cost, such as Cost(fp=5, fn=100), not {show(value)}"
        )
    return value


def as_bins(value: Any, name: str) -> int | None:
    return None if value is None else as_count(value, name, least=2)


def as_count(value: Any, name: str, *, least: int = 1, most: int | None = None) -> int:
    """Return the option `name` as a whole number within limits, or raise OptionError."""
    number = math.nan if isinstance(value, bool) else number_or_nan(value)
    if not (least <= number <= (most or 2**62) and number.is_integer()):
        limits = f"from {least} to {most:,}" if most else f"of at least {least}"
        raise OptionError(name, value, f"is not a whole number {limits}")
    return int(number)
