"""Simulated labels and scores for the benchmarks."""

import numpy as np


def binormal(rows: int, prevalence: float = 0.01, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Labels, and scores N(0, 1) + 2y."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < prevalence
    return y, rng.normal(size=rows) + 2 * y


def sigmoid(z: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-z))
