"""Rows: the one form that predictions have between their entry and a figure.

`read_rows` checks a user's columns and builds the Rows. All later code trusts them.
"""

from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, keyword, refuse
from streameval.evaluation.columns import as_amounts, as_scores, as_weights
from streameval.evaluation.decisions import BLOCK, HELD_OUT, HIDDEN, REVIEW, Codes, as_decisions
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import NO_TIME, Times, as_times
from streameval.metrics.numeric import Floats, Index, Mask
from streameval.sketch.packed import LARGEST, ROW, PackedRows

NO_SEGMENT = -1

# What a row holds in a column for which it has no value.
ABSENT: dict[str, Any] = {
    "weight": np.float64(1),
    "amount": np.float64("nan"),
    "time": np.int64(NO_TIME),
    "decision": np.int8(-1),
    "challenger_decisions": np.int8(-1),
    "segments": np.int16(NO_SEGMENT),
    "entity": np.int64(-1),
    "label_time": np.int64(NO_TIME),
    "disputed_time": np.int64(NO_TIME),
}


@dataclass(frozen=True, eq=False)
class Rows:
    """Valid rows, as columns of equal length that may share memory with the caller's.

    A label is 1, 0, -1 while it is not known, or HIDDEN. Every other column but the score is None
    if no row has it, and otherwise holds its ABSENT value for the rows that lack it.
    """

    score: Floats  # the champion's
    label: NDArray[np.int8]
    weight: Floats | None = None
    amount: Floats | None = None
    time: Times | None = None
    decision: NDArray[np.int8] | None = None  # as it was logged: see decisions.py
    row: NDArray[np.int64] | None = None  # the row's number in the stream
    challengers: Floats | None = None  # a column of scores for each further model; NaN for none
    challenger_decisions: NDArray[np.int8] | None = None  # and one of decisions
    segments: NDArray[np.int16] | None = None  # a column of codes for each dimension
    entity: NDArray[np.int64] | None = None
    label_time: Times | None = None  # of its label; for a positive, when it was first called one
    disputed_time: Times | None = None  # when a negative was first called positive, if it was
    key: NDArray[np.uint64] | None = None  # a hash of its id

    def __len__(self) -> int:
        return len(self.score)

    @property
    def models(self) -> int:
        return 1 if self.challengers is None else 1 + self.challengers.shape[1]

    def column(self, name: str) -> NDArray[Any]:
        """Return an optional column, or a read-only one of its ABSENT value if no row has it."""
        column: NDArray[Any] | None = getattr(self, name)
        return np.broadcast_to(ABSENT[name], len(self)) if column is None else column

    def scores(self) -> Floats:
        """Return the scores with a column for each model, the champion's first."""
        champion = self.score[:, None]
        return champion if self.challengers is None else np.hstack([champion, self.challengers])

    def flagged(self, threshold: float) -> Mask:
        """Return each row's logged decision or, failing that, if its score reaches `threshold`."""
        reached = self.score >= threshold
        if self.decision is None:
            return reached
        return np.where(self.decision < 0, reached, self.decision > 0)

    def actions(self, threshold: float) -> Codes:
        """Return ALLOW, FLAG or REVIEW for each row, which with its label settle its price."""
        flags = self.flagged(threshold).view(np.int8)
        return flags if self.decision is None else flags + (self.decision == REVIEW)

    def hiding(self) -> "Rows":
        """Return the rows with HIDDEN as the label of those that a block keeps out of figures."""
        if self.decision is None or self.decision.max(initial=0) < BLOCK:
            return self
        is_hidden = (self.decision > BLOCK) | ((self.decision == BLOCK) & (self.label < 0))
        times: dict[str, Any] = {
            name: np.where(is_hidden, NO_TIME, self.column(name))
            for name in ("label_time", "disputed_time")
            if getattr(self, name) is not None
        }
        return replace(self, label=np.where(is_hidden, np.int8(HIDDEN), self.label), **times)

    def interventions(self, threshold: float) -> "Rows | None":
        """Return the reviewed and the hidden rows in the form that Totals count, if there are any.

        Their four cells are the reviewed negatives, the reviewed positives, the hidden rows that
        this model lets through, and those that it flags. Other rows are left without a label.
        """
        may_have_reviews = self.decision is not None and self.decision.max(initial=0) >= REVIEW
        if not may_have_reviews and self.label.min(initial=0) > HIDDEN:
            return None
        decision, is_hidden = self.column("decision"), self.label == HIDDEN
        is_reviewed = (decision == REVIEW) & (self.label >= 0)
        is_stopped = self.flagged(threshold) & (decision != HELD_OUT)
        return Rows(
            np.zeros(len(self)),
            np.select([is_hidden, is_reviewed], [1, 0], -1).astype(np.int8),
            self.weight,
            self.amount,
            self.time,
            np.where(is_hidden, is_stopped, self.label == 1).view(np.int8),
            self.row,
        )

    def signs(self) -> NDArray[np.int64]:
        """Return 1 for each row that is added, and -1 for each that is taken back."""
        if self.weight is None:
            return np.broadcast_to(np.int64(1), len(self))
        return np.sign(self.weight).astype(np.int64)

    def take(self, rows: NDArray[Any] | slice) -> "Rows":
        columns: dict[str, Any] = vars(self)
        return Rows(**{name: data[rows] for name, data in columns.items() if data is not None})

    def labelled(self) -> "Rows":
        return self if self.label.min(initial=0) >= 0 else self.take(self.label >= 0)

    def settled(self) -> "Rows":
        """Return the rows that wait for no label, as they have one or are hidden."""
        return self if self.label.min(initial=0) >= 0 else self.take(self.label != -1)

    def of_model(self, model: int) -> "Rows":
        """Return the columns that one model's figures depend on. Model 0 is the champion."""
        score, decision = self.score, self.decision
        if model and self.challengers is not None:
            score, logged = self.challengers[:, model - 1].copy(), self.challenger_decisions
            decision = None if logged is None else logged[:, model - 1]
        shared = self.label, self.weight, self.amount, self.time
        return Rows(score, *shared, decision, self.row, entity=self.entity)

    def scored_by(self, model: int) -> Mask | slice:
        """Return which rows a model has scored: a slice if it is all, as for the champion."""
        if not model or self.challengers is None:
            return slice(None)
        lacking = np.isnan(self.challengers[:, model - 1])
        return ~lacking if lacking.any() else slice(None)

    def undoing(self) -> "Rows":
        """Return the rows that take these back: the same, with negative weights."""
        return replace(self, weight=-self.column("weight"))

    def renumbered(self, shift: int, codes: Sequence[NDArray[np.int16]]) -> "Rows":
        """Return the rows with `shift` added to their numbers, and their segments recoded.

        `codes[d][c]` is the new code for the code `c` in the dimension `d`.
        """
        rows = replace(self, row=self.column("row") + shift)
        if self.segments is None:
            return rows
        columns = zip(codes, self.segments.T, strict=True)
        return replace(rows, segments=np.stack([new[old] for new, old in columns], axis=1))

    def with_dimensions(self, places: Sequence[int], dimensions: int) -> "Rows":
        """Return the rows with so many dimensions, of which the present ones move to `places`."""
        if self.segments is None:
            return self
        segments = np.full((len(self), dimensions), NO_SEGMENT, np.int16)
        segments[:, places] = self.segments
        return replace(self, segments=segments)

    def packed(self, threshold: float) -> PackedRows:
        """Return the rows as the kernel holds them, each with its `row` as its place.

        A row's cell of the confusion matrix is 0 to 3, for tn, fp, fn and tp.
        """
        packed = np.empty(len(self), ROW)
        packed["place"] = 0 if self.row is None else self.row
        packed["score"] = self.score
        packed["weight"] = 1.0 if self.weight is None else self.weight
        packed["amount"] = np.nan if self.amount is None else self.amount
        packed["cell"] = 2 * self.label + self.flagged(threshold)
        return packed

    @staticmethod
    def unpacked(packed: PackedRows) -> "Rows":
        """Return the kernel's rows as columns that share their memory."""
        cell, weight, amount = packed["cell"].astype(np.int8), packed["weight"], packed["amount"]
        return Rows(
            packed["score"],
            cell >> 1,
            None if (weight == 1).all() else weight,
            None if np.isnan(amount).all() else amount,
            decision=cell & 1,
        )

    @staticmethod
    def empty() -> "Rows":
        return Rows(np.empty(0), np.empty(0, np.int8))

    @staticmethod
    def join(parts: "Sequence[Rows]") -> "Rows":
        """Return a copy of the parts, end to end.

        A column that only some parts have is filled in with its ABSENT value, or left out if it
        has none.
        """
        joined: dict[str, Any] = {}
        for name in vars(parts[0]):
            columns = [getattr(part, name) for part in parts]
            given = [column for column in columns if column is not None]
            if len(given) == len(parts):
                joined[name] = np.concatenate(given)
            elif given and name in ABSENT:
                width, absent = given[0].shape[1:], ABSENT[name]
                joined[name] = np.concatenate([
                    np.full((len(part), *width), absent) if column is None else column
                    for part, column in zip(parts, columns, strict=True)
                ])  # fmt: skip
        return Rows(**joined)


def split(codes: NDArray[Any]) -> Iterator[tuple[int, Index | slice]]:
    """Yield each distinct code with the indexes of its rows: a slice, if the codes are sorted."""
    if not len(codes):
        return
    order = None
    if (codes[1:] < codes[:-1]).any():
        small = codes.max() < 2**15  # NumPy sorts these in linear time
        order = np.argsort(codes.astype(np.int16) if small else codes, kind="stable")
        codes = codes[order]
    starts = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist()]
    for start, end in zip(starts, [*starts[1:], len(codes)], strict=True):
        yield int(codes[start]), slice(start, end) if order is None else order[start:end]


def read_rows(
    settings: Settings,
    rule: LabelRule,
    y_true: Any,
    score: Any,
    weight: Any = None,
    amount: Any = None,
    time: Any = None,
    decision: Any = None,
    *,
    timezone: str | tzinfo = "UTC",
    allow_unlabelled: bool = False,
) -> tuple[Rows, LabelRule]:
    """Check a user's columns, and return them as Rows, with the label rule that they leave.

    The caller should keep that rule only once it has accepted the rows.
    """
    scores = as_scores(score)
    if y_true is None and allow_unlabelled:
        labels = np.full(len(scores), -1, np.int8)
    else:
        labels, rule = rule.read(y_true, allow_unlabelled)
    rows = Rows(
        scores,
        labels,
        None if weight is None else as_weights(weight),
        None if amount is None else as_amounts(amount),
        None if time is None else as_times(time, timezone),
        None if decision is None else as_decisions(decision),
    )
    check_lengths(vars(rows))
    if settings.prices.needs_amount:
        require(np.isnan(rows.column("amount")), "amount", "the prices need")
    if rows.amount is not None:
        with np.errstate(over="ignore"):
            size = np.abs(rows.amount if rows.weight is None else rows.amount * rows.weight)
        problem = f"times its weight is beyond {LARGEST:g}; scale the amounts down"
        refuse(size > LARGEST, "amount", rows.amount, problem)
    if who := settings.needing_time:
        require(rows.column("time") == NO_TIME, "time", who + " needs")
    return rows, rule


def check_lengths(columns: Mapping[str, Sized | None]) -> None:
    """Refuse columns that are not as long as the first."""
    lengths = ((name, len(column)) for name, column in columns.items() if column is not None)
    (first, size), *others = lengths
    for name, length in others:
        if length != size:
            raise InputError(
                f"{name} has {length:,} rows but {first} has {size:,}; "
                "columns must be of equal length"
            )


def require(absent: Mask, name: str, who_needs: str) -> None:
    """Refuse the rows that lack a value for `name`. `who_needs` reads like "the prices need"."""
    if absent.any():
        problem = "is missing, but " + who_needs + " one for every row"
        refuse(absent, name, None, problem, "pass " + keyword(name))
