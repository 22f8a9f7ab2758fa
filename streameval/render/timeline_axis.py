"""The axis that every timeline shares: of time, or of rows where the rows have no times.

The page's panels, the policies' charts and the terminal's sparklines all place their periods,
incidents and changes by it.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from streameval.judging.incidents import Incident
from streameval.render import style, wording
from streameval.render.style import Json
from streameval.report.parts import Period
from streameval.report.report import Report

_ORIGIN = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True)
class TimelineAxis:
    """The timeline's axis, from `start` to `end`.

    A place on it is a row number or, if `is_timed`, milliseconds on the report's wall clock.
    `is_relative` says that times count from the log's start, and are labelled as day numbers.
    """

    is_timed: bool
    is_relative: bool
    start: float = 0
    end: float = 1

    @classmethod
    def of(cls, report: Report) -> "TimelineAxis":
        """Return the axis that spans a report's periods and its trace."""
        if report.periods:
            is_timed = report.periods[0].start_time is not None
        else:
            is_timed = all(point.time for point in report.trace)
        axis = cls(is_timed, wording.calendar(report).is_relative)
        places = [axis.place(point.row, point.time) for point in report.trace]
        known = [place for place in places if place is not None]
        for period in report.periods[:1] + report.periods[-1:]:
            known += axis.edges(period)
        return cls(is_timed, axis.is_relative, min(known), max(max(known), min(known) + 1))

    def place(self, row: int | None, time: datetime | None) -> float | None:
        """Return the place of an event, or None if it lacks the row or time that is needed."""
        if not self.is_timed:
            return row
        return None if time is None else (time.replace(tzinfo=None) - _ORIGIN) / _MILLISECOND

    def edges(self, period: Period) -> tuple[float, float]:
        """Return the places at which a period starts and ends."""
        start = self.place(period.start_row, period.start_time)
        return start or 0, self.place(period.end_row, period.end_time) or 0

    def span(self, incident: Incident) -> tuple[float, float] | None:
        """Return where an incident begins and ends, or None if it has no place on this axis."""
        start = self.place(incident.onset_row, incident.onset_time)
        end = self.place(incident.end_row, incident.end_time)
        return None if start is None else (start, max(self.end, start) if end is None else end)

    def x(self, place: float) -> float | str:
        """Return a place as Plotly takes it.

        A time is text, because Plotly would move a numeric date into the reader's time zone.
        """
        if not self.is_timed:
            return place
        return str(np.datetime64(round(place * 1000), "us")).removesuffix(".000000")

    def middle(self, period: Period) -> float | str:
        return self.x(sum(self.edges(period)) / 2)

    def width(self, period: Period) -> float:
        start, end = self.edges(period)
        return abs(end - start)

    def layout(self) -> Json:
        """Return the axis in Plotly's schema."""
        room = (self.end - self.start) / 200
        options: Json = {
            "range": [self.x(self.start - room), self.x(self.end + room)],
            "showgrid": False,
            "tickangle": 0,
            "ticklabelstandoff": 3,
            "automargin": False,
        }
        if not self.is_timed:
            options |= {"tickformat": ",d", "tickprefix": "row ", "showtickprefix": "first"}
            return style.axis(type="linear", **options)
        if self.is_relative:
            day = 86_400_000
            options["hoverformat"] = "day %-j %H:%M"
            options["tickformatstops"] = [
                {"dtickrange": [None, 59_999], "value": "%H:%M:%S.%3f"},
                {"dtickrange": [60_000, day - 1], "value": "%H:%M\nday %-j"},
                {"dtickrange": [day, None], "value": "day %-j"},
            ]
        return style.axis(type="date", **options)


def is_too_thin(report: Report) -> bool:
    """Return whether a timeline would have hardly a point, and nobody asked for periods."""
    is_asked = report.periods and not report.settings.every_is_automatic
    return not is_asked and len(report.periods) <= 2 and len(report.trace) <= 2
