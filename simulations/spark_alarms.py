"""How well alarms work on merged periods, as Spark has them, beside alarms on rows in order.

Needs no Spark: the alarms are raised on the driver, from periods that equal one machine's.

Each stream is 60 simulated days of 8,000 rows, with 1% fraud in bursts, labels on the rows, and a
change on day 30.
"""

import statistics
import sys
from datetime import timedelta

import streameval as se
from simulations.common import print_table
from streameval.simulate import SCENARIOS, transactions
from streameval.spark.alarms import with_alarms

FIRST_SEED = 1_000  # no setting was chosen on these


def both_ways(scenario, seed):
    stream = transactions(60, 8_000, fraud_rate=0.01, scenario=scenario, seed=seed)
    rows, cost = stream.predictions, se.Cost(fp=5, fn="amount")
    monitor = se.Monitor(every="1d", cost=cost, max_bins=16_384)
    monitor.add_predictions(
        rows["score"], label=stream.truth, time=rows["time"], amount=rows["amount"]
    )
    return stream.changes, with_alarms(monitor, True).alarms, monitor.report().alarms


def outcome(runs):
    """Runs are (changes, alarms). With no change, any alarm counts, and is a false one."""
    if not runs[0][0]:
        return f"any alarm in {sum(bool(alarms) for _, alarms in runs)} of {len(runs)}"
    delays = []
    for (change, *_), alarms in runs:
        due = [a.time for a in alarms if a.kind == change.kind and a.time >= change.time]
        delays += [(min(due) - change.time) / timedelta(days=1)] if due else []
    median = f", after {statistics.median(delays):.1f} days" if delays else ""
    return f"`{change.kind}` in {len(delays)} of {len(runs)}{median}"


def rows(streams):
    for scenario in SCENARIOS:
        runs = [both_ways(scenario, FIRST_SEED + n) for n in range(streams)]
        yield f"`{scenario}`", *(outcome([(run[0], run[way]) for run in runs]) for way in (1, 2))


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    print_table(["Scenario", "Daily periods, as on Spark", "Rows in order"], rows(count))
