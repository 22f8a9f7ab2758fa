"""Rhythm: a change that came and went at the same time on earlier days or weeks is no alarm.

Such a change is kept as a record that nobody sees, so that the rhythm is remembered for as long as
it goes on. It is *usual* only up to the size and the end that the earlier ones had. The constants
were set with `python -m simulations.health --tuning rhythm`.

It must have come at that time of the week in one of the last two weeks or two of the last eight, or
at that time of day on two of the last 14 days. The baseline is not widened by it, so a break on a
weekday is found as soon as ever. A fall in `ranking` is never taken for rhythm.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streameval.drift.alarm import AlarmRecord
from streameval.evaluation.times import DAY, HOUR, NO_TIME

_LARGER = 1.5  # times the earlier ones, and it is still usual


class _Cycle(NamedTuple):
    """A week or a day."""

    length: int
    slack: int  # by which a change may come sooner or go later
    remembered: int  # cycles
    once_will_do: int  # within so many of them; otherwise it takes two


_CYCLES = _Cycle(7 * DAY, 12 * HOUR, 8, 2), _Cycle(DAY, 2 * HOUR, 14, 0)


class Allowance(NamedTuple):
    """Until when, and up to what size, a change is usual."""

    until: int
    size: float


def allowance(earlier: Sequence[AlarmRecord], new: AlarmRecord) -> Allowance | None:
    """What the earlier changes of its kind allow a new one, or None if it is not usual."""
    if new.time == NO_TIME:
        return None
    since = new.time - max((it.remembered + 1) * it.length for it in _CYCLES)
    passed = [it for it in _passed(earlier) if it[0].rose == new.rose and it[1] > since]
    for length, slack, remembered, once_will_do in _CYCLES:
        alike: dict[int, list[Allowance]] = {}
        for record, end in passed:
            ago = (new.time - record.onset_time + slack) // length
            until = end + ago * length + slack
            is_short = end - record.time < length - slack
            if is_short and 1 <= ago <= remembered and new.time < until:
                alike.setdefault(ago, []).append(Allowance(until, _LARGER * record.largest))
        if len(alike) > 1 or min(alike, default=remembered) <= once_will_do:
            every = [it for each in alike.values() for it in each]
            found = Allowance(max(it.until for it in every), max(it.size for it in every))
            if new.largest <= found.size:
                return found
    return None


def _passed(records: Sequence[AlarmRecord]) -> Iterator[tuple[AlarmRecord, int]]:
    """The changes that the figure came back from, each with the time by which it had."""
    end = NO_TIME
    for record in reversed(records):
        if record.ended_by != "further change":
            end = record.end_time if record.ended_by == "recovery" else NO_TIME
        if end != NO_TIME and record.onset_time != NO_TIME:
            yield record, end
