"""The change test: has a figure left its baseline, since when, and is it back?

Every window is a guess at when a change began. Each is compared with its baseline, and the figure
has changed if, for some window,

1. the gap is larger than `min_change`, and
2. its evidence, divided by the window's dispersion, is above a threshold.

Evidence is minus the log of the chance of such a gap, were nothing changed. Say that 100,000 usual
rows held 500 positives, and a window of 10,000 rows holds 110 where 50 were expected:

>>> cell, rows = np.repeat([0, 1], [110, 500]), np.array([10_000.0, 100_000.0])
>>> window, usual = moments.of_events(cell, rows, np.ones(610))
>>> print(evidence(window, usual).round(1))
22.9

The prevalence rose by 120%, which is more than its `min_change` of 50%. One false alarm in 10,000
blocks, at that kind's strictness of 32, asks for log(10,000 * 32) = 12.7. So this is a change. Had
bursts made such windows vary twice as much as independent rows, 22.9 / 2 would not be enough.

The bound is from Chernoff (1952), "A measure of asymptotic efficiency for tests of a hypothesis
based on the sum of observations". Dividing by a dispersion is as in Wedderburn (1974),
"Quasi-likelihood functions, generalized linear models, and the Gauss-Newton method".
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streameval.drift import moments
from streameval.drift.baseline import MIN_SUPPORT, Baseline, Usual
from streameval.drift.blocks import BLOCK
from streameval.drift.kinds import KINDS, Kind, kind_named
from streameval.drift.moments import XXX, W, X, divide
from streameval.drift.windows import WINDOWS, Readings
from streameval.errors import InputError, InputTypeError, OptionError, option, show
from streameval.evaluation.columns import number_or_nan
from streameval.evaluation.times import DAY, NO_TIME
from streameval.metrics.numeric import Floats, Mask
from streameval.state import State

FALSE_ALARM_EVERY = 10_000_000

# Chosen by simulation. `python -m simulations.drift steady` checks the false alarms of the first.
_BEYOND_ANY_BURST = 10  # times the evidence, from a window that usually holds few bursts
_BUSY, _DAYS_FOR_PACE = 20, 10  # blocks a day, and the age from which a stream's pace counts
_RECOVERY_Z = 3.5  # standard errors past half way back; high, as it is tried at every block
_WEEK_DISPERSION = 4  # set with `python -m simulations.health --tuning lasting`
_PLAUSIBLE = 3  # a window may give the onset if it has one part in so many of the best evidence


@dataclass(frozen=True)
class Sensitivity:
    """The user's two settings of the change test, checked."""

    false_alarm_every: float
    min_change: dict[str, float]

    @classmethod
    def parse(cls, false_alarm_every: Any, min_change: Any) -> "Sensitivity":
        """A kind that `min_change` leaves out has its default."""
        if not BLOCK <= number_or_nan(false_alarm_every) < math.inf:
            problem = f"is not a number of rows of at least {BLOCK:,}"
            raise OptionError("false_alarm_every", false_alarm_every, problem)
        if not isinstance(min_change, Mapping | None):
            raise InputTypeError(
                option("min_change"),
                " must give a change for each kind that it sets, such as "
                f"{{'ranking': 0.05}}, not {show(min_change)}",
            )
        defaults = {name: kind_named(name).min_change for name in KINDS}
        given = {name: _min_change(name, change) for name, change in (min_change or {}).items()}
        return cls(number_or_nan(false_alarm_every), defaults | given)

    def tests(self, kinds: Iterable[Kind], shares: int = 1) -> "list[ChangeTest]":
        """The tests for a stream that may raise one of so many `shares` of the false alarms."""
        blocks = self.false_alarm_every / BLOCK * shares
        return [
            ChangeTest(kind, self.min_change[kind.family], math.log(blocks * kind.strictness))
            for kind in kinds
        ]

    def to_state(self) -> State:
        return {"false_alarm_every": self.false_alarm_every, "min_change": dict(self.min_change)}

    @classmethod
    def from_state(cls, state: State) -> "Sensitivity":
        return cls.parse(state["false_alarm_every"], state["min_change"])


def _min_change(name: Any, given: Any) -> float:
    if name not in KINDS:
        choices = ", ".join(KINDS)
        raise InputError(option("min_change"), f" has no kind {show(name)}; choose from {choices}")
    kind, change = kind_named(name), number_or_nan(given)
    setting = option("min_change") + f" of {name}, {show(given)}, "
    if not change >= 0:
        raise InputError(setting, "is not a number from 0 up")
    if kind.unreachable_change <= change < math.inf:
        raise InputError(
            setting,
            f"could never be reached; give a fraction, such as {kind.min_change}, "
            "or inf for no such alarms",
        )
    return change


class Change(NamedTuple):
    """A change that the test has found, between two of its kind's `values`."""

    figure: int
    window: int  # the one that fits the change best
    before: float
    after: float
    blocks_to_show: int  # the length of a window that is long enough to show it
    variance: float  # of the changed figure, for each unit of weight

    @property
    def sign(self) -> int:
        return 1 if self.after > self.before else -1


class Restart(NamedTuple):
    """The row from which new settings move a figure, so that what is usual is learned afresh."""

    row: int
    ends_alarm: bool  # or else an active alarm goes on, and keeps its level to return to


@dataclass(frozen=True)
class ChangeTest:
    """The test of one kind on one stream."""

    kind: Kind
    min_change: float
    threshold: float  # of evidence
    restarts: tuple[Restart, ...] = ()  # in order

    @property
    def is_on(self) -> bool:
        return self.min_change < math.inf

    def weigh(self, baseline: Baseline, readings: Readings) -> tuple[Mask, Floats]:
        """Whether each block shows a change, and the evidence by block, window and figure.

        The evidence is 0 unless the gap is large enough.
        """
        kind, usual = self.kind, baseline.usual
        used = np.flatnonzero(usual.usable)
        sums = readings.moments[:, used]
        before, after = kind.values(usual.moments[used]), kind.values(sums)
        if readings.span.any():
            # As traffic varies, a window's labels have had more or less time than usual to come.
            ends = before, before * _stretch(readings.span[:, used], usual.span[used])[..., None]
            before = np.clip(after, np.minimum(*ends), np.maximum(*ends))
        change = kind.change(before, after)
        large = np.abs(change) > self.min_change * kind.caution(readings.elapsed)[:, None, None]
        counts = baseline.covers(readings)[:, used] & readings.informative[:, None]
        block, window, figure = np.nonzero(large & counts[..., None])
        found = np.zeros((len(sums), len(WINDOWS), after.shape[-1]))
        if len(block):
            seen, at = sums[block, window, figure], (used[window], figure)
            agrees = change[block, window, figure] * (moments.mean(seen) - usual.level[at]) > 0
            dispersion = usual.dispersion[at]
            if kind.trusts_weeks:
                onset = readings.onset_time[block, at[0]]
                is_week = (onset != NO_TIME) & (readings.time[block] >= onset + 7 * DAY)
                dispersion = np.where(is_week, _dispersion_of_weeks(usual)[at], dispersion)
            found[block, *at] = evidence(seen, usual.moments[at]) / dispersion * agrees
        threshold = self.threshold + _for_volume(readings)[:, None]
        needed = threshold * np.where(usual.ample, 1, _BEYOND_ANY_BURST)
        return (found - needed[..., None]).max(axis=(1, 2)) > 0, found

    def describe(self, usual: Usual, sums: Floats, found: Floats) -> Change:
        """The change that one block's windows, and the evidence found in them, point to.

        Its onset is that of the likeliest window. Evidence is too wary of short ones to tell that.
        """
        strongest, figure = map(int, np.unravel_index(found.argmax(), found.shape))
        signs = np.sign(moments.mean(sums) - usual.level)[:, figure]
        fits = evidence(sums[:, figure], usual.moments[:, figure], skewed=False) + np.log(WINDOWS)
        plausible = (found[:, figure] > found.max() / _PLAUSIBLE) & (signs == signs[strongest])
        window = int(np.where(plausible, fits, -1).argmax())
        figure = self.kind.reported_figure(figure)
        return Change(
            figure,
            window,
            before=float(self.kind.values(usual.moments[window])[figure]),
            after=float(self.kind.values(sums[window])[figure]),
            blocks_to_show=int(WINDOWS[max(strongest, window)]),
            variance=float(_variance_per_weight(sums[window, figure])),
        )

    def recovered(self, usual: Usual, change: Change, since: int, readings: Readings) -> Mask:
        """Whether a window after block `since` is near the old level, and surely half way back."""
        used = np.flatnonzero(change.blocks_to_show <= WINDOWS)
        like = np.maximum.accumulate(np.arange(len(WINDOWS)) * usual.usable)[used]
        figure, sign, sums = change.figure, change.sign, readings.moments[:, used]
        stretch = _stretch(readings.span[:, used], usual.span[like])
        stretch = np.minimum(stretch, 1) if sign > 0 else np.maximum(stretch, 1)
        before = self.kind.values(usual.moments[like])[..., figure] * stretch
        after = self.kind.values(sums)[..., figure]
        near = sign * self.kind.change(before, after) <= self.min_change

        old, weight = usual.moments[like, figure], sums[..., figure, W]
        spread = np.maximum(_variance_per_weight(old), change.variance)
        error = np.sqrt(divide(spread * usual.dispersion[like, figure], weight))
        sure = abs(change.after - change.before) / 2 - sign * (after - before) > _RECOVERY_Z * error
        enough = moments.support(old) * divide(weight, old[..., W]) >= MIN_SUPPORT
        fresh = readings.end[:, None] - WINDOWS[used] >= since
        back: Mask = (near & sure & enough & fresh).any(axis=1) & readings.informative
        return back


def evidence(window: Floats, earlier: Floats, *, skewed: bool = True) -> Floats:
    """Minus the log of the chance of a gap this wide between two means, were they equal.

    This is Chernoff's bound for the gamma law with the variance and skew of both samples pooled.
    Pooling keeps one freak row from being significant, since it then widens the law that it is
    judged by.
    """
    both = window + earlier
    level, share = moments.mean(both), divide(window[..., W], both[..., W])
    gap = window[..., X] - level * window[..., W]
    second, third = moments.variance(both, level), moments.lowered(both, level)[..., XXX]
    spread = second * share * (1 - share)
    skew = divide(third, second) * (1 - 2 * share) / 2 * skewed
    tail = np.maximum(divide(skew * gap, spread), 1e-4)  # a short tail counts as a normal one
    return divide(gap * gap * (tail - np.log1p(tail)), spread * tail * tail)


def _dispersion_of_weeks(usual: Usual) -> Floats:
    """For windows of a week or more, in which a rhythm evens out.

    What they have borrowed from shorter windows is then mostly rhythm, and would hide a lasting
    change. So they are held to a little more than bursts give, or to twice what they have shown.
    """
    total, freedom = usual.spread
    shown = np.where(freedom >= 1, divide(total, freedom), 0)
    held: Floats = np.maximum(2 * shown, _WEEK_DISPERSION)
    return np.minimum(held, usual.dispersion)


def _for_volume(readings: Readings) -> Floats:
    """More evidence, so that neither a busy week nor a slow stream's short blocks err more.

    From its tenth day, a stream of over 20,000 rows a day is held to the false alarms per week of
    one with 20,000.
    """
    days = readings.elapsed / DAY
    pace = divide(np.where(days >= _DAYS_FOR_PACE, readings.end / _BUSY, 0.0), days)
    shortness = readings.end * BLOCK / (readings.row + 1)
    return np.log(np.maximum(np.maximum(pace, shortness), 1))


def _variance_per_weight(sums: Floats) -> Floats:
    return divide(moments.variance(sums, moments.mean(sums)), sums[..., W])


def _stretch(span: Floats, usual: Floats) -> Floats:
    """How many times as long as usual a window's labels have had to come in."""
    return np.where((span > 0) & (usual > 0), divide(span, usual), 1.0)
