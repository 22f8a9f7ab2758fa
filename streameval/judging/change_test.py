"""The change test: how far each window lies from its reference, and whether that may be chance.

A window's *reference* is all the earlier windows of its length that are fit to serve. They read as
they did when they ended, so their labels are of the same age as its own. For a kind with a rhythm,
the same hours of earlier weeks are tried as a reference too, and the sharper of the two is used.

Say that earlier weeks had 1 - ROC-AUC at 0.05, and this one has 0.11:

1. Sampling alone gives that gap a standard `error` of 0.008.
2. Earlier weeks strayed from their own references by four times the variance that sampling gives,
   as fraud comes in bursts. That is the `dispersion`, which makes the gap 3.75 errors, not 7.5.
3. The dispersion is known from few windows, so the gap is judged by Student's t, with its degrees
   of `freedom`. The `evidence` is half the square of the normal deviate that is as unlikely.

Dividing by a dispersion is as in Wedderburn (1974), "Quasi-likelihood functions, generalized linear
models, and the Gauss-Newton method". The constants were set with `--tuning` seeds of
`simulations.accuracy.drift`, `simulations.accuracy.health` and `simulations.accuracy.verdict`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from streameval.evaluation.score_table import Integers
from streameval.evaluation.times import HOUR
from streameval.judging.counts import Counts, Windows
from streameval.judging.kinds import Kind, Readings
from streameval.judging.scales import WEEK
from streameval.metrics.numeric import Floats, Mask

_BORROWED_WINDOWS = 8  # the weight that the next shorter length has in a length's dispersion
_FIRST_FREEDOM = 3.0  # of the belief that the shortest windows vary only by sampling
_HIDDEN_DISPERSION = 0.3  # what windows that vary only by sampling may yet hide
_OWN_SHARE = 0.2  # of a window's variance that is its own, and not the reference's
_RARE_BURSTS, _MOST_RARE = 0.5, 2.0  # added to a dispersion for bursts yet unseen: a share, at most
_MOST_LED_UP = 16.0  # times the usual squared residual, so one outage does not excuse the next
_MOST_UNEVEN = 0.15  # how far a window's mean age may be from its middle, as a share of its length
_LEAST_LABELLED = 0.8  # of the usual share of rows with a label, where labels have no times
_PLAIN_EVIDENCE = 9.0  # at which two references are compared for their sharpness


@dataclass(frozen=True, eq=False)
class Series:
    """One kind's readings on one scale, and which of the windows can be judged.

    A *check* is the end of a step. Only those in `is_due` are judged, as the others are not over
    or still lack their labels.
    """

    kind: Kind
    windows: Windows
    readings: Readings
    is_due: Mask
    is_timed: bool

    @property
    def week(self) -> int | None:
        """The number of steps in a week, if the kind has a rhythm that this scale can show."""
        step = self.counts.scale.step
        return WEEK // step if self.kind.has_rhythm and self.is_timed and step >= HOUR else None

    @property
    def counts(self) -> Counts:
        return self.windows.counts

    @cached_property
    def starts(self) -> Integers:
        """The place at which each window starts, by length and check."""
        first = np.arange(len(self.is_due)) - self.windows.lengths[:, None] + 1
        return np.asarray(self.counts.starts[first.clip(0)])

    @cached_property
    def is_comparable(self) -> Mask:
        """Which windows are whole, and have been given their labels as the others have."""
        counts, windows = self.counts, self.windows
        lengths, checks = windows.lengths[:, None], np.arange(len(self.is_due))
        is_comparable = (checks >= lengths - 1) & (self.readings.size[..., 0] > 0)
        labels, rows = counts.labels, counts.rows
        if self.kind.needs_labels and counts.is_late:
            # After a pause or a surge, a window's rows are older or younger than is usual.
            middles = windows.total(rows, rows.weight * rows.step) / windows.rows
            is_comparable &= np.abs((checks - middles + 0.5) / lengths - 0.5) <= _MOST_UNEVEN
            if not windows.lag:  # between two exports, or in a stall, the labels are overdue
                is_comparable &= np.isin(checks, counts.arrivals)
        elif self.kind.needs_labels and not counts.silence_is_negative:
            # The first rows to get a label, such as the reviewed ones, are not like the rest.
            so_far = counts.by_step(labels, labels.weight).cumsum() / counts.volume.cumsum()
            share = windows.total(labels, labels.weight) / windows.rows
            is_comparable &= share >= _LEAST_LABELLED * so_far
        return np.asarray(is_comparable)

    def earlier(self, terms: Floats, stride: int = 1) -> Floats:
        """Return each window's sum of the terms of those that ended before it started.

        With a `stride`, only every such window counts, going back from its own check. The last
        three axes of `terms` are length, check and figure.
        """
        *outer, checks, figures = terms.shape
        sums = np.zeros((*outer, checks + -checks % stride, figures))
        for at, length in enumerate(self.windows.lengths.tolist()):
            back = length + -length % stride
            sums[..., at, back:checks, :] = terms[..., at, : max(checks - back, 0), :]
        by_stride = sums.reshape(*outer, -1, stride, figures)
        by_stride.cumsum(-3, out=by_stride)
        return sums[..., :checks, :]

    def novelty(self, chosen: Mask) -> Floats:
        """Return the share of each chosen window that the chosen one before it does not cover."""
        checks = np.arange(chosen.shape[1])
        latest = np.maximum.accumulate(np.where(chosen, checks, -len(checks)), axis=1)
        since = checks - np.column_stack([np.full(len(chosen), -len(checks)), latest[:, :-1]])
        return np.asarray(chosen * np.minimum(since / self.windows.lengths[:, None], 1))[..., None]


class Contrast(NamedTuple):
    """Each window held against its reference. The arrays are by length, check and figure.

    `usual` is the reference's value, or NaN where there is none, and `gap` is the window's value
    less that. The module's docstring explains `error`, `dispersion` and `freedom`.
    """

    usual: Floats
    gap: Floats
    error: Floats
    dispersion: Floats
    freedom: Floats

    @property
    def deviate(self) -> Floats:
        """The gap in standard errors, with the dispersion allowed for."""
        return np.asarray(self.gap / self.full_error)

    @property
    def full_error(self) -> Floats:
        """The error with the dispersion, which is raised a little as large bursts are rare."""
        unseen = np.minimum(_RARE_BURSTS * (self.dispersion - 1), _MOST_RARE)
        return np.asarray(self.error * np.sqrt(self.dispersion + unseen))

    @property
    def evidence(self) -> Floats:
        """About minus the log of the chance of such a gap, by Wallace's (1959) bound for t."""
        return np.asarray((self.freedom - 0.5) * np.log1p(self.deviate**2 / self.freedom) / 2)

    @property
    def bluntness(self) -> Floats:
        """The square of the least gap that would be plain evidence. A sharper test has less."""
        errors = self.freedom * np.expm1(2 * _PLAIN_EVIDENCE / self.freedom)
        return np.nan_to_num(self.full_error**2 * errors, nan=np.inf)


class Use(NamedTuple):
    """What each window of a series is used for, when later ones are tested.

    A window `serves` if it is a part of the reference. One that `led_up` to an alarm which has
    since recovered is no part of it, but still counts towards the dispersion.
    """

    serves: Mask
    led_up: Mask


class _Level(NamedTuple):
    """A reference's mean, its variance for one row, and how many independent rows it holds."""

    usual: Floats
    spread: Floats
    size: Floats


class _Sampling(NamedTuple):
    """Each window's `gap` from a level, and the `error` that sampling alone gives that gap.

    `spread` is the variance of one row, over the window and the level together.
    """

    level: _Level
    gap: Floats
    error: Floats
    spread: Floats


@dataclass(frozen=True, eq=False)
class Comparison:
    """A series against its reference. The `finer` scale, if there is one, lends its dispersion.

    The dispersion takes most of the work, and can only weaken the evidence. So the `contrast` is
    worked out only when it is asked for, and `most_evidence` says whether that is worth while.
    """

    series: Series
    use: Use
    finer: "Comparison | None"

    @property
    def most_evidence(self) -> Floats:
        """The evidence if the rows varied only by sampling. The contrast never has more."""
        return np.asarray(reduce(np.fmax, ((one.gap / one.error) ** 2 for one in self._gaps)) / 2)

    @cached_property
    def contrast(self) -> Contrast:
        """Each window against the sharper of its references."""
        prior = _prior(self.series, self.finer)
        contrast, *weekly = (_against(self.series, one, self.use, prior) for one in self._gaps)
        for other in weekly:
            is_sharper = other.bluntness < contrast.bluntness
            pairs = zip(other, contrast, strict=True)
            contrast = Contrast._make(np.where(is_sharper, *pair) for pair in pairs)
        return contrast

    @cached_property
    def _gaps(self) -> list[_Sampling]:
        """The gaps from all earlier windows and, with a rhythm, from those of earlier weeks."""
        series = self.series
        shares = series.novelty(self.use.serves & series.is_comparable)
        levels = [_level(series, shares, 1)]
        if series.week and series.week < len(series.is_due):
            share = np.minimum(series.week / series.windows.lengths, 1)[:, None, None]
            weekly = _level(series, (shares > 0) * share, series.week)
            # A few weeks may by chance have had no positive at this hour, and so no spread.
            levels.append(weekly._replace(spread=np.maximum(weekly.spread, levels[0].spread)))
        return [_sampling(series, level) for level in levels]


def compare(by_scale: Sequence[Series], uses: Sequence[Use]) -> Iterator[Comparison]:
    """Yield the comparison of each series, the finest first, given the use of its windows."""
    finer = None
    for series, use in zip(by_scale, uses, strict=True):
        yield (comparison := Comparison(series, use, finer))
        if not series.windows.lag:
            finer = comparison


def _prior(series: Series, comparison: Comparison | None) -> tuple[Floats, Floats]:
    """Return, for each check, the dispersion and the freedom of the finer scale's longest window.

    That is the longest that is no longer than one step here.
    """
    if comparison is None:
        return np.ones(1), np.full(1, _FIRST_FREEDOM)
    finer, contrast = comparison.series, comparison.contrast
    ratio = series.counts.scale.step // finer.counts.scale.step
    length = max(int(finer.windows.lengths.searchsorted(ratio, "right")) - 1, 0)
    check = finer.counts.ends.searchsorted(series.counts.ends, "right") - 1
    is_held = (check >= 0)[:, None]
    dispersion = contrast.dispersion[length, check].max(-1, keepdims=True)
    freedom = contrast.freedom[length, check].min(-1, keepdims=True)
    return np.where(is_held, dispersion, 1.0), np.where(is_held, freedom, _FIRST_FREEDOM)


def _level(series: Series, shares: Floats, stride: int) -> _Level:
    """Return the level of every `stride`th earlier window, each of which counts by its share."""
    value, variance, size = series.readings[:3]
    weight = shares * size
    terms = np.array([weight, weight * value, weight * (variance * size + value**2)])
    total, sums, squares = series.earlier(terms, stride)
    return _Level(sums / total, (squares / total - (sums / total) ** 2).clip(0), total)


def _sampling(series: Series, level: _Level) -> _Sampling:
    """Return each window's gap from a level, with its error from sampling."""
    (value, variance, size), (usual, usual_spread, total) = series.readings[:3], level
    spread, gap = variance * size, value - usual
    pooled = (total * usual_spread + size * spread) / (total + size)
    # A part of the variance is the window's own, as in a deviance. So one freak row, which is all
    # of that variance, is never more than a few errors away.
    of_window = ((1 - _OWN_SHARE) * usual_spread + _OWN_SHARE * (spread + gap**2)) / size
    rounding = (1e-9 * usual) ** 2 + 1e-200
    return _Sampling(level, gap, np.sqrt(of_window + pooled / total + rounding), pooled + rounding)


def _against(
    series: Series, sampling: _Sampling, use: Use, prior: tuple[Floats, Floats]
) -> Contrast:
    """Return each window's contrast with a level, with a dispersion from earlier windows.

    `prior` is the dispersion and the freedom that the shortest windows start from.
    """
    (value, _, size), (level, gap, error, spread) = series.readings[:3], sampling
    novelty = series.novelty((use.serves | use.led_up) & series.is_comparable)
    pearson = _pearson(gap, spread, size, level.size)
    # A window of a week or more is held against the one before it, so that a slow decay does not
    # pass for the stream's usual spread.
    for at, length in enumerate(series.windows.lengths.tolist()):
        if series.is_timed and length * series.counts.scale.step >= WEEK:
            new, old = np.s_[at, length:], np.s_[at, :-length]
            between = _pearson(value[new] - value[old], spread[new], size[new], size[old])
            pearson[new] = np.where(novelty[old] > 0, between, np.nan)
    pearson = np.minimum(pearson, np.where(use.led_up[..., None], _MOST_LED_UP * prior[0], np.inf))
    return Contrast(level.usual, gap, error, *_dispersion(series, pearson, novelty, prior))


def _pearson(gap: Floats, spread: Floats, size: Floats, other_size: Floats) -> Floats:
    """Return the squared gap between two means over its variance, were they of the same rows."""
    return gap**2 / (spread * (1 / size + 1 / other_size) + gap**2 / (size + other_size))


def _dispersion(
    series: Series, pearson: Floats, novelty: Floats, prior: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """Return each window's dispersion and its freedom, from earlier windows' squared residuals.

    A length borrows from the next shorter one, as that stood when its own window began.
    """
    counted, pearson = novelty * np.isfinite(pearson), np.nan_to_num(pearson)
    sums = series.earlier(np.array([counted, counted * pearson, counted * pearson**2]))
    dispersion, freedom = np.empty((2, *pearson.shape))
    lengths, checks = series.windows.lengths, np.arange(pearson.shape[1])
    shorter, shorter_freedom = prior
    for at, (count, squares) in enumerate(zip(sums[0], sums[1], strict=True)):
        if at:
            then = (checks - lengths[at] + lengths[at - 1]).clip(0)
            shorter, shorter_freedom = dispersion[at - 1, then], freedom[at - 1, then]
        pooled = count + _BORROWED_WINDOWS
        dispersion[at] = ((squares + _BORROWED_WINDOWS * shorter) / pooled).clip(1)
        # Only what exceeds sampling has to be estimated, as in Satterthwaite's approximation.
        known = pooled * (dispersion[at] / (dispersion[at] - 1 + _HIDDEN_DISPERSION)) ** 2
        freedom[at] = count + np.minimum(shorter_freedom, known)
    # Residuals with heavy tails are judged by the t distribution that has their kurtosis.
    excess = np.nan_to_num(sums[2] * sums[0] / sums[1] ** 2) - 3
    # Long windows are too few to show theirs. Where rows come in bursts, a window has at least the
    # kurtosis of a sum of shorter ones.
    steps = lengths[:, None, None]
    as_a_sum = np.maximum.accumulate(excess * steps) / steps
    excess = np.maximum(excess, (1 - 1 / dispersion) * as_a_sum)
    return dispersion, np.minimum(freedom, 4 + 6 / excess.clip(1e-9))
