import pickle

import pytest
from pytest import approx
from river import datasets, dummy, evaluate, linear_model, metrics, naive_bayes, preprocessing

from streameval import Cost, online

PHISHING = list(datasets.Phishing().take(400))


def prior(*labels):
    model = dummy.PriorClassifier()
    for y in labels:
        model.learn_one({}, y)
    return model


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


@pytest.mark.parametrize("cost", [Cost(fp=500, fn=1), {("no", "yes"): 500, ("yes", "no"): 1}])
def test_it_says_no_at_ninety_percent_when_a_wrong_yes_is_dear(cost):
    model = online.MinimumCost(prior(*["yes"] * 9, "no"), cost, pos_val="yes")
    assert model.predict_proba_one({}) == {"yes": 0.9, "no": 0.1}
    for twin in (model, pickle.loads(pickle.dumps(model))):
        assert twin.predict_one({}) == "no"
    assert model.clone().predict_one({}) is None


def test_three_classes():
    costs = {(t, p): (t - p) ** 2 for t in range(3) for p in range(3)}
    assert online.MinimumCost(prior(0, 0, 2, 2, 2), costs).predict_one({}) == 1


def test_a_class_that_was_never_seen_can_still_be_the_cheapest():
    model = online.MinimumCost(prior(True), Cost(fp=5, fn="amount"), lambda x: x["cents"] / 100)
    assert [model.predict_one({"cents": cents}) for cents in (1000, -1000)] == [True, False]
    assert online.MinimumCost(prior(False), Cost(fp=-1)).predict_one({}) is True


def test_mean_cost_prices_its_decisions_even_beside_other_metrics():
    cost, plain, paid = Cost(fp=1, fn=9), logistic(), []
    for x, y in PHISHING:
        flagged = plain.predict_proba_one(x)[True] >= 0.1
        paid.append(9 * (y and not flagged) + (flagged and not y))
        plain.learn_one(x, y)
    for metric in (
        metrics.base.Metrics([online.MeanCost(cost, threshold=None)]),
        online.MeanCost(cost) + online.ROCAUC() + metrics.Accuracy(),
    ):
        evaluate.progressive_val_score(PHISHING, online.MinimumCost(logistic(), cost), metric)
        assert metric[0].get() == approx(sum(paid) / len(paid))
    (last,) = online.prequential(PHISHING, online.MinimumCost(logistic(), cost), cost=cost)
    assert last.total_cost == sum(paid)


def test_weights_reach_only_a_classifier_that_takes_them():
    weighted = online.MinimumCost(linear_model.LogisticRegression(), Cost())
    weighted.learn_one({"a": 1}, True, w=0)
    assert weighted.classifier.weights["a"] == 0
    unweighted = online.MinimumCost(naive_bayes.GaussianNB(), Cost())
    unweighted.learn_one({"a": 1}, True, w=3)
    assert unweighted.classifier.class_counts[True] == 1


def test_bad_input_is_refused():
    cost = Cost(fn="amount")
    with pytest.raises(ValueError, match="amount="):
        online.MinimumCost(prior(), cost)
    with pytest.raises(ValueError, match="'euros' is not among the features"):
        online.MinimumCost(prior(), cost, "euros").predict_one({"amount": 1})
    with pytest.raises(ValueError, match="none is the positive"):
        online.MinimumCost(prior("ok", "fraud"), Cost()).predict_one({})
    with pytest.raises(TypeError, match="classifier"):
        online.MinimumCost(linear_model.LinearRegression(), Cost())


@pytest.mark.parametrize("inner", [linear_model.LogisticRegression(), naive_bayes.GaussianNB()])
def test_it_is_the_only_wrapper_that_may_have_more_than_two_classes(inner):
    wrappers = [
        online.MinimumCost(inner, Cost()),
        online.AdaptiveThreshold(inner, "fpr=0.1", window=50),
        online.RetrainOnDrift(inner),
    ]
    assert [wrapper._multiclass for wrapper in wrappers] == [inner._multiclass, False, False]
    assert all(wrapper._supervised and wrapper._wrapped_model is inner for wrapper in wrappers)
