"""The frozen results that a test-then-train run adds to a Report."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from streameval.evaluation.snapshot import QuickFigures, Snapshot, plain
from streameval.report.parts import Model, TracePoint
from streameval.report.report import Report

# The figures that a learner has beyond a snapshot's, each with what it needs to be defined.
_NEEDS = {
    "accuracy": "rows",
    "kappa": "both classes among the labels or the decisions",
    "g_mean": "rows of both classes",
    "kappa_t": "a mistake by the baseline that repeats the last label",
    "kappa_m": "a mistake by the baseline that repeats the commonest label",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LearnerFigures(QuickFigures):
    """A learner's figures on some rows, with how it did against the baselines on the same rows.

    `kappa_t` is the share of the mistakes of "last label" that it avoids, and `kappa_m` that of
    "majority class". So 1 is perfect, and below 0 is worse than the baseline.
    """

    kappa_t: float
    kappa_m: float

    @property
    def undefined(self) -> dict[str, str]:
        lacking = (name for name, value in self._more().items() if math.isnan(value))
        return super().undefined | {name: f"it needs {_NEEDS[name]}" for name in lacking}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {name: plain(value) for name, value in self._more().items()}

    def _more(self) -> dict[str, float]:
        return {
            name: getattr(self if name in vars(self) else self.confusion, name) for name in _NEEDS
        }


@dataclass(frozen=True, kw_only=True)
class LearnerModel(Model):
    """A model that learned as it went.

    `overall`, `window`, `periods` and `trace` match the report's own, which are the champion's, and
    hold LearnerFigures. `metrics` has the values of the river metrics that were asked for.
    `seconds` is the wall time of scoring and learning, and `memory_bytes` the size at the end, as
    river measures it.
    """

    overall: LearnerFigures = field(repr=False)
    window: LearnerFigures | None = field(repr=False)
    periods: tuple[LearnerFigures, ...] = field(repr=False)
    trace: tuple[TracePoint, ...] = field(repr=False)
    metrics: Mapping[str, float] = field(hash=False)
    seconds: float
    memory_bytes: int

    @property
    def kappa_t(self) -> float:
        return self.overall.kappa_t

    @property
    def kappa_m(self) -> float:
        return self.overall.kappa_m

    def to_dict(self) -> dict[str, Any]:
        more = {name: plain(vars(self)[name]) for name in ("metrics", "seconds", "memory_bytes")}
        window = {"window": self.window.to_dict()} if self.window else {}
        return _joined(super().to_dict(), self.overall) | more | window


@dataclass(frozen=True, kw_only=True, repr=False)
class LearningReport(Report):
    """A Report with the `baselines` that a learner must beat, on the same rows.

    They are "majority class" and "last label", each of the labels known when the row came.
    """

    baselines: Mapping[str, Snapshot]

    @property
    def learners(self) -> dict[str, LearnerModel]:
        """The `models`, under their true type."""
        return cast(dict[str, LearnerModel], self.models)

    def to_dict(self) -> dict[str, Any]:
        """Return the report's JSON, with the learners' own figures wherever a model has any."""
        data, champion = super().to_dict(), next(iter(self.learners.values()))
        data["overall"] = _joined(data["overall"], champion.overall)
        data["window"] = champion.window and _joined(data["window"], champion.window)
        data["periods"] = list(map(_joined, data["periods"], champion.periods))
        data["trace"] = plain(champion.trace)
        for name, model in self.learners.items() if len(self.models) > 1 else ():
            for period, figures in zip(data["periods"], model.periods, strict=True):
                period["models"][name] = _joined(period["models"][name], figures)
            for entry, point in zip(data["trace"], model.trace, strict=True):
                entry.setdefault("models", {})[name] = plain(
                    {"overall": point.overall, "window": point.window}
                )
        return data


def _joined(snapshot: dict[str, Any], figures: LearnerFigures) -> dict[str, Any]:
    """Return a snapshot's JSON with a learner's further figures of the same rows."""
    more = figures.to_dict()
    return more | snapshot | {"undefined": snapshot["undefined"] | more["undefined"]}
