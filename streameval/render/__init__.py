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

from streameval.render.notebook import precision_recall, roc, timeline
from streameval.render.page import html

__all__ = ["html", "precision_recall", "roc", "timeline"]
