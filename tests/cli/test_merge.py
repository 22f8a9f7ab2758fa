from pathlib import Path

import pytest

import streameval as se

ROWS = ["a,0,0.1,0", "b,10,0.4,1", "c,90000,0.4,0", "d,90010,0.9,1"]


def save(run, name, rows, flags=""):
    Path("part.csv").write_text("\n".join(["id,time,score,label", *rows]))
    return run(f"evaluate part.csv --every 1d --json --save {name}", flags).report


def test_parts_merge_into_the_whole(run):
    whole = save(run, "whole", ROWS)
    save(run, "a", ROWS[::2])
    save(run, "b", ROWS[1::2])
    merged = run("merge a b --json --save a").report
    assert (merged["overall"], merged["periods"]) == (whole["overall"], whole["periods"])
    assert se.load("a").report().overall.roc_auc == 0.875


def test_evaluators_from_the_library(run):
    for name, labels, scores in (("a", [0, 1], [0.1, 0.4]), ("b", [0, 1], [0.4, 0.9])):
        evaluator = se.Evaluator(cost=se.Cost(fn=7))
        evaluator.update_many(labels, scores)
        evaluator.save(name)
    overall = run("merge a b --json --save c").report["overall"]
    assert (overall["roc_auc"], overall["total_cost"], se.load("c").n) == (0.875, 7, 4)
    assert "0.875000" in run("merge a b --html r.html").out


def test_waiting_rows_must_be_settled(run):
    save(run, "a", [*ROWS[:2], "e,20,0.5,"], "--id id")
    save(run, "b", ROWS[2:], "--id id")
    assert "or pass --settle" in run("merge a b").err
    report = run("merge a b --settle --json").report
    assert (report["overall"]["roc_auc"], report["rows"]["unlabelled"]) == (0.875, 1)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("a", "named twice"),
        ("strict", "threshold differs"),
        ("evaluator", "cannot merge with the Monitor"),
        ("detector", "has no report"),
        ("part.csv", "not a saved streameval state"),
    ],
)
def test_what_cannot_merge(run, other, message):
    save(run, "a", ROWS)
    save(run, "strict", ROWS, "--threshold 0.9")
    se.Evaluator().save("evaluator")
    se.DriftDetector().save("detector")
    done = run("merge a", other)
    assert done.status == 2
    assert message in done.err


def test_a_page_never_overwrites_a_state(run):
    whole = save(run, "a", ROWS)
    assert "would overwrite an input" in run("merge a --html a").err
    assert run("merge a --json").report["overall"] == whole["overall"]


def test_advice_says_which_command_has_its_option(run):
    rows = [f"{i},{i},{0.6 + i / 100},{i % 3 == 0}" for i in range(30)]
    save(run, "a", rows, "--silence negative")
    done = run("merge a --json")
    assert "as evaluate's --threshold." in done.out
    assert "with evaluate's --predicted-class" in done.err
