"""Streams of a hundred rows a day."""

import numpy as np

import streameval as se
from tests.judging.streams import DAY, START, kinds, stream


def broken_on_day_50():
    y, score = stream({"rows": 5_000}, {"rows": 700, "auc": 0.5}, prevalence=0.05)
    days = np.sort(np.random.default_rng(0).uniform(0, 57, len(y)))
    return y, score, START + days * DAY


def test_a_slow_stream_has_its_alarm_within_days_however_it_comes(tmp_path):
    y, score, time = broken_on_day_50()
    [alarm] = se.DriftDetector().update_many(y, score, time=time)
    assert alarm.kind == "ranking" and 5_000 < alarm.row < 5_600

    single, rows = se.DriftDetector(), zip(y.tolist(), score.tolist(), time.tolist(), strict=True)
    raised = [single.update(*row, time=moment) for *row, moment in rows]
    assert [alarm] in raised[alarm.row : alarm.row + 200] and single.alarms == (alarm,)

    monitor = se.Monitor()
    for at in np.array_split(np.arange(len(y)), 13):
        monitor.add_predictions(score[at], label=y[at], time=time[at])
        monitor.save(tmp_path / "state")
        monitor = se.load(tmp_path / "state")
    assert monitor.report().alarms == (alarm,)


def test_a_slow_segment_has_its_alarm_in_the_same_incident():
    y, score, time = broken_on_day_50()
    monitor = se.Monitor()
    monitor.add_predictions(score, label=y, time=time, segment=["web"] * len(y))
    report = monitor.report()
    assert kinds(report.alarms) == ["ranking", "ranking"] and len(report.incidents) == 1
    assert [alarm.segment for alarm in report.alarms] == [None, "web"]
