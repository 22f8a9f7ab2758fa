"""Nowcaster: the estimates for any span of one stream, or the reason to withhold them.

Estimates are withheld with too little mature history, without label times, when the labels have
stalled, and when their delays have very likely changed; a lesser doubt widens the interval. One
time in the future, on a prediction or a label, moves the span or the clock, and can look like a
stall. The draws are seeded, so equal input gives equal output.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.times import DAY, NO_TIME, duration_text, moment
from streameval.judging.alarm import Scope
from streameval.judging.counts import Counts
from streameval.judging.feed import label_stall
from streameval.judging.levels import measured, recent_start, rows_per_entity
from streameval.judging.reading import Reading
from streameval.judging.scales import nowcast_scale_step, nowcast_step
from streameval.metrics.bins import Bins
from streameval.metrics.cost import REVIEW, outcome_of
from streameval.metrics.numeric import Floats, Index, Mask
from streameval.nowcast.baseline import BASELINE_STEPS, LEAST_STEPS, newest_steps
from streameval.nowcast.delays import feeds_of
from streameval.nowcast.grid import ClassWeights, Grid, areas
from streameval.nowcast.projection import Projection
from streameval.nowcast.results import FIGURES, Estimate, Nowcast, PastSpan, TrackRecord
from streameval.nowcast.track_record import Case, Forecast, corrected
from streameval.nowcast.usual import usual_weights

LEAST_MATURE_POSITIVES = 30

_DRAWS = 600  # for the spans on which findings rest
_FEW_DRAWS = 200  # for the periods, which are many, and for the spans of the track record
_COST = FIGURES.index("total_cost")
_MOST_CASES = 8  # the spans in the track record
_MOST_UNDATED = 0.1  # the share of the positives whose labels may lack a time
_DECAY_ERRORS = 3  # standard errors by which a span must fall short, as healthy spans vary too
_SURE = 0.9  # the chance of a change in the delays from which the estimates are withheld


class Measured(NamedTuple):
    """A period as it stands: its figures, its rows whether scored or not, and its scores."""

    snapshot: Snapshot
    rows: int
    bins: Callable[[], Bins]


class Nowcaster:
    """The nowcasts of one reading, whose triangle has a maturity.

    `window` is the length of the recent span, if the user chose one. `thresholds` are the times at
    which the threshold changed. `reference` says which steps of some counts are the reference.
    """

    def __init__(
        self,
        reading: Reading,
        window: int | None,
        thresholds: Sequence[int],
        reference: Callable[[Counts], Mask],
    ) -> None:
        self._reading, self._window, self._thresholds = reading, window, thresholds
        self._maturity = maturity = reading.triangle.maturity or 0
        self._step = nowcast_step(maturity)
        self._projection: Projection | None = None
        self._has_rows = self._is_dated = False
        self._status = Nowcast(withheld=self._too_little(0, 0))
        by_scale = reading.counts(Scope()) if reading.is_timed else []
        counts = next(
            (counts for counts in by_scale if counts.scale.step == nowcast_scale_step(maturity)),
            None,
        )
        if counts is None:
            return
        self._has_rows, self._counts, is_reference = True, counts, reference(counts)
        self._grid = grid = Grid.of(
            counts, reading.triangle.offset, maturity, reading.label_clock, is_reference
        )
        self._is_dated = (
            reading.label_clock != NO_TIME
            and counts.undated_positives <= _MOST_UNDATED * counts.positives.weight.sum()
        )
        if not self._is_dated:
            why = "the labels have no times, which show how long positives take to be reported"
            why = why if counts.undated_positives else "no positive is known yet"
            self._status = self._stalled() or Nowcast(withheld=why)
            return
        # By decision, the share of a step's labels that have come by each point within the step.
        self._phases = np.tile(np.arange(1, 49) / 48, (2, 1))
        if grid.step == DAY:
            self._phases = reading.triangle.labels.daily_progress(reading.triangle.offset)
        self._clock = (reading.label_clock - grid.start) / grid.step
        self._clock = min(self._clock, len(grid.rows) + grid.mature_age + 2)
        if self._clock % 1 == 0 and grid.reported_in(int(self._clock)) > 1e-9:
            self._clock += 1e-6  # labels that bear only a date: theirs is a step that has begun
        self._projection, self._status = self._project(grid, self._clock, _DRAWS)
        if stalled := self._stalled():
            self._projection, self._status = None, stalled
        self._mature = newest_steps(grid, grid.mature_at(self._clock))
        self._feeds = feeds_of(grid, self._mature, self._clock, self._phases)
        self._usual_error = grid.banding_error(grid.parts_of(self._mature))
        is_reference = is_reference & (counts.ends + maturity <= reading.label_clock)
        self._reference_level = measured(counts, is_reference)[0].value
        weight = counts.unit * counts.by_band(counts.positives, is_reference).sum()
        self._reference_positives = weight / rows_per_entity(counts, is_reference)
        is_short = is_reference.sum() * counts.scale.step < LEAST_STEPS * self._step
        if is_short and reading.blocking_since is not None:  # the first few days are no standard
            self._reference_level = math.nan

    @cached_property
    def recent_start(self) -> int:
        """The time at which the span of `recent` begins."""
        reading, step = self._reading, self._step
        if not (reading.is_timed and reading.counts(Scope())):
            return reading.end
        end = reading.end + (reading.triangle.offset - reading.end) % step
        length = self._window or min(end - recent_start(reading), self._maturity)
        return end - max(round(length / step), 1) * step

    def recent(self) -> Nowcast:
        """Return the nowcast of the newest steps, with its track record."""
        if not self._has_rows:
            return replace(self._status, track_record=TrackRecord())
        grid = self._grid
        nowcast = self.of_span(max(self.recent_start, grid.start), grid.time_of(len(grid.rows)))
        return replace(nowcast, track_record=self._track_record())

    def of_span(self, start: int, end: int, period: Measured | None = None) -> Nowcast:
        """Return the nowcast of the rows from one time up to another.

        Unless they are given as a `period`, the span's whole steps stand for it if it has any. So
        a span that begins with a change has no row from before it.
        """
        zone = self._reading.timezone
        nowcast = replace(self._status, start_time=moment(start, zone), end_time=moment(end, zone))
        if not self._is_dated:
            return nowcast
        grid = self._grid
        begins = grid.start + grid.step * np.arange(len(grid.rows))
        ends = np.minimum(begins + grid.step, self._reading.end)
        parts = (np.minimum(ends, end) - np.maximum(begins, start)) / np.maximum(ends - begins, 1)
        parts = parts.clip(0, 1)
        if period and start >= begins[0] and parts @ grid.counts:
            parts *= period.rows / (parts @ grid.counts)
        elif not period and (parts == 1) @ grid.counts:
            parts = np.floor(parts)
        if not parts @ grid.counts:
            return replace(nowcast, withheld=nowcast.withheld or "the span has no rows")
        if start >= begins[-1] and 2 * (end - start) < grid.step:  # its age is not its step's
            why = f"it is too short and too new for label ages in steps of {self._length(1)}"
            return replace(nowcast, withheld=nowcast.withheld or why)
        own = known = grid.class_weights(parts)
        if not period:
            error = grid.banding_error(parts)
            so_far = self._figures(known, error)
            if self._has_reviews:  # whose share in this span is its own
                so_far[_COST] = self._known_cost(parts)
        else:
            if start < begins[0] or not np.isin(parts, (0, 1)).all():
                own = self._period_weights(period)
            confusion = period.snapshot.confusion
            so_far = np.array([getattr(period.snapshot, name) for name in FIGURES], float)
            so_far[FIGURES.index("positives")] = confusion.tp + confusion.fn
            error = np.nan_to_num(so_far[:2] - self._figures(own, np.zeros(2))[:2])
        draws = np.full((len(FIGURES), 1), math.nan)
        if not nowcast.withheld and not parts[self._mature[-1] + 1 :].any():
            nowcast = replace(nowcast, withheld="its labels are all in")
        if self._projection and not nowcast.withheld:
            projection = self._for_periods if period else self._projection
            draws = self._final(own, projection.to_come(parts, known), error)
            if self._has_reviews:
                draws[_COST] += so_far[_COST] - self._figures(own, error)[_COST]
        forecasts = [Forecast.of(values) for values in draws]
        if self._projection and not nowcast.withheld:
            pull = self._pull(self._projection, forecasts, own)
            forecasts[0] = corrected(forecasts[0], pull, self._cases)
        usual = usual_weights(grid, self._feeds, parts, self._earlier_steps(parts))
        roc_auc, ap, recall, positives, cost = (
            Estimate(value, (low, high), float(now), float(then))
            for (value, low, high), now, then in zip(
                forecasts, so_far, self._figures(usual, self._usual_error), strict=True
            )
        )
        return replace(
            nowcast,
            known_share=positives.so_far / positives.value if positives.value else math.nan,
            roc_auc=roc_auc, average_precision=ap, recall=recall, positives=positives,
            total_cost=cost, projected_decay=self._is_decay(roc_auc, positives.value, start, end),
        )  # fmt: skip

    @cached_property
    def _for_periods(self) -> Projection:
        assert self._projection
        return self._projection.redrawn(_FEW_DRAWS)

    @cached_property
    def _has_reviews(self) -> bool:
        return bool((self._counts.rows.action == REVIEW).any())

    def _known_cost(self, parts: Floats) -> float:
        """Return what these parts of the grid's steps have cost so far."""
        counts, grid = self._counts, self._grid
        steps = (counts.starts - grid.start) // grid.step
        costs = counts.scored.costs(self._reading.prices, counts.is_positive)
        shares = np.where(steps < 0, 0, parts[steps.clip(0)])
        return float(counts.by_step(counts.scored, costs) @ shares * counts.unit)

    def _is_decay(self, roc_auc: Estimate, positives: float, start: int, end: int) -> bool:
        """Return whether a span is surely below the reference, by more than chance would give.

        The interval alone will not do, as it shrinks to a point while the labels come in. The
        reference is a sample too, so its error counts beside the span's own.
        """
        if not (roc_auc.interval[1] < self._reference_level and positives > 0):
            return False
        grid = self._grid
        pos, neg = (
            grid.positives[self._mature, ..., -1].sum(1),
            grid.latest.negatives[self._mature].sum((0, 1)),
        )
        placements = (neg.cumsum() - neg / 2) / max(neg.sum(), 1e-9)
        gaps = pos @ (placements - np.average(placements, weights=pos.sum(0)))  # whole steps' sums
        counts = self._counts
        positives /= rows_per_entity(counts, (counts.ends > start) & (counts.starts < end))
        both = grid.unit / positives + grid.unit / self._reference_positives
        error = math.sqrt(gaps @ gaps / pos.sum() * both)
        return roc_auc.value < self._reference_level - _DECAY_ERRORS * error

    def _project(self, grid: Grid, clock: float, draws: int) -> tuple[Projection | None, Nowcast]:
        """Return the projection at a clock, and a nowcast with no figures that gives its status.

        If there can be no projection it is None, and the nowcast says why it is withheld.
        """
        mature, end = newest_steps(grid, grid.mature_at(clock)), len(grid.rows)
        positives = round(grid.latest.positives[mature].sum())
        if len(mature) < LEAST_STEPS or positives < LEAST_MATURE_POSITIVES:
            return None, Nowcast(withheld=self._too_little(len(mature), positives))
        if mature[-1] + 1 >= end:
            return None, Nowcast(withheld="its labels are all in")
        projection = Projection(
            grid, mature, feeds_of(grid, mature, clock, self._phases), clock, draws
        )
        if projection.delay_change > _SURE:
            why = (
                f"the labels of {'flagged' if projection.flagged else 'passed'} rows seem to come "
                f"{'faster' if projection.faster else 'more slowly'} than they did"
            )
            return None, Nowcast(withheld=why, label_delay_changed=True)
        return projection, Nowcast()

    def _too_little(self, steps: int, positives: int) -> str:
        """Return the reason to withhold a nowcast that has only so much mature history."""
        return (
            f"it needs {self._length(LEAST_STEPS)} of mature rows with "
            f"{LEAST_MATURE_POSITIVES} positives, and has "
            + (f"{self._length(steps)} with {positives:,}" if steps else "none")
        )

    def _stalled(self) -> Nowcast | None:
        """Return a nowcast that says how the labels have stalled, if they have."""
        if not (stall := label_stall(self._reading)):
            return None
        silence = self._length(max(stall.silence // self._step, 1))
        why = f"the labels have stalled, {silence} behind the newest prediction"
        if stall.rows:
            why = f"no {stall.rows} row has had a label for {silence}, so labels seem stalled"
        return Nowcast(withheld=why, labels_stalled=True)

    def _length(self, steps: int) -> str:
        """Return a number of steps as a duration in words, such as "14 days"."""
        length = steps * self._step
        return duration_text(length) if length % DAY or length == DAY else f"{length // DAY} days"

    def _period_weights(self, period: Measured) -> ClassWeights:
        """Return the two classes of a period from its own rows, where it cuts through steps.

        Its weights are known by band and by decision, but not by both. They are taken to be
        independent, which is harmless, as no figure needs the two together.
        """
        grid, confusion = self._grid, period.snapshot.confusion
        money, weights = confusion.amounts or {}, confusion.to_dict()
        by_band, by_decision = [], []
        for bands, cells in zip(
            grid.banded(period.bins()), (("fn", "tp"), ("tn", "fp")), strict=True
        ):
            split = np.array([weights[cell] for cell in cells])
            by_band.append(np.outer(split / (split.sum() or 1), bands))
            by_decision.append(np.array([money.get(cell, 0) for cell in cells]) / grid.unit)
        return ClassWeights(*by_band, *by_decision)

    @cached_property
    def _prices(self) -> Floats:
        """The prices of tn, fp, fn and tp, where a flag is a review as often as it has been."""
        prices, counts = self._reading.prices.copy(), self._counts
        for label, events in enumerate((counts.negatives, counts.positives)):
            if reviewed := events.weight @ (events.action == REVIEW):
                flag, review = (outcome_of(label, np.array(action)) for action in (1, REVIEW))
                share = reviewed / (events.weight @ events.flagged)
                prices[flag] += share * (prices[review] - prices[flag])
        return prices[:4]

    def _figures(self, weights: ClassWeights, banding_error: Floats) -> Floats:
        """Return the FIGURES of some rows on the first axis, and any draws on the second.

        `banding_error` is added to ROC-AUC and average precision, to make up for the wide bands.
        """
        pos, neg = weights.positives.sum(-1), weights.negatives.sum(-1).clip(0)
        ranking = areas(weights.positives.sum(-2), weights.negatives.sum(-2).clip(0))
        (tn, fp, fn, tp), cost = self._prices, 0
        for prices, weight, money in (
            ((fn, tp), pos, weights.positive_money),
            ((tn, fp), neg, weights.negative_money),
        ):
            fixed, rate = np.array(prices).T
            cost += weight @ fixed + money @ rate
        with np.errstate(invalid="ignore"):
            recall = pos[..., 1] / pos.sum(-1) * (math.nan if self._reading.hides_outcomes else 1)
        unit = self._grid.unit
        ranking = (ranking.T + banding_error).T.clip(0, 1)
        return np.array([*ranking, recall, unit * pos.sum(-1), unit * cost])

    def _final(self, known: ClassWeights, more: ClassWeights, own_error: Floats) -> Floats:
        """Return draws of the final FIGURES, from what is `known` and draws of `more` to come.

        The more is known, the more the span's own banding error counts against the usual one.
        """
        final = ClassWeights(
            *(so_far + to_come for so_far, to_come in zip(known, more, strict=True))
        )
        share = np.ones(len(final.positives))
        for now, then in zip(known[:2], final[:2], strict=True):
            share *= (now.sum() / np.maximum(then.sum((1, 2)), 1e-9)).clip(0, 1)
        usual_error = self._usual_error
        return self._figures(final, usual_error + share[:, None] * (own_error - usual_error))

    def _earlier_steps(self, parts: Floats) -> Index:
        """Return the steps to compare a span with: the mature, if any, of its own threshold."""
        grid, used, enough = self._grid, np.flatnonzero(parts), LEAST_STEPS // 2
        end = min(grid.time_of(int(used[-1]) + 1), self._reading.end)
        first = max([0, *(self._grid.step_from(time) for time in self._thresholds if time < end)])
        earlier = self._mature[(self._mature >= first) & (self._mature < used[0])]
        if len(earlier) < enough:
            earlier = np.arange(max(used[0] - BASELINE_STEPS, first), used[0])
        return np.asarray(earlier[:0] if first and len(earlier) < enough else earlier)

    def _pull(
        self, projection: Projection, forecasts: Sequence[Forecast], known: ClassWeights
    ) -> float:
        """Return the way from a span's ROC-AUC to the usual level, times its unreported share."""
        positives = forecasts[FIGURES.index("positives")].value / self._grid.unit
        unreported = max(1 - known.positives.sum() / max(positives, 1e-9), 0)
        return float(unreported * (projection.usual_level - forecasts[0].value))

    @property
    def _recent_steps(self) -> int:
        return len(self._grid.rows) - max(self._grid.step_from(self.recent_start), 0)

    @cached_property
    def _cases(self) -> list[Case]:
        """Earlier spans like the recent one, oldest first, nowcast as each of them ended."""
        if not (self._is_dated and len(self._mature)):
            return []
        grid, steps, cases = self._grid, self._recent_steps, []
        for end in range(int(self._mature[-1]) + 1, steps, -steps)[:_MOST_CASES]:
            then = grid.as_of(end)
            projection, _ = self._project(then, end, _FEW_DRAWS)
            if projection is None:
                continue
            parts = then.parts_of(np.arange(end - steps, end))
            known = then.class_weights(parts)
            draws = self._final(known, projection.to_come(parts, known), self._usual_error)
            forecasts = [Forecast.of(values) for values in draws]
            pull, final = self._pull(projection, forecasts, known), grid.fine_areas(parts)[0]
            if not math.isnan(pull + final):
                cases.append(Case(end, forecasts[0], pull, float(final)))
        return cases[::-1]

    def _track_record(self) -> TrackRecord:
        """Return the earlier cases as a report shows them, with their coverage and mean error."""
        spans = []
        for end, (value, low, high), _, final in self._cases:
            times = (self._grid.time_of(step) for step in (end - self._recent_steps, end))
            first, last = (moment(time, self._reading.timezone) for time in times)
            spans.append(PastSpan(first, last, value, (low, high), final))
        if not spans:
            return TrackRecord()
        return TrackRecord(
            cases=len(spans),
            coverage=float(
                np.mean([span.interval[0] <= span.final <= span.interval[1] for span in spans])
            ),
            roc_auc_error=float(np.mean([abs(span.value - span.final) for span in spans])),
            spans=tuple(spans),
        )
