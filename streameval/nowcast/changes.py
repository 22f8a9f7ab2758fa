"""What may have changed lately, and how likely each possibility is, given the labels so far.

There was no change, or one at the start of one of the last steps. It moved the positives' scores,
altered their number, or altered the speed of their labels. The priors were set with
`python -m simulations.accuracy.nowcast --tuning`.
"""

from typing import NamedTuple

import numpy as np

from streameval.metrics.numeric import Floats, Index

ODDS_PER_STEP = 1 / 30  # the prior odds of a change at any one step, against none

# The sizes of change that are tried, such as the share of positives that now score like negatives.
_SIZES = np.array([0.05, 0.12, 0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.7, 0.85])
_SIZE_PRIOR = (1 - _SIZES) / (1 - _SIZES).sum()
_SLIDE = 2.5  # a change of size 1 moves scores by so many of the negatives' standard deviations
_FIXED, _FREE = 100.0, 2.8  # Gamma shapes for the number of positives: CVs of 0.1 and 0.6
SPEEDS = np.array(
    [1 / 10, 1 / 6, 1 / 3, 1 / 2, 2 / 3, 1.5, 2, 3, 6]
)  # of labels, against the usual
_DELAY_PRIOR = 0.1  # the prior weight of all the changes of speed together
_FEWEST_ABOVE = 30  # the negatives that must lie above an edge for them to place it


class Hypotheses(NamedTuple):
    """The kinds of change that may have happened.

    A *shape* is one distribution of the positives' scores, which several kinds may share. `cdfs`
    has a line for each shape. The other arrays have an item for each kind: its `shape`, how it
    alters the number of positives, its label `feed`, and its `prior` weight.
    """

    cdfs: Floats  # by shape: the share of positives below each edge. Shape 0 is the usual one
    shape: Index
    number_mean: Floats  # the Gamma prior of the factor on the number of positives
    number_shape: Floats
    feed: Index  # 0 for the usual delays, then the passed rows' at each speed, then the flagged
    prior: Floats


def moved(cdf: Floats, places: Floats, to: Floats) -> Floats:
    """Return a distribution's shares below the z-scores `to`, given its `cdf` at `places`.

    It is interpolated so that a normal distribution with a standard deviation of 1 is read exactly.
    """
    from scipy.special import ndtr, ndtri

    if not len(places):
        return to
    z = ndtri(cdf.clip(1e-9, 1 - 1e-9))
    return np.asarray(ndtr(np.interp(to, places, z) + to - to.clip(places[0], places[-1])))


def z_scores(positives: Floats, negatives: Floats, rows: float) -> Floats:
    """Return where each edge lies on the scale on which the negatives are standard normal.

    `positives` and `negatives` are each class's share below each edge. Where too few of the `rows`
    negatives lie above an edge to place it, the positives do, as they would if they were normal
    too.
    """
    from scipy.special import ndtri

    places, theirs = (ndtri(cdf.clip(1e-12, 1 - 1e-12)) for cdf in (negatives, positives))
    placed = np.flatnonzero((1 - negatives) * rows >= _FEWEST_ABOVE)
    if len(placed) > 1:
        first, last = placed[-5:][[0, -1]]
        slope = (places[last] - places[first]) / max(theirs[last] - theirs[first], 1e-9)
        places[last:] = places[last] + np.clip(slope, 0.5, 2.5) * (theirs[last:] - theirs[last])
    return np.asarray(places)


def possible_changes(
    positives: Floats, negatives: Floats, places: Floats, repaired: Floats | None
) -> Hypotheses:
    """Return the changes, from each class's usual share below each edge and the edges' z-scores.

    During an incident, `repaired` is the positives' share below each edge if it were to end.
    """
    size = _SIZES[:, None]
    shares = np.diff(positives, prepend=0, append=1)
    ends = np.concatenate([places[:1] - 1, places, places[-1:] + 1]) if len(places) else np.zeros(2)
    middles = (ends[1:] + ends[:-1]) / 2
    mean = shares @ middles  # of the positives' z-scores
    variance = shares @ (middles - mean) ** 2 + 1e-9
    kept = 1 - size  # of the signal, where noise takes the place of the rest
    stretch = np.sqrt(variance / (kept**2 * variance + 1 - kept**2))
    faded = moved(positives, places, mean + (places - kept * mean) * stretch)
    slid = moved(positives, places, places + _SLIDE * size)
    top_lost = np.minimum(positives / kept, 1)
    worse = [
        (0.4, (1 - size) * positives + size * negatives),  # some now score like negatives
        (0.2, slid),
        (0.2, faded),
        (0.2, top_lost),
    ]
    cdfs, kinds = [positives], [(0, 1.3, _FREE, 0, 0.18)]  # only the number changes, mostly up
    for weight, shapes in worse:
        for extent, chance, cdf in zip(_SIZES, 0.75 * weight * _SIZE_PRIOR, shapes, strict=True):
            numbers = (
                (1.0, _FIXED, 10 / 15),
                (1.0, _FREE, 2 / 15),
                (1 / (1 - extent), _FIXED, 3 / 15),
            )
            kinds += [(len(cdfs), mean, shape, 0, chance * share) for mean, shape, share in numbers]
            cdfs.append(cdf)
    better = moved(positives, places, places - _SLIDE * size)
    for chance, cdf in zip(0.07 * _SIZE_PRIOR, better, strict=True):
        kinds.append((len(cdfs), 1.0, _FIXED, 0, chance))
        cdfs.append(cdf)
    if repaired is not None:  # as likely as all the other changes together
        kinds += [(len(cdfs), 1.0, shape, 0, 0.5) for shape in (_FIXED, _FREE)]
        cdfs.append(repaired)
    feeds = 2 * len(SPEEDS)
    kinds += [(0, 1.0, _FIXED, 1 + feed, _DELAY_PRIOR / feeds) for feed in range(feeds)]
    return Hypotheses(np.array(cdfs), *map(np.array, zip(*kinds, strict=True)))


class Posterior(NamedTuple):
    """What the labels say of each hypothesis, by its kind and the step at which it came.

    That is its `chance`, and the Gamma distribution of its factor on the number of positives.
    """

    chance: Floats  # what is left to 1 is the chance of no change
    number_shape: Floats
    number_rate: Floats


def weigh(hypotheses: Hypotheses, fit: Floats, observed: Floats, expected: Floats) -> Posterior:
    """Return how likely each kind of change is to have come at each step.

    The likelihood is Poisson's, with the factor on the number of positives integrated out.
    `observed` has the known positives by step. By kind and step, `expected` has the positives that
    should be known, and `fit` the rest of the log likelihood, against no change.
    """
    from scipy.special import gammaln

    fit, observed, expected = (
        values[..., ::-1].cumsum(-1)[..., ::-1] for values in (fit, observed, expected)
    )
    alpha = hypotheses.number_shape[:, None]
    beta = alpha / hypotheses.number_mean[:, None]
    shape, rate = alpha + observed, beta + expected
    fit += gammaln(shape) - gammaln(alpha) + alpha * np.log(beta) - shape * np.log(rate)
    fit += np.log(ODDS_PER_STEP * hypotheses.prior[:, None])
    best = fit.max(initial=0)
    odds = np.exp(fit - best)
    return Posterior(odds / (odds.sum() + np.exp(-best)), shape, rate)
