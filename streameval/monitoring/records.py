"""The records that the ledger stores, and which of several labels stands."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import NO_TIME, Times
from streameval.monitoring.ids import Ids, Index
from streameval.monitoring.rows import ABSENT, Rows
from streameval.monitoring.table import Layout, Records

# A label given apart, with no time. It outranks one given with its prediction, with no time.
UNDATED = NO_TIME + 1
NEVER = int(np.iinfo(np.int64).max)

# `time` is when the label began to wait for its prediction.
LABEL: Layout = np.dtype([("time", "<i8"), ("label_time", "<i8"), ("label", "i1")])

# Added to a waiting label that was too late for one prediction, but whose id may be used again.
PASSED_OVER = 2


@cache
def prediction_layout(models: int) -> Layout:
    """`votes` counts the negative and the positive labels that came apart from the prediction."""
    optional = [(name, value.dtype.newbyteorder("<")) for name, value in ABSENT.items()]
    label = [("label", "i1"), ("first_positive", "<i8"), ("votes", "<u4", (2,))]
    return np.dtype([("row", "<i8"), ("score", "<f8", (models,)), *optional, *label])


def to_records(rows: Rows) -> Records:
    records = np.zeros(len(rows), prediction_layout(rows.score.shape[1]))
    records["row"], records["score"], records["label"] = rows.row, rows.score, rows.label
    for name, absent in ABSENT.items():
        column = getattr(rows, name)
        records[name] = absent if column is None else column
    records["first_positive"] = _positive_times(rows.label, records["label_time"])
    return records


def to_rows(ids: Ids, records: Records) -> Rows:
    columns = {name: records[name].copy() for name in ("score", "label", "row")}
    for name, absent in ABSENT.items():
        column = first_positive(records) if name == "label_time" else records[name].copy()
        if not (np.isnan(column) if name == "amount" else column == absent).all():
            columns[name] = column
    return Rows(**columns, key=ids.high)


def first_positive(records: Records) -> Times:
    """When each positive was first called one; NO_TIME for other rows, and where unknown."""
    known = (records["label"] == 1) & (records["first_positive"] != NEVER)
    return np.where(known, records["first_positive"], NO_TIME)


def apply_labels(records: Records, places: Index, labels: Records) -> None:
    """Give each label to the record at its place. The latest stands, and a positive wins a tie.

    The records come out the same for any order and batching of the labels.
    """
    label, time = labels["label"], labels["label_time"]
    np.add.at(records["votes"], (places, label), np.uint32(1))
    np.minimum.at(records["first_positive"], places, _positive_times(label, time))
    best = _least_at_each(places, -label, -time)
    old_time, old_label = records["label_time"][places[best]], records["label"][places[best]]
    best = best[(time[best] > old_time) | ((time[best] == old_time) & (label[best] > old_label))]
    records["label"][places[best]] = label[best]
    records["label_time"][places[best]] = time[best]


def news(records: Records, places: Index, labels: Records, silence: str) -> Index:
    """Which labels are the first word on their row, even if a later one overrules them.

    Where silence means negative, that is the first positive. They are given in order.
    """
    label, time, old = labels["label"], labels["label_time"], records["label"][places]
    is_news = old < 0
    if silence == "negative":
        is_news |= (old == 0) & (label == 1) & (records["votes"][places, 1] == 0)
    first = _least_at_each(places, *((time, -label) if silence == "negative" else (-label, time)))
    return np.sort(first[is_news[first]])


def _least_at_each(places: Index, minor: NDArray[Any], major: NDArray[Any]) -> Index:
    order = np.lexsort((minor, major, places))
    return order.compress(np.diff(places[order], prepend=-1) != 0)


def dated(time: Times) -> Times:
    """Stored label times, with NO_TIME for the undated."""
    return np.where(time > UNDATED, time, NO_TIME)


def count_votes(records: Records) -> dict[str, int]:
    """What became of the labels that these records were given."""
    votes = records["votes"]
    agreeing = np.where(records["label"] == 1, votes[:, 1], votes[:, 0])
    matched, agreed = int(np.count_nonzero(agreeing)), int(agreeing.sum())
    return {
        "labels_matched": matched,
        "labels_repeated": agreed - matched,
        "labels_overruled": int(votes.sum()) - agreed,
    }


def _positive_times(label: NDArray[np.int8], time: Times) -> Times:
    return np.where((label == 1) & (time > UNDATED), time, NEVER)
