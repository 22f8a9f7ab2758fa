"""A daily job through ordinary mistakes: wild times, rows that come again, and stale files."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import streameval as se
from streameval.store import guard
from tests.needs import need_module
from tests.service.rigs import DAY, START, assert_alike

ROWS = 200
YEAR_2135 = 5_206_896_000
OPTIONS = "--silence negative --every 1d --maturity 3d --retention 30d --threshold 1"


def write(name, *lines):
    Path(name).write_text("".join(line + "\n" for line in lines))


def day(number, wild=None, wild_label=None, **changes):
    """Write a day's predictions and chargebacks, and return the command that reads them."""
    random = np.random.default_rng(number)
    is_fraud, ids = random.random(ROWS) < 0.2, number * ROWS + np.arange(ROWS)
    times = START + ids * DAY // ROWS
    labels = {"id": ids[is_fraud], "label_time": times[is_fraud] + 60}
    rows = {"id": ids, "time": times, "score": random.normal(size=ROWS) + 3 * is_fraud}
    if wild:
        rows["time"][77] = wild
    if wild_label:
        labels["label_time"][7] = wild_label
    pa.csv.write_csv(pa.table(rows | changes), f"p{number}.csv")
    pa.csv.write_csv(pa.table(labels), f"l{number}.csv")
    return f"evaluate p{number}.csv --labels l{number}.csv --state s --json"


@pytest.fixture
def job(run):
    """The command line, with three days in the state `s`."""
    for number in range(3):
        assert run(day(number), OPTIONS).status == 0
    return run


def kinds(report):
    return [finding["kind"] for finding in report["health"]["findings"]]


@pytest.mark.parametrize(
    ("mistake", "place"),
    [
        ({"wild": YEAR_2135}, "p3.csv, line 79"),
        ({"wild": START + 365 * DAY}, "p3.csv, line 79"),
        ({"wild": START + 20 * DAY}, "p3.csv, line 79"),
        ({"wild": 5}, "p3.csv, line 79"),
        ({"wild_label": YEAR_2135}, "l3.csv, line 9"),
        ({"wild_label": START + 80 * DAY}, "l3.csv, line 9"),
    ],
)
def test_a_wild_time_is_refused_or_skipped_and_moves_no_clock(job, mistake, place):
    before = Path("s").read_bytes()
    done = job(day(3, **mistake))
    assert (done.status, place in done.err, Path("s").read_bytes() == before) == (2, True, True)
    report = job(day(3, **mistake), "--skip-invalid").report
    assert report["rows"]["invalid"] + report["rows"]["labels_invalid"] == 1
    assert report["newest_time"][:10] == report["label_clock"][:10] == "2025-01-09"
    assert [period["status"] for period in report["periods"]] == ["provisional"] * 4


@pytest.mark.parametrize("wild", [5, START + 365 * DAY, YEAR_2135])
def test_a_wild_time_in_the_first_run_leaves_no_state(run, wild):
    assert run(day(0, wild=wild), OPTIONS).status == 2
    assert {path.name for path in Path().iterdir()} == {"p0.csv", "l0.csv", ".s.lock"}


@pytest.mark.parametrize("wrong", [ROWS // 4, ROWS])
def test_many_rows_that_lie_decades_back_are_refused(job, wrong):
    times = START + 3 * DAY + np.arange(ROWS)
    times[:wrong] = 5
    command = day(3, time=times)
    done = job(command)
    assert (done.status, "p3.csv, line 2" in done.err) == (2, True)
    assert job(command, "--max-gap 30000d").report["rows"]["too_late"] == wrong


def test_the_history_of_an_earlier_year_can_be_added(run):
    run(day(400), "--silence negative")
    assert run(day(0)).report["overall"]["n"] == 2 * ROWS


@pytest.mark.parametrize("number", [33, 200])
def test_a_true_pause_gets_through(job, number):
    assert job(day(number)).report["overall"]["n"] == 4 * ROWS


def test_the_limits_on_times_can_be_lifted(job):
    assert job(day(3, wild=START + 20 * DAY), "--max-gap 30d").report["overall"]["n"] == 4 * ROWS
    assert "--max-ahead" in job("evaluate --state s --labels-until 2135-01-01").err
    assert job("evaluate --state s --labels-until 2135-01-01 --max-ahead 50000d").status == 0


@pytest.mark.parametrize("flags", ["", "--id id"])
def test_a_label_on_a_repeated_row_is_a_label(run, flags):
    write("monday.csv", "id,score,label", "a,0.9,1", "b,0.2,", "c,0.1,0")
    write("tuesday.csv", "id,score,label", "b,0.2,1", "c,0.1,0", "d,0.3,0")
    run("evaluate monday.csv --state s", flags)
    overall = run("evaluate tuesday.csv --state s --json").report["overall"]
    assert (overall["n"], overall["recall"]) == (4, 0.5)


@pytest.mark.parametrize(("header", "flags"), [("id", "--id="), ("unread", "")])
def test_a_state_that_was_begun_without_ids_goes_on_without_them(run, header, flags):
    write("monday.csv", f"{header},score,label", "a,0.9,1", "b,0.2,0")
    write("tuesday.csv", "id,score,label", "a,0.8,1", "b,0.3,0")
    run("evaluate monday.csv --state s", flags)
    assert run("evaluate tuesday.csv --state s --json").report["overall"]["n"] == 4


@pytest.mark.parametrize("flag", ["--id=", "--label-time="])
def test_a_column_that_is_left_out_stays_so_in_later_files_and_runs(run, flag):
    for number in (1, 2, 3):
        row = f"{number},2025-03-0{number},0.{number},1,2025-03-04"
        write(f"{number}.csv", "id,time,score,label,label_time", row)
    flags = "--state s --silence negative --maturity 1d --json"
    assert run("evaluate 1.csv 2.csv", flags, flag).report["overall"]["n"] == 2
    assert run("evaluate 3.csv", flags).report["overall"]["n"] == 3


@pytest.mark.parametrize("flag", ["--label=", "--label-time="])
def test_a_column_of_the_labels_that_is_left_out_stays_so(run, flag):
    write("p.csv", "id,score", "a,0.9", "b,0.2", "c,0.1")
    for id in "ab":
        write(f"{id}.csv", "id,label,label_time", f"{id},1,2025-03-04")
    run("evaluate p.csv --labels a.csv --silence negative --state s", flag)
    assert run("evaluate --labels b.csv --state s --json").report["overall"]["positives"] == 2


def test_asking_what_changed_since_reads_no_further_column(run):
    for name, date in (("monday.csv", "2025-03-03"), ("tuesday.csv", "2025-03-04")):
        write(name, "time,score,label,label_time", f"{date},0.9,1,{date}", f"{date},0.2,0,{date}")
    run("evaluate monday.csv --state s")
    assert (
        run("evaluate tuesday.csv --state s --since 2025-03-04 --json").report["overall"]["n"] == 4
    )


def test_labels_that_are_merged_into_a_delta_table_count(run):
    need_module("deltalake")
    from deltalake import DeltaTable, write_deltalake

    rows = {"id": ["a", "b", "c"], "score": [0.9, 0.2, 0.1], "label": [1, None, 0]}
    write_deltalake("log", pa.table(rows))
    run("evaluate log --state s")
    merge = DeltaTable("log").merge(pa.table({"id": ["b"], "label": [1]}), "s.id = t.id", "s", "t")
    merge.when_matched_update({"label": "s.label"}).execute()
    overall = run("evaluate log --state s --json").report["overall"]
    assert (overall["n"], overall["recall"]) == (3, 0.5)


def test_ids_that_start_again_are_refused_or_reported(job):
    command = day(3, id=np.arange(ROWS))
    refusal = job(command).err
    assert f"{ROWS} of {ROWS} rows have the id of an earlier row" in refusal
    assert refusal.endswith("--id ''\n")
    report = job(command, "--skip-invalid").report
    assert (report["rows"]["reused"], "rows_skipped" in kinds(report)) == (ROWS, True)


def test_a_corrected_export_replaces_the_bad_one(job):
    Path("clean").write_bytes(Path("s").read_bytes())
    right = job(day(3).replace("--state s", "--state clean")).report
    job(day(3, score=np.linspace(0, 1, ROWS)))
    assert "--replace" in job(day(3)).err
    job(day(3), "--replace")
    job(day(3, score=np.zeros(ROWS)), "--replace")
    report = job(day(3), "--replace").report  # a file that has been read before
    for part in ("overall", "periods", "now", "health"):
        assert_alike(report[part], right[part])


def test_rows_past_the_retention_are_said_not_to_be_replaced(job):
    assert "past the retention" not in job(day(33), "--replace").err
    done = job(day(0, score=np.zeros(ROWS)), "--replace")
    assert f"{ROWS} rows are past the retention, so --replace left them out" in done.err
    assert (done.report["overall"]["n"], done.report["rows"]["replaced"]) == (4 * ROWS, 0)


def test_corrected_labels_replace_the_bad_ones(run):
    write("p.csv", "id,score", "a,0.9", "b,0.2")
    write("bad.csv", "id,label", "a,1", "b,1")
    write("good.csv", "id,label", "b,0")
    run("evaluate p.csv --labels bad.csv --silence negative --state s")
    report = run("evaluate --labels good.csv --state s --replace --json").report
    assert report["overall"]["recall"] == 1


def test_replacing_needs_a_state_and_ids(run):
    write("a.csv", "score,label", "0.9,1", "0.1,0")
    assert "--replace needs --state" in run("evaluate a.csv --replace").err
    assert "needs ids" in run("evaluate a.csv --replace --state s").err


@pytest.mark.parametrize("files", ["a.csv b.csv", "b.csv a.csv", "a.csv b.jsonl"])
def test_files_that_overlap_are_refused_without_ids(run, files):
    write("a.csv", "id,score,label", "1,0.9,1", "2,0.2,0", "3,0.1,0")
    write("b.csv", "id,score,label", "3,0.1,0", "4,0.3,1")
    write("b.jsonl", '{"id": 3, "score": 0.1, "label": 0}', '{"id": 4, "score": 0.3, "label": 1}')
    refusal = run("evaluate", files).err
    assert "overlaps" in refusal and refusal.endswith("--id ''\n")
    assert run("evaluate --json --id id", files).report["overall"]["n"] == 4
    assert run("evaluate --json --id=", files).report["overall"]["n"] == 5


def test_a_copy_is_refused_but_ids_that_start_again_are_no_overlap(run):
    for name in ("a.csv", "copy.csv"):
        write(name, "score,label", "0.9,1", "0.2,0")
    assert "copy.csv has the same scores and times as a.csv" in run("evaluate a.csv copy.csv").err
    write("a.csv", "id,score,label", "1,0.9,1", "2,0.2,0")
    write("b.csv", "id,score,label", "1,0.8,1", "2,0.3,0")
    assert run("evaluate a.csv b.csv --json").report["overall"]["n"] == 4


def test_labels_that_go_on_without_predictions_fail_a_gate(job):
    gate = "--require overall.roc_auc>0.9"
    assert job(day(2), gate).status == 0  # a retry
    statuses = []
    for number in range(3, 7):
        write("late.csv", "id,label_time", f"{number},{START + number * DAY + DAY // 2}")
        statuses.append((done := job("evaluate --labels late.csv --state s", gate)).status)
    assert statuses == [0, 0, 1, 1]
    assert "Failed: No prediction has come for 3 days" in done.err
    assert job(day(7), gate).status == 0


def test_the_same_file_for_days_on_end_is_a_stall(job, monkeypatch):
    start = guard.now()
    for days, is_stalled in ((1, False), (3, True)):
        monkeypatch.setattr(guard, "now", lambda days=days: start + days * DAY * 10**6)
        assert ("predictions_stalled" in kinds(job(day(2)).report)) == is_stalled
    assert job(day(2), "--fail-on-alarm").status == 1
    assert job(day(2), "--require health.status!=failing").status == 0


@pytest.mark.parametrize(("days", "is_stalled"), [([3, 33, 34], True), ([3, 33, 63], False)])
def test_one_outage_hides_no_later_stall_but_a_second_is_a_habit(
    job, monkeypatch, days, is_stalled
):
    for number in days:
        job(day(number))
    later = guard.now() + 4 * DAY * 10**6
    monkeypatch.setattr(guard, "now", lambda: later)
    assert ("predictions_stalled" in kinds(job("evaluate --state s --json").report)) == is_stalled


@pytest.mark.parametrize(("gate", "status"), [("segments.app.n>0", 1), ("overall.rocauc>0", 2)])
def test_no_gate_discards_rows(run, gate, status):
    write("a.csv", "score,label,channel", "0.9,1,web", "0.1,0,web")
    assert run("evaluate a.csv --segment channel --state s --require", gate).status == status
    assert se.load("s").report().overall.n == 2


def test_a_reset_of_a_price_gives_no_prices_to_a_state_that_has_none(job):
    job("evaluate --state s")
    job("evaluate --state s --reset cost-fn")
    assert se.load("s").report().settings.cost is None


def test_least_changes_add_up_until_they_are_reset(job):
    def changes(flags):
        job("evaluate --state s", flags)
        return se.load("s").__getstate__()["settings"]["alarms"]["min_change"]

    usual = changes("")
    changes("--min-change cost=0.9")
    assert changes("--min-change ranking=0.07") == usual | {"cost": 0.9, "ranking": 0.07}
    assert changes("--reset min-change") == usual
    with pytest.warns(UserWarning, match=r"threshold was 1 and is now 0\.5"):
        assert se.evaluate(None, state="s", reset="threshold").settings.threshold == 0.5
    assert "is not one of" in job("evaluate --state s --reset every").err


def test_a_refused_run_tells_of_no_changed_setting(job):
    refused = job(day(3, wild=YEAR_2135), "--threshold 2")
    assert (refused.status, "is now 2" in refused.err) == (2, False)
    assert "--threshold was 1 and is now 2" in job(day(3), "--threshold 2").err


def test_days_can_be_reported_by_week_or_month(job):
    files = " ".join(f"p{number}.csv --labels l{number}.csv" for number in range(3))
    for every in ("7d", "1mo"):
        whole = job("evaluate --json", files, OPTIONS, "--every", every).report
        report = job("evaluate --state s --json --every", every).report
        assert_alike(report["periods"], whole["periods"])
    assert len(job("evaluate --state s --json").report["periods"]) == 3
    assert "whole periods" in job("evaluate --state s --every 36h").err


def test_a_saved_copy_has_the_rows_on_hold(job):
    job(day(3), "--save copy")
    monitor = se.load("copy")
    monitor.add_labels(np.arange(4 * ROWS))
    assert monitor.report().overall.positives == 4 * ROWS
