"""Files saved in format 1 must open for good. Never save them again: add a migration.

They are gzipped only to keep the repository small, and hold the rows before `SAVED_AT`.
"""

import gzip
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from tests.compatibility.stored import assert_holds

SAVED_AT, END, DAY = 24_300, 45_000, 86_400

# Made by arithmetic, as NumPy's random streams may change. Positives score low for a while.
ROW = np.arange(END)
TIME = 1_735_689_600 + 200 * ROW
LABEL = ROW * 7_919 % 101 < 5
SCORE = (ROW * 6_007 % 61 + np.where(LABEL & ((ROW < 20_000) | (ROW >= 26_000)), 40, 0)) / 100
AMOUNT = 10.0 + ROW % 7
LABEL_TIME = TIME + ROW % 5 * DAY // 8


@pytest.fixture
def load(tmp_path):
    def load(name):
        packed = Path(__file__).parents[1] / "fixtures" / "format-1" / f"{name}.state.gz"
        (tmp_path / name).write_bytes(gzip.decompress(packed.read_bytes()))
        return se.load(tmp_path / name)

    return load


def detect(detector, rows):
    cost = AMOUNT * (LABEL & (SCORE < 0.5))
    detector.update_many(LABEL[rows], SCORE[rows], time=TIME[rows], cost=cost[rows])
    return detector


def follow(monitor, first, stop):
    rows = ROW[first:stop]
    monitor.add_predictions(
        {"old": SCORE[rows]}, id=rows, time=TIME[rows], amount=AMOUNT[rows],
        segment=np.where(rows % 40, "web", "shop"), entity=rows % 50,
    )  # fmt: skip
    told = ROW[LABEL & (TIME[first] <= LABEL_TIME) & (TIME[stop - 1] + 200 > LABEL_TIME)]
    monitor.add_labels(told, label_time=LABEL_TIME[told])


def follow_in_steps(monitor, first, stop):
    for start in range(first, stop, 600):
        follow(monitor, start, min(start + 600, stop))
    return monitor


def monitor_when_saved():
    monitor = se.Monitor(
        every="7d", silence="negative", maturity="1d", retention="2d", window=200, top_k=5,
        trace=10_000, cost=se.Cost(fp=1, fn="amount"), max_bins=16,
    )  # fmt: skip
    follow_in_steps(monitor, 0, SAVED_AT)
    monitor.add_labels([SAVED_AT + 1])  # before its prediction
    return monitor


def measured(report):
    """The report without what format 1 kept nothing for."""

    def without(value):
        if isinstance(value, dict):
            return {key: without(it) for key, it in value.items() if key not in unkept}
        return list(map(without, value)) if isinstance(value, list) else value

    unkept = ("nowcast", "explanation", "costliest", "costliest_lacks", "mean_score", "brier")
    unkept += ("now", "reference", "incidents", "gini", "ks", "psi", "vintages")
    return without(report.to_dict())


def test_a_detector_of_format_1_opens_and_continues(load):
    resumed = load("detector")
    assert resumed.status["ranking"] == "alarm"
    detect(resumed, slice(SAVED_AT, END))
    assert resumed.status == detect(se.DriftDetector(), slice(END)).status
    [alarm] = (alarm for alarm in resumed.alarms if alarm.kind == "ranking")
    assert (alarm.onset_row, alarm.row, alarm.ended_by) == (20_000, 20_999, "recovery")
    assert 26_000 < alarm.end_row < 30_000


def test_a_monitor_of_format_1_opens_and_continues(kernel, load):
    resumed, unbroken = load("monitor"), monitor_when_saved()
    before = resumed.report()
    assert_holds(unbroken.report().to_dict(), measured(before))
    assert before.nowcast.withheld
    assert (before.now, before.reference, before.health.status) == (None, None, "failing")
    assert before.rows.pending > 0
    assert before.rows.labels_waiting == 1
    assert before.drift_status["ranking"] == "alarm"

    after = follow_in_steps(resumed, SAVED_AT, END).report()
    assert_holds(follow_in_steps(unbroken, SAVED_AT, END).report().to_dict(), measured(after))
    assert after.nowcast.roc_auc.value == pytest.approx(1 - 0.06, abs=0.02)
    assert after.rows.labels_waiting == 0
    assert after.drift_status["ranking"] == "watching"
    assert (list(after.segments), after.window.n) == (["shop", "web"], 200)
