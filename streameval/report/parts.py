"""The figures of one part of a report: a model, a period, a segment or a trace point."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, tzinfo
from typing import Any, Literal, Self

from streameval.evaluation.snapshot import QuickFigures, Record, Snapshot, plain
from streameval.explain import Costly
from streameval.metrics.cost import Cost
from streameval.metrics.curve import Curve
from streameval.metrics.point import OperatingPoint
from streameval.nowcast import Nowcast


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Part(Snapshot):
    """The Snapshot of a segment or a version, or of one model within a period or a segment.

    With several models, a segment has `models`, the champion first. A challenger that lacks some
    rows has `champion_on_same_rows`, to be held against. A version has its `first_time`.
    """

    models: "Mapping[str, Part]" = field(default_factory=dict)
    champion_on_same_rows: Snapshot | None = None
    first_time: datetime | None = None

    @classmethod
    def extend(cls, snapshot: Snapshot, **more: Any) -> Self:
        """Return a Part with the figures of a snapshot, and `more` fields."""
        return cls(**vars(snapshot), **more)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Return one model within a period, from what `to_dict` gave."""
        same = data.get("champion_on_same_rows")
        return cls.extend(
            Snapshot.from_dict(data), champion_on_same_rows=same and Snapshot.from_dict(same)
        )

    def with_figures(self, change: Callable[[Any], Any]) -> Self:
        """Return the part with what `change` gives for its own snapshot, and for each model's."""
        figures = change(self)
        return replace(
            self,
            **{field.name: getattr(figures, field.name) for field in fields(Snapshot)},
            models={name: part.with_figures(change) for name, part in self.models.items()},
            champion_on_same_rows=self.champion_on_same_rows and change(self.champion_on_same_rows),
        )

    def repriced(self, prices: Cost, cheapest: OperatingPoint | None = None) -> Self:
        same = self.champion_on_same_rows and self.champion_on_same_rows.repriced(prices)
        return replace(super().repriced(prices, cheapest), champion_on_same_rows=same)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | _present(self, "models", "champion_on_same_rows", "first_time")

    def __eq__(self, other: object) -> bool:
        """Return whether the figures are equal. A plain Snapshot of the same rows is equal too."""
        ours = self.to_dict() if isinstance(other, Part) else Snapshot.to_dict(self)
        return isinstance(other, Snapshot) and ours == other.to_dict()

    __hash__ = Snapshot.__hash__


@dataclass(frozen=True, kw_only=True, eq=False)
class Segments(Record):
    """One dimension: the values that have figures of their own, and all the others together.

    `costliest` ranks every value, by the mistakes that are kept. Those are all of them, unless
    `costliest_lacks` says which rows are left out.
    """

    segments: Mapping[str, Part]
    other_segments: Part | None
    costliest: tuple[Costly, ...]
    costliest_lacks: str | None


@dataclass(frozen=True, kw_only=True)
class Period:
    """The figures of one period, [start, end), which has either times or row numbers.

    `precision_at_k` is the positives among its k highest scores, divided by k.
    `card_precision_at_k` ranks cards by their highest score instead, without those caught in
    earlier periods. Both rank scored rows only and ignore weights, and a tie at the cut counts by
    its expected share.

    It is `partial` if the rows leave over a twentieth of it uncovered at either end. Its totals are
    then too small to compare with other periods'.
    """

    snapshot: Snapshot
    rows: int  # predictions in the period, scored or not
    start_time: datetime | None = None
    end_time: datetime | None = None
    start_row: int | None = None
    end_row: int | None = None
    first_time: datetime | None = None  # with row numbers, those of its oldest and newest rows
    last_time: datetime | None = None
    status: Literal["mature", "provisional"] | None = None  # None without a maturity
    precision_at_k: float | None = None  # None without top_k; NaN when undefined
    card_precision_at_k: float | None = None  # None without top_k and entities
    nowcast: Nowcast | None = None  # None unless it is provisional
    psi: float = field(default=math.nan, compare=False)  # of its scores, against the reference's
    partial: bool = False  # the rows begin well after its start, or stop well before its end
    models: Mapping[str, Part] = field(default_factory=dict, hash=False)  # if there are several

    def with_figures(self, change: Callable[[Any], Any]) -> Self:
        models = {name: part.with_figures(change) for name, part in self.models.items()}
        return replace(self, snapshot=change(self.snapshot), models=models)

    def to_dict(self) -> dict[str, Any]:
        edges = _present(self, "start_time", "end_time", "start_row", "end_row")
        edges |= _present(self, "first_time", "last_time")
        top = _present(self, "precision_at_k", "card_precision_at_k", "nowcast", "models")
        state = {"status": self.status, "partial": self.partial, "rows": self.rows}
        state["psi"] = plain(self.psi)
        return edges | state | self.snapshot.to_dict() | top

    @staticmethod
    def figures_in(data: dict[str, Any], zone: tzinfo) -> dict[str, Any]:
        """Return the fields that come from the period's rows, from what `to_dict` gave."""
        top = {name: data[name] for name in data.keys() & {"precision_at_k", "card_precision_at_k"}}
        return {name: math.nan if value is None else value for name, value in top.items()} | {
            "snapshot": Snapshot.from_dict(data),
            "rows": data["rows"],
            **{
                name: datetime.fromisoformat(data[name]).astimezone(zone)
                for name in data.keys() & {"first_time", "last_time"}
            },
            "models": {name: Part.from_dict(part) for name, part in data.get("models", {}).items()},
        }


@dataclass(frozen=True, kw_only=True)
class TracePoint(Record):
    """The running and the windowed figures once `row` predictions had come."""

    row: int
    time: datetime | None
    overall: QuickFigures
    window: QuickFigures | None

    def with_figures(self, change: Callable[[Any], Any]) -> Self:
        return replace(
            self, overall=change(self.overall), window=self.window and change(self.window)
        )


@dataclass(frozen=True, kw_only=True)
class Difference(Record):
    """A challenger's figures less the champion's, each at its own threshold, on the rows of both.

    The interval and the p-value are for ROC-AUC. They take their spread from a paired DeLong
    test on a class-stratified sample, whose size is given here.
    """

    roc_auc: float
    average_precision: float
    total_cost: float
    roc_auc_interval: tuple[float, float]
    p_value: float
    sample_positives: int
    sample_negatives: int
    is_sampled: bool  # False when the sample holds every scored row
    total_cost_interval: tuple[float, float] | None = None  # only with a hold-out


@dataclass(frozen=True, kw_only=True)
class EqualAlerts(OperatingPoint):
    """A challenger when it flags as many rows as the champion did, or fewer if scores tie.

    `champion` is the champion's own top rows, as many again, so that only the scores are compared
    and no rule behind a logged decision. The rows are those that both scored: if `mature_only`,
    the mature ones. The interval is the 95% one for `cost_difference`.
    """

    champion: OperatingPoint
    cost_difference: float
    cost_difference_interval: tuple[float, float]
    mature_only: bool

    def to_dict(self) -> dict[str, Any]:
        more = ("champion", "cost_difference", "cost_difference_interval", "mature_only")
        return super().to_dict() | _present(self, *more)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EqualAlerts) and self.to_dict() == other.to_dict()

    __hash__ = OperatingPoint.__hash__


@dataclass(frozen=True, kw_only=True)
class Model:
    """One score column, on the rows that it scored. Only a challenger has the last three.

    `champion_on_same_rows` is given if the challenger lacks some rows.
    """

    snapshot: Snapshot
    curve: Curve = field(repr=False, compare=False)
    difference: Difference | None = None
    at_equal_alerts: EqualAlerts | None = None
    champion_on_same_rows: Snapshot | None = None

    def to_dict(self) -> dict[str, Any]:
        more = {name: plain(getattr(self, name)) for name in ("difference", "at_equal_alerts")}
        return self.snapshot.to_dict() | more | _present(self, "champion_on_same_rows")


def _present(record: object, *names: str) -> dict[str, Any]:
    """Return those of the named fields that have a value, as JSON data."""
    values = {name: getattr(record, name) for name in names}
    return {
        name: plain(value) for name, value in values.items() if value is not None and value != {}
    }
