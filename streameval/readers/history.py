"""FileHistory: what the earlier files of one feed showed, so that a later run reads on alike.

That is their columns, their label words, how their dates and numbers are written, and which rows
they held. An input is known by a checksum of the values that were read from it. So it is known
under another name, in another format, in a pipe or as a data frame, and also once it has grown.

Two files with the very same values count once. For rows that come in another order, see
`store.repeats`.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, RowError, show
from streameval.evaluation.times import NO_TIME
from streameval.readers.chunks import Chunk
from streameval.readers.convert import Converter, Fault
from streameval.readers.fields import Fields, Spelling
from streameval.readers.inputs import Input
from streameval.readers.labels import LabelWords, canonical
from streameval.readers.text import Table, plain
from streameval.readers.times import TimeRule

# A piece of an input: its rows as they were read, their values, and the faults among those.
Converted = tuple[Chunk, Table, list[Fault]]


class Seen(NamedTuple):
    """An input that has been read: its length, and the checksums of its first row and of all."""

    rows: int
    first: str
    whole: str
    partition: dict[str, str | None]  # as much as the path that was named showed

    def could_be(self, given: Input) -> bool:
        """Return whether this may be the given input: nothing puts it in another partition."""
        return all(
            self.partition.get(key, value) == value for key, value in given.partition.items()
        )


class Stretch(NamedTuple):
    """The rows of one run that had no ids: their times, and what `store.repeats` knows them by."""

    first: int
    last: int
    checksum: int
    last_checksum: int  # of the rows whose time is `last`
    landmark_times: list[int]
    landmarks: list[int]


class Mark(NamedTuple):
    """How many rows a query had with `:since` at this time, by their label."""

    since: int
    rows: dict[str, int]


@dataclass
class FileHistory:
    """The history of the predictions, or of the labels. `fields` is None before the first file."""

    fields: Fields | None = None
    time_is_unasked: bool = False
    label_words: dict[str, int] = field(default_factory=dict)
    decision_words: dict[str, int] = field(default_factory=dict)
    date_orders: dict[str, str] = field(default_factory=dict)  # by column, as is the next
    decimal_marks: dict[str, str] = field(default_factory=dict)
    inputs: list[Seen] = field(default_factory=list)
    added: list[list[str]] = field(default_factory=list)  # [field, column], since the first file
    newest_time: int = NO_TIME  # of the rows, if they have no ids
    stretches: list[Stretch] = field(default_factory=list)  # likewise
    delta_versions: dict[str, int] = field(default_factory=dict)  # as last read, by the table's id
    query_marks: dict[str, list[Mark]] = field(default_factory=dict)  # by a hash of the query

    def extend(self, fields: Fields) -> None:
        """Read these columns from now on, which are those so far and more."""
        assert self.fields
        self.added += [list(pair) for pair in fields.pairs() if pair not in self.fields.pairs()]
        self.fields = fields

    @contextmanager
    def rereading(self, is_wanted: bool) -> Iterator[None]:
        """If `is_wanted`, hide the earlier inputs meanwhile, so that their rows are read again."""
        hidden = self.inputs if is_wanted else []
        self.inputs = self.inputs[len(hidden) :]
        if is_wanted:
            self.delta_versions = {}
        yield
        self.inputs = hidden + [seen for seen in self.inputs if seen not in hidden]

    def teach(self, converter: Converter) -> None:
        """Tell a file's converter what earlier files proved, unless an option says otherwise."""
        converter.decisions = label_words(self.decision_words, converter.spelling)
        for (_, name), rule in converter.rules.items():
            if isinstance(rule, TimeRule):
                rule.order = rule.order or self.date_orders.get(name)
            elif rule.learns:
                rule.decimal = rule.decimal or self.decimal_marks.get(name)

    def learn(self, converter: Converter) -> None:
        """Remember what a file's converter found: its columns, words, dates and decimal marks."""
        self.fields = converter.fields
        self.label_words |= converter.labels.learned
        self.decision_words |= converter.decisions.learned
        for (_, name), rule in converter.rules.items():
            if isinstance(rule, TimeRule):
                self.date_orders |= {name: rule.order} if rule.order else {}
            elif rule.learns and rule.decimal:
                self.decimal_marks[name] = rule.decimal

    def unread(
        self, given: Input, pieces: Iterable[Converted], notify: Callable[[str], None]
    ) -> Iterator[tuple[Converted, int]]:
        """Yield an input's pieces, less the longest earlier input that it begins with.

        Each comes with the number of its first rows that still belong to that earlier input.

        The input is then remembered, and `notify` is told of any rows that were left out. Pieces
        are held back only while they may yet turn out to be an earlier input.
        """
        checksum, held = _Checksum(), list[tuple[Converted, int]]()
        rows = known = 0  # the rows so far, and how many of them were read before
        first, alike = "", dict[int, set[str]]()  # the earlier inputs that begin so, by length
        for piece in pieces:
            if not (size := len(table := self._as_first_read(piece[1]))):
                continue
            if not first:
                first = _Checksum().add(table.slice(0, 1))
                for seen in self.inputs:
                    if seen.first == first and seen.could_be(given):
                        alike.setdefault(seen.rows, set()).add(seen.whole)
            done = 0
            for end in sorted(length - rows for length in alike if 0 < length - rows <= size):
                if checksum.add(table.slice(done, end - done)) in alike[rows + end]:
                    held, known = [], rows + end
                done = end
            whole = checksum.add(table.slice(done))
            held.append((piece, max(known - rows, 0)))
            rows += size
            if rows >= max(alike, default=0):
                yield from held
                held = []
        yield from held
        if rows > known:
            self.inputs.append(Seen(rows, first, whole, dict(given.partition)))
        if known:
            which = "its rows" if known == rows else f"its rows up to number {known:,}"
            notify(f"{given.name}: {which} were read before, and count once")
        if known < min(rows, max(alike, default=0)) and "id" not in table.column_names:
            notify(
                f"{given.name} begins like a file that was read before, but then differs. It has "
                "no ids, so if it is that file edited, some rows now count twice"
            )

    def _as_first_read(self, table: Table) -> Table:
        """Return the table without the columns added since, which the earlier checksums lack."""
        if not (self.added and self.fields):
            return table
        pairs = (list(pair) for pair in self.fields.pairs() if pair[0] != "predicted_class")
        return table.select([at for at, pair in enumerate(pairs) if pair not in self.added])


def known_words(words: LabelWords, spelling: Spelling) -> dict[str, int]:
    """Return the class, 0 or 1, of each label value that was named or has been met."""
    classes = enumerate((spelling.negative, spelling.positive))
    return {canonical(word): label for label, named in classes for word in named} | words.learned


def label_words(known: dict[str, int], spelling: Spelling) -> LabelWords:
    """Return a reader of labels that has met the `known` values.

    The spelling may name further values. It is refused if it would change the class of a known one.
    """
    words = LabelWords(spelling.positive, spelling.negative)
    for word, label in known.items():
        try:
            is_same = words.read(pa.array([word]))[0] == label
        except RowError:
            continue
        if not is_same:
            raise InputError(
                f"the label {show(word)} has been counted as {'positive' if label else 'negative'}"
                "; give the same options as before, or start a new state"
            )
    return words


class _Checksum:
    """SHA-256 of rows, a column at a time, so that it is the same however they are cut."""

    def __init__(self) -> None:
        self._hashes = list[Any]()

    def add(self, table: Table) -> str:
        """Add some rows, and return the checksum of all the rows so far."""
        parts = [part for column in table.columns for part in _bytes_of(plain(column))]
        self._hashes = self._hashes or [hashlib.sha256() for _ in parts]
        for running, part in zip(self._hashes, parts, strict=True):
            running.update(part)
        return hashlib.sha256(b"".join(part.digest() for part in self._hashes)).hexdigest()[:32]


def _bytes_of(column: pa.Array) -> list[bytes]:
    """Return a column as strings of bytes that depend only on its values, not on its layout."""
    if pa.types.is_timestamp(column.type):
        return [np.asarray(column.cast(pa.int64()).fill_null(-1), "<i8").tobytes()]
    if pa.types.is_floating(column.type):
        return [np.nan_to_num(np.asarray(column, "<f8"), nan=np.inf).tobytes()]
    text = column.cast(pa.large_binary() if column.type == pa.binary() else pa.large_string())
    lengths = np.asarray(pc.binary_length(text).fill_null(-1), "<i8")
    _, offsets, data = (text := text.fill_null("")).buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset :] if len(text) else [0]
    return [lengths.tobytes(), data[ends[0] : ends[len(text)]].to_pybytes() if data else b""]
