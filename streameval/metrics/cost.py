"""What decisions cost, and which decision is expected to cost least."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, TypeVar, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streameval.errors import InputError, InputTypeError
from streameval.metrics.confusion import CELLS, Confusion
from streameval.metrics.numeric import Floats, as_number, as_share, net, ratio
from streameval.metrics.price import Price

Class = TypeVar("Class", bound=Hashable)

REVIEW = 2  # the decision to review a row, beside 0 to pass it and 1 to flag it

# Decisions use only operators that take either, so that one row is spared the cost of NumPy.
_Values = float | Floats


@dataclass(frozen=True, init=False, repr=False)
class Cost:
    """The price of each outcome: a number, or text such as "amount" or "5+0.02*amount".

    A negative price is a benefit. A row that a monitor is told was reviewed pays `review`. Beside
    that, a reviewed positive pays as a caught one, and a reviewed negative as a passed one.

    >>> Cost(fp=1, fn=1000).total(Confusion(tp=250, fp=2000, fn=50, tn=1700))
    52000.0
    >>> cost = Cost(fp=5, fn="amount")
    >>> cost.decide(0.02, amount=20), cost.decide(0.02, amount=900)
    (False, True)
    """

    tp: float | str
    fp: float | str
    fn: float | str
    tn: float | str
    review: float | str
    needs_amount: bool
    _prices: tuple[Price, ...]
    _review: Price

    def __init__(
        self,
        *,
        fp: float | str = 1,
        fn: float | str = 1,
        tp: float | str = 0,
        tn: float | str = 0,
        review: float | str = 0,
    ) -> None:
        prices = tuple(map(Price.parse, (tp, fp, fn, tn), CELLS))
        of_review = Price.parse(review, "review")
        vars(self).update(
            zip(CELLS, (price.written() for price in prices), strict=True),
            review=of_review.written(),
            needs_amount=any(price.rate for price in (*prices, of_review)),
            _prices=prices,
            _review=of_review,
        )

    def __repr__(self) -> str:
        shown = {cell: price for cell, price in self.to_dict().items() if price or cell[0] == "f"}
        prices = (f"{cell}={price!r}".removesuffix(".0") for cell, price in shown.items())
        return f"Cost({', '.join(prices)})"

    def to_dict(self) -> dict[str, float | str]:
        """The keyword arguments that rebuild this cost."""
        prices = {"fp": self.fp, "fn": self.fn, "tp": self.tp, "tn": self.tn}
        return prices | {"review": self.review} if self.review else prices

    def total(self, confusion: Confusion) -> float:
        """What the decisions counted in `confusion` cost in all."""
        total = reduce(add, self._terms(confusion, CELLS), 0.0)  # in order, as the kernel does
        if reviewed := confusion.reviewed:
            total += reviewing(self).total(reviewed) - self.total(reviewed)
        return total

    def mean(self, confusion: Confusion) -> float:
        """The total cost divided by the total weight."""
        return ratio(self.total(confusion), confusion.total)

    def savings(self, confusion: Confusion) -> float:
        """The share saved against the cheaper of flagging nothing and flagging everything.

        NaN unless that baseline costs more than 0.
        """
        baseline = baseline_cost(self, confusion)
        return math.nan if math.isnan(baseline) else 1 - self.total(confusion) / baseline

    @overload
    def threshold(self, amount: float | None = None) -> float: ...
    @overload
    def threshold(self, amount: ArrayLike) -> Floats: ...
    def threshold(self, amount: ArrayLike | None = None) -> float | Floats:
        """The probability from which `decide` flags; NaN if flagging does not rise with it.

        Above 1, nothing is worth flagging; at or below 0, everything is.

        NaN can come of a negative amount, such as a refund. `decide` is right there too.

        >>> Cost(fp=5, fn="amount").threshold(95)
        0.05
        """
        _, slope, turn = self._break_even(amount)
        threshold = np.where(slope > 0, turn, np.nan)
        return threshold if threshold.ndim else float(threshold)

    @overload
    def decide(self, probability: float, amount: float | None = None) -> bool: ...
    @overload
    def decide(
        self, probability: ArrayLike, amount: ArrayLike | None = None
    ) -> NDArray[np.bool_]: ...
    def decide(
        self, probability: ArrayLike, amount: ArrayLike | None = None
    ) -> bool | NDArray[np.bool_]:
        """Whether flagging is expected to cost no more than passing. Takes numbers or columns."""
        p = _as_floats(probability, "probability")
        _require((p >= 0) & (p <= 1), p, "probability", "from 0 to 1")
        harm, slope, turn = self._break_even(amount)
        if isinstance(p, np.ndarray) and isinstance(turn, np.ndarray) and p.shape != turn.shape:
            raise InputError(f"probability has shape {p.shape}, but amount has shape {turn.shape}")
        rising, falling = (slope > 0) & (p >= turn), (slope < 0) & (p <= turn)
        return rising | falling | ((slope == 0) & (harm <= 0))

    def _break_even(self, amount: ArrayLike | None) -> tuple[_Values, _Values, _Values]:
        """Flagging is expected to cost `harm - slope * p` more than passing: 0 at p = `turn`."""
        if amount is None and self.needs_amount:
            raise self._no_amount("pass amount=")
        amounts = _as_floats(0.0 if amount is None else amount, "amount")
        _require((amounts > -math.inf) & (amounts < math.inf), amounts, "amount", "finite")
        tp, fp, fn, tn = (price.fixed + price.rate * amounts for price in self._prices)
        harm = _difference(fp, tn)
        slope = harm + _difference(fn, tp)
        turn = harm * (slope != 0) / (slope + (slope == 0))
        # 0.1 / (0.1 + 0.7) comes out just above 0.125, which would pass a row at 0.125.
        decimal = (turn * 1e12 + 0.5) // 1 / 1e12
        return harm, slope, turn + (decimal - turn) * (_difference(turn, decimal) == 0)

    def _terms(self, confusion: Confusion, priced_as: tuple[str, ...]) -> list[float]:
        """The summands of the cost when each cell's rows pay the price named in `priced_as`."""
        if not isinstance(confusion, Confusion):
            raise InputTypeError(
                f"expected a Confusion, such as evaluator.confusion, not {confusion!r}"
            )
        amounts = confusion.amounts
        if amounts is None and self.needs_amount and confusion.total:
            raise self._no_amount("give every row an amount, or the Confusion its amounts=")
        terms = []
        for (cell, count), name in zip(confusion.to_dict().items(), priced_as, strict=True):
            fixed, rate = self._prices[CELLS.index(name)]
            terms.append(fixed * count)
            if rate and amounts and cell in amounts:
                terms.append(rate * amounts[cell])
            elif rate and count:
                raise self._no_amount(f"add {cell!r} to the Confusion's amounts")
        return terms

    def _no_amount(self, remedy: str) -> InputError:
        return InputError(f"{self!r} needs an amount, and none was given; {remedy}")


def as_cost(value: object) -> Cost:
    if not isinstance(value, Cost):
        raise InputTypeError(f"cost must be a Cost, such as Cost(fp=1, fn=10), not {value!r}")
    return value


def baseline_cost(cost: Cost, confusion: Confusion) -> float:
    """The cheaper of flagging none of these rows and flagging all. NaN unless it is above 0."""
    baselines = (
        cost._terms(confusion, ("fn", "tn", "fn", "tn")),
        cost._terms(confusion, ("tp", "fp", "tp", "fp")),
    )
    return math.nan if any(net(terms) <= 0 for terms in baselines) else min(map(sum, baselines))


def prices_by_cell(cost: Cost) -> tuple[Price, ...]:
    """Each price at its cell's number, which is 2 * positive + flagged."""
    tp, fp, fn, tn = cost._prices
    return tn, fp, fn, tp


def reviewing(cost: Cost) -> Cost:
    """Return the prices that hold where every flag is a review."""
    tp, _, _, tn = cost._prices
    caught, cleared = (Price(*map(add, price, cost._review)).written() for price in (tp, tn))
    return Cost(fp=cleared, fn=cost.fn, tp=caught, tn=cost.tn)


def price_table(cost: Cost) -> Floats:
    """Return the fixed price and the rate of each outcome, in the order of `outcome_of`."""
    _, cleared, _, caught = prices_by_cell(reviewing(cost))
    return np.array([*prices_by_cell(cost), cleared, caught], float)


def outcome_of(label: Any, action: NDArray[Any]) -> NDArray[Any]:
    """Return 0 to 5, for tn, fp, fn, tp, a reviewed negative and a reviewed positive."""
    return np.asarray(np.where(action == REVIEW, 4 + label, 2 * label + action))


def row_costs(
    cost: Cost, label: NDArray[Any], action: NDArray[Any], amount: Floats | None = None
) -> Floats:
    """What each row's action cost, before weights. It is NaN where the label is not known."""
    fixed, rate = np.vstack([price_table(cost), (np.nan, 0.0)]).T
    cell = np.where(label < 0, -1, outcome_of(label, action))
    costs: Floats = fixed[cell]
    if cost.needs_amount and len(cell):
        if amount is None:
            raise cost._no_amount("give every row an amount")
        costs += np.where(rate[cell] == 0, 0.0, rate[cell] * amount)
    return costs


def expected_costs(
    probabilities: Mapping[Class, float], costs: Mapping[tuple[Class, Class], float]
) -> dict[Class, float]:
    """The expected cost of each prediction or action, for any number of classes.

    `costs` maps (true, predicted) to a price. A right prediction is free unless priced; every
    mistake that can happen needs a price. A class left out of `probabilities` cannot happen.

    >>> expected_costs({"yes": 0.75, "no": 0.25}, {("no", "yes"): 500, ("yes", "no"): 1})
    {'yes': 125.0, 'no': 0.75}

    If no action is a class, none is right or wrong by its name, so a pair with no price is free.

    >>> expected_costs({"fraud": 0.2, "ok": 0.8}, {("fraud", "allow"): 100, ("ok", "block"): 20})
    {'allow': 20.0, 'block': 16.0}
    """
    chances = {
        true: as_share(chance, f"the probability of {true!r}")
        for true, chance in probabilities.items()
    }
    if chances and abs(sum(chances.values()) - 1) > 0.015:  # allows for figures rounded by hand
        raise InputError(f"the probabilities must add up to 1, not {sum(chances.values()):g}")
    prices: dict[tuple[Class, Class], float] = {}
    for pair, price in costs.items():
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise InputTypeError(f"the keys of costs must be (true, predicted) pairs, not {pair!r}")
        prices[pair] = as_number(price, f"the cost of {pair!r}")
        if not math.isfinite(prices[pair]):
            raise InputError(f"the cost of {pair!r} must be finite, not {price!r}")
    if prices_actions(prices) and not any(action in chances for _, action in prices):
        free = {(true, action): 0.0 for _, action in prices for true, _ in prices}
    else:
        free = {(true, true): 0.0 for true in chances}
    prices = free | prices

    def expected(predicted: Class) -> float:
        pairs = [(true, predicted) for true, chance in chances.items() if chance]
        if missing := [pair for pair in pairs if pair not in prices]:
            raise InputError(f"costs has no price for the (true, predicted) pair {missing[0]!r}")
        return math.fsum(chances[pair[0]] * prices[pair] for pair in pairs) if pairs else math.nan

    return {action: expected(action) for action in dict.fromkeys(action for _, action in prices)}


def prices_actions(costs: Mapping[tuple[Any, Any], float]) -> bool:
    """Whether prices by (true, predicted) name several classes, and predict none of them."""
    classes = {true for true, _ in costs}
    return len(classes) > 1 and not any(action in classes for _, action in costs)


def _difference(a: _Values, b: _Values) -> _Values:
    """a - b, or 0 if only rounding parts them."""
    gap: Any = a - b
    return cast(_Values, gap * (abs(gap) * 1e15 > abs(a)))


def _as_floats(values: ArrayLike, name: str) -> _Values:
    if isinstance(values, float | int) or np.ndim(values) == 0:
        return as_number(values, name)
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    return np.array([as_number(item, name) for item in array.ravel().tolist()]).reshape(array.shape)


def _require(valid: bool | NDArray[np.bool_], values: _Values, name: str, demand: str) -> None:
    if valid is not True and not np.all(valid):
        row = int(np.argmin(valid))
        where = f" in row {row}" if np.ndim(values) else ""
        raise InputError(f"the {name}{where} must be {demand}, not {np.ravel(values)[row]}")
