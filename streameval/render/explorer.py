"""The charts under the slider. Each has a marker as its last trace, and the marker's `path`."""

import numpy as np

from streameval.metrics.numeric import Floats
from streameval.render import curves, scores, style, text, wording
from streameval.render.scales import ScoreScale
from streameval.render.slider import Slider
from streameval.render.style import Chart, Json, numbers


def charts(slider: Slider) -> list[Chart]:
    scale = ScoreScale.fit(slider.report.curve)
    return [
        _roc(slider, log_fpr=False),
        _roc(slider, log_fpr=True),
        _precision_recall(slider),
        _costs(slider, scale),
        _distributions(slider, scale),
        _calibration(slider),
    ]


def _roc(slider: Slider, *, log_fpr: bool) -> Chart:
    curve, name, title = slider.report.curve, "roc-log" if log_fpr else "roc", "ROC curve"
    if not curves.has_both_classes(curve):
        return Chart(name, title, "It needs both positives and negatives.")
    caption = "Closer to the top left is better. The convex hull joins the thresholds worth using."
    fpr = np.maximum(_rates(slider, "fpr"), curves.least_fpr(curve) if log_fpr else 0)
    figure = curves.roc_figure({"": curve}, log_fpr=log_fpr)
    return Chart(name, title, caption, _point(figure, fpr, _rates(slider, "recall")))


def _precision_recall(slider: Slider) -> Chart:
    curve, title = slider.report.curve, "Precision and recall"
    if not curve.tp[-1]:
        return Chart("pr", title, "It needs at least one positive.")
    caption = "Catching more means more wrong flags. Closer to the top right is better."
    path = _rates(slider, "recall"), _rates(slider, "precision")
    return Chart("pr", title, caption, _point(curves.precision_recall_figure({"": curve}), *path))


def _costs(slider: Slider, scale: ScoreScale) -> Chart:
    name = wording.cost_name(slider.report)
    steps, costs = np.array([(point.threshold, point.total_cost) for point in slider.points]).T
    names = list(map(text.threshold, slider.thresholds))
    figure = scores.cost_figure(steps, names, costs, slider.presets["Cheapest"], scale, name)
    caption = "The cheapest threshold is found in hindsight, so expect to save a little less."
    figure = _point(figure, scale.position(slider.thresholds), costs)
    return Chart("costs", f"{name} by threshold", caption, figure)


def _distributions(slider: Slider, scale: ScoreScale) -> Chart:
    figure = scores.distribution_figure(slider.report.curve, scale)
    caption = "Rows to the right of the line are flagged. The less overlap, the better."
    figure = _upright(figure, scale.position(slider.thresholds))
    return Chart("scores", "Scores by class", caption, figure)


def _calibration(slider: Slider) -> Chart:
    calibration, title = slider.report.curve.calibration(), "Calibration"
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
    figure = _upright(figure, np.clip(slider.thresholds, least, 1))
    return Chart("calibration", title, caption, figure)


def _rates(slider: Slider, name: str) -> Floats:
    return np.array([getattr(point.confusion, name) for point in slider.points])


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
