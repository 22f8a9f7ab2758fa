"""The terms on which a monitor's stream is judged, from its settings and their changes."""

from itertools import product

import numpy as np

from streameval.judging.alarm import Scope
from streameval.judging.deployments import deployments
from streameval.judging.judge import Names, Terms
from streameval.judging.reading import Reading
from streameval.judging.watch import Restart
from streameval.monitoring.breakdown.breakdown import Breakdown
from streameval.monitoring.changes import SetupChanges
from streameval.monitoring.settings import MonitorSettings


def terms_of(
    settings: MonitorSettings, breakdown: Breakdown, changes: SetupChanges, reading: Reading
) -> Terms:
    """Return the terms: each model is judged, and the champion in each segment with figures."""
    models, dimensions, triangle = breakdown.models, breakdown.dimensions, reading.triangle
    names = models if len(models) > 1 else (None,)
    scopes = {Scope(model): Names(name) for model, name in enumerate(names)}
    for at, dimension in enumerate(dimensions):
        values = dimension.values[: settings.max_segments]
        if dimension.name is not None:
            for code in dimension.counted_as(np.arange(len(values), dtype=np.int16)).tolist():
                if code >= 0:
                    scopes[Scope(0, at, code)] = Names(names[0], dimension.name, values[code])
    deployed = []
    if dimensions.versions and triangle.extent:
        deployed = deployments(triangle, len(dimensions.all) - 1, breakdown.version_starts.values())
    restarts = changes.for_alarms(is_timed=bool(triangle.is_timed))
    if (place := reading.blocking_since) is not None:  # from then on, other rows are judged
        for key in product(("ranking", "prevalence", "misses", "cost"), range(len(names))):
            restarts[key] = [*restarts.get(key, ()), Restart(place, place, "new settings")]
    return Terms(
        sensitivity=settings.alarms,
        is_priced=settings.cost is not None,
        scopes=scopes,
        restarts=restarts,
        deployments=deployed,
        pinned=settings.reference,
        hides_outcomes=reading.has_blocks,
    )
