"""A Monitor and a DriftDetector that threads share, and an Evaluator that refuses to be shared."""

import copy
import pickle
import sys
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from streameval.evaluation.views.whole import Whole
from streameval.monitoring.buffer import MOST_BUFFERED
from streameval.monitoring.engine import Engine

PATIENCE = 60  # seconds, after which a call is taken to hang
ROWS = 24_000
LABELS = (np.random.default_rng(0).random(ROWS) < 0.1).tolist()
SCORES = (np.random.default_rng(1).normal(size=ROWS) + LABELS).tolist()


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def started(work):
    """Return the future of some work, on a thread that cannot keep the tests from ending."""
    future = Future()

    def run():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def together(*works):
    return [future.result(PATIENCE) for future in list(map(started, works))]


@contextmanager
def paused_in(monkeypatch, cls, method, call):
    """Hold another thread's call inside a method, and give the future of that call."""
    original, has_begun, may_go_on = getattr(cls, method), threading.Event(), threading.Event()

    def pausing(*arguments):
        if not has_begun.is_set():
            has_begun.set()
            assert may_go_on.wait(PATIENCE)
        return original(*arguments)

    monkeypatch.setattr(cls, method, pausing)
    future = started(call)
    assert has_begun.wait(PATIENCE)
    try:
        yield future
    finally:
        may_go_on.set()
    future.result(PATIENCE)


def add_singly(monitor, rows):
    for row in rows:
        monitor.add_prediction(SCORES[row], id=row, time=row)
        monitor.add_label(row, LABELS[row], label_time=row)


def add_in_batches(monitor, rows):
    for batch in np.array_split(rows, 10):
        monitor.add_labels(batch, np.take(LABELS, batch), label_time=batch)
        monitor.add_predictions(np.take(SCORES, batch), id=batch, time=batch)


def monitor_of(rows):
    monitor = se.Monitor(every="1h")
    add_singly(monitor, rows)
    return monitor


def check_holds(monitor, count):
    report = monitor.report()
    assert (report.rows.read, report.rows.labels_matched, report.overall.n) == (count,) * 3
    assert report.overall.roc_auc == pytest.approx(roc_auc_score(LABELS[:count], SCORES[:count]))


def test_four_threads_lose_no_row(kernel):
    monitor = se.Monitor(every="1h")
    together(*(partial(add_singly, monitor, range(part, ROWS, 4)) for part in range(4)))
    check_holds(monitor, ROWS)


def test_every_call_may_meet_every_other(tmp_path):
    monitor, path = monitor_of([0]), tmp_path / "state"

    def saved():
        monitor.save(path)
        return se.load(path)

    adders = [
        started(partial(add, monitor, range(1 + part, ROWS, 3)))
        for part, add in enumerate([add_singly, add_singly, add_in_batches])
    ]

    def read(view):
        counts = []
        while not (counts and all(adder.done() for adder in adders)):
            report = view().report()
            assert report.rows.read == sum(period.rows for period in report.periods)
            assert report.overall.n == report.rows.labels_matched
            counts.append(report.rows.read)
        assert counts == sorted(counts)

    def other_calls():
        monitor.labels_complete_until(0)
        assert len(monitor.mistakes()) < ROWS
        assert repr(monitor).startswith("<Monitor of")
        with pytest.raises(ValueError, match="no open incident"):
            monitor.accept("none")
        return monitor

    views = saved, other_calls, partial(copy.copy, monitor), partial(copy.deepcopy, monitor)
    together(*(partial(read, view) for view in views), *(adder.result for adder in adders))
    check_holds(monitor, ROWS)


@pytest.mark.parametrize(
    ("method", "call"),
    [
        ("row_counts", se.Monitor.report),
        ("explainer", se.Monitor.mistakes),
        ("to_state", pickle.dumps),
    ],
)
def test_single_rows_are_taken_while_a_read_is_worked_out(monkeypatch, method, call):
    monitor, count = monitor_of(range(100)), 2 * MOST_BUFFERED
    with paused_in(monkeypatch, Engine, method, partial(call, monitor)) as read:
        together(partial(add_singly, monitor, range(100, count)))
    assert read.result() == call(monitor_of(range(100)))
    check_holds(monitor, count)


def test_a_bad_row_during_a_report_is_refused_by_its_own_call(monkeypatch):
    monitor = monitor_of(range(100))
    with paused_in(monkeypatch, Engine, "row_counts", monitor.report) as report:
        bad = started(partial(monitor.add_prediction, "high", id="bad", time=0))
        together(partial(add_singly, monitor, range(100, 200)))
        batch = started(partial(add_in_batches, monitor, range(200, 300)))
        with pytest.raises(TimeoutError):
            batch.result(0.2)
    with pytest.raises(ValueError, match="'high'"):
        bad.result(PATIENCE)
    batch.result(PATIENCE)
    assert report.result().rows.read == 100
    check_holds(monitor, 300)


def test_rows_wait_for_the_report_once_too_many_have_gathered(monkeypatch):
    monkeypatch.setattr("streameval.monitoring.monitor.MOST_DURING_READ", 50)
    monitor = monitor_of(range(100))
    with paused_in(monkeypatch, Engine, "row_counts", monitor.report):
        adder = started(partial(add_singly, monitor, range(100, 200)))
        with pytest.raises(TimeoutError):
            adder.result(0.2)
    adder.result(PATIENCE)
    check_holds(monitor, 200)


def test_a_thread_that_reports_without_pause_lets_a_waiting_batch_in(monkeypatch):
    monitor = monitor_of(range(100))

    def report_twice():
        return [monitor.report().rows.read for _ in range(2)]

    with paused_in(monkeypatch, Engine, "row_counts", report_twice) as counts:
        batch = started(partial(monitor.add_predictions, [0.5], id=[100], time=[100]))
        with pytest.raises(TimeoutError):
            batch.result(0.2)
    assert counts.result() == [100, 101]


def test_a_state_that_is_being_pickled_is_not_changed_by_later_rows():
    monitor = se.Monitor()
    monitor.add_predictions([0.5], id=["a"])
    state = monitor.__getstate__()
    before = pickle.dumps(state)
    monitor.add_labels(["a"], [1])
    assert pickle.dumps(state) == before


def test_two_monitors_can_merge_each_other_at_once():
    for _ in range(20):
        one, other = se.Monitor(), se.Monitor()
        for monitor in (one, other):
            for score, label in zip(SCORES[:100], LABELS, strict=False):
                monitor.add_prediction(score, label=label)
        together(partial(one.merge, other), partial(other.merge, one))
        assert {one.report().overall.n, other.report().overall.n} == {200, 300}


def evaluator_calls(evaluator):
    """Return a use of each public name."""
    arguments = {"update": (1, 0.5), "update_many": ([1], [0.5]), "revert": (1, 0.9)}
    arguments |= {"merge": (se.Evaluator(),), "save": ("never written",), "at_top": (1,)}
    arguments |= dict.fromkeys(["at_threshold", "at_fpr", "at_recall"], (0.5,))

    def use(name):
        getattr(evaluator, name)(*arguments.get(name, ()))

    calls = [partial(use, name) for name in dir(se.Evaluator) if not name.startswith("_")]
    return calls + [partial(call, evaluator) for call in (repr, copy.copy, se.Evaluator().merge)]


@pytest.mark.parametrize(
    ("method", "call", "count"),
    [
        ("add", lambda evaluator: evaluator.update_many([1, 0], [0.8, 0.2]), 4),
        ("snapshot", se.Evaluator.snapshot, 2),
        ("roc_auc", lambda evaluator: evaluator.roc_auc, 2),
        ("merge", lambda evaluator: se.Evaluator().merge(evaluator), 2),
    ],
)
def test_an_evaluator_refuses_a_call_that_overlaps_another(monkeypatch, method, call, count):
    evaluator = se.Evaluator()
    evaluator.update_many([1, 0], [0.9, 0.1])
    with paused_in(monkeypatch, Whole, method, partial(call, evaluator)):
        for overlapping in evaluator_calls(evaluator):
            with pytest.raises(RuntimeError, match="another thread is using"):
                overlapping()
    assert together(lambda: (evaluator.n, evaluator.roc_auc)) == [(count, 1.0)]


def test_an_evaluator_counts_every_row_that_it_does_not_refuse(kernel):
    evaluator, count = se.Evaluator(), 6_000

    def until_taken(call):
        while True:
            try:
                return call()
            except RuntimeError as refusal:
                assert "another thread is using" in str(refusal)

    def add(rows):
        for row in rows:
            until_taken(partial(evaluator.update, LABELS[row], SCORES[row]))
            until_taken(lambda: evaluator.roc_auc)

    together(*(partial(add, range(part, count, 3)) for part in range(3)))
    assert evaluator.n == count
    assert evaluator.roc_auc == pytest.approx(roc_auc_score(LABELS[:count], SCORES[:count]))


def test_a_detector_that_threads_share_loses_no_row():
    detector = se.DriftDetector()

    def add_singly(rows):
        for row in rows:
            detector.update(LABELS[row], SCORES[row])

    def add_in_batches(rows):
        for batch in np.array_split(rows, 10):
            detector.update_many(np.take(LABELS, batch), np.take(SCORES, batch))
            assert copy.copy(detector).status.keys() == detector.status.keys()

    adders = enumerate([add_singly, add_in_batches] * 2)
    together(*(partial(add, range(part, ROWS, 4)) for part, add in adders))
    assert detector.__getstate__()["rows"] == ROWS
