"""Rhythm, a change in the first rows, and the top of the scores."""

import numpy as np
import pytest

import streameval as se
from tests.judging.streams import DAY, START, kinds, stream

PER_DAY = 10_000


def weeks(count, *, shift=0.0, rate=1):
    """Days, labels and scores, where days 5 and 6 of each week differ."""
    rng, day = np.random.default_rng(4), np.arange(count * 7 * PER_DAY) / PER_DAY
    is_weekend = day % 7 >= 5
    y = rng.random(len(day)) < 0.01 * rate**is_weekend
    return day, y, rng.normal(size=len(day)) + 2.3 * y + shift * is_weekend


def alarms_after(first_day, day, y, score):
    detector = se.DriftDetector()
    detector.update_many(y, score, time=START + day * DAY)
    return [alarm for alarm in detector.alarms if day[alarm.row] >= first_day]


@pytest.mark.parametrize("weekend", [{"shift": 0.5}, {"rate": 3}])
def test_weekends_that_differ_are_no_shift_after_the_second_week(weekend):
    assert set(kinds(alarms_after(14, *weeks(12, **weekend)))) <= {"ranking"}  # which has no rhythm


@pytest.mark.parametrize(
    ("start", "shift", "found_by"),
    [(30.5, 0.5, 30.8), (33.5, 1.5, 33.8), (35, 0.5, 36.5)],
    ids=["on a weekday", "far larger than a weekend", "a weekend that does not end"],
)
def test_a_real_shift_is_still_found(start, shift, found_by):
    day, y, score = weeks(6, shift=0.5)
    alarm = alarms_after(14, day, y, score + shift * (day >= start))[0]
    assert alarm.kind == "scores" and start <= day[alarm.row] <= found_by


def test_a_model_that_breaks_every_weekend_is_told_every_time():
    day, y, score = weeks(5)
    assert kinds(alarms_after(14, day, y, score - 2.3 * y * (day % 7 >= 5))).count("ranking") == 3


def test_rhythm_is_the_same_however_rows_are_batched_or_saved(tmp_path):
    day, y, score = weeks(5, shift=0.5)
    score += day >= 33.5
    detector, raised = se.DriftDetector(), []
    for at in np.array_split(np.arange(len(y)), 23):
        raised += detector.update_many(y[at], score[at], time=START + day[at] * DAY)
        detector.save(tmp_path / "state")
        detector = se.load(tmp_path / "state")
    assert list(detector.alarms) == alarms_after(0, day, y, score)
    assert [it.row for it in raised] == [it.row for it in detector.alarms]


def test_a_fall_before_any_baseline_is_found_and_can_recover():
    detector = se.DriftDetector()
    [alarm] = detector.update_many(*stream({"rows": 4_000}, {"rows": 20_000, "auc": 0.75}))
    assert alarm.kind == "ranking" and alarm.row < 12_000
    assert alarm.onset_row == pytest.approx(4_000, abs=1_000)
    assert (alarm.before, alarm.after) == pytest.approx((0.95, 0.75), abs=0.06)
    detector.update_many(*stream({}, seed=1))
    assert [it.ended_by for it in detector.alarms if it.kind == "ranking"] == ["recovery"]


def test_a_doubling_of_the_flagged_rows_is_one_scores_alarm():
    y, score = stream({"rows": 200_000}, prevalence=0.005)
    moved = (np.random.default_rng(1).random(len(y)) < 0.012) & (np.arange(len(y)) >= 150_000)
    detector = se.DriftDetector()
    raised = detector.update_many([None] * len(y), np.where(moved, score / 4 + 3, score))
    assert kinds(raised) == ["scores"] and 150_000 < raised[0].row < 170_000
    assert raised[0].before < 0.03 and raised[0].after > 1.7 * raised[0].before
    assert detector.status["scores"] == "alarm" and len(detector.status) == 4


def test_a_shift_of_all_scores_is_not_told_twice():
    assert kinds(se.DriftDetector().update_many(*stream({}, {"shift": 0.7}))) == ["scores"]


def test_a_rhythm_in_the_positives_is_not_taken_for_bursts_that_slow_a_ranking_alarm():
    delays = []
    for seed in range(5):
        rng, day = np.random.default_rng(seed), np.arange(36 * 4_000) / 4_000
        y = rng.random(len(day)) < np.where(day % 7 >= 5, 0.02, 0.01)
        is_seen = y & ((day < 29) | (rng.random(len(day)) > 0.2))
        score = rng.normal(size=len(day)) + 2.3 * is_seen
        alarms = se.DriftDetector().update_many(y, score, time=1_736_121_600 + day * 86_400)
        delays.append(next((day[it.row] - 29 for it in alarms if it.kind == "ranking"), np.inf))
    assert 0 < np.median(delays) < 3


def test_a_lasting_doubling_is_found_though_every_weekend_doubles_too():
    rng, day = np.random.default_rng(2), np.arange(42 * 4_000) / 4_000
    y = rng.random(len(day)) < 0.01 * 2 ** (day % 7 >= 5) * 2 ** (day >= 29)
    alarm = alarms_after(14, day, y, rng.normal(size=len(day)) + 2.3 * y)[0]
    assert alarm.kind == "prevalence" and 29 < day[alarm.row] < 37
