"""What a span of rows has cost beyond its reference, from the triangle. It is known for good."""

import math

import numpy as np

from streameval.explain import Explanation, Outcomes
from streameval.explain.results import with_excess
from streameval.explain.slices import unit_of
from streameval.judging.counts import Counts, Events
from streameval.judging.reading import Reading
from streameval.judging.scales import WEEK
from streameval.metrics.numeric import Floats, Mask, ratio

_LEAST_BEFORE, _TIMES_BEFORE = 12 * WEEK, 4  # look back so far, or so many times the span


def excess_of(reading: Reading, counts: Counts, span: Mask, reference: Mask) -> Explanation:
    """Return the steps of a span against the newest of the `reference` steps before it.

    What is usual is what those read at the same label age, for as many rows. The explanation has no
    slices, and it is for the caller to say `since` when it is.
    """
    start, end = int(counts.starts[span][0]), min(int(counts.ends[span][-1]), reading.end)
    reach = max(_LEAST_BEFORE, _TIMES_BEFORE * (end - start)) // counts.scale.step
    reference = reference & (counts.ends <= start)
    reference &= reference[::-1].cumsum()[::-1] <= reach
    # A flagged row is a wrong flag until it is reported positive, if it can be said how long that
    # usually takes. Otherwise only the labelled rows count.
    is_aged = reading.has_label_times
    rows = counts.rows if is_aged or counts.silence_is_negative else counts.labels
    rows, positives, now = (
        rows._replace(age=0 * rows.age),
        counts.positives,
        reading.steps_now(counts),
    )
    volume = counts.by_step(rows, rows.weight)
    if not volume[reference].sum() > 0:
        return Explanation(since=None, withheld="there are no rows to compare")

    def by_step(events: Events, values: Floats) -> Floats:
        """Return two lines: what is known in each step, and what is usual for it."""
        clock = now if events is positives else max(now, len(volume))
        known, usual = counts.known_and_usual(events, values, reference, clock, volume)
        return np.array([known, usual]) * counts.unit

    # Each row costs as a negative, until a label makes up the difference. As in an explanation
    # from single rows, a passed negative costs nothing.
    prices = reading.prices - reading.prices[0]
    costs = rows.costs(prices, 0), positives.costs(prices, 1) - positives.costs(prices, 0)
    cost = by_step(rows, costs[0]) + by_step(positives, costs[1])
    found = by_step(positives, positives.weight)
    caught = by_step(positives, positives.weight * positives.flagged)
    flags = by_step(rows, rows.weight * rows.flagged)

    def outcomes(line: int, first: int, last: int) -> Outcomes:
        """Return the span's outcomes as they are known (line 0), or as is usual (line 1)."""
        total_cost, total, right, flagged = (
            float(sums[line, span].sum()) for sums in (cost, found, caught, flags)
        )
        return Outcomes(
            start_time=reading.time_of(first), end_time=reading.time_of(last),
            rows=float(volume[span].sum() * counts.unit), positives=total, missed=total - right,
            wrong_flags=flagged - right, recall=ratio(right, total),
            precision=ratio(right, flagged), total_cost=total_cost,
        )  # fmt: skip

    after = outcomes(0, start, end)
    before = outcomes(1, int(counts.starts[reference][0]), int(counts.ends[reference][-1]))
    excess = after.total_cost - before.total_cost
    margin = 2 * _error(cost, volume, span, reference)
    missed_by_now = (
        (found - caught)[0, reference].sum() / volume[reference].sum() * volume[span].sum()
    )
    explanation = Explanation(
        since=None,
        known_share=min(ratio(before.missed, float(missed_by_now)), 1) if is_aged else math.nan,
        at_equal_label_age=is_aged,
    )
    return with_excess(explanation, before, after, excess, margin)


def _error(cost: Floats, volume: Floats, span: Mask, reference: Mask) -> float:
    """Return the standard error of a span's cost less what is usual, from how its steps vary.

    The variance is taken from step to step, so that no trend counts. A span with few steps varies
    at least as the reference does, for the part of the cost that is known.
    """
    unit = unit_of(cost)
    strays = (cost[0] - cost[1]) / unit
    own, earlier = (np.diff(strays[steps]) for steps in (span, reference))
    share = volume[span].sum() / volume[reference].sum()
    known = min(abs(ratio(cost[1, span].sum(), share * cost[0, reference].sum())), 1)
    usual = earlier @ earlier / 2 * share * np.nan_to_num(known, nan=1)
    return unit * math.sqrt(max(own @ own / 2, usual) + share * usual)
