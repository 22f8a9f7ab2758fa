"""The timeline's charts: panels of ROC-AUC, cost and more, stacked over one shared axis.

A panel shows a figure for each period and, if the report has a trace, its running value along the
stream. `timeline_axis` places things along the axis, and `timeline_marks` draws what lies across
the panels: provisional periods, incidents and new versions.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import cycle, groupby
from typing import Any

from streameval.nowcast import Estimate
from streameval.render import incidents, learners, style, text, thinning, timeline_marks, wording
from streameval.render.style import Chart, Json, numbers
from streameval.render.timeline_axis import TimelineAxis
from streameval.report.parts import Period, TracePoint
from streameval.report.report import Report

_MOST_POINTS = 800
_MOST_BARS = 200
_RARE = 0.1  # a prevalence under this gets a panel of its own
_MOST_RULES = 3
_MOST_CHALLENGERS = 8  # on a page, whose size is bounded

_area = partial(text.area, places=4)


def panels(report: Report, most_challengers: int = _MOST_CHALLENGERS) -> list[Chart]:
    """Return the timeline's charts from the top down, or none without periods or a trace."""
    if not (report.periods or report.trace):
        return []
    return _Timeline(report, most_challengers).charts()


def caption(report: Report) -> str:
    """Return the sentences under the timeline, which explain the marks that it has."""
    words = [f"In periods{wording.period_length(report)}."] if report.periods else []
    if wording.is_provisional(report):
        words.append("Yellow ones are provisional.")
    if any(period.nowcast and not period.nowcast.withheld for period in report.periods):
        words.append(
            "Open diamonds are the nowcast: what they will likely read once labels are in, "
            "with its 95% interval in purple."
        )
    if report.incidents:
        words.append("Numbered bands are incidents, red while open. A number leads to its card.")
    if incidents.shifts(report):
        words.append("Upright dotted lines are the onsets of alarms in no incident.")
    changes = {"versions": wording.deployments(report), "settings": report.setting_changes}
    if new := [kind for kind, events in changes.items() if events]:
        words.append(f"Upright blue lines are new {text.listed(new)}.")
    if any(period.partial for period in report.periods):
        words.append("Pale bars are periods that the rows cover only in part.")
    if len(report.models) > 1 + _MOST_CHALLENGERS:
        words.append(f"Only the first {_MOST_CHALLENGERS} challengers are drawn.")
    if report.trace and report.rows.labels_read:
        words.append("Late labels restate only the periods.")
    if max(len(report.periods), len(report.trace)) > _MOST_POINTS:
        words.append(
            "There are too many points to draw, so each stretch shows its highest and lowest."
        )
    return " ".join(words)


class _Timeline:
    """The maker of one report's panels. The first methods make charts, and the rest their parts."""

    def __init__(self, report: Report, most_challengers: int) -> None:
        self.report = report
        self.challengers = list(report.models)[1 : 1 + most_challengers]
        self.axis = TimelineAxis.of(report)
        self.shapes = timeline_marks.shapes(report, self.axis)

    def charts(self) -> list[Chart]:
        charts = [self._ranking(), self._precision()]
        areas = self._per_period("roc_auc")
        if self.report.trace:
            areas.append(self.report.overall.roc_auc)
        if all(map(math.isnan, areas)):
            charts = [Chart("auc", "ROC-AUC", "cannot be drawn, as it takes rows of both classes")]
        elif lines := list(learners.curves(self.report, self.axis)):
            rows = wording.recent(self.report) if self.report.window else "all rows so far"
            figure = self._figure(lines, style.axis())
            charts.insert(1, Chart("learners", "Each learner's ROC-AUC", rows, figure))
        if self.report.periods:
            charts += [*self._operating_points(), *self._prevalence(), self._cost(), self._volume()]
        return charts

    def _ranking(self) -> Chart:
        """Return the top panel, of ROC-AUC, which also has the labels for all the panels."""
        champion = self._points("Per period", self._per_period("roc_auc")) | {"legendrank": 1}
        traces = [self._band(), *self._challengers(), champion, *self._running("roc_auc")]
        traces += [*self._nowcast("roc_auc"), *timeline_marks.levels(self.report, self.axis)]
        lines = (trace for trace in traces if "fill" not in trace)
        heights = (y for line in lines for y in line["y"] if y is not None)
        floor = max(min(heights, default=0) - 0.1, -0.02)  # or a wide interval flattens the rest
        yaxis = style.axis(autorangeoptions={"clipmin": floor, "clipmax": 1.01})
        figure = self._figure(traces, yaxis)
        timeline_marks.add_labels(figure, self.report, self.axis)
        title = "ROC-AUC of the rows let through" if wording.has_blocks(self.report) else "ROC-AUC"
        return Chart("auc", title, "1 is perfect, 0.5 is guessing", figure)

    def _precision(self) -> Chart:
        chance = self._thin_line(
            "Prevalence", self._per_period("prevalence"), style.PINK, text.percent
        )
        traces = [self._points("Per period", self._per_period("average_precision"))]
        traces += [*self._running("average_precision"), chance, *self._nowcast("average_precision")]
        figure = self._figure(traces, style.axis(rangemode="tozero"))
        return Chart("ap", "Average precision", "guessing would score the prevalence", figure)

    def _challengers(self) -> Iterator[Json]:
        names = self.challengers
        for name, shown, (dash, colour) in zip(
            names, style.legend_names(names), cycle(style.MODEL_LINES[1:])
        ):
            values = [period.models[name].roc_auc for period in self.report.periods]
            trace = self._thin_line(shown, values, colour, _area)
            trace["line"]["dash"] = dash
            yield trace

    def _operating_points(self) -> Iterator[Chart]:
        """Yield a panel of the recall under each threshold rule."""
        if wording.has_blocks(self.report):  # whose periods have no recall
            return
        for number, rule in enumerate(self.report.settings.at[:_MOST_RULES]):
            points = [period.snapshot.at.get(rule) for period in self.report.periods]
            recall = [point.confusion.recall if point else math.nan for point in points]
            traces = [self._points("By count", recall, text.percent)]
            if self.report.overall.confusion.amounts:
                money = [point.confusion.amount_recall if point else math.nan for point in points]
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
            line = {"mode": "lines", "line": {"color": colour, "width": 0.9}}
        return self._points(name, values, write) | line

    def _prevalence(self) -> list[Chart]:
        """Return a panel of prevalence, if it is too low to show beside average precision."""
        if not 0 < self.report.overall.prevalence < _RARE:
            return []
        bars = self._bars("Prevalence", self._per_period("prevalence"), style.PINK, text.percent)
        yaxis, traces = style.axis(rangemode="tozero", tickformat=".3~%"), [bars]
        overall = self.report.overall
        if overall.mean_score < _RARE and not math.isnan(overall.brier):  # or it flattens the bars
            means = self._per_period("mean_score")
            traces.append(self._thin_line("Mean score", means, style.BLUE, text.percent))
        figure = self._figure(traces, yaxis, showlegend=len(traces) > 1)
        return [Chart("prevalence", "Prevalence", "the share of rows that are positive", figure)]

    def _cost(self) -> Chart:
        name, costs = wording.cost_name(self.report), self._per_period("total_cost")
        bars = self._bars(name, costs, style.BLUE, wording.cost_writer(self.report))
        nowcast = self._nowcast("total_cost")
        figure = self._figure([bars, *nowcast], style.axis(rangemode="tozero"), showlegend=False)
        caption = "in each period; diamonds are the nowcast" if nowcast else "in each period"
        return Chart("cost", name, caption, figure)

    def _volume(self) -> Chart:
        everything = [period.rows for period in self.report.periods]
        scored = self._per_period("n")
        bars = [self._bars("Scored", scored, style.GREY, text.count)]
        if everything != scored:
            bars.insert(0, self._bars("All rows", everything, style.GREY, text.count, 0.3))
        figure = self._figure(bars, style.axis(rangemode="tozero"), showlegend=len(bars) > 1)
        return Chart("volume", "Volume", "rows in each period", figure)

    @cached_property
    def _names(self) -> list[str]:
        return wording.period_names(self.report, self.report.periods)

    @cached_property
    def _middles(self) -> list[float | str]:
        return list(map(self.axis.middle, self.report.periods))

    def _per_period(self, figure: str) -> list[float]:
        """Return one figure of a Snapshot, such as "roc_auc", for each period."""
        return [getattr(period.snapshot, figure) for period in self.report.periods]

    def _figure(self, traces: list[Json], yaxis: Json, *, showlegend: bool = True) -> Json:
        """Return a panel's figure: the traces that have points, over the shared marks."""
        return style.figure(
            [trace for trace in traces if trace["x"]],
            self.axis.layout(),
            {"fixedrange": True, "nticks": 6} | yaxis | {"automargin": False},
            shapes=self.shapes,
            annotations=[],
            barmode="overlay",
            margin={"l": 52, "r": 8, "t": 8, "b": 38},  # fixed, so that the panels line up
            hovermode="x",
            showlegend=showlegend,
        )

    def _series(self, name: str, values: Sequence[float], write: Callable[[float], str]) -> Json:
        """Return the data of a trace that has one value for each period, at its middle."""
        shown = thinning.extremes(values, _MOST_POINTS)
        heights, hover = [values[index] for index in shown], []
        for index, value in zip(shown, heights, strict=True):
            period = self.report.periods[index]
            marks = wording.provisional_mark(period) + wording.partial_mark(period)
            hover.append(f"{self._names[index]}: {write(value)}{marks}")
        data = {
            "x": [self._middles[index] for index in shown],
            "y": numbers(heights),
            "text": hover,
        }
        return data | {"name": name, "hovertemplate": f"{name}, %{{text}}<extra></extra>"}

    def _points(
        self, name: str, values: Sequence[float], write: Callable[[float], str] = _area
    ) -> Json:
        """Return a line through each period's value, which is finer the more there are."""
        size = 6 if len(values) <= 60 else 4 if len(values) <= _MOST_BARS else 2
        trace = style.line(name, [], [], style.BLUE, width=1.2)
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
        """Return a bar for each period, paler if it is partial, or an area if they are many."""
        series, fill = self._series(name, values, write), style.faint(colour, opacity)
        if len(values) > _MOST_BARS:
            outline = style.line(name, [], [], fill, width=0.5)
            return outline | {"fill": "tozeroy", "fillcolor": fill} | series
        widths = [0.85 * self.axis.width(period) for period in self.report.periods]
        pale = style.faint(colour, opacity / 2)
        fills = [pale if period.partial else fill for period in self.report.periods]
        return series | {
            "type": "bar",
            "width": widths,
            "textposition": "none",
            "marker": {"color": fills, "line": {"width": 0}},
        }

    def _band(self) -> Json:
        """Return the band of each period's 95% interval of ROC-AUC."""
        shown = thinning.extremes(self._per_period("roc_auc"), _MOST_POINTS)
        periods = [self.report.periods[index] for index in shown]
        intervals = [(period, period.snapshot.roc_auc_interval) for period in periods]
        return self._outline("95% interval", intervals, style.BLUE)

    def _outline(
        self, name: str, intervals: list[tuple[Period, tuple[float, float]]], colour: str
    ) -> Json:
        """Return a filled outline around each run of periods that have an interval.

        An outline runs forwards along the upper ends and back along the lower ones. A gap follows.
        """
        x: list[Any] = []
        y: list[float] = []
        for is_undefined, run in groupby(intervals, lambda pair: math.isnan(pair[1][0])):
            if is_undefined:
                continue
            steps = [(edge, *ends) for period, ends in run for edge in self.axis.edges(period)]
            edges, lows, highs = zip(*steps, strict=True)
            x += [*map(self.axis.x, edges + edges[::-1]), None]
            y += [*highs, *lows[::-1], math.nan]
        return style.line(name, x, numbers(y, 4), colour, width=0) | {
            "fill": "toself",
            "fillcolor": style.faint(colour, 0.16),
            "hoverinfo": "skip",
            "legendrank": 1001,
        }

    def _nowcast(self, figure: str) -> list[Json]:
        """Return the band and the line of a figure's estimates, in a colour of their own."""
        periods = [period for period in self.report.periods if period.nowcast][-_MOST_POINTS:]
        estimates: list[Estimate] = [getattr(period.nowcast, figure) for period in periods]
        values = [estimate.value for estimate in estimates]
        if all(map(math.isnan, values)):
            return []
        write = wording.estimate_writer(self.report, figure)
        names = wording.period_names(self.report, periods)
        x = list(map(self.axis.middle, periods))
        line = style.line("Nowcast", x, numbers(values), style.PURPLE, width=1.5, dash="dashdot")
        line |= {
            "mode": "lines+markers",
            "marker": {"symbol": "diamond-open", "size": 8 if len(periods) <= 20 else 6},
            "text": [
                f"Nowcast, {name}: {write(estimate.value)} "
                f"({' to '.join(map(write, estimate.interval))})"
                f"<br>Usual reading at this age: {write(estimate.usual_at_this_age)}"
                for name, estimate in zip(names, estimates, strict=True)
            ],
            "hoverinfo": "text",
            "legendgroup": "nowcast",
        }
        intervals = list(zip(periods, (estimate.interval for estimate in estimates), strict=True))
        band = self._outline("Nowcast", intervals, style.PURPLE)
        band |= {"fillcolor": style.faint(style.PURPLE, 0.26), "showlegend": False}
        return [band | {"legendgroup": "nowcast"}, line]

    def _running(self, figure: str) -> list[Json]:
        """Return two lines of a figure along the trace: over all rows so far, and in the window.

        Both are carried on to the report's own figures, which are newer than the last point.
        """
        report = self.report
        if not report.trace:
            return []
        rows = report.rows.scored + report.rows.unlabelled
        now = TracePoint(
            row=rows, time=report.newest_time, overall=report.overall, window=report.window
        )
        points: dict[float | str, TracePoint] = {}  # of two at one place, the later is kept
        for point in (*report.trace, now):
            if (place := self.axis.place(point.row, point.time)) is not None:
                points[self.axis.x(place)] = point
        running = [(x, getattr(point.overall, figure)) for x, point in points.items()]
        recent = [(x, getattr(point.window, figure)) for x, point in points.items() if point.window]
        return [
            _trace_line("Running", running, style.GREEN, "dash"),
            _trace_line(wording.recent(report).capitalize(), recent, style.ORANGE, "solid"),
        ]


def _trace_line(name: str, points: list[tuple[Any, float]], colour: str, dash: str) -> Json:
    shown = [points[index] for index in thinning.extremes([y for _, y in points], _MOST_POINTS)]
    trace = style.line(name, [x for x, _ in shown], numbers(y for _, y in shown), colour, dash=dash)
    return trace | {"hovertemplate": f"{name}: %{{y:.4f}}<extra></extra>"}
