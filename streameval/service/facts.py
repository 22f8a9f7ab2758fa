"""Facts: all that a service's journal keeps beside its rows. Each is one row of JSON there."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from streameval.errors import InputError
from streameval.migration.folder import translated_facts
from streameval.monitoring.settings import MonitorSettings
from streameval.notify import Outbox
from streameval.readers.fields import Fields, Spelling
from streameval.service.arrivals import Arrivals, RefusedPosts
from streameval.state import from_state, saved, schema_of, to_state
from streameval.state.schema import UnknownField, conform
from streameval.store.database import Database, format_of


class Origin(NamedTuple):
    """What a Kafka topic's offsets refer to. A broker that is too old gives no ids."""

    cluster_id: str | None
    topic_id: str | None
    epochs: Mapping[str, int]  # by the partition's number, that of the last message stored


class FirstRow(NamedTuple):
    """A very first row, whose time no other has confirmed yet, and the batch that holds it."""

    batch: int
    time: int


@saved(count="last")
class Tally(NamedTuple):
    """A Prometheus counter, and the count that it was last raised by."""

    total: int = 0
    last: int = 0


@saved(layout=dict)
@dataclass(frozen=True)
class Facts:
    """The facts, each with the value that it has in a folder which lacks it."""

    # What the figures were counted with. None of it is known before the first start.
    settings: MonitorSettings | None = None
    fields: Fields = field(default_factory=Fields)
    spelling: Spelling = field(default_factory=Spelling)
    layout: dict[str, Any] = field(default_factory=dict)  # see RecordReader.layout

    # The class, 1 or 0, of each label value that was named or has been met.
    label_words: dict[str, int] = field(default_factory=dict)
    # Whether the newest predictions brought their times, and were not given those of arrival.
    predictions_have_times: bool = False
    unconfirmed_rows: dict[str, FirstRow] = field(default_factory=dict)  # by kind

    logged_alarms: dict[str, bool] = field(default_factory=dict)  # see `log_changes`
    acknowledged_alarms: frozenset[str] = frozenset()
    outbox: Outbox = field(default_factory=Outbox)

    # By the machine's clock. The first start, and each kind's last rows, are in seconds since 1970.
    first_start: int = 0
    last_arrivals: dict[str, int] = field(default_factory=dict)
    arrivals: Arrivals = field(default_factory=Arrivals)
    refused: RefusedPosts | None = None  # until a person dismisses them

    kafka_origins: dict[str, Origin] = field(default_factory=dict)  # by topic
    kafka_delivery: str = ""  # the id of the newest Delivery that had offsets
    counters: dict[str, Tally] = field(default_factory=dict)  # by Prometheus series


def write_facts(journal: Database, facts: Facts, names: Iterable[str]) -> None:
    """Write the facts of these names, after checking that they could be read back."""
    state, schema = to_state(facts), schema_of(Facts)
    rows = ((name, json.dumps(conform(state[name], schema[name], f".{name}"))) for name in names)
    journal.executemany("REPLACE INTO facts VALUES (?, ?)", rows)


def read_facts(journal: sqlite3.Connection, folder: Path) -> Facts:
    """Return a journal's facts. One that is absent has its default, and so has a part of one."""
    rows = journal.execute("SELECT name, value FROM facts")
    stored, state = {name: json.loads(value) for name, value in rows}, to_state(Facts())
    for name, value in translated_facts(stored, format_of(journal), folder.resolve().name).items():
        state[name] = state[name] | value if isinstance(state.get(name), dict) else value
    try:
        return from_state(Facts, conform(state, schema_of(Facts)))
    except UnknownField as error:
        raise InputError(
            f"{folder} has the fact {error}, which is newer than this release; upgrade streameval"
        ) from None
