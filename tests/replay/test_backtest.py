"""Backtests equal a plain loop, see no label early, and say what they cannot know."""

import json
import math
import random

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import streameval as se
from streameval import render, simulate
from streameval.cli.main import main
from streameval.render import story
from streameval.render.policies import verdict
from streameval.render.policies import verdict as policies_verdict
from streameval.replay.backtest import Backtest
from streameval.replay.decisions import Replay
from tests.replay import loop
from tests.replay.loop import DAY

COST = se.Cost(fp=loop.FP, tp=loop.TP, fn="amount")
POLICIES = {
    "reviewed": se.Policy(block=0.8, review=0.4, capacity="7/1d", review_cost=2),
    "fixed": se.Policy(block=0.6, score="other"),
    "cheapest": se.Policy(block="cheapest", retune="2d"),
    "by amount": se.Policy(block="expected-cost", review=0.2, review_cost=0.5),
    "fpr": se.Policy(block="fpr=0.125", review="recall=0.875", capacity="4/1d", retune="2d"),
    "rate": se.Policy(block="alert-rate=0.25", retune="2d", score="other"),
}


def table(labels):
    return pd.DataFrame(labels, columns=["id", "label", "label_time"])


def check(outcome, expected):
    assert {name: getattr(outcome, name) for name in expected} == approx(expected)


@pytest.mark.parametrize("seed", range(8))
def test_every_figure_equals_a_plain_loops(seed):
    rows, labels = loop.random_log(seed)
    silence, maturity = ["unknown", "negative"][seed % 2], seed % 3 * DAY
    data, options = pd.DataFrame(rows), {"labels": table(labels)}
    if seed >= 6:  # labels on their rows, and the days in reverse
        labels = list({it[0]: it for it in labels}.values())
        data = data.merge(table(labels), how="left")
        data, options = data.sort_values("time", ascending=False, kind="stable"), {}
    report = se.backtest(
        [data[:50], data[50:]], POLICIES, cost=COST, weight="weight", decision="decision",
        segment="shop", max_segments=3, silence=silence, maturity=f"{maturity}s", every="2d",
        time_format="s", drift=False, **options,
    )  # fmt: skip
    mature_until = max(it.end_time for it in report.periods if it.status == "mature").timestamp()
    for name, policy in POLICIES.items():
        decided = list(
            zip(rows, loop.actions(policy, rows, labels, silence, maturity), strict=True)
        )

        def expected(keep, decided=decided, policy=policy):
            return loop.figures(policy, [it for it in decided if keep(it[0])], labels, silence)

        model, whole = report.models[name], expected(lambda row: True)
        check(model.outcome, whole)
        check(model.mature, expected(lambda row: row["time"] < mature_until))
        assert model.snapshot.total_cost == model.to_dict()["total_cost"]
        assert model.snapshot.mean_cost == approx(
            whole["total_cost"] / report.overall.confusion.total
        )
        gap = whole["total_cost"] - report.overall.total_cost
        assert model.outcome.cost_difference == approx(gap)
        for period in report.periods:
            step = period.start_time.timestamp() // (2 * DAY)
            inside = expected(lambda row, step=step: row["time"] // (2 * DAY) == step)
            check(period.models[name].outcome, inside)
        for value, part in report.segments.items():
            shop = value if len(value) == 1 else ""
            check(part.models[name].outcome, expected(lambda row, s=shop: row["shop"] == s))
    for parts in (
        [it.snapshot for it in report.periods],
        [*report.segments.values(), report.other_segments],
    ):
        assert sum(it.total_cost for it in parts) == approx(report.overall.total_cost)
    assert report.rows.scored + report.rows.unlabelled + report.rows.hidden == len(rows)


def by_shop(known):
    rates = known.groupby("shop")["label"].mean()
    return lambda rows: rows["shop"].map(rates).fillna(0) / 2 + rows["score"] / 2


def decisions(rows, labels, silence):
    data = pd.DataFrame(rows)
    trained = se.Policy(block="cheapest", review=0.3, retune="1d", score=by_shop)
    monitor = se.Monitor(cost=COST, silence=silence, maturity="1d", every="7d", drift=False)
    run = Backtest(monitor, POLICIES | {"trained": trained}, ["score", "other"], data)
    ids, label, time = zip(*labels, strict=True)
    run.add_labels(list(ids), list(label), label_time=list(time))
    columns = {name: data[name] for name in ("id", "time", "amount", "weight", "decision")}
    run.add_predictions({"score": data["score"], "other": data["other"]}, **columns)
    decide, batches = run._replay.decide, []
    run._replay.decide = lambda *batch: batches.append(decide(*batch)) or batches[-1]
    run.report()
    return np.hstack([[it.action for it in batch.values()] for batch in batches])


@pytest.mark.parametrize("seed", range(6))
def test_no_label_reported_after_a_moment_changes_a_decision_before_it(seed):
    rows, labels = loop.random_log(seed)
    rng, silence = random.Random(seed), ["unknown", "negative"][seed % 2]
    moment = rng.randrange(12, 26) * DAY // 4
    changed = [it for it in labels if it[2] <= moment]
    changed += [(r["id"], int(r["score"] < 0.4), max(moment + 1, r["time"])) for r in rows[::2]]
    before = np.array([row["time"] <= moment for row in rows])
    ours, theirs = decisions(rows, labels, silence), decisions(rows, changed, silence)
    assert (ours[:, before] == theirs[:, before]).all()
    assert (ours[:, ~before] != theirs[:, ~before]).any()


def test_a_score_function_sees_only_mature_rows_and_its_scorer_no_label():
    seen = []

    def train(known):
        seen.append((list(known["x"]), list(known["label"])))
        return lambda rows: seen.append(list(rows)) or rows["x"] / 10

    log = {"time": [3 * DAY, 0, 0, 0, DAY + 1], "score": [0.1, 0.2, 0.9, 0.3, 0.4]}
    log |= {"x": [9, 1, 2, 3, 4], "is_fraud": [1, 0, 1, 1, 0]}
    log |= {"label_time": [3 * DAY, 0, 0, 2.5 * DAY, 2 * DAY]}
    policy = se.Policy(block=0.8, retune="1d", score=train)
    report = se.backtest(log, policy, maturity="2d", time_format="s")
    assert seen == [([1, 2], [0, 1]), ([1, 2, 3], [0, 1, 1]), ["time", "score", "x"]]
    assert report.overall.confusion == se.Confusion(tp=2, fp=0, fn=1, tn=2)


def test_blocked_rows_with_no_outcome_are_not_taken_for_negatives():
    log = {"time": ["2025-01-06"] * 4, "score": [0.9, 0.7, 0.95, 0.1], "amount": [5, 7, 9, 1]}
    log |= {"label": [None, None, 1, None], "blocked": [1, 1, 0, 0]}
    policies = {"old": se.Policy(block=0.5), "lax": se.Policy(block=0.8)}
    report = se.backtest(log, policies, decision="blocked", silence="negative", cost=COST)
    assert (report.overall.n, report.overall.total_cost, report.rows.hidden) == (2, 1, 2)
    assert math.isnan(report.overall.recall)
    assert policies_verdict(report)[0] == "old, of those that can be judged"
    assert report.notes[0].kind == "blocked_without_outcome"
    assert report.notes[0].figures == {"rows": 2, "amount": 12, "allowed": {"old": 0, "lax": 1}}
    assert se.backtest(log, policies, silence="negative").notes[0].kind == "blocks_unknown"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"block": "best"}, "block 'best' is not a rule"),
        ({"block": "cheapest"}, "say how often with retune"),
        ({"block": "cheapest", "retune": 500}, "not a duration"),
        ({"block": 0.5, "retune": "7d"}, "nothing to fit"),
        ({"block": 0.5, "review": 0.6}, "must be under block"),
        ({"block": 0.5, "capacity": "2/1d"}, "serve review"),
        ({"block": 0.5, "review": 0.1, "capacity": 200}, "as in '200/1d'"),
        ({"block": 0.5, "review": 0.1, "review_cost": -1}, "0 or more"),
    ],
)
def test_a_bad_policy_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        se.Policy(**arguments)


@pytest.mark.parametrize(
    ("name", "columns", "options", "message"),
    [
        ("cheapest", {}, {}, "maturity="),
        ("reviewed", {}, {}, "needs prices"),
        ("by amount", {"score": [3, 0]}, {"cost": se.Cost()}, "needs probabilities"),
        ("fixed", {"time": [0, None]}, {}, "a backtest needs"),
        ("fixed", {"other": [0.5, None]}, {"score": "score"}, "each policy needs"),
        ("fixed", {}, {"window": 5}, "no window"),
        ("fixed", {}, {"every": 5}, "is a duration"),
    ],
)
def test_a_backtest_that_would_mislead_is_refused(name, columns, options, message):
    log = {"time": [0, 1], "score": [0.9, 0.1], "other": [0.2, 0.3], "label": [1, 0]} | columns
    with pytest.raises(ValueError, match=message):
        se.backtest(log, {name: POLICIES[name]}, time_format="s", **options)


def test_the_command_gives_the_librarys_figures_and_a_page(tmp_path, monkeypatch, capsys):
    def run(*more):
        with pytest.raises(SystemExit) as end:
            main(["backtest", "log.csv", "--policies", "p.toml", "--time-format", "s", *more])
        return end.value.code, capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    rows, _ = loop.random_log(1)
    pd.DataFrame(rows).assign(label=[n % 3 // 2 for n in range(len(rows))]).to_csv("log.csv")
    text = '[a]\nblock = 0.5\n["<b>x"]\nblock = 0.8\nreview = 0.4\ncapacity = "3/1d"\n'
    (tmp_path / "p.toml").write_text(text)
    policies = {
        "a": se.Policy(block=0.5),
        "<b>x": se.Policy(block=0.8, review=0.4, capacity="3/1d"),
    }
    report = se.backtest("log.csv", policies, time_format="s")
    assert json.loads(run("--json")[1].out)["models"] == report.to_dict()["models"]
    assert report.to_frame("models")["reviewed"]["<b>x"] == report.models["<b>x"].reviewed > 0
    assert "Policies over the whole log" in run()[1].out
    page = render.html(report)
    assert 'id="chart-policies-cost"' in page and "<b>x" not in page
    (tmp_path / "p.toml").write_text("[a]\nblok = 0.5\n")
    status, said = run()
    assert status == 2 and "policy 'a': 'blok' is not one of" in said.err


def steady_log(rows=2_000):
    rng = np.random.default_rng(0)
    label = rng.random(rows) < 0.2
    time = pd.Timestamp("2025-01-06") + pd.to_timedelta(np.arange(rows) * 15, "min")
    score = 1 / (1 + np.exp(2 - rng.normal(size=rows) - 2.3 * label))
    return pd.DataFrame({"time": time, "score": score, "label": label})


@pytest.mark.parametrize(
    ("scale", "policy", "options", "words"),
    [
        (1000, {"block": 500}, {}, None),
        (1000, {"block": 0.5}, {}, "'b' blocks every row"),
        (0.1, {"block": 0.9}, {}, "'b' allows every row"),
        (0.1, {"block": float("inf")}, {}, None),
        (0.1, {"block": 0.9, "review": 0.15}, {}, None),
        (1000, {"block": "cheapest", "retune": "7d"}, {}, "'b' uses the run's threshold, 0.5"),
        (1000, {"block": "cheapest", "retune": "7d"}, {"threshold": 1500}, None),
    ],
)
def test_health_is_about_the_thresholds_that_policies_use(scale, policy, options, words):
    log = steady_log()
    log["score"] = (log["score"] + (policy != {"block": 500})) * scale
    middle = se.Policy(block=log["score"].median())
    report = se.backtest(log, {"a": middle, "b": se.Policy(**policy)}, maturity="0s", **options)
    assert report.health.status == ("warning" if words else "ok")
    assert [words in it.message for it in report.health.findings] == [True] * bool(words)


def test_a_first_policy_that_allows_all_is_not_blamed_on_the_runs_threshold():
    log = steady_log()
    log["score"] /= 10
    assert se.backtest(log, se.Policy(block=float("inf"))).health.status == "ok"


def test_the_verdict_says_when_a_policy_was_fitted_only_after_the_mature_periods():
    both = {"a": se.Policy(block=0.5), "b": se.Policy(block="cheapest", retune="7d")}
    for maturity, is_said in (("10d", True), ("1d", False)):
        report = se.backtest(steady_log(), both, maturity=maturity, every="7d")
        assert ("say nothing of the rule of b" in " ".join(verdict(report)[1])) == is_said


def test_a_review_may_cost_a_numpy_number():
    policy = se.Policy(block=2, review=0, review_cost=np.int64(2))
    report = se.backtest(steady_log(50), policy, cost=se.Cost())
    assert json.loads(json.dumps(report.to_dict()))["overall"]["total_cost"] == 100


def test_policies_that_share_a_score_share_its_alarm():
    log = steady_log(6_000)
    log["other"] = log["score"].where(log.index < 3_000, 0.3)
    log.loc[4_000:, "score"] = 1 - log["score"]
    named = {"a": se.Policy(block=0.5), "b": se.Policy(block=0.7)}
    report = se.backtest(log, named | {"c": se.Policy(block=0.5, score="other")})
    assert {it.model for it in report.alarms if it.kind == "ranking"} == {"a", "c"}
    assert sorted(incident.model for incident in report.incidents) == ["a", "c"]
    assert report.health.findings[0].message.figures["incidents"] == 2
    listed = [(id, incident.id) for incident in report.incidents for id in incident.alarms]
    in_incidents = [(alarm.id, alarm.incident) for alarm in report.alarms if alarm.incident]
    assert sorted(listed) == sorted(in_incidents)


def test_health_keeps_what_it_could_miss():
    log = steady_log(6_000)
    could_miss = se.evaluate(log).health.could_miss
    assert se.backtest(log, se.Policy(block=0.5)).health.could_miss == could_miss < 0.1


def test_a_warning_has_its_cause_with_reviews_and_no_alarms():
    stream = simulate.transactions(
        days=50, per_day=1_500, fraud_rate=0.03, label_days=8, scenario="sudden-decay",
        change_day=42, strength=0.8,
    )  # fmt: skip
    report = se.backtest(
        stream.predictions, se.Policy(block=0.8, review=0.3), labels=stream.labels,
        silence="negative", maturity="10d", drift=False,
    )  # fmt: skip
    health = story.health(report)
    assert health.headline == "Warning"
    assert health.sentences == [finding.message for finding in report.health.findings] != []
    assert report.now.roc_auc.value < report.reference.roc_auc - 0.1
    assert report.now.recall.value < report.reference.recall - 0.3


def rounded(report):
    return json.loads(json.dumps(report.to_dict()), parse_float=lambda x: round(float(x), 8))


@pytest.mark.parametrize(
    "options",
    [{}, {"retention": "3d"}, {"holdout": "drawn", "on_flag": "block"}, {"labels_until": 3 * DAY}],
)
@pytest.mark.parametrize("is_trained", [False, True])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_size_of_the_batches_changes_nothing(monkeypatch, options, is_trained):
    rows, labels = loop.random_log(3)
    data = pd.DataFrame(rows + rows[::9]).sample(frac=1, random_state=0)  # some are repeated
    data["drawn"] = (data["decision"] == 1) & (data["id"] % 2 == 0)
    trained = {"trained": se.Policy(block="cheapest", retune="1d", score=by_shop)}

    def report():
        return se.backtest(
            data, POLICIES | (trained if is_trained else {}), labels=table(labels), cost=COST,
            decision="decision", segment="shop", weight="weight", silence="negative",
            maturity="1d", every="2d", time_format="s", **options,
        )  # fmt: skip

    whole = report()
    assert whole.rows.repeated == len(rows[::9])
    monkeypatch.setattr("streameval.readers.limits.CHUNK_ROWS", 7)
    assert rounded(report()) == rounded(whole)


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_label_on_a_row_that_is_logged_again_counts_as_one_given_apart(monkeypatch, is_dated):
    monkeypatch.setattr("streameval.readers.limits.CHUNK_ROWS", 7)
    rows, labels = loop.random_log(4)
    data, labels = pd.DataFrame(rows), table(labels).sort_values(["label_time", "label"])
    labels = labels if is_dated else labels.drop(columns="label_time")
    apart = labels if is_dated else labels.drop_duplicates("id", keep="last")
    options = {"cost": COST, "maturity": "1d", "time_format": "s", "id": "id"}
    options |= {"label_time": "label_time"} if is_dated else {}
    again = se.backtest(pd.concat([data, labels.merge(data)]), POLICIES, **options)
    expected = se.backtest(data, POLICIES, labels=apart, **options)
    assert again.models["cheapest"].fits
    assert rounded(again)["models"] == rounded(expected)["models"]


def test_an_id_that_is_used_again_after_the_retention_is_refused_only_if_labels_need_it():
    log = {"id": [1, 2, 1], "time": [0, DAY, 9 * DAY], "score": [0.9, 0.1, 0.2]}
    options = {"id": "id", "retention": "2d", "time_format": "s"}
    assert se.backtest(log | {"label": [1, 0, 0]}, se.Policy(block=0.5), **options).overall.n == 3
    with pytest.raises(ValueError, match="an id is used again"):
        se.backtest(log, se.Policy(block=0.5), labels={"id": [1], "label": [1]}, **options)


def test_rows_are_let_go_once_they_are_mature_and_have_their_labels(monkeypatch):
    monkeypatch.setattr("streameval.readers.limits.CHUNK_ROWS", 96)  # a day's rows
    held, decide = [], Replay.decide

    def counting(replay, *batch):
        held.append(len(replay._histories))
        return decide(replay, *batch)

    monkeypatch.setattr(Replay, "decide", counting)
    se.backtest(steady_log(4_800), se.Policy(block="cheapest", retune="1d"), maturity="3d")
    assert (len(held), max(held)) == (50, 4)


@pytest.mark.parametrize("batch", [1, 100])
@pytest.mark.parametrize(
    ("copies", "options", "positives"),
    [
        ([(0, 0, 1), (0, 1, 2), (0, 0, 3)], {}, 1),
        ([(0, 0, 3), (0, 1, 2)], {}, 1),
        ([(0, 0, 1), (0, 0, 5), (0, 1, 3)], {}, 1),
        ([(0, 1, None), (0, 1, 1), (0, 0, None)], {}, 2),
        ([(15 - 1 / DAY, None, None), (15, 1, 16)], {"retention": "5d"}, 2),
        ([(0, 1, 2), (0, 0, 3), (0, 0, 1)], {}, 1),
        ([(0, None, None), (0, 1, 2)], {"retention": "5d"}, 2),
        ([(0, None, None), (0, 1, None), (0, 0, None), (0, 1, None)], {"retention": "5d"}, 2),
        ([(0, 0, 9), (0, 1, 10)], {"retention": "5d"}, 1),
        ([(0, 1, 9), (0, 1, 2)], {"as_of": 5 * DAY}, 2),
        ([(0, 0, 0), (12, 1, 12), (12, 1, 12)], {"retention": "5d"}, 2),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_row_that_is_logged_again_has_one_label_everywhere(
    monkeypatch, batch, copies, options, positives
):
    """Each copy of the row is its day, its label, and the day of that label."""
    monkeypatch.setattr("streameval.readers.limits.CHUNK_ROWS", batch)
    rows = [("b", 0.9, 0, 1, 0), *(("a", 0.7, *copy) for copy in copies), ("z", 0.1, 20, 0, 20)]
    log = pd.DataFrame(rows, columns=["id", "score", "time", "label", "label_time"])
    log[["time", "label_time"]] *= DAY
    options = options | {"id": "id", "label_time": "label_time", "time_format": "s"}
    options["cost"] = se.Cost(fp=0, fn=1)
    policies = {"all": se.Policy(block=0), "none": se.Policy(block=2)}
    plain, replayed = se.evaluate(log, **options), se.backtest(log, policies, **options)
    assert plain.overall.positives == replayed.overall.positives == positives
    assert replayed.models["none"].outcome.cost_difference == positives
    assert replayed.rows.labels_too_late == plain.rows.labels_too_late


def test_the_weights_of_a_hold_out_are_judged_on_the_whole_log(monkeypatch):
    monkeypatch.setattr("streameval.readers.limits.CHUNK_ROWS", 1_000)
    log = steady_log().assign(blocked=lambda log: log["score"] > 0.2)
    log["drawn"] = log["blocked"] & (log.index % 5 == 0)
    log["w"] = np.select([log["drawn"], log["blocked"] & (log.index >= 1_000)], [2, 3], 1)
    options = {"decision": "blocked", "holdout": "drawn", "weight": "w", "on_flag": "block"}
    assert se.backtest(log, se.Policy(block=0.5), **options).rows.hidden
    with pytest.raises(ValueError, match="would count twice"):
        se.backtest(log[:1_000], se.Policy(block=0.5), **options)


def test_a_last_label_that_puts_the_clock_back_leaves_the_mature_figures_exact(monkeypatch):
    monkeypatch.setattr("streameval.readers.limits.CHUNK_ROWS", 500)
    log = steady_log().assign(label_time=lambda log: log["time"].iloc[1_500])
    log.loc[log.index[:-1], "label_time"] = pd.NaT
    options = {"every": "7d", "maturity": "1d"}
    mature = se.backtest(log, se.Policy(block=0.5), **options).mature
    assert mature.is_exact
    assert mature.roc_auc == approx(se.evaluate(log, **options).mature.roc_auc)
