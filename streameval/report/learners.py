"""The frozen results that a test-then-train run adds to a Report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streameval.evaluation.snapshot import Snapshot
from streameval.report.parts import Model
from streameval.report.report import Report


@dataclass(frozen=True, kw_only=True)
class LearnerModel(Model):
    """A model with the wall time that it took to score and learn, and its size at the end."""

    seconds: float
    memory_bytes: int

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"seconds": self.seconds, "memory_bytes": self.memory_bytes}


@dataclass(frozen=True, kw_only=True, repr=False)
class LearningReport(Report):
    """A Report with the `baselines` that a learner must beat, on the same rows.

    They are "majority class" and "last label", each of the labels known when the row came.
    """

    baselines: Mapping[str, Snapshot]
