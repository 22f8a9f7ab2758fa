"""The part of a report that tells of blocked rows, whose outcomes are hidden."""

from collections.abc import Mapping
from dataclasses import dataclass

from streameval.evaluation.snapshot import Record, Snapshot
from streameval.report.parts import Period


@dataclass(frozen=True, kw_only=True, eq=False)
class Shadow(Record):
    """What a challenger would have done at its own threshold, where the champion blocks.

    Among the rows that went through, it has `more_caught` positives and `more_wrong_flags` than
    the champion. Its `releases` are the blocked rows that it would let through, which have no label
    to be judged by.
    """

    more_caught: float
    more_caught_amount: float
    more_wrong_flags: float
    releases: float
    releases_amount: float


@dataclass(frozen=True, kw_only=True, eq=False)
class HoldoutPlan(Record):
    """What letting a `share` of the blocked rows through would cost and show in 30 days.

    That is so many `rows`. They would add about `cost`, or `most_cost` if all were positive. The
    interval of those days' recall would reach about `recall_margin` to each side.
    """

    share: float
    rows: float
    cost: float
    most_cost: float
    recall_margin: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Hidden(Record):
    """The `rows` that were blocked and so have no outcome, and their `amount`.

    `passed` has the figures of the rows that the model let through, or sent to review. The
    `holdout_rows` are in neither: they stand for the blocked rows, but for the weight of those that
    are `unrepresented`, as none was drawn at their times or scores. The `plans` take the share
    `assumed_precision` of the blocked rows to be positive.

    If the hold-out began late, `since_holdout` has the estimates of the periods since, as one.
    """

    rows: int
    amount: float
    holdout_rows: int
    passed: Snapshot
    unrepresented: float
    since_holdout: Period | None
    challengers: Mapping[str, Shadow]
    assumed_precision: float
    plans: tuple[HoldoutPlan, ...]
