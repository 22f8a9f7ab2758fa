import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn import metrics

from streameval import Cost
from streameval.metrics.numeric import running_sum
from tests.metrics.rows import ROWS, SCALES, all_points, curve, curve_of

ARRAYS = (
    *("thresholds", "tp", "fp", "tpr", "fpr", "precision", "recall"),
    *("flag_rate", "lift", "amount_recall"),
)


def columns(rows):
    return [np.array(column, float) for column in zip(*rows, strict=True)]


@given(ROWS, SCALES)
def test_points_equal_scikit_learns(rows, scale):
    y, score, weight, amount = columns(rows)
    ours = curve_of(rows, scale)
    fpr, tpr, thresholds = metrics.roc_curve(
        y, score, sample_weight=weight, drop_intermediate=False
    )
    precision, _, _ = metrics.precision_recall_curve(y, score, sample_weight=weight)
    assert ours.thresholds.tolist() == thresholds.tolist()
    assert (ours.fpr, ours.tpr) == (approx(fpr), approx(tpr))
    assert ours.precision == approx([math.nan, *precision[-2::-1]], nan_ok=True)
    assert ours.flag_rate == approx([np.average(score >= t, weights=weight) for t in thresholds])
    assert ours.lift[1:] == approx(precision[-2::-1] / np.average(y, weights=weight))
    money = y * weight * amount
    if money.sum() > 1e-9:
        caught = [money[score >= t].sum() / money.sum() for t in thresholds]
        assert ours.amount_recall == approx(caught)


@given(ROWS, SCALES, st.floats(0.01, 1))
def test_partial_auc_equals_scikit_learns_and_adds_up(rows, scale, cut):
    y, score, weight, _ = columns(rows)
    ours = curve_of(rows, scale)
    expected = metrics.roc_auc_score(y, score, sample_weight=weight, max_fpr=cut)
    assert ours.partial_auc(cut, standardized=True) == approx(expected)
    assert ours.partial_auc(cut) + ours.partial_auc(1, min_fpr=cut) == approx(ours.roc_auc)


@pytest.mark.filterwarnings("ignore:ks_2samp")
@given(ROWS)
def test_ks_equals_scipys(rows):
    y, score, _, _ = columns(rows)
    assert curve(y, score).ks == approx(stats.ks_2samp(score[y == 1], score[y == 0]).statistic)


@given(ROWS, SCALES)
def test_interpolated_pr_auc_is_the_limit_of_small_steps(rows, scale):
    points = np.array(all_points(rows), float)[:, 1:3]
    along = (np.arange(4000)[:, None, None] + 0.5) / 4000
    tp, fp = np.moveaxis(points[:-1] + along * np.diff(points, axis=0), -1, 0)
    area = np.average((tp / (tp + fp)).mean(axis=0), weights=np.diff(points[:, 0]))
    assert curve_of(rows, scale).interpolated_pr_auc == approx(area, abs=1e-5)


def test_no_precision_is_invented_for_the_first_point():
    ours = curve([1, 0, 0, 1], [0.9, 0.9, 0.9, 0.2])
    assert ours.precision == approx([math.nan, 1 / 3, 1 / 2], nan_ok=True)
    assert curve([1, 0, 0, 0, 0], [0.3] * 5).interpolated_pr_auc == approx(0.2)


@pytest.mark.parametrize("y", [[], [0, 0], [1, 1]])
def test_with_a_class_missing_figures_are_nan_and_nothing_raises(y):
    ours = curve(y, [0.2, 0.7][: len(y)])
    figures = [ours.roc_auc, ours.gini, ours.ks, ours.consistency(0.5), ours.partial_auc(0.1)]
    assert np.isnan([*figures, *ours.roc_auc_interval(), ours.hull().roc_auc]).all()
    assert ours.interpolated_pr_auc == approx(1 if any(y) else math.nan, nan_ok=True)
    assert {len(getattr(ours, name)) for name in ARRAYS} == {len(ours.costs()), len(y) + 1}
    assert ours.best_youden().threshold == ours.balance_point().threshold == math.inf
    best = ours.best_f1(), ours.cheapest(), ours.at_fpr(0), ours.at_recall(1), ours.at_precision(1)
    assert {point.threshold for point in best} == {0.2 if any(y) else math.inf}


def test_a_curve_cannot_be_changed():
    original = curve([0, 1], [0.1, 0.9])
    assert original.tp.tolist() == [0, 1, 1]
    for ours in (original, pickle.loads(pickle.dumps(original))):
        assert not any(getattr(ours, name).flags.writeable for name in ARRAYS)
        with pytest.raises(AttributeError):
            ours.tp = None


def test_costs_need_amounts_only_if_the_prices_do():
    ours = curve([0, 1], [0.1, 0.9])
    assert ours.costs(Cost(fp=2, fn=7)).tolist() == [7, 0, 2]
    for method in (ours.costs, ours.cheapest):
        with pytest.raises(ValueError, match="needs an amount"):
            method(Cost(fn="amount"))


def test_running_sums_do_not_drift():
    sums = running_sum(np.full(1_000_000, 0.1))
    assert sums[::100_000].tolist() == [float(Fraction(0.1) * n * 100_000) for n in range(11)]
