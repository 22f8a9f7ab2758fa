"""A simulated log with a break, and a way to compare the reports of its copies."""

import numpy as np
import pyarrow as pa
import pytest


def log_with_a_break(days=40, per_day=150):
    """Rows with distinct times, in time order. The model is blind in the last quarter."""
    random, size = np.random.default_rng(5), days * per_day
    label = (random.random(size) < 0.2).astype(np.int64)
    skill = np.where(np.arange(size) < 0.75 * size, 3, 0)
    return pa.table(
        {
            "id": np.arange(size),
            "time": np.datetime64("2025-01-01", "us") + np.arange(size) * 86_400_000_000 // per_day,
            "score": 1 / (1 + np.exp(1 - skill * label - random.normal(size=size))),
            "label": label,
            "shop": random.choice(["a", "b", "c"], size),
        }
    )


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        key: leaf for name, item in items for key, leaf in leaves(item, f"{path}.{name}").items()
    }


def assert_same(report, expected):
    """Two reports agree in all but their notes, and the last digits of their sums."""
    ours, theirs = (leaves(each.to_dict() | {"notes": None}) for each in (report, expected))
    near = {
        path: pytest.approx(leaf, rel=1e-9, abs=1e-12)
        for path, leaf in theirs.items()
        if isinstance(leaf, float)
    }
    assert ours == theirs | near
