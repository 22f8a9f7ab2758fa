"""Notes: strings that know their kind and figures, and the templates behind them."""

import ast
import copy
import json
import pickle
from pathlib import Path
from string import Formatter

import pytest

import streameval as se
from streameval.errors import in_flags
from streameval.report.report import Finding, worded_in_flags
from streameval.report.sentences import TEMPLATES, note


def test_a_note_is_a_string_with_a_kind_and_figures():
    replaced = note("replaced", rows=1_200)
    words = "Predictions that replaced earlier ones with their ids: 1,200."
    assert replaced == words and json.loads(json.dumps(replaced)) == words
    for same in (replaced, copy.deepcopy(replaced), pickle.loads(pickle.dumps(replaced))):
        assert (same, same.kind, same.figures) == (words, "replaced", {"rows": 1_200})


def test_a_part_is_left_out_if_its_figure_is_none():
    assert note("repeated", rows=3, reused=None).endswith("had been seen: 3.")
    assert note("repeated", rows=3, reused=2).endswith("3. Of these, 2 have another score or time.")


def test_options_are_respelled_and_the_users_text_is_not():
    crowded = note("other_segments", dimension="{max_segments}", segments=2)
    assert "'{max_segments}'" in crowded and "Raise max_segments " in crowded
    assert "'{max_segments}'" in in_flags(crowded) and "Raise --max-segments " in in_flags(crowded)


def test_a_report_in_flags_keeps_its_kinds_and_figures():
    monitor = se.Monitor(silence="negative", threshold=9)
    monitor.add_predictions([0.1, 0.9] * 20, id=range(40))
    report = worded_in_flags(monitor.report())
    [maturity], threshold = report.notes, report.health.findings[0].message
    assert maturity.kind == "no_maturity" and "--maturity" in maturity
    assert threshold.figures["threshold"] == 9 and "--threshold" in threshold


def test_a_findings_case_gives_its_kind_and_status():
    finding = Finding.of("not_enough_data.could_miss", fall=0.25)
    assert finding.to_dict() == {
        "kind": "not_enough_data",
        "status": "unknown",
        "message": "The newest rows do not rule out a fall in ROC-AUC of 0.25. "
        "Wait for more labelled rows.",
    }


def calls_with_a_literal_kind():
    for path in sorted(Path(se.__file__).parent.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            is_call = isinstance(node, ast.Call) and ast.unparse(node.func) in (
                "note",
                "Finding.of",
            )
            if is_call and isinstance(node.args[0], ast.Constant):
                yield node.args[0].value, {keyword.arg for keyword in node.keywords}


def test_each_call_gives_the_figures_that_its_template_needs():
    """A type checker cannot see this, and some notes are rare."""
    calls = list(calls_with_a_literal_kind())
    assert len(calls) > 40
    for kind, given in calls:
        assert given == {name for _, name, _, _ in Formatter().parse(TEMPLATES[kind]) if name}, kind


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda report: pickle.loads(pickle.dumps(report))]
)
def test_a_copy_of_a_report_is_equal_and_shows_in_a_notebook(clone):
    report = se.evaluate({"score": [0.1, 0.4, 0.6, 0.9], "label": [0, 1, 0, 1]})
    assert clone(report).to_dict() == report.to_dict()
    assert "Health: " in clone(report)._repr_html_()
