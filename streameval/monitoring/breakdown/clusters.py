"""Intervals for rows that come in clusters, such as the frauds on one card.

DeLong's interval takes rows to be independent. Here the positives are put into a few dozen
clusters, by a hash of their entity or, without one, by blocks of time. Leaving out each cluster in
turn (a delete-a-group jackknife) gives the variance of their mean placement. Its ratio to the
variance of independent rows is the design effect, by which DeLong's variance is multiplied.
A positive's *placement* is the share of the negatives that it outranks, whose mean is ROC-AUC.

The interval then uses Student's t, on the logit scale for ROC-AUC, and is never made narrower.
Entities serve better than blocks of time, which cut some bursts in two and count a real change as
spread. DeLong's interval stands if the positives fill under five clusters, or if some have neither
an entity nor a time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.evaluation.score_table import Integers, ScoreTable, ranks
from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.summary import Interventions, Summary, Totals
from streameval.evaluation.times import NO_TIME
from streameval.metrics.bins import Bins
from streameval.metrics.delong import Clustering, clustered_interval
from streameval.metrics.numeric import Floats
from streameval.sketch.keys import bits_to_drop, score_keys
from streameval.sketch.packed import FIRST_TIME
from streameval.sketch.sketch import ScoreSketch
from streameval.state import Field, saved, saved_as

_MOST_KEYS, _SEALED_KEYS = 1_024, 32  # the ranges of scores in a table, and in a sealed summary's
_ENTITY_CLUSTERS = 64
_MOST_BLOCKS = 48  # of time. They double in length as needed, so a long stream has 24 or more
_FEWEST_CLUSTERS = 5  # fewer show too little, as when every row of a day bears the same time
_MOST_PENDING = 16  # the tables that a summary gathers before it joins them


@saved(table="cells")
class _Table(NamedTuple):
    """The positives' count, weight and squared weight, by range of scores and by cluster.

    A cell's tag names its cluster. One below 0 is a cluster of entities, and any other is a block
    of 2**time_bits microseconds.
    """

    time_bits: int
    cells: ScoreTable

    @classmethod
    def of(cls, rows: Rows) -> "_Table":
        entity, weight = rows.column("entity"), rows.column("weight")
        tags = np.where(
            entity >= 0, -1 - entity % _ENTITY_CLUSTERS, rows.column("time") - FIRST_TIME
        )
        with np.errstate(over="ignore"):
            sums = np.array([np.sign(weight), weight, weight * np.abs(weight)])
        return cls(0, ScoreTable(1, score_keys(rows.score, 1), tags, sums))

    @classmethod
    def joined(cls, tables: "tuple[_Table, ...]", most_keys: int = _MOST_KEYS) -> "_Table":
        """Return the sum of some tables, with blocks long enough that at most _MOST_BLOCKS fill."""
        bits = max(table.time_bits for table in tables)
        tags = np.concatenate([table._tags_at(bits) for table in tables])
        bits += bits_to_drop(np.sort(tags[tags >= 0]), _MOST_BLOCKS)
        cells = [table.cells._replace(tags=table._tags_at(bits)) for table in tables]
        return cls(bits, ScoreTable.joined(cells, most_keys))

    def _tags_at(self, bits: int) -> Integers:
        """Return the cells' tags for blocks of 2**bits microseconds, no shorter than their own."""
        tags = self.cells.tags
        return np.where(tags < 0, tags, tags >> (bits - self.time_bits))


class Placements(NamedTuple):
    """What the jackknife needs to know of the positives' mean placement.

    `left_out` has, for each cluster, how far that mean moves without it. `independent_variance` is
    the variance that the mean would have if the rows were independent.
    """

    left_out: Floats
    independent_variance: float

    def clustering(self, variance: float) -> Clustering | None:
        """Return the design effect against the `variance` of independent rows, if it is over 1."""
        count = len(self.left_out)
        clustered = (count - 1) * float(self.left_out.var())
        is_more = 1e-24 < variance * (1 + 1e-6) < clustered < math.inf
        return Clustering(clustered / variance, count - 1) if is_more else None


_AS_ONE_TABLE = saved_as(
    _Table | None,
    lambda tables: _Table.joined(tables) if tables else None,
    lambda table: (table,) if table else (),
)


@saved(clusters=Field("tables", _AS_ONE_TABLE))
@dataclass(frozen=True, eq=False)
class ClusteredSummary(Summary):
    """A Summary whose ROC-AUC interval allows for clusters, if every positive is in one."""

    tables: tuple[_Table, ...] = ()  # joined only now and then, as that has a fixed cost

    def plus(self, rows: Rows, sketch: ScoreSketch | None = None) -> Self:
        tables = self.tables
        if rows.entity is not None or rows.time is not None:
            positives = rows.take(np.flatnonzero(rows.label == 1))
            placed = (positives.column("entity") >= 0) | (positives.column("time") != NO_TIME)
            tables += (_Table.of(positives.take(placed)),) if placed.any() else ()
        return self._of(super().plus(rows, sketch), tables)

    def merged(
        self, other: Summary, factor: float = 1.0, sketch: ScoreSketch | None = None
    ) -> Self:
        assert isinstance(other, ClusteredSummary) and factor == 1
        return self._of(super().merged(other, sketch=sketch), self.tables + other.tables)

    def sealed(self, max_bins: int) -> Self:
        tables = self.tables and (_Table.joined(self.tables, _SEALED_KEYS),)
        return self._of(super().sealed(max_bins), tables)

    def _figures(self, bins: Bins) -> Snapshot:
        vars(self)["placements"] = self._jackknife(lambda: bins)  # as bins are dear to make
        return self._widened(super()._figures(bins))

    def without_blocks(self) -> Self:
        """Return the summary as if no row had been blocked, so that others can stand for them."""
        reviews = Interventions(Totals(*([*sums[:2], 0, 0] for sums in self.interventions.cells)))
        plain = Summary(self.settings, self.sketch, self.totals, interventions=reviews)
        return self._of(plain, self.tables)

    def lend_to(self, window: Snapshot) -> Snapshot:
        """Return a window's snapshot with its intervals widened for the clusters of entities.

        A window keeps no clusters of its own, so it borrows this summary's design effect.

        That of blocks of time is not lent, as it grows with the length of the stream.
        """
        is_by_entity = all((table.cells.tags < 0).all() for table in self.tables)
        return self._widened(window) if is_by_entity else window

    def _widened(self, snapshot: Snapshot) -> Snapshot:
        """Return a snapshot with its ROC-AUC interval widened by this summary's design effect."""
        if snapshot.passed:
            return replace(snapshot, passed=self._widened(snapshot.passed))
        placements = self.placements
        clustering = placements and placements.clustering(placements.independent_variance)
        if not clustering:
            return snapshot
        ends = clustered_interval(snapshot.roc_auc_bounds, snapshot.roc_auc_interval, clustering)
        return replace(snapshot, roc_auc_interval=ends)

    @cached_property
    def placements(self) -> Placements | None:
        """The jackknife's figures, or None if DeLong's interval must stand as it is."""
        return self._jackknife(self.bins)

    def _jackknife(self, bins: Callable[[], Bins]) -> Placements | None:
        if not self.tables:
            return None
        cells, rows = _Table.joined(self.tables).cells.filled(), self.totals.rows
        clusters, cluster_at = ranks(cells.tags)
        is_whole = cells.sums[0].sum() == sum(rows[2:])
        if len(clusters) < _FEWEST_CLUSTERS or not is_whole or not sum(rows[:2]):
            return None
        _, weight, squares = cells.sums
        placement = _placements(bins(), cells)
        with np.errstate(all="ignore"):
            total = weight.sum()
            gaps = placement - weight @ placement / total
            left_out = np.bincount(cluster_at, weight * gaps) / (
                np.bincount(cluster_at, weight) - total
            )
            return Placements(left_out, float(squares @ gaps**2 / (total**2 - squares.sum())))

    @classmethod
    def empty(cls, settings: Settings) -> Self:
        return cls._of(Summary.empty(settings), ())

    @classmethod
    def _of(cls, summary: Summary, tables: tuple[_Table, ...]) -> Self:
        """Return a plain summary with these tables, which are joined if they are many or large."""
        if (
            len(tables) > _MOST_PENDING
            or sum(len(table.cells.keys) for table in tables[1:]) > 2**12
        ):
            tables = (_Table.joined(tables),)
        return cls(
            summary.settings, summary.sketch, summary.totals,
            sealed_figures=summary.sealed_figures, interventions=summary.interventions,
            tables=tables,
        )  # fmt: skip


def _placements(bins: Bins, cells: ScoreTable) -> Floats:
    """Return, for each cell, the mean share of the negatives that its key's positives outrank."""
    steps = bins.steps
    placement, weight = 1 - (steps.above + steps.tied / 2) / steps.negatives, steps.pos
    keys, key_at = ranks(score_keys(bins.low[bins.held], cells.level))
    means = np.bincount(key_at, weight * placement) / np.bincount(key_at, weight)
    return np.asarray(means.take(keys.searchsorted(cells.keys, "right") - 1, mode="clip"))
