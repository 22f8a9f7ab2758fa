"""Daily jobs that a wild time harmed on their tenth day. The release of format 2 stored them with

python -m tests.compatibility.harmed tests/fixtures/format-2
"""

import lzma
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import streameval as se

START, DAY, ROWS, DAYS = 1_736_121_600, 86_400, 50, 12
YEAR_2135 = 5_206_896_000
HARMS = {
    "future-row": ("time", YEAR_2135),
    "future-label": ("label_time", YEAR_2135),
    "ancient-row": ("time", 5),
}


def day(number):
    """Return a day's predictions and its chargebacks."""
    ids = number * ROWS + np.arange(ROWS)
    times, is_fraud = START + ids * DAY // ROWS, ids % 5 == 0
    predictions = {"id": ids, "time": times, "score": ids % 7 / 10 + 0.3 * is_fraud}
    return predictions, {"id": ids[is_fraud], "label_time": times[is_fraud] + 60}


def write(folder):
    for name, (field, wild) in HARMS.items():
        options = {"silence": "negative", "every": "1d", "maturity": "3d", "window": "2d"}
        options["retention"] = None if name == "ancient-row" else "30d"
        with TemporaryDirectory() as scratch:
            for number in range(DAYS):
                predictions, labels = day(number)
                if number == 9:
                    (predictions | labels)[field][6] = wild
                se.evaluate(predictions, labels=labels, state=Path(scratch, "s"), **options)
            with (folder / f"job-{name}.state.xz").open("xb") as file:
                file.write(lzma.compress(Path(scratch, "s").read_bytes()))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
