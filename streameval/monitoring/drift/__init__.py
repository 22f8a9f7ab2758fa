"""Alarms that say what changed: the ranking, the prevalence, the cost or the scores.

Rows are cut into `blocks`. Each block's `marks` go into a `history`, whose newest windows are
weighed against a `baseline` of earlier ones, and `episodes` turns that evidence into alarms.
"""

from streameval.monitoring.drift.alarm import Alarm
from streameval.monitoring.drift.detector import DriftDetector
from streameval.monitoring.drift.watch import DriftWatch

__all__ = ["Alarm", "DriftDetector", "DriftWatch"]
