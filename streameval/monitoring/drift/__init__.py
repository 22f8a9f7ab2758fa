"""Alarms that say what changed: the ranking, the prevalence, the cost or the scores.

Rows are cut into `blocks`. Each block's `marks` go into a `history` once the label `clock` has
passed it. `verdicts` weighs the newest windows against a `baseline` of earlier ones, and
`episodes` turns that into alarms. A `lookout` does all this for one stream: the public `detector`
has one, and a monitor's `watch` has one for each model and segment.
"""

from streameval.monitoring.drift.alarm import Alarm
from streameval.monitoring.drift.detector import DriftDetector
from streameval.monitoring.drift.watch import DriftWatch

__all__ = ["Alarm", "DriftDetector", "DriftWatch"]
