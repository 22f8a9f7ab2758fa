"""Which threshold would have cost least, by the rows that can tell.

Young rows lack some of their positives, which makes flagging less look cheaper than it is, and an
earlier version's scores have a scale of their own. So the mature rows of the version in use decide.
Until there are any, and where blocks hide their outcomes, only flagging more can be shown to pay.
"""

import math

import numpy as np

from streameval.evaluation.snapshot import Snapshot
from streameval.judging.alarm import Scope
from streameval.judging.bands import band_keys, lowest_score
from streameval.judging.reading import Reading
from streameval.metrics.bins import Bins
from streameval.metrics.curve import Curve, OperatingPoint
from streameval.monitoring.breakdown.breakdown import Breakdown
from streameval.monitoring.breakdown.groups import MATURE, Group
from streameval.monitoring.engine import Engine
from streameval.report.review import Tuning


def tuning_of(engine: Engine, breakdown: Breakdown, reading: Reading) -> Tuning | None:
    """Return the comparison, or None if no one threshold can stand for what was done."""
    settings, rows = engine.settings, engine.row_counts()
    whole, mature = (breakdown.groups[Group(key)].champion for key in (None, MATURE))
    is_mixed = whole.snapshot.confusion.reviewed and settings.on_flag != "review"
    if is_mixed or reading.silent_top or not whole.snapshot.n:
        return None
    may_come = rows.assumed_negative or (
        rows.unlabelled and (rows.labels_read or settings.maturity)
    )
    is_young = bool(may_come) and mature.totals != whole.totals
    mature_only = is_young and bool(mature.snapshot.positives)
    mature_only &= mature.snapshot.is_estimate == whole.snapshot.is_estimate
    summary = mature if mature_only else whole
    figures: Snapshot = summary.snapshot
    version = curve = None
    threshold = settings.threshold_of(breakdown.models[0])
    versions = breakdown.dimensions.versions
    if versions and len(versions.values) > 1:
        until = engine.clock.time - (settings.maturity or 0) if is_young else reading.end
        found = _of_version_in_use(engine, reading, threshold, until if mature_only else None)
        if not found:
            return None
        code, curve, mature_only = found
        version = versions.values[code]
    if curve or any(change.moves_flags for change in engine.changes.all):
        curve = curve or summary.curve()
        in_use, cheapest = curve.at_threshold(threshold), curve.cheapest()
    else:
        known = figures if figures.is_estimate else figures.measured  # with any logged decisions
        in_use = OperatingPoint(threshold, known.confusion, known.total_cost)
        cheapest = known.cheapest or in_use
    is_blind = figures.passed and (version or not figures.is_estimate)
    flags_less = cheapest.confusion.flag_rate <= in_use.confusion.flag_rate
    if flags_less and is_young and not (mature_only or is_blind):
        return None
    return Tuning(
        cheapest=in_use if flags_less and is_blind else cheapest,
        in_use=in_use,
        mature_only=mature_only,
        version=version,
        saving_interval=(math.nan,) * 2
        if version
        else figures.intervals.get("cheapest_saving", (math.nan,) * 2),
    )


def _of_version_in_use(
    engine: Engine, reading: Reading, threshold: float, mature_until: int | None
) -> tuple[int, Curve, bool] | None:
    """Return the code and the curve of the version that scored most of the newest step's rows.

    The curve is of its mature rows if they have a positive, which the last item says. It comes from
    the triangle, so its thresholds are the edges of bands, and the `threshold` in use.
    """
    dimension = len(engine.breakdown.dimensions.all) - 1
    by_code = {
        code: reading.counts(Scope(0, dimension, code))[-1] for code in reading.segments(dimension)
    }
    if not by_code:
        return None
    code = max(by_code, key=lambda code: (by_code[code].ends[-1], by_code[code].row_counts[-1]))
    counts = by_code[code]
    steps = counts.ends <= (mature_until or counts.starts[0])
    mature_only = bool(counts.by_band(counts.positives, steps).sum() > 1e-6)
    # Each band is in two parts. That of the threshold has its flagged rows in the upper one.
    edges = np.array([lowest_score(key, counts.level) for key in counts.keys.tolist()])
    is_cut = (counts.keys == band_keys(np.array([threshold])) >> counts.level) & (edges < threshold)
    sums = [
        np.bincount(
            2 * events.band + events.flagged * is_cut[events.band],
            values * (steps[events.step] | (not mature_only)),
            2 * len(edges),
        )
        for events in (counts.positives, counts.negatives)
        for values in (events.weight * counts.unit, events.money * counts.unit)
    ]
    filled = np.flatnonzero(sums[0] + sums[2] > 1e-6)[::-1]
    pos, pos_amount, neg, neg_amount = (column[filled].astype(float) for column in sums)
    low = np.where(filled % 2, threshold, edges[filled // 2])
    nothing = np.zeros(len(filled), np.int64)  # as the rows and their squares are not needed
    bins = Bins(
        low, low, pos.clip(0), neg.clip(0), nothing, nothing, 0 * pos, 0 * neg,
        pos_amount, neg_amount, is_exact=False,
    )  # fmt: skip
    return code, Curve(bins, engine.settings.threshold_prices), mature_only
