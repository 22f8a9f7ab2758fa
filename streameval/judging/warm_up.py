"""A learner's warm-up: the first rows of a stream, while its ranking was still improving.

Left in the reference, those rows would lower it, and would make the stream seem to stray so far
that no later fall stood out. So whenever the stream has doubled in length, its older rows are held
against its newer half, and are dropped if they rank clearly worse. Half of the stream always stays.

    steps   0  1  2  3  4  5  6  7
            x  .                      after 2 steps, the first is dropped
               x  .  .                after 4, the second
                  .  .  .  .  .  .    after 8, steps 2 and 3 are as good as the rest, and stay
"""

import numpy as np

from streameval.evaluation.times import NO_TIME
from streameval.judging.alarm import Scope
from streameval.judging.counts import Windows
from streameval.judging.kinds import RANKING
from streameval.judging.reading import Reading
from streameval.judging.watch import Restart

_CLEARLY = 3.0  # standard errors


def warm_up_restarts(reading: Reading) -> list[Restart]:
    """Return the restarts that take a warm-up out of the reference for the ranking."""
    if not reading.counts(Scope()):
        return []
    counts = reading.finest_from(Scope(), NO_TIME)
    steps = np.count_nonzero(counts.ends <= reading.judged_until(counts.scale, True))
    restarts, first = [], 0
    with np.errstate(all="ignore"):  # a half that lacks a class reads NaN, and drops nothing
        readings = RANKING.read(Windows(counts, [1], 0), reading.prices)
        loss, variance, size = (column[0, :, 0] for column in readings[:3])
        for half in (2**power for power in range(int(steps).bit_length() - 1)):
            older, newer, both = slice(first, half), slice(half, 2 * half), slice(first, 2 * half)
            before, after = (loss[part] @ size[part] / size[part].sum() for part in (older, newer))
            # One row's variance is that of sampling or, if more, what the newer steps show.
            sampling = variance[both] @ size[both] ** 2 / size[both].sum()
            scatter = size[newer] @ (loss[newer] - after) ** 2 / np.count_nonzero(size[newer])
            spread = max(sampling, scatter) * (1 / size[older].sum() + 1 / size[newer].sum())
            if before - after > _CLEARLY * np.sqrt(spread):
                first = half
                restarts.append(Restart(int(counts.ends[2 * half - 1]), int(counts.starts[half])))
    return restarts
