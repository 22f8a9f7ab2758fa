"""Joining neighbouring bins, for searches and charts that would otherwise pass over millions."""

from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.bins import Bins

LEAST_BINS = 4096  # fewer are searched faster than they are pooled


def pool_negatives(bins: Bins) -> tuple[Bins, NDArray[np.intp]] | None:
    """Join each run of bins that hold no positive; None if that would save little.

    Also gives, for each point of the pooled curve, the number of the original bins it flags.
    """
    if len(bins.pos) < LEAST_BINS:
        return None
    held = bins.pos > 0
    cuts = np.flatnonzero(np.concatenate(([True], held[1:] | held[:-1], [True])))
    if len(cuts) > max(len(held) // 4, 64):
        return None
    return join(bins, cuts), cuts


def join(bins: Bins, cuts: NDArray[np.intp]) -> Bins:
    """One bin for each stretch between `cuts`, which rise from 0 to the number of bins."""
    starts = cuts[:-1]
    columns = {field.name: getattr(bins, field.name) for field in fields(bins)}
    low, high, is_exact = (columns.pop(name) for name in ("low", "high", "is_exact"))
    with np.errstate(over="ignore"):
        sums = {k: np.add.reduceat(v, starts) for k, v in columns.items() if v is not None}
    return Bins(low[cuts[1:] - 1], high[starts], **sums, is_exact=is_exact)
