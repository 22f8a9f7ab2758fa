"""SetupChanges: the settings that a monitor has had, and the rows that each of them applies to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.errors import differences
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME, moment
from streameval.explain import Breaks
from streameval.judging.watch import Restart
from streameval.monitoring.breakdown.dimensions import VERSION, Name
from streameval.monitoring.settings import MonitorSettings
from streameval.report.results import SettingChange


class Setup(NamedTuple):
    """A monitor's settings, with the names of its models and of the dimensions in use."""

    settings: MonitorSettings
    models: tuple[str, ...]
    dimensions: tuple[Name, ...]

    @property
    def segments(self) -> list[Name]:
        """The dimensions other than the model's version."""
        return [name for name in self.dimensions if name is not VERSION]

    def described(self) -> dict[str, Any]:
        """Return each option by name, as a user would write it and JSON would hold it."""
        return self.settings.described() | {
            "score": list(self.models),
            "segment": self.segments or None,
            "model_version": VERSION in self.dimensions or None,
        }


class SetupChange(NamedTuple):
    """One change, made when the rows [first_row, row) had come and the newest had this `time`.

    `first_row` is 0, unless a merge has put other rows before them. `labels_follow_flags` is
    whether flagged rows were by then seen to be labelled sooner, later or more often than the rest.
    """

    first_row: int
    row: int
    time: int
    before: Setup
    after: Setup
    labels_follow_flags: bool

    @property
    def moves_flags(self) -> bool:
        """Whether the champion's threshold moved."""
        return self.moves_threshold_of(self.before.models[0])

    @property
    def moves_labels(self) -> bool:
        """Whether later rows get their labels in another way, as other rows are now flagged."""
        return self.labels_follow_flags and self.moves_flags

    def place(self, *, is_timed: bool) -> int:
        """Return the time or the number of the first row that the change applies to."""
        return self.time + (self.time != NO_TIME) if is_timed else self.row

    def moves_threshold_of(self, model: str) -> bool:
        return self.before.settings.threshold_of(model) != self.after.settings.threshold_of(model)

    def listed(self) -> Iterator[SettingChange]:
        """Yield each option that changed. Of one by model or kind, only the changed keys show."""
        changed = differences(self.before.described(), self.after.described())
        time = moment(self.time, self.after.settings.timezone)
        for name, (old, new) in changed.items():
            if "no_drift" in changed and name in ("false_alarm_every", "min_change"):
                continue  # one side has no alarms, and so none of their settings
            if isinstance(old, dict) and isinstance(new, dict):
                keys = differences(old, new)
                old = {key: old[key] for key in keys if key in old} or None
                new = {key: new[key] for key in keys if key in new} or None
            yield SettingChange(name, old, new, self.row, time)


@dataclass(frozen=True)
class SetupChanges:
    """Every change, in the order in which they were made. It is a value."""

    all: tuple[SetupChange, ...] = ()

    def plus(self, new: SetupChange) -> Self:
        """Return these changes and a new one.

        Changes with no row between them become one, or none if the second undoes the first.
        """
        kept = self.all
        if kept and (kept[-1].first_row, kept[-1].row) == (new.first_row, new.row):
            kept, new = kept[:-1], new._replace(before=kept[-1].before)
        return type(self)((*kept, new) if new.row and new.before != new.after else kept)

    def merged(self, other: Self, rows: int) -> Self:
        """Return these with the changes of a monitor whose rows come after our `rows`."""
        theirs = (
            change._replace(first_row=change.first_row + rows, row=change.row + rows)
            for change in other.all
        )
        return type(self)((*self.all, *theirs))

    def decided(self, rows: Rows) -> Rows:
        """Return held rows, each with the decision that the threshold of its own time made.

        Only the common threshold matters, as a model's own is stored in its rows' decisions.
        """
        number = rows.column("row")
        for change in self.all:
            threshold = change.before.settings.threshold
            if threshold == change.after.settings.threshold:
                continue
            if not (is_earlier := (number >= change.first_row) & (number < change.row)).any():
                continue
            decisions = np.empty((len(rows), rows.models), np.int8)
            for model in range(rows.models):
                own = rows.of_model(model)
                flagged, logged = own.flagged(threshold), own.column("decision")
                decisions[:, model] = np.where(is_earlier & (logged < 0), flagged, logged)
            theirs = decisions[:, 1:] if rows.models > 1 else None
            rows = replace(rows, decision=decisions[:, 0].copy(), challenger_decisions=theirs)
        return rows

    def for_alarms(self, *, is_timed: bool) -> dict[tuple[str, int], list[Restart]]:
        """Return, by kind of alarm and model, where the reference starts afresh.

        A new threshold moves the cost, and that is no drift. It may also change which labels come
        early. It is often moved to answer an alarm, so that ends only the cost's.
        """
        restarts = defaultdict(list)
        for change in self.all:
            place = change.place(is_timed=is_timed)
            for model, name in enumerate(change.before.models):
                if change.moves_threshold_of(name):
                    for kind in ("cost", "misses"):
                        restarts[kind, model].append(Restart(place, place, "new settings"))
                for kind in ("ranking", "prevalence", "cost") if change.moves_labels else ():
                    restarts[kind, model].append(Restart(place, place))
        return dict(restarts)

    def for_nowcasts(self) -> list[int]:
        """Return the times from which the champion has had a new threshold."""
        return [
            change.time + 1 for change in self.all if change.moves_flags and change.time != NO_TIME
        ]

    def for_explanations(self, dimensions: Sequence[Name], *, is_timed: bool) -> Breaks:
        """Return the places at which the champion's threshold moved, and each dimension began."""
        thresholds, starts = [], dict[Name, int]()
        for change in self.all:
            place = change.place(is_timed=is_timed)
            if change.moves_flags:
                thresholds.append(place)
            # The new dimensions are found by their places, as names may have changed since.
            had, has = len(change.before.segments), len(change.after.segments)
            starts |= dict.fromkeys(dimensions[had:has], place)
        return Breaks(thresholds, starts)

    def listed(self) -> tuple[SettingChange, ...]:
        return tuple(one for change in self.all for one in change.listed())
