"""The records that the ledger holds. A store writes these very bytes, so they are a format."""

from functools import cache
from typing import Any

import numpy as np

from streameval.monitoring.ledger_table import LedgerTable, MemoryTable
from streameval.state import Form, State
from streameval.state.schema import U8, Default, Maybe


@cache
def held_prediction(models: int, dimensions: int) -> np.dtype[np.void]:
    """Return the layout of a prediction on hold, with room for so many of each."""
    fields: list[Any] = [
        ("row", "<i8"),
        ("score", "<f8", (models,)),
        ("time", "<i8"),
        ("weight", "<f8"),
        ("amount", "<f8"),
        ("decision", "i1"),
        ("segment", "<i2", (dimensions,)),
        ("entity", "<i8"),
        ("label_time", "<i8"),  # of the label that stands
        ("label", "i1"),
        ("first_positive", "<i8"),  # when it was first called positive
        ("votes", "<u4", (2,)),  # the negative and the positive labels that came apart from it
    ]
    if models > 1:
        fields.append(("challenger_decisions", "i1", (models - 1,)))
    return np.dtype(fields)


# A label that waits for its prediction, since `time`.
WAITING_LABEL = np.dtype([("time", "<i8"), ("label_time", "<i8"), ("label", "i1")])


def saved_table(layout: np.dtype[np.void], optional: tuple[str, ...] = ()) -> Form:
    """Return the form of a table of such records, which may lack the `optional` columns.

    It is saved as runs of columns, sorted by the id's hash. A column of one value is every row's.
    A table that lives in a store is left out, and comes back empty.
    """
    columns: State = {name: layout[name].base.newbyteorder("=") for name in layout.names or ()}
    columns |= {name: Default(Maybe(columns[name]), None) for name in optional}

    def runs_of(table: LedgerTable) -> list[State]:
        return table.to_state() if isinstance(table, MemoryTable) else []

    return Form([{"high": U8, "low": U8, **columns}], runs_of, MemoryTable.from_state)
