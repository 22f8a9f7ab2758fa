"""The check, for `Evaluator.revert`, of whether a row can have been added.

The rows themselves are not kept, only sums for each class and score: of rows, weights, squared
weights and money. A row passes if taking it out of those leaves sums that real rows could have.
"""

import math
from collections.abc import Iterator

from streameval.evaluation.summary import Totals
from streameval.sketch import ring
from streameval.sketch.interface import Log
from streameval.sketch.keys import score_keys
from streameval.sketch.packed import PackedRows
from streameval.sketch.sketch import ScoreSketch

_SLACK = 1e-9


def was_added(undoing: PackedRows, totals: Totals, sketch: ScoreSketch, log: Log) -> bool:
    """Return whether the one row that `undoing` takes back leaves sums that rows could have."""
    _, _, weight, amount, cell = undoing.item()
    with_amount = totals.rows_with_amount[cell]
    rows_like_it = totals.rows[cell] - with_amount if math.isnan(amount) else with_amount
    if not rows_like_it:
        return False
    parts = [*_in_bin(undoing, sketch, log), _part(weight, amount)]
    counts, weights, squares, money = zip(*parts, strict=True)
    rows, rest = sum(counts), math.fsum(weights)
    if rows == 0:
        # Larger amounts that left may have rounded a little into the bin, even if this one is 0.
        return _cancels(weights) and _cancels((*money, weight, -weight))
    if rows < 0 or rest <= 0:
        return False
    # The squares of k weights that add up to w come to between w**2 / k and w**2.
    rest_squares, slack = sum(squares), _SLACK * max(map(abs, squares)) + 1e-300
    return not (rest_squares < rest * rest / rows - slack or rest_squares > rest * rest + slack)


def _cancels(terms: tuple[float, ...]) -> bool:
    """Return whether the terms add up to 0, but for rounding."""
    return abs(math.fsum(terms)) <= _SLACK * max(map(abs, terms))


_Part = tuple[int, float, float, float]  # rows, weight, squared weight, money


def _part(weight: float, amount: float) -> _Part:
    """Return what one row adds to the sums. A negative weight takes it away."""
    money = 0.0 if math.isnan(amount) else weight * amount
    return (1 if weight > 0 else -1), weight, weight * abs(weight), money


def _in_bin(row: PackedRows, sketch: ScoreSketch, log: Log) -> Iterator[_Part]:
    """Yield the sums that the sketch and the log hold for this row's class and score."""
    positive = bool(row["cell"][0] >= 2)
    tally = sketch.tallies[positive]
    key = score_keys(row["score"], tally.level)[0]
    index = int(tally.keys.searchsorted(key))
    if index < len(tally) and tally.keys[index] == key:
        rows = int(tally.rows[index])
        unweighted = {"weight": (rows, 0.0), "squares": (rows, 0.0), "amount": (0.0, 0.0)}
        sums = unweighted | {name: pairs[:, index].tolist() for name, pairs in tally.sums.items()}
        # The sketch keeps each sum as two floats, the second for what the first has rounded away.
        yield from zip((rows, 0), *sums.values(), strict=True)
    for logged in ring.pieces(log.held):
        same_bin = logged[score_keys(logged["score"], tally.level) == key].tolist()
        for _, _, weight, amount, cell in same_bin:
            if (cell >= 2) == positive:
                yield _part(weight, amount)
