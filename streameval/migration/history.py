"""The nowcast's history in a format 2 state, as the champion's cells of a triangle.

It had a table for each of the newest steps, with the same four sums by score key and *tag*. A tag
was 2 * status + flagged, where a positive that was reported k steps after its own had the status
3 + k. Such a positive was counted again, with no score, under the tag -1 - (2 * phase + flagged).
Its phase was the 48th part of a step in which it was reported.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.evaluation.score_table import Integers
from streameval.evaluation.times import DAY, HOUR, SECOND
from streameval.judging.bands import Bands, band_keys
from streameval.judging.cells import COUNT, NEGATIVE, POSITIVE, UNDATED, UNLABELLED, Block, Cells
from streameval.judging.scales import nowcast_scale_step
from streameval.judging.triangle import ALL_ROWS, Table, Triangle
from streameval.metrics.numeric import Floats
from streameval.state import State

_DATED, _PHASES = 3, 48
_ROUND_SECONDS = (21_600, 3_600, 900, 300, 60, 15, 5, 1, 0.1, 0.01)
_HALF, _ONE = 0x3FE0_0000_0000_0000, 0x3FF0_0000_0000_0000  # as the bits of floats
_FEW_WITHDRAWN = 0.01  # of the positives; so few hardly change what young rows read


class Inherited(NamedTuple):
    """A triangle with a history's cells, and whether new rows can be held against those.

    They cannot if the old steps were longer than the triangle's, or if young rows read otherwise
    than the cells say. A history had no ages of negative labels, and no label that was withdrawn.
    """

    triangle: Triangle
    is_reference: bool


def inherited(triangle: Triangle, history: State, monitor: State) -> Inherited:
    """Return an empty triangle filled with a monitor's history, on the nowcast's scale."""
    maturity = monitor["settings"]["maturity"]
    step, table = step_for(maturity), Table(0, ALL_ROWS, nowcast_scale_step(maturity))
    # A history counted a row with no label as a negative, where silence meant that.
    is_silent = monitor["settings"]["silence"] == "negative" and monitor["counts"]["silent"] > 0
    parts, arrivals = [], triangle.labels.arrivals
    for saved in history["steps"]:
        cells = _cells(saved, UNLABELLED if is_silent else NEGATIVE)
        parts.append(cells._replace(step=cells.step * step, age=cells.age * step))
    cells = Cells.join(parts)
    is_dated = bool((cells.status == POSITIVE).any())
    for saved, part in zip(history["steps"], parts, strict=True):
        found = _arrivals(part, saved["table"], step, maturity) if is_dated else _undated(part)
        times = found.step + triangle.origin
        if is_dated:
            times = times.clip(max=monitor["label_clock"]["newest_label"])
        hours = times - (times - triangle.origin) % HOUR
        arrivals = arrivals.plus(hours, found.action, found.sums[COUNT])

    bands = Bands().plus(Bands(0, cells.key))
    [scale] = (scale for scale in triangle.scales() if scale.step == table.step)
    cells = cells._replace(key=cells.key >> bands.level).coarser(scale.step)
    blocks = {
        number: Block.of(part, bands.level, number * scale.block)
        for number, part in cells.with_round_ages(scale.exact_ages).by_block(scale.block)
    }
    labels = replace(triangle.labels, arrivals=arrivals)
    new = replace(
        triangle, bands={0: bands}, tables={table: blocks}, inherited=table, labels=labels
    )
    lacks_ages = is_dated and monitor["settings"]["silence"] != "negative"
    withdrawn = monitor["ledger"]["counts"]["labels_overruled"]
    lacks_labels = is_dated and withdrawn > _FEW_WITHDRAWN * labels.ages.counts.sum()
    return Inherited(new, step == scale.step and not (lacks_ages or lacks_labels))


def step_for(maturity: int) -> int:
    """Return the length of a history's steps: a round one that cut the maturity into 7 to 100."""
    longest = max(maturity // 7, 1)
    steps = -(-maturity // (100 * DAY)) * DAY, *(int(each * SECOND) for each in _ROUND_SECONDS)
    return next((step for step in steps if step <= longest), longest)


def _cells(saved: State, negative: int) -> Cells:
    """Return the cells of one old step, with keys at level 0 and this status for the negatives."""
    table = saved["table"]
    held = (table["tags"] >= 0) & (table["sums"][COUNT] != 0)
    status, flagged = np.divmod(table["tags"][held], 2)
    return Cells(
        segment=0 * status,
        step=np.full(len(status), saved["step"]),
        age=(status - _DATED).clip(0),
        status=np.array([UNLABELLED, negative, UNDATED, POSITIVE])[status.clip(max=_DATED)],
        action=flagged,
        key=band_keys(_scores(table["keys"][held], table["level"])),
        sums=table["sums"][:, held],
    )


def _scores(keys: Integers, level: int) -> Floats:
    """Return the score in the middle of each key's range, but exactly 0 and 1 for their keys.

    At level 1 a key was half the bits of the score or, between 0.5 and 1, of 1 - score.
    """
    keys = keys << level - 1
    keys = np.where((keys == 0) | (keys == _HALF), keys, keys + (1 << level - 1 >> 1))
    is_above_one, is_mirrored = keys > _HALF, (keys > _HALF // 2) & (keys <= _HALF)
    halves = [keys - _HALF + _ONE // 2, _HALF - keys]
    size = (np.select([is_above_one, is_mirrored], halves, np.abs(keys)) << 1).view(np.float64)
    return np.where(is_mirrored, 1 - size, np.copysign(size, keys))


def _arrivals(cells: Cells, table: State, step: int, maturity: int) -> Cells:
    """Return one step's dated positives, each moved to about the place at which it was reported.

    Their ages and their phases were counted apart, so the phases are dealt out among them in turn.
    A greater age than the maturity's was not kept, so such a label is left out.
    """
    dated = cells.take(cells.status == POSITIVE)
    dated = dated.take(dated.action.argsort(kind="stable"))
    is_phase = table["tags"] < 0
    phase, flagged = np.divmod(-1 - table["tags"][is_phase], 2)
    order = flagged.argsort(kind="stable")
    turn = table["sums"][COUNT, is_phase][order].cumsum().searchsorted(dated.sums[COUNT].cumsum())
    within = phase[order].take(turn, mode="clip") * step // _PHASES
    return dated._replace(step=dated.step + dated.age + within).take(dated.age < maturity + step)


def _undated(cells: Cells) -> Cells:
    """Return the labelled rows, whose labels count as having come with them."""
    return cells.take(cells.status != UNLABELLED)
