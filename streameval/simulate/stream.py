"""A simulated stream, and the ways to consume it."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np

from streameval.errors import InputError
from streameval.evaluation.times import as_duration
from streameval.simulate.columns import Array, Columns, take
from streameval.simulate.scenarios import Change

if TYPE_CHECKING:
    from streameval.monitoring.monitor import Monitor

_ROWS_AT_ONCE = 4096


class Payment(dict[str, float]):
    """A transaction's features. The rest are attributes, so that no model can learn from them.

    `delay` is how long its true label takes, which would give that label away.
    """

    time: datetime
    amount: float
    delay: timedelta


@dataclass(frozen=True, eq=False, repr=False)
class Stream:
    """What happened from `start` up to `end`. Tables are dicts of NumPy arrays, in time order.

    `predictions` has id, time, score, challenger, amount, card, merchant and channel, and for a
    model that blocks also action and perhaps holdout. `labels` has
    id, label and label_time, for the labels that arrived in that time. `truth` (1 for fraud,
    reported yet or not) and `features` have a row for each prediction. So has
    `label_delay`: the time until its last label or, with none ever, the longest a label can take.
    """

    predictions: Columns
    labels: Columns
    truth: Array
    features: Columns
    changes: tuple[Change, ...]
    start: datetime
    end: datetime
    label_delay: Array

    def __repr__(self) -> str:
        return (
            f"<Stream of {len(self):,} simulated transactions ({self.truth.sum():,} fraud) and "
            f"{len(self.labels['id']):,} labels, {self.start:%Y-%m-%d %H:%M} "
            f"to {self.end:%Y-%m-%d %H:%M} UTC>"
        )

    def __len__(self) -> int:
        return len(self.truth)

    def __iter__(self) -> Iterator[tuple[dict[str, float], bool]]:
        """Yield each transaction's features and true label, as a river dataset does."""
        for first in range(0, len(self), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            columns = [column[rows].tolist() for column in self.features.values()]
            for fraud, *values in zip(self.truth[rows].tolist(), *columns, strict=True):
                yield dict(zip(self.features, values, strict=True)), bool(fraud)

    def payments(self) -> Iterator[tuple[Payment, bool]]:
        """Yield the same pairs, with a `time`, an `amount` and a label `delay` on the features.

        Pass `time=lambda x: x.time` and `delay=lambda x, y: x.delay` to a test-then-train loop.
        """
        facts = self.predictions["time"], self.predictions["amount"], self.label_delay
        for (features, fraud), when, amount, delay in zip(self, *facts, strict=True):
            payment = Payment(features)
            payment.time = when.item().replace(tzinfo=UTC)
            payment.amount, payment.delay = float(amount), delay.item()
            yield payment, fraud

    def feed(self, monitor: "Monitor", *, dimension: str = "segment") -> None:
        """Give a monitor both models' predictions and the labels, with channels as segments.

        `dimension` is what the report calls them. The labels go first, so that no retention lets
        a prediction go before its label comes.
        """
        rows, labels = self.predictions, self.labels
        monitor.add_labels(labels["id"], labels["label"], label_time=labels["label_time"])
        monitor.add_predictions(
            {"score": rows["score"], "challenger": rows["challenger"]},
            id=rows["id"],
            time=rows["time"],
            amount=rows["amount"],
            decision=rows.get("action"),
            holdout=rows.get("holdout"),
            entity=rows["card"],
            segment={dimension: rows["channel"]},
        )
        monitor.labels_complete_until(self.end)

    def replay(
        self, step: str | timedelta = "1h", *, speed: float | None = None
    ) -> Iterator["Stream"]:
        """Yield the stream in consecutive pieces, each `step` long.

        With `speed`, in simulated seconds per real second, a piece comes only once its time has
        passed. A slow consumer gets the pieces it missed without a pause, and so catches up.
        """
        if speed is not None and not 0 < speed < math.inf:
            raise InputError(f"speed must be a finite number above 0, not {speed}")
        return self._pieces(timedelta(microseconds=as_duration(step, "step")), speed)

    def _pieces(self, step: timedelta, speed: float | None) -> Iterator["Stream"]:
        began, start = time.monotonic(), self.start
        while start < self.end:
            end = start + min(step, self.end - start)
            if speed is not None:
                due = began + (end - self.start).total_seconds() / speed
                time.sleep(max(0.0, due - time.monotonic()))
            yield self._between(start, end)
            start = end

    def _between(self, start: datetime, end: datetime) -> "Stream":
        edges = [np.datetime64(edge.replace(tzinfo=None), "us") for edge in (start, end)]
        rows = slice(*np.searchsorted(self.predictions["time"], edges))
        labels = slice(*np.searchsorted(self.labels["label_time"], edges))
        return Stream(
            predictions=take(self.predictions, rows),
            labels=take(self.labels, labels),
            truth=self.truth[rows],
            features=take(self.features, rows),
            changes=tuple(change for change in self.changes if start <= change.time < end),
            start=start,
            end=end,
            label_delay=self.label_delay[rows],
        )
