"""The detectors of one monitor. Signatures only so far: it raises no alarm yet."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.batch import Batch
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import Times
from streameval.monitoring.drift.alarm import Alarm
from streameval.monitoring.drift.detector import DriftDetector

Codes = NDArray[np.integer[Any]]


class DriftWatch:
    def __init__(
        self,
        like: DriftDetector,
        settings: Settings,
        *,
        silence: str = "unknown",
        maturity: int | None = None,
    ) -> None:
        self._silence = silence

    def add_predictions(
        self,
        batches: Sequence[Batch],
        segment: Codes | None = None,
        entity: Codes | None = None,
        label_time: Times | None = None,
    ) -> None: ...

    def add_labels(
        self,
        batches: Sequence[Batch],
        previous: NDArray[np.int8],
        label_time: Times | None = None,
        segment: Codes | None = None,
        entity: Codes | None = None,
    ) -> None: ...

    def advance(self, label_clock: int) -> None: ...

    def alarms(
        self, models: Sequence[str], segments: Sequence[str], timezone: str = "UTC"
    ) -> tuple[Alarm, ...]:
        return ()

    def status(self) -> Mapping[str, str]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {"silence": self._silence}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._silence = state["silence"]
