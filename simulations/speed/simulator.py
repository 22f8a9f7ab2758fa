"""How fast the simulator makes transactions, and writes them."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

from simulations.shared.running import best_time, machine, print_table
from streameval.simulate import files, transactions

make = partial(transactions, days=100, per_day=10_000, scenario="new-pattern")


def rows():
    seconds, stream = best_time(make)
    assert abs(len(stream) - 1e6) < 2e4
    tracemalloc.start()
    make()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield f"Make {len(stream):,} transactions", f"{seconds:.2f}", f"{peak / 1e6:.0f} MB at the peak"
    for kind in ("csv", "jsonl", "parquet"):
        with tempfile.TemporaryDirectory() as name:
            seconds, _ = best_time(partial(files.write_folder, stream, Path(name), kind, None))
            size = sum(path.stat().st_size for path in Path(name).iterdir())
        yield f"Write them as {kind}", f"{seconds:.2f}", f"{size / 1e6:.0f} MB on disk"


if __name__ == "__main__":
    print(machine(), end="\n\n")
    print_table(["Work", "Seconds", "Size"], rows())
