import copy
import json
import math
import pickle
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import csv
from river import drift, forest, tree

import streameval as se
from streameval.judging import kind_named
from streameval.judging.alarm import AlarmRecord, Scope
from streameval.state import dumps, loads
from tests.judging.streams import DAY, START, kinds, stream


def alarms_of(*columns, detector=None, **named):
    detector = detector or se.DriftDetector()
    detector.update_many(*columns, **named)
    return detector.alarms


def test_a_steady_stream_raises_nothing():
    detector = se.DriftDetector()
    y, score = stream({"rows": 500_000}, prevalence=0.005)
    assert detector.update_many(y, score, cost=np.where(score > 2, ~y, 50 * y)) == []
    assert set(detector.status.values()) == {"watching"}


@pytest.mark.parametrize(
    ("change", "kind", "before", "after"),
    [
        ({"auc": 0.8}, "ranking", (0.94, 0.96), (0.7, 0.87)),
        ({"prevalence": 0.05}, "prevalence", (0.018, 0.022), (0.035, 0.08)),
        ({"prevalence": 0.005}, "prevalence", (0.018, 0.022), (0.001, 0.01)),
    ],
)
def test_one_lasting_change_raises_one_alarm_that_names_it(change, kind, before, after):
    [alarm] = alarms_of(*stream({}, change | {"rows": 150_000}))
    assert (alarm.kind, alarm.active, alarm.time, alarm.segment) == (kind, True, None, None)
    assert 40_000 <= alarm.row < 46_000
    assert abs(alarm.onset_row - 40_000) <= 2_000
    assert before[0] < alarm.before < before[1]
    assert after[0] < alarm.after < after[1]


@pytest.mark.parametrize("shift", [0.5, -0.5])
def test_scores_need_no_labels_and_leave_the_ranking_alone(shift):
    y, score = stream({}, {"shift": shift})
    [alarm] = alarms_of(None, score)
    assert (alarm.kind, alarm.onset_row, alarm.row) == (
        "scores",
        pytest.approx(40_000, abs=200),
        pytest.approx(40_300, abs=300),
    )
    assert alarms_of(y, score) == (alarm,)
    cut = float(alarm.message.split("above ")[1].split()[0])
    assert alarm.before == pytest.approx((score[:40_000] > cut).mean(), abs=0.02)
    assert alarm.after == pytest.approx((score[40_000 : alarm.row + 1] > cut).mean(), abs=0.05)


def test_a_common_class_moves_no_ranking():
    assert "ranking" not in kinds(alarms_of(*stream({"prevalence": 0.1}, {"prevalence": 0.5})))


def test_cost_rises_with_the_amounts_but_not_with_one_freak_loss():
    y, score = stream({}, {})
    cost = 50.0 * (y & (score < 2))
    [alarm] = alarms_of(y, score, cost=cost * np.repeat([1, 5], 40_000))
    assert alarm.kind == "cost"
    assert alarm.before == pytest.approx(cost.mean(), rel=0.15)
    cost[50_000] = 1e9
    assert alarms_of(y, score, cost=cost) == ()


def test_good_news_is_no_alarm_but_becomes_the_level_to_keep():
    more_flags, alarm = alarms_of(*stream({"auc": 0.8}, {}, {"auc": 0.8}))
    assert (more_flags.kind, more_flags.active) == ("scores", False)
    assert alarm.row >= 80_000
    assert alarm.before == pytest.approx(0.95, abs=0.01)


def test_an_alarm_ends_on_recovery_and_a_relapse_raises_another():
    first, second = alarms_of(*stream({}, {"auc": 0.8}, {}, {"auc": 0.8}))
    assert (first.active, first.ended_by) == (False, "recovery")
    assert 80_000 <= first.end_row < 100_000
    assert second.active and second.row >= 120_000


def test_a_further_fall_is_the_same_alarm():
    [alarm] = alarms_of(*stream({}, {"auc": 0.85}, {"auc": 0.6}))
    assert alarm.active and alarm.before == pytest.approx(0.95, abs=0.01)


@pytest.mark.slow
def test_only_a_harmless_change_is_the_norm_after_30_days_or_500_000_rows():
    y, score = stream({}, {"auc": 0.8, "prevalence": 0.04, "rows": 510_000})

    def ends(alarms):
        return {alarm.kind: alarm.ended_by for alarm in alarms}

    assert ends(alarms_of(y, score)) == {"ranking": None, "prevalence": "new level"}
    alarms = alarms_of(y[:120_000], score[:120_000], time=START + np.arange(120_000) * DAY / 2000)
    assert ends(alarms) == {"ranking": None, "prevalence": "new level"}
    assert [(a.end_time - a.time).days for a in alarms if not a.active] == [30]


def test_one_absurd_time_does_not_stop_the_clock():
    y, score = stream({}, {"auc": 0.8})
    time = START + 60 * np.arange(len(y))
    expected = alarms_of(y, score, time=time)
    time[30_999] *= 100
    assert [alarm.time for alarm in alarms_of(y, score, time=time)] == [expected[0].time]


def test_scores_on_a_new_scale_are_still_watched():
    _, score = stream({}, {"shift": 100}, {"shift": 100.5})
    timed = alarms_of(None, score, time=START + np.arange(len(score)) * DAY / 2_000 * 3)
    assert [alarm.onset_row for alarm in timed] == [40_000, 80_000]


def test_too_few_positives_are_not_enough_data():
    detector = se.DriftDetector()
    assert detector.update_many(*stream({}, {"auc": 0.1}, prevalence=0.0002)) == []
    assert detector.status["ranking"] == detector.status["prevalence"] == "not enough data"
    assert detector.status["scores"] == "watching"


def test_min_change_and_false_alarm_every():
    columns = stream({}, {"auc": 0.88})
    [usual] = alarms_of(*columns)
    [wary] = alarms_of(*columns, detector=se.DriftDetector(false_alarm_every=1e16))
    assert wary.row > usual.row
    for least in (0.2, math.inf):
        assert alarms_of(*columns, detector=se.DriftDetector(min_change={"ranking": least})) == ()


@pytest.mark.slow
def test_false_alarms_keep_to_their_budget():
    every_change = dict.fromkeys(["ranking", "prevalence", "scores"], 0)
    detector = se.DriftDetector(false_alarm_every=50_000, min_change=every_change)
    assert 1 <= len(detector.update_many(*stream({"rows": 500_000}))) <= 10


@pytest.mark.parametrize("tie", [np.round, lambda score: (score > 1.5) * 1.0])
def test_tied_scores(tie):
    y, score = stream({}, {"auc": 0.75})
    [alarm] = alarms_of(y, tie(score))
    evaluator = se.Evaluator()
    evaluator.update_many(y[:40_000], tie(score[:40_000]))
    assert alarm.row >= 40_000
    assert alarm.before == pytest.approx(evaluator.roc_auc, abs=0.015)


def test_constant_scores():
    y, _ = stream({}, {})
    assert alarms_of(y, np.full(80_000, 0.3)) == ()
    for after in (0.2, 0.4):
        assert kinds(alarms_of(y, np.repeat([0.3, after], 40_000))) == ["scores"]


def test_weights_undo_a_change_in_sampling():
    y, score = stream({}, {"rows": 400_000})
    weight = np.where((np.arange(len(y)) < 40_000) | y, 1.0, 5.0)
    kept = np.random.default_rng(1).random(len(y)) < 1 / weight
    assert "prevalence" in kinds(alarms_of(y[kept], score[kept]))
    assert alarms_of(y[kept], score[kept], weight[kept]) == ()


@pytest.mark.parametrize("unit", [1e-200, 0.5, 1e200])
def test_the_scale_of_weights_is_of_no_account(unit):
    y, score = stream({}, {"auc": 0.8})
    weight = np.random.default_rng(1).choice([1.0, 2.0, 4.0], len(y))
    assert alarms_of(y, score, weight * unit) == alarms_of(y, score, weight) != ()


def test_weight_0_is_no_row():
    y, score = stream({}, {"auc": 0.8})
    [plain] = alarms_of(y, score)
    weight = np.tile([0, 1], len(y))
    [padded] = alarms_of(y.repeat(2), np.where(weight, score.repeat(2), 9), weight)
    assert padded.row == pytest.approx(2 * plain.row, abs=2_000)
    assert padded.before == pytest.approx(plain.before, abs=0.005)


@pytest.mark.slow
def test_bursts_are_no_harm_and_no_change_of_prevalence():
    rng = np.random.default_rng(0)
    y, score = np.zeros(500_000, bool), rng.normal(size=500_000)
    for at in rng.integers(499_000, size=500):
        burst = slice(at, at + rng.geometric(1 / 5))
        y[burst] = True
        score[burst] = 0.4 * score[burst] + rng.normal(2.3, 0.9)
    assert {(alarm.kind, alarm.active) for alarm in alarms_of(y, score)} <= {("scores", False)}


def test_rhythm_raises_nothing_and_hides_no_lasting_shift():
    rng, day = np.random.default_rng(0), np.arange(30 * 20_000) / 20_000
    wave, weekend = np.sin(2 * np.pi * day), day % 7 >= 5
    y = rng.random(len(day)) < 0.005 * (1 + 0.7 * wave) * (1 + 0.4 * weekend)
    score = rng.normal(size=len(day)) + 2.3 * y + 0.3 * wave + 0.2 * weekend + 0.8 * (day >= 25)
    [alarm] = alarms_of(y, score, time=START + day * DAY)
    assert alarm.kind == "scores"
    assert 25 <= day[alarm.row] < 27


def without_ids(alarms):
    """An alarm keeps the id that it was first returned with, even if later rows move it."""
    return [replace(alarm, id="") for alarm in alarms]


def eventful():
    y, score = stream(
        {}, {"auc": 0.7, "shift": 0.6}, {}, {"prevalence": 0.2}, rows=20_000, prevalence=0.05
    )
    weight = np.random.default_rng(1).choice([0.0, 1.0, 2.5], len(y), p=[0.1, 0.6, 0.3])
    time = START + 60.0 * np.arange(len(y))
    return {"y_true": y, "score": score, "weight": weight, "time": time, "cost": 3.0 * y}


@pytest.fixture(scope="module")
def unbroken():
    detector = se.DriftDetector()
    raised = detector.update_many(**eventful())
    assert set(kinds(raised)) == {"ranking", "prevalence", "cost", "scores"}
    assert all(alarm.active for alarm in raised)
    assert not all(alarm.active for alarm in detector.alarms)
    return raised, detector.alarms


@settings(max_examples=4)
@given(cuts=st.lists(st.integers(0, 80_000), max_size=12), reload=st.booleans())
def test_batching_and_saving_change_no_alarm(unbroken, cuts, reload):
    columns, detector, raised = eventful(), se.DriftDetector(), []
    edges = [0, *sorted(cuts), 80_000]
    for rows in map(slice, edges, edges[1:]):
        raised += detector.update_many(**{name: c[rows] for name, c in columns.items()})
        if reload:
            detector = loads(dumps(detector), se.DriftDetector)
    assert sorted(kinds(raised)) == sorted(kinds(unbroken[0]))
    assert without_ids(detector.alarms) == without_ids(unbroken[1])


@pytest.mark.slow
def test_row_by_row_gives_each_alarm_within_a_day(unbroken, tmp_path):
    detector, raised = se.DriftDetector(), []
    for row, (y, score, weight, time, cost) in enumerate(zip(*eventful().values(), strict=True)):
        for alarm in detector.update(y, score, weight, time=time, cost=cost):
            assert alarm.row <= row <= alarm.row + 1_440
            raised.append(alarm)
        if row == 20_500:
            detector.save(tmp_path / "state")
            detector = copy.deepcopy(pickle.loads(pickle.dumps(se.load(tmp_path / "state"))))
    assert sorted(kinds(raised)) == sorted(kinds(unbroken[0]))
    assert without_ids(detector.alarms) == without_ids(unbroken[1])


def test_a_plain_break_in_single_rows_is_returned_within_a_few_hundred():
    y, score = stream({"rows": 5_000}, {"rows": 1_000, "auc": 0.6}, prevalence=0.5)
    detector = se.DriftDetector(min_change={"scores": math.inf})
    rows = enumerate(zip(y.tolist(), score.tolist(), strict=True))
    [returned] = [number for number, row in rows if detector.update(*row)]
    assert 5_000 < returned < 5_300


@pytest.mark.parametrize("seed", range(3))
def test_a_learners_warm_up_hides_no_fall_and_its_recovery_only_ends_the_alarm(seed):
    rng, detector = np.random.default_rng(seed), se.DriftDetector(min_change={"scores": math.inf})
    to_learn = np.exp(-np.arange(3_050) / 200)
    signal = 2.3 * np.append(1 - to_learn, 1 - 2 * to_learn)  # from guessing, then from backwards
    y = rng.random(len(signal)) < 0.5
    rows = zip(y.tolist(), (rng.normal(size=len(y)) + signal * y).tolist(), strict=True)
    assert [number for number, row in enumerate(rows) if detector.update(*row)] == [3_099]
    [alarm] = detector.alarms
    assert (alarm.kind, alarm.ended_by) == ("ranking", "recovery")
    assert alarm.before == pytest.approx(0.948, abs=0.01)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda given: drift.DriftRetrainingClassifier(tree.HoeffdingTreeClassifier(), given),
        lambda given: forest.ARFClassifier(drift_detector=given),
        lambda given: tree.HoeffdingAdaptiveTreeClassifier(drift_detector=given),
    ],
)
def test_in_place_of_rivers_detectors_it_says_what_to_use(wrap):
    with pytest.raises(TypeError, match=r"RetrainOnDrift.*ADWIN"):
        model = wrap(se.DriftDetector())
        for row in range(5):
            model.learn_one({"x": row}, row % 2 == 0)


def test_the_callers_arrays_may_be_reused():
    y, score = stream({}, {"auc": 0.7}, rows=6_000, prevalence=0.05)
    detector, buffer = se.DriftDetector(), np.empty(400)
    for at in range(0, len(y), 400):
        buffer[:] = score[at : at + 400]
        detector.update_many(y[at : at + 400], buffer)
    assert detector.alarms == alarms_of(y, score) != ()


@pytest.mark.slow
def test_memory_barely_grows():
    detector, sizes = se.DriftDetector(), []
    for rows in (400_000, 600_000):
        detector.update_many(*stream({"rows": rows}, seed=rows))
        sizes.append(len(dumps(detector)))
    assert sizes[1] < 1.5 * sizes[0] < 5_000_000


def test_a_kind_that_is_off_is_not_said_to_be_watched():
    detector = se.DriftDetector(min_change={"ranking": math.inf, "cost": math.inf})
    monitor, (y, score) = se.Monitor(drift=detector, max_bins=64), stream({})
    detector.update_many(y, score)
    monitor.add_predictions(score, label=y)
    expected = {"prevalence": "watching", "scores": "watching"}
    assert detector.status == monitor.report().drift_status == expected


def test_the_cost_of_a_row_with_no_label_is_not_looked_at():
    detector = se.DriftDetector()
    detector.update_many([None, 1, 0], [0.5, 0.2, 0.1], cost=[math.nan, 1, None])
    assert repr(detector) == "<DriftDetector: 3 rows, 0 alarms>"


@pytest.mark.parametrize(
    ("kind", "before", "after", "cut", "words"),
    [
        ("ranking", 0.0001, 0.0004, 0, "ROC-AUC fell from 0.9999 to 0.9996 since"),
        ("scores", 0.101, 0.104, 0.25, "above 0.25 rose from 10.1% to 10.4% since"),
        ("scores", 0.1, 0.4, 0.99999971234, "above 0.999999712 rose from 10% to 40% since"),
        ("cost", -12_000, -4_000, 0, "rose from -12,000 to -4,000 since"),
    ],
)
def test_a_message_has_the_digits_to_show_its_change(kind, before, after, cut, words):
    record = AlarmRecord(
        kind=kind_named(kind), scope=Scope(), onset=0, raised=10, window=10, step=1, before=before,
        after=after, cut=cut, at_equal_age=False, rows=(0, 9),
    )  # fmt: skip
    assert words in record.to_alarm(lambda place: None).message


def test_an_alarm_as_text_and_json():
    y, score = stream({}, {"auc": 0.7})
    [alarm] = alarms_of(
        np.where(y, "fraud", "ok"),
        score,
        time=START + np.arange(80_000),
        detector=se.DriftDetector(positive="fraud"),
    )
    assert alarm.time == datetime.fromtimestamp(START + alarm.row + 1, UTC)
    assert alarm.message.startswith(
        f"ROC-AUC fell from {alarm.before:.3f} to {alarm.after:.3f} "
        "since about 2025-01-01 11:00 UTC."
    )
    plain = json.loads(json.dumps(alarm.to_dict()))
    assert (plain["onset_time"], plain["active"]) == ("2025-01-01T11:00:00+00:00", True)
    [relative] = alarms_of(y, score, time=3 * np.arange(80_000))
    assert "since about day 2 09:" in relative.message


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"score": math.nan}, "score"),
        ({"score": "high"}, "score"),
        ({"y_true": 2}, "label"),
        ({"weight": -1.0}, "weight"),
        ({"weight": math.inf}, "weight"),
        ({"time": "noon"}, "time"),
        ({"cost": math.nan}, "cost"),
        ({"cost": "a lot"}, "cost"),
    ],
)
def test_a_bad_row_is_refused_and_changes_nothing(row, cause):
    detector = se.DriftDetector()
    detector.update(0, 0.5)
    before = dumps(detector)
    with pytest.raises(ValueError, match=f"row 0: {cause}"):
        detector.update(**{"y_true": 1, "score": 0.5} | row)
    with pytest.raises(ValueError, match="equal length"):
        detector.update_many([0, 1], [0.1, 0.2], cost=[1.0])
    assert dumps(detector) == before


@pytest.mark.parametrize(
    ("given", "error", "cause"),
    [
        ({"false_alarm_every": 0.01}, ValueError, "number of rows"),
        ({"min_change": 0.05}, TypeError, "for each kind"),
        ({"min_change": {"auc": 0.05}}, ValueError, "choose from ranking"),
        ({"min_change": {"cost": -1}}, ValueError, "from 0 up"),
        ({"min_change": {"ranking": 5}}, ValueError, "could never be reached"),
        ({"min_change": {"scores": 10}}, ValueError, "could never be reached"),
    ],
)
def test_bad_settings(given, error, cause):
    with pytest.raises(error, match=cause):
        se.DriftDetector(**given)


def test_real_card_fraud(data):
    cards, rng = csv.read_csv(data / "ulb_creditcard.csv.gz"), np.random.default_rng(0)
    order = rng.permutation(len(cards))
    y, score = cards["label"].to_numpy()[order] == 1, cards["score"].to_numpy()[order]
    assert alarms_of(y, score) == ()
    hidden = y & (np.arange(len(y)) >= 150_000) & (rng.random(len(y)) < 0.5)
    score[hidden] = rng.choice(score[~y], hidden.sum())
    [alarm] = alarms_of(y, score)
    assert alarm.kind == "ranking" and alarm.row >= 150_000


def test_a_real_stream_that_wanders_raises_few_alarms_and_none_of_harm_before_its_dip(data):
    power = csv.read_csv(data / "elec2.csv.gz")
    alarms = alarms_of(power["label"], power["score"], time=power["time"])
    assert 1 <= len(alarms) <= 4
    assert "ranking" not in kinds(alarm for alarm in alarms if alarm.row < 22_000)
