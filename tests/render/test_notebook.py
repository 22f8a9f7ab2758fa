import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_curve

import streameval as se
from streameval import render
from tests.render.streams import columns, full, report_of


def test_roc_has_scikit_learns_points_under_its_hull():
    rows = columns(400)
    _, hull, drawn = render.roc(report_of(rows).curve).data
    fpr, tpr, _ = roc_curve(rows["label"], rows["score"], drop_intermediate=False)
    np.testing.assert_allclose([drawn.x, drawn.y], [fpr, tpr], atol=1e-6)
    assert (np.interp(fpr + 1e-6, hull.x, hull.y) >= tpr - 1e-6).all()


def test_the_area_under_the_drawn_steps_is_average_precision():
    rows = columns(400)
    chance, drawn = render.precision_recall(report_of(rows).curve).data
    assert drawn.line.shape == "vh"
    area = np.diff(drawn.x) @ drawn.y[1:]
    assert area == pytest.approx(average_precision_score(rows["label"], rows["score"]), abs=1e-5)
    assert chance.y == pytest.approx([rows["label"].mean()] * 2)


def test_named_curves_differ_in_more_than_colour():
    figure = render.roc({name: m.curve for name, m in full().models.items()}, log_fpr=True)
    old, new = figure.data[2:]
    assert new.name == f"new: AUC {full().models['new'].snapshot.roc_auc:.3f}"
    assert old.line.dash != new.line.dash
    assert figure.layout.xaxis.type == "log"
    assert min(old.x) > 0


def test_the_timeline_shows_the_reports_figures():
    report, figure = full(), render.timeline(full())
    first = {trace.name: trace for trace in figure.data if trace.yaxis == "y"}
    assert first["Per period"].y == pytest.approx([p.snapshot.roc_auc for p in report.periods])
    assert first["Running"].y[-1] == pytest.approx(report.overall.roc_auc)
    assert first["Last 5 days"].y[-1] == pytest.approx(report.window.roc_auc)
    shapes = [shape for shape in figure.layout.shapes if shape.xref == "x"]
    spans = {(shape.type, shape.x0[:10], shape.x1[:10]) for shape in shapes}
    assert spans == {
        ("rect", "2025-03-19", "2025-03-23"),  # provisional
        ("rect", "2025-03-07", "2025-03-10"),  # the incident that recovered
        ("rect", "2025-03-13", "2025-03-23"),  # the open one
        ("line", "2025-03-04", "2025-03-04"),  # the alarm in no incident
    }
    levels = [(first[name].x[0][:10], *first[name].y) for name in ("Before: 0.96", "Since: 0.71")]
    assert levels == [("2025-03-03", 0.96, 0.96), ("2025-03-13", 0.71, 0.71)]


def test_the_timeline_has_a_line_of_its_own_for_every_model():
    rows = columns(1_000)
    scores = {f"learner {number}": rows["score"] ** number for number in range(1, 13)}
    figure = render.timeline(report_of(rows | {"score": scores}, every="5d"))
    lines = {(it.line.color, it.line.dash) for it in figure.data if it.name in scores}
    assert len(lines) == len(scores) - 1  # the champion's is called "Per period"


def test_a_cell_lists_each_incident_with_its_alarms():
    newer, older = full()._repr_html_().split("<details>")[1:]
    assert "Incident 2: Ranking got worse around 13 Mar 2025 (open)" in newer
    assert "Scores shifted (active)" in newer and "Cost rose (ended)" in older


def test_awkward_reports_make_valid_figures(awkward):
    for figure in (
        render.roc(awkward.curve),
        render.precision_recall(awkward.curve),
        render.timeline(awkward),
    ):
        assert figure.data or figure.layout.annotations


@pytest.mark.parametrize(
    "draw", [render.roc, render.precision_recall, render.timeline, render.html]
)
def test_the_wrong_object_is_told_what_to_pass(draw):
    with pytest.raises(TypeError, match=r"evaluator\.curve\(\)|monitor\.report\(\)"):
        draw(se.Evaluator())
