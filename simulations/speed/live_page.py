"""The live page after new rows, with some 1,840 hourly periods and two models.

    python -m simulations.speed.live_page [FOLDER]

FOLDER is another checkout, built in place, whose service takes turns with this one's.
"""

import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from simulations.shared.live import Live, posts
from simulations.shared.running import machine, print_table
from simulations.speed.releases import inside
from simulations.speed.service_years import OPTIONS, START, timed
from streameval.simulate import transactions

DAYS, PAGES = 77, 9


def main(*others):
    checkouts = [Path(__file__).resolve().parents[2], *(Path(other).resolve() for other in others)]
    stream = transactions(DAYS, 2_400, fraud_rate=0.01, label_days=10, start=START)
    bodies, seconds = list(posts(stream, "6h")), {checkout: [] for checkout in checkouts}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        services = {
            checkout: stack.enter_context(
                Live("--state", Path(scratch) / str(number), *OPTIONS, **inside(checkout))
            )
            for number, checkout in enumerate(checkouts)
        }
        for left, post in zip(range(len(bodies), 0, -1), bodies, strict=True):
            for checkout, service in services.items():
                service.post(*post)
                if left <= PAGES:
                    seconds[checkout].append(timed(service.request, "GET", "/"))
        reports = [service.report() for service in services.values()]
    assert {report["overall"]["n"] for report in reports} == {len(stream)}
    print(f"{machine()}; {len(reports[0]['periods']):,} periods\n")
    medians = [
        [path.name, f"{statistics.median(times[1:]):.2f} s"] for path, times in seconds.items()
    ]
    print_table(["Checkout", "The page, median"], medians)


if __name__ == "__main__":
    main(*sys.argv[1:])
