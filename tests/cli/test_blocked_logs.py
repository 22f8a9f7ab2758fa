"""Logs of a model that blocks, as CSV files: in one run, in a daily job, and merged."""

from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from streameval import simulate

OPTIONS = "--silence negative --maturity 5d --cost-fn amount --cost-fp 5 --id id --every 5d"
HELD_OUT = "--decision action --holdout holdout"
CUTS = pd.to_datetime(["2025-01-01", "2025-01-21", "2025-03-01"])


@cache
def log(holdout_from):
    """The predictions, with their truth, and the labels. A fifth of the later blocks go through."""
    stream = simulate.transactions(40, 600, fraud_rate=0.05, label_days=5, block=0.5, holdout=0.2)
    rows, labels = pd.DataFrame(stream.predictions), pd.DataFrame(stream.labels)
    undone = (rows["holdout"] == 1) & (rows["time"] < holdout_from)
    rows = rows.assign(truth=stream.truth, holdout=rows["holdout"].where(~undone, 0))
    return rows, labels[~labels["id"].isin(rows["id"][undone])]


def files(part=None, holdout_from=CUTS[0], **columns):
    """Write the whole log or one part of it, and return the command that reads it."""
    rows, labels = log(holdout_from)
    span = CUTS[[0, 2] if part is None else [part, part + 1]]
    rows.assign(**columns)[rows["time"].between(*span)].to_csv(f"rows{part}.csv", index=False)
    labels[labels["label_time"].between(*span)].to_csv(f"labels{part}.csv", index=False)
    return f"evaluate rows{part}.csv --labels labels{part}.csv {OPTIONS}"


def told(result):
    assert result.status == 0, result.err
    return " ".join(result.out.split())


@pytest.mark.parametrize(("yes", "no"), [("True", "FALSE"), ("yes", ""), ("1.0", "0.0")])
def test_words_and_truths_are_read_however_they_are_written(run, yes, no):
    plain = run(files(), HELD_OUT, "--json").report
    rows = log(CUTS[0])[0]
    action = rows["action"].map({"allow": "Approved", "block": " DECLINE"})
    odd = files(action=action, holdout=rows["holdout"].map({1: yes, 0: no}))
    assert run(odd, HELD_OUT, "--json").report["overall"] == plain["overall"]
    assert plain["overall"]["is_estimate"]


def test_an_empty_hold_out_column_stands_for_nothing(run):
    report = run(files(holdout_from=CUTS[2], holdout=""), HELD_OUT, "--json").report
    assert report["overall"]["recall"] is None
    assert report["hidden"]["rows"] == (log(CUTS[2])[0]["action"] == "block").sum()


@pytest.mark.parametrize("columns", ["", "--decision action", HELD_OUT])
def test_every_table_can_be_shown(run, columns):
    command = files(holdout_from=CUTS[0 if "holdout" in columns else 2])
    more = "--at fpr=0.01 --top-k 5 --segment channel --score score --score challenger"
    words = told(run(command, columns, more, "--details --html page.html --since 2025-02-01"))
    assert "At fpr=0.01, by period" not in words
    page = Path("page.html").read_text("utf-8")
    assert ("ROC-AUC of the rows let through" in page) == bool(columns)
    assert "see exactly what" not in page
    assert ("Operating points" in words) == ("holdout" in columns)
    assert ("Caught (TP) n/a" in words) != ("holdout" in columns)
    assert ("leave out the champion's blocks" in words) or not columns


def test_an_export_and_a_gate_have_the_passed_rows(run):
    command = files(holdout_from=CUTS[2]) + " --on-flag block"
    report = run(command, "--json --export periods.csv --mistakes mistakes.csv").report
    periods, rows = pd.read_csv("periods.csv"), log(CUTS[2])[0]
    assert periods["recall"].isna().all()
    assert periods["blocked"].sum() == (rows["action"] == "block").sum()
    assert periods["passed.total_cost"].sum() == approx(report["hidden"]["passed"]["total_cost"])
    assert pd.read_csv("mistakes.csv")["score"].max() < 0.5
    assert run(command, "--require hidden.passed.roc_auc>0.8").status == 0
    failed = run(command, "--require overall.recall>0")
    assert (failed.status, "blocked rows have no labels" in failed.err) == (1, True)


def test_a_daily_job_can_begin_a_hold_out(run):
    first = run(files(0, CUTS[1]), "--decision action --state s --json").report
    assert [finding["kind"] for finding in first["health"]["findings"]] == ["outcomes_hidden"]
    command = files(1, CUTS[1]) + " --holdout holdout --state s"
    report = run(command, "--json").report
    assert "outcomes_hidden" not in {finding["kind"] for finding in report["health"]["findings"]}
    assert report["overall"]["recall"] is None
    since, rows = report["hidden"]["since_holdout"], log(CUTS[1])[0]
    span = [pd.Timestamp(since[edge]).tz_localize(None) for edge in ("start_time", "end_time")]
    assert CUTS[1] <= span[0] < CUTS[1] + pd.Timedelta(days=6)
    positives = rows[rows["time"].between(*span) & (rows["truth"] == 1)]
    low, high = since["recall_interval"]
    assert low < (positives["score"] >= 0.5).mean() < high
    assert "of positives over mature rows since" in told(run(command))


def test_a_daily_job_is_not_told_again_to_say_what_it_has_said(run):
    first = run(files(0, CUTS[2]), "--state s --json").report
    assert "--on-flag block" in first["health"]["findings"][0]["message"]
    report = run(files(1, CUTS[2]), "--on-flag block --state s --json").report
    assert "outcomes_hidden" not in {finding["kind"] for finding in report["health"]["findings"]}
    assert "misses" in report["drift_status"]
    assert "earlier rows seem to have been blocked" in report["notes"][0]
    assert {period["recall"] for period in report["periods"]} == {None}


def test_parts_with_a_hold_out_merge_into_the_whole(run):
    rows = log(CUTS[0])[0]
    rows = rows.assign(label=rows["truth"].where((rows["action"] == "allow") | rows["holdout"]))
    for name, part in {"whole": rows, "a": rows[::2], "b": rows[1::2]}.items():
        Path("part.csv").write_text(part.drop(columns=["id", "truth"]).to_csv(index=False))
        assert run(f"evaluate part.csv {HELD_OUT} --save {name}").status == 0
    whole, merged = (run(f"merge {names} --json").report for names in ("whole", "a b"))
    assert merged["hidden"]["rows"] == whole["hidden"]["rows"]
    assert merged["overall"]["recall_interval"] == approx(whole["overall"]["recall_interval"])
