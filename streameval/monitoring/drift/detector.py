"""The drift detector that users meet."""

from collections.abc import Mapping
from typing import Any

from streameval.monitoring.drift.alarm import Alarm
from streameval.monitoring.drift.sensitivity import FALSE_ALARM_EVERY, Sensitivity


class DriftDetector:
    def __init__(
        self,
        *,
        false_alarm_every: float = FALSE_ALARM_EVERY,
        min_change: Mapping[str, float] | None = None,
    ) -> None:
        self._sensitivity = Sensitivity.parse(false_alarm_every, min_change)

    def update(
        self, y_true: Any, score: float, weight: float = 1.0, *, time: Any = None, cost: Any = None
    ) -> list[Alarm]:
        raise NotImplementedError

    def update_many(
        self, y_true: Any, score: Any, weight: Any = None, *, time: Any = None, cost: Any = None
    ) -> list[Alarm]:
        raise NotImplementedError
