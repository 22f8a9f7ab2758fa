"""The timeline's axis, and what is marked along it: provisional periods, alarms and onsets."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from streameval.monitoring.report import Period, Report
from streameval.render import style, wording
from streameval.render.style import Json

_ORIGIN = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_SHADE = style.faint("#c9a227", 0.16)
_LEVELS = 5  # at which the numbers of neighbouring alarms are stacked


@dataclass(frozen=True)
class Axis:
    """Positions are rows, or milliseconds on the wall clock, which is how Plotly takes dates."""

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

    def middle(self, period: Period) -> float:
        return sum(self.edges(period)) / 2

    def width(self, period: Period) -> float:
        start, end = self.edges(period)
        return abs(end - start)

    def layout(self) -> Json:
        room = (self.end - self.start) / 200
        options: Json = {
            "range": [self.start - room, self.end + room],
            "showgrid": False,
            "tickangle": 0,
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


def marks(
    report: Report, axis: Axis, *, is_labelled: bool
) -> tuple[list[Json], list[Json], list[Json]]:
    """A panel's shapes and, if it is the labelled one, its annotations and its legend's keys."""
    shapes, notes, keys = _shading(report, axis), [], []
    if shapes:
        square = {"symbol": "square", "size": 13, "color": style.faint("#c9a227", 0.35)}
        keys.append(_key("Provisional", {"mode": "markers", "marker": square}))
    placed = [
        (x, n)
        for n in wording.notices(report)
        if (x := axis.place(n.alarm.row, n.alarm.time)) is not None
    ]
    level, previous = 0, None
    for x, notice in sorted(placed, key=lambda pair: pair[0]):
        colour = style.RED if notice.alarm.active else style.GREY
        is_crowded = previous is not None and x - previous < (axis.end - axis.start) / 20
        level, previous = (level + 1) % _LEVELS if is_crowded else 0, x
        shapes.append(_upright(x, colour, "solid"))
        notes.append(_badge(x, level, colour, notice))
        onset = axis.place(notice.alarm.onset_row, notice.alarm.onset_time)
        if onset is not None:
            shapes.append(_upright(onset, colour, "dot"))
            if is_labelled:
                height = _height(level)
                shapes.append(
                    _upright(x, colour, "dot") | {"x0": onset, "y0": height, "y1": height}
                )
    return (shapes, notes, keys) if is_labelled else (shapes, [], [])


def _shading(report: Report, axis: Axis) -> list[Json]:
    runs = [
        list(run)
        for status, run in groupby(report.periods, lambda p: p.status)
        if status == "provisional"
    ]
    return [
        _upright(0, _SHADE, "solid")
        | {"type": "rect", "x0": axis.edges(run[0])[0], "x1": axis.edges(run[-1])[1]}
        | {"fillcolor": _SHADE, "line": {"width": 0}, "layer": "below"}
        for run in runs
    ]


def _upright(x: float, colour: str, dash: str) -> Json:
    place = {"xref": "x", "yref": "y domain", "x0": x, "x1": x, "y0": 0, "y1": 1}
    return place | {"type": "line", "line": {"color": colour, "width": 1, "dash": dash}}


def _height(level: int) -> float:
    return 0.06 + 0.1 * level


def _badge(x: float, level: int, colour: str, notice: wording.Notice) -> Json:
    place = {"xref": "x", "yref": "y domain", "x": x, "y": _height(level), "yanchor": "middle"}
    look = {
        "showarrow": False,
        "bgcolor": colour,
        "borderpad": 1,
        "font": {"color": "white", "size": 11},
    }
    words = {
        "text": f"<b> {notice.number} </b>",
        "hovertext": style.label(f"{notice.title} ({notice.state})"),
    }
    return place | look | words


def _key(name: str, look: Json) -> Json:
    """A trace with no points, for its entry in the legend."""
    return {"type": "scatter", "name": name, "x": [None], "y": [None], "legendrank": 1002} | look
