"""A daily job over months: its time and memory, its answers, and what a crash leaves of it.

    growth   a late day's run against the fifth, each a process of its own
    same     daily runs against one run over all their files
    kills    runs that are killed at random, or that meet a full disk

`growth --days 30 --per-day 1000000` is the large job. Every part stops at a wrong answer.
It needs Linux.
"""

import argparse
import json
import math
import re
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import streameval as se
from simulations.shared.running import machine, print_table
from tests.service.rigs import DAY, START, assert_alike

LONGEST_DELAY = 30  # days
OPTIONS = [
    "--id",
    "id",
    "--segment",
    "channel",
    "--silence",
    "negative",
    "--every",
    "1d",
    "--maturity",
    "30d",
    "--retention",
    "120d",
    "--threshold",
    "2",
    "--cost-fn",
    "amount",
    "--cost-fp",
    "5",
]

# The peak that the system gives for a child process may be its parent's.
_TELLING_ITS_MEMORY = """
import atexit, runpy, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
runpy.run_module("streameval", run_name="__main__")
"""


class Day(NamedTuple):
    """A day's files as arguments, and what all the days so far must come to."""

    files: list[str]
    rows: int
    positives: int
    caught: int


def write_days(folder: Path, days: int, per_day: int) -> Iterator[Day]:
    """Write a day at a time of a model that gets worse after three quarters of the days."""
    random, chargebacks = np.random.default_rng(24), np.empty((0, 3), np.int64)
    for day in range(days):
        ids = day * per_day + np.arange(per_day)
        times = START + ids * DAY // per_day
        is_fraud = random.random(per_day) < 0.02
        scores = random.normal(size=per_day) + is_fraud * (2.5 if day < 0.75 * days else 1.5)
        known = times + random.exponential(5 * DAY, per_day).clip(max=LONGEST_DELAY * DAY)
        new = np.stack([ids, known.astype(np.int64), scores >= 2], axis=1)[is_fraud]
        chargebacks = np.concatenate([chargebacks, new])
        due_day = (chargebacks[:, 1] - START) // DAY
        today, so_far = chargebacks[due_day == day], chargebacks[due_day <= day]
        predictions, labels = folder / f"p{day}.parquet", folder / f"l{day}.parquet"
        columns = {
            "id": ids,
            "time": times,
            "score": scores,
            "amount": random.lognormal(3, 1, per_day).round(2),
            "channel": random.choice(["web", "app", "shop"], per_day),
        }
        pq.write_table(pa.table(columns), predictions)
        pq.write_table(pa.table({"id": today[:, 0], "label_time": today[:, 1]}), labels)
        files = [str(predictions), "--labels", str(labels)]
        yield Day(files, (day + 1) * per_day, len(so_far), int(so_far[:, 2].sum()))


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-c", _TELLING_ITS_MEMORY, "evaluate", "--json", *map(str, arguments)]


def evaluate(*arguments: object) -> tuple[dict, float, float]:
    """Return a run's report, its seconds and its peak memory in MB."""
    start = time.perf_counter()
    done = subprocess.run(command(*arguments), capture_output=True, text=True)
    seconds = time.perf_counter() - start
    assert done.returncode == 0, done.stderr
    kibibytes = int(re.search(r"VmHWM:\s*(\d+)", done.stderr)[1])
    return json.loads(done.stdout), seconds, kibibytes * 1_024 / 1e6


def check(report: dict, day: Day) -> None:
    overall = report["overall"]
    assert (overall["n"], overall["positives"]) == (day.rows, day.positives)
    assert not day.positives or math.isclose(overall["recall"], day.caught / day.positives)


def growth(folder: Path, given: argparse.Namespace) -> None:
    state, measured = folder / "state", []
    for day in write_days(folder, given.days, given.per_day):
        report, seconds, memory = evaluate(*day.files, "--state", state, *OPTIONS)
        check(report, day)
        measured.append((seconds, memory, state.stat().st_size / 1e6))
        Path(day.files[0]).unlink()
    fifth = min(5, given.days)
    shown = sorted({fifth, given.days, *range(10, given.days, 10)})
    print_table(
        ["Day", "Seconds", "Peak MB", "State MB", "Rows a second"],
        (
            [
                n,
                *(f"{x:,.1f}" for x in measured[n - 1]),
                f"{given.per_day / measured[n - 1][0]:,.0f}",
            ]
            for n in shown
        ),
    )
    seconds, memory, _ = np.array(measured).T
    print(
        f"Day {given.days} against day {fifth}: {seconds[-1] / seconds[fifth - 1]:.2f} times the "
        f"time, and {memory[-1] / memory[fifth - 1]:.2f} times the memory. On the worst days: "
        f"{memory.max():,.0f} MB, and {given.per_day / seconds.max():,.0f} rows a second.\n"
    )


def same(folder: Path, given: argparse.Namespace) -> None:
    files = []
    for number, day in enumerate(write_days(folder, given.days, given.per_day)):
        daily, _, _ = evaluate(*day.files, "--state", folder / "state", *OPTIONS * (not number))
        check(daily, day)
        files += day.files
    whole, _, _ = evaluate(*files, *OPTIONS, "--max-bins", 16_384)  # a daily job's default
    assert_alike(daily, whole)
    incidents = len(whole["incidents"])
    print(f"{given.days} daily runs give the report of one run. Incidents: {incidents}.\n")


def kills(folder: Path, given: argparse.Namespace) -> None:
    *earlier, last = write_days(folder, 4, given.per_day)
    (job := folder / "job").mkdir()
    saved, state = folder / "saved", job / "state"
    evaluate(*(file for day in earlier for file in day.files), "--state", saved, *OPTIONS)
    arguments, before = [*last.files, "--state", state], se.load(saved).report().to_dict()
    shutil.copy(saved, state)
    check(evaluate(*arguments)[0], last)
    after = se.load(state).report().to_dict()

    def run(delay: float | None = None, **popen: object) -> tuple[int, float]:
        """Return a run's status, and for how long it wrote. Kill it `delay` into its writing."""
        shutil.copy(saved, state)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command(*arguments), **quiet, **popen) as process:
            while process.poll() is None and not (job / "state-journal").exists():
                time.sleep(0.001)
            start = time.perf_counter()
            if delay is not None:
                time.sleep(delay)
                process.kill()
        return process.returncode, time.perf_counter() - start

    def outcome() -> str:
        """Return what is left, once it is known that the same run then finishes the work."""
        left = se.load(state).report().to_dict()
        assert left in (before, after)
        se.evaluate(last.files[0], labels=last.files[2], state=state)
        assert se.load(state).report().to_dict() == after
        assert {path.name for path in job.iterdir()} == {"state", ".state.lock"}
        return "before" if left == before else "after"

    writing, outcomes = run()[1], []
    for delay in np.random.default_rng(0).uniform(0, writing, given.kills):
        run(delay)
        outcomes.append(outcome())
    sizes = np.linspace(4_096, state.stat().st_size - 4_096, given.full_disks).astype(int).tolist()
    for size in sizes:  # a limit on the size of files stands in for the disk
        status, _ = run(preexec_fn=lambda n=size: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)))
        assert (status, outcome()) == (2, "before")
    print_table(
        ["Mishap", "Runs", "As before", "As after"],
        [
            ["kill -9", given.kills, outcomes.count("before"), outcomes.count("after")],
            ["A full disk", len(sizes), len(sizes), 0],
        ],
    )


def main() -> None:
    parts = {part.__name__: part for part in (growth, same, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--days", type=int, default=120)
    parser.add_argument("--per-day", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--full-disks", type=int, default=10)
    given = parser.parse_args()
    print(machine(), end="\n\n")
    for name in given.parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder), given)


if __name__ == "__main__":
    main()
