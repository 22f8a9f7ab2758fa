"""Charts for a notebook, and the report as one page that works offline.

>>> import streameval as se
>>> from streameval import render
>>> ev = se.Evaluator()
>>> ev.update_many([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
>>> figure = render.roc(ev.curve())  # a Plotly figure: show it, or restyle it
>>> [trace.name for trace in figure.data]
['Chance', 'Hull', 'AUC 0.750']
"""

from streameval.render.notebook import precision_recall, roc, timeline
from streameval.render.page import html

__all__ = ["html", "precision_recall", "roc", "timeline"]
