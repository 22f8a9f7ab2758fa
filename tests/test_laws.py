"""The laws that every kind of state obeys, on both kernels.

    1. Streaming equals the naive definition and scikit-learn at every prefix, with heavy ties.
    2. Batch boundaries, and how often one reads, change no result.
    3. Merging equals concatenating, and leaves the other side untouched.
    4. While the sketch is exact, removing undoes adding.
    5. A window equals a fresh evaluator over its rows.
    6. Saving, loading and continuing equals an unbroken run.
    7. A snapshot never changes, and a refused input changes nothing.
    8. Memory stays bounded when nobody reads.
    9. After an interrupt, an object is as before the call, as after it, or refuses further use.
       An interrupted read costs nothing. See interrupts.py.

Add a new kind of view to KINDS, and all of these are checked for it.
"""

import copy
import itertools
import math
import pickle
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from streameval.state import dumps
from tests import interrupts, naive
from tests.compatibility import scenarios
from tests.evaluation.feeding import feed_many, feed_one, take_back
from tests.examples import examples
from tests.naive import close

pytestmark = pytest.mark.usefixtures("kernel")
few = examples(25)
one_kernel = pytest.mark.parametrize("kernel", ["compiled"], indirect=True)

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
@pytest.mark.slow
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
@examples(8)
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
@pytest.mark.parametrize(
    "kernel", ["compiled", pytest.param("python", marks=pytest.mark.slow)], indirect=True
)
@pytest.mark.slow
def test_memory_stays_bounded_when_nobody_reads(kind, most_bytes, kernel):
    scores = np.random.default_rng(0).random(500_000 if kernel == "compiled" else 70_000).tolist()
    ev = kind.make()
    tracemalloc.start()
    for time, score in enumerate(scores):
        ev.update(score > 0.9, score, amount=1.0, time=time)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < most_bytes


STREAM = naive.long_stream(5, 260, digits=2)
FEW_KINDS = [Kind(), Kind(max_bins=4), Kind(window=7), Kind(window="10s"), Kind(half_life=5)]


def in_use(kind):
    """An evaluator with a tree to bring up to date, unsorted rows, and rows in its log."""
    ev = feed_many(kind.make(), STREAM[:100])
    for row in STREAM[100:110]:
        feed_one(ev, row)
        _ = ev.roc_auc, ev.average_precision, ev.total_cost
    for row in STREAM[110:115]:
        feed_one(ev, row)
    return ev


def carry_on(ev):
    now = figures(ev)
    feed_one(ev, STREAM[200])
    return now, ev.roc_auc, figures(feed_many(ev, STREAM[201:]))


@pytest.mark.parametrize("kind", FEW_KINDS, ids=str)
def test_an_interrupted_read_costs_nothing(kind):
    interrupts.check_read(lambda: in_use(kind), lambda ev: (figures(ev), dumps(ev)), carry_on)


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        *itertools.product(FEW_KINDS, ["update", "update_many"]),
        *((kind, "merge") for kind in FEW_KINDS if not kind.window),
        (Kind(), "revert"),
    ],
    ids=str,
)
@pytest.mark.slow
def test_an_interrupted_change_is_whole_or_undone_or_refused(kind, call, tmp_path):
    other = feed_many(kind.make(), STREAM[115:200])
    change = {
        "update": lambda ev: feed_one(ev, STREAM[115]._replace(weight=1.0)),
        "update_many": lambda ev: feed_many(ev, STREAM[115:200]),
        "revert": lambda ev: take_back(ev, next(row for row in STREAM if row.weight)),
        "merge": lambda ev: ev.merge(other),
    }[call]
    interrupts.check_change(lambda: in_use(kind), change, carry_on, tmp_path / "state")


def steps_of(name):
    """For a monitor or a detector: how to make one that has work put off, feed it, and read it.

    Those with alarms have none yet, and the rows that they are then fed raise the first.
    """
    scenario = scenarios.STATES[name]
    middle = 24_000 if scenario.end == scenarios.END else scenario.saved_at
    base = scenario.make()
    scenario.feed(base, 0, middle - 600)

    def make():
        thing = copy.deepcopy(base)
        scenario.feed(thing, middle - 600, middle)
        return thing

    def carry_on(thing):
        scenario.feed(thing, middle + 600, middle + 1_200)
        return scenarios.figures(thing)

    return make, lambda thing: scenario.feed(thing, middle, middle + 600), carry_on


@pytest.mark.slow
@one_kernel
@pytest.mark.parametrize("name", ["monitor-chargebacks", "monitor-merged", "detector-alarmed"])
def test_an_interrupted_report_or_save_costs_nothing(name):
    make, _, carry_on = steps_of(name)
    interrupts.check_read(make, lambda thing: (scenarios.figures(thing), dumps(thing)), carry_on)


@pytest.mark.slow
@one_kernel
@pytest.mark.parametrize("name", ["monitor-by-rows", "monitor-merged", "detector-alarmed"])
def test_interrupted_rows_are_all_in_or_all_out_or_refused(name, tmp_path):
    interrupts.check_change(*steps_of(name), tmp_path / "state")


@pytest.mark.parametrize(
    "change",
    [
        lambda monitor: monitor.add_predictions([0.9, 0.2], id=["c", "d"], time=[20, 30]),
        lambda monitor: monitor.add_labels(["a", "e"], [1, 1], label_time=[40, 50]),
        lambda monitor: monitor.labels_complete_until(1_000),
    ],
    ids=["add_predictions", "add_labels", "labels_complete_until"],
)
@pytest.mark.slow
def test_an_interrupted_join_is_whole_or_undone_or_refused(change, tmp_path):
    def make():
        monitor = se.Monitor(every="10s", maturity="1m", retention="1h", window=3, trace=1)
        monitor.add_predictions([0.4, 0.6], id=["a", "b"], time=[0, 10])
        monitor.add_labels(["b", "c"], [0, 1], label_time=[15, 25])
        return monitor

    interrupts.check_change(make, change, scenarios.figures, tmp_path / "state")
