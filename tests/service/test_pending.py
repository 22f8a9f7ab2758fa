"""The table on disk does what the one in memory does."""

from contextlib import closing

import numpy as np
import pytest

from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.ledger.table import MemoryTable
from streameval.store.database import Database, read_only, verify
from streameval.store.pending import ChunkIndex, DiskTable
from streameval.store.schema import CHECKPOINT

LAYOUT = np.dtype([("time", "<i8"), ("value", "<f8", (20,))])


@pytest.fixture
def connections(tmp_path):
    """An empty checkpoint, to write and to read."""
    with closing(Database(path := tmp_path / "checkpoint.sqlite")) as database:
        database.create(CHECKPOINT, unless="predictions")
        database.begin(CHECKPOINT, "folder")
        database.commit()
        with closing(read_only(path)) as reader:
            yield database, reader
            assert verify(reader, path)


def ids_of(numbers):
    """Fingerprints that share their first half in pairs, so that the second must be compared."""
    real = Ids.read(np.asarray(numbers) // 2)
    return Ids(real.high, np.asarray(numbers, np.uint64))


def records(rng, times):
    made = np.zeros(len(times), LAYOUT)
    made["time"], made["value"] = times, rng.random((len(times), 1))
    return made


def found(table, ids):
    rows, held = table.find(ids, LAYOUT)
    return sorted(zip(rows.tolist(), map(bytes, held), strict=True))


@pytest.mark.parametrize("unique", [True, False], ids=["predictions", "labels"])
@pytest.mark.slow
def test_any_mix_of_calls(unique, connections):
    """Calls come before, between and after the steps of a checkpoint."""
    rng, (database, reader) = np.random.default_rng(0), connections
    disk, memory = DiskTable(reader, "labels", 12), MemoryTable()
    for step in range(120):
        numbers = np.arange(100) + 100 * step if unique else rng.integers(0, 3_000, 100)
        new = records(rng, 10 * step + rng.integers(0, 200, 100))
        sought = ids_of(rng.choice(100 * step + 300, 200, replace=False))
        disk.insert(ids_of(numbers), new)
        memory.insert(ids_of(numbers), new)
        assert found(disk, sought) == found(memory, sought)
        rows, held = memory.find(sought, LAYOUT)
        if unique and len(rows):
            changed = records(rng, held["time"])
            disk.update(sought.take(rows), changed)
            memory.update(sought.take(rows), changed)
        if step % 3 == 0:
            disk.delete(sought.take(np.arange(20)))
            memory.delete(sought.take(np.arange(20)))
        gone = (
            sorted(bytes(r) for part in table.expire(10 * step - 300, LAYOUT) for r in part)
            for table in (disk, memory)
        )
        assert next(gone) == next(gone)
        if step % 5 == 0:
            write = disk.freeze()
        if step % 5 == 1:
            write(database)
        if step % 5 == 2:
            database.commit()
        if step % 5 == 3:
            disk.thaw()
        if step % 40 == 39:
            disk.freeze()(database)
            database.commit()
            disk = DiskTable(reader, "labels", 12)
        ours, theirs = (
            sorted(bytes(r) for _, part in table.contents(LAYOUT) for r in part)
            for table in (disk, memory)
        )
        assert ours == theirs
    everything = ids_of(np.arange(12_000))
    assert found(disk, everything) == found(memory, everything) != []


def test_the_index_forgets_chunks_that_are_gone(connections):
    rng, (database, reader) = np.random.default_rng(0), connections
    index, sizes = ChunkIndex(reader, "labels_index", 14), []
    index.build_filter()
    for turn in range(1, 61):
        high = rng.integers(0, 2**64, 500, np.uint64)
        index.add(high, np.full(500, turn, np.uint64))(database, turn - 4)
        database.commit()
        index.thaw()
        assert turn in index.chunks(high[:1])
        bits = int(np.bitwise_count(index._filter).sum())
        (size,) = database.execute("SELECT sum(length(entries)) FROM labels_index").fetchone()
        sizes.append((size, bits))
    assert (np.array(sizes[-1]) < 1.1 * np.array(sizes[24])).all()
    assert index.chunks(rng.integers(0, 2**64, 1_000, np.uint64)) == []
