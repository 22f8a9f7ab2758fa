"""ScoreTable: sums by score and by a tag, in bounded memory, whatever the order of the rows.

A *key* is an integer that sorts as its score does (see sketch/keys.py). A *tag* is any integer that
the caller groups rows by. When there are too many distinct keys, their lowest bits are dropped, so
that neighbouring scores share a cell. The *level* is the number of bits dropped.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.numeric import Floats, Index
from streameval.sketch.keys import bits_to_drop, score_keys

Integers = NDArray[np.int64]


class ScoreTable(NamedTuple):
    """One cell for each pair of a score key and a tag that has had rows.

    The keys are the sketch's, at the finest `level` that leaves few enough of them. `sums` has a
    line for each quantity and a column for each cell. Its first line counts the rows, with -1 for
    one that is taken back. An emptied cell stays, or the level would depend on when tables were
    joined. A table is a value: a change gives a new one.
    """

    level: int
    keys: Integers
    tags: Integers
    sums: Floats

    @classmethod
    def of(
        cls, scores: Floats, tags: Integers, values: Sequence[Floats], most_keys: int, level: int
    ) -> "ScoreTable":
        """Return the table of some rows, at `level` or coarser. `values` are the lines to sum."""
        return _summed(level, score_keys(scores, level), tags, values, most_keys)

    @classmethod
    def joined(cls, tables: "Sequence[ScoreTable]", most_keys: int) -> "ScoreTable":
        """Return the sum of some tables, at the level of the coarsest or coarser still."""
        level = max(table.level for table in tables)
        keys = np.concatenate([table.keys >> (level - table.level) for table in tables])
        tags = np.concatenate([table.tags for table in tables])
        sums = np.hstack([table.sums for table in tables])
        return _summed(level, keys, tags, list(sums), most_keys)

    def filled(self) -> "ScoreTable":
        """Return the table without the cells whose rows were all taken back."""
        held = self.sums[0] != 0
        return ScoreTable(self.level, self.keys[held], self.tags[held], self.sums[:, held])


def ranks(values: Integers) -> tuple[Integers, Index]:
    """Return the distinct values in order, and each value's index among them."""
    if len(values) and int(values.max()) - (low := int(values.min())) < 4 * len(values) + 2**12:
        offsets = values - low  # a narrow range needs no sort
        is_used = np.bincount(offsets) > 0
        places = offsets if is_used.all() else (is_used.cumsum() - 1)[offsets]
        return np.flatnonzero(is_used) + low, places
    return np.unique(values, return_inverse=True)


def _summed(
    level: int, keys: Integers, tags: Integers, values: Sequence[Floats], most_keys: int
) -> ScoreTable:
    """Return the table of entries that may share cells, coarsened to at most `most_keys` keys."""
    dropped = bits_to_drop(np.sort(keys), most_keys)
    (keys, key_index), (tags, tag_index) = ranks(keys >> dropped), ranks(tags)
    cells, cell_index = ranks(key_index * len(tags) + tag_index)
    sums = np.array([np.bincount(cell_index, column, len(cells)) for column in values], float)
    sums[:, sums[0] == 0] = 0  # an emptied cell keeps no rounding error
    key_index, tag_index = np.divmod(cells, len(tags))
    return ScoreTable(level + dropped, keys[key_index], tags[tag_index], sums)
