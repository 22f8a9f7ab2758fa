"""The champion's figures by period, and over the periods that are mature."""

from itertools import pairwise
from typing import Any

import numpy as np

from streameval.evaluation.errors import RowError
from streameval.evaluation.saved import restore
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import NO_TIME, Span, Times, as_datetime, as_zone, iso
from streameval.monitoring.ages import AgeCounts, no_ages
from streameval.monitoring.cached import CachedView
from streameval.monitoring.grid import automatic_span, period_edges
from streameval.monitoring.options import AUTO, Options, for_drawing
from streameval.monitoring.report import Period
from streameval.monitoring.rows import Rows, split
from streameval.monitoring.slot import Slot
from streameval.monitoring.top import Codes, with_caught

MAX_PERIODS = 50_000


class Periods:
    """A row's place is its time or its number, and `extent` holds the least and the greatest."""

    def __init__(self, settings: Settings, options: Options) -> None:
        if options.every == AUTO and options.maturity is None:
            settings = for_drawing(settings)
        self._settings, self._options = settings.whole(), options
        self.span = options.every if isinstance(options.every, Span) else None
        self.extent: tuple[int, ...] = ()
        self.slots: dict[int, Slot] = {}
        self.mature = None if options.maturity is None else CachedView(self._settings)
        self.has_cards = False
        self.lost_cards = False  # a merge needed cards that had been let go
        self._caught: Codes = np.empty(0, np.int64)  # in the sealed periods

    def check(self, rows: Rows, count: int) -> None:
        """Refuse rows that would make too many periods, when there would be `count` in all."""
        if self.span is None or self._options.every == AUTO:
            return
        limit = MAX_PERIODS * self.span.length
        advice = f"more than {MAX_PERIODS:,} periods of {self.span}"
        if not self.span.timed:
            if count > limit:
                raise ValueError(f"these rows would make {advice}; choose a longer `every`")
            return
        times = rows.column("time")
        ends = (*self.extent, int(times.min()), int(times.max()))
        if max(ends) - min(ends) >= limit:
            low, high = self.extent or (int(np.median(times)),) * 2
            reach = np.maximum(times - low, high - times)
            far = np.flatnonzero(reach >= min(limit, reach.max()))
            problem = f"is so far from the other times that there would be {advice}"
            value = iso(times[far[0]], self._options.timezone)
            raise RowError("time", rows.row[far], value, f"{problem}; mend it, or lengthen `every`")

    def cover(self, rows: Rows) -> None:
        """Stretch over new rows, before they are counted."""
        timed = rows.time is not None if self.span is None else self.span.timed
        places = rows.column("time") if timed else rows.row
        low, high = int(places.min()), int(places.max())
        if low == NO_TIME:
            low = int(places.min(initial=high, where=places != NO_TIME))
        self._stretch(() if high == NO_TIME else (low, high), timed)
        self.has_cards |= rows.entity is not None

    def change(self, rows: Rows, sign: int) -> None:
        assert self.span
        places = rows.column("time") if self.span.timed else rows.row
        if places.min() == NO_TIME:
            rows, places = rows.take(places != NO_TIME), places[places != NO_TIME]
        if not len(rows):
            return
        edges = self._edges(int(places.min()), int(places.max()))
        for index, part in split(edges.searchsorted(places, "right") - 1):
            slot, inside = self._slot(edges, index), rows.take(part)
            slot.change(inside, sign)
            if self.mature and slot.is_mature:
                self.mature.change(inside.batch(), sign)

    def age(self, label_clock: int, horizon: int) -> None:
        """Count the periods that have matured, and seal those that can no longer change."""
        if self.mature:
            due = {slot: self._is_due(slot, label_clock) for slot in self.slots.values()}
            if any(slot.is_mature and not is_due for slot, is_due in due.items()):
                self._forget_mature()
            for slot, is_due in due.items():
                if is_due and not slot.is_mature:
                    self.mature.merge(slot.figures)
                    slot.is_mature = True
        if horizon != NO_TIME and self._options.every != AUTO:  # those are few, and may be joined
            self._seal(horizon)

    def maturing(self, label_clock: int) -> int:
        """How many rows of provisional periods would be mature by this clock."""
        young = (slot for slot in self.slots.values() if not slot.is_mature)
        return sum(slot.rows for slot in young if self._is_due(slot, label_clock))

    def mature_ages(self) -> AgeCounts:
        return sum((slot.ages for slot in self.slots.values() if slot.is_mature), no_ages())

    def results(self, label_clock: int) -> tuple[Period, ...]:
        if not (self.span and self.extent):
            return ()
        self._rank_cards([slot for _, slot in sorted(self.slots.items()) if not slot.is_sealed])
        edges = self._edges(*self.extent).tolist()
        shown: list[Any]
        if self.span.timed:
            zone, unit = as_zone(self._options.timezone), "time"
            shown = [as_datetime(edge, zone) for edge in edges]
        else:
            shown, unit = [*edges[:-1], self.extent[1] + 1], "row"
        empty, results = Slot(self._settings, 0), []
        for (start, end), (first, last) in zip(pairwise(edges), pairwise(shown), strict=True):
            empty.is_mature = end + (self._options.maturity or 0) <= label_clock
            bounds = {f"start_{unit}": first, f"end_{unit}": last}
            results.append(self._result(self.slots.get(start, empty), bounds))
        return tuple(results)

    def can_merge(self, other: "Periods") -> bool:
        """Periods by rows can follow each other only if ours end with a whole one."""
        if not (self.span and other.span):
            return True
        if not (self.span.timed or other.span.timed):
            return (self.extent[1] + 1 if self.extent else 0) % other.span.length == 0
        ends = (*self.extent, *other.extent, *(() if self.extent or other.extent else (0,)))
        if self._options.every != AUTO and max(ends) - min(ends) >= MAX_PERIODS * self.span.length:
            raise ValueError(
                f"cannot merge: there would be more than {MAX_PERIODS:,} periods of {self.span}; "
                "look for a stray time, or choose a longer `every`"
            )
        return self.span.timed == other.span.timed

    def merge(self, other: "Periods", rows: int) -> None:
        """Take the other's periods, whose rows come after our `rows`."""
        if other.span is None:
            return
        shift = 0 if other.span.timed else rows
        self._stretch(tuple(place + shift for place in other.extent), other.span.timed)
        if self.mature and other.mature:
            self.mature.merge(other.mature)
        self._absorb({start + shift: slot for start, slot in other.slots.items()})
        self.has_cards |= other.has_cards
        self.lost_cards |= other.lost_cards or any(
            slot.is_sealed for slot in (*self.slots.values(), *other.slots.values())
        )

    def _result(self, slot: Slot, bounds: dict[str, Any]) -> Period:
        k, has_cards = self._options.top_k, self.has_cards and not self.lost_cards
        return Period(
            snapshot=slot.figures.snapshot,
            rows=slot.rows,
            status=("mature" if slot.is_mature else "provisional") if self.mature else None,
            precision_at_k=slot.precision_at(k) if k else None,
            card_precision_at_k=slot.card_precision if has_cards else None,
            **bounds,
        )

    def _edges(self, low: int, high: int) -> Times:
        assert self.span
        return period_edges(self.span, as_zone(self._options.timezone), low, high)

    def _slot(self, edges: Times, index: int) -> Slot:
        start = int(edges[index])
        if start not in self.slots:
            self.slots[start] = Slot(self._settings, int(edges[index + 1]))
        return self.slots[start]

    def _is_due(self, slot: Slot, label_clock: int) -> bool:
        maturity = self._options.maturity
        return maturity is not None and self._end_time(slot) + maturity <= label_clock

    def _end_time(self, slot: Slot) -> int:
        return slot.end if self.span and self.span.timed else slot.newest + 1

    def _stretch(self, places: tuple[int, ...], timed: bool) -> None:
        ends = (*self.extent, *places)
        self.extent = (min(ends), max(ends)) if ends else ()
        if self._options.every == AUTO:
            span = automatic_span(max(ends, default=0) - min(ends, default=0), timed)
            if span != self.span:
                self.span, shorter, self.slots = span, self.slots, {}
                self._absorb(shorter)

    def _absorb(self, slots: dict[int, Slot]) -> None:
        """Join periods to ours. Those that are mature are in the mature figures already."""
        if not slots:
            return
        edges = self._edges(min(slots), max(slots))
        for start, theirs in sorted(slots.items()):
            ours = self._slot(edges, int(edges.searchsorted(start, "right")) - 1)
            if self.mature and ours.is_mature != theirs.is_mature:
                self.mature.merge((theirs if ours.is_mature else ours).figures)
                ours.is_mature = True  # until `age` finds otherwise
            ours.merge(theirs)

    def _forget_mature(self) -> None:
        self.mature = self.mature and CachedView(self._settings)
        for slot in self.slots.values():
            slot.is_mature = False

    def _seal(self, horizon: int) -> None:
        """Seal in order. A provisional period gets one more maturity to join the mature exactly."""
        assert self.span or not self.slots
        closed = []
        for _, slot in sorted(item for item in self.slots.items() if not item[1].is_sealed):
            grace = 0 if slot.is_mature else self._options.maturity or 0
            filling = self.span and not self.span.timed and slot.end > self.extent[1] + 1
            if filling or self._end_time(slot) + grace > horizon:
                break
            closed.append(slot)
        self._caught = self._rank_cards(closed)
        for slot in closed:
            slot.seal(self._options.top_k)

    def _rank_cards(self, slots: list[Slot]) -> Codes:
        """Work out the card precision of the first open periods. Returns all cards caught."""
        caught, k = self._caught, self._options.top_k
        for slot in slots if k and self.has_cards else ():
            slot.card_precision, more = slot.cards.precision_at(k or 0, caught)
            caught = with_caught(caught, more)
        return caught

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "_settings": self._settings.to_dict(),
            "_options": self._options.to_dict(),
            "span": self.span and list(self.span),
            "slots": {start: slot.__getstate__() for start, slot in self.slots.items()},
            "mature": self.mature and self.mature.__getstate__(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, extent=tuple(state["extent"]))
        self._settings = Settings.from_dict(state["_settings"])
        self._options = Options.from_dict(state["_options"])
        self.span = state["span"] and Span(*state["span"])
        self.slots = {start: restore(Slot, slot) for start, slot in state["slots"].items()}
        self.mature = state["mature"] and restore(CachedView, state["mature"])
