import json
import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from streameval.cli.demo import demo_stream
from streameval.cli.main import main
from streameval.simulate import transactions

SMALL = "--days 6 --per-day 500 --fraud-rate 0.05 --label-days 2 --scenario new-pattern"
STREAM = transactions(6, 500, fraud_rate=0.05, label_days=2, scenario="new-pattern")
READERS = {
    "csv": lambda path: pd.read_csv(path, engine="pyarrow"),
    "jsonl": lambda path: pd.DataFrame(map(json.loads, Path(path).read_text().splitlines())),
    "parquet": pd.read_parquet,
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as end:
            main(shlex.split(line))
        printed = capsys.readouterr()
        assert end.value.code == status, printed.err
        return printed

    return run


def known_labels(stream):
    last = pd.DataFrame(stream.labels).groupby("id").label.last()
    return last.reindex(stream.predictions["id"], fill_value=0)


@pytest.mark.parametrize("kind", READERS)
def test_the_files_hold_the_stream(run, kind):
    run(f"simulate out {SMALL} --format {kind} --truth --features")
    predictions = STREAM.predictions | STREAM.features | {"label": STREAM.truth}
    for name, expected in [("predictions", predictions), ("labels", STREAM.labels)]:
        found = READERS[kind](f"out/{name}.{kind}")
        assert list(found) == list(expected)
        for column, values in expected.items():
            read = found[column]
            read = pd.to_datetime(read).dt.tz_convert(None) if "time" in column else read
            np.testing.assert_array_equal(read, values)
    assert json.loads(Path("out/changes.json").read_text()) == [STREAM.changes[0].to_dict()]


@pytest.mark.parametrize("truth", [False, True])
def test_the_suggested_command_gives_the_right_answer(run, truth):
    advice = run(f"simulate 'my data' {SMALL}" + " --truth" * truth).err
    report = json.loads(run(advice.split("Try: streameval")[1] + " --json").out)
    labels = STREAM.truth if truth else known_labels(STREAM)
    expected = roc_auc_score(labels, STREAM.predictions["score"])
    assert report["overall"]["roc_auc"] == pytest.approx(expected, abs=1e-12)
    assert len(report["periods"]) == 6


def test_a_repair_and_withdrawn_labels_reach_the_files(run):
    summary = run(f"simulate out {SMALL} --repair-day 5 --withdrawn 0.3").err
    assert "new-pattern from 2025-01-09 00:00 UTC; as before from 2025-01-11 00:00 UTC" in summary
    stream = transactions(
        6, 500, fraud_rate=0.05, label_days=2, scenario="new-pattern", repair_day=5, withdrawn=0.3
    )
    changes = json.loads(Path("out/changes.json").read_text())
    assert changes == [change.to_dict() for change in stream.changes]
    np.testing.assert_array_equal(pd.read_csv("out/labels.csv").label, stream.labels["label"])


def test_pacing_changes_no_byte(run):
    run(f"simulate plain {SMALL}")
    run(f"simulate paced {SMALL} --speed 2e6")
    for path in Path("plain").iterdir():
        assert path.read_bytes() == Path("paced", path.name).read_bytes()


def test_a_feed_gives_each_prediction_before_its_labels(run):
    seen, labels = set(), 0
    for record in map(json.loads, run(f"simulate - {SMALL}").out.splitlines()):
        assert (record["id"] in seen) == ("score" not in record)
        seen.add(record["id"])
        labels += "score" not in record
    assert (len(seen), labels) == (len(STREAM), len(STREAM.labels["id"]))


def test_existing_files_are_kept_unless_asked(run):
    Path("labels.csv").write_text("mine")
    assert "labels.csv exists" in run(f"simulate . {SMALL}", 2).err
    assert Path("labels.csv").read_text() == "mine"
    run(f"simulate . {SMALL} --overwrite")
    assert Path("labels.csv").read_text().startswith("id,label,label_time\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--scenario decay", "choose one of"),
        ("--days 1 --speed -1", "speed must be"),
        ("--speed 1 --format parquet", "Parquet is written at once"),
    ],
)
def test_bad_options_write_nothing(run, options, message):
    assert message in run(f"simulate {options}", 2).err
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_the_demo_finds_the_change_and_says_that_it_is_simulated(run):
    printed, stream = run("demo --json"), demo_stream()
    report, change = json.loads(printed.out), stream.changes[0].time
    expected = roc_auc_score(known_labels(stream), stream.predictions["score"])
    assert report["overall"]["roc_auc"] == pytest.approx(expected, abs=1e-12)
    assert report["models"]["challenger"]["difference"]["total_cost"] < 0
    assert {period["status"] for period in report["periods"]} == {"mature", "provisional"}
    assert {("ranking", None), ("ranking", "app")} <= {
        (alarm["kind"], alarm["segment"]) for alarm in report["alarms"]
    }
    [incident] = report["incidents"]
    assert sorted(incident["alarms"]) == sorted(alarm["id"] for alarm in report["alarms"])
    assert abs(datetime.fromisoformat(incident["onset_time"]) - change) <= timedelta(days=2)
    delays = [datetime.fromisoformat(alarm["time"]) - change for alarm in report["alarms"]]
    assert timedelta(0) < min(delays) < timedelta(days=10)
    assert "simulated" in printed.err
    assert "The data is simulated" in Path("streameval-demo.html").read_text(encoding="utf-8")


def test_the_demo_tells_its_story_on_one_screen(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    printed, stream = run("demo"), demo_stream()
    assert len((printed.out + printed.err).splitlines()) <= 50
    words, week = " ".join(printed.out.split()), slice(-21_000, None)
    estimate = re.search(r"ROC-AUC (\S+), estimated", words)[1]
    truth = roc_auc_score(stream.truth[week], stream.predictions["score"][week])
    assert abs(float(estimate) - truth) < 0.03
    for told in (
        "Ranking got worse around 2",
        "more than usual",
        "in channel app",
        "Try the challenger",
    ):
        assert told in words


def test_the_demo_refuses_a_page_that_it_cannot_write(run):
    assert "there is no folder" in run("demo --html nowhere/page.html", 2).err
