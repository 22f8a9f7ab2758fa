"""Strata: how many blocked rows each held-out row stands for, worked out from the counts.

The blocked rows are counted on a grid of time steps and score bands, which is cut into rectangles,
the strata. Within each, the held-out rows are weighted up to all of its blocked rows. This is
post-stratification (Holt and Smith, 1979). A rectangle is cut in two for either of two reasons:

- The share that was held out differs between the halves by far more than chance, in time or in
  score. So a share that changes is followed without being told.
- Each half of its scores has enough held-out rows. Higher scores are more often positive, so this
  narrows the estimates.

No cut looks at a label, so the estimates stay unbiased. A stratum may have no held-out row, as
before a hold-out began. Nothing stands for its rows then.
"""

from typing import NamedTuple

import numpy as np

from streameval.metrics.numeric import Floats, Index, Mask

_BEYOND_CHANCE = 22  # twice the log-likelihood ratio of a cut, which chance gives 3 times in 10**6
_ENOUGH_HELD_OUT = 15  # rows on each side of a cut that is made only to narrow the estimates


class Strata(NamedTuple):
    """For each held-out row, the `number` of its stratum and the `factor` on its weight.

    `unrepresented` marks the cells of the grid that have blocked rows for which nothing stands.
    """

    number: Index
    factor: Floats
    unrepresented: Mask


def stratify(blocked: Floats, cells: tuple[Index, Index], weight: Floats) -> Strata:
    """Return the strata of the held-out rows that lie in these `cells` and have this `weight`.

    `blocked` has the weight of all blocked rows, held out or not, by step and by band.

    >>> blocked = np.array([[1000.0], [1000.0]])  # 2% are held out in one step, and 10% in the next
    >>> steps = np.repeat([0, 1], [20, 100])
    >>> np.unique(stratify(blocked, (steps, 0 * steps), np.ones(120)).factor).tolist()
    [10.0, 50.0]
    """
    held = np.zeros(blocked.shape)
    np.add.at(held, cells, 1)
    stratum = np.zeros(blocked.shape, np.intp)
    pending, count = [(blocked, held, stratum)], 0  # views of one rectangle of each
    while pending:
        rectangle = pending.pop()
        if cut := _cut(*rectangle[:2]):
            pending += zip(*(np.split(part, [cut[1]], cut[0]) for part in rectangle), strict=True)
        else:
            rectangle[2][:], count = count, count + 1
    number = stratum[cells]
    totals = np.bincount(stratum.ravel(), blocked.ravel(), count)
    held_weights = np.bincount(number, weight, count)
    factor = totals[number] / held_weights[number]
    return Strata(number, factor, (held_weights[stratum] == 0) & (blocked > 0))


def _cut(blocked: Floats, held: Floats) -> tuple[int, int] | None:
    """Return the axis along which to cut a rectangle and the place, or None to leave it whole."""
    rows, total = held.sum(), blocked.sum()
    if not (rows and total > 0):
        return None
    # For a cut after each step or band, the share of the blocked rows and the held-out ones before.
    sides = [
        ((blocked.sum(other).cumsum() / total).clip(0, 1), held.sum(other).cumsum())
        for other in (1, 0)
    ]
    surprises = [
        _surprise(before, rows * share) + _surprise(rows - before, rows * (1 - share))
        for share, before in sides
    ]
    axis = int(surprises[1].max() > surprises[0].max())
    if surprises[axis].max() > _BEYOND_CHANCE:
        return axis, int(surprises[axis].argmax()) + 1
    share, before = sides[1]
    middle = int(np.abs(share - 0.5).argmin())
    is_enough = min(before[middle], rows - before[middle]) >= _ENOUGH_HELD_OUT
    return (1, middle + 1) if is_enough else None


def _surprise(seen: Floats, expected: Floats) -> Floats:
    """Return the terms of the G-test for some counts."""
    return np.asarray(2 * seen * np.log(seen.clip(1e-9) / expected.clip(1e-9)))
