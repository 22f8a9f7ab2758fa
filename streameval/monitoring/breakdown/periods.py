"""Periods: the life of each, from provisional to mature, sealed and retired.

    provisional   its labels are still coming
    mature        the label clock is one maturity past its end, and it joins the mature figures
    sealed        it is past the retention, so no row can change it: it keeps its exact figures,
                  but only a small sketch and no cards
    retired       only in a store, RETIRED_AFTER periods later still: its figures go to the disk,
                  and its summaries are pooled with those of the periods before it

A period's summaries are in the monitor's Groups, under the place at which it starts. A row's place
is its time or, for periods of so many rows, its number. period_results.py lists them for a report.
"""

import math
import sys
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from streameval.errors import InputError, OptionError, RowError, option
from streameval.evaluation.rows import Rows, split
from streameval.evaluation.times import (
    NO_TIME,
    Span,
    Times,
    as_period,
    as_zone,
    iso,
    moment,
)
from streameval.monitoring.breakdown.groups import MATURE, Estimate, Group, Groups
from streameval.monitoring.breakdown.period_edges import (
    MAX_PERIODS,
    automatic_lengths,
    automatic_span,
    period_edges,
)
from streameval.monitoring.breakdown.top_k import (
    NO_CARDS,
    CardCodes,
    Cards,
    precision_at,
    with_caught,
)
from streameval.monitoring.settings import AUTO, MonitorSettings
from streameval.report.parts import Period
from streameval.sketch.packed import FIRST_TIME, LAST_TIME
from streameval.state import (
    Field,
    Form,
    Piece,
    State,
    from_state,
    in_pieces,
    saved,
    schema_of,
    to_state,
)
from streameval.state.schema import Default, MapOf, Maybe

SEALED_BINS = 128
RETIRED_AFTER = 400  # periods past the retention, so that a year of days is always at hand

_ENOUGH_ROWS, _ENOUGH_POSITIVES = 50, 5  # in an automatic period, on average
_FEW_PERIODS = 12  # no more are joined for want of positives

# Gives the figures of the retired periods that start in [low, high), by start.
Archive = Callable[[int, int], Mapping[int, State]]


@dataclass(frozen=True, eq=False)
class PeriodState:
    """What is known of one period besides its summaries. A change gives a new one."""

    end: int
    rows: int = 0  # predictions, scored or not
    newest_time: int = NO_TIME
    oldest_time: int | None = None  # None if no row has a time, or an older format did not keep it
    is_mature: bool = False  # and so counted in the mature figures
    is_sealed: bool = False
    cards: Cards = NO_CARDS
    precision_at_k: float | None = None  # None until it is worked out
    card_precision_at_k: float = math.nan  # kept once it is sealed

    def plus(self, rows: Rows) -> Self:
        times = rows.column("time")
        times = times[times != NO_TIME]
        return replace(
            self,
            rows=self.rows + int(rows.signs().sum()),
            newest_time=int(rows.column("time").max(initial=self.newest_time)),
            oldest_time=self._oldest_with(int(times.min()) if len(times) else None),
            cards=self.cards.plus(rows),
            precision_at_k=None,
        )

    def merged(self, other: Self) -> Self:
        """Return this period with another's rows.

        It is mature if either was, until its age shows otherwise.
        """
        return replace(
            self,
            rows=self.rows + other.rows,
            newest_time=max(self.newest_time, other.newest_time),
            oldest_time=self._oldest_with(other.oldest_time),
            is_mature=self.is_mature or other.is_mature,
            is_sealed=False,
            cards=self.cards.merged(other.cards),
            precision_at_k=None,
        )

    def _oldest_with(self, time: int | None) -> int | None:
        if self.oldest_time is None:
            return time if self.newest_time == NO_TIME else None
        return self.oldest_time if time is None else min(self.oldest_time, time)

    def records(self, start: int) -> list[State]:
        return [dict(to_state(self), start=start)]


SAVED_PERIOD = schema_of(PeriodState) | {"start": int, "oldest_time": Default(Maybe(int), None)}


def _by_start(records: list[State]) -> dict[int, PeriodState]:
    return {record["start"]: from_state(PeriodState, record) for record in records}


@saved(
    length=Field("span", Maybe(Form(int | str, Span.to_plain, partial(as_period, name="every")))),
    extent=tuple[int, ...],
    periods=Field("states", in_pieces([SAVED_PERIOD], _by_start)),
    has_cards=bool,
    lost_cards=bool,
    caught_cards=Field("_caught", CardCodes),
    retired_until=int,
    repriced_until=int,
    retired_figures=Field("_retired_figures", MapOf(dict, key=int)),  # unless a store holds them
)
class Periods:
    """The periods of one monitor. Its methods keep the `groups` that they are given in step.

    `span` is the length in use, which for automatic periods is None until rows have come.

    With an `archive`, old periods can retire, so there may be any number of them. A report then
    lists the newest. The retired ones stand here as at most two long periods, the mature and the
    provisional, which age as any other.
    """

    def __init__(self, settings: MonitorSettings) -> None:
        self.span = settings.every if isinstance(settings.every, Span) else None
        self.has_cards = False
        self.lost_cards = False  # a merge needed cards that had been let go
        self.archive: Archive | None = None
        self.may_retire = False  # whether any has been sealed since `retire` was last called
        self.retired_until = NO_TIME
        self.repriced_until = NO_TIME  # those that had retired by then did so at other prices
        self._retired_figures: Mapping[int, State] = {}  # once they are back from the archive
        self.settings = settings
        self.extent: tuple[int, ...] = ()  # the least and the greatest place
        self.states: dict[int, PeriodState] = {}  # by start
        self._caught: CardCodes = np.empty(0, np.int64)  # in the sealed periods

    @property
    def newest_time(self) -> int:
        return max((state.newest_time for state in self.states.values()), default=NO_TIME)

    @property
    def first(self) -> int:
        """The least place of a row."""
        return min(self.extent, default=0)

    @property
    def oldest_time(self) -> int:
        return self.first if self.extent and self.span and self.span.timed else NO_TIME

    def joined_if_thin(self, groups: Groups) -> tuple[Self, Groups]:
        """Return copies for a report, in which automatic periods are long enough to measure.

        With a maturity they stay as they are, as they decide which rows are mature.
        """
        is_free = self.settings.every == AUTO and self.settings.maturity is None
        if not (is_free and self.span and self.extent):
            return self, groups
        rows = sum(state.rows for state in self.states.values())
        positives, periods = groups[Group()].champion.snapshot.positives, self.copy()
        for length in automatic_lengths(self.span.timed):
            if length >= self.span.length:
                periods.span = Span(length, self.span.timed)
                count = len(periods.edges(*self.extent)) - 1
                most = max(positives // _ENOUGH_POSITIVES, _FEW_PERIODS)
                if count <= min(max(rows // _ENOUGH_ROWS, 2), most):
                    break
        if periods.span != self.span:
            periods.states, groups = {}, groups.copy()
            periods._absorb(self.states, groups, groups)
        return periods, groups

    def joined(self, span: Span, label_clock: int, groups: Groups) -> tuple[Self, Groups]:
        """Return copies for a report, with longer periods that are made of whole ones of ours.

        Retired periods have no scores left to join, so they are left out.
        """
        periods, groups = self.copy(), groups.copy()
        periods.span, periods.states = span, {}
        states = {at: state for at, state in self.states.items() if at >= self.retired_until}
        if self.span and self.extent:
            first, last = max(self.extent[0], self.retired_until), self.extent[1]
            edges = periods.edges(first, last)
            if span.timed != self.span.timed or len(
                np.setdiff1d(edges, self.edges(int(edges[0]), int(edges[-1])))
            ):
                problem = f"is not made of whole periods of the stored {self.span}"
                raise OptionError("every", str(span), problem)
            periods.extent = first, last
        periods.retired_until, periods._retired_figures, periods.archive = NO_TIME, {}, None
        periods.lost_cards |= any(state.is_sealed for state in states.values())
        periods._absorb(states, groups, groups)
        periods.age(label_clock, NO_TIME, groups)
        return periods, groups

    def copy(self) -> Self:
        periods = copy(self)
        periods.states = dict(self.states)
        return periods

    def check(self, rows: Rows, count: int) -> None:
        """Refuse rows that would make too many periods, when there would be `count` in all."""
        if self.span is None or not self._is_limited:
            return
        limit = MAX_PERIODS * self.span.length
        too_many = f"more than {MAX_PERIODS:,} periods of {self.span}"
        if not self.span.timed:
            if count > limit:
                remedy = "; choose a longer " + option("every")
                raise InputError(f"these rows would make {too_many}", remedy)
            return
        times = rows.column("time")
        ends = (*self.extent, int(times.min()), int(times.max()))
        if max(ends) - min(ends) >= limit:
            low, high = self.extent or (int(np.median(times)),) * 2
            reach = np.maximum(times - low, high - times)
            far = np.flatnonzero(reach >= min(limit, reach.max()))
            problem = f"is so far from the other times that there would be {too_many}"
            problem += "; mend it, or lengthen " + option("every")
            value = iso(times[far[0]], self.settings.timezone)
            raise RowError("time", rows.column("row")[far], value, problem)

    def sure_to_fit(self, count: int) -> tuple[int, int, int]:
        """Return the limits within which `check` is sure to pass, once `count` rows have come.

        They are the first time, the last time, and the number of further rows.
        """
        if self.span is None or not self._is_limited:
            return FIRST_TIME, LAST_TIME, sys.maxsize
        limit = MAX_PERIODS * self.span.length
        if not self.span.timed:
            return FIRST_TIME, LAST_TIME, limit - count
        if not self.extent:
            return 0, 0, 0
        low, high = self.extent
        slack = (limit - 1 - (high - low)) // 2
        return low - slack, high + slack, sys.maxsize

    def cover(self, rows: Rows, groups: Groups) -> None:
        """Stretch over new rows, before they are counted."""
        timed = rows.time is not None if self.span is None else self.span.timed
        places = rows.column("time" if timed else "row")
        low, high = int(places.min()), int(places.max())
        if low == NO_TIME:
            low = int(places.min(initial=high, where=places != NO_TIME))
        self._stretch(() if high == NO_TIME else (low, high), timed, groups)
        self.has_cards |= rows.entity is not None and self.settings.top_k is not None

    def add(self, rows: Rows, groups: Groups) -> None:
        """Count rows that have been covered. A negative weight takes a row back."""
        assert self.span
        places = rows.column("time" if self.span.timed else "row")
        if places.min() == NO_TIME:
            rows, places = rows.take(places != NO_TIME), places[places != NO_TIME]
        if not len(rows):
            return
        low, high = int(places.min()), int(places.max())
        if high - low > MAX_PERIODS * self.span.length:  # most of the edges would be for nothing
            for half in (places <= (low + high) // 2, places > (low + high) // 2):
                self.add(rows.take(half), groups)
            return
        edges = self.edges(low, high)
        for index, part in split(edges.searchsorted(places, "right") - 1):
            (start, end), inside = edges[index : index + 2].tolist(), rows.take(part)
            ranked = inside if self.has_cards else replace(inside, entity=None)
            state = self.states[start] = self.states.get(start, PeriodState(end)).plus(ranked)
            groups.add(inside, start)
            if state.is_mature:
                groups.add(inside, MATURE)

    def age(self, label_clock: int, horizon: int, groups: Groups) -> None:
        """Count the periods that have matured, and seal those that can no longer change."""
        if self.settings.maturity is not None:
            due = {start: self._is_due(state, label_clock) for start, state in self.states.items()}
            starts_anew = any(
                state.is_mature and not due[start] for start, state in self.states.items()
            )
            if starts_anew:  # the clock was put back, or periods were joined
                groups.pop_period(MATURE)
            uncounted = (
                at for at, state in self.states.items() if starts_anew or not state.is_mature
            )
            groups.mature(sorted(start for start in uncounted if due[start]))
            for start, state in self.states.items():
                if due[start] != state.is_mature:
                    self.states[start] = replace(state, is_mature=due[start])
        if horizon != NO_TIME and self.settings.every != AUTO:  # those are few, and may be joined
            self._seal(horizon, groups)

    def maturing(self, label_clock: int) -> int:
        """Return how many rows of provisional periods would be mature by this clock."""
        young = (state for state in self.states.values() if not state.is_mature)
        return sum(state.rows for state in young if self._is_due(state, label_clock))

    @property
    def newest_mature_time(self) -> int:
        mature = (state for state in self.states.values() if state.is_mature)
        return max((state.newest_time for state in mature), default=NO_TIME)

    def listed(self, horizon: int) -> tuple[int, int]:
        """Return the places, [low, high), of the periods that a report lists."""
        if not (self.span and self.extent):
            return 0, 0
        low, last = self.extent
        if self.archive:
            too_many = last - (MAX_PERIODS - 1) * self.span.length
            low = max(low, self._retiring_until(horizon), too_many)
        return int(self.edges(low, low)[0]), last + 1

    def rows_before(self, place: int) -> int:
        return sum(state.rows for start, state in self.states.items() if start < place)

    def open_card_precision(self) -> dict[int, float]:
        """Return the card precision of each period that is not sealed, by its start."""
        return self._card_precision(self._open())[0]

    def retire(
        self, horizon: int, groups: Groups, models: tuple[str, ...], estimate: Estimate | None
    ) -> dict[int, State]:
        """Pool the periods that are old enough, and give their figures for the archive."""
        until, self.may_retire = self._retiring_until(horizon), False
        if until <= self.retired_until:
            return {}
        figures: dict[int, State] = {}
        pools: dict[bool, int] = {}
        for start in sorted(start for start in self.states if start < until):
            state = self.states[start]
            if start >= self.retired_until:
                period = Period(**self.figures(start, groups, models, {}, estimate))
                figures[start] = period.to_dict()
            if (pool := pools.setdefault(state.is_mature, start)) != start:
                pooled = self.states[pool].merged(self.states.pop(start))
                self.states[pool] = replace(pooled, end=state.end, is_sealed=True)
                groups.absorb(groups.pop_period(start), pool)
        self.retired_until = until
        return figures

    def reprice(self) -> None:
        """Note that the prices have changed.

        The archive is not rewritten: its figures are put at the new prices as they are read.
        """
        self.repriced_until = self.retired_until

    def use_archive(self, archive: Archive) -> Mapping[int, State]:
        """Find the retired periods' figures there, and return those that were held here."""
        held, self._retired_figures, self.archive = self._retired_figures, {}, archive
        return held

    def take_back_archive(self) -> None:
        """Hold the retired periods' figures here, so that the monitor is whole by itself."""
        self._retired_figures, self.archive = self.retired_within(NO_TIME, LAST_TIME), None

    def can_merge(self, other: Self) -> bool:
        """Periods by rows can follow each other only if ours end with a whole one."""
        if max(self.retired_until, other.retired_until) != NO_TIME:
            return False
        if not (self.span and other.span):
            return True
        if not (self.span.timed or other.span.timed):
            return (self.extent[1] + 1 if self.extent else 0) % other.span.length == 0
        ends = (*self.extent, *other.extent) or (0,)
        if self.settings.every != AUTO and max(ends) - min(ends) >= MAX_PERIODS * self.span.length:
            raise InputError(
                f"cannot merge: there would be more than {MAX_PERIODS:,} periods of {self.span}; "
                "look for a stray time, or choose a longer ",
                option("every"),
            )
        return self.span.timed == other.span.timed

    def merge(self, other: Self, rows: int, groups: Groups, their_groups: Groups) -> None:
        """Take the other's periods, whose rows come after our `rows`. Uses up `their_groups`."""
        if other.span is None:
            return
        shift = 0 if other.span.timed else rows
        self._stretch(tuple(place + shift for place in other.extent), other.span.timed, groups)
        groups.absorb(their_groups.of_period(MATURE), MATURE)
        self._absorb(other.states, their_groups, groups, shift)
        self.has_cards |= other.has_cards
        self.lost_cards |= other.lost_cards or any(
            state.is_sealed for state in (*self.states.values(), *other.states.values())
        )

    def drop(self, groups: Groups) -> None:
        """Take every period out of the groups."""
        groups.pop_period(MATURE)
        for start in self.states:
            groups.pop_period(start)

    def pieces(self) -> list[Piece]:
        return [
            Piece(f"period {start}", state, "periods", partial(state.records, start))
            for start, state in self.states.items()
        ]

    @property
    def _is_limited(self) -> bool:
        """Whether rows are refused that would make more than MAX_PERIODS."""
        return self.settings.every != AUTO and not self.archive

    def _retiring_until(self, horizon: int) -> int:
        """Return the edge before which periods are old enough to retire."""
        if not (self.span and self.extent) or self.settings.every == AUTO or horizon == NO_TIME:
            return NO_TIME
        unsealed = (start for start, state in self.states.items() if not state.is_sealed)
        first = min([*unsealed, horizon if self.span.timed else self.extent[1]])
        place = first - RETIRED_AFTER * self.span.length
        return int(self.edges(place, place)[0]) if place > self.extent[0] else NO_TIME

    def retired_within(self, low: int, high: int) -> Mapping[int, State]:
        if not self.archive or low >= self.retired_until:
            return self._retired_figures
        return self.archive(low, min(high, self.retired_until))

    def figures(
        self,
        start: int,
        groups: Groups,
        models: tuple[str, ...],
        cards: dict[int, float],
        estimate: Estimate | None = None,
    ) -> dict[str, Any]:
        """Return the fields of a Period that come from its rows."""
        state, summaries = self.states.get(start) or PeriodState(start), groups[Group(start)]
        if estimate and self.span and summaries.champion.snapshot.is_unknown:
            summaries = estimate(summaries, start, state.end, self.span.timed)
        figures: dict[str, Any] = {"snapshot": summaries.champion.snapshot, "rows": state.rows}
        figures["models"] = summaries.parts(models)
        if self.span and not self.span.timed and state.oldest_time is not None:
            times = {"first_time": state.oldest_time, "last_time": state.newest_time}
            figures |= {name: moment(time, self.settings.timezone) for name, time in times.items()}
        if self.settings.top_k:
            figures["precision_at_k"] = self._precision(start, groups)
        if self.has_cards and not self.lost_cards:
            figures["card_precision_at_k"] = cards.get(start, state.card_precision_at_k)
        if summaries.champion.snapshot.passed:  # the highest scores are the hidden ones
            figures |= {name: math.nan for name in figures if name.endswith("_at_k")}
        return figures

    def edges(self, low: int, high: int) -> Times:
        assert self.span
        return period_edges(self.span, as_zone(self.settings.timezone), low, high)

    def _open(self) -> list[int]:
        """Return the starts of the periods that are not sealed, in order."""
        return sorted(start for start, state in self.states.items() if not state.is_sealed)

    def _is_due(self, state: PeriodState, label_clock: int) -> bool:
        maturity = self.settings.maturity
        return maturity is not None and self._end_time(state) + maturity <= label_clock

    def _end_time(self, state: PeriodState) -> int:
        return state.end if self.span and self.span.timed else state.newest_time + 1

    def _stretch(self, places: tuple[int, ...], timed: bool, groups: Groups) -> None:
        ends = (*self.extent, *places)
        self.extent = (min(ends), max(ends)) if ends else ()
        if self.settings.every == AUTO:
            span = automatic_span(max(ends, default=0) - min(ends, default=0), timed)
            if span != self.span:
                self.span, shorter, self.states = span, self.states, {}
                self._absorb(shorter, groups, groups)

    def _absorb(
        self, states: dict[int, PeriodState], source: Groups, groups: Groups, shift: int = 0
    ) -> None:
        """Join periods to ours, moving their summaries from `source`, and their places by `shift`.

        Those that are mature must be in the mature figures already.
        """
        if not states:
            return
        moving = {start: source.pop_period(start) for start in sorted(states)}
        edges = self.edges(min(states) + shift, max(states) + shift)
        for old_start, summaries in moving.items():
            index = int(edges.searchsorted(old_start + shift, "right")) - 1
            (start, end), theirs = edges[index : index + 2].tolist(), states[old_start]
            ours = self.states.get(start)
            if ours and ours.is_mature != theirs.is_mature:
                groups.absorb(summaries if ours.is_mature else groups.of_period(start), MATURE)
            self.states[start] = ours.merged(theirs) if ours else replace(theirs, end=end)
            groups.absorb(summaries, start)

    def _seal(self, horizon: int, groups: Groups) -> None:
        """Seal in order. A provisional period gets one more maturity to join the mature exactly."""
        closed = []
        for start in self._open():
            state = self.states[start]
            grace = 0 if state.is_mature else self.settings.maturity or 0
            filling = self.span and not self.span.timed and state.end > self.extent[1] + 1
            if filling or self._end_time(state) + grace > horizon:
                break
            closed.append(start)
        card_precision, self._caught = self._card_precision(closed)
        for start in closed:
            self._precision(start, groups)
            self.states[start] = replace(
                self.states[start],
                is_sealed=True,
                cards=NO_CARDS,
                card_precision_at_k=card_precision.get(start, math.nan),
            )
            groups.seal(start, SEALED_BINS)
            self.may_retire = True

    def _precision(self, start: int, groups: Groups) -> float:
        """Return a period's precision at k, which is kept until its rows change."""
        state, k = self.states.get(start), self.settings.top_k
        if state is None or k is None:
            return math.nan
        if (precision := state.precision_at_k) is None:
            precision = precision_at(groups[Group(start)].champion.bins(), k)
            self.states[start] = replace(state, precision_at_k=precision)
        return precision

    def _card_precision(self, starts: list[int]) -> tuple[dict[int, float], CardCodes]:
        """Return the card precision of the oldest open periods, and the cards caught by then."""
        caught, k, precision = self._caught, self.settings.top_k, {}
        if k and self.has_cards:
            for start in starts:
                precision[start], more = self.states[start].cards.precision_at(k, caught)
                caught = with_caught(caught, more)
        return precision, caught
