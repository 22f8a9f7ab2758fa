"""Alarms from merged periods, whose rows have no order but which follow one another.

Each period is reduced to stand-in rows, at even quantiles of each class's scores and weighted to
the class's total. They fill one block of the drift detector, which so judges period by period.

Periods of under 1,000 rows count together. Only mature ones are judged, except that where silence
means negative a provisional one can raise `scores`. `false_alarm_every` counts periods, an alarm's
`row` counts the rows in time order, and only a version's first row is a deployment.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from streameval.drift import (
    BLOCK,
    Alarm,
    DriftDetector,
    alarms_of,
    deploy,
    fill_every_block,
    kind_named,
    sensitivity_of,
)
from streameval.evaluation.times import as_time
from streameval.metrics.bins import Bins
from streameval.metrics.numeric import Floats
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.health import alarm_findings
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.report import Period, Report

_NEARLY_OVER = 0.9  # of a period; a day that is still only a night would pass for a change
_NO_PERIODS = "No alarms are raised: on Spark they compare periods, so pass time= and every=."
_NO_MATURITY = (
    "No alarms are raised: some rows have no label and, without a maturity, a period whose labels "
    "are still to come would pass for a change."
)
_BY_PERIOD = (
    "Alarms compare whole periods, for the champion and not by segment. "
    "Those that need labels wait for a period to mature."
)


def with_alarms(monitor: Monitor, drift: bool | DriftDetector, since: Any = None) -> Report:
    """The monitor's report, with alarms over its periods if it has any."""
    report = monitor.report(since)
    if drift is False:
        return report
    if MonitorControl(monitor).settings.every is None:
        return replace(report, notes=(*report.notes, _NO_PERIODS))
    if report.mature is None and (report.rows.unlabelled or report.rows.assumed_negative):
        return replace(report, notes=(*report.notes, _NO_MATURITY))
    detector, priced = _by_period(drift), report.settings.cost is not None
    deployed = [as_time(it.first_time) for it in report.versions.values() if it.first_time][1:]
    rng, places = np.random.default_rng(0), [(0, 0)]
    for period in takewhile(partial(_is_comparable, report), report.periods):
        count = 0
        if period.snapshot.n:
            bins = MonitorControl(monitor).period_bins(as_time(period.start_time))
            if any(as_time(period.start_time) <= it < as_time(period.end_time) for it in deployed):
                deploy(detector, places[-1][0])
            count = _judge(detector, period, bins, priced, rng)
        places.append((places[-1][0] + count, places[-1][1] + period.rows))
    alarms = [_placed(it, places) for it in alarms_of(detector, report.settings.timezone)]
    return replace(
        report,
        health=report.health.plus(alarm_findings(alarms)),
        alarms=MonitorControl(monitor).explained(alarms),
        drift_status={
            kind: state
            for kind, state in detector.status.items()
            if priced or not kind_named(kind).needs_cost
        },
        notes=(*report.notes, _BY_PERIOD),
    )


def _is_comparable(report: Report, period: Period) -> bool:
    """Whether a period's rows are like any other's, as long as nothing has changed."""
    if period.status == "provisional" and report.settings.silence != "negative":
        return False  # it holds only the rows that were labelled first
    start, end = as_time(period.start_time), as_time(period.end_time)
    return as_time(report.newest_time) >= start + _NEARLY_OVER * (end - start)


def _by_period(drift: bool | DriftDetector) -> DriftDetector:
    """A fresh detector that counts periods, not rows, between false alarms.

    That is far stricter, as it must be: a few periods say little of how much they usually vary.
    """
    asked = sensitivity_of(drift)
    assert asked
    every = asked.false_alarm_every * BLOCK
    detector = DriftDetector(false_alarm_every=every, min_change=asked.min_change)
    fill_every_block(detector)
    return detector


def _judge(
    detector: DriftDetector, period: Period, bins: Bins, priced: bool, rng: np.random.Generator
) -> int:
    """Give the detector a period's stand-in rows, and say how many there were."""
    positives = _information(bins.pos, bins.pos_squares, int(bins.pos_rows.sum()))
    negatives = _information(bins.neg, bins.neg_squares, int(bins.neg_rows.sum()))
    positives = min(positives, BLOCK - min(negatives, BLOCK // 2))
    negatives = min(negatives, BLOCK - positives)
    label = rng.permutation(np.arange(positives + negatives) < positives)
    score, weight = np.empty(len(label)), np.empty(len(label))
    for rows, weights in ((label, bins.pos), (~label, bins.neg)):
        if count := int(rows.sum()):
            levels = (rng.permutation(count) + 0.5) / count * weights.sum()
            score[rows] = bins.low[weights.cumsum().searchsorted(levels)]
            weight[rows] = weights.sum() / count
    # The cost is borne by the positives, so that it is as uncertain as their number.
    bearers = label if positives else ~label
    cost = bearers * period.snapshot.total_cost / weight[bearers].sum() if priced else None
    time = np.linspace(as_time(period.start_time), as_time(period.end_time) - 1000, len(label))
    known = None if period.status == "provisional" else label
    detector.update_many(known, score, weight, time=time / 1e6, cost=cost)
    return len(label)


def _information(weights: Floats, squares: Floats, rows: int) -> int:
    """How many rows of equal weight would tell as much as these."""
    total, square = float(weights.sum()), float(squares.sum())
    if not 0 < square < math.inf:  # no rows, or weights too extreme to square
        return rows
    return max(1, round(total / (square / total)))


def _placed(alarm: Alarm, places: list[tuple[int, int]]) -> Alarm:
    """The alarm with real row numbers, counted in time order, for those of the stand-ins."""

    def row(stand_in: int) -> int:
        return int(np.interp(stand_in, *np.transpose(places)))

    return replace(
        alarm,
        row=row(alarm.row + 1) - 1,
        onset_row=row(alarm.onset_row),
        end_row=alarm.end_row and row(alarm.end_row + 1) - 1,
    )
