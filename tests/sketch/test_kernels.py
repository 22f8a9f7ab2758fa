"""The two kernels against each other, against NumPy, and against Rows."""

import contextlib
import math
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.sketch import kernel as kernels
from streameval.sketch import portable, ring, sorting
from streameval.sketch.packed import ROW
from streameval.sketch.sketch import ScoreSketch
from tests import naive
from tests.examples import examples
from tests.needs import need_module


@pytest.fixture
def compiled():
    return need_module("streameval.sketch._compiled")


def follower(kernel, window, sketch):
    """A log with room, and a tree that follows it."""
    log = kernel.Log()
    log.classes, log.window, log.newest = {0: 0, 1: 1}, window, -1
    log.held.rows, log.changes.rows = np.empty((2, 20_000), ROW)
    return log, kernel.Tree(log, *sketch.tallies, 2**62, None)


def sketch_of(rows):
    return ScoreSketch().plus(rows["cell"] >= 2, rows["score"], rows["weight"])


@pytest.mark.parametrize("digits", [1, 3, 15])
@pytest.mark.parametrize("window", [5, 700, 6000])
@pytest.mark.slow
def test_the_trees_agree_through_splits_joins_and_rebuilds(compiled, window, digits):
    pairs = [follower(kernel, window, ScoreSketch()) for kernel in (compiled, portable)]
    (log, tree), (twin_log, twin) = pairs
    declined = 0
    for count, row in enumerate(naive.long_stream(4, 9000, digits=digits, prevalence=0.1)):
        for each in (log, twin_log):
            assert each.push(row.y, row.score, row.weight, None, None, None)
        if tree.roc_auc() is None:
            tallies = sketch_of(ring.read(log.held)).tallies
            tree, declined = compiled.Tree(log, *tallies, 2**62, None), declined + 1
        assert tree.roc_auc() == naive.close(twin.roc_auc())
        if count % 100 < 5:
            steps = sketch_of(ring.read(log.held)).steps()
            expected = naive.close([steps.roc_auc(), steps.average_precision()])
            for each in (tree, twin):
                assert [each.roc_auc(), each.average_precision()] == expected
    assert declined < 5


@given(scores=st.lists(naive.scores, min_size=3, max_size=30), most=st.integers(2, 12))
def test_a_tree_puts_scores_in_the_same_bins_as_the_sketch(kernel, scores, most):
    sketch, y = ScoreSketch(most), np.arange(len(scores)) % 2 == 0
    sketch = sketch.plus(y, np.array(scores))
    log, tree = follower(kernels.kernel(), 0, sketch)
    for label, score in zip(~y, scores, strict=True):
        log.push(label, score, 1.0, None, None, None)
    sketch = sketch.plus(~y, np.array(scores))
    assert tree.roc_auc() == 0.5
    assert tree.average_precision() == naive.close(sketch.steps().average_precision())


@pytest.mark.parametrize("with_order", [False, True])
@given(
    pool=st.lists(naive.scores, min_size=1),
    size=st.sampled_from([0, 1, 2, 30, 5000]),
    spread=st.sampled_from([0, 1e-15, 0.5]),
)
def test_sort(kernel, with_order, pool, size, spread):
    rng = np.random.default_rng(size)
    original = rng.choice(pool, size) * (1 - spread * rng.random(size))
    scores = original.copy()
    order = kernels.kernel().sort(scores, with_order)
    assert scores.tolist() == sorted(original.tolist())
    if with_order:
        assert sorted(order) == list(range(size))
        assert original[order].tolist() == scores.tolist()


@pytest.mark.parametrize("distinct", [1, 3, 10**9])
@pytest.mark.parametrize("by_numpy", [False, True])
def test_a_large_sort_by_either_method_on_two_cores(kernel, monkeypatch, distinct, by_numpy):
    monkeypatch.setattr(
        sorting, "_quicker", lambda ours, _: sorting.numpy_sort if by_numpy else ours
    )
    scores = np.random.default_rng(0).integers(distinct, size=600_000) - distinct / 3
    expected = np.sort(scores)
    sorting.sort(scores, False)
    assert np.array_equal(scores, expected)


odd = st.sampled_from(
    [
        *(
            0,
            1,
            -1,
            2,
            True,
            False,
            0.0,
            -0.0,
            0.5,
            1.0,
            -1.0,
            1e-320,
            1e249,
            1e251,
            1e308,
            10**400,
        ),
        *(math.nan, math.inf, None, "1", "", b"1", [1], (1,), {}, 1j, Decimal(1), Decimal("nan")),
        *(np.float32(0.25), np.float64(1), np.int8(1), np.int64(0), np.True_, np.array(1.0)),
        *(datetime(2026, 1, 1), datetime(2026, 1, 1, tzinfo=UTC), date(1, 1, 1)),
        *(np.datetime64("2026-01-01"), np.datetime64("NaT", "s"), np.timedelta64(1, "s")),
    ]
)
PLAIN = {"y_true": 1, "score": 0.7, "weight": 2.0, "amount": 9.0, "time": 5.0, "decision": None}


@pytest.mark.parametrize(
    "options", [{}, {"window": "1h", "cost": se.Cost(fn="amount")}, {"half_life": 2}], ids=str
)
@examples(300)
@given(changes=st.dictionaries(st.sampled_from(list(PLAIN)), odd, min_size=1, max_size=2))
def test_a_row_that_the_kernel_takes_is_one_that_batch_takes_alike(kernel, options, changes):
    quick, careful = se.Evaluator(**options), se.Evaluator(**options)
    verdicts = []
    for ev in (quick, careful):
        ev.update(0, 0.2, amount=1.0, time=0)
        careful._view.log.classes = {}  # so that its kernel declines every row
        with contextlib.suppress(ValueError):
            ev.update(**PLAIN | changes)
        verdicts.append(ev.snapshot().to_dict())
    assert verdicts[0] == naive.close(verdicts[1])


def test_plain_rows_do_not_reach_batch(kernel):
    ev = se.Evaluator(window=100, positive="fraud", negative="ok")
    for count in range(5000):
        ev.update("ok" if count % 9 else "fraud", np.float32(count % 77), amount=3, time=count)
        _ = ev.roc_auc
    assert ev._view.log.pushed > 4990
    assert ev._view.tree is not None


def test_a_large_window_of_few_scores_keeps_its_tree_between_reads(kernel):
    ev = se.Evaluator(window=20_000)
    ev.update_many(np.arange(20_000) % 2, np.arange(20_000) % 10)
    trees = []
    for _ in range(4):
        for count in range(200):
            ev.update(count % 2, count % 10)
        assert ev.roc_auc == naive.close(0.6)
        trees.append(ev._view.tree)
    assert trees[1] is trees[2] is trees[3] is not None


def test_nor_do_rows_that_are_out_of_order(kernel):
    ev = se.Evaluator(window="100s")
    for row in naive.long_stream(5, 3000):
        ev.update(row.y, row.score, time=row.time)
    assert ev._view.log.pushed + ev.late > 2990


def test_the_variable_picks_the_kernel(kernel):
    assert kernels.kernel_name() == kernel


def test_an_unknown_kernel_is_refused(monkeypatch):
    monkeypatch.setenv("STREAMEVAL_KERNEL", "rust")
    with pytest.raises(ValueError, match="'compiled' or 'python'"):
        se.Evaluator()


def test_a_missing_compiled_kernel_warns_once_on_first_use(monkeypatch):
    monkeypatch.delenv("STREAMEVAL_KERNEL", raising=False)
    program = """
import sys
sys.modules["streameval.sketch._compiled"] = None
import streameval as se
print("imported", file=sys.stderr)
for _ in range(2):
    ev = se.Evaluator()
    ev.update_many([0, 1], [0.1, 0.9])
print(ev.roc_auc)
"""
    done = subprocess.run(
        [sys.executable, "-Walways", "-c", program], capture_output=True, text=True
    )
    assert done.stdout == "1.0\n"
    assert done.stderr.startswith("imported\n")
    assert done.stderr.count("compiled kernel is missing") == 1


@given(st.sets(st.integers(-9, 9)), st.sets(st.integers(-9, 9)), st.sampled_from([float, np.int64]))
def test_both_kernels_interleave_keys_as_a_union_does(first, second, dtype):
    both = sorted(first | second)
    for kernel in (portable, need_module("streameval.sketch._compiled")):
        *places, size = kernel.interleave(
            *(np.array(sorted(keys), dtype) for keys in (first, second))
        )
        assert size == len(both)
        assert [[both[place] for place in own] for own in places] == [sorted(first), sorted(second)]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1e17, -1e17, 1.0, -3.0])), max_size=30)
)
def test_both_kernels_add_pairs_with_nothing_lost(entries):
    entries.sort(key=lambda entry: entry[0])
    places = np.array([place for place, _ in entries], np.intp)
    pairs = np.array([[value for _, value in entries], [0.25] * len(entries)])
    for kernel in (portable, need_module("streameval.sketch._compiled")):
        sums = np.array([[2.0] * 4, [0.0] * 4])
        kernel.add_pairs_at(sums, places, pairs)
        for place, (value, lost) in enumerate(sums.T.tolist()):
            own = pairs[:, places == place].ravel().tolist()
            assert math.fsum([2, *own, -value, -lost]) == 0
            assert value == math.fsum([2, *own])
