"""Judge: the alarms of every kind and scope, worked out from a triangle.

The alarms are a function of the triangle: at each reading the stream is judged again, check by
check, as it stood then. So neither the order of the rows nor earlier readings change them. The
judge remembers two things only. One is the alarms from before the steps that the finest scale
can still judge. The other is their ids, which hold even if a late row moves an alarm.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import NO_TIME
from streameval.judging.alarm import FOR_EVER, Alarm, AlarmRecord, Scope
from streameval.judging.deployments import Deployment, are_on_other_scales
from streameval.judging.kinds import KINDS, RANKING, SCORES, Kind, kind_named
from streameval.judging.reading import Reading
from streameval.judging.sensitivity import Sensitivity
from streameval.judging.triangle import ALL_ROWS
from streameval.judging.watch import Restart, Watch

_SEGMENTS_SHARING = 100  # each segment has one part in so many of its dimension's false alarms


class Names(NamedTuple):
    """What a scope is called. The model has no name if it is the only one."""

    model: str | None = None
    dimension: str | None = None
    segment: str | None = None


@dataclass(frozen=True)
class Terms:
    """What is to be judged, and how.

    - `sensitivity` is None if no alarms are wanted. The champion's ranking is judged even so, as
      its reference must not follow it down.
    - `scopes` are those to judge, with each model over all rows before any segment.
    - `restarts` are by kind and model.
    - `deployments` restart the champion's scores, as a new version has a scale of its own.
    - `pinned`, if given, is the span of places that the user chose as the reference.
    """

    sensitivity: Sensitivity | None
    is_priced: bool
    scopes: Mapping[Scope, Names]
    restarts: Mapping[tuple[str, int], Sequence[Restart]] = field(default_factory=dict)
    deployments: Sequence[Deployment] = ()
    pinned: tuple[int, int] | None = None
    hides_outcomes: bool = False

    def kinds(self, scope: Scope) -> list[Kind]:
        """Return the kinds of alarm that a scope has, the gravest first."""
        if not self.sensitivity:
            return []
        return [
            kind
            for kind in map(kind_named, KINDS)
            if self.sensitivity.min_change[kind.name] < math.inf
            and (self.is_priced or not kind.needs_cost)
            and (self.hides_outcomes or not kind.needs_blocks)
            and (kind.per_model or not scope.model)
        ]

    def watched(self) -> Iterator[tuple[Kind, Scope]]:
        """Yield each kind and scope that is judged, after all those whose alarms it heeds."""
        for scope in self.scopes:
            kinds = self.kinds(scope)
            if scope == Scope() and RANKING not in kinds:
                kinds = [RANKING, *kinds]
            yield from ((kind, scope) for kind in sorted(kinds, key=lambda kind: kind.needs_labels))


class Acceptance(NamedTuple):
    """A person's word, given at a `place`, that a model's level `since` another is as it should be.

    It holds for all the model's rows or, with a dimension, for one segment.
    """

    scope: Scope
    place: int
    since: int


@dataclass(frozen=True)
class Judge:
    """The alarms as they were last worked out. It is a value: a change gives a new one.

    No row or label has come since for the checks up to `judged_until`. Those up to `fixed_until`
    were judged by an earlier release, and are never judged again.
    """

    records: tuple[AlarmRecord, ...] = ()
    acceptances: tuple[Acceptance, ...] = ()
    judged_until: int = NO_TIME
    fixed_until: int = NO_TIME

    def touched(self, place: int) -> Self:
        """Return the judge once the triangle has changed from a place on."""
        return self if place >= self.judged_until else replace(self, judged_until=place)

    def accepting(self, acceptances: Sequence[Acceptance]) -> Self:
        new = replace(self, acceptances=(*self.acceptances, *acceptances))
        return new.touched(min(acceptance.place for acceptance in acceptances) - 1)

    def merged(
        self, other: Self, places: int, rows: int, codes: Sequence[NDArray[np.int16]]
    ) -> Self:
        """Return the judge of both streams, which has all of them to judge again.

        The other's rows come so many `places` and `rows` later. `codes` has, for each dimension,
        our code at each of the other's, or a negative one for a segment with no figures of its own.
        """

        def ours(scope: Scope) -> Scope:
            if scope.dimension == ALL_ROWS:
                return scope
            return scope._replace(segment=int(codes[scope.dimension][scope.segment]))

        records: list[AlarmRecord] = []
        theirs = (record.moved(ours(record.scope), places, rows) for record in other.records)
        for record in sorted([*self.records, *theirs], key=lambda record: record.raised):
            alike = (old for old in records if (old.kind, old.scope) == (record.kind, record.scope))
            if not any(old.span[1] > record.raised for old in alike):  # both raised that one
                records.append(record)
        acceptances = [
            Acceptance(ours(scope), place + places, since + places)
            for scope, place, since in other.acceptances
        ]
        fixed_until = NO_TIME if other.fixed_until == NO_TIME else other.fixed_until + places
        return type(self)(
            records=tuple(records),
            acceptances=(*self.acceptances, *acceptances),
            fixed_until=max(self.fixed_until, fixed_until),
        )


class Hearing:
    """A judge at work on one reading, under some terms.

    `rejudge` brings `judge` up to date. The other methods say what it has found, and build the
    Watch that judges each kind of alarm in each scope.
    """

    def __init__(self, judge: Judge, reading: Reading, terms: Terms) -> None:
        self.judge, self.reading, self.terms = judge, reading, terms
        self._records: dict[tuple[Kind, Scope], list[AlarmRecord]] = defaultdict(list)
        for record in judge.records:
            self._records[record.kind, record.scope].append(record)
        self._watches: dict[tuple[Kind, Scope], Watch] = {}
        self._is_jump: dict[AlarmRecord, bool] = {}

    @property
    def is_up_to_date(self) -> bool:
        """Whether no check has been added or changed, of those that all kinds can judge."""
        return not self.reading.triangle.extent or self.judge.judged_until == self._newest_check - 1

    @property
    def _newest_check(self) -> int:
        """The end of the newest step that can be judged both with labels and without."""
        finest = self.reading.triangle.scales()[0]
        return min(self.reading.judged_until(finest, needs) for needs in (False, True))

    def rejudge(self) -> Judge:
        """Judge every check that may have changed, and return the judge that remembers it."""
        reading, earlier, self._records = self.reading, self._records, defaultdict(list)
        if not reading.triangle.extent:
            self._records = earlier
            return self.judge
        for kind, scope in () if reading.has_no_order else self.terms.watched():
            old = earlier[kind, scope]
            resume = self._resume(scope, old)
            kept = [
                record.reopened() if (record.end or NO_TIME) > resume else record
                for record in old
                if record.raised <= resume
            ]
            with np.errstate(all="ignore"):
                records = self.watch(kind, scope).run(kept, resume)
            dropped = [record for record in old if record.raised > resume]
            self._records[kind, scope] = [self._completed(record, dropped) for record in records]
        self.judge = replace(
            self.judge,
            records=tuple(record for records in self._records.values() for record in records),
            judged_until=self._newest_check - 1,
        )
        return self.judge

    def records(self, kind: Kind, scope: Scope) -> list[AlarmRecord]:
        return self._records[kind, scope]

    def shown(self) -> list[AlarmRecord]:
        """Return the records of the alarms that are wanted, in the order that they were raised."""
        terms = self.terms
        records = [
            record
            for record in self.judge.records
            if record.scope in terms.scopes and record.kind in terms.kinds(record.scope)
        ]
        return sorted(records, key=self._order)

    def alarm(self, record: AlarmRecord) -> Alarm:
        """Return a record as users see it, with times and with the names of its scope."""
        return record.to_alarm(self.reading.time_of, *self.terms.scopes[record.scope])

    def status(self) -> dict[str, str]:
        """Return, for each kind, how things stand for the champion over all rows."""
        with np.errstate(all="ignore"):
            return {kind.name: self._status(kind) for kind in self.terms.kinds(Scope())}

    def watch(self, kind: Kind, scope: Scope) -> Watch:
        """Return the watch of a kind and scope, given the graver alarms as they stand."""
        if (kind, scope) in self._watches:
            return self._watches[kind, scope]
        terms, whole = self.terms, Scope(scope.model)
        sensitivity = terms.sensitivity if kind in terms.kinds(scope) else None
        sensitivity = sensitivity or Sensitivity.parse()
        # Each model, and each dimension, has an equal part of the false alarms that are allowed.
        sharing = len({(judged.model, judged.dimension) for judged in terms.scopes})
        if scope != whole:
            sharing *= _SEGMENTS_SHARING
        accepted = [
            Restart(acceptance.place, acceptance.since, "accepted")
            for acceptance in self.judge.acceptances
            if acceptance.scope in (scope, whole)
        ]
        deployed = [
            Restart(deployment.start, deployment.since, "new version")
            for deployment in terms.deployments
            if kind is SCORES and not scope.model
        ]
        watch = Watch(
            kind=kind,
            scope=scope,
            series=cache(partial(self.reading.series, kind, scope)),
            prices=self.reading.prices,
            is_timed=self.reading.is_timed,
            min_change=sensitivity.min_change[kind.name],
            budget=sensitivity.false_alarm_every * sharing,
            restarts=(*terms.restarts.get((kind.name, scope.model), ()), *deployed, *accepted),
            graver=self._graver(kind, scope),
            blind=self._blind(kind, scope),
            pinned=self.pinned(scope),
        )
        if scope == Scope():  # which is asked for again; the others would only take up memory
            self._watches[kind, scope] = watch
        return watch

    def pinned(self, scope: Scope) -> tuple[int, int] | None:
        """Return the span that the user chose as the reference, if a scope has positives in it."""
        if not (self.terms.pinned and self.reading.counts(scope)):
            return None
        start, end = self.terms.pinned
        counts = self.reading.finest_from(scope, start)
        steps = (counts.starts >= start) & (counts.ends <= end)
        return (start, end) if counts.by_band(counts.positives, steps).any() else None

    def seams(self, model: int) -> list[tuple[int, int]]:
        """Return the spans in which a model's scores jumped to another scale, or back.

        Rows from both sides of a seam rank badly together, however well each side does.
        """
        deployments = () if model else self.terms.deployments
        seams = [
            (start, max(since, start + 1)) for start, since, rescales in deployments if rescales
        ]
        for record in self._records[SCORES, Scope(model)]:
            if record not in self._is_jump:
                self._is_jump[record] = self._has_jumped(record)
            if self._is_jump[record]:
                seams.append((record.onset, record.onset + max(record.step, 1)))
                if record.end and record.ended_by == "recovery":
                    seams.append((record.end - 2 * max(record.window, 1), record.end))
        return sorted(seams)

    def _has_jumped(self, record: AlarmRecord) -> bool:
        """Return whether the scores moved to another scale at an alarm's onset."""
        if not self.reading.counts(record.scope):
            return False
        length = max(record.raised - record.onset, record.window)
        counts = self.reading.finest_from(record.scope, record.onset - length)
        length = max(length, 2 * counts.scale.step)
        before = (counts.ends <= record.onset) & (counts.ends > record.onset - length)
        since = (counts.starts >= record.onset) & (counts.starts < record.onset + length)
        since &= counts.starts < record.span[1]
        return are_on_other_scales(
            np.array([counts.by_band(counts.traffic, steps) for steps in (before, since)])
        )

    def _blind(self, kind: Kind, scope: Scope) -> list[tuple[int, int]]:
        """Return the spans of places across which a kind cannot be judged in a scope."""
        spans = self.seams(scope.model) if kind is RANKING else []
        if kind.needs_blocks and self.reading.blocking_since is not None:
            spans += [(NO_TIME, self.reading.blocking_since)]
        # The champion's alerts are the rows that get their labels first. While it is broken, a
        # challenger's young rows read differently, though the challenger is as it was.
        if (
            scope.model
            and kind.needs_labels
            and any(counts.is_late for counts in self.reading.counts(Scope()))
        ):
            spans += [record.span for record in self._records[RANKING, Scope()]]
        return spans

    def _graver(self, kind: Kind, scope: Scope) -> list[AlarmRecord]:
        """Return the alarms that one of this kind and scope may be a mere symptom of."""
        whole, kinds = Scope(scope.model), self.terms.kinds(scope)
        harms = [other for other in kinds if other.is_harm and kind.needs_labels]
        causes = [
            (other, scope) for other in harms if KINDS.index(other.name) < KINDS.index(kind.name)
        ]
        if scope != whole:
            causes += [(other, whole) for other in kinds if other is kind or other in harms]
        return [record for cause in causes for record in self._records[cause]]

    def _resume(self, scope: Scope, records: Sequence[AlarmRecord]) -> int:
        """Return the place after which a scope's checks are judged again.

        That is all of them, until a scale drops steps. Its older steps then lack their reference,
        so they are judged again only if they have changed. Even then, an alarm that was raised
        among them stays, as it could not be found a second time.
        """
        reading, offset, newest = self.reading, self.reading.triangle.offset, self.reading.end - 1
        newest_runs = {
            counts.scale.step: newest - (newest - offset) % counts.scale.run_length
            for counts in reading.counts(scope)
            if counts.scale.run_length * 2 < reading.end - reading.triangle.extent[0]
            and not reading.holds(counts, NO_TIME)
        }
        settled = [
            place
            for record in records
            for place in (record.raised, record.end)
            if place is not None and place <= newest_runs.get(record.step, NO_TIME)
        ]
        resume = min(max(newest_runs.values(), default=NO_TIME), self.judge.judged_until)
        return max(resume, self.judge.fixed_until, *settled)

    def _completed(self, record: AlarmRecord, dropped: list[AlarmRecord]) -> AlarmRecord:
        """Return a record with its rows' numbers and its id.

        It takes the id of a `dropped` record of the same time, which then leaves that list.
        """
        before = self.reading.rows_before
        rows = list(record.rows or (before(record.onset), before(record.raised) - 1))
        if record.end is not None and len(rows) == 2:
            rows.append(before(record.end) - 1)
        if record.id:
            return replace(record, rows=tuple(rows))
        if same := next((old for old in dropped if old.overlaps(record)), None):
            dropped.remove(same)
            return replace(record, rows=tuple(rows), id=same.id)
        names = self.terms.scopes.get(record.scope, Names())[1:]
        identity = ascii((record.kind.name, record.scope.model, *names, record.raised)).encode()
        return replace(record, rows=tuple(rows), id=hashlib.sha256(identity).hexdigest()[:12])

    def _order(self, record: AlarmRecord) -> tuple[int, int, str, int]:
        """Return the key that sorts alarms by when they were raised, and then by scope and kind."""
        names = self.terms.scopes[record.scope]
        segment = "" if names.segment is None else f"{record.scope.dimension} {names.segment}"
        return record.raised, record.scope.model, segment, KINDS.index(record.kind.name)

    def _status(self, kind: Kind) -> str:
        """Return "alarm", or "watching" if a plain change would show, or else "not enough data"."""
        records, watch = self._records[kind, Scope()], self.watch(kind, Scope())
        if any(record.end is None for record in records):
            return "alarm"
        if self.reading.triangle.extent and not self.reading.has_no_order:
            for series, contrast in watch.contrasts(records, FOR_EVER):
                if (
                    watch.is_telling(series, contrast) & watch.may_judge(series, [], FOR_EVER)
                ).any():
                    return "watching"
        return "not enough data"
