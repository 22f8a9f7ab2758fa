"""The threshold slider, and the charts on which it moves a marker.

It stops only at true points of the curve, and its numbers are written here. So the page does no
arithmetic, and what it shows is exact for the threshold that it names.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streameval.metrics.cost import Cost
from streameval.metrics.curve import OperatingPoint
from streameval.metrics.numeric import Floats, finite_or_none
from streameval.monitoring.report import Report
from streameval.render import curves, scores, style, text, thinning
from streameval.render.scales import ScoreScale
from streameval.render.style import Chart, Json, numbers
from streameval.render.wording import cost_name, cost_writer, is_logged


@dataclass(frozen=True)
class Slider:
    """Stops run from the lowest threshold, which flags everything, to "flag nothing"."""

    report: Report
    points: list[OperatingPoint]
    names: list[str]  # each stop's threshold, as shown
    presets: dict[str, int]  # the stop of each button; the slider starts at the first

    @classmethod
    def of(cls, report: Report) -> "Slider":
        curve, in_use = report.curve, report.settings.threshold
        wanted = {"Current": in_use, "Cheapest": curve.cheapest().threshold}
        if curves.has_both_classes(curve):
            wanted |= {"Best F1": curve.best_f1().threshold, "1% FPR": curve.at_fpr(0.01).threshold}
        indexes = {name: int((curve.thresholds[1:] >= t).sum()) for name, t in wanted.items()}
        kept = thinning.landmarks(curve, indexes.values())
        thin = thinning.only(curve, kept)
        points = [thin.at_threshold(threshold) for threshold in thin.thresholds[::-1]]
        passed = [None, *thin._bins.high[::-1].tolist()]  # the highest score below each stop
        names = [
            text.threshold(p.threshold, above) for p, above in zip(points, passed, strict=True)
        ]
        presets = {name: int((kept > index).sum()) for name, index in indexes.items()}
        start = presets["Current"]
        if start == 0 or in_use > thin._bins.high[-start]:  # else it splits a coarse bin
            names[start] = text.threshold(in_use)
        return cls(report, points, names, presets)

    @property
    def caption(self) -> str:
        words = "A row is flagged when its score reaches the threshold. Move it to see what would "
        words += "have happened to all scored rows. The figures are exact at every stop."
        if is_logged(self.report):
            words += " They ignore the logged decisions, so they differ from the summary."
        if not self.report.curve.is_exact:
            words += " Close scores were grouped to save memory, so it stops only between groups."
        return words

    @property
    def facts(self) -> dict[str, str]:
        """The readouts listed under the confusion matrix."""
        facts = {"fpr": "False positive rate", "f1": "F1"}
        if not math.isnan(self.report.overall.amount_recall):
            facts["amount_recall"] = "Positives' money caught"
        if self.report.settings.cost:
            facts["savings"] = "Savings"
        return facts | {"change": f"{cost_name(self.report)} against current"}

    def readouts(self) -> dict[str, list[str]]:
        """Each number on the page, written for every stop."""
        cost, write = self.report.settings.cost or Cost(), cost_writer(self.report)
        current = self.points[self.presets["Current"]].total_cost
        writers: dict[str, Callable[[float], str]] = {"f1": lambda f1: text.fixed(f1, 3)}
        writers |= dict.fromkeys(("tp", "fp", "fn", "tn"), text.count)
        rates = "flag_rate", "recall", "precision", "fpr", "amount_recall"
        writers |= dict.fromkeys(rates, text.percent)
        return {
            "threshold": self.names,
            "total_cost": [write(point.total_cost) for point in self.points],
            "change": [text.signed(write(point.total_cost - current)) for point in self.points],
            "savings": [text.percent(cost.savings(point.confusion)) for point in self.points],
        } | {
            name: [writer(getattr(point.confusion, name)) for point in self.points]
            for name, writer in writers.items()
        }

    def data(self) -> Json:
        return {
            "thresholds": [finite_or_none(point.threshold) for point in self.points],
            "presets": [{"stop": stop} for stop in self.presets.values()],
            "text": self.readouts(),
        }

    def charts(self) -> list[Chart]:
        scale = ScoreScale.fit(self.report.curve)
        return [*self._roc(), self._precision_recall(), *self._along(scale), self._calibration()]

    def _roc(self) -> list[Chart]:
        curve, title = self.report.curve, "ROC curve"
        if not curves.has_both_classes(curve):
            return [Chart("roc", title, "It needs both positives and negatives.")]
        caption = (
            "Closer to the top left is better. The convex hull joins the thresholds worth using."
        )
        fpr, recall = self._rates("fpr"), self._rates("recall")
        views = {"roc": fpr, "roc-log": np.maximum(fpr, curves.least_fpr(curve))}
        return [
            Chart(
                name,
                title,
                caption,
                _point(curves.roc_figure({"": curve}, log_fpr=x is not fpr), x, recall),
            )
            for name, x in views.items()
        ]

    def _precision_recall(self) -> Chart:
        curve, title = self.report.curve, "Precision and recall"
        if not curve.tp[-1]:
            return Chart("pr", title, "It needs at least one positive.")
        figure = curves.precision_recall_figure({"": curve})
        caption = "Catching more means more wrong flags. Closer to the top right is better."
        return Chart(
            "pr", title, caption, _point(figure, self._rates("recall"), self._rates("precision"))
        )

    def _along(self, scale: ScoreScale) -> list[Chart]:
        name, thresholds = cost_name(self.report), self._thresholds()
        costs, x = np.array([point.total_cost for point in self.points]), scale.position(thresholds)
        priced = scores.cost_figure(thresholds, costs, self.presets["Cheapest"], scale, name)
        spread = scores.distribution_figure(self.report.curve, scale)
        hindsight = "The cheapest threshold is found in hindsight, so expect to save a little less."
        sides = "Rows to the right of the line are flagged. The less overlap, the better."
        return [
            Chart("costs", f"{name} by threshold", hindsight, _point(priced, x, costs)),
            Chart("scores", "Scores by class", sides, _upright(spread, x)),
        ]

    def _calibration(self) -> Chart:
        calibration, title = self.report.curve.calibration(), "Calibration"
        if calibration.undefined:
            return Chart("calibration", title, f"Undefined: {calibration.undefined}.")
        figure, least = scores.calibration_figure(calibration)
        caption = (
            "On the dotted line, scores are true probabilities. "
            f"Brier score {text.significant(calibration.brier)}, "
            f"log loss {text.significant(calibration.log_loss)}"
            f"{'' if calibration.is_exact else ' (approximate)'}."
        )
        if any(not band.positives for band in calibration.table):
            caption += " Hollow points have no positives."
        return Chart(
            "calibration", title, caption, _upright(figure, self._thresholds().clip(least, 1))
        )

    def _thresholds(self) -> Floats:
        return np.array(
            [math.inf if name == text.threshold(math.inf) else float(name) for name in self.names]
        )

    def _rates(self, name: str) -> Floats:
        return np.array([getattr(point.confusion, name) for point in self.points])


def _point(figure: Json, x: Floats, y: Floats) -> Json:
    """Adds a dot, and the path along which the slider moves it."""
    dot = {"size": 12, "color": style.RED, "line": {"color": "white", "width": 2}}
    path = {"x": numbers(x, scores.ALL_DIGITS), "y": numbers(y)}
    return _marked(figure, {"mode": "markers", "marker": dot, "cliponaxis": False}, path)


def _upright(figure: Json, x: Floats) -> Json:
    """Adds a line from the bottom to the top, and the path along which the slider moves it."""
    height = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    figure["layout"]["yaxis2"] = height
    trace = style.line("", [], [0, 1], style.RED) | {"yaxis": "y2"}
    return _marked(figure, trace, {"x": numbers(x, scores.ALL_DIGITS)})


def _marked(figure: Json, trace: Json, path: Json) -> Json:
    marker = trace | {
        "type": "scatter",
        "name": "Threshold",
        "showlegend": False,
        "hoverinfo": "skip",
    }
    return figure | {"data": [*figure["data"], marker], "path": path}
