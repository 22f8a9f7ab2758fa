"""The parts of a report that a model's periodic review asks for, and the best threshold."""

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from streameval.evaluation.snapshot import Record
from streameval.metrics.curve import Curve, OperatingPoint

GAIN_SHARES = (0.001, 0.01, 0.05, *(tenths / 10 for tenths in range(1, 11)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Gain(Record):
    """What the top `share_of_rows` holds. A tie at the `threshold` counts by its expected share."""

    share_of_rows: float
    threshold: float
    positives: float
    recall: float
    amount_recall: float
    lift: float


def gains_of(curve: Curve) -> tuple[Gain, ...]:
    """Return the gains at each of GAIN_SHARES, or none if there is no positive."""
    if not curve.tp[-1]:
        return ()
    # A share that falls on a row, but for rounding, has that row's score as its threshold.
    cuts = curve.flag_rate.searchsorted(np.array(GAIN_SHARES) * (1 - 1e-12))
    gains = []
    for share, cut in zip(GAIN_SHARES, cuts.tolist(), strict=True):
        around = slice(cut - 1, cut + 1)
        positives, money = (
            float(np.interp(share, curve.flag_rate[around], line[around]))
            for line in (curve.tp, curve.amount_recall)
        )
        recall = positives / float(curve.tp[-1])
        gains.append(
            Gain(
                share_of_rows=share, threshold=float(curve.thresholds[cut]), positives=positives,
                recall=recall, amount_recall=money, lift=recall / share,
            )
        )  # fmt: skip
    return tuple(gains)


@dataclass(frozen=True, kw_only=True, eq=False)
class Vintage(Record):
    """One calendar month's `rows` and their `amount`, and what was known of them at each label age.

    An age counts the calendar days from a row to its label. Only the ages that the month's last row
    has reached are listed. The amounts are NaN unless every row has one.
    """

    start_time: datetime
    rows: float
    amount: float
    ages_seconds: tuple[int, ...]
    positives: tuple[float, ...]
    missed: tuple[float, ...]
    missed_amount: tuple[float, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Tuning(Record):
    """The threshold that would have cost least, beside what is `in_use`, on the rows that can tell.

    Those are the mature ones if `mature_only`, and those of one `version` if it is named. The
    `saving_interval` is for what a hold-out leaves unknown.
    """

    cheapest: OperatingPoint
    in_use: OperatingPoint
    mature_only: bool
    version: str | None = None
    saving_interval: tuple[float, float] = (math.nan, math.nan)
