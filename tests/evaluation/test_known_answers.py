"""Small inputs on which other evaluators have gone wrong."""

import math
from datetime import datetime, timedelta
from math import nan

import numpy as np
import pytest

import streameval as se
from tests.naive import close

pytestmark = pytest.mark.usefixtures("kernel")


@pytest.fixture(params=["batch", "rows", "rows, read each time", "window"])
def evaluate(request):
    def run(y, score, weight=None, **options):
        ev = se.Evaluator(**({"window": 100} if request.param == "window" else {}) | options)
        if request.param == "batch":
            ev.update_many(y, score, weight)
            return ev
        for row in zip(y, score, weight or [1] * len(y), strict=True):
            ev.update(*row)
            if request.param != "rows":
                _ = ev.roc_auc, ev.average_precision, ev.confusion
        return ev

    return run


@pytest.mark.parametrize(
    ("y", "score", "weight", "auc", "ap"),
    [
        pytest.param([0, 1], [0.5, 0.5], None, 0.5, 0.5, id="tie"),
        pytest.param([1, 0, 0, 0, 0], [0.3] * 5, None, 0.5, 0.2, id="constant"),
        pytest.param([1, 0, 0, 1], [0.9, 0.9, 0.9, 0.2], None, 0.25, 5 / 12, id="tie at the top"),
        pytest.param([0, 1, 0, 1], [1e-12, 2e-12, 3e-12, 4e-12], None, 0.75, 5 / 6, id="tiny"),
        pytest.param([0, 1], [0.3, math.nextafter(0.3, 1)], None, 1.0, 1.0, id="neighbours"),
        pytest.param([0, 1], [40, 41], None, 1.0, 1.0, id="logits"),
        pytest.param([0, 0, 1, 1], [0.0, 0.0, -0.0, -0.0], None, 0.5, 0.5, id="signed zero"),
        pytest.param([], [], None, nan, nan, id="empty"),
        pytest.param([0, 0, 0], [0.1, 0.2, 0.3], None, nan, nan, id="negatives only"),
        pytest.param([1, 1], [0.1, 0.2], None, nan, 1.0, id="positives only"),
        pytest.param([1, 1, 0, 0], [0.1, 0.2, 0.8, 0.9], None, 0.0, 5 / 12, id="never flipped"),
        pytest.param([0, 1, 0], [0.2, 0.6, 0.9], [1, 1, 0], 1.0, 1.0, id="zero weight"),
        *(
            ([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], [w, w, 3 * w, w], 0.625, 0.7)
            for w in (1, 1e-200, 1e200)
        ),
    ],
)
def test_areas(evaluate, y, score, weight, auc, ap):
    ev = evaluate(y, score, weight)
    for source in (ev, ev.curve(), ev.snapshot()):
        assert [source.roc_auc, source.average_precision] == close([auc, ap])


def test_no_point_is_invented(evaluate):
    curve = evaluate([1, 0, 0, 1], [0.9, 0.9, 0.9, 0.2]).curve()
    assert curve.precision.tolist() == close([nan, 1 / 3, 0.5])


def test_a_row_of_weight_0_is_no_row(evaluate):
    ev = evaluate([0, 1, 0], [0.2, 0.6, 0.9], [1, 1, 0], window=2)
    assert (ev.n, ev.curve().thresholds.tolist()) == (2, [math.inf, 0.6, 0.2])


def test_text_labels(evaluate):
    assert evaluate(["ok", "fraud"], [0.1, 0.9], positive="fraud").roc_auc == 1


def test_more_pairs_than_32_bits_hold():
    ev = se.Evaluator()
    ev.update_many(np.arange(100_000) >= 50_000, np.arange(100_000))
    assert ev.roc_auc == 1
    ev.update(1, 1e6)
    assert ev.roc_auc == 1


def test_rows_that_left_leave_no_residue(evaluate):
    ev = evaluate([1, 1, 0, 0], [0.9, 0.9, 0.1, 0.1], [0.1, 0.2, 1, 1], window=2)
    assert math.isnan(ev.confusion.recall)
    assert math.isnan(ev.roc_auc)


def test_a_huge_weight_that_left_takes_nothing_with_it(evaluate):
    assert evaluate([1, 1, 1], [0.9, 0.9, 0.1], [1e17, 1, 1], window=2).confusion.recall == 0.5
    y, score = [1, 1, 1, 1, 0, 1], [0.9, 0.9, 0.9, 0.9, 0.5, 0.1]
    ev = evaluate(y, score, [1e200, 1e100, 1e17, 0.1, 1, 0.3], window=3)
    assert [ev.roc_auc, ev.confusion.recall] == close([0.25, 0.25])


def test_nor_does_one_that_is_reverted(evaluate):
    ev = evaluate([1, 1, 0, 1], [0.9, 0.9, 0.5, 0.1], [1e17, 1, 1, 1], window=None)
    ev.curve()
    ev.revert(1, 0.9, 1e17)
    assert (ev.roc_auc, ev.curve().roc_auc, ev.confusion.recall) == (0.5, 0.5, 0.5)


@pytest.mark.parametrize(
    ("row", "extra"),
    [
        ((1, 0.8), {}),
        ((0, 0.9), {}),
        ((1, 0.9, 2), {}),
        ((1, 0.9, 0.5), {}),
        ((0, 0.1, 0.5), {}),
        ((0, 0.1, 3), {}),
        ((1, 0.9), {"amount": 5}),
        ((1, 0.9), {"decision": False}),
    ],
)
def test_a_row_never_added_cannot_be_reverted(evaluate, row, extra):
    ev = evaluate([1, 0, 0, 0, 0], [0.9, 0.1, 0.1, 0.1, 0.7], window=None)
    before = ev.snapshot()
    with pytest.raises(ValueError, match="no such row"):
        ev.revert(*row, **extra)
    assert ev.snapshot() == before


def test_a_row_cannot_be_reverted_twice_or_with_another_amount():
    ev = se.Evaluator()
    ev.update_many([1, 1], [0.9, 0.8], amount=[10, 20])
    with pytest.raises(ValueError, match="no such row"):
        ev.revert(1, 0.9, amount=20)
    ev.revert(1, 0.9, amount=10)
    with pytest.raises(ValueError, match="no such row"):
        ev.revert(1, 0.9, amount=10)
    assert ev.confusion.amounts["tp"] == 20


def test_tied_rows_of_any_amounts_can_all_be_reverted():
    rng = np.random.default_rng(0)
    for _ in range(100):
        weights = rng.choice([1, 0.1, 1e-3, 731.3], 6)
        amounts = rng.choice([0, 1e-40, 1e-9, 0.1, -3.3, 999.99], 6)
        ev = se.Evaluator()
        ev.update_many([1] * 6, [0.5] * 6, weights, amount=amounts)
        for weight, amount in zip(weights, amounts, strict=True):
            ev.revert(1, 0.5, weight, amount=amount)
            ev.curve()
        assert ev.n == 0


def test_a_loaded_window_knows_its_oldest_row(evaluate, tmp_path):
    evaluate([0, 1, 0], [0.1, 0.9, 0.7], window=2).save(tmp_path / "state")
    ev = se.load(tmp_path / "state")
    ev.update(1, 0.3)
    assert ev.roc_auc == 0


def test_one_positive_has_no_interval(evaluate):
    figures = evaluate([0, 1, 0], [0.1, 0.5, 0.9]).snapshot().to_dict()
    assert (figures["roc_auc"], figures["roc_auc_interval"]) == (0.5, [None, None])
    assert figures["undefined"]["roc_auc_interval"] == "it needs two rows of each class"


def test_equal_stale_and_boundary_times():
    ev, noon = se.Evaluator(window="1d"), datetime(2026, 3, 10, 12)
    ev.update(1, 0.7, time=noon)
    ev.update(0, 0.4, time=noon)
    ev.update(0, 0.9, time=noon - timedelta(days=9))
    ev.update(0, 0.9, time=noon - timedelta(days=1))
    assert (ev.roc_auc, ev.n, ev.late) == (1, 2, 2)
    ev.update(0, 0.1, time=noon + timedelta(days=1))
    assert (ev.n, ev.late) == (1, 2)


@pytest.mark.parametrize("half_life", [1, "1s"])
def test_fading_never_overflows(half_life):
    ev = se.Evaluator(half_life=half_life)
    for time in range(3000):
        ev.update(time % 2, time % 2, time=time)
    assert [ev.confusion.tp, ev.confusion.tn, ev.roc_auc] == close([4 / 3, 2 / 3, 1.0])


def test_fading_after_a_long_gap():
    ev = se.Evaluator(half_life="1s")
    ev.update_many([0, 1], [0.1, 0.9], time=[0, 0])
    ev.update_many([0, 1], [0.9, 0.1], time=[1e9, 1e9])
    assert (ev.roc_auc, ev.n, ev.confusion.total) == (0, 4, 2)


def test_a_weight_lost_beside_far_heavier_ones_leaves_average_precision_defined():
    ev = se.Evaluator(window=4)
    for row in [(1, 0.9, 1e10), (1, 0.9, 1e-10), (1, 0.9, 1e-30), (1, 0.2), (0, 0.5), (0, 0.1)]:
        ev.update(*row)
        _ = ev.roc_auc
    assert ev.average_precision == close(0.5)


def test_a_class_that_faded_away_is_said_to_have():
    ev = se.Evaluator(half_life=1)
    ev.update_many([1] + [0] * 2000, [0.5] * 2001)
    assert ev.snapshot().undefined["roc_auc"] == "the positives have faded to nothing"
