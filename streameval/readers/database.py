"""Queries of SQLite and PostgreSQL, whose rows come through ADBC as a stream of Arrow batches.

The database itself refuses any write: SQLite is opened read-only, and PostgreSQL is read in a
read-only transaction. A URL may hold a password, so no message and no state has any part of one.
"""

import hashlib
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
from streameval.readers.names import show_names
from streameval.readers.text import Table
from streameval.sketch.packed import FIRST_TIME
from streameval.state.codec import APPLICATION_ID

# Quoted text, comments and casts come first, so that a :since within them is passed over.
_SINCE = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|::|(:since\b)""", re.DOTALL)
_ROUNDED = r"^-?\d\.\d{6}e[+-]\d+$"  # how SQLite's driver writes a number in a column with text
_BAD_URL = "its URL is not valid; percent-encode any sign in the password, such as @ as %40"


@dataclass(frozen=True)
class Query:
    """A database's path or URL, and the SQL that the `option` of this name gave."""

    address: str = field(repr=False)
    is_remote: bool
    sql: str | None = None
    option: str = "query"

    @classmethod
    def at(cls, address: str) -> "Query | None":
        """Return a query of the database at this address, or None if it is another kind of file."""
        if url := re.match(r"(jdbc:)?\w[\w+.-]+://", address):
            if url[0] not in ("postgres://", "postgresql://"):
                raise InputError(f"{url[0]} cannot be read; give a path, or a postgresql:// URL")
            return cls(address, is_remote=True)
        if address == "-" or not Path(address).is_file():
            return None
        with Path(address).open("rb") as file:
            head = file.read(72)
        is_log = head.startswith(b"SQLite format 3\0") and head[68:] != APPLICATION_ID
        return cls(address, is_remote=False) if is_log else None

    @property
    def has_since(self) -> bool:
        return any(_SINCE.findall(self.sql or ""))

    @property
    def fingerprint(self) -> str:
        """A hash of the SQL and of the database's place, without its user and its parameters."""
        place = self.address.rpartition("@")[2].partition("?")[0]
        return hashlib.sha256(repr((place, self.sql)).encode()).hexdigest()[:32]


class Session(ExitStack):
    """One snapshot of a database, in which to run a query. `name` is for messages.

    `:since` is a time in microseconds. The database gets it, and reads its own times, in `zone`.
    """

    def __init__(self, name: str, query: Query, zone: str) -> None:
        super().__init__()
        self._name, self.query, self._zone = name, query, zone
        with self._errors(), ExitStack() as opening:
            self._cursor = opening.enter_context(opening.enter_context(self._connect()).cursor())
            if query.is_remote:
                self._cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                self._cursor.execute("SELECT set_config('TimeZone', $1, true)", [zone])
            # Given a parameter of its own, PostgreSQL's driver would fetch all rows at once.
            since = "current_setting('streameval.since')::timestamptz" if query.is_remote else "?1"
            sql = _SINCE.sub(lambda found: since if found[1] else found[0], self._sql())
            self._from = f"FROM ({sql.strip().removesuffix(';')}\n) AS query"
            self.push(opening.pop_all())

    def rows(self, since: int = FIRST_TIME) -> Iterator[Table]:
        """Yield the query's rows in batches, of which there is at least one."""
        with self._errors():
            done, columns = 0, "*"
            while columns:
                sql = f"SELECT {columns} {self._from}"
                sql += "" if self.query.is_remote else f" LIMIT -1 OFFSET {done}"
                reader, start = self._execute(sql, since).fetch_record_batch(), done
                were_cast, columns = columns, ""
                try:
                    for batch in reader:
                        if not self.query.is_remote and (columns := _with_casts(batch, were_cast)):
                            break
                        done += len(batch)
                        yield batch
                except OSError as error:
                    # SQLite's columns have no types, so its driver goes by the first rows. Where a
                    # later row does not fit those, the query is taken up again from there.
                    if done == start or "Type mismatch" not in str(error):
                        raise
                    columns = were_cast
            yield reader.schema.empty_table()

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


def _with_casts(batch: Table, before: str) -> str:
    """Return the columns to select so that SQLite's driver rounds no number, if it has done so."""
    selected, is_rounded = [], False
    for name, column in zip(map(_quoted, batch.column_names), batch.columns, strict=True):
        cast, is_text = f"CAST({name} AS TEXT) AS {name}", pa.types.is_string(column.type)
        if is_text and cast not in before:
            is_rounded |= pc.match_substring_regex(column, _ROUNDED).true_count > 0
        selected.append(cast if is_text or cast in before else name)
    return ", ".join(selected) if is_rounded else ""


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _cause(error: Exception) -> str:
    """Return the database's own words on one line, without the SQL that it repeats."""
    words = re.split(r"\n(?:LINE \d+|[Qq]uery(?: was)?):", str(error))[0]
    return " ".join(re.sub(r"^(\w+: )?\[\w+\] ", "", words).split())
