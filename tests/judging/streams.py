"""Small simulated streams, a stretch at a time."""

from statistics import NormalDist

import numpy as np

DAY = 86_400
START = 1_735_689_600  # 2025-01-01


def stream(*stretches, rows=40_000, prevalence=0.02, seed=0):
    """Labels and scores. Each stretch may set its auc, prevalence, shift and rows."""
    rng, labels, scores = np.random.default_rng(seed), [], []
    for stretch in stretches:
        y = rng.random(stretch.get("rows", rows)) < stretch.get("prevalence", prevalence)
        signal = 2**0.5 * NormalDist().inv_cdf(stretch.get("auc", 0.95))
        labels.append(y)
        scores.append(rng.normal(size=len(y)) + signal * y + stretch.get("shift", 0.0))
    return np.concatenate(labels), np.concatenate(scores)


def kinds(alarms):
    return [alarm.kind for alarm in alarms]
