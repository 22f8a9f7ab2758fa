import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from streameval.sketch.keys import score_keys
from streameval.sketch.sums import ONE, exact_sums
from tests import naive


@given(st.lists(naive.scores), st.integers(1, 63))
def test_keys_keep_order_and_each_level_drops_one_bit(scores, level):
    keys = score_keys(np.sort(np.array(scores, float)), level)
    assert keys.tolist() == sorted(keys.tolist())
    assert (keys >> 1).tolist() == score_keys(np.sort(np.array(scores, float)), level + 1).tolist()


def test_scores_near_1_get_the_resolution_of_scores_near_0():
    gaps = 2.0 ** -np.arange(2, 50)
    assert len(set(score_keys(1 - gaps, 50))) == len(set(score_keys(gaps, 50))) == len(gaps)


@given(st.lists(naive.scores, min_size=1), st.integers(2, 10))
def test_the_level_is_the_finest_that_fits(scores, max_bins):
    ev = se.Evaluator(max_bins=max_bins)
    ev.update_many(np.arange(len(scores)) % 2, scores)
    counts = (len(set(score_keys(np.array(scores), level))) for level in range(65))
    assert len(ev.curve().thresholds) - 1 == next(count for count in counts if count <= max_bins)
    assert ev.is_exact == (len(set(scores)) <= max_bins)
    assert set(ev.curve().thresholds[1:]) <= set(scores)


def test_order_batching_and_merging_end_in_the_same_sketch():
    rng = np.random.default_rng(0)
    y = rng.random(400_000) < 0.01
    score = rng.normal(size=len(y)) + 2 * y
    whole = se.Evaluator(max_bins=1000)
    whole.update_many(y, score)
    parts = [se.Evaluator(max_bins=1000) for _ in range(3)]
    for rows, ev in zip(np.array_split(np.argsort(score), 50), itertools.cycle(parts)):
        ev.update_many(y[rows], score[rows])
    parts[1].merge(parts[2])
    parts[0].merge(parts[1])
    assert parts[0].snapshot() == whole.snapshot()
    assert parts[0].curve().thresholds.tolist() == whole.curve().thresholds.tolist()


@pytest.mark.parametrize("shape", [np.exp, np.sinh, lambda z: 1 - np.exp(-z - 20), np.round])
def test_bounds_are_narrow_and_counts_stay_exact(shape):
    rng = np.random.default_rng(1)
    y = rng.random(100_000) < 0.02
    score = shape(rng.normal(size=len(y)) + 2 * y)
    ev = se.Evaluator(max_bins=4096)
    ev.update_many(y, score)
    for (low, high), truth, width in [
        (ev.roc_auc_bounds, roc_auc_score(y, score), 2e-3),
        (ev.average_precision_bounds, average_precision_score(y, score), 2e-2),
    ]:
        assert low - 1e-12 <= truth <= high + 1e-12 < low + width
    assert ev.confusion.fp == np.sum(~y & (score >= 0.5))


def test_a_bin_of_positives_alone_still_leaves_doubt_about_ap():
    spread, tied = [0.1, 0.1001, 0.1002], [0.1, 0.1002, 0.1002]
    for scores in (spread, tied):
        ev = se.Evaluator(max_bins=2)
        ev.update_many([0, 1, 1, 1], [0.9, *scores])
        low, high = ev.average_precision_bounds
        assert low <= average_precision_score([0, 1, 1, 1], [0.9, *scores]) <= high
        assert ev.roc_auc_bounds == (0, 0)


@pytest.mark.parametrize("read", [False, True])
def test_removal_does_not_undo_coarsening(kernel, read):
    ev = se.Evaluator(max_bins=2)
    for y, score in [(0, 0.1), (1, 0.1001), (0, 0.9)]:
        ev.update(y, score)
        if read:
            _ = ev.roc_auc
    ev.revert(0, 0.9)
    assert not ev.is_exact
    assert ev.roc_auc_bounds == (0, 1)


@given(st.lists(st.tuples(st.floats(-1e270, 1e270), st.integers(0, 2))))
def test_exact_sums(items):
    values, group = np.array([v for v, _ in items]), np.array([g for _, g in items], np.intp)
    expected = [sum(Fraction(v) for v, g in items if g == wanted) for wanted in range(3)]
    assert [Fraction(total, ONE) for total in exact_sums(values, group, 3)] == expected
