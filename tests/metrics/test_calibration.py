import json
import math

import numpy as np
import pytest
from hypothesis import given
from pytest import approx
from sklearn import metrics

from streameval import Evaluator
from tests.metrics.rows import ROWS, SCALES, curve, curve_of


@given(ROWS, SCALES)
def test_figures_equal_scikit_learns_and_the_table_a_plain_count(rows, scale):
    y, score, weight, _ = (np.array(column, float) for column in zip(*rows, strict=True))
    ours = curve_of(rows, scale).calibration(edges=[0.5, 0.25])
    assert ours.brier == approx(metrics.brier_score_loss(y, score, sample_weight=weight))
    assert ours.log_loss == approx(metrics.log_loss(y, score, sample_weight=weight))
    assert ours.clipped == np.sum(abs(y - score) == 1)
    assert sum(band.n for band in ours.table) == len(rows)
    for band in ours.table:
        inside = (score >= band.low) & ((score < band.high) | (band.high == 1))
        assert (band.n, band.positives) == (inside.sum(), y[inside].sum())
        assert band.mean_score == approx(np.average(score[inside], weights=weight[inside]))
        assert band.prevalence == approx(np.average(y[inside], weights=weight[inside]))


def test_the_default_bands_spread_out_a_rare_event_model():
    rng = np.random.default_rng(0)
    p = 1 / (1 + np.exp(-rng.normal(-7, 2, 200_000)))
    ours = curve(rng.random(len(p)) < p, p).calibration()
    assert max(band.n for band in ours.table) < len(p) / 2
    filled = [band for band in ours.table if band.positives >= 100]
    assert len(filled) >= 4
    assert [band.prevalence for band in filled] == approx([b.mean_score for b in filled], rel=0.3)


@pytest.mark.parametrize(
    ("score", "reason"),
    [([], "no rows"), ([-0.1, 0.5], "from -0.1 to 0.5"), ([0.5, 40], "not probabilities")],
)
def test_other_scores_are_undefined_with_the_reason(score, reason):
    ours = curve([0, 1][: len(score)], score).calibration()
    assert math.isnan(ours.brier)
    assert math.isnan(ours.log_loss)
    assert reason in ours.undefined
    assert reason in str(ours)
    assert json.loads(json.dumps(ours.to_dict(), allow_nan=False))["table"] == []


def test_a_count_of_bands_is_told_to_list_the_edges():
    with pytest.raises(TypeError, match="edges must list the scores"):
        Evaluator().curve().calibration(10)
