"""Checkpoint: the saved Monitor and its rows on hold, written on a thread of its own."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.service.folder import saved_batch
from streameval.store import schema
from streameval.store.database import Database, Write, read_only
from streameval.store.saved import SavedMonitor


class Checkpoint:
    """The checkpoint's database. `batch` is the newest of the journal's that it covers.

    `begin` takes what has changed, and returns while that is written in one transaction. Rows go
    on meanwhile: the tables answer from memory for what is not on the disk yet. `end` then lets
    that memory go. Call `rewind` first, and again after any failure.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._database = path, Database(path)
        # Format 1 made the tables of the rows on hold only with its first checkpoint.
        self._database.create(schema.CHECKPOINT, unless="predictions")
        self._reader = read_only(path)
        self._thread = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[int] | None = None

    def upgrade(self, folder: str) -> None:
        """Bring the database to today's format, as one of this folder's."""
        self._database.begin(schema.CHECKPOINT, folder)
        self._database.mark(is_open=False)

    def rewind(self) -> Monitor | None:
        """Go back to what is on the disk, and return the Monitor, if one has been saved."""
        wait(filter(None, [self._writing]))
        self._writing = None
        self._database.rollback()
        self.batch = saved_batch(self._reader)
        self.saved = SavedMonitor(self._reader, self._path)
        for table in self.saved.tables:
            table.index.build_filter()  # now, as no thread is writing
        return self.saved.read()

    @property
    def is_written(self) -> bool:
        """Whether a checkpoint has been begun and is on the disk, so that `end` need not wait."""
        return bool(self._writing and self._writing.done() and not self._writing.exception())

    def begin(self, batch: int, control: MonitorControl) -> Future[int]:
        """Start to save a Monitor as it stands after this batch. The last one must have ended."""
        assert not self._writing
        self._writing = self._thread.submit(self._write, batch, self.saved.freeze(control, batch))
        return self._writing

    def end(self) -> bool:
        """Wait until the checkpoint that was begun is on the disk, or raise its error.

        Return whether one had been begun.
        """
        if not self._writing:
            return False
        self.batch, self._writing = self._writing.result(), None
        self.saved.thaw()
        return True

    def close(self) -> None:
        self._thread.shutdown()
        self._reader.close()
        self._database.close()

    def _write(self, batch: int, write: Write) -> int:
        try:
            write(self._database)
            self._database.commit()
        except BaseException:
            self._database.rollback()
            raise
        return batch
