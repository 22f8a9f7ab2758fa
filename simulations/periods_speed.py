"""A 5M-row CSV to overall and daily ROC-AUC and AP, beside pandas with scikit-learn.

Each is a fresh process, timed from start to finish, imports included.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from simulations.common import best_time, machine, print_table
from simulations.streams import binormal, sigmoid

DAYS = 90

PEER = """
import json, sys
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score
frame = pd.read_csv(sys.argv[1], parse_dates=["time"], engine=sys.argv[2])
days = [day for _, day in frame.groupby(frame["time"].dt.floor("D"))]
metrics = roc_auc_score, average_precision_score
print(json.dumps([[f(rows["label"], rows["score"]) for f in metrics] for rows in [frame, *days]]))
"""


def write_csv(path, rows):
    y, z = binormal(rows)
    time = np.datetime64("2025-01-01", "s") + np.arange(rows) * (DAYS * 86_400) // rows
    table = pa.table({"time": time, "score": sigmoid(z - 3), "label": y.astype(np.int8)})
    csv.write_csv(table, path)


def run(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def evaluate(path, *options):
    report = run("-m", "streameval", "evaluate", path, "--every", "1d", "--json", *options)
    return [[s["roc_auc"], s["average_precision"]] for s in [report["overall"], *report["periods"]]]


def results(path):
    peer_time, expected = best_time(lambda: run("-c", PEER, path, "c"), 2)
    yield "pandas and scikit-learn", f"{peer_time:.1f} s", "1.00", ""
    contenders = {
        "the same, with pandas' pyarrow engine": lambda: run("-c", PEER, path, "pyarrow"),
        "`streameval evaluate --every 1d`": lambda: evaluate(path),
        "the same, with `--no-drift`": lambda: evaluate(path, "--no-drift"),
    }
    for name, work in contenders.items():
        seconds, found = best_time(work, 2)
        error = np.abs(np.subtract(found, expected))
        # The days are exact. All 5M scores together are more than the default max_bins.
        assert error[1:].max() < 1e-9
        assert error[0].max() < 1e-4
        gaps = f"{error[1:].max():.0e}, {error[0].max():.0e}"
        yield name, f"{seconds:.1f} s", f"{seconds / peer_time:.2f}", gaps


def main(rows=5_000_000):
    print(f"{rows:,} simulated rows over {DAYS} days, 1% positives; {machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "predictions.csv")
        write_csv(path, rows)
        header = ["Tool", "Time", "Ratio (target 0.5)", "Largest difference: daily, overall"]
        print_table(header, results(path))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
