import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics

from streameval import Confusion
from tests.metrics.rows import SCALES

RATES = [
    name
    for name, member in vars(Confusion).items()
    if isinstance(member, property) and name not in ("amounts", "total")
]


@given(st.tuples(*[st.integers(1, 1000)] * 4), SCALES)
def test_rates_equal_scikit_learns_at_any_scale(counts, scale):
    tp, fp, fn, tn = (count * scale for count in counts)
    ours = Confusion(tp=tp, fp=fp, fn=fn, tn=tn)
    rows, weights = ([1, 0, 1, 0], [1, 1, 0, 0]), {"sample_weight": counts}
    precision = metrics.precision_score(*rows, **weights)
    recall = metrics.recall_score(*rows, **weights)
    specificity = metrics.recall_score(*rows, **weights, pos_label=0)
    prevalence, flag_rate = (np.average(column, weights=counts) for column in rows)
    expected = {
        "precision": precision,
        "recall": recall,
        "specificity": specificity,
        "fpr": 1 - specificity,
        "fnr": 1 - recall,
        "npv": metrics.precision_score(*rows, **weights, pos_label=0),
        "accuracy": metrics.accuracy_score(*rows, **weights),
        "error_rate": metrics.zero_one_loss(*rows, **weights),
        "g_mean": metrics.recall_score(*rows, **weights, average=None).prod() ** 0.5,
        "balanced_accuracy": metrics.balanced_accuracy_score(*rows, **weights),
        "f1": metrics.f1_score(*rows, **weights),
        "mcc": metrics.matthews_corrcoef(*rows, **weights),
        "kappa": metrics.cohen_kappa_score(*rows, **weights),
        "youden_j": recall + specificity - 1,
        "prevalence": prevalence,
        "flag_rate": flag_rate,
        "lift": recall / flag_rate,
        "amount_recall": math.nan,
        "loss_bps": math.nan,
    }
    assert {name: getattr(ours, name) for name in RATES} == approx(expected, rel=1e-9, nan_ok=True)
    assert ours.fbeta(2) == approx(metrics.fbeta_score(*rows, **weights, beta=2))
    assert (ours.fbeta(0), ours.fbeta(math.inf)) == approx((precision, recall))


def test_every_rate_of_no_rows_is_nan():
    empty = Confusion(tp=0, fp=0, fn=0, tn=0)
    assert np.isnan([empty.fbeta(2), *(getattr(empty, name) for name in RATES)]).all()


def test_amounts_follow_their_rows_into_the_mirror():
    ours = Confusion(tp=1, fp=2, fn=3, tn=4, amounts={"tp": 30, "fn": 10, "fp": -1, "tn": 7})
    assert (ours.amount_recall, ours.mirrored().amount_recall) == (0.75, 0.25)
    assert ours.mirrored().mirrored() == ours


def test_it_is_a_value():
    amounts = {"tp": 5.0, "fn": 5.0}
    ours = Confusion(tp=np.int64(1), fp=2, fn=3, tn=4, amounts=amounts)
    amounts["tp"] = ours.amounts["tp"] = 0
    assert ours.amount_recall == 0.5
    assert len({ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))}) == 1
    with pytest.raises(AttributeError):
        ours.tp = 9


@pytest.mark.parametrize(
    "bad",
    [
        *({"tp": value} for value in (-1, math.nan, math.inf, "3", None, [1], 10**400)),
        *({"amounts": value} for value in ({"TP": 1}, {"tp": math.nan}, (1, 2, 3, 4))),
    ],
)
def test_bad_cells_are_refused(bad):
    with pytest.raises((ValueError, TypeError), match="tp"):
        Confusion(**{"tp": 1, "fp": 1, "fn": 1, "tn": 1} | bad)
