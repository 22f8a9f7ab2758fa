"""Deployments: when the versions that score a stream changed, by their shares of its rows."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streameval.evaluation.score_table import ranks
from streameval.judging.cells import COUNT, UNDATED, Cells
from streameval.judging.triangle import Table, Triangle
from streameval.metrics.numeric import Floats

_LEAST_JUMP = 0.2  # of the rows, past some score, for the scores to be on another scale
_LEAST_MOVE = 0.1  # the share of the rows that must move between versions in a deployment
_ERRORS = 4  # the standard errors by which such a move must exceed chance


class Deployment(NamedTuple):
    """A roll-out or a roll-back, in the step that begins at `start`. The rows from `since` are new.

    It `rescales` if the versions of that time score clearly unlike each other.
    """

    start: int
    since: int
    rescales: bool


def deployments(
    triangle: Triangle, dimension: int, first_times: Collection[int]
) -> list[Deployment]:
    """Return the deployments, the oldest first, given the dimension of the versions.

    The new rows begin at a version's `first_times` if one is in that step, and otherwise with the
    first step that is all new.
    """
    scale = triangle.scales(dimension)[0]
    table = Table(0, dimension, scale.step)
    cells = triangle.cells(table, triangle.level(table))
    cells = cells.take(cells.status <= UNDATED)
    (steps, step), (codes, version) = (
        np.unique(column, return_inverse=True) for column in (cells.step, cells.segment)
    )
    if len(codes) < 2:
        return []
    counts = np.bincount(step * len(codes) + version, cells.sums[COUNT], len(steps) * len(codes))
    counts = counts.reshape(len(steps), len(codes)).clip(0)
    rows = counts.sum(1).clip(1)
    moved = np.abs(np.diff(counts / rows[:, None], axis=0)).sum(1) / 2
    both = (counts[1:] + counts[:-1]) / (rows[1:] + rows[:-1])[:, None]
    error = np.sqrt((both * (1 - both)).max(1) * (1 / rows[1:] + 1 / rows[:-1]))
    is_new = (counts > 0) & (counts.cumsum(0) == counts)
    has_moved = (moved > np.maximum(_LEAST_MOVE, _ERRORS * error)) | (moved == 1)
    found: list[Deployment] = []
    for at in np.flatnonzero(has_moved | is_new[1:].any(1)) + 1:
        start = int(steps[at]) * scale.step + triangle.offset
        firsts = [time for time in first_times if start <= time < start + scale.step]
        is_whole = counts[at].max() == rows[at]
        if not (found and is_whole and found[-1].start == start - scale.step and not firsts):
            since = max(firsts, default=start if is_whole else start + scale.step)
            found.append(
                Deployment(start, since, _are_unlike(cells.take(np.isin(step, [at - 1, at]))))
            )
    return found


def _are_unlike(cells: Cells) -> bool:
    """Return whether the versions in some cells score on other scales."""
    version, band = (ranks(codes)[1] for codes in (cells.segment, cells.key))
    counts = np.zeros((version.max() + 1, band.max() + 1))
    np.add.at(counts, (version, band), cells.sums[COUNT])
    return are_on_other_scales(counts)


def are_on_other_scales(weights: Floats) -> bool:
    """Return whether groups of rows differ much in their share of rows past some score.

    `weights` has a line for each group, and a column for each band of scores, in rising order.
    """
    weights = weights[weights.sum(1) > 0]
    below = weights.cumsum(1) / weights.sum(1, keepdims=True)
    return len(below) > 1 and bool(np.ptp(below, axis=0).max() >= _LEAST_JUMP)
