"""A monitor whose settings change, against one that had the new ones from the start."""

import copy
import json
import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.monitoring.breakdown import periods
from streameval.monitoring.control import MonitorControl
from streameval.state import dumps, loads
from tests.monitoring.worlds import DAY
from tests.report.noted import noted
from tests.service.rigs import assert_alike

START = 1_736_121_600
OPTIONS = {
    "every": "1d", "silence": "negative", "maturity": "7d", "window": "6d", "trace": 500,
    "cost": se.Cost(fp=5, fn=100), "threshold": 1.5, "at": ["fpr=0.1"],
}  # fmt: skip


def log(days=16, per_day=200, seed=0, prevalence=0.1):
    rng, n = np.random.default_rng(seed), days * per_day
    positive, time = rng.random(n) < prevalence, START + np.arange(n) * DAY // per_day
    columns = {name: (rng.normal(size=n) + 2 * positive).round(1) for name in "abc"}
    columns |= {"id": np.arange(n), "time": time, "day": np.arange(n) // per_day}
    columns |= {"label": positive * 1, "label_time": time + rng.integers(0, 5 * DAY, n)}
    columns |= {name: rng.choice(["x", "y", "z"], n) for name in ("shop", "city")}
    return pd.DataFrame(columns | {"amount": rng.integers(1, 200, n), "version": "v1"})


def feed(monitor, rows, days, models="ab", segments=("shop",), decided=False, **more):
    """Each day's predictions, and then the labels of that day, which name the positives."""
    for day in days:
        new = rows[rows["day"] == day]
        columns = {name: new[name] for name in ("id", "time", "amount") if name in rows}
        columns |= {"decision": {m: new[f"{m}_flag"] for m in models}} if decided else {}
        columns |= {name: new[column] for name, column in more.items()}
        monitor.add_predictions(
            {m: new[m] for m in models}, segment={name: new[name] for name in segments}, **columns
        )
        is_named = (rows["label"] == 1) | (rows["id"] % 3 == 0)
        due = rows[is_named & ((rows["label_time"] - START) // DAY == day)]
        monitor.add_labels(due["id"], due["label"], label_time=due["label_time"])
    return monitor


def change(monitor, models=None, dimensions=None, **options):
    """Gives the monitor as it loads after the change."""
    settings = MonitorControl(se.Monitor(**options)).settings
    MonitorControl(monitor).change_settings(settings, models, dimensions)
    return loads(dumps(monitor), se.Monitor)


def figures(monitor, *but):
    report = monitor.report().to_dict()
    return {key: it for key, it in report.items() if key not in ("setting_changes", "notes", *but)}


def without(data, key):
    return json.loads(json.dumps(data), object_hook=lambda it: it | {key: None})


@pytest.mark.parametrize("silence", ["negative", "unknown"])
@pytest.mark.parametrize("recent", [{}, {"window": None, "half_life": "3d"}])
@pytest.mark.slow
def test_rows_keep_the_decisions_of_their_own_threshold(silence, recent):
    rows, options = log(), OPTIONS | recent | {"silence": silence}
    thresholds = {0: 1.5, 5: {None: 0.5, "b": 2.0}, 7: {None: 1.0, "a": 2.5}, 9: 0.8}
    monitor = se.Monitor(**options)
    for day in range(16):
        if day in thresholds:
            monitor = change(monitor, **options | {"threshold": thresholds[day]})
        feed(monitor, rows, [day])
    era = np.searchsorted([5, 7, 9], rows["day"], "right")
    rows["a_flag"] = rows["a"] >= np.array([1.5, 0.5, 2.5, 0.8])[era]
    rows["b_flag"] = rows["b"] >= np.array([1.5, 2.0, 1.0, 0.8])[era]
    logged = feed(se.Monitor(**options | {"threshold": 0.8}), rows, range(16), decided=True)
    judged = "health", "drift_status", "reference"  # the reference starts afresh with a threshold
    found = (
        without(figures(each, *judged, "tuning", "settings"), "psi") for each in (monitor, logged)
    )
    assert_alike(*(without(each, "usual_at_this_age") for each in found))
    assert monitor.mistakes().equals(logged.mistakes())
    report = monitor.report()
    assert report.to_dict()["setting_changes"][0] == {
        "setting": "threshold", "before": 1.5, "after": 0.5, "row": 1_000,
        "time": "2025-01-10T23:52:48+00:00",
    }  # fmt: skip
    changes = noted(report)["new_threshold"]["changes"]
    assert changes and all(change.row == report.setting_changes[-1].row for change in changes)
    assert any("threshold was 1 and is now 0.8" in note for note in report.notes)


def test_a_merge_keeps_each_side_s_thresholds():
    parts = []
    for name, first in (("p", 0.3), ("q", 0.9)):
        part = se.Monitor(threshold=first)
        part.add_predictions([0.4], id=[name], label=[0])
        parts.append(change(part, threshold=0.6))
    parts[1].merge(parts[0])
    parts[1].add_labels(["p", "q"], [1, 1])
    assert parts[1].report().overall.confusion == se.Confusion(tp=1, fp=0, fn=1, tn=0)


def test_a_change_that_is_undone_before_any_row_leaves_no_trace():
    monitor = feed(se.Monitor(**OPTIONS), log(), range(3))
    before = monitor.report()
    assert change(change(monitor, **OPTIONS | {"threshold": 9}), **OPTIONS).report() == before


@pytest.mark.parametrize("first", [None, se.Cost(fp=5, fn=100)])
@pytest.mark.slow
def test_all_history_is_put_at_the_new_prices(first, monkeypatch):
    monkeypatch.setattr(periods, "RETIRED_AFTER", 2)
    rows, new = log(days=24), OPTIONS | {"retention": "6d", "cost": se.Cost(fp=2, fn="amount")}
    monitor, archive = feed(se.Monitor(**new | {"cost": first}), rows, range(18)), {}
    control = MonitorControl(monitor)
    control.engine.use_archive(lambda low, high: archive)
    monitor.report()
    archive |= control.engine.retire_periods()
    control.engine.hold_in_memory()
    assert archive
    monitor = feed(change(monitor, **new), rows, range(18, 24))
    found, expected = figures(monitor), figures(feed(se.Monitor(**new), rows, range(24)))
    assert_alike(without(found, "cheapest")["overall"], without(expected, "cheapest")["overall"])
    for period in (*found["periods"][: len(archive)], *expected["periods"][: len(archive)]):
        for part in (period, *period["models"].values()):
            part.pop("undefined"), part.pop("cheapest")
    assert_alike(found, expected)
    assert "prices changed" in monitor.report().periods[0].snapshot.undefined["cheapest"]


@pytest.mark.parametrize("silence", ["negative", "unknown"])
def test_prices_by_amount_need_the_amount_of_every_row_that_may_count(silence):
    monitor = se.Monitor(silence=silence)
    monitor.add_predictions([0.9], id=["a"], label=[1], amount=[10])
    monitor.add_predictions([0.1], id=["b"])
    with pytest.raises(
        ValueError, match=r"cost_fn was not given.*some earlier rows have no amount"
    ):
        change(monitor, silence=silence, cost=se.Cost(fn="amount"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "new",
    [{"threshold": 3.5}, {"cost": se.Cost(fp=500, fn=10_000)}, {"silence": "unknown"}],
    ids=str,
)
def test_a_change_raises_no_alarm_but_a_later_fault_does(new):
    rows = log(days=60, per_day=2_000, prevalence=0.02)
    rows.loc[rows["day"] >= 48, "a"] -= 2 * rows["label"]
    options = OPTIONS | {"trace": None, "cost": se.Cost(fp=1, fn=100), "threshold": 1.0}
    monitor = feed(se.Monitor(**options), rows, range(20), "a")
    monitor = feed(change(monitor, **options | new), rows, range(20, 48), "a")
    assert monitor.report().alarms == ()
    assert monitor.report().drift_status["cost"] == "watching"
    assert "ranking" in [it.kind for it in feed(monitor, rows, range(48, 60), "a").report().alarms]


def test_a_new_threshold_ends_a_cost_alarm_and_is_named_in_explanations():
    rows = log(days=40, per_day=2_000, prevalence=0.02)
    rows.loc[rows["day"] >= 20, "a"] += 1
    options = OPTIONS | {"trace": None, "cost": se.Cost(fp=5, fn=10)}
    monitor = feed(se.Monitor(**options), rows, range(26), "a")
    assert [it.active for it in monitor.report().alarms if it.kind == "cost"][-1]
    monitor = feed(change(monitor, **options | {"threshold": 2.5}), rows, range(26, 40), "a")
    last = [it for it in monitor.report().alarms if it.kind == "cost" and not it.segment][-1]
    assert last.ended_by == "new settings"
    across, later = (monitor.report(START + day * DAY).explanation for day in (26, 36))
    assert "threshold was changed at 2025-01-31" in across.caveat
    assert later.caveat is None and later.before.start_time.timestamp() >= START + 26 * DAY


def reviewed(thresholds, change_day, days, silence="negative", fault_day=None, seed=0):
    """A report for each of `days`, where flagged rows are labelled at once and the rest slowly."""
    rows, rng = log(days[-1], 1_000, seed, prevalence=0.04), np.random.default_rng([seed, 1])
    rows.loc[rows["day"] >= (fault_day or math.inf), "a"] -= 1.5 * rows["label"]
    flagged = rows["a"] >= np.where(rows["day"] < change_day, *thresholds)
    delay = np.where(flagged, rng.exponential(0.3, len(rows)), rng.uniform(0, 7, len(rows)))
    rows["label_time"] = rows["time"] + (delay * DAY).astype(int)
    rows["id"] = 3 * rows["id"] + ~flagged  # so `feed` gives every flagged row a label
    options = OPTIONS | {"silence": silence, "trace": None, "threshold": thresholds[0]}
    monitor = feed(se.Monitor(**options), rows, range(change_day), "a")
    monitor = change(monitor, **options | {"threshold": thresholds[1]})
    for start, end in pairwise([change_day, *days]):
        yield feed(monitor, rows, range(start, end), "a").report()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("thresholds", "silence"),
    [((1.5, 2.5), "negative"), ((2.5, 1.5), "negative"), ((1.5, 2.5), "unknown")],
    ids=str,
)
def test_a_threshold_that_moves_the_reviews_is_not_taken_for_a_fault(thresholds, silence):
    soon, later = reviewed(thresholds, 36, [44, 56], silence)
    for report in (soon, later):
        assert report.alarms == () and not report.nowcast.projected_decay
        assert report.nowcast.withheld is None and report.health.status in ("ok", "unknown")
    if silence == "negative":  # or else the few flagged rows are the only negatives to judge by
        assert soon.health.status == later.health.status == "ok"
    assert math.isnan(soon.nowcast.recall.usual_at_this_age)
    recall = later.nowcast.recall
    assert recall.usual_at_this_age == pytest.approx(recall.so_far, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("change_day", "fault_day"), [(36, 26), (20, 46)])
def test_such_a_threshold_hides_no_fault_from_before_or_well_after(change_day, fault_day):
    (report,) = reviewed((1.5, 1.0), change_day, [fault_day + 18], fault_day=fault_day)
    assert report.drift_status["ranking"] == "alarm"
    assert "new settings" not in [it.ended_by for it in report.alarms if it.kind == "ranking"]


def test_ranking_stays_watched_where_labels_do_not_follow_the_flags():
    rows, options = log(days=32, per_day=2_000, prevalence=0.02), OPTIONS | {"trace": None}
    rows.loc[rows["day"] >= 24, "a"] -= 2 * rows["label"]
    monitor = feed(se.Monitor(**options), rows, range(24), "a")
    monitor = feed(change(monitor, **options | {"threshold": 1}), rows, range(24, 32), "a")
    assert monitor.report().drift_status["ranking"] == "alarm"


def test_alarms_can_be_tuned_and_turned_on_and_off():
    rows = log(days=30, per_day=2_000, prevalence=0.02)
    rows.loc[rows["day"] >= 22, "a"] -= 2 * rows["label"]
    options = OPTIONS | {"trace": None}
    off = feed(se.Monitor(**options, drift=False), rows, range(4), "a")
    on = feed(change(off, **options), rows, range(4, 20), "a")
    assert on.report().alarms == ()
    deaf = se.DriftDetector(min_change={"ranking": float("inf")})
    for drift, is_raised in ((True, True), (deaf, False), (False, False)):
        monitor = feed(change(copy.deepcopy(on), **options, drift=drift), rows, range(20, 30), "a")
        assert ("ranking" in [it.kind for it in monitor.report().alarms]) == is_raised


@pytest.mark.parametrize("first", ["a", "ab"])
def test_a_new_challenger_is_one_whose_scores_begin_in_mid_log(first):
    rows = log()
    monitor = feed(se.Monitor(**OPTIONS), rows, range(6), first)
    monitor = feed(change(monitor, "abc", **OPTIONS), rows, range(6, 16), "abc")
    rows.loc[rows["day"] < 6, list("abc"[len(first) :])] = np.nan
    assert_alike(figures(monitor), figures(feed(se.Monitor(**OPTIONS), rows, range(16), "abc")))


@pytest.mark.parametrize("first", [(), ("shop",)])
@pytest.mark.parametrize("versions", [{}, {"model_version": "version"}])
@pytest.mark.slow
def test_a_new_dimension_has_the_rows_from_then_on(first, versions):
    rows, names, later = log(), ("shop", "city"), {"model_version": "version"}
    monitor = feed(se.Monitor(**OPTIONS), rows, range(6), segments=first, **versions)
    monitor = change(monitor, None, (*names, None), **OPTIONS)
    feed(monitor, rows, range(6, 16), segments=names, **later)
    whole = se.Monitor(**OPTIONS)
    whole._engine.name(("a", "b"), (*names, None))
    feed(whole, rows, range(6), segments=first, **versions)
    feed(whole, rows, range(6, 16), segments=names, **later)
    assert_alike(figures(monitor), figures(whole))
    assert monitor.mistakes().equals(whole.mistakes())
    assert monitor.report(START + 8 * DAY).explanation.slices == ()


@pytest.mark.parametrize(("old", "new"), [("negative", "unknown"), ("unknown", "negative")])
def test_silence_changes_while_every_silent_row_is_held(old, new):
    rows, options = log(), OPTIONS | {"silence": new, "retention": "9d", "trace": None}
    monitor = feed(se.Monitor(**options | {"silence": old}), rows, range(8))
    monitor, whole = change(monitor, **options), feed(se.Monitor(**options), rows, range(8))
    assert monitor.mistakes().equals(whole.mistakes())
    for it in (monitor, whole):
        feed(it, rows, range(8, 16))
    assert_alike(figures(monitor), figures(whole))
    with pytest.raises(ValueError, match="rows with no label are no longer held"):
        change(monitor, **options | {"silence": old})


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"every": "2d"}, "every was 1d and is now 2d"),
        ({"timezone": "Asia/Tokyo"}, "timezone was UTC"),
        ({"models": "a"}, "a model can be added at the end"),
        ({"models": "ba"}, "a model can be added at the end"),
        ({"dimensions": ["city"]}, "none can be dropped"),
        ({"threshold": {"z": 1}}, "names the model 'z'"),
    ],
)
def test_a_refusal_changes_nothing(new, words):
    monitor = feed(se.Monitor(**OPTIONS), log(), range(3))
    before = dumps(monitor)
    with pytest.raises(ValueError, match=words):
        change(monitor, **OPTIONS | {"threshold": 2} | new)
    assert dumps(monitor) == before


@pytest.mark.parametrize(("threshold", "words"), [(50, ["no row"]), (-50, ["every row"]), (1, [])])
def test_health_says_when_a_new_threshold_is_outside_the_scores(threshold, words):
    rows = log()
    monitor = change(
        feed(se.Monitor(**OPTIONS), rows, range(8)), **OPTIONS | {"threshold": threshold}
    )
    findings = feed(monitor, rows, [8]).report().health.findings
    told = [it.message for it in findings if it.kind == "threshold_outside_scores"]
    assert all(part in message for part, message in zip(words, told, strict=True))
