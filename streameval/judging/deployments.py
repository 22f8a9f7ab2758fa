"""Deployments: when the versions that score a stream changed, by their shares of its rows."""

from collections.abc import Collection

import numpy as np

from streameval.judging.cells import COUNT, UNDATED
from streameval.judging.triangle import Table, Triangle
from streameval.judging.watch import Restart

_LEAST_MOVE = 0.1  # of the rows, from one version to others
_ERRORS = 4  # by which such a move must exceed chance


def deployments(triangle: Triangle, dimension: int, first_times: Collection[int]) -> list[Restart]:
    """Return a restart for each roll-out or roll-back, given the dimension of the versions.

    It takes effect as the step of the change begins. The new reference starts at a version's
    `first_times` if one is in that step, and otherwise with the first step that is all new.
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
    restarts: list[Restart] = []
    for at in np.flatnonzero(has_moved | is_new[1:].any(1)) + 1:
        start = int(steps[at]) * scale.step + triangle.offset
        firsts = [time for time in first_times if start <= time < start + scale.step]
        is_whole = counts[at].max() == rows[at]
        if not (restarts and is_whole and restarts[-1].place == start - scale.step and not firsts):
            since = max(firsts, default=start if is_whole else start + scale.step)
            restarts.append(Restart(start, since, "new version"))
    return restarts
