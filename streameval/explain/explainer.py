"""Explainer: compares the rows since some moment with earlier ones, and lists the mistakes.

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
from streameval.explain.results import Costly, Explanation, Outcomes, Slice, with_excess
from streameval.explain.slices import Measure, Search
from streameval.explain.traffic import LEAST_CODE, Places
from streameval.metrics.cost import Cost, outcome_of, price_table, row_costs
from streameval.metrics.numeric import Floats, Mask, ratio

MOST_COSTLY = 20

_CYCLES = (7 * DAY, DAY, HOUR, 60 * SECOND, SECOND, *(10**power for power in range(5, -1, -1)))
_LEAST_CYCLES, _LONGEST_BEFORE = 12, 4  # look back so many cycles, or so many times the later span
_GRACE = 0.05  # the share of a cycle that may lie before the stream's first row
_NEVER = 2**62  # a place after every row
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


class _Spans(NamedTuple):
    """The places of two spans to compare: [first, since) and [since, end).

    The earlier span is a whole number of cycles, each `cycle` long.
    """

    first: int
    since: int
    end: int
    cycle: int


class _Overlay(NamedTuple):
    """How often each kept row counts, once the earlier span is laid over the later one."""

    later_rows: float  # the weight of all rows in the later span, kept or not
    repeats: Floats  # how often each kept row counts: a later one, once
    known: Floats  # how often it does so as a known positive
    usual_repeats: float  # of an earlier row, on average; 0 if there is nothing to compare


@dataclass(frozen=True)
class Explainer:
    """Explains changes from the evidence as it stands now.

    `evidence` must be settled. `clock` is the label clock: the time up to which labels have come.
    `dimensions` has each dimension's values by its name, and the one called None is the model's
    version. A *place* is a time, or a row number if the rows have no times.
    """

    evidence: Evidence
    dimensions: Mapping[str | None, Sequence[str]]
    prices: Cost
    timezone: str
    clock: int
    breaks: Breaks

    @property
    def gap(self) -> str | None:
        """A clause that says which rows are not kept and why, or None if all are."""
        evidence, start = self.evidence, self.evidence.start
        if evidence.cut_by is None:
            return None
        if evidence.cut_by == "merge":
            return f"the rows {_CAUSES['merge']}"
        if evidence.cut_by == "retention" and self._extent and start <= self._extent[0]:
            return None
        if start == NO_TIME + 1:
            return f"the rows without times {_CAUSES[evidence.cut_by]}"
        return f"the rows before {self._written(start)} {_CAUSES[evidence.cut_by]}"

    def explain(self, since: int, end: int | None, within: Segment | None = None) -> Explanation:
        """Return how the rows at the places [since, end) differ from those before them.

        With `within`, only the rows of that segment count. If the rows cannot be compared, the
        result's `withheld` says why.
        """
        evidence = self.evidence
        result = Explanation(
            since=self._time(since), since_row=None if evidence.is_timed else since
        )
        if since < evidence.start:
            return replace(result, withheld=self.gap)
        if not self._extent or since > self._extent[1]:
            return replace(result, withheld="no row has come since then")
        end = min(end or _NEVER, self._extent[1] + 1, self._labelled_end)
        if end <= since:
            return replace(result, withheld="the rows since then have no labels yet")
        spans = self._spans(since, end)
        if moved := [place for place in self.breaks.thresholds if spans.first < place < end]:
            result = replace(result, caveat=_MOVED.format(self._written(max(moved))))
        rows = self._between(spans.first, end, within)
        is_alike = self._has_ages or _are_labelled_alike(rows, evidence.places(rows) >= since)
        rows = rows if self._has_ages else rows.labelled()
        is_after = evidence.places(rows) >= since
        overlay = self._overlay(rows, spans, within)
        harms = self._harms(rows, overlay.repeats, overlay.known)
        after = self._outcomes(harms, is_after, overlay.later_rows, since, end)
        if not overlay.usual_repeats:
            why = self.gap if evidence.start > self._extent[0] else None
            return replace(result, after=after, withheld=why or "there are no rows to compare")
        if not is_alike:
            return replace(result, after=after, withheld=_UNLIKE_LABELS)

        before = self._outcomes(harms, ~is_after, overlay.later_rows, spans.first, since)
        search = self._search(rows, spans, overlay.usual_repeats, within)
        excess, margin = after.total_cost - before.total_cost, 2 * search.error(harms.cost)
        is_aged = self._has_ages and NO_TIME not in rows.column("label_time")[rows.label == 1]
        # The earlier misses with every label that has come by now, however long it took.
        is_earlier_miss = ~is_after & (rows.label == 1) & (rows.decision == 0)
        missed_in_the_end = float((rows.column("weight") * overlay.repeats)[is_earlier_miss].sum())
        return replace(
            with_excess(result, before, after, excess, margin),
            known_share=ratio(before.missed, missed_in_the_end) if is_aged else math.nan,
            at_equal_label_age=is_aged,
            slices=self._slices(search, self._measures(rows, overlay), harms),
        )

    def costliest(self, dimension: int) -> tuple[Costly, ...]:
        """Return the values of a dimension whose mistakes have cost most, the costliest first."""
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
        found.sort(key=lambda code: (-cost[code], values[code]))
        return tuple(
            Costly(
                value=values[code], missed=float(missed[code]),
                wrong_flags=float(wrong_flags[code]), cost=float(cost[code]),
            )
            for code in found[:MOST_COSTLY]
        )  # fmt: skip

    def mistakes(self, since: int, end: int, within: Sequence[Segment]) -> Any:
        """Return an Arrow table of the missed positives and the wrong flags at [since, end).

        Only the rows that are `within` every one of those segments are listed.
        """
        import pyarrow as pa

        def timestamps(times: Places) -> Any:
            return pa.array(times, pa.timestamp("us", self.timezone), mask=times == NO_TIME)

        places, segments = self.evidence.places(self._rows), self._rows.segments
        is_listed = self._is_mistake & (places >= since) & (places < end)
        for dimension, code in within:
            is_listed &= segments is not None and segments[:, dimension] == code
        rows, ids = self.evidence.pieces[0].take(np.flatnonzero(is_listed))
        columns = {
            "id": pa.nulls(len(rows), pa.string()) if ids is None else ids.cast(pa.string()),
            "row": rows.row,
            "time": timestamps(rows.column("time")),
            "mistake": pa.array(["wrong flag", "missed positive"]).take(rows.label),
            "label": rows.label,
            "label_time": timestamps(np.where(rows.label == 1, rows.column("label_time"), NO_TIME)),
            "score": rows.score,
            "amount": pa.array(rows.column("amount").copy(), from_pandas=True),
            "weight": rows.column("weight").copy(),
            "cost": self._costs(rows) * rows.column("weight"),
        }
        has_versions = None in self.dimensions
        for index, (name, values) in enumerate(self.dimensions.items()):
            codes = np.full(len(rows), -1) if rows.segments is None else rows.segments[:, index]
            heading = name or "model_version"
            while heading in columns or (name == heading == "model_version" and has_versions):
                heading += "_segment"
            if values:
                known_codes = pa.array(codes, mask=codes < 0)
                columns[heading] = pa.array(values, pa.string()).take(known_codes)
        return pa.table(columns)

    @property
    def _rows(self) -> Rows:
        return self.evidence.pieces[0].rows

    @cached_property
    def _is_mistake(self) -> Mask:
        return np.asarray((self._rows.label >= 0) & (self._rows.label != _flagged(self._rows)))

    @cached_property
    def _has_ages(self) -> bool:
        """Whether it is known how long labels took. If not, only labelled rows are compared."""
        is_dated = self._rows.column("label_time")[self._rows.label == 1] != NO_TIME
        has_times = self.evidence.is_timed and self.clock != NO_TIME
        return bool(has_times and (is_dated.any() or not len(is_dated)))

    @cached_property
    def _labelled_end(self) -> int:
        """The place at which a comparison must end for want of labels.

        If label ages are unknown, that is just after the newest labelled row.
        """
        places, is_labelled = self.evidence.places(self._rows), self._rows.label >= 0
        if self._has_ages or is_labelled[-1:].all():
            return _NEVER
        return int(places[is_labelled].max(initial=NO_TIME)) + 1

    @cached_property
    def _grain(self) -> int:
        """The step in which places are given, such as a second, or a day for plain dates."""
        if not self.evidence.is_timed:
            return 1
        first, last = self._extent
        places = self.evidence.places(self._rows)
        gaps = last - np.append(places[places != NO_TIME], first)
        are_dates = np.isin(gaps % DAY, (0, HOUR, DAY - HOUR)).all()  # the clocks may have changed
        return DAY if are_dates else math.gcd(DAY, int(np.gcd.reduce(gaps)))

    @property
    def _extent(self) -> list[int]:
        """The first and the last place of any row, kept or not, or nothing without rows."""
        traffic, offset = self.evidence.traffic, self.evidence.offset
        return [place + offset for place in traffic[0].extent] if traffic else []

    def _time(self, place: int) -> datetime | None:
        return moment(place, self.timezone) if self.evidence.is_timed else None

    def _written(self, place: int) -> str:
        time = self._time(place)
        return f"{time:%Y-%m-%d %H:%M %Z}" if time else f"row {place:,}"

    def _costs(self, rows: Rows) -> Floats:
        return row_costs(self.prices, rows.label, rows.column("decision"), rows.column("amount"))

    def _spans(self, since: int, end: int) -> _Spans:
        """Choose the cycle, and how many cycles before `since` to compare the later rows with.

        The cycle is the longest of which two fit in the history, and half of one in the later span.
        The earlier span does not reach back over a change of threshold, as long as that leaves it
        two weeks or the length of the later span.
        """
        first_row, last_row = self._extent
        # A row that has only a date stands for its whole day, so the span ends when that day does.
        end += (last_row + self._grain - end) % self._grain
        length = end - since
        enough = min(length, 2 * _CYCLES[0])
        changes = [place for place in self.breaks.thresholds if place <= since - enough]
        start = max([self.evidence.start, *changes])
        history = since - max(first_row, start)
        grace = _GRACE if start <= first_row else 0.0
        longest = max(min(history / (2 - grace), 2 * length), 1)
        cycle = next(cycle for cycle in _CYCLES if cycle <= longest)
        most = max(_LEAST_CYCLES, _LONGEST_BEFORE * length // cycle)
        cycles = min(max(int(history / cycle + grace), 0), most)
        return _Spans(since - cycles * cycle, since, end, cycle)

    def _between(self, first: int, end: int, within: Segment | None) -> Rows:
        """Return the kept rows at the places [first, end), of one segment if `within` is given."""
        ends = self.evidence.places(self._rows).searchsorted([first, end])
        rows = self._rows.take(slice(*ends))
        if within is None:
            return rows
        if rows.segments is None:
            return rows.take(slice(0))
        return rows.take(rows.segments[:, within[0]] == within[1])

    def _overlay(self, rows: Rows, spans: _Spans, within: Segment | None) -> _Overlay:
        """Return how often each row counts, so that the earlier span stands for the later one.

        The later span is some `whole` cycles and a `part` of one more. Every earlier row stands for
        the whole cycles. It stands for the part too if it falls in that part of its own cycle.
        Each of the two is scaled to its own traffic.
        """
        first, since, end, cycle = spans
        whole, part = divmod(end - since, cycle)
        starts = np.arange(since, first - 1, -cycle)  # of the cycles, from the later span backwards
        up_to_starts = self._before(starts, within)
        up_to_since = up_to_starts[0]
        earlier_parts = self._before(starts[1:] + part, within) - up_to_starts[1:]
        wholes_rows, later_rows = self._before(np.array([end - part, end]), within) - up_to_since
        part_rows = later_rows - wholes_rows
        for_wholes = _share(wholes_rows, up_to_since - up_to_starts[-1])
        if for_part := _share(part_rows, earlier_parts.sum()):
            usual_repeats = for_wholes + (for_wholes + for_part) * _share(part_rows, later_rows)
        else:  # no earlier row falls in the part, so all of them stand for it
            usual_repeats = for_wholes = for_wholes * _share(later_rows, wholes_rows)

        places, reported = self.evidence.places(rows), rows.column("label_time")
        own_cycle, phase = np.divmod(places - since, cycle)
        is_dated = (reported != NO_TIME) & self._has_ages
        cycles_known = (self.clock - np.where(is_dated, reported, self.clock)) // cycle
        # In how many of the later cycles, from the first on, would a row's label have come by now?
        known_in = np.where(is_dated, own_cycle + cycles_known + 1, whole + 1)
        counts, count_of_row = ranks(known_in.clip(0, whole))
        known_rows = (self._before(since + cycle * counts, within) - up_to_since)[count_of_row]
        in_part = np.where(phase < part, for_part, 0)
        known_in_part = np.where(known_in > whole, in_part, 0)
        known = known_rows * _share(for_wholes, wholes_rows) + known_in_part
        is_after = places >= since
        repeats = np.where(is_after, 1.0, for_wholes + in_part)
        known = np.where(is_after, cycles_known >= 0, np.minimum(known, repeats))
        known = np.where(rows.label == 1, known, 0)
        return _Overlay(float(later_rows), repeats, known, usual_repeats)

    def _before(self, places: Places, within: Segment | None) -> Floats:
        """Return the weight of all rows, or of one segment's, that came before each place."""
        dimension, code = within or (-1, LEAST_CODE)
        weights = self.evidence.traffic[dimension + 1].before(places - self.evidence.offset)
        return weights[:, code - LEAST_CODE]

    def _search(self, rows: Rows, spans: _Spans, repeats: float, within: Segment | None) -> Search:
        """Return the search for slices among these rows. `repeats` is its `usual_repeats`."""
        places, entity = self.evidence.places(rows), rows.column("entity")
        step = max(min(spans.end - spans.since, spans.cycle) // 7, 1)  # a day, if cycles are weeks
        return Search(
            codes=np.empty((len(rows), 0), np.int16) if rows.segments is None else rows.segments,
            is_after=places >= spans.since,
            usual_repeats=repeats,
            steps=(places - spans.since) // step,
            bursts=ranks(np.where(entity < 0, -1 - rows.column("row"), entity))[1],
            shares={} if rows.segments is None else self._shares(spans, within),
        )

    def _shares(self, spans: _Spans, within: Segment | None) -> dict[int, Floats]:
        """Return, for each dimension to search, its values' shares of the traffic before and after.

        A dimension is searched if it has several values and was there all through both spans. The
        model's version is not, nor is the dimension of `within`.
        """
        edges = np.array([spans.first, spans.since, spans.end]) - self.evidence.offset
        shares = {}
        for index, (name, values) in enumerate(self.dimensions.items()):
            if name is None or len(values) < 2 or (within and within[0] == index):
                continue
            if self.breaks.dimensions.get(name, NO_TIME) <= spans.first:
                weights = np.diff(self.evidence.traffic[index + 1].before(edges), axis=0)
                shares[index] = weights.clip(0) / np.maximum(weights.sum(1, keepdims=True), 1e-300)
        return shares

    def _harms(self, rows: Rows, repeats: Floats, known: Floats) -> _Harms:
        """Return what each row adds, if it counts `repeats` times, `known` of them as positive."""
        weight, flagged = rows.column("weight"), _flagged(rows)
        positives = weight * known
        wrong_flags = np.where(flagged, weight * (repeats - known), 0)
        cost = positives * self._extra_costs(rows, 1) + wrong_flags * self._extra_costs(rows, 0)
        return _Harms(positives, np.where(flagged, 0, positives), wrong_flags, cost)

    def _extra_costs(self, rows: Rows, label: int) -> Floats:
        """Return how much more than a passed negative each row would cost with this label."""
        prices = price_table(self.prices)
        fixed, rate = (prices - prices[0])[outcome_of(label, rows.column("decision"))].T
        return np.asarray(fixed + rate * np.nan_to_num(rows.column("amount")))

    def _measures(self, rows: Rows, overlay: _Overlay) -> list[Measure]:
        """Return the harms to search by: wrong flags, misses and, given amounts, misses' cost."""
        weight, flagged = rows.column("weight"), _flagged(rows)
        wrong_flags = np.where(flagged, overlay.repeats - overlay.known, 0)
        misses = np.where(flagged, 0, overlay.known)
        measures = [
            Measure(weight, wrong_flags, None),
            Measure(weight, misses, weight * overlay.known),
        ]
        if self.prices.needs_amount:
            passed = replace(rows, decision=np.zeros(len(rows), np.int8))
            price = weight * self._extra_costs(passed, 1).clip(0)
            measures.append(Measure(price, misses, price * overlay.known))
        return measures

    def _outcomes(self, harms: _Harms, side: Mask, rows: float, start: int, end: int) -> Outcomes:
        """Return the totals of the rows on one `side`, which span the places [start, end)."""
        positives, missed, wrong_flags, cost = (float(harm[side].sum()) for harm in harms)
        caught = positives - missed
        return Outcomes(
            start_time=self._time(start), end_time=self._time(end), rows=rows,
            positives=positives, missed=missed, wrong_flags=wrong_flags, total_cost=cost,
            recall=ratio(caught, positives), precision=ratio(caught, caught + wrong_flags),
        )  # fmt: skip

    def _slices(self, search: Search, measures: list[Measure], harms: _Harms) -> tuple[Slice, ...]:
        """Return the blamed slices, the costliest first. A row counts only in the first found."""
        names, values = list(self.dimensions), list(self.dimensions.values())
        slices, taken = [], np.zeros(len(search.is_after), bool)
        for where, rows, shares in search.blamed(measures):
            rows, taken = rows & ~taken, taken | rows
            slices.append(
                Slice(
                    where={str(names[index]): values[index][code] for index, code in where.items()},
                    missed=float(harms.missed[rows & search.is_after].sum()),
                    excess_missed=search.excess(harms.missed, rows, shares),
                    excess_wrong_flags=search.excess(harms.wrong_flags, rows, shares),
                    excess_cost=search.excess(harms.cost, rows, shares),
                )
            )
        return tuple(sorted(slices, key=lambda blamed: -blamed.excess_cost))


def _flagged(rows: Rows) -> Mask:
    return rows.column("decision") > 0


def _share(part: float, whole: float) -> float:
    """Return `part / whole`, or 0 unless both are above 0."""
    return float(part / whole) if part > 0 and whole > 0 else 0.0


def _are_labelled_alike(rows: Rows, is_after: Mask) -> bool:
    """Return whether much the same share of the flagged rows has a label, before and after."""
    sides = [rows.label[_flagged(rows) & side] >= 0 for side in (is_after, ~is_after)]
    if not all(map(len, sides)):
        return True
    share = np.concatenate(sides).mean()
    chance = 3 * math.sqrt(share * (1 - share) * sum(1 / len(side) for side in sides))
    return bool(abs(sides[0].mean() - sides[1].mean()) <= max(_UNLIKE_SHARES * share, chance))
