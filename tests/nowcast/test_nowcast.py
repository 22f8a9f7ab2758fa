"""The nowcast against what the rows go on to read, and when it must be withheld."""

import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.nowcast import FIGURES
from tests import naive
from tests.examples import examples
from tests.nowcast.streams import DAY, MATURITY, NOW, OPTIONS, figures, monitor_of, stream


def assert_holds(nowcast, rows, slack=1e-9):
    assert nowcast.withheld is None
    for name, truth in figures(rows).items():
        low, high = getattr(nowcast, name).interval
        assert low - slack <= truth <= high + slack, name


def week(rows):
    return rows[rows.time >= NOW - 7]


def test_a_healthy_week_flatters_the_model_as_much_as_is_usual():
    nowcast = monitor_of(stream()).report().nowcast
    area, rows = nowcast.roc_auc, week(stream())
    assert_holds(nowcast, rows)
    assert area.interval[1] - area.interval[0] < 0.05
    assert area.so_far > area.interval[1]
    assert area.usual_at_this_age == pytest.approx(area.so_far, abs=0.01)
    assert nowcast.known_share == pytest.approx((rows.known[rows.truth] < NOW).mean(), abs=0.05)
    for name, value in figures(rows, rows.truth & (rows.known < NOW)).items():
        assert getattr(nowcast, name).so_far == pytest.approx(value, rel=0.001)
    assert not (nowcast.projected_decay or nowcast.label_delay_changed or nowcast.labels_stalled)


def test_a_broken_model_still_reads_well_but_its_nowcast_does_not():
    report = monitor_of(stream(hidden=0.5)).report()
    assert_holds(report.nowcast, week(stream(hidden=0.5)))
    assert report.nowcast.roc_auc.so_far > report.nowcast.roc_auc.interval[1] + 0.03
    assert report.nowcast.projected_decay


def test_decay_is_projected_before_any_long_period_is_mature():
    report = monitor_of(stream(hidden=0.5), every="100d").report()
    assert report.mature.n == 0 and report.nowcast.projected_decay


def test_a_healthy_span_below_the_mature_level_by_chance_is_no_decay():
    rows = stream().assign(known=lambda it: it.time + (it.known - it.time) / 20)
    report = monitor_of(rows).report()
    nowcasts = [report.nowcast, *(period.nowcast for period in report.periods[-10:])]
    assert sum(it.roc_auc.interval[1] < report.mature.roc_auc for it in nowcasts) >= 3
    assert not any(it.projected_decay for it in nowcasts)


@pytest.mark.parametrize(
    "stamp",
    [np.floor, lambda day: np.ceil(day - 0.25) + 0.25, lambda day: np.ceil((day - 6) / 7) * 7 + 6],
    ids=["dates alone", "a batch at 06:00", "a weekly export's date"],
)
def test_labels_that_come_at_one_time_of_day_are_all_in_by_then(stamp):
    rows = stream().assign(known=lambda it: stamp(it.known))
    nowcast = monitor_of(rows).report().nowcast
    assert_holds(nowcast, week(rows))
    for estimate in (nowcast.positives, nowcast.average_precision):
        assert estimate.usual_at_this_age == pytest.approx(estimate.so_far, rel=0.04)


def test_periods_much_shorter_than_a_step_count_whole_positives_but_not_in_the_newest():
    periods = monitor_of(stream(), every="4h").report().periods
    assert all("too short and too new" in it.nowcast.withheld for it in periods[-6:])
    for period in periods[-12:-6]:
        ends = period.nowcast.positives.interval
        assert ends == pytest.approx(np.round(ends)) and ends[0] >= period.snapshot.positives - 1e-9


def test_the_usual_figure_is_what_mature_days_read_at_the_same_age():
    monitor, rows = monitor_of(stream()), stream()
    monitor.labels_complete_until(NOW * DAY)
    period, mature = monitor.report().periods[-4], rows[rows.time < NOW - MATURITY]
    then = figures(mature, mature.truth & (mature.known < np.floor(mature.time) + 4))
    for name, value in then.items():
        scale = period.rows / len(mature) if name in ("positives", "total_cost") else 1
        assert getattr(period.nowcast, name).usual_at_this_age == pytest.approx(
            value * scale, rel=1e-9 if name in FIGURES[2:4] else 0.01
        )


@pytest.mark.parametrize(
    "options", [{}, {"every": "12h"}, {"every": "7d", "timezone": "Asia/Kolkata"}]
)
def test_each_provisional_period_has_its_own(options):
    rows, held = stream(hidden=0.5), []
    for period in monitor_of(rows, **options).report().periods:
        assert (period.nowcast is None) == (period.status == "mature")
        assert ("nowcast" in period.to_dict()) == (period.status == "provisional")
        if period.nowcast and not period.nowcast.withheld:
            assert period.nowcast.roc_auc.so_far == period.snapshot.roc_auc
            assert period.nowcast.positives.interval[0] >= period.snapshot.positives - 1e-9
            edges = (edge.timestamp() / DAY for edge in (period.start_time, period.end_time))
            for name, truth in figures(rows[rows.time.between(*edges)]).items():
                low, high = getattr(period.nowcast, name).interval
                held.append(low - 1e-9 <= truth <= high + 1e-9)
    assert len(held) >= 10 and np.mean(held) >= 0.85


def test_it_works_for_labels_that_take_an_hour():
    rows = stream(hidden=0.5)
    nowcast = (
        monitor_of(rows, seconds=300, maturity="70m", every="5m", window="35m").report().nowcast
    )
    daily = monitor_of(rows).report().nowcast
    assert (nowcast.end_time - nowcast.start_time).total_seconds() == 35 * 60
    assert nowcast.roc_auc.interval == pytest.approx(daily.roc_auc.interval, abs=0.005)


def test_it_works_for_weekly_exports():
    rows = stream().assign(known=lambda it: np.ceil((it.known - 4.5) / 7) * 7 + 4.5)
    nowcast = monitor_of(rows).report().nowcast
    assert_holds(nowcast, week(rows))
    assert nowcast.positives.usual_at_this_age == pytest.approx(nowcast.positives.so_far, rel=0.2)


def test_it_works_with_weights_of_any_scale_and_with_logged_decisions():
    rows = stream(seed=1).assign(weight=lambda it: 1 + it.index % 3)
    rows["decision"] = (rows.score >= 0.5) | (rows.index % 50 == 0)
    nowcast, tiny = (
        monitor_of(it).report().nowcast for it in (rows, rows.assign(weight=rows.weight / 2**40))
    )
    assert_holds(nowcast, week(rows), slack=0.001)
    assert tiny.roc_auc == nowcast.roc_auc


def test_it_works_where_reviews_begin_below_the_threshold():
    rows = stream().assign(decision=lambda it: it.score >= 0.7)
    assert_holds(monitor_of(rows).report().nowcast, week(rows), slack=0.01)


def test_it_works_where_silence_is_unknown():
    rows, monitor = stream(hidden=0.5), se.Monitor(**OPTIONS | {"silence": "unknown"})
    known = rows.known.where(rows.truth | (rows.score >= 0.5), rows.time + MATURITY - 1)
    monitor.add_predictions(rows.score, id=rows.index, time=rows.time * DAY, amount=rows.amount)
    came = known < NOW
    monitor.add_labels(rows.index[came], rows.truth[came], label_time=known[came] * DAY)
    nowcast = monitor.report().nowcast
    assert (nowcast.end_time - nowcast.start_time).days == 7  # rows with no label yet count too
    assert_holds(nowcast, week(rows))


def test_the_track_record_is_what_was_said_then_against_what_came():
    rows = stream()
    record = monitor_of(rows).report().nowcast.track_record
    assert record.cases == len(record.spans) == 4
    assert record.roc_auc_error == pytest.approx(
        np.mean([abs(s.value - s.final) for s in record.spans])
    )
    for span in record.spans[::3]:
        start, end = (edge.timestamp() / DAY for edge in (span.start_time, span.end_time))
        then = monitor_of(rows[rows.time < end], until=end)
        then.labels_complete_until(end * DAY)
        assert span.value == pytest.approx(then.report().nowcast.roc_auc.value, abs=0.004)
        came = figures(rows[rows.time.between(start, end)])["roc_auc"]
        assert span.final == pytest.approx(came, abs=0.0002)


def unheard(rows, flagged, since):
    return rows.assign(known=rows.known.mask((rows.known > since) & flagged, np.inf))


@pytest.mark.parametrize(
    ("rows", "words", "fact"),
    [
        (
            stream().query("time >= 45"),
            "needs 14 days of mature rows with 30 positives, and has 10",
            "",
        ),
        (stream()[::150], "with 30 positives, and has 54 days with 21", ""),
        (unheard(stream(), True, 58), "stalled, 12 days behind", "labels_stalled"),
        (unheard(stream(), stream().score < 0.5, 65), "no passed row has", "labels_stalled"),
        (stream(slower=(1, 6)), "flagged rows seem to come more slowly", "label_delay_changed"),
        (stream(slower=(0.4, 1)), "passed rows seem to come faster", "label_delay_changed"),
    ],
)
def test_it_is_withheld_with_the_reason(rows, words, fact):
    report = monitor_of(rows).report()
    for nowcast in (report.nowcast, report.periods[-1].nowcast):
        assert words in nowcast.withheld
        assert all(math.isnan(getattr(nowcast, name).value) for name in FIGURES)
        assert nowcast.to_dict()["roc_auc"]["interval"] == [None, None]
        assert [k for k, v in nowcast.to_dict().items() if v is True] == ([fact] if fact else [])
    assert report.nowcast.positives.usual_at_this_age >= 0  # the plain comparison needs no trust


def test_it_needs_a_maturity_and_label_times_and_something_to_come():
    rows, undated = stream(), se.Monitor(**OPTIONS)
    assert monitor_of(rows, maturity=None).report().nowcast is None
    undated.add_predictions(rows.score, time=rows.time * DAY, amount=rows.amount, label=rows.truth)
    assert "labels have no times" in undated.report().nowcast.withheld
    assert monitor_of(rows[:600], until=0).report().nowcast.withheld == "no positive is known yet"
    assert monitor_of(rows, until=0).report().nowcast.labels_stalled
    done = monitor_of(rows, until=100)
    done.labels_complete_until(100 * DAY)
    assert done.report().nowcast.withheld == "its labels are all in"


def test_batches_order_merging_and_saving_change_nothing():
    rows = stream()
    whole = monitor_of(rows).report().to_dict()
    parts = [monitor_of(rows[start::3].sample(frac=1, random_state=0)) for start in range(3)]
    parts[2].merge(parts[0])
    parts[2].merge(pickle.loads(pickle.dumps(parts[1])))
    live = se.Monitor(**OPTIONS)
    for day in range(0, NOW, 10):
        new = rows[rows.time // 10 == day // 10]
        came = rows[rows.truth & (rows.known // 10 == day // 10)]
        live.add_predictions(new.score, id=new.index, time=new.time * DAY, amount=new.amount)
        live.add_labels(came.index, label_time=came.known * DAY)
        live.report()
    for monitor in (parts[2], live):
        found = monitor.report().to_dict()
        assert found["nowcast"] == naive.close(whole["nowcast"])
        assert found["periods"] == naive.close(whole["periods"])


def days_in(nowcast):
    return (nowcast.end_time - nowcast.start_time).days


def test_the_recent_span_grows_to_hold_enough_positives_unless_there_is_a_window():
    rows = stream(per_day=130)
    assert days_in(monitor_of(stream()).report().nowcast) == 7
    nowcast = monitor_of(rows).report().nowcast
    assert 7 < days_in(nowcast) < MATURITY and 100 <= nowcast.positives.so_far < 120
    assert days_in(monitor_of(stream(per_day=20)).report().nowcast) == MATURITY
    assert days_in(monitor_of(rows, window="3d").report().nowcast) == 3


def test_labels_that_will_be_withdrawn_are_expected_to_be():
    rows, monitor = stream(), se.Monitor(**OPTIONS)
    monitor.add_predictions(rows.score, id=rows.index, time=rows.time * DAY, amount=rows.amount)
    came = rows[rows.truth & (rows.known < NOW)]
    monitor.add_labels(came.index, label_time=came.known * DAY)
    honest = rows[~rows.truth].sample(frac=0.02, random_state=0)
    for label, delay in ((1, 1), (0, 10)):
        due = honest[honest.time + delay < NOW]
        monitor.add_labels(due.index, [label] * len(due), label_time=(due.time + delay) * DAY)
    nowcast = monitor.report().nowcast
    assert_holds(nowcast, week(rows))
    assert nowcast.roc_auc.so_far < nowcast.roc_auc.interval[0]
    assert not nowcast.projected_decay


@pytest.mark.parametrize(("repair_day", "days"), [(None, 110), (80, 90), (80, 110)])
def test_it_follows_a_long_break_and_its_repair(repair_day, days):
    rows = stream(days=days).copy()
    is_broken = rows.truth & rows.time.between(35, repair_day or days) & (rows.index % 2 == 0)
    rows.loc[is_broken, "score"] = rows.score[~rows.truth].to_numpy()[: is_broken.sum()]
    rows.loc[is_broken, "known"] = rows.time + MATURITY * np.random.default_rng(0).beta(
        2, 3, len(rows)
    )
    nowcast = monitor_of(rows, until=days, drift=True, every="100d").report().nowcast
    truth = figures(rows[rows.time >= days - days_in(nowcast)])["roc_auc"]
    assert nowcast.roc_auc.value == pytest.approx(truth, abs=0.025)
    assert nowcast.projected_decay == (repair_day is None)


def test_a_stray_time_reads_as_a_stall():
    monitor = monitor_of(stream(days=400, per_day=20), until=400, every="auto")
    monitor.add_predictions([0.5], time=[5_000 * DAY], amount=[1])
    assert monitor.report().nowcast.labels_stalled


@examples(25)
@given(
    score=st.sampled_from(
        [np.zeros_like, np.round, np.negative, lambda s: 1e9 * s, lambda s: s**99]
    ),
    delay=st.sampled_from([-1, 0, 3, MATURITY, 40]),
    amount=st.sampled_from([0, -5, 1e12]),
    every=st.sampled_from(["7d", "1000d", 5_000]),
    truth=st.sampled_from([None, None, True, False]),
    gap=st.sampled_from([(0, 0), (20, 30), (57, 69), (40, 66)]),
    until=st.sampled_from([3, 66, NOW, 75]),
    threshold=st.sampled_from([0.5, math.inf, -math.inf]),
)
def test_odd_streams_give_ordered_intervals_or_a_reason(
    score, delay, amount, every, truth, gap, until, threshold
):
    rows = stream(per_day=100)
    rows = rows.assign(score=score(rows.score), known=rows.time + delay, amount=amount)
    rows = (rows if truth is None else rows.assign(truth=truth))[~rows.time.between(*gap)]
    report = monitor_of(rows, until, every=every, threshold=threshold).report()
    json.dumps(report.to_dict(), allow_nan=False)
    for nowcast in filter(None, [report.nowcast, *(period.nowcast for period in report.periods)]):
        assert bool(nowcast.withheld) == math.isnan(nowcast.positives.value)
        for estimate in (getattr(nowcast, name) for name in FIGURES):
            low, high = estimate.interval
            assert math.isnan(estimate.value) or low <= estimate.value <= high
        assert not nowcast.known_share > 1 + 1e-9
