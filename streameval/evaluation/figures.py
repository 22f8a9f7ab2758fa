"""The parts that describe a figure, such as ROC-AUC. The figures themselves are in snapshot.py.

Each attribute of QuickFigures and Snapshot is an entry in a table of figures. It is made by
`stored` or by `Derived`, from a function that computes the value and a `Figure` that says how to
show it. Every output goes through that table, so a new entry appears in all of them at once.
"""

import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal, NamedTuple, Self, TypeVar, dataclass_transform, overload

from streameval.metrics.bins import Bins
from streameval.metrics.confusion import Confusion
from streameval.metrics.cost import Cost
from streameval.metrics.curve import Curve

T = TypeVar("T")

Format = Literal[
    "count",  # 1,234: a whole number of rows
    "percent",  # 12.3%
    "area",  # 0.987654: an area under a curve
    "decimal",  # 0.1234
    "significant",  # 0.0001234
    "cost",  # money, or mistakes if no prices were given
    "interval",  # (low, high): a confidence interval
    "bounds",  # (low, high): proved limits, shown only beside an approximate figure
    "confusion",  # a Confusion
    "point",  # an OperatingPoint, or None
    "flag",  # True or False, which has no line in a table of text
]
PAIRS = ("interval", "bounds")
NUMBERS = ("count", "percent", "area", "decimal", "significant", "cost")

# Why a figure is undefined, or a function of the QuickFigures that gives that if it applies.
Reason = str | Callable[[Any], str | None]


@dataclass(frozen=True)
class Column:
    """A figure's column in the tables that have a line for each period, segment or model.

    Where there is no room, those with `gives_way` are left out, the lowest number first. The
    terminal may leave out any of them, and a narrow page only those with 0.
    """

    heading: str
    gives_way: int | None = None
    tables: tuple[str, ...] = ("periods", "segments", "models")


@dataclass(frozen=True)
class Figure:
    """The description of one figure: its words, its format, and where it shows.

    Every figure is in the JSON under its attribute's name, and in the headline table of the
    terminal and the page. A number or a pair is also exported, and a number is a Prometheus gauge.
    In words, {Total cost}, {Cost} and {cost} become "mistakes" if no prices were given.
    """

    label: str
    format: Format
    help: str
    place: int  # tables of text show figures in this order
    undefined: tuple[Reason, ...] = ()  # the first that applies is given
    phrase: str = ""  # its name inside a sentence, if that is not the label
    column: Column | None = None
    is_from_sketch: bool = False  # it is approximate once the sketch has grouped scores
    is_optional: bool = False  # the headline table omits it if it is undefined overall
    metric: str = ""  # its name in Prometheus, if that is not the attribute's
    metric_by_part: bool = False  # Prometheus has it for each model and segment too


class Basis(NamedTuple):
    """What the stored figures are computed from. Only a Snapshot's has `bins` and `curve`."""

    rows: list[int]  # in each cell, in the order tn, fp, fn, tp
    confusion: Confusion
    prices: Cost
    roc_auc: float
    average_precision: float
    is_exact: bool
    ranking: tuple[Bins, Curve] | None = None

    @property
    def bins(self) -> Bins:
        assert self.ranking, "a figure that needs the bins belongs in Snapshot"
        return self.ranking[0]

    @property
    def curve(self) -> Curve:
        assert self.ranking, "a figure that needs the curve belongs in Snapshot"
        return self.ranking[1]


def stored(compute: Callable[[Basis], T], figure: Figure, *, default: Any = MISSING) -> T:
    """Return the dataclass field of a figure that is computed once, and saved."""
    made: T = field(default=default, metadata={"compute": compute, "figure": figure})
    return made


@dataclass(frozen=True)
class Derived:
    """A figure that is computed from the confusion matrix at each read, and so is never saved."""

    compute: Callable[[Confusion], float]
    figure: Figure
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        vars(self)["name"] = name

    @overload
    def __get__(self, figures: None, owner: type) -> Self: ...
    @overload
    def __get__(self, figures: object, owner: type) -> float: ...
    def __get__(self, figures: Any, owner: type) -> Self | float:
        if figures is None:
            return self
        return math.nan if self.name in figures._withheld else self.compute(figures.confusion)


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(stored, field))
def figure_table(cls: type[T]) -> type[T]:
    """Make a frozen dataclass, and list its entries by name in `FIGURES` and `COMPUTATIONS`."""
    table: Any = dataclass(frozen=True, eq=False, repr=False)(cls)
    entries = {entry.name: entry.metadata for entry in fields(table) if entry.metadata}
    table.COMPUTATIONS = {name: entry["compute"] for name, entry in entries.items()}
    table.FIGURES = {name: entry["figure"] for name, entry in entries.items()} | {
        name: entry.figure
        for base in reversed(cls.__mro__)
        for name, entry in vars(base).items()
        if isinstance(entry, Derived)
    }
    return cls
