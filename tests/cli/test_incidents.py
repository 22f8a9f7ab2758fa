"""Pinning the reference and accepting an incident, on a model that gets worse on its 21st day."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import streameval as se
from tests.receiver import receiver
from tests.service.rigs import DAY, START

PER_DAY = 500
JANUARY = "2025-01-08T00:00:00+00:00", "2025-01-20T00:00:00+00:00"


def days(first, end):
    random = np.random.default_rng(first)
    time = START + np.arange(first * PER_DAY, end * PER_DAY) * DAY // PER_DAY
    label = random.random(len(time)) < 0.2
    score = random.normal(size=len(time)) + np.where(time < START + 20 * DAY, 2.5, 1.2) * label
    return pa.table({"time": time, "score": score, "label": label})


@pytest.fixture
def run(run):
    for name, span in {"good": (0, 20), "bad": (20, 30), "later": (30, 40)}.items():
        pa.csv.write_csv(days(*span), f"{name}.csv")
    return run


def pinned(report):
    return report["reference"]["start_time"], report["reference"]["end_time"]


@pytest.mark.parametrize(
    "flags",
    [
        "evaluate --reference 2025-01-08/2025-01-20",
        f"evaluate --reference {START + 2 * DAY}/{START + 14 * DAY}",
        "evaluate --reference 2025/01/08/2025-01-20",
        "evaluate --config options.toml",
        "backtest --policies policies.toml --reference 2025-01-08/2025-01-20",
    ],
)
def test_the_reference_is_pinned(run, flags):
    Path("options.toml").write_text('reference = "2025-01-08/2025-01-20"')
    Path("policies.toml").write_text("[today]\nblock = 0.5")
    report = run(flags, "good.csv bad.csv --json").report
    assert pinned(report) == JANUARY
    assert report["reference"]["roc_auc"] == pytest.approx(0.961, abs=0.01)


def test_the_reference_is_written_like_the_rows_and_in_their_zone():
    times = pa.compute.strftime(days(0, 20)["time"].cast(pa.timestamp("s")), "%d/%m/%Y %H:%M")
    rows = days(0, 20).set_column(0, "time", times)
    for span in ("08/01/2025/10/01/2025", ("08/01/2025", "2025-01-10")):
        report = se.evaluate(rows, time_format="day-first", timezone="Asia/Tokyo", reference=span)
        assert report.reference.start_time.isoformat() == "2025-01-08T00:00:00+09:00"
        assert report.reference.end_time.isoformat() == "2025-01-10T00:00:00+09:00"


@pytest.mark.parametrize("span", ["2025-01-08", "2025-01-20/2025-01-08", "a/b", "/"])
def test_what_is_no_span_is_refused(run, span):
    done = run("evaluate good.csv --reference", span)
    assert (done.status, "--reference" in done.err) == (2, True)


def test_a_daily_job_keeps_its_reference_until_it_is_cleared(run):
    usual = pinned(run("evaluate good.csv bad.csv --json").report)
    run("evaluate good.csv --state s")
    run("evaluate --state s --reference 2025-01-08/2025-01-20")
    assert pinned(run("evaluate bad.csv --state s --json").report) == JANUARY != usual
    assert pinned(run("evaluate --state s --json --reference=").report) == usual


def test_an_accepted_incident_ends_and_a_retry_passes(run):
    with receiver() as there:
        job = f"--state s --json --notify {there.url} --min-change scores=inf"
        (incident,) = run("evaluate good.csv bad.csv", job).report["incidents"]
        for _ in range(2):
            report = run("evaluate later.csv --fail-on-alarm --accept", incident["id"], job).report
            assert [each["status"] for each in report["incidents"]] == ["accepted"]
            assert report["overall"]["n"] == 40 * PER_DAY
    assert report["reference"]["roc_auc"] == pytest.approx(0.802, abs=0.02)
    assert [(message["type"], message["title"]) for message in there.messages] == [
        ("failure", "s: incident: Ranking got worse"),
        ("info", "s: incident accepted: Ranking got worse"),
    ]


def test_accepting_needs_no_state():
    (incident,) = se.evaluate(days(0, 30)).incidents
    report = se.evaluate(days(0, 30), accept=incident.id)
    assert (incident.status, report.incidents[0].status) == ("open", "accepted")
    with pytest.raises(ValueError, match=f"names no incident .open: {incident.id}"):
        se.evaluate(days(0, 30), accept=[incident.id, "none"])


def test_an_unknown_id_is_an_error_that_keeps_the_rows(run):
    done = run("evaluate good.csv bad.csv --state s --accept none")
    assert (done.status, "--accept 'none' names no incident" in done.err) == (2, True)
    assert se.load("s").report().overall.n == 30 * PER_DAY


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ("now.roc_auc.value>0.9", 1),
        ("now.roc_auc.interval.0>0.7", 0),
        ("now.is_estimate=false", 0),
        ("reference.roc_auc>0.9", 0),
        ("incidents.-1.status!=open", 1),
        ("health.could_miss<0.05", 1),
    ],
)
def test_gates_can_name_the_verdict(run, gate, status):
    assert run("evaluate good.csv bad.csv --json --require", gate).status == status


def test_merged_states_have_the_alarms_of_one_run(run):
    whole = run("evaluate good.csv bad.csv --json").report
    for name in ("good", "bad"):
        run(f"evaluate {name}.csv --json --save {name}")
    merged = run("merge bad good --json").report
    assert [alarm["id"] for alarm in merged["alarms"]] == [alarm["id"] for alarm in whole["alarms"]]
    assert run("merge bad good --json --fail-on-alarm").status == 1
