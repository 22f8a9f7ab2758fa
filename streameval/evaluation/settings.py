"""The choices that decide what an evaluator counts."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from streameval.evaluation.columns import number_or_nan
from streameval.evaluation.errors import show
from streameval.evaluation.times import Span, as_span
from streameval.metrics.cost import Cost

MAX_BINS = 2**20

_UNIT_PRICES = Cost()


@dataclass(frozen=True)
class Settings:
    threshold: float = 0.5
    cost: Cost | None = None
    window: Span | None = None
    half_life: Span | None = None
    max_bins: int | None = MAX_BINS

    @classmethod
    def parse(
        cls,
        *,
        threshold: Any = 0.5,
        cost: Any = None,
        window: Any = None,
        half_life: Any = None,
        max_bins: Any = MAX_BINS,
    ) -> "Settings":
        if math.isnan(number_or_nan(threshold)):
            raise ValueError(f"threshold {show(threshold)} is not a number")
        if not isinstance(cost, Cost | None):
            raise TypeError(f"cost must be a Cost, such as Cost(fp=5, fn=100), not {show(cost)}")
        if window is not None and half_life is not None:
            raise ValueError("give a window or a half_life, not both")
        bins = number_or_nan(max_bins)
        if max_bins is not None and not (2 <= bins < 2**62 and bins.is_integer()):
            raise ValueError(f"max_bins {show(max_bins)} is not a whole number of at least 2")
        return cls(
            number_or_nan(threshold),
            cost,
            None if window is None else as_span(window, "window"),
            None if half_life is None else as_span(half_life, "half_life"),
            None if max_bins is None else int(bins),
        )

    @property
    def prices(self) -> Cost:
        """The cost or, if none was given, 1 for each mistake."""
        return self.cost or _UNIT_PRICES

    @property
    def recent(self) -> Span | None:
        """The window or the half-life, whichever was given."""
        return self.window or self.half_life

    @property
    def needs_time(self) -> bool:
        return self.recent is not None and self.recent.timed

    def whole(self) -> "Settings":
        """The same for the whole stream, with no window or fading."""
        return replace(self, window=None, half_life=None)

    def check_same(self, other: "Settings") -> None:
        """Refuse to merge figures that were counted in different ways."""
        for name in ("prices" if f.name == "cost" else f.name for f in fields(self)):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours != theirs:
                name = "cost" if name == "prices" else name
                raise ValueError(f"cannot merge: {name} differs, {ours} against {theirs}")

    def to_dict(self) -> dict[str, Any]:
        return {
            "threshold": self.threshold,
            "cost": self.cost and self.cost.to_dict(),
            "window": self.window and self.window.to_plain(),
            "half_life": self.half_life and self.half_life.to_plain(),
            "max_bins": self.max_bins,
        }

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> "Settings":
        return cls.parse(**state | {"cost": state["cost"] and Cost(**state["cost"])})
