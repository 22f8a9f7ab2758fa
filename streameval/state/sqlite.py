"""Opening a state that may be an SQLite file, as a daily job's is."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from streameval.errors import InputError

LONGEST_WAIT = 600  # seconds, for another run or a reader


def is_database(path: Path) -> bool:
    """Return whether a file is SQLite's.

    SQLite is asked, as to open and close the file here would drop the locks of other threads.
    """
    if not (path.is_file() and path.stat().st_size):
        return False
    with storage_errors(path), closing(connect(path)) as connection:
        try:
            return bool(connection.execute("PRAGMA schema_version").fetchone()[0])
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                return False
            raise


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into those that tell a user what is wrong with the state."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"{path} cannot be used, and is as it was: {error}") from None
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:  # a fault of ours
            raise
        raise InputError(f"{path} is corrupt: {error}; use another copy") from None


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path.resolve(), timeout=LONGEST_WAIT)
