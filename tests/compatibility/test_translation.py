"""The parts of format 2 that no fixture has: unusual scores, and the alarms on the top scores."""

import numpy as np
import pytest

from streameval.judging.alarm import Scope
from streameval.migration.alarms import records_of
from streameval.migration.history import _scores
from streameval.sketch.keys import score_keys


@pytest.mark.parametrize(("level", "error"), [(1, 1e-15), (45, 2**-8)])
def test_a_key_gives_its_score_back(level, error):
    scores = np.array([-850.0, -0.3, 0, 1e-9, 0.2, 0.5, 0.7, 1 - 2**-30, 1, 1.5, 850])
    found = _scores(score_keys(scores, level), level)
    assert found == pytest.approx(scores, rel=error, abs=0)
    assert 1 - found[7] == pytest.approx(2**-30, rel=error)


def alarm(row, end_row=None, **more):
    return {
        "onset_row": row - 999, "row": row, "end_row": end_row, "ended_by": end_row and "recovery",
        "time": 0, "end_time": 0, "before": 0.01, "after": 0.03, "cut": 0.9,
        "at_equal_label_age": False, "usual_until": None,
    } | more  # fmt: skip


def shown(scores, top_scores):
    kinds = {"scores": scores, "top_scores": top_scores}
    stream = {
        "labels": {"detectors": {}},
        "scores": {name: {"detector": {"alarms": alarms}} for name, alarms in kinds.items()},
    }
    records = list(records_of(stream, Scope(), None, None, is_timed=False))
    assert {record.kind.name for record in records} <= {"scores"}
    return [(record.raised, record.end, record.ended_by) for record in records]


def test_rhythm_is_no_alarm():
    assert shown([alarm(999, 1_999, usual_until=5)], []) == []


def test_a_rise_of_the_top_scores_is_an_alarm_unless_another_told_it():
    assert shown([], [alarm(4_999)]) == [(5_000, None, None)]
    assert shown([], [alarm(4_999, after=0.001)]) == []
    assert shown([alarm(2_999)], [alarm(4_999)]) == [(3_000, None, None)]


@pytest.mark.parametrize("between", [[], [alarm(5_999, 6_999, usual_until=9)]])
def test_only_the_last_alarm_of_the_scores_is_active(between):
    assert shown([*between, alarm(8_999)], [alarm(4_999)]) == [
        (5_000, 9_000, "further change"),
        (9_000, None, None),
    ]
