"""The four cells of a confusion matrix, and the rates that follow from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from streameval.errors import InputError, InputTypeError
from streameval.metrics.numeric import as_number, net, ratio

CELLS = ("tp", "fp", "fn", "tn")

# The weights and, if known, the amounts, each at its cell's number: 2 * positive + flagged.
Cells = tuple[Sequence[float], Sequence[float] | None]


@dataclass(frozen=True, init=False, repr=False)
class Confusion:
    """The weight of true and false positives and negatives. A rate of nothing is NaN.

    `amounts` maps a cell's name to the sum of its rows' amounts, each times its weight. In a
    monitor's figures, `reviewed` counts those of the flagged rows that were reviewed, if any were.

    >>> c = Confusion(tp=19, fp=6, fn=1, tn=31)
    >>> c.recall, c.precision
    (0.95, 0.76)
    >>> Confusion(tp=0, fp=0, fn=1, tn=999).precision
    nan
    """

    tp: float
    fp: float
    fn: float
    tn: float
    _amounts: tuple[tuple[str, float], ...] | None
    reviewed: "Confusion | None" = None

    def __init__(
        self,
        *,
        tp: float,
        fp: float,
        fn: float,
        tn: float,
        amounts: Mapping[str, float] | None = None,
        reviewed: "Confusion | None" = None,
    ) -> None:
        vars(self).update(
            tp=_as_count(tp, "tp"),
            fp=_as_count(fp, "fp"),
            fn=_as_count(fn, "fn"),
            tn=_as_count(tn, "tn"),
            _amounts=None if amounts is None else _as_amounts(amounts),
            reviewed=reviewed,
        )

    def __repr__(self) -> str:
        cells = ", ".join(f"{cell}={count:.15g}" for cell, count in self.to_dict().items())
        amounts = "" if self._amounts is None else f", amounts={self.amounts}"
        return f"Confusion({cells}{amounts})"

    def to_dict(self) -> dict[str, float]:
        """The four counts by name."""
        return {"tp": self.tp, "fp": self.fp, "fn": self.fn, "tn": self.tn}

    @property
    def amounts(self) -> dict[str, float] | None:
        """The sum of the amounts in each cell, if known."""
        return None if self._amounts is None else dict(self._amounts)

    @property
    def total(self) -> float:
        """The weight of all rows."""
        return self.tp + self.fp + self.fn + self.tn

    @property
    def precision(self) -> float:
        """The share of flagged rows that are positive."""
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        """The share of positives that are flagged: sensitivity, or the true positive rate."""
        return ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> float:
        """The share of negatives that are passed."""
        return ratio(self.tn, self.tn + self.fp)

    @property
    def fpr(self) -> float:
        """The share of negatives that are flagged."""
        return ratio(self.fp, self.tn + self.fp)

    @property
    def fnr(self) -> float:
        """The share of positives that are passed."""
        return ratio(self.fn, self.tp + self.fn)

    @property
    def npv(self) -> float:
        """The share of passed rows that are negative."""
        return ratio(self.tn, self.tn + self.fn)

    @property
    def accuracy(self) -> float:
        """The share of rows decided rightly."""
        return ratio(self.tp + self.tn, self.total)

    @property
    def error_rate(self) -> float:
        """The share of rows decided wrongly."""
        return ratio(self.fp + self.fn, self.total)

    @property
    def balanced_accuracy(self) -> float:
        """The mean of recall and specificity."""
        return (self.recall + self.specificity) / 2

    @property
    def g_mean(self) -> float:
        """The geometric mean of recall and specificity."""
        return math.sqrt(self.recall * self.specificity)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    def fbeta(self, beta: float) -> float:
        """The F score in which recall matters `beta` times as much as precision."""
        beta = as_number(beta, "beta")
        if not beta >= 0:
            raise InputError(f"beta must be 0 or more, not {beta!r}")
        on_precision = 1 / (1 + beta * beta)
        return ratio(self.tp, self.tp + on_precision * self.fp + (1 - on_precision) * self.fn)

    @property
    def mcc(self) -> float:
        """Matthews' correlation between decision and label."""
        tp, fp, fn, tn = self._fractions()
        margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
        if not margins:
            return math.nan
        agreement = tp * tn - fp * fn
        return math.sqrt(agreement**2 / margins) * (-1 if agreement < 0 else 1)

    @property
    def kappa(self) -> float:
        """Cohen's agreement between decision and label, beyond chance."""
        tp, fp, fn, tn = self._fractions()
        chance = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
        return float(2 * (tp * tn - fp * fn) / chance) if chance else math.nan

    @property
    def youden_j(self) -> float:
        """Recall less FPR: the height above the ROC diagonal."""
        return self.recall - self.fpr

    @property
    def prevalence(self) -> float:
        """The share of rows that are positive."""
        return ratio(self.tp + self.fn, self.total)

    @property
    def flag_rate(self) -> float:
        """The share of rows that are flagged."""
        return ratio(self.tp + self.fp, self.total)

    @property
    def lift(self) -> float:
        """How many times richer in positives the flagged rows are than all rows."""
        return ratio(self.precision, self.prevalence)

    @property
    def amount_recall(self) -> float:
        """The share of the positives' money that is flagged; NaN unless that money is above 0."""
        amounts = self.amounts or {}
        caught = amounts.get("tp", math.nan)
        return ratio(caught, net([caught, amounts.get("fn", math.nan)]))

    @property
    def loss_bps(self) -> float:
        """The missed positives' money, in basis points of all the money, if that is known."""
        amounts = self.amounts or {}
        return 10_000 * ratio(amounts.get("fn", math.nan), net(list(amounts.values())))

    def mirrored(self) -> "Confusion":
        """The classifier that always decides the opposite.

        >>> Confusion(tp=24, fp=88, fn=76, tn=12).mirrored()
        Confusion(tp=76, fp=12, fn=24, tn=88)
        """
        opposite = {"tp": "fn", "fp": "tn", "fn": "tp", "tn": "fp"}
        amounts = self.amounts and {opposite[cell]: sum_ for cell, sum_ in self.amounts.items()}
        return Confusion(tp=self.fn, fp=self.tn, fn=self.tp, tn=self.fp, amounts=amounts)

    def _fractions(self) -> list[Fraction]:
        """The cells as exact numbers, whose products cannot overflow or cancel."""
        return [Fraction(count) for count in (self.tp, self.fp, self.fn, self.tn)]


def confusion_of(cells: Cells) -> Confusion:
    """A Confusion of our own sums. They need no check, which would take longer than an update."""
    made = object.__new__(Confusion)
    values, (weights, money) = made.__dict__, cells
    values["tn"], values["fp"], values["fn"], values["tp"] = weights
    values["_amounts"] = money and (
        ("tp", money[3]), ("fp", money[1]), ("fn", money[2]), ("tn", money[0])
    )  # fmt: skip
    return made


def _as_count(value: float, cell: str) -> float:
    count = value if type(value) is float else as_number(value, cell)
    if not 0 <= count < math.inf:
        raise InputError(f"{cell} must be a finite count of 0 or more, not {value!r}")
    return count


def _as_amounts(amounts: Mapping[str, float]) -> tuple[tuple[str, float], ...]:
    if not isinstance(amounts, Mapping):
        raise InputTypeError(f"amounts must map tp, fp, fn and tn to sums, not {amounts!r}")
    sums = tuple((cell, as_number(amounts[cell], "an amount")) for cell in CELLS if cell in amounts)
    if len(sums) < len(amounts):
        raise InputError(f"the keys of amounts must be tp, fp, fn or tn, not {list(amounts)}")
    for cell, value in sums:
        if not math.isfinite(value):
            raise InputError(f"the amount of {cell} must be finite, not {value!r}")
    return sums
