"""Charts along the score: what each threshold costs, where each class lies, and calibration."""

import numpy as np

from streameval.metrics.calibration import Calibration
from streameval.metrics.curve import Curve, bins_of
from streameval.metrics.numeric import Floats
from streameval.render import style, text
from streameval.render.scales import ScoreScale
from streameval.render.style import Json, numbers

ALL_DIGITS = 17  # scores may differ only in their last digits

_BARS = 48


def cost_figure(
    thresholds: Floats,
    names: list[str],
    costs: Floats,
    cheapest: int,
    scale: ScoreScale,
    title: str,
) -> Json:
    """`thresholds` rise. A cost holds from just above the threshold before, so it is in steps."""
    x, y = numbers(scale.position(thresholds), ALL_DIGITS), numbers(costs)
    curve = style.line(title, x, y, style.BLUE, shape="vh")
    curve |= {"showlegend": False, "text": names}
    curve |= {"hovertemplate": "%{y:,.6~r}<br>Threshold: %{text}<extra></extra>"}
    best: Json = {"type": "scatter", "mode": "markers", "name": "Cheapest", "hoverinfo": "name"}
    best |= {"x": [x[cheapest]], "y": [y[cheapest]]}
    best |= {"marker": {"symbol": "diamond", "size": 11, "color": style.GREEN}}
    yaxis = style.axis(title, rangemode="tozero")
    if costs.min() > 0 and costs.max() > 10 * costs.min():
        is_wide = costs.max() > 1e4 * costs.min()
        yaxis = style.axis(f"{title} (log scale)", type="log", tickformat="~s")
        yaxis |= {} if is_wide else {"dtick": "D2"}
    return style.figure([curve, best], scale.axis("Threshold"), yaxis)


def distribution_figure(curve: Curve, scale: ScoreScale) -> Json:
    """Each class adds up to 100%, or rare positives would not show."""
    bins = bins_of(curve)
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
            x, y = numbers(edges.repeat(2), ALL_DIGITS), numbers([0, *shares.repeat(2), 0])
            outline = style.line(name, x, y, colour, width=1.5, dash=dash)
            outline |= {"fill": "tozeroy", "fillcolor": style.faint(colour, 0.25)}
            traces.append(
                outline | {"hovertemplate": f"%{{y:.1%}} of {name.lower()}<extra></extra>"}
            )
    yaxis = style.axis("Share of the class", tickformat=".3~%", rangemode="tozero")
    return style.figure(traces, scale.axis("Score"), yaxis)


def calibration_figure(calibration: Calibration) -> tuple[Json, float]:
    """The figure, and its least value. Rare events get log axes, with 0 drawn at that value."""
    bands = calibration.table
    said = np.array([band.mean_score for band in bands])
    seen = np.array([band.prevalence for band in bands])
    rows = np.array([band.n for band in bands])
    least = 0.0
    scale: Json = {"range": [-0.03, 1.03], "tickformat": ".3~%"}
    if rows[said < 0.05].sum() > 0.8 * rows.sum():
        power = np.floor(
            np.log10(np.clip(min(said.min(), seen[seen > 0].min(initial=1)), 1e-6, 0.01))
        )
        least = 10.0**power
        scale = {"type": "log", "range": [power - 0.2, 0.2], "tickformat": ".1~p"}
        scale |= {"dtick": 1 if power > -5 else 2}
    x, y = numbers(np.maximum(said, least)), numbers(np.maximum(seen, least))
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
