"""Rows that come one at a time, against the same rows in batches."""

import pickle
import uuid
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given
from hypothesis import strategies as st

import streameval as se
from streameval.monitoring import buffer
from streameval.monitoring.buffer import MOST_BUFFERED
from tests import interrupts
from tests.compatibility import scenarios
from tests.examples import examples
from tests.judging.streams import stream
from tests.service.rigs import assert_alike

OPTIONS = [
    {},
    {"every": "10s", "maturity": "20s", "silence": "negative", "window": "15s", "top_k": 2},
    {"every": "10s", "retention": "12s", "window": 4},
    {"retention": "25s", "silence": "negative", "trace": 3, "half_life": 5},
    {"every": 5, "as_of": 40, "timezone": "Asia/Tokyo"},
]
ids = st.sampled_from([*"abcdefg", 7, "7"])
lags = st.integers(-3, 20)
predictions = st.fixed_dictionaries(
    {"score": st.sampled_from([0.1, 0.5, 0.7, 1]), "id": ids, "time": lags, "entity": ids},
    optional={
        "label": st.sampled_from([0, 1, None]),
        "amount": st.sampled_from([2.5, 40]),
        "weight": st.sampled_from([0, 2.0]),
        "decision": st.booleans(),
    },
)
labels = st.fixed_dictionaries(
    {"id": ids, "label": st.sampled_from([0, 1, None]), "label_time": lags | st.none()}
)


def add_as_batch(monitor, event):
    columns = {name: [value] for name, value in event.items()}
    (monitor.add_predictions if "score" in event else monitor.add_labels)(**columns)


def add_alone(monitor, event):
    (monitor.add_prediction if "score" in event else monitor.add_label)(**event)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@examples(20, phases=[Phase.generate])  # shrinking would take minutes
@given(events=st.lists(predictions | labels, min_size=15, max_size=40), read_at=st.integers(0, 60))
def test_any_mix_of_single_rows_equals_batches_in_the_same_order(options, events, read_at):
    alone, batched = se.Monitor(**options), se.Monitor(**options)
    for now, event in enumerate(events):
        key = "time" if "score" in event else "label_time"
        if event[key] is not None or "as_of" in options:
            event = event | {key: 2 * now - (event[key] or 0)}
        add_alone(alone, event)
        add_as_batch(batched, event)
        if now == read_at:
            alone = pickle.loads(pickle.dumps(alone))
    assert_alike(alone.report().to_dict(), batched.report().to_dict())


@pytest.mark.parametrize(
    ("decision", "weight", "expected"),
    [([True, None], [1, 1], True), ([True, None], [0, 1], False), ([None, None], [1, 1], False)],
)
def test_a_log_has_decisions_only_if_a_row_that_counts_has_one(decision, weight, expected):
    monitor = se.Monitor()
    monitor.add_predictions([0.2, 0.7], label=[0, 1], decision=decision, weight=weight)
    assert monitor.report().settings.has_decisions is expected


def test_an_undated_label_whose_prediction_is_set_aside_waits_from_its_own_arrival():
    monitor = se.Monitor(retention="25s")
    monitor.add_prediction(0.5, id="first", time=0)
    monitor.add_prediction(0.5, id="a", time=1, weight=0)
    monitor.add_label("a")
    monitor.add_prediction(0.5, id="b", time=20)
    monitor.report()
    monitor.add_prediction(0.5, id="c", time=30)
    assert monitor.report().rows.labels_orphaned == 1


def test_a_long_stream_with_late_labels_raises_the_alarms_of_batches(monkeypatch):
    label, score = stream({}, {"auc": 0.7}, prevalence=0.03)
    options = {"every": "1h", "silence": "negative", "window": "2h", "retention": "5h"}
    alone, batched = se.Monitor(**options), se.Monitor(**options)
    rows, delay = np.arange(len(score)), 500
    segment = np.where(rows % 3, "web", "shop")
    calls, flush = [], buffer._add_in_order
    monkeypatch.setattr(buffer, "_add_in_order", lambda *it: (calls.append(1), flush(*it)))
    for row in rows.tolist():
        scores = {"b": -score[row], "a": score[row]} if row else {"a": score[0], "b": -score[0]}
        alone.add_prediction(scores, id=row, time=row, segment=segment[row])
        if row >= delay and label[row - delay]:
            alone.add_label(row - delay, label_time=row)
    for part in np.split(rows, 16):
        scores = {"a": score[part], "b": -score[part]}
        batched.add_predictions(scores, id=part, time=part, segment=segment[part])
        due = part[(part >= delay) & label[part - delay]]
        batched.add_labels(due - delay, label_time=due)
    report = alone.report()
    assert "ranking" in {alarm.kind for alarm in report.alarms}
    assert_alike(report.to_dict(), batched.report().to_dict())
    assert len(calls) < 15


NOON = datetime(2026, 1, 1, 12)
GOOD = {"score": 0.5, "id": "x", "time": NOON, "amount": 1.0, "label": "ok"}


def in_use():
    cost = se.Cost(fn="amount")
    monitor = se.Monitor(every="1s", cost=cost, positive="fraud", timezone="Europe/Paris")
    for number in range(3):
        monitor.add_prediction(**GOOD | {"id": number})
    return monitor


@pytest.mark.parametrize(
    "fault",
    [
        *({"score": value} for value in (float("nan"), "0.5", None, [0.5], {"score": np.inf})),
        *({"id": value} for value in ("", 1.5, "é" * 600)),
        *({"time": value} for value in (None, "noon", NOON + timedelta(days=1))),
        *({"amount": None}, {"weight": -1}, {"decision": 2}, {"label": "third"}),
        *({"label_time": "soon"}, {"entity": 0.5}, {"segment": ["a"]}),
    ],
    ids=str,
)
def test_a_bad_prediction_is_refused_at_its_own_call(kernel, fault):
    monitor = in_use()
    with pytest.raises(ValueError, match="row 3"):
        monitor.add_prediction(**GOOD | fault)
    assert monitor.report() == in_use().report()


@pytest.mark.parametrize("fault", [{"id": None}, {"label": "third"}, {"label_time": "soon"}])
def test_a_bad_label_is_refused_at_its_own_call(fault):
    monitor = in_use()
    monitor.add_label(0)
    with pytest.raises(ValueError, match="row 1"):
        monitor.add_label(**{"id": 1} | fault)
    assert monitor.report().rows.labels_read == 1


def test_other_models_and_labels_without_ids_are_refused_at_once():
    monitor = se.Monitor()
    for _ in range(2):
        monitor.add_prediction(0.5, label=1)
    with pytest.raises(ValueError, match="earlier rows had"):
        monitor.add_prediction({"other": 0.5})
    with pytest.raises(ValueError, match="had no ids"):
        monitor.add_label("a")


def test_usual_values_are_buffered_and_read_as_in_a_batch():
    alone, batched, key = in_use(), in_use(), uuid.UUID(int=5)
    row = {"score": np.float32(0.7), "id": key, "time": np.datetime64(NOON), "amount": Decimal(3)}
    alone.add_prediction(**row)
    alone.add_label(key, label_time=NOON)
    assert alone._buffer.room == MOST_BUFFERED - 4
    add_as_batch(batched, row)
    batched.add_labels([str(key)], ["fraud"], label_time=[NOON])
    assert alone.report() == batched.report()
    assert (alone.report().newest_time.hour, alone.report().overall.positives) == (12, 1)


@pytest.mark.parametrize("missing", [float("nan"), pd.NA, pd.NaT], ids=repr)
def test_a_data_frames_missing_values_are_buffered(kernel, missing):
    alone, batched = in_use(), in_use()
    room = alone._buffer.room
    for event in (
        GOOD | {"label": missing, "label_time": missing},
        {"id": 0, "label": missing, "label_time": NOON},
        {"id": 1, "label": "fraud", "label_time": missing},
    ):
        add_alone(alone, event)
        add_as_batch(batched, event)
    assert alone._buffer.room == room - 3
    assert alone.report() == batched.report()
    rows = alone.report().rows
    assert (rows.unlabelled, rows.labels_empty, alone.report().overall.positives) == (1, 1, 1)


@pytest.mark.parametrize("positive", [None, "fraud", 0, 2])
def test_a_label_is_positive_unless_it_is_given(positive):
    monitor = se.Monitor(positive=positive)
    monitor.add_prediction(0.5, id="a")
    monitor.add_label("a")
    assert monitor.report().overall.positives == 1


def test_a_row_with_no_segment_among_others_is_in_the_missing_one():
    monitor = se.Monitor()
    for segment in ("web", None, "web", None):
        monitor.add_prediction(0.5, label=0, segment=segment)
    assert {name: it.n for name, it in monitor.report().segments.items()} == {
        "(missing)": 2,
        "web": 2,
    }


def test_interrupts_lose_no_buffered_row(tmp_path):
    def carry_on(monitor):
        monitor.add_prediction(**GOOD)
        return scenarios.figures(monitor)

    interrupts.check_read(in_use, se.Monitor.report, carry_on)
    for change in (lambda it: it.add_label(1), lambda it: it.add_prediction(**GOOD | {"id": None})):
        interrupts.check_change(in_use, change, carry_on, tmp_path / "state")


@pytest.mark.parametrize("true", [True, np.True_])
def test_true_is_the_positive_class_whatever_its_name(true):
    monitor = se.Monitor(positive="fraud")
    monitor.add_prediction(0.9, id="a")
    monitor.add_label("a", true)
    assert monitor.report().overall.positives == 1


def test_rows_are_counted_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monitor = se.Monitor()
    for score in (0.1, 0.4, 0.9):
        monitor.add_prediction(score, label=score > 0.5)
    monkeypatch.setattr("threading.Thread.start", refuse)
    assert monitor.report().overall.n == 3
