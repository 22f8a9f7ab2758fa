"""Store: an open state folder, with a journal of what was accepted and the checkpoint before it.

They are two databases, so that they can commit apart. The journal commits with every batch, and
the checkpoint now and then. A crash loses neither: the journal has every batch that the checkpoint
lacks, and drops a batch only once the checkpoint has it.
"""

import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from streameval.monitoring.control import MonitorControl
from streameval.readers.text import Table
from streameval.service.checkpoint import Checkpoint
from streameval.service.facts import Facts, read_facts, write_facts
from streameval.service.folder import (
    CHECKPOINT,
    JOURNAL,
    LOCK,
    Acknowledged,
    in_use,
    last_batch,
    verified,
)
from streameval.state import State, lock
from streameval.store import schema
from streameval.store.archive import add_periods, read_periods
from streameval.store.database import Database, read_only

KEPT_RECEIPTS = 100_000
KEPT_REJECTS = 1_000

Offsets = dict[tuple[str, int], int]


class JournalEntry(NamedTuple):
    """A batch of the journal: its valid rows, converted and dated, and how many others it had."""

    kind: str
    invalid: int
    rows: Table | None


class Reject(NamedTuple):
    """A message that was set aside: where it stood, why, and how it begins."""

    place: str
    reason: str
    record: str


class Store:
    """A state folder that has been found sound, and that no other service can open meanwhile.

    Until `start`, it is only read, and stays as the release that wrote it can read it. From then
    on, changes last once `commit` returns.
    """

    facts: Facts

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as opened:
            if not (held := lock(folder / LOCK)):
                raise in_use(folder)
            opened.callback(held.close)
            with verified(folder):
                pass
            self._journal = opened.enter_context(closing(Database(folder / JOURNAL)))
            self._journal.create(schema.JOURNAL, unless="batches")
            self.checkpoint = opened.enter_context(closing(Checkpoint(folder / CHECKPOINT)))
            self.read_facts()
            self._opened = opened.pop_all()

    def start(self) -> None:
        """Store the facts, and bring both databases to today's format.

        Each takes one transaction and is read by its own format, so a crash between them does no
        harm. A new database takes the same steps.
        """
        journal = self._journal
        journal.begin(schema.JOURNAL, secrets.token_hex(8))
        journal.execute("DELETE FROM facts")
        write_facts(journal, self.facts, vars(self.facts))
        journal.mark(is_open=False)
        assert journal.seal
        self.checkpoint.upgrade(journal.seal.folder)
        self._acknowledged = Acknowledged(self.folder, journal.seal)
        self._opened.callback(self._acknowledged.close)
        journal.mark(is_open=True)

    def stop(self) -> None:
        """Note that the service has stopped in good order: the two databases now hold it all."""
        self._journal.mark(is_open=False)

    def close(self) -> None:
        self._opened.close()

    def entries(self) -> Iterator[JournalEntry]:
        """Yield the batches since the checkpoint."""
        query = "SELECT kind, invalid, rows FROM batches WHERE number > ? ORDER BY number"
        with closing(self._journal.execute(query, (self.checkpoint.batch,))) as rows:
            for kind, invalid, data in rows:
                yield JournalEntry(kind, invalid, data and pa.ipc.open_stream(data).read_all())

    def append(self, entry: JournalEntry) -> int:
        """Add a batch to the journal, and return its number."""
        data = None
        if entry.rows:
            assert all(field.type == schema.ROW_COLUMNS[field.name] for field in entry.rows.schema)
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, entry.rows.schema) as writer:
                writer.write_table(entry.rows)
            data = memoryview(stream.getvalue())
        query = "INSERT INTO batches VALUES (NULL, ?, ?, ?)"
        return self._journal.execute(query, (entry.kind, entry.invalid, data)).lastrowid or 0

    def void(self, number: int) -> None:
        """Count a batch's only row as invalid after all."""
        query = "UPDATE batches SET invalid = invalid + 1, rows = NULL WHERE number = ?"
        self._journal.execute(query, (number,))

    def commit(self) -> None:
        if seal := self._journal.commit():
            self._acknowledged.write(seal)

    def rollback(self) -> bool:
        """Drop what has not been committed to the journal, and say if there was any."""
        return self._journal.rollback()

    def begin_checkpoint(self, control: MonitorControl) -> Future[int]:
        """Start to save the Monitor as it stands after the last batch, which must be committed."""
        return self.checkpoint.begin(last_batch(self._journal.connection), control)

    def end_checkpoint(self) -> None:
        """Wait for the checkpoint that was begun, if any, and drop the batches that it covers."""
        if self.checkpoint.end():
            self._journal.execute("DELETE FROM batches WHERE number <= ?", (self.checkpoint.batch,))
            self.commit()

    def add_retired_periods(self, figures: Mapping[int, State]) -> None:
        add_periods(self._journal, figures)

    def retired_periods(self, low: int, high: int) -> dict[int, State]:
        """Return the figures of the retired periods that start in [low, high).

        Any thread may call this.
        """
        with closing(read_only(self.folder / JOURNAL)) as journal:
            return read_periods(journal, low, high)

    def set_facts(self, **facts: Any) -> None:
        """Give these facts their values, and write those that have changed."""
        if changed := [name for name in facts if facts[name] != getattr(self.facts, name)]:
            new = replace(self.facts, **facts)
            write_facts(self._journal, new, changed)
            self.facts = new

    def read_facts(self) -> None:
        self.facts = read_facts(self._journal.connection, self.folder)

    def offsets(self) -> Offsets:
        rows = self._journal.execute("SELECT topic, partition, next FROM offsets")
        return {(topic, partition): offset for topic, partition, offset in rows}

    def set_offsets(self, offsets: Mapping[tuple[str, int], int]) -> None:
        rows = [(*partition, offset) for partition, offset in offsets.items()]
        self._journal.executemany("REPLACE INTO offsets VALUES (?, ?, ?)", rows)

    def receipt(self, key: bytes) -> tuple[bytes, dict[str, Any]] | None:
        """Return the digest of the request that had this key, and the answer that it got."""
        query = "SELECT digest, answer FROM receipts WHERE key = ?"
        row = self._journal.execute(query, (key,)).fetchone()
        return (row[0], json.loads(row[1])) if row else None

    def add_receipts(self, receipts: Sequence[tuple[bytes, bytes, dict[str, Any]]]) -> None:
        """Keep each request's key, digest and answer."""
        rows = [(key, digest, json.dumps(answer)) for key, digest, answer in receipts]
        self._add("receipts", rows, KEPT_RECEIPTS)

    def rejects(self) -> list[Reject]:
        query = "SELECT place, reason, record FROM rejects ORDER BY number"
        return list(map(Reject._make, self._journal.execute(query)))

    def add_rejects(self, rejects: Sequence[Reject]) -> None:
        self._add("rejects", rejects[-KEPT_REJECTS:], KEPT_REJECTS)

    def _add(self, table: str, rows: Sequence[tuple[Any, Any, Any]], kept: int) -> None:
        """Append rows to a table, and drop all but its newest `kept`."""
        if not rows:
            return
        self._journal.executemany(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?)", rows)
        self._journal.execute(
            f"DELETE FROM {table} WHERE number <= (SELECT max(number) FROM {table}) - {kept}"
        )


def peek_at_facts(folder: Path) -> Facts | None:
    """Return a folder's facts, unchecked. If they cannot be read, opening its Store says why."""
    try:
        with closing(read_only(folder / JOURNAL)) as journal:
            return read_facts(journal, folder)
    except (sqlite3.Error, ValueError, TypeError, LookupError):
        return None
