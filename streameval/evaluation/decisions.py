"""Decisions: what was done with a row, and what that means for its label.

A flag alone says only that the model objected. What matters is whether the row still went through,
as a blocked payment never shows whether it was fraud:

    ALLOW       it was not flagged
    FLAG        it was flagged, and its label means what any other row's does
    REVIEW      it was flagged and looked into, which has a price
    BLOCK       it was stopped, so it is hidden unless a label comes all the same
    NOT_DRAWN   it was stopped, and could have been drawn for the hold-out
    HELD_OUT    it would have been stopped, but was let through at random

The held-out rows stand for the last two kinds together, so a label for a row that was not drawn is
set aside. Such labels come from appeals, and are no random sample.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.errors import refuse
from streameval.evaluation.columns import as_array, as_floats, missing
from streameval.metrics.cost import REVIEW as REVIEW
from streameval.metrics.numeric import Mask

Codes = NDArray[np.int8]

UNDECIDED, ALLOW, FLAG = -1, 0, 1
BLOCK, NOT_DRAWN, HELD_OUT = range(REVIEW + 1, REVIEW + 4)

HIDDEN = -2  # in place of the label of a row that is in no measured figure, as it was blocked

_WORDS = {
    ALLOW: "allow allowed approve approved accept accepted pass passed",
    FLAG: "flag flagged alert alerted",
    REVIEW: "review reviewed manual manual_review refer referred investigate investigated",
    BLOCK: "block blocked decline declined deny denied reject rejected refuse refused",
}
DECISION_WORDS = {word: code for code, words in _WORDS.items() for word in words.split()}
DECISION_WORDS |= {"manual review": REVIEW, "manual-review": REVIEW, "in review": REVIEW}
NAMES = tuple(words.split()[0] for words in _WORDS.values())  # one word for each code, in order


def as_flags(values: Any, name: str, problem: str) -> Codes:
    """Return a column of truth values as 1 and 0, with -1 where one is missing."""
    array = as_array(values, name, nulls_as_nan=True)
    numbers, absent = as_floats(array), missing(array)
    refuse(~((numbers == 0) | (numbers == 1) | absent), name, array, problem)
    return np.where(absent, -1, numbers).astype(np.int8)


def as_decisions(values: Any) -> Codes:
    """Return logged decisions that are truth values, with UNDECIDED where the threshold decides."""
    problem = "is not True, False, 1 or 0; use None to let the threshold decide"
    return as_flags(values, "decision", problem)


def as_actions(values: Any) -> Codes:
    """Return logged decisions that may also be words, such as "allow", "review" and "block"."""
    if getattr(values, "type", None) is not None and hasattr(values, "indices"):
        codes = np.append(as_actions(values.dictionary), np.int8(UNDECIDED))
        return np.asarray(codes[np.asarray(values.indices.fill_null(-1))])
    array = as_array(values, "decision", nulls_as_nan=True)
    problem = "is not True, False, allow, review or block; use None to let the threshold decide"
    if array.dtype.kind not in "OUT":
        return as_flags(array, "decision", problem)
    words = (value.strip().lower() if isinstance(value, str) else "" for value in array)
    codes = np.array([DECISION_WORDS.get(word, UNDECIDED) for word in words], np.int8)
    others = array.astype(object)
    others[codes >= 0] = None
    return np.maximum(codes, as_flags(others, "decision", problem))


def acted_on(logged: Codes, reached: Mask, on_flag: str | None, holdout: Codes | None) -> Codes:
    """Return what was done with each row, given whether its score `reached` the threshold.

    `on_flag` says what a plain flag did, and "pass" that nothing at all was done. `holdout` is 1
    for a row that was let through, 0 for one that was not, and -1 where there was no draw. A draw
    shows that flags block.

    >>> logged, reached = np.array([-1, -1, ALLOW, REVIEW]), np.array([False, True, True, True])
    >>> acted_on(logged, reached, "block", None).tolist() == [ALLOW, BLOCK, ALLOW, REVIEW]
    True
    """
    codes = np.where(logged == UNDECIDED, reached, logged).astype(np.int8)
    if on_flag == "pass":
        return np.minimum(codes, FLAG)
    if on_flag:
        codes[codes == FLAG] = BLOCK if on_flag == "block" else REVIEW
    if holdout is not None:
        is_stopped = (codes == FLAG) | (codes == BLOCK)
        codes[is_stopped & (holdout == 0)] = NOT_DRAWN
        # A log may hold what was done after the draw, which for a held-out row is to allow it.
        codes[(is_stopped | (logged == ALLOW)) & (holdout == 1)] = HELD_OUT
    return codes
