"""The rows that a log really blocked, which no policy can be charged for, and its hold-out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from streameval.evaluation.decisions import BLOCK, FLAG, HELD_OUT, NOT_DRAWN
from streameval.evaluation.rows import Rows
from streameval.evaluation.score_table import ranks
from streameval.evaluation.times import DAY
from streameval.judging.bands import Bands, band_keys
from streameval.metrics.numeric import Mask
from streameval.monitoring.blocked.held_out import without_needless_draws
from streameval.monitoring.blocked.strata import stratify
from streameval.replay.decisions import ALLOW, OVER_CAPACITY, Decisions
from streameval.replay.history import Classes


def in_draw(rows: Rows) -> Mask:
    """Return which rows were either held out, or blocked while others were."""
    return np.asarray(rows.column("decision") > BLOCK)


class Blocks:
    """The weights of a log's hold-out, from all its rows `in_draw`, which are in time order."""

    def __init__(self, drawn: Rows, on_flag: str | None) -> None:
        lowest = drawn.score.min(initial=np.inf, where=drawn.column("decision") == NOT_DRAWN)
        drawn = without_needless_draws(drawn, float(lowest))
        self._decision, self._weight = drawn.column("decision"), drawn.column("weight").copy()
        self._is_represented = np.zeros(len(drawn), bool)
        self._on_flag, self._passed = on_flag, 0
        blocked = np.flatnonzero(in_draw(drawn))
        is_held, weight = self._decision[blocked] == HELD_OUT, self._weight[blocked]
        self.held_out = int(is_held.sum())
        if not self.held_out:
            return
        keys, days = band_keys(drawn.score[blocked]), drawn.column("time")[blocked] // DAY
        cells = ranks(days)[1], ranks(keys >> Bands().plus(Bands(0, keys)).level)[1]
        grid = np.zeros((cells[0].max() + 1, cells[1].max() + 1))
        np.add.at(grid, cells, weight)
        strata = stratify(grid, (cells[0][is_held], cells[1][is_held]), weight[is_held])
        self._weight[blocked[is_held]] *= strata.factor
        self._is_represented[blocked] = ~strata.unrepresented[cells]

    def weighted(self, rows: Rows) -> tuple[Rows, Mask]:
        """Return the log's next rows with their hold-out weighted up, and which it stands for.

        A logged flag becomes a block, unless `on_flag` says what it was.
        """
        is_represented = np.zeros(len(rows), bool)
        if rows.decision is None:
            return rows, is_represented
        drawn = np.flatnonzero(in_draw(rows))
        ours = slice(self._passed, self._passed + len(drawn))
        self._passed = ours.stop
        is_block = (rows.decision == FLAG) & (self._on_flag is None)
        decision, weight = np.where(is_block, np.int8(BLOCK), rows.decision), rows.weight
        decision[drawn], is_represented[drawn] = self._decision[ours], self._is_represented[ours]
        if self.held_out:
            weight = rows.column("weight").copy()
            weight[drawn] = self._weight[ours]
        return replace(rows, decision=decision, weight=weight), is_represented


@dataclass
class LeftOut:
    """The `rows` that the log really blocked and that got no label, so silence tells nothing.

    Those for which no held-out row stands are `unknown`, and have this `amount` in all. Each
    policy `releases` so many of them.
    """

    rows: int = 0
    unknown: int = 0
    amount: float = 0.0
    releases: Counter[str] = field(default_factory=Counter)

    def among(
        self, rows: Rows, label: Classes, is_represented: Mask, decisions: Mapping[str, Decisions]
    ) -> Mask:
        """Return which rows of a batch are left out, given their final labels, and count them."""
        is_left_out = (label < 0) & np.isin(rows.column("decision"), (BLOCK, NOT_DRAWN))
        unknown = np.flatnonzero(is_left_out & ~is_represented)
        self.rows += int(is_left_out.sum())
        self.unknown += len(unknown)
        self.amount += float(rows.column("amount")[unknown].sum())
        for name, (_, action) in decisions.items():
            self.releases[name] += int(np.isin(action[unknown], (ALLOW, OVER_CAPACITY)).sum())
        return np.asarray(is_left_out)
