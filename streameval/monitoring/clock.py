"""The label feed's clock: the time until which labels are taken to be complete."""

from dataclasses import dataclass

import numpy as np

from streameval.evaluation.times import NO_TIME, Times
from streameval.monitoring.rows import Rows


@dataclass
class FeedClock:
    """It never follows unlabelled predictions: a stalled feed would look like no fraud."""

    declared: int = NO_TIME
    newest_label: int = NO_TIME
    newest_labelled: int = NO_TIME  # a label cannot be older than its prediction

    @property
    def dated(self) -> int:
        """The clock, if it was declared or labels have times."""
        return self.newest_label if self.declared == NO_TIME else self.declared

    @property
    def time(self) -> int:
        return self.newest_labelled if self.dated == NO_TIME else self.dated

    def see_labels(self, times: Times | None) -> None:
        if times is not None:
            self.newest_label = int(times.max(initial=self.newest_label))

    def see_rows(self, rows: Rows) -> None:
        if rows.time is not None:
            times = rows.time if rows.label.min(initial=0) >= 0 else rows.time[rows.label >= 0]
            self.newest_labelled = int(np.max(times, initial=self.newest_labelled))

    def merge(self, other: "FeedClock") -> None:
        vars(self).update({name: max(getattr(self, name), t) for name, t in vars(other).items()})
