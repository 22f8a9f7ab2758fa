"""Each learner's kappas, curves and river metrics, against plain loops and river's own."""

import json
import math
import random

import numpy as np
import pytest
from pytest import approx
from river import base, datasets, evaluate, linear_model, metrics, tree, utils
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from streameval import online, render
from tests.report.noted import noted


class Echo(base.Classifier):
    def __init__(self, feature):
        self.feature = feature

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return {True: x[self.feature], False: 1 - x[self.feature]}


def sticky(count=300):
    rng, y = random.Random(0), False
    for row in range(count):
        y = y if rng.random() < 0.6 else rng.random() < 0.45
        a, b = (0.8 * rng.random() + 0.2 * y for _ in range(2))
        yield {"a": a, "b": b, "w": 1 + row % 3, "t": 3_600 * row}, y


def plainly(rows, name, threshold, delay, weights):
    """The figures by their definitions, with these weights on the rows."""
    y, score = np.array([y for _, y in rows]), np.array([x[name] for x, _ in rows])
    known = [y[: max(row + 1 - max(delay, 1), 0)] for row in range(len(y))]
    last = [bool(len(labels) and labels[-1]) for labels in known]
    majority = [2 * labels.sum() > len(labels) for labels in known]
    flagged = score >= threshold
    ours, of_last, of_majority = (
        np.average(y == guess, weights=weights) for guess in (flagged, last, majority)
    )
    recalls = [np.average(flagged == y, weights=weights * (y == side)) for side in (0, 1)]
    return {
        "roc_auc": roc_auc_score(y, score, sample_weight=weights),
        "accuracy": ours,
        "kappa": cohen_kappa_score(y, flagged, sample_weight=weights),
        "g_mean": math.sqrt(math.prod(recalls)),
        "kappa_t": (ours - of_last) / (1 - of_last),
        "kappa_m": (ours - of_majority) / (1 - of_majority),
    }


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("is_timed", [False, True])
@pytest.mark.parametrize("recent", ["window", "half_life"])
def test_each_models_figures_equal_a_plain_loops(delay, is_timed, recent):
    rows, thresholds, place = list(sticky()), {"a": 0.5, "b": 0.6}, np.arange(300)
    options = {"every": 120, recent: 80, "delay": delay}
    if is_timed:
        options = {"time": "t", "every": "5d", recent: "80h", "delay": f"{delay}h"}
    models = {name: Echo(name) for name in thresholds}
    report = online.evaluate(rows, models, weight="w", trace=100, threshold=thresholds, **options)
    frames = {table: report.to_frame(table) for table in ("models", "periods", "trace")}

    def newest(end):
        age = end - 1 - place
        return (age >= 0) * (age < 80 if recent == "window" else 0.5 ** (age / 80))

    for name, threshold in thresholds.items():
        cases = [
            (frames["models"].loc[name], "", 1),
            (frames["models"].loc[name], "window.", newest(300)),
            (frames["periods"].iloc[1], f"models.{name}.", place // 120 == 1),
            (frames["trace"].iloc[1], f"models.{name}.overall.", place < 200),
            (frames["trace"].iloc[1], f"models.{name}.window.", newest(200)),
        ]
        if name == "a":
            cases += [(frames["periods"].iloc[2], "", place >= 240), (report.metrics(), "", 1)]
            cases += [(frames["trace"].iloc[1], "window.", newest(200))]
        for found, prefix, counted in cases:
            expected = plainly(rows, name, threshold, delay, counted * (1 + place % 3))
            assert {key: found[prefix + key] for key in expected} == approx(expected), prefix
        assert report.models[name].kappa_t == frames["models"].loc[name, "kappa_t"]


@pytest.mark.parametrize("time", [None, "t"])
def test_kappas_follow_automatic_periods_when_the_baselines_rarely_err(time):
    rng = random.Random(0)
    rows = [
        ({"a": rng.random(), "w": row % 3, "t": 600 * row}, row % 50 > 0) for row in range(3_000)
    ]
    report = online.evaluate(rows, Echo("a"), weight="w", time=time)
    counted = [(x, y, row > 0 and rows[row - 1][1]) for row, (x, y) in enumerate(rows) if x["w"]]
    for period, figures in zip(report.periods, report.models["model"].periods, strict=True):
        inside, counted = counted[: period.rows], counted[period.rows :]
        ours = sum(x["w"] * ((x["a"] >= 0.5) != y) for x, y, _ in inside)
        theirs = sum(x["w"] * (last != y) for x, y, last in inside)
        assert figures.kappa_t == approx(1 - ours / theirs if theirs else math.nan, nan_ok=True)
    assert len(report.periods) > 12 and not counted


def test_a_kappa_with_no_mistake_to_avoid_is_undefined_with_its_reason():
    report = online.evaluate([({"a": 0.9}, False)] * 5 + [({"a": 0.1}, None)], Echo("a"))
    model = json.loads(json.dumps(report.to_dict(), allow_nan=False))["models"]["model"]
    assert model["kappa_t"] is model["g_mean"] is None and model["accuracy"] == 0
    assert "last label" in model["undefined"]["kappa_t"]
    assert "nan" not in render.html(report).split("Learners and baselines")[1].split("</table>")[0]


@pytest.mark.parametrize("delay", [None, 30])
@pytest.mark.parametrize("learner", [linear_model.LogisticRegression, tree.HoeffdingTreeClassifier])
def test_rivers_metrics_equal_those_of_its_own_loop(delay, learner):
    rows = list(datasets.Phishing().take(400))
    given = [
        metrics.Accuracy(),
        metrics.LogLoss(),
        metrics.F1(pos_val=False),
        metrics.GeometricMean(),
    ]
    given.append(utils.Rolling(metrics.MCC, window_size=50))
    ours = online.evaluate(rows, learner(), metrics=given, delay=delay).models["model"]
    theirs = [evaluate.progressive_val_score(rows, learner(), one, delay=delay) for one in given]
    assert list(ours.metrics.values()) == approx([metric.get() for metric in theirs])


def test_metrics_take_text_labels_weights_and_names():
    rows = [(x, "fraud" if y else "ok") for x, y in sticky()]
    given = {"<right>": metrics.Accuracy(), "AUC": online.ROCAUC(pos_val="fraud")}
    model = tree.HoeffdingTreeClassifier()
    report = online.evaluate(rows, model, metrics=given, positive="fraud", weight="w")
    found = report.to_frame("models").iloc[0]
    assert found["metrics.<right>"] == approx(found["accuracy"])
    assert found["metrics.AUC"] == approx(report.overall.roc_auc)
    assert "&lt;right&gt;" in render.html(report)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": 1}, r"online.evaluate\(\) got .* 'metric'; did you mean 'metrics'"),
        ({"metrics": [metrics.FBeta(1), metrics.FBeta(2)]}, "name them"),
        ({"metrics": metrics.MAE()}, "MAE does not work"),
        ({"metrics": [metrics.F1]}, "must each give a number"),
        ({"metrics": [metrics.ConfusionMatrix()]}, "must each give a number"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        online.evaluate(sticky(), Echo("a"), **options)


def test_every_learner_has_a_curve_and_the_p_value_is_about_the_runs():
    report = online.evaluate(sticky(), {name: Echo(name) for name in "ab"}, window=100)
    *_, line = (line for line in render.timeline(report).data if line.name == "b")
    assert line.y == approx([point.window.roc_auc for point in report.models["b"].trace])
    table = (
        render.html(report).split("Each challenger less the champion")[-1].split("</section>")[0]
    )
    assert "about these two runs" in table
    assert "two_runs" not in noted(online.evaluate(sticky(), Echo("a")))
