"""The precision of a budget of k alerts in a period, by row and by card.

Card precision follows Dal Pozzolo et al., "Credit card fraud detection: a realistic modeling and a
novel learning strategy" (2018): a card counts once, and not again once it has been caught.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.rows import Rows
from streameval.metrics.bins import Bins
from streameval.metrics.numeric import Floats
from streameval.state import Field, saved
from streameval.state.schema import F8, I8

CardCodes = NDArray[np.int64]


def precision_at(bins: Bins, k: int) -> float:
    """Return the positives among the k highest rows, over k.

    A tie at the cut gives its expected share.
    """
    positives = bins.pos_rows[:k]
    rows = positives + bins.neg_rows[:k]
    taken = np.clip(k - (rows.cumsum() - rows), 0, rows)
    return float((positives * taken / rows).sum()) / k if len(rows) else math.nan


@saved(
    card=Field("_cards", I8), highest_score=Field("_scores", F8), positives=Field("_positives", I8)
)
class Cards:
    """Each card's highest score in a period, and its number of positives, sorted by card.

    It is a value: a change gives a new one.
    """

    def __init__(self, cards: CardCodes, scores: Floats, positives: NDArray[np.int64]) -> None:
        self._cards, self._scores, self._positives = cards, scores, positives
        self._order: NDArray[np.intp] = np.empty(0, np.intp)  # some of the highest, highest first

    def plus(self, rows: Rows) -> "Cards":
        """Return the cards with these rows counted.

        A row is taken back only to return with another label, so a highest score never falls.
        """
        if rows.entity is None:
            return self
        kept = (rows.entity >= 0) & (rows.label >= 0)
        return self._with(rows.entity[kept], rows.score[kept], (rows.signs() * rows.label)[kept])

    def merged(self, other: "Cards") -> "Cards":
        return self._with(other._cards, other._scores, other._positives)

    def precision_at(self, k: int, caught: CardCodes) -> tuple[float, CardCodes]:
        """Return the precision among cards not in `caught`, which is sorted, and those caught now.

        A card tied at the cut counts by its expected share, and is not taken to be caught.
        """
        if not len(self._cards):
            return math.nan, caught[:0]
        depth = 2 * k
        while True:
            top = self._highest(depth)
            top = top[~_among(self._cards[top], caught)]
            if len(top) >= k or depth >= len(self._cards):
                break
            depth *= 4
        scores, positive = self._scores[top], self._positives[top] > 0
        if len(top) <= k:
            return int(positive.sum()) / k, self._cards[top[positive]]
        above, tied = scores > scores[k - 1], scores == scores[k - 1]
        share = (k - int(above.sum())) / int(tied.sum())
        hits = int(positive[above].sum()) + share * int(positive[tied].sum())
        return hits / k, self._cards[top[positive & (above | (tied & (share == 1)))]]

    def _highest(self, depth: int) -> NDArray[np.intp]:
        """Return at least so many of the highest cards, with no tie cut in two."""
        depth = min(depth, len(self._cards))
        if len(self._order) < depth:
            top = np.flatnonzero(self._scores >= np.partition(self._scores, -depth)[-depth])
            self._order = top[np.argsort(-self._scores[top])]
        return self._order

    def _with(self, cards: CardCodes, scores: Floats, positives: NDArray[np.int64]) -> "Cards":
        """Return the cards with these rows too: each card's highest score, and its positives."""
        distinct, group = np.unique(cards, return_inverse=True)
        unseen = distinct[~_among(distinct, self._cards)]
        gaps = self._cards.searchsorted(unseen)
        new = Cards(
            np.insert(self._cards, gaps, unseen),
            np.insert(self._scores, gaps, -np.inf),
            np.insert(self._positives, gaps, 0),
        )
        places = new._cards.searchsorted(distinct)[group]
        if (scores > new._scores[places]).any():
            np.maximum.at(new._scores, places, scores)
        else:
            new._order = self._order
        np.add.at(new._positives, places, positives)
        return new


NO_CARDS = Cards(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))


def with_caught(caught: CardCodes, more: CardCodes) -> CardCodes:
    """Both sets of cards, sorted."""
    more = np.sort(more)
    return np.insert(caught, caught.searchsorted(more), more)


def _among(cards: CardCodes, ordered: CardCodes) -> NDArray[np.bool_]:
    if not len(ordered):
        return np.zeros(len(cards), bool)
    return np.asarray(ordered.take(ordered.searchsorted(cards), mode="clip") == cards)
