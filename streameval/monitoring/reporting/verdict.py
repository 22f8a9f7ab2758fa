"""Verdict: a monitor's alarms, incidents, reference and present level, as a report holds them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np

from streameval.evaluation.times import NO_TIME, microseconds
from streameval.explain import Explainer, Explanation
from streameval.judging.alarm import FOR_EVER, Alarm, AlarmRecord, Scope
from streameval.judging.bands import lowest_score
from streameval.judging.counts import Counts
from streameval.judging.excess import excess_of
from streameval.judging.incidents import Cause, Incident, causes_of
from streameval.judging.judge import Acceptance, Hearing, Names
from streameval.judging.kinds import RANKING
from streameval.judging.levels import (
    Level,
    Measurement,
    Reference,
    least_recent_length,
    mean_roc_auc,
    measured,
    recent_start,
)
from streameval.judging.reading import Reading
from streameval.judging.scales import WEEK
from streameval.judging.standing import Standing
from streameval.judging.triangle import ALL_ROWS
from streameval.metrics.numeric import Mask
from streameval.monitoring.judging import Heard
from streameval.monitoring.reporting.review import decile_keys, stability_of
from streameval.nowcast import Nowcaster
from streameval.report.stability import Stability

_MOST_SLICED = 50  # of the incidents and alarms that have ended


class Verdict:
    """What a hearing comes to. Rows are mature if they lie before the place `mature_until`."""

    def __init__(
        self,
        hearing: Hearing,
        heard: Heard,
        explainer: Explainer,
        nowcaster_of: Callable[[Reading, Callable[[Counts], Mask]], Nowcaster | None],
        mature_until: int,
    ) -> None:
        self._hearing, self.reading = hearing, hearing.reading
        self._explainer, self._mature_until = explainer, mature_until
        self._nowcaster_of, self._windows, self.status = nowcaster_of, heard.windows, heard.status
        self._records = hearing.shown()
        # With no alarms wanted there are no incidents, but `now` must still not span a break.
        is_wanted = hearing.terms.sensitivity is not None
        self._causes = causes_of(self._records if is_wanted else hearing.records(RANKING, Scope()))
        self._spans = [self._span_of(cause) for cause in self._causes]

    @cached_property
    def nowcaster(self) -> Nowcaster | None:
        """The nowcaster, which is told which of the champion's steps are the reference."""
        return self._nowcaster_of(
            self.reading, lambda counts: self._reference_steps(counts, Scope(), FOR_EVER)
        )

    @cached_property
    def incidents(self) -> tuple[Incident, ...]:
        """Every incident, the oldest first."""
        if not self._records:
            return ()
        sliced_from = len(self._causes) - _MOST_SLICED
        return tuple(
            self._incident(cause, *span, is_sliced=at >= sliced_from or cause.status == "open")
            for at, (cause, span) in enumerate(zip(self._causes, self._spans, strict=True))
        )

    @cached_property
    def alarms(self) -> tuple[Alarm, ...]:
        """Every alarm, in the order raised, with its incident and its explanation."""
        incident_of = {id: incident for incident in self.incidents for id in incident.alarms}
        alarms = []
        for at, record in enumerate(self._records):
            alarm, incident = self._hearing.alarm(record), incident_of.get(record.id)
            explanation = None
            if record.kind.needs_labels and incident:
                explanation = incident.explanation
            elif record.kind.needs_labels:
                is_sliced = alarm.active or at >= len(self._records) - _MOST_SLICED
                explanation = self._explained(record, record.onset, record.end, is_sliced)
            id = incident.id if incident else None
            alarms.append(replace(alarm, incident=id, explanation=explanation))
        return tuple(alarms)

    def now(self) -> Level | None:
        """Return the champion's level on its newest rows, since whatever changed it last."""
        if not self.reading.counts(Scope()):
            return None
        if self.reading.has_no_order:
            return self._level(Scope(), 0, self.reading.end)
        edges: list[int | None] = [restart.since for restart in self._hearing.terms.deployments]
        edges += [end for _, end in self._hearing.seams(0)]
        for cause, span in zip(self._causes, self._spans, strict=True):
            if cause.by_gravity[0].scope == Scope():
                edges += span if cause.status == "recovered" else span[:1]
        start = recent_start(self.reading)
        if self.nowcaster and self.reading.end > self._mature_until:
            start = min(start, self.nowcaster.recent_start)
        passed = [edge for edge in edges if edge is not None and edge < self.reading.end]
        return self._level(Scope(), max([start, *passed]), self.reading.end)

    def standing(self) -> Standing:
        """Return how the champion's newest rows stand, since the last recovery or seam."""
        ends = [end for _, end in self._hearing.seams(0)]
        for cause, (_, end) in zip(self._causes, self._spans, strict=True):
            if end and cause.status == "recovered" and cause.by_gravity[0].scope == Scope():
                ends.append(end)
        standing = Standing.of(self._hearing, self._windows, max(ends, default=NO_TIME))
        is_empty = bool(self._hearing.terms.pinned and not self._hearing.pinned(Scope()))
        return standing._replace(lacks_pinned_rows=is_empty)

    def reference(self, now: Level | None) -> tuple[Reference | None, Stability | None]:
        """Return the champion's reference, without the rows that are the level `now`.

        With it comes what holds any period's scores against it.
        """
        untils = [microseconds(now.start_time) if now.start_time else now.start_row] if now else []
        if now and self._hearing.judge.acceptances:
            untils.append(FOR_EVER)
        for until in untils:
            if not math.isnan((reference := self._reference(Scope(), FOR_EVER, until)).roc_auc):
                rows = self._reference_rows(Scope(), FOR_EVER, until)
                return reference, stability_of(self.reading, *rows)
        return None, None

    def newest_levels(self) -> dict[tuple[Names, bool], Level]:
        """Return each model's and segment's level, by its names and whether its rows are mature.

        One is of the newest rows, with the labels so far. Given a maturity, the other is of as long
        a span of the newest mature rows. Both are of whole steps, which are the same for all.
        """
        reading, levels = self.reading, {}
        if not reading.counts(Scope()):
            return {}
        length = reading.end - recent_start(reading)
        step, offset = reading.triangle.scales(dimension=0)[0].step, reading.triangle.offset
        ends = {False: reading.end + (offset - reading.end) % step}
        if NO_TIME < self._mature_until < FOR_EVER:
            ends[True] = min(self._mature_until - (self._mature_until - offset) % step, ends[False])
        for (scope, names), (is_mature, end) in product(
            self._hearing.terms.scopes.items(), ends.items()
        ):
            for counts in reading.counts(scope):
                if counts.scale.step == step:
                    steps = (counts.ends > end - length) & (counts.ends <= end)
                    roc_auc = measured(counts, steps)[0]
                    recall = self._recall(scope, counts, steps, end)
                    levels[names, is_mature] = Level(roc_auc=roc_auc, recall=recall)
        return levels

    def explanation(self, since: int) -> Explanation:
        """Return what changed since a time: row by row, or by steps if too few rows are kept."""
        exact, evidence = self._explainer.explain(since, None), self._explainer.evidence
        if not self._explainer.gap or evidence.start <= since - 12 * WEEK:
            return self._as_known(exact)
        return self._as_known(self._by_steps(Scope(), since, None, exact))

    def acceptances(self, id: str) -> list[Acceptance] | None:
        """Return what accepting an open incident comes to, or None if none has this id."""
        for cause, (onset, _) in zip(self._causes, self._spans, strict=True):
            if self._records and cause.harms[0].id == id and cause.status == "open":
                place = max(self.reading.end, *(record.raised for record in cause.records))
                scopes = dict.fromkeys(record.scope for record in cause.harms)
                return [Acceptance(scope, place, onset) for scope in scopes]
        return None

    def _span_of(self, cause: Cause) -> tuple[int, int | None]:
        """Return where an incident began and ended, by its gravest alarms and every label."""
        lead = cause.by_gravity[0]
        alike = [r for r in cause.harms if (r.kind, r.scope) == (lead.kind, lead.scope)]
        end = None if cause.status == "open" else alike[-1].end
        whole, earliest = replace(lead, end=end), lead.onset - 2 * lead.window
        earlier = [
            r for r in self._hearing.records(lead.kind, lead.scope) if r.raised < lead.raised
        ]
        earliest = max([earliest, *(record.end or earliest for record in earlier)])
        if lead.is_inherited or not self.reading.counts(lead.scope):
            return lead.onset, end
        counts = self._counts_around(lead.scope, lead.onset, end)
        is_over = cause.status == "recovered"
        with np.errstate(all="ignore"):
            onset, last = self._hearing.watch(lead.kind, lead.scope).span_of(
                whole, counts, earlier, earliest, self.reading.steps_now(counts), is_over=is_over
            )
        return onset, last if is_over else end

    def _counts_around(self, scope: Scope, start: int, end: int | None) -> Counts:
        """Return the finest counts that have a span, and enough rows before it to compare."""
        length = max((end or self.reading.end) - start, least_recent_length(self.reading))
        return self.reading.finest_from(scope, start - 2 * length)

    def _incident(self, cause: Cause, onset: int, end: int | None, *, is_sliced: bool) -> Incident:
        """Return the incident of a cause that lasted from the place `onset` until `end`."""
        reading, records = self.reading, cause.by_gravity
        lead = records[0]
        names = self._hearing.terms.scopes[lead.scope]
        end_row = next((record.rows[2] for record in records if end and record.end == end), None)
        if end is not None and end_row is None:
            end_row = reading.rows_before(end) - 1
        return Incident(
            id=cause.harms[0].id,
            status=cause.status,
            kind=lead.kind.name,
            **names._asdict(),
            onset_time=reading.time_of(onset),
            onset_row=lead.rows[0] if lead.is_inherited else reading.rows_before(onset),
            end_time=None if end is None else reading.time_of(end),
            end_row=end_row,
            alarms=tuple(record.id for record in records),
            before=self._reference(lead.scope, onset, onset),
            since=self._level(lead.scope, onset, min(end or FOR_EVER, reading.end)),
            explanation=self._explained(lead, onset, end, is_sliced),
        )

    def _level(self, scope: Scope, start: int, end: int) -> Level:
        """Return a span's level: measured on its mature rows if those are most, or else nowcast."""
        reading = self.reading
        level = Level(
            start_time=reading.time_of(start),
            end_time=reading.time_of(end),
            start_row=reading.rows_before(start) if reading.counts(Scope()) else 0,
        )
        if not reading.counts(scope):
            return level
        counts = reading.finest_from(scope, start)
        steps = (counts.starts >= start) & (counts.starts < end)
        if start <= reading.triangle.extent[0] or not steps.any():
            steps = (counts.ends > start) & (counts.starts < end)
        if end > self._mature_until and counts.labelled_share(steps) < 1 - 1e-9:
            if 2 * self._mature_until < start + end:
                return self._estimated(level, scope, start, end)
            steps &= counts.ends <= self._mature_until
            last = int(counts.ends[steps].max(initial=start))
            level = replace(level, end_time=reading.time_of(last))
        recall = self._recall(scope, counts, steps, end)
        return replace(level, roc_auc=measured(counts, steps)[0], recall=recall)

    def _recall(self, scope: Scope, counts: Counts, steps: Mask, place: int) -> Measurement:
        """Return the recall of those of some steps that had the threshold in use before a place."""
        if self.reading.hides_outcomes:
            return Measurement()
        restarts = self._hearing.terms.restarts.get(("cost", scope.model), ())
        since = max(
            (new.place for new in restarts if new.cause and new.place < place), default=None
        )
        if since is not None:  # a threshold moves between two rows, so maybe early in a step
            steps = steps & (counts.starts + counts.scale.step // 2 >= since)
        return measured(counts, steps)[1]

    def _estimated(self, level: Level, scope: Scope, start: int, end: int) -> Level:
        if not (self.nowcaster and scope == Scope()):
            return replace(level, is_estimate=True)
        nowcast = self.nowcaster.of_span(start, end)
        roc_auc, recall = (
            Measurement(guess.value, guess.interval) for guess in (nowcast.roc_auc, nowcast.recall)
        )
        return replace(level, is_estimate=True, roc_auc=roc_auc, recall=recall)

    def _reference(self, scope: Scope, place: int, until: int) -> Reference:
        """Return the reference that held at a place, of the rows before another."""
        if not self.reading.counts(scope):
            return Reference()
        counts, steps = self._reference_rows(scope, place, until)
        if not steps.any():
            return Reference()
        seams = [start for start, _ in self._hearing.seams(scope.model)]
        return Reference(
            start_time=self.reading.time_of(int(counts.starts[steps][0])),
            end_time=self.reading.time_of(int(counts.ends[steps][-1])),
            roc_auc=mean_roc_auc(counts, steps, seams),
            recall=self._recall(scope, counts, steps, place).value,
            is_mature=bool(counts.ends[steps][-1] <= self._mature_until),
            psi_edges=tuple(
                lowest_score(key, counts.level)
                for key in decile_keys(self.reading, counts, steps).tolist()
            ),
        )

    def _reference_rows(self, scope: Scope, place: int, until: int) -> tuple[Counts, Mask]:
        """Return the steps of that reference: its mature ones, if it has any."""
        counts = self.reading.finest_from(scope, NO_TIME)
        steps = self._reference_steps(counts, scope, place) & (counts.row_counts > 0)
        if not self._hearing.pinned(scope):
            steps &= counts.ends <= until
        mature = steps & (counts.ends <= self._mature_until)
        return counts, mature if mature.any() else steps

    def _reference_steps(self, counts: Counts, scope: Scope, place: int) -> Mask:
        """Return the steps before a place that are the reference there, and are in no incident."""
        records = self._hearing.records(RANKING, scope)
        earlier = [record for record in records if record.raised <= place]
        steps = self._hearing.watch(RANKING, scope).reference_steps(counts, earlier, place)
        for cause, (onset, end) in zip(self._causes, self._spans, strict=True):
            if cause.status != "accepted" and cause.by_gravity[0].scope in (
                scope,
                Scope(scope.model),
            ):
                steps &= (counts.ends <= onset) | (counts.starts >= (end or FOR_EVER))
        return steps

    def _explained(
        self, lead: AlarmRecord, onset: int, end: int | None, is_sliced: bool
    ) -> Explanation | None:
        """Return what the champion's rows have cost in a span, and in which slices."""
        if lead.scope.model:
            return None
        within = None if lead.scope.dimension == ALL_ROWS else lead.scope[1:]
        exact = Explanation(
            since=self.reading.time_of(onset),
            since_row=None if self.reading.is_timed else onset,
            withheld=f"only the newest {_MOST_SLICED} are searched",
        )
        if is_sliced:
            exact = self._explainer.explain(onset, end, within)
        return self._as_known(self._by_steps(lead.scope, onset, end, exact))

    def _as_known(self, explanation: Explanation) -> Explanation:
        """Return an explanation without recall and precision, if blocks hide what they need."""
        if not self.reading.hides_outcomes:
            return explanation
        before, after = (
            side and replace(side, recall=math.nan, precision=math.nan)
            for side in (explanation.before, explanation.after)
        )
        return replace(explanation, before=before, after=after)

    def _by_steps(
        self, scope: Scope, since: int, end: int | None, exact: Explanation
    ) -> Explanation:
        """Return the triangle's totals for a span, with the slices that the kept rows show."""
        reading = self.reading
        if not (every := reading.counts(scope)) or since < every[-1].starts[0]:
            return exact
        counts = self._counts_around(scope, since, end)
        if counts.is_late and reading.end - since > counts.scale.step * counts.scale.exact_ages:
            counts = every[-1]
        span = (counts.ends > since) & (counts.starts < (end or FOR_EVER))
        if not span.any():
            return exact
        totals = excess_of(reading, counts, span, self._reference_steps(counts, scope, since))
        if totals.withheld:
            return exact
        caveat = exact.caveat
        if exact.withheld and any(self._explainer.dimensions.values()):
            caveat = f"No slice is named, as {exact.withheld}."
        return replace(
            totals, since=exact.since, since_row=exact.since_row, slices=exact.slices, caveat=caveat
        )
