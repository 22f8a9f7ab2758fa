"""The studies run, and on a little data reach the conclusions that the docs draw."""

from itertools import islice

import numpy as np
from pytest import approx

import streameval as se
from simulations.studies import cost_strategies, imbalance, retraining


def test_the_imbalance_study_measures_what_theory_predicts(monkeypatch):
    monkeypatch.setattr(imbalance, "ROWS", 400_000)
    measured = imbalance.measure(1.0, 100, np.random.default_rng(0))
    assert measured == approx(imbalance.theory(1.0, 100), abs=0.02)


def test_ignoring_cost_loses_more_than_training_on_it():
    rows = list(islice(cost_strategies.payments(0), 3000))
    learner, cost = cost_strategies.LEARNERS["Logistic"], se.Cost(fp=5, fn="amount")
    figures = cost_strategies.run(rows, learner, cost, seed=0)
    assert len(figures) == 7
    assert figures["Cost-weighted training"][0] < figures["Ignore cost"][0]


def test_retraining_follows_each_flip_and_is_sooner_than_adwin():
    rows, learner = list(retraining.balanced(0, "flips")), retraining.LEARNERS["Logistic"]
    ours, theirs = (
        retraining.replacements(retraining.wrapped(learner)[name], rows)
        for name in ("RetrainOnDrift", "ADWIN")
    )
    onsets = retraining.onsets(0)[1:-1]
    assert all(onset < row for onset, row in zip(onsets, ours, strict=True))
    assert sum(ours) < sum(theirs[:3])
