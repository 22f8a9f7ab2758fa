"""What is kept of one period."""

import math
from typing import Any

from streameval.evaluation.saved import restore
from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.times import NO_TIME
from streameval.monitoring.ages import count_ages, no_ages
from streameval.monitoring.cached import CachedView
from streameval.monitoring.rows import Rows
from streameval.monitoring.top import Cards, precision_at

SEALED_BINS = 128


class Slot:
    """Once sealed it keeps its exact figures, but only a small sketch and no cards."""

    def __init__(self, settings: Settings, end: int) -> None:
        self.figures = CachedView(settings)
        self.cards = Cards()
        self.ages = no_ages()
        self.end = end
        self.rows = 0
        self.newest = NO_TIME
        self.is_mature = False  # and so counted in the mature figures
        self.is_sealed = False
        self.card_precision = math.nan
        self._precision: float | None = None

    def change(self, rows: Rows, sign: int) -> None:
        self.figures.change(rows.batch(), sign)
        self.cards.change(rows, sign)
        self.ages = self.ages + sign * count_ages(rows)
        self.rows += sign * len(rows)
        if rows.time is not None:
            self.newest = max(self.newest, int(rows.time.max()))
        self._precision = None

    def merge(self, other: "Slot") -> None:
        """A sealed period's exact figures last only if no rows join it."""
        self.figures.merge(other.figures)
        self.cards.merge(other.cards)
        self.ages = self.ages + other.ages
        self.is_sealed = other.is_sealed and not self.rows
        self._precision = other._precision if self.is_sealed else None
        if self.is_sealed:
            self.figures.snapshot = other.figures.snapshot
            self.card_precision = other.card_precision
        self.rows += other.rows
        self.newest = max(self.newest, other.newest)

    def precision_at(self, k: int) -> float:
        if self._precision is None:
            self._precision = precision_at(self.figures.view.bins(), k)
        return self._precision

    def seal(self, k: int | None) -> None:
        if k:
            self.precision_at(k)
        exact = self.figures.snapshot
        self.figures.view.shrink(SEALED_BINS)
        self.figures.snapshot, self.cards, self.is_sealed = exact, Cards(), True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "figures": self.figures.__getstate__(),
            "cards": self.cards.__getstate__(),
            "snapshot": self.figures.snapshot.to_dict() if self.is_sealed else None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "snapshot"})
        self.figures = restore(CachedView, state["figures"])
        self.cards = restore(Cards, state["cards"])
        if self.is_sealed:
            self.figures.snapshot = Snapshot.from_dict(state["snapshot"])
