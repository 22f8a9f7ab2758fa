"""Memory and import time, each measured in a fresh process. Needs Linux."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import streameval as se
from simulations.shared.running import machine, print_table
from simulations.shared.streams import binormal


def resident(field):
    """The process's resident memory in bytes: VmRSS now, or VmHWM at its peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def window_bytes(read, window=1_000_000):
    """Bytes a row, at the most, while a window turns over four times."""
    ev, before, held = se.Evaluator(window=window), resident("VmRSS"), 0
    for seed in range(5 * window // 10_000):
        y, score = binormal(10_000, seed=seed)
        for row in zip(y.tolist(), score.tolist(), strict=True):
            ev.update(*row)
            if read:
                _ = ev.at_fpr(0.01) if read == "points" else ev.roc_auc
        held = max(held, resident("VmRSS"))
        if read:
            _ = ev.average_precision
    assert ev.n == window
    return (held - before) / window, (resident("VmHWM") - before) / window


def default_evaluator():
    """The whole process's peak in MB, after 1e7 rows and after 1e8."""
    ev, peaks = se.Evaluator(), []
    for seed in range(1, 1001):
        ev.update_many(*binormal(100_000, seed=seed))
        if seed in (100, 1000):
            assert abs(ev.roc_auc - 0.92135) < 0.002  # the true AUC is Phi(sqrt(2))
            peaks.append(resident("VmHWM") / 1e6)
    return peaks


def import_seconds(statements):
    """The least time of each, taking turns, and with bytecode cached as after an install."""
    timed = "import time; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}

        def run(statement):
            command = [sys.executable, "-c", timed.format(statement)]
            return float(subprocess.check_output(command, env=env))

        return np.min([list(map(run, statements)) for _ in range(15)], axis=0)


def fresh(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def results():
    for read, how in [
        (None, "never read"),
        ("areas", "read at every row"),
        ("points", "with an operating point read at every row"),
    ]:
        held, peak = fresh(window_bytes, read)
        yield (
            f"Window of 1M rows, {how}",
            f"{held:.0f} bytes a row (peak {peak:.0f})",
            "" if read == "points" else "120",
        )
    early, late = fresh(default_evaluator)
    yield (
        "Default evaluator, peak of the process",
        f"{early:.0f} MB at 1e7 rows, {late:.0f} MB at 1e8",
        "flat, under 200",
    )
    statements = ["import streameval", "import streameval; streameval.Evaluator()"]
    numpy, *ours = import_seconds(["import numpy", *statements])
    for statement, seconds in zip(statements, ours, strict=True):
        yield (
            f"`{statement}`",
            f"{seconds * 1e3:.0f} ms, {seconds / numpy:.2f}x `import numpy`",
            "2x",
        )


if __name__ == "__main__":
    print(f"{machine()}\n")
    print_table(["", "Measured", "Target"], results())
