"""Lookout: when a detector that is given single rows should judge them.

Judging takes as long as some thousands of rows take to add. So it is done seldom while the rows
look as they did, and at once when they do not. That decides only how soon an alarm is returned:
which alarms there are, and at which rows, is for the change test alone.
"""

from collections import deque
from itertools import islice
from statistics import median

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.judging.bands import band_keys
from streameval.metrics.numeric import Floats

GLANCE = 100  # the rows that are looked at together

_MOST_UNJUDGED = 10_000  # rows, after which they are judged however they look
_MOST_GLANCES, _FEWEST_GLANCES = 200, 8  # the earlier glances that show what is usual
_SLACK, _LIMIT = 0.4, 8.0  # the allowance and the limit of Page's sums, in standard deviations
_LEAP = 0.8  # in the square root of the misranking, whose standard deviation is about 0.3


class Lookout:
    """Cumulative sums of how far each hundred rows stray from the earlier ones, up and down."""

    def __init__(self) -> None:
        self._earlier: deque[Floats] = deque(maxlen=_MOST_GLANCES)
        self._sums = np.zeros((2, 4))
        self._patience = GLANCE

    def calls_for_judging(self, rows: Rows, unjudged: int) -> bool:
        """Take the next GLANCE rows, and return whether so many rows should be judged now.

        Each such call doubles the wait for the next, until the rows have long looked usual. But a
        leap in the misranking over that of the last few glances never waits.
        """
        seen = _glance(rows)
        lately = [glance[0] for glance in islice(reversed(self._earlier), _FEWEST_GLANCES)]
        has_leapt = bool(lately) and seen[0] ** 0.5 - median(lately) ** 0.5 > _LEAP
        if len(self._earlier) >= _FEWEST_GLANCES:
            earlier = np.array(self._earlier)
            strayed = (seen - earlier.mean(0)) / (earlier.std(0) + 1e-9)
            self._sums = (self._sums + np.array([strayed, -strayed]) - _SLACK).clip(0)
        self._earlier.append(seen)
        if self._sums.max() >= _LIMIT and unjudged >= self._patience:
            self._sums, self._patience = self._sums.clip(0, _LIMIT / 2), 2 * self._patience
            return True
        if unjudged >= _MOST_UNJUDGED:
            self._patience = GLANCE
        return has_leapt or unjudged >= _MOST_UNJUDGED


def _glance(rows: Rows) -> Floats:
    """Return a sum for each kind of alarm: the misranking, the cost, the positives, the scores."""
    positives, negatives = rows.score[rows.label == 1], rows.score[rows.label == 0]
    misranked = (negatives >= positives[:, None]).sum() / max(len(negatives), 1)
    cost = np.nansum(rows.column("amount"))
    return np.array([misranked, cost, len(positives), band_keys(rows.score).mean()], float)
