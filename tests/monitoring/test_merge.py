"""Merging equals one monitor over all the rows, and says what it cannot keep."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.evaluation.times import SECOND
from streameval.monitoring.control import MonitorControl
from streameval.state import dumps
from tests.examples import examples
from tests.monitoring import worlds
from tests.monitoring.worlds import DAY, same, seeds, silences
from tests.report.noted import noted


def monitor_of(segments="", **columns):
    options = columns.pop("options", {})
    monitor, size = se.Monitor(**options), len(columns.get("id", segments or "ab"))
    columns = {"label": np.arange(size) % 2, "segment": list(segments) or None} | columns
    monitor.add_predictions(np.arange(size) / size, **columns)
    return monitor


@examples(20)
@given(seeds, silences, st.sampled_from([None, "2d"]), st.sampled_from(["1d", "auto"]))
def test_shares_of_the_ids_merge_into_the_whole(seed, silence, retention, every):
    predictions, labels = worlds.world(seed)
    options = {"every": every, "maturity": "1d", "silence": silence, "retention": retention}
    options |= {"drift": False, "top_k": 3 if every == "1d" else None}
    shares = [se.Monitor(cost=worlds.COST, **options) for _ in range(5)]  # the first stays empty
    for index, share in enumerate(shares):
        MonitorControl(share).take_any_order({})
        for add, frame in ((worlds.add_predictions, predictions), (worlds.add_labels, labels)):
            add(share, frame[frame["id"].map(lambda id: 1 + ord(id[-1]) % 4) == index])
        MonitorControl(share).settle(int(predictions["time"].max()) * SECOND)
    untouched = dumps(shares[4])
    for ours, theirs in [(3, 4), (1, 2), (0, 3), (0, 1)]:
        shares[ours].merge(shares[theirs])
    whole = worlds.fed(predictions.sort_values("time"), labels, **options)
    merged, expected = shares[0].report().to_dict(), whole.report().to_dict()
    del merged["health"], expected["health"]  # each has its own sample of the scores
    same(merged, expected)
    assert dumps(shares[4]) == untouched


def test_a_label_restates_a_row_that_came_by_a_merge():
    options = {"every": 2}
    ours, theirs = (
        monitor_of(s, id=ids, options=options) for s, ids in [("xx", [1, 2]), ("yy", [3, 4])]
    )
    ours.merge(theirs)
    ours.add_labels([3, 4], [1, 0])
    report = ours.report()
    assert [period.snapshot.roc_auc for period in report.periods] == [1, 0]
    assert {name: snapshot.roc_auc for name, snapshot in report.segments.items()} == {
        "x": 1,
        "y": 0,
    }
    assert theirs.report().overall.roc_auc == 1


def test_what_depends_on_order_is_dropped_and_the_report_says_so():
    options = {"window": 5, "trace": 1, "every": 3}
    ours = monitor_of(options=options)
    ours.merge(ours)
    report = ours.report()
    assert (report.overall.n, report.window, report.trace, report.periods) == (4, None, (), ())
    assert noted(report)["lost_in_merge"] == {"parts": ("periods", "trace", "window")}


@pytest.mark.parametrize(
    ("ours", "theirs", "named"),
    [
        ("aab", "bba", {"a": 3, "b": 3}),
        ("aab", "cca", {"a": 3, "b": 1}),
        ("ab", "acb", {"a": 2}),  # some of b is among their others
        ("abc", "c", {"a": 1, "b": 1}),
        ("a", "bca", {"b": 1}),
    ],
)
def test_a_named_segment_never_holds_only_part_of_its_rows(ours, theirs, named):
    merged, other = (monitor_of(s, options={"max_segments": 2}) for s in (ours, theirs))
    merged.merge(other)
    merged.add_predictions([0.5] * 3, label=[1] * 3, segment=list("abc"))
    report = merged.report()
    assert {name: snapshot.n - 1 for name, snapshot in report.segments.items()} == named
    assert report.other_segments.n == len(ours + theirs) + 3 - sum(named.values()) - len(named)


def test_sealed_periods_and_the_mature_figures_stay_exact_in_a_merge():
    rng = np.random.default_rng(0)
    options = {"every": "1d", "maturity": "1d", "retention": "1d", "top_k": 5, "drift": False}
    first, second, whole = (se.Monitor(**options) for _ in range(3))
    for day in range(10):
        columns = {"score": rng.random(500), "label": rng.random(500) < 0.2, "entity": range(500)}
        for monitor in (first if day < 5 else second, whole):
            monitor.add_predictions(**columns, time=[day * DAY] * 500)
    first.merge(second)
    merged, expected = first.report().to_dict(), whole.report().to_dict()
    same(merged["mature"], expected["mature"])
    for period in expected["periods"]:
        del period["card_precision_at_k"]
    same(merged["periods"], expected["periods"])
    assert merged["notes"][-1].kind == "lost_cards"


@pytest.mark.parametrize(
    ("other", "problem"),
    [
        (
            lambda: monitor_of(id=[3, 4], time=[0, 0], label=[1, None], options={"every": "1h"}),
            "1 rows are still waiting",
        ),
        (lambda: monitor_of(id=[2, 3], time=[0, 0], options={"every": "1h"}), "the same ids"),
        (lambda: monitor_of(time=[2e9, 2e9], options={"every": "1h"}), "50,000 periods"),
        (lambda: se.Monitor(every="1d"), "every differs, 1h against 1d"),
        (lambda: se.Monitor(every="1h", threshold=0.1), "threshold differs"),
        (lambda: se.Monitor(every="1h", positive="fraud"), "labels differ"),
        (lambda: se.Evaluator(), "with Evaluator"),
    ],
)
def test_a_refused_merge_changes_nothing(other, problem):
    monitor = monitor_of(id=[1, 2], time=[0, 0], options={"every": "1h"})
    before = dumps(monitor)
    with pytest.raises((ValueError, TypeError), match=problem):
        monitor.merge(other())
    assert dumps(monitor) == before


def test_two_models_of_different_names_do_not_merge():
    champion, challenger, unnamed = se.Monitor(), se.Monitor(), se.Monitor()
    champion.add_predictions({"champion": [0.9]}, label=[1])
    challenger.add_predictions({"challenger": [0.1]}, label=[0])
    unnamed.add_predictions([0.1], label=[0])
    with pytest.raises(ValueError, match="the models differ"):
        champion.merge(challenger)
    champion.merge(unnamed)
    assert champion.report().models["champion"].snapshot.n == 2


def test_rows_from_a_monitor_without_segments_are_noted():
    segmented, plain = se.Monitor(drift=False), se.Monitor(drift=False)
    segmented.add_predictions([0.9], label=[1], segment=["web"])
    plain.add_predictions([0.1, 0.2], label=[0, 0])
    segmented.merge(plain)
    assert noted(segmented.report())["in_no_segment"] == {"rows": 2}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("until", "figures"), [(2, {"rows": 2}), (40, None)])
def test_rows_that_mature_by_another_part_s_labels_are_noted(until, figures, step):
    parts = [se.Monitor(every="1d", silence="negative", maturity="30d") for _ in "ab"]
    for part, name, day, clock in zip(parts, "ab", (0, 60), (until, 61), strict=True):
        part.add_predictions([0.9, 0.1], id=[f"{name}1", f"{name}2"], time=[day * 86_400] * 2)
        part.labels_complete_until(clock * 86_400)
        MonitorControl(part).settle()
    whole, rest = parts[::step]
    whole.merge(rest)
    assert noted(whole.report()).get("cut_short") == figures
