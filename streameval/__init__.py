"""Streaming evaluation of binary classifiers: ROC-AUC, average precision, cost and drift.

>>> import streameval as se
>>> ev = se.Evaluator(window=1000)
>>> for label, score in [(0, 0.1), (1, 0.4), (0, 0.4), (1, 0.9)]:
...     ev.update(label, score)
>>> ev.roc_auc
0.875
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Alarm",
    "Confusion",
    "Cost",
    "Curve",
    "DriftDetector",
    "Evaluator",
    "Monitor",
    "OperatingPoint",
    "Policy",
    "Report",
    "Snapshot",
    "backtest",
    "compare",
    "evaluate",
    "expected_costs",
    "load",
    "roc_hull",
]

if TYPE_CHECKING:
    from streameval.batch import backtest, evaluate
    from streameval.evaluation.compare import compare
    from streameval.evaluation.evaluator import Evaluator
    from streameval.evaluation.snapshot import Snapshot
    from streameval.judging import Alarm, DriftDetector
    from streameval.metrics.confusion import Confusion
    from streameval.metrics.cost import Cost, expected_costs
    from streameval.metrics.curve import Curve, OperatingPoint, roc_hull
    from streameval.monitoring.monitor import Monitor, load
    from streameval.replay.policy import Policy
    from streameval.report.report import Report
else:
    # Each name is imported on first use, so that a program loads only the parts that it needs.
    _HOMES = {
        "Alarm": "judging",
        "Confusion": "metrics.confusion",
        "Cost": "metrics.cost",
        "Curve": "metrics.curve",
        "DriftDetector": "judging",
        "Evaluator": "evaluation.evaluator",
        "Monitor": "monitoring.monitor",
        "OperatingPoint": "metrics.curve",
        "Policy": "replay.policy",
        "Report": "report.report",
        "Snapshot": "evaluation.snapshot",
        "backtest": "batch",
        "compare": "evaluation.compare",
        "evaluate": "batch",
        "expected_costs": "metrics.cost",
        "load": "monitoring.monitor",
        "roc_hull": "metrics.curve",
    }
    _MODULES = ("online", "render", "simulate", "spark")

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"streameval.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'streameval' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"streameval.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
