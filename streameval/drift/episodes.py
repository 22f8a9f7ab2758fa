"""Episodes: when an alarm is raised, and when it ends.

An *episode* lasts from a change for the worse until the figure recovers or its new level has held.
It has one active alarm at a time:

    watching --change--> alarm --recovery, or new level--> watching
                          |  ^
                          +--+ further change: a new alarm takes over

A change for the better, such as a higher ROC-AUC, raises nothing, but becomes the level to keep.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streameval.drift import rhythm
from streameval.drift.alarm import DIGITS, SAVED_ALARM, AlarmRecord
from streameval.drift.baseline import Baseline
from streameval.drift.change_test import Change, ChangeTest
from streameval.drift.early_change import EARLY, early_evidence, usual_before
from streameval.drift.windows import WINDOWS, Readings, epoch_end
from streameval.evaluation.times import DAY, NO_TIME
from streameval.metrics.numeric import Floats, Mask
from streameval.state import SavedNames, State

# A new level is the norm once it has held for both of these or, without times, for the third.
# They are a policy, not tuned: long enough for a person to have acted on the alarm.
_HOLD_TIME, _HOLD_BLOCKS, _HOLD_BLOCKS_UNTIMED = 30 * DAY, 20, 500

_MAX_ALARMS, _MAX_RHYTHM = 250, 1_000  # records; these bound the memory of a restless stream

_SAVED_CHANGE = SavedNames("figure", "window", "before", "after", "blocks_to_show", "variance")


class Episode(NamedTuple):
    """An episode that has not ended."""

    baseline: Baseline  # from before it, to tell a recovery by
    first_change: Change
    raised_at: int  # the block of its newest alarm


@dataclass
class KindDetector:
    """The detector of one kind on one stream, with the alarms that it has raised.

    Its `baseline` is what is usual since the last change, so only a further one raises an alarm.
    Only the private methods change it, and they are called on a copy.
    """

    test: ChangeTest
    baseline: Baseline
    episode: Episode | None = None
    records: tuple[AlarmRecord, ...] = ()
    restart: int = -1  # the newest of its test's `restarts` that it has passed

    @property
    def status(self) -> str:
        if self.episode and not self._is_in_rhythm:
            return "alarm"
        return "watching" if self.baseline.usual.usable.any() else "not enough data"

    @property
    def remembered_from(self) -> int:
        """The row from which none of its records has been dropped."""
        kept = zip(_apart(self.records), (_MAX_ALARMS, _MAX_RHYTHM), strict=True)
        return max((records[0].row for records, most in kept if len(records) >= most), default=0)

    @property
    def _is_in_rhythm(self) -> bool:
        """Then the baseline stays as it was, and only a change past the usual size counts."""
        return self.episode is not None and self.records[-1].is_rhythm

    def restarted(self, since: int) -> "KindDetector":
        """With a level that is learned afresh from this block on."""
        figures = self.test.kind.figure_count
        return replace(self, baseline=Baseline.start(figures, since, self.baseline))

    def redeployed(self, now: Readings, cause: str = "new version") -> "KindDetector":
        """After a block that brought another version or setting, which ends any alarm."""
        detector = self.restarted(int(now.end[0]))
        if detector.episode:
            detector.episode = None
            detector._end_alarm(now, cause)
        return detector

    def judged(self, readings: Readings, cuts: Floats | None = None) -> "KindDetector":
        """After readings of its kind's figures, all of one epoch. A ScoreKind gives its cuts."""
        detector, until = copy(self), epoch_end(int(readings.end[0]) - 1)
        while len(readings):
            row = next((it.row for it in self.test.restarts if it.row > detector.restart), None)
            at = len(readings) if row is None else int(readings.row.searchsorted(row))
            before, now = readings.take(slice(at)), readings.take(slice(at, at + 1))
            while len(before):
                before = detector._judge_to_next_event(before, until, cuts)
            if len(now):
                due = [it for it in self.test.restarts if detector.restart < it.row <= now.row[0]]
                if detector.status == "alarm" and not any(it.ends_alarm for it in due):
                    detector = detector.restarted(int(now.end[0]))
                else:
                    detector = detector.redeployed(now, "new settings")
                detector.restart = due[-1].row
            readings = readings.take(slice(at + 1, None))
        return detector

    def _judge_to_next_event(self, readings: Readings, until: int, cuts: Floats | None) -> Readings:
        """Judge up to the first block at which something begins or ends, and return the rest."""
        test, is_in_rhythm = self.test, self._is_in_rhythm
        if is_in_rhythm:
            test = replace(test, min_change=self.records[-1].usual_size or 0.0)
        changed, evidence = test.weigh(self.baseline, readings)
        early = self._early_evidence(readings)
        recovered, held = self._endings(readings)
        is_event = changed | recovered | held | early.any(axis=(1, 2))
        at = int(np.append(is_event, True).argmax())
        if at and self.episode and test.kind.has_rhythm:
            self._note_size(self.episode, readings.take(slice(at)))
        if at and not is_in_rhythm:
            self.baseline = self.baseline.learned(readings.take(slice(at)), until)
        if at < len(readings):
            now = readings.take(slice(at, at + 1))
            if self.episode and recovered[at]:
                self.baseline, self.episode = self.episode.baseline.resumed(int(now.end[0])), None
                self._end_alarm(now, "recovery")
            elif changed[at]:
                change = test.describe(self.baseline.usual, now.moments[0], evidence[at])
                self._follow(now, change, cuts)
            elif held[at]:
                self.baseline, self.episode = self.baseline.learned(now, until), None
                self._end_alarm(now, "new level")
            else:
                window = int(early[at].max(axis=1).argmax())
                usual = usual_before(now.moments[0], window)
                self.baseline = replace(self.restarted(0).baseline, usual=usual)
                only = early[at] * (np.arange(len(WINDOWS)) == window)[:, None]
                self._follow(now, test.describe(usual, now.moments[0], only), cuts)
        return readings.take(slice(at + 1, None))

    def _early_evidence(self, readings: Readings) -> Floats:
        """A kind that has rhythm cannot tell an early change from a first night or weekend."""
        if self.test.kind.has_rhythm or self.baseline.since or readings.end[0] > EARLY:
            return np.zeros((len(readings), 1, 1))
        return early_evidence(self.test, readings)

    def _endings(self, readings: Readings) -> tuple[Mask, Mask]:
        """For each block, whether the figure has recovered, and whether its new level has held."""
        never = np.zeros(len(readings), bool)
        if not self.episode:
            return never, never
        before, change, raised_at = self.episode
        recovered = self.test.recovered(before.usual, change, raised_at, readings)
        blocks, last = readings.end - raised_at, self.records[-1]
        if last.usual_until is not None:  # a change that outlasts its time is then found afresh
            return recovered | (readings.time >= last.usual_until), never
        if last.time == NO_TIME:
            return recovered, blocks >= _HOLD_BLOCKS_UNTIMED
        return recovered, (blocks >= _HOLD_BLOCKS) & (readings.time - last.time >= _HOLD_TIME)

    def _note_size(self, episode: Episode, readings: Readings) -> None:
        """By every figure and short window, as any of them may show the change the next time."""
        kind, change, last = self.test.kind, episode.first_change, self.records[-1]
        usual = episode.baseline.usual
        used = usual.usable & (change.blocks_to_show >= WINDOWS)
        before, after = kind.values(usual.moments[used]), kind.values(readings.moments[:, used])
        sizes = change.sign * kind.change(before, after)
        largest = round(float(sizes.max(initial=last.largest)), DIGITS)
        self.records = (*self.records[:-1], replace(last, largest=largest))

    def _follow(self, now: Readings, change: Change, cuts: Floats | None) -> None:
        """Raise an alarm, unless the change is for the better. Either way, learn the new level."""
        block = int(now.end[0])
        if self._is_in_rhythm:
            self.episode = None
            self._end_alarm(now, "further change")
        if not self.episode and (change.sign > 0 or self.test.kind.both_ways):
            self.episode = Episode(self.baseline, change, block)
            record = self._record(now, change, cuts)
            if usual := self.test.kind.has_rhythm and rhythm.allowance(self.records, record):
                self._keep(replace(record, usual_until=usual.until, usual_size=usual.size))
                return
            self._keep(record)
        elif self.episode and change.sign == self.episode.first_change.sign:
            self.episode = self.episode._replace(raised_at=block)
            self._end_alarm(now, "further change")
            self._keep(self._record(now, change, cuts))
        self.baseline = self.restarted(block).baseline

    def _record(self, now: Readings, change: Change, cuts: Floats | None) -> AlarmRecord:
        size = self.test.kind.change(np.array(change.before), np.array(change.after))
        return AlarmRecord(
            kind=self.test.kind.name,
            row=int(now.row[0]),
            time=int(now.time[0]),
            onset_row=int(now.onset_row[0, change.window]),
            onset_time=int(now.onset_time[0, change.window]),
            figure=change.figure,
            before=change.before,
            after=change.after,
            cut=None if cuts is None else float(cuts[change.figure]),
            at_equal_age=bool(now.span[0, change.window] > 0),
            largest=round(abs(float(size)), DIGITS),
        )

    def _keep(self, new: AlarmRecord) -> None:
        alarms, usual = _apart((*self.records, new))
        kept = alarms[-_MAX_ALARMS:] + usual[-_MAX_RHYTHM:]
        self.records = tuple(sorted(kept, key=lambda it: it.row))

    def _end_alarm(self, now: Readings, cause: str) -> None:
        *earlier, last = self.records
        self.records = (*earlier, last.ended(int(now.row[0]), int(now.time[0]), cause))

    def to_state(self) -> State:
        episode = self.episode and {
            "baseline_before": self.episode.baseline.to_state(),
            "first_change": _SAVED_CHANGE.state_of(self.episode.first_change),
            "raised_at_block": self.episode.raised_at,
        }
        alarms = [SAVED_ALARM.state_of(record) for record in self.records]
        return {
            "baseline": self.baseline.to_state(),
            "episode": episode,
            "alarms": alarms,
            "restart_row": self.restart,
        }

    @classmethod
    def from_state(cls, state: State | None, test: ChangeTest, since: int = 0) -> "KindDetector":
        """With no state, it learns from block `since` on."""
        if state is None:
            return cls(test, Baseline.start(test.kind.figure_count, since))
        saved = state["episode"]
        episode = saved and Episode(
            Baseline.from_state(saved["baseline_before"]),
            Change(**_SAVED_CHANGE.arguments(saved["first_change"])),
            saved["raised_at_block"],
        )
        records = tuple(
            AlarmRecord(kind=test.kind.name, **SAVED_ALARM.arguments(it)) for it in state["alarms"]
        )
        return cls(
            test, Baseline.from_state(state["baseline"]), episode, records, state["restart_row"]
        )


def _apart(records: Sequence[AlarmRecord]) -> tuple[list[AlarmRecord], list[AlarmRecord]]:
    """The alarms, and the changes that were only rhythm."""
    return [it for it in records if not it.is_rhythm], [it for it in records if it.is_rhythm]
