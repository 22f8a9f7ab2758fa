"""online.benchmark: its cells, its tests across data sets, and its tables and charts."""

import os
import random
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from pytest import approx
from river import base, datasets, ensemble, linear_model, metrics, preprocessing, tree
from river.datasets import synth
from scipy import stats

from streameval import online, simulate
from streameval.report.ranks import Ranking

forks = pytest.mark.skipif(sys.platform != "linux", reason="lambdas reach only a forked process")


def noisy(seed, rows=120):
    rng = random.Random(seed)
    for _ in range(rows):
        y = rng.random() < 0.4
        yield {"a": rng.gauss(2 * y), "b": rng.gauss()}, y


class Broken(base.Classifier):
    def __init__(self, how):
        self.how = how

    def predict_proba_one(self, x):
        return {}

    def learn_one(self, x, y):
        if self.how == "exit":
            os._exit(3)
        if self.how == "quit":
            sys.exit()
        raise RuntimeError("no memory")


def learners():
    return {"logistic": linear_model.LogisticRegression(), "tree": tree.HoeffdingTreeClassifier()}


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=forks)])
def test_each_cell_equals_its_own_run(workers, capsys):
    streams = {"noisy": lambda seed: noisy(seed), "phishing": datasets.Phishing().take(100)}
    models, options = learners(), {"delay": 5, "window": 50, "metrics": [metrics.LogLoss()]}
    done = online.benchmark(
        streams, models, seeds=[3, 8], workers=workers, progress=True, **options
    )
    assert "100%" in capsys.readouterr().err and not models["logistic"].weights
    frame = done.to_frame().set_index(["dataset", "model", "seed"]).sort_index()
    assert len(frame) == 8 and (frame.loc["phishing", "logistic"]["n"] == 100).all()
    runs = [
        online.evaluate(noisy(seed), learners()["tree"], **options).models["model"]
        for seed in (3, 8)
    ]
    assert list(frame.loc["noisy", "tree"]["kappa_t"]) == [run.kappa_t for run in runs]
    losses = [run.metrics["LogLoss"] for run in runs]
    assert done.summary("LogLoss")["noisy", "tree"] == approx(
        (np.mean(losses), np.std(losses, ddof=1))
    )
    band, line = [trace for trace in done.learning_curves().data if trace.name == "tree"][:2]
    curves = np.array([[point.window.roc_auc for point in run.trace] for run in runs])
    assert line.y == approx(curves.mean(0))
    assert band.y[: len(line.y)] == approx(curves.mean(0) + curves.std(0, ddof=1))
    assert "not on the same rows" in done.to_markdown()


def test_a_seed_reaches_a_model_inside_a_pipeline_or_an_ensemble():
    def bagging(seed=None):
        return ensemble.BaggingClassifier(linear_model.LogisticRegression(), 2, seed=seed)

    def piped(seed=None):
        return preprocessing.StandardScaler() | bagging(seed)

    def stacked(seed=None):
        members = [bagging(seed), linear_model.LogisticRegression()]
        return ensemble.StackingClassifier(members, linear_model.LogisticRegression())

    for make in (bagging, piped, stacked):
        models = {"cloned": make(), "made": make}
        frame = online.benchmark({"rows": noisy(0)}, models, seeds=2, workers=1).to_frame()
        first, second, *made = frame["brier"]
        assert first != second and [first, second] == made


@pytest.mark.parametrize(
    ("how", "workers", "cause"),
    [("raise", 1, "RuntimeError: no memory"), pytest.param("exit", 2, "status 3", marks=forks)],
)
def test_a_cell_that_fails_ends_no_other(how, workers, cause):
    models = {"broken": Broken(how), **learners()}
    with pytest.warns(UserWarning, match=f"'broken' failed on 'noisy' with seed 0: .*{cause}"):
        done = online.benchmark({"noisy": noisy}, models, workers=workers)
    assert list(done.failures) == [("noisy", "broken", 0)]
    assert list(done.to_frame()["error"].isna()) == [False, True, True]
    assert set(done.ranking().ranks) == {"logistic", "tree"}
    assert "| noisy | n/a |" in done.to_markdown()


def test_finished_cells_are_used_again_unless_something_changed(tmp_path):
    def seconds(rate=1e-9, rows=120, **options):
        models = {"logistic": linear_model.LogisticRegression(l2=rate)}
        streams = {"../noisy": lambda seed: noisy(seed, rows)}
        done = online.benchmark(streams, models, folder=tmp_path, workers=1, **options)
        return list(done.to_frame()["seconds"])

    assert seconds() == seconds(seeds=2)[:1]
    assert seconds() != seconds(rate=2e-9)
    assert seconds() != seconds(rows=121)
    assert seconds(delay=lambda x, y: 1) != seconds(delay=lambda x, y: 2)
    before = seconds()
    for file in tmp_path.iterdir():
        file.write_text("{")
    assert seconds() != before


OWN_CODE = """
from river import base
LIMIT = 1
def helper(x): return [x["a"] > LIMIT for _ in "1"][0]
class Own(base.Classifier):
    @property
    def sure(self): return 0.9
    @staticmethod
    def unsure(): return 0.2
    def learn_one(self, x, y): super().learn_one(x, y)
    def predict_proba_one(self, x): return {True: self.sure if helper(x) else Own.unsure()}
def after(rows): return lambda x, y: rows
delay = after(5)
"""


@pytest.mark.parametrize("edit", [("= 1", "= 2"), (">", "<"), (".9", ".8"), (".2", ".3"), "57"])
def test_a_cell_is_run_again_when_the_users_own_code_changes(edit, tmp_path):
    def seconds(code):
        exec(code, names := {"__name__": "notebook"})
        options = {"delay": names["delay"], "folder": tmp_path, "workers": 1}
        done = online.benchmark({"noisy": noisy}, {"own": names["Own"]()}, **options)
        return done.summary("seconds")["noisy", "own"][0]

    assert seconds(OWN_CODE) == seconds(OWN_CODE) != seconds(OWN_CODE.replace(*edit))


def test_a_cell_is_run_again_when_rows_change_in_what_they_do_not_print(tmp_path):
    def seconds(days):
        stream = simulate.transactions(days=3, per_day=50, fraud_rate=0.2)
        rows = list(stream.payments())
        for x, _ in rows:
            x.delay *= days
        options = {"time": lambda x: x.time, "delay": lambda x, y: x.delay, "folder": tmp_path}
        return list(
            online.benchmark({"rows": rows}, learners(), workers=1, **options).to_frame().seconds
        )

    assert seconds(1) == seconds(1) != seconds(2)


def test_a_cell_with_something_unpicklable_runs_every_time(tmp_path):
    def cost(weight):
        endless = (weight for _ in iter(int, 1))
        options = {"weight": lambda x: next(endless), "folder": tmp_path, "workers": 1}
        done = online.benchmark({"noisy": noisy}, learners(), **options)
        return done.summary("total_cost")["noisy", "tree"][0]

    assert cost(2) == 2 * cost(1)


@forks
def test_a_process_that_quits_does_not_leave_an_earlier_result_standing(tmp_path):
    online.benchmark({"noisy": noisy}, {"model": learners()["tree"]}, folder=tmp_path, workers=1)
    with pytest.warns(UserWarning, match="ended with no result"):
        online.benchmark({"noisy": noisy}, {"model": Broken("quit")}, folder=tmp_path, workers=2)


def test_each_model_may_have_its_own_threshold():
    done = online.benchmark({"noisy": noisy}, learners(), threshold={"tree": 0}, workers=1)
    logistic, every_row = done.to_frame()["recall"]
    assert logistic < every_row == 1
    with pytest.raises(ValueError, match="names a model that is not in"):
        online.benchmark({"noisy": noisy}, learners(), threshold={"three": 0})


@pytest.mark.slow
def test_another_process_carries_on(tmp_path):
    program = """
from river import compose, datasets, linear_model, metrics
from streameval import Cost, online
model = compose.Select("https", "is_popular", "long_url") | linear_model.LogisticRegression()
options = {"cost": Cost(fn=5), "metrics": [metrics.F1(), online.ROCAUC()], "weight": lambda x: 2}
models = {"model": online.RetrainOnDrift(model)}
done = online.benchmark({"rows": datasets.Phishing()}, models, folder=".", workers=1, **options)
print(done.summary("seconds"))
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


@pytest.mark.parametrize("seed", range(5))
def test_the_tests_equal_scipys_and_groups_join_just_the_pairs_that_do_not_differ(seed):
    table = (np.random.default_rng(seed).normal(size=(14, 5)) + 0.6 * np.arange(5)).round(1)
    losses = dict(zip("abcde", table.T, strict=True))
    ranking = Ranking.of(losses, map(str, range(14)))
    ranks = np.mean([stats.rankdata(row) for row in table], 0)
    assert ranking.ranks == approx(dict(zip("abcde", ranks, strict=True)))
    assert ranking.p_value == approx(stats.friedmanchisquare(*table.T).pvalue)
    raw = {pair: stats.wilcoxon(*map(losses.get, pair)).pvalue for pair in ranking.pairs}
    ordered = sorted(raw.values())
    holm = {
        pair: min(1, max((10 - place) * low for place, low in enumerate(ordered) if low <= p))
        for pair, p in raw.items()
    }
    assert ranking.pairs == approx(holm)
    joined = {pair for group in ranking.groups for pair in combinations(group, 2)}
    assert joined == {pair for pair, p in holm.items() if p >= 0.05}


def test_equal_models_do_not_differ():
    ranking = Ranking.of(dict.fromkeys("abc", np.arange(9.0)), "123456789")
    assert (ranking.p_value, ranking.groups) == (1, [["a", "b", "c"]])


def test_names_stay_text_and_the_cheapest_ranks_first():
    name = "[a|b] *x_1* <i>$5 & 10%\n\\input{z}"
    models = {name: linear_model.LogisticRegression(), "tree": tree.HoeffdingTreeClassifier()}
    done = online.benchmark({name: noisy}, models, workers=1)
    assert done.ranking("mean_cost").ranks == done.ranking("accuracy").ranks
    escaped = r"\[a\|b\] \*x\_1\* \<i\>\$5 \& 10%\\n\\input{z}"
    assert done.to_markdown().splitlines()[0] == f"| Data set | {escaped} | tree |"
    assert (
        r"{[}a\textbar{}b] {*}x\_1{*} \textless{}i\textgreater{}\$5 \& 10\%"
        r"\textbackslash{}n\textbackslash{}input\{z\} & "
    ) in done.to_latex()
    least = min(mean for mean, _ in done.summary("total_cost").values())
    assert f"**{least:.0f}**" in done.to_markdown("total_cost", 0)
    assert "too few for any pair to differ" in done.to_latex()
    done = online.benchmark(
        {"[a|b] <i>$": noisy}, {"[a|b] <i>$": models[name], **learners()}, workers=1
    )
    for chart in (done.critical_difference(), done.learning_curves()):
        words = " ".join(annotation.text for annotation in chart.layout.annotations)
        assert "[a|b]" in words and "<i>" not in words and "$" not in words


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"online.benchmark\(\) got .* 'windw'"):
        online.benchmark({"noisy": noisy}, learners(), windw=5)
    with pytest.raises(TypeError, match="datasets must be a dict"):
        online.benchmark([noisy], learners())
    with pytest.raises(TypeError, match="has a class"):
        online.benchmark({"noisy": noisy}, {"tree": tree.HoeffdingTreeClassifier})
    with pytest.raises(ValueError, match="seeds"):
        online.benchmark({"noisy": noisy}, learners(), seeds=[])
    with pytest.warns(UserWarning, match="has no end"):
        done = online.benchmark({"SEA": synth.SEA(), "noisy": noisy}, learners(), workers=1)
    with pytest.raises(ValueError, match=r"'auc' is defined in no cell.*roc_auc"):
        done.summary("auc")
