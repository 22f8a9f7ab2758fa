"""Whatever the order and batching, a Monitor equals scikit-learn on a pandas as-of join."""

import copy
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.state import dumps, loads
from tests.examples import examples
from tests.monitoring import worlds
from tests.monitoring.worlds import COST, DAY, HOUR, check, same, seeds, silences


def seconds(moment):
    return moment.timestamp()


@examples(30)
@given(seeds, silences, st.integers(0, 7 * 24), st.sampled_from(["UTC", "Asia/Kolkata"]))
def test_every_figure_is_what_was_known_then(seed, silence, hours, timezone):
    predictions, labels = worlds.world(seed)
    as_of = hours * HOUR
    monitor = se.Monitor(
        every="1d", timezone=timezone, silence=silence, maturity="1d", window="36h",
        as_of=as_of, cost=COST,
    )  # fmt: skip
    for index, (add, frame) in enumerate(worlds.shuffled_calls(predictions, labels, seed)):
        add(monitor, frame)
        if (seed >> index) & 1:
            monitor.report()
    report, joined = monitor.report(), worlds.as_of_join(predictions, labels, silence, as_of)
    clock = labels["label_time"][labels["label_time"] <= as_of].max()
    check(report.overall, joined)
    newest = predictions["time"][predictions["time"] <= as_of].max()
    check(report.window, joined[joined["time"] > newest - 36 * HOUR])
    for name, model in report.models.items():
        check(model.snapshot, joined, name)
    assert sum(snapshot.n for snapshot in report.segments.values()) == len(joined)
    for name, snapshot in report.segments.items():
        check(snapshot, joined[joined["segment"] == name])
    assert sum(period.snapshot.n for period in report.periods) == len(joined)
    mature_until = -DAY
    for period in report.periods:
        start, end = seconds(period.start_time), seconds(period.end_time)
        check(period.snapshot, joined[joined["time"].between(start, end, "left")])
        assert period.status == ("mature" if clock >= end + DAY else "provisional")
        mature_until = end if period.status == "mature" else mature_until
    check(report.mature, joined[joined["time"] < mature_until])


@examples(25)
@given(seeds, silences, st.sampled_from(["1d", "auto"]))
def test_order_batching_reading_and_saving_change_nothing(seed, silence, every):
    predictions, labels = worlds.world(seed)
    options = {"every": every, "silence": silence, "maturity": "1d", "retention": "9d"}
    options |= {"drift": False, "top_k": 3 if every == "1d" else None}
    monitor = se.Monitor(cost=COST, **options)
    trips = [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: m]
    trips += [lambda m: loads(dumps(m), se.Monitor), lambda m: m.report() and m]
    for index, (add, frame) in enumerate(worlds.shuffled_calls(predictions, labels, seed)):
        add(monitor, frame)
        monitor = trips[(seed + index) % len(trips)](monitor)
    same(monitor.report().to_dict(), worlds.fed(predictions, labels, **options).report().to_dict())


@examples(25)
@given(seeds, silences)
def test_labels_restate_a_count_window_and_fading_in_place(seed, silence):
    predictions, labels = worlds.world(seed)
    joined = worlds.as_of_join(predictions.assign(row=range(len(predictions))), labels, silence)
    age = len(predictions) - 1 - joined["row"]
    faded = joined.assign(weight=joined["weight"] * 0.5 ** (age / 15))
    for option, expected in [({"window": 20}, joined[age < 20]), ({"half_life": 15}, faded)]:
        monitor = se.Monitor(silence=silence, cost=COST, **option)
        worlds.add_predictions(monitor, predictions)
        worlds.add_labels(monitor, labels[:30])
        worlds.add_labels(monitor, labels[30:])
        check(monitor.report().window, expected)


def test_varying_delay_with_a_label_file_and_with_labels_on_the_rows():
    rows = {"score": [0.2, 0.4, 0.7], "time": [0, 1, 3]}
    labels = {"label": [1, 0, 1], "label_time": [9, 2, 4]}
    for as_of, expected in [(5, 1.0), (9, 0.5)]:
        apart, together = se.Monitor(as_of=as_of), se.Monitor(as_of=as_of)
        apart.add_predictions(**rows, id=["A", "B", "C"])
        apart.add_labels(["A", "B", "C"], **labels)
        together.add_predictions(**rows, **labels)
        assert apart.report().overall.roc_auc == together.report().overall.roc_auc == expected


def test_alarms_do_not_depend_on_how_the_files_are_fed():
    from streameval import simulate

    stream = simulate.transactions(days=40, per_day=2_000, fraud_rate=0.03, scenario="fraud-wave")
    rows, labels = stream.predictions, stream.labels
    live, labels_first, labels_last = (se.Monitor(silence="negative", maturity="9d") for _ in "abc")
    for piece in stream.replay("5d"):
        piece.feed(live)
    stream.feed(labels_first)
    labels_last.add_predictions(
        {name: rows[name] for name in ("score", "challenger")},
        id=rows["id"], time=rows["time"], amount=rows["amount"], segment=rows["channel"],
        entity=rows["card"],
    )  # fmt: skip
    labels_last.add_labels(labels["id"], labels["label"], label_time=labels["label_time"])
    labels_last.labels_complete_until(stream.end)
    assert live.report().alarms
    assert live.report().alarms == labels_first.report().alarms == labels_last.report().alarms


def test_pan20_answers_joined_with_their_truth(data):
    answers, truth = (
        [json.loads(line) for line in (data / name).read_text().splitlines()]
        for name in ("pan20_answers.jsonl", "pan20_truth.jsonl")
    )
    monitor = se.Monitor()
    monitor.add_predictions([row["value"] for row in answers], id=[row["id"] for row in answers])
    monitor.add_labels([row["id"] for row in truth], [row["same"] for row in truth])
    overall = monitor.report().overall
    assert overall.n == 14_311
    assert overall.roc_auc == pytest.approx(0.939986280513, abs=1e-11)
    assert overall.average_precision == pytest.approx(0.944416841048, abs=1e-11)
