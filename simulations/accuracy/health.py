"""Whether the verdict can be trusted: quiet through rhythm, and soon failing after a break.

    python -m simulations.accuracy.health [PART...] [--tuning] [--seeds N]

With `--tuning` it uses the seeds on which the settings were chosen, which the manual leaves out.
"""

import copy
from itertools import pairwise, product

import numpy as np

import streameval as se
from simulations.shared.running import outcome, parts_and_seeds, print_table
from streameval.simulate import transactions

DAY, MONDAY = 86_400, 1_736_121_600
SIGNAL, THRESHOLD = 2.3, 2.33

# By how much scores and the share of positives are higher at weekends, and swing in a day.
RHYTHMS = {
    "Scores 0.4 higher at weekends": (0.4, 1, 0, 1),
    "Positives doubled at weekends": (0, 2, 0, 1),
    "Both, and a swing each day": (0.4, 2, 0.25, 1.5),
}


def rhythmic_day(rng, day, rows, rhythm, prevalence=0.01):
    """Times, labels and scores. Nights and weekends have fewer rows; day 0 is a Monday."""
    weekend_shift, weekend_rate, night_shift, night_rate = rhythm
    is_weekend = day % 7 >= 5
    hour = np.sort(rng.random(rng.poisson(rows * (0.8 if is_weekend else 1.08) * 1.6)))
    hour = hour[rng.random(len(hour)) * 1.6 < 1 - 0.6 * np.cos(2 * np.pi * hour)]
    night = np.cos(2 * np.pi * hour)
    y = rng.random(len(hour)) < prevalence * weekend_rate**is_weekend * night_rate**night
    score = rng.normal(size=len(y)) + SIGNAL * y + weekend_shift * is_weekend + night_shift * night
    return MONDAY + (day + hour) * DAY, y, score


def rhythmic_run(seed, rows, pattern):
    """The alarms of the 26 weeks after the second, and the share of those days with none active."""
    rng, detector = np.random.default_rng([seed, rows]), se.DriftDetector()
    first = seed % 7
    for day in range(first, first + 28 * 7):
        time, y, score = rhythmic_day(rng, day, rows, pattern)
        cost = np.where(score >= THRESHOLD, 5.0 * ~y, rng.lognormal(4, 1, len(y)) * y)
        detector.update_many(y, score, time=time, cost=cost)
    noons = MONDAY + (first + np.arange(14, 28 * 7) + 0.5) * DAY
    is_quiet = np.ones(len(noons), bool)
    for alarm in detector.alarms:
        end = alarm.end_time.timestamp() if alarm.end_time else np.inf
        is_quiet &= (noons < alarm.time.timestamp()) | (noons >= end)
    late = [it for it in detector.alarms if it.time.timestamp() >= noons[0] - DAY / 2]
    return late, is_quiet.mean()


def rhythm(seeds):
    def row(name, rows):
        runs = [rhythmic_run(seed, rows, RHYTHMS[name]) for seed in seeds[: 2 if rows > 1e5 else 7]]
        counts = [len(alarms) for alarms, _ in runs]
        quiet = np.mean([share for _, share in runs])
        return name, f"{rows:,}", len(runs), f"{np.mean(counts):.1f}", max(counts), f"{quiet:.1%}"

    header = ["Rhythm", "Rows a day", "Runs", "Alarms: mean", "Most", "Days with none active"]
    print_table(header, (row(*it) for it in product(RHYTHMS, (4_000, 20_000, 200_000))))


def lasting_run(seed, rows, pattern):
    """For each kind, the days until it tells of a change that begins on the fifth Tuesday."""
    rng, healthy = np.random.default_rng([seed, rows]), se.DriftDetector()

    def days(first, end, prevalence):
        each = (rhythmic_day(rng, day, rows, pattern, prevalence) for day in range(first, end))
        return map(np.concatenate, zip(*each, strict=True))

    time, y, score = days(0, 29, 0.01)
    healthy.update_many(y, score, time=time)
    for kind in ("ranking", "prevalence", "scores"):
        time, y, score = days(29, 50, 0.02 if kind == "prevalence" else 0.01)
        if kind == "ranking":
            score -= SIGNAL * (y & (rng.random(len(y)) < 0.2))
        score += 0.5 * (kind == "scores")
        alarms = copy.deepcopy(healthy).update_many(y, score, time=time)
        found = (it.time.timestamp() for it in alarms if it.kind == kind)
        yield (next(found, np.inf) - MONDAY) / DAY - 29


def lasting(seeds):
    patterns = {"None": (0, 1, 0, 1), **RHYTHMS}

    def row(name, rows):
        runs = np.array([list(lasting_run(seed, rows, patterns[name])) for seed in seeds[:10]])
        return name, f"{rows:,}", *(outcome(delays, "{:.1f}") for delays in runs.T)

    header = ["Rhythm", "Rows a day", "A fifth unseen", "Prevalence doubles", "Scores shift"]
    print_table(header, (row(*it) for it in product(patterns, (4_000, 20_000))))


BREAKS = {
    "Invert": lambda score, rng: -score,
    "Freeze": lambda score, rng: np.full_like(score, 0.3),
    "Turn random": lambda score, rng: rng.normal(size=len(score)),
    "None": lambda score, rng: score,
}


def statuses(seed, rows, change, days):
    """Health at the end of each day, with the change from the start of the third."""
    rng, monitor = np.random.default_rng([seed, rows]), se.Monitor(threshold=THRESHOLD)
    for day in range(days):
        y = rng.random(rows) < 0.02
        score = rng.normal(size=rows) + SIGNAL * y
        time = MONDAY + (day + np.arange(rows) / rows) * DAY
        monitor.add_predictions(change(score, rng) if day >= 2 else score, label=y, time=time)
        yield monitor.report().health.status


def start(seeds):
    def cell(rows, name):
        if name == "None":
            days = [list(statuses(seed, rows, BREAKS[name], 42))[14:] for seed in seeds[:10]]
            return f"{np.mean(np.array(days) == 'ok'):.1%}"
        found = ["failing" in statuses(seed, rows, BREAKS[name], 5) for seed in seeds]
        return f"{np.mean(found):.0%}"

    header = ["Rows a day", *list(BREAKS)[:-1], 'No break: days "ok" in weeks 3 to 6']
    print_table(header, ([f"{n:,}", *(cell(n, it) for it in BREAKS)] for n in (500, 2_000)))


def late_days(seed, scenario, days):
    """The kinds of finding at the end of each of these days, with the labels known by then."""
    change = {} if scenario == "none" else {"change_day": 60}
    stream = transactions(days=days[-1], scenario=scenario, seed=seed, **change)
    rows, labels = stream.predictions, stream.labels
    monitor = se.Monitor(every="7d", silence="negative", maturity="45d")
    ends = rows["time"][0].astype("M8[D]") + np.array([0, *days])
    cuts = np.column_stack([it.searchsorted(ends) for it in (rows["time"], labels["label_time"])])
    for before, now in pairwise(cuts):
        new, told = (slice(*it) for it in zip(before, now, strict=True))
        monitor.add_predictions(rows["score"][new], id=rows["id"][new], time=rows["time"][new])
        monitor.add_labels(
            labels["id"][told], labels["label"][told], label_time=labels["label_time"][told]
        )
        yield {it.kind for it in monitor.report().health.findings}


def late(seeds):
    def delay(seed):
        days = enumerate(late_days(seed, "new-pattern", range(61, 75)), 1)
        return next((day for day, kinds in days if kinds & {"alarm", "projected_decay"}), np.inf)

    healthy = [kinds for seed in seeds[:10] for kinds in late_days(seed, "none", range(15, 91, 3))]
    delays = np.array([delay(seed) for seed in seeds[:50]])
    header = ["35% unseen: median days", "Found by day 4, 5, 6, 7, 8"]
    print_table(
        [*header, "Healthy days with `projected_decay`", 'Healthy days "ok"'],
        [
            [
                f"{np.median(delays):g}",
                ", ".join(f"{np.mean(delays <= day):.0%}" for day in range(4, 9)),
                f"{np.mean(['projected_decay' in it for it in healthy]):.1%}",
                f"{np.mean([not it for it in healthy]):.1%}",
            ]
        ],
    )


def slow_run(seed, rows, kind=None):
    """A year's alarms or, after a break on day 120, the days until the first of this kind."""
    rng, detector = np.random.default_rng([seed, rows]), se.DriftDetector()
    pattern = RHYTHMS["Both, and a swing each day"] if seed % 2 else (0, 1, 0, 1)
    days = [rhythmic_day(rng, day, rows, pattern, 0.05) for day in range(180 if kind else 365)]
    time, y, score = map(np.concatenate, zip(*days, strict=True))
    is_broken = time >= MONDAY + 120 * DAY
    if kind == "ranking":
        score -= SIGNAL * (is_broken & y & (rng.random(len(y)) < 0.5))
    elif kind == "scores":
        score += is_broken
    cost = np.where(score >= THRESHOLD, 5.0 * ~y, rng.lognormal(4, 1, len(y)) * y)
    alarms = detector.update_many(y, score, time=time, cost=cost)
    if not kind:
        return len(alarms)
    found = (time[it.row] for it in alarms if it.kind == kind and is_broken[it.row])
    return (next(found, np.inf) - MONDAY) / DAY - 120


def slow_with_bursts(seed, rows):
    """A healthy year's alarms on the simulator, whose fraud comes in bursts and is told late."""
    stream = transactions(days=365, per_day=rows, fraud_rate=0.02, scenario="none", seed=seed)
    monitor = se.Monitor(silence="negative", maturity="45d", cost=se.Cost(fp=5, fn="amount"))
    monitor.add_predictions(**{n: stream.predictions[n] for n in ("score", "id", "time", "amount")})
    monitor.add_labels(**{name: stream.labels[name] for name in ("id", "label", "label_time")})
    return len(monitor.report().alarms)


def slow(seeds):
    def row(rows):
        delays = ([slow_run(seed, rows, kind) for seed in seeds] for kind in ("ranking", "scores"))
        cells = (outcome(it, "{:.1f}") for it in delays)
        false = (sum(run(seed, rows) for seed in seeds) for run in (slow_run, slow_with_bursts))
        return rows, *cells, *false

    healthy = f"No break: alarms in {len(seeds)} years"
    header = ["Rows a day", "Half the positives unseen", "Scores shift by 1", healthy, "Simulator"]
    print_table(header, map(row, (50, 100, 300)))


PARTS = {part.__name__: part for part in (rhythm, lasting, start, late, slow)}

if __name__ == "__main__":
    names, seeds = parts_and_seeds(__doc__, list(PARTS), 100, first=61_000)
    for name in names:
        PARTS[name](seeds)
