import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from streameval import Confusion, Cost, expected_costs
from streameval.metrics.cost import row_costs
from tests.metrics.rows import SHARES

PRICES = st.tuples(*[st.integers(-3, 9).map(lambda n: Fraction(n, 10))] * 4)
MONEY = Confusion(tp=2, fp=3, fn=1, tn=4, amounts={"tp": 300, "fp": 50, "fn": 80, "tn": 90})


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("5", 5),
        (" -2.5e1 ", -25),
        ("amount", "amount"),
        ("- Amount", "-amount"),
        ("5 + 0.02 * amount", "5+0.02*amount"),
        ("amount*.5-1", "-1+0.5*amount"),
        ("amount/4 + amount + 1 + 2", "3+1.25*amount"),
        ("1e-30*amount", "1e-30*amount"),
        ("0*amount", 0),
    ],
)
def test_price_text(text, written):
    cost = Cost(fn=text)
    assert cost.fn == written
    assert cost.needs_amount == isinstance(written, str)
    assert len({cost, Cost(**cost.to_dict()), pickle.loads(pickle.dumps(cost))}) == 1


@pytest.mark.parametrize(
    "price",
    [
        *("", " ", "+", "5 5", "5amount", "amounts", "amount*amount", "amount**2", "1,5", "2%"),
        *("amount/0", "1e999", "nan", "5+", "len('ab')", math.inf, math.nan, None, [1]),
    ],
)
def test_bad_prices_are_refused(price):
    with pytest.raises((ValueError, TypeError), match="price of fn"):
        Cost(fn=price)


def test_totals_and_savings_with_amounts():
    cost = Cost(tp=5, fp="5+0.1*amount", fn="amount", tn="-0.01*amount")
    total = 10 + 20 + 80 - 0.9
    assert (cost.total(MONEY), cost.mean(MONEY)) == approx((total, total / 10))
    flag_all, flag_none = 15 + 35 + 14, 380 - 1.4
    assert cost.savings(MONEY) == approx(1 - total / min(flag_all, flag_none))
    assert repr(cost) == "Cost(fp='5+0.1*amount', fn='amount', tp=5, tn='-0.01*amount')"


def test_savings_need_a_baseline_above_zero():
    assert math.isnan(Cost().savings(Confusion(tp=0, fp=1, fn=0, tn=5)))
    assert math.isnan(Cost(tp=-10).savings(MONEY))
    refunded = Confusion(tp=1, fp=1, fn=1, tn=1, amounts={"tp": 0.1 + 0.2, "fn": -0.3})
    assert math.isnan(Cost(fn="amount").savings(refunded))


def test_a_price_that_needs_an_amount_gets_one_or_fails():
    cost, counts = Cost(fn="amount"), {"tp": 1, "fp": 1, "fn": 1, "tn": 1}
    for call in (
        lambda: cost.total(Confusion(**counts)),
        lambda: cost.total(Confusion(**counts, amounts={"tp": 3})),
        lambda: cost.decide(0.5),
        cost.threshold,
    ):
        with pytest.raises(ValueError, match="needs an amount"):
            call()
    empty = Confusion(tp=0, fp=0, fn=0, tn=0)
    assert cost.total(empty) == 0
    assert np.isnan([cost.mean(empty), cost.savings(empty)]).all()


@given(PRICES)
def test_decide_compares_the_expected_costs_exactly(prices):
    tp, fp, fn, tn = prices
    cost = Cost(tp=float(tp), fp=float(fp), fn=float(fn), tn=float(tn))
    chances = [Fraction(n, 40) for n in range(41)]
    expected = [p * tp + (1 - p) * fp <= p * fn + (1 - p) * tn for p in chances]
    assert [cost.decide(float(p)) for p in chances] == expected
    assert cost.decide([float(p) for p in chances]).tolist() == expected
    if fp - tn + fn - tp > 0:
        assert cost.threshold() == approx(float((fp - tn) / (fp - tn + fn - tp)))
    else:
        assert math.isnan(cost.threshold())


@given(st.floats(0.01, 1e6))
def test_decide_turns_at_the_threshold(amount):
    cost = Cost(fp=5, fn="amount")
    threshold = cost.threshold(amount)
    assert cost.decide(threshold, amount)
    assert not cost.decide(math.nextafter(threshold, 0), amount)


@given(SHARES, st.sampled_from([-5, -10]))
def test_a_refund_is_passed(p, amount):
    cost = Cost(fp=5, fn="amount")
    assert cost.decide(float(p), amount) is False
    assert math.isnan(cost.threshold(amount))


def test_columns_of_any_kind():
    cost = Cost(fp=5, fn="amount")
    assert cost.decide(pd.Series([0.1, 0.1]), np.array([10, 100])).tolist() == [False, True]
    assert cost.decide(np.float32(0.1), [10, 100]).tolist() == [False, True]
    assert cost.threshold([5, -5]) == approx([0.5, math.nan], nan_ok=True)
    assert Cost().decide([]).tolist() == []


@pytest.mark.parametrize(
    ("p", "amount", "message"),
    [
        (1.5, 1, "probability must be from 0 to 1"),
        ([0.5, math.nan], 1, "probability in row 1"),
        ("0.5", 1, "must be a number"),
        ([0.5, None], 1, "must be a number"),
        (0.5, [1, math.inf], "amount in row 1"),
        ([0.5, 0.5], [1, 2, 3], "shape"),
    ],
)
def test_decide_refuses_bad_input(p, amount, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Cost(fn="amount").decide(p, amount)


def test_row_costs():
    cost = Cost(tp=1, fp=2, fn="3+amount", tn=4)
    label, flagged = np.array([1, 0, 1, 0, -1]), np.array([1, 1, 0, 0, 1], bool)
    found = row_costs(cost, label, flagged, np.array([math.nan, 10, 10, 10, 10]))
    assert found == approx([1, 2, 13, 4, math.nan], nan_ok=True)


def test_expected_costs_of_three_classes_and_an_extra_action():
    costs = {(t, p): 10 * abs(t - p) for t in range(3) for p in range(3) if t != p}
    costs |= {(t, "review"): 4 for t in range(3)}
    assert expected_costs({0: 0.5, 2: 0.5}, costs) == {0: 10, 1: 10, 2: 10, "review": 4}
    assert np.isnan(list(expected_costs({}, costs).values())).all()


@pytest.mark.parametrize(
    ("probabilities", "costs", "message"),
    [
        ({"a": 0.9}, {}, "add up to 1"),
        ({"a": 90, "b": 10}, {}, "from 0 to 1"),
        ({"a": 0.5, "b": 0.5}, {("a", "b"): 1}, r"no price .* \('b', 'a'\)"),
        ({"a": 1}, {"a": 1}, "pairs"),
        ({"a": 1}, {("a", "b"): math.nan}, "finite"),
    ],
)
def test_expected_costs_refuses_bad_input(probabilities, costs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        expected_costs(probabilities, costs)
