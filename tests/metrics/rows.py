"""Small tied streams, and every threshold's figures in exact arithmetic."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from streameval.metrics.bins import Bins
from streameval.metrics.curve import Curve

TENTHS = st.sampled_from([Fraction(n, 10) for n in (1, 1, 2, 3, 7, 10, 10, 30)])
SCALES = st.sampled_from([1.0, 1.0, 1e-200, 1e250])
SHARES = st.integers(0, 20).map(lambda n: Fraction(n, 20))


class Row(NamedTuple):
    y: bool
    score: float
    weight: Fraction
    amount: Fraction


class Point(NamedTuple):
    threshold: float
    tp: Fraction
    fp: Fraction
    fn: Fraction
    tn: Fraction

    @property
    def tpr(self):
        return self.tp / (self.tp + self.fn)

    @property
    def fpr(self):
        return self.fp / (self.fp + self.tn)


def rows_of(labels):
    scores = st.integers(0, 12).map(lambda n: n / 12)
    return st.builds(Row, labels, scores, TENTHS, st.integers(-5, 30).map(Fraction(1, 10).__mul__))


ROWS = st.builds(
    lambda one, other, rest: [one, other, *rest],
    rows_of(st.just(True)),
    rows_of(st.just(False)),
    st.lists(rows_of(st.booleans()), max_size=25),
)


def bins_from(y, score, weight=None, amount=None):
    """Exact bins of valid rows, made without the sketch."""
    positive = np.asarray(y) > 0
    weights = np.ones(len(positive)) if weight is None else np.asarray(weight, float)
    kept = weights > 0
    negated, index = np.unique(-np.asarray(score, float)[kept], return_inverse=True)
    scores = 0.0 - negated

    def by_class(values):
        sums = np.bincount(2 * index + positive[kept], values[kept], 2 * len(scores))
        return sums[1::2].astype(float), sums[::2].astype(float)

    rows = (counts.astype(np.int64) for counts in by_class(np.ones(len(positive))))
    with np.errstate(over="ignore"):
        squares = by_class(weights * weights)
    amounts = (None, None) if amount is None else by_class(weights * np.asarray(amount, float))
    return Bins(scores, scores, *by_class(weights), *rows, *squares, *amounts)


def curve(y, score, weight=None, amount=None):
    return Curve(bins_from(y, score, weight, amount))


def curve_of(rows, scale=1.0):
    y, score, weight, amount = zip(*rows, strict=True)
    return curve(y, score, [float(w) * scale for w in weight], [float(a) for a in amount])


def all_points(rows):
    """Highest threshold first, so that `min` and `max` break ties as a curve must."""

    def cell(threshold, y, flagged):
        inside = (r.weight for r in rows if r.y == y and (r.score >= threshold) == flagged)
        return sum(inside, Fraction(0))

    return [
        Point(t, cell(t, 1, True), cell(t, 0, True), cell(t, 1, False), cell(t, 0, False))
        for t in [math.inf, *sorted({row.score for row in rows}, reverse=True)]
    ]


def cells(confusion):
    return confusion.tp, confusion.fp, confusion.fn, confusion.tn
