"""Every figure that does not depend on the order of the rows, and so can be merged."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.saved import restore
from streameval.evaluation.settings import Settings
from streameval.monitoring.ages import count_ages, no_ages
from streameval.monitoring.models import UNNAMED, Models
from streameval.monitoring.options import Options
from streameval.monitoring.periods import Periods
from streameval.monitoring.rows import Rows
from streameval.monitoring.segments import Segments

_MOST_GATHERED = 2**16


class Figures:
    """A call to a view has a fixed cost, so rows gather until `deal`, which a read must follow."""

    def __init__(self, settings: Settings, options: Options) -> None:
        self._settings = settings
        self.models = Models(settings)
        self.periods = None if options.every is None else Periods(settings, options)
        self.segments = Segments(settings, options.max_segments)
        self.ages = no_ages()
        self._start()

    def _start(self) -> None:
        self._gathered: dict[int, list[Rows]] = {1: [], -1: []}  # to add, and then to take back
        self._size = 0

    @property
    def is_due(self) -> bool:
        return self._size >= _MOST_GATHERED

    def name_models(self, names: tuple[str, ...]) -> None:
        if not self.models.names:
            self.models = Models(self._settings, names)

    def add(self, rows: Rows) -> None:
        if self.periods:
            self.periods.cover(rows)
        self._change(rows, 1)

    def restate(self, old: Rows, new: Rows) -> None:
        self._change(old, -1)  # first, as the paired sample knows both by one key
        self._change(new, 1)

    def deal(self, label_clock: int, horizon: int) -> None:
        gathered = self._gathered
        self._start()
        for sign, parts in gathered.items():
            if parts:
                rows = parts[0] if len(parts) == 1 else Rows.join(parts)
                self.models.change(rows, sign)
                self.segments.change(rows, sign)
                self.ages = self.ages + sign * count_ages(rows)
                if self.periods:
                    self.periods.change(rows, sign)
        if self.periods:
            self.periods.age(label_clock, horizon)

    def check_merge(self, other: "Figures") -> None:
        ours, theirs = self.models.names, other.models.names
        unnamed = len(ours) == len(theirs) == 1 and UNNAMED in (*ours, *theirs)
        if ours and theirs and ours != theirs and not unnamed:
            raise ValueError(
                f"cannot merge: the models differ, {list(ours)} against {list(theirs)}"
            )
        if self.periods and other.periods:
            self.periods.can_merge(other.periods)

    def merge(self, other: "Figures", rows: int) -> NDArray[np.int16]:
        """Take the other's rows as coming after our `rows`. Returns our codes for its segments."""
        if other.models.names:
            self.name_models(other.models.names)
            self.models.merge(other.models)
        if self.periods and other.periods and self.periods.can_merge(other.periods):
            self.periods.merge(other.periods, rows)
        else:
            self.periods = None
        self.ages = self.ages + other.ages
        return self.segments.merge(other.segments)

    def _change(self, rows: Rows, sign: int) -> None:
        if self.models.sample:
            self.models.sample.change(rows, sign)
        self._size += len(rows) + 64  # a call takes room too
        self._gathered[sign].append(Rows.join([rows]))  # a copy, as columns may be the caller's

    def __getstate__(self) -> dict[str, Any]:
        assert not self._size, "deal first"
        return {
            "settings": self._settings.to_dict(),
            "models": self.models.__getstate__(),
            "periods": self.periods and self.periods.__getstate__(),
            "segments": self.segments.__getstate__(),
            "ages": self.ages,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._settings, self.ages = Settings.from_dict(state["settings"]), state["ages"]
        self.models = restore(Models, state["models"])
        self.periods = state["periods"] and restore(Periods, state["periods"])
        self.segments = restore(Segments, state["segments"])
        self._start()
