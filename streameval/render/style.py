"""The colours and building blocks that all charts share.

A figure is plain JSON data in Plotly's schema, which is far quicker to make than Plotly's objects.
In that schema a "trace" is one line or one set of bars.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from itertools import product
from typing import Any

from streameval.metrics.numeric import finite_or_none
from streameval.render import text

Json = dict[str, Any]

# Near Okabe and Ito's colour-blind palette, at a lightness that suits white and near-black alike.
BLUE = "#2b83d6"
ORANGE = "#e08e00"
RED = "#d55e00"
GREEN = "#00a37a"
PINK = "#c86fa3"
TEAL = "#1fb5c9"
PURPLE = "#9467e0"  # for estimates, and nothing that is measured
GREY = "#8792a1"

# The dash and the colour of each model's line, the champion's first.
MODEL_LINES = [("solid", BLUE), *product(("solid", "dot", "longdash"), (PINK, GREY, RED, TEAL))]


@dataclass(frozen=True)
class Chart:
    """A Plotly figure with its words. Where there is no figure, the caption says why."""

    name: str
    title: str
    caption: str
    figure: Json | None = None


def faint(colour: str, opacity: float) -> str:
    """Return a colour such as "#2b83d6" with an opacity from 0 to 1, in CSS."""
    return f"rgba({','.join(map(str, bytes.fromhex(colour[1:])))},{opacity})"


def label(words: str) -> str:
    """Return users' text escaped, as Plotly would otherwise obey tags, TeX and placeholders."""
    return escape(words, quote=False).replace("$", "&#36;").replace("%{", "%&#123;")


def legend_names(names: list[str]) -> list[str]:
    return list(map(label, text.names(names, 28)))


def numbers(values: Iterable[float], digits: int = 7) -> list[float | None]:
    """Return coordinates to the precision that a screen can use. NaN becomes None, a gap."""
    return [finite_or_none(float(f"{value:.{digits}g}")) for value in values]


def line(name: str, x: list[Any], y: list[Any], colour: str, **style: Any) -> Json:
    stroke = {"color": colour, "width": 2} | style
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y, "line": stroke}


def guide(name: str, x: list[Any], y: list[Any]) -> Json:
    """Return a dotted grey line to compare with, such as that of chance."""
    return line(name, x, y, GREY, width=1.2, dash="dot") | {"hoverinfo": "skip"}


def axis(title: str = "", **options: Any) -> Json:
    words = {"text": title, "standoff": 8}
    return {"title": words, "zeroline": False, "automargin": True} | options


def figure(traces: list[Json], xaxis: Json, yaxis: Json, **layout: Any) -> Json:
    """Return a whole figure. `layout` overrides the margins and legend that all charts have."""
    frame = {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "margin": {"l": 40, "r": 12, "t": 10, "b": 30},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "showlegend": True,
        "hovermode": "closest",
    }
    return {"data": traces, "layout": frame | layout}
