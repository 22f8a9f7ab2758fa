"""The ledger's tables on disk: predictions that wait for labels, and labels that came early.

A DiskTable keeps its records in chunks of neighbouring times, so that they expire a chunk at a
time. A ChunkIndex says which chunks to read for an id:

    id's hash --> Bloom filter --> its bucket's entries --> chunk --> record
                  in memory        in `NAME_index`          in `NAME`

Nearly every new id stops at the filter, and costs no read. A daily job asks for many ids at once,
and only a few times, so it reads the buckets and does without the filter.
"""

import heapq
import json
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.times import NO_TIME
from streameval.metrics.numeric import Index
from streameval.monitoring.ledger.ids import Hashes, Ids, scramble
from streameval.monitoring.ledger.table import Layout, MemoryTable, Records
from streameval.store.database import Database, Write

_CHUNK_BYTES = 4_000  # one page of the database
_CHUNKS_AT_ONCE = 1_000  # read into memory as they expire

# An id's key is the top 36 bits of its fingerprint: 12 choose the bucket, and 24 are its tag.
# An entry is one word: the tag, and then the number of a chunk.
_BUCKET_BITS, _TAG_BITS, _CHUNK_BITS = 12, 24, 40
_KEY_BITS = _BUCKET_BITS + _TAG_BITS
_BUCKETS = 2**_BUCKET_BITS
_CHUNK_MASK = 2**_CHUNK_BITS - 1
_FRAGMENTS = 2**32  # a fragment's row is its bucket times this, plus the number of its turn
_AT_ONCE = 16  # buckets in memory
_TURNS = 16  # each bucket is tidied once in so many
_FILTER_COST = 16 * _BUCKETS  # reading so many buckets takes about as long as building the filter


class _Chunk(NamedTuple):
    """A chunk's least time and its records. One with no records is gone."""

    oldest: int
    records: bytes


class DiskTable:
    """A LedgerTable in the checkpoint's database, which it only reads: changes stay in memory.

    `freeze` hands them to a checkpoint, which writes them on another thread. Until `thaw`, they
    stay in memory too, beneath any newer changes.
    """

    def __init__(self, database: sqlite3.Connection, name: str, filter_bits: int) -> None:
        self._database, self._name = database, name
        self.index = ChunkIndex(database, f"{name}_index", filter_bits)
        self._recent = MemoryTable()  # the records that are in no chunk yet
        self._changed: dict[int, _Chunk] = {}
        self._frozen: dict[int, _Chunk] = {}
        self._by_age: list[tuple[int, int]] = []  # a heap of those two: least time, and number
        self._expired = NO_TIME  # the chunks on disk that are older have been dealt with
        self._layout: Layout | None = None  # a ledger finds records before it changes them
        self._found: _Chunks | None = None
        self._convert: Callable[[bytes], bytes] | None = None  # what the chunks on disk still need

    @property
    def changed_chunks(self) -> int:
        return len(self._changed)

    @property
    def recent_rows(self) -> int:
        return len(self._recent)

    @property
    def is_converted(self) -> bool:
        return self._convert is not None

    def find(self, ids: Ids, layout: Layout) -> tuple[Index, Records]:
        self._layout = layout
        rows, records = self._recent.find(ids, layout)
        chunks = self._found = self._read(self.index.chunks(ids.high), layout)
        stored_rows, places = chunks.locate(ids)
        if not len(places):
            return rows, records
        stored = chunks.entries[places].view(_keyed(layout))["record"]
        return np.concatenate([rows, stored_rows]), np.concatenate([records, stored])

    def insert(self, ids: Ids, records: Records) -> None:
        self._layout = records.dtype
        self._recent.insert(ids, records)

    def update(self, ids: Ids, records: Records) -> None:
        self._recent.update(ids, records)
        chunks, rows, places = self._locate(ids)
        chunks.keyed["record"][places] = records[rows]
        self._write(chunks, places, np.ones(len(chunks.entries), bool))

    def delete(self, ids: Ids) -> None:
        self._recent.delete(ids)
        chunks, _, places = self._locate(ids)
        self._drop(chunks, places)

    def expire(self, before: int, layout: Layout) -> Iterator[Records]:
        self._found = None
        yield from self._recent.expire(before, layout)
        query = f"SELECT chunk FROM {self._name} WHERE oldest >= ? AND oldest < ?"
        due = {number for (number,) in self._database.execute(query, (self._expired, before))}
        while self._by_age and self._by_age[0][0] < before:
            due.add(heapq.heappop(self._by_age)[1])
        self._expired = before
        for chunks in self._in_turn(due, layout):
            places = np.flatnonzero(chunks.keyed["record"]["time"] < before)
            self._drop(chunks, places)
            yield chunks.entries[places].view(_keyed(layout))["record"]

    def contents(self, layout: Layout) -> Iterator[tuple[Ids, Records]]:
        yield from self._recent.contents(layout)
        stored = {number for (number,) in self._database.execute(f"SELECT chunk FROM {self._name}")}
        for chunks in self._in_turn(stored | self._frozen.keys(), layout):
            if len(keyed := chunks.keyed):
                yield Ids(keyed["high"].copy(), keyed["low"].copy()), keyed["record"]

    def convert(self, layout: Layout, change: Callable[[Records], Records]) -> None:
        """Change every record to another layout.

        The next checkpoint rewrites the chunks on disk, and nothing may be read between that and
        `thaw`.
        """
        assert not self._frozen
        self._layout = change(np.empty(0, layout)).dtype
        old_keyed, new_keyed = _keyed(layout), _keyed(self._layout)

        def converted(chunk: bytes) -> bytes:
            old = np.frombuffer(_checked(chunk, old_keyed.itemsize), old_keyed)
            new = np.empty(len(old), new_keyed)
            new["high"], new["low"], new["record"] = old["high"], old["low"], change(old["record"])
            return new.tobytes()

        self._recent.convert(layout, change)
        for number, chunk in self._changed.items():
            self._changed[number] = chunk._replace(records=converted(chunk.records))
        earlier, self._found = self._convert, None
        self._convert = (lambda chunk: converted(earlier(chunk))) if earlier else converted

    def freeze(self) -> Write:
        """Return the work of writing every change so far, which any thread may do."""
        assert not self._frozen
        write_index = self.index.add(*self._chunk_recent()) if len(self._recent) else None
        self._frozen, self._changed = self._changed, {}
        return partial(self._write_frozen, self._frozen, write_index)

    def thaw(self) -> None:
        """Let go of what was frozen, now that it has been committed."""
        self._frozen, self._expired, self._convert = {}, NO_TIME, None
        self._by_age = sorted(
            (chunk.oldest, number) for number, chunk in self._changed.items() if chunk.records
        )
        self.index.thaw()

    def _chunk_recent(self) -> tuple[Hashes, Hashes]:
        """Put the newest records into chunks. Gives each one's fingerprint and its chunk."""
        assert self._layout is not None
        keyed = np.empty(len(self._recent), _keyed(self._layout))
        start = 0
        for ids, records in self._recent.contents(self._layout):
            part = keyed[start : start + len(ids)]
            part["high"], part["low"], part["record"] = ids.high, ids.low, records
            start += len(ids)
        self._recent, self._found = MemoryTable(), None
        times = keyed["record"]["time"].copy()
        order, size = np.argsort(times), max(1, _CHUNK_BYTES // keyed.itemsize)
        entries = keyed.view(f"V{keyed.itemsize}")
        first = _chunk_number(self._database, "max", self._name) + 1
        for number, start in enumerate(range(0, len(order), size), first):
            rows = order[start : start + size]
            self._change(number, _Chunk(int(times[rows[0]]), entries[rows].tobytes()))
        return keyed["high"][order], np.arange(len(order), dtype=np.uint64) // size + first

    def _write_frozen(
        self,
        chunks: dict[int, _Chunk],
        write_index: Callable[[Database, int], None] | None,
        database: Database,
    ) -> None:
        if convert := self._convert:  # a statement for each chunk, or SQLite keeps all in memory
            database.connection.create_function("converted", 1, lambda old: _signed(convert(old)))
            database.executemany(
                f"UPDATE {self._name} SET records = converted(records) WHERE chunk = ?",
                database.execute(f"SELECT chunk FROM {self._name}").fetchall(),
            )
        gone = ([number] for number, chunk in chunks.items() if not chunk.records)
        database.executemany(f"DELETE FROM {self._name} WHERE chunk = ?", gone)
        kept = (
            (number, oldest, _signed(records))
            for number, (oldest, records) in chunks.items()
            if records
        )
        database.executemany(f"REPLACE INTO {self._name} VALUES (?, ?, ?)", kept)
        if write_index:
            write_index(database, _chunk_number(database.connection, "min", self._name))

    def _in_turn(self, numbers: set[int], layout: Layout) -> "Iterator[_Chunks]":
        ordered = sorted(numbers)
        for start in range(0, len(ordered), _CHUNKS_AT_ONCE):
            yield self._read(ordered[start : start + _CHUNKS_AT_ONCE], layout)

    def _locate(self, ids: Ids) -> "tuple[_Chunks, Index, Index]":
        """Return the chunks of these ids. As a rule they are the ones that `find` has just read."""
        assert self._layout is not None
        chunks, self._found = self._found, None
        if chunks is None or not chunks.covers(ids):
            chunks = self._read(self.index.chunks(ids.high), self._layout)
        return chunks, *chunks.locate(ids)

    def _read(self, numbers: list[int], layout: Layout) -> "_Chunks":
        query = (
            f"SELECT chunk, records FROM {self._name} "
            "WHERE chunk IN (SELECT value FROM json_each(?))"
        )
        held = {number: self._changed.get(number) or self._frozen.get(number) for number in numbers}
        rows = [
            (number, chunk.records) for number, chunk in held.items() if chunk and chunk.records
        ]
        if others := [number for number, chunk in held.items() if not chunk]:
            stored, convert = self._database.execute(query, (json.dumps(others),)), self._convert
            rows += [(number, convert(chunk)) for number, chunk in stored] if convert else stored
        return _Chunks(rows, layout)

    def _drop(self, chunks: "_Chunks", places: Index) -> None:
        kept = np.ones(len(chunks.entries), bool)
        kept[places] = False
        self._write(chunks, places, kept)

    def _write(self, chunks: "_Chunks", changed: Index, kept: NDArray[np.bool_]) -> None:
        times = chunks.keyed["record"]["time"]
        for which in np.unique(chunks.edges.searchsorted(changed, "right") - 1).tolist():
            part, number = slice(*chunks.edges[which : which + 2]), chunks.numbers[which]
            left = chunks.entries[part][kept[part]]
            oldest = int(times[part][kept[part]][0]) if len(left) else NO_TIME
            self._change(number, _Chunk(oldest, left.tobytes()))

    def _change(self, number: int, chunk: _Chunk) -> None:
        old, self._changed[number] = self._changed.get(number), chunk
        if chunk.records and not (old and old.oldest == chunk.oldest):
            heapq.heappush(self._by_age, (chunk.oldest, number))


def _signed(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def _checked(blob: bytes, item_bytes: int) -> bytes:
    """Return a blob of items without its CRC-32. One from before format 3 has none."""
    if not len(blob) % item_bytes:
        return blob
    if zlib.crc32(data := blob[:-4]).to_bytes(4) != blob[-4:]:
        raise sqlite3.DatabaseError("some rows on hold do not match their checksum")
    return data


def _chunk_number(database: sqlite3.Connection, end: str, table: str) -> int:
    return int(database.execute(f"SELECT {end}(chunk) FROM {table}").fetchone()[0] or 0)


class _Chunks:
    """Some chunks end to end. `entries` and `keyed` are the same bytes, plain and by field."""

    def __init__(self, rows: list[tuple[int, bytes]], layout: Layout) -> None:
        size = _keyed(layout).itemsize
        rows = [(number, _checked(blob, size)) for number, blob in rows]
        self.numbers = [number for number, _ in rows]
        self.edges = np.cumsum([0, *(len(blob) // size for _, blob in rows)])
        self.entries = np.frombuffer(bytearray().join(blob for _, blob in rows), f"V{size}")
        self.keyed = self.entries.view(_keyed(layout))
        self._sought = np.empty(0, np.uint64)

    def covers(self, ids: Ids) -> bool:
        return bool(np.isin(ids.high, self._sought).all())

    def locate(self, ids: Ids) -> tuple[Index, Index]:
        """Return each match, as its row among the ids and its place here."""
        self._sought = ids.high
        places = np.flatnonzero(np.isin(self.keyed["high"], ids.high))
        if not len(places):
            return places, places
        pairs = zip(ids.high.tolist(), ids.low.tolist(), strict=True)
        row_of = {pair: row for row, pair in enumerate(pairs)}
        held = zip(*(self.keyed[half][places].tolist() for half in ("high", "low")), strict=True)
        rows = np.array([row_of.get(pair, -1) for pair in held], np.intp)
        return rows[rows >= 0], places[rows >= 0]


@cache
def _keyed(layout: Layout) -> Layout:
    return np.dtype([("high", "<u8"), ("low", "<u8"), ("record", layout)])


class ChunkIndex:
    """An index from an id to its chunk, in fixed memory and with no write for each id.

    Ids arrive in no order, so a B-tree over them would rewrite a page for every row. Here the ids
    of one `add`, a *turn*, are gathered, and each bucket of the hash range gets its own as one row,
    a *fragment*. Each turn also tidies some buckets: it joins their fragments, and drops the
    entries of chunks that are gone. A Bloom filter (Bloom 1970) answers for ids that are new.

    It may name chunks that do not hold an id, but it leaves out none that does.
    """

    def __init__(self, database: sqlite3.Connection, name: str, filter_bits: int) -> None:
        self._database, self._name = database, name
        self._shift = _KEY_BITS - filter_bits
        self._filter = np.empty(0, np.uint64)  # until it is built
        self._buckets_read = 0
        (last,) = database.execute(f"SELECT max(place % {_FRAGMENTS}) FROM {name}").fetchone()
        self._turn: int = last or 0
        self.thaw()

    def build_filter(self) -> None:
        """Read the whole index into the filter. No turn may be under way."""
        self._filter = np.zeros(2 ** (_KEY_BITS - self._shift), np.uint64)
        for first in range(0, _BUCKETS if self._turn else 0, _AT_ONCE):
            _remember(self._filter, self._read(self._database, first)[0], self._shift)

    def chunks(self, high: Hashes) -> list[int]:
        """Return the chunks that may hold these fingerprints."""
        if not self._turn:
            return []
        if self._buckets_read > _FILTER_COST and not len(self._filter):
            self.build_filter()
        keys = high >> np.uint64(64 - _KEY_BITS)
        if len(self._filter):
            bits = _bits(keys)
            keys = keys[self._filter[keys >> self._shift] & bits == bits]
        keys = np.sort(keys)
        new_keys, new_chunks = self._frozen
        starts, ends = (new_keys.searchsorted(keys, side) for side in ("left", "right"))
        runs = map(slice, starts[starts < ends], ends[starts < ends])
        found = {int(chunk) for run in runs for chunk in new_chunks[run]}
        query = f"SELECT entries FROM {self._name} WHERE place >= ? AND place < ?"
        for bucket, part in _by_bucket(keys):
            rows = self._database.execute(query, (bucket * _FRAGMENTS, (bucket + 1) * _FRAGMENTS))
            entries = _entries(blob for (blob,) in rows)
            sought = keys[part] % 2**_TAG_BITS
            found.update(entries[_is_among(_tags(entries), sought)].tolist())
            self._buckets_read += 1
        return sorted({entry & _CHUNK_MASK for entry in found})

    def add(self, high: Hashes, chunks: Hashes) -> Callable[[Database, int], None]:
        """Note where these are. Gives the work of writing that, which any thread may do.

        It takes the number of the first chunk that is not gone.
        """
        self._turn += 1
        keys = high >> np.uint64(64 - _KEY_BITS)
        order = np.argsort(keys)
        self._frozen = keys[order], chunks[order]
        if len(self._filter):
            _remember(self._filter, self._frozen[0], self._shift)
        return partial(self._write_turn, *self._frozen)

    def thaw(self) -> None:
        """Let go of the last turn's entries, now that they have been committed."""
        self._frozen = np.empty(0, np.uint64), np.empty(0, np.uint64)

    def _write_turn(
        self, keys: Hashes, chunks: Hashes, database: Database, first_chunk: int
    ) -> None:
        self._write(database, keys, chunks)
        share = _BUCKETS // _TURNS
        start = self._turn % _TURNS * share
        for first in range(start, start + share, _AT_ONCE):
            self._tidy(database, first, first_chunk)

    def _tidy(self, database: Database, first: int, first_chunk: int) -> None:
        keys, chunks = self._read(database.connection, first)
        if not len(keys):
            return
        edges = first * _FRAGMENTS, (first + _AT_ONCE) * _FRAGMENTS
        database.execute(f"DELETE FROM {self._name} WHERE place >= ? AND place < ?", edges)
        kept = chunks >= first_chunk
        self._write(database, keys[kept], chunks[kept])
        if len(self._filter) and not kept.all():
            # Made apart, as the filter is being read: no bit of a key that is kept is ever clear.
            words = np.zeros(len(self._filter) // _BUCKETS * _AT_ONCE, np.uint64)
            start = first // _AT_ONCE * len(words)
            _remember(words, keys[kept], self._shift, start)
            self._filter[start : start + len(words)] = words

    def _read(self, database: sqlite3.Connection, first: int) -> tuple[Hashes, Hashes]:
        """Return the keys and chunks of some buckets, in order of bucket."""
        rows = database.execute(
            f"SELECT place, entries FROM {self._name} WHERE place >= ? AND place < ? ORDER BY 1",
            (first * _FRAGMENTS, (first + _AT_ONCE) * _FRAGMENTS),
        ).fetchall()
        entries = _entries(blob for _, blob in rows)
        buckets = np.array([place // _FRAGMENTS for place, _ in rows], np.uint64)
        buckets = buckets.repeat([len(blob) // 8 for _, blob in rows])
        return buckets << np.uint64(_TAG_BITS) | _tags(entries), entries & _CHUNK_MASK

    def _write(self, database: Database, keys: Hashes, chunks: Hashes) -> None:
        entries = (keys << _CHUNK_BITS | chunks).astype("<u8")
        rows = (
            (bucket * _FRAGMENTS + self._turn, _signed(entries[part].tobytes()))
            for bucket, part in _by_bucket(keys)
        )
        database.executemany(f"INSERT INTO {self._name} VALUES (?, ?)", rows)


def _by_bucket(keys: Hashes) -> Iterator[tuple[int, slice]]:
    """Yield each bucket of keys that are in order of bucket, and where its keys are."""
    buckets = (keys >> _TAG_BITS).astype(np.int64)
    starts = np.flatnonzero(np.diff(buckets, prepend=-1, append=-1)).tolist()
    return ((int(buckets[start]), slice(start, end)) for start, end in pairwise(starts))


def _tags(entries: Hashes) -> Hashes:
    return entries >> np.uint64(_CHUNK_BITS)


def _is_among(tags: Hashes, sought: Hashes) -> Index:
    """Return the places of the tags that are sought, of which there are few, in rising order."""
    may_be = np.zeros(2**16, bool)  # by a tag's last bits, which is quicker than a search
    may_be[sought.astype(np.uint16)] = True
    places = np.flatnonzero(may_be.take(tags.astype(np.uint16)))
    nearest = sought.take(sought.searchsorted(tags[places]), mode="clip")
    return places.compress(nearest == tags[places])


def _entries(blobs: Iterable[bytes]) -> Hashes:
    return np.frombuffer(b"".join(_checked(blob, 8) for blob in blobs), "<u8")


def _remember(words: Hashes, keys: Hashes, shift: int, start: int = 0) -> None:
    """Set these keys' bits in the words of a filter from `start` on."""
    np.bitwise_or.at(words, (keys >> shift).astype(np.intp) - start, _bits(keys))


def _bits(keys: Hashes) -> Hashes:
    """Return the four bits that stand for each key in its word of the filter."""
    mixed, bits = scramble(keys.copy()), np.zeros(len(keys), np.uint64)
    for shift in (0, 6, 12, 18):
        bits |= np.uint64(1) << (mixed >> shift & 63)
    return bits
