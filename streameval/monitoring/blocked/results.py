"""What a report says of the blocked rows: how many, what is known instead, and what could be."""

import math
from collections.abc import Iterator

import numpy as np

from streameval.evaluation.times import DAY
from streameval.judging.reading import Reading
from streameval.metrics.cost import row_costs
from streameval.metrics.numeric import ratio
from streameval.monitoring.blocked.estimates import Estimator
from streameval.monitoring.breakdown.breakdown import Breakdown
from streameval.monitoring.breakdown.groups import MATURE, Group, Groups, Summaries
from streameval.monitoring.breakdown.periods import Periods
from streameval.report.hidden import Hidden, HoldoutPlan, Shadow

_SHARES = (0.01, 0.02, 0.05, 0.1)
_MONTH = 30 * DAY
_EVEN = 0.5  # the precision to assume if none is known, as it leaves the most doubt


def hidden_of(
    measured: Groups,
    estimated: Breakdown,
    periods: Periods | None,
    estimator: Estimator | None,
    reading: Reading,
) -> Hidden | None:
    """Return what is known of the blocked rows, if any are hidden.

    The `measured` groups lack the hold-out, and the `estimated` ones have it weighed in.
    """
    whole, overall = measured[Group()], estimated.groups[Group()].champion.snapshot
    if not overall.blocked:
        return None
    blocks = whole.champion.interventions
    *_, held_out, blocked = blocks.cells.rows
    since = estimator.since_gaps(periods, measured) if estimator and periods else None
    # Young rows lack some of their positives, so mature ones show the precision best.
    mature = estimated.groups[Group(MATURE)].champion.snapshot
    best = since.snapshot if since else mature if mature.is_estimate else overall
    precision = _EVEN
    if best.is_estimate:
        known, all_rows = best.measured.confusion, best.confusion
        precision = ratio(all_rows.tp - known.tp, all_rows.total - known.total)
    return Hidden(
        rows=blocked,
        amount=(blocks.hidden.amounts or {}).get("tp", math.nan),
        holdout_rows=held_out,
        passed=overall.measured,
        unrepresented=estimator.unrepresented if estimator else 0.0,
        since_holdout=since,
        challengers={name: _shadow(whole, at) for at, name in enumerate(estimated.models) if at},
        assumed_precision=precision,
        plans=tuple(_plans(measured, reading, precision))
        if overall.passed or reading.has_blocks
        else (),
    )


def _shadow(whole: Summaries, model: int) -> Shadow:
    """Return how a challenger's own flags differ from the champion's, as far as that is known."""
    own, first = whole.of(model), whole.champion_beside(model)
    ours, theirs = own.snapshot.confusion, first.snapshot.confusion
    hidden, money = own.interventions.hidden, math.nan
    if ours.amounts and theirs.amounts:
        money = ours.amounts["tp"] - theirs.amounts["tp"]
    return Shadow(
        more_caught=ours.tp - theirs.tp,
        more_caught_amount=money,
        more_wrong_flags=ours.fp - theirs.fp,
        releases=hidden.fn,
        releases_amount=(hidden.amounts or {}).get("fn", math.nan),
    )


def _plans(groups: Groups, reading: Reading, precision: float) -> Iterator[HoldoutPlan]:
    """Yield what some shares would cost and show in a month or, with no times, in as many rows.

    The blocked rows and the misses are taken to go on at their rates since blocking began.
    Those of the misses come from the mature rows, if there are any.
    """
    summary, mature = groups[Group()].champion, groups[Group(MATURE)].champion.snapshot
    length = reading.end - reading.triangle.extent[0]
    months = length / _MONTH if reading.is_timed else 1
    hidden, passed = summary.interventions.hidden, summary.snapshot.confusion
    blocked, known = (hidden.fn + hidden.tp) / months, mature.confusion if mature.n else passed
    rows = passed.total / months
    missed, caught = rows * ratio(known.fn, known.total), rows * ratio(known.tp, known.total)
    if (since := reading.blocking_since) is not None:  # the blocks took the place of some catches
        blocked *= length / (reading.end - since)
        caught = max(caught - precision * blocked * (1 - (reading.end - since) / length), 0)
    amounts = hidden.amounts or {"fn": 0.0, "tp": 0.0}
    amount = np.full(2, (amounts["fn"] + amounts["tp"]) / (hidden.fn + hidden.tp))
    passing, blocking = (
        row_costs(summary.settings.prices, np.arange(2), np.full(2, action), amount)
        for action in (0, 1)
    )
    if_negative, if_positive = (passing - blocking).tolist()
    for share in _SHARES:
        weight = share * blocked
        held_out = weight * sum(summary.interventions.cells.rows[2:]) / (hidden.fn + hidden.tp)
        spread = precision * (1 - precision) * (1 - share)
        # Wilson's interval, which stays within 0 and 1 however few rows there are.
        margin = 1.96 * math.sqrt(spread * held_out + 1.96**2 / 4) / (held_out + 1.96**2)
        middle = (precision * held_out + 1.96**2 / 2) / (held_out + 1.96**2)
        low, high = (caught + blocked * (middle + side * margin) for side in (-1, 1))
        yield HoldoutPlan(
            share=share,
            rows=held_out,
            cost=weight * (precision * if_positive + (1 - precision) * if_negative),
            most_cost=weight * max(if_positive, if_negative),
            recall_margin=(ratio(high, high + missed) - ratio(low, low + missed)) / 2,
        )
