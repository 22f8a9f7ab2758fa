"""A copy of a state folder, and the Monitor in one. Both can be had while the service runs."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from streameval.errors import InputError
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.service.folder import JOURNAL, verified
from streameval.service.restore import restore
from streameval.service.store import Store
from streameval.state import sync_folder
from streameval.store.database import Database


def back_up(folder: Path, destination: Path, *, accept_loss: bool = False) -> int | None:
    """Check a folder and copy it, as it would be had its service stopped just now.

    The copy gets its name once it is whole. Return how many acknowledged writes it lacks, which
    is 0 without `accept_loss`, or None if that cannot be told.
    """
    if not (folder / JOURNAL).exists():
        raise InputError(f"{folder} is not the state folder of a service: it has no {JOURNAL}")
    destination = destination.resolve()
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        raise InputError(f"{destination} exists already; give the name of a new or empty folder")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-backup-", dir=destination.parent) as scratch:
        (copy := Path(scratch, "copy")).mkdir(mode=0o700)
        with verified(folder, accept_loss=accept_loss) as view:
            for name, source in view.databases.items():
                _copy(source, copy / name, destination)
        sync_folder(copy)
        copy.replace(destination)
    sync_folder(destination.parent)
    return view.lost


def load(folder: Path) -> Monitor:
    """Return a folder's Monitor, with all its rows on hold and all its periods in memory."""
    with TemporaryDirectory(prefix="streameval-") as scratch:
        back_up(folder, Path(scratch, "copy"))
        with closing(Store(Path(scratch, "copy"))) as store:
            if not store.facts.settings:
                raise InputError(f"no service has got as far as starting in {folder}")
            monitor = restore(store).monitor
            MonitorControl(monitor).engine.hold_in_memory()
    return monitor


def _copy(source: sqlite3.Connection, path: Path, destination: Path) -> None:
    """Copy a database to `path`, and mark the copy as closed. Errors name the `destination`."""
    try:
        with closing(sqlite3.connect(path)) as target:
            source.backup(target)
        with closing(Database(path)) as copy:
            if copy.seal:
                copy.mark(is_open=False)
            copy.execute("PRAGMA journal_mode = DELETE")  # so that it can be read with no -shm file
    except sqlite3.Error as error:
        raise OSError(f"{destination} cannot be written: {error}") from None
