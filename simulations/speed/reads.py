"""What each kind of read and each kind of row costs, in units of one update with an AUC read.

The unit is timed in turns with every piece of work, so that both meet the same noise.
"""

from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import islice
from statistics import median

import numpy as np
import pandas as pd
from river import metrics, utils
from sklearn.metrics import recall_score, roc_auc_score

import streameval as se
from simulations.shared.running import best_time, machine, print_table
from simulations.shared.streams import binormal, sigmoid

WINDOW, STEPS, ROUNDS = 100_000, 50_000, 7
ROWS = WINDOW + STEPS * ROUNDS
COST = se.Cost(fp=5, fn=100)
START = datetime(2026, 1, 1)

Y, Z = binormal(ROWS)
SCORE = sigmoid(Z - 2)
PLAIN = list(zip(Y.tolist(), SCORE.tolist(), strict=True))
LAST = slice(-WINDOW, None)


def read_auc(ev, rows):
    for y, score in rows:
        ev.update(y, score)
        value = ev.roc_auc
    return value


def read_cost(ev, rows):
    for y, score in rows:
        ev.update(y, score)
        value = ev.total_cost
    return value


def read_recall(ev, rows):
    for y, score in rows:
        ev.update(y, score)
        value = ev.confusion.recall
    return value


def read_river_recall(metric, rows):
    for y, score in rows:
        metric.update(y, score >= 0.5)
        value = metric.get()
    return value


def read_at_fpr(ev, rows):
    for y, score in rows:
        ev.update(y, score)
        point = ev.at_fpr(0.01)
    return point


def read_cheapest(ev, rows):
    for y, score in rows:
        ev.update(y, score)
        point = ev.cheapest()
    return point


def add_and_revert(ev, rows):
    for (y, score), old in rows:
        ev.update(y, score)
        ev.revert(*old)
    return ev.roc_auc


def read_auc_of(ev, rows):
    for y, score, weight, time in rows:
        ev.update(y, score, weight, time=time)
        value = ev.roc_auc
    return value


def add_predictions(monitor, rows):
    for id, score, time, amount, late in rows:
        monitor.add_prediction(score, id=id, time=time, amount=amount)
        if late:
            monitor.add_label(late, label_time=time)
    return monitor


def in_units(work, rows):
    """The median µs of a row and of a unit, after a window's rows to warm up, and the answer."""
    unit, rows, plain = partial(read_auc, se.Evaluator(window=WINDOW)), iter(rows), iter(PLAIN)
    work(islice(rows, WINDOW))
    unit(islice(plain, WINDOW))
    times = []
    for _ in range(ROUNDS):
        ours, answer = best_time(partial(work, list(islice(rows, STEPS))), 1)
        times.append((ours, best_time(partial(unit, list(islice(plain, STEPS))), 1)[0]))
    return *(median(column) / STEPS * 1e6 for column in zip(*times, strict=True)), answer


def line(name, target, work, rows, is_right):
    micros, unit, answer = in_units(work, rows)
    assert is_right(answer), name
    return name, f"{micros:.2f}", f"{micros / unit:.1f}", target


def near(truth):
    return lambda answer: abs(answer - truth) < 1e-12


def reads():
    def windowed(read):
        return partial(read, se.Evaluator(window=WINDOW, cost=COST))

    y, score, fresh = Y[LAST], SCORE[LAST], se.Evaluator(cost=COST)
    fresh.update_many(y, score)
    flagged, curve = score >= 0.5, fresh.curve()
    auc, recall = near(roc_auc_score(y, score)), near(recall_score(y, flagged))
    cost = near(5 * np.sum(flagged & ~y) + 100 * np.sum(~flagged & y))
    river = partial(read_river_recall, utils.Rolling(metrics.Recall, window_size=WINDOW))
    for name, target, work, is_right in [
        ("Update, read `roc_auc`", "", windowed(read_auc), auc),
        ("Update, read `total_cost`", 1.5, windowed(read_cost), cost),
        ("Update, read `confusion.recall`", 3, windowed(read_recall), recall),
        ("The same with river's `Rolling(Recall)`", "", river, recall),
        ("Update, read `at_fpr(0.01)`", 15, windowed(read_at_fpr), curve.at_fpr(0.01).__eq__),
        ("Update, read `cheapest()`", 15, windowed(read_cheapest), curve.cheapest().__eq__),
    ]:
        yield line(name, target, work, PLAIN, is_right)
    yield reverts()


def reverts():
    ev = se.Evaluator()
    ev.update_many(Y[LAST], SCORE[LAST])
    rows = zip(PLAIN, PLAIN[LAST] + PLAIN, strict=False)
    auc = near(roc_auc_score(Y[LAST], SCORE[LAST]))
    return line("Update, and revert an old row", 5, partial(add_and_revert, ev), rows, auc)


def inputs():
    """Each goes through a window of 100,000 seconds, and is followed by a read of the AUC."""
    rng, seconds, ones = np.random.default_rng(1), np.arange(ROWS), np.ones(ROWS)
    moments = [START + timedelta(seconds=second) for second in range(ROWS)]
    stamps = np.array(moments, "datetime64[ns]")
    is_odd = (seconds >= WINDOW) & (seconds % 2 == 1)
    behind = seconds - is_odd * rng.integers(0, WINDOW - 1, ROWS)
    too_late = seconds - is_odd * 2 * WINDOW
    y, score = Y.tolist(), SCORE.tolist()
    decimals = {1: map(Decimal, map(repr, score)), 2: [Decimal(1)] * ROWS}
    weighed = np.where(is_odd, -WINDOW, seconds)  # as if the others were too old
    for name, given, time in [
        ("NumPy scalars", {0: Y.astype("i1"), 1: SCORE, 2: ones.astype("f4"), 3: seconds}, seconds),
        ("`Decimal` scores and weights", decimals, seconds),
        ("`datetime`", {3: moments}, seconds),
        ("`np.datetime64`", {3: stamps}, seconds),
        ("`pd.Timestamp`, with a zone", {3: pd.DatetimeIndex(stamps, tz="Asia/Tokyo")}, seconds),
        ("Every other row has weight 0", {2: (1.0 - is_odd).tolist()}, weighed),
        ("Every other row is anywhere in the window", {3: behind.tolist()}, behind),
        ("Every other row is too late", {3: too_late.tolist()}, too_late),
    ]:  # fmt: skip
        columns = dict(enumerate([y, score, ones.tolist(), seconds.tolist()])) | given
        inside = time > time.max() - WINDOW
        work = partial(read_auc_of, se.Evaluator(window=f"{WINDOW}s"))
        rows = zip(*columns.values(), strict=True)
        yield line(name, 5, work, rows, near(roc_auc_score(Y[inside], SCORE[inside])))


def monitor_rows(delay=5_000):
    def is_right(monitor):
        known = Y & (np.arange(ROWS) < ROWS - delay)
        return near(roc_auc_score(known[LAST], SCORE[LAST]))(monitor.report().window.roc_auc)

    ids = [f"payment-{row:012}" for row in range(ROWS)]
    late = [None] * delay + [id if y else None for id, y in zip(ids, Y, strict=True)]
    times = (START.timestamp() + np.arange(ROWS)).tolist()
    rows = zip(ids, SCORE.tolist(), times, (100 * SCORE).tolist(), late, strict=False)
    cost = se.Cost(fp=5, fn="amount")
    monitor = se.Monitor(every="1d", window=WINDOW, silence="negative", cost=cost)
    name = "`Monitor.add_prediction`, and `add_label` for 1%"
    yield line(name, 10, partial(add_predictions, monitor), rows, is_right)


def late_label_seconds(window, labels=300):
    y, z = binormal(window)
    monitor = se.Monitor(window=window, silence="negative")
    monitor.add_predictions(z, id=np.arange(window))
    frauds = np.random.default_rng(0).permutation(np.flatnonzero(y))[:labels]
    times = [best_time(partial(monitor.add_labels, [id]), 1)[0] for id in frauds]
    truth = roc_auc_score(np.isin(np.arange(window), frauds), z)
    assert near(truth)(monitor.report().window.roc_auc)
    return np.mean(times[10:])  # the first makes room for labels


def trace_seconds(rows):
    y, z = binormal(rows)

    def run():
        monitor = se.Monitor(trace=10_000)
        monitor.add_predictions(z, label=y)
        return monitor.report().trace

    seconds, trace = best_time(run, 2 if rows < 10**7 else 1)
    assert abs(trace[-1].overall.roc_auc - roc_auc_score(y, z)) < 1e-5
    return seconds


def growth():
    for name, measure, sizes, target in [
        ("One late label, by window", late_label_seconds, (10**5, 10**6), "2x"),
        ("`trace=10000`, by rows", trace_seconds, (10**5, 10**6), ""),
        ("The same, past `max_bins`", trace_seconds, (2 * 10**6, 2 * 10**7), ""),
    ]:
        small, large = map(measure, sizes)
        times = (
            f"{1e3 * it:,.2f} ms at {size:,}"
            for it, size in zip((small, large), sizes, strict=True)
        )
        yield name, *times, f"{large / small:.1f}x", target


if __name__ == "__main__":
    print(f"{machine()}\n")
    lines = (row for part in (reads, inputs, monitor_rows) for row in part())
    print_table(["Work", "µs a row", "Units", "Target"], lines)
    print_table(["Work", "Small", "Ten times as large", "Ratio", "Target"], growth())
