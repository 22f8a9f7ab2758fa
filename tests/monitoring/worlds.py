"""Small streams with late labels, ways to feed them, and their answers by scikit-learn."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se

HOUR, DAY = 3_600, 86_400
COST = se.Cost(fp=5, fn="amount")

seeds = st.integers(0, 2**32 - 1)
silences = st.sampled_from(["unknown", "negative"])


def world(seed, rows=60, days=4):
    """Tied scores and times, and labels that are missing, repeated, withdrawn or for nobody."""
    rng = np.random.default_rng(seed)
    predictions = pd.DataFrame(
        {
            "id": [f"{i // 2:0{1 + 2 * (i % 2)}}" for i in range(rows)],  # both 7 and 007
            "time": rng.integers(0, 24 * days, rows) * HOUR,
            "a": rng.integers(0, 12, rows) / 11,
            "b": rng.random(rows),
            "weight": rng.choice([0.5, 1, 1, 3], rows),
            "amount": rng.integers(1, 100, rows).astype(float),
            "entity": rng.integers(0, rows // 3, rows),
            "segment": rng.choice(["web", "shop", "app"], rows),
        }
    ).drop_duplicates("id")
    about = predictions.sample(rows, replace=True, random_state=rng)
    labels = pd.DataFrame(
        {
            "id": np.where(rng.random(rows) < 0.1, "nobody", about["id"]),
            "label": rng.integers(0, 2, rows),
            "label_time": about["time"].to_numpy() + rng.integers(0, 6, rows) * 12 * HOUR,
        }
    )
    return predictions, labels


def as_of_join(predictions, labels, silence, as_of=math.inf):
    known = labels[labels["label_time"] <= as_of].sort_values(["label_time", "label"])
    latest = known.drop_duplicates("id", keep="last")
    joined = predictions[predictions["time"] <= as_of].merge(latest, on="id", how="left")
    return joined.fillna({"label": 0}) if silence == "negative" else joined.dropna(subset="label")


def add_predictions(monitor, frame):
    names = ("id", "time", "weight", "amount", "entity", "segment")
    columns = {name: frame[name] for name in names}
    monitor.add_predictions({"a": frame["a"], "b": frame["b"]}, **columns)


def add_labels(monitor, frame):
    monitor.add_labels(frame["id"], frame["label"], label_time=frame["label_time"])


def shuffled_calls(predictions, labels, seed):
    """Both tables in a random order, in random batches, interleaved at random."""
    rng, calls = np.random.default_rng(seed), []
    for add, frame in ((add_predictions, predictions), (add_labels, labels)):
        frame = frame.sample(frac=1, random_state=rng)
        cuts = [0, *np.sort(rng.integers(0, len(frame) + 1, rng.integers(4))), len(frame)]
        calls += [(add, frame[start:end]) for start, end in pairwise(cuts)]
    return [calls[index] for index in rng.permutation(len(calls))]


def fed(predictions, labels, **options):
    monitor = se.Monitor(cost=COST, **options)
    add_labels(monitor, labels)
    add_predictions(monitor, predictions)
    return monitor


def check(snapshot, frame, model="a"):
    """A snapshot against scikit-learn on the rows that it should hold."""
    y, score, weight = (
        frame["label"].to_numpy(),
        frame[model].to_numpy(),
        frame["weight"].to_numpy(),
    )
    assert (snapshot.n, snapshot.positives) == (len(y), y.sum())
    auc = roc_auc_score(y, score, sample_weight=weight) if 0 < y.sum() < len(y) else math.nan
    ap = average_precision_score(y, score, sample_weight=weight) if y.sum() else math.nan
    costs = np.where(score >= 0.5, 5 * (1 - y), frame["amount"].to_numpy() * y)
    found = snapshot.roc_auc, snapshot.average_precision, snapshot.total_cost
    assert found == pytest.approx((auc, ap, costs @ weight), abs=1e-9, nan_ok=True)


def same(found, expected):
    """Two JSON values, equal but for rounding."""
    if isinstance(expected, dict | list):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            same(found[key], expected[key])
    else:
        assert found == expected or found == pytest.approx(expected, abs=1e-9)
