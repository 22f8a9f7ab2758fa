"""Results: all the figures of a report, with its settings and what became of each row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, Self

from streameval.evaluation.snapshot import Record, Snapshot
from streameval.explain import Explanation
from streameval.judging import Alarm
from streameval.judging.incidents import Incident
from streameval.judging.label_log import LabelAges
from streameval.judging.levels import Level, Reference
from streameval.metrics.cost import Cost
from streameval.metrics.curve import Curve, bins_of
from streameval.nowcast import Nowcast
from streameval.report.hidden import Hidden
from streameval.report.parts import Model, Part, Period, Segments, TracePoint
from streameval.report.review import Gain, Tuning, Vintage, gains_of
from streameval.report.sentences import note
from streameval.report.stability import Stability


@dataclass(frozen=True, eq=False)
class Months(Record):
    """The length of periods that follow the calendar."""

    months: int


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Record):
    """How the figures were made. A span is a number of rows or a duration."""

    threshold: float = 0.5  # the champion's
    cost: Cost | None = None  # None: every mistake costs 1
    window: int | timedelta | None = None
    half_life: int | timedelta | None = None
    every: int | timedelta | Months | None = None  # in use, also when it was chosen for you
    timezone: str = "UTC"
    silence: str = "unknown"
    on_flag: str | None = None
    has_decisions: bool = False  # whether rows came with the champion's decisions
    maturity: timedelta | None = None
    retention: timedelta | None = None
    top_k: int | None = None
    every_is_automatic: bool = False
    trace_is_automatic: bool = False
    as_of: datetime | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict, hash=False)  # of every model
    at: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class RowCounts(Record):
    """What became of each row. `read` and `labels_read` are each the sum of the group below."""

    read: int = 0
    scored: int = 0
    unlabelled: int = 0  # no label yet, so not scored
    hidden: int = 0  # blocked, so with no outcome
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

    @property
    def labels_unmatched(self) -> int:
        """The labels that have found no prediction, whether or not they still wait for one."""
        return self.labels_waiting + self.labels_orphaned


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
        name = "threshold" if self.setting == "thresholds" else self.setting
        return note("setting", name=name, before=self.before, after=self.after)


@dataclass(frozen=True, kw_only=True, repr=False)
class Results:
    """The figures of a Monitor at one moment. All but `models` is about the champion.

    Times are in the monitor's time zone. What was not asked for is None or empty.
    """

    now: Level | None = None  # of the newest rows; None with no rows
    reference: Reference | None = None  # None until there are earlier rows
    incidents: tuple[Incident, ...] = ()  # the oldest first
    overall: Snapshot
    curve: Curve = field(compare=False)
    hidden: Hidden | None = None  # None unless some blocked row has no outcome
    mature: Snapshot | None = None
    mature_curve: Curve | None = field(default=None, compare=False)  # if they have a positive
    window: Snapshot | None = None
    trace: tuple[TracePoint, ...] = ()
    periods: tuple[Period, ...] = ()
    stability: Stability | None = field(default=None, compare=False)  # which gives their PSI
    segments: Mapping[str, Part] = field(default_factory=dict)  # these two of the first dimension
    other_segments: Part | None = None
    dimensions: Mapping[str, Segments] = field(default_factory=dict)
    versions: Mapping[str, Part] = field(default_factory=dict)  # the oldest first
    models: Mapping[str, Model] = field(default_factory=dict)  # the champion first
    alarms: tuple[Alarm, ...] = ()
    drift_status: Mapping[str, str] = field(default_factory=dict)  # by kind; empty when off
    vintages: tuple[Vintage, ...] = ()  # the oldest first; none unless labels have times
    tuning: Tuning | None = None
    label_ages: LabelAges | None = None
    nowcast: Nowcast | None = None  # of the recent span; None without a maturity
    explanation: Explanation | None = None  # None unless `since` was given
    rows: RowCounts = field(default_factory=RowCounts)
    setting_changes: tuple[SettingChange, ...] = ()  # the oldest first
    oldest_time: datetime | None = None  # of the predictions; None without periods of time
    newest_time: datetime | None = None  # of the predictions
    label_clock: datetime | None = None  # labels are taken to be complete until then
    settings: ReportSettings = field(default_factory=ReportSettings)

    @property
    def gains(self) -> tuple[Gain, ...]:
        """What the top 0.1%, 1% and 5% of the rows hold, and the top of each tenth."""
        return () if self.overall.is_withheld("recall") else gains_of(self.curve)

    def with_figures(
        self, of_totals: Callable[[Any], Any], over_time: Callable[[Any], Any]
    ) -> Self:
        """Return the results with each snapshot replaced by what a function gives for it.

        `over_time` is applied to those of the periods, the window and the trace.
        """

        def parts(named: Mapping[str, Part]) -> dict[str, Part]:
            return {name: part.with_figures(of_totals) for name, part in named.items()}

        def others(part: Part | None) -> Part | None:
            return part and part.with_figures(of_totals)

        dimensions = {
            name: replace(by, segments=parts(by.segments), other_segments=others(by.other_segments))
            for name, by in self.dimensions.items()
        }
        return replace(
            self,
            overall=of_totals(self.overall),
            mature=self.mature and of_totals(self.mature),
            window=self.window and over_time(self.window),
            trace=tuple(point.with_figures(over_time) for point in self.trace),
            periods=tuple(period.with_figures(over_time) for period in self.periods),
            segments=parts(self.segments),
            other_segments=others(self.other_segments),
            dimensions=dimensions,
            versions=parts(self.versions),
            models={
                name: replace(model, snapshot=of_totals(model.snapshot))
                for name, model in self.models.items()
            },
        )

    def as_shown(self) -> Self:
        """Return the results with the passed rows' figures in place of those that are hidden.

        A hold-out's estimates stay, but not over time, where most periods have too few rows for
        one and the alarms are of the passed rows.
        """
        if not self.hidden:
            return self
        measured = attrgetter("measured")
        return self.with_figures(_same if self.overall.is_estimate else measured, measured)

    @property
    def departs_from_threshold(self) -> bool:
        """Whether other rows were flagged than those that the threshold would flag.

        That is so if logged decisions overruled it, or if earlier rows had another. The counts of
        flags are held against the least and the most that the curve's bins allow.
        """
        bins, confusion = bins_of(self.curve), self.overall.confusion
        surely, maybe = bins.low >= self.settings.threshold, bins.high >= self.settings.threshold
        return not all(
            weights[surely].sum() * (1 - 1e-9) <= flagged <= weights[maybe].sum() * (1 + 1e-9)
            for weights, flagged in ((bins.pos, confusion.tp), (bins.neg, confusion.fp))
        )


def _same(figures: Snapshot) -> Snapshot:
    return figures


def has_only_positives(rows: RowCounts, overall: Snapshot) -> bool:
    """Return whether a file of chargebacks seems to have been read as if it were every label."""
    return bool(rows.unlabelled and 0 < overall.positives == overall.n)
