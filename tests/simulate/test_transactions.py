from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp, skew
from sklearn.metrics import roc_auc_score

from streameval.simulate import SCENARIOS, transactions

SIZE = {"days": 28, "per_day": 5_000, "fraud_rate": 0.02, "label_days": 10}
CHANGES = [name for name in SCENARIOS if name != "none"]


def frame(stream):
    return pd.DataFrame(stream.predictions).assign(fraud=stream.truth)


def auc(rows, model="score"):
    return roc_auc_score(rows.fraud, rows[model])


@pytest.fixture(scope="module")
def healthy():
    return transactions(**SIZE)


def second_halves(healthy, scenario, **options):
    """The same days without the scenario and with it."""
    changed = transactions(**SIZE, scenario=scenario, **options)
    row = changed.changes[0].row
    return frame(healthy)[row:], frame(changed)[row:]


def test_the_seed_decides_the_stream(healthy):
    again = transactions(**SIZE)
    np.testing.assert_equal(vars(again), vars(healthy))
    assert not frame(transactions(**SIZE, seed=1)).equals(frame(healthy))


def test_volume_and_fraud_rate_are_as_asked(healthy):
    assert len(healthy) == pytest.approx(28 * 5_000, rel=0.03)
    assert healthy.truth.mean() == pytest.approx(0.02, rel=0.12)
    assert healthy.changes == ()


@pytest.mark.parametrize("start", [datetime(2025, 1, 6), datetime(2031, 7, 4, 13, 30)])
def test_the_rhythm_follows_the_calendar(start):
    time = frame(transactions(**SIZE, start=start)).time.dt
    by_hour, by_weekday = time.hour.value_counts(), time.day_of_week.value_counts()
    assert by_hour[15] > 5 * by_hour[3]
    assert by_weekday[5] > 1.3 * by_weekday[6]


def test_a_zoned_start_is_turned_to_utc():
    stream = transactions(1, 100, start=datetime(2025, 3, 1, tzinfo=timezone(timedelta(hours=2))))
    assert stream.start == datetime(2025, 2, 28, 22, tzinfo=UTC)


def test_amounts_are_skewed_and_fraud_is_dearer(healthy):
    rows = frame(healthy)
    assert rows.amount.min() > 0
    assert skew(rows.amount) > 3
    median = rows.groupby("fraud").amount.median()
    assert median[1] > 1.5 * median[0]


def test_fraud_comes_in_bursts_on_a_card(healthy):
    rows = frame(healthy)
    gap = rows.groupby(["card", "fraud"]).time.diff()
    soon = (gap < pd.Timedelta("6h")).groupby(rows.fraud).mean()
    assert soon[1] > 0.6
    assert soon[0] < 0.3


def test_hours_since_last_looks_back_on_the_same_card(healthy):
    gap = frame(healthy).groupby("card").time.diff() / pd.Timedelta("1h")
    np.testing.assert_allclose(
        healthy.features["hours_since_last"], gap.fillna(6).clip(upper=6), atol=1e-6
    )


def test_both_models_are_good_and_differ(healthy):
    rows = frame(healthy)
    assert 0.93 < auc(rows) < auc(rows, "challenger") < 0.98


def test_alerts_are_confirmed_fast_and_chargebacks_slowly(healthy):
    labels = pd.DataFrame(healthy.labels).merge(frame(healthy))
    delay = (labels.label_time - labels.time) / pd.Timedelta("1D")
    assert delay.between(0, 10).all()
    assert delay[labels.score >= 0.5].median() < 0.25
    assert delay[labels.score < 0.5].median() > 2


def test_the_last_label_is_the_truth_once_mature(healthy):
    rows, labels = frame(healthy), pd.DataFrame(healthy.labels)
    known = rows.id.map(labels.groupby("id").label.last()).fillna(0)
    mature = rows.time < pd.Timestamp("2025-01-24")
    assert (known == rows.fraud)[mature].all()
    assert (known < rows.fraud)[~mature].any()
    withdrawn = labels.groupby("id").label.agg(tuple) == (1, 0)
    assert 0 < withdrawn.mean() < 0.05


@pytest.mark.parametrize("scenario", CHANGES)
def test_a_scenario_changes_nothing_before_its_time(healthy, scenario):
    changed = transactions(**SIZE, scenario=scenario, change_day=9)
    change = changed.changes[0]
    assert change.time == datetime(2025, 1, 15, tzinfo=UTC)
    ours, theirs = (next(stream.replay("9d")) for stream in (healthy, changed))
    assert len(theirs) == change.row
    np.testing.assert_equal(vars(ours), vars(theirs))


def test_sudden_decay_spoils_the_champion_and_leaves_honest_scores_alike(healthy):
    usual, changed = second_halves(healthy, "sudden-decay")
    assert auc(changed) < auc(usual) - 0.07
    assert changed.challenger.equals(usual.challenger)
    assert ks_2samp(usual.score[usual.fraud == 0], changed.score[usual.fraud == 0]).statistic < 0.01


def test_gradual_decay_grows(healthy):
    usual, changed = second_halves(healthy, "gradual-decay")
    thirds = np.array_split(np.arange(len(usual)), 3)
    loss = [auc(usual.iloc[rows]) - auc(changed.iloc[rows]) for rows in thirds]
    assert loss[0] < 0.03 < loss[1] < loss[2]


def test_a_new_pattern_hides_its_share_of_fraud_from_the_champion_alone(healthy):
    usual, changed = second_halves(healthy, "new-pattern")
    assert auc(changed) == pytest.approx(0.65 * auc(usual) + 0.35 * 0.5, abs=0.03)
    assert auc(changed, "challenger") > 0.94
    assert auc(changed[changed.channel == "app"]) < 0.7
    assert auc(changed[changed.channel != "app"]) > 0.93


def test_a_fraud_wave_adds_fraud_and_keeps_the_ranking(healthy):
    usual, changed = second_halves(healthy, "fraud-wave", strength=2)
    assert changed.fraud.sum() == pytest.approx(3 * usual.fraud.sum(), rel=0.15)
    assert auc(changed) == pytest.approx(auc(usual), abs=0.015)


def test_a_score_shift_raises_every_score_and_keeps_the_ranking(healthy):
    usual, changed = second_halves(healthy, "score-shift")
    assert (changed.score >= usual.score).all()
    assert changed.score.median() > 2 * usual.score.median()
    assert auc(changed) == pytest.approx(auc(usual), abs=1e-6)


@pytest.mark.parametrize("scenario", CHANGES)
def test_after_a_repair_the_payments_are_those_of_a_healthy_stream(healthy, scenario):
    repaired = transactions(**SIZE, scenario=scenario, change_day=9, repair_day=16)
    onset, repair = repaired.changes
    assert (repair.scenario, repair.time) == ("none", datetime(2025, 1, 22, tzinfo=UTC))
    columns = ["time", "score", "amount", "card", "channel", "fraud"]
    usual, changed = frame(healthy)[columns], frame(repaired)[columns]
    first_healthy_row = usual.time.searchsorted("2025-01-22")
    np.testing.assert_array_equal(changed[repair.row :], usual[first_healthy_row:])
    assert not changed[onset.row : repair.row].equals(usual[onset.row : first_healthy_row])


def test_a_holiday_triples_honest_traffic_for_three_days_and_keeps_the_ranking(healthy):
    holiday = transactions(**SIZE, scenario="holiday")
    onset, end = holiday.changes
    assert end.time - onset.time == timedelta(days=3)
    usual, changed = (
        frame(stream).query("'2025-01-20' <= time < '2025-01-23'") for stream in (healthy, holiday)
    )
    assert len(changed) == end.row - onset.row
    assert (changed.fraud == 0).sum() == pytest.approx(3 * (usual.fraud == 0).sum(), rel=0.06)
    assert changed.fraud.sum() == usual.fraud.sum()
    assert changed.score.median() > 2 * usual.score.median()
    assert auc(changed) == pytest.approx(auc(usual), abs=0.002)


def test_a_holiday_that_outlasts_the_stream_has_no_end():
    assert len(transactions(4, 100, scenario="holiday").changes) == 1


@pytest.mark.parametrize(("withdrawn", "share"), [(None, 0.04), (0, 0), (0.15, 0.15), (0.5, 0.5)])
def test_the_given_share_of_chargebacks_is_withdrawn(healthy, withdrawn, share):
    stream = transactions(**SIZE, withdrawn=withdrawn)
    np.testing.assert_equal(stream.predictions, healthy.predictions)
    labels = pd.DataFrame(stream.labels).merge(frame(stream))
    passed = labels[(labels.score < 0.5) & (labels.time < pd.Timestamp("2025-01-24"))]
    chargebacks = passed.groupby("id").agg({"label": ["first", "last"], "fraud": "last"})
    assert chargebacks["label", "first"].all()
    assert chargebacks["label", "last"].equals(chargebacks["fraud", "last"])
    assert 1 - chargebacks["label", "last"].mean() == pytest.approx(share, rel=0.2)


@given(
    days=st.floats(0.001, 5),
    per_day=st.floats(0.01, 300),
    fraud_rate=st.floats(1e-6, 0.5),
    scenario=st.sampled_from(list(SCENARIOS)),
    seed=st.integers(0, 2**32),
)
def test_any_stream_is_ordered_and_within_its_span(days, per_day, fraud_rate, scenario, seed):
    stream = transactions(
        days, per_day, fraud_rate=fraud_rate, scenario=scenario, label_days=1, seed=seed
    )
    rows, labels = stream.predictions, stream.labels
    for times in (rows["time"], labels["label_time"]):
        moments = [stream.start, *(t.replace(tzinfo=UTC) for t in times.tolist()), stream.end]
        assert moments == sorted(moments)
    assert (labels["label_time"] >= rows["time"][labels["id"]]).all()
    assert ((rows["score"] >= 0) & (rows["score"] <= 1)).all()
    assert sum(map(len, stream.replay("7h"))) == len(stream)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": 0}, "days must be above 0"),
        ({"per_day": float("nan")}, "per_day must be above 0"),
        ({"fraud_rate": 5}, "fraud_rate must be above 0 and at most 0.5"),
        ({"label_days": -1}, "label_days must be above 0"),
        ({"seed": -1}, "seed must be 0 or more"),
        ({"per_day": 1e6}, "90,000,000 transactions are too many"),
        ({"days": 0.001, "per_day": 5e7}, "per_day must be above 0 and at most 5,000,000"),
        ({"scenario": "fraud-wave", "strength": 100, "fraud_rate": 0.5}, "too many"),
        ({"scenario": "decay"}, "choose one of none, sudden-decay"),
        ({"change_day": 3}, "needs a scenario"),
        ({"scenario": "new-pattern", "strength": 35}, "at most 1, not 35"),
        ({"scenario": "new-pattern", "change_day": 90}, "below 90"),
        ({"repair_day": 3}, "needs a scenario"),
        ({"scenario": "takeover", "repair_day": 45}, "after the change on day 45 and below 90"),
        ({"scenario": "takeover", "repair_day": 90}, "below 90, not 90"),
        ({"scenario": "holiday", "days": 6, "per_day": 2e6}, "24,000,000 transactions"),
        ({"withdrawn": 15}, "withdrawn must be from 0 to 0.5, not 15"),
        ({"start": "soon"}, "start 'soon' is not a datetime"),
        ({"start": datetime(9999, 12, 1)}, "past the year 9999"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        transactions(**options)
