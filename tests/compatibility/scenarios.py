"""What the stored fixtures were given before they were saved, and what they are given after.

It uses only the public interface, so that any release can run it. The rows come from arithmetic,
as NumPy's random streams may change. Never change a scenario that has a fixture: add another.
"""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import streameval as se

SAVED_AT, END, DAY = 30_300, 48_000, 86_400

ROW = np.arange(END)
TIME = 1_735_689_600 + 200 * ROW
LABEL = ROW * 7_919 % 101 < 5
REPAIRED_AT = 33_000
BROKEN = (ROW >= 24_000) & (ROW < REPAIRED_AT)  # positives score like negatives
SCORE = (ROW * 6_007 % 61 + np.where(LABEL & ~BROKEN, 40, 0)) / 100
CHALLENGER = (ROW * 4_001 % 53 + np.where(LABEL, 30, 0)) / 100
AMOUNT = 10.0 + ROW % 7
WEIGHT = 1 + ROW % 3 / 2
CHANNEL = np.array(["web", "web", "web", "app", "web", "shop", "web", "phone"])[ROW % 8]
LABEL_TIME = TIME + ROW % 5 * DAY // 4
# A flagged positive is reported within a day, and one that was passed within 13 days.
SLOW_LABEL_TIME = np.where(SCORE >= 0.5, LABEL_TIME, TIME + (1 + ROW % 13) * DAY)
COST = {"fp": 1, "fn": "amount"}


class Scenario(NamedTuple):
    make: Callable  # the new object
    feed: Callable  # gives it the rows from `first` up to `stop`
    saved_at: int = SAVED_AT
    end: int = END
    first_format: int = 1  # the oldest that has a fixture of it


def figures(thing):
    """All that can be read from a saved object, as JSON data."""
    if isinstance(thing, se.Monitor):
        return thing.report().to_dict()
    if isinstance(thing, se.Evaluator):
        return thing.snapshot().to_dict() | {"late": thing.late}
    return {"alarms": [alarm.to_dict() for alarm in thing.alarms], "status": thing.status}


def _evaluator(**options):
    def feed(evaluator, first, stop):
        for row in range(first, stop):
            evaluator.update(
                "fraud" if LABEL[row] else "ok", SCORE[row], WEIGHT[row], amount=AMOUNT[row],
                time=TIME[row] - 30_000 * (row % 50 == 49), decision=True if row % 9 == 0 else None,
            )  # fmt: skip

    return Scenario(
        lambda: se.Evaluator(cost=se.Cost(**COST), positive="fraud", **options), feed, 300, 400
    )


def _detect(detector, first, stop):
    rows, cost = slice(first, stop), AMOUNT * (LABEL & (SCORE < 0.5))
    shifted = SCORE + 0.2 * (ROW >= 27_000)
    detector.update_many(LABEL[rows], shifted[rows], WEIGHT[rows], time=TIME[rows], cost=cost[rows])


def _steps(first, stop, label_time=LABEL_TIME):
    """The rows of each step, and those whose labels come during it."""
    for start in range(first, stop, 600):
        rows = ROW[start : min(start + 600, stop)]
        yield rows, ROW[(TIME[start] <= label_time) & (TIME[rows[-1]] + 200 > label_time)]


def _chargebacks(monitor, first, stop):
    for rows, due in _steps(first, stop):
        monitor.add_predictions(
            {"old": SCORE[rows], "new": CHALLENGER[rows]}, id=rows, time=TIME[rows],
            amount=AMOUNT[rows], segment=CHANNEL[rows], entity=rows % 500,
        )  # fmt: skip
        monitor.add_labels(due[LABEL[due]], label_time=LABEL_TIME[due[LABEL[due]]])
    if stop == SAVED_AT:
        monitor.add_labels([SAVED_AT + 1])  # before its prediction
        monitor.add_labels([SAVED_AT - 10], label_time=[TIME[SAVED_AT] + 4 * DAY])  # too late


def _slow_chargebacks(monitor, first, stop):
    for rows, due in _steps(first, stop, SLOW_LABEL_TIME):
        monitor.add_predictions(SCORE[rows], id=rows, time=TIME[rows], amount=AMOUNT[rows])
        monitor.add_labels(due[LABEL[due]], label_time=SLOW_LABEL_TIME[due[LABEL[due]]])
        monitor.labels_complete_until(TIME[rows[-1]] + 200)


def _reviews(monitor, first, stop):
    for rows, due in _steps(first, stop):
        monitor.add_predictions(
            SCORE[rows], id=rows, time=TIME[rows], weight=WEIGHT[rows], decision=SCORE[rows] > 0.55
        )
        monitor.add_labels(due, np.where(LABEL[due], "fraud", "ok"), label_time=LABEL_TIME[due])


def _slow_reviews(monitor, first, stop):
    """Every row gets a label, the flagged ones first. So young rows seem to rank badly."""
    for rows, due in _steps(first, stop, SLOW_LABEL_TIME):
        monitor.add_predictions(SCORE[rows], id=rows, time=TIME[rows], amount=AMOUNT[rows])
        monitor.add_labels(due, LABEL[due], label_time=SLOW_LABEL_TIME[due])


def _weekly_chargebacks(monitor, first, stop):
    exported = TIME[0] + -(-(LABEL_TIME - TIME[0]) // (7 * DAY)) * 7 * DAY
    for rows, due in _steps(first, stop, exported):
        monitor.add_predictions(SCORE[rows], id=rows, time=TIME[rows])
        monitor.add_labels(due[LABEL[due]], label_time=exported[due[LABEL[due]]])


def _blocking(monitor, first, stop):
    """Flagged rows are blocked, and get no label, but for a hold-out. A second version comes."""
    is_blocked = SCORE >= 0.58
    is_held_out = is_blocked & (ROW % 4 == 0)
    for rows, due in _steps(first, stop):
        monitor.add_predictions(
            SCORE[rows], id=rows, time=TIME[rows], amount=AMOUNT[rows], holdout=is_held_out[rows],
            decision=np.where(is_blocked[rows], "block", "allow"),
            segment={"channel": CHANNEL[rows], "amount:13": AMOUNT[rows]},
            model_version=np.where(rows < 12_000, "v1", "v2"),
        )  # fmt: skip
        due = due[LABEL[due] & (is_held_out | ~is_blocked)[due]]
        monitor.add_labels(due, label_time=LABEL_TIME[due])


def _dated(monitor, first, stop):
    monitor.add_predictions(SCORE[first:stop], label=LABEL[first:stop], time=TIME[first:stop])


def _labelled(monitor, first, stop):
    monitor.add_predictions(SCORE[first:stop], label=LABEL[first:stop])


def _merged(monitor, first, stop):
    for start in range(first, stop, 700):
        rows, part = slice(start, min(start + 700, stop)), _daily()
        part.add_predictions(
            SCORE[rows], label=LABEL[rows], time=TIME[rows], label_time=LABEL_TIME[rows],
            segment=CHANNEL[rows], entity=ROW[rows] % 500,
        )  # fmt: skip
        monitor.merge(part)


def _daily():
    return se.Monitor(every="1d", maturity="1d", top_k=5, max_segments=3, window=50)


def _sound(feed, **options):
    def make():
        return se.Monitor(every="7d", retention="15d", **options)

    return Scenario(make, feed, 17_400, 24_000, first_format=2)


STATES = {
    "evaluator-whole": _evaluator(),
    "evaluator-coarse": _evaluator(max_bins=8),
    "evaluator-window-rows": _evaluator(window=150),
    "evaluator-window-time": _evaluator(window="6h"),
    "evaluator-faded-rows": _evaluator(half_life=3),
    "evaluator-faded-time": _evaluator(half_life="6h", max_bins=None),
    "detector-new": Scenario(se.DriftDetector, _detect, 0),
    "detector-alarmed": Scenario(lambda: se.DriftDetector(min_change={"cost": 0.5}), _detect),
    "monitor-new": Scenario(lambda: se.Monitor(every="auto"), _labelled, 0, 900),
    "monitor-chargebacks": Scenario(
        lambda: se.Monitor(
            every="7d", timezone="Europe/Lisbon", silence="negative", maturity="1d",
            retention="2d", window="1d", top_k=5, trace=10_000, cost=se.Cost(**COST),
            max_segments=3,
        ),
        _chargebacks,
    ),
    "monitor-reviews": Scenario(
        lambda: se.Monitor(
            maturity="1d", retention="3d", half_life="2d", trace="auto", positive="fraud",
            as_of=TIME[-2_000], max_bins=32,
        ),
        _reviews,
    ),
    "monitor-by-rows": Scenario(
        lambda: se.Monitor(every=400, window=300, drift=False), _labelled, 1_000, 2_000
    ),
    "monitor-merged": Scenario(_daily, _merged, 2_100, 3_500),
    "monitor-fortnight": Scenario(
        lambda: se.Monitor(
            every="7d", silence="negative", maturity="14d", retention="15d", cost=se.Cost(**COST)
        ),
        _slow_chargebacks,
        first_format=2,
    ),
    "monitor-recovered": Scenario(se.Monitor, _dated, 45_000, first_format=2),
    "monitor-blocking": Scenario(
        lambda: se.Monitor(
            every="7d", silence="negative", maturity="1d", retention="2d", cost=se.Cost(**COST)
        ),
        _blocking,
        first_format=3,
    ),
    # These four are saved, and end, while the model is sound.
    "sound-reviews": _sound(_slow_reviews, maturity="14d", cost=se.Cost(**COST)),
    "sound-weekly": _sound(_weekly_chargebacks, silence="negative", maturity="9d"),
    "sound-three-days": _sound(_slow_chargebacks, silence="negative", maturity="3d"),
    "sound-one-day": _sound(_slow_chargebacks, silence="negative", maturity="1d"),
}  # fmt: skip

SERVICE_OPTIONS = [
    *("--score", "score", "--score", "challenger", "--segment", "channel", "--entity", "card"),
    *("--silence", "negative", "--maturity", "1d", "--retention", "2d", "--every", "7d"),
    *("--window", "1d", "--top-k", "5", "--cost-fp", "1", "--cost-fn", "amount"),
    *("--positive", "fraud", "--checkpoint-every", "6000"),
]


def posts(first, stop):
    """What the service is sent for these rows, as (kind, body)."""
    for rows, due in _steps(first, stop):
        due = due[LABEL[due]]
        yield "predictions", _json_lines(
            id=rows, time=TIME[rows], score=SCORE[rows], challenger=CHALLENGER[rows],
            amount=AMOUNT[rows], channel=CHANNEL[rows], card=rows % 500,
        )  # fmt: skip
        yield "labels", _json_lines(id=due, label_time=LABEL_TIME[due], label=["fraud"] * len(due))
    if stop == SAVED_AT:
        yield "labels", _json_lines(id=[SAVED_AT + 1], label=["fraud"])  # before its prediction


def _json_lines(**columns):
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    return "\n".join(json.dumps(dict(zip(columns, row, strict=True))) for row in rows).encode()


DAILY_JOB_OPTIONS = {
    "every": "7d", "silence": "negative", "maturity": "14d", "retention": "15d",
    "cost": se.Cost(**COST),
}  # fmt: skip


def run_daily_job(folder, first, stop, notify, **options):
    """Give the state file `folder/job.state` these rows and the labels that came meanwhile, in a
    run for every 3,000 rows. The last run's report is returned as JSON data."""
    with contextlib.chdir(folder):
        for start in range(first, stop, 3_000):
            steps = _steps(start, min(start + 3_000, stop), SLOW_LABEL_TIME)
            rows, due = map(np.concatenate, zip(*steps, strict=True))
            due = due[LABEL[due]]
            log, labels = Path(f"log-{start}.jsonl"), Path(f"labels-{start}.jsonl")
            log.write_bytes(
                _json_lines(id=rows, time=TIME[rows], score=SCORE[rows], amount=AMOUNT[rows])
            )
            labels.write_bytes(
                _json_lines(id=due, label_time=SLOW_LABEL_TIME[due], label=[1] * len(due))
            )
            report = se.evaluate(log, labels=labels, state="job.state", notify=notify, **options)
    return report.to_dict()


def sink(path):
    from streameval.spark import Sink

    return Sink(
        path, ["score", "challenger"], "label", time="time", amount="amount", segment="channel",
        every="1d", maturity="1d", cost=se.Cost(**COST), positive="fraud",
    )  # fmt: skip


def sink_batch(spark, number):
    """The Sink was saved after batches 0 and 1, and goes on with batch 2."""
    rows = slice(700 * number, 700 * (number + 1))
    columns = SCORE, CHALLENGER, np.where(LABEL, "fraud", "ok"), TIME, AMOUNT, CHANNEL
    values = list(zip(*(column[rows].tolist() for column in columns), strict=True))
    names = ["score", "challenger", "label", "time", "amount", "channel"]
    return spark.createDataFrame(values, names)
