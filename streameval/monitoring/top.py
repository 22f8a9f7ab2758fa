"""The precision of a budget of k alerts in a period, by row and by card."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.bins import Bins
from streameval.metrics.numeric import Floats
from streameval.monitoring.rows import Rows

Codes = NDArray[np.int64]


def precision_at(bins: Bins, k: int) -> float:
    """The positives among the k highest rows, over k. A tie at the cut gives its expected share."""
    positives = bins.pos_rows[:k]
    rows = positives + bins.neg_rows[:k]
    taken = np.clip(k - (rows.cumsum() - rows), 0, rows)
    return float((positives * taken / rows).sum()) / k if len(rows) else math.nan


class Cards:
    """Each card's highest score in a period, and its number of positives, sorted by card."""

    def __init__(self) -> None:
        self._cards: Codes = np.empty(0, np.int64)
        self._scores: Floats = np.empty(0)
        self._positives: Codes = np.empty(0, np.int64)
        self._order: NDArray[np.intp] = np.empty(0, np.intp)  # some of the highest, highest first

    def change(self, rows: Rows, sign: int) -> None:
        """A row is taken back only to return with another label, so a highest score never falls."""
        if rows.entity is not None:
            kept = (rows.entity >= 0) & (rows.label >= 0)
            self._add(rows.entity[kept], rows.score[kept, 0], sign * rows.label[kept].astype(int))

    def merge(self, other: "Cards") -> None:
        self._add(other._cards, other._scores, other._positives)

    def precision_at(self, k: int, caught: Codes) -> tuple[float, Codes]:
        """The precision among cards not in `caught`, which is sorted, and those caught now.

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
        """At least so many of the highest cards, with no tie cut in two."""
        depth = min(depth, len(self._cards))
        if len(self._order) < depth:
            top = np.flatnonzero(self._scores >= np.partition(self._scores, -depth)[-depth])
            self._order = top[np.argsort(-self._scores[top])]
        return self._order

    def _add(self, cards: Codes, scores: Floats, positives: Codes) -> None:
        distinct, group = np.unique(cards, return_inverse=True)
        new = distinct[~_among(distinct, self._cards)]
        if len(new):
            places = self._cards.searchsorted(new)
            self._cards = np.insert(self._cards, places, new)
            self._scores = np.insert(self._scores, places, -np.inf)
            self._positives = np.insert(self._positives, places, 0)
        places = self._cards.searchsorted(distinct)[group]
        if (scores > self._scores[places]).any():
            np.maximum.at(self._scores, places, scores)
            self._order = self._order[:0]
        np.add.at(self._positives, places, positives)

    def __getstate__(self) -> list[NDArray[Any]]:
        return [self._cards, self._scores, self._positives]

    def __setstate__(self, state: list[NDArray[Any]]) -> None:
        self._cards, self._scores, self._positives = (column.copy() for column in state)
        self._order = np.empty(0, np.intp)


def with_caught(caught: Codes, more: Codes) -> Codes:
    """Both sets of cards, sorted."""
    more = np.sort(more)
    return np.insert(caught, caught.searchsorted(more), more)


def _among(cards: Codes, ordered: Codes) -> NDArray[np.bool_]:
    if not len(ordered):
        return np.zeros(len(cards), bool)
    return np.asarray(ordered.take(ordered.searchsorted(cards), mode="clip") == cards)
