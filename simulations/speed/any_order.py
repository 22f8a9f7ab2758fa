"""What it costs to evaluate a Parquet file whose rows are shuffled, beside the sorted file.

    python -m simulations.speed.any_order time [ROWS]      5M rows: at most twice the time
    python -m simulations.speed.any_order memory [ROWS]    50M rows: under 2 GB

Each run is a fresh process, timed from start to finish, imports included.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, ndtri

from simulations.shared.running import best_times, byte_compile, machine, print_table

DAYS, PIECE = 90, 2**20
OPTIONS = ["--every", "1d", "--window", "7d", "--retention", "30d", "--json"]


def rows_numbered(numbers, total):
    """Simulated rows, each a function of its number, so that any order can be written in pieces."""
    label = (numbers * np.sqrt(2)) % 1 < 0.01
    score = expit(ndtri(((numbers + 1) * np.sqrt(3)) % 1) + 2 * label - 3)
    time = np.datetime64("2025-01-01", "us") + numbers * (DAYS * 86_400_000_000 // total)
    return pa.table({"time": time, "score": score, "label": label})


def write(path, numbers):
    pieces = np.array_split(numbers, len(numbers) // PIECE + 1)
    with pq.ParquetWriter(path, rows_numbered(numbers[:1], 1).schema) as writer:
        for piece in pieces:
            writer.write_table(rows_numbered(piece, len(numbers)))


def write_all(paths, rows):
    numbers = np.arange(rows)
    orders = numbers, np.random.default_rng(0).permutation(numbers), np.roll(numbers, -1)
    for path, order in zip(paths, orders, strict=True):
        write(path, order)


def evaluate(path):
    """Return the areas of all rows, the window and each day, and the peak memory in bytes."""
    command = [sys.executable, "-m", "streameval", "evaluate", path, *OPTIONS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        report = json.load(process.stdout)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1_024
    parts = [report["overall"], report["window"], *report["periods"]]
    return [(part["n"], part["roc_auc"], part["average_precision"]) for part in parts], peak


def main(target="time", rows=None):
    rows = int(rows or {"time": 5_000_000, "memory": 50_000_000}[target])
    print(f"{rows:,} simulated rows over {DAYS} days, `{' '.join(OPTIONS)}`; {machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("sorted", "shuffled", "oldest row last")]
        # In a process of its own, as a child's peak memory starts at that of its parent.
        with ProcessPoolExecutor(1, get_context("spawn")) as writer:
            writer.submit(write_all, paths, rows).result()
        byte_compile()
        timed = best_times(
            [partial(evaluate, path) for path in paths], 5 if target == "time" else 1
        )
    (base, (expected, _)), table = timed[0], []
    for path, (seconds, (found, peak)) in zip(paths, timed, strict=True):
        assert np.allclose(found, expected, rtol=1e-9, atol=0)
        table.append(
            [path.name, f"{seconds:.1f} s", f"{seconds / base:.2f}", f"{peak / 1e9:.2f} GB"]
        )
    print_table(["Order", "Time", "Of the sorted file's (target 2)", "Peak (target 2 GB)"], table)


if __name__ == "__main__":
    main(*sys.argv[1:])
