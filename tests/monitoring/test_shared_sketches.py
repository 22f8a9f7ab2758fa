"""A challenger shares the champion's sketch only for as long as their scores are the same."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se

DAY = 86_400


@pytest.mark.parametrize("differs_on", [None, 0, 2, 4])
def test_a_challenger_with_the_champions_scores_has_its_own_figures(differs_on):
    rng = np.random.default_rng(0)
    day, label, score = np.arange(500) // 100, rng.random(500) < 0.3, rng.random(500)
    other = np.where(day == differs_on, rng.random(500), score)
    monitor = se.Monitor(threshold={"a": 0.5, "b": 0.8}, every="1d", maturity="1d", drift=False)
    for rows in np.split(np.arange(500), 5):
        scores = {"a": score[rows], "b": other[rows]}
        monitor.add_predictions(scores, label=label[rows], time=day[rows] * DAY)
        report = monitor.report()
    challenger = report.models["b"]
    assert challenger.curve.roc_auc == pytest.approx(roc_auc_score(label, other))
    assert challenger.snapshot.confusion.tp == (label & (other >= 0.8)).sum()
    assert (challenger.curve is report.curve) == (differs_on is None)
    for at, period in enumerate(report.periods):
        expected = roc_auc_score(label[day == at], other[day == at])
        assert period.models["b"].roc_auc == pytest.approx(expected)
