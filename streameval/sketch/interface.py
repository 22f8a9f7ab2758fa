"""What a kernel does. There are two, and kernel.py chooses between them.

A kernel has a few loops for batches, but mostly serves one example at a time. Its `Log` takes in a
plainly valid row, and records what comes and what leaves. A `Matrix` and a `Tree` follow that
record, and answer in O(1) and O(log n). Any of the three may decline, and then the NumPy code does
the work. So a kernel holds nothing that cannot be rebuilt, and words no errors.

Whatever is given by cell is in the order tn, fp, fn, tp.

    update -> Log --changes--+-> Matrix -> confusion, cost
                             +-> Tree ---> ROC-AUC, average precision, operating points, revert

With n rows or bins, and p distinct positive scores, the compiled kernel takes:

    update                                O(1) amortised; O(log n) if out of order in a time window
    counts and costs                      O(1) for each update since the last read
    ROC-AUC, an operating point, revert   O(log n) for each update since the last read
    average precision                     the same, and O(sqrt(p))
    a new tree                            O(n)

After many updates with no read, one pass by NumPy is quicker than catching up. The View chooses.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from streameval.metrics.confusion import Cells
from streameval.metrics.numeric import Floats, Index
from streameval.sketch.keys import Keys
from streameval.sketch.packed import PackedRows
from streameval.sketch.sums import Pairs

Point = tuple[float, Cells, float, bool]  # the fields of an OperatingPoint


class Ring(Protocol):
    """Row i, for i from `start` to `stop`, is at `rows[i % len(rows)]`."""

    rows: PackedRows
    start: int
    stop: int

    def __len__(self) -> int: ...


class Heap(Protocol):
    """The first `size` of `rows`, which leave by place in O(log n). Setting `rows` empties it."""

    rows: PackedRows

    @property
    def size(self) -> int: ...

    def extend(self, rows: PackedRows, /) -> bool:
        """Add all of the rows or, if they do not fit, none."""

    def expire(self, edge: int, changes: Ring, /) -> None:
        """Let go of the rows at or before a place, and write the changes that undo them."""


class Log(Protocol):
    """The rows that have come one at a time, and the rules by which `push` takes one."""

    @property
    def held(self) -> Ring:
        """A window's rows in order of place, or else those that the sketch has not had yet."""

    @property
    def unordered(self) -> Heap:
        """A window's other rows: those that came out of order, and those that take one back."""

    @property
    def changes(self) -> Ring:
        """The latest rows to come and, with negative weights, to leave."""

    pushed: int  # how many rows `push` has taken
    reverted: int  # and how many a tree has taken back
    late: int  # rows that were older than the window when they came

    classes: dict[Any, int]  # the labels known so far
    threshold: float
    needs_amount: bool
    clock: Callable[[Any], int]  # turns a time that is not a float into microseconds

    timed: bool  # whether a row's place is its time, rather than its number
    newest: int  # the highest place so far
    window: int  # rows at or before newest - window leave; 0 for no window
    half_life: int  # weights double every half_life after `origin`; 0 for no fading
    origin: int

    def check(
        self, y_true: Any, score: Any, weight: Any, amount: Any, time: Any, decision: Any, /
    ) -> int | None:
        """A plainly valid row's time, which is the least int64 if it has none. Otherwise None."""

    def push(
        self, y_true: Any, score: Any, weight: Any, amount: Any, time: Any, decision: Any, /
    ) -> bool:
        """Take a plainly valid row that fits. Otherwise change nothing."""


class Matrix(Protocol):
    """The exact confusion matrix. It declines, with None, once it has missed a change."""

    def rows(self) -> list[int] | None: ...

    def cells(self) -> Cells | None: ...

    def total_cost(self) -> float | None: ...


class Tree(Protocol):
    """An index of ranks. Once it has declined a figure, with None, it must be dropped.

    A *detailed* tree, which is made with a matrix of its own, also has Curve's `at_threshold`,
    `at_top`, `at_fpr`, `at_recall` and `cheapest`. They take checked values, and give a Point.
    """

    def follow(self) -> bool:
        """Catch up with the changes. Declines if some are gone, or the bins are too many."""

    def roc_auc(self) -> float | None: ...

    def average_precision(self, stepwise: bool = False) -> float | None:
        """If `stepwise`, it takes linear time, but is NumPy's answer to the last digit."""

    def revert(self, y_true: Any, score: Any, weight: Any, amount: Any, decision: Any, /) -> bool:
        """Take back a row that a detailed tree plainly holds. Otherwise change nothing."""


MakeLog = Callable[[], Log]
# From the four lists of Totals, and each cell's price: its fixed part and its rate.
MakeMatrix = Callable[[Log, Sequence[list[int]], Sequence[tuple[float, float]]], Matrix]
# From the Tally of the negatives, that of the positives, and the most bins that they may come to.
MakeTree = Callable[[Log, Any, Any, int, Matrix | None], Tree]
# Puts about half of the scores, the lower ones, first, and says how many those are.
Halve = Callable[[Floats], int]
# Sorts scores in place and, if asked, gives the index that each came from.
Sort = Callable[[Floats, bool], Index | None]
# Of two rising lists of distinct keys: where each list's are among those of both, and how many
# those are.
Interleave = Callable[[Keys, Keys], tuple[Index, Index, int]]
# Adds pairs to the sums at their places, which never fall but may repeat.
AddPairsAt = Callable[[Pairs, Index, Pairs], None]


class Kernel(Protocol):
    """The names that each kernel's module has."""

    NAME: str
    HAS_DETAILS: bool  # whether its trees can be detailed
    Log: MakeLog
    Matrix: MakeMatrix
    Tree: MakeTree
    sort: Sort
    halve: Halve
    interleave: Interleave
    add_pairs_at: AddPairsAt
