import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.render import thinning, threshold_charts
from streameval.render.slider import Slider
from tests.render.streams import COST, columns, report_of


def number(written):
    return np.inf if written == "flag nothing" else float(written.replace(",", ""))


def check_every_stop(rows, chosen=None, **settings):
    """Counts the rows again at each threshold, as it is written on the page."""
    slider = Slider.of(report_of(rows, cost=COST, **settings), chosen)
    shown = slider.readouts()
    y, score, amount = (np.asarray(rows[name]) for name in ("label", "score", "amount"))
    weight = np.asarray(rows.get("weight", np.ones(len(y))))
    for stop, threshold in enumerate(shown["threshold"]):
        flag = score >= number(threshold)
        cells = {"tp": y & flag, "fp": ~y & flag, "fn": y & ~flag, "tn": ~y & ~flag}
        expected = {cell: weight[rows].sum() for cell, rows in cells.items()}
        expected["total_cost"] = 5 * expected["fp"] + (weight * amount)[cells["fn"]].sum()
        found = {name: number(shown[name][stop]) for name in expected}
        assert found == pytest.approx(expected, abs=0.00501)
    return slider


@pytest.mark.parametrize("max_bins", [None, 64, 4_096])
def test_a_thinned_slider_is_exact_at_every_stop(max_bins):
    rows = columns(20_000) | {"weight": np.random.default_rng(0).uniform(0.5, 3, 20_000)}
    slider = check_every_stop(rows, max_bins=max_bins, threshold=0.3)
    assert 20 < len(slider.points) <= 1_010


@pytest.mark.parametrize("chosen", [-1, 0.0123, 0.49999999, 2])
def test_a_readers_threshold_is_an_exact_stop(chosen):
    assert chosen in check_every_stop(columns(3_000), chosen).thresholds


def test_a_readers_threshold_that_splits_a_bin_is_not_shown_as_exact():
    assert 0.0123 not in check_every_stop(columns(3_000), 0.0123, max_bins=64).thresholds


@given(
    st.lists(
        st.tuples(st.booleans(), st.floats(-1e300, 1e300) | st.sampled_from([0.25, 0.5])),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([0.5, 0, -1e308, 1e308]),
)
def test_any_scores_give_exact_stops_from_everything_to_nothing(pairs, threshold):
    label, score = zip(*pairs, strict=True)
    rows = {"label": label, "score": score, "amount": np.arange(len(pairs)) + 0.25}
    slider = check_every_stop(rows, threshold=threshold)
    assert [slider.points[end].confusion.flag_rate for end in (0, -1)] == [1, 0]
    assert slider.thresholds[slider.start] == threshold
    assert threshold_charts.charts(slider)


def test_the_presets_are_the_reports_own_points():
    report = report_of(columns(20_000), cost=COST)
    slider = Slider.of(report)
    at = {name: slider.points[stop] for name, stop in slider.presets.items()}
    assert at["Current"].confusion.to_dict() == report.overall.confusion.to_dict()
    assert at["Cheapest"].total_cost == pytest.approx(report.overall.cheapest.total_cost)
    assert at["1% FPR"].confusion.recall == pytest.approx(report.overall.recall_at_1pct_fpr)


@pytest.mark.parametrize("max_bins", [None, 64])
def test_it_says_when_logged_decisions_made_the_summary(max_bins):
    rows, settings = columns(), {"threshold": 0.3, "max_bins": max_bins}
    assert "logged" not in Slider.of(report_of(rows, **settings)).caption
    report = report_of(rows | {"decision": rows["score"] > 0.01}, **settings)
    slider = Slider.of(report)
    assert "logged" in slider.caption
    assert "Current" not in slider.presets
    change = slider.points[slider.start].total_cost - report.overall.total_cost
    assert number(slider.readouts()["change"][slider.start]) == change


@pytest.mark.parametrize("share", [0.001, 0.5])
def test_a_thinned_curve_lies_on_the_whole_one(share):
    curve = report_of(columns(100_000, share=share)).curve
    kept = thinning.landmarks(curve)
    assert np.trapezoid(curve.tpr[kept], curve.fpr[kept]) == pytest.approx(curve.roc_auc, abs=1e-3)
    steps = np.diff(curve.recall[kept]) @ curve.precision[kept][1:]
    assert steps == pytest.approx(curve.average_precision, abs=5e-3)


def test_a_thinned_series_keeps_its_dip_and_its_gap():
    values = np.random.default_rng(0).normal(size=50_000)
    values[31_337], values[100:900] = -9, np.nan
    kept = thinning.extremes(values, 1_000)
    assert len(kept) <= 1_000
    assert {0, 31_337, 49_999} <= set(kept)
    assert np.isnan(values[kept]).any()


def test_the_cost_curve_steps_at_the_scores_and_not_at_the_threshold_in_use():
    slider = Slider.of(report_of({"score": [0, 0, 1], "label": [0, 0, 1]}))
    figure = next(
        chart.figure for chart in threshold_charts.charts(slider) if chart.name == "costs"
    )
    assert (figure["data"][0]["x"], figure["data"][0]["y"]) == ([0, 1, 1], [2, 0, 1])
    assert figure["path"]["x"] == [0, 0.5, 1]


def test_a_threshold_under_the_pointer_gives_the_point_that_it_names():
    rows = columns(300)
    y, score = rows["label"], 1 - 1e-7 * (1 - rows["score"])
    slider = Slider.of(report_of(rows | {"score": score}))
    drawn = {chart.name: chart.figure["data"] for chart in threshold_charts.charts(slider)}
    for trace, axis, figure in (
        (drawn["roc"][-2], "x", lambda flag: flag[~y].mean()),
        (drawn["pr"][-2], "x", lambda flag: flag[y].mean()),
        (drawn["costs"][0], "y", lambda flag: (flag != y).sum()),
    ):
        expected = [figure(score >= number(written)) for written in trace["text"]]
        assert trace[axis] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("is_backtest", [False, True])
def test_the_counts_of_a_hold_out_are_whole_and_are_called_estimates(is_backtest):
    rows = columns(20_000)
    is_blocked = rows["score"] >= 0.5
    held_out = is_blocked & (np.random.default_rng(0).random(20_000) < 0.23)
    rows["label"] = np.where(is_blocked & ~held_out, np.nan, rows["label"])
    rows |= {"action": np.where(is_blocked, "block", "allow"), "holdout": held_out}
    options = {"decision": "action", "holdout": "holdout"}
    if is_backtest:
        report = se.backtest(rows, {"today": se.Policy(block=0.5)}, **options)
    else:
        report = se.evaluate(rows, **options)
    slider = Slider.of(report.as_shown())
    shown, confusion = slider.readouts(), slider.points[slider.start].confusion
    assert not confusion.tp.is_integer()
    for cell in ("tp", "fp", "fn", "tn"):
        assert number(shown[cell][slider.start]) == round(getattr(confusion, cell))
    assert number(shown["total_cost"][slider.start]) == round(confusion.fp + confusion.fn)
    assert "hold-out's estimate" in slider.caption
    assert "threshold, estimated from the hold-out</h3>" in se.render.html(report)
