"""The kinds of alarm. Each is one class, with everything that sets it apart from the others.

A kind says what a window reads, how large a change of that is, and how it is worded. The test, the
life of an alarm, the settings and the saved state are the same for all.
"""

import math
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np

from streameval.judging.bands import band_keys, lowest_score
from streameval.judging.counts import Counts, Windows
from streameval.metrics.cost import outcome_of
from streameval.metrics.numeric import Floats, Mask

_SLIGHT = 1e-6  # a weight, in mean rows, under which a sum is only what rounding has left


class Readings(NamedTuple):
    """What windows read, by length, last step and figure. Most kinds have one figure.

    Each `value` is a mean over `size` independent rows, and has this `variance` from sampling.
    A window that reads nothing has the size 0. `base` is what a relative change is a share of, if
    that is more than the usual value. `cuts` are the scores that tell the figures apart.
    """

    value: Floats
    variance: Floats
    size: Floats
    base: Floats | float = 0.0
    cuts: tuple[float | None, ...] = (None,)

    @classmethod
    def of(cls, value: Floats, variance: Floats, size: Floats, *weights: Floats) -> "Readings":
        """Return the readings, which are empty for the windows that lack any of the `weights`."""
        is_read = np.isfinite(value + variance + size) & (size > 0)
        for weight in weights:
            is_read &= weight > _SLIGHT
        columns = (np.where(is_read, sums, 0.0) for sums in (value, variance.clip(0), size))
        value, variance, size = (np.atleast_3d(column) for column in columns)
        return cls(value, variance, size)


class Kind(ABC):
    """A kind of alarm."""

    name: str
    is_harm: bool  # if so, only a rise counts, and an alarm lasts until it recovers or is accepted
    min_change: float  # the default, in the terms of `change`
    unreachable_change = math.inf  # a min_change from this up is refused
    # An alarm needs so many times smaller a chance. That pays for trying both ways and several
    # figures, and for the skew of amounts.
    strictness = 1.0
    needs_labels = True
    needs_cost = False
    needs_blocks = False  # whether it is only for a model that hides its own outcomes
    per_model = True  # False if every model would show the same
    has_rhythm = True  # whether a change that comes back every week is usual

    measure: str  # what an alarm's `before` and `after` are, as in mid-sentence
    unit: Literal["area", "share", "money"]

    @abstractmethod
    def read(self, windows: Windows, prices: Floats, cut: float | None = None) -> Readings:
        """Return the windows' readings. With a `cut`, return only the figure that has it.

        `prices` is a `price_table`.
        """

    @abstractmethod
    def by_step(
        self, counts: Counts, prices: Floats, cut: float | None, reference: Mask, now: float
    ) -> tuple[Floats, Floats]:
        """Return how much of the measured thing each step has by `now`, and how much is usual.

        The thing is a sum that is never much below 0, such as the number of positives.
        """

    def change(self, usual: Floats, value: Floats, base: Floats | float) -> Floats:
        """Return the signed change from the usual value, in the terms of `min_change`."""
        return value - usual

    def reported(self, value: float) -> float:
        """Return a window's value as an alarm's `before` or `after`."""
        return value

    def subject(self, cut: float | None) -> str:
        """Return what changed, as the start of an alarm's message."""
        return self.measure[0].upper() + self.measure[1:]

    @abstractmethod
    def format(self, value: float, more_digits: int) -> str:
        """Return a reported value as text."""

    @abstractmethod
    def headline(self, rose: bool, cost_name: str) -> str:
        """Return what happened, in two or three words. `cost_name` is the word for the cost."""

    @abstractmethod
    def advice(self, rose: bool) -> str:
        """Return a sentence on what to check."""


class Ranking(Kind):
    """A fall in ROC-AUC. A window's value is 1 - ROC-AUC, the share of pairs in the wrong order.

    Its variance is that of DeLong, DeLong and Clarke-Pearson (1988), "Comparing the areas under
    two or more correlated receiver operating characteristic curves".
    """

    name = "ranking"
    is_harm = True
    min_change = 0.02
    unreachable_change = 1.0
    has_rhythm = False
    measure, unit = "ROC-AUC", "area"

    def read(self, windows: Windows, prices: Floats, cut: float | None = None) -> Readings:
        counts = windows.counts
        positives, weight = windows.by_band(counts.positives), windows.positives.weight
        if counts.silence_is_negative:  # the rows are quicker to sum, as none of them is late
            negatives = windows.by_band(counts.rows) - positives
            if counts.is_late:
                negatives *= 1 - _unreported_share(windows)
        else:
            negatives = windows.by_band(counts.negatives)
        size = weight**2 / windows.entity_squares
        loss, variance = misranked(positives, negatives, size, windows.negatives.size)
        # Few negatives limit what a window can tell as much as few positives do.
        size = 1 / (1 / size + 1 / windows.negatives.size)
        return Readings.of(loss, variance, size, weight, windows.negatives.weight)

    def by_step(
        self, counts: Counts, prices: Floats, cut: float | None, reference: Mask, now: float
    ) -> tuple[Floats, Floats]:
        """Return each step's misranked positives, and how many are usual for as many positives.

        A positive counts as misranked by the share of its own step's negatives that outrank it.
        """
        positives, steps, bands = counts.positives, len(counts.starts), len(counts.keys)
        known = counts.negatives.take(counts.negatives.step + counts.negatives.age < now)
        negatives = np.bincount(known.step * bands + known.band, known.weight, steps * bands)
        negatives = negatives.reshape(steps, bands).clip(0)
        usual = negatives[reference].sum(0) + _SLIGHT
        negatives = negatives + usual / usual.sum()  # one more, for the steps that have none
        above = 1 - (negatives.cumsum(1) - negatives / 2) / negatives.sum(1, keepdims=True)
        lost = positives.weight * above[positives.step, positives.band]
        found, usually_found = counts.known_and_usual(positives, positives.weight, reference, now)
        loss, usual_loss = counts.known_and_usual(positives, lost, reference, now)
        return loss, usual_loss * found / np.maximum(usually_found, _SLIGHT)

    def reported(self, value: float) -> float:
        return 1 - value

    def format(self, value: float, more_digits: int) -> str:
        return f"{value:.{3 + more_digits}f}"

    def headline(self, rose: bool, cost_name: str) -> str:
        return "Ranking got worse"

    def advice(self, rose: bool) -> str:
        return "Look for a new kind of positive or a broken feature, and consider retraining."


class CostPerRow(Kind):
    """A rise in the mean cost of the scored rows."""

    name = "cost"
    is_harm = True
    needs_cost = True
    strictness = 12.0
    min_change = 0.25
    measure, unit = "the cost per row", "money"

    def read(self, windows: Windows, prices: Floats, cut: float | None = None) -> Readings:
        counts = windows.counts
        scored, (cost, squares) = counts.scored, _costs(counts, prices)
        weight, weight_squares = windows.scored
        mean = windows.total(scored, cost) / weight
        bursts = windows.entity_squares.clip(_SLIGHT) / windows.positives.squares.clip(_SLIGHT)
        deviations = windows.total(scored, squares) - mean**2 * weight_squares
        variance = bursts * deviations / weight**2
        readings = Readings.of(mean, variance, windows.scored.size, weight)
        # Young windows lack their dearest misses, so a change is a share of all the cost so far.
        so_far = Windows(counts, [len(counts.starts)], windows.lag)
        base = so_far.total(scored, cost) / so_far.total(scored, scored.weight)
        return readings._replace(base=np.abs(np.nan_to_num(base))[..., None] * counts.is_late)

    def by_step(
        self, counts: Counts, prices: Floats, cut: float | None, reference: Mask, now: float
    ) -> tuple[Floats, Floats]:
        cost, usual = counts.known_and_usual(
            counts.scored, _costs(counts, prices)[0], reference, now
        )
        gains = 2 * usual.clip(max=0)  # a usual gain is turned into a usual cost of the same size
        return cost - gains, usual - gains

    def change(self, usual: Floats, value: Floats, base: Floats | float) -> Floats:
        """Return the change as a share of the usual cost, or of more if labels are still to come.

        More flags may spare misses that are not known yet. So the part of the `base` that is still
        unseen counts twice.
        """
        return (value - usual) / np.maximum(np.abs(usual), 2 * base - np.abs(usual))

    def format(self, value: float, more_digits: int) -> str:
        return f"{value:,.{more_digits}f}" if abs(value) > 99 else f"{value:.{3 + more_digits}g}"

    def headline(self, rose: bool, cost_name: str) -> str:
        return f"{cost_name} rose"

    def advice(self, rose: bool) -> str:
        return "Check the amounts, the share of positives and the threshold."


class Prevalence(Kind):
    """A rise or a fall in the share of scored rows that are positive."""

    name = "prevalence"
    is_harm = False
    per_model = False
    strictness = 6.0
    min_change = 0.5
    measure, unit = "the share of positives", "share"

    def read(self, windows: Windows, prices: Floats, cut: float | None = None) -> Readings:
        weight = windows.scored.weight
        share = (windows.positives.weight / weight).clip(0, 1)
        deviations = (
            windows.entity_squares * (1 - share) ** 2 + windows.negatives.squares * share**2
        )
        return Readings.of(share, deviations / weight**2, windows.scored.size, weight)

    def by_step(
        self, counts: Counts, prices: Floats, cut: float | None, reference: Mask, now: float
    ) -> tuple[Floats, Floats]:
        return counts.known_and_usual(counts.positives, counts.positives.weight, reference, now)

    def change(self, usual: Floats, value: Floats, base: Floats | float) -> Floats:
        """Return the change as a share of the smaller value, so a halving equals a doubling."""
        return (value - usual) / np.minimum(usual, value)

    def format(self, value: float, more_digits: int) -> str:
        return f"{100 * value:.{3 + more_digits}g}%"

    def headline(self, rose: bool, cost_name: str) -> str:
        return "More positives" if rose else "Fewer positives"

    def advice(self, rose: bool) -> str:
        if rose:
            return "Look for a wave of positives, or a change in how rows are labelled."
        return "Check whether fewer are caught, as misses are reported last, or fewer reported."


class Misses(Prevalence):
    """A rise in the share of positives among the rows that a blocking model lets through.

    Where blocks hide the catches, the positives that are seen are the misses. Their number shows a
    break sooner than their cost does, as amounts vary so much.
    """

    name = "misses"
    is_harm = True
    needs_blocks = True
    strictness = 3.0
    measure = "the share of positives among the rows let through"

    def headline(self, rose: bool, cost_name: str) -> str:
        return "More positives got through"

    def advice(self, rose: bool) -> str:
        return "If blocks have fallen, look for a broken feature; if not, for a wave of positives."


class Scores(Kind):
    """A move of the scores. Each figure is the share of rows from a *cut* up.

    The cuts are at the edges of the bands that hold some quantiles of the scores: the lower edge
    below the median and the upper edge above it, so that any move of a tie shows.
    """

    name = "scores"
    is_harm = False
    needs_labels = False
    strictness = 200.0
    min_change = 0.1
    unreachable_change = 1.0
    measure, unit = "the share of high scores", "share"

    _QUANTILES = np.array([0.15, 0.4, 0.6, 0.85, 0.99])
    _TOP_RISE = 1.5  # the relative rise of a small share that counts as the default `min_change`

    def read(self, windows: Windows, prices: Floats, cut: float | None = None) -> Readings:
        counts, rows = windows.counts, windows.counts.traffic
        keys = self._usual_keys(counts) if cut is None else np.array([_nearest_key(counts, cut)])
        passed = keys.searchsorted(counts.keys, "right")[rows.band]  # how many cuts a row reaches
        above, squares_above = (
            np.moveaxis(windows.by_column(rows, sums, passed, len(keys) + 1)[::-1].cumsum(0), 0, -1)
            for sums in (rows.weight, rows.squares)
        )
        weight, squares = above[..., -1:], squares_above[..., -1:]
        share, squares_above = (above[..., -2::-1] / weight).clip(0, 1), squares_above[..., -2::-1]
        deviations = squares_above * (1 - share) ** 2 + (squares - squares_above) * share**2
        readings = Readings.of(share, deviations / weight**2, weight**2 / squares, weight)
        return readings._replace(
            cuts=tuple(lowest_score(key, counts.level) for key in keys.tolist())
        )

    def by_step(
        self, counts: Counts, prices: Floats, cut: float | None, reference: Mask, now: float
    ) -> tuple[Floats, Floats]:
        assert cut is not None
        is_above = counts.keys[counts.traffic.band] >= _nearest_key(counts, cut)
        rows = counts.traffic
        volume = counts.by_step(rows, rows.weight)
        return counts.known_and_usual(rows, rows.weight * is_above, reference, now, volume)

    def change(self, usual: Floats, value: Floats, base: Floats | float) -> Floats:
        """Return the share of the rows that moved or, for a rise at the very top, a scaled ratio.

        The few highest scores are the flagged ones, so a rise in their share matters even if it is
        a small share of all rows.
        """
        gap, least = value - usual, 1 - self._QUANTILES[-1]
        relative = gap / np.maximum(usual, least / 2) * self.min_change / self._TOP_RISE
        return np.where((usual < 2 * least) & (gap > 0), relative, gap)

    def subject(self, cut: float | None) -> str:
        assert cut is not None
        # Four digits or, as probabilities crowd near 1, enough to tell how far from it.
        more = -math.floor(math.log10(1 - cut)) - 2 if 0.99 < cut < 1 else 0
        return f"The share of scores above {cut:.{min(4 + more, 17)}g}"

    def format(self, value: float, more_digits: int) -> str:
        return f"{value:.{more_digits + int(value < 0.1)}%}"

    def headline(self, rose: bool, cost_name: str) -> str:
        return "Scores shifted"

    def advice(self, rose: bool) -> str:
        return "Check the features, the traffic, the model version and the number of flags."

    def _usual_keys(self, counts: Counts) -> np.ndarray:
        """Return the keys of the bands at which the cuts lie, by the quantiles of all the rows."""
        below = counts.by_band(counts.traffic, np.ones(len(counts.starts), bool)).cumsum()
        keys = counts.keys[below.searchsorted(self._QUANTILES * below[-1])]
        return np.unique(keys + (self._QUANTILES > 0.5))


RANKING, SCORES = Ranking(), Scores()
_BY_NAME: dict[str, Kind] = {
    kind.name: kind for kind in (RANKING, CostPerRow(), Misses(), Prevalence(), SCORES)
}
KINDS = list(_BY_NAME)  # the gravest first


def kind_named(name: str) -> Kind:
    return _BY_NAME[name]


def misranked(
    positives: Floats, negatives: Floats, size: Floats, other_size: Floats
) -> tuple[Floats, Floats]:
    """Return 1 - ROC-AUC and its variance, from each class's weight in rising bands.

    The bands are the first axis. The classes hold `size` and `other_size` independent rows.

    >>> loss, _ = misranked(np.array([1.0, 3.0]), np.array([3.0, 1.0]), np.array(4), np.array(4))
    >>> float(1 - loss)
    0.75
    """
    weight, other_weight = positives.sum(0), negatives.sum(0)
    # Each row's placement is the weight of the other class below it, with ties at one half.
    below, other_below, loss, squares, other_squares = np.zeros((5, *weight.shape))
    for own, others in zip(positives, negatives, strict=True):
        placement, other_placement = other_below + others / 2, below + own / 2
        squares = squares + own * placement * placement
        other_placement_sum = others * other_placement
        loss = loss + other_placement_sum
        other_squares = other_squares + other_placement_sum * other_placement
        below, other_below = below + own, other_below + others
    loss = (loss / (weight * other_weight)).clip(0, 1)
    spread = squares / (weight * other_weight**2) - (1 - loss) ** 2
    other_spread = other_squares / (other_weight * weight**2) - loss**2
    return loss, spread / size + other_spread / other_size


def _unreported_share(windows: Windows) -> Floats:
    """Return the share of the negatives that are positives yet to be reported.

    It is by band, length and last step. Where positives are common, more of them would otherwise
    look like a worse ranking. A window is taken to lack as many more than usual as it already has.
    """
    counts, positives = windows.counts, windows.counts.positives
    lacking = ((positives.age - windows.lag) / windows.lengths[:, None]).clip(0, 1)
    to_come, known = (
        np.transpose([np.bincount(positives.band, line, len(counts.keys)) for line in weights])
        for weights in (lacking * positives.weight, (1 - lacking) * positives.weight)
    )
    rows = counts.by_band(counts.rows, np.ones(len(counts.starts), bool))[:, None]
    usual_share = to_come.clip(0) / ((rows - known).clip(0) + 1)
    usually_known = windows.rows * (known.sum(0) / rows.sum())[:, None]
    times_usual = windows.positives.weight / usually_known.clip(_SLIGHT)
    share = usual_share[..., None] * times_usual
    return np.asarray(share.clip(0, 1, out=share))


def _costs(counts: Counts, prices: Floats) -> tuple[Floats, Floats]:
    """Return the cost of each of the scored events, and the sum of its rows' squared costs."""
    scored = counts.scored
    fixed, rate = prices[outcome_of(counts.is_positive, scored.action)].T
    both = scored.money * scored.squares / scored.weight
    squares = fixed**2 * scored.squares + 2 * fixed * rate * both + rate**2 * scored.squared_money
    return fixed * scored.weight + rate * scored.money, squares


def _nearest_key(counts: Counts, score: float) -> int:
    """Return the key of the band whose lower edge is nearest to a score."""
    return (int(band_keys(np.array([score]))[0]) + (1 << counts.level >> 1)) >> counts.level
