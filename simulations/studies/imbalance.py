"""Why accuracy and ROC-AUC flatter a model when positives are rare, and AP and cost do not.

Two simulated models have the same ROC-AUC, 0.95. Their scores never change; only the share of
positives does. Each figure is checked against the value that the two distributions imply.

Scores are normal in each class. "Best" is at the best threshold for that figure, and savings are
against the cheaper of flagging nothing and flagging everything.
"""

import math

import numpy as np
from scipy.stats import norm

import streameval as se
from simulations.shared.running import print_table

ROWS = 4_000_000
AUC = 0.95
COST = se.Cost(fp=1, fn=20)
SPREADS = {"sharp": 1.0, "blunt": 0.5}  # of the positives' scores; the negatives' is 1


def positive_scores(spread):
    return norm(norm.ppf(AUC) * math.hypot(1, spread), spread)


def measure(spread, odds, rng):
    positives = round(ROWS / (odds + 1))
    evaluator = se.Evaluator(cost=COST, max_bins=None)
    evaluator.update_many(
        np.arange(ROWS) < positives,
        np.r_[positive_scores(spread).rvs(positives, rng), rng.normal(size=ROWS - positives)],
    )
    curve = evaluator.curve()
    return (
        curve.cheapest(se.Cost()).confusion.accuracy,
        curve.roc_auc,
        curve.average_precision,
        curve.at_recall(0.8).confusion.precision,
        COST.savings(curve.cheapest().confusion),
    )


def theory(spread, odds):
    """The same figures for an endless stream, per positive."""
    recall = (np.arange(100_000) + 0.5) / 100_000
    fp = odds * norm.sf(positive_scores(spread).isf(recall))
    precision = recall / (recall + fp)
    return (
        1 - min(1 - recall + fp) / (1 + odds),
        AUC,
        precision.mean(),
        np.interp(0.8, recall, precision),
        1 - min(COST.fn * (1 - recall) + COST.fp * fp) / min(COST.fn, COST.fp * odds),
    )


def rows():
    rng = np.random.default_rng(0)
    for odds in (1, 100, 1000):
        for name, spread in SPREADS.items():
            measured = measure(spread, odds, rng)
            np.testing.assert_allclose(measured, theory(spread, odds), atol=0.02)
            accuracy, auc, ap, precision, savings = measured
            yield (
                *(f"1:{odds}", name, f"{odds / (odds + 1):.2%}", f"{accuracy:.2%}"),
                *(f"{auc:.3f}", f"{ap:.3f}", f"{precision:.1%}", f"{savings:.0%}"),
            )


if __name__ == "__main__":
    header = (
        *("Positives to negatives", "Model", "Accuracy of flagging nothing", "Best accuracy"),
        *("ROC-AUC", "AP", "Precision at 80% recall", "Best savings"),
    )
    print_table(header, rows())
