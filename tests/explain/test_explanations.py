"""Explanations: their figures against plain loops, the slices that they blame, and their limits."""

import pickle
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.explain import evidence
from streameval.explain.traffic import Traffic
from tests.examples import examples
from tests.report.noted import noted

DAY, WEEK = 86_400, 7 * 86_400
SINCE = 4 * WEEK


def log(seed=0, days=35, per_day=1_500, delay_days=0.0):
    """A healthy model that misses about a third of the fraud, which is reported later."""
    rng, size = np.random.default_rng(seed), days * per_day
    fraud = rng.random(size) < 0.04
    frame = pd.DataFrame(
        {
            "time": np.sort(rng.integers(0, days * DAY, size)) * 1.0,
            "fraud": fraud,
            "score": rng.normal(size=size) + 2.5 * fraud - 1.5,
            "amount": rng.integers(1, 400, size) * 1.0,
            "merchant": rng.integers(300, size=size),
            "channel": rng.choice(["web", "shop", "app"], size),
        }
    )
    delay = rng.exponential(np.where(frame["score"] >= 0.5, 0.05, 1) * delay_days * DAY)
    return frame.assign(id=[f"p{row}" for row in range(size)], reported=frame["time"] + delay // 1)


def hide(frame, rows):
    """These rows of the last week become frauds that the model misses."""
    rows = rows & (frame["time"] >= SINCE)
    return frame.assign(fraud=frame["fraud"] | rows, score=frame["score"].mask(rows, -1))


def monitor_of(frame, now=None, **options):
    monitor = se.Monitor(
        **{"silence": "negative", "cost": se.Cost(fp=5, fn="amount"), "drift": False} | options
    )
    dimensions = {"channel": "channel", "merchant": "merchant", "amount:200": "amount"}
    monitor.add_predictions(
        frame["score"], id=frame["id"], time=frame["time"], amount=frame["amount"],
        segment={name: frame[column] for name, column in dimensions.items()},
    )  # fmt: skip
    known = frame[frame["fraud"] & (frame["reported"] <= (now or np.inf))]
    monitor.add_labels(known["id"], label_time=known["reported"])
    if now:
        monitor.labels_complete_until(now)
    return monitor


def outcomes(frame, start, end, now):
    rows = frame[(frame["time"] >= start) & (frame["time"] < end)]
    known, flagged = rows["fraud"] & (rows["reported"] <= now), rows["score"] >= 0.5
    missed, wrong = known & ~flagged, flagged & ~known
    cost = rows["amount"][missed].sum() + 5 * wrong.sum()
    return np.array([len(rows), known.sum(), missed.sum(), wrong.sum(), cost])


@examples(10)
@given(st.integers(0, 99), st.sampled_from([35, 38, 42]))
def test_before_is_the_same_weekdays_of_earlier_weeks_at_the_same_label_age(seed, days):
    frame, now = log(seed, days, per_day=100, delay_days=6), days * DAY
    frame.loc[len(frame) - 1, "time"] = now - 1e-6  # so that the span is whole days
    told = monitor_of(frame, now).report(since=SINCE).explanation
    after = outcomes(frame, SINCE, now, now)
    before = np.zeros(5)
    for start in range(SINCE, now, WEEK):  # each later week, against all four earlier ones
        end, shifts = min(start + WEEK, now), range(start - 3 * WEEK, start + 1, WEEK)
        usual = sum(outcomes(frame, start - it, end - it, now - it) for it in shifts)
        before += usual * outcomes(frame, start, end, now)[0] / usual[0]
    for ours, expected in ((told.after, after), (told.before, before)):
        found = ours.rows, ours.positives, ours.missed, ours.wrong_flags, ours.total_cost
        assert found == pytest.approx(expected)
    assert (told.excess_missed, told.excess_cost) == pytest.approx((after - before)[[2, 4]])
    assert told.at_equal_label_age
    assert 0.3 < told.known_share < 0.8


@pytest.mark.parametrize("weekly", [False, True])
def test_young_labels_hide_no_excess_and_make_none(weekly):
    frame = log(per_day=4_000, delay_days=8)
    if weekly:
        frame["reported"] = -(-frame["reported"] // WEEK) * WEEK
    told = monitor_of(frame, 5 * WEEK).report(since=SINCE).explanation
    assert told.after.missed < 0.5 * outcomes(frame, SINCE, 5 * WEEK, np.inf)[2]
    assert abs(told.excess_missed) < 0.2 * told.after.missed
    assert told.slices == ()


@pytest.mark.parametrize("grain", [DAY, 3_600])
@pytest.mark.parametrize("days", [1, 2, 7])
def test_a_row_with_only_a_date_or_an_hour_stands_for_all_of_it(grain, days):
    frame = log(days=28 + days, per_day=300)
    frame["time"] = frame["time"] // grain * grain
    told = monitor_of(frame, 9 * WEEK).report(since=SINCE).explanation
    before = outcomes(frame, 0 if days == 7 else SINCE - 12 * DAY, SINCE, np.inf)
    after = outcomes(frame, SINCE, np.inf, np.inf)
    assert (told.after.rows, told.after.missed) == (after[0], after[2])
    assert told.before.wrong_flags == pytest.approx(before[3] * after[0] / before[0])


def test_dates_stay_whole_days_when_the_clocks_change():
    frame = log(days=29, per_day=300)
    frame["time"] = frame["time"] // DAY * DAY
    right = monitor_of(frame, 9 * WEEK).report(since=SINCE).explanation
    frame["time"] -= 3_600 * (frame["time"] < WEEK)
    assert monitor_of(frame, 9 * WEEK).report(since=SINCE).explanation == right


def test_a_stray_late_time_makes_no_excess():
    frame = log(delay_days=5)
    right = monitor_of(frame, 5 * WEEK).report(since=SINCE).explanation
    frame.loc[len(frame) - 1, "time"] = 400 * DAY
    told = monitor_of(frame, 5 * WEEK).report(since=SINCE).explanation
    assert told.before.missed == pytest.approx(right.before.missed, rel=0.01)
    assert told.before.wrong_flags == pytest.approx(right.before.wrong_flags, rel=0.01)


def test_no_mistake_where_one_is_usual_may_be_chance():
    hours = np.arange(14 * 24)
    monitor = se.Monitor(drift=False)
    is_missed = (hours % 24 == 12) & (hours < 13 * 24)
    monitor.add_predictions(0 * hours, label=is_missed, time=3_600 * hours)
    told = monitor.report(since=13 * DAY).explanation
    margin = 2 * (1 + 1 / 12) ** 0.5  # one day's Poisson variance, and that of the mean of twelve
    assert told.excess_cost_interval == pytest.approx((-1 - margin, -1 + margin))


def partly_labelled(frame, has_label):
    monitor = se.Monitor(drift=False)
    label = frame["fraud"].astype(float).where(has_label)
    monitor.add_predictions(frame["score"], label=label, time=frame["time"])
    return monitor.report(since=SINCE).explanation


def test_without_label_times_a_row_of_unknown_class_is_no_wrong_flag():
    frame = log()
    for has_label in (frame.index % 3 == 0, frame["time"] < SINCE + 2 * DAY):
        told, after = partly_labelled(frame, has_label), frame[has_label]
        _, _, missed, wrong_flags, _ = outcomes(after, SINCE, np.inf, np.inf)
        assert (told.after.missed, told.after.wrong_flags) == (missed, wrong_flags)
        assert told.before.wrong_flags == pytest.approx(wrong_flags, rel=0.25)
        assert told.excess_cost_interval[0] < 0 < told.excess_cost_interval[1]
    is_old = frame["time"] < SINCE
    assert "no labels yet" in partly_labelled(frame, is_old).withheld
    assert "not labelled alike" in partly_labelled(frame, is_old | (frame.index % 2 == 0)).withheld


def test_labels_have_no_age_if_the_rows_have_no_times():
    frame = log(per_day=3_000)
    frame = hide(frame, frame["merchant"] < 3)
    monitor = se.Monitor()
    monitor.add_predictions(frame["score"], label=frame["fraud"], label_time=frame["reported"])
    told = monitor.report().alarms[0].explanation
    assert (told.at_equal_label_age, np.isnan(told.known_share)) == (False, True)


def test_one_merchant_is_named_and_priced_though_it_has_no_figures_of_its_own():
    healthy = log()
    frame = hide(healthy, healthy["merchant"] == 217)
    monitor = monitor_of(frame, max_segments=3)
    report = monitor.report(since=SINCE)
    (found,) = report.explanation.slices
    added = outcomes(frame, SINCE, np.inf, np.inf) - outcomes(healthy, SINCE, np.inf, np.inf)
    assert found.where == {"merchant": "217"}
    assert (found.excess_missed, found.excess_cost) == pytest.approx(added[[2, 4]], rel=0.1)
    assert "217" not in report.dimensions["merchant"].segments
    assert report.dimensions["merchant"].costliest[0].value == "217"
    rows = monitor.mistakes(since=SINCE).to_pandas().query("merchant == '217'")
    assert list(rows["id"]) == list(frame.query("merchant == 217 and time >= @SINCE")["id"])


def test_a_pair_and_a_second_fault_are_both_named():
    frame = log()
    frame = hide(
        frame, (frame["channel"] == "web") & (frame["amount"] >= 200) & (frame.index % 20 == 0)
    )
    slices = monitor_of(hide(frame, frame["merchant"] == 5)).report(since=SINCE).explanation.slices
    assert [it.where for it in slices] == [
        {"channel": "web", "amount": "200 and over"},
        {"merchant": "5"},
    ]


def test_a_flood_of_wrong_flags_is_placed_too():
    frame = log()
    frame.loc[(frame["merchant"] == 9) & (frame["time"] >= SINCE), "score"] = 0.9
    (found,) = monitor_of(frame).report(since=SINCE).explanation.slices
    assert found.where == {"merchant": "9"}
    assert found.excess_wrong_flags > 20


def test_a_model_that_never_missed_before_is_still_explained():
    frame = log()
    frame["score"] = 1.0 * frame["fraud"]
    told = monitor_of(hide(frame, frame["merchant"] == 1)).report(since=SINCE).explanation
    assert (told.before.missed, told.slices[0].where) == (0, {"merchant": "1"})


def test_no_slice_is_blamed_for_a_change_that_is_everywhere():
    frame = log(per_day=4_000)
    frame["score"] += frame["fraud"] * (frame["channel"] == "web")  # so its misses grow most
    frame["score"] -= frame["fraud"] * (frame["time"] >= SINCE)
    told = monitor_of(frame).report(since=SINCE).explanation
    assert told.excess_missed > told.before.missed
    assert told.slices == ()


def test_more_traffic_is_no_change():
    frame, more = log(), log(seed=1).query("time >= @SINCE").assign(merchant=7)
    told = (
        monitor_of(pd.concat([frame, more.assign(id=more["id"] + "b")]))
        .report(since=SINCE)
        .explanation
    )
    assert abs(told.excess_missed) < 0.15 * told.after.missed
    assert told.slices == ()


@pytest.mark.parametrize("timed", [True, False])
def test_an_alarm_is_explained_from_its_onset(timed):
    frame = log(per_day=3_000)
    frame = hide(frame, frame["merchant"] < 3)
    frame["merchant"] = frame["merchant"].clip(2)
    monitor = se.Monitor(max_segments=1)
    monitor.add_predictions(
        frame["score"], label=frame["fraud"], time=frame["time"] if timed else None,
        segment={"channel": frame["channel"], "merchant": frame["merchant"]},
    )  # fmt: skip
    report = monitor.report()
    [incident] = report.incidents
    told, rows = incident.explanation, frame[incident.onset_row :]
    assert told.since == incident.onset_time
    assert told.slices[0].where == {"merchant": "2"}
    assert told.after.missed == len(rows.query("fraud and score < 0.5"))
    assert {"ranking"} <= {alarm.kind for alarm in report.alarms}
    for alarm in report.alarms:
        assert alarm.to_dict()["explanation"]["excess_cost"] == told.excess_cost


def test_kept_rows_follow_the_retention(tmp_path):
    frame = log(per_day=100)
    monitor = se.Monitor(retention="10d")
    monitor.add_predictions(
        frame["score"], id="id-" + frame["id"], label=frame["fraud"], time=frame["time"]
    )
    wrong = frame[(frame["score"] >= 0.5) != frame["fraud"]]
    is_kept = wrong["time"] >= frame["time"].max() - 10 * DAY
    assert monitor.mistakes()["id"].to_pylist() == list("id-" + wrong["id"][is_kept])
    monitor.save(tmp_path / "state")
    assert f"id-{wrong['id'].iloc[0]}id".encode() not in (tmp_path / "state").read_bytes()
    assert f"id-{wrong['id'].iloc[-2]}id".encode() in (tmp_path / "state").read_bytes()
    told = monitor.report(since=WEEK).explanation
    assert told.after.missed == outcomes(frame, WEEK, np.inf, np.inf)[2]
    assert (told.before.start_time.timestamp(), told.slices) == (0, ())
    with pytest.warns(UserWarning, match="past the retention"):
        monitor.mistakes(since=DAY)


def test_past_the_cap_the_newest_rows_are_kept_and_that_is_said(monkeypatch):
    monkeypatch.setattr(evidence, "MOST_KEPT", 100)
    monitor = se.Monitor(drift=False)
    for start in range(0, 1_000, 70):
        rows = np.arange(start, min(start + 70, 1_000))
        monitor.add_predictions(np.ones(len(rows)), id=rows, label=0 * rows, time=rows)
    with pytest.warns(UserWarning, match="flagged and positive rows are kept"):
        kept = pickle.loads(pickle.dumps(monitor)).mistakes()
    assert kept["id"].to_pylist() == list(map(str, range(900, 1_000)))
    report = monitor.report(since=500)
    assert report.explanation.after.wrong_flags == 500
    assert "mistakes_let_go" in noted(report)


def test_rows_without_times_are_the_first_to_go_at_the_cap(monkeypatch):
    monkeypatch.setattr(evidence, "MOST_KEPT", 100)
    monitor = se.Monitor(drift=False)
    monitor.add_predictions([0.9], id=["dated"], label=[0], time=[5])
    monitor.add_predictions(np.ones(300), label=np.zeros(300))
    with pytest.warns(UserWarning, match="the rows without times were let go"):
        assert monitor.mistakes()["id"].to_pylist() == ["dated"]


def test_what_cannot_be_compared_is_withheld():
    monitor = se.Monitor()
    assert monitor.report(since=0).explanation.withheld == "no row has come since then"
    assert monitor.mistakes().num_rows == 0
    monitor.add_predictions([0.1, 0.9], label=[1, 0], time=[100, 200])
    assert monitor.report(since=300).explanation.withheld == "no row has come since then"
    told = monitor.report(since=datetime(1960, 1, 1, tzinfo=UTC)).explanation
    assert (told.withheld, told.after.missed) == ("there are no rows to compare", 1)
    untimed = se.Monitor()
    untimed.add_predictions([0.1], label=[1])
    with pytest.raises(ValueError, match="since needs rows with times"):
        untimed.report(since=0)


@given(
    st.lists(
        st.lists(st.tuples(st.integers(-500, 5_000), st.integers(-2, 3)), min_size=1), min_size=1
    ),
    st.sampled_from([None, 300]),
)
def test_traffic_is_exact_at_the_edges_of_its_steps_in_any_batching(batches, retention):
    added = merged = Traffic(16, retention)
    for batch in batches:
        added = added.plus(*np.transpose(batch), None)
        alone = Traffic(16, retention).plus(*np.transpose(batch), None)
        merged = merged.merged(alone, np.array([0, 1, 2, 3, -2, -1]))
    places, codes = np.concatenate(batches).T
    edges = (added.first + np.arange(len(added.weights) + 1)) * added.step
    expected = np.histogram2d(places, codes, [edges - 0.5, np.arange(-2.5, codes.max() + 1)])[0]
    held = slice(bool(retention), None)  # the oldest step may have lost rows
    assert np.diff(added.before(edges), axis=0)[held] == pytest.approx(expected[held])
    assert merged.weights[held] == pytest.approx(expected[held])
