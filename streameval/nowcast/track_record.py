"""What the nowcast of ROC-AUC would have said of earlier spans, and what it learns from that."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.metrics.numeric import Floats

_TRUSTED_CASES = 4  # the interval counts as right in so many cases, besides the stream's own
_WILDEST = 4  # the z-score at which an error is cut off, so that one break does not set the width


class Forecast(NamedTuple):
    """A median and a 95% interval, which are NaN if the figure is not defined."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Floats) -> "Forecast":
        """Return the forecast from the draws in which a figure is defined, if most are."""
        defined = np.sort(draws[~np.isnan(draws)])
        if 2 * len(defined) <= len(draws):
            return cls(math.nan, math.nan, math.nan)
        return cls(*(float(defined[int(share * len(defined))]) for share in (0.5, 0.024, 0.976)))


class Case(NamedTuple):
    """The forecast for the span that ended before the step `end`, and what the span came to.

    `pull` is how far the forecast would have moved if its unreported share had been given the
    mature level of that time.
    """

    end: int
    forecast: Forecast
    pull: float
    final: float


def corrected(forecast: Forecast, pull: float, cases: Sequence[Case]) -> Forecast:
    """Return a forecast drawn toward the mature level, and widened, as far as the cases call for.

    The weight on the `pull` is the one that would have done best in the cases. The present counts
    as a further case in which the forecast was right, so a fall far beyond those seen before is
    left as it is. The interval moves only outward.

    >>> too_low = [Case(end, Forecast(0.78, 0.75, 0.81), 0.02, 0.80) for end in (7, 14, 21)]
    >>> round(corrected(Forecast(0.78, 0.75, 0.81), 0.02, too_low).value, 3)
    0.795
    >>> round(corrected(Forecast(0.50, 0.47, 0.53), 0.30, too_low).value, 3)
    0.504
    """
    if not cases or math.isnan(forecast.value + pull):
        return forecast
    values, lows, highs = np.array([case.forecast for case in cases]).T
    pulls, errors = np.array([(case.pull, case.final) for case in cases]).T
    errors = errors - values
    weight = np.clip(pulls @ errors / (pulls @ pulls + pull**2 + 1e-12), 0, 1)
    margins = np.where(errors > 0, highs - values, values - lows)
    z_scores = (1.96 * np.abs(errors - weight * pulls) / (margins + 1e-9)).clip(0, _WILDEST)
    stretch = max(
        math.sqrt((z_scores @ z_scores + _TRUSTED_CASES) / (len(cases) + _TRUSTED_CASES)), 1
    )
    value = forecast.value + weight * pull
    low, high = (value + stretch * (end - forecast.value) for end in forecast[1:])
    ends = np.clip([value, min(low, forecast.low), max(high, forecast.high)], 0, 1)
    return Forecast(*ends.tolist())
