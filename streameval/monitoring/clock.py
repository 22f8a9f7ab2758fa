"""LabelClock: the time until which the labels are taken to be complete."""

from dataclasses import dataclass

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME, Times


@dataclass
class LabelClock:
    """How far the label feed has come, which decides what is mature and what the alarms may judge.

    It is the time that the user declared; failing that, the newest label's; and failing that, the
    newest labelled prediction's, as no label is older than its prediction. It never follows
    unlabelled predictions: a stalled feed would then look like a time with no fraud.
    """

    declared: int = NO_TIME
    newest_label: int = NO_TIME
    newest_labelled_row: int = NO_TIME

    @property
    def dated(self) -> int:
        """The clock if it was declared or the labels have times, and otherwise NO_TIME."""
        return self.newest_label if self.declared == NO_TIME else self.declared

    @property
    def time(self) -> int:
        return self.newest_labelled_row if self.dated == NO_TIME else self.dated

    def see_labels(self, times: Times) -> None:
        self.newest_label = int(times.max(initial=self.newest_label))

    def see_rows(self, rows: Rows) -> None:
        if rows.time is not None:
            times = rows.time if rows.label.min(initial=0) >= 0 else rows.time[rows.label >= 0]
            self.newest_labelled_row = int(np.max(times, initial=self.newest_labelled_row))

    def merge(self, other: "LabelClock") -> None:
        vars(self).update({name: max(getattr(self, name), t) for name, t in vars(other).items()})
