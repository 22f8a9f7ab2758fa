"""Judging: what changed in a stream, since when, and what that means. All of it reads one table.

    rows -> triangle -> counts -> kinds -> change test -> watch -> judge -> incidents
                          |                    +-> standing: how the newest rows stand
                          +-> levels and costs, and the nowcast

- scales.py, bands.py, cells.py, label_log.py and triangle.py are the state.
- reading.py and counts.py give that state as it stands at one moment.
- kinds.py says what each kind of alarm measures, and change_test.py whether it has changed.
- watch.py is the life of an alarm, and judge.py runs a watch for each kind, model and segment.
- incidents.py joins alarms with one cause, and levels.py and excess.py measure what happened.
- standing.py says what the newest rows rule out, and feed.py when a silence is a stall.
- detector.py is the public DriftDetector, which has all this for one stream, and lookout.py
  tells it when to judge.

These words have one meaning throughout:

    place       a row's time in microseconds or, in a stream without times, its number
    step        a stretch of places, such as an hour, whose rows are counted together
    scale       all the steps of one length; a stream is counted on several scales at once
    band        a range of scores whose rows are counted together; its number is its key
    age         how many steps after its row's own step a label came
    window      some consecutive steps, whose rows are read together
    check       the end of a step, at which the windows that end there are tested
    scope       the rows that are judged: those of a model, or the champion's in one segment
    reference   the earlier rows that show how the model does when it is as it should be
    usual       what the reference read when its labels were as old as those in question
    onset       the place at which a change is thought to have begun
    harm        a change for the worse in ranking or in cost, as opposed to a mere shift
"""

from streameval.judging.alarm import Alarm
from streameval.judging.detector import DriftDetector, sensitivity_of
from streameval.judging.kinds import KINDS, Kind, kind_named
from streameval.judging.sensitivity import Sensitivity

__all__ = ["KINDS", "Alarm", "DriftDetector", "Kind", "Sensitivity", "kind_named", "sensitivity_of"]
