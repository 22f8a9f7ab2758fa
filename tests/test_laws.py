"""The laws that every kind of state obeys, on both kernels."""

import copy
import itertools
import math
import pickle
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from tests import naive
from tests.evaluation.feeding import feed_many, feed_one, take_back
from tests.naive import close

pytestmark = pytest.mark.usefixtures("kernel")
few = settings(max_examples=25)

COST = se.Cost(fp=5, fn="amount")


@dataclass
class Kind:
    """A kind of state, and the naive account of which rows it holds at what weight."""

    window: object = None
    half_life: object = None
    max_bins: object = 2**20

    def __str__(self):
        return "-".join(f"{name}={value}" for name, value in vars(self).items() if value)

    def make(self):
        return se.Evaluator(cost=COST, **vars(self))

    def holds(self, rows):
        rows = [row for row in rows if row.weight]
        span = self.window or self.half_life
        timed = isinstance(span, str)
        places = [row.time for row in rows] if timed else range(len(rows))
        newest, length = max(places, default=0), float(span[:-1]) if timed else span
        aged = [(row, newest - place) for row, place in zip(rows, places, strict=True)]
        if self.half_life:
            return [row._replace(weight=row.weight * 0.5 ** (age / length)) for row, age in aged]
        return [row for row, age in aged if not span or age < length]


KINDS = [
    Kind(),
    Kind(max_bins=None),
    Kind(max_bins=4),
    Kind(window=1),
    Kind(window=7),
    Kind(window="10s"),
    Kind(half_life=3),
    Kind(half_life="0.5s"),
    Kind(half_life=5, max_bins=4),
]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=str)


def figures(ev):
    running = {"roc_auc": ev.roc_auc, "average_precision": ev.average_precision}
    snapshot = ev.snapshot().to_dict()
    # Where near-equal costs or a near-zero variance hang on the last digit, compare what does not.
    snapshot["cheapest"] = snapshot["cheapest"] and snapshot["cheapest"]["total_cost"]
    del snapshot["roc_auc_interval"]
    return {**snapshot, "running": running, "thresholds": ev.curve().thresholds.tolist()}


def check_areas(ev, auc, ap):
    if ev.is_exact:
        assert [ev.roc_auc, ev.average_precision] == close([auc, ap])
    for truth, estimate, (low, high) in [
        (auc, ev.roc_auc, ev.roc_auc_bounds),
        (ap, ev.average_precision, ev.average_precision_bounds),
    ]:
        for value in (truth, estimate):
            assert math.isnan(low) if math.isnan(truth) else low - 1e-12 <= value <= high + 1e-12


@every_kind
@few
@given(rows=naive.streams)
def test_every_prefix_equals_the_naive_definition(kind, rows):
    ev = kind.make()
    for count, row in enumerate(rows, 1):
        feed_one(ev, row)
        held = kind.holds(rows[:count])
        check_areas(ev, naive.roc_auc(held), naive.average_precision(held))
        assert ev.n == len(held)
        assert ev.confusion.to_dict() == close(naive.confusion(held), 1e-12 * bool(kind.half_life))
        assert ev.total_cost == close(naive.total_cost(held), 1e-10)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize(
    "kind",
    [Kind(), Kind(max_bins=300), Kind(window=900), Kind(window="40s"), Kind(half_life=20)],
    ids=str,
)
def test_a_long_stream_read_at_every_row_equals_scikit_learn(kind, weighted):
    rows, ev = naive.long_stream(1, 3000, weighted=weighted), kind.make()
    for count, row in enumerate(rows, 1):
        feed_one(ev, row)
        running = [ev.roc_auc, ev.average_precision]
        if count % 250 == 0:
            y, score, weight, *_ = zip(*kind.holds(rows[:count]), strict=True)
            auc = roc_auc_score(y, score, sample_weight=weight)
            check_areas(ev, auc, average_precision_score(y, score, sample_weight=weight))
            assert running == close([ev.curve().roc_auc, ev.curve().average_precision])


@every_kind
@few
@given(rows=naive.streams, steps=st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1))
def test_batching_and_reading_change_nothing(kind, rows, steps):
    ev, rest = kind.make(), rows
    for size, read in itertools.islice(itertools.cycle(steps), len(rows)):
        part, rest = rest[:size], rest[size:]
        feed_one(ev, *part) if len(part) == 1 else feed_many(ev, part)
        if read:
            _ = ev.roc_auc, ev.average_precision, ev.total_cost
    at_once = feed_many(kind.make(), rows)
    assert figures(ev) == close(figures(at_once), 1e-9)
    assert ev.late == at_once.late


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.window], ids=str)
@few
@given(parts=st.lists(naive.streams, min_size=3, max_size=3), left_first=st.booleans())
def test_merging_equals_concatenating(kind, parts, left_first):
    a, b, c = (feed_many(kind.make(), part) for part in parts)
    before = figures(c)
    for target, source in [(a, b), (a, c)] if left_first else [(b, c), (a, b)]:
        target.merge(source)
    assert figures(a) == close(figures(feed_many(kind.make(), [*itertools.chain(*parts)])), 1e-9)
    feed_one(a, naive.Row(1, 0.25))
    assert figures(c) == close(before)


@few
@given(kept=naive.streams, passing=naive.streams, read=st.booleans(), random=st.randoms())
def test_removing_undoes_adding(kept, passing, read, random):
    ev = feed_many(Kind().make(), random.sample(kept + passing, len(kept + passing)))
    for row in passing:
        take_back(ev, row)
        if read:
            _ = ev.roc_auc, ev.average_precision
    fresh = feed_many(Kind().make(), kept)
    assert figures(ev) == close(figures(fresh), 1e-9)
    assert ev.confusion == fresh.confusion


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.window], ids=str)
@few
@given(rows=naive.streams)
def test_a_window_equals_a_fresh_evaluator_over_its_rows(kind, rows):
    fresh = feed_many(Kind().make(), kind.holds(rows))
    assert figures(feed_many(kind.make(), rows)) == close(figures(fresh), 1e-9)


@every_kind
@pytest.mark.parametrize("way", ["file", "pickle", "deepcopy"])
@settings(max_examples=8)
@given(first=naive.streams, second=naive.streams)
def test_saving_and_continuing_equals_an_unbroken_run(kind, way, tmp_path, first, second):
    unbroken = kind.make()
    for row in first:
        feed_one(unbroken, row)
    if way == "file":
        unbroken.save(tmp_path / "state")
        resumed = se.load(tmp_path / "state")
    else:
        resumed = (
            pickle.loads(pickle.dumps(unbroken)) if way == "pickle" else copy.deepcopy(unbroken)
        )
    for row, ev in itertools.product(second, (unbroken, resumed)):
        feed_one(ev, row)
    assert resumed.snapshot() == unbroken.snapshot()
    assert resumed.late == unbroken.late


@every_kind
def test_a_snapshot_and_a_curve_never_change(kind):
    rows = naive.long_stream(2, 200)
    ev = feed_many(kind.make(), rows[:100])
    snapshot, curve = ev.snapshot(), ev.curve()
    feed_many(ev, rows[100:])
    twin = feed_many(kind.make(), rows[:100])
    assert snapshot == twin.snapshot() != ev.snapshot()
    assert curve.tp.tolist() == twin.curve().tp.tolist()
    with pytest.raises(AttributeError):
        snapshot.n = 0


@every_kind
@pytest.mark.parametrize(
    "fault",
    [
        {"score": math.nan},
        {"y": 2},
        {"weight": -1},
        {"amount": None},
        {"time": "x"},
        {"decision": 3},
    ],
    ids=str,
)
def test_a_refused_input_changes_nothing(kind, fault):
    rows = naive.long_stream(3, 50)
    ev, bad = feed_many(kind.make(), rows), rows[-1]._replace(**fault)
    before = pickle.dumps(ev)
    with pytest.raises(ValueError, match="row 50"):
        feed_one(ev, bad)
    with pytest.raises(ValueError, match="row 3"):
        feed_many(ev, [*rows[:3], bad])
    assert pickle.dumps(ev) == before


@pytest.mark.parametrize(
    ("kind", "most_bytes"),
    [
        (Kind(window=100), 20_000),
        (Kind(window="100s"), 20_000),
        (Kind(max_bins=64), 1_500_000),
        (Kind(half_life=500, max_bins=64), 1_500_000),
    ],
    ids=str,
)
def test_memory_stays_bounded_when_nobody_reads(kind, most_bytes, kernel):
    scores = np.random.default_rng(0).random(500_000 if kernel == "compiled" else 70_000).tolist()
    ev = kind.make()
    tracemalloc.start()
    for time, score in enumerate(scores):
        ev.update(score > 0.9, score, amount=1.0, time=time)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < most_bytes
