"""How close a small sketch stays on awkward scores, and a window after ten million updates."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from simulations.shared.running import print_table
from simulations.shared.streams import binormal, sigmoid

SHAPES = {
    "plain": lambda z: z,
    "tiny": lambda z: sigmoid(z) * 1e-12,
    "near 1": lambda z: sigmoid(z + 14),
    "saturated": lambda z: sigmoid(12 * z),
    "logits": lambda z: 8 * z - 20,
    "within 1e-5 of 0.5": lambda z: 0.5 + 1e-5 * np.tanh(z / 4),
    "heavy-tailed": lambda z: np.sinh(3 * z),
    "mostly zero": lambda z: np.maximum(z - 1, 0),
    "drifting probabilities": lambda z: sigmoid(z + np.linspace(-5, 0, len(z))),
    "drifting logits": lambda z: z + np.linspace(0, 5, len(z)),
}


def small_sketch(name, shape, folder):
    y, z = binormal(2_000_000, 0.005)
    score = shape(z)
    ev = se.Evaluator(max_bins=16_384)
    ev.update_many(y, score)
    ev.save(folder / "state")
    row = [name]
    for estimate, (low, high), truth in [
        (ev.roc_auc, ev.roc_auc_bounds, roc_auc_score(y, score)),
        (ev.average_precision, ev.average_precision_bounds, average_precision_score(y, score)),
    ]:
        assert low <= truth <= high, f"{name}: {truth} is outside [{low}, {high}]"
        row += [f"{abs(estimate - truth):.1e}", f"{high - low:.1e}"]
    return [*row, f"{(folder / 'state').stat().st_size / 1e3:.0f}"]


def long_window(rows=10_000_000, window=10_000):
    """Tied scores and weights over twelve orders of magnitude, read after every row."""
    y, z = binormal(rows, 0.05)
    score, weight = z.round(1), 10 ** np.random.default_rng(1).uniform(-6, 6, rows)
    ev, errors = se.Evaluator(window=window), []
    for stop in range(rows // 20, rows + 1, rows // 20):
        part, last = slice(stop - rows // 20, stop), slice(stop - window, stop)
        for row in zip(y[part].tolist(), score[part].tolist(), weight[part].tolist(), strict=True):
            ev.update(*row)
            running = ev.roc_auc, ev.average_precision
        truth = [
            figure(y[last], score[last], sample_weight=weight[last])
            for figure in (roc_auc_score, average_precision_score)
        ]
        errors.append(np.abs(np.subtract(running, truth)))
    assert np.max(errors) < 1e-9
    return [f"{rows:,}", *(f"{error:.0e}" for error in np.max(errors, axis=0))]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            [
                "Scores",
                "AUC error",
                "AUC bounds' width",
                "AP error",
                "AP bounds' width",
                "Saved kB",
            ],
            (small_sketch(name, shape, Path(scratch)) for name, shape in SHAPES.items()),
        )
    print_table(["Weighted updates", "Largest AUC error", "Largest AP error"], [long_window()])
