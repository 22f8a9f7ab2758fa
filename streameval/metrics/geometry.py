"""Plane geometry for ROC curves: lines from (0, 0) to (1, 1), given by their points."""

from typing import TypeVar

import numpy as np

from streameval.metrics.numeric import TIE, Floats

_Coordinate = TypeVar("_Coordinate", float, Floats)

_STRAIGHT = 1e-14  # rates are rounded, so a point this near a chord is on it


def upper_hull(x: Floats, y: Floats) -> list[int]:
    """The positions of the upper hull's corners, among points sorted by x and then y."""
    if len(x) < 3:
        return list(range(len(x)))
    # NumPy discards nearly all points, leaving few to the loop that settles the close calls.
    is_step = (y[1:-1] > np.maximum.accumulate(y[:-2])) & ((x[2:] > x[1:-1]) | (y[2:] == y[1:-1]))
    kept = np.flatnonzero(np.concatenate(([True], is_step, [True])))
    while len(kept) > 64:
        dx, dy = np.diff(x[kept]), np.diff(y[kept])
        below = _bulge(dx[:-1], dy[:-1], dx[1:], dy[1:]) < 0
        kept = np.delete(kept, np.flatnonzero(below) + 1)
        if below.mean() < 0.05:
            break
    corners: list[tuple[int, float, float]] = []
    for index, x2, y2 in zip(kept.tolist(), x[kept].tolist(), y[kept].tolist(), strict=True):
        while len(corners) > 1:
            (_, x0, y0), (_, x1, y1) = corners[-2:]
            if _bulge(x1 - x0, y1 - y0, x2 - x1, y2 - y1) > _STRAIGHT * (x2 - x0 + y2 - y0):
                break
            corners.pop()
        corners.append((index, x2, y2))
    return [index for index, _, _ in corners]


def _bulge(dx1: _Coordinate, dy1: _Coordinate, dx2: _Coordinate, dy2: _Coordinate) -> _Coordinate:
    """Above 0 when the point between two steps lies above their chord."""
    return dy1 * dx2 - dy2 * dx1


def lead(xa: Floats, ya: Floats, xb: Floats, yb: Floats) -> tuple[Floats, Floats, Floats]:
    """Points (x, y) of line a, wherever either line bends, and how far a is above b there.

    Measured across the diagonal: along x + y, even a line with upright steps is a function.
    """
    along = np.union1d(xa + ya, xb + yb)
    y = np.interp(along, xa + ya, ya)
    gap = y - np.interp(along, xb + yb, yb)
    return np.interp(along, xa + ya, xa), y, np.where(abs(gap) > TIE, gap, 0.0)


def sign_changes(x: Floats, y: Floats, gap: Floats) -> list[tuple[float, float, bool]]:
    """Each (x, y) where the gap takes the other sign, and whether it is then above 0."""
    apart = np.flatnonzero(gap)
    after = apart[1:][np.diff(gap[apart] > 0)]
    before = after - 1
    along = gap[before] / (gap[before] - gap[after])
    at_x, at_y = (axis[before] + along * (axis[after] - axis[before]) for axis in (x, y))
    return list(zip(at_x.tolist(), at_y.tolist(), (gap[after] > 0).tolist(), strict=True))
