"""What is usual at this age: earlier rows, as they stood when their labels were as young."""

import math

import numpy as np

from streameval.metrics.numeric import Floats, Index
from streameval.nowcast.delays import Delays
from streameval.nowcast.grid import ClassWeights, Grid, summed


def usual_weights(grid: Grid, feeds: list[Delays], parts: Floats, earlier: Index) -> ClassWeights:
    """Return the `earlier` steps at the size and the label ages of these `parts` of each step."""
    used, known = np.flatnonzero(parts), grid.class_weights(parts)
    volume = grid.rows.sum((1, 2))
    scale = parts[used] * volume[used]
    if not volume[earlier].any():
        return ClassWeights(*(np.full_like(sums, math.nan) for sums in known))
    positives, money = np.zeros_like(known.positives), np.zeros(2)
    for side, feed in enumerate(feeds):
        progress = feed.progress()[used]
        for lag, part in ((0, progress), (1, 1 - progress)):
            ages = feed.ages[used] - lag
            at = ages.clip(0, grid.mature_age + 1)
            seen = feed.is_seen[earlier][:, at]
            seen = seen | ~seen.any(0)
            weights = seen * (ages >= 0) * part * scale / np.maximum(volume[earlier] @ seen, 1e-9)
            positives[side] += np.einsum(
                "eu,eub->b", weights, grid.positives[earlier[:, None], side, :, at]
            )
            money[side] += (weights * grid.positive_money[earlier[:, None], side, at]).sum()
    # The negatives' label ages are rough, so they are taken as labelled as far as the span's are.
    ratio = scale.sum() / volume[earlier].sum()
    rest = (grid.rows[earlier].sum(0) * ratio - positives).clip(0)
    rest_money = grid.row_money[earlier].sum(0) * ratio - money
    others = summed(parts, grid.rows) - known.positives
    labelled = (known.negatives.sum(1) + 1e-9) / (others.sum(1) + 1e-9)
    return ClassWeights(positives, rest * labelled[:, None], money, rest_money * labelled)
