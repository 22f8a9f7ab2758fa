"""One stream of rows on its way to alarms: all the rows of one model, or those of one segment.

    OpenRows --closed blocks-+--> ScoreSeries, one for each ScoreKind: judged at once
                             +--> LabelSeries, for all LabelKinds: judged once the labels are in

Work is cheapest on whole epochs, so it is put off unless it is asked for `fully`. That changes no
alarm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streameval.drift.alarm import AlarmRecord
from streameval.drift.blocks import BLOCK, Blocks, OpenRows
from streameval.drift.change_test import ChangeTest
from streameval.drift.deployments import NONE, Integers
from streameval.drift.episodes import KindDetector
from streameval.drift.kinds import KINDS, LabelKind, Layout, ScoreKind, kind_named
from streameval.drift.late_labels import Cutoff, LateLabels
from streameval.drift.windows import History, Readings, epochs
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME
from streameval.metrics.numeric import Floats, Index, Mask
from streameval.state import State

_MAX_WAITING = 32_768  # blocks that wait for their labels; older ones are never judged
_WORTH_CUTTING = 16 * BLOCK  # open rows; with fewer, NumPy's cost for each call outweighs the work
_NO_STATISTICS = Layout({})


@dataclass(frozen=True, eq=False)
class ScoreSeries:
    """The blocks of a stream as one ScoreKind sees them, and its detector."""

    kind: ScoreKind
    detector: KindDetector
    waiting: Blocks
    history: History
    cuts: Floats
    usual_shares: Floats | None  # above the cuts when they were chosen, which is None until then
    deployment: int = -1  # the row of the newest at which it has started afresh

    def added(self, blocks: Blocks, top: Floats) -> "ScoreSeries":
        quantiles = top if self.kind.sees_top else blocks.quantiles
        bare = replace(blocks, quantiles=quantiles, statistics=blocks.statistics[:, :0])
        return replace(self, waiting=self.waiting.followed_by(bare))

    def judged(self, deployments: Integers, *, fully: bool) -> "ScoreSeries":
        series, done = self, 0
        for epoch in epochs(self.history.blocks, len(self.waiting), fully=fully):
            series, done = series._after(self.waiting.take(epoch), deployments), epoch.stop
        return replace(series, waiting=self.waiting.after(done)) if done else self

    def _after(self, blocks: Blocks, deployments: Integers) -> "ScoreSeries":
        shares = self.kind.shares(blocks.quantiles, self.cuts)
        statistics = self.kind.statistics(shares, blocks.weight[:, None], blocks.squares[:, None])
        history = self.history.extended(replace(blocks, statistics=statistics))
        due = deployments[(deployments > self.deployment) & (deployments <= blocks.last_row[-1])]
        detector, readings, start = self.detector, history.read(blocks), 0
        for end in [*np.unique(blocks.last_row.searchsorted(due)).tolist(), len(blocks)]:
            if self.usual_shares is not None and start < end:
                detector = detector.judged(readings.take(slice(start, end)), self.cuts)
            if end < len(blocks):
                detector, start = detector.redeployed(readings.take(slice(end, end + 1))), end + 1
        newest = int(due.max(initial=self.deployment))
        series = replace(self, detector=detector, history=history, deployment=newest)
        if not history.at_epoch_end:
            return series
        return replace(series._with_good_cuts(), history=history.thinned())

    def _with_good_cuts(self) -> "ScoreSeries":
        """Cuts are chosen at the start, and again when the usual scores have moved far."""
        baseline, entries = self.detector.baseline, self.history.entries
        if self.usual_shares is not None:
            moved = np.abs(baseline.usual.level[0] - self.usual_shares).max()
            is_watching = self.detector.status == "watching" and not self.detector.episode
            if not is_watching or moved <= self.kind.stale_after:
                return self
        quantiles = entries.quantiles[entries.first_block >= baseline.since]
        if not len(quantiles):  # a version has only just come
            return self
        cuts = np.quantile(quantiles, self.kind.levels, method="lower")
        shares = self.kind.shares(quantiles, cuts).mean(axis=0)
        detector = self.detector.restarted(self.history.blocks)
        return replace(self, detector=detector, cuts=cuts, usual_shares=shares)

    def to_state(self) -> State:
        return {
            "detector": self.detector.to_state(),
            "waiting": self.waiting.to_state(_NO_STATISTICS),
            "history": self.history.to_state(Layout({self.kind.name: self.kind.figure_count})),
            "cuts": self.cuts,
            "usual_shares": self.usual_shares,
            "deployment_row": self.deployment,
        }

    @classmethod
    def from_state(cls, state: State, kind: ScoreKind, test: ChangeTest) -> "ScoreSeries":
        return cls(
            kind,
            KindDetector.from_state(state.get("detector"), test),
            Blocks.from_state(state.get("waiting"), _NO_STATISTICS),
            History.from_state(state.get("history"), Layout({kind.name: kind.figure_count})),
            state.get("cuts", np.zeros(kind.figure_count)),
            state.get("usual_shares"),
            state.get("deployment_row", -1),
        )


@dataclass(frozen=True, eq=False)
class LabelSeries:
    """The blocks and late labels of a stream, and a detector for each LabelKind."""

    kinds: tuple[LabelKind, ...]
    detectors: tuple[KindDetector, ...]
    waiting: Blocks
    late: tuple[LateLabels, ...]
    history: History

    def added(self, blocks: Blocks) -> "LabelSeries":
        waiting = self.waiting.followed_by(blocks).take(slice(-_MAX_WAITING, None))
        return replace(self, waiting=waiting)

    def judged(self, cutoff: Cutoff, unit: float, *, fully: bool) -> "LabelSeries":
        """After the blocks before the cutoff. `unit` is the stream's unit of weight."""
        parts = list(epochs(self.history.blocks, cutoff.count(self.waiting), fully=fully))
        if not parts:
            return self
        blocks = self.waiting.take(slice(parts[-1].stop))
        due, arrival, later = self._due(blocks)
        series = replace(self, waiting=self.waiting.after(len(blocks)), late=later)
        for epoch in parts:
            at = slice(*arrival.searchsorted([epoch.start, epoch.stop]))
            late = None if due is None else due.take(at)
            series = series._after(
                blocks.take(epoch), late, arrival[at] - epoch.start, cutoff, unit
            )
        return series

    def _due(self, blocks: Blocks) -> tuple[LateLabels | None, Index, tuple[LateLabels, ...]]:
        """The labels that count from one of these blocks, in order; that block; and the rest."""
        if not self.late:
            return None, np.empty(0, np.intp), ()
        late = LateLabels.join(self.late)
        arrival = late.arrivals(blocks)
        due = arrival < len(blocks)
        first_row = (self.history.entries if self.history.blocks else blocks).first_row[0]
        at = np.flatnonzero(due & (late.rows.column("row") >= first_row))
        at = at[arrival[at].argsort(kind="stable")]
        return late.take(at), arrival[at], () if due.all() else (late.take(~due),)

    def _after(
        self, blocks: Blocks, late: LateLabels | None, arrival: Index, cutoff: Cutoff, unit: float
    ) -> "LabelSeries":
        history = self.history.extended(blocks)
        if late:
            added = late.statistics(arrival, history, self.kinds, unit)
            readings, history = history.read_late(blocks, added)
        else:
            readings = history.read(blocks)
        if (by_feed := blocks.last_row >= cutoff.feed_start).any():
            readings = _allowing_for_feed(readings, by_feed, arrival, cutoff.is_dated)
        statistics = Layout.of(self.kinds).split(readings.moments)
        detectors = tuple(
            detector.judged(replace(readings, moments=kind.figures(statistics[kind.name])))
            for kind, detector in zip(self.kinds, self.detectors, strict=True)
        )
        history = history.thinned() if history.at_epoch_end else history
        return replace(self, detectors=detectors, history=history)

    def to_state(self) -> State:
        layout = Layout.of(self.kinds)
        return {
            "detectors": {it.test.kind.name: it.to_state() for it in self.detectors},
            "waiting": self.waiting.to_state(layout),
            "late_labels": [LateLabels.join(self.late).to_state()] if self.late else [],
            "history": self.history.to_state(layout),
        }

    @classmethod
    def from_state(cls, state: State, tests: Sequence[ChangeTest]) -> "LabelSeries":
        kinds = tuple(test.kind for test in tests if isinstance(test.kind, LabelKind))
        waiting = Blocks.from_state(state.get("waiting"), Layout.of(kinds))
        history = History.from_state(state.get("history"), Layout.of(kinds))
        # A kind that the state lacks has no statistics for its blocks, and so starts after them.
        saved, since = state.get("detectors", {}), history.blocks + len(waiting)
        detectors = (KindDetector.from_state(saved.get(it.kind.name), it, since) for it in tests)
        late = map(LateLabels.from_state, state.get("late_labels", ()))
        return cls(kinds, tuple(detectors), waiting, tuple(late), history)


def _allowing_for_feed(readings: Readings, by_feed: Mask, arrival: Index, dated: bool) -> Readings:
    """The readings, marked with whether the feed gave anything, and how long it had to do so."""
    informative = ~by_feed
    informative[arrival] = True
    onset = readings.onset_time
    span = np.where(onset == NO_TIME, 0.0, readings.time[:, None] - onset.astype(float))
    return replace(readings, informative=informative, span=span * (by_feed & dated)[:, None])


def _untold(alarms: Sequence[AlarmRecord], others: Sequence[KindDetector]) -> Iterator[AlarmRecord]:
    """The rises that no other detector saw first. A later alarm of the first one takes over."""
    for alarm in alarms:
        if not alarm.rose or alarm.row < max(it.remembered_from for it in others):
            continue
        seen = (it for other in others for it in other.records if it.row <= alarm.row)
        if any(it.end_row is None or it.end_row >= alarm.onset_row for it in seen):
            continue
        later = next((it for it in others[0].records if it.row > alarm.row), None)
        if later and not later.is_rhythm and (alarm.end_row is None or later.row < alarm.end_row):
            yield alarm.ended(later.row, later.time, "further change")
        else:
            yield alarm


@dataclass(frozen=True, eq=False)
class Stream:
    """All that is kept of one stream, with a detector for each kind that applies to it."""

    open_rows: OpenRows
    labels: LabelSeries
    scores: tuple[ScoreSeries, ...]

    def with_rows(self, rows: Rows) -> "Stream":
        """With more rows, which must not share memory with the user's."""
        return Stream(self.open_rows.added(rows), self.labels, self.scores)

    def with_labels(self, late: LateLabels) -> "Stream":
        return replace(self, labels=replace(self.labels, late=(*self.labels.late, late)))

    def judged(self, cutoff: Cutoff, deployments: Integers = NONE, *, fully: bool) -> "Stream":
        open_rows, labels, scores = self.open_rows, self.labels, self.scores
        if (fully or open_rows.count >= _WORTH_CUTTING) and open_rows.ends:
            blocks, top, open_rows = open_rows.cut(labels.kinds)
            labels, scores = labels.added(blocks), tuple(it.added(blocks, top) for it in scores)
        labels = labels.judged(cutoff, open_rows.unit, fully=fully)
        return Stream(
            open_rows, labels, tuple(it.judged(deployments, fully=fully) for it in scores)
        )

    def _detectors(self) -> list[KindDetector]:
        detectors = [*self.labels.detectors, *(series.detector for series in self.scores)]
        return sorted(detectors, key=lambda detector: KINDS.index(detector.test.kind.family))

    def records(self) -> list[AlarmRecord]:
        """Every alarm, in order of row."""
        found: list[AlarmRecord] = []
        detectors = {it.test.kind.name: it for it in self._detectors()}
        for detector in detectors.values():
            alarms = [it for it in detector.records if not it.is_rhythm]
            others = [detectors[name] for name in detector.test.kind.told_by if name in detectors]
            found += _untold(alarms, others) if others else alarms
        return sorted(found, key=lambda record: record.row)

    def status(self) -> dict[str, str]:
        """How each kind that is not turned off stands."""
        own = (it for it in self._detectors() if it.test.is_on and it.test.kind.name in KINDS)
        active = (kind_named(it.kind).family for it in self.records() if it.ended_by is None)
        return {it.test.kind.name: it.status for it in own} | dict.fromkeys(active, "alarm")

    def to_state(self) -> State:
        return {
            "open": self.open_rows.to_state(),
            "labels": self.labels.to_state(),
            "scores": {series.kind.name: series.to_state() for series in self.scores},
        }

    @classmethod
    def of(cls, tests: Sequence[ChangeTest], state: State | None, *, by_time: bool) -> "Stream":
        """A stream with these tests. Whatever the state lacks starts empty."""
        open_rows = OpenRows.from_state(state["open"] if state else None, by_time)
        labels, scores = (state["labels"], state["scores"]) if state else ({}, {})
        return cls(
            open_rows,
            LabelSeries.from_state(labels, [test for test in tests if test.kind.needs_labels]),
            tuple(
                ScoreSeries.from_state(scores.get(test.kind.name, {}), test.kind, test)
                for test in tests
                if isinstance(test.kind, ScoreKind)
            ),
        )
