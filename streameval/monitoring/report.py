"""Report: the frozen results of a Monitor, and the notes that say how far to trust them.

Every output is rendered from a Report alone.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from importlib import import_module
from typing import Any, Literal, Self

from streameval.errors import Message, in_flags, option, show
from streameval.evaluation.snapshot import Reading, Record, Snapshot, plain
from streameval.evaluation.times import Span, duration_text, moment
from streameval.explain import Costly, Explanation
from streameval.judging import Alarm
from streameval.judging.incidents import Incident
from streameval.judging.label_log import LabelAges
from streameval.judging.levels import Level, Reference
from streameval.metrics.cost import Cost
from streameval.metrics.curve import Curve
from streameval.metrics.point import OperatingPoint
from streameval.monitoring import flat
from streameval.monitoring.settings import AUTO, SILENCE_ADVICE, MonitorSettings
from streameval.nowcast import Nowcast

JSON_FORMAT = 1
UNMATCHED = "Labels that match no prediction on hold, and so count in no figure"  # begins a note
NEEDS_NEW_STATE = "A service or a daily job needs a new state for that."  # ends some advice

_YEAR = timedelta(days=365)
_LABELS_UNTIL = Message("labels_complete_until", flags="--labels-until")
_CONSEQUENCES = {
    ("threshold", "thresholds"): "Earlier rows keep their decisions, so recall, precision and cost "
    "span more than one threshold.",
    ("cost_fp", "cost_fn", "cost_tp", "cost_tn"): "All rows are shown at the new prices.",
    ("silence",): "All rows are counted in the new way, except in earlier trace points.",
    ("segment", "model_version"): "Earlier rows are in no segment of a new dimension.",
}


@dataclass(frozen=True, eq=False)
class Months(Record):
    """The length of periods that follow the calendar."""

    months: int


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    """How the figures were made. A span is a number of rows or a duration."""

    threshold: float = 0.5  # the champion's
    cost: Cost | None = None  # None: every mistake costs 1
    window: int | timedelta | None = None
    half_life: int | timedelta | None = None
    every: int | timedelta | Months | None = None  # in use, also when it was chosen for you
    timezone: str = "UTC"
    silence: str = "unknown"
    maturity: timedelta | None = None
    retention: timedelta | None = None
    top_k: int | None = None
    every_is_automatic: bool = False
    trace_is_automatic: bool = False
    as_of: datetime | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict, hash=False)  # of every model
    at: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: MonitorSettings, every: Span | None, models: tuple[str, ...]) -> Self:
        def length(span: Span | None) -> int | timedelta | None:
            return span and (_duration(span.length) if span.timed else span.length)

        return cls(
            threshold=settings.threshold_of(models[0]) if models else settings.threshold,
            thresholds={model: settings.threshold_of(model) for model in models},
            at=settings.at,
            cost=settings.cost,
            window=length(settings.window),
            half_life=length(settings.half_life),
            every=Months(every.months) if every and every.months else length(every),
            timezone=settings.timezone,
            silence=settings.silence,
            maturity=_duration(settings.maturity),
            retention=_duration(settings.retention),
            top_k=settings.top_k,
            every_is_automatic=settings.every == AUTO,
            trace_is_automatic=settings.trace == AUTO,
            as_of=None if settings.as_of is None else moment(settings.as_of, settings.timezone),
        )

    def to_dict(self) -> dict[str, Any]:
        cost = None if self.cost is None else self.cost.to_dict()
        return {name: plain(value) for name, value in vars(self).items()} | {"cost": cost}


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
        return cls(**vars(snapshot), **more)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """The inverse of `to_dict`, for one model within a period."""
        same = data.get("champion_on_same_rows")
        return cls.extend(
            Snapshot.from_dict(data), champion_on_same_rows=same and Snapshot.from_dict(same)
        )

    def repriced(self, prices: Cost, cheapest: OperatingPoint | None = None) -> Self:
        same = self.champion_on_same_rows and self.champion_on_same_rows.repriced(prices)
        return replace(super().repriced(prices, cheapest), champion_on_same_rows=same)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | _present(self, "models", "champion_on_same_rows", "first_time")

    def __eq__(self, other: object) -> bool:
        """A plain Snapshot of the same rows is equal to it."""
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
    status: Literal["mature", "provisional"] | None = None  # None without a maturity
    precision_at_k: float | None = None  # None without top_k; NaN when undefined
    card_precision_at_k: float | None = None  # None without top_k and entities
    nowcast: Nowcast | None = None  # None unless it is provisional
    partial: bool = False  # the rows begin well after its start, or stop well before its end
    models: Mapping[str, Part] = field(default_factory=dict, hash=False)  # if there are several

    def to_dict(self) -> dict[str, Any]:
        edges = _present(self, "start_time", "end_time", "start_row", "end_row")
        top = _present(self, "precision_at_k", "card_precision_at_k", "nowcast", "models")
        state = {"status": self.status, "partial": self.partial, "rows": self.rows}
        return edges | state | self.snapshot.to_dict() | top

    @staticmethod
    def figures_in(data: dict[str, Any]) -> dict[str, Any]:
        """From what `to_dict` gave, the fields that come from the period's rows."""
        top = {name: data[name] for name in data.keys() & {"precision_at_k", "card_precision_at_k"}}
        return {name: math.nan if it is None else it for name, it in top.items()} | {
            "snapshot": Snapshot.from_dict(data),
            "rows": data["rows"],
            "models": {name: Part.from_dict(it) for name, it in data.get("models", {}).items()},
        }


@dataclass(frozen=True, kw_only=True)
class TracePoint:
    """The running and the windowed figures once `row` predictions had come."""

    row: int
    time: datetime | None
    overall: Reading
    window: Reading | None

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items()}


@dataclass(frozen=True, kw_only=True)
class Difference:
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

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items()}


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
    reused: int = 0  # repeated, but with another score or time than the row that holds its id
    replaced: int = 0  # repeated, and put in the place of that row

    def to_dict(self) -> dict[str, int]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class SettingChange(Record):
    """An option that got another value once `row` predictions had come, the newest at `time`."""

    setting: str
    before: Any  # None where it was not given
    after: Any
    row: int
    time: datetime | None

    @property
    def message(self) -> str:
        def written(value: Any) -> str:
            if isinstance(value, dict):
                value = [f"{name}={it}" for name, it in value.items()]
            if isinstance(value, list):
                return ", ".join(value)
            if value is None or isinstance(value, bool):
                return "given" if value else "not given"
            return str(value).removesuffix(".0")

        name = "threshold" if self.setting == "thresholds" else self.setting
        return option(name) + f" was {written(self.before)} and is now {written(self.after)}"


Status = Literal["ok", "unknown", "warning", "failing"]
STATUSES: tuple[Status, ...] = ("ok", "unknown", "warning", "failing")  # the worst last


@dataclass(frozen=True, eq=False)
class Finding(Record):
    """One thing that is wrong, or in doubt. Its message names the cause and a next step."""

    kind: str
    status: Status
    message: str


@dataclass(frozen=True, eq=False)
class Health(Record):
    """Whether the model is all right: the worst status of the findings, which come worst first.

    `could_miss` is the largest fall in ROC-AUC from the reference that the newest rows do not rule
    out. It is NaN until there is a reference.
    """

    status: Status = "unknown"
    findings: tuple[Finding, ...] = ()
    could_miss: float = math.nan

    def plus(self, findings: Iterable[Finding]) -> "Health":
        every = sorted([*findings, *self.findings], key=lambda it: -STATUSES.index(it.status))
        return Health(every[0].status if every else "ok", tuple(every), self.could_miss)


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """Everything a Monitor knows at one moment. All but `models` is about the champion.

    Times are in the monitor's time zone. What was not asked for is None or empty.
    """

    health: Health = Health()
    now: Level | None = None  # of the newest rows; None with no rows
    reference: Reference | None = None  # None until there are earlier rows
    incidents: tuple[Incident, ...] = ()  # the oldest first
    overall: Snapshot
    curve: Curve = field(compare=False)
    mature: Snapshot | None = None
    window: Snapshot | None = None
    trace: tuple[TracePoint, ...] = ()
    periods: tuple[Period, ...] = ()
    segments: Mapping[str, Part] = field(default_factory=dict)  # these two of the first dimension
    other_segments: Part | None = None
    dimensions: Mapping[str, Segments] = field(default_factory=dict)
    versions: Mapping[str, Part] = field(default_factory=dict)  # the oldest first
    models: Mapping[str, Model] = field(default_factory=dict)  # the champion first
    alarms: tuple[Alarm, ...] = ()
    drift_status: Mapping[str, str] = field(default_factory=dict)  # by kind; empty when off
    label_ages: LabelAges | None = None
    nowcast: Nowcast | None = None  # of the recent span; None without a maturity
    explanation: Explanation | None = None  # None unless `since` was given
    rows: RowCounts = field(default_factory=RowCounts)
    setting_changes: tuple[SettingChange, ...] = ()  # the oldest first
    oldest_time: datetime | None = None  # of the predictions; None without periods of time
    newest_time: datetime | None = None  # of the predictions
    label_clock: datetime | None = None  # labels are taken to be complete until then
    notes: tuple[str, ...] = ()  # sentences on how to read the figures
    settings: ReportSettings = field(default_factory=ReportSettings)

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON data, with None for what is undefined."""
        parts = {name: plain(value) for name, value in vars(self).items() if name != "curve"}
        return {"format": JSON_FORMAT} | parts | {"calibration": plain(self.curve.calibration())}

    def to_frame(self, table: str = "periods") -> Any:
        """Return one part as a pandas table.

        It is "periods", "segments", "versions", "models", "incidents", "alarms" or "trace".
        """
        return flat.frame(self.to_dict(), table, self.settings.timezone)

    def metrics(self) -> dict[str, float]:
        """The figures that are defined, by name, as `mlflow.log_metrics` takes them.

        Those of all rows have plain names, such as "roc_auc", "tp" and "roc_auc_interval_low". The
        others begin with "now.", "reference.", "window.", "mature." or, with several models,
        "models.NAME.", where punctuation in the name becomes "_". "open_incidents" and
        "active_alarms" are counts.
        """
        return flat.metrics(self.to_dict())

    def _repr_html_(self) -> str:
        """For a notebook. `render` builds on this module, so it is looked up only now."""
        return str(import_module("streameval.render.cell").summary_html(self))

    def __repr__(self) -> str:
        return (
            f"Report(health={self.health.status!r}, n={self.overall.n}, "
            f"roc_auc={self.overall.roc_auc:.6g}, "
            f"average_precision={self.overall.average_precision:.6g}, "
            f"periods={len(self.periods)}, segments={len(self.segments)}, "
            f"alarms={len(self.alarms)})"
        )


def worded_in_flags(report: Report, wording: Callable[[str], str] = in_flags) -> Report:
    """The report with the options in its notes and findings as the command line spells them."""
    findings = tuple(replace(it, message=wording(it.message)) for it in report.health.findings)
    health = replace(report.health, findings=findings)
    return replace(report, health=health, notes=tuple(map(wording, report.notes)))


def notes_on(report: Report, unlisted_rows: int) -> Iterator[str]:
    """The sentences that tell a reader how far to trust the figures.

    `unlisted_rows` are in periods that are older than those which the report lists.
    """
    yield from _on_maturity(report, lists_all=not unlisted_rows)
    yield from _on_rows(report, unlisted_rows)
    yield from _on_labels(report)
    yield from _on_changes(report)
    if has_only_positives(report.rows, report.overall):
        yield (
            "Every label is positive, so there is nothing to rank against. " + SILENCE_ADVICE + "."
        )
    for name, it in report.dimensions.items():
        if it.other_segments is not None:
            yield Message(
                f"Only the first {len(it.segments):,} values of {show(name)} have figures of their "
                "own, and the others are counted together; the costliest are ranked among them "
                "all. Raise ", option("max_segments"), " to see more.",
            )  # fmt: skip
    if len(report.versions) > 1 and (report.settings.maturity or report.rows.assumed_negative):
        yield (
            "A newer version's labels are younger, so its figures may mislead. The ranking alarm "
            "compares versions at equal label age, as does an explanation since the deployment."
        )
    for name, model in report.models.items():
        if model.champion_on_same_rows:
            yield (
                f"The model {show(name)} scored {model.snapshot.n:,} of {report.overall.n:,} rows, "
                "and is compared with the champion on those alone."
            )
    gap = next((m.difference for m in report.models.values() if m.difference), None)
    if gap and gap.is_sampled:
        yield (
            "Differences between models are over all scored rows. Their intervals take their "
            f"spread from a sample of {gap.sample_positives:,} positives and "
            f"{gap.sample_negatives:,} negatives."
        )


def has_only_positives(rows: RowCounts, overall: Snapshot) -> bool:
    """Whether a file of chargebacks seems to have been read as if it were every label."""
    return bool(rows.unlabelled and 0 < overall.positives == overall.n)


def _on_maturity(report: Report, lists_all: bool) -> Iterator[str]:
    maturity, retention = report.settings.maturity, report.settings.retention
    if maturity is None:
        if report.rows.assumed_negative:
            yield Message(
                "Rows with no label count as negatives, so recent figures may mislead until their "
                "positives are reported. Set ",
                option("maturity"),
                f" to mark them as provisional. {NEEDS_NEW_STATE}",
            )
        return
    young = sum(period.status == "provisional" for period in report.periods)
    if young and report.label_clock is None:
        yield Message(
            "Every period is provisional, as no label shows how far the label feed has come. "
            "Give label times, or ",
            _LABELS_UNTIL,
            ".",
        )
    elif young:
        which = f"{young:,} of {len(report.periods):,}" if lists_all else "The newest"
        yield (
            f"{which} periods are provisional, and count in the "
            f"overall figures: labels are complete until {report.label_clock:%Y-%m-%d %H:%M %Z}, "
            f"and a period is mature {_text(maturity)} after its end."
        )
    if young and not (report.rows.unlabelled or report.rows.assumed_negative):
        yield "Every row has a label, so a provisional period changes only if one is overruled."
    clock, newest = report.label_clock, report.newest_time
    if clock and newest and clock - newest > maturity + _YEAR:
        yield Message(
            f"Every period is mature, as labels seem complete until {clock:%Y-%m-%d}, long after "
            "the newest prediction. If a label time is wrong, mend it, or set ",
            _LABELS_UNTIL,
            ".",
        )
    if retention is not None and retention < maturity:
        yield (
            f"The retention, {_text(retention)}, is shorter than the maturity, {_text(maturity)}, "
            "so even mature periods lack the labels that took longer than the retention."
        )


def _on_rows(report: Report, unlisted_rows: int) -> Iterator[str]:
    rows = report.rows
    if rows.too_late:
        yield (
            f"Predictions left out as older than the retention when they came: {rows.too_late:,}. "
            "Sort them by time, or lengthen the retention."
        )
    if repeated := rows.repeated - rows.replaced:
        others = f" Of these, {rows.reused:,} have another score or time." if rows.reused else ""
        yield f"Predictions left out as their id had been seen: {repeated:,}.{others}"
    if rows.replaced:
        yield f"Predictions that replaced earlier ones with their ids: {rows.replaced:,}."
    counted = rows.scored + rows.unlabelled - unlisted_rows
    if report.periods and (timeless := counted - sum(p.rows for p in report.periods)):
        yield f"Rows that have no time, and so are in no period: {timeless:,}."
    segments = [*report.segments.values(), *filter(None, [report.other_segments])]
    if segments and (outside := rows.scored - sum(segment.n for segment in segments)):
        yield f"Scored rows that came with no segment column, and so are in none: {outside:,}."


def _on_labels(report: Report) -> Iterator[str]:
    rows, retention = report.rows, report.settings.retention
    if (unmatched := rows.labels_waiting + rows.labels_orphaned) and rows.read:
        cause = "Ids are compared as text, so 007 is not 7."
        if retention is not None:
            cause += f" A prediction is let go once there is one {_text(retention)} newer."
        yield (f"{UNMATCHED}: {unmatched:,} of {rows.labels_read:,}. {cause}")
    if rows.labels_too_late:
        yield (
            "Labels left out as dated more than the retention after their prediction: "
            f"{rows.labels_too_late:,}. Slow labels are often of missed positives; lengthen the "
            "retention to count them."
        )
    if rows.labels_overruled:
        yield (
            f"Labels overruled by another for the same id: {rows.labels_overruled:,}. The latest "
            "label time wins and, at equal times or with none, the positive."
        )


def _on_changes(report: Report) -> Iterator[str]:
    """For each kind of change that bears on how the figures read, the newest."""
    for settings, consequence in _CONSEQUENCES.items():
        if found := [it for it in report.setting_changes if it.setting in settings]:
            last = found[-1]
            when = f"{last.time:%Y-%m-%d %H:%M %Z}" if last.time else f"row {last.row:,}"
            yield Message(
                f"The settings changed after {when}: ",
                *_joined(it.message for it in found if it.row == last.row),
                f". {consequence}",
            )


def _joined(parts: Iterable[str]) -> list[str]:
    return [it for part in parts for it in ("; ", part)][1:]


def _text(duration: timedelta) -> str:
    return duration_text(duration // timedelta(microseconds=1))


def _duration(length: int | None) -> timedelta | None:
    return None if length is None else timedelta(microseconds=length)


def _present(record: object, *names: str) -> dict[str, Any]:
    values = {name: getattr(record, name) for name in names}
    return {
        name: plain(value) for name, value in values.items() if value is not None and value != {}
    }
