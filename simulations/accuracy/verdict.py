"""Whether the verdict is right: a broken model stays failing, and a sound one is not.

    python -m simulations.accuracy.verdict [PART...] [--tuning] [--seeds N]

Only the public interface is used. Each run feeds one monitor forward through time, and reads it on
some dates. Every table is printed under its target.

The parts "shuffled", "hidden", "hindsight" and "nowcast" replay the real streams that
real_streams.py describes and credits. They need the folder that STREAMEVAL_TEST_DATA names, and are
read on Mondays once eight weeks have passed. They are for checking: tune on the other parts.

The other parts are simulated, with 50 frauds a day among 2,500 payments, labels within 45 days, and
channels as segments. A change begins on day 90. A wrong flag costs 5, and a miss its amount.
"""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import streameval as se
from simulations.shared import real_streams
from simulations.shared.real_streams import DAY, QUICK_TO_READ, SOURCES, RealStream
from simulations.shared.running import parts_and_seeds, print_table
from streameval.simulate import Stream, transactions

WARM_UP_WEEKS = 8
HIDDEN_TARGET_STREAMS = ("elec2", "retail_returns", "jit_brackets")

CHANGE_DAY = 90
LABEL_DAYS = 45
WRONG_FLAG_COST = 5
SHORT_RETENTION = "50d"

# At this strength, a decay takes the simulated champion's ROC-AUC from 0.955 to 0.854. A gradual
# one starts gently, so that half of the fall has come only after 94 of its 140 days.
DECAY_STRENGTH = 0.5
DECAY_DAYS = 140
DAYS_TO_HALF_THE_FALL = 94


def share(count: float, total: float) -> str:
    return f"{count} of {total} ({count / total:.0%})" if total else "0 of 0"


def listed(values: Iterable[float], spec: str = "{:.0f}") -> str:
    """A figure of each run. Infinity stands for something that never happened."""
    return ", ".join("never" if value == math.inf else spec.format(value) for value in values)


def show(title: str, target: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"{title}\nTarget: {target}\n")
    print_table(header, rows)


def with_total(tallies: Mapping[str, Counter[str]]) -> Iterable[tuple[str, Counter[str]]]:
    return [*tallies.items(), ("total", sum(tallies.values(), Counter[str]()))]


def has_ranking_alarm(report: se.Report) -> bool:
    return any(alarm.active and alarm.kind == "ranking" for alarm in report.alarms)


# Real streams


def reports_on_mondays(stream: RealStream, every: int = 1) -> Iterator[tuple[int, se.Report]]:
    """The report of every so many Mondays, once the stream has warmed up."""
    dates = stream.mondays()[WARM_UP_WEEKS::every]
    return ((date, monitor.report()) for date, monitor in stream.replay() if date in dates)


def shuffled(seeds: range) -> None:
    """With no lasting change in a stream, it should seldom be failing."""
    tallies = {name: Counter[str]() for name in SOURCES}
    for name, tally in tallies.items():
        for seed in seeds:
            stream = real_streams.load(name).with_weeks_shuffled(np.random.default_rng(seed))
            tally.update(report.health.status for _, report in reports_on_mondays(stream, every=4))
    statuses = "failing", "warning", "unknown", "ok"
    show(
        "Real streams with their weeks shuffled, read every fourth Monday: dates by health",
        "failing on at most 3% of dates.",
        ["Stream", *statuses],
        (
            [name, *(share(tally[status], tally.total()) for status in statuses)]
            for name, tally in with_total(tallies)
        ),
    )


def hidden(seeds: range) -> None:
    """A fault that is put into a shuffled stream should still be told at its end."""
    tallies = {name: Counter[str]() for name in SOURCES}
    for name, tally in tallies.items():
        for seed in seeds:
            rng = np.random.default_rng(seed)
            stream = real_streams.load(name).with_weeks_shuffled(rng)
            stream = stream.with_positives_hidden(rng, share=0.5, from_share_of_time=0.6)
            *_, (_, monitor) = stream.replay()
            report = monitor.report()
            tally.update(["runs", report.health.status])
            tally["alarm"] += has_ranking_alarm(report)
    targeted = sum((tallies[name] for name in HIDDEN_TARGET_STREAMS), Counter[str]())
    show(
        "The same, with half the positives hidden from 60% of the way: runs by how they end",
        f"on {', '.join(HIDDEN_TARGET_STREAMS)}, a ranking alarm in 80% and ok in at most 5%.",
        ["Stream", "Active ranking alarm", "failing", "ok"],
        (
            [name, *(share(tally[key], tally["runs"]) for key in ("alarm", "failing", "ok"))]
            for name, tally in [*with_total(tallies), ("the target's three", targeted)]
        ),
    )


@cache
def reports_as_it_happened(name: str) -> dict[int, se.Report]:
    return dict(reports_on_mondays(real_streams.load(name)))


def hindsight(_: range) -> None:
    """The verdict on each date, against whether the model turned out to have been worse."""
    at_real_times = {name: Counter[str]() for name in SOURCES}
    on_rows = {name: Counter[str]() for name in SOURCES}
    for name in SOURCES:
        stream = real_streams.load(name)
        for date, report in reports_on_mondays(stream.with_labels_on_rows()):
            truth = "worse" if stream.is_worse(date) else "other"
            late_report = reports_as_it_happened(name)[date]
            on_rows[name].update([truth, f"{truth} {report.health.status}"])
            at_real_times[name].update([truth, f"{truth} {late_report.health.status}"])

    def line(name: str, tally: Counter[str]) -> list[str]:
        return [
            name,
            share(tally["worse"], tally["worse"] + tally["other"]),
            share(tally["worse failing"], tally["worse failing"] + tally["other failing"]),
            share(tally["worse ok"], tally["worse"]),
            share(tally["other ok"], tally["other"]),
        ]

    header = ["Stream", "Worse dates", "Failing dates that are worse"]
    header += ["Worse dates that read ok", "Others that read ok"]
    show(
        "Real streams in hindsight, with labels at their real times (elec2's are on its rows)",
        "55% of failing dates are worse.",
        header,
        (line(name, tally) for name, tally in with_total(at_real_times)),
    )
    show(
        "Real streams in hindsight, with labels on the rows",
        "55% of failing dates are worse; ok on at most 35% of worse dates, and 70% of the others.",
        header,
        (line(name, tally) for name, tally in with_total(on_rows)),
    )


class Forecast(NamedTuple):
    """A nowcast of ROC-AUC, the two plain guesses, and what the span came to."""

    value: float
    low: float
    high: float
    as_it_reads: float
    mature_level: float
    final: float
    span_days: float


def forecasts(name: str) -> Iterator[Forecast]:
    """Those of the dates on which the nowcast, both guesses and the truth are all defined.

    The mature level is the ROC-AUC of all rows that are older than the maturity.
    """
    stream = real_streams.load(name)
    maturity = (stream.maturity_days or 0) * DAY
    for date, report in reports_as_it_happened(name).items():
        recent = report.nowcast
        if recent is None or recent.withheld or not (recent.start_time and recent.end_time):
            continue
        start, end = recent.start_time.timestamp(), min(recent.end_time.timestamp(), date)
        forecast = Forecast(
            recent.roc_auc.value,
            *recent.roc_auc.interval,
            as_it_reads=recent.roc_auc.so_far,
            mature_level=stream.final_roc_auc(-math.inf, date - maturity).value,
            final=stream.final_roc_auc(start, end).value,
            span_days=(end - start) / DAY,
        )
        if np.isfinite(forecast).all():
            yield forecast


def nowcast(_: range) -> None:
    """The nowcast of ROC-AUC, on the real streams whose labels come late."""

    def line(name: str, given: Sequence[Forecast], dates: int) -> list[object]:
        if not given:
            return [name, share(0, dates), *["-"] * 9]
        value, low, high, as_it_reads, mature_level, final, span_days = np.array(given).T
        above, below = int((final > high).sum()), int((final < low).sum())
        errors = [np.abs(guess - final).mean() for guess in (value, as_it_reads, mature_level)]
        return [
            name,
            share(len(given), dates),
            f"{np.median(span_days):.0f}",
            f"{np.median(high - low):.2f}",
            f"{1 - (above + below) / len(given):.0%}",
            above,
            below,
            *(f"{error:.3f}" for error in errors),
            f"{errors[0] / min(errors[1:]) - 1:+.0%}",
        ]

    names = [name for name, source in SOURCES.items() if source.maturity_days]
    given = {name: list(forecasts(name)) for name in names}
    dates = {name: len(reports_as_it_happened(name)) for name in names}
    pooled = [forecast for name in names for forecast in given[name]]
    header = ["Stream", "Dates compared", "Median span, days", "Median width", "Coverage"]
    header += ["Truth above", "Truth below", "Mean error", "As it reads", "Mature level"]
    header += ["Against the better guess"]
    show(
        "The nowcast of ROC-AUC on real streams",
        "coverage 90%, misses on both sides, and on each stream at most +5% on the better guess.",
        header,
        [
            *(line(name, given[name], dates[name]) for name in names),
            line("total", pooled, sum(dates.values())),
        ],
    )


# Simulated streams


def simulated(days_after_change: int, seed: int, scenario: str = "none", **options: Any) -> Stream:
    return transactions(
        CHANGE_DAY + days_after_change,
        2_500,
        fraud_rate=0.02,
        scenario=scenario,
        change_day=None if scenario == "none" else CHANGE_DAY,
        label_days=LABEL_DAYS,
        seed=seed,
        **options,
    )


def reports_after_change(
    stream: Stream, days: Sequence[int], retention: str | None = None
) -> Iterator[tuple[int, se.Report]]:
    """Feed a monitor day by day, and read it so many days after the change."""
    monitor = se.Monitor(
        silence="negative",
        maturity=f"{LABEL_DAYS}d",
        retention=retention,
        cost=se.Cost(fp=WRONG_FLAG_COST, fn="amount"),
        **QUICK_TO_READ,
    )
    for day, piece in enumerate(stream.replay("1d"), start=1 - CHANGE_DAY):
        rows, labels = piece.predictions, piece.labels
        monitor.add_labels(labels["id"], labels["label"], label_time=labels["label_time"])
        monitor.add_predictions(
            rows["score"],
            id=rows["id"],
            time=rows["time"],
            amount=rows["amount"],
            entity=rows["card"],
            segment={"channel": rows["channel"]},
        )
        monitor.labels_complete_until(piece.end)
        if day in days:
            yield day, monitor.report()


def true_excess_cost(stream: Stream, seed: int) -> float:
    """What a stream's mistakes cost, beyond those of the same seed's with no scenario."""

    def cost(of: Stream) -> float:
        is_flagged, is_fraud = of.predictions["score"] >= 0.5, of.truth == 1
        missed = of.predictions["amount"][is_fraud & ~is_flagged].sum()
        return float(missed + WRONG_FLAG_COST * (is_flagged & ~is_fraud).sum())

    return cost(stream) - cost(simulated((stream.end - stream.start).days - CHANGE_DAY, seed))


def follow_decay(scenario: str, seeds: range) -> tuple[list[float], list[str]]:
    """The days until each run first read failing, and the cells that tell what followed."""
    delays, since_found, failing_at_end = [], Counter[str](), 0
    for seed in seeds:
        stream = simulated(DECAY_DAYS, seed, scenario, strength=DECAY_STRENGTH)
        readings = reports_after_change(stream, range(5, DECAY_DAYS + 1, 5))
        statuses = {day: report.health.status for day, report in readings}
        found = min((day for day in statuses if statuses[day] == "failing"), default=math.inf)
        delays.append(found)
        since_found.update(status for day, status in statuses.items() if day >= found)
        failing_at_end += statuses[DECAY_DAYS] == "failing"
    once_found = share(since_found["failing"], since_found.total())
    return delays, [listed(delays), once_found, share(failing_at_end, len(seeds))]


DECAY_HEADER = ("Days until found", "Failing dates once found", "Runs that end failing")


def lasting(seeds: range) -> None:
    """A break that is never repaired should be failing for good."""
    show(
        f"A simulated lasting break of 0.1 in ROC-AUC, read every 5 days for {DECAY_DAYS}",
        "failing on 97% of days once found.",
        DECAY_HEADER,
        [follow_decay("sudden-decay", seeds)[1]],
    )


def decay(seeds: range) -> None:
    """A slow decay should not drag the reference down with it."""
    delays, cells = follow_decay("gradual-decay", seeds)
    limits = {"time": DECAY_DAYS // 2, "fall": DAYS_TO_HALF_THE_FALL}
    in_time = [sum(delay <= limit for delay in delays) for limit in limits.values()]
    show(
        f"Simulated decay of 0.1 in ROC-AUC over {DECAY_DAYS} days, read every 5",
        "found before it is half done, and failing on 97% of days once found.",
        [*DECAY_HEADER, *(f"Found by half the {name} (day {day})" for name, day in limits.items())],
        [[*cells, *(share(count, len(seeds)) for count in in_time)]],
    )


def repair(seeds: range) -> None:
    """A repaired break should be one incident, end soon, and keep its cost."""
    broken_days, last_day = 60, 130
    days = [*range(broken_days, broken_days + 15, 2), *range(broken_days + 21, last_day + 1, 7)]

    def line(retention: str | None, seed: int) -> list[object]:
        stream = simulated(last_day, seed, "sudden-decay", repair_day=CHANGE_DAY + broken_days)
        reports = dict(reports_after_change(stream, days, retention))
        failing = [day for day in days if reports[day].health.status == "failing"]
        cleared = min((day for day in days if day not in failing), default=math.inf)
        true_cost = true_excess_cost(stream, seed)
        cells: list[object] = [
            retention or "none",
            seed,
            reports[broken_days].health.status,
            listed([cleared - broken_days]),
            sum(day > cleared for day in failing),
            len(reports[last_day].alarms),
            f"{true_cost:,.0f}",
        ]
        incidents = reports[last_day].incidents
        cost = cost_of_the_break(incidents, stream)
        return [*cells, len(incidents), f"{cost:,.0f} ({cost / true_cost - 1:+.0%})"]

    header = ["Retention", "Seed", "Health at the repair", "Days until not failing"]
    header += ["Failing dates after that", "Alarms", "True excess cost", "Incidents", "Final cost"]
    show(
        f"A simulated break, repaired after {broken_days} days and then read every 2 days for a "
        f"fortnight, and weekly until {last_day - broken_days} have passed",
        "one incident, not failing within 14 days, and its cost within 20% at any retention.",
        header,
        (line(retention, seed) for retention in (None, SHORT_RETENTION) for seed in seeds),
    )


def cost_of_the_break(incidents: Iterable[Any], stream: Stream) -> float:
    """The excess cost of the incidents that overlap the true break. NaN if one has no cost."""
    onset, repaired = (change.time for change in stream.changes)
    return math.fsum(
        incident.explanation.excess_cost if incident.explanation else math.nan
        for incident in incidents
        if incident.onset_time < repaired and (incident.end_time or stream.end) > onset
    )


def harmless(scenario: str, title: str, seeds: range) -> None:
    """A change that leaves the ranking alone and costs nothing should never be failing."""
    days = [1, 2, 3, 4, 5, 7, 10, 14, 21, 28, 35, 42, 49]
    runs, dates, costs = Counter[str](), Counter[str](), []
    for seed in seeds:
        stream = simulated(days[-1], seed, scenario)
        statuses = [report.health.status for _, report in reports_after_change(stream, days)]
        runs.update(set(statuses))
        dates.update(statuses)
        costs.append(true_excess_cost(stream, seed))
    cells = [share(runs["failing"], len(seeds))]
    cells += [share(dates[status], dates.total()) for status in ("failing", "warning")]
    show(
        f"{title}, read on {len(days)} of the {days[-1]} days from its start",
        "failing in at most 5% of runs.",
        ["Runs that were ever failing", "Failing dates", "Warning dates", "Mean true excess cost"],
        [[*cells, f"{np.mean(costs):,.0f}"]],
    )


def withdrawn(seeds: range) -> None:
    """Chargebacks that will be withdrawn should not make a healthy model seem to decay."""
    days = range(0, 61, 5)

    def line(withdrawn_share: float) -> list[str]:
        tally = Counter[str]()
        for seed in seeds:
            stream = simulated(days[-1], seed, withdrawn=withdrawn_share)
            for _, report in reports_after_change(stream, days):
                findings = {finding.kind for finding in report.health.findings}
                tally["decay"] += "projected_decay" in findings or bool(
                    report.nowcast and report.nowcast.projected_decay
                )
                tally["withheld"] += report.nowcast is None or bool(report.nowcast.withheld)
                tally["failing"] += report.health.status == "failing"
        cells = (tally[key] for key in ("decay", "withheld", "failing"))
        return [f"{withdrawn_share:.0%}", *(share(n, len(days) * len(seeds)) for n in cells)]

    show(
        "A healthy simulated model, with some chargebacks withdrawn, read every 5 days",
        "no reading with projected_decay.",
        ["Withdrawn", "projected_decay", "Nowcast withheld", "failing"],
        map(line, (0.0, 0.15)),
    )


REAL_PARTS = {"shuffled": shuffled, "hidden": hidden, "hindsight": hindsight, "nowcast": nowcast}
PARTS: dict[str, Callable[[range], None]] = {
    **REAL_PARTS,
    "lasting": lasting,
    "decay": decay,
    "repair": repair,
    "holiday": lambda seeds: harmless("holiday", "A simulated holiday", seeds),
    "shift": lambda seeds: harmless("score-shift", "A simulated shift of scores", seeds),
    "withdrawn": withdrawn,
}


def main() -> None:
    names, seeds = parts_and_seeds(__doc__, list(PARTS), 4, first=3_000)
    if unknown := [name for name in names if name not in PARTS]:
        raise SystemExit(f"There is no part {unknown[0]!r}: choose from {', '.join(PARTS)}.")
    for name in names:
        if name in REAL_PARTS and real_streams.DATA_VARIABLE not in os.environ:
            print(f"The part {name!r} is skipped, as {real_streams.DATA_VARIABLE} is not set.\n")
            continue
        started = time.perf_counter()
        PARTS[name](seeds)
        print(f"The part {name!r} took {time.perf_counter() - started:.0f} s.\n", flush=True)


if __name__ == "__main__":
    main()
