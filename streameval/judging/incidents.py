"""Incidents: the alarms that have one cause, told as one story.

Only harm opens an incident: a `ranking` or a `cost` alarm. Any other alarm of the same model and
the same time joins it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from streameval.evaluation.snapshot import Record
from streameval.explain import Explanation
from streameval.judging.alarm import AlarmRecord, Scope
from streameval.judging.kinds import KINDS, Kind
from streameval.judging.levels import Level, Reference
from streameval.judging.triangle import ALL_ROWS

Status = Literal["open", "recovered", "accepted"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Incident(Record):
    """One harmful change of a model, which began at `onset_row`. Times are None without any.

    It is "open" until it has "recovered" or is "accepted", and its cost counts on until then. A
    change of settings that ends its alarms counts as accepting it. `end_time` and `end_row` are
    where it is thought to have ended, which is earlier than the alarms could tell.

    `alarms` has their ids, the gravest first. `kind`, `model`, `dimension` and `segment` are those
    of that alarm, and the figures are of its rows: `before` is the reference at the onset, and
    `since` the level from then to the end. Only the champion's incidents have an `explanation`.

    `id` is that of the alarm that opened it. `acknowledged` is set by the live service.
    """

    id: str
    status: Status
    kind: str
    model: str | None = None
    dimension: str | None = None
    segment: str | None = None
    onset_time: datetime | None
    onset_row: int
    end_time: datetime | None = None
    end_row: int | None = None
    alarms: tuple[str, ...]
    before: Reference
    since: Level
    explanation: Explanation | None = None
    acknowledged: bool = False


@dataclass
class Cause:
    """The records of one incident's alarms, in the order that they joined it."""

    records: list[AlarmRecord] = field(default_factory=list)

    @property
    def harms(self) -> list[AlarmRecord]:
        return [record for record in self.records if record.kind.is_harm]

    @property
    def by_gravity(self) -> list[AlarmRecord]:
        """The records, with the one that tells the incident first.

        That is a harm which has lasted at least half as long as the longest: while any is active,
        an active one. Among those, the alarms on all rows come first, and then the gravest kind.
        """
        lengths: Counter[tuple[Kind, Scope]] = Counter()
        for record in self.harms:
            lengths[record.kind, record.scope] += record.span[1] - record.span[0]
        longest = max(lengths.values())

        def gravity(record: AlarmRecord) -> tuple[bool, bool, bool, int]:
            is_brief = 2 * lengths[record.kind, record.scope] < longest
            is_segment = record.scope.dimension != ALL_ROWS
            return not record.kind.is_harm, is_brief, is_segment, KINDS.index(record.kind.name)

        return sorted(self.records, key=gravity)

    @property
    def status(self) -> Status:
        """It is "open" while any harm is active. After that, the last harm to end decides it."""
        causes = {record.ended_by for record in self.harms}
        if None in causes:
            return "open"
        last = max(self.harms, key=lambda record: record.end or 0)
        return "recovered" if last.ended_by == "recovery" else "accepted"

    def explains(self, record: AlarmRecord) -> bool:
        """Return whether an alarm is of this cause.

        It must be of the same time as one of its harms, and that harm must cover its rows or have
        begun with it.
        """
        return any(
            harm.scope.model == record.scope.model
            and harm.overlaps(record)
            and (
                harm.scope.dimension == ALL_ROWS
                or harm.scope == record.scope
                or record.onset - record.window <= harm.raised
            )
            for harm in self.harms
        )


def causes_of(records: Sequence[AlarmRecord]) -> list[Cause]:
    """Return the causes of some alarms, which are in the order that they were raised."""
    causes: list[Cause] = []
    for record in sorted(records, key=lambda record: not record.kind.is_harm):
        cause = next((cause for cause in reversed(causes) if cause.explains(record)), None)
        if cause:
            cause.records.append(record)
        elif record.kind.is_harm:
            causes.append(Cause([record]))
    return causes
