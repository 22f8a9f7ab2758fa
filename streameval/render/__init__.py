"""The report as people see it: in a terminal, a web page, a notebook or a spreadsheet.

Nothing here computes a figure. The modules build on one another, from the bottom up:

    numbers and phrases   text, wording
    sentences             story, advice, incidents, explanations
    tables of text        tables, breakdowns, policies, learners
    charts                style, thinning, curves, slider, threshold_charts, timeline_charts
    outputs               terminal, page, cell, notebook, export

The public functions give the page, and charts for a notebook:

>>> import streameval as se
>>> from streameval import render
>>> ev = se.Evaluator()
>>> ev.update_many([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
>>> figure = render.roc(ev.curve())  # a Plotly figure: show it, or restyle it
>>> [trace.name for trace in figure.data]
['Chance', 'Hull', 'AUC 0.750']
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["html", "precision_recall", "roc", "timeline"]

if TYPE_CHECKING:
    from streameval.render.notebook import precision_recall, roc, timeline
    from streameval.render.page import html
else:
    # These are imported on first use, so that a terminal or a message loads no charts.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".page" if name == "html" else ".notebook", __name__), name)

    def __dir__() -> list[str]:
        return __all__
