"""Worked examples from João Gama's lecture on evaluating classifiers (Porto, 2019).

The imbalanced target is Chris Kuo's.
"""

import math

import pytest
from pytest import approx

from streameval import Confusion, Cost, expected_costs, roc_hull
from tests.metrics.rows import cells, curve


def confusion(tp, fp, fn, tn):
    return Confusion(tp=tp, fp=fp, fn=fn, tn=tn)


A, B, C = confusion(63, 28, 37, 72), confusion(77, 77, 23, 23), confusion(24, 88, 76, 12)
RANKED = curve(
    [rank in (1, 2, 3, 4, 6, 10) for rank in range(1, 21)],
    [
        *(0.997, 0.993, 0.986, 0.982, 0.971, 0.965, 0.964, 0.961, 0.953, 0.932),
        *(0.918, 0.873, 0.854, 0.839, 0.777, 0.723, 0.634, 0.512, 0.487, 0.473),
    ],
)


@pytest.mark.parametrize(
    ("counts", "rates"),
    [
        ((0, 0, 1, 999), {"error_rate": 0.001, "recall": 0, "precision": math.nan}),
        ((19, 6, 1, 31), {"recall": 0.95, "fpr": 0.162, "precision": 0.76}),
        ((31, 1, 6, 19), {"recall": 0.838, "fpr": 0.05, "precision": 0.969}),
        ((8, 27, 2, 63), {"accuracy": 0.71, "recall": 0.8}),
        ((3, 22, 7, 68), {"accuracy": 0.71, "recall": 0.3}),
        (cells(A), {"recall": 0.63, "fpr": 0.28, "precision": 0.692, "f1": 0.66}),
        (cells(A), {"accuracy": 0.675}),
        (cells(B), {"youden_j": 0, "accuracy": 0.5}),
        ((8, 7, 39, 1571), {"recall": 0.170, "fpr": 0.004, "precision": 0.533}),
    ],
)
def test_rates(counts, rates):
    found = {name: getattr(confusion(*counts), name) for name in rates}
    assert found == approx(rates, abs=5e-4, nan_ok=True)


def test_the_mirror_of_a_bad_classifier_alone_forms_the_hull():
    assert cells(C.mirrored()) == (76, 12, 24, 88)
    hull = roc_hull({"A": A, "B": B, "C": C, "not C": C.mirrored()})
    assert (hull.on_hull, hull.dominated) == (("not C",), ("A", "B", "C"))
    assert hull.below_diagonal == ("C",)
    assert (list(hull.fpr), list(hull.tpr)) == ([0, 0.12, 1], [0, 0.76, 1])


def test_the_mailing_with_ten_times_the_errors_costs_a_quarter():
    cost = Cost(fn=1000, fp=1)
    careful, eager = confusion(100, 0, 200, 3700), confusion(250, 2000, 50, 1700)
    assert (careful.error_rate, cost.total(careful)) == (0.05, 200_000)
    assert (eager.error_rate, cost.total(eager)) == (0.5125, 52_000)


def test_the_ranked_list():
    for point in (RANKED.at_threshold(0.98), RANKED.at_top(4)):
        assert cells(point.confusion) == (4, 0, 2, 14)
    for point in (RANKED.at_threshold(0.92), RANKED.at_top(10)):
        assert cells(point.confusion) == (6, 4, 0, 10)
    assert RANKED.roc_auc == approx(79 / 84, abs=1e-15)
    assert RANKED.average_precision == approx(163 / 180, abs=1e-15)
    assert RANKED.gini == approx(37 / 42, abs=1e-15)
    assert RANKED.consistency(0.98) == approx(79 / 84 - 5 / 6, abs=1e-15)


def test_the_likely_answer_is_not_the_cheap_one():
    costs = expected_costs({"yes": 0.9, "no": 0.1}, {("no", "yes"): 500, ("yes", "no"): 1})
    assert costs == approx({"yes": 50, "no": 0.9})
    assert Cost(fp=500, fn=1).decide(0.9) is False
