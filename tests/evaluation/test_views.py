"""Restating and removing rows, as Monitor does, against the naive definitions."""

from dataclasses import replace

import numpy as np
import pytest

from streameval.evaluation.rows import Rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.views import make_view
from tests import naive
from tests.naive import close

pytestmark = pytest.mark.usefixtures("kernel")


def batch(y, score, weight=None):
    weight = None if weight is None else np.array(weight, float)
    return Rows(np.array(score, float), np.array(y, np.int8), weight, row=np.arange(len(y)))


def areas(source):
    return [source.roc_auc, source.average_precision]


@pytest.mark.parametrize("options", [{}, {"half_life": 10**6}, {"window": 10**6}], ids=str)
def test_a_large_batch_restates_a_row_that_came_alone(options):
    rng, size = np.random.default_rng(0), 40_000  # more than may wait unsorted
    old = batch(np.arange(size) == 0, rng.random(size))
    new = replace(old, label=(np.arange(size) % 1000 == 1).astype(np.int8))
    view, fresh = (make_view(Settings.parse(**options)) for _ in range(2))
    view.add(old.take(slice(1)))
    view.add(old.take(slice(1, None)))
    view.restate(old, new)
    fresh.add(new)
    assert view.summary().bins().pos_rows.sum() == 40
    assert areas(view.quick_figures()) == close(areas(fresh.quick_figures()))


@pytest.mark.parametrize("options", [{}, {"half_life": 30}, {"window": 60}], ids=str)
def test_labels_that_come_change_and_go_between_reads(options):
    rng, size = np.random.default_rng(1), 150
    rows = batch(rng.integers(-1, 2, size), rng.random(size).round(1), rng.lognormal(size=size))
    view = make_view(Settings.parse(**options))
    for stop in range(3, size + 1, 3):
        view.add(rows.take(np.arange(stop - 3, stop)))
        chosen = rng.permutation(stop)[: rng.choice([1, 2, stop])]
        old = rows.take(chosen)
        rows.label[chosen] = rng.integers(-1, 2, len(chosen))
        view.restate(old, rows.take(chosen))
        age = stop - 1 - rows.row
        inside = (age >= 0) & (age < options.get("window", size)) & (rows.label >= 0)
        weight = rows.weight * 0.5 ** (age / options.get("half_life", np.inf))
        columns = (column[inside].tolist() for column in (rows.label, rows.score, weight))
        held = list(map(naive.Row, *columns))
        quick_figures = view.quick_figures()
        assert areas(quick_figures) == close([naive.roc_auc(held), naive.average_precision(held)])
        assert quick_figures.confusion.to_dict() == close(naive.confusion(held))
        assert quick_figures.n == len(held)


def test_a_bin_whose_weight_was_lost_in_rounding_spoils_nothing():
    rows = batch([1, 1, 1, 0, 1], [0.9, 0.9, 0.9, 0.5, 0.2], [1, 1e-20, 1e-40, 1, 1])
    view = make_view(Settings())
    view.add(rows)
    view.summary().bins()
    for row in range(2):
        view.remove(rows.take([row]))
        view.summary().bins()
    for _ in range(2):
        assert areas(view.quick_figures()) == areas(view.snapshot()) == close([0.0, 0.5])
        view.restate(rows.take([3]), rows.take([3]))
