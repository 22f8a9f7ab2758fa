"""The running and the windowed figures, recorded as the stream goes by."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from streameval.evaluation.snapshot import Reading
from streameval.evaluation.times import NO_TIME, as_datetime, microseconds
from streameval.evaluation.views import View
from streameval.monitoring.options import AUTO, Options
from streameval.monitoring.report import TracePoint
from streameval.monitoring.rows import Rows

MAX_POINTS = 100_000
_AUTOMATIC_STEP, _AUTOMATIC_POINTS = 25, 100


class Trace:
    """A point every `step` rows. When there are too many, the step doubles and half of them go."""

    def __init__(self, options: Options) -> None:
        assert options.trace
        self.step = _AUTOMATIC_STEP if options.trace == AUTO else int(options.trace)
        self._most = _AUTOMATIC_POINTS if options.trace == AUTO else MAX_POINTS
        self._timezone, self._newest = options.timezone, NO_TIME
        self.points: list[TracePoint] = []

    def pieces(self, done: int, size: int) -> Iterator[slice]:
        """Cut the next `size` rows after each one that a point is due at."""
        while (done + size) // self.step > self._most:
            self.step *= 2
            self.points = [point for point in self.points if point.row % self.step == 0]
        cuts = range(self.step - done % self.step, size, self.step)
        return (slice(start, end) for start, end in pairwise([0, *cuts, size]))

    def record(self, piece: Rows, overall: View, window: View | None) -> None:
        """Call once each piece has been counted."""
        self._newest = int(piece.column("time").max(initial=self._newest))
        done = int(piece.row[-1]) + 1
        if done % self.step == 0:
            self._append(
                done, self._newest, overall.reading(), window.reading() if window else None
            )

    def _append(self, row: int, time: int, overall: Reading, window: Reading | None) -> None:
        moment = None if time == NO_TIME else as_datetime(time, self._timezone)
        self.points.append(TracePoint(row=row, time=moment, overall=overall, window=window))

    def __getstate__(self) -> dict[str, Any]:
        points = [point.to_dict() | {"time": microseconds(point.time)} for point in self.points]
        return vars(self) | {"points": points}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, points=[])
        for point in state["points"]:
            window = point["window"] and Reading.from_dict(point["window"])
            self._append(point["row"], point["time"], Reading.from_dict(point["overall"]), window)
