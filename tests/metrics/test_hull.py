import math
from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial import ConvexHull

from streameval import Confusion, Cost, roc_hull
from tests.metrics.rows import ROWS, SCALES, SHARES, all_points, curve, curve_of

MODELS = st.dictionaries(st.sampled_from("abc"), ROWS, min_size=1)
EARLY = curve([1, 1, 0, 0, 0, 0, 1, 1], -np.arange(8))
LATE = curve([0, 1, 1, 1, 1, 0, 0, 0], -np.arange(8))


def corners(points):
    """The two ends, and the points that are above every chord that spans them."""
    points = sorted({(p.fpr, p.tpr) for p in points})

    def above(p, a, b):
        return (p[1] - a[1]) * (b[0] - a[0]) > (b[1] - a[1]) * (p[0] - a[0])

    return [
        p
        for i, p in enumerate(points)
        if all(above(p, a, b) for a in points[:i] for b in points[i + 1 :])
    ]


def heights(points, x):
    """The lowest and highest TPR of a ROC curve at one FPR."""
    found = [p.tpr for p in points if p.fpr == x] or [
        a.tpr + (b.tpr - a.tpr) * (x - a.fpr) / (b.fpr - a.fpr)
        for a, b in pairwise(points)
        if a.fpr < x < b.fpr
    ]
    return min(found), max(found)


@given(MODELS, SCALES)
def test_the_hull_equals_brute_force(models, scale):
    hull = roc_hull({name: curve_of(rows, scale) for name, rows in models.items()})
    points = {name: all_points(rows) for name, rows in models.items()}
    expected = corners(p for own in points.values() for p in own)
    assert np.c_[hull.fpr, hull.tpr] == approx(np.array(expected, float))
    owners = [
        [(name, p.threshold) for name in models for p in points[name] if (p.fpr, p.tpr) == corner]
        for corner in expected[1:-1]
    ]
    assert [(c.name, c.threshold) for c in hull.points[1:-1]] == [own[0] for own in owners]
    assert set(hull.on_hull) == {name for own in owners for name, _ in own}
    assert set(hull.dominated) == set(models) - set(hull.on_hull)


@given(ROWS, ROWS)
def test_dominance_and_crossings_equal_brute_force(a, b):
    hull = roc_hull({"a": curve_of(a), "b": curve_of(b)})
    a, b = all_points(a), all_points(b)
    gaps = [
        one - other
        for x in sorted({p.fpr for p in a + b})
        for one, other in zip(heights(a, x), heights(b, x), strict=True)
    ]
    leaders = ["a" if gap > 0 else "b" for gap in gaps if gap]
    assert hull.dominates("a", "b") == (set(leaders) == {"a"})
    crossings = hull.crossings("a", "b")
    assert [c.ahead for c in crossings] == [new for old, new in pairwise(leaders) if new != old]
    for crossing in crossings:
        for points in (a, b):
            low, high = heights(points, Fraction(crossing.fpr).limit_denominator(10**7))
            assert low - 1e-6 <= crossing.tpr <= high + 1e-6


@given(MODELS, SCALES, SHARES, st.integers(1, 9))
def test_the_best_model_and_threshold_equal_brute_force(models, scale, share, price):
    hull = roc_hull({name: curve_of(rows, scale) for name, rows in models.items()})
    points = [p for rows in models.values() for p in all_points(rows)]

    def mean_cost(p):
        return share * price * (1 - p.tpr) + (1 - share) * p.fpr

    best = min(points, key=lambda p: (mean_cost(p), p.fpr + p.tpr))
    choice = hull.cheapest(Cost(fn=price), prevalence=float(share))
    assert (choice.fpr, choice.tpr, choice.mean_cost) == approx(
        (best.fpr, best.tpr, mean_cost(best))
    )
    best = max((p for p in points if p.fpr <= share), key=lambda p: (p.tpr, -p.fpr))
    choice = hull.at_fpr(float(share))
    assert (choice.fpr, choice.tpr) == approx((best.fpr, best.tpr))


@pytest.mark.parametrize("digits", [2, 9])
def test_a_large_hull_equals_qhulls(digits):
    rng = np.random.default_rng(0)
    y = rng.random(50_000) < 0.3
    ours = curve(y, (rng.normal(size=len(y)) + y).round(digits), rng.random(len(y)))
    outline = ConvexHull(np.r_[np.c_[ours.fpr, ours.tpr], [[1, 0]]])
    assert ours.hull().roc_auc == approx(outline.volume, abs=1e-12)
    assert ours.hull().thresholds[1:-1].tolist() == (
        ours.thresholds[np.sort(outline.vertices)[1:-2]].tolist()
    )


@pytest.mark.parametrize("weight", [1, 0.1, 1 / 3])
def test_points_on_a_straight_edge_are_not_corners(weight):
    y = [1] + [1, 0, 0] * 700 + [0]
    score = [0, *np.repeat(-np.arange(1, 701), 3), -999]
    assert curve(y, score, [weight] * len(y)).hull().thresholds.tolist() == (
        [math.inf, 0, -700, -math.inf]
    )


def test_a_corner_survives_a_weightless_twin():
    hull = curve([1, 0, 1, 0, 1, 0], [3, 3, 2, 2, 1, 1], [3, 1, 4e-16, 4e-16, 1, 3]).hull()
    assert hull.roc_auc == approx(0.75)
    assert len(hull.points) == 3


def test_two_models_that_cross():
    hull = roc_hull({"early": EARLY, "late": LATE})
    assert [(c.fpr, c.tpr, c.ahead) for c in hull.crossings("early", "late")] == [
        (0.25, 0.5, "late")
    ]
    assert not any(hull.dominates(a, b) for a, b in combinations(hull.on_hull * 2, 2))
    assert [c.name for c in hull.between(0, 0)] == ["early"]
    assert [c.name for c in hull.between(0.1, 0.25)] == ["early", "late"]
    assert [c.name for c in hull.between(0.25, 0.9)] == ["late", None]
    assert hull.cheapest(Cost(fp=10)).name == "early"
    assert hull.cheapest(Cost()).name == "late"
    assert hull.cheapest(Cost(), prevalence=0.01).name == "early"


def test_with_amounts_the_cheapest_may_lie_under_the_hull():
    many = Confusion(tp=9, fp=1, fn=1, tn=99, amounts={"tp": 9, "fp": 0, "fn": 90, "tn": 0})
    rich = Confusion(tp=1, fp=2, fn=9, tn=98, amounts={"tp": 90, "fp": 0, "fn": 9, "tn": 0})
    hull = roc_hull({"many": many, "rich": rich})
    choice = hull.cheapest(Cost(fp=1, fn="amount"))
    assert (hull.dominated, choice.name, choice.mean_cost) == (("rich",), "rich", approx(0.1))
    assert math.isnan(choice.threshold)


def test_a_model_with_one_class_is_left_out_with_the_reason():
    hull = roc_hull({"late": LATE, "new": curve([0], [0.5])})
    assert (hull.on_hull, list(hull.undefined)) == (("late",), ["new"])
    assert not hull.dominates("late", "new")
    assert hull.crossings("late", "new") == roc_hull({}).between(0, 1) == ()
    assert math.isnan(roc_hull({}).cheapest(Cost()).mean_cost)


def test_bad_input_is_refused():
    with pytest.raises(TypeError, match=r"evaluator\.curve"):
        roc_hull({"a": [0.1, 0.2]})
    hull = roc_hull({"a": LATE, "b": curve([0, 0, 1], [1, 2, 3])})
    with pytest.raises(ValueError, match="prevalence="):
        hull.cheapest(Cost())
    with pytest.raises(ValueError, match="no model 'c'"):
        hull.dominates("a", "c")
