"""Overlaps: refuses the files of one run that would count the same rows twice.

Rows are told apart by id only where ids are read, which costs memory for every row. Where they are
not, two signs are looked for that cost next to nothing:

- a file has the very same scores and times as an earlier one, so it is a copy;
- there is a column with a usual name for ids, and a file has one of the few rows that were noted
  from each earlier one. Their first and last rows are among those, so exports that overlap are
  always seen, and a file that lies wholly inside another is seen unless it is short.
"""

import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, Message, option, show
from streameval.readers.feed import times_in
from streameval.readers.inputs import Input
from streameval.readers.names import usual
from streameval.readers.text import Table, as_text, plain

_NOTED_OF_A_PIECE, _MOST_NOTED = 16, 4_096
_OTHERWISE = Message(". If they are other rows after all, pass ", option("id", ""))


class Overlaps:
    """Call `begin` for each file, `see` for each piece of it, and then `end`."""

    def __init__(self) -> None:
        self._noted: dict[tuple[str, float, int], str] = {}  # a file's name by id, score and time
        self._names: dict[object, str] = {}  # of the files, by what a copy would have too

    def begin(self, given: Input, columns: Sequence[str]) -> list[str]:
        """Return the column of ids that `see` needs, if the file has one."""
        self._given, self._id = given, usual("id", columns)[:1]
        self._rows, self._checksum = 0, 0
        self._new: dict[tuple[str, float, int], str] = {}
        self._noted_ids = pa.array([id for id, _, _ in self._noted], pa.string())
        return self._id

    def see(self, raw: Table, table: Table) -> None:
        """Take some rows, as they were written and as they were converted."""
        scores, times = np.asarray(table.column(0), float), times_in(table, "time")
        self._rows += len(table)
        rows_as_bytes = np.stack([scores.view(np.int64), times], axis=1).tobytes()
        self._checksum = zlib.crc32(rows_as_bytes, self._checksum)
        if not (self._id and len(table)) or pa.types.is_nested(raw[self._id[0]].type):
            return
        ids = as_text(plain(raw[self._id[0]]))

        def key(row: int) -> tuple[str, float, int]:
            return ids[row].as_py(), float(scores[row]), int(times[row])

        for row in np.flatnonzero(pc.is_in(ids, self._noted_ids)).tolist():
            if earlier := self._noted.get(key(row)):
                raise InputError(
                    f"{self._given.name} overlaps {earlier}: both have {show(key(row)[0])}. "
                    "To count such rows once, pass ", option("id", self._id[0]), _OTHERWISE,
                )  # fmt: skip
        rows = np.linspace(0, len(table) - 1, _NOTED_OF_A_PIECE).round().astype(int).tolist()
        self._new |= {key(row): self._given.name for row in rows if key(row)[0]}

    def end(self) -> None:
        given = self._given
        self._noted = dict([*self._noted.items(), *self._new.items()][-_MOST_NOTED:])
        mark = self._rows, self._checksum, *given.partition.items()
        if self._rows > 1 and not self._id and mark in self._names:
            raise InputError(
                f"{given.name} has the same scores and times as {self._names[mark]}, so its rows "
                "would count twice. Leave one out", _OTHERWISE,
            )  # fmt: skip
        self._names[mark] = given.name
