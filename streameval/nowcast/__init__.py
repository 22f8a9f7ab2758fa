"""The nowcast: what recent rows will read once their labels are in.

grid.py          the triangle's newest steps as arrays, in a few bands of scores
delays.py        the share of positives that is known at each age
baseline.py      the positives that each young step would have if nothing changed, and their spread
changes.py       what may have changed lately, and how well each possibility fits the labels so far
projection.py    draws of the labels that are still to be reported or withdrawn
track_record.py  how earlier nowcasts did, and the correction that follows
usual.py         earlier rows at the same label ages
nowcaster.py     the estimates for a span of time, and when to withhold them
results.py       what a report holds
"""

from streameval.nowcast.nowcaster import Measured, Nowcaster
from streameval.nowcast.results import FIGURES, Estimate, Nowcast, TrackRecord

__all__ = [
    "FIGURES",
    "Estimate",
    "Measured",
    "Nowcast",
    "Nowcaster",
    "TrackRecord",
]
