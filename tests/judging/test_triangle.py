"""The triangle and its windows, against their plain definitions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from streameval.evaluation.rows import Rows
from streameval.evaluation.times import DAY, HOUR, NO_TIME
from streameval.judging.alarm import Scope
from streameval.judging.bands import MOST_BANDS, Bands, band_keys, lowest_score
from streameval.judging.counts import Windows
from streameval.judging.kinds import kind_named
from streameval.judging.levels import measured
from streameval.judging.reading import Reading
from streameval.judging.triangle import Triangle

seeds = st.integers(0, 2**32)
PRICES = np.array([[0, 0], [5, 0], [0, 1], [0, 0]], float)


def late_rows(seed, size=600, days=20):
    """Weighted rows with 30 distinct scores, labels up to a week late, and some withdrawn."""
    rng = np.random.default_rng(seed)
    time = rng.integers(days * DAY, size=size)
    label = rng.choice(np.array([-1, 0, 1], np.int8), size)
    first = time + rng.integers(3 * DAY, size=size)
    label_time = np.where(label < 0, NO_TIME, first + rng.integers(1, 4 * DAY, size=size))
    return Rows(
        score=(rng.integers(20, size=size) + 10 * (label == 1) + 1) / 32,
        label=label,
        weight=rng.choice([1.0, 2.0, 4.0], size),
        amount=rng.integers(100, size=size).astype(float),
        time=time,
        row=np.arange(size),
        segments=rng.integers(3, size=(size, 1)).astype(np.int16),
        entity=rng.integers(200, size=size),
        label_time=label_time,
        disputed_time=np.where((label == 0) & (rng.random(size) < 0.2), first, NO_TIME),
    )


def counted(*parts):
    triangle = Triangle(0, None)
    for part in parts:
        triangle = triangle.plus(part, 0.5)
    return triangle


def contents(triangle):
    cells = {table: triangle.cells(table, triangle.level(table)) for table in triangle.tables}
    arrivals = triangle.labels.arrival_places().tolist()
    return {table: [column.tolist() for column in each] for table, each in cells.items()}, arrivals


@settings(max_examples=20)
@given(seeds, st.integers(1, 599))
def test_neither_order_nor_batching_nor_merging_changes_a_cell(seed, cut):
    rows = late_rows(seed)
    order = np.random.default_rng(seed).permutation(len(rows))
    first, second = rows.take(order[:cut]), rows.take(order[cut:])
    merged = counted(first).merged(counted(second), cut, [np.arange(3, dtype=np.int16)])
    assert contents(counted(rows)) == contents(counted(second, first)) == contents(merged)


@settings(max_examples=20)
@given(seeds)
def test_a_restated_row_leaves_no_trace_of_its_old_label(seed):
    rows = late_rows(seed)
    unknown = np.full(len(rows), -1, np.int8)
    waiting = replace(rows, label=unknown, label_time=None, disputed_time=None)
    restated = counted(waiting, Rows.join([waiting.undoing(), rows]))
    assert contents(restated) == contents(counted(rows))


@settings(max_examples=20)
@given(seeds, st.integers(0, 3))
def test_a_window_holds_what_was_known_when_it_was_read(seed, lag):
    rows = late_rows(seed)
    reading = Reading(counted(rows), len(rows), PRICES, silence_is_negative=True)
    windows = Windows(reading.counts(Scope())[-1], [3, 7], lag)
    cost, share = (kind_named(name).read(windows, PRICES).value for name in ("cost", "prevalence"))
    for at, length in enumerate([3, 7]):
        for day in range(length, 21):
            inside = rows.take((rows.time >= (day - length) * DAY) & (rows.time < day * DAY))
            now = (day + lag) * DAY
            was_disputed = (inside.disputed_time != NO_TIME) & (inside.disputed_time < now)
            is_told = inside.label_time < now
            is_positive = np.where(inside.label == 1, is_told, was_disputed & ~is_told)
            costs = np.where(inside.score >= 0.5, 5 * ~is_positive, inside.amount * is_positive)
            expected = [np.average(each, weights=inside.weight) for each in (costs, is_positive)]
            assert [cost[at, day - 1, 0], share[at, day - 1, 0]] == pytest.approx(expected)


@settings(max_examples=20)
@given(seeds)
def test_roc_auc_of_a_window_and_of_a_segment_is_scikit_learns(seed):
    rows = replace(late_rows(seed), label_time=None, disputed_time=None)
    rows = replace(rows, score=(rows.score * 8).round() / 8).labelled()
    reading = Reading(counted(rows), len(rows), PRICES)
    last_week, in_segment = rows.time >= 13 * DAY, rows.segments[:, 0] == 1

    def expected(at):
        return pytest.approx(
            roc_auc_score(rows.label[at], rows.score[at], sample_weight=rows.weight[at])
        )

    windows = Windows(reading.counts(Scope())[-1], [7])
    assert 1 - kind_named("ranking").read(windows, PRICES).value[0, -1, 0] == expected(last_week)
    counts = reading.counts(Scope(0, 0, 1))[-1]
    assert measured(counts, np.ones(len(counts.starts), bool))[0].value == expected(in_segment)


SCALES = {
    "logits": lambda z: z,
    "probabilities": lambda z: 1 / (1 + np.exp(6 - 2 * z)),
    "nearly 0 or 1": lambda z: 1 / (1 + np.exp(30 - 15 * z)),
    "points": lambda z: 600 + 40 * z,
    "a long tail": lambda z: np.exp(2 * z),
    "a narrow range": lambda z: 0.5 + z / 1e6,
    "with a sentinel": lambda z: np.where(z < -2, -1e9, z),
}


@pytest.mark.parametrize("scale", SCALES)
def test_the_bands_cost_little_on_any_scale_of_scores(scale):
    rng = np.random.default_rng(0)
    label = rng.random(100_000) < 0.05
    score = SCALES[scale](rng.normal(size=len(label)) + 2 * label)
    bands = Bands().plus(Bands(0, band_keys(score)))
    assert len(bands.keys) <= MOST_BANDS
    banded = roc_auc_score(label, band_keys(score) >> bands.level)
    assert banded == pytest.approx(roc_auc_score(label, score), abs=0.002)


@given(st.lists(st.floats(allow_nan=False), min_size=2))
def test_a_higher_score_never_has_a_lower_key(scores):
    assert (np.diff(band_keys(np.sort(scores))) >= 0).all()


@pytest.mark.parametrize("score", [-300.0, -0.5, 1e-9, 0.3, 0.999, 1.5, 850.0])
def test_a_key_leads_back_to_its_score(score):
    assert lowest_score(int(band_keys(np.array([score]))[0]), 0) == pytest.approx(score, rel=1e-6)


def test_old_hours_go_and_their_days_stay():
    time = np.arange(0, 800 * DAY, HOUR)
    rows = Rows(np.zeros(len(time)), np.zeros(len(time), np.int8), time=time)
    hours, days = Reading(counted(rows), len(rows), PRICES).counts(Scope())
    assert 140 * 24 <= len(hours.starts) <= 210 * 24
    assert (len(days.starts), days.row_counts.sum()) == (800, len(rows))


def test_a_stray_time_takes_little_room_and_pushes_no_day_out():
    rows = late_rows(0)
    rows.time[0] = 400_000 * DAY
    days = Reading(counted(rows), len(rows), PRICES).counts(Scope())[-1]
    assert len(days.starts) < 300 and days.row_counts.sum() == len(rows)
