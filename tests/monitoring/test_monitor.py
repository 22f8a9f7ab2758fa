"""Segments, several models, the trace, refusals and saving."""

import json
import re
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from streameval.monitoring import trace
from streameval.monitoring.breakdown import comparison
from streameval.state import dumps
from tests.monitoring import worlds
from tests.monitoring.worlds import same
from tests.report.noted import noted


def two_models(rows, seed=0):
    rng = np.random.default_rng(seed)
    y, noise = rng.random(rows) < 0.3, rng.normal(size=rows)
    return y, {"old": y + noise, "new": 1.2 * y + 0.8 * noise + 0.6 * rng.normal(size=rows)}


def test_plain_rows_give_the_evaluators_figures(kernel):
    y, scores = two_models(500)
    columns = {"weight": np.arange(500) % 3, "amount": np.arange(500), "decision": y[::-1]}
    options = {"cost": worlds.COST, "threshold": 0.2, "positive": "fraud"}
    labels = np.where(y, "fraud", "ok")
    monitor = se.Monitor(window=100, **options)
    monitor.add_predictions(scores["old"], label=labels, **columns)
    for found, window in [(monitor.report().overall, None), (monitor.report().window, 100)]:
        evaluator = se.Evaluator(window=window, **options)
        evaluator.update_many(labels, scores["old"], **columns)
        same(found.to_dict(), evaluator.snapshot().to_dict())


def test_a_stale_row_is_late_for_the_window_only_and_once():
    monitor = se.Monitor(window="1d")
    monitor.add_predictions([0.1, 0.9], id=["new", "old"], time=[9 * worlds.DAY, 0])
    monitor.add_labels(["new", "old"], [0, 1])
    report = monitor.report()
    assert (report.overall.n, report.window.n, report.rows.late) == (2, 1, 1)


def test_the_first_segments_seen_get_their_own_figures():
    monitor = se.Monitor(max_segments=3)
    monitor.add_predictions([0.5] * 3, id=[1, 1, 2], label=[1] * 3, segment=["z", "repeat", None])
    monitor.add_predictions([0.5] * 5, label=[1] * 5, segment=["", 7.0, "a", "b", 7])
    report = monitor.report()
    assert [(name, s.n) for name, s in report.segments.items()] == [
        ("(missing)", 2),
        ("7", 2),
        ("z", 1),
    ]
    assert report.other_segments.n == 2
    assert noted(report)["other_segments"]["segments"] == 3


def test_a_challengers_difference_is_the_paired_test_while_all_rows_fit():
    (y, scores), weight = two_models(400), 1 + np.arange(400) % 4
    monitor = se.Monitor()
    monitor.add_predictions(scores, label=y, weight=weight, decision=np.ones(400))
    old, new = monitor.report().models.values()
    expected = se.compare(y, scores["new"], scores["old"], weight)
    gap = new.difference
    assert (old.difference, gap.is_sampled, gap.sample_positives) == (None, False, y.sum())
    found = gap.roc_auc, gap.p_value, *gap.roc_auc_interval
    assert found == pytest.approx((expected.difference, expected.p_value, *expected.interval))
    assert gap.average_precision == new.curve.average_precision - old.curve.average_precision
    assert old.snapshot.confusion.fn == 0 < new.snapshot.confusion.fn  # its own decisions


def test_a_sampled_interval_is_as_wide_as_that_of_all_rows_in_any_order(monkeypatch):
    monkeypatch.setattr(comparison, "SAMPLE_ROWS", 1_000)
    y, scores = two_models(20_000)
    early, late = (se.Monitor(silence="negative", drift=False) for _ in range(2))
    early.add_predictions(scores, id=np.arange(20_000), label=y)
    for rows in np.array_split(np.arange(20_000)[::-1], 7):
        late.add_predictions({name: score[rows] for name, score in scores.items()}, id=rows)
    late.add_labels(np.flatnonzero(y))
    gap, expected = (
        late.report().models["new"].difference,
        se.compare(y, scores["new"], scores["old"]),
    )
    assert gap == early.report().models["new"].difference
    assert (gap.is_sampled, gap.sample_positives, gap.sample_negatives) == (True, 1_000, 1_000)
    assert gap.roc_auc == pytest.approx(expected.difference)
    assert np.ptp(gap.roc_auc_interval) == pytest.approx(np.ptp(expected.interval), rel=0.1)
    assert noted(late.report())["sampled_differences"]["positives"] == 1_000


@pytest.mark.parametrize("calls", [1, 7])
def test_the_trace_is_the_prequential_curve(kernel, calls):
    y, scores = two_models(100)
    monitor = se.Monitor(trace=30, window=20)
    for rows in np.array_split(np.arange(100), calls):
        monitor.add_predictions(scores["old"][rows], label=y[rows], time=rows)
    points = monitor.report().trace
    assert [(p.row, p.time.timestamp()) for p in points] == [(30, 29), (60, 59), (90, 89)]
    for point in points:
        for found, start in [(point.overall, 0), (point.window, point.row - 20)]:
            evaluator = se.Evaluator()
            evaluator.update_many(y[start : point.row], scores["old"][start : point.row])
            expected = evaluator.roc_auc, evaluator.average_precision
            assert (found.roc_auc, found.average_precision) == pytest.approx(expected)


@pytest.mark.parametrize("calls", [1, 9])
def test_a_long_trace_is_thinned_evenly(monkeypatch, calls):
    monkeypatch.setattr(trace, "MAX_POINTS", 4)
    monitor = se.Monitor(trace=3)
    for rows in np.array_split(np.arange(45), calls):
        monitor.add_predictions(rows, label=rows % 2)
    assert [point.row for point in monitor.report().trace] == [12, 24, 36]
    assert noted(monitor.report())["thinned_trace"]["step"] == 12


def test_a_detector_lends_its_settings_and_false_turns_alarms_off():
    rng = np.random.default_rng(0)
    y = rng.random(60_000) < 0.1
    score = rng.normal(size=60_000) + np.where(np.arange(60_000) < 40_000, 2.5, 1.5) * y

    def ranking_alarms(drift):
        monitor = se.Monitor(drift=drift)
        monitor.add_predictions(score, label=y)
        return [alarm.row for alarm in monitor.report().alarms if alarm.kind == "ranking"]

    assert 40_000 < ranking_alarms(True)[0] < 50_000
    assert (
        ranking_alarms(False) == ranking_alarms(se.DriftDetector(min_change={"ranking": 0.4})) == []
    )


GOOD = {"score": {"a": [0.1, 0.2], "b": [0.1, 0.2]}, "id": ["p", "q"], "time": [5, 6]}
GOOD |= {"amount": [1, 2], "label": [1, -1], "segment": ["new", "newer"]}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"score": {"a": [0.1, 0.2], "b": [0.1, np.inf]}}, "row 1: score inf of the model 'b'"),
        ({"score": {"a": [0.1, 0.2], "b": [0.1]}}, "score 'b' has 1 rows"),
        ({"score": [0.1, 0.2]}, "earlier rows had"),
        ({"score": {}}, "no models"),
        ({"id": ["p", None]}, "row 1: id .* is missing"),
        ({"id": "pq"}, "must be a column"),
        ({"time": None}, "every=1d needs one"),
        ({"time": [5, 2e11]}, "row 1: time .* 50,000 periods"),
        ({"amount": None}, "the prices need"),
        ({"label": [-1, 2]}, "row 1: label 2"),
        ({"label_time": [1, "soon"]}, "row 1: label_time"),
        ({"segment": ["one"]}, "segment has 1 rows"),
        ({"entity": [1.5, 2]}, "row 0: entity"),
    ],
)
def test_refused_predictions_change_nothing(change, problem):
    monitor = se.Monitor(every="1d", cost=worlds.COST, window=5, trace=1, top_k=1, retention="1d")
    monitor.add_predictions({"a": [0.5], "b": [0.5]}, id=["o"], time=[0], amount=[1])
    monitor.add_labels(["p"], [1])
    before = dumps(monitor)
    with pytest.raises((ValueError, TypeError), match=problem):
        monitor.add_predictions(**GOOD | change)
    assert dumps(monitor) == before
    monitor.add_predictions(**GOOD)
    assert monitor.report().overall.n == 2


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ((["a", "b"], [0, 2], [1, 1]), "row 1: label 2"),
        ((["a", "b"], [0], [1, 1]), "label has 1 rows but id has 2"),
        ((["a", "b"], [0, 1], [1, None]), "row 1: label_time None is missing, but as_of"),
        ((["a", ""], [0, 1], [1, 1]), "row 1: id"),
    ],
)
def test_refused_labels_change_nothing(columns, problem):
    monitor = se.Monitor(as_of=9)
    monitor.add_predictions([0.5], id=["a"], time=[0])
    before = dumps(monitor)
    with pytest.raises(ValueError, match=problem):
        monitor.add_labels(*columns[:2], label_time=columns[2])
    assert dumps(monitor) == before


def test_labels_need_predictions_with_ids():
    monitor = se.Monitor()
    monitor.add_predictions([0.5])
    with pytest.raises(ValueError, match="pass id="):
        monitor.add_labels(["a"], [1])


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"every": "daily"}, "every 'daily'"),
        ({"every": 0}, "every 0"),
        ({"silence": "positive"}, "silence must be"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"maturity": 30}, "maturity 30"),
        ({"retention": "0s"}, "retention"),
        ({"top_k": 10}, "give every"),
        ({"top_k": 0, "every": 5}, "top_k 0"),
        ({"trace": True}, "trace True"),
        ({"max_segments": 10_001}, "from 1 to 10,000"),
        ({"as_of": "yesterday"}, "as_of"),
        ({"drift": "yes"}, "drift must be"),
    ],
)
def test_bad_options_are_named(options, problem):
    with pytest.raises((ValueError, TypeError), match=problem):
        se.Monitor(**options)


def test_neither_the_callers_arrays_nor_later_rows_change_what_was_recorded():
    def recorded(overwrite):
        monitor = se.Monitor(every="1d", window=5, top_k=1)
        columns = {"score": np.array([0.1, 0.9]), "label": np.array([0, 1], np.int8)}
        columns |= {"time": np.array([0, 1], "datetime64[us]"), "weight": np.ones(2)}
        monitor.add_predictions(**columns, segment=["a", "a"])
        for column in columns.values() if overwrite else ():
            column[:] = 0
        return monitor

    monitor = recorded(overwrite=True)
    report = monitor.report()
    monitor.add_predictions([0.95], label=[0], time=[2], segment=["a"])
    assert monitor.report().overall.roc_auc == 0.5
    assert report.to_dict() == recorded(overwrite=False).report().to_dict()
    with pytest.raises(FrozenInstanceError):
        report.overall = None


def test_save_load_and_continue_equals_an_unbroken_run(kernel, tmp_path):
    predictions, labels = worlds.world(1)
    options = {"every": "1d", "window": 9, "trace": 7, "top_k": 2, "maturity": "1d"}
    unbroken, broken = (se.Monitor(cost=worlds.COST, **options) for _ in range(2))
    for add, frame in worlds.shuffled_calls(predictions, labels, 1):
        broken.save(tmp_path / "state")
        broken = se.load(tmp_path / "state")
        add(broken, frame)
        add(unbroken, frame)
    same(broken.report().to_dict(), unbroken.report().to_dict())


def test_load_gives_the_kind_that_was_saved(tmp_path):
    for kind in (se.Evaluator, se.Monitor, se.DriftDetector):
        (tmp_path / "state").write_bytes(dumps(kind()))
        assert type(se.load(tmp_path / "state")) is kind
    (tmp_path / "state").write_bytes(dumps(se.Monitor())[:-9])
    with pytest.raises(ValueError, match="state is truncated"):
        se.load(tmp_path / "state")


def test_any_report_is_strict_json():
    options = {
        "every": "1d",
        "window": "1d",
        "trace": 7,
        "top_k": 2,
        "maturity": "1d",
        "as_of": 3e5,
    }
    for monitor in (se.Monitor(**options), worlds.fed(*worlds.world(2), **options)):
        found = monitor.report().to_dict()
        assert json.loads(json.dumps(found, allow_nan=False)) == found
        assert found["format"] == 1
        assert found["settings"]["maturity"] == {"seconds": 86_400}


def test_the_manual_names_every_key_of_the_json():
    def keys(value):
        children = value.values() if isinstance(value, dict) else value
        own = set(value) if isinstance(value, dict) else set()
        return own.union(*(keys(child) for child in children if isinstance(child, dict | list)))

    options = {"every": "1d", "window": 9, "trace": 7, "top_k": 2, "maturity": "1d"}
    found = worlds.fed(*worlds.world(2), **options).report(since=2 * 86_400).to_dict()
    del found["drift_status"], found["calibration"]["table"]  # described on other pages
    manual = (Path(__file__).parents[2] / "docs" / "json.md").read_text(encoding="utf-8")
    named = set(re.findall(r'[`"](\w+)[`"]', manual))
    assert keys(found) - named - set(found["models"]) == set(found["segments"])
