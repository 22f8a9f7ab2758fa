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

ROWS = 5_000_000

RUNS = {
    "Scores and labels": [],
    "With daily periods and a cost": ["--time", "time", "--every", "1d", "--cost-fn", "100"],
    "With 10 segments": ["--segment", "region"],
}


def write_file(path):
    """A healthy stream, until the positives lose half their signal at four fifths of the way."""
    y, z = binormal(ROWS, prevalence=0.005)
    z -= y * (np.arange(ROWS) >= 0.8 * ROWS)
    columns = {
        "score": sigmoid(z).round(8),
        "label": y.astype(np.int8),
        "time": np.datetime64("2025-01-01", "s") + 2 * np.arange(ROWS),
        "region": np.random.default_rng(1).integers(10, size=ROWS),
    }
    pyarrow.csv.write_csv(pa.table(columns), path)


def evaluate(path, options):
    command = [sys.executable, "-m", "streameval", "evaluate", path, "--json", *options]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def measure(path, name, options):
    runs = [partial(evaluate, path, options + more) for more in (["--no-drift"], [])]
    (without, plain), (watched, report) = best_times(runs)
    assert report["overall"] == plain["overall"] and not plain["alarms"]
    assert any(a["kind"] == "ranking" and a["row"] > 0.8 * ROWS for a in report["alarms"])
    return name, f"{without:.2f} s", f"{watched:.2f} s", f"{watched / without - 1:.0%}"


def main():
    print(f"{ROWS:,} simulated rows in a CSV file; {machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scores.csv"
        write_file(path)
        byte_compile()
        print_table(
            ["`evaluate`", "With `--no-drift`", "With alarms", "Added"],
            (measure(path, name, options) for name, options in RUNS.items()),
        )


if __name__ == "__main__":
    main()
