"""StateFile: a daily job's state, which is one SQLite file.

A run is one transaction, so it may write as it goes, and needs no more memory for a long history
than for a short one. While it does, SQLite keeps the old pages in `FILE-journal`, and whoever next
opens the file puts them back if the run did not end.

A first run builds its file under another name, and renames it when it is whole. So does a run that
upgrades the plain file of an earlier release or of `Monitor.save`.
"""

import secrets
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from streameval.errors import InputError, keyword
from streameval.migration import read
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.state import from_state, object_in, remove_leftovers, sync_folder, to_state, write
from streameval.state.sqlite import LONGEST_WAIT, connect, is_database, storage_errors
from streameval.store import schema
from streameval.store.archive import add_periods, read_periods
from streameval.store.database import Database, check_format, has_table, verify
from streameval.store.saved import SavedMonitor
from streameval.store.schema import JobRecord

_MOST_VERIFIED = 2**24  # bytes. Of a larger file, a run checks only the values that it reads
_MOST_RECENT, _MOST_CHANGED = 2**19, 2**13  # rows and chunks on hold that a run keeps in memory


class StateFile:
    """The file at `path`, open for one run, which must hold the job's lock.

    `job` is the job's own record as the last run saved it, or None. Nothing lasts until `commit`.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._target = path, path.resolve()
        self._scratch = self._target.with_name(f".{self._target.name[:200]}.new")
        self._remove_scratch()
        remove_leftovers(self._target)
        self._is_in_place = is_database(path)
        written = self._target if self._is_in_place else self._scratch
        self._database = Database(written, journal="DELETE", timeout=LONGEST_WAIT)
        self.job: JobRecord | None = None
        try:
            self._begin()
        except BaseException:
            self.close()
            raise

    def _begin(self) -> None:
        database, connection = self._database, self._database.connection
        if self._is_in_place:
            _check(connection, self._path, whole=self._target.stat().st_size <= _MOST_VERIFIED)
        database.create(schema.JOB, unless="job")
        database.begin(schema.JOB, secrets.token_hex(8))
        self._saved = SavedMonitor(connection, self._path, in_outline=True)
        for (data,) in connection.execute("SELECT state FROM job").fetchall():
            self.job = from_state(JobRecord, read(data, str(self._path))["job"])

    def read_monitor(self) -> Monitor | None:
        """Return the monitor that the last run saved. Give it, or a new one, to `keep`."""
        if self._is_in_place:
            return self._saved.read()
        if not self._path.exists():
            return None
        contents = read(self._path.read_bytes(), str(self._path))
        if not contents["monitor"] or contents["spark"]:
            raise InputError(f"{self._path} holds no Monitor that a run can carry on from")
        saved = contents["monitor"]
        self.job = contents["job"] and from_state(JobRecord, contents["job"])
        classes = (saved["label_values"][name] for name in ("positive", "negative"))
        if saved["settings"]["as_of"] is not None or any(classes):
            raise InputError(
                f"{self._path} was saved with an as-of time, or with label values of its own, so a "
                "run cannot carry on from it; give a new ", keyword("state"), " file",
            )  # fmt: skip
        return object_in(contents, Monitor, source=str(self._path))

    def keep(self, monitor: Monitor) -> None:
        """From now on, keep this monitor's rows on hold and its retired periods in the file."""
        control = MonitorControl(monitor)
        control.engine.ledger.move_to(*self._saved.tables)
        archive = partial(read_periods, self._database.connection)
        add_periods(self._database, control.engine.use_archive(archive))

    def spill(self) -> None:
        """Write the changes to the rows on hold, if there are enough to weigh on the memory."""
        for table in self._saved.tables:
            if table.recent_rows >= _MOST_RECENT or table.changed_chunks >= _MOST_CHANGED:
                table.freeze()(self._database)
                table.thaw()

    def write_monitor(self, monitor: Monitor) -> None:
        control = MonitorControl(monitor)
        add_periods(self._database, control.engine.retire_periods())
        self._saved.freeze(control)(self._database)
        self._saved.thaw()

    def commit(self, job: JobRecord) -> None:
        """Make all that was written last, together with the job's own record."""
        self._database.execute("REPLACE INTO job VALUES (1, ?)", [write({"job": to_state(job)})])
        self._database.commit()
        if not self._is_in_place:
            self._database.close()
            if self._target.exists():
                self._scratch.chmod(self._target.stat().st_mode)
            _journal_of(self._target).unlink(missing_ok=True)  # of a state that has been deleted
            self._scratch.replace(self._target)
            sync_folder(self._target.parent)

    def close(self) -> None:
        """Drop whatever was not committed."""
        self._database.close()
        self._remove_scratch()
        if _journal_of(self._target).exists():  # after a failed write, the next reader rolls back
            is_database(self._target)

    def _remove_scratch(self) -> None:
        for path in (self._scratch, _journal_of(self._scratch)):
            path.unlink(missing_ok=True)


def load(path: Path) -> Monitor:
    """Check a whole file, and return its Monitor with all its rows and periods in memory."""
    with storage_errors(path), closing(connect(path)) as connection:
        connection.execute("BEGIN")
        _check(connection, path, whole=True)
        monitor = (saved := SavedMonitor(connection, path)).read()
        assert monitor, "a file gets its name only once it has a monitor"
        control = MonitorControl(monitor)
        control.engine.ledger.move_to(*saved.tables)
        control.engine.use_archive(partial(read_periods, connection))
        control.engine.hold_in_memory()
    return monitor


def _check(connection: sqlite3.Connection, path: Path, *, whole: bool) -> None:
    if not has_table(connection, "job"):
        raise InputError(f"{path} is a database, but not the state of a daily job")
    (verify if whole else check_format)(connection, path)


def _journal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")
