"""How long `add_prediction` waits while another thread reports, and that no row is lost.

Four threads add rows at a steady rate to a monitor that has 60 days of history. The same run with
no reports shows the pauses that a monitor makes in any case, to count the rows that have gathered.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.metrics import roc_auc_score

import streameval as se
from simulations.shared.running import machine, print_table
from simulations.shared.streams import binormal

THREADS = 4
DAYS = 60
CHANNELS = ("shop", "web", "atm")


def measure(history, rate, seconds, has_reports):
    """Return a line of the table, once the monitor is known to hold every row."""
    count = history + int(rate * seconds)
    labels, scores = binormal(count)
    times = np.arange(count) * (DAYS * 86_400 / history)
    columns = {"score": scores, "id": np.arange(count), "time": times, "label": labels}
    columns["segment"] = np.resize(CHANNELS, count)
    monitor = se.Monitor(every="1d", maturity="7d")
    monitor.add_predictions(**{name: column[:history] for name, column in columns.items()})
    monitor.report()
    start = time.perf_counter()

    def add(first):
        waits = []
        for row in range(history + first, count, THREADS):
            values = {name: column[row].item() for name, column in columns.items()}
            if (early := start + (row - history) / rate - time.perf_counter()) > 0:
                time.sleep(early)
            before = time.perf_counter()
            monitor.add_prediction(**values)
            waits.append(time.perf_counter() - before)
        return waits

    reports = []
    with ThreadPoolExecutor(THREADS) as pool:
        adders = [pool.submit(add, first) for first in range(THREADS)]
        while has_reports and not all(adder.done() for adder in adders):
            before = time.perf_counter()
            monitor.report()
            reports.append(time.perf_counter() - before)
        waits = np.concatenate([adder.result() for adder in adders])
    overall = monitor.report().overall
    assert overall.n == count, f"{count - overall.n:,} rows were lost"
    low, high = overall.roc_auc_bounds
    assert low - 1e-9 <= roc_auc_score(labels, scores) <= high + 1e-9
    figures = max(reports, default=0), np.quantile(waits, 0.99), waits.max()
    return f"{rate:,}", len(reports), *(f"{1e3 * figure:,.2f}" for figure in figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--history", type=int, default=600_000, help="rows before the threads")
    parser.add_argument("--seconds", type=float, default=10, help="of each run")
    options = parser.parse_args()
    print(f"{machine()}\n")
    print_table(
        ["Rows a second", "Reports", "Longest report, ms", "Wait at 99%, ms", "Longest wait, ms"],
        (
            measure(options.history, rate, options.seconds, has_reports)
            for rate in (1_000, 10_000)
            for has_reports in (False, True)
        ),
    )
