"""Groups: one store for the summaries of every model, period and segment."""

from collections.abc import Callable, Collection, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial, reduce
from typing import Any, Final, Literal, NamedTuple, Self

import numpy as np

from streameval.evaluation.rows import NO_SEGMENT, Rows, split
from streameval.monitoring.breakdown.clusters import ClusteredSummary
from streameval.monitoring.settings import AUTO, MonitorSettings
from streameval.report.parts import Part
from streameval.sketch.two_cores import on_two_cores
from streameval.state import Piece, State, from_state, saved_by_hand, schema_of, to_state

MATURE: Final = "mature"  # as a period: all the mature ones together

_WORTH_TWO_CORES = 2**16  # rows; set with `python -m simulations.accuracy.explain speed`
_POOLED_AT_ONCE = 16  # summaries

PeriodKey = int | Literal["mature"] | None


class Group(NamedTuple):
    """Some rows: those of a period, or of a segment, or all of them.

    `Group()` is every row, `Group(start)` the period that begins at `start`, and
    `Group(dimension=0, value=3)` one segment.
    """

    period: PeriodKey = None
    dimension: int | None = None
    value: int | None = None


class _SummaryOnDisk(ClusteredSummary):
    """A summary that knows its totals and figures, and reads its scores only if they are needed."""

    _read: Callable[[], ClusteredSummary]

    @classmethod
    def of(cls, outline: ClusteredSummary, read: Callable[[], ClusteredSummary]) -> Self:
        summary = cls.__new__(cls)
        vars(summary).update(
            settings=outline.settings, totals=outline.totals, interventions=outline.interventions,
            snapshot=outline.snapshot, _read=read,
        )  # fmt: skip
        return summary

    @cached_property
    def sketch(self) -> Any:
        return self._read().sketch

    @cached_property
    def tables(self) -> Any:
        return self._read().tables


@dataclass(frozen=True, eq=False)
class Summaries:
    """One group's rows as each model scored them. The champion is model 0, and scores every row.

    Models are compared only on the same rows. So from the first row that a challenger lacks, the
    champion has a second summary in `paired`, of just the rows which that challenger has.

    Challengers that differ from the champion only in their decisions, as the policies of a
    backtest may, share its sketch.
    """

    champion: ClusteredSummary
    challengers: dict[int, ClusteredSummary] = field(default_factory=dict)
    paired: dict[int, ClusteredSummary] = field(default_factory=dict)
    _parts: dict[int, Part] = field(default_factory=dict, init=False)  # kept from report to report

    def of(self, model: int) -> ClusteredSummary:
        if not model:
            return self.champion
        return self.challengers.get(model) or ClusteredSummary.empty(self.champion.settings)

    def champion_beside(self, model: int) -> ClusteredSummary:
        return self.paired.get(model, self.champion)

    def plus(self, rows: Rows) -> "Summaries":
        """Return the summaries with these labelled or hidden rows added."""
        champion, challengers, paired = rows.of_model(0), dict(self.challengers), dict(self.paired)
        added = self.champion.plus(champion)
        for model in range(1, rows.models):
            scored, own = rows.scored_by(model), rows.of_model(model)
            is_twin = self._shares_sketch(model) and np.array_equal(own.score, rows.score)
            sketch = added.sketch if is_twin else None
            challengers[model] = self.of(model).plus(own.take(scored), sketch)
            if model in paired or not isinstance(scored, slice):
                paired[model] = self.champion_beside(model).plus(champion.take(scored))
        return Summaries(added, challengers, paired)

    def merged(self, other: "Summaries") -> "Summaries":
        champion, challengers = self.champion.merged(other.champion), {}
        for model in self.challengers.keys() | other.challengers.keys():
            is_twin = self._shares_sketch(model) and other._shares_sketch(model)
            sketch = champion.sketch if is_twin else None
            challengers[model] = self.of(model).merged(other.of(model), sketch=sketch)
        return Summaries(
            champion,
            challengers,
            {
                model: self.champion_beside(model).merged(other.champion_beside(model))
                for model in self.paired.keys() | other.paired.keys()
            },
        )

    def _shares_sketch(self, model: int) -> bool:
        return self.of(model).sketch.is_shared_with(self.champion.sketch)

    def each(self, change: Callable[[ClusteredSummary], ClusteredSummary]) -> "Summaries":
        challengers, paired = (
            {model: change(summary) for model, summary in summaries.items()}
            for summaries in (self.challengers, self.paired)
        )
        return Summaries(change(self.champion), challengers, paired)

    def lacking(self, models: Iterable[int]) -> "Summaries":
        """Return the summaries with further challengers, which have scored none of the rows."""
        empty = dict.fromkeys(models, ClusteredSummary.empty(self.champion.settings))
        return Summaries(self.champion, self.challengers | empty, self.paired | empty)

    def parts(self, models: tuple[str, ...]) -> dict[str, Part]:
        """Return each model's figures by its name, or nothing if there is just one."""
        return {name: self._part(at) for at, name in enumerate(models if len(models) > 1 else ())}

    def _part(self, model: int) -> Part:
        if model not in self._parts:
            paired = self.paired.get(model)
            same = paired.snapshot if paired and paired.totals != self.champion.totals else None
            self._parts[model] = Part.extend(self.of(model).snapshot, champion_on_same_rows=same)
        return self._parts[model]

    def outline(self, group: Group) -> list[State]:
        """Return the records of `to_state`, with their figures in place of their scores."""

        def outlined(summary: ClusteredSummary) -> ClusteredSummary:
            empty = ClusteredSummary.empty(summary.settings)
            return replace(
                empty, totals=summary.totals, interventions=summary.interventions,
                sealed_figures=summary.snapshot,
            )  # fmt: skip

        return self.each(outlined).to_state(group)

    def on_disk(self, read: Callable[[], "Summaries"]) -> "Summaries":
        """Return summaries that stand for those which `read` gives, of which these are outlines."""

        def challenger(model: int) -> ClusteredSummary:
            return _SummaryOnDisk.of(self.of(model), lambda: read().of(model))

        def paired(model: int) -> ClusteredSummary:
            return _SummaryOnDisk.of(self.paired[model], lambda: read().paired[model])

        return Summaries(
            _SummaryOnDisk.of(self.champion, lambda: read().champion),
            {model: challenger(model) for model in self.challengers},
            {model: paired(model) for model in self.paired},
        )

    def to_state(self, group: Group) -> list[State]:
        own = {0: self.champion} | self.challengers
        return [
            to_state(group)
            | {
                "model": model,
                "is_paired": is_paired,
                "summary": to_state(summary, ClusteredSummary),
            }
            for is_paired, models in ((False, own), (True, self.paired))
            for model, summary in models.items()
        ]


# Weighs the hold-out into a period's summaries, given its start, its end, and if those are times.
Estimate = Callable[[Summaries, int, int, bool], Summaries]

SAVED_GROUP = schema_of(Group) | {
    "model": int,
    "is_paired": bool,  # then the summary is the champion's, on the rows of this model
    "summary": ClusteredSummary,
}


@saved_by_hand([SAVED_GROUP])
class Groups:
    """The Summaries of each Group that has had rows.

    Summaries are values, so `copy` costs one reference for each period, and a change to the copy
    leaves the original as it was.

    `unpaired` has runs of row numbers, [start, end). Those rows count for the challengers only
    overall. In every other group the challengers lack them, also when they are restated.
    """

    def __init__(self, settings: MonitorSettings) -> None:
        self.unpaired: list[list[int]] = []
        self._settings = self._period_settings = settings.whole()
        if settings.every == AUTO and settings.maturity is None:
            self._period_settings = self._settings.for_drawing()
        self._by_period: dict[PeriodKey, dict[Group, Summaries]] = {}

    def __contains__(self, group: Group) -> bool:
        return group in self.of_period(group.period)

    def __getitem__(self, group: Group) -> Summaries:
        """Return the group's summaries, which are empty if it has had no rows."""
        summaries = self.of_period(group.period).get(group)
        return summaries or Summaries(self._empty(group))

    def of_period(self, period: PeriodKey) -> dict[Group, Summaries]:
        return self._by_period.get(period, {})

    def copy(self) -> Self:
        groups = copy(self)
        groups._by_period = dict(self._by_period)
        return groups

    def add(self, rows: Rows, period: PeriodKey = None) -> None:
        """Count rows in the groups of one period. A negative weight takes a row back."""
        parts = dict(self._parts(rows, period))
        each = on_two_cores if len(rows) >= _WORTH_TWO_CORES else map
        added = each(lambda group: self[group].plus(parts[group].settled()), list(parts))
        self.store(period, dict(zip(parts, added, strict=True)))

    def absorb(self, groups: dict[Group, Summaries], period: PeriodKey) -> None:
        """Merge summaries into the groups of the same segments in this period."""
        self._merge(
            period,
            [(group._replace(period=period), summaries) for group, summaries in groups.items()],
        )

    def mature(self, periods: Iterable[int]) -> None:
        """Add these periods to the mature figures.

        A merge costs as much as its larger side, so many periods are first pooled in a tree.
        """
        parts = [summaries for period in periods for summaries in self.of_period(period).values()]
        empty = Summaries(ClusteredSummary.empty(self._period_settings))
        while len(parts) > _POOLED_AT_ONCE:
            runs = (
                parts[at : at + _POOLED_AT_ONCE] for at in range(0, len(parts), _POOLED_AT_ONCE)
            )
            parts = [reduce(Summaries.merged, run, empty) for run in runs]
        if parts:
            self._merge(MATURE, [(Group(MATURE), part) for part in parts])

    def pop_period(self, period: PeriodKey) -> dict[Group, Summaries]:
        return self._by_period.pop(period, {})

    def regroup(self, into: Callable[[Group], Group]) -> None:
        """Move the summaries of every segment to the group that `into` gives for its own."""
        self._merge(
            None, [(into(group), summaries) for group, summaries in self.pop_period(None).items()]
        )

    def seal(self, period: int, max_bins: int) -> None:
        self._change(
            [period], lambda summaries: summaries.each(lambda summary: summary.sealed(max_bins))
        )

    def reprice(self) -> None:
        self._change(self._by_period, lambda summaries: summaries.each(ClusteredSummary.repriced))

    def widen(self, models: range) -> None:
        """Take further challengers, which lack every row so far."""
        self._change(self._by_period, lambda summaries: summaries.lacking(models))

    def pieces(self) -> list[Piece]:
        pieces = []
        for period, groups in self._by_period.items():
            for group, summaries in groups.items():
                piece = Piece(_name(group), summaries, "groups", partial(summaries.to_state, group))
                if isinstance(period, int) and not summaries.champion.sealed_figures:
                    piece = piece._replace(outline=partial(summaries.outline, group))
                pieces.append(piece)
        return pieces

    def leave_on_disk(self, names: Collection[str], read: Callable[[str], list[State]]) -> None:
        """Take the pieces of these names for outlines, whose records `read` gives when needed."""

        def whole(group: Group) -> Summaries:
            groups = Groups(self._settings)
            groups._period_settings = self._period_settings
            return groups.restored(read(_name(group)))[group]

        for groups in self._by_period.values():
            for group in (group for group in list(groups) if _name(group) in names):
                groups[group] = groups[group].on_disk(cache(partial(whole, group)))

    def to_state(self) -> list[State]:
        """Return no records, as every group is one of the `pieces`."""
        return []

    def restored(self, state: list[State]) -> Self:
        for record in sorted(state, key=lambda record: record["model"]):  # the champion first
            group = from_state(Group, record)
            summary = from_state(self._empty(group), record["summary"])
            groups = self._by_period.setdefault(group.period, {})
            summaries = groups.setdefault(group, Summaries(summary))
            if record["model"]:
                models = summaries.paired if record["is_paired"] else summaries.challengers
                models[record["model"]] = summary
        return self

    def _change(
        self, periods: Iterable[PeriodKey], change: Callable[[Summaries], Summaries]
    ) -> None:
        for period in list(periods):
            self.store(
                period,
                {key: change(summaries) for key, summaries in self.of_period(period).items()},
            )

    def _parts(self, rows: Rows, period: PeriodKey) -> Iterator[tuple[Group, Rows]]:
        """Yield each group that some of the rows count in, with those rows.

        This is the one place that says which groups are kept: all rows, each period and each
        segment.
        """
        segments, rows = (
            rows.segments,
            replace(rows, segments=None, label_time=None, disputed_time=None),
        )
        if period is None:
            yield Group(), rows
        for start, end in self.unpaired if rows.challengers is not None else ():
            is_old = (rows.column("row") >= start) & (rows.column("row") < end)
            scores = np.where(is_old[:, None], np.nan, rows.column("challengers"))
            rows = replace(rows, challengers=scores)
        if period is not None:
            yield Group(period), rows
        elif segments is not None:
            for dimension, codes in enumerate(segments.T):
                for value, part in split(codes):
                    if value != NO_SEGMENT:
                        yield Group(None, dimension, value), rows.take(part)

    def _empty(self, group: Group) -> ClusteredSummary:
        settings = self._settings if group.period is None else self._period_settings
        return ClusteredSummary.empty(settings)

    def _merge(self, period: PeriodKey, more: list[tuple[Group, Summaries]]) -> None:
        """Merge summaries into the groups of one period.

        A sealed summary holds exact figures beside a shrunken sketch, and a merge drops those
        figures. So a summary that comes to an empty group is stored as it is. The mature group
        pools many periods, and is always merged into.
        """
        groups = dict(self.of_period(period))
        for group, summaries in more:
            is_new = group not in groups and period != MATURE
            groups[group] = (
                summaries if is_new else groups.get(group, self[group]).merged(summaries)
            )
        self._by_period[period] = groups

    def store(self, period: PeriodKey, groups: dict[Group, Summaries]) -> None:
        self._by_period[period] = self.of_period(period) | groups  # copies share the old dict


def _name(group: Group) -> str:
    return f"group {tuple(group)}"
