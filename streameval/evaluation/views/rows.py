"""Between a Batch's columns and the kernel's rows."""

from dataclasses import replace

import numpy as np

from streameval.evaluation.batch import Batch
from streameval.sketch.rows import ROW, Rows


def as_rows(batch: Batch, threshold: float) -> Rows:
    """The batch as kernel rows, placed by its `row` column."""
    rows = np.empty(len(batch), ROW)
    rows["place"] = 0 if batch.row is None else batch.row
    rows["score"] = batch.score
    rows["weight"] = 1.0 if batch.weight is None else batch.weight
    rows["amount"] = np.nan if batch.amount is None else batch.amount
    rows["cell"] = 2 * batch.label + batch.flagged(threshold)
    return rows


def as_batch(rows: Rows) -> Batch:
    """Kernel rows as columns that share their memory. Columns that say nothing are left out."""
    cell, weight, amount = rows["cell"].astype(np.int8), rows["weight"], rows["amount"]
    return Batch(
        rows["score"],
        cell >> 1,
        None if (weight == 1).all() else weight,
        None if np.isnan(amount).all() else amount,
        decision=cell & 1,
    )


def taking_back(batch: Batch) -> Batch:
    """The rows that undo these: the same, with negative weights."""
    return replace(
        batch, weight=np.full(len(batch), -1.0) if batch.weight is None else -batch.weight
    )


def labelled(batch: Batch) -> Batch:
    return batch if batch.label.min(initial=0) >= 0 else batch.take(batch.label >= 0)
