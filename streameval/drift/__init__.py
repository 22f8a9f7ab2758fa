"""Alarms that say what changed: the ranking, the prevalence, the cost or the scores.

A *block* is 1,000 consecutive rows, kept only as sums. A *window* is the newest 1, 2, 3, 4, 6, ...
blocks, and a *reading* is what a window shows as a block closes. The *baseline* is what windows of
that length usually showed. *Evidence* says how unlikely the gap between the two would be by chance.
A *burst* is a run of positives that come together, such as the frauds on one stolen card.

    rows -> blocks.py -> windows.py -> change_test.py -> episodes.py -> alarm.py
                            ^               ^               ^
                      late_labels.py    baseline.py     rhythm.py, early_change.py

stream.py takes one stream of rows along that way. detector.py, the public DriftDetector, has one
stream, and monitor_detectors.py has one for each model and segment. All that sets one kind of alarm
apart from another is in kinds.py, and moments.py has the arithmetic of the sums.
deployments.py tells a new version of the model from a drift of its scores.

A stream and all its parts are values: a method gives a new one, which shares the arrays that did
not change. So an interrupt loses nothing, and labels can be tried out without a deep copy.
"""

from streameval.drift.alarm import Alarm
from streameval.drift.blocks import BLOCK
from streameval.drift.change_test import Sensitivity
from streameval.drift.detector import (
    DriftDetector,
    alarms_of,
    deploy,
    fill_every_block,
    sensitivity_of,
)
from streameval.drift.kinds import KINDS, Kind, kind_named
from streameval.drift.monitor_detectors import Detectors, Earlier

__all__ = [
    "BLOCK",
    "KINDS",
    "Alarm",
    "Detectors",
    "DriftDetector",
    "Earlier",
    "Kind",
    "Sensitivity",
    "alarms_of",
    "deploy",
    "fill_every_block",
    "kind_named",
    "sensitivity_of",
]
