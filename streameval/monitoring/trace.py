"""The running and the windowed figures, recorded as the stream goes by."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from streameval.evaluation.rows import Rows
from streameval.evaluation.snapshot import QuickFigures
from streameval.evaluation.times import NO_TIME, microseconds, moment
from streameval.evaluation.views import View, make_view
from streameval.metrics.cost import Cost
from streameval.monitoring.settings import AUTO, MonitorSettings
from streameval.report.parts import TracePoint
from streameval.state import Field, State, saved
from streameval.state.schema import Maybe

MAX_POINTS = 100_000
_AUTOMATIC_STEP, _AUTOMATIC_POINTS = 25, 100


# A point's figures are saved under the keys of the JSON report.
_SAVED_POINT = {"row": int, "time": int, "overall": dict, "window": Maybe(dict)}


@saved(
    step=int,
    newest_time=Field("_newest", int),
    view=Field("running", View),
    points=Field("_saved_points", [_SAVED_POINT]),
)
class Trace:
    """The figures as they stood every `step` rows.

    When there are too many points, the step doubles and half of them go.
    `running` is a view of all rows, which can be read between any two of them.
    """

    def __init__(self, settings: MonitorSettings) -> None:
        assert settings.trace
        automatic = settings.trace == AUTO
        whole = (settings.for_drawing() if automatic else settings).whole()
        self.running = make_view(whole)
        self.step = _AUTOMATIC_STEP if automatic else int(settings.trace)
        self.points: list[TracePoint] = []
        self._most = _AUTOMATIC_POINTS if automatic else MAX_POINTS
        self._timezone, self._newest = settings.timezone, NO_TIME

    def pieces(self, rows: Rows) -> Iterator[Rows]:
        """Cut new rows after each one at which a point is due."""
        done = int(rows.column("row")[0])
        while (done + len(rows)) // self.step > self._most:
            self.step *= 2
            self.points = [point for point in self.points if point.row % self.step == 0]
        cuts = range(self.step - done % self.step, len(rows), self.step)
        return (rows.take(slice(*ends)) for ends in pairwise([0, *cuts, len(rows)]))

    def add(self, piece: Rows, window: View | None) -> None:
        """Take the next piece, which the window has had."""
        self.running.add(piece)
        self._newest = int(piece.column("time").max(initial=self._newest))
        done = int(piece.column("row")[-1]) + 1
        if done % self.step == 0:
            recent = window.quick_figures() if window else None
            self._append(done, self._newest, self.running.quick_figures(), recent)

    def reprice(self, prices: Cost) -> None:
        self.points = [
            replace(
                point,
                overall=point.overall.repriced(prices),
                window=point.window and point.window.repriced(prices),
            )
            for point in self.points
        ]

    @property
    def _saved_points(self) -> list[State]:
        return [point.to_dict() | {"time": microseconds(point.time)} for point in self.points]

    @_saved_points.setter
    def _saved_points(self, points: list[State]) -> None:
        for point in points:
            window = point["window"] and QuickFigures.from_dict(point["window"])
            self._append(
                point["row"], point["time"], QuickFigures.from_dict(point["overall"]), window
            )

    def _append(
        self, row: int, time: int, overall: QuickFigures, window: QuickFigures | None
    ) -> None:
        when = moment(time, self._timezone)
        self.points.append(TracePoint(row=row, time=when, overall=overall, window=window))
