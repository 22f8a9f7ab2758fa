"""Blocked, reviewed and held-out rows: against scikit-learn, plain sums and the truth."""

import copy
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import streameval as se
from streameval import render, simulate
from streameval.monitoring.blocked import held_out
from streameval.monitoring.control import MonitorControl
from streameval.notify import messages
from streameval.render import story
from tests.monitoring.worlds import COST, DAY, add_labels, as_of_join, check, same, seeds, silences
from tests.monitoring.worlds import world as plain_world

REVIEWED = se.Cost(fp=5, fn="amount", review="2+0.01*amount")
OPTIONS = {"silence": "negative", "maturity": "10d", "cost": COST}


def world(seed):
    """Rows that are blocked from 0.5 up, of which about half are held out."""
    predictions, labels = plain_world(seed, rows=240)
    is_drawn = np.random.default_rng(seed).random(len(predictions)) < 0.5
    return predictions.assign(holdout=is_drawn & (predictions["a"] >= 0.5)), labels


def add(monitor, frame, *more, has_ids=True):
    names = ["time", "weight", "amount", "entity", "segment", *more, *["id"] * has_ids]
    monitor.add_predictions(dict(frame[["a", "b"]]), **{name: frame[name] for name in names})


def weighted(monitor, predictions):
    """The rows that went through, with the weights that the monitor has worked out."""
    engine = MonitorControl(monitor).engine
    rows = engine.estimator(engine.reading()).rows
    weights = pd.Series(rows.weight, rows.challengers[:, 0])  # each row has a score b of its own
    through = predictions[predictions["holdout"] | (predictions["a"] < 0.5)]
    return through.assign(weight=through["b"].map(weights).fillna(through["weight"]))


@given(seeds, silences, st.sampled_from(["saved", "merged"]))
def test_estimates_equal_scikit_learns_with_the_same_weights(seed, silence, way):
    predictions, labels = world(seed)
    labels = labels[labels["id"] != "nobody"]
    first, second = (se.Monitor(cost=COST, silence=silence, every="2d") for _ in range(2))
    early, late = predictions[:100], predictions[100:]
    if way == "merged":  # which needs rows that wait for no label, so they have no ids
        for monitor, part in ((first, early), (second, late)):
            known = as_of_join(part, labels, "unknown").set_index("id")["label"]
            add(
                monitor, part.assign(label=part["id"].map(known)), "holdout", "label", has_ids=False
            )
        first.merge(second)
    else:
        add(first, early, "holdout")
        first.report()
        add_labels(first, labels[::2])
        first = copy.deepcopy(first)
        add(first, late, "holdout")
        add_labels(first, labels[1::2])
    report, rows = first.report(), weighted(first, predictions)
    assert rows["weight"].sum() == approx(predictions["weight"].sum())
    joined = as_of_join(rows, labels, silence)
    for model in "ab":
        assert report.models[model].snapshot.is_estimate
        check(report.models[model].snapshot, joined, model)
    passed = joined[~joined["holdout"]]
    assert report.hidden.passed.total_cost == approx(
        (passed["label"] * passed["amount"]) @ passed["weight"]
    )
    counts = report.rows
    assert counts.hidden == report.hidden.rows == len(predictions) - len(rows)
    assert counts.read == counts.scored + counts.unlabelled + counts.hidden

    whole = se.Monitor(cost=COST, silence=silence, every="2d")
    add_labels(whole, labels)
    add(whole, predictions, "holdout")
    for key in ("overall", "hidden", "periods", "segments"):
        same(report.to_dict()[key], whole.report().to_dict()[key])


@given(seeds, silences)
def test_with_no_hold_out_only_the_passed_rows_are_measured(seed, silence):
    predictions, labels = world(seed)
    passed = predictions[predictions["a"] < 0.5]
    labels = labels[labels["id"].isin(passed["id"])]
    monitor = se.Monitor(
        cost=COST, silence=silence, on_flag="block", window=10**4, trace=len(predictions)
    )
    add_labels(monitor, labels)
    add(monitor, predictions)
    report = copy.deepcopy(monitor).report()
    for figures in (report.overall, report.window, report.trace[-1].overall):
        check(figures.passed, as_of_join(passed, labels, silence))
        assert figures.blocked == len(predictions) - len(passed)
        for name in ("recall", "precision", "roc_auc", "total_cost", "savings"):
            assert "blocked rows have no labels" in figures.undefined[name]
        assert math.isnan(figures.passed.recall)
        assert type(figures).from_dict(figures.to_dict()) == figures
    blocked = predictions[predictions["a"] >= 0.5]
    assert report.hidden.amount == approx(blocked["amount"] @ blocked["weight"])
    shadow = report.hidden.challengers["b"]
    assert shadow.releases == approx(blocked["weight"][blocked["b"] < 0.5].sum())
    assert report.models["b"].difference is report.models["b"].at_equal_alerts is None


@given(seeds, silences, st.sampled_from([{"window": 10**4}, {"half_life": 10**15}]))
def test_a_review_has_its_price_in_every_cost(seed, silence, view):
    predictions, labels = world(seed)
    rows = predictions.assign(decision=np.select(
        [predictions["a"] > 0.8, predictions["a"] > 0.4], ["flag", "Review"], "allow"
    ))  # fmt: skip
    monitor = se.Monitor(cost=REVIEWED, silence=silence, every="1d", **view)
    add(monitor, rows, "decision")
    add_labels(monitor, labels)
    report, joined = copy.deepcopy(monitor).report(), as_of_join(rows, labels, silence)
    label, amount = joined["label"], joined["amount"]
    prices = {"flag": 5 * (1 - label), "Review": 2 + 0.01 * amount, "allow": amount * label}
    cost = sum(
        (price * (joined["decision"] == word)) @ joined["weight"] for word, price in prices.items()
    )
    assert (report.overall.total_cost, report.window.total_cost) == approx((cost, cost))
    assert sum(period.snapshot.total_cost for period in report.periods) == approx(cost)
    assert se.Snapshot.from_dict(report.overall.to_dict()).repriced(REVIEWED).total_cost == approx(
        cost
    )


def test_where_every_flag_is_a_review_the_thresholds_are_priced_so():
    monitor = se.Monitor(cost=se.Cost(fp=100, fn=10, review=1), on_flag="review")
    monitor.add_predictions([0.9, 0.6, 0.4, 0.3, 0.1], label=[1, 0, 0, 1, 0])
    overall = monitor.report().overall
    assert (overall.total_cost, overall.cheapest.threshold, overall.cheapest.total_cost) == (
        12,
        0.3,
        4,
    )


def test_single_rows_take_words_and_the_hold_out():
    rows = [
        (0.9, "block", False),
        (0.8, "allow", True),
        (0.6, "manual", False),
        (0.1, 0, None),
    ] * 20
    one_by_one, at_once = (se.Monitor(silence="negative") for _ in range(2))
    for score, decision, holdout in rows:
        one_by_one.add_prediction(score, decision=decision, holdout=holdout)
    score, decision, holdout = zip(*rows, strict=True)
    at_once.add_predictions(score, decision=decision, holdout=holdout)
    assert one_by_one.report().overall == at_once.report().overall
    assert (at_once.report().hidden.rows, at_once.report().hidden.holdout_rows) == (20, 20)
    with pytest.raises(ValueError, match="'maybe' is not True, False, allow, review or block"):
        at_once.add_predictions([0.5], decision=["maybe"])


def test_a_model_in_shadow_hides_nothing_whatever_its_words():
    reports = []
    for options, decision in (({}, [1, 1, 0]), ({"on_flag": "pass"}, ["block", "review", "allow"])):
        monitor = se.Monitor(silence="negative", **options)
        monitor.add_predictions([0.9, 0.7, 0.1], label=[None, 1, None], decision=decision)
        reports.append(monitor.report())
    assert reports[0].overall == reports[1].overall
    assert reports[1].hidden is None


def drawn(share, rows=40_000):
    """A log whose blocked rows are held out with a chance that `share` gives by day and score."""
    rng = np.random.default_rng(0)
    day, score = np.sort(rng.random(rows)) * 60, rng.random(rows)
    label = rng.random(rows) < score**3 * np.where(day < 30, 1, 0.3)
    holdout = (score >= 0.5) & (rng.random(rows) < share(day, score))
    monitor = se.Monitor(silence="negative", every="30d")
    known = np.where(holdout | (score < 0.5), label, None)
    monitor.add_predictions(score, time=day * DAY, label=known, holdout=holdout)
    return monitor, label[score >= 0.5].mean()


@pytest.mark.parametrize(
    "share",
    [
        lambda day, score: np.where(day < 30, 0.02, 0.2),
        lambda day, score: np.where(score > 0.8, 0.02, 0.3),
        lambda day, score: 0.4 * (1.02 - score),
    ],
)
def test_a_share_that_changes_is_followed(share):
    monitor, precision = drawn(share)
    overall = monitor.report().overall
    low, high = overall.intervals["precision"]
    assert low < precision < high < low + 0.08


def test_nothing_stands_for_rows_that_could_not_be_drawn():
    report = drawn(lambda day, score: 0.1 * (day >= 29))[0].report()
    assert math.isnan(report.overall.recall)
    assert report.hidden.unrepresented == approx(20_000 * 29 / 60, rel=0.05)
    assert [period.snapshot.is_estimate for period in report.periods] == [False, True]
    assert math.isnan(drawn(lambda day, score: 0.1 * (score < 0.9))[0].report().overall.recall)


def test_a_hold_out_that_is_too_large_to_keep_is_thinned_without_bias(monkeypatch):
    monkeypatch.setattr(held_out, "MOST_HELD_OUT", 1_000)
    monitor, precision = drawn(lambda day, score: 0.5)
    assert len(MonitorControl(monitor).engine.held_out.rows) == 1_000
    low, high = monitor.report().overall.intervals["precision"]
    assert low < precision < high


@cache
def stream(**options):
    return simulate.transactions(60, 2_000, fraud_rate=0.03, label_days=10, block=0.5, **options)


def evaluated(log, **options):
    return se.evaluate(
        log.predictions, labels=log.labels, score=["score", "challenger"], **OPTIONS, **options
    )


def told(report):
    cards = story.cards(report.as_shown())
    return " ".join(" ".join([card.headline, *card.sentences, *card.more]) for card in cards)


@pytest.mark.parametrize(
    ("options", "findings"),
    [
        ({}, ["outcomes_hidden"]),
        ({"decision": "action"}, ["outcomes_hidden"]),
        ({"on_flag": "block"}, []),
    ],
)
def test_no_advice_rests_on_hidden_outcomes(options, findings):
    report = evaluated(stream(), **options)
    assert [finding.kind for finding in report.health.findings] == findings
    assert math.isnan(report.overall.recall + report.now.recall.value + report.reference.recall)
    assert math.isnan(report.nowcast.recall.value)
    for words in ("flagging nothing", "Try the challenger", "catches 0"):
        assert words not in told(report)
    assert "Flag nothing" not in render.html(report).partition("<script")[0]


def test_a_break_behind_the_blocks_is_failing():
    report = evaluated(stream(scenario="sudden-decay", change_day=45), on_flag="block")
    assert report.health.status == "failing"
    assert "misses" in {alarm.kind for alarm in report.alarms}
    assert report.incidents[0].explanation.excess_cost > 0
    body = messages.of_incident(report, report.incidents[0], "model", "open").body
    assert "leave out the blocked rows" in body


def test_beginning_to_block_is_no_break():
    log = stream(holdout=1)
    rows = pd.DataFrame(log.predictions).drop(columns="holdout").assign(label=log.truth)
    is_live = rows["time"] > rows["time"].median()
    rows["label"] = rows["label"].where(~is_live | (rows["action"] == "allow"))
    rows["action"] = rows["action"].where(is_live, rows["action"].replace("block", "flag"))
    report = se.evaluate(rows, decision="action", cost=COST)
    assert report.hidden.rows
    assert not report.incidents


def test_reviews_that_give_way_to_blocks_are_no_stalled_feed():
    log = simulate.transactions(50, 1_000, fraud_rate=0.04, label_days=10)
    rows, labels = pd.DataFrame(log.predictions), pd.DataFrame(log.labels)
    is_late = (rows["score"] >= 0.5) & (rows.index > 0.7 * len(rows))
    labels = labels[~labels["id"].isin(rows["id"][is_late])]
    for word, is_stalled in (("block", False), ("review", True)):
        decided = rows.assign(action=np.where(is_late, word, None))
        health = se.evaluate(decided, labels=labels, decision="action", **OPTIONS).health
        assert ("labels_stalled" in {finding.kind for finding in health.findings}) == is_stalled


def test_the_first_mature_days_of_blocking_are_no_standard_for_a_decay():
    log = simulate.transactions(70, 1_000, fraud_rate=0.04, label_days=15, seed=4)
    rows, labels = pd.DataFrame(log.predictions), pd.DataFrame(log.labels)
    is_live = rows["time"] >= rows["time"].min() + pd.Timedelta(days=52)
    is_blocked = (rows["score"] >= 0.5) & is_live
    report = se.evaluate(
        rows.assign(action=np.where(is_blocked, "block", None)), decision="action",
        labels=labels[~labels["id"].isin(rows["id"][is_blocked])], **OPTIONS | {"maturity": "15d"},
    )  # fmt: skip
    assert report.nowcast.roc_auc.value > 0.85
    assert not report.nowcast.projected_decay


def went_live(days, day):
    """The report on a model that was in shadow until a day."""
    log = simulate.transactions(days, 400, fraud_rate=0.05, label_days=5)
    rows = pd.DataFrame(log.predictions).assign(label=log.truth)
    start = rows["time"].min() + pd.Timedelta(days=day)
    is_blocked = (rows["score"] >= 0.5) & (rows["time"] >= start)
    action = np.select([is_blocked, rows["score"] >= 0.5], ["block", "flag"], "allow")
    rows = rows.assign(action=action, label=rows["label"].where(~is_blocked))
    return se.evaluate(rows, decision="action", cost=COST)


def test_a_long_history_does_not_make_new_blocks_few():
    report = went_live(600, 594)
    assert report.hidden.rows < 0.01 * report.overall.positives
    assert math.isnan(report.now.recall.value)
    assert "blocked rows get no labels" in told(report)
    assert report.hidden.plans[0].rows == approx(0.01 * report.hidden.rows * 30 / 6, rel=0.2)


def test_a_wave_before_the_blocks_began_is_no_rise_in_misses():
    log = simulate.transactions(
        90, 1_500, fraud_rate=0.03, scenario="fraud-wave", change_day=30, repair_day=40, strength=4
    )
    rows = pd.DataFrame(log.predictions).assign(label=log.truth)
    is_blocked = (rows["score"] >= 0.5) & (rows.index > 0.8 * len(rows))
    rows = rows.assign(
        label=rows["label"].mask(is_blocked), action=np.where(is_blocked, "block", None)
    )
    kinds = {alarm.kind for alarm in se.evaluate(rows, decision="action").alarms}
    assert kinds & {"prevalence", "misses"} == {"prevalence"}


def test_a_draw_from_all_rows_does_not_make_allowed_ones_flagged():
    rng = np.random.default_rng(0)
    score = rng.random(40_000)
    label, holdout = rng.random(len(score)) < score**3, rng.random(len(score)) < 0.1
    is_blocked = (score >= 0.8) & ~holdout
    monitor = se.Monitor()
    monitor.add_predictions(
        score, label=np.where(is_blocked, None, label), holdout=holdout,
        decision=np.where(is_blocked, "block", "allow"),
    )  # fmt: skip
    overall = copy.deepcopy(monitor).report().overall
    assert overall.precision == approx(label[score >= 0.8].mean(), abs=0.03)
    assert overall.recall == approx((score >= 0.8)[label].mean(), abs=0.02)


def test_a_hold_out_shows_what_the_truth_does_and_what_its_plan_said():
    log = stream(holdout=0.1)
    report = evaluated(log, decision="action", holdout="holdout")
    is_mature = log.predictions["time"] < np.datetime64(log.end.date()) - np.timedelta64(11, "D")
    low, high = report.mature.intervals["recall"]
    assert low < (log.predictions["score"] >= 0.5)[is_mature & (log.truth == 1)].mean() < high
    assert report.health.status == "ok"
    assert "By the hold-out" in told(report)
    plan = report.hidden.plans[-1]
    assert (plan.share, plan.rows) == (0.1, approx(report.hidden.holdout_rows / 2, rel=0.2))
    held = log.predictions["holdout"] == 1
    costs = np.where(log.truth, log.predictions["amount"], -5)[held].sum() / 2
    assert plan.cost == approx(costs, rel=0.3)


def test_a_daily_job_on_a_blocked_log_equals_one_run(tmp_path):
    log, columns = stream(holdout=0.1), {"decision": "action", "holdout": "holdout"}
    options = columns | OPTIONS | {"every": "7d", "retention": "12d", "score": "score"}
    for piece in log.replay("10d"):
        daily = se.evaluate(piece.predictions, labels=piece.labels, state=tmp_path / "s", **options)
    whole = se.evaluate(log.predictions, labels=log.labels, **options)
    assert daily.overall.intervals["recall"] == approx(whole.overall.intervals["recall"])
    assert daily.hidden.rows == whole.hidden.rows
    assert daily.periods[0].snapshot.is_estimate


def test_a_backtest_weighs_in_the_hold_out():
    log = stream(holdout=0.3)
    policies = {"now": se.Policy(block=0.5), "lax": se.Policy(block=0.9)}
    columns = {"decision": "action", "holdout": "holdout"}
    report = se.backtest(log.predictions, policies, labels=log.labels, **columns, **OPTIONS)
    known = log.predictions | {"label": log.truth}
    truth = se.backtest(known, policies, cost=COST).models["lax"].outcome.cost_difference
    low, high = report.models["lax"].outcome.cost_difference_interval
    assert 0 < low < truth < high


def test_a_backtest_with_no_hold_out_gives_no_recall():
    log = stream()
    report = se.backtest(
        log.predictions, se.Policy(block=0.2), labels=log.labels, decision="action", **OPTIONS
    )
    recalls = report.now.recall.value, report.reference.recall, report.nowcast.recall.value
    assert np.isnan([report.overall.recall, *recalls]).all()
    assert "No column counts the rows that the log blocked" in render.html(report)


def test_weights_neither_count_the_blocked_rows_twice_nor_narrow_a_plan():
    log = stream(holdout=0.1)
    options = {"labels": log.labels, "decision": "action", "holdout": "holdout", "weight": "w"}

    def report(weight):
        return se.evaluate(log.predictions | {"w": weight}, **options, **OPTIONS)

    with pytest.raises(ValueError, match="those would count twice"):
        report(1 + 9 * log.predictions["holdout"])
    plain, heavy = (report(np.full(len(log), weight)).hidden.plans[0] for weight in (1, 7))
    assert (heavy.rows, heavy.recall_margin, heavy.cost) == approx(
        (plain.rows, plain.recall_margin, 7 * plain.cost)
    )


@pytest.mark.parametrize("way", ["single rows", "small batches"])
def test_weights_that_count_twice_are_refused_by_their_own_call_however_the_rows_come(way):
    monitor, refused = se.Monitor(silence="negative"), []
    for row in range(200):
        is_held = row % 20 == 19
        values = {"score": 0.9, "holdout": is_held, "weight": 20 if is_held else 1}
        try:
            if way == "single rows":
                monitor.add_prediction(**values)
            else:
                monitor.add_predictions(**{name: [value] for name, value in values.items()})
        except ValueError as error:
            assert "those would count twice" in str(error)
            refused.append(row)
    assert refused == list(range(99, 200, 20))
    assert monitor.report().rows.read == 200 - len(refused)


def test_held_out_rows_that_weigh_as_the_blocked_ones_do_are_buffered(monkeypatch):
    monitor = se.Monitor(silence="negative")
    monitor.add_prediction(0.9, holdout=False, weight=10)
    monkeypatch.setattr(se.Monitor, "_add_as_batch", None)  # which takes hundreds of times as long
    for row in range(200):
        monitor.add_prediction(0.9, holdout=row % 10 == 0, weight=10)
    assert monitor.report().hidden.holdout_rows == 20


def test_a_backtest_gives_the_same_whether_the_draw_was_of_all_rows_or_of_the_blocked():
    log = stream(holdout=0.1)
    is_passed = log.predictions["score"] < 0.5
    of_all = log.predictions["holdout"] | (is_passed & (np.arange(len(log)) % 10 == 0))
    options = {"labels": log.labels, "decision": "action", "holdout": "holdout"} | OPTIONS
    costs = [
        se.backtest(rows, se.Policy(block=0.4), **options).overall.total_cost
        for rows in (log.predictions, log.predictions | {"holdout": of_all})
    ]
    assert costs[0] == approx(costs[1], rel=1e-12)


def test_alarms_explanations_and_the_nowcast_count_a_backtests_reviews():
    log = simulate.transactions(
        60, 2_000, fraud_rate=0.03, label_days=10, scenario="score-shift", change_day=45
    )
    policy = se.Policy(block=0.99, review=0.02, review_cost=20)
    report = se.backtest(log.predictions, policy, labels=log.labels, every="1d", **OPTIONS)
    assert "cost" in {alarm.kind for alarm in report.alarms}
    recent = [period for period in report.periods if period.start_time >= report.nowcast.start_time]
    so_far = sum(period.snapshot.total_cost for period in recent)
    assert report.nowcast.total_cost.so_far == approx(so_far)
    usual = np.mean([period.snapshot.total_cost for period in report.periods[:42]])
    excess = sum(period.snapshot.total_cost - usual for period in report.periods[45:])
    assert report.incidents[0].explanation.excess_cost == approx(excess, rel=0.15)
