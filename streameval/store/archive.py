"""The figures of retired periods, in the table `periods`."""

import json
import sqlite3
import zlib
from collections.abc import Mapping

from streameval.state import State
from streameval.store.database import Database


def add_periods(database: Database, figures: Mapping[int, State]) -> None:
    """Store figures by their period's start. After a crash, a period may retire again alike."""
    rows = [(start, zlib.compress(json.dumps(each).encode())) for start, each in figures.items()]
    database.executemany("REPLACE INTO periods VALUES (?, ?)", rows)


def read_periods(connection: sqlite3.Connection, low: int, high: int) -> dict[int, State]:
    """Return the figures of the periods that start in [low, high), by their start."""
    query = "SELECT start, figures FROM periods WHERE start >= ? AND start < ?"
    rows = connection.execute(query, (low, high))
    return {start: json.loads(zlib.decompress(figures)) for start, figures in rows}
