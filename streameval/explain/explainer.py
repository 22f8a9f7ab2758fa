"""Explainer: the rows since some moment against earlier ones, and the mistakes themselves.

Young rows lack most of their labels, so they cannot be held against old rows as those read now.
Earlier weeks are therefore laid over the later span, each with only the labels that it would have
had by now:

    before                                          after
    | Mon ... Sun | Mon ... Sun | Mon ... Sun || Mon ... Sun | Mon Tue |   the label clock
                     ^ a row, reported after 5 days
                                                   ^ counts here ^ but not yet here

So Mondays meet Mondays, and a weekly export of labels meets itself. They are scaled to the rows of
each later week, so a week without rows adds nothing to what is usual. Where the spans are short,
days or hours take the place of weeks, and any of these is called a *cycle*.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.evaluation.score_table import ranks
from streameval.evaluation.times import DAY, HOUR, NO_TIME, SECOND, moment
from streameval.explain.evidence import MOST_KEPT, Evidence
from streameval.explain.results import Costly, Explanation, Outcomes, Slice
from streameval.explain.slices import Measure, Search, at_later_traffic
from streameval.explain.traffic import LEAST_CODE, Places
from streameval.metrics.cost import Cost, prices_by_cell, row_costs
from streameval.metrics.numeric import Floats, Mask, ratio

MOST_COSTLY = 20

_CYCLES = (7 * DAY, DAY, HOUR, 60 * SECOND, SECOND, *(10**power for power in range(5, -1, -1)))
_LEAST_CYCLES, _LONGEST_BEFORE = 12, 4  # look back so many cycles, or so many times the later span
_UNLIKE_SHARES = 0.1  # how far the shares of the flags that have a label may differ, beyond chance
_UNLIKE_LABELS = "the rows before and since are not labelled alike, and the labels have no times"
_MOVED = "The threshold was changed at {}, which may account for some or all of this."
_CAUSES = {
    "retention": "are past the retention",
    "cap": f"were let go, as at most {MOST_KEPT:,} flagged and positive rows are kept",
    "merge": "were merged from monitors with and without times",
    "release": "were not kept by the release that saved this state",
}

Segment = tuple[int, int]  # a dimension, and the code of one of its values


class Breaks(NamedTuple):
    """The places at which the champion's threshold changed, and at which added dimensions begin."""

    thresholds: Sequence[int]
    dimensions: Mapping[str | None, int]


class _Harms(NamedTuple):
    """What each of some rows adds to the outcomes of its span."""

    positives: Floats
    missed: Floats
    wrong_flags: Floats
    cost: Floats


class _Overlay(NamedTuple):
    """Earlier rows, laid over a later span that has so many `rows`."""

    rows: float
    repeats: Floats  # how often each kept row counts: a later one, once
    known: Floats  # how often it does so as a known positive
    usual_repeats: float  # of an earlier row, on average; 0 if there is nothing to compare


@dataclass(frozen=True)
class Explainer:
    """The explanations of one moment. `evidence` is settled, and `clock` is the label clock.

    `dimensions` has the values of each by its name. One called None is the model's version.
    """

    evidence: Evidence
    dimensions: Mapping[str | None, Sequence[str]]
    prices: Cost
    timezone: str
    clock: int
    breaks: Breaks

    @property
    def gap(self) -> str | None:
        """Which rows are not kept, and why, if there are any such."""
        evidence, start = self.evidence, self.evidence.start
        if evidence.cut_by in (None, "merge"):
            return evidence.cut_by and f"the rows {_CAUSES['merge']}"
        if evidence.cut_by == "retention" and self._extent and start <= self._extent[0]:
            return None
        if start == NO_TIME + 1:
            return f"the rows without times {_CAUSES[evidence.cut_by]}"
        return f"the rows before {self._written(start)} {_CAUSES[evidence.cut_by]}"

    def explain(self, since: int, end: int | None, within: Segment | None = None) -> Explanation:
        """The rows at the places [since, end), perhaps of just one segment."""
        evidence = self.evidence
        told = Explanation(since=self._time(since), since_row=None if evidence.is_timed else since)
        if since < evidence.start:
            return replace(told, withheld=self.gap)
        if not self._extent or since > self._extent[1]:
            return replace(told, withheld="no row has come since then")
        end = min(end or 2**62, self._extent[1] + 1, self._labelled_end)
        if end <= since:
            return replace(told, withheld="the rows since then have no labels yet")
        reach = end + (self._extent[1] + self._grain - end) % self._grain
        cycle, cycles = self._cycles(since, reach)
        first = since - cycles * cycle
        if moved := [it for it in self.breaks.thresholds if first < it < end]:
            told = replace(told, caveat=_MOVED.format(self._written(max(moved))))
        rows = self._between(first, end, within)
        is_alike = self._has_ages or _are_labelled_alike(rows, evidence.places(rows) >= since)
        rows = rows if self._has_ages else rows.labelled()
        places = evidence.places(rows)
        is_after = places >= since
        traffic, repeats, known, usual = self._overlay(rows, since, reach, cycle, cycles, within)
        harms = self._harms(rows, repeats, known)
        after = self._outcomes(harms, is_after, traffic, since, end)
        if not usual:
            why = self.gap if evidence.start > self._extent[0] else None
            return replace(told, after=after, withheld=why or "there are no rows to compare")
        if not is_alike:
            return replace(told, after=after, withheld=_UNLIKE_LABELS)
        before = self._outcomes(harms, ~is_after, traffic, first, since)

        in_full = self._harms(rows, repeats, repeats * (rows.label == 1)).missed[~is_after].sum()
        entity = rows.column("entity")
        _, bursts = ranks(np.where(entity < 0, -1 - rows.column("row"), entity))
        search = Search(
            codes=np.empty((len(rows), 0), np.int16) if rows.segments is None else rows.segments,
            is_after=is_after,
            usual_repeats=usual,
            steps=(places - since) // max(min(reach - since, cycle) // 7, 1),
            bursts=bursts,
            shares={} if rows.segments is None else self._shares([first, since, reach], within),
        )
        excess, margin = after.total_cost - before.total_cost, 2 * search.error(harms.cost)
        is_aged = self._has_ages and NO_TIME not in rows.column("label_time")[rows.label == 1]
        return replace(
            told,
            before=before,
            after=after,
            excess_missed=after.missed - before.missed,
            excess_wrong_flags=after.wrong_flags - before.wrong_flags,
            excess_cost=excess,
            excess_cost_interval=(excess - margin, excess + margin),
            known_share=ratio(before.missed, float(in_full)) if is_aged else math.nan,
            at_equal_label_age=is_aged,
            slices=self._slices(search, self._measures(rows, repeats, known), harms),
        )

    def costliest(self, dimension: int) -> tuple[Costly, ...]:
        """The values whose mistakes have cost most, among all of the dimension's."""
        rows = self._rows.take(self._is_mistake)
        if rows.segments is None:
            return ()
        codes, weight = rows.segments[:, dimension] - LEAST_CODE, rows.column("weight")
        missed, wrong_flags, cost = (
            np.bincount(codes, weight * column)[-LEAST_CODE:]
            for column in (rows.label == 1, rows.label == 0, self._costs(rows))
        )
        values = list(self.dimensions.values())[dimension]
        found = np.flatnonzero(missed + wrong_flags).tolist()
        found.sort(key=lambda at: (-cost[at], values[at]))
        return tuple(
            Costly(
                value=values[at], missed=float(missed[at]), wrong_flags=float(wrong_flags[at]),
                cost=float(cost[at]),
            )
            for at in found[:MOST_COSTLY]
        )  # fmt: skip

    def mistakes(self, since: int) -> Any:
        """An Arrow table of the missed positives and the wrong flags from a place on."""
        import pyarrow as pa

        is_since = self.evidence.places(self._rows) >= since
        rows, ids = self.evidence.pieces[0].take(np.flatnonzero(self._is_mistake & is_since))
        time, label_time = (
            pa.array(it, pa.timestamp("us", self.timezone), mask=it == NO_TIME)
            for it in (
                rows.column("time"),
                np.where(rows.label, rows.column("label_time"), NO_TIME),
            )
        )
        columns = {
            "id": pa.nulls(len(rows), pa.string()) if ids is None else ids.cast(pa.string()),
            "row": rows.row,
            "time": time,
            "mistake": pa.array(["wrong flag", "missed positive"]).take(rows.label),
            "label": rows.label,
            "label_time": label_time,
            "score": rows.score,
            "amount": pa.array(rows.column("amount").copy(), from_pandas=True),
            "weight": rows.column("weight").copy(),
            "cost": self._costs(rows) * rows.column("weight"),
        }
        has_versions = None in self.dimensions
        for at, (name, values) in enumerate(self.dimensions.items()):
            codes = np.full(len(rows), -1) if rows.segments is None else rows.segments[:, at]
            heading = name or "model_version"
            while heading in columns or (name and heading == "model_version" and has_versions):
                heading += "_segment"
            if values:
                columns[heading] = pa.array(values, pa.string()).take(
                    pa.array(codes, mask=codes < 0)
                )
        return pa.table(columns)

    @property
    def _rows(self) -> Rows:
        return self.evidence.pieces[0].rows

    @cached_property
    def _is_mistake(self) -> Mask:
        return np.asarray((self._rows.label >= 0) & (self._rows.label != self._rows.decision))

    @cached_property
    def _has_ages(self) -> bool:
        """Whether it is known how long labels took. If not, only labelled rows are compared."""
        is_dated = self._rows.column("label_time")[self._rows.label == 1] != NO_TIME
        has_times = self.evidence.is_timed and self.clock != NO_TIME
        return bool(has_times and (is_dated.any() or not len(is_dated)))

    @cached_property
    def _labelled_end(self) -> int:
        """Without ages, where the newest rows begin that all wait for their labels."""
        places, is_labelled = self.evidence.places(self._rows), self._rows.label >= 0
        if self._has_ages or is_labelled[-1:].all():
            return 2**62
        return int(places[is_labelled].max(initial=NO_TIME)) + 1

    @cached_property
    def _grain(self) -> int:
        """How finely the times are given. A row that has only a date stands for its whole day."""
        if not self.evidence.is_timed:
            return 1
        first, last = self._extent
        places = self.evidence.places(self._rows)
        gaps = last - np.append(places[places != NO_TIME], first)
        are_dates = np.isin(gaps % DAY, (0, HOUR, DAY - HOUR)).all()  # the clocks may have changed
        return DAY if are_dates else math.gcd(DAY, int(np.gcd.reduce(gaps)))

    @property
    def _extent(self) -> list[int]:
        """The first and the last place of any row, or nothing."""
        traffic, offset = self.evidence.traffic, self.evidence.offset
        return [place + offset for place in traffic[0].extent] if traffic else []

    def _time(self, place: int) -> datetime | None:
        return moment(place, self.timezone) if self.evidence.is_timed else None

    def _written(self, place: int) -> str:
        time = self._time(place)
        return f"{time:%Y-%m-%d %H:%M %Z}" if time else f"row {place:,}"

    def _costs(self, rows: Rows) -> Floats:
        return row_costs(self.prices, rows.label, rows.column("decision"), rows.column("amount"))

    def _cycles(self, since: int, end: int) -> tuple[int, int]:
        """A cycle's length, and how many whole ones lie before. The first may lack a little.

        They keep to one threshold, if that leaves two weeks or as much as the later span.
        """
        enough = min(end - since, 2 * _CYCLES[0])
        moved = max((it for it in self.breaks.thresholds if it <= since - enough), default=NO_TIME)
        start = max(self.evidence.start, moved)
        room = since - max(self._extent[0], start)
        grace = 0.05 * (start <= self._extent[0])
        longest = max(min(room / (2 - grace), 2 * (end - since)), 1)
        cycle = next(cycle for cycle in _CYCLES if cycle <= longest)
        most = max(_LEAST_CYCLES, _LONGEST_BEFORE * (end - since) // cycle)
        return cycle, min(max(int(room / cycle + grace), 0), most)

    def _between(self, first: int, end: int, within: Segment | None) -> Rows:
        ends = self.evidence.places(self._rows).searchsorted([first, end])
        rows = self._rows.take(slice(*ends))
        if within is None:
            return rows
        if rows.segments is None:
            return rows.take(slice(0))
        return rows.take(rows.segments[:, within[0]] == within[1])

    def _overlay(
        self, rows: Rows, since: int, end: int, cycle: int, cycles: int, within: Segment | None
    ) -> _Overlay:
        """The later span is some `whole` cycles and a `part` of one more, each scaled by itself."""
        whole, part = divmod(end - since, cycle)
        starts = since - cycle * np.arange(cycles + 1)
        at_starts, at_parts = (self._before(it, within) for it in (starts, starts[1:] + part))
        wholes_rows, later_rows = self._before(np.array([end - part, end]), within) - at_starts[0]
        parts_rows = later_rows - wholes_rows
        # How often an earlier row counts: in the part, if it falls there, and in the whole cycles.
        in_part = _share(parts_rows, (at_parts - at_starts[1:]).sum())
        in_wholes = _share(wholes_rows, at_starts[0] - at_starts[-1])
        if not in_part:  # then they stand for it too
            in_wholes *= _share(later_rows, wholes_rows)
        usual = in_wholes + (in_wholes + in_part) * _share(parts_rows, later_rows) * bool(in_part)

        places, reported = self.evidence.places(rows), rows.column("label_time")
        own_cycle, phase = np.divmod(places - since, cycle)
        is_dated = (reported != NO_TIME) & self._has_ages
        waited = (self.clock - np.where(is_dated, reported, self.clock)) // cycle
        # In how many of the later cycles, from the first on, would its label have come by now?
        known_in = np.where(is_dated, own_cycle + waited + 1, whole + 1)
        counts, at = ranks(known_in.clip(0, whole))
        known_rows = (self._before(since + cycle * counts, within) - at_starts[0])[at]
        extra = in_part * (phase < part)
        known = known_rows * _share(in_wholes, wholes_rows) + extra * (known_in > whole)
        is_after = places >= since
        repeats = np.where(is_after, 1.0, in_wholes + extra)
        known = np.where(is_after, waited >= 0, np.minimum(known, repeats)) * (rows.label == 1)
        return _Overlay(float(later_rows), repeats, known, usual)

    def _before(self, places: Places, within: Segment | None) -> Floats:
        dimension, code = within or (-1, LEAST_CODE)
        weights = self.evidence.traffic[dimension + 1].before(places - self.evidence.offset)
        return weights[:, code - LEAST_CODE]

    def _shares(self, places: list[int], within: Segment | None) -> dict[int, Floats]:
        """For each dimension to search, its values' shares of the traffic before and after."""
        shares = {}
        for at, (name, values) in enumerate(self.dimensions.items()):
            is_whole = name is not None and self.breaks.dimensions.get(name, NO_TIME) <= places[0]
            if is_whole and len(values) > 1 and at != (within and within[0]):
                traffic = self.evidence.traffic[at + 1]
                weights = np.diff(traffic.before(np.array(places) - self.evidence.offset), axis=0)
                shares[at] = weights.clip(0) / np.maximum(weights.sum(1, keepdims=True), 1e-300)
        return shares

    def _harms(self, rows: Rows, repeats: Floats, known: Floats) -> _Harms:
        """Of rows that each count so many times, of which so many as a known positive."""
        weight, flagged = rows.column("weight"), rows.decision == 1
        positives, wrong_flags = weight * known, weight * (repeats - known) * flagged
        tn, fp, fn, tp = self._prices(rows)
        cost = positives * (np.where(flagged, tp, fn) - tn) + wrong_flags * (fp - tn)
        return _Harms(positives, positives * ~flagged, wrong_flags, cost)

    def _prices(self, rows: Rows) -> list[Floats]:
        """What each row would cost in each cell: tn, fp, fn and tp."""
        amount = np.nan_to_num(rows.column("amount"))
        return [fixed + rate * amount for fixed, rate in prices_by_cell(self.prices)]

    def _measures(self, rows: Rows, repeats: Floats, known: Floats) -> list[Measure]:
        """Wrong flags, misses and, where their prices differ, the cost of misses."""
        weight, flagged, (tn, _, fn, _) = (
            rows.column("weight"),
            rows.decision == 1,
            self._prices(rows),
        )
        sizes = [weight, *[weight * (fn - tn).clip(0)] * self.prices.needs_amount]
        misses = (Measure(size, known * ~flagged, size * known) for size in sizes)
        return [Measure(weight, (repeats - known) * flagged, None), *misses]

    def _outcomes(self, harms: _Harms, side: Mask, rows: float, start: int, end: int) -> Outcomes:
        positives, missed, wrong_flags, cost = (float(it[side].sum()) for it in harms)
        caught = positives - missed
        return Outcomes(
            start_time=self._time(start), end_time=self._time(end), rows=rows,
            positives=positives, missed=missed, wrong_flags=wrong_flags, total_cost=cost,
            recall=ratio(caught, positives), precision=ratio(caught, caught + wrong_flags),
        )  # fmt: skip

    def _slices(self, search: Search, measures: list[Measure], harms: _Harms) -> tuple[Slice, ...]:
        names, values = list(self.dimensions), list(self.dimensions.values())
        found, taken = [], np.zeros(len(search.is_after), bool)

        def excess(harm: Floats, rows: Mask, shares: Floats) -> float:
            earlier = harm * ~search.is_after
            overall = earlier.sum()
            one = earlier @ earlier / (overall or 1)  # what one earlier row adds
            usual = at_later_traffic(earlier @ rows, shares, overall, one)
            return float(harm @ (rows & search.is_after) - usual)

        for where, rows, shares in search.blamed(measures):
            rows, taken = rows & ~taken, taken | rows
            missed, wrong_flags, cost = (excess(harm, rows, shares) for harm in harms[1:])
            found.append(
                Slice(
                    where={str(names[at]): values[at][code] for at, code in where.items()},
                    missed=float(harms.missed[rows & search.is_after].sum()),
                    excess_missed=missed,
                    excess_wrong_flags=wrong_flags,
                    excess_cost=cost,
                )
            )
        return tuple(sorted(found, key=lambda it: -it.excess_cost))


def _share(part: float, whole: float) -> float:
    return float(part / whole) if part > 0 and whole > 0 else 0.0


def _are_labelled_alike(rows: Rows, is_after: Mask) -> bool:
    """Whether much the same share of the flagged rows has a label, before and after."""
    sides = [rows.label[(rows.decision == 1) & side] >= 0 for side in (is_after, ~is_after)]
    if not all(map(len, sides)):
        return True
    share = np.concatenate(sides).mean()
    chance = 3 * math.sqrt(share * (1 - share) * sum(1 / len(side) for side in sides))
    return bool(abs(sides[0].mean() - sides[1].mean()) <= max(_UNLIKE_SHARES * share, chance))
