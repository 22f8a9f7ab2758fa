"""How old the positives were when they became known, as counts that add and subtract."""

from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import DAY, HOUR, NO_TIME, SECOND
from streameval.monitoring.report import LabelAges
from streameval.monitoring.rows import Rows

AgeCounts = NDArray[np.int64]

_DAYS = (1, 2, 3, 7, 14, 21, 30, 45, 60, 90, 120, 180, 365)
_AGES = np.array([SECOND, 60 * SECOND, HOUR, 6 * HOUR, *(days * DAY for days in _DAYS)])


def no_ages() -> AgeCounts:
    return np.zeros(len(_AGES) + 1, np.int64)


def count_ages(rows: Rows) -> AgeCounts:
    if rows.time is None or rows.label_time is None:
        return no_ages()
    known = np.flatnonzero(
        (rows.label == 1) & (rows.label_time != NO_TIME) & (rows.time != NO_TIME)
    )
    ages = rows.label_time[known] - rows.time[known]
    return np.bincount(_AGES.searchsorted(ages), minlength=len(_AGES) + 1)


def label_ages(counts: AgeCounts, mature_only: bool) -> LabelAges | None:
    """The shares known, from the first age at which any was to the first at which all were."""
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
