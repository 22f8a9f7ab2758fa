"""What the kernel answers after every row, against the curve, scikit-learn and exact sums."""

import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import streameval as se
from tests import naive
from tests.evaluation.feeding import feed_many, feed_one, take_back
from tests.naive import close
from tests.needs import need_module

COSTS = [
    None,
    se.Cost(fp=5, fn="amount"),
    se.Cost(fp="1+0.1*amount", fn="2+amount", tp=1, tn="-0.02*amount"),
    se.Cost(fp=-1, fn=0),
]
KINDS = [{}, {"max_bins": 4}, {"window": 7}, {"window": "10s"}, {"half_life": 3}]


@pytest.fixture
def compiled(monkeypatch):
    need_module("streameval.sketch._compiled")
    monkeypatch.setenv("STREAMEVAL_KERNEL", "compiled")


def points(source, threshold, share, k):
    found = source.at_threshold(threshold), source.at_top(k), source.cheapest()
    return [point.to_dict() for point in (*found, source.at_fpr(share), source.at_recall(share))]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@settings(max_examples=40)
@given(
    rows=naive.streams,
    cost=st.sampled_from(COSTS),
    threshold=naive.scores | st.sampled_from([-math.inf, math.inf]),
    share=st.sampled_from([0, 0.1, 0.25, 1 / 3, 0.5, 1]),
    k=st.integers(0, 9),
)
def test_operating_points_equal_the_curves(compiled, kind, rows, cost, threshold, share, k):
    ev = se.Evaluator(cost=cost, **kind)
    assert points(ev, threshold, share, k) == points(ev.curve(), threshold, share, k)
    for row in rows:
        feed_one(ev, row)
        for at in (threshold, row.score):
            assert points(ev, at, share, k) == close(points(ev.curve(), at, share, k), 1e-9)


@pytest.fixture(scope="module", params=[1, 3, 15], ids="{} digits".format)
def long_stream(request):
    return naive.long_stream(7, 9000, digits=request.param, prevalence=0.1)


@pytest.mark.parametrize(
    "kind", [{}, {"max_bins": 700}, {"window": 2500}, {"window": "900s"}], ids=str
)
@pytest.mark.slow
def test_operating_points_of_a_long_stream_keep_one_tree(compiled, kind, long_stream):
    ev, trees = se.Evaluator(cost=COSTS[2], **kind), []
    for count, row in enumerate(long_stream):
        feed_one(ev, row)
        ev.cheapest()
        if not trees or ev._view.tree is not trees[-1]:
            trees.append(ev._view.tree)
        if count % 97 == 0:
            values = row.score, count % 100 / 100, count // 3
            assert points(ev, *values) == close(points(ev.curve(), *values), 1e-9)
    assert len(trees) < 20  # each time that the sketch coarsens takes one


def test_both_kernels_give_operating_points_and_word_bad_values(kernel):
    ev = se.Evaluator(cost=se.Cost(fp=1, fn=10))
    ev.update_many([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
    assert [point["threshold"] for point in points(ev, 0.5, 0.5, 2)] == [0.5, 0.6, 0.4, 0.4, 0.9]
    for read, value, words in [
        (ev.at_fpr, 5, "write 5% as 0.05"),
        (ev.at_recall, -1, "least recall"),
        (ev.at_top, 1.5, "whole number"),
        (ev.at_threshold, math.nan, "not nan"),
    ]:
        with pytest.raises(ValueError, match=words):
            read(value)


def test_a_huge_tied_amount_leaves_no_trace_in_a_point(kernel):
    ev = se.Evaluator(window=3, cost=se.Cost(fp=1, fn="amount"))
    for amount in (1e40, 1e20 / 3, 0.1, 0.2, 0.4):
        ev.update(1, 0.5, amount=amount)
        point = ev.at_threshold(1)
    assert point.total_cost == close(0.7)


def test_details_that_nobody_reads_are_let_go(compiled):
    ev = se.Evaluator(window=100)
    ev.cheapest()
    for row in naive.long_stream(1, 1000):
        feed_one(ev, row)
        _ = ev.roc_auc
    assert ev._view.tree.roc_auc() is not None
    assert ev._view.tree.cheapest() is None


sizes = st.builds(math.ldexp, st.floats(0.5, 1), st.integers(-400, 400))


@given(rows=st.lists(st.tuples(sizes, sizes, st.booleans()), max_size=60))
def test_running_sums_are_exact_and_rounded_once(kernel, rows):
    ev, held = se.Evaluator(window=20, cost=COSTS[2]), []
    for weight, size, is_refund in rows:
        amount = -size if is_refund else size
        ev.update(1, 0.1, weight, amount=amount)
        held = [*held[-19:], (weight, weight * amount)]
        exact = [float(sum(map(Fraction, column))) for column in zip(*held, strict=True)]
        assert [ev.confusion.fn, ev.confusion.amounts["fn"]] == exact
        assert ev.total_cost == COSTS[2].total(ev.confusion)


def test_a_sum_just_past_half_way_rounds_up(kernel):
    ev = se.Evaluator()
    for weight in (1.0, 2.0**-53, 2.0**-200):
        ev.update(1, 0.9, weight)
        tp = ev.confusion.tp
    assert tp == 1 + 2.0**-52


def test_a_sum_of_more_parts_than_the_kernel_keeps_is_still_exact(kernel):
    ev, weights = se.Evaluator(), [2.0**power for power in range(800, -800, -17)]
    for weight in weights:
        ev.update(1, 0.9, weight)
        assert ev.confusion.tp == math.fsum(weights[: ev.n])


@pytest.mark.parametrize("shape", ["plain", "weighted ties", "drifting", "sorted"])
@pytest.mark.slow
def test_average_precision_of_many_positives_equals_scikit_learn(compiled, shape):
    rng, size, window = np.random.default_rng(0), 70_000, 30_000
    y = rng.random(size) < 0.5
    score, weight = rng.normal(size=size) + y, np.ones(size)
    if shape == "weighted ties":
        score, weight = score.round(3), rng.lognormal(0, 3, size)
    score = np.sort(score) if shape == "sorted" else score
    score += (shape == "drifting") * np.arange(size) / 3000
    ev = se.Evaluator(window=window)
    for count, row in enumerate(zip(y.tolist(), score.tolist(), weight.tolist(), strict=True), 1):
        ev.update(*row)
        value = ev.average_precision
        if count % 5000 == 0:
            part = slice(max(count - window, 0), count)
            truth = average_precision_score(y[part], score[part], sample_weight=weight[part])
            assert value == pytest.approx(truth, rel=0, abs=1e-12)


@given(kept=naive.streams, tried=st.lists(st.tuples(st.integers(0, 99), st.integers(0, 4))))
def test_the_kernel_reverts_only_what_numpy_would(compiled, kept, tried):
    quick, careful = (feed_many(se.Evaluator(), kept) for _ in range(2))
    for index, fault in tried if kept else ():
        row = kept[index % len(kept)]
        faults = {}, {}, {"weight": row.weight * 1.5}, {"amount": None}, {"y": 1 - row.y}
        quick.cheapest()
        careful._view.tree = None
        verdicts = []
        for ev in (quick, careful):
            try:
                take_back(ev, row._replace(**faults[fault]))
            except ValueError:
                verdicts.append("refused")
            verdicts.append((ev.n, ev.confusion, ev.snapshot().n))
        assert verdicts[: len(verdicts) // 2] == verdicts[len(verdicts) // 2 :]


def test_frequent_reverts_stay_in_the_kernel(compiled):
    rows, ev = naive.long_stream(2, 12_000, digits=2), se.Evaluator()
    for count, row in enumerate(rows):
        feed_one(ev, row)
        if count >= 500:
            take_back(ev, rows[count - 500])
    assert ev._view.log.reverted > 11_400
    fresh = feed_many(se.Evaluator(), rows[-500:])
    assert (ev.confusion, ev.roc_auc) == (fresh.confusion, close(fresh.roc_auc))


def test_rows_in_any_order_fill_and_leave_a_time_window(kernel):
    rng, size = np.random.default_rng(3), 4000
    time = np.arange(size) - rng.integers(0, 600, size) * (rng.random(size) < 0.6)
    y, score = rng.random(size) < 0.3, rng.random(size).round(2)
    ev = se.Evaluator(window="500s")
    for count in range(1, size + 1):
        ev.update(y[count - 1], score[count - 1], time=time[count - 1])
        running = ev.n, ev.confusion, ev.roc_auc
        if count % 100 == 0:
            fresh, inside = se.Evaluator(), np.flatnonzero(time[:count] > time[:count].max() - 500)
            fresh.update_many(y[inside], score[inside])
            assert running == (fresh.n, fresh.confusion, close(fresh.roc_auc))
    assert ev.late == np.count_nonzero(time <= np.maximum.accumulate(time) - 500) > 0
    assert ev._view.log.pushed > 0.98 * size


NOON = datetime(2026, 1, 1, 12, 0, 0, 250_000)


@pytest.mark.parametrize(
    "time",
    [
        *(
            NOON,
            NOON.replace(tzinfo=UTC),
            NOON.replace(hour=13, tzinfo=timezone(timedelta(hours=1))),
        ),
        *(np.datetime64(NOON, unit) for unit in ("ms", "us", "ns")),
        *(pd.Timestamp(NOON) + pd.Timedelta(999), pd.Timestamp(NOON, tz="Europe/Lisbon")),
        Decimal("1767268800.25"),
    ],
    ids=repr,
)
def test_every_usual_time_enters_the_kernel_as_the_same_instant(kernel, time):
    ev = se.Evaluator(window="1h")
    ev.update(0, 0.1, time=date(2026, 1, 1))
    ev.update(np.int8(0), np.float16(0.5), np.uint8(2), amount=Decimal("9.5"), time=time)
    ev.update(0, 0.5, 0, time=time)
    assert (ev._view.log.pushed, ev._view.log.newest) == (1, 1_767_268_800_250_000)
    assert (ev.confusion.fp, ev.confusion.amounts["fp"]) == (2, 19)


@pytest.mark.parametrize(
    "time",
    [
        pd.NaT,
        np.datetime64("NaT", "ns"),
        np.datetime64("20000-01-01"),
        pd.Timestamp(np.datetime64("20000-01-01", "s")),
    ],
    ids=["pandas NaT", "NumPy NaT", "NumPy far", "pandas far"],
)
def test_a_time_that_is_none_is_refused(kernel, time):
    ev = se.Evaluator(window="1h")
    ev.update(0, 0.1, time=0)
    with pytest.raises(ValueError, match="time"):
        ev.update(0, 0.5, time=time)
