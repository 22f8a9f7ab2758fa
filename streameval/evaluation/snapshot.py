"""The table of figures: QuickFigures and Snapshot, the frozen figures of a stream at one moment.

Each entry gives the attribute, the JSON key, the lines in the terminal and the page, the exported
column and the Prometheus gauge. To add a figure, add an entry at the end of Snapshot, or after
KW_ONLY in QuickFigures if it is cheap enough for every point of a trace:

    highest_score: float = stored(
        lambda basis: float(basis.bins.high[0]) if len(basis.bins.high) else math.nan,
        Figure("Highest score", "decimal", "The highest score of any row.", place=95),
        default=math.nan,
    )

The default keeps the constructor as it was. What was saved without the figure reads as undefined.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, field, replace
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self

from streameval.errors import InputError
from streameval.evaluation.figures import (
    PAIRS,
    Basis,
    Column,
    Derived,
    Figure,
    figure_table,
    stored,
)
from streameval.metrics import calibration
from streameval.metrics.confusion import Confusion
from streameval.metrics.cost import Cost
from streameval.metrics.curve import Curve, bins_of
from streameval.metrics.numeric import finite_or_none
from streameval.metrics.point import OperatingPoint, restore_point
from streameval.metrics.rules import point_at

# Saved states hold these very words, and from_dict knows them again.
NOT_RECORDED = "it was not recorded by the release that saved it"
OUTCOMES_HIDDEN = "blocked rows have no labels, so their outcomes are not known"

# The figures that say how well the flags were placed, which the passed rows alone cannot show.
OF_THE_FLAGS = ("precision", "recall", "f1", "amount_recall", "savings", "recall_at_1pct_fpr")
# Those that an export and the service also give for the passed rows alone.
OF_THE_PASSED = ("roc_auc", "average_precision", "total_cost", "loss_bps")
_FEW_HIDDEN = 0.01  # hidden rows up to this share of the positives can hardly move a figure

_ESSENTIAL = ("n", "positives", "is_exact", "confusion", "amounts")  # keys that cannot be undefined
_OF_BLOCKED = ("blocked", "passed", "is_estimate")
_PRICED = ("total_cost", "mean_cost", "savings")
_NOTHING: Mapping[str, Any] = {}
_BUT_MODELS = ("periods", "segments")  # all models have the same rows and positives


def _lacking(kind: str, weight: float, rows: int) -> str | None:
    """Return why a `kind` of row has no weight, or None if it has some."""
    if weight:
        return None
    return f"the {kind} have faded to nothing" if rows else f"there are no {kind}"


def _no_rows(figures: "QuickFigures") -> str | None:
    return _lacking("rows", figures.confusion.total, figures.n)


def _no_positives(figures: "QuickFigures") -> str | None:
    return _lacking("positives", figures.confusion.tp + figures.confusion.fn, figures.positives)


def _no_negatives(figures: "QuickFigures") -> str | None:
    weight = figures.confusion.fp + figures.confusion.tn
    return _lacking("negatives", weight, figures.n - figures.positives)


def _no_amounts(figures: "QuickFigures") -> str | None:
    return "not every row has an amount" if figures.confusion.amounts is None else None


def _lone_row(figures: "QuickFigures") -> str | None:
    fewest = min(figures.positives, figures.n - figures.positives)
    return "it needs two rows of each class" if fewest < 2 else None


_ONE_CLASS = (_no_positives, _no_negatives)


@figure_table
class QuickFigures:
    """The figures that are cheap to read at any row. `n` and `positives` count rows.

    `blocked` counts the rows that a block, or the hold-out, keeps out of the measured figures.
    Unless they are very few, `passed` then has the figures of the other rows, and these figures are
    undefined. If `is_estimate`, the held-out rows stand for the blocked ones instead, and
    `intervals` has the 95% interval of some figures, by name, for what that leaves unknown.
    """

    FIGURES: ClassVar[dict[str, Figure]]
    COMPUTATIONS: ClassVar[dict[str, Callable[[Basis], Any]]]

    # fmt: off
    n: int = stored(
        lambda basis: sum(basis.rows),
        Figure("Rows", "count", "Rows scored.",
               place=10, column=Column("Rows", tables=_BUT_MODELS), metric="scored_rows"),
    )
    positives: int = stored(
        lambda basis: sum(basis.rows[2:]),
        Figure("Positives", "count", "Positive rows scored.",
               place=20, column=Column("Positives", tables=_BUT_MODELS)),
    )
    roc_auc: float = stored(
        lambda basis: basis.roc_auc,
        Figure("ROC-AUC", "area", "Area under the ROC curve.",
               place=40, undefined=_ONE_CLASS, column=Column("ROC-AUC"),
               is_from_sketch=True, metric_by_part=True),
    )
    average_precision: float = stored(
        lambda basis: basis.average_precision,
        Figure("Average precision (AP)", "area", "Step-wise area under the precision-recall curve.",
               place=70, undefined=(_no_positives,), phrase="AP", column=Column("AP"),
               is_from_sketch=True, metric_by_part=True),
    )
    is_exact: bool = stored(
        lambda basis: basis.is_exact,
        Figure("Exact", "flag", "Whether the sketch holds every distinct score.", place=0),
    )
    confusion: Confusion = stored(
        lambda basis: basis.confusion,
        Figure("Confusion matrix", "confusion", "Weight of each outcome.", place=100),
    )
    total_cost: float = stored(
        lambda basis: basis.prices.total(basis.confusion),
        Figure("{Total cost}", "cost",
               "Cost of the decisions, or the number of mistakes if no prices were given.",
               place=150, phrase="{cost}", column=Column("{Cost}"), metric="cost"),
    )
    mean_cost: float = stored(
        lambda basis: basis.prices.mean(basis.confusion),
        Figure("{Cost} per row", "significant", "Cost for each row.",
               place=160, phrase="{cost} per row", metric_by_part=True),
    )
    savings: float = stored(
        lambda basis: basis.prices.savings(basis.confusion),
        Figure("Savings", "percent",
               "Share saved of the cost of flagging all or none, whichever is less.",
               place=170, phrase="savings",
               undefined=("flagging nothing, or flagging everything, costs nothing or less",)),
    )
    precision = Derived(
        lambda confusion: confusion.precision,
        Figure("Precision", "percent", "Share of the flagged rows that are positive.",
               place=110, undefined=("no row is flagged",), phrase="precision",
               column=Column("Precision", gives_way=1)),
    )
    recall = Derived(
        lambda confusion: confusion.recall,
        Figure("Recall", "percent", "Share of the positives that were flagged.",
               place=120, undefined=(_no_positives,), phrase="recall",
               column=Column("Recall", gives_way=2), metric_by_part=True),
    )
    f1 = Derived(
        lambda confusion: confusion.f1,
        Figure("F1", "decimal", "Harmonic mean of precision and recall.",
               place=130, undefined=(_no_positives,)),
    )
    prevalence = Derived(
        lambda confusion: confusion.prevalence,
        Figure("Prevalence", "percent", "Share of the rows that are positive.",
               place=30, phrase="prevalence"),
    )
    amount_recall = Derived(
        lambda confusion: confusion.amount_recall,
        Figure("Positives' money caught", "percent",
               "Share of the positives' money that was flagged.",
               place=140, phrase="money caught", is_optional=True,
               undefined=(_no_amounts, _no_positives,
                          "the positives' amounts do not add up to more than 0")),
    )
    loss_bps = Derived(
        lambda confusion: confusion.loss_bps,
        Figure("Losses in basis points", "significant",
               "The missed positives' money, in basis points of all the money.",
               place=175, phrase="losses in basis points", is_optional=True,
               undefined=(_no_amounts, "the amounts do not add up to more than 0")),
    )
    _: KW_ONLY
    blocked: int = 0
    passed: Any = None  # of this same class
    is_estimate: bool = False
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    _withheld: Mapping[str, str] = field(default_factory=dict)  # why some figures are not given
    # fmt: on

    @classmethod
    def from_basis(cls, basis: Basis) -> Self:
        """Return the figures that the entries of the table compute from this basis."""
        made = object.__new__(cls)  # a frozen __init__ is slow, and this runs at each trace point
        values = vars(made)
        values["intervals"] = values["_withheld"] = _NOTHING
        for name, compute in cls.COMPUTATIONS.items():
            values[name] = compute(basis)
        return made

    def repriced(self, prices: Cost) -> Self:
        """Return the figures of the same rows at other prices."""
        basis = Basis([], self.confusion, prices, self.roc_auc, self.average_precision, False)
        changes: dict[str, Any] = {name: self.COMPUTATIONS[name](basis) for name in _PRICED}
        changes["passed"] = self.passed and self.passed.repriced(prices)
        return replace(self, **changes).withholding(filter(self.is_withheld, _PRICED))

    def withholding(self, names: Iterable[str]) -> Self:
        """Return the figures with some undefined, as they would need the hidden outcomes."""
        reasons = {name: OUTCOMES_HIDDEN for name in names if name in self.FIGURES}
        blanks = {
            name: _restored(self.FIGURES[name], None, {})
            for name in reasons.keys() & self.COMPUTATIONS
        }
        return replace(self, **blanks, _withheld={**reasons, **self._withheld}) if reasons else self

    def is_withheld(self, name: str) -> bool:
        """Return whether a figure is undefined because it would need the hidden outcomes."""
        return self._withheld.get(name) == OUTCOMES_HIDDEN

    def beside_blocked(self, rows: int, weight: float) -> Self:
        """Return these figures as those of a stream that also has some blocked rows."""
        if not hides_outcomes(weight, self.confusion.tp + self.confusion.fn):
            return replace(self, blocked=rows) if rows else self
        whole = replace(self, blocked=rows, passed=self.without_flags())
        return whole.withholding(self.FIGURES.keys() - _ESSENTIAL)

    def without_flags(self) -> Self:
        """Return the figures less those that judge the flags, whose outcomes are hidden."""
        return self.withholding(OF_THE_FLAGS)

    @property
    def measured(self) -> Self:
        """These figures or, if blocked rows hide their outcomes, those of the other rows."""
        measured: Self = self.passed or self
        return measured

    @property
    def is_unknown(self) -> bool:
        """Whether blocked rows hide their outcomes, and no hold-out stands for them."""
        return self.passed is not None and not self.is_estimate

    @property
    def undefined(self) -> dict[str, str]:
        """The reason for each figure that is NaN."""
        return {name: self._reason(name) for name in self.FIGURES if _is_nan(getattr(self, name))}

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain data for JSON, with None for those that are undefined."""
        figures = {name: plain(getattr(self, name)) for name in self.FIGURES}
        figures |= {"amounts": plain(self.confusion.amounts), "undefined": self.undefined}
        if reviewed := self.confusion.reviewed:
            figures["reviewed"] = {"confusion": plain(reviewed), "amounts": plain(reviewed.amounts)}
        if self.blocked:
            figures |= {name: plain(getattr(self, name)) for name in _OF_BLOCKED}
            figures |= {f"{name}_interval": plain(ends) for name, ends in self.intervals.items()}
        return figures

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Return the figures that `to_dict` gave. One that `data` lacks is undefined."""
        if lacking := [key for key in _ESSENTIAL if key not in data]:
            raise InputError(f"these are not the figures of to_dict: {lacking[0]!r} is missing")
        reasons, names = data.get("undefined", {}), cls.COMPUTATIONS
        values = {name: _restored(cls.FIGURES[name], data.get(name), data) for name in names}
        withheld = {name: NOT_RECORDED for name in names if name not in data}
        withheld |= {
            name: why for name, why in reasons.items() if why in (NOT_RECORDED, OUTCOMES_HIDDEN)
        }
        if data.get("blocked"):
            values |= {name: data[name] for name in _OF_BLOCKED}
            values["passed"] = data["passed"] and cls.from_dict(data["passed"])
            values["intervals"] = {
                key.removesuffix("_interval"): tuple(ends)
                for key, ends in data.items()
                if key.endswith("_interval") and key not in names
            }
        return cls(**values, _withheld=withheld)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, QuickFigures) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.n, self.confusion))

    def __repr__(self) -> str:
        sign = "=" if self.is_exact else "~"
        return (
            f"<{type(self).__name__} of {self.n:,} rows, {self.positives:,} positive: "
            f"roc_auc{sign}{self.roc_auc:.6f}, "
            f"average_precision{sign}{self.average_precision:.6f}, "
            f"precision={self.precision:.4f}, recall={self.recall:.4f}, "
            f"total_cost={self.total_cost:,.2f}>"
        )

    def _reason(self, name: str) -> str:
        if name in self._withheld:
            return self._withheld[name]
        for reason in (_no_rows, *self.FIGURES[name].undefined):
            if words := reason(self) if callable(reason) else reason:
                return words
        return "the weights are too uneven or too extreme"


@figure_table
class Snapshot(QuickFigures):
    """Every headline figure at one moment. It never changes, and holds no rows.

    The bounds are proved limits on what a coarsened sketch hides, and `roc_auc_interval` is the
    95% confidence interval for sampling error. `cheapest` is None when there are no rows. `at` has
    the point that each of a monitor's rules picks for these rows.
    """

    # fmt: off
    roc_auc_bounds: tuple[float, float] = stored(
        lambda basis: basis.bins.roc_auc_bounds,
        Figure("ROC-AUC", "bounds", "Proved limits on the exact ROC-AUC.",
               place=60, undefined=_ONE_CLASS),
    )
    average_precision_bounds: tuple[float, float] = stored(
        lambda basis: basis.bins.average_precision_bounds,
        Figure("AP", "bounds", "Proved limits on the exact average precision.",
               place=80, undefined=(_no_positives,)),
    )
    roc_auc_interval: tuple[float, float] = stored(
        lambda basis: basis.curve.roc_auc_interval(),
        Figure("ROC-AUC 95% interval", "interval", "Confidence interval for sampling error.",
               place=50, undefined=(*_ONE_CLASS, _lone_row), phrase="the interval",
               column=Column("95% interval", gives_way=3)),
    )
    cheapest: OperatingPoint | None = stored(
        lambda basis: basis.curve.cheapest() if len(basis.bins.low) else None,
        Figure("Cheapest threshold", "point", "The threshold of least cost, in hindsight.",
               place=180, phrase="the cheapest threshold",
               undefined=("the prices changed after the scores were let go",)),
    )
    recall_at_1pct_fpr: float = stored(
        lambda basis: (
            math.nan if math.isnan(basis.roc_auc) else basis.curve.at_fpr(0.01).confusion.recall
        ),
        Figure("Recall at 1% FPR", "percent",
               "Best recall with at most 1% of the negatives flagged.",
               place=90, undefined=_ONE_CLASS, phrase="recall at 1% FPR", is_from_sketch=True,
               column=Column("Recall at 1% FPR", gives_way=0, tables=("periods",))),
    )
    mean_score: float = stored(
        lambda basis: calibration.mean_score(basis.bins),
        Figure("Mean score", "significant", "Mean score, to hold against the prevalence.",
               place=142, phrase="the mean score", is_from_sketch=True),
        default=math.nan,
    )
    brier: float = stored(
        lambda basis: calibration.brier(basis.bins),
        Figure("Brier score", "significant", "Mean squared gap between score and label.",
               place=144, phrase="the Brier score", is_from_sketch=True, is_optional=True,
               undefined=("the scores are not all from 0 to 1, so they are not probabilities",)),
        default=math.nan,
    )
    gini: float = stored(
        lambda basis: 2 * basis.roc_auc - 1,
        Figure("Gini", "decimal", "Twice ROC-AUC, less 1.",
               place=92, undefined=_ONE_CLASS, is_from_sketch=True),
        default=math.nan,
    )
    ks: float = stored(
        lambda basis: basis.bins.ks,
        Figure("KS", "decimal", "Largest gap between the two classes' distributions of scores.",
               place=94, undefined=_ONE_CLASS, is_from_sketch=True),
        default=math.nan,
    )
    _: KW_ONLY
    at: Mapping[str, OperatingPoint] = field(default_factory=dict)
    # fmt: on

    @staticmethod
    def of(
        rows: list[int], confusion: Confusion, prices: Cost, curve: Curve, rules: Iterable[str] = ()
    ) -> "Snapshot":
        """Return the figures of a curve's rows. `rows` counts each cell: tn, fp, fn and tp."""
        bins = bins_of(curve)
        areas = bins.roc_auc, bins.average_precision, bins.is_exact
        made = Snapshot.from_basis(Basis(rows, confusion, prices, *areas, (bins, curve)))
        vars(made)["at"] = {rule: point_at(curve, rule) for rule in rules}
        return made

    def repriced(self, prices: Cost, cheapest: OperatingPoint | None = None) -> Self:
        """Return the figures of the same rows at other prices.

        The `cheapest` point moves with the prices, so it is unknown unless it is given.
        """
        points = {}
        for rule, point in self.at.items():
            if rule != "cheapest":
                points[rule] = replace(point, total_cost=prices.total(point.confusion))
            elif cheapest:
                points[rule] = cheapest
        priced = super().repriced(prices)
        if self.passed:
            return replace(priced, passed=self.passed.repriced(prices, cheapest))
        if self.is_withheld("recall"):
            return replace(priced, cheapest=cheapest).without_flags()
        return replace(priced, cheapest=cheapest, at=points)

    def withholding(self, names: Iterable[str]) -> Self:
        figures = super().withholding(names)
        return figures if figures is self else replace(figures, at={})

    def without_flags(self) -> Self:
        """Return the figures less those that judge the flags, whose outcomes are hidden.

        The cheapest threshold stays if it flags more rows, as their outcomes are known.
        """
        figures, cheapest = super().without_flags(), self.cheapest
        flags_more = cheapest and cheapest.confusion.flag_rate > self.confusion.flag_rate
        return figures if flags_more else figures.withholding(["cheapest"])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"at": plain(self.at)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        made = super().from_dict(data)
        points = data.get("at", {})
        vars(made)["at"] = {rule: restore_point(point) for rule, point in points.items()}
        return made


def hides_outcomes(hidden: float, positives: float) -> bool:
    """Return whether hidden rows of this weight could matter, beside the known positives."""
    return hidden > _FEW_HIDDEN * positives


class Record:
    """A result whose JSON is its fields, and which equals another if their JSON does."""

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(repr(self))


def plain(value: Any) -> Any:
    """Return a value as JSON holds it: lists for tuples, and None for NaN and infinity."""
    if isinstance(value, float):
        return finite_or_none(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return value.to_dict() if hasattr(value, "to_dict") else value


def _restored(figure: Figure, value: Any, data: dict[str, Any]) -> Any:
    """Return a figure from its `value` in JSON, which is None if it is undefined or absent."""
    if figure.format == "confusion":
        reviewed = data.get("reviewed")
        reviewed = reviewed and Confusion(**reviewed["confusion"], amounts=reviewed["amounts"])
        return Confusion(**value, amounts=data["amounts"], reviewed=reviewed)
    if figure.format == "point":
        return value and restore_point(value)
    if figure.format in PAIRS:
        return tuple(math.nan if end is None else end for end in value or (None, None))
    return math.nan if value is None else value


def _is_nan(value: Any) -> bool:
    first = value[0] if isinstance(value, tuple) else value
    return first is None or (isinstance(first, float) and math.isnan(first))
