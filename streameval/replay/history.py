"""LabelHistory: a log's rows, and their labels as they were known at any moment.

Policies learn of labels through `mature_at` alone, which is why none can see the future.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.errors import InputError
from streameval.evaluation.decisions import BLOCK, NOT_DRAWN
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME, Times
from streameval.monitoring.intake import Labels
from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.ledger.ledger import NEVER, Ledger
from streameval.monitoring.settings import MonitorSettings

Classes = NDArray[np.int8]  # 1, 0, or -1 where it is not known


class LabelHistory:
    """The labels of rows that are in time order, on a clock that only moves forward.

    The labels are on the rows, or come apart from them as `labels`, which a ledger of its own joins
    as the clock passes them. An undated label counts as known once its row is mature.
    `complete_until` is when the label feed was said to stop, or NO_TIME.
    """

    def __init__(
        self,
        rows: Rows,
        ids: Ids | None,
        labels: list[Labels],
        settings: MonitorSettings,
        complete_until: int,
    ) -> None:
        self._rows, self._settings = rows, settings
        self._last_mature = NEVER if complete_until == NO_TIME else complete_until
        self._labels = labels
        self._now: int | None = None
        self._joined: Classes = np.full(len(rows), -1, np.int8)
        self._ledger = Ledger(settings.retention)
        self._ledger.expires = False
        if labels and ids is not None:
            if len(ids.groups()[0]) < len(ids):
                raise InputError(
                    "an id is used again after the retention, but a backtest needs one for each "
                    "row; make the ids distinct"
                )
            named = np.concatenate([part.ids.high for part in labels])
            held = np.flatnonzero(np.asarray(pc.is_in(ids.high, pa.array(named))))
            if len(held):  # a row that no label names needs no place in the ledger
                bare = replace(Rows(rows.score, self._joined, time=rows.time).take(held), row=held)
                self._ledger.admit(ids.take(held), bare, self._ledger.horizons(bare), NO_TIME)

    def mature_at(self, now: int) -> Classes:
        """Return the labels known at `now` of the rows that are mature by then.

        Rows are in time order, so those are the log's first rows. A row at `now` itself is never
        one.
        """
        newest = min(min(now, self._last_mature) - (self._settings.maturity or 0), now - 1)
        count = int(self._rows.column("time").searchsorted(newest, "right"))
        return self._known(now, count)

    def outcomes(self) -> Classes:
        """Return every row's final label. The clock is then at its end, so no fit can follow."""
        as_of = self._settings.as_of
        return self._known(NEVER if as_of is None else as_of, len(self._rows))

    def _known(self, now: int, count: int) -> Classes:
        """Return the labels of the first `count` rows as they stood at `now`.

        Silence may stand for a negative, but never for a row that the log blocked.
        """
        rows = self._rows.take(slice(count))
        if self._labels:
            self._join_until(now)
            label = self._joined[:count].copy()
        else:
            label = np.where(rows.column("label_time") <= self._due(rows, now), rows.label, -1)
        decision = rows.column("decision")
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
        assert self._now is None or self._now <= now, "the clock cannot go back"
        for labels in self._labels:
            due = (labels.label >= 0) & (labels.time <= now)
            if self._now is not None:
                due &= labels.time > self._now
            if len(indexes := np.flatnonzero(due)):
                ids = labels.ids.take(indexes)
                change = self._ledger.label(ids, labels.label[indexes], labels.time[indexes])
                if change and len(change.new):
                    self._joined[change.new.column("row")] = change.new.label
        self._now = now
