"""The cells of a triangle: as columns to work with, and packed into blocks to keep.

A cell holds the sums of all the rows that agree in six coordinates: their segment, their step, the
age of their label, their status (see below), the action that they met (0 if
they were passed, 1 if flagged and 2 if reviewed), and their band's key.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.rows import Rows, split
from streameval.evaluation.score_table import Integers, ranks
from streameval.evaluation.times import NO_TIME
from streameval.metrics.numeric import Floats, Index

# Each row is in one cell with one of the first five statuses. A blocked row is HIDDEN. A positive
# whose label has no time is UNDATED, and counts as known at once.
HIDDEN, UNLABELLED, NEGATIVE, POSITIVE, UNDATED = range(5)
# A negative that was first called positive is counted twice more: when it was DISPUTED, and when
# that label was WITHDRAWN.
DISPUTED, WITHDRAWN = 5, 6
# A positive that has an entity, such as a card, is counted once more with no score. Its status is
# CARD plus the bucket that its entity hashes to. Uneven buckets show that few entities have many.
CARD, BUCKETS = 7, 32

COUNT = 0  # the first line of the sums; the others are the weight, the money and its squares

_OLDEST_AGE = 2**14  # in steps; a greater age is counted as this
# The bits of each column in a block's codes. They add up to 54.
_BITS = {"segment": 14, "step": 8, "age": 15, "status": 6, "action": 2, "key": 9}


class Cells(NamedTuple):
    """A column for each coordinate of some cells, and a line of `sums` for each quantity.

    A cell's label was reported `age` steps after its own `step`. Over all rows, `segment` is 0.
    """

    segment: NDArray[Any]
    step: Integers
    age: Integers
    status: NDArray[Any]
    action: NDArray[Any]
    key: Integers
    sums: Floats

    @classmethod
    def of(
        cls, rows: Rows, places: Integers, offset: int, keys: Integers, action: NDArray[np.int8]
    ) -> tuple["Cells", Index | slice]:
        """Return the cells of single rows, with steps of one place, and each cell's row.

        The `places` count from the time `offset`.
        """

        def ages(times: Integers) -> Integers:
            return np.where(times == NO_TIME, 0, times - offset - places).clip(0)

        status, age = rows.label + np.int8(NEGATIVE), np.zeros(len(rows), np.int64)
        if rows.label_time is not None:
            age = ages(rows.label_time)
        positives = np.flatnonzero(rows.label == 1)
        status[positives[rows.column("label_time")[positives] == NO_TIME]] = UNDATED
        more = []
        if rows.disputed_time is not None:
            disputed = np.flatnonzero(rows.disputed_time != NO_TIME)
            more.append((disputed, np.full(len(disputed), DISPUTED), ages(rows.disputed_time)))
            more.append((disputed, np.full(len(disputed), WITHDRAWN), age))
        if rows.entity is not None:
            carded = positives[rows.entity[positives] >= 0]
            more.append((carded, CARD + rows.entity[carded] % BUCKETS, age))
        source: Index | slice = slice(None)
        if more:
            source = np.concatenate([np.arange(len(rows)), *(at for at, _, _ in more)])
            status = np.concatenate([status, *(extra for _, extra, _ in more)])
            age = np.concatenate([age, *(row_ages[at] for at, _, row_ages in more)])
        has_score = status < CARD
        key = np.where(has_score, keys[source], 0) if more else keys
        segment = np.zeros(len(age), np.int16)
        columns = segment, places[source], age, status, action[source] * has_score, key
        return cls(*columns, _sums_of(rows)[:, source]), source

    @classmethod
    def join(cls, parts: "Sequence[Cells]") -> "Cells":
        if len(parts) == 1:
            return parts[0]
        nothing = cls._make([*np.empty((6, 0), np.int64), np.empty((4, 0))])
        columns = zip(*parts or [nothing], strict=True)
        return cls._make(np.concatenate(column, -1) for column in columns)

    def take(self, cells: NDArray[Any] | slice) -> "Cells":
        return Cells._make(column[..., cells] for column in self)

    def coarser(self, times: int) -> "Cells":
        """Return the cells on a scale whose steps are so many times as long."""
        step = self.step // times
        age = (self.step + self.age) // times - step if self.age.any() else self.age
        return self._replace(step=step, age=age)

    def with_round_ages(self, exact_ages: int) -> "Cells":
        """Return the cells with each age beyond `exact_ages` rounded up to a power of two.

        For a negative, that is each age beyond 1. A rounded label counts as known a little later
        than it was, in every step alike.
        """
        rounded = 2 ** np.ceil(np.log2(self.age.clip(1, _OLDEST_AGE))).astype(np.int64)
        is_exact = self.age <= np.where(self.status == NEGATIVE, 1, min(exact_ages, _OLDEST_AGE))
        return self._replace(age=np.where(is_exact, self.age, rounded))

    def summed(self) -> "Cells":
        """Return one cell for all that have the same coordinates."""
        if not len(self.step):
            return self
        code, size = np.zeros(len(self.step), np.int64), 1
        for column in self[:-1]:
            low, high = int(column.min()), int(column.max())
            if low == high:
                continue
            if size * (high - low + 1) >= 2**62:  # so that the code does not overflow
                code, column = ranks(code)[1], ranks(column)[1]
                size, low, high = len(code), 0, len(code)
            code *= high - low + 1
            code += column.astype(np.int64, copy=False) - low
            size *= high - low + 1
        distinct, cell = ranks(code)
        example = np.empty(len(distinct), np.intp)
        example[cell] = np.arange(len(cell))
        if self.sums.strides[1]:
            sums = np.array([np.bincount(cell, line, len(distinct)) for line in self.sums])
        else:  # every cell has the same sums
            sums = self.sums[:, :1] * np.bincount(cell)
        return Cells._make([*(column[example] for column in self[:-1]), sums])

    def by_block(self, steps: int) -> "Iterator[tuple[int, Cells]]":
        """Yield the number of each block of so many steps, with its cells."""
        numbers, block = ranks(self.step // steps)
        for index, part in split(block):
            yield int(numbers[index]), self.take(part)


def _sums_of(rows: Rows) -> Floats:
    """Return what each row adds to the sums. Rows with no weight or amount share one column."""
    if rows.weight is None and rows.amount is None:
        return np.broadcast_to([[1.0], [1.0], [0.0], [0.0]], (4, len(rows)))
    weight, amount = rows.column("weight"), rows.column("amount")
    amount = np.where(np.isnan(amount), 0.0, amount)
    with np.errstate(over="ignore"):
        return np.array([np.sign(weight), weight, weight * amount, weight * amount**2])


@dataclass(frozen=True, eq=False)
class Block:
    """The cells of some consecutive steps, with the coordinates of each packed into one code.

    A code holds a step as its distance from `first_step`, and a key as its place among `keys`.
    """

    level: int
    first_step: int
    keys: Integers
    codes: Integers
    sums: Floats

    @classmethod
    def of(cls, cells: Cells, level: int, first_step: int) -> Self:
        """Return the block that holds these cells, but for those whose rows were taken back."""
        cells = cells.summed()
        cells = cells.take(np.flatnonzero(cells.sums[COUNT]))
        keys, band = ranks(cells.key)
        cells, codes = cells._replace(step=cells.step - first_step, key=band), 0 * band
        for name, bits in _BITS.items():
            codes = codes << bits | getattr(cells, name)
        return cls(level, first_step, keys, codes, cells.sums)

    def cells(self, level: int) -> Cells:
        """Return the cells with their keys at a level, which is no finer than the block's."""
        columns, codes = {}, self.codes
        for name, bits in reversed(_BITS.items()):
            columns[name], codes = codes & (1 << bits) - 1, codes >> bits
        for name in ("segment", "status", "action"):
            columns[name] = columns[name].astype(np.int16)
        columns["step"] += self.first_step
        columns["key"] = (self.keys >> (level - self.level))[columns["key"]]
        return Cells(**columns, sums=self.sums)
