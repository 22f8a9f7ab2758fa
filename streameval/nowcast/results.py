"""Nowcast: the estimates of one span of time, as a report holds them."""

import math
from dataclasses import dataclass
from datetime import datetime

from streameval.evaluation.snapshot import Record

FIGURES = ("roc_auc", "average_precision", "recall", "positives", "total_cost")


@dataclass(frozen=True, eq=False)
class Estimate(Record):
    """What one figure will read once the labels are in, with its 95% interval.

    `so_far` is what it reads now, and `usual_at_this_age` what as many earlier rows read when
    their labels were as young. Those two are measured. What is not known is NaN.
    """

    value: float = math.nan
    interval: tuple[float, float] = (math.nan, math.nan)
    so_far: float = math.nan
    usual_at_this_age: float = math.nan


@dataclass(frozen=True, eq=False)
class PastSpan(Record):
    """The ROC-AUC that the nowcast would have given as a span ended, and what it came to."""

    start_time: datetime | None
    end_time: datetime | None
    value: float
    interval: tuple[float, float]
    final: float


@dataclass(frozen=True, eq=False)
class TrackRecord(Record):
    """How the nowcast of ROC-AUC would have done on `cases` earlier spans that are now mature.

    `coverage` is the share of intervals that held, and `roc_auc_error` the mean absolute error.
    The spans' figures are those from before the correction that they give to the present nowcast.
    """

    cases: int = 0
    coverage: float = math.nan
    roc_auc_error: float = math.nan
    spans: tuple[PastSpan, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Nowcast(Record):
    """What the champion's rows in [start_time, end_time) will read once their labels are in.

    `known_share` is the share of their positives that has been reported. If the estimates are
    `withheld`, that says why, and they are NaN. `projected_decay` is whether ROC-AUC's interval
    lies wholly below the reference, and its estimate further below than a healthy span's would
    be by chance. Only the recent span has a `track_record`.

    The recent span is the window if that is a duration. Otherwise it is a week, or longer if that
    has too few positives, but never more than the maturity. It is made of whole steps, most often
    days, of which the last may still be filling. Its areas come from rounded scores, so `so_far`
    may differ slightly from the exact figure. Periods by rows, segments and challengers have none.

    Under `silence="unknown"`, the span's negatives are taken to end up labelled as far as the
    mature ones did.
    """

    start_time: datetime | None = None
    end_time: datetime | None = None
    known_share: float = math.nan
    roc_auc: Estimate = Estimate()
    average_precision: Estimate = Estimate()
    recall: Estimate = Estimate()
    positives: Estimate = Estimate()
    total_cost: Estimate = Estimate()
    withheld: str | None = None
    projected_decay: bool = False
    label_delay_changed: bool = False
    labels_stalled: bool = False
    track_record: TrackRecord | None = None
