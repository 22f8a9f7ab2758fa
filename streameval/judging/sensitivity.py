"""Sensitivity: the user's two settings of the alarms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streameval.errors import InputError, InputTypeError, OptionError, option, show
from streameval.evaluation.columns import number_or_nan
from streameval.judging.kinds import KINDS, kind_named
from streameval.state import State, saved_by_hand

FALSE_ALARM_EVERY = 10_000_000

_FEWEST_ROWS = 1_000


@saved_by_hand({"false_alarm_every": float, "min_change": dict[str, float]})
@dataclass(frozen=True)
class Sensitivity:
    """How rare false alarms must be, and the smallest change of each kind that is worth one."""

    false_alarm_every: float
    min_change: dict[str, float]

    @classmethod
    def parse(
        cls, false_alarm_every: Any = FALSE_ALARM_EVERY, min_change: Any = None
    ) -> "Sensitivity":
        """Check the settings as a user gave them. A kind that is left out has its default."""
        if not _FEWEST_ROWS <= number_or_nan(false_alarm_every) < math.inf:
            problem = f"is not a number of rows of at least {_FEWEST_ROWS:,}"
            raise OptionError("false_alarm_every", false_alarm_every, problem)
        if not isinstance(min_change, Mapping | None):
            raise InputTypeError(
                option("min_change"),
                " must give a change for each kind that it sets, such as "
                f"{{'ranking': 0.05}}, not {show(min_change)}",
            )
        defaults = {name: kind_named(name).min_change for name in KINDS}
        given = {name: _min_change(name, change) for name, change in (min_change or {}).items()}
        return cls(number_or_nan(false_alarm_every), defaults | given)

    def to_state(self) -> State:
        return {"false_alarm_every": self.false_alarm_every, "min_change": dict(self.min_change)}

    @classmethod
    def from_state(cls, state: State) -> "Sensitivity":
        return cls.parse(state["false_alarm_every"], state["min_change"])


def _min_change(name: Any, given: Any) -> float:
    """Return one kind's least change as a number, or refuse the kind or the value."""
    if name not in KINDS:
        choices = ", ".join(KINDS)
        raise InputError(option("min_change"), f" has no kind {show(name)}; choose from {choices}")
    kind, change = kind_named(name), number_or_nan(given)
    setting = option("min_change") + f" of {name}, {show(given)}, "
    if not change >= 0:
        raise InputError(setting, "is not a number from 0 up")
    if kind.unreachable_change <= change < math.inf:
        raise InputError(
            setting,
            f"could never be reached; give a fraction, such as {kind.min_change}, "
            "or inf for no such alarms",
        )
    return change
