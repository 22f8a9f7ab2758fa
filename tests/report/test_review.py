"""The model review against pandas and SciPy on the same rows, and the advice on a threshold."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from pytest import approx
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import streameval as se
from streameval import simulate
from streameval.render import review, story
from tests.monitoring.worlds import COST, DAY, seeds


@cache
def evaluated(timezone="UTC"):
    """A report by month on a stream whose scores shift, and its rows with their labels."""
    stream = simulate.transactions(
        70, 1_000, fraud_rate=0.03, label_days=14, withdrawn=0, scenario="score-shift",
        change_day=56,
    )  # fmt: skip
    report = se.evaluate(
        stream.predictions, labels=stream.labels, silence="negative", maturity="14d", cost=COST,
        every="1mo", timezone=timezone,
    )  # fmt: skip
    rows = pd.DataFrame(stream.predictions).merge(pd.DataFrame(stream.labels), how="left")
    for name in ("time", "label_time"):
        rows[name] = rows[name].dt.tz_localize(timezone)
    rows = rows.fillna({"label": 0}).assign(month=rows["time"].dt.month)
    return report, rows.assign(lost=rows["amount"] * rows["label"] * (rows["score"] < 0.5))


@given(seeds)
def test_gini_and_ks_equal_their_definitions_with_ties(seed):
    rng = np.random.default_rng(seed)
    label, score = np.append(rng.random(30) < 0.4, [True, False]), rng.integers(0, 8, 32)
    evaluator = se.Evaluator()
    evaluator.update_many(label, score)
    figures = evaluator.snapshot()
    assert figures.gini == approx(2 * roc_auc_score(label, score) - 1, abs=1e-12)
    assert figures.ks == approx(ks_2samp(score[label], score[~label], method="asymp").statistic)


def test_gains_equal_those_of_the_sorted_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"score": rng.random(5_000), "amount": rng.random(5_000)})
    rows["label"] = rng.random(5_000) < rows["score"] ** 4
    gains = se.evaluate(rows, amount="amount").to_frame("gains")
    assert len(gains) == 13
    for gain in gains.itertuples():
        top = rows.nlargest(round(gain.share_of_rows * len(rows)), "score")
        money = top["amount"] @ top["label"] / (rows["amount"] @ rows["label"])
        expected = top["score"].min(), top["label"].sum(), money
        assert (gain.threshold, gain.positives, gain.amount_recall) == approx(expected)
        assert gain.lift == approx(top["label"].mean() / rows["label"].mean())


def test_a_tie_at_the_cut_counts_by_its_share():
    gains = se.evaluate({"score": [1, 1, 0.5, 0], "label": [1, 0, 0, 0]}).gains
    assert [gain.recall for gain in gains[3:8]] == approx([0.2, 0.4, 0.6, 0.8, 1])


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Tokyo"])
def test_psi_losses_and_vintages_equal_pandas(timezone):
    report, rows = evaluated(timezone)
    reference, edges = report.reference, [-np.inf, *report.reference.psi_edges, np.inf]

    def shares(part):
        return np.histogram(part["score"], edges)[0] / len(part)

    usual = shares(rows[rows["time"].between(reference.start_time, reference.end_time, "left")])
    assert usual == approx(0.1, abs=0.05)
    months = [month for _, month in rows.groupby("month")]
    for period, vintage, month in zip(report.periods, report.vintages, months, strict=True):
        assert period.psi == approx((shares(month) - usual) @ np.log(shares(month) / usual))
        assert period.snapshot.loss_bps == approx(1e4 * month["lost"].sum() / month["amount"].sum())
        assert (vintage.start_time, vintage.amount) == (
            period.start_time,
            approx(month["amount"].sum()),
        )
        ages = (month["label_time"].dt.normalize() - month["time"].dt.normalize()).dt.days
        known = [month[ages <= age // DAY] for age in vintage.ages_seconds]
        assert vintage.positives == approx([part["label"].sum() for part in known])
        assert vintage.missed_amount == approx([part["lost"].sum() for part in known])
    assert [len(month.ages_seconds) for month in report.vintages] == [5, 5, 1]
    assert report.periods[-1].psi > 0.1 > report.periods[0].psi


@pytest.mark.parametrize(("every", "timezone"), [("36h", "UTC"), ("1d", "Europe/Berlin")])
def test_a_period_has_the_psi_of_its_own_rows_or_none(every, timezone):
    """The stream is so long that its first months are counted only by the day."""
    rng = np.random.default_rng(0)
    time = pd.date_range("2025-03-01", periods=300 * 48, freq="30min", tz="UTC")
    rows = pd.DataFrame({"time": time, "score": rng.random(len(time))})
    rows["label"] = rng.random(len(time)) < rows["score"]
    report = se.evaluate(rows, every=every, timezone=timezone)
    reference, edges = report.reference, [-np.inf, *report.reference.psi_edges, np.inf]

    def shares(span):
        part = rows[rows["time"].between(span.start_time, span.end_time, "left")]
        return (np.histogram(part["score"], edges)[0] / len(part)).clip(1e-4)

    usual, read = shares(reference), [part for part in report.periods if not np.isnan(part.psi)]
    assert len(read) > len(report.periods) / 3
    for period in read:
        assert period.psi == approx((shares(period) - usual) @ np.log(shares(period) / usual))


def test_the_tables_say_when_they_lack_the_blocked_rows():
    rows = evaluated()[1].drop(columns=["month", "lost"])
    rows["action"] = np.where(rows["score"] >= 0.5, "block", "allow")
    rows.loc[rows["action"] == "block", ["label", "label_time"]] = None
    report = se.evaluate(rows, decision="action", silence="negative", maturity="14d").as_shown()
    notes = [" ".join(table.notes) for table in review.tables(report)]
    assert ["let through" in words for words in notes] == [True] * 3


def test_calibration_and_the_advice_are_of_the_mature_rows():
    report, rows = evaluated()
    mature = rows[rows["month"] < 3]
    assert report.to_frame("calibration")["positives"].sum() == mature["label"].sum()
    assert report.tuning.mature_only
    flagged = mature["score"] >= report.tuning.cheapest.threshold
    costs = np.where(mature["label"], mature["amount"] * ~flagged, 5 * flagged)
    assert report.tuning.cheapest.total_cost == approx(costs.sum())
    assert [table.title for table in review.tables(report)][2] == "Calibration on mature rows"


@pytest.mark.parametrize("versions", [("old", "new"), ("new", "old", "new")])
def test_the_advice_is_for_the_version_in_use(versions):
    """The old version's scores run a hundred times lower, and it has most of the rows."""
    rng = np.random.default_rng(0)
    version = np.repeat(versions, [30_000 if name == "old" else 10_000 for name in versions])
    chance = rng.random(len(version)) ** 6
    label, score = rng.random(len(chance)) < chance, chance / np.where(version == "old", 100, 1)
    monitor = se.Monitor(cost=se.Cost(fp=1, fn=9), threshold=0.437)
    time = np.linspace(0, 60 * DAY, len(score))
    monitor.add_predictions(score, label=label, time=time, model_version=version)
    tuning = monitor.report().tuning
    assert (tuning.version, tuning.cheapest.threshold) == ("new", approx(0.1, abs=0.05))
    for point, threshold in ((tuning.cheapest, tuning.cheapest.threshold), (tuning.in_use, 0.437)):
        flagged = score >= threshold
        costs = np.where(label, 9 * ~flagged, flagged)[version == "new"]
        assert point.total_cost == approx(costs.sum())


def test_each_opening_answer_has_at_most_two_short_sentences():
    for card in story.cards(evaluated()[0]):
        assert 1 <= len(card.sentences) <= 2
        assert all(len(words.split()) < 30 and ". " not in words for words in card.sentences)
