"""Evidence: the champion's flagged and positive rows, and the traffic that they came from.

Only a row that is flagged or positive can be a mistake or cost more than any other, so only those
are kept. New rows are appended as pieces, which is cheap. Before the rows are read or saved,
`Evidence.settled` joins the pieces, sorts them, and drops what is outdated or over the limits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.decisions import HIDDEN
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME
from streameval.explain.traffic import Places, Traffic
from streameval.metrics.numeric import Index
from streameval.state import State, from_state, saved_by_hand, to_state
from streameval.state.schema import F8, I1, I8, Maybe

MOST_KEPT = 200_000  # rows; the oldest are let go first

# The most steps in the traffic of all rows, and in that of one dimension.
_STEPS_IN_ALL, _STEPS_BY_VALUE = 2**14, 2**7
_MOST_PIECES = 256
_SAVED_COLUMNS = {
    "row": I8,
    "score": F8,
    "label": I1,
    "decision": I1,
    **dict.fromkeys(("time", "label_time", "entity"), Maybe(I8)),
    **dict.fromkeys(("weight", "amount"), Maybe(F8)),
    "segments": Maybe(np.dtype("i2")),
}


class Kept(NamedTuple):
    """Rows whose `decision` is always an action, and their ids as Arrow text, if any has one."""

    rows: Rows
    ids: Any = None

    def take(self, indexes: Index) -> "Kept":
        return Kept(self.rows.take(indexes), None if self.ids is None else self.ids.take(indexes))

    @staticmethod
    def join(pieces: "Sequence[Kept]") -> "Kept":
        rows = Rows.join([piece.rows for piece in pieces])
        if all(piece.ids is None for piece in pieces):
            return Kept(rows)
        import pyarrow as pa

        ids = [piece.ids or pa.nulls(len(piece.rows), pa.large_string()) for piece in pieces]
        return Kept(rows, pa.concat_arrays(ids))


NOTHING = Kept(
    Rows(np.empty(0), np.empty(0, np.int8), decision=np.empty(0, np.int8), row=np.empty(0, "int64"))
)


@saved_by_hand(
    {
        "is_timed": bool | None,
        "start": int,
        "cut_by": str | None,
        "rows": _SAVED_COLUMNS,
        "ids": Maybe({"lengths": np.dtype("u2"), "text": bytes}),  # in UTF-8, end to end
        "traffic": [Traffic],
    }
)
@dataclass(frozen=True, eq=False)
class Evidence:
    """What a change is explained from. It is immutable: each method returns a new one.

    A row's *place* is its time or, if the first rows had none, its number. Every flagged or
    positive row from the place `start` on is kept, and `cut_by` says why no earlier one is: the
    "retention", the "cap" of MOST_KEPT rows, a "merge", or the "release" that saved the state.

    A row is *restated* when its label comes or changes, and is then appended again. To read the
    rows, take `pieces[0]` of what `settled` returns, which has only the last version of each row,
    in order of place.
    """

    threshold: float
    retention: int | None
    origin: int  # a local midnight, from which steps of time are counted
    is_timed: bool | None = None
    start: int = NO_TIME
    cut_by: str | None = None
    pieces: tuple[Kept, ...] = (NOTHING,)
    traffic: tuple[Traffic, ...] = ()  # of all rows, and then by each dimension

    def places(self, rows: Rows) -> Places:
        return rows.column("time" if self.is_timed else "row")

    def keeping(self, rows: Rows, ids: Any, *, restated: bool) -> Self:
        """Return the evidence with the flagged and positive ones among these rows.

        Restated rows are all kept until `settled`, as each must displace its earlier version.
        `ids` is None, or a function that gives the ids of the rows at some indexes as Arrow text.
        """
        action = rows.actions(self.threshold) * (rows.label != HIDDEN)  # which is no evidence
        chosen = np.arange(len(rows)) if restated else np.flatnonzero(action | (rows.label == 1))
        saved_columns = replace(Rows(**_saved_columns(rows)), decision=action)
        kept = Kept(saved_columns.take(chosen), ids and ids(chosen))
        is_timed = rows.time is not None if self.is_timed is None else self.is_timed
        pieces = (*self.pieces, kept) if len(chosen) else self.pieces
        if len(pieces) > _MOST_PIECES:
            pieces = pieces[0], Kept.join(pieces[1:])
        new = replace(self, is_timed=is_timed, pieces=pieces)
        size = sum(len(piece.rows) for piece in pieces)
        return new.settled(NO_TIME) if size > 2 * MOST_KEPT else new

    def relabelled(self, rows: Rows) -> Self:
        """Return the evidence with these rows' labels copied to those of them that are kept.

        None of them may be positive or have been so, as that would change which rows are kept.
        """
        new = self.settled(NO_TIME)
        kept, numbers = new.pieces[0], rows.column("row")
        order = numbers.argsort()
        match = order.take(numbers.searchsorted(kept.rows.column("row"), sorter=order), mode="clip")
        label = np.where(numbers[match] == kept.rows.row, rows.label[match], kept.rows.label)
        return replace(new, pieces=(kept._replace(rows=replace(kept.rows, label=label)),))

    def widened(self, places: list[int], dimensions: int) -> Self:
        """Return the evidence with more dimensions. The present ones move to the given `places`."""
        new = self.settled(NO_TIME)
        kept = new.pieces[0]
        traffic = replace(self, traffic=self.traffic[:1])._traffic(1 + dimensions)
        for place, of_dimension in zip(places, self.traffic[1:], strict=False):
            traffic[1 + place] = of_dimension
        kept = kept._replace(rows=kept.rows.with_dimensions(places, dimensions))
        return replace(new, pieces=(kept,), traffic=tuple(traffic) if self.traffic else ())

    def counting(self, rows: Rows) -> Self:
        """Return the evidence with these rows added to its traffic.

        Call `keeping` first, which decides whether places are times. A negative weight takes a row
        back.
        """
        if self.places(rows).min() == NO_TIME:
            rows = rows.take(self.places(rows) != NO_TIME)
        if not len(rows):
            return self
        places = self.places(rows) - self.offset
        columns = [None, *(() if rows.segments is None else rows.segments.T)]
        traffic = self._traffic(len(columns))
        for index, codes in enumerate(columns):
            traffic[index] = traffic[index].plus(places, codes, rows.weight)
        return replace(self, traffic=tuple(traffic))

    @property
    def offset(self) -> int:
        """The place from which the traffic counts, so that its days begin at local midnight."""
        return self.origin if self.is_timed else 0

    def settled(self, newest: int) -> Self:
        """Return the evidence with its rows in one sorted piece, within the cap and the retention.

        `newest` is the time from which the retention counts back, or NO_TIME to apply only the cap.
        """
        new = self
        if self.retention and newest != NO_TIME and newest - self.retention > self.start:
            new = replace(self, start=newest - self.retention, cut_by="retention")
        kept = self.pieces[0]
        if len(self.pieces) == 1 and self.places(kept.rows).min(initial=new.start) >= new.start:
            return new
        kept = Kept.join(self.pieces)
        rows, places = kept.rows, self.places(kept.rows)
        order = np.lexsort((rows.column("row"), places))  # stable, so versions stay in order
        is_last_version = np.diff(rows.column("row")[order], append=-1) != 0
        is_last_version[:-1] |= places[order][1:] != places[order][:-1]  # it was given a new time
        is_wanted = ((rows.label == 1) | (rows.column("decision") > 0)) & (places >= new.start)
        order = order[is_last_version & is_wanted[order]]
        if len(order) > MOST_KEPT:
            new = replace(new, start=int(places[order[-MOST_KEPT - 1]]) + 1, cut_by="cap")
            order = order[places[order] >= new.start]
        return replace(new, pieces=(kept.take(order),))

    def merged(self, other: Self, rows: int, codes: Sequence[NDArray[np.int16]]) -> Self:
        """Return the evidence of both streams, with the other's rows numbered after our `rows`.

        `codes[d][c]` is our code for the other's code `c` in the dimension `d`.
        """
        if other.is_timed is None:
            return self
        pieces = [Kept(piece.rows.renumbered(rows, codes), piece.ids) for piece in other.pieces]
        new = replace(self, is_timed=other.is_timed, pieces=(*self.pieces, *pieces))
        if self.is_timed not in (None, other.is_timed):  # times and row numbers cannot be compared
            return replace(new, is_timed=True, traffic=(), start=2**62, cut_by="merge")
        is_row_number = not other.is_timed and other.cut_by is not None
        start = other.start + rows if is_row_number else other.start
        if start > self.start:
            new = replace(new, start=start, cut_by=other.cut_by)
        if not other.is_timed:  # only an alarm could be explained, and a merge keeps none
            return new
        traffic = self._traffic(len(other.traffic))
        for index, theirs in enumerate(other.traffic):
            traffic[index] = traffic[index].merged(theirs, codes[index - 1] if index else None)
        return replace(new, traffic=tuple(traffic))

    def to_state(self) -> State:
        ((rows, ids),) = self.pieces
        return {
            "is_timed": self.is_timed,
            "start": self.start,
            "cut_by": self.cut_by,
            "rows": _saved_columns(rows),
            "ids": None if ids is None else _packed(ids),
            "traffic": [to_state(table) for table in self.traffic],
        }

    def restored(self, state: State) -> Self:
        """Return the saved evidence, under the settings of this empty one."""
        ids = state["ids"] and _unpacked(state["ids"])
        new = replace(
            self, is_timed=state["is_timed"], start=state["start"], cut_by=state["cut_by"]
        )
        traffic = zip(new._traffic(len(state["traffic"])), state["traffic"], strict=True)
        return replace(
            new,
            pieces=(Kept(Rows(**state["rows"]), ids),),
            traffic=tuple(from_state(empty, table) for empty, table in traffic),
        )

    def _traffic(self, count: int) -> list[Traffic]:
        """Return the traffic tables, with empty ones appended until there are `count`."""
        lacking = range(len(self.traffic), count)
        steps = (_STEPS_BY_VALUE if index else _STEPS_IN_ALL for index in lacking)
        return [*self.traffic, *(Traffic(most, self.retention) for most in steps)]


def _saved_columns(rows: Rows) -> State:
    return {name: getattr(rows, name) for name in _SAVED_COLUMNS}


def _packed(ids: Any) -> State:
    """Return ids as their bytes end to end, and their lengths. A missing id has the length 0."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pa.concat_arrays([ids.fill_null("")])  # which owns its bytes from the start
    lengths = np.asarray(pc.binary_length(text)).astype(np.uint16)
    return {"lengths": lengths, "text": bytes(text.buffers()[2] or b"")[: int(lengths.sum())]}


def _unpacked(state: State) -> Any:
    import pyarrow as pa

    lengths = state["lengths"]
    offsets, is_given = np.append(0, lengths.cumsum(dtype=np.int64)), pa.array(lengths > 0)
    buffers = pa.py_buffer(offsets), pa.py_buffer(state["text"]), is_given.buffers()[1]
    ids = pa.LargeStringArray.from_buffers(len(lengths), *buffers)
    ids.validate(full=True)
    return ids
