"""LabelHistory: some rows of a log, and their labels as they were known at any moment.

Policies learn of labels through `move_to` alone, which is why none can see the future.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.decisions import BLOCK, NOT_DRAWN
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME, Times
from streameval.metrics.numeric import Index
from streameval.monitoring.intake import Labels, Predictions
from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.ledger.ledger import NEVER, Ledger
from streameval.monitoring.settings import MonitorSettings

Classes = NDArray[np.int8]  # 1, 0, or -1 where it is not known


class LabelsApart:
    """All the labels that did not come on their rows, in the order of their ids' hashes."""

    def __init__(self, parts: list[Labels]) -> None:
        labels = Labels.join(parts)
        self._labels = labels.take(labels.ids.order[labels.label[labels.ids.order] >= 0])

    def of(self, ids: Ids) -> tuple[Index, Labels]:
        """Return the places of those of the ids that have labels, and those labels."""
        hashes = self._labels.ids.high
        first = hashes.searchsorted(ids.high)
        counts = hashes.searchsorted(ids.high, "right") - first
        places = np.repeat(first + counts - counts.cumsum(), counts) + np.arange(counts.sum())
        return np.flatnonzero(counts), self._labels.take(places)


class LabelHistory:
    """The labels of a batch of rows that are in time order, on a clock that only moves forward.

    `rows` have the labels that are known by that clock, if they are mature, and otherwise none.

    A ledger of its own joins the labels `apart` as the clock passes them, with any dated one that
    is on the same row. An undated label counts as known once its row is mature. `complete_until` is
    when the label feed was said to stop, or NO_TIME.
    """

    def __init__(
        self,
        batch: Predictions,
        apart: LabelsApart | None,
        settings: MonitorSettings,
        complete_until: int,
    ) -> None:
        rows, self._settings = batch.rows, settings
        self._joined: Classes = np.full(len(rows), -1, np.int8)
        self._logged, self.rows = rows, replace(rows, label=self._joined.copy())
        self._last_mature = NEVER if complete_until == NO_TIME else complete_until
        self._ledger, self._waiting = Ledger(settings.retention), None
        self._ledger.expires = False
        self._last_label = int(rows.column("label_time").max())
        if apart and batch.ids is not None:
            held, labels = apart.of(batch.ids)
            own = batch.labels()
            self._waiting = Labels.join([labels, own.take(held[own.time[held] != NO_TIME])])
            self._last_label = int(self._waiting.time.max(initial=self._last_label))
            bare = Rows(
                rows.score[held], self._joined[held], time=rows.column("time")[held], row=held
            )
            self._ledger.admit(batch.ids.take(held), bare, self._ledger.horizons(bare), NO_TIME)

    def move_to(self, now: int) -> tuple[Rows, Rows]:
        """Move the clock, and return the rows whose labels that changes: before, and after."""
        known = self._known(now, self._mature_at(now))
        changed = np.flatnonzero(self.rows.label[: len(known)] != known)
        before = self.rows.take(changed)
        self.rows.label[changed] = known[changed]
        return before, self.rows.take(changed)

    def is_settled(self, now: int) -> bool:
        """Return whether no later moment can change any of the rows."""
        return self._last_label <= now and self._mature_at(now) == self._mature_at(NEVER)

    def outcomes(self) -> Classes:
        """Return every row's final label. The clock is then at its end, so no fit can follow."""
        as_of = self._settings.as_of
        return self._known(NEVER if as_of is None else as_of, len(self.rows))

    def _mature_at(self, now: int) -> int:
        """Return how many rows are mature. They are the first, and none is at `now` itself."""
        newest = min(min(now, self._last_mature) - (self._settings.maturity or 0), now - 1)
        return int(self.rows.column("time").searchsorted(newest, "right"))

    def _known(self, now: int, count: int) -> Classes:
        """Return the labels of the first `count` rows as they stood at `now`.

        Silence may stand for a negative, but never for a row that the log blocked.
        """
        self._join_until(now)
        rows, joined = self._logged.take(slice(count)), self._joined[:count]
        label = np.where(rows.column("label_time") <= self._due(rows, now), rows.label, -1)
        label, decision = np.where(joined < 0, label, joined), rows.column("decision")
        if self._settings.silence == "negative":
            label[(label < 0) & (decision != BLOCK)] = 0
        label[decision == NOT_DRAWN] = -1  # the hold-out stands for it
        return label.astype(np.int8, copy=False)

    def _due(self, rows: Rows, now: int) -> Times | int:
        """Return the latest time of a label that counts: `now`, or the end of its retention."""
        retention = self._settings.retention
        return now if retention is None else np.minimum(rows.column("time") + retention, now)

    def _join_until(self, now: int) -> None:
        """Give the ledger the labels that came since the last call, up to `now`."""
        if self._waiting is None or not (is_due := self._waiting.time <= now).any():
            return
        due, self._waiting = self._waiting.take(is_due), self._waiting.take(~is_due)
        if (change := self._ledger.label(due.ids, due.label, due.time)) and len(change.new):
            self._joined[change.new.column("row")] = change.new.label
