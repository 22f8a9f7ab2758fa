"""RetrainOnDrift: when it replaces its model, and with what."""

import math
import random

import pytest
from river import active, anomaly, base, checks, datasets, drift, evaluate, linear_model, tree

import streameval as se
from streameval import online


class Echo(base.Classifier):
    """Scores by the feature "old" if it began with the stream, and otherwise by "new"."""

    def __init__(self):
        self.seen = []

    def learn_one(self, x, y, w=1):
        self.seen.append((x["row"], w))

    def predict_proba_one(self, x):
        score = x["new" if self.seen and self.seen[0][0] else "old"]
        return {True: score, False: 1 - score}


def scored(rows, old, new, prevalence=0.5):
    """Rows with two scores, whose signal is a function of the row's number."""
    rng = random.Random(0)
    for row in range(rows):
        y = rng.random() < prevalence
        scores = (1 / (1 + math.exp(-rng.gauss(y * signal(row)))) for signal in (old, new))
        yield dict(zip(("old", "new"), scores, strict=True), row=row), y


def trained(model, rows, **arguments):
    for x, y in rows:
        model.learn_one(x, y, **arguments)
    return model


def flipped(labels=(False, True)):
    rng = random.Random(0)
    for row in range(2_000):
        x = rng.gauss()
        yield {"x": x}, labels[(x > 0) == (row < 1_000)]


@pytest.mark.parametrize(
    ("prevalence", "onset", "within"), [(0.5, 1_000, 60), (0.01, 9_000, 2_000)]
)
def test_the_new_model_has_learned_each_row_since_the_onset_once(prevalence, onset, within):
    rows = scored(onset + 2 * within, lambda row: 3 * (row < onset), lambda _: 3, prevalence)
    model = trained(online.RetrainOnDrift(Echo()), rows, w=2)
    [replaced] = model.retrained_at
    first = model.classifier.seen[0][0]
    assert onset < replaced < onset + within and abs(first - onset) < within / 2
    assert model.classifier.seen == [(row, 2) for row in range(first, onset + 2 * within)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(lambda _: 2, lambda _: 4, id="steady"),
        pytest.param(lambda row: row / 1_000, lambda _: 4, id="warming up"),
        pytest.param(lambda row: 3 if row < 2_000 else 1, lambda _: 0, id="no better challenger"),
    ],
)
def test_the_model_stays(old, new):
    first = Echo()
    model = trained(online.RetrainOnDrift(first), scored(5_000, old, new))
    assert model.retrained_at == [] and model.classifier is first


def test_a_detector_lends_its_settings():
    def replaced(**settings):
        model = online.RetrainOnDrift(Echo(), se.DriftDetector(**settings)).clone()
        rows = scored(1_500, lambda row: 3 * (row < 1_000), lambda _: 3)
        return trained(model, rows).retrained_at

    assert replaced(false_alarm_every=1e4) < replaced(false_alarm_every=1e15) != []
    assert replaced(min_change={"ranking": math.inf}) == []


def test_text_labels_and_late_ones():
    model = online.RetrainOnDrift(tree.HoeffdingTreeClassifier(), pos_val="fraud")
    report = online.evaluate(flipped(("ok", "fraud")), model, positive="fraud", delay=50, every=500)
    assert 1_000 < model.retrained_at[0] < 1_050
    assert report.periods[-1].snapshot.roc_auc > 0.95 and model.predict_one({"x": -2}) == "fraud"
    with pytest.raises(ValueError, match="name the positive class"):
        trained(online.RetrainOnDrift(tree.HoeffdingTreeClassifier()), flipped(("ok", "fraud")))


class FromTheMean(base.AnomalyDetector):
    def __init__(self):
        self.total = self.count = 0

    def learn_one(self, x):
        self.total, self.count = self.total + x["x"], self.count + 1

    def score_one(self, x):
        return abs(x["x"] - self.total / max(self.count, 1))


class FarOut(anomaly.ThresholdFilter):
    def learn_one(self, x):
        self.anomaly_detector.learn_one(x)


@pytest.mark.parametrize("wrap", [lambda inner: inner, lambda inner: FarOut(inner, 3)])
def test_an_anomaly_detector_is_ranked_by_its_scores_and_retrained(wrap):
    rng, rows = random.Random(0), []
    for row in range(3_000):
        y = rng.random() < 0.1
        rows.append(({"x": rng.gauss(6 * (y != (row >= 2_000)))}, y))
    plain = online.evaluate(rows, wrap(FromTheMean()), every=500).periods
    ours = online.evaluate(rows, online.RetrainOnDrift(wrap(FromTheMean())), every=500).periods
    assert ours[:4] == plain[:4]
    assert plain[-1].snapshot.roc_auc < 0.1 and ours[-1].snapshot.roc_auc > 0.95
    model = online.RetrainOnDrift(wrap(FromTheMean()))
    assert evaluate.progressive_val_score(rows, model, online.ROCAUC()).get() > 0.9
    assert model.predict_one({"x": 0}) is True


def test_it_passes_rivers_checks():
    (parameters,) = online.RetrainOnDrift._unit_test_params()
    checks.check_estimator(online.RetrainOnDrift(**parameters))


def test_what_it_cannot_work_with_is_refused():
    with pytest.raises(TypeError, match="DriftRetrainingClassifier"):
        online.RetrainOnDrift(Echo(), drift.ADWIN())
    with pytest.raises(TypeError, match="not LinearRegression"):
        online.RetrainOnDrift(linear_model.LinearRegression())
    with pytest.raises(TypeError, match="active learner"):
        online.RetrainOnDrift(active.EntropySampler(Echo()))
    with pytest.raises(ValueError, match="needs a label"):
        online.RetrainOnDrift(Echo()).learn_one({}, None)


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_a_missing_label_is_not_learned_as_a_negative(missing):
    with pytest.raises(ValueError, match="needs a label"):
        online.RetrainOnDrift(tree.HoeffdingTreeClassifier()).learn_one({"x": 1}, missing)


def test_an_adaptive_threshold_on_a_detector_goes_outside_and_keeps_the_scores():
    def held(model):
        return online.AdaptiveThreshold(model, "fpr=0.1", window=100)

    with pytest.raises(TypeError, match="inside AdaptiveThreshold"):
        online.RetrainOnDrift(held(anomaly.OneClassSVM()))
    wrapped = online.RetrainOnDrift(anomaly.OneClassSVM())
    models = {"plain": held(anomaly.OneClassSVM()), "wrapped": held(wrapped)}
    plain, retrained = online.evaluate(datasets.Phishing().take(200), models).models.values()
    assert retrained.snapshot.roc_auc == plain.snapshot.roc_auc
