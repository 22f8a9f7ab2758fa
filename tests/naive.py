"""The definitions, written the slow and obvious way, and streams to try them on."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st


class Row(NamedTuple):
    y: int
    score: float
    weight: float = 1.0
    amount: float = 1.0
    time: float = 0.0
    decision: bool | None = None


def roc_auc(rows):
    pos, neg = [r for r in rows if r.y and r.weight], [r for r in rows if not r.y and r.weight]
    if not (pos and neg):
        return math.nan
    in_order = math.fsum(
        p.weight * n.weight * ((p.score > n.score) + (p.score == n.score) / 2)
        for p in pos
        for n in neg
    )
    return in_order / (math.fsum(p.weight for p in pos) * math.fsum(n.weight for n in neg))


def average_precision(rows):
    def precision(score):
        flagged = [r for r in rows if r.score >= score]
        return math.fsum(r.weight for r in flagged if r.y) / math.fsum(r.weight for r in flagged)

    pos = [r for r in rows if r.y and r.weight]
    total = math.fsum(p.weight for p in pos)
    return math.fsum(p.weight * precision(p.score) for p in pos) / total if pos else math.nan


def cell(row, threshold=0.5):
    flagged = row.score >= threshold if row.decision is None else row.decision
    return ("tp" if flagged else "fn") if row.y else ("fp" if flagged else "tn")


def confusion(rows):
    return {
        name: float(sum(Fraction(r.weight) for r in rows if cell(r) == name))
        for name in ("tp", "fp", "fn", "tn")
    }


def total_cost(rows):
    """At fp=5 and fn="amount"."""
    return math.fsum(r.weight * {"fp": 5, "fn": r.amount}.get(cell(r), 0) for r in rows)


def close(expected, tolerance=1e-12):
    """Like pytest.approx, for nested data too, with NaN equal to NaN."""
    if isinstance(expected, dict):
        return {key: close(value, tolerance) for key, value in expected.items()}
    if isinstance(expected, list | tuple):
        return type(expected)(close(value, tolerance) for value in expected)
    if isinstance(expected, float):
        return pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)
    return expected


tied_scores = st.sampled_from([-2.0, -0.0, 0.0, 1e-300, 0.3, 0.5, 0.7, 1 - 1e-16, 1.0, 40.0])
scores = tied_scores | st.floats(allow_nan=False, allow_infinity=False) | st.floats(0, 1)
rows = st.builds(
    Row,
    y=st.integers(0, 1),
    score=scores,
    weight=st.sampled_from([1.0, 1.0, 0.0, 0.1, 3.0]) | st.floats(1e-3, 1e3),
    amount=st.floats(-100, 1000),
    time=st.integers(0, 40).map(float),
    decision=st.sampled_from([None, None, True, False]),
)
streams = st.lists(rows, max_size=40)


def long_stream(seed, n, *, digits=3, weighted=True, prevalence=0.3):
    """Seeded rows whose scores drift and tie, and whose times are a little out of order."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < prevalence
    score = np.round(rng.normal(size=n) * 0.3 + 0.3 * y + np.linspace(0, 1, n), digits)
    weight = rng.lognormal(size=n) if weighted else np.ones(n)
    time = np.arange(n) / 4 - (rng.random(n) < 0.05) * rng.integers(0, 200, n)
    columns = y.astype(int), score, weight, rng.lognormal(3, size=n).round(2), time
    return [Row(*values) for values in zip(*(c.tolist() for c in columns), strict=True)]
