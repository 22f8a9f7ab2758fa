"""A learner's warm-up: the first rows of a stream, while its ranking was still improving.

Left in the reference, those rows would lower it, and would make the stream seem to stray so far
that no later fall stood out. So whenever the stream has doubled in length, its oldest rows are held
against its newer half. If they rank clearly worse, they are dropped, up to the step at which that
is clearest. So half of the stream always stays.
"""

import numpy as np

from streameval.evaluation.times import NO_TIME
from streameval.judging.alarm import Scope
from streameval.judging.counts import Windows
from streameval.judging.kinds import RANKING
from streameval.judging.reading import Reading
from streameval.judging.watch import Restart

_CLEARLY = 3.0  # standard errors
_FEWEST_ROWS = 10  # independent ones, as a few unlucky positives are no warm-up


def warm_up_restarts(reading: Reading) -> list[Restart]:
    """Return the restarts that take a warm-up out of the reference for the ranking."""
    if not reading.counts(Scope()):
        return []
    counts = reading.finest_from(Scope(), NO_TIME)
    steps = np.count_nonzero(counts.ends <= reading.judged_until(counts.scale, True))
    restarts, first = [], 0
    with np.errstate(all="ignore"):  # steps that lack a class read NaN, and drop nothing
        readings = RANKING.read(Windows(counts, [1], 0), reading.prices)
        loss, variance, size = (column[0, :, 0] for column in readings[:3])
        for half in (2**power for power in range(int(steps).bit_length() - 1)):
            newer, both = slice(half, 2 * half), slice(first, 2 * half)
            level = loss[newer] @ size[newer] / size[newer].sum()
            # One row's variance is that of sampling or, if more, what the newer steps show.
            sampling = variance[both] @ size[both] ** 2 / size[both].sum()
            scatter = size[newer] @ (loss[newer] - level) ** 2 / np.count_nonzero(size[newer])
            # These are of the oldest step that is left, of the oldest two, and so on.
            rows = size[first:half].cumsum()
            gaps = (loss * size)[first:half].cumsum() / rows - level
            errors = np.sqrt(max(sampling, scatter) * (1 / rows + 1 / size[newer].sum()))
            clarity = np.where(rows >= _FEWEST_ROWS, gaps / errors, 0)
            if (clarity > _CLEARLY).any():
                first += int(np.nanargmax(clarity)) + 1
                restarts.append(Restart(int(counts.ends[2 * half - 1]), int(counts.starts[first])))
    return restarts
