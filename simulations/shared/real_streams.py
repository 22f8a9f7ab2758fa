"""Real dated streams: loading them, shuffling their weeks, and replaying them to a monitor.

The files are looked for in the folder that STREAMEVAL_TEST_DATA names. Their scores come from
untuned models, and their rows and labels from these sources:

- elec2: electricity prices (Harries 1999). Its times are reconstructed, and its labels have none.
- retail_returns: order lines, and those that were credited back (Chen, Sain and Guo 2012).
- hotel_resort: bookings, and those that were cancelled (Antonio, de Almeida and Nunes 2019).
- jit_brackets, jit_fabric8: commits, and those that later needed a fix (Song and Minku 2022).

All times here are in seconds since 1970.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import streameval as se

DAY = 86_400
WEEK = 7 * DAY
FIRST_MONDAY = 4 * DAY  # 5 January 1970
DATA_VARIABLE = "STREAMEVAL_TEST_DATA"

# A monitor reads much faster with few bins and few periods, and alarms depend on neither.
QUICK_TO_READ: dict[str, Any] = {"max_bins": 1_024, "every": "3650d"}

WORSE_BY = 0.03  # in ROC-AUC
WORSE_BY_ERRORS = 2


class Source(NamedTuple):
    """Where a stream is kept, and how to read it. A slow one has only a few rows a day."""

    file: str
    threshold: float
    maturity_days: int | None
    is_slow: bool = False


SOURCES = {
    "elec2": Source("elec2.csv.gz", 0.5, None),
    "retail_returns": Source("streams/retail_returns.parquet", 0.084, 30),
    "hotel_resort": Source("streams/hotel_resort.parquet", 0.293, 90),
    "jit_brackets": Source("streams/jit_brackets.parquet", 0.456, 90, is_slow=True),
    "jit_fabric8": Source("streams/jit_fabric8.parquet", 0.247, 90, is_slow=True),
}


class Area(NamedTuple):
    """A ROC-AUC and its standard error. Either is NaN if the rows are too few to give it."""

    value: float
    error: float


@dataclass(frozen=True, eq=False)
class RealStream:
    """Rows in time order, with the columns time, score, label and perhaps entity.

    With a maturity, each positive is reported `delay` seconds after its row, and a row with no
    report is negative. With none, every label comes on its row.
    """

    rows: pd.DataFrame
    threshold: float
    maturity_days: int | None
    is_slow: bool

    def with_labels_on_rows(self) -> "RealStream":
        """The same rows, as if each label had been known at once."""
        return replace(self, maturity_days=None)

    def with_weeks_shuffled(self, rng: np.random.Generator) -> "RealStream":
        """The whole weeks in a random order, each label keeping its delay.

        This keeps rhythm and bursts, and removes lasting change.
        """
        mondays = self.mondays()
        rows = self.between(mondays[0], mondays[-1])
        week = (rows["time"].to_numpy() - mondays[0]) // WEEK
        new_week = rng.permutation(len(mondays) - 1)[week]
        rows = rows.assign(time=rows["time"] + (new_week - week) * WEEK)
        return replace(self, rows=rows.sort_values("time", kind="stable", ignore_index=True))

    def with_positives_hidden(
        self, rng: np.random.Generator, share: float, from_share_of_time: float
    ) -> "RealStream":
        """From some way in, a share of the positives gets the scores of random negatives."""
        time, label = self.rows["time"].to_numpy(), self.rows["label"].to_numpy()
        onset = time[0] + from_share_of_time * (time[-1] - time[0])
        is_hidden = label & (time >= onset) & (rng.random(len(time)) < share)
        score = self.rows["score"].to_numpy().copy()
        score[is_hidden] = rng.choice(score[~label], is_hidden.sum())
        return replace(self, rows=self.rows.assign(score=score))

    def mondays(self) -> range:
        """Each Monday's first moment, from the stream's first day to the end of its last."""
        first_day, last_day = (int(time) // DAY * DAY for time in self.rows["time"].iloc[[0, -1]])
        return range(first_day + (FIRST_MONDAY - first_day) % WEEK, last_day + DAY + 1, WEEK)

    def between(self, start: float, end: float) -> pd.DataFrame:
        """The rows from `start` up to, but not including, `end`."""
        first, stop = self.rows["time"].searchsorted([start, end])
        return self.rows.iloc[first:stop]

    def replay(self) -> Iterator[tuple[int, se.Monitor]]:
        """One monitor on each Monday, when it has had all that was known by then."""
        options: dict[str, Any] = QUICK_TO_READ | {"threshold": self.threshold}
        if self.maturity_days:
            options |= {"silence": "negative", "maturity": f"{self.maturity_days}d"}
        monitor = se.Monitor(**options)
        positives = self.rows[self.rows["label"]]
        reported = (positives["time"] + positives["delay"]).sort_values(kind="stable")
        previous = -math.inf
        for date in self.mondays():
            rows = self.between(previous, date)
            columns = {"time": rows["time"], "entity": rows.get("entity")}
            if self.maturity_days:
                due = reported[(previous <= reported) & (reported < date)]
                monitor.add_labels(due.index.to_numpy(), label_time=due.to_numpy())
                monitor.add_predictions(rows["score"], id=rows.index.to_numpy(), **columns)
                monitor.labels_complete_until(date)
            else:
                monitor.add_predictions(rows["score"], label=rows["label"], **columns)
            yield date, monitor
            previous = date

    def final_roc_auc(self, start: float, end: float) -> Area:
        """What the rows of a span read with all their labels in."""
        rows = self.between(start, end)
        score, label, time = (rows[name].to_numpy() for name in ("score", "label", "time"))
        return roc_auc_by_day(score, label, time // DAY)

    def is_worse(self, date: int) -> bool:
        """Whether, with all labels in, the newest days fall clearly short of the year before them.

        Those are the last 7 or 30 days, or 30 or 90 for a slow stream. In a stream's first year,
        they are held against all earlier rows.
        """
        for days in (30, 90) if self.is_slow else (7, 30):
            start = date - days * DAY
            recent = self.final_roc_auc(start, date)
            earlier = self.final_roc_auc(start - 365 * DAY, start)
            fall, error = earlier.value - recent.value, math.hypot(earlier.error, recent.error)
            if fall >= WORSE_BY and fall >= WORSE_BY_ERRORS * error:
                return True
        return False


@cache
def load(name: str) -> RealStream:
    """One of SOURCES. A positive that was reported after the maturity counts as a negative."""
    source = SOURCES[name]
    path = Path(os.environ[DATA_VARIABLE]) / source.file
    table = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    rows = table.filter(["score", "entity"]).assign(
        time=_seconds(table["time"]).astype(np.int64), label=table["label"] == 1, delay=0.0
    )
    if source.maturity_days:
        rows["delay"] = _seconds(table["label_time"]) - rows["time"]
        rows["label"] &= rows["delay"] <= source.maturity_days * DAY
    rows = rows.sort_values("time", kind="stable", ignore_index=True)
    return RealStream(rows, source.threshold, source.maturity_days, source.is_slow)


def roc_auc_by_day(score: NDArray[Any], label: NDArray[Any], day: NDArray[Any]) -> Area:
    """ROC-AUC, with DeLong's standard error clustered by day. It uses none of streameval."""
    positives, negatives = score[label], score[~label]
    if not (len(positives) and len(negatives)):
        return Area(math.nan, math.nan)
    negatives_beaten = _share_below(positives, negatives)
    positives_above = 1 - _share_below(negatives, positives)
    area = float(negatives_beaten.mean())
    if min(len(np.unique(day[label])), len(np.unique(day[~label]))) < 2:
        return Area(area, math.nan)
    influence = np.empty(len(score))
    influence[label] = (negatives_beaten - area) / len(positives)
    influence[~label] = (positives_above - area) / len(negatives)
    by_day = np.bincount(np.unique(day, return_inverse=True)[1], influence)
    return Area(area, math.sqrt(len(by_day) * by_day.var(ddof=1)))


def _share_below(scores: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    """For each score, the share of the others that is lower. A tie counts as a half."""
    others = np.sort(others)
    ranks = others.searchsorted(scores, "left") + others.searchsorted(scores, "right")
    return ranks / (2 * len(others))


def _seconds(times: pd.Series) -> pd.Series:
    return (pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
