"""What can go wrong in a simulated stream, from when, and how badly."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from streameval.errors import InputError
from streameval.simulate.columns import Array


class _Kind(NamedTuple):
    """A kind of change that a scenario can make, with its usual and its greatest strength."""

    description: str
    alarm: str
    usual_strength: float
    max_strength: float


_KINDS = {
    "none": _Kind("nothing changes", "", 0.0, 0.0),
    "sudden-decay": _Kind("the champion loses part of its signal at once", "ranking", 0.5, 1.0),
    "gradual-decay": _Kind("the champion loses its signal little by little", "ranking", 0.7, 1.0),
    "new-pattern": _Kind("some fraud takes a form the champion cannot see", "ranking", 0.35, 1.0),
    "fraud-wave": _Kind("there is more fraud, of the usual kind", "prevalence", 1.0, 100.0),
    "takeover": _Kind("more fraud comes, costly and unseen by the champion", "ranking", 0.5, 100.0),
    "score-shift": _Kind("the champion's scores all rise, in the same order", "scores", 0.5, 3.0),
    "holiday": _Kind("for three days honest traffic triples and scores rise", "scores", 0.5, 3.0),
}
_HOLIDAY_DAYS = 3
_HOLIDAY_EXTRA_TRAFFIC = 2.0

SCENARIOS: Mapping[str, str] = MappingProxyType(
    {name: kind.description for name, kind in _KINDS.items()}
)


@dataclass(frozen=True)
class Change:
    """A true change point. `row` is the first row at or after `time`, counted from 0.

    `kind` is the kind of alarm that names the change rightly. Where a scenario ends, the stream
    changes to the scenario "none", whose `kind` is empty.
    """

    scenario: str
    kind: str
    strength: float
    time: datetime
    row: int

    def to_dict(self) -> dict[str, object]:
        return {**vars(self), "time": self.time.isoformat()}


@dataclass(frozen=True)
class Scenario:
    """A change of some strength, in force from day `first_day` until day `last_day`."""

    name: str
    strength: float
    first_day: float
    last_day: float

    @classmethod
    def parse(
        cls,
        name: str,
        strength: float | None,
        change_day: float | None,
        repair_day: float | None,
        days: float,
    ) -> "Scenario":
        """Check the arguments of `transactions`, and fill in the defaults of those left out."""
        if name not in _KINDS:
            raise InputError(f"unknown scenario {name!r}: choose one of {', '.join(_KINDS)}")
        if name == "none" and (strength, change_day, repair_day) != (None, None, None):
            raise InputError(
                "a strength, or a day of change or of repair, needs a scenario other than 'none'"
            )
        kind = _KINDS[name]
        if strength is not None and not 0 < strength <= kind.max_strength:
            raise InputError(
                f"the strength of {name} must be above 0 and at most {kind.max_strength:g}, "
                f"not {strength}"
            )
        if change_day is not None and not 0 <= change_day < days:
            raise InputError(
                f"the day of the change must be at least 0 and below {days:g}, not {change_day}"
            )
        first_day = days / 2 if change_day is None else change_day
        if repair_day is not None and not first_day < repair_day < days:
            raise InputError(
                f"the day of the repair must be after the change on day {first_day:g} and below "
                f"{days:g}, not {repair_day}"
            )
        usual_last_day = min(days, first_day + _HOLIDAY_DAYS) if name == "holiday" else days
        return cls(name, strength or kind.usual_strength, first_day, repair_day or usual_last_day)

    @property
    def alarm(self) -> str:
        return _KINDS[self.name].alarm

    @property
    def extra_fraud(self) -> float:
        """How much fraud it adds, as a share of the usual."""
        return self.strength if self.name in ("fraud-wave", "takeover") else 0.0

    @property
    def extra_honest(self) -> float:
        """How much honest traffic it adds, as a share of the usual."""
        return _HOLIDAY_EXTRA_TRAFFIC if self.name == "holiday" else 0.0

    def is_in_force(self, day: Array) -> Array:
        """Return whether the scenario has begun and not yet ended, at each time."""
        return (day >= self.first_day) & (day < self.last_day)

    def effect(self, name: str, day: Array) -> Array:
        """Return the strength of scenario `name` at each time: 0 unless it is in force."""
        if name != self.name:
            return np.zeros(len(day))
        first_strength = 0.0 if name == "gradual-decay" else self.strength
        strength = np.interp(day, [self.first_day, self.last_day], [first_strength, self.strength])
        return np.where(self.is_in_force(day), strength, 0.0)
