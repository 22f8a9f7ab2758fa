"""A lock between processes, which ends with its process, come what may."""

import sqlite3
from pathlib import Path


def lock(path: Path, seconds: float = 0) -> sqlite3.Connection | None:
    """Take SQLite's lock on an empty file, until `close`. None if it stays taken for so long.

    The file stays, as removing it would let two processes each lock a file of that name.
    """
    database = None
    try:
        database = sqlite3.connect(path, timeout=seconds, check_same_thread=False)
        database.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if database:
            database.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise OSError(f"{path} cannot be locked: {error}") from None
        return None
    return database
