"""Period edges, maturity, sealing and precision at k."""

import math
from datetime import UTC, datetime, timedelta
from itertools import pairwise, permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.errors import RowError
from streameval.evaluation.times import as_time
from streameval.monitoring.breakdown.groups import Group
from streameval.state import dumps, loads
from tests.examples import examples
from tests.monitoring import worlds
from tests.monitoring.worlds import DAY, HOUR, check, same, seeds, silences
from tests.report.noted import noted


def periods_of(times, **options):
    monitor = se.Monitor(drift=False, **options)
    monitor.add_predictions([0.5] * len(times), time=times, label=[1] * len(times))
    return monitor.report().periods


def hours(period):
    return (period.end_time.timestamp() - period.start_time.timestamp()) / HOUR


@pytest.mark.parametrize(
    ("timezone", "every", "first", "last", "lengths"),
    [
        ("Europe/Lisbon", "1d", "2024-03-30 12:00", "2024-04-01 00:00", [24, 23, 24]),
        ("Europe/Lisbon", "1d", "2024-10-26 00:00", "2024-10-27 23:59", [24, 25]),
        ("Europe/Lisbon", "1h", "2024-10-27 00:30", "2024-10-27 02:30", [1, 1, 1, 1]),
        ("Europe/Lisbon", "1h", "2024-03-31 00:30", "2024-03-31 02:30", [1, 1]),
        ("Europe/Berlin", "45m", "2024-03-31 01:30", "2024-03-31 03:45", [0.5, 0.75, 0.75]),
        ("Antarctica/Troll", "2h", "2024-03-31 00:30", "2024-03-31 03:30", [1, 1]),
        ("Europe/Lisbon", "6h", "2024-10-26 23:00", "2024-10-27 06:00", [6, 7, 6]),
        ("Europe/Lisbon", "7d", "2024-10-20 23:00", "2024-10-21 00:00", [168, 169]),
        (
            "America/Sao_Paulo",
            "1d",
            "2018-11-03 12:00",
            "2018-11-04 12:00",
            [24, 23],
        ),  # no midnight
        ("America/Havana", "1d", "2024-11-02 12:00", "2024-11-03 12:00", [24, 25]),  # two of them
        ("Australia/Lord_Howe", "1d", "2024-10-06 12:00", "2024-10-06 13:00", [23.5]),
        ("Pacific/Apia", "1d", "2011-12-29 12:00", "2011-12-31 12:00", [24, 24]),  # no 30th
        ("Asia/Kolkata", "1h", "2024-01-01 09:59", "2024-01-01 10:00", [1, 1]),
    ],
)
def test_periods_follow_the_local_clock(timezone, every, first, last, lengths):
    times = [datetime.fromisoformat(first), datetime.fromisoformat(last)]
    assert list(map(hours, periods_of(times, every=every, timezone=timezone))) == lengths


@examples(20)
@given(seeds, st.sampled_from(["America/New_York", "America/Havana", "Asia/Kathmandu"]))
def test_days_hold_the_rows_that_pandas_gives_them(seed, timezone):
    start = pd.Timestamp("2024-03-07" if seed % 2 else "2024-10-31").timestamp()
    times = start + np.random.default_rng(seed).integers(0, 6 * 96, 200) * 900
    dates = pd.to_datetime(times, unit="s", utc=True).tz_convert(timezone).date
    periods = periods_of(times, every="1d", timezone=timezone)
    assert {p.start_time.date(): p.rows for p in periods} == pd.Series(
        dates
    ).value_counts().to_dict()


@pytest.mark.parametrize("every", ["1s", "1h", "1d", "7d", "36500d", "auto"])
@pytest.mark.parametrize("moment", [datetime(1, 1, 4), datetime(9999, 12, 27)])
def test_the_ends_of_the_calendar_have_periods(every, moment):
    (period,) = periods_of([moment], every=every, timezone="Asia/Tokyo")
    assert period.snapshot.n == 1


def test_an_empty_period_shows_as_empty():
    periods = periods_of([2 * DAY, 0], every="1d", maturity="0s", top_k=1)
    assert [(p.rows, p.status) for p in periods] == [
        (1, "mature"),
        (0, "mature"),
        (1, "provisional"),
    ]
    assert math.isnan(periods[1].snapshot.average_precision)
    assert periods[1].to_dict()["precision_at_k"] is None
    assert periods[1].to_dict()["start_time"] == "1970-01-02T00:00:00+00:00"


def test_periods_by_rows_count_unlabelled_rows_and_are_restated():
    monitor = se.Monitor(every=2)
    monitor.add_predictions([0.1, 0.9, 0.8, 0.2, 0.5], id=list("abcde"))
    monitor.add_labels(list("dcba"), [1, 0, 1, 0])
    found = [p.to_dict() for p in monitor.report().periods]
    assert [(p["start_row"], p["end_row"], p["roc_auc"]) for p in found] == [
        (0, 2, 1.0),
        (2, 4, 0.0),
        (4, 5, None),
    ]


def test_maturity_follows_the_label_feed_and_not_the_predictions():
    monitor = se.Monitor(every="1d", silence="negative", maturity="2d")
    monitor.add_predictions([0.5] * 9, id=range(9), time=np.arange(9) * DAY)

    def mature():
        report = monitor.report()
        assert report.mature.n == sum(period.status == "mature" for period in report.periods)
        return report.mature.n

    assert mature() == 0
    assert monitor.report().notes[0].kind == "no_label_clock"
    monitor.add_labels([0], label_time=[4 * DAY - 1])
    assert mature() == 1
    monitor.add_labels([1], label_time=[4 * DAY])
    assert mature() == 2
    monitor.labels_complete_until(3 * DAY)
    monitor.add_labels([2], label_time=[8 * DAY])
    assert mature() == 1


@pytest.mark.parametrize("first_call", [True, False])
def test_an_absurd_time_is_refused_and_named(first_call):
    monitor, now = se.Monitor(every="1h"), datetime(2025, 1, 1, tzinfo=UTC).timestamp()
    if not first_call:
        monitor.add_predictions([0.5], time=[now])
    with pytest.raises(RowError, match=r"row 1: time '1970-01-01.*50,000 periods") as refusal:
        monitor.add_predictions([0.5] * 4, time=[now, 0, now, now], weight=[0, 1, 1, 1])
    assert refusal.value.rows.tolist() == [1]
    with pytest.raises(ValueError, match="50,000 periods of 1 rows"):
        se.Monitor(every=1).add_predictions(np.zeros(50_001))


@pytest.mark.parametrize("timed", [True, False])
def test_automatic_periods_equal_those_of_the_length_chosen(timed):
    rng = np.random.default_rng(0)
    time = 1.71e9 + np.geomspace(1, 100 * DAY, 20_000)
    score, label = rng.random(20_000).round(3), rng.random(20_000) < 0.2
    options = {"timezone": "Europe/Lisbon", "maturity": "9d" if timed else None, "drift": False}
    automatic = se.Monitor(every="auto", **options)
    chosen = se.Monitor(every="1d" if timed else 500, **options)
    for rows in np.array_split(np.arange(20_000), 9):
        for monitor in (automatic, chosen):
            monitor.add_predictions(
                score[rows], label=label[rows], time=time[rows] if timed else None
            )
        automatic.report()
    assert automatic.report().settings.every == (timedelta(days=1) if timed else 500)
    for part in ("periods", "mature"):
        same(automatic.report().to_dict()[part], chosen.report().to_dict()[part])


@pytest.mark.parametrize(
    ("rows", "one_in", "days"), [(10, 2, 112), (1_000, 2, 7), (9_000, 2, 1), (9_000, 100, 7)]
)
def test_automatic_periods_hold_enough_rows_and_positives(rows, one_in, days):
    columns = {
        "score": np.random.default_rng(0).random(rows),
        "label": np.arange(rows) % one_in == 0,
    }
    columns["time"] = np.linspace(0, 90 * DAY, rows) + 1_736_294_400  # from a Wednesday
    automatic, chosen = (se.Monitor(every=it, drift=False) for it in ("auto", f"{days}d"))
    for monitor in (automatic, chosen):
        monitor.add_predictions(**columns)
        monitor.report()
    report = automatic.report()
    same(report.to_dict()["periods"], chosen.report().to_dict()["periods"])
    assert report.oldest_time.timestamp() == columns["time"][0]


def test_a_row_with_no_time_is_in_no_automatic_period_and_the_report_says_so():
    monitor = se.Monitor(every="auto")
    monitor.add_predictions([0.5], time=[None], label=[1])
    monitor.add_predictions([0.5, 0.5], time=[None, 7], label=[1, 0])
    report = monitor.report()
    assert (report.overall.n, [period.rows for period in report.periods]) == (3, [1])
    assert noted(report) == {"in_no_period": {"rows": 2}}


@pytest.mark.parametrize("every", ["1d", 1_000])
def test_periods_past_the_retention_keep_exact_figures_in_little_room(every):
    rng = np.random.default_rng(0)
    options = {"every": every, "maturity": "2d", "top_k": 20, "drift": False}
    sealing, keeping = se.Monitor(retention="2d", **options), se.Monitor(**options)
    for day in range(30):
        columns = {"label": rng.random(1_000) < 0.1, "entity": rng.integers(0, 900, 1_000)}
        columns |= {"score": rng.random(1_000), "time": (day + rng.random(1_000)) * DAY}
        for monitor in (sealing, keeping):
            monitor.add_predictions(**columns)
        if day % 7 == 0:
            sealing = loads(dumps(sealing), se.Monitor)
    for part in ("periods", "mature"):
        same(sealing.report().to_dict()[part], keeping.report().to_dict()[part])
    assert all(period.snapshot.is_exact for period in sealing.report().periods)
    starts = [period.start_time or period.start_row for period in sealing.report().periods]
    places = [start if isinstance(start, int) else as_time(start) for start in starts]
    groups = sealing._engine.flush().groups
    bins = [len(groups[Group(place)].champion.bins().low) for place in places]
    assert max(bins[:26]) <= 128 < min(bins[-2:])


def expected_hits(scores, positives, k):
    """The mean number of positives in the top k, over every order of the tie at the cut."""
    if len(scores) <= k:
        return sum(positives)
    cut = sorted(scores)[-k]
    above = [y for score, y in zip(scores, positives, strict=True) if score > cut]
    tied = [y for score, y in zip(scores, positives, strict=True) if score == cut]
    return sum(above) + np.mean([sum(drawn) for drawn in permutations(tied, k - len(above))])


def card_precisions(days, k):
    caught = set()
    for day in days:
        cards = day[~day["entity"].isin(caught)].groupby("entity")[["a", "label"]].max()
        yield expected_hits(list(cards["a"]), list(cards["label"]), k) / k if len(day) else math.nan
        sure = cards["a"].rank(method="max", ascending=False) <= k
        caught |= set(cards.index[sure & (cards["label"] == 1)])


@examples(25)
@given(seeds, silences, st.integers(1, 4))
def test_precision_at_k_by_row_and_by_card(seed, silence, k):
    predictions, labels = worlds.world(seed)
    monitor = se.Monitor(every="1d", top_k=k, silence=silence, cost=worlds.COST, drift=False)
    for add, frame in worlds.shuffled_calls(predictions, labels, seed):
        add(monitor, frame)
        periods = monitor.report().periods
    joined = worlds.as_of_join(predictions, labels, silence)
    edges = [periods[0].start_time.timestamp(), *(p.end_time.timestamp() for p in periods)]
    days = [joined[joined["time"].between(*pair, "left")] for pair in pairwise(edges)]
    for period, day, by_card in zip(periods, days, card_precisions(days, k), strict=True):
        by_row = expected_hits(list(day["a"]), list(day["label"]), k) / k if len(day) else math.nan
        found = period.precision_at_k, period.card_precision_at_k
        assert found == pytest.approx((by_row, by_card), nan_ok=True)


def test_the_handbooks_days_and_cards(data):
    frame = pd.read_parquet(data / "handbook_simulated.parquet")[:60_000]
    frame = frame.assign(a=frame["score"], weight=1.0)
    monitor = se.Monitor(every="1d", top_k=100, cost=worlds.COST, drift=False)
    monitor.add_predictions(**{n: frame[n] for n in ("score", "label", "time", "amount", "entity")})
    days = [day for _, day in frame.groupby(frame["time"].dt.date)]
    periods = monitor.report().periods
    for period, day in zip(periods, days, strict=True):
        check(period.snapshot, day)
    assert [p.card_precision_at_k for p in periods] == pytest.approx(
        list(card_precisions(days, 100))
    )
