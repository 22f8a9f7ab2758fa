"""An explanation is the same in any unit of weight or money, however large or small."""

import numpy as np
import pytest

import streameval as se
from tests.explain.test_explanations import SINCE, hide, log

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def frame():
    healthy = log(per_day=500)
    return hide(healthy, healthy["merchant"] < 3)


def explanation(frame, weight=1.0, money=1.0):
    monitor = se.Monitor(cost=se.Cost(fp=5 * money, fn="amount"))
    monitor.add_predictions(
        frame["score"],
        label=frame["fraud"],
        time=frame["time"],
        amount=frame["amount"] * money,
        weight=np.full(len(frame), weight),
        segment={"merchant": frame["merchant"] // 3, "channel": frame["channel"]},
    )
    return monitor.report(since=SINCE).explanation


@pytest.mark.parametrize(("weight", "money"), [(1e200, 1), (1e-200, 1), (1, 1e160), (1, 1e-170)])
@pytest.mark.slow
def test_the_slices_and_the_interval_only_scale(frame, weight, money):
    plain, scaled = explanation(frame), explanation(frame, weight, money)
    assert [blamed.where for blamed in plain.slices] == [{"merchant": "0"}]
    assert [blamed.where for blamed in scaled.slices] == [{"merchant": "0"}]
    costs = np.array([*scaled.excess_cost_interval, scaled.slices[0].excess_cost]) / weight / money
    assert costs == pytest.approx([*plain.excess_cost_interval, plain.slices[0].excess_cost])
    assert scaled.slices[0].excess_missed / weight == pytest.approx(plain.slices[0].excess_missed)
