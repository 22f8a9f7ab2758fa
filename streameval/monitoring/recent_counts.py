"""RecentCounts: how many of a feed's newest rows were lost, which lifetime counts hide."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from streameval.evaluation.times import DAY, Times
from streameval.state import Field, saved

_FEWEST_DAYS, _MOST_DAYS = 7, 35
_ENOUGH_ROWS = 200


@saved(days=Field("_days", dict[int, Counter[str]]))
class RecentCounts:
    """Counts by name, for each of the newest days that have any. "read" is that of all the rows.

    Rows count on the day of their own time, so their order and batching change nothing.
    """

    def __init__(self) -> None:
        self._days: dict[int, Counter[str]] = {}

    def add(self, times: Times, *names: str, each: int = 1) -> None:
        """Count rows at these times under each name. With `each=-1`, take them back."""
        if not len(times):
            return
        days = times // DAY
        starts = np.append(0, np.flatnonzero(days[1:] != days[:-1]) + 1)  # few, if in time order
        distinct, run = np.unique(days[starts], return_inverse=True)
        counts = np.bincount(run, np.diff(starts, append=len(days))).astype(np.int64) * each
        for day, count in zip(distinct[-_MOST_DAYS:], counts[-_MOST_DAYS:], strict=True):
            self._add(int(day), dict.fromkeys(names, int(count)))

    def clear(self, times: Times, name: str) -> None:
        """Drop the counts under a name on the days of these times."""
        for day in self._days.keys() & np.unique(times // DAY).tolist():
            del self._days[day][name]

    def merge(self, other: "RecentCounts") -> None:
        for day, counts in other._days.items():
            self._add(day, counts)

    def newest(self) -> Counter[str]:
        """Return the sums of the newest seven days, or of as many more as hold 200 rows."""
        sums: Counter[str] = Counter()
        for taken, day in enumerate(sorted(self._days, reverse=True)):
            if taken >= _FEWEST_DAYS and sums["read"] >= _ENOUGH_ROWS:
                break
            sums.update(self._days[day])
        return sums

    def _add(self, day: int, counts: Mapping[str, int]) -> None:
        self._days.setdefault(day, Counter()).update(counts)
        if len(self._days) > _MOST_DAYS:
            del self._days[min(self._days)]
