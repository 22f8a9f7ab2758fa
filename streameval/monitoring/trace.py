"""The running and the windowed figures, recorded as the stream goes by."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import Reading
from streameval.evaluation.times import NO_TIME, as_datetime, microseconds
from streameval.evaluation.views import View, make_view, restore_view
from streameval.monitoring.options import AUTO, Options, for_drawing
from streameval.monitoring.report import TracePoint
from streameval.monitoring.rows import Rows

MAX_POINTS = 100_000
_AUTOMATIC_STEP, _AUTOMATIC_POINTS = 25, 100


class Trace:
    """A point every `step` rows. When there are too many, the step doubles and half of them go."""

    def __init__(self, settings: Settings, options: Options) -> None:
        assert options.trace
        automatic = options.trace == AUTO
        self.running = make_view((for_drawing(settings) if automatic else settings).whole())
        self.step = _AUTOMATIC_STEP if automatic else int(options.trace)
        self.points: list[TracePoint] = []
        self._most = _AUTOMATIC_POINTS if automatic else MAX_POINTS
        self._timezone, self._newest = options.timezone, NO_TIME

    def pieces(self, rows: Rows) -> Iterator[Rows]:
        """Cut new rows after each one at which a point is due."""
        done = int(rows.row[0])
        while (done + len(rows)) // self.step > self._most:
            self.step *= 2
            self.points = [point for point in self.points if point.row % self.step == 0]
        cuts = range(self.step - done % self.step, len(rows), self.step)
        return (rows.take(slice(*ends)) for ends in pairwise([0, *cuts, len(rows)]))

    def add(self, piece: Rows, window: View | None) -> None:
        """Take the next piece, which the window has had."""
        self.running.add(piece.batch())
        self._newest = int(piece.column("time").max(initial=self._newest))
        done = int(piece.row[-1]) + 1
        if done % self.step == 0:
            recent = window.reading() if window else None
            self._append(done, self._newest, self.running.reading(), recent)

    def _append(self, row: int, time: int, overall: Reading, window: Reading | None) -> None:
        moment = None if time == NO_TIME else as_datetime(time, self._timezone)
        self.points.append(TracePoint(row=row, time=moment, overall=overall, window=window))

    def __getstate__(self) -> dict[str, Any]:
        points = [point.to_dict() | {"time": microseconds(point.time)} for point in self.points]
        return vars(self) | {"points": points, "running": self.running.__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, points=[], running=restore_view(state["running"]))
        for point in state["points"]:
            window = point["window"] and Reading.from_dict(point["window"])
            self._append(point["row"], point["time"], Reading.from_dict(point["overall"]), window)
