"""DriftDetector: the alarms on their own, for one stream whose labels come with its rows."""

import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from streameval.errors import InputTypeError, RowError, show
from streameval.evaluation.columns import as_amounts, as_array
from streameval.evaluation.labels import UNKNOWN, LabelRule
from streameval.evaluation.rows import Rows, check_lengths, read_rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import DAY, NO_TIME, microseconds
from streameval.judging.alarm import FOR_EVER, Alarm, Scope
from streameval.judging.judge import Hearing, Judge, Names, Terms
from streameval.judging.kinds import KINDS, kind_named
from streameval.judging.lookout import GLANCE, Lookout
from streameval.judging.reading import Reading
from streameval.judging.sensitivity import FALSE_ALARM_EVERY, Sensitivity
from streameval.judging.triangle import Triangle
from streameval.judging.warm_up import warm_up_restarts
from streameval.judging.watch import Restart
from streameval.metrics.numeric import Floats
from streameval.sketch.kernel import kernel
from streameval.state import Saveable, State, from_state, saved, schema_of, section, to_state

_SINGLE = np.dtype(
    [("score", "f8"), ("label", "i1"), ("weight", "f8"), ("time", "i8"), ("amount", "f8")]
)
_AMOUNT_IS_COST = np.tile([0.0, 1.0], (4, 1))  # as prices: each row's cost is kept as its amount
_LONGEST_UNJUDGED = DAY  # in a slow stream
_NO_SCORE: Any = object()
_NOT_FOR_ERRORS = (
    "DriftDetector takes a label and a score for each row, and not a stream of errors as river's "
    "detectors do. To retrain a model on drift, wrap it in streameval.online.RetrainOnDrift. "
    "Where river asks for a drift detector, give it one of its own, such as drift.ADWIN()"
)


@saved(label_values="rule")
@dataclass(eq=False)
class _Progress:
    """All of a DriftDetector that changes: so many `rows` in a triangle, and the `singles` since.

    A call either appends one single row or replaces the whole, so no interrupt can tear it.
    `priced_from` is the place of the first row with a cost, and `told` has the ids of the alarms
    that have been returned.
    """

    rule: LabelRule
    triangle: Triangle = field(default_factory=lambda: Triangle(0, None))
    judge: Judge = field(default_factory=Judge)
    rows: int = 0
    priced_from: int = FOR_EVER
    told: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.singles: list[tuple[float, int, float, int, float]] = []
        self.classes = self.rule.classes() | {None: UNKNOWN}
        log = kernel().Log()
        log.classes, log.clock = dict.fromkeys(self.classes, 0), microseconds
        self.check = log.check  # gives the time of a row that update_many is sure to accept


section("detector", schema_of(_Progress) | {"sensitivity": Sensitivity})


class DriftDetector(Saveable, kind="detector"):
    """A detector of four kinds of drift in scored rows: ranking, prevalence, cost and scores.

    `false_alarm_every` is the mean number of rows between false alarms that is aimed at. It is no
    bound: steady streams have raised more, and many times more where positives come in bursts.
    docs/accuracy.md has the measured rates.

    `min_change` sets, for any kind, the smallest change worth an alarm: a fall in ROC-AUC for
    `ranking` (0.02), a relative change for `prevalence` (0.5) and `cost` (0.25), and the share of
    rows that moved for `scores` (0.1). A `min_change` of inf turns a kind off.

    Unlike a Monitor, it allows for a learner's warm-up: first rows that ranked clearly worse than
    the later ones are left out of the reference for `ranking`.

    Rows are judged by their times, at the end of each hour, or else in the order given, at every
    hundredth. Batching changes no alarm. Without times no rhythm is learned, so a night or a
    weekend can raise an alarm. For labels that come after their rows, use a Monitor, and give it a
    detector as `drift=` to lend it these settings. Threads can share it.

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
        self._lock = threading.RLock()
        self._sensitivity = Sensitivity.parse(false_alarm_every, min_change)
        self._progress = _Progress(LabelRule(positive, negative))
        self._lookout = Lookout()

    def __repr__(self) -> str:
        rows = self._progress.rows + len(self._progress.singles)
        return f"<DriftDetector: {rows:,} rows, {len(self.alarms)} alarms>"

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """The alarms so far, oldest first, as they stand now: active or ended."""
        hearing = self._hearing(self._flushed())
        return tuple(map(hearing.alarm, hearing.shown()))

    @property
    def status(self) -> dict[str, str]:
        """For each kind that is not turned off, "watching", "alarm" or "not enough data"."""
        status = self._hearing(self._flushed()).status()
        kinds = [kind for kind in KINDS if not kind_named(kind).needs_blocks]
        kinds = [kind for kind in kinds if self._sensitivity.min_change[kind] < math.inf]
        return {kind: status.get(kind, "not enough data") for kind in kinds}

    def update(
        self,
        y_true: Any,
        score: float = _NO_SCORE,
        weight: float = 1.0,
        *,
        time: Any = None,
        cost: float | None = None,
    ) -> list[Alarm]:
        """Add one row, and return the alarms that have been raised since the last were returned.

        `y_true` is None if the label is not known, and `cost` is what the row's decision cost.
        Single rows are gathered and judged together, at once if they look unusual. So an alarm
        may be returned some rows after its own `row`, though at most 10,000 or a day.
        Reading `alarms` judges them all at once.
        """
        if score is _NO_SCORE:
            raise InputTypeError(_NOT_FOR_ERRORS)
        with self._lock:
            progress = self._progress
            moment = progress.check(y_true, score, weight, cost, time, None)
            if moment is None:
                return self.update_many([y_true], [score], [weight], time=[time], cost=[cost])
            label, singles = progress.classes[y_true], progress.singles
            singles.append((score, label, weight, moment, math.nan if cost is None else cost))
            is_due = moment - singles[0][3] >= _LONGEST_UNJUDGED
            if not (progress.rows + len(singles)) % GLANCE:  # where a step ends
                is_due |= self._lookout.calls_for_judging(_as_rows(singles[-GLANCE:]), len(singles))
            if is_due:
                return self._move_to(self._flushed())
            return []

    def update_many(
        self, y_true: Any, score: Any, weight: Any = None, *, time: Any = None, cost: Any = None
    ) -> list[Alarm]:
        """Add columns of rows, and return the alarms that they raise, each as when raised."""
        with self._lock:
            rows, rule = read_rows(
                Settings(),
                self._progress.rule,
                y_true,
                score,
                weight,
                time=time,
                allow_unlabelled=True,
            )
            if cost is not None:
                rows = replace(rows, amount=_as_costs(cost, rows))
            return self._move_to(self._added(replace(self._flushed(), rule=rule), rows))

    def clone(self) -> NoReturn:
        """Refuse to serve as one of river's detectors, which its forests and trees clone."""
        raise InputTypeError(_NOT_FOR_ERRORS)

    def _move_to(self, new: _Progress) -> list[Alarm]:
        """Take on the new progress, and return the alarms that have not been told yet."""
        hearing = self._hearing(new)
        untold = [record for record in hearing.shown() if record.id not in new.told]
        raised = [hearing.alarm(record.reopened()) for record in untold]
        self._progress = replace(new, told=frozenset(record.id for record in new.judge.records))
        return raised

    def _flushed(self) -> _Progress:
        """Return the progress with the single rows counted and judged."""
        with self._lock:
            if not (progress := self._progress).singles:
                return progress
            return self._added(progress, _as_rows(progress.singles))

    def _added(self, progress: _Progress, rows: Rows) -> _Progress:
        """Return the progress with these rows in place of the singles, and every check judged."""
        end = progress.rows + len(rows)
        is_untimed = (rows.column("time") == NO_TIME).all()
        rows = replace(
            rows, row=np.arange(progress.rows, end), time=None if is_untimed else rows.time
        )
        if rows.weight is not None:
            rows = rows.take(rows.weight > 0)
        for part in _by_run(progress.triangle, rows):
            triangle = progress.triangle.plus(part, math.inf)
            places = triangle.places(part)
            priced = places[~np.isnan(part.column("amount")) & (places != NO_TIME)]
            new = replace(
                progress,
                triangle=triangle,
                judge=progress.judge.touched(
                    int(places.min(initial=FOR_EVER, where=places != NO_TIME))
                ),
                rows=int(part.column("row")[-1]) + 1,
                priced_from=int(priced.min(initial=progress.priced_from)),
            )
            hearing = self._hearing(new)
            progress = new if hearing.is_up_to_date else replace(new, judge=hearing.rejudge())
        return replace(progress, rows=end)

    def _hearing(self, progress: _Progress) -> Hearing:
        """Return the judge at work on this progress. Its costs count from the first priced row."""
        reading = Reading(progress.triangle, progress.rows, _AMOUNT_IS_COST)
        start = progress.priced_from
        restarts = {
            ("cost", 0): [Restart(NO_TIME, start)],
            ("ranking", 0): warm_up_restarts(reading),
        }
        terms = Terms(self._sensitivity, start < FOR_EVER, {Scope(): Names()}, restarts)
        return Hearing(progress.judge, reading, terms)

    def __getstate__(self) -> State:
        progress = self._flushed()
        sensitivity, triangle = self._sensitivity.to_state(), progress.triangle.whole_state()
        return dict(to_state(progress), sensitivity=sensitivity, triangle=triangle)

    def __setstate__(self, state: State) -> None:
        self._lock = threading.RLock()
        self._sensitivity, self._lookout = Sensitivity.from_state(state["sensitivity"]), Lookout()
        self._progress = from_state(_Progress(LabelRule()), state)


def sensitivity_of(drift: bool | DriftDetector) -> Sensitivity | None:
    """Return the settings that a `drift=` argument asks for, or None for no alarms."""
    if isinstance(drift, DriftDetector):
        return drift._sensitivity
    if not isinstance(drift, bool):
        raise InputTypeError(f"drift must be True, False or a DriftDetector, not {show(drift)}")
    return Sensitivity.parse() if drift else None


def _as_rows(singles: list[tuple[float, int, float, int, float]]) -> Rows:
    columns = np.array(singles, _SINGLE)
    score, label, weight, time, cost = (columns[name] for name in _SINGLE.names or ())
    return Rows(score, label, weight, cost, time)


def _by_run(triangle: Triangle, rows: Rows) -> Iterator[Rows]:
    """Yield the rows in parts, each of which must be judged before the next is added.

    Rows with times are one part. Others are cut at the end of each run of the finest scale (see
    `Scale`), which would otherwise drop steps that have not been judged.
    """
    is_timed = rows.time is not None if triangle.is_timed is None else triangle.is_timed
    edges = [0, len(rows)] if len(rows) else []
    if not is_timed:
        runs = rows.column("row") // triangle.scales()[0].run_length
        edges[1:1] = (np.flatnonzero(np.diff(runs)) + 1).tolist()
    return (rows.take(slice(*ends)) for ends in pairwise(edges))


def _as_costs(values: Any, rows: Rows) -> Floats:
    """Return the costs, with NaN for none. That of a row with no label is not looked at."""
    costs = as_array(values, "cost")
    check_lengths({"score": rows.score, "cost": costs})
    if costs.dtype.kind in "fO":
        costs = np.where(rows.label < 0, 0.0, costs)
    try:
        return np.where(rows.label < 0, np.nan, as_amounts(costs))
    except RowError as error:
        problem = "is not a finite number; give what the row's decision cost, or None"
        raise error.changed(column="cost", problem=problem) from None
