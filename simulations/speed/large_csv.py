"""A 5M-row CSV to overall and daily ROC-AUC and AP, beside Arrow, Polars and pandas.

Each is a fresh process, timed from start to finish, imports included. So is a file of two rows,
beside the imports that no run can do without.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from simulations.shared.running import best_times, byte_compile, machine, print_table
from simulations.shared.streams import binormal, sigmoid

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

POLARS = """
import json, sys
import polars as pl
from rapidstats.metrics import average_precision, roc_auc
frame = pl.read_csv(sys.argv[1], try_parse_dates=True)
days = frame.with_columns(day=pl.col("time").dt.date()).partition_by("day")
metrics = roc_auc, average_precision
print(json.dumps([[f(rows["label"], rows["score"]) for f in metrics] for rows in [frame, *days]]))
"""

ARROW = "import sys, pyarrow.csv; print(len(pyarrow.csv.read_csv(sys.argv[1])))"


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


def results(path, rows):
    contenders = {
        "pandas and scikit-learn": lambda: run("-c", PEER, path, "c"),
        "Polars and rapidstats": lambda: run("-c", POLARS, path),
        "`streameval evaluate --every 1d`": lambda: evaluate(path),
        "the same, with `--no-drift`": lambda: evaluate(path, "--no-drift"),
    }
    (arrow, count), *others = best_times([lambda: run("-c", ARROW, path), *contenders.values()], 3)
    assert count == rows
    timed = dict(zip(contenders, others, strict=True))
    (pandas, expected), (polars, _), *_ = timed.values()
    yield "`pyarrow.csv.read_csv` alone", *ratios(arrow, arrow, polars, pandas), ""
    for name, (seconds, found) in timed.items():
        error = np.abs(np.subtract(found, expected))
        # The days are exact. All 5M scores together are more than the default max_bins.
        assert error[1:].max() < 1e-9
        assert error[0].max() < 1e-4
        gaps = f"{error[1:].max():.0e}, {error[0].max():.0e}"
        yield name, *ratios(seconds, arrow, polars, pandas), gaps


def ratios(seconds, *peers):
    return f"{seconds:.2f} s", *(f"{seconds / peer:.2f}" for peer in peers)


def two_rows(path):
    path.write_text("label,score\n0,0.1\n1,0.8\n")
    (imports, _), (ours, report) = best_times(
        [
            lambda: run("-c", "import pyarrow.csv, numpy; print(0)"),
            lambda: run("-m", "streameval", "evaluate", path, "--json"),
        ]
    )
    assert (report["overall"]["n"], report["overall"]["roc_auc"]) == (2, 1)
    return f"{imports:.2f} s", *ratios(ours, imports)


def main(rows=5_000_000):
    print(f"{rows:,} simulated rows over {DAYS} days, 1% positives; {machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "predictions.csv")
        write_csv(path, rows)
        byte_compile()
        header = [
            "Tool",
            "Time",
            "Of Arrow's (target 4)",
            "Of Polars' (target 0.4)",
            "Of pandas'",
            "Largest difference: daily, overall",
        ]
        print_table(header, results(path, rows))
        header = ["`import pyarrow.csv, numpy`", "`evaluate` of two rows", "Ratio (target 2)"]
        print_table(header, [two_rows(path)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
