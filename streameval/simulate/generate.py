"""`transactions`: draws the traffic, scores it, draws its labels, and returns them as a Stream."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np

from streameval.errors import InputError, option
from streameval.evaluation.times import DAY, as_datetime, as_time
from streameval.simulate import models
from streameval.simulate.columns import Array, Columns, take
from streameval.simulate.labels import draw_labels
from streameval.simulate.scenarios import Change, Scenario
from streameval.simulate.stream import Stream
from streameval.simulate.traffic import CHANNELS, draw_traffic
from streameval.sketch.packed import LAST_TIME

_MAX_ROWS = 20_000_000
_MAX_PER_DAY = 5_000_000
_MAX_DAYS = 36_500
_ACTIONS = np.array(["allow", "review", "block"])


def transactions(
    days: float = 90,
    per_day: float = 16_000,
    *,
    fraud_rate: float = 0.005,
    scenario: str = "none",
    change_day: float | None = None,
    repair_day: float | None = None,
    strength: float | None = None,
    label_days: float = 45,
    withdrawn: float | None = None,
    block: float | None = None,
    holdout: float | None = None,
    start: datetime = datetime(2025, 1, 6, tzinfo=UTC),
    seed: int = 0,
) -> Stream:
    """Simulate about `per_day` card transactions a day, scored by a champion and a challenger.

    One of `SCENARIOS` begins `change_day` days after the start, by default half way. Up to then,
    the stream is the same as with no scenario. It ends on `repair_day`, if that is given. Otherwise
    a holiday ends after three days, and the others last.

    Every label arrives within `label_days` of its transaction, which makes that the right maturity.
    Honest payments mostly get none, but some are charged back by mistake and cleared later.
    `withdrawn` is their share of a healthy champion's chargebacks, by default about 0.04.

    Payments that score 0.5 or more are reviewed. Those that reach the score `block`, if it is
    given, are blocked instead, and a column `action` says which were. The share `holdout` of those
    is let through at random, and marked in a column of that name.

    `strength` is the share of the signal that a decay loses, the share of fraud in a new pattern,
    the extra fraud of a wave or a takeover (1 doubles it), or a shift in standard deviations of
    honest payments' logits. The stream is held in memory, and has at most 20 million transactions.
    A seed gives the same stream as long as the releases of streameval and NumPy stay the same.

    >>> stream = transactions(days=10, per_day=2000, scenario="new-pattern", change_day=7)
    >>> list(stream.predictions)
    ['id', 'time', 'score', 'challenger', 'amount', 'card', 'merchant', 'channel']
    >>> stream.changes[0].time.date()
    datetime.date(2025, 1, 13)
    >>> bool(stream.labels["label"].sum() < stream.truth.sum())  # chargebacks are still to come
    True
    """
    _check_positive("days", days, _MAX_DAYS)
    _check_positive("per_day", per_day, _MAX_PER_DAY)
    _check_positive("fraud_rate", fraud_rate, 0.5)
    _check_positive("label_days", label_days, _MAX_DAYS)
    _check_share("withdrawn", withdrawn, 0.5)
    _check_share("block", block, 1)
    _check_share("holdout", holdout, 1)
    if seed < 0:
        raise InputError(option("seed"), f" must be 0 or more, not {seed}")
    if holdout is not None and block is None:
        raise InputError(
            option("holdout"), " is a share of the blocked rows; give ", option("block")
        )
    plan = Scenario.parse(scenario, strength, change_day, repair_day, days)
    _check_size(days, per_day, fraud_rate, plan)
    start_us = as_time(start, name="start")
    if start_us + days * DAY > LAST_TIME:
        raise InputError("the stream would run past the year 9999; choose an earlier start")
    start = as_datetime(start_us)
    traffic_rng, label_rng, holdout_rng = np.random.default_rng(seed).spawn(3)

    rows = draw_traffic(
        traffic_rng,
        days=days,
        per_day=per_day,
        fraud_rate=fraud_rate,
        start_weekday=start.weekday() + start_us % DAY / DAY,
        scenario=plan,
    )
    score = models.champion(rows, plan)
    stopped = score >= (math.inf if block is None else block)
    alert = (score >= models.ALERT_THRESHOLD) & ~stopped
    held_out = stopped & (holdout_rng.random(len(score)) < (holdout or 0))
    labels = draw_labels(
        label_rng, rows, alert, fraud_rate=fraud_rate, max_delay=label_days, withdrawn=withdrawn,
        blocked=stopped & ~held_out,
    )  # fmt: skip
    decisions = {} if block is None else {"action": _ACTIONS[alert + 2 * stopped]}
    decisions |= {} if holdout is None else {"holdout": held_out.astype(np.int8)}
    label_delay = _label_delay(rows["day"], labels, label_days)
    labels = take(labels, labels["day"] < days)

    return Stream(
        predictions={
            "id": np.arange(len(score)),
            "time": _times(start_us, rows["day"]),
            "score": score,
            "challenger": models.challenger(rows),
            "amount": rows["amount"],
            "card": rows["card"],
            "merchant": rows["merchant"],
            "channel": CHANNELS[rows["channel"]],
            **decisions,
        },
        labels={
            "id": labels["row"],
            "label": labels["label"],
            "label_time": _times(start_us, labels["day"]),
        },
        truth=rows["fraud"].astype(np.int8),
        features=models.features(rows),
        changes=_changes(plan, start, days, rows["day"]),
        start=start,
        end=start + timedelta(days=days),
        label_delay=label_delay,
    )


def _check_positive(name: str, value: float, limit: float) -> None:
    if not 0 < value <= limit:
        raise InputError(option(name), f" must be above 0 and at most {limit:,}, not {value}")


def _check_share(name: str, value: float | None, limit: float) -> None:
    if value is not None and not 0 <= value <= limit:
        raise InputError(option(name), f" must be from 0 to {limit}, not {value}")


def _check_size(days: float, per_day: float, fraud_rate: float, plan: Scenario) -> None:
    wave = fraud_rate * plan.extra_fraud
    crowd = (plan.last_day - plan.first_day) * per_day * plan.extra_honest
    if (rows := math.ceil(days * per_day * (1 + wave) + crowd)) > _MAX_ROWS:
        raise InputError(
            f"{rows:,} transactions are too many: a stream is held in memory, and has at most "
            f"{_MAX_ROWS:,}. Lower " + option("days") + " or " + option("per_day") + "."
        )


def _label_delay(day: Array, labels: Columns, label_days: float) -> Array:
    """Return how long each row waits for its last label, or `label_days` if it never gets one."""
    delay = np.full(len(day), float(label_days))
    delay[labels["row"]] = 0
    np.maximum.at(delay, labels["row"], labels["day"] - day[labels["row"]])
    return np.asarray(delay * (DAY / 1000)).round().astype("timedelta64[ms]")


def _times(start_us: int, day: Array) -> Array:
    """Return days since the start as times, in whole milliseconds as a payment log has them."""
    milliseconds = (day * (DAY / 1000)).astype(np.int64)
    return (start_us + 1000 * milliseconds).astype("datetime64[us]")


def _changes(plan: Scenario, start: datetime, days: float, day: Array) -> tuple[Change, ...]:
    """Return the true change points: the scenario's onset, and its end if that is in the stream."""
    if plan.name == "none":
        return ()

    def time_and_row(moment: float) -> tuple[datetime, int]:
        return start + timedelta(days=moment), int(np.searchsorted(day, moment))

    onset = Change(plan.name, plan.alarm, plan.strength, *time_and_row(plan.first_day))
    if plan.last_day == days:
        return (onset,)
    return onset, Change("none", "", 0.0, *time_and_row(plan.last_day))
