"""The metrics inside the real river, with scikit-learn as the judge."""

import copy
import datetime as dt
import math
import pickle

import numpy as np
import pytest
from pytest import approx
from river import (
    anomaly,
    bandit,
    datasets,
    ensemble,
    evaluate,
    forest,
    linear_model,
    metrics,
    model_selection,
    naive_bayes,
    optim,
    preprocessing,
    tree,
    utils,
)
from sklearn.metrics import average_precision_score, roc_auc_score

from streameval import Cost, online

PHISHING = list(datasets.Phishing().take(400))
COST = Cost(fp=1, fn=7)


def mean_cost(y, score):
    y, flagged = np.array(y, bool), np.array(score) >= 0.5
    return np.mean(7 * (y & ~flagged) + (~y & flagged))


KINDS = pytest.mark.parametrize(
    ("kind", "arguments", "judge"),
    [
        (online.ROCAUC, {}, roc_auc_score),
        (online.AveragePrecision, {}, average_precision_score),
        (online.MeanCost, {"cost": COST}, mean_cost),
    ],
)


class Recorder(metrics.RollingROCAUC):
    """Keeps the labels and scores that river hands to a metric."""

    def __init__(self, pos_val=True):
        self.pos_val, self.y, self.score = pos_val, [], []

    def update(self, y_true, y_pred, w=1.0):
        self.y.append(y_true == self.pos_val)
        self.score.append(y_pred.get(self.pos_val, 0) if isinstance(y_pred, dict) else y_pred)


def logistic(rate=0.05):
    return preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(rate))


def detector():
    return anomaly.HalfSpaceTrees(n_trees=3, height=4, window_size=30, seed=1)


def tied_rows(n=300):
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.3
    return y.tolist(), (rng.random(n) * 0.7 + 0.3 * y).round(1).tolist(), rng.random(n).tolist()


@KINDS
@pytest.mark.parametrize("delay", [None, 25])
@pytest.mark.parametrize(
    "model",
    [
        logistic(),
        tree.HoeffdingTreeClassifier(),
        detector(),
        anomaly.QuantileFilter(detector(), 0.8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_progressive_validation(kind, arguments, judge, delay, model):
    both = kind(**arguments) + kind(**arguments, window_size=100) + Recorder()
    whole, window, seen = evaluate.progressive_val_score(PHISHING, model.clone(), both, delay=delay)
    assert whole.get() == approx(judge(seen.y, seen.score), abs=1e-12)
    assert window.get() == approx(judge(seen.y[-100:], seen.score[-100:]), abs=1e-12)


@KINDS
def test_text_labels(kind, arguments, judge):
    rows = [(x, "phish" if y else "safe") for x, y in PHISHING]
    both = Recorder("phish") + kind(**arguments, pos_val="phish")
    seen, ours = evaluate.progressive_val_score(rows, naive_bayes.GaussianNB(), both)
    assert ours.get() == approx(judge(seen.y, seen.score), abs=1e-12)
    with pytest.raises(ValueError, match="pos_val="):
        kind(**arguments).update("phish", 0.5)
    with pytest.raises(ValueError, match="none is the positive"):
        kind(**arguments, pos_val="phish").update("phish", {True: 0.9, False: 0.1})


def test_one_class_against_several():
    metric = online.ROCAUC(pos_val=["a", "b"], neg_val=["c", "d"])
    metric.update("a", {"a": 0.3, "b": 0.3, "c": 0.4})
    metric.update("c", {"a": 0.5, "d": 0.5})
    metric.update("d", {"c": 0.5, "d": 0.5})
    assert metric.get() == 1


@KINDS
def test_adding_on_either_side(kind, arguments, judge):
    alone = evaluate.progressive_val_score(PHISHING, logistic(), kind(**arguments))
    for place, several in (
        (0, kind(**arguments) + metrics.Accuracy()),
        (1, metrics.Accuracy() + kind(**arguments)),
        (2, metrics.Accuracy() + metrics.F1() + kind(**arguments)),
        (0, kind(**arguments) + (metrics.Accuracy() + metrics.F1())),
    ):
        values = evaluate.progressive_val_score(PHISHING, logistic(), several.clone()).get()
        assert values[place] == alone.get()
        assert len(values) == len(several) > 1
    with pytest.raises(ValueError, match="not compatible"):
        kind(**arguments) + metrics.MAE()


@KINDS
def test_rolling(kind, arguments, judge):
    y, score, _ = tied_rows()
    by_rows = utils.Rolling(kind, window_size=50, **arguments)
    by_time = utils.TimeRolling(kind, period=dt.timedelta(days=50), **arguments)
    for i in range(len(y)):
        by_rows.update(y_true=y[i], y_pred={True: score[i]})
        by_time.update(y[i], score[i], t=dt.datetime(2020, 1, 1) + dt.timedelta(days=i))
    assert by_rows.get() == by_time.get() == approx(judge(y[-50:], score[-50:]), abs=1e-12)


def test_weights_by_name_and_by_position():
    y, score, weight = tied_rows()
    metric = online.ROCAUC()
    for row in zip(y, score, weight, strict=True):
        metric.update(*row)
    metric.update(y_true=True, y_pred=0.0, w=9)
    metric.revert(y_true=True, y_pred=0.0, w=9)
    assert metric.works_with_weights
    assert metric.get() == approx(roc_auc_score(y, score, sample_weight=weight), abs=1e-12)


@KINDS
def test_clones_start_afresh_and_copies_carry_on(kind, arguments, judge):
    y, score, _ = tied_rows()
    metric = kind(**arguments, window_size=80, pos_val=1)
    for row in zip(y[:250], score[:250], strict=True):
        metric.update(*row)
    clone = metric.clone()
    assert (clone.window_size, math.isnan(clone.get()), bool(clone)) == (80, True, True)
    for twin in (pickle.loads(pickle.dumps(metric)), copy.deepcopy(metric), metric):
        for row in zip(y[250:], score[250:], strict=True):
            twin.update(*row)
        assert twin.get() == approx(judge(y[-80:], score[-80:]), abs=1e-12)


@KINDS
def test_no_prediction_is_no_row_and_a_bad_one_is_refused(kind, arguments, judge):
    metric = kind(**arguments)
    for nothing in ({}, None):
        metric.update(True, nothing)
        metric.revert(True, nothing)
    for bad in (math.nan, {True: math.inf}, [0.2, 0.8]):
        with pytest.raises((ValueError, TypeError), match="number"):
            metric.update(True, bad)
    assert repr(metric) == f"{kind.__name__}: undefined"


@KINDS
def test_successive_halving_finds_the_model_that_learns(kind, arguments, judge):
    models = [logistic(-0.05), logistic(0), logistic(0.05)]
    selector = model_selection.SuccessiveHalvingClassifier(models, kind(**arguments), budget=900)
    for x, y in PHISHING:
        selector.learn_one(x, y)
    assert selector.best_model is models[2]


def trained(model):
    for x, y in PHISHING:
        model.learn_one(x, y)
    return model


def by_bandit(models, metric):
    policy = bandit.EpsilonGreedy(epsilon=0.1, burn_in=100, seed=1)
    return model_selection.BanditClassifier(models, metric, policy)


@pytest.mark.parametrize(
    ("selector", "metric"),
    [
        (by_bandit, online.ROCAUC()),
        (model_selection.HoeffdingRaceClassifier, online.MeanCost(COST)),
    ],
)
def test_a_selector_picks_the_better_model(selector, metric):
    models = [logistic(-0.05), logistic(0.05)]
    assert trained(selector(models, metric)).best_model is models[1]


@pytest.mark.parametrize(
    "maximiser",
    [
        lambda metric: by_bandit([logistic(-0.05), logistic(0.05)], metric),
        lambda metric: forest.ARFClassifier(n_models=2, metric=metric),
        lambda metric: ensemble.SRPClassifier(n_models=2, metric=metric),
    ],
)
def test_mean_cost_refuses_to_be_maximised(maximiser):
    with pytest.raises(ValueError, match="favour the dearest model"):
        trained(maximiser(online.MeanCost(COST, threshold=None)))


@KINDS
def test_any_figure_beats_an_undefined_one(kind, arguments, judge):
    good, bad, empty = (kind(**arguments) for _ in range(3))
    for y in (True, False):
        good.update(y, y)
        bad.update(y, not y)
    assert good > bad > empty
    assert not (empty > bad or bad > good or empty.is_better_than(empty))


def test_mean_cost_prices_a_classifier_without_probabilities():
    def voters():
        return ensemble.VotingClassifier([logistic(), logistic(0.2), logistic(0.01)])

    both = online.MeanCost(COST, threshold=None) + metrics.ConfusionMatrix()
    ours, cells = evaluate.progressive_val_score(PHISHING, voters(), both)
    assert ours.get() == approx((7 * cells[True][False] + cells[False][True]) / cells.n_samples)
    with pytest.raises(ValueError, match="is a score"):
        ours.update(True, 0.7)


def test_mean_cost_takes_scores_and_decisions():
    metric = online.MeanCost(COST, threshold=40)
    for y_pred in (40, 39.9, True, np.False_):
        metric.update(True, y_pred)
    assert metric.get() == 14 / 4
    inverted = online.MeanCost(COST, pos_val=False)
    inverted.update(False, False)
    assert inverted.get() == 0


def test_mean_cost_refuses_a_predicted_label_that_it_cannot_place():
    metric = online.MeanCost(COST)
    with pytest.raises(ValueError, match="pos_val="):
        metric.update(True, "fraud")


def test_what_river_cannot_supply_is_refused():
    with pytest.raises(ValueError, match="prequential"):
        online.MeanCost(Cost(fn="amount"))
    with pytest.raises(ValueError, match="prequential"):
        online.ROCAUC(window_size="1h")
    assert not online.ROCAUC().works_with(linear_model.LinearRegression())


@pytest.mark.parametrize("positive, negative", [(2, 1), (0, 1), (-1, 1)])
def test_a_numbered_class_is_never_mistaken_for_a_score(positive, negative):
    cost = Cost(fp=1, fn=10)
    with pytest.raises(ValueError, match="threshold=None for labels"):
        online.MeanCost(cost, pos_val=positive).update(negative, negative)
    labels = online.MeanCost(cost, pos_val=positive, threshold=None)
    scores = online.MeanCost(cost, pos_val=positive)
    for y in (positive, negative):
        labels.update(y, y)
        scores.update(y, 1.0)
    assert (labels.get(), scores.get()) == (0, 0.5)


@pytest.mark.parametrize("pos_val", [True, False])
def test_right_boolean_predictions_are_perfect_whichever_class_is_positive(pos_val):
    metric = online.ROCAUC(pos_val=pos_val) + online.AveragePrecision(pos_val=pos_val)
    metric = metric + online.MeanCost(Cost(), pos_val=pos_val)
    for y in (True, False):
        metric.update(y, y)
    assert metric.get() == [1, 1, 0]


def test_a_window_inside_rolling_is_told_to_choose():
    with pytest.raises(ValueError, match=r"either window_size or utils\.Rolling"):
        online.ROCAUC(window_size=5).revert(True, 0.5)
