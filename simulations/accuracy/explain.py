"""Whether explanations blame the right slice, and whether the interval on a cost difference holds.

    python -m simulations.accuracy.explain [PART...] [--tuning] [--seeds N]

Every stream is simulated: 80 frauds a day in bursts, at 2,000 merchants, with late labels. The
constants in streameval/explain/ were set on the seeds of --tuning, and the manual has the others.
"""

import json
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import streameval as se
from simulations.shared.running import (
    best_time,
    byte_compile,
    machine,
    parts_and_seeds,
    print_table,
)
from simulations.shared.streams import binormal, sigmoid
from streameval.simulate import transactions

DAY = 86_400
CHANGE, LABEL_DAYS = 56, 30  # a fault lasts for the week from day CHANGE
PER_DAY, FRAUD_RATE = 4_000, 0.02
ONLINE = 3  # the last of the channels by name, with half of the fraud
COST = se.Cost(fp=5, fn="amount")


def world(seed, scenario="none"):
    """Columns in time order. `known` is when each fraud is reported, and times are in seconds."""
    stream = transactions(
        CHANGE + 7, PER_DAY, fraud_rate=FRAUD_RATE, scenario=scenario, seed=seed,
        change_day=None if scenario == "none" else CHANGE,
    )  # fmt: skip
    names = ("score", "challenger", "amount", "card", "merchant", "channel")
    rows = {name: np.array(stream.predictions[name]) for name in names}
    start = np.datetime64(stream.start.replace(tzinfo=None))
    rows["time"] = (stream.predictions["time"] - start) / np.timedelta64(1, "s")
    for name in ("merchant", "channel"):  # as numbers, which are quicker to read
        rows[name] = np.unique(rows[name], return_inverse=True)[1]
    rows["fraud"] = stream.truth == 1
    return rows


def missed(rows):
    return rows["fraud"] & (rows["score"] < 0.5)


def with_fault(rows, rng, chosen, share):
    """Some `chosen` rows of the last week are frauds that score low, `share` as many as it missed.

    Also gives what they cost.
    """
    week = rows["time"] >= CHANGE * DAY
    count = round(share * (missed(rows) & week).sum())
    new = rng.choice(np.flatnonzero(chosen & week & ~rows["fraud"] & (rows["score"] < 0.5)), count)
    extra = {name: column[new] for name, column in rows.items()}
    extra |= {"fraud": np.ones(count, bool), "time": (CHANGE + 7 * rng.random(count)) * DAY}
    extra["card"] = rng.choice(rows["card"], count // 3 + 1).repeat(3)[:count]
    both = {name: np.append(rows[name], extra[name]) for name in rows}
    order = both["time"].argsort(kind="stable")
    return {name: column[order] for name, column in both.items()}, extra["amount"].sum()


def at_one_merchant(rows, rng):
    merchant = rng.choice(rows["merchant"][-PER_DAY:][rows["score"][-PER_DAY:] < 0.1])
    rows, cost = with_fault(rows, rng, (rows["merchant"] == merchant), 0.2)
    return rows, {"merchant": str(merchant)}, cost


def in_a_pair(rows, rng):
    chosen = (rows["channel"] == ONLINE) & (rows["amount"] >= 200)
    rows, cost = with_fault(rows, rng, chosen, 0.2)
    return rows, {"channel": str(ONLINE), "amount": "200 and over"}, cost


def with_a_busy_merchant(rows, rng):
    """No fault: one merchant takes over a tenth of the last week's rows, frauds and all."""
    moved = (rows["time"] >= CHANGE * DAY) & (rng.random(len(rows["time"])) < 0.1)
    return rows | {"merchant": np.where(moved, rows["merchant"][0], rows["merchant"])}, None, 0


def explain(rows, seed, days_later, cards):
    """Flagged frauds are confirmed within hours, and the others take up to LABEL_DAYS."""
    rng, size = np.random.default_rng(seed), len(rows["time"])
    delay = np.where(
        rows["score"] >= 0.5, rng.gamma(2, 0.1, size), LABEL_DAYS * rng.beta(2, 4, size)
    )
    known, now = rows["time"] + delay * DAY, (CHANGE + 7 + days_later) * DAY
    is_known = rows["fraud"] & (known <= now)
    monitor = se.Monitor(silence="negative", cost=COST, drift=False, max_segments=1)
    monitor.add_predictions(
        rows["score"], time=rows["time"], amount=rows["amount"],
        label=np.where(is_known, 1, np.nan), label_time=np.where(is_known, known, np.nan),
        entity=rows["card"] if cards else None,
        segment={name: rows[name.partition(":")[0]] for name in DIMENSIONS},
    )  # fmt: skip
    monitor.labels_complete_until(now)
    return monitor.report(since=CHANGE * DAY).explanation


DIMENSIONS = ("merchant", "channel", "amount:50,200")
READINGS = {"Labels all in": (LABEL_DAYS, False), "With cards": (LABEL_DAYS, True)}
READINGS |= {"As the week ends": (0, False)}


def blame(seeds):
    runs, held = defaultdict(list), []
    for seed in seeds:
        healthy, rng = world(seed), np.random.default_rng(seed)
        cases = {
            "A fault at one merchant": at_one_merchant(healthy, rng),
            "A fault in a pair": in_a_pair(healthy, rng),
            "Healthy": (healthy, None, 0),
            "An even decay": (world(seed, "sudden-decay"), None, 0),
            "One merchant gets busy": with_a_busy_merchant(healthy, rng),
        }
        for name, (rows, where, cost) in cases.items():
            for reading, options in READINGS.items():
                told = explain(rows, seed, *options)
                slices, (low, high) = told.slices, told.excess_cost_interval
                held += [low <= 0 <= high] * (name == "Healthy")
                is_named = bool(slices and where in (None, slices[0].where))
                is_priced = is_named and abs(slices[0].excess_cost - cost) <= 0.25 * cost
                runs[name, reading].append((is_named, is_priced))

    def cell(name, reading):
        named, priced = np.mean(runs[name, reading], 0)
        return f"{named:.0%}" + f" ({priced:.0%})" * (
            "fault" in name and READINGS[reading][0] == LABEL_DAYS
        )

    print("The fault is named first (and its cost is within 25%), or else: any slice is blamed\n")
    print_table(
        ["Stream", *READINGS], ([name, *(cell(name, it) for it in READINGS)] for name in cases)
    )
    print(f"On the healthy streams, the excess cost's interval holds 0 in {np.mean(held):.0%}.\n")


def cost_interval(seeds):
    """Each week's interval, against the mean weekly difference over all the seeds' weeks."""
    found = defaultdict(list)
    for seed in seeds:
        rows = world(seed)
        for week in range(0, CHANGE, 14):
            part = slice(*rows["time"].searchsorted([week * DAY, (week + 7) * DAY]))
            for name, entity in (("cards", rows["card"][part]), ("times", None)):
                monitor = se.Monitor(cost=COST, drift=False)
                monitor.add_predictions(
                    {model: rows[model][part] for model in ("score", "challenger")},
                    label=rows["fraud"][part], time=rows["time"][part],
                    amount=rows["amount"][part], entity=entity,
                )  # fmt: skip
                fair = monitor.report().models["challenger"].at_equal_alerts
                found[name].append((fair.cost_difference, *fair.cost_difference_interval))
    lines = []
    for name, weeks in found.items():
        gap, low, high = np.transpose(weeks)
        held = (low <= gap.mean()) & (gap.mean() <= high)
        lines.append((name, len(gap), f"{held.mean():.1%}"))
    print_table(["Clustered by", "Weeks", "Coverage of the interval on the cost difference"], lines)


def evaluate(path, *options):
    """Prints the report and the peak memory of a fresh process."""
    command = [sys.executable, "-m", "streameval", "evaluate", path, "--json", *options]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return report, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3


def write_log(path, rows):
    y, z = binormal(rows)
    rng = np.random.default_rng(1)
    columns = {
        "time": np.datetime64("2025-01-01", "s") + np.arange(rows) * (90 * DAY) // rows,
        "score": sigmoid(z - 3).round(6),
        "challenger": sigmoid(z - 3 + rng.normal(0, 0.5, rows)).round(6),
        "label": y.astype(np.int8),
        "amount": rng.lognormal(3.5, 1, rows).round(2),
        "merchant": rng.integers(2_000, size=rows),
        "channel": rng.integers(4, size=rows),
    }
    csv.write_csv(pa.table(columns), path)
    return columns


def speed(_, sizes=(10**6, 5 * 10**6, 10**7)):
    """The runs grow, so the greatest peak of any child so far is that of the newest."""
    plain = ["--every", "1d", "--cost-fp", "5", "--cost-fn", "amount", "--score", "score"]
    full = [*plain, "--score", "challenger", "--since", "2025-03-01"]
    full += [word for name in DIMENSIONS for word in ("--segment", name)]
    byte_compile()
    print(f"{machine()}\n")
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for rows in sizes:
            path = Path(folder, "log.csv")
            columns = write_log(path, rows)
            base, _ = best_time(lambda path=path: evaluate(path, *plain), 2)
            seconds, (report, peak) = best_time(lambda path=path: evaluate(path, *full), 2)
            bands = report["dimensions"]["amount"]["segments"]
            assert bands["200 and over"]["n"] == (columns["amount"] >= 200).sum()
            times = f"{base:.1f} s", f"{seconds:.1f} s", f"{seconds / base:.1f}x"
            lines.append((f"{rows:,}", *times, f"{peak:,.0f} MB"))
    header = ["Rows", "Plain", "Three dimensions, two models", "Ratio (target 2)", "Peak memory"]
    print_table(header, lines)


def main():
    parts = {"blame": blame, "interval": cost_interval, "speed": speed}
    names, seeds = parts_and_seeds(__doc__, list(parts), 50)
    for name in names:
        parts[name](seeds)


if __name__ == "__main__":
    main()
