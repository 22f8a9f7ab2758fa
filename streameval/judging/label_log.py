"""The margins of a triangle: when labels arrived, and exactly how old the positives were then."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.rows import Rows
from streameval.evaluation.score_table import Integers, ranks
from streameval.evaluation.times import DAY, HOUR, NO_TIME, SECOND
from streameval.judging.scales import nowcast_scale_step
from streameval.metrics.numeric import Floats, Mask

_DAYS = (1, 2, 3, 7, 14, 21, 30, 45, 60, 90, 120, 180, 365)
_AGES = np.array([SECOND, 60 * SECOND, HOUR, 6 * HOUR, *(days * DAY for days in _DAYS)])
_MOST_STEPS = 4_096
_ROWS_IN_STEP = 100  # of arrivals, in a stream without times


@dataclass(frozen=True, kw_only=True)
class LabelAges:
    """How fast fraud becomes known: `shares[i]` of the positives were known by `ages[i]`.

    Only the mature periods count, once there are any.
    """

    ages: tuple[timedelta, ...]
    shares: tuple[float, ...]
    positives: int
    mature_only: bool  # False: young positives are counted too, so the shares are too high

    def to_dict(self) -> dict[str, Any]:
        points = zip(self.ages, self.shares, strict=True)
        known = [{"age_seconds": age.total_seconds(), "share": share} for age, share in points]
        return {"positives": self.positives, "mature_only": self.mature_only, "known": known}


class ByStep(NamedTuple):
    """A line of counts for each step that has any, by the place at which it starts.

    All but the newest _MOST_STEPS are added to the oldest line that is kept.
    """

    starts: Integers
    counts: Integers

    @classmethod
    def empty(cls, columns: int) -> "ByStep":
        return cls(np.empty(0, np.int64), np.empty((0, columns), np.int64))

    def plus(self, starts: Integers, column: NDArray[Any], counts: NDArray[Any]) -> "ByStep":
        """Return the table with each count added in its step and its column."""
        width = self.counts.shape[1]
        distinct, line = ranks(starts)
        sums = np.bincount(line * width + column, counts, len(distinct) * width)
        return self.merged(ByStep(distinct, sums.reshape(-1, width).astype(np.int64)))

    def merged(self, other: "ByStep") -> "ByStep":
        starts = np.union1d(self.starts, other.starts)[-_MOST_STEPS:]
        counts = np.zeros((len(starts), self.counts.shape[1]), np.int64)
        for table in (self, other):
            np.add.at(counts, starts.searchsorted(table.starts), table.counts)
        return ByStep(starts, counts)


@dataclass(frozen=True, eq=False)
class LabelLog:
    """What is known of the champion's label feed. It is a value: a change gives a new one.

    - `arrivals` counts labels by the hour in which they came, for the passed rows and for the
      flagged ones. A label with no time counts at its row's place.
    - `ages` counts the positives by their row's step, and by the first of _AGES that they were
      known at.
    """

    arrivals: ByStep = field(default_factory=lambda: ByStep.empty(2))
    ages: ByStep = field(default_factory=lambda: ByStep.empty(len(_AGES) + 1))

    def plus(
        self,
        rows: Rows,
        places: Integers,
        flagged: Mask,
        is_timed: bool,
        maturity: int | None,
        offset: int,
    ) -> Self:
        """Return the log with these rows' labels. A negative weight takes one back."""
        times, signs = rows.column("label_time"), rows.signs()
        labelled = slice(None) if rows.label.min(initial=0) >= 0 else rows.label >= 0
        step = HOUR if is_timed else _ROWS_IN_STEP
        arrived = places if rows.label_time is None else np.where(times == NO_TIME, places, times)
        steps, line = ranks((arrived[labelled] - offset) // step)
        weights = None if rows.weight is None else signs[labelled]
        counts = np.bincount(2 * line + flagged[labelled], weights, 2 * len(steps))
        arrivals = ByStep(steps * step + offset, counts.reshape(-1, 2).astype(np.int64))

        dated = np.flatnonzero((rows.label == 1) & (times != NO_TIME))
        step = nowcast_scale_step(maturity) if maturity else DAY
        starts = places[dated] - (places[dated] - offset) % step
        ages = self.ages.plus(
            starts, _AGES.searchsorted(times[dated] - places[dated]), signs[dated]
        )
        return type(self)(self.arrivals.merged(arrivals), ages)

    def merged(self, other: Self, shift: int) -> Self:
        """Return the sum of two logs, with the other's places moved on by `shift`."""
        theirs = other.arrivals._replace(starts=other.arrivals.starts + shift)
        return type(self)(self.arrivals.merged(theirs), self.ages.merged(other.ages))

    def arrival_places(self, flagged: bool | None = None) -> Integers:
        """Return the starts of the steps in which labels came: any, or those of one decision."""
        counts = self.arrivals.counts
        came = counts.sum(1) if flagged is None else counts[:, int(flagged)]
        return self.arrivals.starts[came > 0]

    def daily_progress(self, offset: int) -> Floats:
        """Return the share of a day's labels that have usually come by the end of each hour.

        It has a line for the passed rows and one for the flagged, from the last four weeks.
        """
        starts, counts = self.arrivals
        is_recent = starts >= starts.max(initial=0) - 28 * DAY
        by_hour = np.full((24, 2), 1 / 24)
        np.add.at(by_hour, (starts[is_recent] - offset) % DAY // HOUR, counts[is_recent].clip(0))
        return np.asarray(by_hour.T.cumsum(1) / by_hour.sum(0)[:, None])

    def label_ages(self, newest_mature: int) -> LabelAges | None:
        """Return the shares known, from the first age at which any was to that at which all were.

        `newest_mature` is the time of the newest mature row.
        """
        starts, by_step = self.ages
        counts = by_step[starts <= newest_mature].sum(0)
        mature_only = bool(counts.any())
        counts = counts if mature_only else by_step.sum(0)
        held = np.flatnonzero(counts)
        if not len(held):
            return None
        shown = slice(min(held[0], len(_AGES) - 1), min(held[-1] + 1, len(_AGES)))
        return LabelAges(
            ages=tuple(timedelta(microseconds=age) for age in _AGES[shown].tolist()),
            shares=tuple((counts.cumsum()[shown] / counts.sum()).tolist()),
            positives=int(counts.sum()),
            mature_only=mature_only,
        )
