"""Intervals that allow for clusters, against a jackknife worked out row by row."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from scipy.special import expit, logit

import streameval as se
from streameval.monitoring.ledger.ids import entity_codes
from tests import naive

DAY = 86_400


def bursts(seed=0, cards=60, size=5):
    """Each card's positives score alike and come together."""
    rng = np.random.default_rng(seed)
    card = np.append(np.arange(cards).repeat(size), cards + np.arange(2_000))
    label = card < cards
    scores = {
        name: (rng.normal(size=card[-1] + 1)[card] + rng.normal(0, 0.3, len(card)) + 1.5 * label)
        for name in ("champion", "challenger")
    }
    return scores, label, card.astype(str), rng.uniform(0, 7 * DAY, card[-1] + 1)[card]


def models(scores, label, **columns):
    monitor = se.Monitor(drift=False)
    monitor.add_predictions(scores, label=label, **columns)
    return monitor.report().models.values()


def width(ends):
    return ends[1] - ends[0]


def test_the_interval_by_card_is_a_delete_a_group_jackknife():
    scores, label, card, _ = bursts()
    score = scores["champion"]
    placement = (score[label, None] > score[~label]).mean(1)
    group = entity_codes(pa.array(card[label], pa.large_string())) % 64
    left_out = np.array([placement[group != it].mean() for it in np.unique(group)])
    effect = (len(left_out) - 1) * left_out.var() / stats.sem(placement) ** 2
    (plain,), (model,) = models(score, label), models(score, label, entity=card)
    error, area = width(plain.snapshot.roc_auc_interval) / 2 / 1.959964, placement.mean()
    margin = stats.t.ppf(0.975, len(left_out) - 1) * error * effect**0.5 / (area * (1 - area))
    assert effect > 3
    assert model.snapshot.roc_auc_interval == pytest.approx(
        expit(logit(area) + np.array([-margin, margin])), abs=1e-5
    )


@pytest.mark.parametrize("column", ["entity", "time"])
def test_bursts_widen_both_intervals_and_lone_rows_hardly_do(column):
    for size, least, most in ((5, 1.6, 3), (1, 1, 1.3)):
        scores, label, card, time = bursts(cards=300 // size, size=size)
        _, plain = models(scores, label)
        _, wide = models(scores, label, **{column: card if column == "entity" else time})
        for part in ("snapshot", "difference"):
            before, after = (width(getattr(it, part).roc_auc_interval) for it in (plain, wide))
            assert least <= after / before <= most
        low, high = wide.difference.roc_auc_interval
        assert wide.difference.p_value >= plain.difference.p_value
        assert (wide.difference.p_value < 0.05) == (low * high > 0)


def test_a_window_borrows_the_design_effect_of_the_cards():
    scores, label, card, _ = bursts()
    monitor = se.Monitor(window=len(card), drift=False)
    monitor.add_predictions(scores, label=label, entity=card)
    report = monitor.report()
    assert report.window.roc_auc_interval == pytest.approx(report.overall.roc_auc_interval)
    assert width(report.window.roc_auc_interval) > 1.6 * width(report.curve.roc_auc_interval())


def test_rows_that_share_a_few_times_keep_delongs_interval():
    scores, label, _, time = bursts()
    (plain, _), (dated, _) = models(scores, label), models(scores, label, time=time // (4 * DAY))
    assert dated.snapshot == plain.snapshot


def test_late_and_withdrawn_labels_leave_no_trace():
    scores, label, card, time = bursts()
    options = {"silence": "negative", "every": "2d", "drift": False}
    columns = {"entity": card, "time": time, "segment": np.arange(len(card)) % 2}
    whole, late = se.Monitor(**options), se.Monitor(**options)
    whole.add_predictions(scores, label=label, **columns)
    late.add_predictions(scores, id=np.arange(len(card)), **columns)
    for first in range(0, 400, 20):
        late.add_labels(np.arange(first, first + 20), label_time=[8 * DAY] * 20)
        late.report()
    late.add_labels(np.arange(300, 400), [0] * 100, label_time=[9 * DAY] * 100)
    for part in ("periods", "segments", "overall"):
        assert late.report().to_dict()[part] == naive.close(whole.report().to_dict()[part])
