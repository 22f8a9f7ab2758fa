"""How each challenger differs from the champion, and how sure that is.

The differences are exact, as they come from the models' summaries. A paired test needs both scores
of each row, which a summary does not have, so its spread comes from a bounded sample.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME
from streameval.metrics.cost import Cost, row_costs
from streameval.metrics.delong import Clustering, paired_test, student_critical_value
from streameval.metrics.numeric import Floats, Mask
from streameval.monitoring.breakdown.clusters import ClusteredSummary
from streameval.monitoring.ledger.ids import Hashes, scramble
from streameval.report.parts import Difference, EqualAlerts
from streameval.state import saved

SAMPLE_ROWS = 20_000

_WEIGHT, _AMOUNT, _TIME, _ENTITY = range(-4, 0)  # a sampled row's values after its scores
_CLUSTERS = 32


@saved(highest_key="limit")
@dataclass(eq=False)
class _Stratum:
    """Every row of one class whose hash is at most `limit`: a bottom-k sample.

    The sample is the SAMPLE_ROWS least, whatever the order of the rows. At least twice as many
    are kept, so that this is still so after some have moved to the other class.
    """

    keys: Hashes
    values: Floats  # for each row, every model's score and then the four values named above
    limit: int = 2**64 - 1

    @classmethod
    def empty(cls, models: int) -> Self:
        return cls(np.empty(0, np.uint64), np.empty((0, models - _WEIGHT)))

    def add(self, keys: Hashes, values: Floats) -> None:
        self.keys = np.concatenate([self.keys, keys])
        self.values = np.concatenate([self.values, values])
        if len(self.keys) > 3 * SAMPLE_ROWS:
            self.lower(int(np.partition(self.keys, 2 * SAMPLE_ROWS)[2 * SAMPLE_ROWS]))

    def lower(self, limit: int) -> None:
        self.limit = min(self.limit, limit)
        self.keep(self.keys <= self.limit)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        self.keys, self.values = self.keys[kept], self.values[kept]

    def sample(self) -> Floats:
        return self.values[np.argsort(self.keys)[:SAMPLE_ROWS]]


@dataclass(frozen=True, eq=False)
class PairedSample:
    """A sample of each class's rows, with every model's score."""

    negatives: _Stratum
    positives: _Stratum

    @classmethod
    def empty(cls, models: int) -> Self:
        return cls(_Stratum.empty(models), _Stratum.empty(models))

    @property
    def _strata(self) -> tuple[_Stratum, _Stratum]:
        return self.negatives, self.positives

    def add(self, rows: Rows) -> None:
        for stratum, keys, chosen in self._chosen(rows):
            time, entity = chosen.column("time"), chosen.column("entity")
            others = [chosen.column("weight"), chosen.column("amount")]
            others += (
                np.where(time == NO_TIME, np.nan, time),
                np.where(entity < 0, np.nan, entity % _CLUSTERS),
            )
            stratum.add(keys, np.column_stack([chosen.scores(), *others]))

    def remove(self, rows: Rows) -> None:
        for stratum, keys, _ in self._chosen(rows):
            stratum.keep(~np.isin(stratum.keys, keys))

    def merge(self, other: "PairedSample") -> None:
        for ours, theirs in zip(self._strata, other._strata, strict=True):
            ours.add(theirs.keys, theirs.values)
            ours.lower(theirs.limit)

    def widen(self, models: int) -> None:
        """Make room for so many models, of which the further ones have scored no row."""
        for stratum in self._strata:
            had = stratum.values.shape[1] + _WEIGHT
            stratum.values = np.insert(stratum.values, [had] * (models - had), np.nan, axis=1)

    def difference(self, model: int, own: ClusteredSummary, first: ClusteredSummary) -> Difference:
        """Return a model's figures less the champion's, with DeLong's paired test of ROC-AUC."""
        ours, champion = own.snapshot, first.snapshot

        def clustering(variance: float) -> Clustering | None:
            a, b = own.placements, first.placements  # of the same rows, so of the same clusters
            if a and b and len(a.left_out) == len(b.left_out):
                return a._replace(left_out=a.left_out - b.left_out).clustering(variance)
            return None

        values, positive = self._sample(model)
        negatives, positives = np.bincount(positive, minlength=2).tolist()
        gain = ours.roc_auc - champion.roc_auc
        test = paired_test(
            positive,
            *(values[:, model], values[:, 0], values[:, _WEIGHT]),
            0.95,
            sampled=(
                positives / max(ours.positives, 1),
                negatives / max(ours.n - ours.positives, 1),
            ),
            difference=gain,
            clustering=clustering,
        )
        return Difference(
            roc_auc=gain,
            average_precision=ours.average_precision - champion.average_precision,
            total_cost=ours.total_cost - champion.total_cost if ours.n else math.nan,
            roc_auc_interval=test.interval,
            p_value=test.p_value,
            sample_positives=positives,
            sample_negatives=negatives,
            is_sampled=positives + negatives < ours.n,
        )

    def at_equal_alerts(
        self, model: int, own: ClusteredSummary, first: ClusteredSummary, until: int | None
    ) -> EqualAlerts:
        """Return how a challenger fares when it raises as many alerts as the champion.

        `own` and `first` are the two models' summaries of the same rows. Those are all the rows or,
        if `until` is given, the mature ones up to that time.
        """
        champion = first.curve().at_alert_rate(first.snapshot.confusion.flag_rate)
        point = own.curve().at_alert_rate(champion.confusion.flag_rate)
        values, positive = self._sample(model)
        if until is not None:
            is_mature = values[:, _TIME] <= until
            values, positive = values[is_mature], positive[is_mature]
        rows = np.array([sum(own.totals.rows[:2]), sum(own.totals.rows[2:])])
        sampled = (np.bincount(positive, minlength=2) / rows.clip(1)).clip(max=1)[positive * 1]
        flags = values[:, model] >= point.threshold, values[:, 0] >= champion.threshold
        margin = _cost_margin(values, positive, sampled, flags, own.settings.threshold_prices)
        gap = point.total_cost - champion.total_cost
        margin = math.nan if gap and not margin else margin  # the sample shows nothing of it
        return EqualAlerts(
            **vars(point), champion=champion, cost_difference=gap,
            cost_difference_interval=(gap - margin, gap + margin), mature_only=until is not None,
        )  # fmt: skip

    def _sample(self, model: int) -> tuple[Floats, Mask]:
        """Return the values of the sampled rows that a model scored, and which are positive."""
        samples = [stratum.sample() for stratum in self._strata]
        values, positive = (
            np.concatenate(samples),
            np.repeat([False, True], list(map(len, samples))),
        )
        scored = ~np.isnan(values[:, model])
        return values[scored], positive[scored]

    def _chosen(self, rows: Rows) -> Iterator[tuple[_Stratum, Hashes, Rows]]:
        """Yield each stratum that some of the rows fall in, with their keys and those rows."""
        keys = sampling_keys(rows)
        for label, stratum in enumerate(self._strata):
            if len(chosen := np.flatnonzero((rows.label == label) & (keys <= stratum.limit))):
                yield stratum, keys[chosen], rows.take(chosen)


def _cost_margin(
    values: Floats, positive: Mask, sampled: Floats, flags: tuple[Mask, Mask], prices: Cost
) -> float:
    """Half the width of the 95% interval for the difference in cost between two sets of flags.

    Only rows that just one model flags add to it. Both flag equally many, so a row counts by how
    far the cost of flagging it is from the mean of those. Rows are clustered by entity or else by
    time, and `sampled` is the share of each row's class that is here.
    """
    time, entity = values[:, _TIME], values[:, _ENTITY]
    first, last = np.fmin.reduce(time, initial=np.inf), np.fmax.reduce(time, initial=-np.inf)
    clusters = np.where(np.isnan(entity), (time - first) / (last - first + 1) * _CLUSTERS, entity)
    clusters = np.where(np.isnan(clusters), np.arange(len(values)) % _CLUSTERS, clusters)
    sign = flags[0] * 1 - flags[1]
    at = np.flatnonzero(sign)
    if not len(at):
        return 0.0
    label, amount, weight = positive[at] * 1, values[at, _AMOUNT], values[at, _WEIGHT] / sampled[at]
    flagging, passing = (
        row_costs(prices, label, np.full(len(at), flag), amount) for flag in (1, 0)
    )
    gaps = flagging - passing
    gaps = sign[at] * weight * (gaps - np.average(gaps, weights=weight))
    sums = np.bincount(clusters[at].astype(np.intp), gaps, _CLUSTERS)
    sampling = gaps**2 @ (1 - sampled[at])  # what drawing the sample adds to the sums' spread
    variance = np.maximum(_CLUSTERS * sums.var(ddof=1), gaps @ gaps) - sampling
    return float(student_critical_value(min(_CLUSTERS, len(at)) - 1, 0.95) * np.sqrt(variance))


def sampling_keys(rows: Rows) -> Hashes:
    """Return the hashes by which rows are drawn into the sample.

    Without ids a row's number enters its hash, or equal rows would be drawn all or none.
    """
    if rows.key is not None:
        return scramble(rows.key ^ rows.column("time").view(np.uint64))
    return scramble(scramble(rows.column("row").astype(np.uint64)) ^ rows.score.view(np.uint64))
