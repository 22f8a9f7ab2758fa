"""The error for a bad value in a row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class RowError(ValueError):
    """A bad value, with where it stands and what to do about it.

    `rows` lists every row of the call with this fault, so that a reader can drop them and call
    again. `row` and `value` are those of the first.
    """

    def __init__(self, column: str, rows: NDArray[np.intp], value: object, problem: str) -> None:
        self.column, self.rows, self.value, self.problem = column, rows, value, problem
        self.row = int(rows[0])
        super().__init__(f"row {self.row}: {column} {show(value)} {problem}")

    def __reduce__(self) -> tuple[Any, ...]:
        return RowError, (self.column, self.rows, self.value, self.problem)


def refuse(bad: NDArray[np.bool_], column: str, values: NDArray[Any], problem: str) -> None:
    """Raise a RowError if any row is bad."""
    if bad.any():
        rows = np.flatnonzero(bad)
        raise RowError(column, rows, native(values[rows[0]]), problem)


def native(value: Any) -> Any:
    """A NumPy scalar as the plain Python value."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def show(value: object, limit: int = 60) -> str:
    """A user's value for a message: quoted, on one line, and short."""
    if isinstance(value, int) and value.bit_length() > 200:
        return f"(an integer of {value.bit_length()} bits)"
    text = " ".join(repr(native(value)).splitlines())
    return text if len(text) <= limit else text[: limit - 3] + "..."
