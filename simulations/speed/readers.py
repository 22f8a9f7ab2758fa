"""How fast the readers turn each kind of file into checked columns, beside pandas.

The rows are simulated: an id, a time, a score, a label and an amount. pandas reads the scores to
the last bit only with float_precision="round_trip", so it gets that.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from simulations.shared.running import best_time, machine, print_table
from streameval.cli.messages import Display
from streameval.readers.fields import Fields, Spelling
from streameval.readers.files import Files
from streameval.readers.inputs import Input
from streameval.readers.names import Request

ROWS = 1_000_000
FIELDS = Fields(score=("score",), label="label", id="id", time="time", amount="amount")
EUROPEAN = "%d.%m.%Y %H:%M:%S"


class Quiet(Display):
    def notice(self, message):
        pass


def simulated():
    random = np.random.default_rng(0)
    label = random.random(ROWS) < 0.01
    seconds = np.sort(random.integers(0, 90 * 86_400, ROWS))
    columns = {
        "id": np.arange(ROWS),
        "time": np.datetime64("2025-01-01", "ms") + seconds * 1_000,
        "score": 1 / (1 + np.exp(3 - random.normal(2 * label))),
        "label": label.astype(int),
        "amount": random.lognormal(3, 1, ROWS).round(2),
    }
    return pl.DataFrame(columns)


def forms(rows):
    """For each kind of file: how to write it, and how pandas reads it."""
    csv = partial(pd.read_csv, float_precision="round_trip", parse_dates=["time"])
    european = {"separator": ";", "decimal_comma": True, "datetime_format": EUROPEAN}
    lines = partial(pd.read_json, lines=True, precise_float=True, convert_dates=["time"])
    return {
        "CSV": (rows.write_csv, csv),
        "CSV, all quoted, CRLF": (
            partial(rows.write_csv, quote_style="always", line_terminator="\r\n"),
            csv,
        ),
        "CSV, decimal commas, day first": (
            partial(rows.write_csv, **european),
            partial(csv, sep=";", decimal=",", date_format=EUROPEAN),
        ),
        "CSV, a blank line after each row": (partial(rows.write_csv, line_terminator="\n\n"), csv),
        "JSON Lines": (rows.write_ndjson, lines),
        "JSON array": (rows.write_json, partial(lines, lines=False)),
        "Parquet": (rows.write_parquet, pd.read_parquet),
    }


def read(path):
    files = Files([Input(str(path))], Request(FIELDS, {}), Spelling(), listener=Quiet())
    return [table.select(["score", "time", "amount"]) for table in files.tables()]


def measure(rows, path):
    for name, (write, read_with_pandas) in forms(rows).items():
        write(path)
        ours, tables = best_time(partial(read, path), repeats=2)
        theirs, frame = best_time(partial(read_with_pandas, path), repeats=1)
        for column in ("score", "time", "amount"):
            found = np.concatenate([table[column].to_numpy() for table in tables])
            assert np.array_equal(found, rows[column].to_numpy()), (name, column)
        assert len(frame) == ROWS
        yield name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x"


def main():
    print(f"{ROWS:,} rows on {machine()}\n")
    with tempfile.TemporaryDirectory() as folder:
        results = measure(simulated(), Path(folder, "rows"))
        print_table(["File", "streameval", "pandas", "Ratio"], results)


if __name__ == "__main__":
    main()
