"""The speed of a backtest and of online.evaluate beside their peers, and AdaptiveThreshold's aim.

python -m simulations.speed.backtests [--rows 5000000] [--stream-rows 100000] [--cpu]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from river import base, evaluate, linear_model, metrics, preprocessing
from sklearn.metrics import roc_auc_score

import streameval as se
from simulations.shared.running import machine, print_table
from simulations.speed.footprint import fresh, resident
from streameval import online, simulate

Clock = Callable[[], float]

PER_DAY = 5_000_000 / 91
OPTIONS: dict[str, Any] = {"silence": "negative", "maturity": "14d", "every": "7d"}
OPTIONS["cost"] = se.Cost(fp=5, fn="amount")


def timed(clock: Clock, repeats: int, *works: Callable[[], Any]) -> list[tuple[float, Any]]:
    """Each work's shortest time and its answer. They take turns, to meet the same noise."""
    best: list[tuple[float, Any]] = [(np.inf, None)] * len(works)
    for _ in range(repeats):
        for at, work in enumerate(works):
            began, answer = clock(), work()
            best[at] = min(best[at][0], clock() - began), answer
    return best


def five_policies(log: Any, labels: Any) -> se.Report:
    policies = {
        rule: se.Policy(block=rule, retune="7d")
        for rule in ("cheapest", "fpr=0.005", "recall=0.7", "alert-rate=0.01")
    }
    policies["reviewed"] = se.Policy(
        block="fpr=0.001", review="fpr=0.02", capacity="200/1d", review_cost=2, retune="7d"
    )
    return se.backtest(log, policies, labels=labels, **OPTIONS)


def simulated(rows: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """A log and its labels, as columns."""
    stream = simulate.transactions(days=round(rows / PER_DAY), per_day=PER_DAY, label_days=14)
    log = {name: stream.predictions[name] for name in ("id", "time", "score", "amount")}
    return log, stream.labels


def check_cost(log: dict[str, Any], labels: dict[str, Any], fits: Any, found: float) -> None:
    """Hold the first policy's cost against that of its fitted thresholds, row by row."""
    threshold, truth = np.full(len(log["id"]), 0.5), np.zeros(len(log["id"]), bool)
    for row, label in zip(labels["id"], labels["label"], strict=True):
        truth[row] = label
    for fit in fits:
        threshold[log["time"].searchsorted(np.datetime64(fit.time.date(), "us")) :] = fit.block
    blocked = log["score"] >= threshold
    assert np.isclose(found, 5 * (blocked & ~truth).sum() + log["amount"][truth & ~blocked].sum())


def backtest_files(log: Path, labels: Path) -> tuple[Any, float, int]:
    report: Any = five_policies(log, labels)
    return report.models["cheapest"].fits, report.overall.total_cost, resident("VmHWM")


def print_memory(rows: int) -> None:
    """The peak of a fresh process that backtests Parquet files, at three lengths. Needs Linux."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "log.parquet"), Path(folder, "labels.parquet")
        for size in (rows, 2 * rows, 4 * rows):
            log, labels = simulated(size)
            for columns, path in zip((log, labels), paths, strict=True):
                parquet.write_table(pa.table(columns), path)
            fits, cost, peak = fresh(backtest_files, *paths)
            check_cost(log, labels, fits, cost)
            lines.append((f"{len(log['id']):,}", f"{peak / 1e9:.2f} GB"))
    print_table(["Rows in a backtest of five policies", "Peak (target 1.5 GB, then flat)"], lines)


def backtests(rows: int, clock: Clock) -> list[object]:
    log, labels = simulated(rows)
    others = {f"score{n}": log["score"] ** (1 + n / 10) for n in range(1, 5)}
    table, label_table = pa.table(log | others), pa.table(labels)
    (theirs, plain), (ours, report) = timed(
        clock,
        1,
        lambda: se.evaluate(table, score=["score", *others], labels=label_table, **OPTIONS),
        lambda: five_policies(table, label_table),
    )
    check_cost(log, labels, report.models["cheapest"].fits, report.overall.total_cost)
    assert report.overall.n == plain.overall.n
    work = f"Five policies retuned weekly, {len(table):,} simulated rows"
    return [
        work,
        f"{ours:.2f}",
        "`evaluate` of five models",
        f"{theirs:.2f}",
        f"{ours / theirs:.2f}",
        3,
    ]


def logistic() -> Any:
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def loops(rows: int, clock: Clock, name: str, model: Callable[[], Any]) -> list[object]:
    data = list(simulate.transactions(days=10, per_day=rows / 10, fraud_rate=0.02))
    (theirs, _), (ours, report) = timed(
        clock,
        2,
        lambda: evaluate.progressive_val_score(data, model(), metrics.ROCAUC()),
        lambda: online.evaluate(data, model(), progress=False),
    )
    plain, scores = model(), []
    for x, y in data:
        scores.append(plain.predict_proba_one(x)[True])
        plain.learn_one(x, y)
    assert np.isclose(report.overall.roc_auc, roc_auc_score([y for _, y in data], scores))
    work, peer = f"`online.evaluate`, {name}, {len(data):,} rows", "river's loop with its ROCAUC"
    return [work, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}", 1.25]


class Logged(base.Classifier):
    """The simulator's champion, whose score comes with the row."""

    def learn_one(self, x: Any, y: Any) -> None:
        pass

    def predict_proba_one(self, x: Any, **_: Any) -> dict[Any, float]:
        return {True: x["score"], False: 1 - x["score"]}


def held_fpr(window: int = 20_000) -> list[list[object]]:
    stream = simulate.transactions(days=40, per_day=4_000, fraud_rate=0.02, scenario="score-shift")
    score, honest, shift = stream.predictions["score"], stream.truth == 0, stream.changes[0].row
    model, flags, frozen = online.AdaptiveThreshold(Logged(), "fpr=0.01", window=window), [], 0.0
    for row, (value, is_honest) in enumerate(zip(score.tolist(), honest.tolist(), strict=True)):
        frozen = model.threshold if row <= shift else frozen
        flags.append(model.predict_one({"score": value}))
        model.learn_one({"score": value}, not is_honest)
    stages = {"Before the shift": slice(window, shift)}
    stages["While the window turns over"] = slice(shift, shift + window)
    stages["After that"] = slice(shift + window, None)
    rates = {
        stage: [it[rows][honest[rows]].mean() for it in (np.array(flags), score >= frozen)]
        for stage, rows in stages.items()
    }
    assert abs(rates["After that"][0] - 0.01) <= 0.002
    return [[stage, *(f"{it:.2%}" for it in both)] for stage, both in rates.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--stream-rows", type=int, default=100_000)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, not wall time")
    given = parser.parse_args()
    clock = time.process_time if given.cpu else time.perf_counter
    print(machine(), "\n")
    models = {"scaled logistic regression": logistic, "unscaled": linear_model.LogisticRegression}
    rows = [loops(given.stream_rows, clock, *it) for it in models.items()]
    header = ["Work", "Seconds", "Beside", "Seconds", "Ratio", "Target, at most"]
    print_table(header, [backtests(given.rows, clock), *rows])
    print_memory(given.rows)
    print_table(["Score shift", "FPR of `AdaptiveThreshold`", "Of a frozen threshold"], held_fpr())


if __name__ == "__main__":
    main()
