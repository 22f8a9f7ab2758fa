"""The yardstick that the verdict is measured with, on simulated rows whose answers are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from simulations.shared.real_streams import DAY, FIRST_MONDAY, WEEK, RealStream, roc_auc_by_day

WEEKS = 20
END = FIRST_MONDAY + WEEKS * WEEK


@pytest.fixture(scope="module")
def stream():
    rng = np.random.default_rng(0)
    time = np.arange(FIRST_MONDAY, END, 600)
    label = rng.random(len(time)) < 0.2
    score, delay = rng.normal(2.0 * label).round(1), rng.uniform(0, 10 * DAY, len(time))
    rows = pd.DataFrame({"time": time, "score": score, "label": label, "delay": delay})
    return RealStream(rows, threshold=1.0, maturity_days=10, is_slow=False)


def test_the_error_by_day_is_the_spread_of_streams_whose_days_differ():
    rng, day = np.random.default_rng(0), np.arange(30).repeat(100)
    areas = []
    for _ in range(300):
        label = rng.random(len(day)) < 0.2
        score = rng.normal(label * rng.normal(1, 0.7, 30)[day]).round(1)
        areas.append(roc_auc_by_day(score, label, day))
    assert areas[-1].value == pytest.approx(roc_auc_score(label, score))
    values, errors = np.transpose(areas)
    assert errors.mean() == pytest.approx(values.std(), rel=0.1)


def test_shuffled_rows_keep_their_time_of_week_and_their_delay(stream):
    shuffled = stream.with_weeks_shuffled(np.random.default_rng(0)).rows
    assert shuffled.time.equals(stream.rows.time)
    pairs = stream.rows.merge(shuffled, on=["score", "label", "delay"])
    moved = pairs.time_y - pairs.time_x
    assert len(pairs) == len(stream.rows)
    assert (moved % WEEK == 0).all()
    assert (moved != 0).mean() > 0.7


def test_hidden_positives_make_only_the_later_dates_worse(stream):
    broken = stream.with_positives_hidden(np.random.default_rng(1), 0.5, from_share_of_time=0.6)
    onset = FIRST_MONDAY + 12 * WEEK
    usual = stream.final_roc_auc(0, END).value
    assert broken.final_roc_auc(onset, END).value == pytest.approx((usual + 0.5) / 2, abs=0.02)
    dates = stream.mondays()[8:]
    assert [broken.is_worse(date) for date in dates] == [date > onset for date in dates]


@pytest.mark.parametrize("maturity_days", [10, None])
def test_a_replay_gives_the_monitor_only_what_was_known(stream, maturity_days):
    *_, (date, monitor) = replace(stream, maturity_days=maturity_days).replay()
    rows = stream.rows
    known = rows.label & (rows.time + rows.delay < END) if maturity_days else rows.label
    assert date == END
    assert monitor.report().overall.roc_auc == pytest.approx(roc_auc_score(known, rows.score))
