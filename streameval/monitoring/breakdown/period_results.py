"""The periods of a monitor as a report lists them, each with its figures, status and nowcast."""

from dataclasses import replace
from datetime import time
from itertools import pairwise
from typing import Any

from streameval.evaluation.times import DAY, NO_TIME, as_datetime, as_zone
from streameval.monitoring.breakdown.groups import Estimate, Group, Groups
from streameval.monitoring.breakdown.periods import Periods
from streameval.nowcast import Measured, Nowcast, Nowcaster
from streameval.report.parts import Part, Period

MOST_NOWCASTS = 150

_PARTIAL = 0.05  # the share of a period that the rows may leave uncovered at either end


def period_results(
    periods: Periods,
    within: tuple[int, int],
    label_clock: int,
    groups: Groups,
    models: tuple[str, ...],
    nowcaster: Nowcaster | None = None,
    estimate: Estimate | None = None,
) -> tuple[Period, ...]:
    """Return the periods that reach into [low, high), between the first row's and the last's.

    Empty ones are among them. Without a `nowcaster`, they are taken not to be the newest.
    """
    if not (periods.span and periods.extent):
        return ()
    low, high = max(within[0], periods.extent[0]), min(within[1] - 1, periods.extent[1])
    if low > high:
        return ()
    edges = periods.edges(low, high).tolist()
    listing = _Listing(periods, edges, label_clock, groups, models, estimate)
    first_nowcast = len(edges) - 1 - MOST_NOWCASTS
    return tuple(
        listing.period(start, end, nowcaster if index >= first_nowcast else None)
        for index, (start, end) in enumerate(pairwise(edges))
    )


class _Listing:
    """What the periods between some `edges` share, worked out once for them all."""

    def __init__(
        self,
        periods: Periods,
        edges: list[int],
        label_clock: int,
        groups: Groups,
        models: tuple[str, ...],
        estimate: Estimate | None,
    ) -> None:
        assert periods.span
        self._periods, self._span, self._label_clock = periods, periods.span, label_clock
        self._groups, self._models, self._estimate = groups, models, estimate
        self._zone = as_zone(periods.settings.timezone)
        self._retired = periods.retired_within(edges[0], edges[-1])
        pools = [state for start, state in periods.states.items() if start < periods.retired_until]
        self._mature_until = max((pool.end for pool in pools if pool.is_mature), default=NO_TIME)
        self._card_precision = periods.open_card_precision()
        self._empty = periods.figures(NO_TIME, groups, models, {})

    def period(self, start: int, end: int, nowcaster: Nowcaster | None) -> Period:
        values, is_mature = self._figures(start, end)
        values |= self._bounds(start, end)
        maturity = self._periods.settings.maturity
        if maturity is not None:
            values["status"] = "mature" if is_mature else "provisional"
        if maturity and not is_mature:
            values["nowcast"] = self._nowcast(start, end, values, nowcaster)
        return Period(partial=self._is_partial(start, end), **values)

    def _figures(self, start: int, end: int) -> tuple[dict[str, Any], bool]:
        """Return the figures of a live, retired or empty period, and whether it is mature."""
        periods = self._periods
        if start >= periods.retired_until and (state := periods.states.get(start)):
            figures = periods.figures(
                start, self._groups, self._models, self._card_precision, self._estimate
            )
            return figures, state.is_mature
        if start in self._retired:
            figures = self._as_now(start, Period.figures_in(self._retired[start], self._zone))
            return self._empty | figures, end <= self._mature_until
        return dict(self._empty), end + (periods.settings.maturity or 0) <= self._label_clock

    def _bounds(self, start: int, end: int) -> dict[str, Any]:
        """Return a period's two times or, if periods count rows, its two row numbers."""
        if self._span.timed:
            first, last = as_datetime(start, self._zone), as_datetime(end, self._zone)
            return {"start_time": first, "end_time": last}
        return {"start_row": start, "end_row": min(end, self._periods.extent[1] + 1)}

    def _nowcast(
        self, start: int, end: int, values: dict[str, Any], nowcaster: Nowcaster | None
    ) -> Nowcast:
        if not self._span.timed:
            return Nowcast(withheld="the periods are not spans of time")
        if not nowcaster:
            why = f"only the newest {MOST_NOWCASTS} periods have one"
            return Nowcast(**self._bounds(start, end), withheld=why)
        bins = self._groups[Group(start)].champion.bins
        period = Measured(values["snapshot"].measured, values["rows"], bins)
        return nowcaster.of_span(start, end, period)

    def _as_now(self, start: int, figures: dict[str, Any]) -> dict[str, Any]:
        """Return a retired period's figures at today's prices, and with any later models."""
        snapshot, parts = figures["snapshot"], figures["models"]
        if start < self._periods.repriced_until:
            snapshot = snapshot.repriced(self._periods.settings.prices)
            parts = {
                name: part.repriced(self._periods.settings.prices) for name, part in parts.items()
            }
        for at, (name, nothing) in enumerate(self._empty["models"].items()):
            if name not in parts:
                lacking = replace(
                    nothing, champion_on_same_rows=self._empty["snapshot"] if snapshot.n else None
                )
                parts[name] = lacking if at else Part.extend(snapshot)
        return figures | {"snapshot": snapshot, "models": parts}

    def _is_partial(self, start: int, end: int) -> bool:
        """Return whether the rows begin well after a period starts or stop well before it ends."""
        first, last = self._periods.extent
        if first <= start and end <= last:
            return False
        if not self._span.timed:
            return last + 1 < end
        moments = (as_datetime(place, self._zone) for place in self._periods.extent)
        are_dates = self._span.length >= DAY and all(moment.time() == time() for moment in moments)
        return max(first - start, end - last - DAY * are_dates) > _PARTIAL * (end - start)
