"""Simulated card transactions, with model scores, late labels and known change points.

    traffic.py    cards, merchants, amounts and bursts of fraud, with a daily and a weekly rhythm
    scenarios.py  what changes, and when
    models.py     two fixed formulas over the features; their scores are not calibrated
    labels.py     reviews of alerts, chargebacks of other fraud, and disputes that are withdrawn
    generate.py   puts those together as a Stream, which files.py can write

The numbers were chosen to be plausible, and were not fitted to real data.
"""

from streameval.simulate.generate import transactions
from streameval.simulate.scenarios import SCENARIOS, Change
from streameval.simulate.stream import Stream

__all__ = ["SCENARIOS", "Change", "Stream", "transactions"]
