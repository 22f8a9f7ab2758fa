"""Each search against every threshold in exact arithmetic, so that ties are true ties."""

import json
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from streameval import Cost, Curve
from streameval.metrics.point import restore_point
from tests.examples import examples
from tests.metrics.rows import ROWS, SCALES, SHARES, all_points, bins_from, cells, curve, curve_of

PRICE = st.tuples(st.sampled_from([0, 0, 1, 2, 3, 7, -1]), st.sampled_from([0, 0, 0, 1, 10]))


def check(found, expected, scale=1.0):
    assert found.threshold == expected.threshold
    assert [count / scale for count in cells(found.confusion)] == approx(expected[1:])


@examples(200)
@given(ROWS, SCALES, SHARES)
def test_demands(rows, scale, share):
    ours, points = curve_of(rows, scale), all_points(rows)
    quiet = max((p for p in points if p.fpr <= share), key=lambda p: p.tp)
    check(ours.at_fpr(float(share)), quiet, scale)
    check(ours.at_recall(float(share)), next(p for p in points if p.tpr >= share), scale)
    precise = max((p for p in points if p.tp >= share * (p.tp + p.fp)), key=lambda p: p.tp)
    check(ours.at_precision(float(share)), precise, scale)


@examples(200)
@given(ROWS, SCALES)
def test_best_points(rows, scale):
    ours, points = curve_of(rows, scale), all_points(rows)
    check(ours.best_youden(), max(points, key=lambda p: p.tpr - p.fpr), scale)
    check(ours.best_f1(), max(points, key=lambda p: p.tp / (2 * p.tp + p.fp + p.fn)), scale)
    check(ours.balance_point(), min(points, key=lambda p: abs(p.tpr + p.fpr - 1)), scale)


@given(ROWS, st.integers(0, 30), st.floats(-0.1, 1.1))
def test_top_k_and_threshold(rows, k, threshold):
    ours, points = curve_of(rows), all_points(rows)
    fitting = [p for p in points if sum(row.score >= p.threshold for row in rows) <= k]
    check(ours.at_top(k), fitting[-1])
    reached = [p for p in points if p.threshold >= threshold]
    check(ours.at_threshold(threshold), reached[-1]._replace(threshold=threshold))


@examples(300)
@given(ROWS, SCALES, st.fixed_dictionaries(dict.fromkeys(("tp", "fp", "fn", "tn"), PRICE)))
def test_cheapest(rows, scale, tenths):
    def total(point):
        result = Fraction(0)
        for row in rows:
            flagged = row.score >= point.threshold
            fixed, rate = tenths[("t" if flagged == row.y else "f") + "np"[flagged]]
            result += row.weight * (fixed + rate * row.amount) / 10
        return result

    cost = Cost(**{cell: f"{a / 10}+{b / 10}*amount" for cell, (a, b) in tenths.items()})
    ours, points = curve_of(rows, scale), all_points(rows)
    best = min(points, key=total)
    assert ours.costs(cost) / scale == approx([total(point) for point in points])
    check(ours.cheapest(cost), best, scale)
    assert ours.cheapest(cost).total_cost / scale == approx(total(best))


def test_no_grid_is_used():
    point = curve([0, 0, 1, 0], [0, 0.001, 0.002, 1]).cheapest(Cost(fp=1, fn=10))
    assert (point.threshold, point.total_cost) == (0.002, 1)


def test_a_refund_that_cancels_a_payment_is_a_tie():
    ours = curve([1, 1, 1], [3, 2, 1], amount=[0.1, 0.2, -0.3])
    assert ours.cheapest(Cost(fn=0, tp="-amount")).threshold == 2
    assert ours.cheapest(Cost(fn=0, tp="amount")).threshold == math.inf
    ours = curve([1, 1, 1], [3, 2, 1], amount=[-0.3, 0.1, 0.2])
    assert ours.cheapest(Cost(fn="amount")).threshold == math.inf
    assert np.isnan([*ours.amount_recall, ours.at_top(1).confusion.amount_recall]).all()


@pytest.mark.parametrize("weight", [1, 0.1, 1 / 3])
@pytest.mark.parametrize("n", [10, 100, 300_000])
def test_a_demand_that_is_just_met_is_met(n, weight):
    ours = curve([0, 1] * n, -np.arange(2 * n), [weight] * 2 * n)
    for share in (0.1, 0.3, 0.6, 0.7):
        assert ours.at_recall(share).confusion.recall == approx(share, abs=1e-12)
        assert ours.at_fpr(share).confusion.fpr == approx(share, abs=1e-12)
    assert ours.at_precision(0.5).confusion.recall == 1


def test_light_rows_count_beside_heavy_ones():
    ours = curve([1, 0, 1, 0], [4, 3, 2, 1], [1e17, 1, 2, 1e17])
    assert ours.at_recall(1).threshold == ours.cheapest().threshold == 2
    assert ours.at_precision(1).threshold == ours.at_fpr(0).threshold == 4
    assert ours.costs()[1:4].tolist() == [2, 3, 1]
    assert ours.at_top(1).confusion.fn == 2


def test_an_unreachable_demand_flags_nothing():
    point = curve([0, 1], [0.9, 0.1]).at_precision(0.9)
    assert (point.threshold, cells(point.confusion)) == (math.inf, (0, 0, 1, 1))
    assert restore_point(json.loads(json.dumps(point.to_dict(), allow_nan=False))) == point


def test_points_carry_the_curves_own_prices():
    ours = Curve(bins_from([0, 1], [0.9, 0.1], amount=[1, 70]), Cost(fp=5, fn="amount"))
    assert (ours.at_top(1).total_cost, ours.cheapest().total_cost) == (75, 5)


def test_a_threshold_inside_a_coarse_bin_moves_to_one_that_gives_its_counts():
    bins = bins_from([1, 0, 1, 0], [0.8, 0.4, 0.4, 0.1])
    ours = Curve(replace(bins, high=np.array([0.9, 0.6, 0.1]), is_exact=False))
    assert ours.at_threshold(0.5) == ours.at_top(1)
    assert not ours.at_top(1).is_exact
    assert ours.at_threshold(0.7).threshold == 0.7


@pytest.mark.parametrize(
    ("method", "value"),
    [
        ("at_fpr", 5),
        ("at_recall", -0.1),
        ("at_precision", math.nan),
        ("at_top", 2.5),
        ("at_top", -1),
        ("at_threshold", math.nan),
        ("at_threshold", "0.5"),
        ("cheapest", 5),
        ("partial_auc", 2),
        ("roc_auc_interval", 95),
    ],
)
def test_bad_arguments_are_refused(method, value):
    with pytest.raises((ValueError, TypeError), match=f"not '?{value}"):
        getattr(curve([0, 1], [0.1, 0.9]), method)(value)


@pytest.mark.parametrize("digits", [4, 12])
@pytest.mark.parametrize(
    "cost", [Cost(fn=50), Cost(fp=0), Cost(fp=5, fn="amount"), Cost(fp="0.1*amount-3", fn=90)]
)
def test_pooling_a_large_curve_changes_no_answer(monkeypatch, digits, cost):
    rng = np.random.default_rng(0)
    y = rng.random(30_000) < 0.01
    score = (rng.normal(size=len(y)) + 2 * y).round(digits)
    bins = bins_from(y, score, rng.random(len(y)), rng.normal(50, 40, len(y)))

    def answers(ours):
        return ours.cheapest(), *(ours.at_fpr(limit) for limit in (0, 0.001, 0.01, 0.5, 1))

    pooled, plain = Curve(bins, cost), Curve(bins, cost)
    found = answers(pooled)
    assert pooled._pooled
    monkeypatch.setattr("streameval.metrics.bins.LEAST_POOLED", math.inf)
    assert found == answers(plain)
    assert pooled.roc_auc_interval() == approx(plain.roc_auc_interval(), abs=1e-14)
