"""Incidents, the reference and the present level, on simulated streams whose story is known."""

import math
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from streameval.judging.alarm import AlarmRecord, Scope
from streameval.judging.incidents import causes_of
from streameval.judging.kinds import RANKING
from streameval.render import story
from streameval.simulate import transactions
from streameval.state import dumps, loads
from tests.judging.streams import DAY, START, kinds
from tests.monitoring.test_changes import change

COST = se.Cost(fp=5, fn=100)


def log(days, per_day=1_000, *, broken=(math.inf, math.inf), signal=1.0, prevalence=0.05, seed=0):
    """Labelled rows with an ROC-AUC of 0.95, but for a weaker signal on the `broken` days."""
    rng, day = np.random.default_rng(seed), np.arange(round(days * per_day)) / per_day
    label = rng.random(len(day)) < prevalence
    lead = np.where((day >= broken[0]) & (day < broken[1]), signal, 2.3)
    return pd.DataFrame(
        {"day": day, "time": START + day * DAY, "label": label}
        | {"score": rng.normal(size=len(day)) + lead * label}
        | {"shop": rng.choice(list("abc"), len(day)), "city": rng.choice(list("vwxyz"), len(day))}
    )


def fed(rows, monitor=None, *, columns=None, **options):
    monitor = monitor or se.Monitor(**{"threshold": 1.5, "cost": COST, "max_bins": 64} | options)
    more = columns(rows) if columns else {}
    monitor.add_predictions(rows["score"], label=rows["label"], time=rows["time"], **more)
    return monitor


def day_of(time):
    return (time.timestamp() - START) / DAY


def on_day(day):
    return datetime.fromtimestamp(START + day * DAY, UTC)


def area(rows):
    return pytest.approx(roc_auc_score(rows["label"], rows["score"]), abs=0.003)


def cost_of(rows):
    flagged = rows["score"] >= 1.5
    return 5 * (flagged & ~rows["label"]).sum() + 100 * (~flagged & rows["label"]).sum()


def findings(report):
    return [finding.kind for finding in report.health.findings]


def test_a_lasting_break_is_one_open_incident_for_good():
    rows = log(330, broken=(30, math.inf))
    report = fed(rows).report()
    [incident] = report.incidents
    assert (report.health.status, incident.status, incident.kind) == ("failing", "open", "ranking")
    assert day_of(incident.onset_time) == pytest.approx(30, abs=1)
    assert set(incident.alarms) == {alarm.id for alarm in report.alarms}
    assert incident.before.roc_auc == report.reference.roc_auc == area(rows.query("day < 30"))
    assert incident.since.roc_auc.value == area(rows.query("day >= 30"))
    excess = cost_of(rows) - cost_of(log(330))
    assert incident.explanation.excess_cost == pytest.approx(excess, rel=0.1)
    assert {alarm.explanation for alarm in report.alarms} - {None} == {incident.explanation}


def test_a_slow_decay_does_not_drag_the_reference_along():
    rows = log(200)
    rows["score"] -= rows["label"] * np.interp(rows["day"], [60, 200], [0, 0.84])  # to 0.85
    report = fed(rows).report()
    assert report.health.status == "failing" and day_of(report.alarms[0].time) < 130
    assert report.reference.roc_auc > 0.935


@pytest.mark.parametrize("retention", [None, "20d"])
@pytest.mark.slow
def test_a_repaired_break_is_one_incident_whose_cost_is_kept(retention):
    def stream(**scenario):
        return transactions(130, 1_000, fraud_rate=0.04, label_days=15, **scenario)

    def cost(of):
        flagged, fraud = of.predictions["score"] >= 0.5, of.truth == 1
        return 5 * (flagged & ~fraud).sum() + 100 * (~flagged & fraud).sum()

    broken = stream(scenario="sudden-decay", strength=0.8, change_day=40, repair_day=70)
    monitor = se.Monitor(
        silence="negative", maturity="15d", retention=retention, cost=COST, max_bins=64
    )
    broken.feed(monitor)
    report = monitor.report()
    [incident] = report.incidents
    assert (incident.status, incident.model) == ("recovered", "score")
    assert report.health.status != "failing"
    assert max((alarm.end_time - broken.start).days for alarm in report.alarms) <= 84
    assert (incident.end_time - broken.start).days == pytest.approx(70, abs=2)
    assert incident.explanation.excess_cost == pytest.approx(cost(broken) - cost(stream()), rel=0.2)
    since = monitor.report(since=incident.onset_time).explanation
    assert since.excess_cost == pytest.approx(incident.explanation.excess_cost, rel=0.3)


def test_now_reaches_back_over_no_onset_recovery_or_deployment():
    rows = log(60, broken=(57, math.inf))
    assert fed(rows).report().now.roc_auc.value == area(rows.query("day >= 57"))
    rows = log(60, broken=(40, 56))
    report = fed(rows).report()
    assert report.incidents[0].status == "recovered" and report.health.status == "ok"
    assert day_of(report.now.start_time) == pytest.approx(56, abs=0.2)
    rows = log(60)
    now = fed(rows, columns=lambda rows: {"model_version": rows["day"] >= 57.5}).report().now
    assert (day_of(now.start_time), now.start_row, now.is_estimate) == (57.5, 57_500, False)


def test_a_new_version_is_judged_against_the_reference():
    rows = log(60, broken=(45, math.inf))
    report = fed(rows, columns=lambda rows: {"model_version": rows["day"] >= 45}).report()
    assert [incident.status for incident in report.incidents] == ["open"]


@pytest.mark.parametrize("has_versions", [False, True])
@pytest.mark.parametrize("jump", [1, 5])
def test_a_jump_of_all_scores_is_no_fall_in_ranking(has_versions, jump):
    rows = log(70)
    is_new = rows["day"] >= 40.3
    rows["score"] += jump * is_new
    versions = {"model_version": is_new} if has_versions else {}
    report = fed(rows, columns=lambda rows: versions, cost=None).report()
    assert (report.incidents, report.health.status) == ((), "ok")
    assert kinds(report.alarms) == ([] if has_versions else ["scores"])
    assert report.reference.roc_auc == pytest.approx(0.948, abs=0.01)


def test_a_shift_is_a_warning_until_labels_show_that_the_model_held():
    rows = log(50)
    rows["score"] += 0.5 * (rows["day"] >= 40)
    rows["label"] = rows["label"].astype(float)
    waiting = fed(rows.assign(label=rows["label"].where(rows["day"] < 40))[:41_500], cost=None)
    assert (waiting.report().health.status, findings(waiting.report())[0]) == ("warning", "shift")
    report = fed(rows, cost=None).report()
    assert report.alarms[0].active and report.alarms[0].incident is None
    assert report.health.status == "ok"


def test_an_accepted_level_is_the_new_reference_and_a_further_fall_is_found():
    rows = log(120, broken=(30, math.inf), signal=1.5)
    rows["score"] -= rows["label"] * (rows["day"] >= 100)
    monitor = fed(rows.query("day < 60"))
    [incident] = monitor.report().incidents
    monitor.accept(incident.id)
    monitor = fed(rows.query("60 <= day < 100"), loads(dumps(monitor), se.Monitor))
    report = monitor.report()
    assert [(each.id, each.status) for each in report.incidents] == [(incident.id, "accepted")]
    assert report.alarms[0].ended_by == "accepted" and report.health.status == "ok"
    assert report.reference.roc_auc == area(rows.query("30 <= day < 93"))
    assert report.incidents[0].explanation.excess_cost == pytest.approx(
        incident.explanation.excess_cost, rel=0.01
    )
    with pytest.raises(ValueError, match="no open incident has the id"):
        monitor.accept(incident.id)
    later = fed(rows.query("day >= 100"), monitor).report().incidents[1]
    assert later.status == "open" and day_of(later.onset_time) == pytest.approx(100, abs=1)


def test_a_pinned_reference_is_those_rows_alone():
    rows = log(90, broken=(0, 40), signal=1.5)
    rows["score"] -= 0.8 * rows["label"] * (rows["day"] >= 60)
    report = fed(rows, reference=(on_day(40), on_day(60))).report()
    assert report.reference.roc_auc == area(rows.query("40 <= day < 60"))
    assert report.incidents[0].status == "open"
    assert fed(rows, reference="2025-01-01/2025-02-01").report().health.status == "ok"


@pytest.mark.parametrize("span", ["2025-01-01", "2025-02-01/2025-01-01", "soon/later", 7])
def test_a_reference_that_is_no_span_is_refused(span):
    with pytest.raises(ValueError, match="reference"):
        se.Monitor(reference=span)


def test_a_shuffled_log_merged_parts_and_daily_runs_tell_the_same_story():
    rows = log(50, broken=(25, 38))

    def columns(rows):
        return {"segment": {"shop": rows["shop"]}}

    def story(monitor):
        report = monitor.report().to_dict()
        return [report[key] for key in ("alarms", "incidents", "now", "reference", "health")]

    shuffled = rows.sample(frac=1, random_state=0)
    merged = fed(shuffled[:20_000], columns=columns)
    merged.merge(fed(shuffled[20_000:], columns=columns))
    daily = None
    for _, part in rows.groupby(rows["day"] // 5):
        daily = fed(part, daily and loads(dumps(daily), se.Monitor), columns=columns)
        daily.report()
    expected = story(fed(rows, columns=columns))
    assert len(expected[0]) > 1 and len(expected[1]) == 1
    assert story(fed(shuffled, columns=columns)) == story(merged) == story(daily) == expected


def test_an_alarm_keeps_its_id_when_late_rows_move_it():
    rows = log(40, broken=(30, math.inf))
    monitor = fed(rows[::3], cost=None)
    first = monitor.report().incidents[0]
    raised = monitor.report().alarms[0].time
    report = fed(rows.drop(rows.index[::3]), monitor).report()
    assert report.alarms[0].time != raised and report.incidents[0].id == first.id


def test_a_fault_in_a_later_dimension_has_its_alarm():
    rows = log(60, 2_000)
    rows["score"] -= 1.0 * (rows["label"] & (rows["city"] == "z") & (rows["day"] >= 45))
    detector = se.DriftDetector(min_change={"ranking": 0.07})
    report = fed(
        rows, columns=lambda rows: {"segment": dict(rows[["shop", "city"]])}, cost=None,
        drift=detector,
    ).report()  # fmt: skip
    [incident] = report.incidents
    assert (incident.dimension, incident.segment) == ("city", "z")
    assert incident.since.roc_auc.value == pytest.approx(0.82, abs=0.03)


def test_a_plain_break_of_a_busy_stream_is_found_within_the_hour():
    rows = log(3, 100_000, broken=(2.5, math.inf), signal=0, prevalence=0.01)
    [alarm] = [alarm for alarm in fed(rows).report().alarms if alarm.kind == "ranking"]
    assert (alarm.onset_time, alarm.time) == (on_day(2.5), on_day(2.5 + 1 / 24))


def test_a_break_is_found_at_five_rows_a_day_and_in_rows_dated_by_month():
    rows = log(900, 5, broken=(700, math.inf), signal=0.3, prevalence=0.5)
    assert [each.status for each in fed(rows, cost=None).report().incidents] == ["open"]
    rows = log(900, 20, broken=(730, math.inf), prevalence=0.2)
    rows["time"] = pd.to_datetime(rows["time"], unit="s").dt.to_period("M").dt.start_time
    [incident] = fed(rows, cost=None).report().incidents
    assert incident.status == "open" and abs(day_of(incident.onset_time) - 730) <= 31


def test_one_invoice_with_many_lines_counts_once():
    rows = log(60, 3_000, prevalence=0.005).assign(invoice=lambda rows: rows.index)
    invoice = rows.index[-400:-370]
    rows.loc[invoice, ["label", "invoice"]] = True, -1
    assert fed(rows, cost=None).report().health.status == "failing"
    report = fed(rows, columns=lambda rows: {"entity": rows["invoice"]}, cost=None).report()
    assert report.incidents == () and report.health.status != "failing"


def test_a_break_in_the_last_days_of_an_old_log_shows_once_its_labels_are_in():
    rows = log(60)
    rows["score"] -= 2.3 * (rows["label"] & (rows["day"] >= 56) & (rows.index % 2 == 0))
    reported = rows["time"] + np.where(rows["score"] >= 1.5, 0.1, 10) * DAY

    def status(day):
        options = {"silence": "negative", "maturity": "11d", "as_of": on_day(day), "cost": None}
        positives = rows.assign(label=rows["label"].where(rows["label"]).astype(float))
        monitor = fed(positives, columns=lambda _: {"label_time": reported}, **options)
        return monitor.report().drift_status["ranking"]

    assert (status(60), status(72)) == ("watching", "alarm")


def test_ok_says_what_it_could_miss_and_too_few_positives_are_unknown():
    report = fed(log(40)).report()
    assert report.health.status == "ok"
    assert (
        report.reference.roc_auc - report.now.roc_auc.interval[0] <= report.health.could_miss < 0.03
    )
    sparse = fed(log(500, 5, prevalence=0.01, broken=(0, 500), signal=1.4)).report()
    assert (sparse.health.status, findings(sparse)) == ("unknown", ["not_enough_data"])
    assert sparse.health.could_miss > 0.1


def test_a_fall_within_the_streams_wandering_is_a_warning():
    rows = log(100, 2_000)
    strength = np.append(np.resize([0, 0.6, -0.3, 0.3], 13), [0.6, 0.6])
    rows["score"] -= rows["label"] * strength[((rows["day"] + 5) // 7).astype(int)]
    report = fed(rows, cost=None).report()
    assert (report.health.status, findings(report)) == ("warning", ["below_reference"])
    assert story.cards(report)[1].headline == "Ranking is below its reference"


@pytest.mark.parametrize("maturity", [None, "10d"])
@pytest.mark.parametrize(("silent_days", "found"), [(13, False), (16, True)])
def test_one_rule_says_when_a_weekly_export_has_stalled(maturity, silent_days, found):
    rows = log(56 + silent_days, 300)
    monitor = se.Monitor(silence="negative", maturity=maturity, threshold=1.5)
    monitor.add_predictions(rows["score"], id=rows.index, time=rows["time"])
    positives = rows.query("label and day < 56")
    monitor.add_labels(positives.index, label_time=START + (positives["day"] // 7 + 1) * 7 * DAY)
    assert ("labels_stalled" in findings(monitor.report())) == found


def by_shop(rows):
    return {"segment": rows["shop"]}


@pytest.mark.slow
def test_an_old_label_or_a_merge_erases_no_incident_that_the_fine_scale_has_dropped():
    rows = log(300, 600, broken=(30, 30.125), signal=-2, prevalence=0.2)
    monitor = se.Monitor(threshold=1.5, max_bins=64)
    monitor.add_predictions([0.0], id=["old"], time=[START])
    for _, part in rows.groupby(rows["day"] // 60):
        incidents = fed(part, monitor).report().incidents
    [before] = incidents
    monitor.add_labels(["old"], [1])
    monitor.merge(se.Monitor(threshold=1.5, max_bins=64))
    [after] = monitor.report().incidents
    assert (after.id, after.status, after.end_time) == (before.id, "recovered", before.end_time)
    assert after.explanation.excess_cost == pytest.approx(before.explanation.excess_cost, abs=2)


@pytest.mark.slow
def test_a_segment_stays_broken_once_its_reference_is_gone_and_can_still_recover():
    rows = log(1_300, 300, prevalence=0.1)
    rows["shop"] = np.where(np.arange(len(rows)) % 25, "large", "small")
    is_hit = (rows["shop"] == "small") & rows["day"].between(200, 1_200)
    rows.loc[is_hit, "score"] -= 1.3 * rows["label"]
    monitor = se.Monitor(threshold=1.5, max_bins=64, every="1mo")
    for _, part in rows[rows["day"] < 1_200].groupby(rows["day"] // 200):
        fed(part, monitor, columns=by_shop).report()
    report = fed(rows[:1], monitor, columns=by_shop).report()
    assert (report.health.status, report.incidents[-1].segment) == ("failing", "small")
    report = fed(rows[rows["day"] >= 1_200], monitor, columns=by_shop).report()
    assert (report.health.status, report.incidents[-1].status) == ("ok", "recovered")


def test_a_fall_is_a_warning_while_the_alarms_wait_for_labels_with_no_times():
    report = fed(log(60, 300, broken=(40, 60)), maturity="30d").report()
    assert findings(report) == ["below_reference"]
    assert report.health.findings[0].message.figures["alarms_wait"]
    assert fed(log(80, 300, broken=(40, 80)), maturity="30d").report().health.status == "failing"


@pytest.mark.parametrize("span", ["2024-01-01/2024-02-01", "2026-01-01/2026-02-01"])
def test_a_pinned_span_with_no_rows_is_named_and_turns_off_no_alarm(span):
    report = fed(log(60, 300, broken=(40, 60)), reference=span).report()
    assert findings(report) == ["alarm", "reference_empty"]
    assert report.reference.roc_auc == pytest.approx(0.95, abs=0.01)


def test_an_acceptance_holds_against_the_old_level_and_through_a_merge():
    rows = log(70, 300, broken=(40, 70))
    monitor = fed(rows[rows["day"] < 60], columns=by_shop)
    monitor.accept(monitor.report().incidents[0].id)
    for _, part in rows[rows["day"] >= 60].groupby(rows["day"] // 2):
        assert "below_reference" not in findings(fed(part, monitor, columns=by_shop).report())
    merged = se.Monitor(threshold=1.5, cost=COST, max_bins=64)
    merged.merge(monitor)
    assert [incident.status for incident in merged.report().incidents] == ["accepted"]
    assert merged.report().alarms == monitor.report().alarms


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_rescale_stays_harmless_however_long_it_lasts(seed):
    rows = log(100, 300, seed=seed)
    rows["score"] = 1 / (1 + np.exp(-rows["score"])) / np.where(rows["day"] >= 40, 10, 1)
    for days in (50, 60, 75, 100):
        report = fed(rows[rows["day"] < days], cost=None).report()
        assert not report.incidents
        assert report.reference.roc_auc == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(("end", "leader"), [(None, "segment"), (90, "segment"), (52, "whole")])
def test_an_incident_is_told_by_a_harm_that_lasts_and_not_by_a_brief_one(end, leader):
    def record(id, scope, onset, end):
        return AlarmRecord(
            kind=RANKING, scope=scope, onset=onset, raised=onset + 2, window=2, step=1, before=0.05,
            after=0.2, cut=None, at_equal_age=False, end=end, ended_by=end and "recovery", id=id,
        )  # fmt: skip

    [cause] = causes_of(
        [record("segment", Scope(0, 0, 1), 40, end), record("whole", Scope(), 41, 50)]
    )
    assert cause.by_gravity[0].id == leader


def test_no_recall_mixes_two_thresholds():
    rows = log(60)
    monitor = fed(rows[rows["day"] < 30])
    monitor = change(monitor, threshold=3.0, cost=COST, max_bins=64)
    report = fed(rows[(rows["day"] >= 30) & (rows["day"] < 33)], monitor).report()
    assert math.isnan(report.reference.recall)
    assert report.now.recall.value == pytest.approx(0.24, abs=0.07)
    report = fed(rows[rows["day"] >= 33], monitor).report()
    assert report.reference.recall == pytest.approx(0.24, abs=0.03)


def test_a_week_whose_positives_are_reported_early_does_not_rank_backwards():
    rows = log(400, 8, prevalence=0.3, seed=1)
    rng = np.random.default_rng(1)
    is_early = rows["day"].between(300, 307)
    rows.loc[is_early, "label"] = rng.random(is_early.sum()) < 0.5
    rows.loc[is_early, "score"] = rng.normal(size=is_early.sum()) + 2.3 * rows["label"][is_early]
    delay = np.where(is_early, 0, rng.exponential(25, len(rows)).clip(max=89)) * DAY
    monitor = se.Monitor(threshold=1.5, silence="negative", maturity="90d")
    monitor.add_predictions(rows["score"], id=rows.index, time=rows["time"])
    found = rows["label"] & (rows["time"] + delay < START + 400 * DAY)
    monitor.add_labels(rows.index[found], label_time=(rows["time"] + delay)[found])
    assert "ranking" not in kinds(monitor.report().alarms)


def test_rows_that_lose_their_times_are_not_passed_over_in_silence():
    rows = log(60, 300, broken=(40, 60))
    monitor = fed(rows[rows["day"] < 40])
    later = rows[rows["day"] >= 40]
    monitor.add_predictions(later["score"], label=later["label"])
    assert findings(monitor.report()) == ["rows_skipped"]
