"""What drift detection adds to `streameval evaluate` on a file of 5M rows."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from simulations.shared.running import best_times, byte_compile, machine, print_table
from simulations.shared.streams import binormal, sigmoid

RUNS = {
    "Scores and labels": ([], "15%"),
    "With daily periods and a cost": (["--every", "1d", "--cost-fn", "100"], "15%"),
    "With 10 segments": (["--segment", "region"], "25%"),
}


def write_file(path, rows):
    """A healthy stream, until the positives lose half their signal at four fifths of the way."""
    y, z = binormal(rows, prevalence=0.005)
    z -= y * (np.arange(rows) >= 0.8 * rows)
    columns = {
        "score": sigmoid(z).round(8),
        "label": y.astype(np.int8),
        "time": np.datetime64("2025-01-01", "s") + 2 * np.arange(rows),
        "region": np.random.default_rng(1).integers(10, size=rows),
    }
    pyarrow.csv.write_csv(pa.table(columns), path)


def evaluate(path, options):
    command = [sys.executable, "-m", "streameval", "evaluate", path, "--json", *options]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def measure(path, rows, name, options, target):
    runs = [partial(evaluate, path, options + more) for more in (["--no-drift"], [])]
    (without, plain), (watched, report) = best_times(runs, 3)
    assert report["overall"] == plain["overall"] and not plain["alarms"]
    assert any(a["kind"] == "ranking" and a["row"] > 0.8 * rows for a in report["alarms"])
    return name, f"{without:.2f} s", f"{watched:.2f} s", f"{watched / without - 1:.0%}", target


def main(rows=5_000_000):
    print(f"{rows:,} simulated rows in a CSV file; {machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scores.csv"
        write_file(path, rows)
        byte_compile()
        print_table(
            ["`evaluate`", "With `--no-drift`", "With alarms", "Added", "Target"],
            (measure(path, rows, name, *run) for name, run in RUNS.items()),
        )


if __name__ == "__main__":
    main()
