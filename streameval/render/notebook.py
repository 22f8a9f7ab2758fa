"""The page's charts as Plotly figures, for a notebook.

The charts are made as plain data by `curves` and `timeline_charts`. This module only wraps them in
Plotly's objects, which it imports when called, as that import is slow.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from streameval.errors import InputTypeError
from streameval.metrics.curve import Curve
from streameval.render import curves, timeline_charts
from streameval.render.style import Json
from streameval.render.wording import as_report
from streameval.report.report import Report

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_PANEL_HEIGHT = 220


def roc(curve: Curve | Mapping[str, Curve], *, log_fpr: bool = False) -> "Figure":
    """Return the ROC curve of one model, or of several by name, with their convex hull.

    `log_fpr` spreads out the low false positive rates, at which rare positives are caught.
    """
    return _square(curves.roc_figure(_named(curve), log_fpr=log_fpr))


def precision_recall(curve: Curve | Mapping[str, Curve]) -> "Figure":
    """Return the precision-recall curve of one model or several, with the chance line."""
    return _square(curves.precision_recall_figure(_named(curve)))


def timeline(report: Report) -> "Figure":
    """Return a chart of ROC-AUC, average precision, cost and volume, with the incidents."""
    from plotly.subplots import make_subplots

    panels = {
        chart.title: chart.figure
        for chart in timeline_charts.panels(as_report(report), len(report.models))
        if chart.figure
    }
    stack = make_subplots(len(panels) or 1, shared_xaxes=True, vertical_spacing=0.04)
    in_legend = set()
    for row, (title, panel) in enumerate(panels.items(), 1):
        layout = panel["layout"]
        for trace in panel["data"]:
            entry = f"{trace['name']} {trace['type']}"
            shown = trace.get("showlegend", layout["showlegend"]) and entry not in in_legend
            stack.add_trace(trace | {"showlegend": shown, "legendgroup": entry}, row, 1)
            in_legend.add(entry)
        on_row = {"xref": f"x{row}", "yref": f"y{row} domain"}
        for kind in ("shapes", "annotations"):  # a panel places these on the first row's axes
            stack.layout[kind] += tuple(
                mark if row == 1 else mark | on_row for mark in layout[kind]
            )
        stack.update_xaxes(layout["xaxis"], row=row)
        stack.update_yaxes(layout["yaxis"] | {"title": title}, row=row)
    if not panels:
        advice = "Give the Monitor every='1d', every='auto' or trace='auto', and then some rows."
        text = f"The report has no periods and no trace.<br>{advice}"
        stack.add_annotation(text=text, xref="paper", yref="paper", x=0.5, y=0.5, showarrow=False)
    height = 60 + _PANEL_HEIGHT * (len(panels) or 1)
    margin = {"l": 70, "r": 20, "t": 30, "b": 40}
    return stack.update_layout(
        template="plotly_white", height=height, margin=margin, barmode="overlay"
    )


def _named(curve: Curve | Mapping[str, Curve]) -> dict[str, Curve]:
    """Return the curves by name, where a lone curve has the name "". Refuse anything else."""
    named = (
        {str(name): own for name, own in curve.items()}
        if isinstance(curve, Mapping)
        else {"": curve}
    )
    for value in named.values():
        if not isinstance(value, Curve):
            raise InputTypeError(
                f"expected a Curve, or a dict of them by name, not {type(value).__name__}; "
                "pass evaluator.curve() or report.curve"
            )
    return named


def _square(figure: Json) -> "Figure":
    from plotly.graph_objects import Figure

    return Figure(figure).update_layout(template="plotly_white", width=560, height=520)
