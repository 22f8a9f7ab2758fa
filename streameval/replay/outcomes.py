"""What policies' decisions came to, for the whole log and each period, segment and version.

This adds an `Outcome` to the monitor's figures of each policy: what it blocked and reviewed, and
how its cost differs from the first policy's. Each policy also gets its own price of a review, and
counts a reviewed negative as passed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.evaluation.rows import Rows
from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.times import microseconds
from streameval.metrics.confusion import Confusion
from streameval.metrics.cost import Cost, row_costs
from streameval.metrics.delong import student_critical_value
from streameval.metrics.numeric import Floats, Index
from streameval.monitoring.breakdown.dimensions import MISSING, VERSION, Name
from streameval.monitoring.intake import Predictions
from streameval.monitoring.ledger.ids import Text
from streameval.replay.decisions import ALLOW, BLOCK, OVER_CAPACITY, REVIEW, Decisions, PolicyRun
from streameval.replay.history import Classes
from streameval.report.parts import Part, Period, Segments
from streameval.report.policies import Outcome, PolicyModel, PolicyPart
from streameval.report.results import Results

AnySnapshot = TypeVar("AnySnapshot", bound=Snapshot)

_CLUSTERS = 32  # the groups of rows whose sums give the variance of a difference in cost


def as_logged(action: Classes) -> Classes:
    """Return a policy's actions as a monitor takes them, which knows nothing of capacity."""
    return np.where(action == OVER_CAPACITY, np.int8(ALLOW), action)


def flagged(action: Classes, label: Classes) -> Classes:
    """Return 1 for each row that is stopped: it is blocked, or a review finds it positive."""
    return np.asarray((action == BLOCK) | ((action == REVIEW) & (label == 1))).view(np.int8)


class Acted(NamedTuple):
    """The labelled rows that some policy did not simply allow. Policies differ on no others."""

    rows: Rows
    segments: Mapping[Name, Text]
    actions: dict[str, Classes]  # by policy

    @classmethod
    def of(cls, batch: Predictions, label: Classes, decisions: Mapping[str, Decisions]) -> Self:
        acted = np.logical_or.reduce([decided.action != ALLOW for decided in decisions.values()])
        indexes = np.flatnonzero(acted & (label >= 0))
        kept = batch.take(indexes)
        actions = {name: decided.action[indexes] for name, decided in decisions.items()}
        return cls(replace(kept.rows, label=label[indexes]), kept.segments, actions)


class PolicyOutcomes:
    """Each policy's action and cost for the rows that were `acted` on, in each batch of the log.

    `indexes` below always point into those rows.
    """

    def __init__(
        self,
        acted: Sequence[Acted],
        runs: Mapping[str, PolicyRun],
        prices: Cost,
        releases: Mapping[str, int],
    ) -> None:
        self._rows = rows = Rows.join([batch.rows for batch in acted])
        self._segments = {
            name: pa.concat_arrays([batch.segments[name] for batch in acted])
            for name in acted[0].segments
        }
        self._runs, self._releases, self._first = runs, releases, next(iter(runs))
        self._prices = {
            name: Cost(**prices.to_dict() | {"review": run.policy.review_cost or prices.review})
            for name, run in runs.items()
        }
        self._actions = {
            name: np.concatenate([batch.actions[name] for batch in acted]) for name in runs
        }
        self._costs = {
            name: row_costs(self._prices[name], rows.label, as_logged(action), rows.amount)
            for name, action in self._actions.items()
        }

    def added_to(self, results: Results) -> Results:
        """Return the results with each policy's outcome, and with the reviews in every cost."""
        periods = tuple(map(self._priced_period, results.periods))
        mature = self._mature_outcomes(results, periods)
        models = self._models(results, mature)
        dimensions = {
            name: self._priced_dimension(name, dimension)
            for name, dimension in results.dimensions.items()
        }
        first = next(iter(dimensions.values()), None)
        return replace(
            results,
            overall=models[self._first].snapshot,
            mature=results.mature and self._with_reviews(results.mature, self._first),
            models=models,
            periods=periods,
            dimensions=dimensions,
            segments=first.segments if first else {},
            other_segments=first.other_segments if first else None,
            versions={
                value: self._priced_segment(part, self._rows_among(VERSION, [value]))
                for value, part in results.versions.items()
            },
        )

    def _models(self, results: Results, mature: Mapping[str, Outcome]) -> dict[str, PolicyModel]:
        """Return each policy over the whole log, given its outcome over the mature periods."""
        snapshots = {name: model.snapshot for name, model in results.models.items()}
        whole = self._policy_parts(snapshots, np.arange(len(self._rows)))
        models = {}
        for name, model in results.models.items():
            outcome, gap = whole[name].outcome, model.difference
            models[name] = PolicyModel(
                snapshot=self._with_reviews(model.snapshot, name),
                curve=model.curve,
                difference=gap and replace(gap, total_cost=outcome.cost_difference),
                outcome=outcome,
                mature=mature[name] if results.mature and results.mature.positives else None,
                fits=tuple(self._runs[name].fits),
                releases=self._releases[name],
            )
        return models

    def _rows_during(self, period: Period) -> Index:
        ends = microseconds(period.start_time), microseconds(period.end_time)
        return np.arange(*self._rows.column("time").searchsorted(ends))

    def _priced_period(self, period: Period) -> Period:
        indexes = self._rows_during(period)
        parts = self._policy_parts(period.models or {self._first: period.snapshot}, indexes)
        snapshot = self._with_reviews(period.snapshot, self._first)
        return replace(period, snapshot=snapshot, models=parts)

    def _mature_outcomes(self, results: Results, periods: tuple[Period, ...]) -> dict[str, Outcome]:
        """Return each policy's outcome over the mature ones of `periods`, which are priced."""
        mature = [period for period in periods if period.status == "mature"]
        indexes = np.concatenate([np.arange(0), *map(self._rows_during, mature)])
        has_amounts = results.overall.confusion.amounts is not None
        outcomes = {}
        for name in self._runs:
            total_cost = math.fsum(period.models[name].total_cost for period in mature)
            outcomes[name] = self._outcome(name, indexes, total_cost, has_amounts)
        return outcomes

    def _rows_among(self, dimension: str | None, values: list[str]) -> Index:
        """Return the indexes of the rows that have one of these values in a dimension."""
        column = self._segments[dimension].cast(pa.string())
        values = [*values, ""] if MISSING in values else values
        return np.flatnonzero(np.asarray(pc.is_in(column, pa.array(values, pa.string()))))

    def _priced_dimension(self, name: str, dimension: Segments) -> Segments:
        own = {
            value: self._priced_segment(part, self._rows_among(name, [value]))
            for value, part in dimension.segments.items()
        }
        rest = np.delete(np.arange(len(self._rows)), self._rows_among(name, list(own)))
        others = dimension.other_segments and self._priced_segment(dimension.other_segments, rest)
        return replace(dimension, segments=own, other_segments=others)

    def _priced_segment(self, part: Part, indexes: Index) -> Part:
        parts = self._policy_parts(part.models or {self._first: part}, indexes)
        priced = self._with_reviews(part, self._first)
        return replace(priced, models=parts)

    def _policy_parts(
        self, snapshots: Mapping[str, Snapshot], indexes: Index
    ) -> dict[str, PolicyPart]:
        """Return each policy's figures for some rows, with reviews priced and the outcome."""
        parts = {}
        for name, snapshot in snapshots.items():
            snapshot = self._with_reviews(snapshot, name)
            has_amounts = snapshot.confusion.amounts is not None
            outcome = self._outcome(name, indexes, snapshot.total_cost, has_amounts)
            parts[name] = PolicyPart.extend(snapshot, outcome=outcome)
        return parts

    def _with_reviews(self, snapshot: AnySnapshot, name: str) -> AnySnapshot:
        """Return a policy's figures at its own price of a review, with the negatives cleared."""
        if not (reviewed := snapshot.confusion.reviewed):
            return snapshot
        confusion, priced = snapshot.confusion, snapshot.repriced(self._prices[name])
        cells, amounts = confusion.to_dict(), confusion.amounts
        for sums, cleared in ((cells, reviewed.to_dict()), (amounts, reviewed.amounts)):
            if sums and cleared:
                sums.update(fp=sums["fp"] - cleared["fp"], tn=sums["tn"] + cleared["fp"])
        cells["fp"] = max(cells["fp"], 0.0)
        return replace(
            priced, confusion=Confusion(**cells, amounts=amounts, reviewed=None),
            cheapest=snapshot.cheapest, at=snapshot.at,
        )  # fmt: skip

    def _weight(self, name: str, indexes: Index, action: int) -> float:
        """Return the total weight of those of the rows on which a policy took this action."""
        chosen = indexes[self._actions[name][indexes] == action]
        return float(self._rows.column("weight")[chosen].sum())

    def _outcome(self, name: str, indexes: Index, total_cost: float, has_amounts: bool) -> Outcome:
        """Return what a policy did with some rows, and its cost there against the first's."""
        label = self._rows.label[indexes]
        caught = indexes[(flagged(self._actions[name][indexes], label) == 1) & (label == 1)]
        weight, amount = self._rows.column("weight"), self._rows.column("amount")
        costs = {policy: weight[indexes] * cost[indexes] for policy, cost in self._costs.items()}
        cheapest = min(costs.values(), key=np.sum)
        gaps = costs[name] - costs[self._first]
        return Outcome(
            total_cost=total_cost,
            amount_caught=float(weight[caught] @ amount[caught]) if has_amounts else math.nan,
            blocked=self._weight(name, indexes, BLOCK),
            reviewed=self._weight(name, indexes, REVIEW),
            over_capacity=self._weight(name, indexes, OVER_CAPACITY),
            cost_difference=float(gaps.sum()),
            cost_difference_interval=self._interval(gaps, indexes),
            above_cheapest_interval=self._interval(costs[name] - cheapest, indexes),
        )

    def _interval(self, gaps: Floats, indexes: Index) -> tuple[float, float]:
        """Return the 95% interval for the sum of some rows' differences in cost."""
        differs = gaps != 0
        gap, margin = float(gaps.sum()), _margin(gaps[differs], self._rows.take(indexes[differs]))
        return gap - margin, gap + margin


def _margin(gaps: Floats, rows: Rows) -> float:
    """Return half the width of the 95% interval for the sum of some rows' differences in cost.

    Positives come in bursts, so the gaps are summed in blocks of time, and by entity if there is
    one. The variance is the largest of what those sums and independent rows would give.
    """
    if len(gaps) < 2:
        return math.nan if len(gaps) else 0.0
    time, entity = rows.column("time"), rows.column("entity")
    blocks = ((time - time[0]) / (time[-1] - time[0] + 1) * _CLUSTERS).astype(np.intp)
    clusterings = blocks, np.where(entity < 0, blocks, entity % _CLUSTERS)
    spreads = (
        _CLUSTERS * np.bincount(clusters, gaps, _CLUSTERS).var(ddof=1) for clusters in clusterings
    )
    variance = max(gaps @ gaps, *spreads)
    return student_critical_value(min(_CLUSTERS, len(gaps)) - 1, 0.95) * math.sqrt(variance)
