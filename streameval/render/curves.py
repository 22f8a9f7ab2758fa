"""The ROC and precision-recall charts, of one curve or of several."""

from collections.abc import Iterator, Mapping
from itertools import cycle

import numpy as np

from streameval.metrics.curve import Curve
from streameval.metrics.geometry import upper_hull
from streameval.render import style, text, thinning, wording
from streameval.render.style import Json, numbers

_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PINK, style.RED)
_DASHES = ("solid", "dash", "dashdot", "longdash")  # so that colour is never the only difference
_SHARE = {"range": [-0.02, 1.03], "tickformat": ".4~%"}


def roc_figure(curves: Mapping[str, Curve], *, log_fpr: bool = False) -> Json:
    """Curves that lack a class have no place in ROC space, and show only in the legend."""
    drawn = [curve for curve in curves.values() if has_both_classes(curve)]
    least = min(map(least_fpr, drawn), default=0.01) if log_fpr else 0.0
    chance = numbers(np.geomspace(least, 1, 60)) if log_fpr else [0, 1]
    traces = [style.guide("Chance", chance, chance)]
    if drawn:
        traces.append(_hull(drawn, least))
    for name, curve, stroke in _styled(curves):
        points = thinning.landmarks(curve)
        x, y = numbers(np.maximum(curve.fpr[points], least)), numbers(curve.tpr[points])
        trace = style.line(_name(name, "AUC", curve.roc_auc, curve), x, y, **stroke)
        trace["meta"] = name  # by which the page knows it again, once its figure has changed
        traces.append(trace | _hover(curve, points, "Caught %{y:.1%} at %{x:.3~%} false positives"))
    xaxis = style.axis("False positive rate", **_SHARE)
    if log_fpr:
        start = float(np.log10(least))
        xaxis |= {"type": "log", "range": [start * 1.02, -start / 40], "tickformat": ".1~p"}
        xaxis["title"]["text"] += " (log scale)"
        xaxis |= {"dtick": int(-start // 5) + 1}
    return style.figure(traces, xaxis, style.axis("Positives caught (recall)", **_SHARE))


def precision_recall_figure(curves: Mapping[str, Curve]) -> Json:
    """Drawn in steps, so that the area under a curve is its average precision."""
    shares = {float(f"{curve.precision[-1]:.6g}") for curve in curves.values() if curve.tp[-1]}
    traces = [
        style.guide(f"Chance {text.percent(share)}", [0, 1], [share, share])
        | {"meta": f"chance {i}"}
        for i, share in enumerate(sorted(shares))
    ]
    for name, curve, stroke in _styled(curves):
        points = thinning.landmarks(curve)
        x, y = numbers(curve.recall[points]), numbers(curve.precision[points])
        # Flagging nothing has no precision, so the first step starts level.
        y[0] = y[min(1, len(y) - 1)]
        title = _name(name, "AP", curve.average_precision, curve)
        trace = style.line(title, x, y, shape="vh", **stroke) | {"meta": name}
        traces.append(
            trace | _hover(curve, points, "Caught %{x:.1%}, with %{y:.1%} of flags right")
        )
    xaxis = style.axis("Positives caught (recall)", **_SHARE)
    return style.figure(traces, xaxis, style.axis("Flags right (precision)", **_SHARE))


def has_both_classes(curve: Curve) -> bool:
    return bool(curve.tp[-1] and curve.fp[-1])


def least_fpr(curve: Curve) -> float:
    """Where a log axis starts, and where it draws a rate of 0: below the first false positive."""
    return float(np.clip(curve.fpr[np.searchsorted(curve.fp, 0, side="right")] / 2, 1e-9, 0.01))


def _hull(curves: list[Curve], least: float) -> Json:
    corners = np.concatenate(
        [np.column_stack((c.fpr, c.tpr))[upper_hull(c.fpr, c.tpr)] for c in curves]
    )
    fpr, tpr = np.unique(corners, axis=0).T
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
    names = style.legend_names(list(curves)) if any(curves) else [""]
    for name, curve, colour, dash in zip(names, curves.values(), cycle(_COLOURS), cycle(_DASHES)):
        yield name, curve, {"colour": colour, "dash": dash}


def _name(model: str, measure: str, area: float, curve: Curve) -> str:
    figure = f"{measure} {text.area(area, curve.is_exact, 3)}"
    return f"{model}: {figure}" if model else figure


def _hover(curve: Curve, points: thinning.Indexes, words: str) -> Json:
    thresholds = list(map(text.threshold, wording.short_thresholds(curve, points)))
    return {"text": thresholds, "hovertemplate": f"{words}<br>Threshold: %{{text}}<extra></extra>"}
