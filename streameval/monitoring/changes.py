"""Changes: the settings that a monitor has had, and the rows that each of them applies to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME, moment
from streameval.explain import Breaks
from streameval.judging.watch import Restart
from streameval.monitoring.dimensions import VERSION, Name
from streameval.monitoring.settings import MonitorSettings
from streameval.report.results import SettingChange
from streameval.state import State


class Setup(NamedTuple):
    """A monitor's settings, with the names of its models and of the dimensions in use."""

    settings: MonitorSettings
    models: tuple[str, ...]
    dimensions: tuple[Name, ...]

    def described(self) -> dict[str, Any]:
        """Each option by name, as a user would write it and JSON would hold it."""
        return self.settings.described() | {
            "score": list(self.models),
            "segment": [name for name in self.dimensions if name is not VERSION] or None,
            "model_version": VERSION in self.dimensions or None,
        }

    def to_state(self) -> State:
        return self._asdict() | {"settings": self.settings.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        names = tuple(state["models"]), tuple(state["dimensions"])
        return cls(MonitorSettings.from_state(state["settings"]), *names)


class Change(NamedTuple):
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
        before, after = self.before.described(), self.after.described()
        time = moment(self.time, self.after.settings.timezone)
        if before["no_drift"] != after["no_drift"]:  # then one side has no settings of alarms
            before, after = (
                {name: it for name, it in side.items() if name not in _OF_ALARMS}
                for side in (before, after)
            )
        for name in before | after:
            old, new = before.get(name), after.get(name)
            if isinstance(old, dict) and isinstance(new, dict):
                keys = [key for key in old | new if old.get(key) != new.get(key)]
                old, new = ({k: it[k] for k in keys if k in it} or None for it in (old, new))
            if old != new:
                yield SettingChange(name, old, new, self.row, time)


_OF_ALARMS = ("false_alarm_every", "min_change")


@dataclass(frozen=True)
class Changes:
    """Every change, in the order in which they were made. It is a value."""

    all: tuple[Change, ...] = ()

    def plus(self, new: Change) -> Self:
        """Changes with no row between them are one, or none if the second undoes the first."""
        kept = self.all
        if kept and kept[-1][:2] == new[:2]:
            kept, new = kept[:-1], new._replace(before=kept[-1].before)
        return type(self)((*kept, new) if new.row and new.before != new.after else kept)

    def merged(self, other: Self, rows: int) -> Self:
        """With those of a monitor whose rows come after our `rows`."""
        theirs = (it._replace(first_row=it.first_row + rows, row=it.row + rows) for it in other.all)
        return type(self)((*self.all, *theirs))

    def decided(self, rows: Rows) -> Rows:
        """Held rows, each with the decision that the threshold of its own time made.

        Only the common threshold matters, as a model's own is stored in its rows' decisions.
        """
        number = rows.column("row")
        for it in self.all:
            threshold = it.before.settings.threshold
            if threshold == it.after.settings.threshold:
                continue
            if not (is_earlier := (number >= it.first_row) & (number < it.row)).any():
                continue
            decisions = np.empty((len(rows), rows.models), np.int8)
            for model in range(rows.models):
                own = rows.of_model(model)
                flagged, logged = own.flagged(threshold), own.column("decision")
                decisions[:, model] = np.where(is_earlier, flagged, logged)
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
                    restarts["cost", model].append(Restart(place, place, "new settings"))
                for kind in ("ranking", "prevalence", "cost") if change.moves_labels else ():
                    restarts[kind, model].append(Restart(place, place))
        return dict(restarts)

    def for_nowcasts(self) -> list[int]:
        """Return the times from which the champion has had a new threshold."""
        return [
            change.time + 1 for change in self.all if change.moves_flags and change.time != NO_TIME
        ]

    def for_explanations(self, dimensions: Sequence[Name], *, is_timed: bool) -> Breaks:
        thresholds, starts = [], dict[Name, int]()
        for it in self.all:
            place = it.place(is_timed=is_timed)
            if it.moves_flags:
                thresholds.append(place)
            had = len(set(it.before.dimensions) - {VERSION})  # the first may have been renamed
            has = len(set(it.after.dimensions) - {VERSION})
            starts |= dict.fromkeys(dimensions[had:has], place)
        return Breaks(thresholds, starts)

    def listed(self) -> tuple[SettingChange, ...]:
        return tuple(one for it in self.all for one in it.listed())

    def to_state(self) -> list[State]:
        return [
            it._asdict() | {"before": it.before.to_state(), "after": it.after.to_state()}
            for it in self.all
        ]

    @classmethod
    def from_state(cls, state: list[State]) -> Self:
        def change(it: State) -> Change:
            before, after = map(Setup.from_state, (it["before"], it["after"]))
            return Change(**it)._replace(before=before, after=after)

        return cls(tuple(map(change, state)))
