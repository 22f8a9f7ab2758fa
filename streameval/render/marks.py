"""The timeline's axis, and what is marked along it: provisional periods, alarms and onsets."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

import numpy as np

from streameval.monitoring.report import Period, Report
from streameval.render import style, wording
from streameval.render.style import Json

_ORIGIN = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_SHADE = "#c9a227"
_LEVELS = 9  # at which the numbers of neighbouring alarms are stacked


@dataclass(frozen=True)
class Axis:
    """Positions are rows, or milliseconds on the wall clock of the report's time zone."""

    is_timed: bool
    is_relative: bool
    start: float = 0
    end: float = 1

    @classmethod
    def of(cls, report: Report) -> "Axis":
        if report.periods:
            is_timed = report.periods[0].start_time is not None
        else:
            is_timed = all(point.time for point in report.trace)
        axis = cls(is_timed, wording.calendar(report).is_relative)
        places = [axis.place(point.row, point.time) for point in report.trace]
        known = [place for place in places if place is not None]
        known += [
            edge
            for period in report.periods[:1] + report.periods[-1:]
            for edge in axis.edges(period)
        ]
        return cls(is_timed, axis.is_relative, min(known), max(max(known), min(known) + 1))

    def place(self, row: int | None, time: datetime | None) -> float | None:
        if not self.is_timed:
            return row
        return None if time is None else (time.replace(tzinfo=None) - _ORIGIN) / _MILLISECOND

    def edges(self, period: Period) -> tuple[float, float]:
        start = self.place(period.start_row, period.start_time)
        return start or 0, self.place(period.end_row, period.end_time) or 0

    def x(self, place: float) -> float | str:
        """A position for Plotly, which would move a numeric date into the reader's time zone."""
        return (
            str(np.datetime64(round(place * 1000), "us")).removesuffix(".000000")
            if self.is_timed
            else place
        )

    def middle(self, period: Period) -> float | str:
        return self.x(sum(self.edges(period)) / 2)

    def width(self, period: Period) -> float:
        start, end = self.edges(period)
        return abs(end - start)

    def layout(self) -> Json:
        room = (self.end - self.start) / 200
        options: Json = {
            "range": [self.x(self.start - room), self.x(self.end + room)],
            "showgrid": False,
            "tickangle": 0,
            "ticklabelstandoff": 3,
            "automargin": False,
        }
        if not self.is_timed:
            return style.axis(type="linear", tickprefix="row ", showtickprefix="first", **options)
        if self.is_relative:
            day = 86_400_000
            options["hoverformat"] = "day %-j %H:%M"
            options["tickformatstops"] = [
                {"dtickrange": [None, 59_999], "value": "%H:%M:%S.%3f"},
                {"dtickrange": [60_000, day - 1], "value": "%H:%M\nday %-j"},
                {"dtickrange": [day, None], "value": "day %-j"},
            ]
        return style.axis(type="date", **options)


def shapes(report: Report, axis: Axis) -> list[Json]:
    """What every panel shows: the shading, and a line for each alarm and each onset."""
    drawn = []
    for status, group in groupby(report.periods, lambda period: period.status):
        if status == "provisional":
            run = list(group)
            ends = axis.edges(run[0])[0], axis.edges(run[-1])[1]
            shade = {"type": "rect", "fillcolor": style.faint(_SHADE, 0.16), "layer": "below"}
            drawn.append(_box(axis, *ends) | shade | {"line": {"width": 0}})
    for notice, x, onset in _placed(report, axis):
        drawn += [
            _box(axis, x, x) | _stroke(notice, "solid"),
            _box(axis, onset, onset) | _stroke(notice, "dot"),
        ]
    return drawn


def add_labels(figure: Json, report: Report, axis: Axis) -> None:
    """What one panel shows for all: each alarm's number, tied to its onset, and a key."""
    taken = [-math.inf] * _LEVELS  # how far along each level is in use
    for notice, x, onset in _placed(report, axis):
        start = min(onset, x - (axis.end - axis.start) / 20)
        level = next((i for i, end in enumerate(taken) if end < start), taken.index(min(taken)))
        taken[level] = x
        height = 0.06 + 0.1 * level
        tie = _box(axis, onset, x) | {"y0": height, "y1": height}
        figure["layout"]["shapes"].append(tie | _stroke(notice, "dot"))
        figure["layout"]["annotations"].append(_badge(axis.x(x), height, notice))
    if wording.is_provisional(report):
        square = {"symbol": "square", "size": 13, "color": style.faint(_SHADE, 0.35)}
        key: Json = {"type": "scatter", "mode": "markers", "marker": square, "legendrank": 1002}
        figure["data"].append(key | {"name": "Provisional", "x": [None], "y": [None]})


def _placed(report: Report, axis: Axis) -> list[tuple[wording.Notice, float, float]]:
    """Each alarm that has a place on the axis, with that place and its onset's, left to right."""
    placed = []
    for notice in wording.notices(report):
        x = axis.place(notice.alarm.row, notice.alarm.time)
        onset = axis.place(notice.alarm.onset_row, notice.alarm.onset_time)
        if x is not None:
            placed.append((notice, x, x if onset is None else onset))
    return sorted(placed, key=lambda entry: entry[1])


def _box(axis: Axis, start: float, end: float) -> Json:
    ends = {"x0": axis.x(start), "x1": axis.x(end), "y0": 0, "y1": 1}
    return {"xref": "x", "yref": "y domain", **ends}


def _colour(notice: wording.Notice) -> str:
    return style.RED if notice.alarm.active else style.GREY


def _stroke(notice: wording.Notice, dash: str) -> Json:
    return {"type": "line", "line": {"color": _colour(notice), "width": 1, "dash": dash}}


def _badge(x: float | str, height: float, notice: wording.Notice) -> Json:
    return {
        "xref": "x",
        "yref": "y domain",
        "x": x,
        "y": height,
        "yanchor": "middle",
        "text": f"<b> {notice.number} </b>",
        "hovertext": style.label(f"{notice.title} ({notice.state})"),
        "showarrow": False,
        "bgcolor": _colour(notice),
        "font": {"color": "white", "size": 11},
    }
