"""Dimensions, versions, rules and the comparison of models, against pandas and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import brier_score_loss, roc_curve

import streameval as se
from streameval.monitoring.control import MonitorControl
from tests.examples import examples
from tests.monitoring.worlds import (
    COST,
    DAY,
    add_labels,
    as_of_join,
    check,
    same,
    seeds,
    shuffled_calls,
    silences,
    world,
)
from tests.monitoring.worlds import add_predictions as add_plain_predictions

OPTIONS = {"cost": COST, "every": "1d", "maturity": "2d", "drift": False}
OPTIONS |= {"at": ["fpr=0.25", "alert-rate=0.3"], "threshold": {"b": 0.3}}


def rich_world(seed):
    """The challenger starts late and misses rows, and has logged some decisions."""
    predictions, labels = world(seed)
    rng, size = np.random.default_rng(seed), len(predictions)
    is_scored = (predictions["time"] > DAY) & (rng.random(size) < 0.9)
    return predictions.assign(
        b=predictions["b"].where(is_scored),
        b_decision=rng.choice([0, 1, np.nan, np.nan], size),
        version=np.where(predictions["time"] < 2 * DAY, "old", "new"),
        band=pd.cut(predictions["amount"], [0, 30, 70, 999], right=False, labels=BANDS),
    ), labels


BANDS = ["under 30", "30 to 70", "70 and over"]


def add_predictions(monitor, frame):
    monitor.add_predictions(
        {"a": frame["a"], "b": frame["b"]},
        segment={"channel": frame["segment"], "amount:30,70": frame["amount"]},
        decision={"b": frame["b_decision"]},
        model_version=frame["version"],
        **{name: frame[name] for name in ("id", "time", "weight", "amount", "entity")},
    )


def fed_at_random(predictions, labels, seed, **options):
    """In any order and batching, and through a saved state after every call."""
    monitor = se.Monitor(**OPTIONS | options)
    for add, frame in shuffled_calls(predictions, labels, seed):
        (add_predictions if add is add_plain_predictions else add)(monitor, frame)
        monitor = pickle.loads(pickle.dumps(monitor))
    return monitor


def cost_of(frame, flagged):
    return (
        np.where(flagged, 5 * (1 - frame["label"]), frame["amount"] * frame["label"])
        @ frame["weight"]
    )


def check_models(models, frame):
    both = frame.dropna(subset="b")
    champion, challenger = (getattr(models[name], "snapshot", models[name]) for name in "ab")
    check(champion, frame)
    check(models["b"].champion_on_same_rows or champion, both)
    flagged = both["b_decision"].fillna(1.0 * (both["b"] >= 0.3)) == 1
    assert challenger.total_cost == pytest.approx(cost_of(both, flagged))
    ranked = se.Evaluator()
    ranked.update_many(both["label"], both["b"], both["weight"])
    assert challenger.roc_auc == pytest.approx(ranked.roc_auc, nan_ok=True)


def check_rules_and_calibration(snapshot, frame):
    if not 0 < frame["label"].sum() < len(frame):
        return
    y, score, weight = frame["label"], frame["a"], frame["weight"]
    fpr, recall, _ = roc_curve(y, score, sample_weight=weight, drop_intermediate=False)
    point = snapshot.at["fpr=0.25"]
    assert point.confusion.recall == pytest.approx(recall[fpr <= 0.25].max())
    money = y * weight * frame["amount"]
    caught = money[score >= point.threshold].sum() / money.sum()
    assert point.to_dict()["amount_recall"] == pytest.approx(caught)
    assert snapshot.at["alert-rate=0.3"].threshold == top(frame, "a", 0.3 * weight.sum())
    assert snapshot.brier == pytest.approx(brier_score_loss(y, score, sample_weight=weight))
    assert snapshot.mean_score == pytest.approx(np.average(score, weights=weight))


def top(frame, model, alerts):
    """The lowest threshold that flags no more than this weight."""
    flagged = frame.groupby(model)["weight"].sum()[::-1].cumsum()
    return min(flagged.index[flagged <= alerts + 1e-9], default=np.inf)


@examples(12)
@given(seeds, silences)
def test_every_part_equals_pandas_on_its_rows(seed, silence):
    predictions, labels = rich_world(seed)
    monitor = fed_at_random(predictions, labels, seed, silence=silence)
    report, joined = monitor.report(), as_of_join(predictions, labels, silence)
    check_models(report.models, joined)
    check_rules_and_calibration(report.overall, joined)
    assert list(report.dimensions) == ["channel", "amount"]
    assert list(report.dimensions["amount"].segments) == BANDS
    assert report.segments == report.dimensions["channel"].segments
    assert list(report.versions) == ["old", "new"]
    new = predictions["time"][predictions["version"] == "new"]
    assert report.versions["new"].first_time.timestamp() == new.min()
    parts = {"segment": report.segments, "band": report.dimensions["amount"].segments}
    for column, values in (parts | {"version": report.versions}).items():
        for value, part in values.items():
            check_models(part.models, joined[joined[column] == value])
            check_rules_and_calibration(part, joined[joined[column] == value])
    for period in report.periods:
        rows = joined[joined["time"] // DAY == period.start_time.timestamp() // DAY]
        check_models(period.models, rows)
        check_rules_and_calibration(period.snapshot, rows)

    fair, both = report.models["b"].at_equal_alerts, joined.dropna(subset="b")
    end = max((p.end_time.timestamp() for p in report.periods if p.status == "mature"), default=0)
    assert fair.mature_only == bool(both["label"][both["time"] < end].any())
    both = both[both["time"] < end] if fair.mature_only else both
    threshold = top(both, "b", both["weight"][both["a"] >= 0.5].sum())
    gap = cost_of(both, both["b"] >= threshold) - cost_of(both, both["a"] >= 0.5)
    assert (fair.threshold, fair.cost_difference) == (threshold, pytest.approx(gap))

    wrong = joined[(joined["a"] >= 0.5) != joined["label"]].sort_values("id")
    found = monitor.mistakes().to_pandas().sort_values("id")
    assert list(found["id"]) == list(wrong["id"])
    for ours, theirs in [("channel", "segment"), ("amount_segment", "band"), ("label", "label")]:
        assert list(found[ours]) == list(wrong[theirs])
    assert found["cost"].sum() == pytest.approx(report.overall.total_cost)
    costs = {it.value: it.cost for it in report.dimensions["channel"].costliest}
    assert costs == pytest.approx(found.groupby("channel")["cost"].sum().to_dict())


@examples(15)
@given(seeds, silences, st.sampled_from(["1d", "auto"]))
def test_shares_of_the_rows_merge_into_the_whole(seed, silence, every):
    predictions, labels = rich_world(seed)
    options = OPTIONS | {"silence": silence, "every": every}
    whole, merged = se.Monitor(**options), se.Monitor(**options)
    is_late = predictions["time"] > DAY * (1 + seed % 2)
    for monitor, rows in [
        (whole, predictions),
        (None, predictions[is_late]),
        (None, predictions[~is_late]),
    ]:
        part = monitor or se.Monitor(**options)
        add_predictions(part, rows)
        add_labels(part, labels[labels["id"].isin(rows["id"])])
        if part is not whole:
            MonitorControl(part).engine.ledger.settle()
            merged.merge(part)
    ours, theirs = (it.report(since=2 * DAY).to_dict() for it in (merged, whole))
    for key in ("models", "dimensions", "versions", "periods", "explanation"):
        same(ours[key], theirs[key])
    ours, theirs = (it.mistakes().drop_columns("row").sort_by("id") for it in (merged, whole))
    assert ours.equals(theirs)


def test_single_rows_give_what_a_batch_gives():
    predictions, labels = rich_world(1)
    alone, batched = se.Monitor(**OPTIONS), se.Monitor(**OPTIONS)
    for row in predictions.to_dict("records"):
        alone.add_prediction(
            {"a": row["a"], "b": row["b"]},
            segment={"channel": row["segment"], "amount:30,70": row["amount"]},
            decision={"b": None if np.isnan(row["b_decision"]) else row["b_decision"]},
            model_version=row["version"],
            **{name: row[name] for name in ("id", "time", "weight", "amount", "entity")},
        )
    assert alone._buffer.room < 8_192 - 50
    add_predictions(batched, predictions)
    for monitor in (alone, batched):
        add_labels(monitor, labels)
    same(alone.report().to_dict(), batched.report().to_dict())


def scores(rows=20_000, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.03
    return rng, y, rng.normal(size=rows) + 2 * y


def test_a_challenger_that_only_flags_more_saves_nothing_at_equal_alerts():
    rng, y, z = scores()
    monitor = se.Monitor(threshold=2, cost=se.Cost(fp=1, fn=100), drift=False)
    monitor.add_predictions({"a": z, "b": z + 1 + rng.normal(0, 0.7, len(z))}, label=y)
    model = monitor.report().models["b"]
    assert model.difference.total_cost < 0 < model.at_equal_alerts.cost_difference_interval[0]
    assert model.at_equal_alerts.confusion.flag_rate == pytest.approx((z >= 2).mean())


def test_a_copy_of_the_champion_is_no_different_whatever_was_logged():
    _, y, z = scores()
    monitor = se.Monitor(drift=False)
    monitor.add_predictions({"a": z, "copy": z}, label=y, decision=y | (z > 3))
    fair = monitor.report().models["copy"].at_equal_alerts
    assert (fair.cost_difference, fair.cost_difference_interval) == (0, (0, 0))
    assert fair.confusion.flag_rate == pytest.approx((y | (z > 3)).mean())


def test_a_threshold_of_the_champions_own_serves_its_window_too():
    _, y, z = scores(500)
    monitor = se.Monitor(threshold={"a": 1.5, None: 2.5}, window=100)
    monitor.add_predictions({"a": z, "b": z}, label=y)
    report = monitor.report()
    assert report.settings.thresholds == {"a": 1.5, "b": 2.5}
    assert report.settings.threshold == 1.5
    assert report.window.confusion.flag_rate == (z[-100:] >= 1.5).mean()
    assert report.models["b"].snapshot.confusion.flag_rate == (z >= 2.5).mean()


@pytest.mark.parametrize(
    ("options", "columns", "problem"),
    [
        ({"threshold": {"c": 1}}, {}, "threshold names the model 'c'"),
        ({"threshold": {"a": "high"}}, {}, "threshold 'high' is not a number"),
        ({"at": "fpr=2"}, {}, "at 'fpr=2' is not a rule"),
        ({"at": ["precision=0.5"]}, {}, "is not a rule"),
        ({}, {"decision": {"c": [1]}}, "decision names the model 'c'"),
        ({}, {"segment": {"x:9,1": [1]}}, "edges in rising order"),
        ({}, {"segment": {"x:1": ["many"]}}, "row 0: segment 'many' is not a finite number"),
        ({}, {"segment": {"x:1": [1], "x": [1]}}, "two dimensions called 'x'"),
        ({}, {"segment": {"x": [1], "y": [1, 2]}}, "segment 'y' has 2 rows"),
    ],
)
def test_bad_arguments_are_named(options, columns, problem):
    with pytest.raises(ValueError, match=problem):
        se.Monitor(**options).add_predictions({"a": [0.1], "b": [0.2]}, **columns)


def test_the_first_rows_settle_the_dimensions():
    monitor = se.Monitor()
    monitor.add_predictions([0.1], label=[0])
    monitor.add_predictions([0.2], label=[0], segment={"channel": ["web"]})
    monitor.add_predictions([0.3], label=[1], segment=["web"])
    with pytest.raises(ValueError, match=r"\['shop'\], but earlier rows had \['channel'\]"):
        monitor.add_predictions([0.1], segment={"shop": [1]})
    with pytest.raises(ValueError, match="earlier rows had no model_version"):
        monitor.add_prediction(0.1, model_version="v2")
    assert monitor.report().dimensions["channel"].segments["web"].n == 2


@pytest.mark.parametrize(
    ("every", "starts"), [("1mo", [11, 12, 1, 2, 3, 4]), ("3mo", [10, 1, 4]), ("12mo", [1, 1])]
)
def test_months_follow_the_local_calendar(every, starts):
    time = pd.date_range("2023-11-01", "2024-04-20", freq="h", tz="America/New_York")
    monitor = se.Monitor(every=every, timezone="America/New_York", drift=False)
    monitor.add_predictions(np.zeros(len(time)), label=np.zeros(len(time)), time=time)
    report = pickle.loads(pickle.dumps(monitor)).report()
    assert [(p.start_time.month, p.start_time.day, p.start_time.hour) for p in report.periods] == [
        (month, 1, 0) for month in starts
    ]
    for period in report.periods:
        assert period.rows == ((time >= period.start_time) & (time < period.end_time)).sum()
    partial = [every != "1mo", *[False] * (len(starts) - 2), True]
    assert [period.partial for period in report.periods] == partial
    assert report.to_dict()["settings"]["every"] == {"months": int(every[:-2])}


@pytest.mark.parametrize(
    ("every", "days", "partial"),
    [
        ("7d", range(4, 18), [False, False]),
        ("7d", range(6, 17), [True, True]),
        (5, range(7), [False, True]),
    ],
)
def test_a_period_that_the_rows_only_partly_cover_is_marked(every, days, partial):
    monitor = se.Monitor(every=every)
    monitor.add_predictions([0.5] * len(days), time=np.array(days) * DAY)  # day 4 is a Monday
    assert [period.partial for period in monitor.report().periods] == partial


def deployed(share_of_new, lead=2.0, versions=True, batch=7_777):
    """Alarms for a stream whose new version scores 1.5 higher, and has this lead for positives."""
    rng, y, z = scores(len(share_of_new))
    is_new = rng.random(len(y)) < share_of_new
    z += is_new * (1.5 + (lead - 2) * y)
    monitor = se.Monitor(threshold=9)
    for start in range(0, len(y), batch):
        part = slice(start, start + batch)
        version = is_new[part] if versions else None
        monitor.add_predictions(z[part], label=y[part], model_version=version)
        monitor = pickle.loads(pickle.dumps(monitor))
    return monitor.report().alarms


@pytest.mark.parametrize("shares", [(0, 1, 1), (0, 0.2, 0.6, 1), (0, 1, 0)], ids=str)
def test_a_deployment_is_no_drift_of_scores(shares):
    share_of_new = np.repeat(shares, 30_300)
    told, untold = ({it.kind for it in deployed(share_of_new, versions=v)} for v in (True, False))
    assert (untold - told, told - untold) == ({"scores"}, set())


def test_a_version_that_ranks_worse_raises_ranking_however_the_rows_are_batched():
    share_of_new = np.repeat([0, 1], 40_300)
    alarms = deployed(share_of_new, lead=1.2)
    assert {alarm.kind for alarm in alarms} == {"ranking"}
    assert alarms == deployed(share_of_new, lead=1.2, batch=10**6)


def test_scores_are_watched_again_after_a_deployment():
    _, y, z = scores(150_000)
    row = np.arange(len(y))
    monitor = se.Monitor(threshold=9)
    monitor.add_predictions(
        z + 5 * (row >= 30_000) + (row >= 120_000), label=y, model_version=row >= 30_000
    )
    (alarm,) = monitor.report().alarms
    assert (alarm.kind, alarm.onset_row) == ("scores", 120_000)
