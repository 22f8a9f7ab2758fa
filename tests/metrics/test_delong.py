import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from streameval import Curve, compare
from streameval.metrics.delong import paired_test, student_critical_value
from tests.metrics.rows import bins_from, curve


def sample(seed, n=40):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 4 == 0
    a = rng.normal(size=n) + y
    return y, a.round(1), (a + rng.normal(size=n)).round(), rng.uniform(0.5, 2, n)


def wins(y, score):
    return (np.sign(score[y, None] - score[None, ~y]) + 1) / 2


def mean_and_error(pairs, y, weight):
    """From the table of every positive against every negative."""
    p, n = weight[y] / weight[y].sum(), weight[~y] / weight[~y].sum()
    mean = p @ pairs @ n
    parts = ((p, pairs @ n), (n, p @ pairs))
    return mean, math.sqrt(sum(w**2 @ (v - mean) ** 2 / (1 - w @ w) for w, v in parts))


@given(st.integers(0, 10**6), st.sampled_from([1, 1e-140, 1e140]), st.floats(0.5, 0.999))
def test_the_interval_equals_the_definition_at_any_scale(seed, scale, level):
    y, score, _, weight = sample(seed)
    auc, error = mean_and_error(wins(y, score), y, weight)
    expected = np.clip(stats.norm.interval(level, auc, error), 0, 1)
    assert curve(y, score, weight * scale).roc_auc_interval(level) == approx(expected, abs=1e-12)


@given(st.integers(0, 10**6), st.sampled_from([1, 1e-200, 1e249]))
def test_compare_equals_the_definition_at_any_scale(seed, scale):
    y, a, b, weight = sample(seed)
    difference, error = mean_and_error(wins(y, a) - wins(y, b), y, weight)
    result = compare(y, a, b, weight * scale)
    assert (result.difference, result.z) == approx((difference, difference / error))
    assert result.p_value == approx(2 * stats.norm.sf(abs(difference / error)))
    assert result.interval == approx(stats.norm.interval(0.95, difference, error))
    assert result.roc_auc_b == approx(curve(y, b, weight).roc_auc)


def test_the_interval_covers_the_truth_when_negatives_are_sampled_unevenly():
    rng, truth, covered = np.random.default_rng(1), stats.norm.cdf(1 / math.sqrt(2)), 0
    for _ in range(600):
        y = np.arange(2000) < 200
        score = rng.normal(size=len(y)) + y
        chance = np.where(y | (score > 1), 1, 0.1)
        low, high = curve(y, score, (rng.random(len(y)) < chance) / chance).roc_auc_interval()
        covered += low <= truth <= high
    assert covered / 600 == approx(0.95, abs=0.025)


@pytest.mark.parametrize("scale", [1e-200, 1e-161, 1e154, 1e250])
def test_squares_out_of_range_leave_the_interval_undefined(scale):
    y, score, _, weight = sample(0)
    assert np.isnan(curve(y, score, weight * scale).roc_auc_interval()).all()


@pytest.mark.parametrize("weight", [[1, 1, 1, 0], [1, 1, 1, 1e-6]])
def test_one_positive_gives_no_interval(weight):
    y, score = [0, 1, 0, 1], [0.1, 0.5, 0.9, 0.7]
    assert curve(y, score, weight).roc_auc == approx(0.5)
    assert np.isnan(curve(y, score, weight).roc_auc_interval()).all()
    assert math.isnan(compare(y, score, [0.1, 0.95, 0.9, 0.7], weight).p_value)


def test_a_coarse_sketch_widens_the_interval_by_its_bounds():
    y, _, score, _ = sample(0, n=400)
    exact = bins_from(y, score)
    coarse = replace(exact, high=exact.high + 0.5, is_exact=False)
    slack = np.subtract(coarse.roc_auc_bounds, exact.roc_auc)
    assert slack[1] > 0.01
    assert Curve(coarse).roc_auc_interval() == approx(Curve(exact).roc_auc_interval() + slack)


def test_models_that_rank_alike_do_not_differ():
    y, score, _, weight = sample(0)
    result = compare(y, score, np.exp(score), weight)
    assert (result.difference, result.z, result.p_value) == (0, 0, 1)


def test_a_gap_with_no_spread_gets_no_verdict():
    result = compare([1, 1, 0, 0], [4, 3, 2, 1], [0, 0, 0, 0])
    assert result.difference == 0.5
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["p_value"] is None


def test_compare_reads_rows_as_an_evaluator_does():
    y, a, b, _ = sample(0)
    words = (word for word in np.where(y, "fraud", "ok"))
    assert compare(words, a, b, positive="fraud") == compare(y, a, b)
    assert math.isnan(compare([], [], []).difference)
    with pytest.raises(ValueError, match="row 1: score_b nan"):
        compare([0, 1], [1, 2], [1, math.nan])
    with pytest.raises(ValueError, match="equal length"):
        compare([0, 1], [1, 2], [1])


def test_a_sample_of_the_rows_gives_about_the_test_of_all():
    y, a, b, weight = sample(0, n=40_000)
    whole = compare(y, a, b, weight)
    kept = np.arange(len(y)) < np.where(y, 8000, 4000)
    columns = (column[kept] for column in (y, a, b, weight))
    part = paired_test(*columns, 0.95, sampled=(0.2, 0.1), difference=whole.difference)
    assert part.z == approx(whole.z, rel=0.05)


@pytest.mark.parametrize("level", [0.5, 0.9, 0.95, 0.999])
def test_students_critical_value_is_scipys(level):
    degrees = np.arange(130)
    ours = [student_critical_value(int(count), level) for count in degrees]
    np.testing.assert_allclose(ours, stats.t.ppf((1 + level) / 2, degrees), rtol=1e-11)
