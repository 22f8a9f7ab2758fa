"""What holding predictions for their labels costs in memory and time. Needs Linux."""

import time
from functools import partial

import numpy as np
import pyarrow as pa

import streameval as se
from simulations.shared.running import best_time, machine, print_table
from simulations.shared.streams import binormal, sigmoid
from simulations.speed.footprint import fresh, resident

DAY = 86_400
OPTIONS = {"silence": "negative", "cost": se.Cost(fp=5, fn="amount"), "max_bins": 2**14}


def transactions(first, rows, per_day):
    """Some predictions with 36-character ids, and which of them are fraud."""
    rng = np.random.default_rng(first)
    letters = rng.integers(ord("a"), ord("z") + 1, (rows, 36), np.uint8)
    offsets = np.arange(rows + 1, dtype=np.int32) * 36
    y, z = binormal(rows, 0.005, seed=first)
    return y, {
        "score": sigmoid(z - 3),
        "id": pa.StringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(letters)),
        "time": (first + np.arange(rows)) * (DAY / per_day),
        "amount": rng.exponential(50, rows),
    }


def hold(rows, batch=20_000):
    """Seconds to take every prediction and then the chargebacks; bytes a row, held and at peak."""
    monitor, before = se.Monitor(drift=False, **OPTIONS), resident("VmRSS")
    frauds, seconds = [], 0.0
    for first in range(0, rows, batch):
        y, columns = transactions(first, batch, 400_000)
        frauds.append(columns["id"].filter(y))
        seconds += best_time(partial(monitor.add_predictions, **columns), 1)[0]
    frauds = pa.concat_arrays(frauds)
    known = np.linspace(30, 60, len(frauds)) * DAY
    seconds += best_time(lambda: monitor.add_labels(frauds, label_time=known), 1)[0]
    held, peak = (resident(field) - before for field in ("VmRSS", "VmHWM"))
    report = monitor.report()
    assert report.rows.pending == rows - len(frauds) == rows - report.overall.positives
    assert abs(report.overall.roc_auc - 0.92135) < 0.03  # the true AUC is Phi(sqrt(2))
    return seconds, held / rows, peak / rows


def warm_and_hold(rows):
    hold(60_000)  # so that imports and Arrow's memory pool are not charged to the rows
    return hold(rows)


def growth():
    for rows in (1_000_000, 3_000_000, 10_000_000):
        seconds, held, peak = fresh(warm_and_hold, rows)
        yield (
            f"{rows:,}",
            f"{seconds:.1f} s",
            f"{seconds / rows * 1e6:.2f} µs",
            *map(round, (held, peak)),
        )


def live(days=3 * 365):
    """A batch of 1,000 a day for years, with chargebacks 30 days later, alarms and 20 segments."""
    monitor = se.Monitor(every="1d", maturity="45d", retention="120d", **OPTIONS)
    segment, frauds, seconds = pa.array(np.arange(1_000) % 20).cast(pa.string()), [], np.zeros(2)
    reports = {100: [], days: []}  # the times of the last six days' reports, by number of periods
    for day in range(days):
        y, columns = transactions(day * 1_000, 1_000, 1_000)
        frauds.append(columns["id"].filter(y))
        start = time.perf_counter()
        monitor.add_predictions(**columns, segment=segment)
        middle = time.perf_counter()
        if day >= 30:
            monitor.add_labels(frauds[day - 30], label_time=[day * DAY] * len(frauds[day - 30]))
        seconds += middle - start, time.perf_counter() - middle
        for periods, times in reports.items():
            if periods - 6 <= day < periods:
                report_seconds, report = best_time(monitor.report, 1)
                times.append(report_seconds)
                known = sum(map(len, frauds[:-30]))
                assert (len(report.periods), report.overall.positives) == (day + 1, known)
    yield "`add_predictions`, 1,000 rows", f"{seconds[0] / days * 1e3:.1f} ms"
    yield "`add_labels`, about 5 rows", f"{seconds[1] / (days - 30) * 1e3:.1f} ms"
    early, late = (np.median(times[1:]) for times in reports.values())
    yield "`report()` after one more day, 100 periods", f"{early * 1e3:.0f} ms"
    yield (
        f"The same, {days:,} periods",
        f"{late * 1e3:.0f} ms, or {late / early:.1f}x (target 1.5x)",
    )


def main():
    print(f"Simulated transactions with 36-character ids; {machine()}\n")
    print_table(["Pending rows", "Time", "A row", "Bytes a row (target 120)", "At peak"], growth())
    print_table(["Three years, a day at a time", "Time"], live())


if __name__ == "__main__":
    main()
