"""Alarms through a Monitor: late labels, segments and several models."""

import numpy as np
import pytest

import streameval as se
from streameval.simulate import transactions
from streameval.state import dumps, loads
from tests.judging.streams import DAY, START, kinds, stream

PER_DAY = 2_000


class World:
    """Caught positives are labelled within hours, and all other rows within `slow` days."""

    def __init__(self, *stretches, silence="negative", slow=10, **given):
        self.y, self.score = stream(*stretches, **given)
        self.silence, self.id = silence, np.arange(len(self.y))
        self.time = START + self.id * DAY / PER_DAY
        luck = np.random.default_rng(1).random(len(self.y))
        self.known = self.time + DAY * luck * np.where(self.y & (self.score > 2), 0.3, slow)
        self.segment = np.where(self.id % 3, "web", "shop")

    def monitor(self):
        return se.Monitor(
            silence=self.silence, maturity="10d", threshold=2, max_bins=64, cost=se.Cost(fn=50)
        )

    def predict(self, monitor, since=-np.inf, until=np.inf):
        at = (since <= self.time) & (self.time < until)
        monitor.add_predictions(
            self.score[at], id=self.id[at], time=self.time[at], segment=self.segment[at]
        )

    def label(self, monitor, since=-np.inf, until=np.inf):
        told = self.y | (self.silence == "unknown")
        at = told & (since <= self.known) & (self.known < min(until, self.time[-1]))
        monitor.add_labels(self.id[at], self.y[at], label_time=self.known[at])

    def live(self, days=3.3, monitor=None, between=lambda monitor: monitor):
        monitor = monitor or self.monitor()
        for since in np.arange(START, self.time[-1] + 1, days * DAY):
            self.predict(monitor, since, since + days * DAY)
            self.label(monitor, since, since + days * DAY)
            monitor = between(monitor)
        return monitor.report().alarms

    def replay(self):
        monitor = self.monitor()
        self.predict(monitor)
        self.label(monitor)
        return monitor.report().alarms


def overall(alarms):
    return [alarm for alarm in alarms if alarm.segment is None]


@pytest.fixture(scope="module", params=["negative", "unknown"])
def decay(request):
    world = World({"rows": 70_000}, {"auc": 0.7}, silence=request.param)
    return world, world.live()


def test_decay_shows_before_the_labels_mature(decay):
    _, alarms = decay
    [alarm] = [alarm for alarm in overall(alarms) if alarm.kind == "ranking"]
    assert 70_000 < alarm.row < 70_000 + 10 * PER_DAY
    assert "labels of equal age" in alarm.message
    assert min(alarm.row for alarm in alarms) > 70_000


def test_any_feeding_order_raises_the_alarms_of_a_live_run(decay):
    world, alarms = decay
    assert world.replay() == alarms
    labels_first = world.monitor()
    world.label(labels_first)
    world.predict(labels_first)
    assert labels_first.report().alarms == alarms


@pytest.mark.slow
def test_reading_and_saving_change_no_alarm(decay):
    def read_and_reload(monitor):
        monitor.report()
        return loads(dumps(monitor), se.Monitor)

    world, alarms = decay
    assert world.live(days=7.7, between=read_and_reload) == alarms


def test_a_label_clock_set_in_advance_shuts_no_label_out(decay):
    world, alarms = decay
    monitor = world.monitor()
    monitor.labels_complete_until(world.time[-1] + DAY)
    assert [a.row for a in world.live(monitor=monitor)][: len(alarms)] == [a.row for a in alarms]


@pytest.mark.parametrize("silence", ["negative", "unknown"])
def test_labels_that_are_still_settling_raise_nothing(silence):
    assert World({"rows": 100_000}, silence=silence, slow=30).replay() == ()


@pytest.mark.parametrize("stamped_on_return", [False, True])
def test_a_stalled_feed_is_no_fall_in_prevalence(stamped_on_return):
    world = World({"rows": 120_000})
    stall, back = START + 35 * DAY, START + 50 * DAY
    if stamped_on_return:
        world.known[(stall <= world.known) & (world.known < back)] = back
    monitor = world.monitor()
    world.predict(monitor, until=back)
    world.label(monitor, until=stall)
    assert monitor.report().alarms == ()
    world.label(monitor, since=stall)
    world.predict(monitor, since=back)
    assert monitor.report().alarms == ()


def test_a_surge_of_traffic_is_no_fall_in_prevalence():
    world = World({"rows": 150_000}, {}, slow=20)
    delay = world.known - world.time
    world.time[150_000:] = world.time[150_000] + np.arange(40_000) * DAY / PER_DAY / 5
    world.known = world.time + delay
    assert world.replay() == ()


@pytest.mark.parametrize("silence", ["negative", "unknown"])
def test_late_labels_of_a_common_class_give_the_true_auc(silence):
    stretches = {"prevalence": 0.15}, {"prevalence": 0.5}, {"prevalence": 0.5, "auc": 0.8}
    world = World(*stretches, silence=silence)
    world.known = world.time + DAY
    [alarm] = [alarm for alarm in overall(world.replay()) if alarm.kind == "ranking"]
    assert alarm.row > 80_000
    assert alarm.before == pytest.approx(0.95, abs=0.03)


def test_labels_on_the_rows_equal_the_detector():
    y, score = stream({}, {"auc": 0.8, "shift": 1}, rows=15_000)
    monitor, detector = se.Monitor(max_bins=64), se.DriftDetector()
    monitor.add_predictions(score, label=y)
    detector.update_many(y, score)
    report = monitor.report()
    assert report.alarms == detector.alarms != ()
    assert report.drift_status == {"ranking": "alarm", "prevalence": "watching", "scores": "alarm"}


@pytest.mark.parametrize("silence", ["unknown", "negative"])
def test_a_feed_may_take_over_from_a_labelled_history(silence):
    y, score = stream({}, {"auc": 0.7, "rows": 10_000})
    row = np.arange(len(y))
    time, label = START + 20 * row, np.where(row < 20_000, y, np.nan)

    def alarms(calls):
        monitor = se.Monitor(silence=silence, max_bins=64)
        for at in np.array_split(row, calls):
            monitor.add_predictions(score[at], id=at, time=time[at], label=label[at])
            monitor.report()
            fed = at[at >= 20_000]
            monitor.add_labels(fed, y[fed], label_time=time[fed] + 60)
        return monitor.report().alarms

    [alarm] = alarms(1)
    assert alarm.kind == "ranking"
    assert 40_000 < alarm.row < 45_000
    assert alarms(7) == (alarm,)


def test_labels_without_times_in_any_order():
    y, score = stream({}, {"auc": 0.7})
    monitor, order = se.Monitor(max_bins=64), np.random.default_rng(0).permutation(len(y))
    monitor.add_predictions(score, id=np.arange(len(y)))
    for part in np.array_split(order, 3):
        monitor.add_labels(part, y[part])
    [alarm] = monitor.report().alarms
    assert (alarm.kind, alarm.onset_row) == ("ranking", 40_000)


def test_an_immature_end_of_a_label_column_is_not_judged():
    y, score = stream({}, {"prevalence": 0.002, "rows": 18_000})
    time = START + np.arange(len(y)) * DAY / PER_DAY
    for maturity, expected in (("10d", []), (None, ["prevalence"])):
        monitor = se.Monitor(silence="negative", maturity=maturity, max_bins=64)
        monitor.add_predictions(score, label=y, time=time)
        assert kinds(monitor.report().alarms) == expected


def test_an_alarm_names_its_segment_and_its_model():
    y, healthy = stream({"rows": 200_000})
    small = np.arange(len(y)) % 10 == 0
    broken = healthy - 2.0 * (y & small & (np.arange(len(y)) >= 160_000))
    settings = se.DriftDetector(min_change={"ranking": 0.15})
    monitor = se.Monitor(drift=settings, max_bins=64)
    rival = healthy + (np.arange(len(y)) >= 180_000)
    monitor.add_predictions(
        {"old": broken, "new": rival}, label=y, segment=np.where(small, "app", "web")
    )
    alarms = monitor.report().alarms
    assert [(a.kind, a.model, a.segment) for a in alarms] == [
        ("ranking", "old", "app"),
        ("scores", "new", None),
    ]
    assert alarms[0].message.startswith("ROC-AUC of model 'old' in segment 'app' fell")
    assert settings.alarms == ()


def test_the_simulators_decay_is_found_and_nothing_before_it():
    simulated = transactions(50, 4_000, fraud_rate=0.02, scenario="sudden-decay", change_day=30)
    monitor = se.Monitor(silence="negative", maturity="45d", max_bins=64)
    simulated.feed(monitor)
    alarms, [change] = monitor.report().alarms, simulated.changes
    assert ("ranking", "score") in [(alarm.kind, alarm.model) for alarm in overall(alarms)]
    assert all(alarm.row > change.row for alarm in alarms)
