"""The rows that a log really blocked, which no policy can be charged for, and its hold-out."""

from dataclasses import replace

import numpy as np

from streameval.evaluation.decisions import BLOCK, FLAG, HELD_OUT, NOT_DRAWN
from streameval.evaluation.rows import Rows
from streameval.evaluation.score_table import ranks
from streameval.evaluation.times import DAY
from streameval.judging.bands import Bands, band_keys
from streameval.metrics.numeric import Mask
from streameval.monitoring.blocked.held_out import without_needless_draws
from streameval.monitoring.blocked.strata import stratify


def with_blocks(rows: Rows, on_flag: str | None) -> tuple[Rows, Mask]:
    """Return the rows with their hold-out weighted up, and which blocked rows it stands for.

    A logged flag was a block, unless `on_flag` says otherwise.
    """
    is_represented = np.zeros(len(rows), bool)
    if rows.decision is None:
        return rows, is_represented
    if on_flag is None:
        rows = replace(
            rows, decision=np.where(rows.decision == FLAG, np.int8(BLOCK), rows.decision)
        )
    lowest_blocked = rows.score.min(initial=np.inf, where=rows.decision == NOT_DRAWN)
    rows = without_needless_draws(rows, float(lowest_blocked))
    blocked = np.flatnonzero(rows.column("decision") > BLOCK)
    if not (is_held := rows.column("decision")[blocked] == HELD_OUT).any():
        return rows, is_represented
    keys, weight = band_keys(rows.score[blocked]), rows.column("weight").copy()
    days, bands = rows.column("time")[blocked] // DAY, keys >> Bands().plus(Bands(0, keys)).level
    cells = ranks(days)[1], ranks(bands)[1]
    grid = np.zeros((cells[0].max() + 1, cells[1].max() + 1))
    np.add.at(grid, cells, weight[blocked])
    strata = stratify(grid, (cells[0][is_held], cells[1][is_held]), weight[blocked[is_held]])
    weight[blocked[is_held]] *= strata.factor
    is_represented[blocked] = ~strata.unrepresented[cells]
    return replace(rows, weight=weight), is_represented
