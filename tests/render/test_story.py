from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from streameval import render, simulate
from streameval.monitoring.report import NEEDS_NEW_STATE, Finding, Health
from streameval.render import advice, story, style
from tests.monitoring.test_changes import change
from tests.render.streams import AWKWARD, COST, DAY, START, alarm, columns, full, report_of

ROWS = {"score": [0.9, 0.7, 0.4, 0.2], "label": [1, 0, 1, 0], "amount": [10, 20, 300, 40]}
NOW, CHANGED, COSTS, NEXT = range(4)


def card(report, number):
    return story.cards(report)[number]


def words(report, number):
    found = card(report, number)
    return " ".join([found.headline, *found.sentences])


def broken_rows(until=20):
    """Half of the positives look negative from day 10 until another."""
    rows = columns(12_000)
    day = (rows["time"] - START.timestamp()) // DAY
    hidden = rows["label"] & (day >= 10) & (day < until) & (np.arange(len(day)) % 2 == 0)
    rows["score"][hidden] = rows["score"][~rows["label"]][: hidden.sum()]
    return rows, day


@cache
def broken(until=20):
    return report_of(broken_rows(until)[0], every="1d", cost=COST)


def mean_auc(days):
    rows, day = broken_rows()
    parts = [(rows["label"][day == it], rows["score"][day == it]) for it in days]
    return np.average([roc_auc_score(*it) for it in parts], weights=[y.sum() for y, _ in parts])


def test_a_break_is_told_in_the_figures_of_the_timeline_and_not_the_alarms_own():
    report = replace(broken(), alarms=(alarm(before=0.999, after=0.901),))
    before, after, now = (f"{mean_auc(range(*it)):.2f}" for it in ((10,), (10, 20), (16, 20)))
    assert words(report, CHANGED) == (
        f"Ranking got worse around 13 Mar 2025 ROC-AUC fell from {before} in the periods before "
        f"to {after} in the ones after."
    )
    assert (card(report, NOW).headline, card(report, NOW).tone) == (f"ROC-AUC {now}", "alarm")
    labels = {it.text for it in render.timeline(report).layout.annotations}
    assert {f"<b>Before: {before}</b>", f"<b>After: {after}</b>"} <= labels


def test_a_change_began_with_the_first_alarm_that_another_took_over_from():
    alarms = alarm(day=12, active=False, ended_by="further change"), alarm(day=17)
    assert card(replace(broken(), alarms=alarms), CHANGED).headline.endswith("13 Mar 2025")


@pytest.mark.parametrize(
    ("until", "when", "step"),
    [(20, "worse around", "Find the cause"), (15, "for a time, from", "Consider a")],
)
def test_a_fall_that_became_the_norm_stands_until_the_periods_are_back(until, when, step):
    end = {"end_row": 4_500, "end_time": START + timedelta(days=15), "ended_by": "new level"}
    report = replace(broken(until), alarms=(alarm(active=False, **end),))
    assert card(report, CHANGED).headline.endswith(f"{when} 13 Mar 2025")
    assert card(report, NEXT).headline.startswith(step)
    assert ("recovered" in words(report, CHANGED)) == (until == 15)


def test_without_periods_a_break_is_not_told_by_the_whole_streams_figures():
    rows, _ = broken_rows()
    report = report_of(rows, cost=COST, drift=True)
    told = next(it for it in report.alarms if it.kind == "ranking").explanation
    since = rows["label"] & (rows["time"] >= told.since.timestamp())
    assert (
        card(report, NOW).headline
        == f"{(rows['score'][since] >= 0.5).mean():.1%} of positives caught"
    )
    assert card(report, COSTS).headline == f"{told.excess_cost:,.0f} more than usual"


def test_the_gravest_change_leads():
    alarms = alarm("scores", 3), alarm("ranking", 5, segment="web"), alarm("ranking", 12)
    assert card(replace(full(), alarms=alarms), CHANGED).headline.endswith(
        "worse around 13 Mar 2025"
    )


def test_a_shift_of_the_scores_names_its_cut_and_claims_no_harm():
    message = "The share of scores above 0.0007 fell from 85% to 36%."
    said = words(replace(full(), alarms=(alarm("scores", message=message),)), CHANGED)
    assert said.endswith(f"{message} That alone does not show that the model has got worse.")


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


def test_young_rows_never_advise_flagging_less():
    rows = columns()
    monitor = se.Monitor(silence="negative", threshold=0.05, drift=False)
    monitor.add_predictions(rows["score"], id=range(6_000))
    monitor.add_labels(np.flatnonzero(rows["label"][:3_000]))
    report = monitor.report()
    assert report.overall.cheapest.threshold > 0.05 and "hindsight" not in words(report, NEXT)
    assert card(report, NOW).headline.endswith("so far") and "may flatter" in words(report, NOW)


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
    assert card(replace(full(), alarms=(), drift_status=status), CHANGED).headline == headline


def test_provisional_periods_without_a_nowcast_are_dated_and_not_judged():
    assert words(full(), NOW).startswith("Too early to say From 19 Mar 2025 on")


def test_the_periods_before_a_break_do_not_stand_for_the_present():
    report = report_of(broken_rows()[0], every="1d", maturity="3d")
    mature = sum(it.status != "provisional" for it in report.periods)
    said = words(replace(report, alarms=(alarm(),)), NOW)
    assert f"since the change: ROC-AUC {mean_auc(range(10, mature)):.2f}, and" in said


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
    report = replace(broken(), alarms=(alarm("scores"),))
    assert card(report, COSTS).headline.endswith("lost in all")
    assert card(report, COSTS).sentences[0].endswith("is not what the change has cost.")


def test_a_figure_of_few_rows_comes_with_its_interval():
    report = report_of(ROWS)
    assert "on few rows Its 95% interval is 0." in words(report, NOW)
    assert "few rows" not in words(report_of(columns()), NOW)


def test_the_good_periods_before_an_alarm_ends_do_not_dilute_a_break():
    end = {"end_row": 10_800, "end_time": START + timedelta(days=18), "ended_by": "recovery"}
    report = replace(broken(14), alarms=(alarm(active=False, **end),))
    low = f"{mean_auc(range(10, 14)):.2f}"
    assert f"to {low} in those up to 17 Mar 2025. It has since recovered." in words(report, CHANGED)
    labels = {it.text for it in render.timeline(report).layout.annotations}
    assert f"<b>Meanwhile: {low}</b>" in labels
    assert words(report, NOW).startswith("ROC-AUC 0.9") and "Over the newest" in words(report, NOW)


@cache
def simulated(scenario):
    monitor = se.Monitor(cost=COST, every="2d", silence="negative", maturity="8d")
    options = {"days": 40, "per_day": 1_500, "fraud_rate": 0.03, "label_days": 6}
    for day in simulate.transactions(scenario=scenario, **options).replay("2d"):
        day.feed(monitor, dimension="channel")
    return monitor.report()


def with_cost(found, excess_cost, **fields):
    return replace(found, explanation=replace(found.explanation, excess_cost=excess_cost), **fields)


def ranking_alarm(report):
    return next(it for it in report.alarms if it.kind == "ranking" and not it.segment)


def test_a_break_that_is_over_has_its_own_alarms_cost_and_no_more_to_come():
    report = simulated("takeover")
    lead = ranking_alarm(report)
    end, after = lead.time + timedelta(days=2), lead.explanation.after
    brief = replace(lead.explanation, after=replace(after, end_time=end, rows=after.rows / 3))
    over = {"active": False, "ended_by": "recovery", "end_row": lead.row + 3_000, "end_time": end}
    slower = with_cost(lead, 1_000, kind="cost", **over)
    report = replace(report, alarms=(replace(lead, explanation=brief, **over), slower))
    assert card(report, COSTS).headline == f"{brief.excess_cost:,.0f} more than usual"
    assert "Before the change: ROC-AUC 0.9" in words(report, NOW)


def test_the_one_mature_period_of_a_young_break_does_not_speak_for_it():
    report = simulated("takeover")
    last = [it for it in report.periods if it.status == "mature"][-1]
    young = replace(ranking_alarm(report), onset_time=last.start_time)
    casts = [it.nowcast for it in report.periods if it.nowcast]
    level = np.average(
        [it.roc_auc.value for it in casts], weights=[it.positives.value for it in casts]
    )
    report = replace(report, alarms=(young,))
    assert f"to {level:.2f} (estimated) in the ones after" in words(report, CHANGED)


def test_no_levels_are_drawn_where_the_periods_show_no_fall():
    report = replace(broken(14), alarms=(alarm(day=16),))
    assert card(report, CHANGED).sentences[0] == "Look into it."
    assert not any("After" in it.text for it in render.timeline(report).layout.annotations)


def test_the_cost_of_a_break_that_goes_on_runs_to_the_present():
    report = simulated("takeover")
    lead = ranking_alarm(report)
    over = {"active": False, "ended_by": "new level", "end_row": 59_000}
    alarms = with_cost(lead, 1_000, **over), with_cost(lead, 2_000, kind="cost")
    report = replace(report, alarms=alarms)
    assert card(report, COSTS).headline == "2,000 more than usual so far"
    assert "That is over the total, as other rows did better" in words(report, CHANGED)
    assert words(report, CHANGED).endswith("The same change may be behind 1 other alarm.")
    assert [it.state for it in story.alarms(report)[0]] == ["now the norm", "active"]


def test_alarms_of_one_break_are_explained_once():
    report = simulated("takeover")
    lead = replace(ranking_alarm(report), message="It fell, comparing labels of equal age.")
    within = replace(lead, segment="app", explanation=replace(lead.explanation, slices=()))
    page = render.html(replace(report, alarms=(lead, within)))
    assert "so do not add up their costs" in page
    assert page.count("lack the misses reported later") == 1
    assert " in channel app, where " in page and "no slice stands out" not in page


def test_a_break_in_all_segments_blames_none():
    assert "No segment stands out" in words(simulated("sudden-decay"), CHANGED)
    assert "No segment stands out" not in words(simulated("takeover"), CHANGED)


def test_stalled_labels_leave_the_present_and_the_cost_unknown():
    stall = Health().plus([Finding("labels_stalled", "warning", "Stalled.")])
    report = replace(simulated("none"), health=stall, nowcast=None)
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
