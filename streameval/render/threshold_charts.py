"""The charts under the threshold slider: ROC, precision and recall, cost, scores and calibration.

Each figure has a marker as its last trace: a dot, or an upright line. Its extra key "path" has the
marker's position at each of the slider's stops, so assets/slider.js only looks positions up.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from streameval.metrics.calibration import Calibration
from streameval.metrics.curve import Curve, bins_of
from streameval.metrics.numeric import Floats
from streameval.render import curves, style, text, wording
from streameval.render.slider import Slider
from streameval.render.style import Chart, Json, numbers

_ALL_DIGITS = 17  # scores may differ only in their last digits
_BARS = 48  # in the histogram of scores
_TAIL_SHARE = 0.002  # of each class is left off each end, so that strays cannot squash the rest
_CROWDED = 0.05  # scores are crowded if half of them lie in this share of their range, at one end
_NEARLY_ONE = 0.99999  # where an axis ends when most scores are near 0
_MOST_TICKS = 6
_LARGEST = 1e300  # leaves room to add and subtract positions


@dataclass(frozen=True)
class ScoreScale:
    """An axis for scores, which may be probabilities crowded at one end, logits, or anything else.

    Scores beyond `low` and `high` are drawn at the ends.
    """

    kind: Literal["linear", "log", "log-odds"]
    low: float
    high: float

    @classmethod
    def fit(cls, curve: Curve) -> "ScoreScale":
        """Return a linear scale or, if the scores are crowded at one end, a logarithmic one."""
        scores, bins = curve.thresholds[1:].clip(-_LARGEST, _LARGEST), bins_of(curve)
        logarithmic = cls._logarithmic(scores, bins.pos, bins.neg)
        if logarithmic and len(logarithmic._ticks()) >= 2:
            return logarithmic
        low, high = _usual_range(scores, bins.pos, bins.neg)
        if low == high:
            low, high = float(scores[-1]), float(scores[0])
        room = 0.0 if low < high else max(0.5, abs(low) / 2)
        return cls("linear", low - room, high + room)

    @classmethod
    def _logarithmic(cls, scores: Floats, pos: Floats, neg: Floats) -> "ScoreScale | None":
        """Return a scale that spreads out crowded scores, or None if none is needed or possible.

        `scores` fall, and `pos` and `neg` are each one's weight of positives and of negatives.
        """
        low, high = _usual_range(scores, pos, neg)
        (median,) = _quantiles(scores, pos + neg, [0.5])
        is_probability = scores[0] <= 1
        is_crowded_low = median < _CROWDED * high
        is_crowded_high = is_probability and 1 - median < _CROWDED * (1 - low)
        has_logarithm = (scores > 0) & (scores < (1 if is_probability else np.inf))
        if scores[-1] < 0 or not (is_crowded_low or is_crowded_high) or not has_logarithm.any():
            return None
        low, high = _usual_range(scores[has_logarithm], pos[has_logarithm], neg[has_logarithm])
        if is_probability and median < 0.5 and low < _NEARLY_ONE:
            high = min(high, _NEARLY_ONE)
        return cls("log-odds" if is_probability else "log", low, high)

    def position(self, scores: ArrayLike) -> Floats:
        """Return where scores lie along the axis."""
        inside: Floats = np.clip(scores, self.low, self.high)
        if self.kind == "linear":
            return inside
        return np.log10(inside) - (np.log10(1 - inside) if self.kind == "log-odds" else 0)

    def axis(self, title: str) -> style.Json:
        """Return the axis in Plotly's schema. Its ticks name scores, though positions are drawn."""
        start, end = self.position([self.low, self.high]).tolist()
        room = (end - start) / 40
        options: style.Json = {"range": [start - room, end + room], "showgrid": False}
        if self.kind == "linear":
            return style.axis(title, exponentformat="e", **options)
        ticks = self._ticks()
        options |= {
            "tickvals": self.position(ticks).tolist(),
            "ticktext": list(map(_tick_label, ticks)),
        }
        return style.axis(f"{title} ({self.kind} scale)", tickangle=0, **options)

    def _ticks(self) -> list[float]:
        """Return a few powers of ten and, for log odds, their mirror images about one half."""
        powers = range(-323, 0 if self.kind == "log-odds" else 301)
        ticks = [float(f"1e{power}") for power in powers]
        if self.kind == "log-odds":
            ticks += [0.5, *(1 - 10.0**-nines for nines in range(1, 13))]
        ticks = [tick for tick in ticks if self.low <= tick <= self.high]
        stride = max(math.ceil(len(ticks) / _MOST_TICKS), 1)
        first = ticks.index(0.5) % stride if 0.5 in ticks else 0  # so that one half is kept
        return ticks[first::stride]


def _tick_label(value: float) -> str:
    if 0.99999 < value < 1:
        return f"1-{1 - value:.0e}".replace("e-0", "e-")
    return f"{value:g}".replace("e-0", "e-")


def _quantiles(scores: Floats, weights: Floats, shares: list[float]) -> Floats:
    """Return the scores that have these shares of the weight above them. `scores` fall."""
    above = np.cumsum(weights)
    quantiles: Floats = scores[np.searchsorted(above, above[-1] * np.array(shares))]
    return quantiles


def _usual_range(scores: Floats, pos: Floats, neg: Floats) -> tuple[float, float]:
    """Return the lowest and the highest score, leaving out the far tails of each class."""
    ends = [
        _quantiles(scores, side, [_TAIL_SHARE, 1 - _TAIL_SHARE])
        for side in (pos, neg)
        if side.any()
    ]
    return float(np.min(ends)), float(np.max(ends))


def charts(slider: Slider) -> list[Chart]:
    """Return the charts in the page's order. The ROC curve comes on a linear and a log axis."""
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
    return Chart(name, title, caption, _with_dot(figure, fpr, _rates(slider, "recall")))


def _precision_recall(slider: Slider) -> Chart:
    curve, title = slider.report.curve, "Precision and recall"
    if not curve.tp[-1]:
        return Chart("pr", title, "It needs at least one positive.")
    caption = "Catching more means more wrong flags. Closer to the top right is better."
    path = _rates(slider, "recall"), _rates(slider, "precision")
    return Chart(
        "pr", title, caption, _with_dot(curves.precision_recall_figure({"": curve}), *path)
    )


def _calibration(slider: Slider) -> Chart:
    """Return the chart of how often the rows at each score were positive."""
    mature = slider.report.mature_curve
    calibration = (mature or slider.report.curve).calibration()
    title = "Calibration on mature rows" if mature else "Calibration"
    if calibration.undefined:
        return Chart("calibration", title, f"Undefined: {calibration.undefined}.")
    figure, least = _calibration_figure(calibration)
    caption = (
        "On the dotted line, scores are true probabilities. "
        f"Brier score {text.significant(calibration.brier)}, "
        f"log loss {text.significant(calibration.log_loss)}"
        f"{'' if calibration.is_exact else ' (approximate)'}."
    )
    if any(not band.positives for band in calibration.table):
        caption += " Hollow points have no positives."
    figure = _with_upright_line(figure, np.clip(slider.thresholds, least, 1))
    return Chart("calibration", title, caption, figure)


def _rates(slider: Slider, name: str) -> Floats:
    """Return one rate of the confusion matrix, such as "recall", at each stop."""
    return np.array([getattr(point.confusion, name) for point in slider.points])


def _with_dot(figure: Json, x: Floats, y: Floats) -> Json:
    """Return the figure with a dot, and the path along which the slider moves it."""
    dot = {"size": 12, "color": style.RED, "line": {"color": "white", "width": 2}}
    path = {"x": numbers(x, _ALL_DIGITS), "y": numbers(y)}
    return _with_marker(figure, {"mode": "markers", "marker": dot, "cliponaxis": False}, path)


def _with_upright_line(figure: Json, x: Floats) -> Json:
    """Return the figure with an upright line, and the path along which it moves."""
    height = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    figure["layout"]["yaxis2"] = height
    trace = style.line("", [], [0, 1], style.RED) | {"yaxis": "y2"}
    return _with_marker(figure, trace, {"x": numbers(x, _ALL_DIGITS)})


def _with_marker(figure: Json, trace: Json, path: Json) -> Json:
    marker = trace | {
        "type": "scatter",
        "name": "Threshold",
        "showlegend": False,
        "hoverinfo": "skip",
    }
    return figure | {"data": [*figure["data"], marker], "path": path}


def _costs(slider: Slider, scale: ScoreScale) -> Chart:
    """Return the chart of the cost at each of the slider's stops, with the cheapest marked.

    A cost holds from just above the threshold before it, so the line is drawn in steps.
    """
    title, cheapest = wording.cost_name(slider.report), slider.presets["Cheapest"]
    thresholds = [point.threshold for point in slider.points]
    costs = np.array([point.total_cost for point in slider.points])
    x, y = numbers(scale.position(thresholds), _ALL_DIGITS), numbers(costs)
    curve = style.line(title, x, y, style.BLUE, shape="vh")
    curve |= {"showlegend": False, "text": list(map(text.threshold, slider.thresholds))}
    curve |= {"hovertemplate": "%{y:,.6~r}<br>Threshold: %{text}<extra></extra>"}
    best: Json = {"type": "scatter", "mode": "markers", "name": "Cheapest", "hoverinfo": "name"}
    best |= {"x": [x[cheapest]], "y": [y[cheapest]]}
    best |= {"marker": {"symbol": "diamond", "size": 11, "color": style.GREEN}}
    yaxis = style.axis(title, rangemode="tozero")
    if costs.min() > 0 and costs.max() > 10 * costs.min():
        is_wide = costs.max() > 1e4 * costs.min()
        yaxis = style.axis(f"{title} (log scale)", type="log", tickformat="~s")
        yaxis |= {} if is_wide else {"dtick": "D2"}
    figure = style.figure([curve, best], scale.axis("Threshold"), yaxis)
    figure = _with_dot(figure, scale.position(slider.thresholds), costs)
    caption = "The cheapest threshold is found in hindsight, so expect to save a little less."
    return Chart("costs", f"{title} by threshold", caption, figure)


def _distributions(slider: Slider, scale: ScoreScale) -> Chart:
    """Return a histogram of each class's scores. Each sums to 100%, so rare positives show."""
    bins = bins_of(slider.report.curve)
    start, end = scale.position([scale.low, scale.high])
    edges = np.linspace(start, end, _BARS + 1)
    bar = np.searchsorted(edges[1:-1], scale.position(bins.low), side="right")
    traces = []
    for name, weights, colour, dash in (
        ("Negatives", bins.neg, style.BLUE, "solid"),
        ("Positives", bins.pos, style.ORANGE, "3px,2px"),
    ):
        if weights.any():
            shares = np.bincount(bar, weights, _BARS) / weights.sum()
            x, y = numbers(edges.repeat(2), _ALL_DIGITS), numbers([0, *shares.repeat(2), 0])
            outline = style.line(name, x, y, colour, width=1.5, dash=dash)
            outline |= {"fill": "tozeroy", "fillcolor": style.faint(colour, 0.25)}
            traces.append(
                outline | {"hovertemplate": f"%{{y:.1%}} of {name.lower()}<extra></extra>"}
            )
    yaxis = style.axis("Share of the class", tickformat=".3~%", rangemode="tozero")
    figure = style.figure(traces, scale.axis("Score"), yaxis)
    figure = _with_upright_line(figure, scale.position(slider.thresholds))
    caption = "Rows to the right of the line are flagged. The less overlap, the better."
    return Chart("scores", "Scores by class", caption, figure)


def _calibration_figure(calibration: Calibration) -> tuple[Json, float]:
    """Return the chart of prevalence against mean score, and its axes' least value.

    If most scores are small, the axes are logarithmic, and a share of 0 is drawn at that value.
    """
    bands = calibration.table
    mean_scores = np.array([band.mean_score for band in bands])
    prevalences = np.array([band.prevalence for band in bands])
    rows = np.array([band.n for band in bands])
    least = 0.0
    scale: Json = {"range": [-0.03, 1.03], "tickformat": ".3~%"}
    if rows[mean_scores < 0.05].sum() > 0.8 * rows.sum():
        smallest = min(mean_scores.min(), prevalences[prevalences > 0].min(initial=1))
        power = np.floor(np.log10(np.clip(smallest, 1e-6, 0.01)))
        least = 10.0**power
        scale = {"type": "log", "range": [power - 0.2, 0.2], "tickformat": ".1~p"}
        scale |= {"dtick": 1 if power > -5 else 2}
    x, y = numbers(np.maximum(mean_scores, least)), numbers(np.maximum(prevalences, least))
    words = [
        f"Mean score {text.percent(band.mean_score)}, positive {text.percent(band.prevalence)}"
        f"<br>{band.positives:,} of {band.n:,} rows"
        for band in bands
    ]
    symbols = ["circle" if band.positives else "circle-open" for band in bands]
    observed = style.line("Observed", x, y, style.BLUE) | {"text": words, "hoverinfo": "text"}
    observed |= {"mode": "lines+markers", "marker": {"size": 7, "symbol": symbols}}
    traces = [style.guide("Perfect", [least, 1], [least, 1]), observed]
    axes = style.axis("Mean score", **scale), style.axis("Share really positive", **scale)
    return style.figure(traces, *axes), float(least)
