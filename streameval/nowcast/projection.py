"""Projection: draws of the positives that are still to be reported.

This is the actuaries' Bornhuetter-Ferguson method: the final number is the known positives, plus
the expected ones times the share that is not yet reported. Say that a day should have 50, that 40%
are reported by its age, and that 26 are known. It will then come to about 26 + 50 * 0.6 = 56.

The result is averaged over the changes that may have happened, each by how well it fits the labels
so far. In the subscripts of `einsum`, i is a draw, d a step, f a decision, b a band, s a shape or a
speed, and k a kind of change. The constants were set with
`python -m simulations.accuracy.nowcast --tuning`.
"""

from copy import copy
from typing import Self

import numpy as np
from numpy.random import Generator

from streameval.metrics.numeric import Floats, Index
from streameval.nowcast.baseline import LEAST_STEPS, Baseline, Dispersion, MatureRows, base_steps
from streameval.nowcast.changes import SPEEDS, Posterior, weigh
from streameval.nowcast.delays import Delays
from streameval.nowcast.grid import ClassWeights, Grid, at_ages, summed

_WANDER_STEPS = 3  # for how long counts stray the same way, which makes large ones weaker evidence
_AMOUNT_WANDER = 0.2  # how far the positives' mean amount may move with a change
_AMOUNT_CREDIBILITY = 20  # known positives at which their own mean amount counts half


class Projection:
    """What is to be expected of the young steps, from the labels known at `clock`.

    `mature` lists the steps to learn from, and `usual_level` is the ROC-AUC of those that are in
    the baseline. `delay_change` is the chance that labels have changed their speed, and `faster`
    and `flagged` describe the likeliest such change.
    """

    def __init__(
        self, grid: Grid, mature: Index, feeds: list[Delays], clock: float, draws: int
    ) -> None:
        self._grid, end = grid, len(grid.rows)
        self._young = young = slice(int(mature[-1]) + 1, end)
        self._feeds = feeds
        share = np.stack([feed.share_known() for feed in feeds], 1)
        known = np.stack([at_ages(grid.reported[:, side], feeds[side].ages) for side in (0, 1)], 1)
        base, recent = base_steps(grid, young.start, clock)
        self._known, self._recent = known[young], slice(recent - young.start, None)
        standing = np.stack(
            [at_ages(grid.positives[:, side], feeds[side].ages) for side in (0, 1)], 1
        )
        self._ahead = (grid.latest.positives - standing)[young].clip(0)  # dated after the clock
        self._withdrawals = _usual_withdrawals(grid, mature, young, clock)
        alike = np.intersect1d(mature, base)  # so that a break does not count as chance
        alike = alike if len(alike) >= LEAST_STEPS else mature
        self._dispersion = Dispersion(grid, alike, feeds)
        early, by_band = self._dispersion.early, grid.reported
        offsets = np.stack(
            [feeds[side].band_offsets(by_band[:, side], early[side]) for side in (0, 1)], 1
        )
        self._offsets = offsets[young]
        self._baseline = Baseline(grid, base, young, known, share[..., None] + offsets)
        self.usual_level = float(grid.fine_areas(grid.parts_of(alike))[0])
        self._mature_rows = MatureRows(grid, mature)

        # The share known by speed, young step and decision, in the order of `Hypotheses.feed`.
        self._shares = np.repeat(share[None, young], 1 + 2 * len(SPEEDS), 0)
        for side, feed in enumerate(feeds):
            self._shares[_speeds_of(side), :, side] = [
                feed.share_known(speed)[young] for speed in SPEEDS
            ]
        self._posterior = posterior = self._weigh(clock, temper=1 + LEAST_STEPS / len(mature))
        by_speed = np.bincount(self._baseline.hypotheses.feed, posterior.chance.sum(1))[1:]
        self.flagged, speed = divmod(int(by_speed.argmax()), len(SPEEDS))
        self.delay_change, self.faster = float(by_speed.sum()), bool(SPEEDS[speed] > 1)
        self._draw(draws)

    def redrawn(self, draws: int) -> Self:
        """Return the same projection with another number of draws."""
        other = copy(self)
        other._draw(draws)
        return other

    def to_come(self, parts: Floats, known: ClassWeights) -> ClassWeights:
        """Return draws of what labels will add to a span, which has these `parts` of each step.

        `known` is the span as it stands. The same span always gets the same draws.
        """
        grid, young, rng = self._grid, self._young, np.random.default_rng(1)
        parts, labelled = parts[young], self._mature_rows.labelled
        new = self._positives(parts, rng)
        money = new.sum(-1) * self._mean_amounts(parts, known, new.sum(-1), rng)
        withdrawn = self._withdrawn(parts, new + summed(parts, grid.latest.positives[young]), rng)
        new, money = new - withdrawn, money - withdrawn.sum(-1) * self._mature_rows.mean_amount

        # Under silence="negative" no label is awaited, so the negatives only lose `new`.
        others = summed(parts, grid.rows[young] - grid.latest.positives[young])
        other_money = summed(parts, grid.row_money[young] - grid.latest.positive_money[young])
        awaited = labelled * others - summed(parts, grid.latest.negatives[young])
        noise = np.sqrt(awaited.clip(0) * (1 - labelled)) * rng.standard_normal(new.shape)
        gained, lost = (awaited + noise).clip(0), labelled * new
        gained_money = gained.sum(-1) * other_money / np.maximum(others.sum(-1), 1e-9)
        lost_money = money * (labelled * others).sum(-1) / np.maximum(others.sum(-1), 1e-9)
        return ClassWeights(new, gained - lost, money, gained_money - lost_money)

    def _weigh(self, clock: float, temper: float) -> Posterior:
        """Return how likely each change is, by the known positives' bands, number and ages.

        The evidence is divided by `temper`, which is larger if there are few mature steps.
        """
        young, recent, dispersion = self._young, self._recent, self._dispersion
        hypotheses, expected, usual = (
            self._baseline.hypotheses,
            self._baseline.positives,
            self._shares[0],
        )
        spread = dispersion.of_part(usual)
        spread += _WANDER_STEPS * dispersion.wander**2 * expected[0].sum(-1) * usual
        elapsed = (clock - np.arange(young.start, young.stop)).clip(0, 1)
        trust = (elapsed[:, None] ** 2 / (spread * temper))[recent]  # in each step's counts

        known, expected = trust[..., None] * self._known[recent], expected[:, recent] + 1e-12
        shares = (self._shares[..., None] + self._offsets)[:, recent].clip(0)
        shares += [[0.5 / (feed.evidence + 2)] for feed in self._feeds]
        by_shape = np.einsum("dfb,sdfb->sd", known, np.log(expected / expected[0]))
        by_speed = np.einsum("dfb,sdfb->sd", known, np.log(shares / shares[0]))
        for side, feed in enumerate(self._feeds):
            if not self._offsets[:, side].any():  # or a change of scores would change the ages too
                ages = feed.age_evidence(np.append(1, SPEEDS))[:, young][:, recent]
                by_speed[_speeds_of(side)] += (ages[1:] - ages[0]) / (
                    dispersion.early[side] * temper
                )
        trusted = (trust[..., None] * shares)[hypotheses.feed]
        due = np.einsum("kdfb,kdfb->kd", expected[hypotheses.shape], trusted)
        fit = by_shape[hypotheses.shape] + by_speed[hypotheses.feed] + due[0]
        return weigh(hypotheses, fit, known.sum((1, 2)), due)

    def _draw(self, draws: int) -> None:
        """Draw a change, and under it the expected unreported positives of each cell."""
        baseline, dispersion, rng = self._baseline, self._dispersion, np.random.default_rng(0)
        hypotheses, posterior = baseline.hypotheses, self._posterior
        chance = posterior.chance
        picked = chance.ravel().cumsum().searchsorted((np.arange(draws) + 0.5) / draws)
        self._is_changed = picked < chance.size
        kind, start = np.unravel_index(picked * self._is_changed, chance.shape)
        number = rng.gamma(posterior.number_shape[kind, start]) / posterior.number_rate[kind, start]
        steps = np.arange(len(self._known))
        after = self._is_changed[:, None] & (steps >= self._recent.start + start[:, None])
        self._shapes = after * hypotheses.shape[kind, None]

        # The shares known are themselves estimates, as are the baseline's rates.
        share = self._shares[after * hypotheses.feed[kind, None], steps]
        evidence = np.array([feed.evidence + 1 for feed in self._feeds]) / dispersion.early
        share += np.sqrt(share * (1 - share).clip(0) / evidence) * rng.normal(size=(draws, 1, 2))
        counts = baseline.evidence / dispersion.whole[:, None] + 1
        level = rng.gamma(counts, 1 / counts, (draws, *counts.shape))
        level *= rng.lognormal(0, dispersion.wander, (draws, 2))[..., None]
        self._expected = baseline.positives[self._shapes, steps]
        self._expected *= np.where(after, number[:, None], 1)[..., None, None] * level[:, None]
        self._unreported = self._expected * ((1 - share)[..., None] - self._offsets).clip(0, 1)

    def _positives(self, parts: Floats, rng: Generator) -> Floats:
        """Return draws of a span's positives that are yet to be reported, by decision and band.

        Each count is negative binomial, but never more than the rows that are left to be positive.
        """
        grid, young, expected = self._grid, self._young, _in_span(parts, self._unreported)
        usual = summed(parts, self._baseline.positives[0]).sum(-1) + 1e-12
        spread = self._dispersion.of_part((expected.mean(0).sum(-1) / usual).clip(0, 1))
        excess = np.maximum(spread - 1, 0.01)
        left = summed(parts, grid.rows[young] - self._known).clip(0)
        decision, band = np.nonzero(left)  # most bands have rows of only one decision
        rate = rng.gamma(expected[:, decision, band] / excess[decision] + 1e-12, excess[decision])
        chance = rate / (rate + summed(parts, self._baseline.negatives)[decision, band] + 1e-9)
        new = np.zeros(expected.shape)
        new[:, decision, band] = _binomial(left[decision, band], chance, rng)
        ahead = summed(parts, self._ahead)
        return np.asarray((new - ahead).clip(0))

    def _withdrawn(self, parts: Floats, called: Floats, rng: Generator) -> Floats:
        """Return draws of how many of the rows that are or will be `called` positive lose that.

        A positive in a band where few are expected, but where labels are often withdrawn, is itself
        likely to be withdrawn. So each has the chance that such labels have among those expected.
        """
        so_far, later = (summed(parts, usual) for usual in self._withdrawals)
        expected, (decision, band) = _in_span(parts, self._expected) - so_far, np.nonzero(later)
        chance = later[decision, band] / np.maximum(expected, later)[:, decision, band]
        withdrawn = np.zeros(called.shape)
        withdrawn[:, decision, band] = _binomial(called[:, decision, band], chance, rng)
        return np.minimum(withdrawn, called)

    def _mean_amounts(
        self, parts: Floats, known: ClassWeights, count: Floats, rng: Generator
    ) -> Floats:
        """Return draws of the mean amount of the `count` new positives, by decision.

        After a change, positives that the model used to flag may be passed, and bring their amounts
        along.
        """
        mature_rows, steps = self._mature_rows, np.arange(len(parts))
        passed = self._baseline.positives[:, :, 0].sum(-1) + 1e-12
        strayed = (1 - passed[0] @ parts / (passed[self._shapes, steps] @ parts + 1e-12)).clip(0)
        usual = np.tile(mature_rows.mean_amount, (len(count), 1))
        usual[:, 0] += strayed * rng.random(len(count)) * (usual[:, 1] - usual[:, 0])
        mean = known.positive_money + _AMOUNT_CREDIBILITY * usual
        mean /= known.positives.sum(-1) + _AMOUNT_CREDIBILITY
        error = mature_rows.amount_variation * (1 / (count + 1) + 1 / (mature_rows.positives + 1))
        variance = np.log1p(error * self._dispersion.whole)
        variance += self._is_changed[:, None] * _AMOUNT_WANDER**2
        return np.asarray(mean * rng.lognormal(-variance / 2, np.sqrt(variance)))


def _in_span(parts: Floats, draws: Floats) -> Floats:
    """Return each draw's sum over these parts of the young steps, by decision and band."""
    used = np.flatnonzero(parts)
    return np.asarray(np.einsum("d,idfb->ifb", parts[used], draws[:, used]))


def _binomial(rows: Floats, chance: Floats, rng: Generator) -> Floats:
    """Return draws of how many of some rows meet a chance. A part of a row is rounded at random."""
    trials = rows.clip(0, 1e15) + rng.random(chance.shape)
    return np.asarray(rng.binomial(trials.astype(np.int64), chance))


def _usual_withdrawals(grid: Grid, mature: Index, young: slice, clock: float) -> Floats:
    """Return the labels that each young cell has lost by its age, and those it has yet to lose.

    Both are at the rates of the mature rows. The axes after that first are step, decision and band.
    """
    by_age = (grid.reported[mature] - grid.positives[mature]).sum(0)
    ages = (int(np.ceil(clock)) - 1 - np.arange(young.start, young.stop)).clip(
        0, grid.mature_age + 1
    )
    so_far = np.moveaxis(by_age[..., ages], -1, 0)
    lost = np.array([so_far, by_age[..., -1] - so_far]).clip(0)
    return np.asarray(grid.rows[young] * lost / np.maximum(grid.rows[mature].sum(0), 1e-9))


def _speeds_of(flagged: int) -> slice:
    """Return the feeds of `Hypotheses.feed` in which one decision's labels have changed speed."""
    return slice(1 + flagged * len(SPEEDS), 1 + (flagged + 1) * len(SPEEDS))
