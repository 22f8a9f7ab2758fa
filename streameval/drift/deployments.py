"""Deployments: the rows at which the versions of a model that are in use change.

Another version scores on another scale, which is no drift. So at each of these rows the alarms on
scores learn what is usual afresh. A deployment is a version's first row, or the end of a block
whose mix of versions has moved, as in a gradual roll-out or a roll-back.

So a roll-back is noticed only every 1,000 rows, and in a slow stream it can raise a `scores` alarm
until then.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.drift.blocks import BLOCK
from streameval.state import SavedNames, State

Integers = NDArray[np.int64]

NONE: Integers = np.empty(0, np.int64)

_LEAST_MOVE = 0.1  # of a block's rows; 4.5 times what chance moves an even split of two versions
_MOST_ROWS = 1_000
_SAVED = SavedNames("rows", "seen", "filling", "usual")


@dataclass(frozen=True, eq=False)
class Deployments:
    """The newest such `rows`. The other arrays are about versions, each a number of 0 or more."""

    rows: Integers = field(default_factory=NONE.copy)
    seen: Integers = field(default_factory=NONE.copy)  # those that have had a row
    filling: Integers = field(default_factory=NONE.copy)  # of each row of the newest block
    usual: Integers = field(default_factory=NONE.copy)  # the same, for the last block that moved

    def plus(self, first_row: int, versions: Integers) -> Self:
        """With the versions of consecutive rows."""
        runs = np.flatnonzero(np.diff(versions, prepend=-1))
        distinct, firsts = np.unique(versions[runs], return_index=True)
        rows = (first_row + runs[firsts[~np.isin(distinct, self.seen)]]).tolist()
        first_row -= len(self.filling)
        versions, usual = np.append(self.filling, versions), self.usual
        whole = len(versions) - len(versions) % BLOCK
        for at, block in enumerate(versions[:whole].reshape(-1, BLOCK)):
            size = max(block.max(), usual.max(initial=0)) + 1
            moved = np.abs(np.bincount(block, None, size) - np.bincount(usual, None, size)).sum()
            if moved > 2 * _LEAST_MOVE * BLOCK:
                rows += [first_row + (at + 1) * BLOCK - 1] * bool(len(usual))
                usual = block.copy()
        known = np.union1d(self.rows, np.array([row for row in rows if row], np.int64))
        seen = np.union1d(self.seen, distinct)
        return type(self)(known[-_MOST_ROWS:], seen, versions[whole:].copy(), usual)

    def to_state(self) -> State:
        return _SAVED.state_of(self)

    @classmethod
    def from_state(cls, state: State | None) -> Self:
        return cls(**_SAVED.arguments(state)) if state else cls()
