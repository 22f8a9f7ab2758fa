"""Kills the service at random while a simulated stream is posted, and compares with a whole run.

    python -m simulations.service_kills [KILLS]

The client does what any should: it sends again whatever got no answer.
"""

import http.client
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

from simulations.common import machine, print_table
from simulations.live import Live, posts
from streameval.simulate import transactions

OPTIONS = [
    *("--score", "score", "--score", "challenger", "--segment", "channel", "--cost-fn", "amount"),
    *("--silence", "negative", "--maturity", "5d", "--retention", "12d"),
    *("--every", "2d", "--window", "4d", "--checkpoint-every", 8_000),
]


def requests(days, per_day):
    stream = transactions(
        days, per_day, fraud_rate=0.03, scenario="sudden-decay", strength=0.9, label_days=5
    )
    return posts(stream, "12h")


def unbroken(folder, bodies):
    """The report, and the seconds that a request takes."""
    with Live("--state", folder, *OPTIONS) as live:
        start = time.perf_counter()
        for kind, body in bodies:
            live.post(kind, body)
        seconds = (time.perf_counter() - start) / len(bodies)
        return live.report(), seconds


def broken(folder, bodies, kills, seconds):
    """The report, how many unanswered requests had been stored, and the longest replay."""
    rng, done, stored, replayed = random.Random(0), 0, 0, 0
    fuses = sorted(rng.sample(range(len(bodies) * 9 // 10), kills))
    for fuse in [*fuses, len(bodies)]:
        with Live("--state", folder, *OPTIONS) as live:
            timer = threading.Timer(rng.uniform(0, 2 * seconds), live.process.kill)
            replayed = max(replayed, live.until(lambda: live.events)[0]["replayed_rows"])
            try:
                while done < len(bodies):
                    if done >= fuse and not timer.ident:
                        timer.start()
                    stored += live.post(*bodies[done]).get("retry", False)
                    done += 1
            except (OSError, http.client.HTTPException):
                continue
            if fuse == len(bodies):
                return live.report(), stored, replayed
    raise AssertionError("the last run was not killed, so it cannot have failed")


def main(kills=50):
    bodies = requests(days=100, per_day=4_000)
    with tempfile.TemporaryDirectory() as folder:
        expected, seconds = unbroken(Path(folder, "whole"), bodies)
        report, stored, replayed = broken(Path(folder, "killed"), bodies, kills, seconds)
    print(f"{machine()}\n")
    rows = report["rows"]
    print_table(
        ["Kills", "Predictions", "Labels", "Alarms", "Stored but unanswered", "Longest replay",
         "Same report"],
        [[kills, f"{rows['read']:,}", f"{rows['labels_read']:,}", len(report["alarms"]), stored,
          f"{replayed:,} rows", "yes" if report == expected else "NO"]],
    )  # fmt: skip
    assert report == expected


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
