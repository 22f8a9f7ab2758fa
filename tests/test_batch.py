"""`se.evaluate`, and what a notebook does with its report."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from tests.needs import need_module

OPTIONS = {"score": ["y_prob", "rival (v2)"], "segment": "shop", "every": "1d", "trace": 100}


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    truth = random.random(240) < 0.3
    columns = {
        "id": np.arange(240),
        "time": pd.date_range("2024-03-01", periods=240, freq="h", tz="Asia/Tokyo"),
        "y_true": truth,
        "y_prob": 1 / (1 + np.exp(-random.normal(2 * truth - 1))),
        "rival (v2)": random.normal(truth),
        "amount": random.integers(1, 90, 240),
        "shop": pd.Categorical(random.choice(["web", "<b>till</b>"], 240)),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def report(log):
    return se.evaluate(log, timezone="Asia/Tokyo", cost=se.Cost(fn="amount"), **OPTIONS)


def figures(report):
    return report.to_dict() | {"notes": None}


KINDS = {
    "pandas with an index": lambda log: log.set_index("time"),
    "pandas of objects": lambda log: log.astype(object).assign(odd=[1, "a", None] * 80),
    "Polars": pl.from_pandas,
    "lazy Polars": lambda log: pl.from_pandas(log).lazy(),
    "Arrow": pa.table,
    "an Arrow stream": lambda log: pa.table(log).to_reader(7),
    "a dict": lambda log: log.to_dict("list"),
    "several": lambda log: [log[:100], pl.from_pandas(log[100:])],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_same_report(log, report, kind):
    data = KINDS[kind](log)
    found = se.evaluate(data, timezone="Asia/Tokyo", cost=se.Cost(fn="amount"), **OPTIONS)
    assert figures(found) == figures(report)


def test_a_path_gives_the_report_of_the_command(log, tmp_path):
    log.to_csv(path := tmp_path / "log.csv")
    command = [sys.executable, "-m", "streameval", "evaluate", path, "--every", "1d", "--json"]
    found = se.evaluate(path, every="1d")
    assert figures(found) == json.loads(subprocess.check_output(command)) | {"notes": None}
    assert found.overall.roc_auc == pytest.approx(roc_auc_score(log.y_true, log.y_prob))
    assert "reading score 'y_prob', label 'y_true', time 'time'" in found.notes[-1]


def test_labels_in_a_second_table(log, report):
    scores = log[["id", "y_prob"]]
    by_id = se.evaluate(scores, labels=log[["id", "y_true"]][::-1])
    by_order = se.evaluate(scores, labels=log.y_true, join="order")
    assert by_id.overall.roc_auc == by_order.overall.roc_auc == report.overall.roc_auc


def test_a_column_of_predict_proba(log, report):
    pairs = list(np.column_stack([1 - log.y_prob, log.y_prob]))
    found = se.evaluate(log.assign(proba=pairs), score="proba.1")
    assert found.overall.roc_auc == report.overall.roc_auc


def test_doubts_are_warnings(log):
    with pytest.warns(UserWarning, match="model's own prediction.*with label="):
        se.evaluate(log.assign(y_true=log.y_prob > 0.5))


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (np.zeros(3), {}, TypeError, "must be a data frame or a path, not ndarray"),
        ({"p": [0.5]}, {"treshold": 1}, TypeError, "unexpected argument 'treshold'"),
        ({"p": [0.5]}, {"label": [1]}, TypeError, "label must be the name of a column"),
        ({"p": [0.5]}, {"join": "order"}, ValueError, "serves labels="),
        ({"p": [0.5], "kind": [1]}, {}, ValueError, "name it with label="),
        ({"p": [0.5, None], "y": [1, 0]}, {}, ValueError, "row 2, column 'p'.*skip_invalid=True"),
        (pd.DataFrame({"p": [], "y": []}), {}, ValueError, "nothing to evaluate"),
        (pd.DataFrame([[1, 1, 1]], columns=[*"ppy"]), {}, ValueError, "the same name"),
    ],
)
def test_bad_input_is_refused_in_the_words_of_python(data, options, error, message):
    with pytest.raises(error, match=message):
        se.evaluate(data, **options)


def test_tables_as_data_frames(log, report):
    periods = report.to_frame("periods")
    assert periods.start_time.tolist() == log.time[::24].tolist()
    assert str(periods.start_time.dt.tz) == "Asia/Tokyo"
    assert periods.roc_auc[0] == pytest.approx(roc_auc_score(log.y_true[:24], log.y_prob[:24]))
    assert report.to_frame("segments").n.to_dict() == log.shop.value_counts().to_dict()
    models = report.to_frame("models")
    assert models.roc_auc.to_dict() == {n: m.snapshot.roc_auc for n, m in report.models.items()}
    assert report.to_frame("trace").row.tolist() == [100, 200]
    assert report.to_frame("alarms").empty
    with pytest.raises(ValueError, match="is not one of periods"):
        report.to_frame("days")


def test_alarms_as_a_data_frame():
    random = np.random.default_rng(0)
    truth = random.random(30_000) < 0.2
    scores = random.normal(truth * np.where(np.arange(30_000) < 24_000, 3, 0))
    report = se.evaluate({"label": truth, "score": scores})
    assert report.to_frame("alarms").kind.tolist() == [alarm.kind for alarm in report.alarms]
    assert report.metrics()["active_alarms"] >= 1


def test_metrics_are_flat_and_defined(report):
    metrics = report.metrics()
    assert (metrics["roc_auc"], metrics["fn"]) == (
        report.overall.roc_auc,
        report.overall.confusion.fn,
    )
    assert metrics["models.rival _v2_.roc_auc"] == report.models["rival (v2)"].snapshot.roc_auc
    assert all(type(value) is float and np.isfinite(value) for value in metrics.values())
    assert "roc_auc" not in se.evaluate({"score": [0.5], "label": [1]}).metrics()


def test_mlflow_stores_the_metrics(report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mlflow = need_module("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    with mlflow.start_run() as run:
        mlflow.log_metrics(report.metrics())
    assert mlflow.get_run(run.info.run_id).data.metrics == report.metrics()


def test_a_notebook_shows_the_summary_with_names_as_text():
    name = "<script>a</script>"
    html = se.evaluate({name: [0.1, 0.4, 0.6, 0.9], "y": [0, 1, 0, 1]}, score=name)._repr_html_()
    assert "catches 50.0% of positives" in html
    assert "<td>0.750000</td>" in html
    assert "&lt;script&gt;" in html
    assert "<script" not in html
