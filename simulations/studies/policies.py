"""Fixed, retuned, by amount and with review: what each policy costs, and how sure that is.

python -m simulations.studies.policies [--handbook FILE] [--coverage RUNS]

The policies were chosen once, and not tuned. They run on 98 simulated days of 4,000 payments, with
1% fraud and labels within 14 days, and again with the scores shifting on day 35. The tables are of
the mature weeks.

FILE is not part of this project. It has simulated payments from the Fraud Detection Handbook of Le
Borgne et al. (Fraud-Detection-Handbook/simulated-data-transformed), scored test-then-train by an
untuned river model. It has no label times, so fits take labels to be known after 7 days. The check
of coverage has no retuned policy.
"""

import argparse
from typing import Any

import numpy as np

import streameval as se
from simulations.shared.running import print_table
from streameval import simulate
from streameval.render import wording
from streameval.render.policies import totals

COST = se.Cost(fp=5, fn="amount")
POLICIES = {
    "Fixed": se.Policy(block=0.5),
    "Retuned": se.Policy(block="cheapest", retune="7d"),
    "By amount": se.Policy(block="expected-cost"),
    "With review": se.Policy(block=0.9, review=0.1, capacity="100/1d", review_cost=2),
}


def simulated(policies: dict[str, se.Policy], label_days: int, **options: Any) -> se.Report:
    stream = simulate.transactions(fraud_rate=0.01, label_days=label_days, **options)
    return se.backtest(
        stream.predictions, policies, labels=stream.labels, labels_until=stream.end,
        score="score", entity="card", silence="negative", maturity=f"{label_days}d", every="7d",
        cost=COST, drift=False,
    )  # fmt: skip


def show(title: str, report: se.Report) -> None:
    for policy in wording.policies(report).values():
        found = policy.outcome
        mistakes = COST.total(policy.snapshot.confusion)
        assert np.isclose(found.total_cost, mistakes + 2 * found.reviewed)
        assert np.isclose(found.total_cost - report.overall.total_cost, found.cost_difference)
    table = next(totals(report))
    print(f"{title}: {table.title}\n")
    print_table(table.header, table.rows)


def coverage(runs: int) -> None:
    """How often a run's interval holds the mean difference of all the runs."""
    policies = {name: it for name, it in POLICIES.items() if not it.is_fitted}
    found = [
        wording.policies(simulated(policies, 1, days=14, per_day=2_000, seed=n))
        for n in range(runs)
    ]
    rows = []
    for name in list(policies)[1:]:
        mean = np.mean([it[name].outcome.cost_difference for it in found])
        low, high = np.array([it[name].outcome.cost_difference_interval for it in found]).T
        rows.append([name, f"{np.mean((low <= mean) & (mean <= high)):.0%}"])
    print_table(["Policy", f"Intervals that held the mean, of {runs}"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--handbook", help="a table of time, score, label, amount and entity")
    parser.add_argument("--coverage", type=int, default=0, help="check the intervals on so many")
    given = parser.parse_args()
    size: dict[str, Any] = {"days": 98, "per_day": 4_000}
    show("Steady", simulated(POLICIES, 14, **size))
    show("Score shift", simulated(POLICIES, 14, scenario="score-shift", change_day=35, **size))
    if given.handbook:
        report = se.backtest(
            given.handbook, POLICIES, entity="entity", maturity="7d", every="7d", cost=COST,
            labels_until="2019-01-01", drift=False,
        )  # fmt: skip
        show("handbook", report)
    if given.coverage:
        coverage(given.coverage)


if __name__ == "__main__":
    main()
