"""The ROC and precision-recall charts, of one curve or of several by their models' names.

The page and the notebook both draw these. A long curve is thinned to its `thinning.landmarks`. A
lone curve has the name "", and the legend then gives only its area.
"""

from collections.abc import Iterator, Mapping
from itertools import cycle

import numpy as np

from streameval.metrics.curve import Curve
from streameval.metrics.geometry import upper_hull
from streameval.render import style, text, thinning, wording
from streameval.render.style import Json, numbers

_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PINK, style.RED)
_DASHES = ("solid", "dash", "dashdot", "longdash")  # so that colour is never the only difference
_SHARE_AXIS = {"range": [-0.02, 1.03], "tickformat": ".4~%"}


def roc_figure(curves: Mapping[str, Curve], *, log_fpr: bool = False) -> Json:
    """Return the ROC chart, with the chance line and the convex hull of all the curves.

    A curve that lacks a class has no place in ROC space, and shows only in the legend.
    """
    drawn = [curve for curve in curves.values() if has_both_classes(curve)]
    least = min(map(least_fpr, drawn), default=0.01) if log_fpr else 0.0
    chance = numbers(np.geomspace(least, 1, 60)) if log_fpr else [0, 1]
    traces = [style.guide("Chance", chance, chance)]
    if drawn:
        traces.append(_hull(drawn, least))
    for name, curve, stroke in _styled(curves):
        points = thinning.landmarks(curve)
        x, y = numbers(np.maximum(curve.fpr[points], least)), numbers(curve.tpr[points])
        trace = style.line(_legend_entry(name, "AUC", curve.roc_auc, curve), x, y, **stroke)
        trace["meta"] = name  # by which the page knows it again, once its figure has changed
        traces.append(trace | _hover(curve, points, "Caught %{y:.1%} at %{x:.3~%} false positives"))
    xaxis = style.axis("False positive rate", **_SHARE_AXIS)
    if log_fpr:
        start = float(np.log10(least))
        xaxis |= {"type": "log", "range": [start * 1.02, -start / 40], "tickformat": ".1~p"}
        xaxis["title"]["text"] += " (log scale)"
        xaxis |= {"dtick": int(-start // 5) + 1}
    return style.figure(traces, xaxis, style.axis("Positives caught (recall)", **_SHARE_AXIS))


def precision_recall_figure(curves: Mapping[str, Curve]) -> Json:
    """Return the precision-recall chart, with a chance line at each curve's prevalence.

    Curves are drawn in steps, so that the area under one is its average precision.
    """
    prevalences = {float(f"{curve.precision[-1]:.6g}") for curve in curves.values() if curve.tp[-1]}
    traces = [
        style.guide(f"Chance {text.percent(prevalence)}", [0, 1], [prevalence, prevalence])
        | {"meta": f"chance {index}"}
        for index, prevalence in enumerate(sorted(prevalences))
    ]
    for name, curve, stroke in _styled(curves):
        points = thinning.landmarks(curve)
        x, y = numbers(curve.recall[points]), numbers(curve.precision[points])
        # Flagging nothing has no precision, so the first step starts level.
        y[0] = y[min(1, len(y) - 1)]
        title = _legend_entry(name, "AP", curve.average_precision, curve)
        trace = style.line(title, x, y, shape="vh", **stroke) | {"meta": name}
        traces.append(
            trace | _hover(curve, points, "Caught %{x:.1%}, with %{y:.1%} of flags right")
        )
    xaxis = style.axis("Positives caught (recall)", **_SHARE_AXIS)
    return style.figure(traces, xaxis, style.axis("Flags right (precision)", **_SHARE_AXIS))


def has_both_classes(curve: Curve) -> bool:
    return bool(curve.tp[-1] and curve.fp[-1])


def least_fpr(curve: Curve) -> float:
    """Return where a log axis starts: at half the rate of the first false positive.

    A rate of 0 has no logarithm, and is drawn there too.
    """
    return float(np.clip(curve.fpr[np.searchsorted(curve.fp, 0, side="right")] / 2, 1e-9, 0.01))


def _hull(curves: list[Curve], least: float) -> Json:
    """Return the line of the curves' joint convex hull. `least` is 0, or a log axis's start."""
    corners = []
    for curve in curves:
        corners.append(np.column_stack((curve.fpr, curve.tpr))[upper_hull(curve.fpr, curve.tpr)])
    fpr, tpr = np.unique(np.concatenate(corners), axis=0).T
    outer = upper_hull(fpr, tpr)
    fpr, tpr = fpr[outer], tpr[outer]
    shown = thinning.evenly(len(fpr), thinning.WHOLE_CURVE)
    x, y = fpr[shown], tpr[shown]
    if least:  # a straight edge bends on a log axis
        x = np.union1d(x[x > least], np.geomspace(least, 1, 120))
        y = np.interp(x, fpr, tpr)
    trace = style.line("Hull", numbers(x), numbers(y), style.faint(style.GREY, 0.45), width=5)
    return trace | {"hoverinfo": "skip"}


def _styled(curves: Mapping[str, Curve]) -> Iterator[tuple[str, Curve, Json]]:
    """Yield each curve with its name for the legend, and its colour and dash."""
    names = style.legend_names(list(curves)) if any(curves) else [""]
    for name, curve, colour, dash in zip(names, curves.values(), cycle(_COLOURS), cycle(_DASHES)):
        yield name, curve, {"colour": colour, "dash": dash}


def _legend_entry(model: str, measure: str, area: float, curve: Curve) -> str:
    figure = f"{measure} {text.area(area, curve.is_exact, 3)}"
    return f"{model}: {figure}" if model else figure


def _hover(curve: Curve, points: thinning.Indexes, words: str) -> Json:
    """Return the keys of a trace that show `words` and the threshold under the pointer."""
    thresholds = list(map(text.threshold, wording.short_thresholds(curve, points)))
    return {"text": thresholds, "hovertemplate": f"{words}<br>Threshold: %{{text}}<extra></extra>"}
