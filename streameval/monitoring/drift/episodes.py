"""One alarm for each episode: when it begins, and when it is over."""

import math
from typing import Any

import numpy as np

from streameval.evaluation.times import DAY, NO_TIME
from streameval.metrics.numeric import Floats
from streameval.monitoring.drift import kinds, moments
from streameval.monitoring.drift.baseline import MIN_SUPPORT, Baseline
from streameval.monitoring.drift.history import WINDOWS, Readings, epoch_end
from streameval.monitoring.drift.state import Part

Record = dict[str, Any]  # an alarm as plain data

HOLD_TIME, HOLD_BLOCKS = 30 * DAY, 20  # a new level is the norm once it has held for both
HOLD_BLOCKS_UNTIMED = 500

_RECOVERY_Z = 3.5
_MAX_RECORDS = 250


class Tracker(Part):
    """The alarms of one kind.

    `baseline` is what is usual since the last change, so only a further one raises a new alarm.
    While one is active, `normal` keeps what was usual before it, to tell a recovery by.
    """

    def __init__(self, kind: str, min_change: float, checks_per_false_alarm: float) -> None:
        figures, tests = kinds.FIGURES[kind]
        self.kind, self.min_change = kind, min_change
        self.threshold = math.log(checks_per_false_alarm * max(tests, 2))
        self.baseline = Baseline(figures.stop - figures.start, since=0)
        self.normal: Baseline | None = None
        self.episode: Record = {}
        self.records: list[Record] = []

    def status(self) -> str:
        if self.normal is not None:
            return "alarm"
        return "watching" if self.baseline.usable.any() else "not enough data"

    def restart(self, since: int) -> None:
        self.baseline = Baseline(self.baseline.level.shape[1], since, self.baseline)

    def judge(self, readings: Readings) -> None:
        """Go through readings of this kind's figures, all of one epoch."""
        until = epoch_end(int(readings.end[0]) - 1)
        while len(readings.end):
            strength = self._strength(readings)
            changed = strength.any(axis=(1, 2))
            recovered, held = self._recovered(readings), self._held(readings)
            events = np.flatnonzero(changed | recovered | held)
            if not len(events):
                self.baseline.learn(readings, until)
                return
            at = int(events[0])
            now = readings.take(slice(at, at + 1))
            if at:
                self.baseline.learn(readings.take(slice(at)), until)
            if recovered[at]:
                self._recover(now)
            elif changed[at]:
                self._change(now, strength[at])
            else:
                self.baseline.learn(now, until)
                self._end(now, "new level")
            readings = readings.take(slice(at + 1, None))

    def _strength(self, readings: Readings) -> Floats:
        """The evidence, signed like the change, where both are large enough. Elsewhere 0."""
        baseline, tests = self.baseline, kinds.FIGURES[self.kind][1]
        strength = np.zeros((len(readings.end), len(WINDOWS), tests))
        used = np.flatnonzero(baseline.usable)
        if not len(used):
            return strength
        sums = readings.moments[:, used]
        before = kinds.values(self.kind, baseline.moments[used])
        stretch = _stretch(readings.span[:, used], baseline.span[used])
        change = _sure_change(self.kind, before, kinds.values(self.kind, sums), stretch)
        least = self.min_change * kinds.caution(self.kind, readings.elapsed)
        open_ = baseline.covers(readings)[:, used] & readings.heard[:, None]
        block, window, figure = np.nonzero(
            (np.abs(change) > least[:, None, None]) & open_[..., None]
        )
        if len(block):
            seen, sign = sums[block, window, figure], np.sign(change[block, window, figure])
            at = used[window], figure
            evidence = moments.evidence(seen, baseline.moments[at], baseline.dispersion[at])
            agrees = sign * (moments.mean(seen) - baseline.level[at]) > 0
            strength[block, *at] = sign * evidence * (agrees & (evidence > self.threshold))
        return strength

    def _recovered(self, readings: Readings) -> np.typing.NDArray[np.bool_]:
        """Whether a window since the alarm is near the old level, and surely past half way."""
        if self.normal is None:
            return np.zeros(len(readings.end), bool)
        normal, episode = self.normal, self.episode
        used = np.flatnonzero(WINDOWS >= episode["window"])
        like = np.maximum.accumulate(np.arange(len(WINDOWS)) * normal.usable)[used]
        figure, sign, sums = episode["figure"], episode["sign"], readings.moments[:, used]
        before = kinds.values(self.kind, normal.moments[like])[..., figure]
        after = kinds.values(self.kind, sums)[..., figure]
        stretch = _stretch(readings.span[:, used], normal.span[like])[..., 0]
        before = before * (np.minimum if sign > 0 else np.maximum)(stretch, 1)

        measured = 0 if self.kind == "ranking" else figure
        old, new = normal.moments[like, measured], sums[..., measured, :]
        per_weight = np.maximum(*(_variance_per_weight(m) for m in (old, new)))
        variance = moments.divide(per_weight * normal.dispersion[like, measured], new[..., 0])
        back = episode["gap"] / 2 - sign * (after - before) > _RECOVERY_Z * np.sqrt(variance)
        back &= sign * kinds.change(self.kind, before, after) <= self.min_change
        expected = moments.support(old) * moments.divide(new[..., 0], old[..., 0])
        back &= (readings.end[:, None] - WINDOWS[used] >= episode["end"]) & (
            expected >= MIN_SUPPORT
        )
        recovered: np.typing.NDArray[np.bool_] = back.any(axis=1) & readings.heard
        return recovered

    def _held(self, readings: Readings) -> np.typing.NDArray[np.bool_]:
        if self.normal is None:
            return np.zeros(len(readings.end), bool)
        blocks, time = readings.end - int(self.episode["end"]), int(self.records[-1]["time"])
        if time == NO_TIME:
            return blocks >= HOLD_BLOCKS_UNTIMED
        return (blocks >= HOLD_BLOCKS) & (readings.time - time >= HOLD_TIME)

    def _change(self, now: Readings, strength: Floats) -> None:
        window, figure = map(int, np.unravel_index(np.abs(strength).argmax(), strength.shape))
        sign, end = int(np.sign(strength[window, figure])), int(now.end[0])
        bad = self.episode.get("sign", 1 if self.kind in kinds.ONE_SIDED else sign)
        if sign == bad:
            before = float(kinds.values(self.kind, self.baseline.moments[window])[figure])
            after = float(kinds.values(self.kind, now.moments[0, window])[figure])
            if self.normal is None:
                self.normal = self.baseline
                self.episode = {"sign": sign, "figure": figure, "gap": abs(after - before)}
                self.episode["window"] = int(WINDOWS[window])
            else:
                self._close(now, "further change")
            self.episode["end"] = end
            self._record(now, window, {"figure": figure, "before": before, "after": after})
        self.restart(end)

    def _record(self, now: Readings, window: int, values: Record) -> None:
        record = values | {
            "kind": self.kind,
            "row": int(now.row[0]),
            "time": int(now.time[0]),
            "onset_row": int(now.onset_row[0, window]),
            "onset_time": int(now.onset_time[0, window]),
            "late": bool(now.span[0, window] > 0),
            "end": {},
        }
        self.records = [*self.records[1 - _MAX_RECORDS :], record]

    def _recover(self, now: Readings) -> None:
        assert self.normal is not None
        self.baseline = self.normal
        self.baseline.resume(int(now.end[0]))
        self._end(now, "recovery")

    def _end(self, now: Readings, cause: str) -> None:
        self._close(now, cause)
        self.normal, self.episode = None, {}

    def _close(self, now: Readings, cause: str) -> None:
        self.records[-1]["end"] = {"row": int(now.row[0]), "time": int(now.time[0]), "by": cause}


def _variance_per_weight(sums: Floats) -> Floats:
    return moments.divide(moments.variance(sums, moments.mean(sums)), sums[..., moments.W])


def _stretch(span: Floats, usual: Floats) -> Floats:
    """How many times longer than usual the labels of each window have had to come in."""
    return np.where((span > 0) & (usual > 0), moments.divide(span, usual), 1.0)[..., None]


def _sure_change(kind: str, before: Floats, after: Floats, stretch: Floats) -> Floats:
    """The part of a change that more or less time for labels, as traffic varies, cannot explain."""
    if (stretch != 1).any():
        ends = before, before * stretch
        before = np.clip(after, np.minimum(*ends), np.maximum(*ends))
    return kinds.change(kind, before, after)
