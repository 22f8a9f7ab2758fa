"""The service's durable rate, memory and report time as predictions pile up, beside bare SQLite.

    python -m simulations.speed.service [MILLIONS OF ROWS]

Two clients post simulated predictions with random ids, 1,000 at a time and 400,000 to a day, and
no label comes. A third asks for the report every two seconds. Bare SQLite is given the first
million of the same rows, ready parsed, and commits each 1,000 as durably. Linux only.
"""

import json
import sqlite3
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from simulations.shared.live import Live
from simulations.shared.running import machine, print_table

BATCH, MILLION = 1_000, 1_000_000
START, STEP = 1_736_000_000, 86_400 / 400_000
OPTIONS = ["--silence", "negative", "--every", "1d", "--window", "100000", "--cost-fn", "amount"]


def batches(million):
    rng = np.random.default_rng(million)
    for first in range(million * MILLION, (million + 1) * MILLION, BATCH):
        digits = rng.bytes(16 * BATCH).hex()
        ids = [digits[at : at + 32] for at in range(0, len(digits), 32)]
        times = (START + STEP * np.arange(first, first + BATCH)).round(3)
        columns = rng.beta(1, 8, BATCH), times, rng.lognormal(3, 1, BATCH).round(2)
        yield list(zip(ids, *(column.tolist() for column in columns), strict=True))


def body(rows):
    lines = (f'{{"id":"{i}","score":{s},"time":{t},"amount":{a}}}' for i, s, t, a in rows)
    return "\n".join(lines).encode()


def bare_sqlite(path, key):
    """Rows a second. Without a key, no label could find its row, nor a retry be noticed."""
    rows = list(batches(0))
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            f"CREATE TABLE rows (id TEXT {key}, score REAL, time REAL, amount REAL)"
        )
        start = time.perf_counter()
        for batch in rows:
            database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", batch)
            database.commit()
        return MILLION / (time.perf_counter() - start)


def load(live, kind, bodies):
    """The seconds that these posts take, and those of each report that was read meanwhile."""
    waits, done = [], threading.Event()

    def read():
        while not done.wait(2 if waits else 0.5):
            start = time.perf_counter()
            live.report()
            waits.append(time.perf_counter() - start)

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(2) as clients:
        reading, start = reader.submit(read), time.perf_counter()
        try:
            list(clients.map(lambda data: live.post(kind, data), bodies))
        finally:
            done.set()
        seconds = time.perf_counter() - start
        reading.result()
    return seconds, waits


def grow(live, folder, millions, frauds, scores):
    for million in range(millions):
        rows = list(batches(million))
        scores += [np.array([row[1] for row in batch]) for batch in rows]
        frauds += [(batch[0][0], batch[0][1]) for batch in rows]
        frauds += [(batch[1][0], batch[1][1]) for batch in rows]
        cpu = live.cpu_seconds()
        seconds, waits = load(live, "predictions", list(map(body, rows)))
        if million + 1 in (1, 2, 5, millions):
            yield (
                f"{million + 1}M",
                f"{MILLION / seconds:,.0f}",
                f"{MILLION / (live.cpu_seconds() - cpu):,.0f}",
                f"{statistics.median(waits):.2f} / {max(waits):.2f} s",
                f"{live.megabytes():.0f} / {live.megabytes('VmHWM'):.0f} MB",
                f"{sum(file.stat().st_size for file in folder.iterdir()) / 1e6:,.0f} MB",
            )


def label(live, frauds, scores):
    """Labels a second, for rows from all over the disk. Checks the report that results."""
    order = np.random.default_rng(0).permutation(len(frauds)).reshape(-1, BATCH)
    bodies = [json.dumps([{"id": frauds[i][0], "label": 1} for i in part]) for part in order]
    seconds, _ = load(live, "labels", bodies)
    report, score = live.report(), np.concatenate(scores)
    assert report["rows"]["pending"] == len(score) - len(frauds)
    assert (report["overall"]["n"], report["overall"]["positives"]) == (len(score), len(frauds))
    low, high = report["overall"]["roc_auc_bounds"]
    assert low <= roc_auc_score(np.arange(len(score)) % BATCH < 2, score) <= high
    return len(frauds) / seconds


def main(millions=10):
    print(f"{machine()}\n")
    frauds, scores = [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "state")
        with Live("--state", folder, *OPTIONS) as live:
            print_table(
                ["Pending rows", "Rows a second, last million", "Rows a CPU second",
                 "Report, median / longest", "Memory, now / peak", "Disk"],
                grow(live, folder, millions, frauds, scores),
            )  # fmt: skip
            labels = label(live, frauds, scores)
        start = time.perf_counter()
        with Live("--state", folder, *OPTIONS) as live:
            assert live.report()["overall"]["positives"] == len(frauds)
            restart = time.perf_counter() - start
        keyed = bare_sqlite(Path(scratch, "keyed"), "PRIMARY KEY")
        plain = bare_sqlite(Path(scratch, "plain"), "")
    print_table(
        ["In the same run", "Result"],
        [
            ("Bare SQLite, first million, keyed by id", f"{keyed:,.0f} rows a second"),
            ("Bare SQLite, first million, no key", f"{plain:,.0f} rows a second"),
            (f"Labels for random rows of the {millions}M", f"{labels:,.0f} a second"),
            ("From a start after kill -9 to a report", f"{restart:.1f} s"),
        ],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
