import math
from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from streameval import render, simulate
from streameval.nowcast import Estimate
from streameval.render import advice, incidents, story, style, wording
from streameval.render.page import live_body
from streameval.report.report import Finding, Health
from streameval.report.sentences import NEEDS_NEW_STATE
from tests.monitoring.test_changes import change
from tests.render.streams import (
    AWKWARD,
    COST,
    DAY,
    START,
    alarm,
    columns,
    full,
    incident,
    level,
    report_of,
    with_alarms,
)

ROWS = {"score": [0.9, 0.7, 0.4, 0.2], "label": [1, 0, 1, 0], "amount": [10, 20, 300, 40]}
NOW, CHANGED, COSTS, NEXT = range(4)


def card(report, number):
    return story.cards(report)[number]


def words(report, number):
    found = card(report, number)
    return " ".join([found.headline, *found.sentences, *found.more])


def broken_rows(until=20):
    """Half of the positives look negative from day 10 until another."""
    rows = columns(30_000)
    day = (rows["time"] - START.timestamp()) // DAY
    hidden = rows["label"] & (day >= 10) & (day < until) & (np.arange(len(day)) % 2 == 0)
    rows["score"][hidden] = rows["score"][~rows["label"]][: hidden.sum()]
    return rows, day


@cache
def broken(until=20):
    return report_of(broken_rows(until)[0], every="1d", cost=COST, drift=True)


@cache
def sound():
    return report_of(columns(30_000), every="1d", cost=COST, drift=True)


def warned(report, kind):
    findings = [Finding(kind, "warning", "Look here."), *report.health.findings]
    return replace(report, health=Health.of(findings, report.health.could_miss))


def labels(report):
    figure = render.timeline(report)
    levels = {trace.name for trace in figure.data if trace.meta}
    return levels | {label.text for label in figure.layout.annotations}


def test_a_break_is_told_in_the_figures_of_the_json():
    report, (rows, _) = broken(), broken_rows()
    data = report.to_dict()
    [found] = data["incidents"]
    before, since = found["before"]["roc_auc"], found["since"]["roc_auc"]["value"]
    now, newest = data["now"]["roc_auc"]["value"], slice(data["now"]["start_row"], None)
    truth = roc_auc_score(rows["label"][newest], rows["score"][newest])
    assert now == pytest.approx(truth, abs=0.005)
    assert story.health(report).headline == "Failing, with 1 open incident"
    assert (card(report, NOW).headline, card(report, NOW).tone) == (f"ROC-AUC {now:.2f}", "alarm")
    assert f"The reference is ROC-AUC {data['reference']['roc_auc']:.2f}" in words(report, NOW)
    assert card(report, CHANGED).headline.startswith("Ranking got worse around 1")
    assert f"ROC-AUC went from {before:.2f} to {since:.2f}," in words(report, CHANGED)
    excess = found["explanation"]["excess_cost"]
    assert card(report, COSTS).headline == f"{excess:,.0f} more than usual so far"
    assert words(report, NEXT).count(f"--accept {found['id']} ") == 1
    assert {f"Before: {before:.2f}", f"Since: {since:.2f}"} <= labels(report)


def test_without_periods_a_break_is_told_all_the_same():
    report = report_of(broken_rows()[0], cost=COST, drift=True)
    for number in (NOW, COSTS):
        assert card(report, number).headline == card(broken(), number).headline


def test_the_present_starts_at_a_break_of_the_last_days():
    rows, _ = broken_rows()
    report = report_of({name: column[:18_000] for name, column in rows.items()}, drift=True)
    assert report.now.roc_auc.value < 0.8 < 0.9 < report.overall.roc_auc
    assert card(report, NOW).headline == f"ROC-AUC {report.now.roc_auc.value:.2f}"
    assert "the rows since the incident began on 1" in words(report, NOW)


def test_the_present_starts_at_the_version_that_replaced_a_bad_one():
    rows, day = broken_rows(until=18)
    versions = np.select([day < 10, day < 18], ["good", "bad"], "mended")
    report = report_of(rows | {"model_version": versions}, every="1d", drift=True)
    assert report.now.roc_auc.value == pytest.approx(0.97, abs=0.02)
    assert "since version mended was deployed on 21 Mar 2025" in words(report, NOW)


def test_a_recovered_incident_is_told_as_over_and_starts_the_present():
    over = alarm(active=False, ended_by="recovery")
    now = level(0.95, start_row=4_500, start_time=START + timedelta(days=15))
    report = replace(with_alarms(sound(), [over], incident(over, until=15)), now=now)
    assert words(report, CHANGED) == (
        "Ranking got worse for a time, from 13 Mar 2025 ROC-AUC went from 0.96 to 0.71, and the "
        "share caught from 50.0% to 25.0%. It recovered around 18 Mar 2025."
    )
    assert "since it recovered on 18 Mar 2025" in words(report, NOW)
    assert "--accept" not in words(report, NEXT)
    assert "Meanwhile: 0.71" in labels(report)


def test_the_cost_of_an_untimed_incident_that_is_over_does_not_run_to_the_present():
    report = report_of(broken_rows(until=15)[0] | {"time": None}, drift=True)
    [entry] = incidents.entries(report)
    assert entry.incident.status == "recovered"
    assert entry.sentences[2].startswith("While it lasted, the model missed")


def test_an_accepted_incident_is_not_called_recovered():
    monitor = se.Monitor(every="1d")
    monitor.add_predictions(**broken_rows()[0])
    monitor.accept(monitor.report().incidents[0].id)
    report = monitor.report()
    assert "It was accepted as the new normal" in words(report, CHANGED)
    assert "recovered" not in words(report, CHANGED) and "--accept" not in words(report, NEXT)


def test_an_open_incident_of_all_rows_leads_and_otherwise_the_newest():
    whole, later = alarm(day=5), alarm("cost", 17, active=False)
    part, shift = alarm(day=12, dimension="channel", segment="web"), alarm("scores", 19)
    found = incident(whole), incident(part), incident(later, until=18)
    report = with_alarms(sound(), [whole, part, later, shift], *found)
    assert card(report, CHANGED).headline == "Ranking got worse around 6 Mar 2025"
    assert words(report, CHANGED).endswith("The report has 2 other incidents.")
    report = replace(report, incidents=found[1:])
    assert card(report, CHANGED).headline == "Ranking got worse in channel web around 13 Mar 2025"
    report = replace(report, incidents=(incident(whole, until=8), found[2]))
    assert card(report, CHANGED).headline == "Cost rose for a time, from 18 Mar 2025"


def test_an_unknown_level_falls_back_on_the_alarms_own_and_is_not_drawn():
    unknown = incident(alarm(), since=level(math.nan, is_estimate=True))
    report = with_alarms(sound(), [alarm()], unknown)
    assert "from 0.950 to 0.800, as it read on young labels when" in words(report, CHANGED)
    assert labels(report) == {"<b> 1 </b>"}


def test_a_rise_in_cost_is_not_told_by_a_ranking_that_got_better():
    dearer = alarm("cost", before=0.2, after=0.8)
    report = with_alarms(sound(), [dearer], incident(dearer, since=level(0.99)))
    assert "per row went from 0.2 to 0.8" in card(report, CHANGED).sentences[0]


def test_the_live_page_advises_its_button_in_place_of_a_flag():
    report = with_alarms(sound(), [alarm()], incident(alarm()))
    assert "--accept" in render.html(report)
    assert "--accept" not in live_body(report).html


@pytest.mark.parametrize("negatives", [0, 200])
def test_rows_with_no_label_are_counted_in_sight_and_lead_the_advice(negatives):
    """Only the positives have labels, and the negatives that look most like them."""
    rows, monitor = columns(), se.Monitor()
    highest = np.argsort(rows["score"] * ~rows["label"])[::-1][:negatives]
    known = np.append(np.flatnonzero(rows["label"]), highest)
    monitor.add_predictions(rows["score"], id=range(6_000))
    monitor.add_labels(known, rows["label"][known])
    report = monitor.report()
    assert f"{6_000 - len(known):,} left out with no label" in wording.scope(report)
    assert card(report, NEXT).headline == "Say what a missing label means"


def test_a_shift_alone_is_no_failure_and_is_harmless_once_labels_show_it():
    report = with_alarms(sound(), [alarm("scores", message="The share fell.")])
    assert story.health(report).headline == "OK"
    assert words(report, CHANGED).startswith(
        "Scores shifted around 13 Mar 2025 The share fell. It seems harmless"
    )
    report = warned(report, "shift")
    assert (story.health(report).headline, story.health(report).sentences) == (
        "Warning",
        ["Look here."],
    )
    assert "harmless" not in words(report, CHANGED)
    assert card(report, NEXT).headline == "Find what shifted"


def test_ok_says_what_fall_it_rules_out():
    report = replace(sound(), health=Health("ok", (), 0.0312))
    assert story.health(report).sentences == [
        "The newest rows rule out a fall in ROC-AUC of more than 0.031."
    ]


def test_a_level_below_the_reference_does_not_blame_the_data():
    assert card(warned(sound(), "below_reference"), NEXT).headline == "Find the cause"


def test_money_by_hand():
    report = report_of(ROWS, cost=se.Cost(fp=5, fn="amount"))
    assert words(report, COSTS).startswith("305.00 lost That is 2,950.0% more than flagging every")
    assert "a miss costs its amount" in words(report, COSTS)
    assert card(report, NEXT).headline == "Wait for more labelled rows"


def test_the_threshold_that_is_advised_saves_what_is_said():
    rows = columns()
    report = report_of(rows, cost=COST)

    def cost(threshold):
        flag = rows["score"] >= threshold
        return 5 * (flag & ~rows["label"]).sum() + rows["amount"][~flag & rows["label"]].sum()

    best = float(card(report, NEXT).headline.removeprefix("Consider a threshold of "))
    assert f"would have saved {cost(0.5) - cost(best):,.0f} over all rows" in words(report, NEXT)
    tuned = report_of(rows, cost=COST, threshold=best)
    assert card(tuned, NEXT).headline == "Nothing is called for"


@pytest.mark.parametrize(("days", "threshold"), [(2, 0.05), (4, 0.5), (25, 0.1)])
def test_a_young_version_is_not_said_to_need_nothing(days, threshold):
    stream = simulate.transactions(70, 2_000, fraud_rate=0.02, label_days=14, seed=1)
    rows = {name: stream.predictions[name] for name in ("score", "id", "time", "amount")}
    is_new = rows["time"] > rows["time"][-1] - np.timedelta64(days, "D")
    monitor = se.Monitor(cost=COST, silence="negative", maturity="14d", threshold=threshold)
    monitor.add_predictions(**rows, model_version=np.where(is_new, "new", "old"))
    monitor.add_labels(**stream.labels)
    expected = "Nothing is called for No other threshold would have done much better."
    if days < 14:
        expected = "Wait for more labels The rows of the version in use are too young to judge"
    assert words(monitor.report(), NEXT).startswith(expected)


@pytest.mark.parametrize("weight", [1, 100])
def test_a_version_with_few_positives_is_not_said_to_need_nothing(weight):
    rows = columns(6_000) | {"weight": np.full(6_000, weight)}
    version = np.where(rows["time"] < START.timestamp() + 19 * DAY, "old", "new")
    report = report_of(rows | {"model_version": version}, cost=COST, threshold=0.438, drift=True)
    assert "version in use have too few positives" in words(report, NEXT)


@pytest.mark.parametrize("weight", [1e-4, 1, 100])
@pytest.mark.parametrize(("threshold", "headline"), [(0.9, "Consider a"), (None, "Nothing is")])
def test_the_scale_of_the_weights_does_not_change_the_advice(weight, threshold, headline):
    rows = columns(6_000) | {"weight": np.full(6_000, weight)}
    threshold = threshold or report_of(rows, cost=COST).overall.cheapest.threshold
    report = report_of(rows, cost=COST, threshold=threshold)
    assert card(report, NEXT).headline.startswith(headline)


def test_a_challengers_estimated_mistakes_are_whole():
    stream = simulate.transactions(20, 2_000, fraud_rate=0.03, label_days=2, block=0.5, holdout=0.2)
    options = {"decision": "action", "holdout": "holdout", "silence": "negative"}
    report = se.evaluate(
        stream.predictions, labels=stream.labels, score=["score", "challenger"], **options
    )
    gap = abs(report.models["challenger"].at_equal_alerts.cost_difference)
    assert not gap.is_integer() and f"challenger makes {round(gap)} " in advice.contest(report)


def test_young_rows_never_advise_flagging_less():
    rows = columns()
    monitor = se.Monitor(silence="negative", threshold=0.05, drift=False)
    monitor.add_predictions(rows["score"], id=range(6_000))
    monitor.add_labels(np.flatnonzero(rows["label"][:3_000]))
    report = monitor.report()
    assert report.overall.cheapest.threshold > 0.05 and "hindsight" not in words(report, NEXT)
    assert card(report, NOW).headline.endswith("so far") and "may change" in words(report, NOW)


def test_without_prices_there_are_mistakes_and_no_money():
    said = words(report_of(ROWS), COSTS)
    assert said.startswith("2 mistakes It missed 1 and wrongly flagged 1.")
    assert "cost" not in said


@pytest.mark.parametrize(
    ("stream", "headline", "step"),
    [
        ("empty", "Nothing to measure yet", "Wait for labels"),
        ("no labels", "Nothing to measure yet", "Wait for labels"),
        ("no positives", "Only one class so far", "Check the threshold first"),
        ("upside down", "Worse than guessing", "Check the model's scores"),
    ],
)
def test_quality_is_not_claimed_where_there_is_none(stream, headline, step):
    assert [card(AWKWARD[stream](), it).headline for it in (NOW, NEXT)] == [headline, step]


@pytest.mark.parametrize(
    ("status", "headline"),
    [
        ({}, "Not checked"),
        ({"ranking": "not enough data"}, "Too early to tell"),
        ({"ranking": "watching"}, "No change found"),
    ],
)
def test_no_alarm_is_good_news_only_if_something_was_watching(status, headline):
    assert card(replace(with_alarms(full(), []), drift_status=status), CHANGED).headline == headline


def test_an_estimate_that_is_withheld_is_too_early_to_say():
    now = level(math.nan, is_estimate=True, start_time=START + timedelta(days=16))
    assert words(replace(full(), now=now), NOW).startswith(
        "Too early to say The labels of the rows since 19 Mar 2025 are still coming."
    )


def test_labels_on_every_row_are_measured_whatever_the_maturity():
    report = report_of(columns(), every="7d", maturity="0s")
    assert report.periods[-1].status == "provisional"
    assert card(report, NOW).headline == f"ROC-AUC {report.now.roc_auc.value:.2f}"
    assert "measured" in words(report, NOW) and "so far" not in words(report, COSTS)


def test_savings_name_their_baseline_when_it_is_flagging_everything():
    said = words(report_of(ROWS, cost=se.Cost(fp=5, fn=6), threshold=0.3), COSTS)
    assert said.startswith("5.00 lost That is 50.0% less than flagging every row.")
    said = words(report_of(ROWS, cost=se.Cost(fp=6, fn=5), threshold=0.3), COSTS)
    assert said.startswith("6.00 lost That is 40.0% less than with no model.")


def test_a_benefit_is_gained_and_weights_are_named():
    said = words(report_of(ROWS | {"weight": [1, 2, 1, 1]}, cost=se.Cost(tp=-20)), COSTS)
    assert said.startswith("17.00 gained It missed 1 and wrongly flagged 2, counting rows by")


def test_an_undefined_test_is_not_called_a_draw():
    scores = {"a": [0.9, 0.1, 0.2], "b": [0.1, 0.8, 0.9]}
    said = advice.contest(report_of({"score": scores, "label": [1, 0, 0]}))
    assert said.endswith("which may be chance. Too few rows to compare in ROC-AUC: b.")


def moved(threshold, rows=None):
    """A report whose threshold went from 0.5 to another after 12 of 20 days."""
    rows, options = rows or columns(), {"cost": COST, "every": "1d"}
    monitor, cut = se.Monitor(**options), len(rows["score"]) * 12 // 20
    for part in (slice(cut), slice(cut, None)):
        piece = {name: column[part] for name, column in rows.items()}
        monitor.add_predictions(piece.pop("score"), **piece)
        monitor = change(monitor, **options, threshold=threshold)
    return monitor.report()


def test_a_new_threshold_is_named_and_is_no_break():
    report = moved(0.9, columns(30_000))
    assert story.health(report).headline == "OK"
    assert words(report, CHANGED).startswith("No change found")
    assert "threshold was changed from 0.5 to 0.9 after 14 Mar 2025" in words(report, CHANGED)
    assert "the threshold in use at the time catches" in words(report, NOW)
    assert "the threshold in use flags no row" in words(moved(2), NOW)


def test_the_threshold_that_was_just_taken_is_not_advised_again():
    advised = card(report_of(columns(), cost=COST), NEXT).headline
    report = moved(float(advised.removeprefix("Consider a threshold of ")))
    assert card(report, NEXT).headline == "Nothing is called for"


def test_the_cost_of_a_break_says_if_a_new_threshold_has_a_part_in_it():
    report = moved(0.9, broken_rows()[0])
    assert "more than usual" in card(report, COSTS).headline
    assert "The threshold was changed at 2025-03-1" in words(report, COSTS)


def test_the_whole_streams_cost_is_not_taken_for_that_of_a_change():
    report = with_alarms(sound(), [alarm("scores")])
    assert card(report, COSTS).headline.endswith("lost in all")
    assert card(report, COSTS).sentences[0].endswith("is not what a change has cost.")


def test_a_figure_of_few_rows_comes_with_its_interval():
    report = report_of(ROWS)
    assert "on few rows Its 95% interval is 0." in words(report, NOW)
    assert "few rows" not in words(report_of(columns()), NOW)


@cache
def simulated(scenario):
    monitor = se.Monitor(cost=COST, every="2d", silence="negative", maturity="8d")
    options = {"days": 40, "per_day": 1_500, "fraud_rate": 0.03, "label_days": 6}
    if scenario != "none":
        options |= {"days": 50, "change_day": 35, "strength": 0.8}
    for day in simulate.transactions(scenario=scenario, **options).replay("2d"):
        day.feed(monitor, dimension="channel")
    return monitor.report()


@pytest.mark.parametrize(("gap", "said"), [(0.03, "too high."), (-0.03, "too low."), (0, "young.")])
def test_which_way_young_rows_err_is_what_this_stream_has_shown(gap, said):
    report = simulated("none")
    area = Estimate(so_far=0.9, usual_at_this_age=report.reference.roc_auc + gap)
    report = replace(report, nowcast=replace(report.nowcast, roc_auc=area))
    assert card(report, NOW).headline == f"ROC-AUC {report.now.roc_auc.value:.2f}, estimated"
    assert any(sentence.endswith(said) for sentence in card(report, NOW).more)


def test_the_alarms_of_one_break_have_one_cost():
    report = simulated("takeover")
    [entry] = incidents.entries(report)
    titles = {notice.title for notice in entry.notices}
    assert {"Ranking got worse", "Ranking got worse in channel app"} <= titles
    assert render.html(report).count("That has cost") == 1


def test_a_break_in_all_segments_blames_none():
    assert "No segment stands out" in words(simulated("sudden-decay"), CHANGED)
    assert "No segment stands out" not in words(simulated("takeover"), CHANGED)


def test_stalled_labels_leave_the_present_and_the_cost_unknown():
    stall = Health.of([Finding("labels_stalled", "warning", "Stalled.")])
    now = replace(simulated("none").now, roc_auc=level(math.nan).roc_auc)
    report = replace(simulated("none"), health=stall, nowcast=None, now=now)
    assert [card(report, it).headline for it in (NOW, COSTS)] == ["Not known"] * 2
    assert words(report, COSTS).endswith("lacks misses, and counts catches as wrong flags.")


def test_advice_that_a_restart_would_refuse_says_so():
    rows = columns()
    monitor = se.Monitor(silence="negative")
    monitor.add_predictions(rows["score"], id=range(6_000))
    monitor.add_labels(np.flatnonzero(rows["label"]))
    report = monitor.report()
    assert f"get a nowcast. {NEEDS_NEW_STATE}" in words(report, NEXT)
    assert any(it.endswith(f"as provisional. {NEEDS_NEW_STATE}") for it in report.notes)
    monitor.add_labels(range(10_000, 10_100))
    assert f"'number'. {NEEDS_NEW_STATE}" in story.health(monitor.report()).sentences[0]


def test_marks_of_new_settings_look_like_no_line_of_figures():
    report = moved(0.9)
    [mark] = [it for it in render.timeline(report).layout.shapes if it.xref == "x"]
    assert (mark.line.color, mark.line.dash) == (style.BLUE, "longdash")
    assert "Upright blue lines are new settings." in render.html(report)


def test_the_story_says_what_decided_even_where_the_threshold_agrees():
    rows = ROWS | {"action": [1, 1, 0, 0]}
    assert "the logged decision catches" in words(se.evaluate(rows, decision="action"), NOW)
    assert "a threshold of 0.5 catches" in words(se.evaluate(rows), NOW)


def test_without_prices_rare_positives_bring_no_advice_to_flag_less():
    rng = np.random.default_rng(0)
    label = rng.random(20_000) < 0.02
    report = se.evaluate({"label": label, "score": rng.normal(size=20_000) + label}, threshold=1.5)
    assert report.tuning.cheapest.threshold > 3
    assert card(report, NEXT).headline == "Say what mistakes cost"


def test_advice_on_light_rows_does_not_round_the_alerts_to_nothing():
    scores = [0.9] * 100 + [0.6] * 300 + [0.1] * 600
    log = {"score": scores, "label": [1] * 90 + [0] * 890 + [1] * 20}
    report = se.evaluate(log | {"w": [0.001] * 1_000}, weight="w", cost=se.Cost(fp=1, fn=3))
    assert "with 0.100 alerts in place of 0.400" in se.render.html(report)
