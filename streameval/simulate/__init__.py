"""Simulated card transactions, with model scores, late labels and known change points."""

from streameval.simulate.generate import transactions
from streameval.simulate.scenarios import SCENARIOS, Change
from streameval.simulate.stream import Stream

__all__ = ["SCENARIOS", "Change", "Stream", "transactions"]
