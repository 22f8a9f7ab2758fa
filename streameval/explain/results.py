"""The results of an explanation, as a report holds them. `Explainer` computes them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from streameval.evaluation.snapshot import Record


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcomes(Record):
    """What became of the `rows` in [start_time, end_time). All but the times are weighted.

    A flagged row is a wrong flag until it is reported positive. `total_cost` leaves out what is
    paid for any row, as for a passed negative.
    """

    start_time: datetime | None
    end_time: datetime | None
    rows: float
    positives: float
    missed: float
    wrong_flags: float
    recall: float
    precision: float
    total_cost: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Slice(Record):
    """The rows with one value of a dimension, or a pair, but without those of an earlier slice.

    Each excess is over what is usual for the slice, at its traffic.
    """

    where: Mapping[str, str]
    missed: float
    excess_missed: float
    excess_wrong_flags: float
    excess_cost: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation(Record):
    """The champion's rows `after` a moment, against as many `before` it at the same label age.

    `before` is scaled, so it is what `after` would read had nothing changed. The excess is only
    what is known so far: at this label age, at most `known_share` of the misses have been reported.
    `slices` is empty if no slice stands out. If there is no comparison, `withheld` says why.

    A flagged row counts as a wrong flag until it is reported positive, before and after alike, also
    under `silence="unknown"`. If the labels have no times, their ages cannot be matched. Rows of
    unknown class are then left out, the span ends with the labels, and it is withheld if a clearly
    different share of the flagged rows has a label before and after.

    Rows are counted in steps of time, so their number is exact if `since` is a round time, such as
    a whole hour.
    """

    since: datetime | None  # None if the rows have no times
    since_row: int | None = None  # given only then
    before: Outcomes | None = None
    after: Outcomes | None = None
    excess_missed: float = math.nan
    excess_wrong_flags: float = math.nan
    excess_cost: float = math.nan
    excess_cost_interval: tuple[float, float] = (math.nan, math.nan)  # roughly, for chance at 95%
    known_share: float = math.nan
    at_equal_label_age: bool = False  # False if the labels have no times
    slices: tuple[Slice, ...] = ()
    withheld: str | None = None
    caveat: str | None = None  # a sentence, if the rows were not all decided by one threshold


def with_excess(
    explanation: Explanation, before: Outcomes, after: Outcomes, cost: float, margin: float
) -> Explanation:
    """Return an explanation with these outcomes, and by how much the later exceed the earlier.

    `cost` is the excess cost, and `margin` is half the width of its interval.
    """
    return replace(
        explanation,
        before=before,
        after=after,
        excess_missed=after.missed - before.missed,
        excess_wrong_flags=after.wrong_flags - before.wrong_flags,
        excess_cost=cost,
        excess_cost_interval=(cost - margin, cost + margin),
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Costly(Record):
    """The mistakes that are kept for one value of a dimension, and what they cost."""

    value: str
    missed: float
    wrong_flags: float
    cost: float
