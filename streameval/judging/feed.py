"""The one rule for a stalled feed, of labels or of predictions: it is judged by its own habit."""

from typing import NamedTuple

import numpy as np

from streameval.evaluation.score_table import Integers
from streameval.evaluation.times import DAY, NO_TIME
from streameval.judging.alarm import Scope
from streameval.judging.reading import Reading

HABIT = 35 * DAY  # a feed's longest pause in so long is what is usual for it

_UNUSUAL = 2  # a silence is a stall if it is so many times that pause
# A habit needs the first number of pauses, and looks back over at least the second number.
_FEWEST_PAUSES, _ENOUGH_PAUSES = 3, 50
_SHORTEST_LABEL_STALL = 2 * DAY  # so that a nightly export is never one
_PATIENCE = 7 * DAY  # the shortest stall of a label feed whose habit is not known


class Stall(NamedTuple):
    """A label feed's `silence`, in places. `rows` is "passed" or "flagged" if only those lack."""

    silence: int
    rows: str | None = None


def is_stalled(silence: int, pauses: Integers) -> bool:
    """Return whether a silence is far longer than a feed's recent pauses.

    That is twice the longest pause and, for an irregular feed, ten times their mean, as the longest
    of few random pauses may be short by chance.

    >>> weekly = np.array([7, 7, 7, 7])
    >>> is_stalled(13, weekly), is_stalled(15, weekly)
    (False, True)
    """
    if len(pauses) < _FEWEST_PAUSES:
        return False
    is_regular = pauses.std() < pauses.mean() / 3
    return bool(silence > _UNUSUAL * max(pauses.max(), 0 if is_regular else 5 * pauses.mean()))


def recent_pauses(arrivals: Integers) -> Integers:
    """Return the pauses between sorted arrivals: within the HABIT, or the last 50 if more."""
    first = arrivals.searchsorted(arrivals.max(initial=NO_TIME + HABIT) - HABIT)
    return np.diff(arrivals[min(first, max(len(arrivals) - _ENOUGH_PAUSES, 0)) :])


def label_stall(reading: Reading) -> Stall | None:
    """Return how the labels have stalled, if they have. Silence is counted up to the newest row."""
    triangle, by_scale = reading.triangle, reading.counts(Scope())
    if not by_scale or round(by_scale[-1].labels.weight.sum()) >= round(by_scale[-1].volume.sum()):
        return None
    maturity, now = triangle.maturity or 0, reading.end - 1
    is_dated = reading.is_timed and reading.label_clock != NO_TIME
    if not is_dated:  # such labels may each take as long as the maturity
        now -= maturity
    first = max(triangle.extent[0], triangle.begins)
    arrivals = triangle.labels.arrival_places()
    last = int(arrivals[-1]) if len(arrivals) else first
    silence, pauses = now - max(last, reading.label_clock), recent_pauses(arrivals)
    shortest = _SHORTEST_LABEL_STALL if reading.is_timed else 0
    if silence >= shortest and is_stalled(silence, pauses):
        return Stall(silence)
    if len(pauses) < _FEWEST_PAUSES and reading.is_timed:
        is_overdue = silence + (0 if is_dated else maturity) >= max(_PATIENCE, maturity)
        waits = np.diff([first, *arrivals])
        return Stall(silence) if is_overdue and silence > _UNUSUAL * waits.max(initial=0) else None
    # Reviews may go on while the chargebacks have stopped, or the other way round.
    for rows, flagged in (("passed", False), ("flagged", True)) if is_dated else ():
        own = triangle.labels.arrival_places(flagged)
        silence = now - int(own[-1]) if len(own) else 0
        if silence >= shortest and is_stalled(silence, recent_pauses(own)):
            if flagged and _are_all_blocked(reading, int(own[-1])):
                break
            return Stall(silence, rows if 2 * (now - last) < silence else None)
    return None


def _are_all_blocked(reading: Reading, since: int) -> bool:
    """Return whether every row that was flagged after a place was blocked, so gets no label."""
    counts = reading.finest_from(Scope(), since)
    flagged = counts.by_step(counts.rows, counts.rows.weight * counts.rows.flagged)
    return reading.has_blocks and not flagged[counts.starts > since].any()


def prediction_stall(reading: Reading, now: int) -> int:
    """Return the silence of the predictions up to a time if that is a stall, and otherwise 0."""
    by_scale, silence = reading.counts(Scope()), now - reading.end
    if not (reading.is_timed and by_scale):
        return 0
    counts = reading.finest_from(Scope(), reading.end - HABIT)
    pauses = recent_pauses(counts.starts[counts.row_counts > 0])
    return silence if silence > DAY // 24 and is_stalled(silence, pauses) else 0
