"""How near the nowcast comes to what the recent rows go on to read, and whether intervals hold.

    python -m simulations.accuracy.nowcast [PART...] [--tuning] [--seeds N]

Every label delay here is simulated. The constants in streameval/nowcast/ were set on the seeds of
--tuning, and the manual's figures come from the others. The part "real" needs the public data
sets in the folder that STREAMEVAL_TEST_DATA names.

Each run nowcasts the recent span, some days after a change on day 90, and is held against what
those rows read once every label is in. A wrong flag costs 5, and a miss its amount. Errors and
coverage are of the runs that were not withheld. There are three sources of rows:

- The project's simulator, at 2% fraud and a maturity of 45 days. A seed's scenarios share their
  first 90 days.
- A second generator. In "feature-lost" half of its easy fraud turns hard, and in "more-hard-fraud"
  the hard kind triples.
- A model's scores on card payments from Worldline and the ULB Machine Learning Group (Dal Pozzolo
  et al. 2015), with their amounts, drawn at random into days at 2% fraud.
"""

import os
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from simulations.shared.running import best_times, machine, parts_and_seeds, print_table
from simulations.shared.streams import sigmoid
from streameval.nowcast import FIGURES
from streameval.simulate import transactions

DAY = 86_400
CHANGE = 90  # the day on which a scenario begins
COST = se.Cost(fp=5, fn="amount")
SCENARIOS = ("none", "sudden-decay", "new-pattern", "fraud-wave", "score-shift")
BREAKS = ("sudden-decay", "new-pattern", "feature-lost", "a-third-hidden")
READ_ON = dict.fromkeys(BREAKS, (7, 14)) | {"more-hard-fraud": (3, 7)}  # days after it; else 7
FRAUD_RATE = 0.02
MATURITIES = "0s", "45d"  # without the nowcast, and with it


class World(NamedTuple):
    """Rows in time order with their true labels, and labels as (row, label, day)."""

    day: np.ndarray
    score: np.ndarray
    amount: np.ndarray
    truth: np.ndarray
    labels: tuple
    maturity: int = 45
    threshold: float = 0.5
    weight: np.ndarray | None = None
    silence: str = "negative"
    seconds: int = DAY  # that one of these days lasts


def simulated(scenario, seed, frauds=80):
    """The project's simulator, with so many frauds a day."""
    stream = transactions(
        CHANGE + 14, frauds / FRAUD_RATE, fraud_rate=FRAUD_RATE, scenario=scenario, seed=seed,
        change_day=None if scenario == "none" else CHANGE,
    )  # fmt: skip
    rows, labels = stream.predictions, stream.labels
    start = np.datetime64(stream.start.replace(tzinfo=None))
    day, known = (
        (t - start) / np.timedelta64(1, "D") for t in (rows["time"], labels["label_time"])
    )
    return World(
        day, rows["score"], rows["amount"], stream.truth, (labels["id"], labels["label"], known)
    )


def delayed(rng, day, score, truth, threshold, maturity, card=None):
    """Labels unlike the simulator's: log-normal delays, and a card's chargebacks come together."""
    row = np.flatnonzero(truth)
    card = np.arange(len(row)) if card is None else card[row]
    slow = rng.lognormal(np.log(maturity / 4), 0.6, card.max() + 1)[card]
    is_reviewed = (score[row] >= threshold) & (rng.random(len(row)) < 0.85)
    delay = np.where(is_reviewed, rng.exponential(0.5, len(row)), slow)
    return row, np.ones(len(row), int), day[row] + np.minimum(delay, maturity - 0.01)


def second(scenario, seed, maturity=30, days=CHANGE + 14):
    """Built differently: Beta scores, three kinds of fraud whose rates wander, Pareto amounts."""
    rng = np.random.default_rng(seed)
    drift = np.zeros((days, 3))
    for day in range(1, days):
        drift[day] = 0.9 * drift[day - 1] + rng.normal(0, 0.06, 3)
    rates = np.array([20, 12, 8]) * np.exp(drift)
    if scenario == "more-hard-fraud":
        rates[CHANGE:, 2] *= 3
    start, kind = np.divmod(np.repeat(np.arange(3 * days), rng.poisson(rates.ravel())), 3)
    card = np.repeat(np.arange(len(start)), 1 + rng.poisson(1, len(start)))
    when = (start + rng.random(len(start)))[card] + rng.exponential(0.02, len(card))
    kind = kind[card]
    if scenario == "feature-lost":  # half of the easy fraud now scores like the hard
        kind = np.where((kind == 0) & (when >= CHANGE) & (card % 2 == 0), 2, kind)
    honest = 4_000 * days
    day = np.append(when, rng.uniform(0, days, honest))
    fraud = rng.beta(np.array([6, 2, 1])[kind], np.array([2, 4, 9])[kind])
    score = np.append(fraud, rng.beta(0.7, 14, honest)).round(3)
    order = np.argsort(day)
    truth = (np.arange(len(day)) < len(card))[order].astype(int)
    day, score, card = day[order], score[order], np.append(card, np.zeros(honest, int))[order]
    amount = 20 * (1 + rng.pareto(3, len(day))) * (1 + truth)
    return World(
        day,
        score,
        amount,
        truth,
        delayed(rng, day, score, truth, 0.35, maturity, card),
        maturity,
        0.35,
    )


@cache
def public(name):
    path = Path(os.environ["STREAMEVAL_TEST_DATA"]) / name
    return pd.read_csv(path) if ".csv" in name else pd.read_parquet(path)


def real(scenario, seed):
    """The scores and amounts of the ULB's real card fraud, drawn at random into 104 days."""
    rng, days = np.random.default_rng(seed), CHANGE + 14
    table = public("ulb_creditcard.csv.gz")
    day = np.sort(rng.uniform(0, days, 4_000 * days))
    truth = (rng.random(len(day)) < FRAUD_RATE).astype(int)
    honest, fraud = (rng.choice(np.flatnonzero(table.label == it), len(day)) for it in (0, 1))
    is_hidden = (scenario == "a-third-hidden") & (day >= CHANGE) & (rng.random(len(day)) < 1 / 3)
    score = table.score.to_numpy()[np.where(truth & ~is_hidden, fraud, honest)]
    amount = table.amount.to_numpy()[np.where(truth, fraud, honest)]
    return World(day, score, amount, truth, delayed(rng, day, score, truth, 0.5, 45))


def with_delays(world, flagged, factor):
    """The labels of the flagged or of the passed rows take `factor` times as long from CHANGE."""
    row, label, known = world.labels
    chosen = ((world.score[row] >= world.threshold) == flagged) & (world.day[row] >= CHANGE)
    late = world.day[row] + (known - world.day[row]) * factor
    return world._replace(labels=(row, label, np.where(chosen, late, known)))


def retimed(world, seed):
    """With every fraud's label, also those that the simulator leaves out as still to come."""
    rng, row = np.random.default_rng(seed), np.flatnonzero(world.truth)
    review, dispute = rng.gamma(2, 2.5 / 24, len(row)), 45 * rng.beta(2, 4, len(row))
    known = world.day[row] + np.where(world.score[row] >= world.threshold, review, dispute)
    return world._replace(labels=(row, np.ones(len(row), int), known))


def weekly(world):
    row, label, known = world.labels
    return world._replace(labels=(row, label, np.ceil((known - 3.3) / 7) * 7 + 3.3))


def dates_alone(world):
    row, label, known = world.labels
    return world._replace(labels=(row, label, np.floor(known)))


def sampled(world, seed):
    """One in five of the passed rows, with a weight of 5."""
    is_passed = world.score < world.threshold
    is_kept = np.random.default_rng(seed).random(len(is_passed)) < 0.2
    return world._replace(weight=np.where(is_passed, 5.0 * is_kept, 1.0))


def all_labelled(world):
    """Every honest row is labelled too: after a day if it was flagged, and otherwise after 40."""
    row, label, known = world.labels
    honest = np.flatnonzero(world.truth == 0)
    cleared = world.day[honest] + np.where(world.score[honest] >= world.threshold, 1, 40)
    labels = np.append(row, honest), np.append(label, 0 * honest), np.append(known, cleared)
    return world._replace(labels=labels, silence="unknown")


def monitor_at(world, now, **options):
    """A monitor with the rows and the labels that were there on day `now`."""
    count, (row, label, known) = world.day.searchsorted(now), world.labels
    came = known < now
    options = {
        "every": "7d",
        "maturity": f"{world.maturity * world.seconds}s",
        "max_bins": 64,
    } | options
    monitor = se.Monitor(
        silence=world.silence, threshold=world.threshold, cost=COST, drift=False, **options
    )
    monitor.add_predictions(
        world.score[:count], id=np.arange(count), time=world.day[:count] * world.seconds,
        amount=world.amount[:count], weight=None if world.weight is None else world.weight[:count],
    )  # fmt: skip
    monitor.add_labels(row[came], label[came], label_time=known[came] * world.seconds)
    return monitor


def final(world, start, end):
    """FIGURES once every label is in, by scikit-learn and by hand."""
    rows = slice(*world.day.searchsorted([start, end]))
    y, score = world.truth[rows] == 1, world.score[rows]
    weight = np.ones(len(y)) if world.weight is None else world.weight[rows]
    flagged = score >= world.threshold
    return np.array([
        roc_auc_score(y, score, sample_weight=weight),
        average_precision_score(y, score, sample_weight=weight),
        weight[y & flagged].sum() / weight[y].sum(),
        weight[y].sum(),
        5 * weight[~y & flagged].sum() + (weight * world.amount[rows])[y & ~flagged].sum(),
    ])  # fmt: skip


def from_mature_rows(world, start, now):
    """The ROC-AUC of the last 14 mature days, and the span's if their calibration still held."""
    end = now - world.maturity
    mature = slice(*world.day.searchsorted([end - 14, end]))
    score, truth = world.score[mature], world.truth[mature]
    recent = world.score[slice(*world.day.searchsorted([start, now]))]
    chance = IsotonicRegression(out_of_bounds="clip").fit(score, truth).predict(recent)
    both = np.repeat([1, 0], len(recent)), np.tile(recent, 2)
    return roc_auc_score(truth, score), roc_auc_score(
        *both, sample_weight=np.append(chance, 1 - chance)
    )


class Run(NamedTuple):
    """One nowcast against the truth. The arrays follow FIGURES."""

    error: np.ndarray  # relative, for positives and cost
    held: np.ndarray
    width: float
    others: np.ndarray  # ROC-AUC's error as it reads, from the mature level and from calibration
    is_withheld: bool
    is_decay: bool


def run(world, now, compare=False):
    nowcast = monitor_at(world, now).report().nowcast
    start = nowcast.start_time.timestamp() / world.seconds
    truth, estimates = final(world, start, now), [getattr(nowcast, name) for name in FIGURES]
    low, high = np.array([it.interval for it in estimates]).T
    error = np.abs([it.value for it in estimates] - truth) / [1, 1, 1, *truth[3:]]
    others = from_mature_rows(world, start, now) if compare else (np.nan, np.nan)
    return Run(
        error, (low - 1e-9 <= truth) & (truth <= high + 1e-9), high[0] - low[0],
        np.abs(np.array([nowcast.roc_auc.so_far, *others]) - truth[0]),
        bool(nowcast.withheld), nowcast.projected_decay,
    )  # fmt: skip


def show(title, runs):
    """A table of mean errors and coverage over the runs that were not withheld."""
    print(f"{title}\n")

    def line(name, everything):
        given = [it for it in everything if not it.is_withheld]
        withheld = f"{len(everything) - len(given)}/{len(everything)}"
        if not given:
            return name, *["-"] * 9, withheld
        error, held, width, others, _, decay = (np.mean(it, 0) for it in zip(*given, strict=True))
        return (
            name, *("-" if np.isnan(it) else f"{it:.3f}" for it in (*others, error[0], width)),
            f"{error[2]:.3f}", f"{error[4]:.0%}", " ".join(f"{100 * it:.0f}" for it in held),
            f"{decay:.0%}", withheld,
        )  # fmt: skip

    header = ["Scenario", "As it reads", "Mature level", "Calibration", "Nowcast", "Width"]
    header += ["Recall", "Cost", "Coverage, %", "Decay projected", "Withheld"]
    pooled = [it for some in runs.values() for it in some]
    print_table(header, [*(line(*item) for item in runs.items()), line("pooled", pooled)])


def scenarios(title, make, names, seeds):
    runs = defaultdict(list)
    for name in names:
        for seed in seeds:
            world = make(name, seed)
            for days in READ_ON.get(name, (7,)):
                runs[f"{name}, day {days}"].append(run(world, CHANGE + days, compare=True))
    show(title, runs)


def feeds(seeds):
    runs = defaultdict(list)
    for seed in seeds:
        world, now = retimed(simulated("none", seed), seed), CHANGE + 7
        broken = retimed(simulated("new-pattern", seed), seed)
        runs["chargebacks twice as fast"].append(run(with_delays(world, False, 0.5), now))
        runs["reviews six times as slow"].append(run(with_delays(world, True, 6), now))
        runs["read at 10:00"].append(run(world, now + 10 / 24))
        runs["labels with dates alone"].append(run(dates_alone(world), now))
        runs["weekly exports"].append(run(weekly(world), now))
        runs["weekly exports, new-pattern, day 14"].append(run(weekly(broken), now + 7))
        runs["weights, new-pattern"].append(run(sampled(broken, seed), now))
        runs["silence unknown, new-pattern"].append(run(all_labelled(broken), now))
        quick = second("feature-lost", seed, maturity=12)._replace(seconds=300)
        runs["labels within an hour, feature-lost"].append(run(quick, now))
        runs["labels within 90 days"].append(run(second("none", seed, 90, 150), 150))
    show("Other label feeds; the last two are on the second generator", runs)
    for name in list(runs)[:2]:
        safe = np.mean([it.is_withheld | it.held for it in runs[name]], 0)
        print(f"{name}: withheld or covering, %: {' '.join(f'{100 * it:.0f}' for it in safe)}")
    print()


def periods(seeds):
    """Coverage for single provisional days, by their age, 14 days after a break."""
    held, now = defaultdict(list), CHANGE + 14
    ages = "0 to 13 days", "14 to 27 days", "28 days or more"
    for seed in seeds:
        world = simulated("new-pattern", seed)
        for name, labelled in (("some", world), ("none", retimed(world, seed))):
            report = monitor_at(labelled, now, every="1d", max_bins=None).report()
            for age, period in enumerate(report.periods[::-1]):
                if period.nowcast and not period.nowcast.withheld:
                    truth = final(world, now - age - 1, now - age)
                    low, high = np.array([getattr(period.nowcast, it).interval for it in FIGURES]).T
                    is_held = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
                    held[name, ages[min(age // 14, 2)]].append(is_held)
    print("Coverage for single days\n")
    lines = ([*key, *(f"{it:.0%}" for it in np.mean(runs, 0))] for key, runs in held.items())
    print_table(["Labels withdrawn", "Age of the day", *FIGURES], lines)


def clustering(seeds, weeks=40):
    """Coverage of the ordinary intervals, for weeks in which a card's frauds score alike."""
    rng = np.random.default_rng(seeds[0])

    def week(burst, cards):
        size = rng.geometric(1 / burst, cards)
        card = np.repeat(np.arange(cards), size)
        time = rng.uniform(0, 7 * DAY, cards)[card] + rng.exponential(3_600, len(card))
        honest = 10 * len(card)
        scores = {
            name: np.append(
                lead + rng.normal(size=cards)[card] + 0.7 * rng.normal(size=len(card)),
                rng.normal(size=honest),
            )
            for name, lead in (("champion", 2.4), ("challenger", 2.6))
        }
        label = np.arange(len(card) + honest) < len(card)
        entity = np.append(card, cards + np.arange(honest))
        return scores, label, np.append(time, rng.uniform(0, 7 * DAY, honest)), entity

    first, other = ndtr(np.array([2.4, 2.6]) / np.sqrt(2.49))
    lines = []
    for burst in (1, 3, 8):
        held = defaultdict(list)
        for _ in range(weeks * len(seeds)):
            scores, label, time, entity = week(burst, 560 // burst)
            given = {"DeLong": {}, "cards": {"entity": entity}, "time": {"time": time}}
            for name, columns in given.items():
                monitor = se.Monitor(drift=False)
                monitor.add_predictions(scores, label=label, **columns)
                champion, challenger = monitor.report().models.values()
                ends = champion.snapshot.roc_auc_interval, challenger.difference.roc_auc_interval
                truths = first, other - first
                held[name].append([a <= t <= b for (a, b), t in zip(ends, truths, strict=True)])
        lines.append([burst, *("{:.1%}, {:.1%}".format(*np.mean(it, 0)) for it in held.values())])
    print("Coverage of the 95% intervals of ROC-AUC, and of a difference between two models\n")
    print_table(["Frauds on a card", "Rows as independent", "By card", "By time"], lines)


def speed():
    """What the nowcast adds to `report()`, as the stream grows."""
    lines = []
    for days in (104, 365, 1_095):
        rng = np.random.default_rng(days)
        day = np.sort(rng.uniform(0, days, 2_000 * days))
        truth = (rng.random(len(day)) < 0.04).astype(int)
        score = sigmoid(rng.normal(size=len(day)) + 2.5 * truth - 2.5)
        world = World(day, score, score, truth, delayed(rng, day, score, truth, 0.5, 45))
        times = []
        for every in ("10000d", "1d"):
            monitors = [monitor_at(world, days, every=every, maturity=it) for it in MATURITIES]
            (plain, _), (full, report) = best_times(it.report for it in monitors)
            assert abs(report.nowcast.roc_auc.value - final(world, days - 7, days)[0]) < 0.05
            times.append(f"{full - plain:.2f} s")
        lines.append([f"{days:,}", report.nowcast.track_record.cases, *times])
    print(f"Time added to report(); {machine()}\n")
    print_table(["Days", "Cases in the track record", "Recent span", "And 45 periods"], lines)


def main():
    parts = {
        "simulator": lambda s: scenarios("80 frauds a day", simulated, SCENARIOS, s),
        "rare": lambda s: scenarios("10 frauds a day", lambda *a: simulated(*a, 10), SCENARIOS, s),
        "second": lambda s: scenarios(
            "A second generator", second, ("none", "feature-lost", "more-hard-fraud"), s
        ),
        "real": lambda s: scenarios("Real scores", real, ("none", "a-third-hidden"), s),
        "feeds": feeds,
        "periods": periods,
        "clustering": clustering,
        "speed": lambda _: speed(),
    }
    names, seeds = parts_and_seeds(__doc__, list(parts), 30)
    for name in names:
        if name == "real" and "STREAMEVAL_TEST_DATA" not in os.environ:
            print("Real scores are skipped, as STREAMEVAL_TEST_DATA is not set.\n")
        else:
            parts[name](seeds)


if __name__ == "__main__":
    main()
