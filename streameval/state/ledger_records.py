"""The records that the ledger holds. A store writes these very bytes, so they are a format."""

from functools import cache
from typing import Any

import numpy as np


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
