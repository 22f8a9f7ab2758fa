"""The command line, data frames, the service and every output, against the library."""

import csv
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from rich.console import Console

import streameval as se
from streameval.render import html
from streameval.render.advice import contest
from streameval.render.export import delimited
from streameval.render.terminal import print_report
from tests.cli.conftest import run  # noqa: F401
from tests.explain.test_explanations import SINCE, hide, log
from tests.service.rigs import START, Rig, assert_alike, live

EVIL = "=<b>{x}%s"
FLAGS = [
    *("--silence", "negative", "--cost-fp", "5", "--cost-fn", "amount", "--every", "7d"),
    *("--score", "score", "--score", "rival", "--threshold", "rival=0.7", "--at", "fpr=0.01"),
    *("--decision", "rival=blocked", "--model-version", "version", "--max-segments", "4"),
    *("--segment", "channel", "--segment", "merchant", "--segment", "amount:200"),
    *("--max-bins", "none", "--no-drift"),
]
KEYS = ("models", "dimensions", "versions", "periods", "explanation")


@pytest.fixture(scope="module")
def frame():
    frame = log(per_day=500)
    frame = hide(frame, frame["merchant"] == 17)
    rng = np.random.default_rng(0)
    return frame.drop(columns="reported").assign(
        label=frame["fraud"] * 1,
        merchant=frame["merchant"].map(lambda it: EVIL if it == 17 else f"m{it}"),
        rival=(frame["score"] + rng.normal(0, 0.3, len(frame))).where(frame["time"] > SINCE / 2),
        blocked=rng.choice(["block", "allow", None], len(frame), p=[0.01, 0.01, 0.98]),
        version=np.where(frame["time"] < SINCE, "v1", "@v2"),
        time=frame["time"] + START,
    ).drop(columns="fraud")  # fmt: skip


@pytest.fixture(scope="module")
def monitor(frame):
    monitor = se.Monitor(
        silence="negative", cost=se.Cost(fp=5, fn="amount"), every="7d", threshold={"rival": 0.7},
        at="fpr=0.01", max_segments=4, max_bins=None, drift=False,
    )  # fmt: skip
    monitor.add_predictions(
        {name: frame[name] for name in ("score", "rival")},
        decision={"rival": frame["blocked"].map({"block": 1, "allow": 0})},
        segment={n: frame[n.partition(":")[0]] for n in ("channel", "merchant", "amount:200")},
        model_version=frame["version"],
        **{name: frame[name] for name in ("id", "time", "label", "amount")},
    )
    return monitor


def assert_same(found, monitor):
    expected = monitor.report(since=START + SINCE).to_dict()
    assert expected["explanation"]["slices"][0]["where"] == {"merchant": EVIL}
    for key in KEYS:
        assert_alike(found[key], expected[key], key)


def assert_lists_the_mistakes(text, monitor):
    rows, expected = list(csv.DictReader(io.StringIO(text))), monitor.mistakes(START + SINCE)
    assert [row["id"] for row in rows] == expected["id"].to_pylist()
    assert f"'{EVIL}" in {row["merchant"] for row in rows}
    assert {row["model_version"] for row in rows} == {"'@v2"}


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_evaluate_and_merge(run, tmp_path, frame, monitor, name):  # noqa: F811
    records = ({k: v for k, v in it.items() if v == v} for it in frame.to_dict("records"))
    text = frame.to_csv(index=False) if "csv" in name else "\n".join(map(json.dumps, records))
    (tmp_path / name).write_text(text)
    since = "--since 2025-02-03 --json --mistakes"
    done = run("evaluate", name, *FLAGS, "--id id --save state --export p.csv", since, "m.csv")
    assert_same(done.report, monitor)
    assert_lists_the_mistakes((tmp_path / "m.csv").read_text(), monitor)
    *_, last = csv.DictReader(io.StringIO((tmp_path / "p.csv").read_text()))
    period = done.report["periods"][-1]
    assert (last["new_versions"], last["partial"]) == ("'@v2", "False")
    assert float(last["at.fpr=0.01.amount_recall"]) == period["at"]["fpr=0.01"]["amount_recall"]
    assert float(last["models.rival.roc_auc"]) == period["models"]["rival"]["roc_auc"]
    with (tmp_path / "p.csv").open() as file:
        counts = [
            (it["n"], it["models.rival.n"], it["models.rival.champion_on_same_rows.n"])
            for it in csv.DictReader(file)
        ]
    assert (counts[0][1:], counts[-1][1:]) == (("0", "0"), (counts[-1][0],) * 2)
    assert_same(run("merge state", since, "m.parquet").report, monitor)
    assert EVIL in pq.read_table(tmp_path / "m.parquet")["merchant"].to_pylist()


def test_a_data_frame(frame, monitor):
    report = se.evaluate(
        frame, score=["score", "rival"], id="id", decision={"rival": "blocked"},
        segment=["channel", "merchant", "amount:200"], model_version="version", since="2025-02-03",
        silence="negative", cost=se.Cost(fp=5, fn="amount"), every="7d", threshold={"rival": 0.7},
        at="fpr=0.01", max_segments=4, max_bins=None,
    )  # fmt: skip
    assert_same(report.to_dict(), monitor)
    segments = report.to_frame("segments")
    assert list(segments["dimension"].unique()) == ["channel", "merchant", "amount"]
    assert segments.groupby("dimension")["n"].sum().tolist() == [len(frame)] * 3
    assert report.metrics()["at.fpr_0.01.recall"] == report.overall.at["fpr=0.01"].confusion.recall


@pytest.mark.slow
def test_the_service_across_a_kill(tmp_path, frame, monitor):
    with live(tmp_path, *FLAGS, "--checkpoint-every", 5_000) as service:
        for start in range(0, len(frame), 4_000):
            service.post(
                "predictions",
                frame[start : start + 4_000].to_json(orient="records", double_precision=15),
            )
    with live(tmp_path, *FLAGS) as service:
        status, body = service.request("GET", "/v1/report?since=2025-02-03T01:00:00.000+01:00")
        assert_same(json.loads(body), monitor)
        status, body = service.request("GET", "/v1/mistakes?since=2025-02-03")
        assert_lists_the_mistakes(body.decode(), monitor)
        status, body = service.request("GET", "/v1/mistakes?since=soon")
        assert (status, "since 'soon'" in json.loads(body)["error"]) == (400, True)


def test_a_folder_keeps_its_dimensions_but_one_may_be_renamed(tmp_path):
    rig = Rig(tmp_path, segment=["shop"])
    rig.post("predictions", [{"score": 0.9, "label": 0, "time": START, "shop": "a"}])
    rig.monitor.close()
    with pytest.raises(ValueError, match=r"segment was \['shop'\] and is now \['town', 'shop'\]"):
        Rig(tmp_path, segment=["town", "shop"])
    rig = Rig(tmp_path, segment=["store"])
    rig.post("predictions", [{"score": 0.9, "label": 0, "time": START + 1, "store": "a"}])
    assert rig.report()["dimensions"]["store"]["segments"]["a"]["n"] == 2


def test_the_terminal_and_the_page_say_it_all_and_keep_values_as_text(monitor):
    report, console = monitor.report(since=START + SINCE), Console(file=io.StringIO(), width=200)
    print_report(report, console, details=True)
    page, printed = html(report), " ".join(console.file.getvalue().split())
    for words in (
        "What changed since 3 Feb 2025", "The costliest by merchant", "Segments by amount",
        "At as many alerts, rival", "At fpr=0.01, by period", "Versions, oldest first",
        "ROC-AUC by channel",
    ):  # fmt: skip
        assert words in printed
        assert words in page
    assert f"Clearly worse than usual: merchant {EVIL}" in printed
    assert "<b>{x}" not in page


def test_a_column_that_is_named_like_bands_is_itself(run, tmp_path):  # noqa: F811
    (tmp_path / "a.csv").write_text("score,label,mix:1\n0.1,0,a\n0.9,1,b\n")
    assert list(
        run("evaluate a.csv --segment mix:1 --json").report["dimensions"]["mix:1"]["segments"]
    ) == ["a", "b"]


def test_line_ends_within_a_value_stay_within_its_cell():
    ids, monitor = ["a\r=1+1", "b\nc", "d\r\ne", "f"], se.Monitor()
    monitor.add_predictions([0.9] * 4, id=ids, label=[0] * 4)
    text = delimited(monitor.mistakes()).decode()
    assert [row["id"] for row in csv.DictReader(io.StringIO(text, newline=""))] == ids
    assert text.count("\r") == 2


def test_with_nothing_to_compare_a_challenger_is_not_called_equal():
    monitor = se.Monitor(threshold=9)
    monitor.add_predictions({"a": [0.1, 0.9], "b": [0.9, 0.1], "c": [None] * 2}, label=[1, 0])
    report = monitor.report()
    assert "There are no alerts at which to compare b." in contest(report)
    assert report.to_dict()["models"]["c"]["difference"]["total_cost"] is None
