"""Reading back whatever was saved."""

from pathlib import Path
from typing import Any

from streameval.evaluation.evaluator import Evaluator
from streameval.evaluation.saved import StrPath, loads
from streameval.monitoring.drift import DriftDetector
from streameval.monitoring.monitor import Monitor


def load(path: StrPath) -> Any:
    """The Evaluator, Monitor or DriftDetector that was saved at `path`, ready to go on.

    The file is plain data, never code. One that is cut short, corrupt or from a newer release
    raises ValueError.
    """
    kinds: tuple[type[Any], ...] = (Evaluator, Monitor, DriftDetector)
    return loads(Path(path).read_bytes(), *kinds, source=str(path))
