"""What a Report holds beside its JSON, and that copies of it keep that."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest

import streameval as se
from streameval.render.incidents import notice


@pytest.fixture(scope="module")
def report():
    """The report of a model that begins to guess, whose rows lack a maturity."""
    rng = np.random.default_rng(0)
    fraud = rng.random(20_000) < 0.05
    score = rng.normal(size=20_000) + 2.5 * fraud * (np.arange(20_000) < 15_000)
    monitor = se.Monitor(silence="negative")
    monitor.add_predictions(score, label=np.where(fraud, 1.0, np.nan))
    return monitor.report()


def test_an_alarms_summary_is_its_message_without_the_advice(report):
    alarm = next(alarm for alarm in report.alarms if alarm.kind == "ranking")
    assert alarm.summary.startswith("ROC-AUC fell from")
    assert alarm.message.startswith(f"{alarm.summary} Look for a new kind of positive")
    assert "summary" not in alarm.to_dict()
    assert notice(report, replace(alarm, message="Other words.")).finding == alarm.summary


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_of_a_report_keeps_what_is_not_in_its_json(report, copied):
    def typed(report):
        notes = [*report.notes, *(finding.message for finding in report.health.findings)]
        return [(note.kind, note.figures, note.flags) for note in notes]

    same = copied(report)
    assert report.notes and report.health.findings
    assert same.to_dict() == report.to_dict()
    assert typed(same) == typed(report)
    assert [alarm.summary for alarm in same.alarms] == [alarm.summary for alarm in report.alarms]
    assert same._repr_html_() == report._repr_html_()
