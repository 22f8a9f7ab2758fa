"""Tables as dicts of equally long arrays, which is all that the simulator needs of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]


def take(columns: Columns, rows: Array | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def interleave(parts: list[Columns], by: str) -> Columns:
    """Return the rows of all parts, sorted by the column `by`."""
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return take(joined, np.argsort(joined[by], kind="stable"))
