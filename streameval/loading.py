"""`load`, which opens whatever the package has saved: a file, a daily job or a service's folder."""

from pathlib import Path
from typing import Any

from streameval.evaluation.evaluator import Evaluator
from streameval.judging import DriftDetector
from streameval.migration import read
from streameval.monitoring.monitor import Monitor
from streameval.state import StrPath, is_database, object_in


def load(path: StrPath) -> Any:
    """Return the Evaluator, Monitor or DriftDetector that was saved at `path`, ready to go on.

    The file is plain data, never code. One that is cut short, corrupt or from a newer release
    raises ValueError. A daily job's state, or a service's folder, gives its Monitor.
    """
    # The stores are imported only for their own files, as they bring in Arrow.
    if Path(path).is_dir():
        from streameval.service import backup

        return backup.load(Path(path))
    if is_database(Path(path)):
        from streameval.store import file

        return file.load(Path(path))
    kinds: tuple[type[Any], ...] = (Evaluator, Monitor, DriftDetector)
    return object_in(read(Path(path).read_bytes(), str(path)), *kinds, source=str(path))
