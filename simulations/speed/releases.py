"""This checkout beside another, such as the last release: the service, and a large CSV.

    python -m simulations.speed.releases FOLDER

FOLDER holds the other checkout, with its kernel built. The two take turns, so that both meet the
same noise. The work is that of service.py and of large_csv.py.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from simulations.shared.live import Live
from simulations.shared.running import best_times, machine, print_table
from simulations.speed import large_csv as periods_speed
from simulations.speed import service as service_speed

MILLIONS, BATCHES_A_TURN = 4, 250


def inside(checkout):
    """What makes a process of Python import that checkout."""
    return {"cwd": checkout, "env": os.environ | {"PYTHONPATH": str(checkout)}}


def service_seconds(checkouts, scratch):
    seconds = np.zeros(len(checkouts))
    with ExitStack() as stack:
        services = [
            stack.enter_context(
                Live("--state", scratch / str(n), *service_speed.OPTIONS, **inside(checkout))
            )
            for n, checkout in enumerate(checkouts)
        ]
        for million in range(MILLIONS):
            bodies = list(map(service_speed.body, service_speed.batches(million)))
            for first in range(0, len(bodies), BATCHES_A_TURN):
                turn = bodies[first : first + BATCHES_A_TURN]
                seconds += [service_speed.load(it, "predictions", turn)[0] for it in services]
        assert {it.report()["overall"]["n"] for it in services} == {MILLIONS * 1_000_000}
    return seconds


def daily_aucs(checkout, path):
    command = [sys.executable, "-m", "streameval", "evaluate", path, "--every", "1d", "--json"]
    done = subprocess.run(command, capture_output=True, check=True, **inside(checkout))
    return [period["roc_auc"] for period in json.loads(done.stdout)["periods"]]


def file_seconds(checkouts, scratch):
    periods_speed.write_csv(path := scratch / "log.csv", 5_000_000)
    seconds, found = zip(
        *best_times(partial(daily_aucs, it, path) for it in checkouts), strict=True
    )
    assert np.allclose(*found, rtol=0, atol=1e-9)
    return seconds


def main(other):
    checkouts = Path(__file__).resolve().parents[2], Path(other).resolve()
    print(f"{machine()}\n")
    with tempfile.TemporaryDirectory() as scratch:
        found = {
            f"{MILLIONS}M rows posted in batches of 1,000": service_seconds(
                checkouts, Path(scratch)
            ),
            "A CSV of 5M rows, with daily periods": file_seconds(checkouts, Path(scratch)),
        }
    print_table(
        ["Work", "This checkout", "The other", "Ratio"],
        [(name, f"{a:.1f} s", f"{b:.1f} s", f"{a / b:.2f}") for name, (a, b) in found.items()],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
