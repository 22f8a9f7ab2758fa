"""What is usual: each window's earlier readings, their level, and how widely they spread.

A window is only ever compared with what windows of the same length showed when they closed. So
labels are compared at equal age, and the spread that bursts and rhythm add is learned at the very
scale at which it matters. That spread is kept as a *dispersion*: how many times more the readings
vary than they would for independent rows.

A reading must not count at once, or a change would become its own baseline. It moves on one stage
for every half of its window's length, and only the last stage counts:

    reading -> filling -> waiting -> settled

The constants here were chosen by simulation. `python -m simulations.drift steady late` checks the
false alarms that they give on streams with bursts and rhythm.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from streameval.drift import moments
from streameval.drift.moments import MOMENTS, WW, W, X, divide
from streameval.drift.windows import WINDOWS, Readings
from streameval.metrics.numeric import Floats, Mask
from streameval.state import SavedNames, State

MIN_SUPPORT = 30  # positives, or costly rows, that a baseline needs

_MIN_BLOCKS = 8  # that a baseline must span
_MIN_BURSTS = 20  # that a window must usually hold to be ample
_TRUST = 8.0  # degrees of freedom that a window borrows from the spread of the next shorter one
_DOUBT = 12.0  # an excess of spread that rests on this many degrees of freedom is doubled
_MAX_CLUMPING = 3  # the dispersion that bursts alone may imply, before the readings show it

# What is summed besides the moments.
_SQUARES, _WEIGHT_SQUARES, _SPAN, _READINGS, _BLOCKS = range(MOMENTS, MOMENTS + 5)

_FILLING, _WAITING, _SETTLED = range(3)
_STEP = (WINDOWS + 1) // 2

_SAVED_BASELINE = SavedNames(
    since_block="since", until_block="until", reading_sums="sums",
    earlier_spread="carried", borrowed_dispersion="borrowed",
)  # fmt: skip
_SAVED_USUAL = SavedNames(
    "moments", "level", "dispersion", "spread",
    label_span="span", is_usable="usable", is_ample="ample",
)  # fmt: skip


class Usual(NamedTuple):
    """What the settled readings show. Axes: window and, but for the last three, figure."""

    moments: Floats  # of as many separate windows as would tell the same
    level: Floats
    dispersion: Floats
    spread: Floats  # two layers: the measured dispersion times its degrees of freedom, and those
    span: Floats  # as in Readings
    usable: Mask  # enough has settled to compare with
    ample: Mask  # the window usually holds many bursts


@dataclass(frozen=True, eq=False)
class Baseline:
    """The readings of the windows that lie wholly after block `since`, summed by stage.

    `usual` is worked out afresh at the end of each epoch. `until` is the end of the newest.
    """

    since: int
    until: int
    sums: Floats  # axes: stage, window, figure, term
    carried: Floats  # the `spread` of the baselines before this one
    borrowed: Floats  # the next shorter window's dispersion. Axes: stage, window, figure
    usual: Usual

    @classmethod
    def start(cls, figures: int, since: int, earlier: "Baseline | None" = None) -> Self:
        """The level starts afresh after a change, but the bursts and the rhythm are as before."""
        shape = len(WINDOWS), figures
        sums = np.zeros((3, *shape, _BLOCKS + 1))
        carried = np.zeros((2, *shape)) if earlier is None else earlier.usual.spread
        borrowed = np.ones((3, *shape)) if earlier is None else earlier.borrowed.copy()
        return cls(since, since, sums, carried, borrowed, _fit(sums, carried, borrowed))

    def resumed(self, since: int) -> "Baseline":
        """To carry on after an episode, without the unsettled readings that may hold its start."""
        sums = self.sums.copy()
        sums[:_SETTLED] = 0
        return replace(self, since=since, until=since, sums=sums)

    def covers(self, readings: Readings) -> Mask:
        return readings.end[:, None] - WINDOWS >= self.since

    def learned(self, readings: Readings, until: int) -> "Baseline":
        """With more readings, of the epoch that ends at `until`."""
        sums, borrowed = self._aged(until)
        covered = self.covers(readings)
        count = int(covered[-1].sum())
        if count:
            stage = np.minimum(until // _STEP - (readings.end[:, None] - 1) // _STEP, _SETTLED)
            staged = ((stage == np.arange(3)[:, None, None]) & covered)[..., :count]
            terms = _terms(readings.moments[:, :count], readings.span[:, :count])
            taken = (staged & readings.informative[:, None]).astype(np.float64)
            new = taken.transpose(2, 0, 1) @ terms.reshape(len(terms), count, -1).swapaxes(0, 1)
            sums[:, :count, :, :_BLOCKS] += new.swapaxes(0, 1).reshape(3, *terms.shape[1:])
            sums[:, :count, :, _BLOCKS] += staged.sum(axis=1)[..., None]
        usual = _fit(sums, self.carried, borrowed) if readings.end[-1] == until else self.usual
        return Baseline(self.since, until, sums, self.carried, borrowed, usual)

    def _aged(self, until: int) -> tuple[Floats, Floats]:
        """Copies of `sums` and `borrowed`, moved on to the stages that they have by then."""
        sums, borrowed = self.sums.copy(), self.borrowed.copy()
        steps = until // _STEP - self.until // _STEP
        for step in range(min(steps.max(), _SETTLED)):
            moving = steps > step
            moved = sums[:, moving]
            moved[_SETTLED] += moved[_WAITING]
            moved[_WAITING], moved[_FILLING] = moved[_FILLING], 0
            sums[:, moving] = moved
            borrowed[_WAITING:, moving] = borrowed[:_SETTLED, moving]
        return sums, borrowed

    def to_state(self) -> State:
        return _SAVED_BASELINE.state_of(self) | _SAVED_USUAL.state_of(self.usual)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**_SAVED_BASELINE.arguments(state), usual=Usual(**_SAVED_USUAL.arguments(state)))


def _fit(staged: Floats, carried: Floats, borrowed: Floats) -> Usual:
    """What is usual, by the settled sums. It also fills the first stage of `borrowed`."""
    sums, window = staged[_SETTLED], WINDOWS[:, None]
    mean = divide(sums, sums[..., _READINGS, None])
    lengths = sums[..., _BLOCKS] / window
    repeats = np.minimum(_independent(lengths), sums[..., _READINGS])
    pooled, level = mean[..., :MOMENTS] * repeats[..., None], moments.mean(mean)
    support = moments.support(pooled)[:, 0]
    enough = (lengths >= 0.5) & (sums[..., _BLOCKS] + window > _MIN_BLOCKS)

    seen = (mean[..., _SQUARES] - level * mean[..., X]) * mean[..., W]
    expected = moments.variance(mean, level)
    counts = (expected > 0) & (repeats > 1)
    spread = carried + np.where(counts, [divide(seen, expected) * repeats, repeats - 1], 0)
    dispersion = np.maximum(_dispersion(spread, borrowed), _least_dispersion(mean, spread))
    # One burst is no drift, so a window is ample only if it usually holds many. A count of
    # events needs many even when they come singly.
    burst = dispersion[:, :2].max(axis=1) - (pooled[:, 0, WW] > 0)
    return Usual(
        pooled,
        level,
        dispersion,
        spread,
        span=mean[:, 0, _SPAN],
        usable=enough[:, 0] & (support >= MIN_SUPPORT),
        ample=support >= _MIN_BURSTS * burst * repeats[:, 0],
    )


def _dispersion(spread: Floats, borrowed: Floats) -> Floats:
    """Each window's dispersion, erring high where it rests on little.

    Long windows have been seen only a few times, so each borrows from the one before. Short
    ones take in a change sooner, so what is borrowed has to settle too.
    """
    total, freedom = spread[0], spread[1] + _TRUST
    seen = int(spread[1].any(axis=1).nonzero()[0].max(initial=-1)) + 1
    own, lent = total / freedom, _TRUST / freedom
    last = np.ones(total.shape[1])
    for window in range(seen):
        borrowed[_FILLING, window] = last
        last = own[window] + lent[window] * last
    borrowed[_FILLING, seen:] = last
    excess = np.maximum(own + lent * borrowed[_SETTLED] - 1, 0)
    beyond_chance = np.maximum(excess - np.sqrt(2 / freedom), 0)
    dispersion: Floats = 1 + excess / 2 + beyond_chance * (0.5 + _DOUBT / freedom)
    return dispersion


def _least_dispersion(mean: Floats, spread: Floats) -> Floats:
    """Above 1 where positives come in bursts, since those of one burst also score alike.

    A burst that is missed whole is rare, so the spread of the readings shows it only late. The
    spread of the positives' number shows bursts at once. Late labels come apart from their bursts.
    A rhythm spreads that number too, but not the figures, so theirs sets a limit.
    """
    short = mean[2]  # the window of three blocks
    clumping = divide(short[:, _WEIGHT_SQUARES] - short[:, W] ** 2, short[:, WW])
    total, freedom = spread[0, 2], np.maximum(spread[1, 2], 1e-9)
    most = min((total / freedom + np.sqrt(2 / freedom)).max(), _MAX_CLUMPING)
    return np.where(short[:, _SPAN] > 0, 1.0, np.maximum(np.minimum(clumping - 1, most), 1))


def _independent(lengths: Floats) -> Floats:
    """How many separate windows tell as much as one that slid over so many of its lengths."""
    short, long = np.minimum(lengths, 1), np.maximum(lengths, 1)
    count: Floats = np.where(lengths < 1, 3 / (3 - short), 3 * long * long / (3 * long - 1))
    return count


def _terms(seen: Floats, span: Floats) -> Floats:
    terms = np.empty((*seen.shape[:3], _BLOCKS))
    terms[..., :MOMENTS] = seen
    terms[..., _SQUARES] = seen[..., X] * moments.mean(seen)
    terms[..., _WEIGHT_SQUARES] = seen[..., W] ** 2
    terms[..., _SPAN] = span[..., None]
    terms[..., _READINGS] = 1
    return terms
