"""Evidence: the champion's flagged and positive rows, and the traffic that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.rows import NO_SEGMENT, Rows
from streameval.evaluation.times import NO_TIME
from streameval.explain.traffic import Places, Traffic
from streameval.metrics.numeric import Index
from streameval.state import SavedNames, State

MOST_KEPT = 200_000

_STEPS_IN_ALL, _STEPS_BY_VALUE = 2**14, 2**7  # the most that a Traffic has
_MOST_PIECES = 256
_SAVED_ROWS = SavedNames(
    "row", "score", "label", "decision", "time", "label_time", "entity", "weight", "amount",
    "segments",
)  # fmt: skip


class Kept(NamedTuple):
    """Rows whose `decision` is always filled in, and their ids as Arrow text, if any has one."""

    rows: Rows
    ids: Any = None

    def take(self, at: Index) -> "Kept":
        return Kept(self.rows.take(at), None if self.ids is None else self.ids.take(at))

    @staticmethod
    def join(pieces: "Sequence[Kept]") -> "Kept":
        rows = Rows.join([piece.rows for piece in pieces])
        if all(piece.ids is None for piece in pieces):
            return Kept(rows)
        import pyarrow as pa

        ids = (pa.nulls(len(r), pa.large_string()) if it is None else it for r, it in pieces)
        return Kept(rows, pa.concat_arrays(list(ids)))


NOTHING = Kept(Rows(np.empty(0), np.empty(0, np.int8), None, None, None, np.empty(0, np.int8),
                    np.empty(0, np.int64)))  # fmt: skip


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a change is explained from. It is a value: a change gives a new one.

    A row's *place* is its time or, if the first rows had none, its number. Every flagged or
    positive row from the place `start` on is kept, and `cut_by` says why no earlier one is: the
    "retention", the "cap", a "merge", or the "release" that saved the state.

    A restated row is appended again. Read `pieces[0]` of what `settled` gives, which has only the
    last version of each row, in order of place.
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
        """With new or restated rows. `ids`, if they have any, gives the text of chosen ones."""
        flagged = rows.flagged(self.threshold)
        chosen = np.flatnonzero(flagged | (rows.label == 1) | restated)
        lean = replace(Rows(**_SAVED_ROWS.state_of(rows)), decision=flagged.view(np.int8))
        kept = Kept(lean.take(chosen), ids and ids(chosen))
        is_timed = rows.time is not None if self.is_timed is None else self.is_timed
        pieces = (*self.pieces, kept) if len(chosen) else self.pieces
        if len(pieces) > _MOST_PIECES:
            pieces = pieces[0], Kept.join(pieces[1:])
        new = replace(self, is_timed=is_timed, pieces=pieces)
        return new.settled(NO_TIME) if sum(len(it.rows) for it in pieces) > 2 * MOST_KEPT else new

    def relabelled(self, rows: Rows) -> Self:
        """With these rows' labels, none of which is positive or was so."""
        new = self.settled(NO_TIME)
        (kept,), order = new.pieces, rows.column("row").argsort()
        at = order.take(
            rows.column("row").searchsorted(kept.rows.column("row"), sorter=order), mode="clip"
        )
        label = np.where(rows.column("row")[at] == kept.rows.row, rows.label[at], kept.rows.label)
        return replace(new, pieces=(kept._replace(rows=replace(kept.rows, label=label)),))

    def widened(self, places: list[int], dimensions: int) -> Self:
        """With so many dimensions, of which the earlier ones are at `places`."""
        new = self.settled(NO_TIME)
        (kept,), traffic = (
            new.pieces,
            replace(self, traffic=self.traffic[:1])._traffic(1 + dimensions),
        )
        for place, it in zip(places, self.traffic[1:], strict=False):
            traffic[1 + place] = it
        if kept.rows.segments is not None:
            segments = np.full((len(kept.rows), dimensions), NO_SEGMENT, np.int16)
            segments[:, places] = kept.rows.segments
            kept = kept._replace(rows=replace(kept.rows, segments=segments))
        return replace(new, pieces=(kept,), traffic=tuple(traffic) if self.traffic else ())

    def counting(self, rows: Rows) -> Self:
        """With more traffic, of rows that `keeping` has seen. A negative weight takes one back."""
        if self.places(rows).min() == NO_TIME:
            rows = rows.take(self.places(rows) != NO_TIME)
        if not len(rows):
            return self
        places = self.places(rows) - self.offset
        columns = [None, *(() if rows.segments is None else rows.segments.T)]
        traffic = self._traffic(len(columns))
        for at, codes in enumerate(columns):
            traffic[at] = traffic[at].plus(places, codes, rows.weight)
        return replace(self, traffic=tuple(traffic))

    @property
    def offset(self) -> int:
        """What the traffic's places are counted from."""
        return self.origin if self.is_timed else 0

    def settled(self, newest: int) -> Self:
        """With one piece, which follows the cap and the retention at the `newest` row's time."""
        new = self
        if self.retention and newest != NO_TIME and newest - self.retention > self.start:
            new = replace(self, start=newest - self.retention, cut_by="retention")
        kept = self.pieces[0]
        if len(self.pieces) == 1 and self.places(kept.rows).min(initial=new.start) >= new.start:
            return new
        kept = Kept.join(self.pieces)
        rows, places = kept.rows, self.places(kept.rows)
        order = np.lexsort((rows.column("row"), places))  # stable, so versions stay in order
        is_last = np.diff(rows.column("row")[order], append=-1) != 0
        is_last[:-1] |= places[order][1:] != places[order][:-1]  # a row that was given a new time
        counts = ((rows.label == 1) | (rows.decision == 1)) & (places >= new.start)
        order = order[is_last & counts[order]]
        if len(order) > MOST_KEPT:
            new = replace(new, start=int(places[order[-MOST_KEPT - 1]]) + 1, cut_by="cap")
            order = order[places[order] >= new.start]
        return replace(new, pieces=(kept.take(order),))

    def merged(self, other: Self, rows: int, codes: Sequence[NDArray[np.int16]]) -> Self:
        """With another's rows, as coming after our `rows`, given our codes at its own."""
        if other.is_timed is None:
            return self
        pieces = tuple(it._replace(rows=_renumbered(it.rows, rows, codes)) for it in other.pieces)
        new = replace(self, is_timed=other.is_timed, pieces=(*self.pieces, *pieces))
        if self.is_timed not in (None, other.is_timed):
            return replace(new, is_timed=True, traffic=(), start=2**62, cut_by="merge")
        start = other.start + rows * (not other.is_timed and other.cut_by is not None)
        if start > self.start:
            new = replace(new, start=start, cut_by=other.cut_by)
        if not other.is_timed:  # only an alarm could be explained, and a merge keeps none
            return new
        traffic = self._traffic(len(other.traffic))
        for at, theirs in enumerate(other.traffic):
            traffic[at] = traffic[at].merged(theirs, codes[at - 1] if at else None)
        return replace(new, traffic=tuple(traffic))

    def to_state(self) -> State:
        ((rows, ids),) = self.pieces
        return {
            "is_timed": self.is_timed,
            "start": self.start,
            "cut_by": self.cut_by,
            "rows": _SAVED_ROWS.state_of(rows),
            "ids": None if ids is None else _packed(ids),
            "traffic": [it.to_state() for it in self.traffic],
        }

    def restored(self, state: State | None, rows: int, newest: int) -> Self:
        """What was saved or, if nothing was, evidence that begins after those `rows`."""
        if state is None:
            is_timed = newest != NO_TIME
            start = newest + 1 if is_timed else rows
            return replace(self, is_timed=is_timed, start=start, cut_by="release") if rows else self
        ids = state["ids"] and _unpacked(state["ids"])
        new = replace(
            self, is_timed=state["is_timed"], start=state["start"], cut_by=state["cut_by"]
        )
        traffic = zip(new._traffic(len(state["traffic"])), state["traffic"], strict=True)
        return replace(
            new,
            pieces=(Kept(Rows(**_SAVED_ROWS.arguments(state["rows"])), ids),),
            traffic=tuple(empty.restored(saved) for empty, saved in traffic),
        )

    def _traffic(self, count: int) -> list[Traffic]:
        """What there is, and empty ones to make up so many."""
        more = range(len(self.traffic), count)
        steps = (_STEPS_BY_VALUE if at else _STEPS_IN_ALL for at in more)
        return [*self.traffic, *(Traffic(most, self.retention) for most in steps)]


def _renumbered(rows: Rows, shift: int, codes: Sequence[NDArray[np.int16]]) -> Rows:
    rows = replace(rows, row=rows.column("row") + shift)
    if rows.segments is None:
        return rows
    columns = zip(codes, rows.segments.T, strict=True)
    return replace(rows, segments=np.stack([ours[theirs] for ours, theirs in columns], axis=1))


def _packed(ids: Any) -> State:
    """Ids as their bytes end to end, and their lengths. A row with no id has the length 0."""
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
