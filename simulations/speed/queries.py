"""A query through `se.evaluate`, beside fetching it to Arrow and evaluating that table.

    python -m simulations.speed.queries [ROWS]

It starts a PostgreSQL of its own on 127.0.0.1, as the tests do.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from adbc_driver_postgresql import dbapi as postgresql
from adbc_driver_sqlite import dbapi as sqlite

import streameval as se
from simulations.shared.running import best_times, machine, print_table
from simulations.speed.any_order import DAYS, rows_numbered
from tests import postgres

QUERY = "SELECT time, score, label FROM log"


def compare(name, driver, address, rows):
    with driver.connect(address) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("log", rows)
        connection.commit()

    def fetch_first():
        with driver.connect(address) as connection, connection.cursor() as cursor:
            table = cursor.execute(QUERY).fetch_arrow_table()
        return se.evaluate(table, every="1d")

    def query():
        return se.evaluate(address, query=QUERY, every="1d")

    (fetching, expected), (querying, found) = best_times([fetch_first, query], 3)
    assert found.overall.n == len(rows)
    assert np.allclose(
        *([part.snapshot.roc_auc for part in report.periods] for report in (found, expected))
    )
    return name, f"{fetching:.1f} s", f"{querying:.1f} s", f"{querying / fetching:.2f}"


def main(size=5_000_000):
    print(f"{size:,} simulated rows over {DAYS} days, `every='1d'`; {machine()}\n")
    rows = rows_numbered(np.arange(size), size)
    with tempfile.TemporaryDirectory() as folder, postgres.server(postgres.find_programs()) as url:
        databases = [
            ("SQLite", sqlite, str(Path(folder, "log.db"))),
            ("PostgreSQL", postgresql, url),
        ]
        header = ["Database", "Fetch, then evaluate", "`query=`", "Ratio (target 1.5)"]
        print_table(header, (compare(*database, rows) for database in databases))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
