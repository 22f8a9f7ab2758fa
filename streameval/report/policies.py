"""The frozen results that a backtest adds to a Report.

In a backtest's report each of `models` is a `PolicyModel`, and each model of a period or segment is
a `PolicyPart`. Both are the usual figures with an `Outcome` beside them.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from streameval.evaluation.snapshot import Record, plain
from streameval.report.parts import Model, Part


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit(Record):
    """A policy's thresholds from `time` on. One that it lacks is None; infinity flags nothing."""

    time: datetime
    block: float | None
    review: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome(Record):
    """What a policy did with some scored rows, and what that cost. Rows count by their weight.

    `amount_caught` is the positives' money that was blocked or reviewed; NaN without amounts.
    `cost_difference` is its cost less the first policy's, and the interval is the 95% one.
    `above_cheapest_interval` is that of its cost less the least of any policy on these rows.
    """

    total_cost: float  # with the reviews
    amount_caught: float
    blocked: float
    reviewed: float
    over_capacity: float
    cost_difference: float
    cost_difference_interval: tuple[float, float]
    above_cheapest_interval: tuple[float, float]


class _HasOutcome:
    """The counts of an outcome, under the names that the JSON gives them."""

    outcome: Outcome

    @property
    def reviewed(self) -> float:
        return self.outcome.reviewed

    @property
    def over_capacity(self) -> float:
        return self.outcome.over_capacity


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PolicyPart(Part, _HasOutcome):
    """A policy within one period, segment or version."""

    outcome: Outcome

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self.outcome.to_dict()


@dataclass(frozen=True, kw_only=True)
class PolicyModel(Model, _HasOutcome):
    """A policy over the whole log. `mature` is None until mature periods hold a positive.

    Its `releases` are the rows that it would let through, but whose outcomes a block has hidden.
    """

    outcome: Outcome
    mature: Outcome | None
    fits: tuple[Fit, ...]
    releases: int = 0

    def to_dict(self) -> dict[str, Any]:
        more = {"mature": plain(self.mature), "fits": plain(self.fits), "releases": self.releases}
        return super().to_dict() | self.outcome.to_dict() | more
