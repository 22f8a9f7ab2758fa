"""Takes checked rows through the ledger to the figures, the window, the trace and the alarms."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.batch import Batch
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.saved import restore
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import NO_TIME
from streameval.monitoring.cached import CachedView
from streameval.monitoring.clock import FeedClock
from streameval.monitoring.drift import DriftDetector, DriftWatch
from streameval.monitoring.figures import Figures
from streameval.monitoring.intake import Labels, Predictions
from streameval.monitoring.ledger import Ledger
from streameval.monitoring.options import Options
from streameval.monitoring.rows import Rows
from streameval.monitoring.trace import Trace

TALLIES = (
    "silent",  # rows with no label
    "undated",  # labels on their rows that as_of could not check
    "negatives_read",  # negative labels, even those that count in no figure
    "cut_short",  # rows that a merge made mature, though their own labels had stopped earlier
)

_PARTS: dict[str, Any] = {
    "ledger": Ledger,
    "figures": Figures,
    "window": CachedView,
    "trace": Trace,
    "watch": DriftWatch,
}


class Engine:
    """The state of a Monitor. `rows` is how many predictions it has accepted."""

    def __init__(
        self, settings: Settings, options: Options, rule: LabelRule, drift: DriftDetector | None
    ) -> None:
        self.settings, self.options, self.rule = settings, options, rule
        self.ledger = Ledger(options.retention, options.silence)
        self.figures = Figures(settings, options)
        self.clock = FeedClock()
        self.window = CachedView(settings) if settings.recent else None
        self.trace = Trace(settings, options) if options.trace else None
        self.watch: DriftWatch | None = None
        if drift is not None:
            silence, maturity = options.silence, options.maturity
            self.watch = DriftWatch(drift, settings, silence=silence, maturity=maturity)
        self.rows = 0
        self.counts: Counter[str] = Counter()  # RowCounts' own, and TALLIES
        self.unmerged: list[str] = []  # what a merge had to drop

    def add_predictions(self, new: Predictions) -> None:
        new, counts = self._screen(new)
        horizons = self.ledger.horizons(new.rows)
        newest = NO_TIME if new.rows.time is None else int(new.rows.time.max(initial=NO_TIME))
        if new.ids and (repeated := self.ledger.repeated(new.ids, new.rows)).any():
            new, horizons = new.without(repeated), horizons[~repeated]
            counts["repeated"] = int(repeated.sum())
        self.rule = new.rule  # from here on, nothing is refused
        self.counts.update(counts)
        if not len(new.rows):
            self.ledger.advance(newest)
            return
        self.figures.name_models(new.models)
        rows = replace(self._known_labels(new.rows), row=np.arange(len(new.rows)) + self.rows)
        if new.segment is not None:
            rows = replace(rows, segment=self.figures.segments.encode(new.segment))
        rows, heard = self.ledger.admit(new.ids, rows, horizons, newest)
        self.counts["silent"] += int(np.count_nonzero(rows.label < 0))
        self.clock.see_rows(rows)
        self._score(self._without_silence(rows))
        if self.watch:
            self.watch.add_predictions(_batches(heard), heard.segment, label_time=heard.label_time)
        self._move_on()

    def add_labels(self, new: Labels) -> None:
        self.rule = new.rule
        empty = new.label < 0
        future = ~empty & self._after_as_of(new.time)
        self.counts.update(
            labels_read=len(empty),
            labels_empty=int(empty.sum()),
            labels_after_as_of=int(future.sum()),
            negatives_read=int(np.count_nonzero(new.label == 0)),
        )
        kept = np.flatnonzero(~(empty | future))
        if not len(kept):
            return
        self.clock.see_labels(new.time[kept])
        change = self.ledger.label(new.ids.take(kept), new.label[kept], new.time[kept])
        if change and len(change.new):
            self._restate(change.old, change.new)
        if change and len(heard := change.heard) and self.watch:
            self.watch.add_labels(_batches(heard), change.previous, heard.label_time, heard.segment)
        self._move_on()

    def complete_until(self, time: int) -> None:
        as_of = self.options.as_of
        self.clock.declared = time if as_of is None else min(time, as_of)
        self._move_on()

    def catch_up(self) -> None:
        """Bring the figures up to date, before they are read."""
        self.figures.deal(self.clock.time, self.ledger.horizon)

    def merge(self, other: "Engine") -> None:
        self.settings.check_same(other.settings)
        self.options.check_same(other.options)
        rule = self.rule.merge(other.rule)
        self.figures.check_merge(other.figures)
        self.ledger.check_merge(other.ledger)
        self.catch_up()
        other.catch_up()
        self.counts["cut_short"] += self._cut_short(other) + other._cut_short(self)
        had = {*self._parts(), *other._parts(), *self.unmerged, *other.unmerged}
        recode = self.figures.merge(other.figures, self.rows)
        self.ledger.merge(other.ledger, self.rows, recode)
        self.clock.merge(other.clock)
        self.rule, self.rows = rule, self.rows + other.rows
        self.counts.update(other.counts)
        self.window = self.trace = self.watch = None
        self.unmerged = sorted(had - set(self._parts()))

    def _cut_short(self, other: "Engine") -> int:
        """Rows that the other's label clock would make mature while some here lack labels."""
        periods = self.figures.periods
        if periods and self.ledger.expires and self.ledger.counts["pending"]:
            return periods.maturing(other.clock.time)
        return 0

    def _parts(self) -> list[str]:
        parts = {"window": self.window, "trace": self.trace, "alarms": self.watch}
        return [name for name, part in (parts | {"periods": self.figures.periods}).items() if part]

    def _screen(self, new: Predictions) -> tuple[Predictions, dict[str, int]]:
        """The rows that can count, and how many go for each reason. Changes nothing."""
        negatives = int(np.count_nonzero(new.rows.label == 0))
        counts = {"read": len(new.rows), "negatives_read": negatives}

        def without(reason: str, unwanted: NDArray[np.bool_]) -> Predictions:
            counts[reason] = int(np.count_nonzero(unwanted))
            return new.without(unwanted)

        if new.rows.time is not None and self.options.as_of is not None:
            new = without("after_as_of", self._after_as_of(new.rows.time))
        if new.rows.weight is not None:
            new = without("zero_weight", new.rows.weight == 0)
        if new.rows.time is not None and self.options.retention is not None:
            new = without("too_late", new.rows.time < self.ledger.horizons(new.rows))
        if len(new.rows) and self.figures.periods:
            self.figures.periods.check(new.rows, self.rows + len(new.rows))
        return new, counts

    def _after_as_of(self, times: NDArray[np.int64]) -> NDArray[np.bool_]:
        as_of = self.options.as_of
        return np.zeros(len(times), bool) if as_of is None else times > as_of

    def _known_labels(self, rows: Rows) -> Rows:
        """Blank the labels that came with their rows but are dated too late to count."""
        if self.options.as_of is not None:
            undated = (rows.label >= 0) & (rows.column("label_time") == NO_TIME)
            self.counts["undated"] += int(np.count_nonzero(undated))
        if rows.label_time is None:
            return rows
        unknown = self._after_as_of(rows.label_time)
        self.clock.see_labels(rows.label_time[~unknown])
        if self.options.retention is not None:
            late = ~unknown & (rows.label_time > rows.column("time") + self.options.retention)
            count = int(np.count_nonzero(late))
            self.counts.update(labels_read=count, labels_too_late=count)
            unknown |= late
        label = np.where(unknown, np.int8(-1), rows.label)
        return replace(rows, label=label, label_time=np.where(unknown, NO_TIME, rows.label_time))

    def _without_silence(self, rows: Rows) -> Rows:
        if self.options.silence == "negative":
            return replace(rows, label=np.maximum(rows.label, 0))
        return rows

    def _score(self, rows: Rows) -> None:
        self.figures.add(rows)
        self.rows += len(rows)
        for piece in self.trace.pieces(rows) if self.trace else [rows]:
            if self.window:
                self.window.change(piece.batch(), 1)
            if self.trace:
                self.trace.add(piece, self.window.view if self.window else None)

    def _restate(self, old: Rows, new: Rows) -> None:
        self.counts["silent"] -= int(np.count_nonzero(old.label < 0))
        self.clock.see_rows(new)
        old = self._without_silence(old)
        changed = (old.label != new.label) | (new.label == 1)  # a positive's age may have changed
        if changed.any():
            old, new = old.take(changed), new.take(changed)
            self.figures.restate(old, new)
            if self.window:
                self.window.restate(old.batch(), new.batch())
            if self.trace:
                self.trace.running.restate(old.batch(), new.batch())

    def _move_on(self) -> None:
        if self.watch and self.clock.dated != NO_TIME:
            self.watch.advance(self.clock.dated)
        if self.figures.is_due:
            self.catch_up()

    def __getstate__(self) -> dict[str, Any]:
        self.catch_up()
        parts = {name: getattr(self, name) for name in _PARTS}
        return {
            **{name: part and part.__getstate__() for name, part in parts.items()},
            **{name: getattr(self, name).to_dict() for name in ("settings", "options", "rule")},
            "clock": dict(vars(self.clock)),
            "rows": self.rows,
            "counts": dict(self.counts),
            "unmerged": self.unmerged,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, kind in _PARTS.items():
            setattr(self, name, state[name] and restore(kind, state[name]))
        self.settings = Settings.from_dict(state["settings"])
        self.options = Options.from_dict(state["options"])
        self.rule = LabelRule.from_dict(state["rule"])
        self.clock = FeedClock(**state["clock"])
        self.rows, self.counts = state["rows"], Counter(state["counts"])
        self.unmerged = list(state["unmerged"])


def _batches(rows: Rows) -> list[Batch]:
    return [rows.batch(model) for model in range(rows.score.shape[1])]
