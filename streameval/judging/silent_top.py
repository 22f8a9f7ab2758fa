"""Noticing a model that blocks, when no one has said so: its top scores never get a label."""

from typing import NamedTuple

import numpy as np

from streameval.judging.bands import lowest_score
from streameval.judging.counts import Counts
from streameval.metrics.numeric import Mask

_FEWEST_DUE = 15  # labels that the top rows would have had at the rate of those just below
_MOST_COME = 0.15  # the share of those that may have come all the same, as on appeal


class SilentTop(NamedTuple):
    """From about this `score` up, there are so many `rows` with only so many `labels`."""

    score: float
    rows: int
    labels: int


def silent_top(counts: Counts, steps: Mask) -> SilentTop | None:
    """Return the highest scores of some steps, if they get far fewer labels than those below.

    A higher score is more often positive and more often reviewed, so it should get a label at
    least as often. Of the places to cut, the one at which the most labels lack is chosen.
    """
    rows, labels = (
        np.append(0, counts.by_band(events, steps)[::-1].cumsum())
        for events in (counts.rows, counts.labels)
    )
    below = np.minimum(2 * rows, rows[-1])
    due = np.interp(below, rows, labels) - labels
    is_silent = (due >= _FEWEST_DUE) & (labels <= _MOST_COME * due)
    if not is_silent.any():
        return None
    cut = int(np.where(is_silent, due - labels / _MOST_COME, -1).argmax())
    score = lowest_score(int(counts.keys[-cut]), counts.level)
    return SilentTop(score, round(rows[cut] * counts.unit), round(labels[cut] * counts.unit))
