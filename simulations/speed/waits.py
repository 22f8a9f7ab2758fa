"""The speed of all that users wait for, from the scripts beside this one, in one run.

python -m simulations.speed.waits [PART ...] [--rows 5000000]
"""

import argparse

from simulations.accuracy import explain
from simulations.shared.running import print_table
from simulations.speed import alarms, backtests, large_csv, late_labels, reads, streaming


def reports(_):
    print_table(["Three years, a day at a time", "Time"], late_labels.live())


def single_rows(_):
    windows = streaming.AUC_TARGETS.items()
    lines = (streaming.update_then_read("roc_auc", size, 0.01, target) for size, target in windows)
    print_table(streaming.HEADER, lines)
    print_table(["Work", "µs a row", "Units", "Target"], [reads.reverts()])


PARTS = {
    "csv": large_csv.main,
    "alarms": alarms.main,
    "dimensions": lambda rows: explain.speed(None, [rows]),
    "reports": reports,
    "backtest": backtests.print_memory,
    "rows": single_rows,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--rows", type=int, default=5_000_000)
    given = parser.parse_args()
    for name in given.parts:
        PARTS[name](given.rows)
