"""A backtest's policies, held against the cheapest."""

import streameval as se
from streameval.render import policies, text
from tests.render.streams import COST, columns


def backtest(**thresholds):
    named = {name: se.Policy(block=threshold) for name, threshold in thresholds.items()}
    return se.backtest(columns(), named, cost=COST)


def test_the_two_cheapest_have_the_interval_that_they_would_have_if_one_were_first():
    report, reordered = backtest(today=0.95, a=0.3, b=0.31), backtest(a=0.3, b=0.31)
    low, high = reordered.models["b"].outcome.cost_difference_interval
    assert low < 0 < low + high  # b is dearer, but not clearly
    assert report.models["b"].outcome.above_cheapest_interval == (low, high)
    headline, sentences = policies.verdict(report)
    assert headline == "a, perhaps by chance"
    assert sentences[1].endswith(f"more ({text.signed_interval((low, high))}).")
    (table,) = policies.totals(report)
    assert ["cheapest" in row for row in table.rows] == [False, True, False]
