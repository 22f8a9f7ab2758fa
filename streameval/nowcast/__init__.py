"""The nowcast: what recent rows will read once their labels are in.

Older rows show how long positives take to be reported. So for each young step, the positives that
are known are added to draws of those that are still to come, and the figures of those draws give an
estimate and its interval.

    grid.py          the triangle's newest steps as arrays, in a few bands of scores
    delays.py        the share of positives that is known at each age
    baseline.py      the positives to expect in each young step if nothing changed, and their spread
    changes.py       what may have changed lately, and how well each possibility fits the labels
    projection.py    draws of the labels that are still to be reported or withdrawn
    track_record.py  how earlier nowcasts did, and the correction that follows
    usual.py         earlier rows at the same label ages
    nowcaster.py     the estimates for a span of time, and when to withhold them
    results.py       what a report holds

Steps, bands and ages are those of `judging`, though coarser. Besides:

    clock        the time until which labels are complete, most often counted in steps
    mature       a step that ended at least the maturity before the clock; a later one is young
    decision     whether a row was passed (0) or flagged (1); `side` is one of the two
    edge         the score between two bands
    parts        a span of time, as the share of each step that lies in it
    draw         one random outcome of the labels that are still to come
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
