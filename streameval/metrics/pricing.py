"""What each threshold costs. Point i flags the first i bins."""

import numpy as np

from streameval.metrics.bins import Bins
from streameval.metrics.cost import Cost
from streameval.metrics.numeric import TIE, Floats, remaining_sum, running_sum


def costs(bins: Bins, cost: Cost) -> Floats:
    return sum(_terms(bins, cost), np.zeros(len(bins.low) + 1))


def cheapest(bins: Bins, cost: Cost) -> int:
    """The first point that ties for the least cost."""
    terms = _terms(bins, cost)
    if not terms:
        return 0
    totals = sum(terms[1:], terms[0])
    best = int(totals.argmin())
    tolerance = TIE * sum(abs(term[best]) for term in terms) + _refund_rounding(bins, cost)
    return int(np.argmax(totals[: best + 1] <= totals[best] + tolerance))


def negatives_can_pay(cost: Cost) -> bool:
    """Whether flagging some negative could cost less than passing it."""
    _, fp, _, tn = cost._prices
    return fp.fixed < tn.fixed or fp.rate != tn.rate


def _terms(bins: Bins, cost: Cost) -> list[Floats]:
    """The cost at each point of each part of each price that is not 0."""
    if cost.needs_amount and bins.pos_amount is None and len(bins.low):
        raise cost._no_amount("give every row an amount")
    tp, fp, fn, tn = cost._prices
    positives, negatives = (bins.pos, bins.pos_amount), (bins.neg, bins.neg_amount)
    return [
        part * accumulate(column)
        for price, columns, accumulate in (
            (tp, positives, running_sum),
            (fp, negatives, running_sum),
            (fn, positives, remaining_sum),
            (tn, negatives, remaining_sum),
        )
        for part, column in zip(price, columns, strict=True)
        if part and column is not None
    ]


def _refund_rounding(bins: Bins, cost: Cost) -> float:
    """How far from 0 the cost of payments and the refunds that cancel them may come out."""
    tp, fp, fn, tn = (abs(price.rate) for price in cost._prices)
    classes = (tp + fn, bins.pos_amount), (fp + tn, bins.neg_amount)
    priced = [(rate, money) for rate, money in classes if rate and money is not None]
    return 1e-15 * sum(rate * -money[money < 0].sum() for rate, money in priced)
