"""Timing and table printing for the scripts in this folder."""

import argparse
import compileall
import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

import streameval

T = TypeVar("T")


def best_time(work: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The shortest wall time of some runs, in seconds, and the last run's answer."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def best_times(works: Iterable[Callable[[], T]], repeats: int = 5) -> list[tuple[float, T]]:
    """The same for several, which take turns so that all meet the same noise."""
    works = list(works)
    rounds = [[best_time(work, 1) for work in works] for _ in range(repeats)]
    return [min(runs, key=lambda run: run[0]) for runs in zip(*rounds, strict=True)]


def byte_compile() -> None:
    """Do for a clone what pip has done for the peers, so that no run is timed compiling."""
    compileall.compile_dir(streameval.__path__[0], quiet=1)


def parts_and_seeds(
    about: str, parts: Sequence[str], count: int, first: int = 1_000
) -> tuple[list[str], range]:
    """From the command line. Unless it says `--tuning`, the seeds had no part in tuning."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--seeds", type=int, default=count)
    given = parser.parse_args()
    first = 0 if given.tuning else first
    return given.parts, range(first, first + given.seeds)


def machine() -> str:
    return (
        f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def outcome(delays: Sequence[float], spec: str = "{:,.0f}") -> str:
    """In how many streams it fired, and the median delay with the others counted as endless."""
    fired, median = np.isfinite(delays).sum(), np.median(delays)
    return f"{fired}; {spec.format(median)}" if np.isfinite(median) else str(fired)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
