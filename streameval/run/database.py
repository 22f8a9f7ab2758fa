"""Queries of SQLite and PostgreSQL, whose rows come through ADBC as a stream of Arrow batches.

The database itself refuses any write: SQLite is opened read-only, and PostgreSQL is read in a
read-only transaction. A URL may hold a password, so no message and no state has any part of one.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, MissingExtra, keyword
from streameval.evaluation.times import DAY, as_datetime, as_zone
from streameval.readers.inputs import Input
from streameval.readers.names import show_names
from streameval.readers.text import Table
from streameval.sketch.packed import FIRST_TIME
from streameval.state.codec import APPLICATION_ID

# Quoted text, comments and casts come first, so that a :since within them is passed over.
_SINCE = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|::|(:since\b)""", re.DOTALL)
_SCHEMES = ("postgres://", "postgresql://")
_WAIT_FOR_WRITER = 60_000  # milliseconds
_ROUNDED = r"^-?\d\.\d{6}e[+-]\d+$"  # how SQLite's driver writes a number in a column with text
_BAD_URL = "its URL is not valid; percent-encode any sign in the password, such as @ as %40"


@dataclass(frozen=True)
class Query:
    """A database's path or URL, its `name` for messages, and the SQL that an `option` gave."""

    address: str = field(repr=False)
    name: str
    sql: str | None
    option: str

    @property
    def is_remote(self) -> bool:
        return self.address.startswith(_SCHEMES)

    @property
    def has_since(self) -> bool:
        return any(_SINCE.findall(self.sql or ""))

    @property
    def fingerprint(self) -> str:
        """A hash of the SQL and of the database's place, without its user and its parameters."""
        place = self.address.rpartition("@")[2].partition("?")[0]
        return hashlib.sha256(repr((place, self.sql)).encode()).hexdigest()[:32]


def with_queries(given: Any, sql: str | None, option: str) -> list[Any]:
    """Return what the user named as a list, with an Input that holds a Query for each database."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    places = [place for place, item in enumerate(items) if is_database(item)]
    if sql is not None and not places:
        raise InputError(keyword(option), " needs a database: a SQLite file or a postgresql:// URL")
    for place in places:
        address = os.fspath(items[place])
        name = f"the {option.replace('_', ' ')}" if address.startswith(_SCHEMES) else address
        items[place] = Input(name, frame=Query(address, name, sql, option))
    return items


def is_database(given: Any) -> bool:
    """Return whether this is a URL of PostgreSQL, or a SQLite file that is not a job's state.

    Any other URL is refused here, as a later error would show all of it.
    """
    if not isinstance(given, str | os.PathLike):
        return False
    if url := re.match(r"(jdbc:)?\w[\w+.-]+://", os.fspath(given)):
        if url[0] not in _SCHEMES:
            raise InputError(f"{url[0]} cannot be read; give a path, or a postgresql:// URL")
        return True
    if given == "-" or not Path(given).is_file():
        return False
    with Path(given).open("rb") as file:
        head = file.read(72)
    return head.startswith(b"SQLite format 3\0") and head[68:] != APPLICATION_ID


def fetched(query: Query, zone: str) -> Iterator[Table]:
    """Yield all of a query's rows, and let go of the database as soon as they have come."""
    with Session(query, zone) as session:
        yield from session.rows()


class Session(ExitStack):
    """One snapshot of a database, in which to run a query.

    `:since` is a time in microseconds. The database gets it, and reads its own times, in `zone`.
    """

    def __init__(self, query: Query, zone: str) -> None:
        super().__init__()
        self._name, self.query, self._zone = query.name, query, zone
        with self._errors(), ExitStack() as opening:
            self._cursor = opening.enter_context(opening.enter_context(self._connect()).cursor())
            if query.is_remote:
                self._cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                self._cursor.execute("SELECT set_config('TimeZone', $1, true)", [zone])
            else:
                self._cursor.execute(f"PRAGMA busy_timeout = {_WAIT_FOR_WRITER}")
            # Given a parameter of its own, PostgreSQL's driver would fetch all rows at once.
            since = "current_setting('streameval.since')::timestamptz" if query.is_remote else "?1"
            sql = _SINCE.sub(lambda found: since if found[1] else found[0], self._sql())
            self._from = f"FROM ({sql.strip().removesuffix(';')}\n) AS query"
            self.push(opening.pop_all())

    def rows(self, since: int = FIRST_TIME) -> Iterator[Table]:
        """Yield the query's rows in batches, of which there is at least one."""
        with self._errors():
            if not self.query.is_remote:
                yield from self._rows_of_sqlite(since)
                return
            reader = self._execute(f"SELECT * {self._from}", since).fetch_record_batch()
            yield from reader
            yield reader.schema.empty_table()

    def _rows_of_sqlite(self, since: int) -> Iterator[Table]:
        """Yield the rows, although a column of SQLite may hold values of any type.

        The driver takes each column's type from the first batch. It stops at a later value that
        does not fit, and it rounds a number among text to seven digits. In both cases the query is
        taken up again at that batch, in the second with SQLite's own cast, which keeps each digit.
        """
        done, as_text, columns = 0, set[str](), "*"
        while True:
            sql, start = f"SELECT {columns} {self._from} LIMIT -1 OFFSET {done}", done
            reader = self._execute(sql, since).fetch_record_batch()
            schema = reader.schema
            try:
                for batch in reader:
                    if rounded := set(_rounded_columns(batch)) - as_text:
                        as_text |= rounded
                        break
                    done += len(batch)
                    yield batch
                else:
                    yield schema.empty_table()
                    return
            except OSError as error:
                if done == start or "Type mismatch" not in str(error):
                    raise
            columns = ", ".join(
                f"CAST({_quoted(name)} AS TEXT) AS {_quoted(name)}"
                if name in as_text
                else _quoted(name)
                for name in schema.names
            )

    def counts(self, since: int, label: str | None) -> dict[str, int]:
        """Return how many rows the query has for each value of the column `label`, if any."""
        value = f"coalesce(CAST({_quoted(label)} AS TEXT), '')" if label else "''"
        with self._errors():
            sql = f"SELECT {value}, count(*) {self._from} GROUP BY 1"
            return dict(self._execute(sql, since).fetchall())

    def _execute(self, sql: str, since: int) -> Any:
        time = as_datetime(max(since, FIRST_TIME + 2 * DAY), as_zone(self._zone))
        if self.query.is_remote:
            setting = "SELECT set_config('streameval.since', $1, true)"
            return self._cursor.execute(setting, [time.isoformat()]).execute(sql)
        text = time.replace(tzinfo=None).isoformat(" ", "seconds")  # as SQLite writes a time
        return self._cursor.execute(sql, [text] if self.query.has_since else None)

    def _connect(self) -> Any:
        try:
            from adbc_driver_manager import Error
            from adbc_driver_postgresql import dbapi as postgresql
            from adbc_driver_sqlite import dbapi as sqlite
        except ImportError:
            raise MissingExtra("reading a database", "database") from None
        address = self.query.address
        if not self.query.is_remote:
            return sqlite.connect(Path(address).resolve().as_uri() + "?mode=ro")
        # libpq would take a part of such a password for the host, look it up and show it.
        if not re.fullmatch(r"\w+://([^@/?]*@)?[^@]*", address):
            raise InputError(f"{self._name}: {_BAD_URL}")
        try:
            return postgresql.connect(address)
        except Error as error:  # its other errors quote the URL
            is_safe = re.search("connection to server|could not translate host", str(error))
            raise InputError(f"{self._name}: {_cause(error) if is_safe else _BAD_URL}") from None

    def _sql(self) -> str:
        """Return the SQL that was given, or else that for the only table of a SQLite file."""
        if self.query.sql:
            return self.query.sql
        advice = f"{self._name}: say what to read with " + keyword(self.query.option)
        if self.query.is_remote:
            raise InputError(advice)
        listing = "SELECT name FROM sqlite_schema WHERE rootpage AND type = 'table'"
        found = self._cursor.execute(f"{listing} AND name NOT GLOB 'sqlite_*'").fetchall()
        if len(tables := [name for (name,) in found]) != 1:
            raise InputError(advice, f". Its tables are: {show_names(tables) or 'none'}")
        return f"SELECT * FROM {_quoted(tables[0])}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """Report what the database or its driver refuses as bad input."""
        try:
            yield
        except Exception as error:
            is_drivers = type(error).__module__.startswith("adbc")
            if not (is_drivers or isinstance(error, OSError | pa.ArrowException)):
                raise
            raise InputError(f"{self._name}: {_cause(error)}") from None


def _rounded_columns(batch: Table) -> Iterator[str]:
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if column.type == pa.string() and pc.match_substring_regex(column, _ROUNDED).true_count:
            yield name


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _cause(error: Exception) -> str:
    """Return the database's own words on one line, without the SQL that it repeats."""
    words = re.split(r"\n(?:LINE \d+|[Qq]uery(?: was)?):", str(error))[0]
    return " ".join(re.sub(r"^(\w+: )?\[\w+\] ", "", words).split())
