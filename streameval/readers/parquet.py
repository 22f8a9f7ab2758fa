"""Parquet files."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow.parquet

from streameval.readers import limits
from streameval.readers.chunks import Chunk, Format
from streameval.readers.fields import Fields
from streameval.readers.source import Source
from streameval.readers.text import flatten


class Parquet(Format):
    unit = "row"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        with source.reading():
            file = source.seekable()
            self._size, self._rows = file.seek(0, os.SEEK_END), 0
            self._file = pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
            self.names = flatten(self._file.schema_arrow.empty_table()).column_names

    @property
    def bytes_read(self) -> int:
        return int(self._size * self._rows / max(self._file.metadata.num_rows, 1))

    def chunks(self, fields: Fields) -> Iterator[Chunk]:
        names = fields.columns()
        with self._source.reading():
            for batch in self._file.iter_batches(limits.BLOCK // 32 + 1, columns=names):
                places = np.arange(len(batch)) + self._rows + 1
                self._rows += len(batch)
                yield Chunk(flatten(pyarrow.table(batch)).select(names), places)
