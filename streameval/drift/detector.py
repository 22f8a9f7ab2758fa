"""DriftDetector: the alarms on their own, for one stream whose labels come with its rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import tzinfo
from typing import Any

import numpy as np

from streameval.drift.alarm import Alarm
from streameval.drift.blocks import BLOCK, OpenRows, weighted_copy
from streameval.drift.change_test import FALSE_ALARM_EVERY, Sensitivity
from streameval.drift.deployments import NONE, Integers
from streameval.drift.kinds import every_kind
from streameval.drift.late_labels import Cutoff
from streameval.drift.stream import Stream
from streameval.errors import InputTypeError, RowError, show
from streameval.evaluation.columns import as_amounts, as_array
from streameval.evaluation.labels import UNKNOWN, LabelRule
from streameval.evaluation.rows import Rows, check_lengths, read_rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import microseconds
from streameval.metrics.numeric import Floats
from streameval.sketch.kernel import kernel
from streameval.state import Saveable, State

_SETTINGS = Settings()
_SINGLE = np.dtype(
    [("score", "f8"), ("label", "i1"), ("weight", "f8"), ("time", "i8"), ("cost", "f8")]
)


class _Progress:
    """All of a DriftDetector that changes: a stream of so many `rows`, and the `singles` since.

    A call either appends one single row or replaces the whole, so no interrupt can tear it.
    """

    def __init__(
        self, stream: Stream, rows: int, rule: LabelRule, deployments: Integers = NONE
    ) -> None:
        self.stream, self.rows, self.rule, self.deployments = stream, rows, rule, deployments
        self.classes = rule.classes() | {None: UNKNOWN}
        log = kernel().Log()
        log.classes, log.clock = dict.fromkeys(self.classes, 0), microseconds
        self.check = log.check  # gives the time of a row that update_many is sure to accept
        self.singles: list[tuple[float, int, float, int, float]] = []
        self.may_close = stream.open_rows.may_close

    def flushed(self) -> "_Progress":
        """With the singles in the stream."""
        if not self.singles:
            return self
        singles = np.array(self.singles, _SINGLE)
        score, label, weight, time, cost = (singles[name] for name in _SINGLE.names or ())
        return self.added(Rows(score, label, weight, time=time, cost=cost), self.rule)

    def added(self, rows: Rows, rule: LabelRule) -> "_Progress":
        """With these rows in place of the singles, and every closed block judged."""
        end = self.rows + len(rows)
        rows = replace(rows, row=np.arange(self.rows, end))
        stream = self.stream.with_rows(weighted_copy(rows))
        if stream.open_rows.ends:
            stream = stream.judged(Cutoff(feed_start=end), self.deployments, fully=True)
        return _Progress(stream, end, rule, self.deployments)

    def judged(self) -> Stream:
        """The stream with every closed block. Singles close one only after an interrupted call."""
        if self.singles and self.may_close(len(self.singles), self.singles[-1][3]):
            return self.flushed().stream
        return self.stream


class DriftDetector(Saveable, kind="detector"):
    """A detector of four kinds of drift in scored rows: ranking, prevalence, cost and scores.

    On a steady stream it raises at most one alarm in `false_alarm_every` rows, all kinds together.
    `min_change` sets, for any kind, the smallest change worth an alarm: a fall in ROC-AUC for
    `ranking` (0.02), a relative change for `prevalence` (0.5) and `cost` (0.25), and the share
    of rows that moved for `scores` (0.1).

    Rows are judged in the order given, in blocks of 1,000 or, in a slow stream, of two days.
    For labels that come after their rows, use a Monitor, and give it a detector as `drift=` to
    lend it these settings.

    A `min_change` of inf turns a kind off. Batching changes no alarm. Without times no rhythm is
    learned, so a night or a weekend can raise an alarm.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> fraud = rng.random(200_000) < 0.005
    >>> signal = np.where(np.arange(200_000) < 150_000, 2.3, 1.0)  # decays at row 150,000
    >>> detector = DriftDetector()
    >>> [alarm] = detector.update_many(fraud, rng.normal(size=200_000) + signal * fraud)
    >>> alarm.kind, alarm.onset_row, alarm.row
    ('ranking', 150000, 151999)
    """

    def __init__(
        self,
        *,
        false_alarm_every: float = FALSE_ALARM_EVERY,
        min_change: Mapping[str, float] | None = None,
        positive: Any = None,
        negative: Any = None,
    ) -> None:
        self._sensitivity = Sensitivity.parse(false_alarm_every, min_change)
        self._progress = _Progress(self._stream(None), 0, LabelRule(positive, negative))

    def __repr__(self) -> str:
        rows = self._progress.rows + len(self._progress.singles)
        return f"<DriftDetector: {rows:,} rows, {len(self.alarms)} alarms>"

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """The alarms so far, oldest first, as they stand now: active or ended."""
        return alarms_of(self, "UTC")

    @property
    def status(self) -> dict[str, str]:
        """For each kind that is not turned off, "watching", "alarm" or "not enough data"."""
        return self._progress.judged().status()

    def update(
        self,
        y_true: Any,
        score: float,
        weight: float = 1.0,
        *,
        time: Any = None,
        cost: float | None = None,
    ) -> list[Alarm]:
        """Add one row, and return the alarms that it raises.

        `y_true` is None if the label is not known, and `cost` is what the row's decision cost.
        """
        progress = self._progress
        moment = progress.check(y_true, score, weight, cost, time, None)
        if moment is None or not weight:
            return self.update_many([y_true], [score], [weight], time=[time], cost=[cost])
        label = progress.classes[y_true]
        progress.singles.append((score, label, weight, moment, math.nan if cost is None else cost))
        if progress.may_close(len(progress.singles), moment):
            return self._move_to(progress.flushed())
        return []

    def update_many(
        self, y_true: Any, score: Any, weight: Any = None, *, time: Any = None, cost: Any = None
    ) -> list[Alarm]:
        """Add columns of rows, and return the alarms that they raise, each as when raised."""
        rows, rule = read_rows(
            _SETTINGS, self._progress.rule, y_true, score, weight, time=time, allow_unlabelled=True
        )
        if cost is not None:
            rows = replace(rows, cost=_as_costs(cost, rows))
        return self._move_to(self._progress.flushed().added(rows, rule))

    def _move_to(self, new: _Progress) -> list[Alarm]:
        """Take on the new progress, and return the alarms that were raised on the way to it."""
        old, raised = self._progress, []
        if new.stream.labels is not old.stream.labels:  # a block has closed
            records = new.stream.records()
            raised = [record.as_raised().to_alarm() for record in records if record.row >= old.rows]
        self._progress = new
        return raised

    def _stream(self, state: State | None) -> Stream:
        return Stream.of(self._sensitivity.tests(every_kind()), state, by_time=True)

    def __getstate__(self) -> State:
        progress = self._progress.flushed()
        return {
            "sensitivity": self._sensitivity.to_state(),
            "label_values": progress.rule.to_state(),
            "rows": progress.rows,
            "stream": progress.stream.to_state(),
        }

    def __setstate__(self, state: State) -> None:
        self._sensitivity = Sensitivity.from_state(state["sensitivity"])
        rule = LabelRule.from_state(state["label_values"])
        self._progress = _Progress(self._stream(state["stream"]), state["rows"], rule)


def alarms_of(detector: DriftDetector, timezone: str | tzinfo) -> tuple[Alarm, ...]:
    """A detector's alarms, with their times in this zone."""
    return tuple(record.to_alarm(timezone) for record in detector._progress.judged().records())


def fill_every_block(detector: DriftDetector) -> None:
    """Have a new detector close no block by time. This serves Spark; it is unsaved."""
    progress = detector._progress
    stream = replace(progress.stream, open_rows=OpenRows(by_time=False))
    detector._progress = _Progress(stream, progress.rows, progress.rule)


def deploy(detector: DriftDetector, row: int) -> None:
    """Say that a new version comes within a block of this row. This serves Spark; it is unsaved."""
    progress = detector._progress
    progress.deployments = np.append(progress.deployments, [row, row + BLOCK - 1])


def sensitivity_of(drift: bool | DriftDetector) -> Sensitivity | None:
    """The settings that a `drift=` argument asks for, or None for no alarms."""
    if isinstance(drift, DriftDetector):
        return drift._sensitivity
    if not isinstance(drift, bool):
        raise InputTypeError(f"drift must be True, False or a DriftDetector, not {show(drift)}")
    return Sensitivity.parse(FALSE_ALARM_EVERY, None) if drift else None


def _as_costs(values: Any, rows: Rows) -> Floats:
    """Costs, with NaN for none. That of a row with no label is not looked at."""
    costs = as_array(values, "cost")
    check_lengths({"score": rows.score, "cost": costs})
    if costs.dtype.kind in "fO":
        costs = np.where(rows.label < 0, 0.0, costs)
    try:
        return as_amounts(costs)
    except RowError as error:
        problem = "is not a finite number; give what the row's decision cost, or None"
        raise error.changed(column="cost", problem=problem) from None
