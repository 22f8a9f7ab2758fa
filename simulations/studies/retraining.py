"""When to retrain: `online.RetrainOnDrift` beside river's wrapper with ADWIN and with DDM.

    python -m simulations.studies.retraining [PART ...] [--seeds 20] [--tuning]

Each wrapper has its defaults, around three untuned learners. ADWIN gives no warnings, so river
starts its model afresh, while with DDM it swaps in one trained since the warning. The simulated
streams' concepts last 2,000 to 3,000 rows, or four times that where positives are rare.

    balanced       The label is the side of a noisy plane, which flips or turns at random.
    sine           River's Sine generator, whose concept is reversed. It had no part in tuning.
    rare           1% positives, whose centre moves while the negatives stay as they are.
    steady         The balanced stream and the rare one, with no drift.
    delay          The rows from a flip to each wrapper's new model, and to DriftDetector's alarm.
    real           River's own binary data sets and, if STREAMEVAL_TEST_DATA has it, elec2's scores.
    time           River's loop around each wrapper, in processor time.
"""

import math
import os
import time
from itertools import count, pairwise
from pathlib import Path

import numpy as np
from pyarrow import csv
from river import (
    datasets,
    drift,
    evaluate,
    linear_model,
    metrics,
    naive_bayes,
    preprocessing,
    tree,
)

import streameval as se
from simulations.shared.running import machine, outcome, parts_and_seeds, print_table
from streameval import online

LEARNERS = {
    "Logistic": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "Naive Bayes": naive_bayes.GaussianNB(),
    "Tree": tree.HoeffdingTreeClassifier(),
}
WRAPPERS = {
    "Never": lambda model: model,
    "RetrainOnDrift": online.RetrainOnDrift,
    "ADWIN": lambda model: drift.DriftRetrainingClassifier(model, drift.ADWIN(), False),
    "DDM": lambda model: drift.DriftRetrainingClassifier(model, drift.binary.DDM()),
}


def onsets(seed, concepts=4):
    """The first row of each concept, and then the stream's length."""
    return [0, *np.random.default_rng([seed, 1]).integers(2_000, 3_000, concepts).cumsum().tolist()]


def balanced(seed, change):
    rng = np.random.default_rng(seed)
    plane = rng.normal(size=4)
    for start, end in pairwise(onsets(seed)):
        x = rng.normal(size=(end - start, 4))
        y = x @ plane / np.linalg.norm(plane) + 0.2 * rng.normal(size=len(x)) > 0
        yield from zip(map(dict, map(enumerate, x.tolist())), y.tolist(), strict=True)
        plane = {"flips": -plane, "turns": rng.normal(size=4), "none": plane}[change]


def rare(seed, change):
    rng = np.random.default_rng(seed)
    centre = rng.normal(size=4)
    for start, end in pairwise(onsets(seed, 3)):
        y = rng.random(4 * (end - start)) < 0.01
        x = rng.normal(size=(len(y), 4)) + np.outer(y, 3 * centre / np.linalg.norm(centre))
        yield from zip(map(dict, map(enumerate, x.tolist())), y.tolist(), strict=True)
        centre = {"moves": rng.normal(size=4), "none": centre}[change]


def sine(seed):
    for number, (start, end) in enumerate(pairwise(onsets(seed))):
        yield from datasets.synth.Sine(number % 2, seed=4 * seed + number).take(end - start)


def wrapped(learner):
    return {name: wrap(learner.clone()) for name, wrap in WRAPPERS.items()}


def compare(streams, figure, seeds):
    """Print a figure's mean over the seeds for each wrapper, and our lead over the better peer."""

    def lines():
        for name, learner in LEARNERS.items():
            done = online.benchmark(streams, wrapped(learner), seeds=seeds, workers=1, trace=None)
            cells = done.to_frame().pivot(index=["dataset", "seed"], columns="model", values=figure)
            for stream in streams:
                runs = cells.loc[stream][list(WRAPPERS)]
                lead = runs["RetrainOnDrift"] - runs[runs[["ADWIN", "DDM"]].mean().idxmax()]
                means = (f"{mean:.3f}" for mean in runs.mean())
                yield [stream, name, *means, f"{lead.mean():+.3f} ± {lead.sem():.3f}"]

    print_table([figure, "Learner", *WRAPPERS, "Lead ± its standard error"], lines())


def replacements(model, rows):
    """The number of rows that had been learned whenever a wrapper replaced its model."""
    inner, found = model._wrapped_model, []
    for learned, (x, y) in enumerate(rows, 1):
        model.learn_one(x, y)
        if model._wrapped_model is not inner:
            inner = model._wrapped_model
            found.append(learned)
    return found


def steady(seeds):
    def lines():
        for stream in (balanced, rare):
            for name, learner in LEARNERS.items():
                totals = (
                    sum(len(replacements(wrap(learner.clone()), stream(s, "none"))) for s in seeds)
                    for wrap in list(WRAPPERS.values())[1:]
                )
                yield [stream.__name__, name, *totals]

    print_table(["Retrainings with no drift", "Learner", *list(WRAPPERS)[1:]], lines())


def alarms(learner, rows):
    """The rows after which a DriftDetector returned a `ranking` alarm about a learner."""
    detector, found = se.DriftDetector(), []
    for learned, (x, y) in zip(count(1), rows):
        raised = detector.update(y, learner.predict_proba_one(x).get(True, 0.0))
        found += [learned for alarm in raised if alarm.kind == "ranking"]
        learner.learn_one(x, y)
    return found


def delay(seeds):
    """Print in how many streams each acted within the second concept, and the median delay."""

    def delays(act):
        for seed in seeds:
            _, first, second, *_ = onsets(seed)
            acted = act(list(balanced(seed, "flips"))[:second])
            yield min((row - first for row in acted if row > first), default=math.inf)

    def lines():
        for name, learner in LEARNERS.items():
            acts = [
                lambda rows, wrap=wrap, learner=learner: replacements(wrap(learner.clone()), rows)
                for wrap in list(WRAPPERS.values())[1:]
            ]
            acts.append(lambda rows, learner=learner: alarms(learner.clone(), rows))
            yield [name, *(outcome(list(delays(act))) for act in acts)]

    print_table(["Delay after a flip", *list(WRAPPERS)[1:], "DriftDetector's alarm"], lines())


def real(_seeds):
    """The real streams have one order and the learners no seed, so each cell is run once."""
    streams = {"Bananas": datasets.Bananas(), "Phishing": datasets.Phishing()}
    streams["Shuttle"] = datasets.Shuttle()
    elec2 = Path(os.environ.get("STREAMEVAL_TEST_DATA", ""), "elec2.csv.gz")
    if elec2.exists():
        rows = csv.read_csv(elec2).to_pylist()
        streams["elec2"] = [({"score": row["score"]}, row["label"] == 1) for row in rows]
    for name, learner in LEARNERS.items():
        done = online.benchmark(streams, wrapped(learner), workers=1, trace=None)
        for figure in ("accuracy", "average_precision"):
            print(f"{name}:\n\n{done.to_markdown(figure)}\n", flush=True)


def timed(seeds):
    """Print microseconds for each row: the least of five turns, on the first seed's streams."""

    def lines():
        for stream, change in ((balanced, "turns"), (rare, "moves")):
            rows = list(stream(seeds[0], change))
            for name, learner in LEARNERS.items():
                least = dict.fromkeys(WRAPPERS, math.inf)
                for _ in range(5):
                    for wrapper, model in wrapped(learner).items():
                        start = time.process_time()
                        evaluate.progressive_val_score(rows, model, metrics.Accuracy())
                        least[wrapper] = min(least[wrapper], time.process_time() - start)
                ratio = least["RetrainOnDrift"] / min(least["ADWIN"], least["DDM"])
                each = (f"{1e6 * seconds / len(rows):.1f}" for seconds in least.values())
                yield [stream.__name__, name, *each, f"{ratio:.2f}"]

    print(machine(), end="\n\n")
    print_table(["µs for a row", "Learner", *WRAPPERS, "Ours to the quicker peer"], lines())


PARTS = {
    "balanced": lambda seeds: compare(
        {how: lambda seed, how=how: balanced(seed, how) for how in ("flips", "turns")},
        "accuracy",
        seeds,
    ),
    "sine": lambda seeds: compare({"sine": sine}, "accuracy", seeds),
    "rare": lambda seeds: compare(
        {"rare": lambda seed: rare(seed, "moves")}, "average_precision", seeds
    ),
    "steady": steady,
    "delay": delay,
    "real": real,
    "time": timed,
}

if __name__ == "__main__":
    chosen, seeds = parts_and_seeds(__doc__, list(PARTS), 20)
    for part in chosen:
        PARTS[part](seeds)
