"""Are the conclusions right when the model blocks, and so hides its own outcomes?

    python -m simulations.accuracy.blocked simulated
    python -m simulations.accuracy.blocked retail_returns ulb_creditcard

Each log has its top scores blocked, and is read with no hold-out and with 2% and 10% let through.
The truth, which the monitor never sees, is priced with NumPy alone. A miss costs its amount and a
wrong flag 5. On odd seeds the challenger is the champion with noise added, so it is worse.

- The simulated stream has 80 frauds a day in 4,000 payments, for 180 days, with late labels. Its
  break is a sudden decay on day 120, of the strength that doubles the misses.
- A real stream is the same on every seed, but for the draws. Its break gives caught positives the
  scores of random negatives, from two thirds of the way in, until the misses have doubled or no
  catch is left.
"""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import streameval as se
from simulations.shared import real_streams
from simulations.shared.real_streams import DAY
from simulations.shared.running import parts_and_seeds, print_table
from streameval.render import advice
from streameval.simulate import transactions

PRICES = se.Cost(fp=5, fn="amount")
SHARES = (0.02, 0.1)
DAYS, LABEL_DAYS, BREAK_DAY, DOUBLING_DECAY = 180, 45, 120, 0.48
ULB_THRESHOLD = 0.1


class Log(NamedTuple):
    """Rows with their true `label` and its `delay`, blocked from the score `threshold` up."""

    rows: pd.DataFrame
    threshold: float
    maturity_days: int | None
    onset: float = math.nan


def simulated(seed: int, *, breaks: bool, per_day: int = 4_000, days: int = DAYS) -> Log:
    """The simulator's own stream. With every row held out, it gives each fraud's chargeback."""
    scenario = {"scenario": "sudden-decay", "change_day": BREAK_DAY, "strength": DOUBLING_DECAY}
    stream = transactions(
        days, per_day, fraud_rate=80 / per_day, block=0.5, holdout=1, withdrawn=0, seed=seed,
        **(scenario if breaks else {}),
    )  # fmt: skip
    rows = pd.DataFrame(stream.predictions).rename(columns={"card": "entity"})
    rows = rows.assign(
        time=rows["time"].to_numpy().astype(np.int64) / 1e6,
        label=stream.truth == 1,
        delay=stream.label_delay / np.timedelta64(1, "s"),
    )
    return Log(rows, 0.5, LABEL_DAYS, stream.start.timestamp() + BREAK_DAY * DAY)


def real(name: str, seed: int, *, breaks: bool) -> Log:
    folder = Path(os.environ[real_streams.DATA_VARIABLE])
    if name == "ulb_creditcard":
        rows = pd.read_csv(folder / "ulb_creditcard.csv.gz").assign(delay=0.0)
        log = Log(rows.assign(label=rows["label"] == 1), ULB_THRESHOLD, None)
    else:
        stream = real_streams.load(name)
        amounts = pd.read_parquet(folder / real_streams.SOURCES[name].file)
        amount = amounts.sort_values("time", kind="stable")["amount"].to_numpy()
        log = Log(stream.rows.assign(amount=amount), stream.threshold, stream.maturity_days)
    if not breaks:
        return log
    rng, (time, label) = np.random.default_rng(seed), (log.rows[key] for key in ("time", "label"))
    score, onset = log.rows["score"].to_numpy().copy(), time.quantile(2 / 3)
    since = (label & (time >= onset)).to_numpy()
    caught = np.flatnonzero(since & (score >= log.threshold))
    lost = rng.permutation(caught)[: since.sum() - len(caught)]
    score[lost] = rng.choice(score[~label], len(lost))
    return log._replace(rows=log.rows.assign(score=score), onset=onset)


def with_challenger(log: Log, seed: int) -> Log:
    """On odd seeds, or if the log has none, the challenger is the champion with noise."""
    if "challenger" in log.rows and seed % 2 == 0:
        return log
    odds = logit(log.rows["score"].clip(1e-12, 1 - 1e-12))
    noise = np.random.default_rng([seed, 1]).normal(0, odds.std() / 2, len(odds))
    return log._replace(rows=log.rows.assign(challenger=expit(odds + noise)))


def reports(log: Log, share: float, seed: int, *, by_weights: bool = False) -> Iterator[se.Report]:
    """The report on the day of the last row, and the one once all labels are in.

    With `by_weights`, the monitor is given only the rows that went through, with fixed weights.
    """
    rows = log.rows
    stopped = (rows["score"] >= log.threshold).to_numpy()
    held_out = stopped & (np.random.default_rng([seed, 2]).random(len(rows)) < share)
    late = {"maturity": f"{log.maturity_days}d"} if log.maturity_days else {}
    monitor = se.Monitor(
        threshold=log.threshold, cost=PRICES, silence="negative",
        on_flag="pass" if by_weights else "block", **late,
    )  # fmt: skip
    more: dict[str, Any] = {"holdout": held_out} if share else {}
    if by_weights:
        more = {"weight": np.where(stopped, held_out / share, 1)}
    monitor.add_predictions(
        {name: rows[name] for name in ("score", "challenger")}, id=rows.index.to_numpy(),
        time=rows["time"], amount=rows["amount"], entity=rows.get("entity"), **more,
    )  # fmt: skip
    reported = (rows["time"] + rows["delay"])[rows["label"] & (held_out | ~stopped)]
    end = rows["time"].max()
    for is_due, until in ((reported <= end, end), (reported > end, end + 100 * DAY)):
        monitor.add_labels(reported.index[is_due].to_numpy(), label_time=reported[is_due])
        monitor.labels_complete_until(until)
        yield monitor.report()


def true_cost(log: Log, model: str, threshold: float) -> float:
    rows = log.rows
    flagged = rows[model] >= threshold
    return float(
        5 * (flagged & ~rows["label"]).sum() + rows["amount"][~flagged & rows["label"]].sum()
    )


def advice_is_dearer(log: Log, report: se.Report) -> bool:
    """Whether any step that the report recommends would have cost more than what was done."""
    shown, in_use = report.as_shown(), true_cost(log, "score", log.threshold)
    words = " ".join([(step := advice.next_step(shown, None))[0], *step[1]])
    costs = []
    if "In hindsight" in words:
        costs.append(true_cost(log, "score", report.tuning.cheapest.threshold))
    if "Try the challenger" in words:
        equal = report.models["challenger"].at_equal_alerts
        costs.append(true_cost(log, "challenger", equal.threshold))
    return any(cost > in_use for cost in costs)


def intervals_hold(log: Log, report: se.Report) -> dict[str, bool]:
    """For each interval of a report that has all its labels, whether it holds the truth."""
    rows, challenger = log.rows, report.models["challenger"]
    in_use, equal = true_cost(log, "score", log.threshold), challenger.at_equal_alerts
    areas = [se.Evaluator() for _ in range(2)]
    for evaluator, model in zip(areas, ("score", "challenger"), strict=True):
        evaluator.update_many(rows["label"], rows[model])
    flagged, intervals = rows["score"] >= log.threshold, report.overall.intervals
    cases = {
        "recall": (flagged[rows["label"]].mean(), intervals["recall"]),
        "precision": (rows["label"][flagged].mean(), intervals["precision"]),
        "cost": (in_use, intervals["total_cost"]),
        "ROC-AUC": (areas[0].roc_auc, report.overall.roc_auc_interval),
        "AP": (areas[0].average_precision, intervals["average_precision"]),
        "challenger's ROC-AUC less the champion's": (
            areas[1].roc_auc - areas[0].roc_auc, challenger.difference.roc_auc_interval,
        ),
        "challenger's cost less the champion's": (
            true_cost(log, "challenger", log.threshold) - in_use,
            challenger.difference.total_cost_interval,
        ),
        "the same at equal alerts": (
            true_cost(log, "challenger", equal.threshold)
            - true_cost(log, "score", equal.champion.threshold),
            equal.cost_difference_interval,
        ),
    }  # fmt: skip
    return {
        name: low - 1e-9 <= truth <= high + 1e-9 for name, (truth, (low, high)) in cases.items()
    }


def failing_spans(log: Log, report: se.Report) -> list[tuple[float, float]]:
    """The times from which and until which each alarm of harm was active."""
    end = log.rows["time"].max()
    return [
        (alarm.time.timestamp(), alarm.end_time.timestamp() if alarm.end_time else end)
        for alarm in report.alarms
        if alarm.kind in ("ranking", "cost", "misses")
    ]


def failing_share(log: Log, report: se.Report) -> float:
    moments = np.linspace(log.rows["time"].min(), log.rows["time"].max(), 720)
    is_failing = np.zeros(len(moments), bool)
    for start, end in failing_spans(log, report):
        is_failing |= (moments >= start) & (moments <= end)
    return float(is_failing.mean())


def is_failing_in_time(log: Log, seed: int) -> bool:
    """Whether, with no hold-out, an alarm of harm is raised within 14 days of the break."""
    log = log._replace(rows=log.rows[log.rows["time"] < log.onset + 14 * DAY])
    spans = failing_spans(log, next(reports(log, 0, seed)))
    return any(start > log.onset for start, _ in spans)


def one_seed(name: str, seed: int) -> dict[str, float]:
    make = simulated if name == "simulated" else partial(real, name)
    healthy, broken = (with_challenger(make(seed, breaks=breaks), seed) for breaks in (False, True))
    live = next(reports(healthy, 0, seed))
    usual, misses = (
        (log.rows["label"] & (log.rows["score"] < log.threshold))[log.rows["time"] >= broken.onset]
        for log in (healthy, broken)
    )
    found = {
        "No hold-out: no advice is dearer": not advice_is_dearer(healthy, live),
        "No hold-out: share of days failing, without the break": failing_share(healthy, live),
        "No hold-out: the break multiplies the misses by": misses.mean() / usual.mean(),
        "No hold-out: failing within 14 days of it": is_failing_in_time(broken, seed),
    }
    if name == "simulated":
        busier = with_challenger(simulated(seed, breaks=True, per_day=16_000, days=135), seed)
        found["No hold-out: the same, at 16,000 payments a day"] = is_failing_in_time(busier, seed)
    for share in SHARES:
        live, final = reports(healthy, share, seed)
        results: dict[str, float] = {
            "has estimates": final.overall.is_estimate,
            "no advice is dearer": not advice_is_dearer(healthy, live),
            "share of days failing": failing_share(healthy, live),
        }
        if final.overall.is_estimate:
            low, high = final.overall.intervals["recall"]
            results["recall's interval is this wide"] = high - low
            holds = intervals_hold(healthy, final)
            results |= {f"interval holds for {name}": held for name, held in holds.items()}
        found |= {f"{share:.0%} held out: {name}": value for name, value in results.items()}
    by_hand = next(reports(healthy, SHARES[0], seed, by_weights=True))
    return found | {"2% weighted by hand: share of days failing": failing_share(healthy, by_hand)}


def main() -> None:
    logs, seeds = parts_and_seeds(__doc__, ["simulated", "retail_returns", "ulb_creditcard"], 50)
    for name in logs:
        results = defaultdict(list)
        for seed in seeds:
            for question, answer in one_seed(name, seed).items():
                results[question].append(answer)
        rows = ([key, f"{np.mean(answers):.3f}", len(answers)] for key, answers in results.items())
        print_table([name, "Mean", "Runs"], rows)


if __name__ == "__main__":
    main()
