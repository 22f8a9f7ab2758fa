"""Explanations: what a change cost, and in which slices of the traffic it happened.

Nearly all cost comes from the rows that are flagged or positive, about one in a hundred. Those are
kept whole, so any slice can be priced exactly, however many merchants there are.

    evidence.py    keeps the flagged and positive rows
    traffic.py     counts all rows, by step of time and by segment
    explainer.py   compares the rows since some moment with earlier ones at the same label age
    slices.py      finds the few slices that account for the difference, unless chance does
    results.py     defines the results that a report holds
"""

from streameval.explain.evidence import Evidence
from streameval.explain.explainer import Breaks, Explainer
from streameval.explain.results import Costly, Explanation, Outcomes, Slice

__all__ = ["Breaks", "Costly", "Evidence", "Explainer", "Explanation", "Outcomes", "Slice"]
