"""The service's memory, slowest post and page over three simulated years of hourly periods.

    python -m simulations.speed.service_years [YEARS]

Every six simulated hours a client posts the new predictions and labels, and every week it loads
the page. The table begins with the 90 days after the retention has first passed. Linux only.
"""

import json
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from simulations.shared.live import Live, posts
from simulations.shared.running import machine, print_table
from streameval.simulate import transactions

RETENTION, MONTHS, STEPS_A_DAY = 60, 90, 4
START = datetime(2022, 1, 3, tzinfo=UTC)
OPTIONS = [
    *("--score", "score", "--score", "challenger", "--segment", "channel", "--cost-fn", "amount"),
    *("--silence", "negative", "--maturity", "10d", "--retention", f"{RETENTION}d"),
    *("--every", "1h", "--window", "7d"),
]


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def days(live, stream):
    """For each day: the slowest post, the page's refresh or None, and the memory."""
    bodies, steps = iter(posts(stream, f"{24 // STEPS_A_DAY}h")), 0
    slowest = 0.0
    for kind, body in bodies:
        slowest = max(slowest, timed(live.post, kind, body))
        steps += kind == "predictions"
        if kind == "predictions" and steps % STEPS_A_DAY == 0:
            is_due = steps % (7 * STEPS_A_DAY) == 0
            yield slowest, timed(live.request, "GET", "/") if is_due else None, live.megabytes()
            slowest = 0.0


def figures(measured):
    slowest, pages, memory = zip(*measured, strict=True)
    weekly = [max(slowest[day : day + 7]) for day in range(0, len(slowest) - 6, 7)]
    return max(memory), max(slowest), *map(statistics.median, (weekly, filter(None, pages)))


def check(live, stream):
    """Every row is counted, and an hour of the first week still has its exact figures."""
    times, score, truth = stream.predictions["time"], stream.predictions["score"], stream.truth
    status, answer = live.request("GET", "/v1/report?from=2022-01-03&to=2022-01-10")
    report = json.loads(answer)
    assert status == 200 and report["overall"]["n"] == len(score)
    assert len(report["periods"]) == 7 * 24
    for period in report["periods"]:
        start = np.datetime64(period["start_time"][:19])
        rows = slice(*times.searchsorted([start, start + np.timedelta64(1, "h")]))
        assert (period["n"], period["positives"]) == (len(score[rows]), truth[rows].sum())
        if truth[rows].any():
            assert abs(period["roc_auc"] - roc_auc_score(truth[rows], score[rows])) < 1e-12


def main(years=3):
    stream = transactions(365 * years, 2_400, fraud_rate=0.01, label_days=10, start=START)
    with tempfile.TemporaryDirectory() as folder, Live("--state", folder, *OPTIONS) as live:
        measured = list(days(live, stream))
        check(live, stream)
        disk = sum(file.stat().st_size for file in Path(folder).iterdir())
    spans = {
        f"Days {RETENTION} to {RETENTION + MONTHS}": measured[RETENTION : RETENTION + MONTHS],
        **{f"Year {year + 1}": measured[365 * year :][:365] for year in range(1, years)},
    }
    found = {name: figures(span) for name, span in spans.items()}
    first, *_, last = found.values()
    print(f"{machine()}\n\n{len(stream.truth):,} predictions; {disk / 1e6:.0f} MB on disk\n")
    print_table(
        ["", "Most memory", "Slowest post", "A week's slowest, median", "The page, median"],
        [
            *(
                [name, f"{memory:.0f} MB", *(f"{it:.2f} s" for it in seconds)]
                for name, (memory, *seconds) in found.items()
            ),
            ["Last against first", *(f"{b / a:.2f}x" for a, b in zip(first, last, strict=True))],
        ],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
