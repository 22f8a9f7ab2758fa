"""online.evaluate and AdaptiveThreshold, against plain loops and river's own checks."""

import random
from datetime import timedelta

import pytest
from pytest import approx
from river import active, anomaly, base, checks, datasets, linear_model, naive_bayes, preprocessing

import streameval as se
from streameval import online, render, simulate
from tests.report.noted import noted


class Echo(base.Classifier):
    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return {True: x["p"], False: 1 - x["p"]}


class Distance(base.AnomalyDetector):
    def learn_one(self, x):
        pass

    def score_one(self, x):
        return 100 * x["p"]


def rows(seed, count=300):
    rng = random.Random(seed)
    for n in range(count):
        y = rng.random() < (0.7 if n < 60 else 0.2)
        p = (rng.randrange(12) + 6 * y) / 20
        yield {"p": p, "t": 3600 * n, "wait": 3600 * rng.randrange(9), "euros": 1 + n % 7}, y


def test_models_are_priced_on_the_same_rows():
    def models():
        logistic = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        return {"logistic": logistic, "bayes": naive_bayes.GaussianNB()}

    options = {"delay": 50, "cost": se.Cost(fp=1, fn=10), "every": None}
    (last,) = online.prequential(datasets.Phishing(), models(), **options)
    report = online.evaluate(datasets.Phishing(), models(), **options)
    for found in (last.values(), [it.snapshot for it in report.models.values()]):
        assert [(it.n, it.total_cost) for it in found] == [(1200, 622), (1200, 632)]
    assert noted(report)["unanswered"] == {"rows": 50, "by_model": {"bayes": 50}}
    assert report.trace[-1].overall.roc_auc == approx(last["logistic"].roc_auc)
    assert (report.to_frame("models")[["seconds", "memory_bytes"]] > 0).all(axis=None)
    assert "Baseline: last label" in render.html(report)


@pytest.mark.parametrize("seed", range(3))
def test_periods_and_baselines_equal_a_plain_loops(seed):
    data, cost = list(rows(seed)), se.Cost(fp=2, fn="amount")
    report = online.evaluate(
        data, Echo(), every="1d", time="t", delay="wait", amount="euros", cost=cost,
        timezone="Etc/GMT-3",
    )  # fmt: skip
    totals, days = {"majority class": 0, "last label": 0}, [0] * 13
    for n, (x, y) in enumerate(data):
        came = sorted((old["t"] + old["wait"], at, it) for at, (old, it) in enumerate(data[:n]))
        known = [label for due, _, label in came if due <= x["t"]]
        price = {True: 2 * (not y), False: x["euros"] * y}
        totals["majority class"] += price[2 * sum(known) > len(known)]
        totals["last label"] += price[bool(known) and known[-1]]
        days[(n + 3) // 24] += price[x["p"] >= 0.5]
    assert {name: it.total_cost for name, it in report.baselines.items()} == totals
    assert [period.snapshot.total_cost for period in report.periods] == days


def test_what_cannot_be_evaluated_is_refused():
    with pytest.raises(ValueError, match="needs time="):
        online.evaluate(rows(0), Echo(), every="7d")
    with pytest.raises(ValueError, match="'model' 300"):
        online.evaluate(rows(0), naive_bayes.GaussianNB(), delay=999)
    with pytest.raises(TypeError, match="active learner"):
        online.MinimumCost(active.EntropySampler(Echo()), se.Cost())


@pytest.mark.parametrize("rule", ["fpr=0.1", "recall=0.8", "alert-rate=0.1", "cheapest"])
@pytest.mark.parametrize("inner", [Echo, Distance])
def test_the_threshold_is_the_rules_point_on_the_window(rule, inner):
    cost, data = se.Cost(fp=2, fn="amount"), list(rows(1, 90))
    model = online.AdaptiveThreshold(inner(), rule, window=40, cost=cost, amount="euros")
    twin, flags = model.clone(), 0
    for n, (x, y) in enumerate(data, 1):
        flags += (flag := model.predict_one(x))
        assert flag == (model.score_one(x) >= model.threshold)
        model.learn_one(x, y)
        if n % 15 == 0:
            xs, ys = zip(*data[max(n - 40, 0) : n], strict=True)
            monitor = se.Monitor(at=rule, cost=cost, drift=False)
            scores, euros = [model.score_one(it) for it in xs], [it["euros"] for it in xs]
            monitor.add_predictions(scores, label=list(ys), amount=euros)
            assert model.threshold == monitor.report().overall.at[rule].threshold
    found = online.evaluate(data, twin, trace=None, every=None).overall
    assert found.confusion.tp + found.confusion.fp == flags
    assert found.roc_auc == next(online.prequential(data, Echo())).roc_auc


def test_it_passes_rivers_checks():
    (parameters,) = online.AdaptiveThreshold._unit_test_params()
    checks.check_estimator(online.AdaptiveThreshold(**parameters))


def test_a_detector_needs_no_labels_for_an_alert_rate():
    model = online.AdaptiveThreshold(Distance(), "alert-rate=0.1", window=50)
    for n in range(100):
        model.learn_one({"p": n})
    assert model.threshold == 9500
    with pytest.raises(ValueError, match="needs a label"):
        online.AdaptiveThreshold(anomaly.HalfSpaceTrees(), "fpr=0.1", window=5).learn_one({"p": 0})


def test_simulated_payments_have_their_own_delays_out_of_the_models_sight():
    stream = simulate.transactions(days=6, per_day=300, fraud_rate=0.05, label_days=2)
    payments = list(stream.payments())
    assert payments == list(stream)
    last = dict(
        zip(stream.labels["id"].tolist(), stream.labels["label_time"].tolist(), strict=True)
    )
    for n, (x, _) in enumerate(payments[:900]):
        expected = last[n] - x.time.replace(tzinfo=None) if n in last else timedelta(days=2)
        assert abs(x.delay - expected) <= timedelta(milliseconds=2)


def test_actions_need_not_be_classes():
    costs = {("fraud", "allow"): 100, ("fraud", "review"): 3, ("ok", "review"): 3}
    costs[("ok", "block")] = 20
    expected = {"allow": 20, "review": 3, "block": 16}
    assert se.expected_costs({"fraud": 0.2, "ok": 0.8}, costs) == approx(expected)
    with pytest.raises(ValueError, match=r"no price for .*'Fraud'"):
        se.expected_costs({"Fraud": 0.2, "ok": 0.8}, costs)


def test_health_blames_the_threshold_only_if_the_champion_uses_it():
    rng = random.Random(0)
    rows = [({"p": (n % 2 + 2 * rng.random()) / 10}, n % 2 == 1) for n in range(300)]
    (finding,) = online.evaluate(rows, Echo()).health.findings
    assert finding.kind == "threshold_outside_scores"
    assert online.evaluate(rows, online.MinimumCost(Echo(), se.Cost())).health.status == "ok"


def test_a_wrapped_detector_at_the_end_of_a_pipeline_is_ranked_by_its_scores():
    def held(detector):
        return online.AdaptiveThreshold(detector, "fpr=0.05", window=100)

    piped = preprocessing.StandardScaler() | held(anomaly.OneClassSVM())
    report = online.evaluate(datasets.Phishing().take(200), piped)
    assert len(report.curve.thresholds) > 100
