"""Labels that come after their rows: which blocks can be judged, and what each label adds.

A block is judged on the labels that were known when it closed. So it waits until the label clock
has passed it, and a replay of a file raises the alarms that a live run would have:

    blocks       |   0   |   1   |   2   |   3   |
    a label          ^ its row       ^ its time      ^ the label clock
                 it is added to block 0, but only in the readings from block 2 on

The *feed* is the source of such labels. The label clock is the monitor's: this file only reads it.

A block is judged only if some label came while it filled, so a stalled feed raises nothing, and
neither does a fall to no labels at all. If predictions and labels are interleaved, a label counts
from its time or from its arrival, whichever is later. Labels without times count with their rows,
which under a maturity are judged once mature. A positive that has been counted stays one, even if
it is withdrawn later.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.drift.blocks import SAVED_ROWS, Blocks, scaled
from streameval.drift.kinds import Cells, LabelKind, Layout, statistics_of
from streameval.drift.windows import History, LateStatistics
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME, Times
from streameval.metrics.numeric import Floats, Index, Mask
from streameval.state import SavedNames, State

RowNumbers = NDArray[np.int64]

_MAX_PROVISIONAL = 2**22  # labels that may come in any order; it bounds their memory

_SAVED_COVERAGE = SavedNames(
    "has_feed", "has_unlabelled", "newest_row_time", "newest_due_time", "newest_undated_row",
    "final_time", "final_row", feed_start_row="feed_start", provisional_labels="provisional",
)  # fmt: skip


class Cutoff(NamedTuple):
    """The place in the stream before which blocks have their labels."""

    feed_start: int  # rows before this came with their labels
    row: int = 0  # how far labels without times have come
    time: int = NO_TIME  # how far those with times have
    mature_time: int | None = None  # if given, no later block is judged
    is_dated: bool = False  # whether the feed's labels have times

    def count(self, blocks: Blocks) -> int:
        """How many of these blocks, from the first, can be judged."""
        if not len(blocks):
            return 0
        times = blocks.last_time
        count = blocks.last_row.searchsorted(max(self.row, self.feed_start))
        if self.time != NO_TIME:
            count = max(count, ((times < self.time) & (times != NO_TIME)).sum())
        if self.mature_time is not None:
            count = min(count, times.searchsorted(self.mature_time, "right"))
        return int(count)


@dataclass
class LabelCoverage:
    """A record of how rows got their labels, which turns the label clock's time into a Cutoff.

    A file's labels may come in any order. So what the feed has passed is only *provisional* until
    predictions follow. Then it is *final*, and a label that is dated before that counts from then.
    """

    feed_start: int = 0
    has_feed: bool = False
    has_unlabelled: bool = False
    newest_row_time: int = NO_TIME
    newest_due_time: int = NO_TIME
    newest_undated_row: int = 0
    final_time: int = NO_TIME
    final_row: int = 0
    provisional: int = 0  # labels since the last prediction

    def cutoff(self, clock: int, maturity: int | None, *, final: bool) -> Cutoff:
        is_dated, mature = self.newest_due_time != NO_TIME, None
        if maturity and not is_dated and self.newest_row_time != NO_TIME:
            # Undated labels show hindsight, which the newest rows have not had yet.
            now = self.newest_row_time if clock == NO_TIME else clock
            mature = max(now - maturity, NO_TIME)
        row, time = (self.final_row, self.final_time) if final else (self.newest_undated_row, clock)
        return Cutoff(self.feed_start, row, time, mature, is_dated)

    def see_predictions(self, rows: Rows, labelled: Mask, clock: int) -> None:
        """Note predictions, and which of them need no waiting for their label."""
        row, complete = rows.column("row"), bool(labelled.all())
        if rows.time is not None:
            self.newest_row_time = max(self.newest_row_time, int(rows.time.max()))
        self._finalise(clock)
        self.provisional = 0
        if labelled.any() and not self.has_feed:
            # Rows after the last labelled one may be waiting for a feed that has yet to start.
            self.feed_start = int(row[labelled][-1]) + 1
        elif not self.has_unlabelled:
            self.feed_start = int(row[-1]) + 1 if complete else int(row[labelled.argmin()])
        self.has_unlabelled |= not complete

    def see_labels_on_rows(self, rows: Rows) -> tuple[RowNumbers, Times]:
        """Note dated labels that came with their rows, and say from when each counts."""
        time = rows.column("label_time")
        self.has_feed = True
        self.newest_due_time = max(self.newest_due_time, int(time.max()))
        return rows.column("row"), time

    def see_labels(self, rows: Rows) -> tuple[RowNumbers, Times]:
        """Note labels of earlier rows, and say from which row and time each counts."""
        row, time = rows.column("row"), rows.column("label_time")
        dated = (time != NO_TIME) & (self.newest_row_time != NO_TIME)
        time = np.where(dated, time, NO_TIME)
        self.has_feed = True
        self.provisional += len(rows)
        self.newest_undated_row = max(self.newest_undated_row, int(row[~dated].max(initial=0)))
        self.newest_due_time = max(self.newest_due_time, int(time.max()))
        first_row = max(self.final_row, self.feed_start)
        return np.maximum(row, first_row), np.maximum(time, self.final_time)

    def limit_provisional(self, clock: int) -> None:
        if self.provisional > _MAX_PROVISIONAL:
            self._finalise(clock)

    def _finalise(self, clock: int) -> None:
        # A clock that was set ahead, by a promise or by an absurd time, must not shut labels out.
        self.final_time = min(clock, self.newest_due_time, self.newest_row_time)
        self.final_row = self.newest_undated_row

    def to_state(self) -> State:
        return _SAVED_COVERAGE.state_of(self)

    @classmethod
    def from_state(cls, state: State) -> "LabelCoverage":
        return cls(**_SAVED_COVERAGE.arguments(state))


@dataclass(frozen=True, eq=False)
class LateLabels:
    """Rows with their late labels. Each counts from the first block past its due row and time."""

    rows: Rows
    assumed: Rows | None  # the same as they were counted, if silence was taken for a negative
    due_row: RowNumbers
    due_time: Times

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, at: Index | Mask | slice) -> "LateLabels":
        assumed = None if self.assumed is None else self.assumed.take(at)
        return LateLabels(self.rows.take(at), assumed, self.due_row[at], self.due_time[at])

    @staticmethod
    def join(parts: "Sequence[LateLabels]") -> "LateLabels":
        if len(parts) == 1:
            return parts[0]
        assumed = None
        if any(part.assumed is not None for part in parts):  # not all, if `silence` has changed
            assumed = Rows.join([part._as_counted() for part in parts])
        return LateLabels(
            Rows.join([part.rows for part in parts]),
            assumed,
            np.concatenate([part.due_row for part in parts]),
            np.concatenate([part.due_time for part in parts]),
        )

    def _as_counted(self) -> Rows:
        if self.assumed is not None:
            return self.assumed
        return replace(self.rows, label=np.full(len(self), -1, np.int8))

    def arrivals(self, blocks: Blocks) -> Index:
        """The block from which each label counts, or their number if it is later than them all."""
        by_row = blocks.last_row.searchsorted(self.due_row)
        return np.maximum(by_row, blocks.last_time.searchsorted(self.due_time))

    def statistics(
        self, arrival: Index, history: History, kinds: Sequence[LabelKind], unit: float
    ) -> LateStatistics:
        """What they add, summed by the block that they arrive in and the entry that they join."""
        entries, entry = history.entries, history.entry_of(self.rows.column("row"))
        placement = place_among(entries.quantiles, entry, self.rows.score)
        pairs, cell = np.unique(arrival * len(entries) + entry, return_inverse=True)

        def summed(rows: Rows) -> Floats:
            return statistics_of(kinds, Cells(scaled(rows, unit), cell, len(pairs), placement))

        added = summed(self.rows)
        if self.assumed is not None:
            added -= summed(self.assumed)
        arrival, entry = np.divmod(pairs, len(entries))
        for kind, place in zip(kinds, Layout.of(kinds).places.values(), strict=True):
            known = entries.statistics[:, place]
            added[:, place] = kind.late_statistics(added[:, place], entry, known)
        return LateStatistics(arrival, entry, added)

    def to_state(self) -> State:
        return {
            "rows": SAVED_ROWS.state_of(self.rows),
            "assumed": None if self.assumed is None else SAVED_ROWS.state_of(self.assumed),
            "due_row": self.due_row,
            "due_time": self.due_time,
        }

    @classmethod
    def from_state(cls, state: State) -> "LateLabels":
        assumed = state["assumed"] and Rows(**SAVED_ROWS.arguments(state["assumed"]))
        rows = Rows(**SAVED_ROWS.arguments(state["rows"]))
        return cls(rows, assumed, state["due_row"], state["due_time"])


def place_among(quantiles: Floats, entry: Index, score: Floats) -> Floats:
    """Each score's placement among the sorted quantiles of its entry, by bisecting all at once."""
    width = quantiles.shape[1]
    flat, first = quantiles.ravel(), entry * width
    placement: Floats = np.zeros(len(score))
    for passed in (np.less, np.less_equal):
        at, step = first.copy(), width // 2
        while step:
            at += step * passed(flat[at + (step - 1)], score)
            step //= 2
        placement += at + passed(flat[at], score) - first
    placement /= 2 * width
    return placement
