"""How soon and how rarely drift alarms fire, beside river's detectors.

    python -m simulations.accuracy.drift [PART...] [--tuning] [--seeds N]

All parts take about half an hour. The part `real` needs STREAMEVAL_TEST_DATA.

Our detector has its default settings. So have river's, but for Page-Hinkley on missed positives and
on the rolling AUC, where it is one-sided and scaled to the input. In `late`, the change comes on
day 45 and is followed for 25 days; only `ranking` alarms count, and river's detectors see the
positives as their labels arrive.

The real data is card payments from Worldline and the ULB Machine Learning Group, shuffled, and
scored by an untuned river model.
"""

import copy
import os
from collections import Counter
from pathlib import Path
from statistics import NormalDist

import numpy as np
from pyarrow import csv
from river import drift

import streameval as se
from simulations.shared.real_streams import QUICK_TO_READ
from simulations.shared.running import outcome, parts_and_seeds, print_table
from streameval.simulate import transactions

CHANGE = 150_000
THRESHOLD = 2.33  # flags 1% of negatives and, before the change, half of the positives
AUC_WINDOW, AUC_STEP = 10_000, 100

# What changes, and the kind of alarm that names it rightly.
CHANGES = {
    "AUC 0.85": ({"auc": 0.85}, "ranking"),
    "AUC 0.92": ({"auc": 0.92}, "ranking"),
    "A fifth unseen": ({"unseen": 0.2}, "ranking"),
    "Prevalence doubles": ({"prevalence": 0.01}, "prevalence"),
    "Scores shift": ({"shift": 0.5}, "scores"),
}


def draw(seed, rows=CHANGE, *, auc=0.95, prevalence=0.005, unseen=0.0, shift=0.0):
    """Independent rows with normal scores. `unseen` of the positives score like negatives."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < prevalence
    seen = y & (rng.random(rows) >= unseen)
    return y, rng.normal(size=rows) + 2**0.5 * NormalDist().inv_cdf(auc) * seen + shift


def peers():
    """river's detectors by input. Page-Hinkley's defaults suit none but the first."""
    return {
        ("ADWIN", "errors"): drift.ADWIN(),
        ("DDM", "errors"): drift.binary.DDM(),
        ("Page-Hinkley", "errors"): drift.PageHinkley(),
        ("ADWIN", "missed positives"): drift.ADWIN(),
        ("DDM", "missed positives"): drift.binary.DDM(),
        ("Page-Hinkley", "missed positives"): drift.PageHinkley(30, 0.1, 12, mode="up"),
        ("ADWIN", "rolling AUC"): drift.ADWIN(),
        ("Page-Hinkley", "rolling AUC"): drift.PageHinkley(30, 0.03, 4, mode="down"),
    }


def inputs(y, score, window):
    """For each input, its rows and its values. `window` is the Evaluator behind the rolling AUC."""
    wrong, aucs = y != (score >= THRESHOLD), []
    steps = (column.reshape(-1, AUC_STEP).tolist() for column in (y, score))
    for labels, scores in zip(*steps, strict=True):
        for row in zip(labels, scores, strict=True):
            window.update(*row)
        aucs.append(window.roc_auc if window.n == AUC_WINDOW else np.nan)
    known = np.flatnonzero(~np.isnan(aucs))
    return {
        "errors": (range(len(y)), wrong.astype(int).tolist()),
        "missed positives": (np.flatnonzero(y), wrong[y].astype(int).tolist()),
        "rolling AUC": ((known + 1) * AUC_STEP - 1, np.take(aucs, known).tolist()),
    }


def firings(detector, rows, values):
    for row, value in zip(rows, values, strict=True):
        detector.update(value)
        if detector.drift_detected:
            yield row


def one_seed(seed):
    """For each detector and stream: the false alarms with no change, or else the delay."""
    ours, theirs, window = se.DriftDetector(), peers(), se.Evaluator(window=AUC_WINDOW)
    found, false = {}, Counter()

    def steady(part):
        y, score = draw([seed, part])
        false["streameval"] += len(ours.update_many(y, score))
        given = inputs(y, score, window)
        for key, detector in theirs.items():
            false[key] += sum(1 for _ in firings(detector, *given[key[1]]))

    steady(0)
    for part, (name, (change, kind)) in enumerate(CHANGES.items(), 2):
        y, score = draw([seed, part], **change)
        alarms = copy.deepcopy(ours).update_many(y, score)
        found["streameval", name] = next((a.row - CHANGE for a in alarms if a.kind == kind), np.inf)
        found["misnamed", name] = any(a.kind != kind for a in alarms)
        given = inputs(y, score, copy.deepcopy(window))
        for key, detector in copy.deepcopy(theirs).items():
            found[key, name] = next(firings(detector, *given[key[1]]), np.inf)
    steady(1)
    return found, false


def independent(seeds):
    found, false = zip(*map(one_seed, seeds), strict=True)

    def row(title, key):
        delays = ([run[key, name] + 1 for run in found] for name in CHANGES)
        return [title, sum(run[key] for run in false), *map(outcome, np.round(list(delays), -2))]

    rows = [row("**streameval**, of the right kind", "streameval")]
    rows += [
        [
            "streameval, of another kind",
            "",
            *(sum(r["misnamed", n] for r in found) for n in CHANGES),
        ]
    ]
    rows += [row(" on ".join(key), key) for key in peers()]
    steady = f"No change: alarms in {len(seeds) * 2 * CHANGE / 1e6:g}M rows"
    print_table(["Detector", steady, *CHANGES], rows)


def with_bursts(seed, size, gap, rows=1_000_000):
    """A steady stream whose positives come in bursts, `gap` rows apart, that score much alike."""
    rng = np.random.default_rng(seed)
    sizes = rng.geometric(1 / size, round(rows * 0.005 / size))
    burst = np.arange(len(sizes)).repeat(sizes)
    waited = rng.exponential(gap, len(burst)).cumsum()
    waited -= waited[sizes.cumsum() - sizes][burst]
    at = (rng.integers(rows, size=len(sizes))[burst] + waited).astype(int) % rows
    y, score = np.zeros(rows, bool), rng.normal(size=rows)
    y[at] = True
    score[at] = 2.326 + 0.8**0.5 * rng.normal(size=len(sizes))[burst] + 0.2**0.5 * score[at]
    return y, score


def steady(seeds):
    """False alarms on longer streams, with costs, and with bursts that break the assumptions."""

    def count(stream, **settings):
        total = 0
        for seed in seeds:
            y, score = stream(seed)
            amount = np.random.default_rng([seed, 1]).lognormal(4, 1, len(y))
            cost = np.where(score >= THRESHOLD, 5.0 * ~y, amount * y)
            total += len(se.DriftDetector(**settings).update_many(y, score, cost=cost))
        return total

    def plain(seed):
        return draw(seed, 1_000_000)

    any_change = dict.fromkeys(["ranking", "prevalence", "cost", "scores"], 0)
    runs = {
        "Independent rows": (plain, {}),
        "The same, `false_alarm_every=100_000` and `min_change` 0": (
            plain,
            {"false_alarm_every": 100_000, "min_change": any_change},
        ),
        "Bursts of 4 positives, 50 rows apart": (lambda seed: with_bursts(seed, 4, 50), {}),
        "Bursts of 10, 50 rows apart": (lambda seed: with_bursts(seed, 10, 50), {}),
        "Bursts of 10, 2,000 rows apart": (lambda seed: with_bursts(seed, 10, 2_000), {}),
    }
    print_table(
        ["Steady stream", f"Alarms in {len(seeds)}M rows", "Allowed"],
        (
            [
                name,
                count(stream, **given),
                round(len(seeds) * 1e6 / given.get("false_alarm_every", 1e7)),
            ]
            for name, (stream, given) in runs.items()
        ),
    )


def watched(stream):
    """The alarms of a Monitor with a cost and segments."""
    rows, labels = stream.predictions, stream.labels
    cost = se.Cost(fp=5, fn="amount")
    monitor = se.Monitor(silence="negative", maturity="45d", cost=cost, **QUICK_TO_READ)
    monitor.add_labels(labels["id"], labels["label"], label_time=labels["label_time"])
    columns = {name: rows[name] for name in ("id", "time", "amount")}
    monitor.add_predictions(rows["score"], segment=rows["channel"], **columns)
    return monitor.report().alarms


def late_run(seed, scenario):
    """The days after day 45 on which each detector fired. Ours says which kind, and where."""
    change = {} if scenario == "none" else {"days": 70, "change_day": 45}
    stream = transactions(scenario=scenario, seed=seed, **change)
    rows, labels = stream.predictions, stream.labels

    def day(time):
        return (time - rows["time"][0]) / np.timedelta64(1, "D") - 45

    alarms = [a for a in watched(stream) if scenario == "none" or a.kind == "ranking"]
    fired = {
        "**streameval**, overall": [day(rows["time"][a.row]) for a in alarms if not a.segment],
        "**streameval**, overall or in a segment": [day(rows["time"][a.row]) for a in alarms],
    }
    positive = labels["label"] == 1
    missed = (rows["score"][labels["id"][positive]] < 0.5).astype(int).tolist()
    for key, detector in peers().items():
        if key[1] == "missed positives":
            days = day(labels["label_time"][positive])
            fired[" on ".join(key)] = list(firings(detector, days, missed))
    return fired


def late(seeds):
    healthy = [late_run(seed, "none") for seed in seeds]
    broken = [late_run(seed, "new-pattern") for seed in seeds]

    def row(name):
        delays = [min((day for day in run[name] if day >= 0), default=np.inf) for run in broken]
        return name, sum(bool(run[name]) for run in healthy), outcome(delays, "{:.1f} days")

    header = ["Detector", "Healthy for 90 days: runs with an alarm", "35% of fraud goes unseen"]
    print_table(header, map(row, healthy[0]))


def real(seeds):
    folder = Path(os.environ["STREAMEVAL_TEST_DATA"])
    cards = csv.read_csv(folder / "ulb_creditcard.csv.gz")
    false, delays = 0, []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(cards))
        y, score = cards["label"].to_numpy()[order] == 1, cards["score"].to_numpy()[order]
        false += bool(se.DriftDetector().update_many(y, score))
        hidden = y & (np.arange(len(y)) >= CHANGE) & (rng.random(len(y)) < 0.5)
        score[hidden] = rng.choice(score[~y], hidden.sum())
        alarms = se.DriftDetector().update_many(y, score)
        rows = [a.row + 1 - CHANGE for a in alarms if a.kind == "ranking" and a.row >= CHANGE]
        delays.append(min(rows, default=np.inf))
    header = ["Data", "Runs with an alarm", "Half the later frauds hidden: `ranking`"]
    print_table(header, [["ULB, shuffled", false, outcome(delays)]])


PARTS = {part.__name__: part for part in (independent, steady, late, real)}

if __name__ == "__main__":
    names, seeds = parts_and_seeds(__doc__, list(PARTS), 50, first=50_000)
    print(f"{len(seeds)} streams each. A cell such as '48; 6,000' is: fired in; median delay.\n")
    for name in names:
        PARTS[name](seeds)
