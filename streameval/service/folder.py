"""The state folder as a whole: its files, and the check that none is missing, stale or damaged.

    journal.sqlite      what was accepted since the checkpoint, and all that is not the monitor
    checkpoint.sqlite   the monitor as it stood after one of the journal's batches
    acknowledged        how many commits the journal has had
    lock                empty; keeps a second service out

Each database vouches for itself by its seal. But one that has lost its -wal file, or the end of
it, is a sound database of an earlier day. `acknowledged` is there to show that.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from streameval.errors import InputError
from streameval.state import write_atomically
from streameval.store.database import Seal, has_table, read_only, verify

JOURNAL, CHECKPOINT, ACKNOWLEDGED, LOCK = (
    "journal.sqlite", "checkpoint.sqlite", "acknowledged", "lock",
)  # fmt: skip

Databases = dict[str, sqlite3.Connection]  # by the file's name
Batches = dict[str, tuple[int, int]]  # what `_batches` gives for each

_TRIES = 5  # at reading what a running service may be changing
_SALVAGE = ". If there is none, `streameval backup --accept-loss` saves what is left"


class Damage(InputError):
    """A file of a state folder that is missing, stale or damaged."""

    def __init__(self, path: Path, problem: str, other_way: str = "") -> None:
        super().__init__(
            f"{path} {problem}. Restore the whole folder, with any -wal files, from one copy "
            f"into an empty place{other_way}"
        )


class Acknowledged:
    """The file that counts the journal's commits, open for writing.

    It is written after each commit and not synced, so it costs next to nothing. It may lag after a
    power cut, but it never claims more than the journal has had.
    """

    def __init__(self, folder: Path, seal: Seal) -> None:
        write_atomically(folder / ACKNOWLEDGED, _line(seal))
        self._file = (folder / ACKNOWLEDGED).open("r+b", buffering=0)
        self.close = self._file.close

    def write(self, seal: Seal) -> None:
        self._file.seek(0)
        self._file.write(_line(seal))


class FolderSnapshot(NamedTuple):
    """A folder's databases by name, as they stood at one moment, and how many commits they lack."""

    databases: Databases
    lost: int | None  # None: it cannot be told


@contextmanager
def verified(folder: Path, *, accept_loss: bool = False) -> Iterator[FolderSnapshot]:
    """Read a whole folder, which a service may be writing, and refuse it unless it is sound.

    With `accept_loss`, the journal may lack its newest commits.
    """
    with ExitStack() as opened:
        line, databases, batches = _opened_together(folder, opened)
        seal = _journal_seal(folder, databases, batches)
        try:
            lost = _lost(folder, line, seal)
        except Damage:
            if not accept_loss:
                raise
            lost = None
        if lost and not accept_loss:
            problem = f"is missing or stale: it lacks the newest {lost:,} acknowledged writes"
            raise Damage(folder / JOURNAL, f"or its -wal file {problem}", _SALVAGE)
        yield FolderSnapshot(databases, lost)


def _opened_together(folder: Path, opened: ExitStack) -> tuple[bytes | None, Databases, Batches]:
    """Return the line of `acknowledged`, the two databases, and the batches that each has.

    A service may empty the journal just after the checkpoint was opened. Then all is read again.
    """
    for _ in range(_TRIES):
        opened.close()
        line = _read_line(folder / ACKNOWLEDGED)
        databases, batches = {}, {}
        for name in (CHECKPOINT, JOURNAL):  # in this order, so the journal is not behind
            with _reading(folder / name):
                databases[name] = opened.enter_context(closing(_open(folder / name)))
                batches[name] = _batches(databases[name])
        if batches[JOURNAL][0] <= batches[CHECKPOINT][1]:
            break
    return line, databases, batches


def _journal_seal(folder: Path, databases: Databases, batches: Batches) -> Seal | None:
    """Return the journal's seal, once both databases are found sound and to belong together."""
    seals = {}
    for name, database in databases.items():
        with _reading(folder / name):
            seals[name] = verify(database, folder / name)
    ours, theirs = seals[JOURNAL], seals[CHECKPOINT]  # the journal gets its seal first
    (_, done), (first, last) = batches[CHECKPOINT], batches[JOURNAL]
    if (theirs and theirs.folder != (ours and ours.folder)) or not first <= done <= last:
        stale = folder / (JOURNAL if done > last or (theirs and not ours) else CHECKPOINT)
        problem = "is missing or stale: the journal and the checkpoint do not belong together"
        raise Damage(stale, problem)
    return ours


def last_batch(journal: sqlite3.Connection) -> int:
    """Return the number of the newest batch that the journal has ever had."""
    row = journal.execute("SELECT seq FROM sqlite_sequence WHERE name = 'batches'").fetchone()
    return int(row[0]) if row else 0


def saved_batch(checkpoint: sqlite3.Connection) -> int:
    """Return the number of the newest batch that the checkpoint covers."""
    return int(checkpoint.execute("SELECT coalesce(max(batch), 0) FROM monitor").fetchone()[0])


def in_use(folder: Path) -> InputError:
    return InputError(f"{folder} is in use by another process; stop it, or give another --state")


def _open(path: Path) -> sqlite3.Connection:
    """Return a connection in a read transaction.

    A file that holds nothing yet is read as a new database.
    """
    if _size(Path(f"{path}-journal")):  # a kill as it was switched to WAL: only a writer mends that
        with closing(sqlite3.connect(path)) as writer:
            has_table(writer, "seal")
    if _size(path):
        database = read_only(path)
    elif _size(Path(f"{path}-wal")):  # which SQLite would delete
        raise Damage(path, "is missing or empty")
    else:
        database = sqlite3.connect(":memory:")
    database.execute("BEGIN")
    return database


def _batches(database: sqlite3.Connection) -> tuple[int, int]:
    """Return (first, last), where the database has the batches after `first` and up to `last`."""
    if has_table(database, "batches"):
        last = last_batch(database)  # which SQLite counts, outside the seal
        count, newest = database.execute("SELECT count(*), max(number) FROM batches").fetchone()
        if count and newest != last:
            raise sqlite3.DatabaseError("its batches do not match their count")
        return last - count, last
    return 0, saved_batch(database) if has_table(database, "monitor") else 0


def _lost(folder: Path, line: bytes | None, journal: Seal | None) -> int:
    """Return how many acknowledged commits the journal lacks."""
    path = folder / ACKNOWLEDGED
    if line is None:
        if journal and journal.is_open:
            problem = "is missing, and the service was not stopped, so rows may be missing too"
            raise Damage(path, problem, _SALVAGE)
        return 0
    if not (seal := _seal_in(line)):
        raise Damage(path, "is damaged", _SALVAGE)
    if journal and journal.folder != seal.folder:
        raise Damage(path, "is of another folder than the journal", _SALVAGE)
    return max(0, seal.commits - (journal.commits if journal else 0))


def _line(seal: Seal) -> bytes:
    """Return the line of `acknowledged`: the folder's id, its commits and a checksum."""
    text = f"{seal.folder} {seal.commits:020}".encode()
    return text + f" {zlib.crc32(text):08x}\n".encode()


def _seal_in(line: bytes) -> Seal | None:
    """Return the seal that a line of `acknowledged` holds, or None if the line is not whole."""
    match line.decode("ascii", "replace").split():
        case [folder, commits, _] if commits.isdigit():
            return seal if _line(seal := Seal(folder, int(commits[-20:]))) == line else None
    return None


def _read_line(path: Path) -> bytes | None:
    """Return the line of `acknowledged`, or None if there is no such file.

    A line that is not whole is read again, as a service may be half way through writing it.
    """
    for _ in range(_TRIES if path.exists() else 0):
        with path.open("rb") as file:
            if _seal_in(line := file.read(256)):
                return line
    return line if path.exists() else None


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn an error in reading a database into one that says whether it is busy or damaged."""
    try:
        yield
    except (sqlite3.Error, UnicodeError, TypeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) % 256
        if code == sqlite3.SQLITE_BUSY:  # a service of format 1 locks its databases
            raise in_use(path.parent) from None
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR):
            raise OSError(f"{path} cannot be opened: {error}") from None
        raise Damage(path, f"is damaged: {error}") from None
