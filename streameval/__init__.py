"""Streaming evaluation of binary classifiers: ROC-AUC, average precision, cost and drift."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Alarm": "monitoring.drift",
    "Confusion": "metrics.confusion",
    "Cost": "metrics.cost",
    "Curve": "metrics.curve",
    "DriftDetector": "monitoring.drift",
    "Evaluator": "evaluation.evaluator",
    "Monitor": "monitoring.monitor",
    "OperatingPoint": "metrics.curve",
    "Report": "monitoring.report",
    "Snapshot": "evaluation.snapshot",
    "compare": "evaluation.compare",
    "expected_costs": "metrics.cost",
    "load": "monitoring.loading",
    "roc_hull": "metrics.hull",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streameval' has no attribute {name!r}")
    return getattr(import_module(f"streameval.{_HOMES[name]}"), name)
