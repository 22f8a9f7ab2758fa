"""Explanations: what a change cost, and in which slices of the traffic it happened.

Nearly all cost comes from the rows that are flagged or positive, about one in a hundred. Those are
kept whole, so any slice can be priced exactly, however many merchants there are.

    evidence.py    the state: those rows, and the `traffic` of all rows
    explainer.py   the rows since some moment, against earlier ones at the same label age
    slices.py      the few slices that account for the difference, unless chance does
    results.py     what a report holds
"""

from streameval.explain.evidence import Evidence
from streameval.explain.explainer import Breaks, Explainer
from streameval.explain.results import Costly, Explanation, Outcomes, Slice

__all__ = ["Breaks", "Costly", "Evidence", "Explainer", "Explanation", "Outcomes", "Slice"]
