"""Blocks that close by time, before they are full."""

import numpy as np
import pytest

import streameval as se
from streameval.drift.blocks import OpenRows
from streameval.evaluation.rows import Rows
from tests.judging.streams import DAY, START, kinds, stream


def sizes(days):
    time = ((START + days * DAY) * 1e6).round().astype(np.int64)
    rows = Rows(np.zeros(len(days)), np.zeros(len(days), np.int8), time=time)
    return set(np.diff([0, *OpenRows().added(rows).ends])[1:].tolist())


@pytest.mark.parametrize(("per_day", "size"), [(5, 100), (100, 200), (300, 600), (400, 1_000)])
def test_a_block_holds_two_days_but_100_to_1000_rows(per_day, size):
    assert sizes(np.arange(5_000) / per_day) == {size}


def test_neither_a_pause_nor_disorder_makes_a_busy_stream_slow():
    days = np.arange(50_000) / 3_300
    assert sizes(days + days // 5 * 9) == sizes(days[::-1] * 20) == {1_000}
    assert sizes(np.random.default_rng(0).permutation(days)) == {1_000}


def test_one_absurd_time_does_not_stop_the_clock():
    days = np.arange(5_000) / 100
    days[449] = 1e6
    assert sizes(days) <= {200, 250}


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
    assert raised[alarm.row] == [alarm] and single.alarms == (alarm,)

    monitor = se.Monitor()
    for at in np.array_split(np.arange(len(y)), 13):
        monitor.add_predictions(score[at], label=y[at], time=time[at])
        monitor.save(tmp_path / "state")
        monitor = se.load(tmp_path / "state")
    assert monitor.report().alarms == (alarm,)


def test_a_slow_segment_waits_for_a_full_block():
    y, score, time = broken_on_day_50()
    monitor = se.Monitor()
    monitor.add_predictions(score, label=y, time=time, segment=["web"] * len(y))
    alarms = monitor.report().alarms
    assert kinds(alarms) == ["ranking"] and alarms[0].segment is None
