"""The frozen results of a Monitor. Every output is rendered from a Report alone."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from streameval.evaluation.snapshot import Reading, Snapshot, plain
from streameval.metrics.cost import Cost
from streameval.metrics.curve import Curve
from streameval.monitoring.drift import Alarm

JSON_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """How the figures were made. A span is a number of rows or a duration."""

    threshold: float = 0.5
    cost: Cost | None = None  # None: every mistake costs 1
    window: int | timedelta | None = None
    half_life: int | timedelta | None = None
    every: int | timedelta | None = None  # the length in use, also when it was chosen for you
    timezone: str = "UTC"
    silence: str = "unknown"
    maturity: timedelta | None = None
    retention: timedelta | None = None
    top_k: int | None = None
    every_is_automatic: bool = False
    trace_is_automatic: bool = False
    as_of: datetime | None = None

    def to_dict(self) -> dict[str, Any]:
        cost = None if self.cost is None else self.cost.to_dict()
        return {name: _json(value) for name, value in vars(self).items()} | {"cost": cost}


@dataclass(frozen=True, kw_only=True)
class Period:
    """The figures of one period, [start, end), which has either times or row numbers."""

    snapshot: Snapshot
    rows: int  # predictions in the period, scored or not
    start_time: datetime | None = None
    end_time: datetime | None = None
    start_row: int | None = None
    end_row: int | None = None
    status: Literal["mature", "provisional"] | None = None  # None without a maturity
    precision_at_k: float | None = None  # None without top_k; NaN when undefined
    card_precision_at_k: float | None = None  # None without top_k and entities

    def to_dict(self) -> dict[str, Any]:
        edges = _present(self, "start_time", "end_time", "start_row", "end_row")
        top = _present(self, "precision_at_k", "card_precision_at_k")
        return edges | {"status": self.status, "rows": self.rows} | self.snapshot.to_dict() | top


@dataclass(frozen=True, kw_only=True)
class TracePoint:
    """The running and the windowed figures once `row` predictions had come."""

    row: int
    time: datetime | None
    overall: Reading
    window: Reading | None

    def to_dict(self) -> dict[str, Any]:
        return {name: _json(value) for name, value in vars(self).items()}


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A challenger's figures less the champion's, over all scored rows.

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

    def to_dict(self) -> dict[str, Any]:
        return {name: _json(value) for name, value in vars(self).items()}


@dataclass(frozen=True, kw_only=True)
class Model:
    """One score column. The champion has no difference."""

    snapshot: Snapshot
    curve: Curve = field(repr=False, compare=False)
    difference: Difference | None = None

    def to_dict(self) -> dict[str, Any]:
        return self.snapshot.to_dict() | {"difference": _json(self.difference)}


@dataclass(frozen=True, kw_only=True)
class LabelAges:
    """How fast fraud becomes known: `shares[i]` of the positives were known by `ages[i]`."""

    ages: tuple[timedelta, ...]
    shares: tuple[float, ...]
    positives: int
    mature_only: bool  # False: young positives are counted too, so the shares are too high

    def to_dict(self) -> dict[str, Any]:
        points = zip(self.ages, self.shares, strict=True)
        known = [{"age_seconds": age.total_seconds(), "share": share} for age, share in points]
        return {"positives": self.positives, "mature_only": self.mature_only, "known": known}


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    """What became of each row. `read` and `labels_read` are each the sum of the group below."""

    read: int = 0
    scored: int = 0
    unlabelled: int = 0  # no label yet, so not scored
    zero_weight: int = 0
    repeated: int = 0  # its id had been seen
    too_late: int = 0  # older than the retention when it came
    after_as_of: int = 0
    invalid: int = 0

    labels_read: int = 0  # rows given apart from their predictions
    labels_matched: int = 0  # the label that stands for a prediction
    labels_repeated: int = 0  # agrees with the one that stands
    labels_overruled: int = 0  # conflicts with the one that stands
    labels_waiting: int = 0  # no prediction yet
    labels_orphaned: int = 0  # no prediction was on hold within the retention
    labels_too_late: int = 0  # dated more than the retention after its prediction
    labels_empty: int = 0
    labels_after_as_of: int = 0
    labels_invalid: int = 0

    # These overlap with the groups above.
    late: int = 0  # older than the window when it came, so left out of the window only
    assumed_negative: int = 0  # scored as negative because no label came
    pending: int = 0  # held by id, with no label yet

    def to_dict(self) -> dict[str, int]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """Everything a Monitor knows at one moment. All but `models` is about the champion.

    Times are in the monitor's time zone. What was not asked for is None or empty.
    """

    overall: Snapshot
    curve: Curve = field(compare=False)
    mature: Snapshot | None = None
    window: Snapshot | None = None
    trace: tuple[TracePoint, ...] = ()
    periods: tuple[Period, ...] = ()
    segments: Mapping[str, Snapshot] = field(default_factory=dict)
    other_segments: Snapshot | None = None
    models: Mapping[str, Model] = field(default_factory=dict)  # the champion first
    alarms: tuple[Alarm, ...] = ()
    drift_status: Mapping[str, str] = field(default_factory=dict)  # by kind; empty when off
    label_ages: LabelAges | None = None
    rows: RowCounts = field(default_factory=RowCounts)
    newest_time: datetime | None = None  # of the predictions
    label_clock: datetime | None = None  # labels are taken to be complete until then
    notes: tuple[str, ...] = ()  # sentences on how to read the figures
    settings: ReportSettings = field(default_factory=ReportSettings)

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON data, with None for what is undefined."""
        parts = {name: _json(value) for name, value in vars(self).items() if name != "curve"}
        return {"format": JSON_FORMAT} | parts | {"calibration": _json(self.curve.calibration())}

    def __repr__(self) -> str:
        return (
            f"Report(n={self.overall.n}, roc_auc={self.overall.roc_auc:.6g}, "
            f"average_precision={self.overall.average_precision:.6g}, "
            f"periods={len(self.periods)}, segments={len(self.segments)}, "
            f"alarms={len(self.alarms)})"
        )


def _present(record: object, *names: str) -> dict[str, Any]:
    values = {name: getattr(record, name) for name in names}
    return {name: _json(value) for name, value in values.items() if value is not None}


def _json(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {name: _json(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return [_json(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return {"seconds": value.total_seconds()}
    return plain(value)
