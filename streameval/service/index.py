"""Finds an id's chunk on disk, in fixed memory and without a write to the disk for each id.

Ids arrive in no order, so a B-tree over them would rewrite a page for every row. Here they are
gathered, and each bucket of the hash range gets them as one fragment. A Bloom filter of fixed
size answers for nearly all ids that are new.
"""

import sqlite3
from itertools import pairwise

import numpy as np

from streameval.monitoring.ids import Hashes, scramble

# An id's key is the top 36 bits of its fingerprint: 12 choose the bucket, and 24 are its tag.
# An entry is one word: the tag, and then the number of a chunk.
_BUCKET_BITS, _TAG_BITS, _CHUNK_BITS = 12, 24, 40
_KEY_BITS = _BUCKET_BITS + _TAG_BITS
_BUCKETS = 2**_BUCKET_BITS
_CHUNK_MASK = 2**_CHUNK_BITS - 1
_FRAGMENTS = 2**32  # a fragment's row is its bucket times this, plus the number of its turn
_AT_ONCE = 16  # buckets in memory
_TURNS = 16  # each bucket is tidied once in so many


class ChunkIndex:
    """It may name chunks that do not hold an id, but it leaves out none that does."""

    def __init__(self, database: sqlite3.Connection, name: str, filter_bits: int) -> None:
        self._database, self._name = database, name
        self._shift = _KEY_BITS - filter_bits
        self._filter = np.zeros(2**filter_bits, np.uint64)
        database.execute(f"CREATE TABLE IF NOT EXISTS {name} (place INTEGER PRIMARY KEY, entries)")
        (last,) = database.execute(f"SELECT max(place % {_FRAGMENTS}) FROM {name}").fetchone()
        self._turn: int = last or 0
        for first in range(0, _BUCKETS if last else 0, _AT_ONCE):
            self._remember(self._read(first)[0])

    def chunks(self, high: Hashes) -> list[int]:
        """The chunks that may hold these fingerprints."""
        keys = high >> np.uint64(64 - _KEY_BITS)
        bits = _bits(keys)
        found: set[int] = set()
        query = f"SELECT entries FROM {self._name} WHERE place >= ? AND place < ?"
        bucket, entries = -1, np.empty(0, np.uint64)
        for key in np.unique(keys[self._filter[keys >> self._shift] & bits == bits]).tolist():
            if key >> _TAG_BITS != bucket:
                bucket = key >> _TAG_BITS
                edges = bucket * _FRAGMENTS, (bucket + 1) * _FRAGMENTS
                blobs = [blob for (blob,) in self._database.execute(query, edges)]
                entries = np.frombuffer(b"".join(blobs), "<u8")
            found.update(entries[entries >> _CHUNK_BITS == key % 2**_TAG_BITS].tolist())
        return sorted({entry & _CHUNK_MASK for entry in found})

    def add(self, high: Hashes, chunks: Hashes, first_chunk: int) -> None:
        """Note where these are, and tidy some buckets: chunks below `first_chunk` are gone."""
        self._turn += 1
        keys = high >> np.uint64(64 - _KEY_BITS)
        order = np.argsort(keys)
        keys, chunks = keys[order], chunks[order]
        self._write(keys, chunks)
        self._remember(keys)
        share = _BUCKETS // _TURNS
        start = self._turn % _TURNS * share
        for first in range(start, start + share, _AT_ONCE):
            self._tidy(first, first_chunk)

    def _tidy(self, first: int, first_chunk: int) -> None:
        keys, chunks = self._read(first)
        if not len(keys):
            return
        edges = first * _FRAGMENTS, (first + _AT_ONCE) * _FRAGMENTS
        self._database.execute(f"DELETE FROM {self._name} WHERE place >= ? AND place < ?", edges)
        kept = chunks >= first_chunk
        self._write(keys[kept], chunks[kept])
        if not kept.all():
            words = len(self._filter) // _BUCKETS
            self._filter[first * words : (first + _AT_ONCE) * words] = 0
            self._remember(keys[kept])

    def _read(self, first: int) -> tuple[Hashes, Hashes]:
        """The keys and chunks of some buckets, in order of bucket."""
        rows = self._database.execute(
            f"SELECT place, entries FROM {self._name} WHERE place >= ? AND place < ? ORDER BY 1",
            (first * _FRAGMENTS, (first + _AT_ONCE) * _FRAGMENTS),
        ).fetchall()
        entries = np.frombuffer(b"".join(blob for _, blob in rows), "<u8")
        buckets = np.array([place // _FRAGMENTS for place, _ in rows], np.uint64)
        buckets = buckets.repeat([len(blob) // 8 for _, blob in rows])
        return buckets << _TAG_BITS | entries >> _CHUNK_BITS, entries & _CHUNK_MASK

    def _write(self, keys: Hashes, chunks: Hashes) -> None:
        entries = (keys << _CHUNK_BITS | chunks).astype("<u8")
        buckets = (keys >> _TAG_BITS).astype(np.int64)
        starts = np.flatnonzero(np.diff(buckets, prepend=-1, append=-1)).tolist()
        self._database.executemany(
            f"INSERT INTO {self._name} VALUES (?, ?)",
            (
                (int(buckets[start]) * _FRAGMENTS + self._turn, entries[start:end].tobytes())
                for start, end in pairwise(starts)
            ),
        )

    def _remember(self, keys: Hashes) -> None:
        np.bitwise_or.at(self._filter, (keys >> self._shift).astype(np.intp), _bits(keys))


def _bits(keys: Hashes) -> Hashes:
    """The four bits that stand for each key in its word of the filter."""
    mixed, bits = scramble(keys.copy()), np.zeros(len(keys), np.uint64)
    for shift in (0, 6, 12, 18):
        bits |= np.uint64(1) << (mixed >> shift & 63)
    return bits
