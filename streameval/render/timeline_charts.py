"""The timeline: panels that share one axis of time, or of rows where there are no times.

Provisional periods are shaded along it, each incident is a band, and each other alarm a line.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from streameval.evaluation.snapshot import Reading
from streameval.judging.incidents import Incident
from streameval.monitoring.report import Period, Report, TracePoint
from streameval.nowcast import Estimate
from streameval.render import incidents, style, text, thinning, wording
from streameval.render.style import Chart, Json, numbers

_MOST_POINTS = 800
_MOST_MARKS = 24  # of the newest changes of settings
_MOST_BARS = 200
_RARE = 0.1  # a prevalence under this gets a panel of its own
_ORIGIN = datetime(1970, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_SHADE = "#c9a227"
_MOST_RULES = 3
_CHALLENGERS = (style.PINK, style.GREY)  # so many are drawn
_HEIGHTS = 3  # at which the labels of neighbours are stacked

_area = partial(text.area, places=4)

Measure = Callable[[Reading], float]


def panels(report: Report) -> list[Chart]:
    if not (report.periods or report.trace):
        return []
    return _Timeline(report).charts()


def is_too_thin(report: Report) -> bool:
    """Whether a report is better without a timeline, as it would have hardly a point."""
    is_asked = report.periods and not report.settings.every_is_automatic
    return not is_asked and len(report.periods) <= 2 and len(report.trace) <= 2


def caption(report: Report) -> str:
    words = [f"In periods{wording.period_length(report)}."] if report.periods else []
    if wording.is_provisional(report):
        words.append("Yellow ones are provisional.")
    if any(period.nowcast and not period.nowcast.withheld for period in report.periods):
        words.append(
            "Open diamonds are the nowcast: what they will likely read once labels are in, "
            "with its 95% interval in purple."
        )
    if report.incidents:
        words.append("Numbered bands are incidents, red while open.")
    if incidents.shifts(report):
        words.append("Upright dotted lines are the onsets of alarms in no incident.")
    new = ["versions"] * bool(wording.deployments(report))
    if new := new + ["settings"] * bool(report.setting_changes):
        words.append(f"Upright blue lines are new {text.listed(new)}.")
    if any(period.partial for period in report.periods):
        words.append("Pale bars are periods that the rows cover only in part.")
    if report.trace and report.rows.labels_read:
        words.append("Late labels restate only the periods.")
    if max(len(report.periods), len(report.trace)) > _MOST_POINTS:
        words.append(
            "There are too many points to draw, so each stretch shows its highest and lowest."
        )
    return " ".join(words)


@dataclass(frozen=True)
class TimelineAxis:
    """The timeline's axis, in rows or in milliseconds on the report's wall clock."""

    is_timed: bool
    is_relative: bool
    start: float = 0
    end: float = 1

    @classmethod
    def of(cls, report: Report) -> "TimelineAxis":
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

    def span(self, incident: Incident) -> tuple[float, float] | None:
        """Return where an incident begins and ends, or None if it has no place on this axis."""
        start = self.place(incident.onset_row, incident.onset_time)
        end = self.place(incident.end_row, incident.end_time)
        return None if start is None else (start, max(self.end, start) if end is None else end)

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


class _Timeline:
    """The maker of one report's panels."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.axis = TimelineAxis.of(report)

    def charts(self) -> list[Chart]:
        charts = [self._ranking(), self._precision()]
        readings = [it.snapshot for it in self.report.periods]
        readings += [self.report.overall] * bool(self.report.trace)
        if all(math.isnan(it.roc_auc) for it in readings):
            charts = [Chart("auc", "ROC-AUC", "cannot be drawn, as it takes rows of both classes")]
        if self.report.periods:
            charts += [*self._operating_points(), *self._prevalence(), self._cost(), self._volume()]
        return charts

    def _ranking(self) -> Chart:
        def measure(reading: Reading) -> float:
            return reading.roc_auc

        values = [period.snapshot.roc_auc for period in self.report.periods]
        traces = [self._band(), self._points("Per period", values), *self._running(measure)]
        traces += [*self._challengers(), *self._nowcast("roc_auc")]
        lines = (y for it in traces if "fill" not in it for y in it["y"] if y is not None)
        floor = max(min(lines, default=0) - 0.1, -0.02)  # or one wide interval flattens the rest
        yaxis = style.axis(autorangeoptions={"clipmin": floor, "clipmax": 1.01})
        figure = self._figure(traces, yaxis)
        _add_labels(figure, self.report, self.axis)
        _add_levels(figure, self.report, self.axis)
        return Chart("auc", "ROC-AUC", "1 is perfect, 0.5 is guessing", figure)

    def _precision(self) -> Chart:
        def measure(reading: Reading) -> float:
            return reading.average_precision

        snapshots = [period.snapshot for period in self.report.periods]
        shares = self._points("Prevalence", [s.prevalence for s in snapshots], text.percent)
        shares |= {"mode": "lines", "line": {"color": style.PINK, "width": 2, "dash": "dot"}}
        own = self._points("Per period", [s.average_precision for s in snapshots])
        traces = [own, *self._running(measure), shares, *self._nowcast("average_precision")]
        figure = self._figure(traces, style.axis(rangemode="tozero"))
        return Chart("ap", "Average precision", "guessing would score the prevalence", figure)

    def _challengers(self) -> Iterator[Json]:
        names = list(self.report.models)[1 : 1 + len(_CHALLENGERS)]
        for name, shown, colour in zip(
            names, style.legend_names(names), _CHALLENGERS, strict=False
        ):
            values = [period.models[name].roc_auc for period in self.report.periods]
            yield self._thin_line(shown, values, colour, _area)

    def _operating_points(self) -> Iterator[Chart]:
        for number, rule in enumerate(self.report.settings.at[:_MOST_RULES]):
            points = [period.snapshot.at.get(rule) for period in self.report.periods]
            recall = [it.confusion.recall if it else math.nan for it in points]
            traces = [self._points("By count", recall, text.percent)]
            if self.report.overall.confusion.amounts:
                money = [it.confusion.amount_recall if it else math.nan for it in points]
                traces.append(self._thin_line("By money", money, style.GREEN, text.percent))
            figure = self._figure(
                traces, style.axis(rangemode="tozero", tickformat=".0%", nticks=4)
            )
            caption = "with the threshold picked anew for each period"
            yield Chart(f"at-{number}", f"Recall at {text.name(rule)}", caption, figure)

    def _thin_line(
        self, name: str, values: Sequence[float], colour: str, write: Callable[[float], str]
    ) -> Json:
        line: Json = {"line": {"color": colour, "width": 1.2}, "marker": {"size": 3}}
        if len(values) > _MOST_BARS:  # or it would cover the main line
            line = {"mode": "lines", "line": {"color": style.faint(colour, 0.5), "width": 0.5}}
        return self._points(name, values, write) | line

    def _prevalence(self) -> list[Chart]:
        """A panel of its own when positives are too rare to show beside average precision."""
        if not 0 < self.report.overall.prevalence < _RARE:
            return []
        shares = [period.snapshot.prevalence for period in self.report.periods]
        bars = self._bars("Prevalence", shares, style.PINK, text.percent)
        yaxis, traces = style.axis(rangemode="tozero", tickformat=".3~%"), [bars]
        overall = self.report.overall
        if overall.mean_score < _RARE and not math.isnan(overall.brier):  # or it flattens the bars
            means = [period.snapshot.mean_score for period in self.report.periods]
            traces.append(self._thin_line("Mean score", means, style.BLUE, text.percent))
        figure = self._figure(traces, yaxis, showlegend=len(traces) > 1)
        return [Chart("prevalence", "Prevalence", "the share of rows that are positive", figure)]

    def _cost(self) -> Chart:
        name, costs = (
            wording.cost_name(self.report),
            [p.snapshot.total_cost for p in self.report.periods],
        )
        bars = self._bars(name, costs, style.BLUE, wording.cost_writer(self.report))
        nowcast = self._nowcast("total_cost")
        figure = self._figure([bars, *nowcast], style.axis(rangemode="tozero"), showlegend=False)
        caption = "in each period" + "; diamonds are the nowcast" * bool(nowcast)
        return Chart("cost", name, caption, figure)

    def _volume(self) -> Chart:
        everything = [period.rows for period in self.report.periods]
        scored = [period.snapshot.n for period in self.report.periods]
        bars = [self._bars("Scored", scored, style.GREY, text.count)]
        if everything != scored:
            bars.insert(0, self._bars("All rows", everything, style.GREY, text.count, 0.3))
        figure = self._figure(bars, style.axis(rangemode="tozero"), showlegend=len(bars) > 1)
        return Chart("volume", "Volume", "rows in each period", figure)

    def _figure(self, traces: list[Json], yaxis: Json, *, showlegend: bool = True) -> Json:
        return style.figure(
            [trace for trace in traces if trace["x"]],
            self.axis.layout(),
            {"fixedrange": True, "nticks": 6} | yaxis | {"automargin": False},
            shapes=_shapes(self.report, self.axis),
            annotations=[],
            barmode="overlay",
            margin={"l": 52, "r": 8, "t": 8, "b": 38},  # fixed, so that the panels line up
            hovermode="x",
            showlegend=showlegend,
        )

    def _series(self, name: str, values: Sequence[float], write: Callable[[float], str]) -> Json:
        """A value at the middle of each period that is drawn."""
        shown, periods = thinning.extremes(values, _MOST_POINTS), self.report.periods
        names = wording.period_names(self.report, [periods[i] for i in shown])
        return {
            "name": name,
            "x": [self.axis.middle(periods[i]) for i in shown],
            "y": numbers(values[i] for i in shown),
            "text": [
                f"{name}, {start}: {write(values[i])}{_status(periods[i])}"
                for i, start in zip(shown, names, strict=True)
            ],
            "hoverinfo": "text",
        }

    def _points(
        self, name: str, values: Sequence[float], write: Callable[[float], str] = _area
    ) -> Json:
        size = 6 if len(values) <= 60 else 4 if len(values) <= _MOST_BARS else 2
        trace = style.line(name, [], [], style.BLUE, width=1.2 if size > 2 else 0.6)
        return (
            trace
            | {"mode": "lines+markers", "marker": {"size": size}}
            | self._series(name, values, write)
        )

    def _bars(
        self,
        name: str,
        values: Sequence[float],
        colour: str,
        write: Callable[[float], str],
        opacity: float = 0.75,
    ) -> Json:
        series, fill = self._series(name, values, write), style.faint(colour, opacity)
        if len(values) > _MOST_BARS:
            outline = style.line(name, [], [], fill, width=0.5)
            return outline | {"fill": "tozeroy", "fillcolor": fill} | series
        widths = [0.85 * self.axis.width(period) for period in self.report.periods]
        fills = [style.faint(colour, opacity / (1 + it.partial)) for it in self.report.periods]
        return series | {
            "type": "bar",
            "width": widths,
            "textposition": "none",
            "marker": {"color": fills, "line": {"width": 0}},
        }

    def _band(self) -> Json:
        periods = self.report.periods
        shown = thinning.extremes([p.snapshot.roc_auc for p in periods], _MOST_POINTS)
        intervals = [(periods[i], periods[i].snapshot.roc_auc_interval) for i in shown]
        return self._outline("95% interval", intervals, style.BLUE)

    def _outline(
        self, name: str, intervals: list[tuple[Period, tuple[float, float]]], colour: str
    ) -> Json:
        """Intervals, as one outline for each run of periods that have one."""
        x: list[Any] = []
        y: list[float] = []
        for is_undefined, run in groupby(intervals, lambda item: math.isnan(item[1][0])):
            if not is_undefined:
                steps = [(edge, ends) for period, ends in run for edge in self.axis.edges(period)]
                x += [*(self.axis.x(edge) for edge, _ in steps + steps[::-1]), None]
                y += [
                    *(ends[1] for _, ends in steps),
                    *(ends[0] for _, ends in steps[::-1]),
                    math.nan,
                ]
        return style.line(name, x, numbers(y, 4), colour, width=0) | {
            "fill": "toself",
            "fillcolor": style.faint(colour, 0.16),
            "hoverinfo": "skip",
            "legendrank": 1001,
        }

    def _nowcast(self, figure: str) -> list[Json]:
        """The estimates and their band, in a colour and a line that no measured figure has."""
        periods = [it for it in self.report.periods if it.nowcast][-_MOST_POINTS:]
        named = zip(wording.period_names(self.report, periods), periods, strict=True)
        young: list[tuple[str, Period, Estimate]] = [
            (name, it, getattr(it.nowcast, figure)) for name, it in named
        ]
        if all(math.isnan(it.value) for _, _, it in young):
            return []
        write = wording.estimate_writer(self.report, figure)
        x, y = [self.axis.middle(p) for _, p, _ in young], numbers(it.value for _, _, it in young)
        line = style.line("Nowcast", x, y, style.PURPLE, width=1.5, dash="dashdot") | {
            "mode": "lines+markers",
            "marker": {"symbol": "diamond-open", "size": 8 if len(young) <= 20 else 6},
            "text": [
                f"Nowcast, {name}: {write(it.value)} ({' to '.join(map(write, it.interval))})"
                f"<br>Usual reading at this age: {write(it.usual_at_this_age)}"
                for name, _, it in young
            ],
            "hoverinfo": "text",
            "legendgroup": "nowcast",
        }
        band = self._outline("Nowcast", [(p, it.interval) for _, p, it in young], style.PURPLE)
        band |= {"fillcolor": style.faint(style.PURPLE, 0.26), "showlegend": False}
        return [band | {"legendgroup": "nowcast"}, line]

    def _running(self, measure: Measure) -> list[Json]:
        """The trace, carried on to the report's own figures."""
        report = self.report
        rows = report.rows.scored + report.rows.unlabelled
        now = TracePoint(
            row=rows, time=report.newest_time, overall=report.overall, window=report.window
        )
        places = {self.axis.place(p.row, p.time): p for p in (*report.trace, now) if report.trace}
        points = [(self.axis.x(place), p) for place, p in places.items() if place is not None]
        running = [(x, measure(point.overall)) for x, point in points]
        recent = [(x, measure(point.window)) for x, point in points if point.window]
        return [
            _line("Running", running, style.GREEN, "dash"),
            _line(wording.recent(report).capitalize(), recent, style.ORANGE, "solid"),
        ]


def _line(name: str, points: list[tuple[Any, float]], colour: str, dash: str) -> Json:
    shown = [points[i] for i in thinning.extremes([y for _, y in points], _MOST_POINTS)]
    trace = style.line(name, [x for x, _ in shown], numbers(y for _, y in shown), colour, dash=dash)
    return trace | {"hovertemplate": f"{name}: %{{y:.4f}}<extra></extra>"}


def _status(period: Period) -> str:
    return " (provisional)" * (period.status == "provisional") + " (part)" * period.partial


def _shapes(report: Report, axis: TimelineAxis) -> list[Json]:
    """Return what every panel shows: the shading, the incidents' bands and the upright lines."""
    drawn = []
    for status, group in groupby(report.periods, lambda period: period.status):
        if status == "provisional":
            run = list(group)
            ends = axis.edges(run[0])[0], axis.edges(run[-1])[1]
            shade = {"type": "rect", "fillcolor": style.faint(_SHADE, 0.16), "layer": "below"}
            drawn.append(_box(axis, *ends) | shade | {"line": {"width": 0}})
    for _, x in _deployed(report, axis):
        line = {"color": style.BLUE, "width": 1.5, "dash": "longdash"}
        drawn.append(_box(axis, x, x) | {"type": "line", "line": line})
    for entry, start, end in _bands(report, axis):
        colour = _colour(entry.incident)
        fill = {"type": "rect", "fillcolor": style.faint(colour, 0.1), "layer": "below"}
        edge = {"line": {"color": style.faint(colour, 0.5), "width": 1}}
        drawn.append(_box(axis, start, end) | fill | edge)
    for shift in incidents.shifts(report):
        if (onset := axis.place(shift.alarm.onset_row, shift.alarm.onset_time)) is not None:
            line = {"color": style.GREY, "width": 1, "dash": "dot"}
            drawn.append(_box(axis, onset, onset) | {"type": "line", "line": line})
    return drawn


def _add_labels(figure: Json, report: Report, axis: TimelineAxis) -> None:
    """Add what one panel shows for all: each incident's number, each version's name, and a key."""
    for entry, start, _ in _bands(report, axis)[::-1]:  # so that an open one lies on top
        figure["layout"]["annotations"].append(_badge(axis.x(start), entry))
    for number, (name, x) in enumerate(_deployed(report, axis)):
        place = {
            "xref": "x",
            "yref": "y domain",
            "x": axis.x(x),
            "y": 0.36 + 0.1 * (number % _HEIGHTS),
        }
        words = {
            "text": f" {style.legend_names([name])[0]} ",
            "font": {"color": "white", "size": 11},
        }
        figure["layout"]["annotations"].append(
            place | words | {"showarrow": False, "bgcolor": style.BLUE}
        )
    if wording.is_provisional(report):
        square = {"symbol": "square", "size": 13, "color": style.faint(_SHADE, 0.35)}
        key: Json = {"type": "scatter", "mode": "markers", "marker": square, "legendrank": 1002}
        figure["data"].append(key | {"name": "Provisional", "x": [None], "y": [None]})


def _add_levels(figure: Json, report: Report, axis: TimelineAxis) -> None:
    """Add the story's two figures, each as a line across the rows that it is of."""
    incident = incidents.told(report)
    if not incident or incidents.place(report, incident) or not (span := axis.span(incident)):
        return
    before, since = incident.before, incident.since
    if math.isnan(before.roc_auc + since.roc_auc.value):
        return
    first = max(axis.place(0, before.start_time) or axis.start, axis.start)
    later = "Meanwhile" if incident.status == "recovered" else "Since"
    for name, y, is_estimate, (start, end) in (
        ("Before", before.roc_auc, False, (first, axis.place(None, before.end_time) or span[0])),
        (later, since.roc_auc.value, since.is_estimate, span),
    ):
        colour = style.PURPLE if is_estimate else style.BLUE
        line = {"color": style.faint(colour, 0.45), "width": 5}
        place = _box(axis, start, end) | {"yref": "y", "y0": y, "y1": y}
        figure["layout"]["shapes"].append(place | {"type": "line", "line": line, "layer": "below"})
        words = f"<b>{name}: {wording.level(y)}{', estimated' if is_estimate else ''}</b>"
        beside = {"x": axis.x(start), "xanchor": "right", "xshift": -14}
        below = {"x": axis.x((start + end) / 2), "yanchor": "top", "yshift": -8}
        label = {"y": y, "text": words, "showarrow": False, "font": {"color": colour, "size": 13}}
        label["bgcolor"] = "rgba(255, 255, 255, 0.8)"  # or many periods make it hard to read
        figure["layout"]["annotations"].append(label | (beside if name == later else below))


def _deployed(report: Report, axis: TimelineAxis) -> list[tuple[str, float]]:
    """The name and place of each new version, and of each change of settings."""
    marks = [(name, axis.place(None, at)) for name, at in wording.deployments(report)]
    for change in list({it.row: it for it in report.setting_changes[::-1]}.values())[:_MOST_MARKS]:
        name = "new prices" if change.setting.startswith("cost") else "new settings"
        if change.setting == "threshold":
            name = f"threshold {change.after:g}"
        marks.append((name, axis.place(change.row, change.time)))
    return [(name, x) for name, x in marks if x is not None]


def _bands(report: Report, axis: TimelineAxis) -> list[tuple[incidents.Entry, float, float]]:
    """Return each listed incident that has a place on the axis, with its start and its end."""
    spans = ((entry, axis.span(entry.incident)) for entry in incidents.entries(report))
    return [(entry, *span) for entry, span in spans if span]


def _box(axis: TimelineAxis, start: float, end: float) -> Json:
    ends = {"x0": axis.x(start), "x1": axis.x(end), "y0": 0, "y1": 1}
    return {"xref": "x", "yref": "y domain", **ends}


def _colour(incident: Incident) -> str:
    return style.RED if incident.status == "open" else style.GREY


def _badge(x: float | str, entry: incidents.Entry) -> Json:
    """Return an incident's number, which names the incident and its alarms under the pointer."""
    lines = [f"{entry.title} ({entry.incident.status})"]
    lines += [f"- {notice.title} ({notice.state})" for notice in entry.notices]
    return {
        "xref": "x",
        "yref": "y domain",
        "x": x,
        "y": 0.06 + 0.1 * ((entry.number - 1) % _HEIGHTS),
        "yanchor": "middle",
        "text": f"<b> {entry.number} </b>",
        "hovertext": "<br>".join(map(style.label, lines)),
        "showarrow": False,
        "bgcolor": _colour(entry.incident),
        "font": {"color": "white", "size": 11},
    }
