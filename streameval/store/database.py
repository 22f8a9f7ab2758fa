"""Database: one of the store's SQLite files, with a checksum over all of its rows.

SQLite notices a broken page, but not a flipped bit in a value, nor a row that is gone. So each
commit stores a *seal*: the sum of every row's CRC-32. Triggers keep that sum as rows come and go,
at a cost in proportion to the change, and `verify` adds it up afresh.
"""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streameval.errors import InputError
from streameval.store import schema


class Seal(NamedTuple):
    """What a database says of itself."""

    folder: str  # a random name, which the files of one folder share
    commits: int = 0
    is_open: bool = False  # a service has it, or did not stop in good order


class Database:
    """A connection that writes. Changes last once `commit` returns.

    Call `begin` before the first change. `seal` is None until then in a new file, or one of
    format 1.
    """

    def __init__(self, path: Path, journal: str = "WAL", timeout: float = 5) -> None:
        try:
            self.connection = sqlite3.connect(path, timeout=timeout, check_same_thread=False)
            self.execute(f"PRAGMA journal_mode = {journal}")
        except sqlite3.Error as error:
            raise OSError(f"{path} cannot be opened: {error}") from None
        # With recursive triggers, REPLACE too reports the row that it deletes.
        for name in ("fullfsync", "recursive_triggers"):
            self.execute(f"PRAGMA {name} = ON")
        self.execute("PRAGMA synchronous = FULL")
        self.execute("PRAGMA temp_store = MEMORY")
        self.connection.create_function("count_row", -1, self._count_row)
        self.seal = read_seal(self.connection)
        self._change = 0  # to the sum, since the last commit

    def execute(self, statement: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self.connection.execute(statement, values)

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self.connection.executemany(statement, rows)

    def create(self, tables: str, *, unless: str) -> None:
        """Give a file its tables, `unless` it has this one, so that it reads like any other."""
        if not has_table(self.connection, unless):
            mark = f"PRAGMA application_id = {schema.APPLICATION_ID};"
            self.connection.executescript(f"BEGIN IMMEDIATE; {tables} {mark} COMMIT;")

    def begin(self, tables: str, folder: str) -> None:
        """Start the transaction that adds the missing tables and brings today's format."""
        connection, before = self.connection, _layout_checksum(self.connection)
        connection.executescript(
            f"BEGIN IMMEDIATE; {schema.SEAL} {tables} PRAGMA user_version = {schema.FORMAT};"
        )
        if self.seal is None:
            self.seal = Seal(folder)
            self.execute("INSERT INTO seal VALUES (?, ?, ?, 0)", self.seal)
            self._change = _checksum(connection, self.seal)
        else:
            self._change = _layout_checksum(connection) - before
        for table, columns in _tables(connection):
            old, new = (_counting(sign, table, columns) for sign in (-1, 1))
            for event, body in (("INSERT", new), ("DELETE", old), ("UPDATE", old + new)):
                name = f"{table}_{event}"
                self.execute(
                    f"CREATE TEMP TRIGGER IF NOT EXISTS {name} AFTER {event} ON {table} "
                    f"BEGIN {body} END"
                )

    def commit(self) -> Seal | None:
        """Commit, and return the new seal, or None if there was nothing to commit."""
        if not (self.seal and self.connection.in_transaction):
            return None
        self._reseal(self.seal._replace(commits=self.seal.commits + 1))
        return self.seal

    def mark(self, *, is_open: bool) -> None:
        """Commit, and say whether a service has the file. That goes into the main file at once."""
        assert self.seal
        self._reseal(self.seal._replace(is_open=is_open))
        self.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def rollback(self) -> bool:
        """Drop what has not been committed, and say if there was any."""
        changed, self._change = self.connection.in_transaction, 0
        self.connection.rollback()
        self.seal = read_seal(self.connection)  # a commit that failed may have reached the disk
        return changed

    def close(self) -> None:
        self.connection.close()

    def _reseal(self, seal: Seal) -> None:
        assert self.seal
        change = self._change + _crc(*seal) - _crc(*self.seal)
        query = "UPDATE seal SET commits = ?, is_open = ?, checksum = checksum + ?"
        self.execute(query, (seal.commits, seal.is_open, change))
        self.connection.commit()
        self.seal, self._change = seal, 0

    def _count_row(self, sign: int, *row: Any) -> None:
        self._change += sign * _crc(*row)


Write = Callable[[Database], None]  # some changes, for any thread to make


def read_only(path: Path) -> sqlite3.Connection:
    """Return a connection that changes nothing.

    Closing an ordinary one would rewrite a damaged -wal file.
    """
    address = f"{path.resolve().as_uri()}?mode=ro"
    return sqlite3.connect(address, uri=True, check_same_thread=False)


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    return any(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)))


def format_of(connection: sqlite3.Connection) -> int:
    """0 for a new database."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def read_seal(connection: sqlite3.Connection) -> Seal | None:
    if not has_table(connection, "seal"):
        return None
    row = connection.execute("SELECT folder, commits, is_open FROM seal").fetchone()
    return row and Seal(row[0], row[1], bool(row[2]))


def check_format(connection: sqlite3.Connection, path: Path) -> int:
    """Return a database's format, or refuse one that is not ours or is too new."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    if application != schema.APPLICATION_ID and _tables(connection):
        raise InputError(f"{path} is not streameval's; give --state a folder of its own")
    if (version := format_of(connection)) > schema.FORMAT:
        raise InputError(
            f"{path} has format {version}, newer than the {schema.FORMAT} that this release "
            "reads; upgrade streameval"
        )
    return version


def verify(connection: sqlite3.Connection, path: Path) -> Seal | None:
    """Read a whole database, and refuse it unless it is ours and undamaged.

    Damage raises `sqlite3.DatabaseError`, as it does when SQLite finds it.
    """
    version = check_format(connection, path)
    if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(verdict.splitlines()[-1])
    if (seal := read_seal(connection)) or version >= schema.FIRST_SEALED:
        stored = seal and connection.execute("SELECT checksum FROM seal").fetchone()[0]
        if not seal or stored != _checksum(connection, seal):
            raise sqlite3.DatabaseError("its rows do not match their checksum")
    return seal


def _checksum(connection: sqlite3.Connection, seal: Seal) -> int:
    total = _crc(*seal) + _layout_checksum(connection)
    for table, _ in _tables(connection):
        total += sum(_crc(table, *row) for row in connection.execute(f"SELECT * FROM {table}"))
    return total


def _layout_checksum(connection: sqlite3.Connection) -> int:
    statements = connection.execute("SELECT sql FROM sqlite_master")
    return format_of(connection) + sum(_crc(*row) for row in statements)


def _crc(*values: Any) -> int:
    crc = 0
    for value in values:
        crc = zlib.crc32(value if isinstance(value, bytes) else f"{value!r},".encode(), crc)
    return crc


def _tables(connection: sqlite3.Connection) -> list[tuple[str, list[str]]]:
    """Return the tables that the seal covers, each with its columns. Other names are not ours."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN (?, ?)"
    return [
        (
            name,
            [
                column
                for (column,) in connection.execute("SELECT name FROM pragma_table_info(?)", [name])
            ],
        )
        for (name,) in connection.execute(query, ("seal", "sqlite_sequence")).fetchall()
        if name.isidentifier()
    ]


def _counting(sign: int, table: str, columns: list[str]) -> str:
    """Return a trigger's statement that counts the new row, or takes the old one back.

    A sign of -1 takes it back.
    """
    values = ", ".join(f'{"NEW" if sign > 0 else "OLD"}."{name}"' for name in columns)
    return f"SELECT count_row({sign}, '{table}', {values});"
