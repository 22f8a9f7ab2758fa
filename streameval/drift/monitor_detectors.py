"""Detectors: a monitor's streams, one for each model and for each of the champion's segments."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streameval.drift.alarm import Alarm
from streameval.drift.blocks import weighted_copy
from streameval.drift.change_test import Restart, Sensitivity
from streameval.drift.deployments import NONE, Deployments, Integers
from streameval.drift.kinds import Kind, every_kind
from streameval.drift.late_labels import Cutoff, LabelCoverage, LateLabels, RowNumbers
from streameval.drift.stream import Stream
from streameval.evaluation.labels import UNKNOWN
from streameval.evaluation.rows import NO_SEGMENT, Rows, split
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import NO_TIME, Times
from streameval.metrics.cost import Cost, row_costs
from streameval.metrics.numeric import Floats, Mask
from streameval.state import State

# A segment has seen fewer bursts to learn from, so it is allowed this many times fewer false
# alarms. `python -m simulations.drift late` checks it.
_SEGMENT_CAUTION = 100
_MAX_BUFFERED = 2**18  # rows and labels; enough to make up for the cost of visiting every stream
_CALL_SIZE = 100  # the memory that a buffered call takes, in rows

T = TypeVar("T", Rows, LateLabels)


class _Scope(NamedTuple):
    """The rows of a stream."""

    model: int = 0
    segment: int = NO_SEGMENT  # for all rows


class Earlier(NamedTuple):
    """The settings of the rows before `row`, at which they changed.

    Those rows are judged as they were. What the change moves is learned afresh after them.
    """

    row: int
    cost: Cost | None
    silence: str
    moves_cost_of: Collection[int]  # models
    recounts_silence: bool
    moves_labels: bool  # when they come, or which rows get one


@dataclass
class _Buffered:
    """The streams, and the calls that they have yet to be given, each with a part for each model.

    A flush replaces the whole in one step, so that an interrupted one loses nothing.
    """

    streams: dict[_Scope, Stream]
    rows: list[list[Rows]] = field(default_factory=list)
    labels: list[list[LateLabels]] = field(default_factory=list)
    size: int = 0
    view: dict[_Scope, Stream] | None = None  # the streams with provisional labels too, once read


class Detectors:
    """The drift detectors of a monitor, which take the rows that it accepts.

    Work is put off until enough rows have gathered or someone asks, which changes no alarm.
    """

    def __init__(
        self,
        sensitivity: Sensitivity,
        settings: Settings,
        silence: str = "unknown",
        maturity: int | None = None,
        state: State | None = None,
        earlier: Sequence[Earlier] = (),
    ) -> None:
        self._sensitivity, self._settings, self._maturity = sensitivity, settings, maturity
        self._silent_label, self._earlier = _label_of(silence), earlier
        self._clock, self._coverage = NO_TIME, LabelCoverage()
        self._streams_per_row = 0  # which share the false alarms; 0 until the first row
        self._buffered, self._deployments = _Buffered({}), Deployments()
        if state:
            self._restore(state)

    def add_predictions(self, rows: Rows, versions: Integers | None = None) -> None:
        """Add new predictions in order, each with its label if that is known already."""
        if not len(rows):
            return
        if versions is not None:
            self._deployments = self._deployments.plus(int(rows.column("row")[0]), versions)
        self._streams_per_row = self._streams_per_row or rows.models + (rows.segments is not None)
        labelled = rows.label >= 0
        if rows.label_time is not None and rows.time is not None:
            dated = labelled & (rows.label_time != NO_TIME) & (rows.time != NO_TIME)
            if dated.any():
                late = rows.take(dated)
                self._buffer_labels(late, *self._coverage.see_labels_on_rows(late))
                labelled &= ~dated
        self._coverage.see_predictions(rows, labelled, self._clock)
        parts = self._by_model(rows, np.where(labelled, rows.label, self._silent_label))
        scored = (part.take(rows.scored_by(model)) for model, part in enumerate(parts))
        self._buffer(self._buffered.rows, [weighted_copy(part) for part in scored])
        self._flush_if_full()

    def add_labels(self, rows: Rows) -> None:
        """Add earlier predictions with the first labels that the ledger gave them."""
        self._buffer_labels(rows, *self._coverage.see_labels(rows))
        self._flush_if_full()
        self._coverage.limit_provisional(self._clock)

    def share_among(self, streams: int) -> None:
        """Have so many streams of each row share the false alarms from now on."""
        state = self.to_state()
        self._restore(state | {"streams_per_row": self._streams_per_row and streams})

    def advance(self, label_clock: int) -> None:
        """Note that all labels from before this time are in."""
        if label_clock > self._clock:
            self._clock, self._buffered.view = int(label_clock), None

    def alarms(
        self, models: Sequence[str], segments: Sequence[str], timezone: str | tzinfo = "UTC"
    ) -> tuple[Alarm, ...]:
        """Every alarm in order of row. They name their model only if there are several."""
        found = [
            record.to_alarm(
                timezone,
                model=models[model] if len(models) > 1 else None,
                segment=None if segment == NO_SEGMENT else segments[segment],
            )
            for (model, segment), stream in sorted(self._view().items())
            for record in stream.records()
        ]
        return tuple(sorted(found, key=lambda alarm: alarm.row))

    def status(self) -> dict[str, str]:
        """For each kind, how things stand for the champion over all rows."""
        return (self._view().get(_Scope()) or self._stream(_Scope())).status()

    def _stream(self, scope: _Scope, state: State | None = None) -> Stream:
        priced = self._settings.cost is not None
        kinds = [
            kind
            for kind in every_kind()
            if (kind.per_model or scope.model == 0) and (priced or not kind.needs_cost)
        ]
        caution = 1 if scope.segment == NO_SEGMENT else _SEGMENT_CAUTION
        shares = max(self._streams_per_row, 1) * caution
        tests = [
            replace(test, restarts=self._restarts(test.kind, scope.model))
            for test in self._sensitivity.tests(kinds, shares)
        ]
        return Stream.of(tests, state, by_time=scope.segment == NO_SEGMENT)

    def _restarts(self, kind: Kind, model: int) -> tuple[Restart, ...]:
        """A threshold is often moved to answer an alarm, so that alone ends only the cost's."""
        found = []
        for it in self._earlier if kind.needs_labels else ():
            ends_alarm = it.recounts_silence or (kind.needs_cost and model in it.moves_cost_of)
            if ends_alarm or it.moves_labels:
                found.append(Restart(it.row, ends_alarm))
        return tuple(found)

    def _eras(self, rows: Rows) -> Iterator[tuple[Earlier, Mask]]:
        """The earlier settings that some of these rows came under, with those rows."""
        start, number = 0, rows.column("row")
        for it in self._earlier:
            if (within := (number >= start) & (number < it.row)).any():
                yield it, within
            start = it.row

    def _costs(self, rows: Rows, label: NDArray[np.int8]) -> Floats | None:
        """Each row's, at the prices of its own time."""
        if self._settings.cost is None:
            return None
        flagged, amount = rows.flagged(self._settings.threshold), rows.column("amount")
        cost = row_costs(self._settings.cost, label, flagged, amount)
        for it, at in self._eras(rows):
            cost[at] = row_costs(it.cost, label[at], flagged[at], amount[at]) if it.cost else np.nan
        return cost

    def _by_model(self, rows: Rows, label: NDArray[np.int8], *, timed: bool = True) -> list[Rows]:
        """The columns that each model's streams need, with these labels and what they cost."""
        parts = []
        for model in range(rows.models):
            own = rows.of_model(model)
            cost = self._costs(own, label)
            parts.append(
                Rows(
                    own.score, label, own.weight, time=own.time if timed else None, row=own.row,
                    segments=None if model else rows.segments, cost=cost,
                )
            )  # fmt: skip
        return parts

    def _buffer_labels(self, rows: Rows, due_row: RowNumbers, due_time: Times) -> None:
        silent = np.full(len(rows), self._silent_label)
        for era, within in self._eras(rows):
            silent[within] = _label_of(era.silence)
        counts = rows.label != silent
        if rows.weight is not None:
            counts &= rows.weight > 0
        rows, due = rows.take(counts), (due_row[counts], due_time[counts])
        parts = self._by_model(rows, rows.label, timed=False)
        assumed: Sequence[Rows | None] = [None] * len(parts)
        if self._silent_label != UNKNOWN or (silent != UNKNOWN).any():
            assumed = self._by_model(rows, silent[counts], timed=False)
        late = [LateLabels(*pair, *due) for pair in zip(parts, assumed, strict=True)]
        scored = [it.take(rows.scored_by(model)) for model, it in enumerate(late)]
        self._buffer(self._buffered.labels, scored)

    def _buffer(self, calls: list[list[T]], parts: list[T]) -> None:
        calls.append(parts)
        self._buffered.size += len(parts[0]) + _CALL_SIZE
        self._buffered.view = None

    def _flush_if_full(self) -> None:
        if self._buffered.size >= _MAX_BUFFERED:
            self._flush(fully=False)

    def _flush(self, *, fully: bool) -> dict[_Scope, Stream]:
        """Give each stream its rows and labels, and let it judge the blocks that are final."""
        streams = dict(self._buffered.streams)
        for model, parts in enumerate(zip(*self._buffered.rows, strict=True)):
            rows = parts[0] if len(parts) == 1 else Rows.join(parts)
            for scope, part in _by_scope(model, rows, replace(rows, segments=None)):
                streams[scope] = (streams.get(scope) or self._stream(scope)).with_rows(part)
        for model, parts in enumerate(zip(*self._buffered.labels, strict=True)):
            late = LateLabels.join(parts)
            for scope, labels in _by_scope(model, late.rows, late):
                streams[scope] = (streams.get(scope) or self._stream(scope)).with_labels(labels)
        cutoff, deployments = self._cutoff(final=True), self._deployments.rows
        for scope, stream in streams.items():  # versions are the champion's
            streams[scope] = stream.judged(
                cutoff, NONE if scope.model else deployments, fully=fully
            )
        self._buffered = _Buffered(streams)
        return streams

    def _view(self) -> dict[_Scope, Stream]:
        """The streams as they stand now. What provisional labels show is not kept in them."""
        view = self._buffered.view
        if view is None:
            streams, cutoff = self._flush(fully=True), self._cutoff(final=False)
            view = {scope: stream.judged(cutoff, fully=True) for scope, stream in streams.items()}
            self._buffered.view = view
        return view

    def _cutoff(self, *, final: bool) -> Cutoff:
        return self._coverage.cutoff(self._clock, self._maturity, final=final)

    def to_state(self) -> State:
        return {
            "label_clock": self._clock,
            "coverage": self._coverage.to_state(),
            "streams_per_row": self._streams_per_row,
            "deployments": self._deployments.to_state(),
            "streams": [
                {"model": model, "segment": segment, "stream": stream.to_state()}
                for (model, segment), stream in sorted(self._flush(fully=True).items())
            ],
        }

    def _restore(self, state: State) -> None:
        self._clock, self._streams_per_row = state["label_clock"], state["streams_per_row"]
        self._coverage = LabelCoverage.from_state(state["coverage"])
        self._deployments = Deployments.from_state(state["deployments"])
        for saved in state["streams"]:
            scope = _Scope(saved["model"], saved["segment"])
            self._buffered.streams[scope] = self._stream(scope, saved["stream"])


def _label_of(silence: str) -> np.int8:
    return np.int8(0 if silence == "negative" else UNKNOWN)


def _by_scope(model: int, rows: Rows, whole: T) -> Iterator[tuple[_Scope, T]]:
    """The part of `whole` that goes to each of a model's streams, by the segments of the rows."""
    if len(rows):
        yield _Scope(model), whole
    if rows.segments is not None:
        for segment, at in split(rows.segments[:, 0]):
            if segment >= 0:
                # A slice would keep all the rows in memory for as long as a few of them wait.
                yield _Scope(model, segment), whole.take(np.r_[at] if isinstance(at, slice) else at)
