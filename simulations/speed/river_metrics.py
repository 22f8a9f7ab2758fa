"""`update` then `get` on our river metrics and on river's rolling ones, with a full window."""

import numpy as np
from river import metrics
from sklearn.metrics import average_precision_score, roc_auc_score

from simulations.shared.running import best_time, machine, print_table
from streameval import online

REPEATS = 3
PAIRS = (
    (online.ROCAUC, metrics.RollingROCAUC, roc_auc_score),
    (online.AveragePrecision, metrics.RollingPRAUC, average_precision_score),
)


def time_steps(metric, window, steps):
    """Seconds a step, the last value, and the labels and scores that it covers. 1% positives."""
    rng = np.random.default_rng(0)
    y = rng.random(window + steps * REPEATS) < 0.01
    p = 1 / (1 + np.exp(3 - rng.normal(size=len(y)) - 2 * y))
    rows = [(a, {False: 1 - b, True: b}) for a, b in zip(y.tolist(), p.tolist(), strict=True)]
    for row in rows[:window]:
        metric.update(*row)
    metric.get()
    parts = iter([rows[start : start + steps] for start in range(window, len(rows), steps)])

    def work():
        for y_true, y_pred in next(parts):
            metric.update(y_true, y_pred)
            value = metric.get()
        return value

    seconds, value = best_time(work, REPEATS)
    return seconds / steps, value, y[-window:], p[-window:]


def rows():
    for ours, theirs, reference in PAIRS:
        for window in (1_000, 10_000, 100_000):
            our_time, value, y, p = time_steps(ours(window), window, 50_000)
            np.testing.assert_allclose(value, reference(y, p), rtol=0, atol=1e-12)
            their_time, *_ = time_steps(theirs(window), window, 50_000_000 // window)
            yield (
                *(f"`{ours.__name__}`, `{theirs.__name__}`", f"{window:,}"),
                *(f"{our_time * 1e6:.2f}", f"{their_time * 1e6:,.1f}"),
                f"{their_time / our_time:,.0f}x",
            )


if __name__ == "__main__":
    print(machine(), end="\n\n")
    print_table(("Metrics", "Window", "streameval, µs", "river, µs", "Speed-up"), rows())
