"""The triangle: a stream's rows by step, band of scores and label age. Every judgement reads it.

The name is the actuaries'. Each step has been watched for one step less than the one before:

              age 0    1    2    3
    step 0       12    7    4    1     positives reported at each age
    step 1       10    8    3
    step 2       14    6               A diagonal holds what was reported during one step.
    step 3       11

So the stream can be read as it stood at any earlier moment. The cells are sums, which do not depend
on the order of the rows, and two triangles merge by adding them. No row is needed once it has been
counted, so the triangle outlives the retention.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.rows import Rows
from streameval.evaluation.score_table import Integers
from streameval.evaluation.times import NO_TIME
from streameval.judging.bands import Bands, band_keys
from streameval.judging.cells import Block, Cells
from streameval.judging.label_log import LabelLog
from streameval.judging.scales import KEPT_RUNS, Scale, scales_of
from streameval.state import Field, Piece, State, in_pieces, saved, to_state

ALL_ROWS = -1  # in place of a dimension

_COARSER_IN_SEGMENTS = 2  # levels, so a segment has a quarter as many bands


class Table(NamedTuple):
    """The part of a triangle that has one model on one scale: over all rows, or by one dimension.

    Only the champion, which is model 0, is counted by dimension.
    """

    model: int
    dimension: int
    step: int


class SavedBlock(NamedTuple):
    """A block with its place in a triangle, which is saved as a piece of its own."""

    table: Table
    number: int
    block: Block


def _records(block: SavedBlock) -> list[State]:
    return [to_state(block)]


def _tables_of(blocks: list[SavedBlock]) -> dict[Table, dict[int, Block]]:
    tables: dict[Table, dict[int, Block]] = {}
    for table, number, block in blocks:
        tables.setdefault(table, {})[number] = block
    return tables


@saved(blocks=Field("tables", in_pieces(list[SavedBlock], _tables_of)), without=("maturity",))
@dataclass(frozen=True, eq=False)
class Triangle:
    """The blocks of cells in each table. It is a value: a change gives a new one.

    Times count from `origin`, a local midnight. `is_timed` is None until the first rows settle
    it, and `extent` holds the least and the greatest place of a row.

    A state from an earlier release has no cells for the rows that it had seen, except in the
    `inherited` table. So the other tables take no row from before the place `begins`.
    """

    origin: int
    maturity: int | None
    is_timed: bool | None = None
    extent: tuple[int, ...] = ()
    bands: dict[int, Bands] = field(default_factory=dict)  # by model
    tables: dict[Table, dict[int, Block]] = field(default_factory=dict)
    labels: LabelLog = field(default_factory=LabelLog)
    begins: int = NO_TIME
    inherited: Table | None = None

    @property
    def offset(self) -> int:
        """The place at which step 0 begins."""
        return self.origin if self.is_timed else 0

    def places(self, rows: Rows) -> Integers:
        """Return each row's place: its time or, in a stream without times, its number."""
        return rows.column("time" if self.is_timed else "row")

    def scales(self, dimension: int = ALL_ROWS) -> list[Scale]:
        """Return the scales that a stream of this length has, the finest first."""
        length = self.extent[1] - self.extent[0] if self.extent else 0
        scales = scales_of(
            is_timed=bool(self.is_timed), for_segments=dimension != ALL_ROWS, maturity=self.maturity
        )
        return [
            scale
            for scale in scales
            if scale.most_steps is None or length < scale.most_steps * scale.step
        ]

    def level(self, table: Table) -> int:
        """Return the level of a table's bands."""
        coarser = 0 if table.dimension == ALL_ROWS else _COARSER_IN_SEGMENTS
        return self.bands.get(table.model, Bands()).level + coarser

    def plus(self, rows: Rows, threshold: float) -> Self:
        """Return the triangle with these rows too. A negative weight takes a row back.

        In a stream with times, a row that has none is left out.
        """
        new = self if self.is_timed is not None else replace(self, is_timed=rows.time is not None)
        if new.places(rows).min(initial=0) == NO_TIME:
            rows = rows.take(new.places(rows) != NO_TIME)
        if not len(rows):
            return new
        places = new.places(rows)
        new = new._stretched((int(places.min()), int(places.max())))
        if not new.is_timed:  # a label has no age then
            rows = replace(rows, label_time=None, disputed_time=None)
        for model in range(rows.models):
            own = replace(
                rows.of_model(model), label_time=rows.label_time, disputed_time=rows.disputed_time
            ).take(rows.scored_by(model))
            new._count(model, own, threshold, None if model else rows.segments)
        flagged = rows.flagged(threshold)
        labels = new.labels.plus(
            rows, places, flagged, bool(new.is_timed), new.maturity, new.offset
        )
        return replace(new, labels=labels)._trimmed()

    def merged(self, other: Self, rows: int, codes: Sequence[NDArray[np.int16]]) -> Self:
        """Return the sum of two triangles. Without times, the other's rows follow our `rows`.

        `codes` has, for each dimension, our code at each of the other's. If only one side has
        times, the other side's rows have no place, and are left out.
        """
        if not other.extent or (self.is_timed and not other.is_timed):
            return self
        new = self if self.is_timed == other.is_timed else type(self)(self.origin, self.maturity)
        shift = 0 if other.is_timed else rows
        new = replace(new, is_timed=other.is_timed, labels=new.labels.merged(other.labels, shift))
        new = new._stretched(tuple(place + shift for place in other.extent))
        for model, bands in other.bands.items():
            new.bands[model] = new.bands.get(model, Bands()).plus(bands)
        for table in other.tables:
            for scale in new.scales(table.dimension):
                if scale.step == table.step:
                    cells = other.cells(table, new.level(table))
                    if table.dimension != ALL_ROWS:
                        cells = cells._replace(segment=codes[table.dimension][cells.segment])
                    cells = cells._replace(step=cells.step + shift // scale.step)
                    new._store(table, scale, cells.take(cells.segment >= 0))
        is_later = other.begins + shift > new.begins and other.begins != NO_TIME
        if is_later:
            new = replace(new, begins=other.begins + shift, inherited=other.inherited)
        return new._trimmed()

    def widened(self, places: Sequence[int]) -> Self:
        """Return the triangle with each dimension moved to its new place."""
        moved = dict(enumerate(places)) | {ALL_ROWS: ALL_ROWS}
        tables = {
            table._replace(dimension=moved[table.dimension]): blocks
            for table, blocks in self.tables.items()
        }
        return replace(self, tables=tables)

    def cells(self, table: Table, level: int) -> Cells:
        """Return all the cells of a table, with their keys at a level."""
        blocks = sorted(self.tables.get(table, {}).items())
        return Cells.join([block.cells(level) for _, block in blocks])

    def pieces(self) -> Iterator[Piece]:
        """Yield each block as a piece, which a checkpoint writes only if it has changed."""
        for table, blocks in self.tables.items():
            for number, block in blocks.items():
                records = partial(_records, SavedBlock(table, number, block))
                name = f"block {(*table, number)}"
                yield Piece(name, block, "blocks", records)

    def whole_state(self) -> State:
        """Return the saved state with its pieces in it."""
        blocks = [record for piece in self.pieces() for record in piece.records()]
        return dict(to_state(self), blocks=blocks)

    def _stretched(self, places: tuple[int, ...]) -> Self:
        """Return a copy that reaches over these places, which `_count` and `_store` may change."""
        ends = (*self.extent, *places)
        tables = {table: dict(blocks) for table, blocks in self.tables.items()}
        return replace(self, extent=(min(ends), max(ends)), bands=dict(self.bands), tables=tables)

    def _count(
        self, model: int, rows: Rows, threshold: float, segments: NDArray[np.int16] | None
    ) -> None:
        """Add one model's rows in place: over all rows, and by each dimension of `segments`."""
        if not len(rows):
            return
        bands, keys = self.bands.get(model, Bands()), band_keys(rows.score)
        bands = self.bands[model] = bands.plus(Bands(bands.level, keys >> bands.level))
        places = self.places(rows) - self.offset
        cells, source = Cells.of(rows, places, self.offset, keys, rows.actions(threshold))
        self._count_on_each_scale(model, ALL_ROWS, cells)
        for dimension, column in enumerate(() if segments is None else segments.T):
            by_segment = cells._replace(segment=column[source])
            if by_segment.segment.min() < 0:
                by_segment = by_segment.take(by_segment.segment >= 0)
            self._count_on_each_scale(model, dimension, by_segment)

    def _count_on_each_scale(self, model: int, dimension: int, cells: Cells) -> None:
        """Store cells whose steps are single places. Each scale sums up those of the one before."""
        step, level = 1, self.level(Table(model, dimension, 1))
        cells = cells._replace(key=cells.key >> level)
        for scale in self.scales(dimension):
            cells, step = cells.coarser(scale.step // step).summed(), scale.step
            table, kept = Table(model, dimension, step), cells
            if self.begins != NO_TIME and table != self.inherited:
                kept = cells.take(cells.step * step + self.offset >= self.begins)
            self._store(table, scale, kept.with_round_ages(scale.exact_ages))

    def _store(self, table: Table, scale: Scale, cells: Cells) -> None:
        """Add cells to a table in place. Each block that they touch is replaced by a new one."""
        blocks, level = self.tables.setdefault(table, {}), self.level(table)
        for number, part in cells.by_block(scale.block):
            earlier = [blocks[number].cells(level)] if number in blocks else []
            blocks[number] = Block.of(Cells.join([*earlier, part]), level, number * scale.block)

    def _trimmed(self) -> Self:
        """Return the triangle without the scales that it has outgrown, and the oldest runs."""
        tables = {}
        for table, blocks in self.tables.items():
            for scale in self.scales(table.dimension):
                if scale.step == table.step and blocks:
                    oldest = sorted({number // scale.run for number in blocks})[-KEPT_RUNS:][0]
                    tables[table] = {
                        number: block
                        for number, block in blocks.items()
                        if number // scale.run >= oldest
                    }
        return replace(self, tables=tables)
