"""Freshness: whether a daily job's predictions have stopped coming.

A report's own clocks move with its rows, so it reads the same however old they are. Two other
clocks go on: the machine's, and that of the labels, which also runs in a replay of past days.
"""

from typing import NamedTuple, Self

import numpy as np

from streameval.evaluation.times import DAY, NO_TIME
from streameval.judging.feed import is_stalled
from streameval.monitoring.reporting.health import predictions_stalled
from streameval.report.report import Finding

_KEPT_PAUSES, _ENOUGH_PAUSES = 35, 3


class Freshness(NamedTuple):
    """The two clocks as new predictions last came, and the pauses between such runs.

    Here the predictions come daily. A run with none passes after a day, and not after three:

    >>> freshness = Freshness(machine=0, labels=0, pauses=[]).renewed(DAY, DAY)
    >>> freshness.stall(2 * DAY, DAY), freshness.stall(4 * DAY, DAY).kind
    (None, 'predictions_stalled')
    """

    machine: int
    labels: int  # the newest time of a label or a prediction, or NO_TIME
    pauses: list[int]

    def renewed(self, machine: int, labels: int) -> Self:
        """Return it as it is after a run that brought new predictions at these times."""
        pauses = [*self.pauses, self._silence(machine, labels)]
        return type(self)(machine, labels, pauses[-_KEPT_PAUSES:])

    def stall(self, machine: int, labels: int) -> Finding | None:
        """Return the finding that the predictions have stalled, if by these times they have.

        A pause counts as a day at the least, so a retry is never a stall. Until there is a habit,
        the longest pause so far stands for it. One outage is no habit, or it would hide the next.
        """
        silence = self._silence(machine, labels)
        pauses = np.sort(np.maximum(self.pauses or [0], DAY))
        if len(pauses) < _ENOUGH_PAUSES:
            pauses = np.full(_ENOUGH_PAUSES, pauses[-1])
        elif is_stalled(pauses[-1], pauses[:-1]):
            pauses = pauses[:-1]
        return predictions_stalled(silence) if is_stalled(silence, pauses) else None

    def _silence(self, machine: int, labels: int) -> int:
        return max(machine - self.machine, 0 if self.labels == NO_TIME else labels - self.labels)
