"""Baseline: how many positives to expect and how much that varies, as the older steps show it.

Arrays are by decision (passed, flagged) unless they say otherwise. The constants were set with
`python -m simulations.accuracy.nowcast --tuning`.
"""

import numpy as np

from streameval.metrics.numeric import Floats, Index
from streameval.nowcast.changes import moved, possible_changes, z_scores
from streameval.nowcast.delays import Delays
from streameval.nowcast.grid import Grid, summed

BASELINE_STEPS = 63  # the steps that are learnt from, if they hold _AMPLE_POSITIVES
LEAST_STEPS = 14  # nothing is learnt from fewer

_CHANGE_STEPS = 28  # a change is looked for this far back, and the baseline ends there
_AMPLE_POSITIVES = 1_000
_LEAST_WANDER = 0.06  # see `Dispersion.wander`
_SHIFT_ERRORS = 4  # a smaller shift of the scores, in standard errors, is taken as chance


def newest_steps(grid: Grid, steps: Index) -> Index:
    """Return the last BASELINE_STEPS of some steps, and earlier ones while positives are few."""
    positives = grid.latest.positives[steps[::-1]].sum((1, 2)).cumsum()
    return steps[-max(int(positives.searchsorted(_AMPLE_POSITIVES)) + 1, BASELINE_STEPS) :]


def base_steps(grid: Grid, first_young: int, clock: float) -> tuple[Index, int]:
    """Return the steps that show what was usual, and the step from which that may have changed.

    They never mix an incident with the reference. They are those of an incident that has lasted,
    and otherwise the reference's.
    """
    recent = max(first_young, min(int(np.ceil(clock)), len(grid.rows)) - _CHANGE_STEPS)
    earlier = np.flatnonzero(grid.counts[:recent])
    is_reference = grid.is_reference[earlier]
    reference = earlier[is_reference]
    since = earlier[earlier > reference.max(initial=-1)]
    if len(since) >= LEAST_STEPS:
        return newest_steps(grid, since), recent
    if len(reference) >= LEAST_STEPS:
        return newest_steps(grid, reference), max(first_young, int(since.min(initial=recent)))
    return newest_steps(grid, earlier), recent


class Baseline:
    """The rows to expect in each young step, from the positives `known` in the `base` steps.

    - `hypotheses`: the changes that may have happened since;
    - `positives`: by shape of those changes, young step, decision and band;
    - `negatives`: by young step, decision and band;
    - `evidence`: by decision and band, the positives on which this rests.
    """

    def __init__(self, grid: Grid, base: Index, young: slice, known: Floats, share: Floats) -> None:
        volume, rows = grid.rows.sum((1, 2)), grid.rows[base].sum(0)
        self.evidence = known[base].sum(0)
        mean_share = summed(volume[base], share[base]).clip(1e-9) / rows.sum()
        positives = np.minimum(self.evidence / mean_share, rows)
        negatives = rows - positives
        # No band is taken to be empty for good.
        few_positives, half_a_row = 0.5 / rows.shape[1], 0.5 * rows.sum() / grid.counts[base].sum()
        pos, neg = _cdf(positives.sum(0) + few_positives), _cdf(negatives.sum(0) + half_a_row)
        places = z_scores(pos, neg, grid.counts[base].sum())
        shifts, shift_of_step = np.unique(_shifts(grid, base)[young], return_inverse=True)

        def expected(cdfs: Floats, usual: Floats) -> Floats:
            """Return the expected rows of one class, by shape, young step, decision and band.

            Each of `cdfs` is a share of the class below each edge, and `usual` is its weight in the
            base steps. Each band is split between the decisions by their rows and usual rates.
            """
            below = np.array([moved(cdf, places, places - shifts[:, None]) for cdf in cdfs])
            shares = np.diff(below, prepend=0, append=1).clip(1e-12)[:, shift_of_step, None]
            odds = grid.rows[young] * (usual + few_positives) / (rows + half_a_row)
            odds += 1e-9 * (rows + 1e-9)
            totals = volume[young, None, None] * usual.sum() / rows.sum()
            return np.asarray(shares * (totals * odds / odds.sum(1, keepdims=True)))

        is_broken = not grid.is_reference[base].any() and grid.reference.any()
        repaired = _cdf(grid.reference + 2 * few_positives) if is_broken else None
        self.hypotheses = possible_changes(pos, neg, places, repaired)
        self.positives = expected(self.hypotheses.cdfs, positives)
        self.negatives = expected(neg[None], negatives)[0]


class Dispersion:
    """How many times more than Poisson's the positives vary, by Pearson's statistic.

    - `whole`: for all the positives of a step, which come in bursts;
    - `early`: for the first few to be reported, which is less unless a burst is reported at once;
    - `wander`: the relative error that does not average out over a few steps.
    """

    def __init__(self, grid: Grid, mature: Index, feeds: list[Delays]) -> None:
        known, volume = grid.reported[mature].sum(2), grid.rows[mature].sum((1, 2))
        final = known[..., -1]
        expected = volume[:, None] * final.sum(0) / volume.sum() + 1e-9
        errors = final - expected
        self.whole = np.maximum((errors**2).sum(0) / (len(mature) - 1) / expected.mean(0), 1)
        lagged = sum((errors[lag:] * errors[:-lag]).mean(0) for lag in (1, 2, 3)) / 3
        self.wander = np.sqrt(_LEAST_WANDER**2 + (lagged / expected.mean(0) ** 2).clip(0, 1))
        self.early = np.ones(2)
        for side, feed in enumerate(feeds):
            seen, due = feed.is_seen[mature], final[:, side, None] * feed.shares
            squares = (seen * (known[:, side] - due) ** 2).sum()
            binomial = (seen * due * (1 - feed.shares)).sum() + 1e-9
            self.early[side] = np.clip(squares / binomial, 1, self.whole[side])

    def of_part(self, share: Floats) -> Floats:
        """Return the dispersion of a share of a step's positives: `early` at 0, `whole` at 1."""
        return np.asarray(self.early + (self.whole - self.early) * share)


class MatureRows:
    """What mature rows came to, besides their number of positives.

    - `labelled`: by decision and band, the share of the other rows that are scored as negatives;
    - `positives` and their `mean_amount`, and the squared coefficient of variation of amounts.
    """

    def __init__(self, grid: Grid, mature: Index) -> None:
        final = grid.latest.positives[mature]
        others, negatives = (grid.rows[mature] - final).sum(0), grid.latest.negatives[mature].sum(0)
        overall = (negatives.sum(1) + 1e-9) / (others.sum(1) + 1e-9)
        self.labelled = ((negatives + overall[:, None]) / (others + 1)).clip(0, 1)
        self.positives, money = final.sum((0, 2)), grid.latest.positive_money[mature].sum(0)
        mean = money.sum() / self.positives.sum()
        self.mean_amount = (money + mean) / (self.positives + 1)
        with np.errstate(all="ignore"):
            squares = grid.money_squares[mature].sum() / self.positives.sum() / mean**2
        self.amount_variation = float(np.clip(np.nan_to_num(squares) - 1, 0, 100))


def _shifts(grid: Grid, base: Index) -> Floats:
    """Return how far each step's scores have all moved, as a z-score. This needs no labels.

    A shift is 0 unless it is far beyond chance, and beyond those of the `base` steps themselves.
    """
    from scipy.special import ndtri

    by_step = grid.rows.sum(1)
    below = _cdf(by_step[base].sum(0) + 1e-9)
    middle = (below > 0.05) & (below < 0.95)
    gaps = ndtri(below[middle]) - ndtri(_cdf(by_step + 1e-9)[:, middle].clip(1e-6, 1 - 1e-6))
    shifts = gaps.sum(1) / max(middle.sum(), 1)
    errors = np.abs(shifts) * np.sqrt(grid.counts)
    spread = max(np.sqrt(np.mean(errors[base] ** 2)), 1)
    return np.where(errors > _SHIFT_ERRORS * spread, shifts, 0.0)


def _cdf(weights: Floats) -> Floats:
    """Return the share below each edge, from the weights of the bands on the last axis."""
    below = weights.cumsum(-1)
    return np.asarray(below[..., :-1] / below[..., -1:])
