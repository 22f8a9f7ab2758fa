"""Rows with no ids that a daily job has counted before, and that come again in another order.

A file that is read again, or has grown at its end, is known by its checksum (see FileHistory). An
export that is sorted newest first is not, nor is a folder that has been compacted. So each run also
leaves a Stretch, which describes its rows whatever their order, and a later run holds its own rows
of the same times against it:

    they have the same checksum      they are those rows, and are left out
    they begin with its last rows    two exports share the time at their edge: those are left out
    they have its landmarks          some are those rows, but not which, so the run is refused
    neither                          they came late, and count

Its *last rows* are all those of its newest time, which are known by a checksum of their own. A few
rows with common scores may match that by chance, and so they count.

A landmark is a score and a time that only one row of its run had. Scores that tie can match by
chance, so nearly all the landmarks must come again, each just once.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, Message, keyword, option
from streameval.evaluation.times import NO_TIME, Times
from streameval.metrics.numeric import Floats, Mask
from streameval.monitoring.ledger.ids import scramble
from streameval.readers.history import FileHistory, Stretch

Keys = NDArray[np.int64]

_SPREAD, _NEWEST = 12, 8  # landmarks of a run: from all over it, and from its end
_ENOUGH, _ENOUGH_WITH_TIMES = 8, 2  # landmarks that must come again; a score alone says less
_MANY = 100  # rows, which do not all match by chance, however their scores tie
_RUNS_KEPT = 1_000
_OVERLAP = Message(
    "some of these rows were counted in an earlier run, and there are no ids to tell which. Give ",
    "only the new rows, or begin a new state with " + keyword("id"),
    ". If they are other rows after all, pass " + option("id", ""),
)


def find_repeats(
    history: FileHistory,
    times: Times,
    scores: Floats,
    labels: Floats,
    notify: Callable[[str], None],
    *,
    refuses: bool,
) -> Mask:
    """Return which of a run's rows, which are in time order, earlier runs have counted.

    The others join the `history`. If it `refuses`, rows that overlap those runs raise InputError.
    """
    keys = _keys(times, scores)
    checksums = _keys(keys, np.nan_to_num(labels, nan=-1))
    is_repeat = np.zeros(len(times), bool)
    timed = [earlier for earlier in history.stretches if earlier.first != NO_TIME]
    for earlier in timed:
        rows = _between(times, earlier.first, earlier.last)
        is_repeat[rows] |= checksums[rows].sum() == earlier.checksum
    for earlier in timed if refuses else ():
        rows = _between(times, earlier.last, earlier.last)
        is_alike = checksums[rows].sum() == earlier.last_checksum and not is_repeat[rows].any()
        if is_alike and _is_telling(scores, rows):
            if not is_repeat[: rows.start].all():
                raise InputError(_OVERLAP)
            is_repeat[rows] = True
    times, keys, checksums = times[~is_repeat], keys[~is_repeat], checksums[~is_repeat]
    if is_repeat.any():
        notify(
            f"{is_repeat.sum():,} rows have the times, scores and labels of an earlier run's, so "
            "they are taken for those and count once"
        )
    if not len(times):
        return is_repeat

    ordered = np.sort(keys)
    if refuses and _overlaps(history.stretches, times, ordered):
        raise InputError(_OVERLAP)
    if older := np.count_nonzero((times != NO_TIME) & (times <= history.newest_time)):
        notify(
            f"{older:,} rows are as old as or older than the newest of an earlier run. They have "
            "no ids, so if they repeat or correct earlier rows, both now count"
        )
    places = _sample(np.arange(len(keys)), 100 * _SPREAD, 100 * _NEWEST)  # as many may tie
    chosen = _sample(places[_comes_once(keys[places], ordered)], _SPREAD, _NEWEST)
    if len(chosen) < min(_ENOUGH, len(keys)):  # the rest tie, so these may well match by chance
        chosen = chosen[:0]
    stretch = Stretch(
        first=int(times[0]),
        last=int(times[-1]),
        checksum=int(checksums.sum()),
        last_checksum=int(checksums[times == times[-1]].sum()),
        landmark_times=times[chosen].tolist(),
        landmarks=keys[chosen].tolist(),
    )
    history.stretches = [*history.stretches, stretch][-_RUNS_KEPT:]
    history.newest_time = max(history.newest_time, stretch.last)
    return is_repeat


def _between(times: Times, first: int, last: int) -> slice:
    return slice(times.searchsorted(first), times.searchsorted(last, "right"))


def _is_telling(scores: Floats, rows: slice) -> bool:
    """Return whether these rows are many, or have a score that none of the run's others has."""
    return len(scores[rows]) >= _MANY or not np.isin(scores[rows], np.delete(scores, rows)).all()


def _keys(numbers: Keys, values: Floats) -> Keys:
    """Return a hash of each pair of a whole number and a float."""
    return scramble(scramble(numbers.astype(np.uint64)) ^ values.view(np.uint64)).view(np.int64)


def _sample(places: NDArray[np.intp], spread: int, newest: int) -> NDArray[np.intp]:
    return np.union1d(places[:: len(places) // spread + 1], places[-newest:])


def _comes_once(keys: Keys, ordered: Keys) -> Mask:
    return np.asarray(ordered.searchsorted(keys, "right") - ordered.searchsorted(keys) == 1)


def _overlaps(stretches: list[Stretch], times: Times, ordered: Keys) -> bool:
    """Return whether a run has the newest landmarks of the last run, or most of those of any."""
    newest = np.array(stretches[-1].landmarks[-_NEWEST:] if stretches else [], np.int64)
    has_newest = np.count_nonzero(_comes_once(newest, ordered)) == _NEWEST
    return has_newest or any(_comes_again(earlier, times, ordered) for earlier in stretches)


def _comes_again(earlier: Stretch, times: Times, ordered: Keys) -> bool:
    """Return whether a run's sorted keys have nearly all the landmarks within its `times`."""
    at = np.array(earlier.landmark_times, np.int64)
    due = np.array(earlier.landmarks, np.int64)[(at >= times[0]) & (at <= times[-1])]
    found = np.count_nonzero(_comes_once(due, ordered))
    is_told_by_time = earlier.first != NO_TIME and times[0] < earlier.last
    return bool(found >= max(0.9 * len(due), _ENOUGH_WITH_TIMES if is_told_by_time else _ENOUGH))
