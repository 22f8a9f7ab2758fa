"""The change that a report's story is about, and the level of its periods before and since.

An alarm's own figures are of labels at equal age, and so are higher than any that the timeline
shows. A level is a mean of the timeline's own points, and is drawn among them.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np

from streameval.explain import Explanation
from streameval.judging import KINDS, Alarm
from streameval.monitoring.report import Period, Report
from streameval.render import wording

_FEWEST_POSITIVES = 10  # for a level
_MOSTLY = 0.8  # of a period, for it to count as on one side of a moment
_OUTNUMBERED = 3  # so many periods with a nowcast to each mature one, and those speak for all
_NEWEST = 5  # one in so many periods stand for the present


@dataclass(frozen=True)
class Level:
    """Some periods taken together: as they read or, if `is_estimate`, by their nowcasts."""

    periods: Sequence[Period]
    is_estimate: bool = False

    @classmethod
    def of(cls, periods: Sequence[Period]) -> Self | None:
        """Of those whose labels are in or, if few are, of those with a nowcast. None if too few."""
        ranked = [it for it in periods if not math.isnan(it.snapshot.roc_auc)]
        measured = [it for it in ranked if it.status != "provisional"]
        young = [it for it in ranked if it.nowcast and not math.isnan(it.nowcast.roc_auc.value)]
        is_young = len(young) > _OUTNUMBERED * len(measured)
        for chosen in (young, measured) if is_young else (measured, young):
            if sum(it.snapshot.positives for it in chosen) >= _FEWEST_POSITIVES:
                return cls(chosen, is_estimate=chosen is young)
        return None

    @classmethod
    def newest(cls, periods: Sequence[Period]) -> Self | None:
        """Of the last few that have been scored."""
        scored = [it for it in periods if it.snapshot.n]
        return cls.of(scored[len(scored) - math.ceil(len(scored) / _NEWEST) :])

    def while_below(self, usual: float) -> Self:
        """The first periods, up to the likeliest end of a fall in ROC-AUC from what is `usual`.

        An alarm ends some time after its trouble, and the good periods between would dilute it.
        """
        if self.is_estimate:
            return self
        weights = np.array([it.snapshot.positives for it in self.periods])
        falls = usual - np.array([it.snapshot.roc_auc for it in self.periods])
        evidence = np.cumsum(weights * falls) / np.sqrt(np.cumsum(weights))
        return self.of(self.periods[: int(evidence.argmax()) + 1]) or self

    def mean(self, figure: str) -> float:
        """Of "roc_auc" or "recall", weighted by each period's positives."""
        if self.is_estimate:
            casts = [it.nowcast for it in self.periods if it.nowcast]
            return _mean([(getattr(it, figure).value, it.positives.value) for it in casts])
        snapshots = (it.snapshot for it in self.periods)
        return _mean([(getattr(it, figure), it.confusion.tp + it.confusion.fn) for it in snapshots])

    def roc_aucs(self, challenger: str) -> tuple[float, float]:
        """A challenger's mean ROC-AUC as the periods read, and the champion's on the same rows."""
        owns = ((it.models[challenger], it.snapshot) for it in self.periods)
        pairs = [(own, own.champion_on_same_rows or champion) for own, champion in owns]
        ours, theirs = ([(it[side].roc_auc, it[0].positives) for it in pairs] for side in (0, 1))
        return _mean(ours), _mean(theirs)


def _mean(weighted: Sequence[tuple[float, float]]) -> float:
    known = [(value, weight) for value, weight in weighted if not math.isnan(value)]
    total = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / total if total else math.nan


@dataclass(frozen=True)
class Change:
    """The gravest alarm of the newest trouble, with the other alarms of the same time.

    It `stands` while an alarm is active, or if ROC-AUC settled lower and is not seen to be back.
    `before` and `since` are given only for a fall in the champion's ROC-AUC on the whole stream.
    If it has recovered, `since` is of the periods that were low.
    """

    notice: wording.Notice
    began: str  # the onset of the first alarm, where one has taken over from another
    told: Explanation | None
    stands: bool
    overlapping: int  # how many other alarms there were at the time
    before: Level | None = None
    since: Level | None = None
    has_recovered: bool = False  # by its alarm or, if that ended as the new norm, by the periods

    @classmethod
    def of(cls, report: Report) -> Self | None:
        if not (related := _related(wording.notices(report))):
            return None
        lead, first = related[0].alarm, related[0].alarm
        earlier = [
            it for it in report.alarms if _subject(it) == _subject(lead) and it.row < lead.row
        ]
        while earlier and earlier[-1].ended_by == "further change":
            first = earlier.pop()
        is_active = any(it.alarm.active for it in related)
        has_settled, has_recovered = lead.ended_by == "new level", lead.ended_by == "recovery"
        began = wording.moment(report, *_onset(first))
        change = cls(related[0], began, _fullest(related), is_active, len(related) - 1)
        change = replace(change, has_recovered=has_recovered)
        if related[0].place or lead.kind != "ranking":
            return change
        start = None
        for last in earlier[-1:]:
            start = _onset(last) if last.ended_by == "new level" else _end(last)
        before = Level.of(_between(report, start, _onset(first)))
        since = Level.of(_between(report, _onset(first), None if lead.active else _end(lead)))
        newest = Level.newest(_between(report, _end(lead), None)) if has_settled else None
        if before and since:
            usual, fallen = before.mean("roc_auc"), since.mean("roc_auc")
            if newest:
                has_recovered = 2 * newest.mean("roc_auc") > usual + fallen
            if has_recovered:
                since = since.while_below(usual)
            if since.mean("roc_auc") >= usual:  # the periods do not show the fall
                since = None
        stands = is_active or (has_settled and not has_recovered)
        return replace(
            change, stands=stands, before=before, since=since, has_recovered=has_recovered
        )


_Moment = tuple[int, datetime | None]  # a row, and its time


def _onset(alarm: Alarm) -> _Moment:
    return alarm.onset_row, alarm.onset_time


def _end(alarm: Alarm) -> _Moment:
    return alarm.end_row or alarm.row, alarm.end_time


def _subject(alarm: Alarm) -> tuple[str | None, ...]:
    return alarm.kind, alarm.model, alarm.segment


def _related(notices: list[wording.Notice]) -> list[wording.Notice]:
    """The active alarms and those that settled meanwhile, or else those that ended last.

    The champion's for the whole stream come first, and a worse ranking before the rest.
    """
    if active := [it.alarm for it in notices if it.alarm.active]:
        start = min(it.onset_row for it in active)
        settled = [it for it in notices if it.alarm.ended_by == "new level"]
        found = [it for it in notices if it.alarm.active]
        found += [it for it in settled if _end(it.alarm)[0] >= start]
    elif notices:
        start = max(notices, key=lambda it: _end(it.alarm)[0]).alarm.onset_row
        found = [it for it in notices if _end(it.alarm)[0] >= start]
    else:
        return []
    return sorted(found, key=lambda it: (bool(it.place), KINDS.index(it.alarm.kind), -it.alarm.row))


def _fullest(related: list[wording.Notice]) -> Explanation | None:
    """The explanation of the gravest alarm, an active one first, unless it covers far fewer rows.

    One that has recovered keeps its own, as the others only took longer to see that.
    """
    lead = related[0].alarm
    alarms = [it.alarm for it in related if it.alarm.segment in (None, lead.segment)]
    alarms.sort(key=lambda it: not it.active)
    told = [it.explanation for it in alarms if it.explanation and not it.explanation.withheld]
    if lead.ended_by == "recovery":
        told = told[:1]
    most = max((it.after.rows for it in told), default=0)
    return next((it for it in told if it.after.rows >= _MOSTLY * most), None)


def _between(report: Report, start: _Moment | None, end: _Moment | None) -> Sequence[Period]:
    """The periods that lie mostly between two moments. None is the stream's own start or end."""
    periods = report.periods

    def count(moment: _Moment, share: float) -> int:
        return bisect_left(periods, True, key=lambda it: _share_before(it, *moment) < share)

    return periods[count(start, 1 - _MOSTLY) if start else 0 : count(end, _MOSTLY) if end else None]


def _share_before(period: Period, row: int, time: datetime | None) -> float:
    """How much of a period lies before a moment. One without a time is taken to be the first."""
    if period.start_time and period.end_time:
        return (time - period.start_time) / (period.end_time - period.start_time) if time else 0
    assert period.start_row is not None and period.end_row is not None
    return (row - period.start_row) / (period.end_row - period.start_row)
