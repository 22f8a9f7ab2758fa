"""The two simulated models, which are fixed formulas, and the features behind them."""

import numpy as np

from streameval.simulate.columns import Array, Columns
from streameval.simulate.scenarios import Scenario

ALERT_THRESHOLD = 0.5


def champion(rows: Columns, scenario: Scenario) -> Array:
    """Return the champion's scores. It leans on the device and ignores logins.

    The scenarios of decay and of shift act on this model alone.
    """
    day = rows["day"]
    evidence = _blend(rows, spend=1.0, distance=1.7, device=2.7)
    # Decay trades signal for noise of equal variance. Honest payments then score as they did,
    # so nothing but labels can reveal it.
    kept = 1 - scenario.effect("sudden-decay", day) - scenario.effect("gradual-decay", day)
    evidence = kept * evidence + np.sqrt(1 - kept**2) * rows["noise"]
    shift = scenario.effect("score-shift", day) + scenario.effect("holiday", day)
    return _probability(evidence + shift)


def challenger(rows: Columns) -> Array:
    """Return the challenger's scores. It also watches logins, and payments in quick succession."""
    evidence = _blend(rows, spend=1.0, distance=1.2, device=1.8, login=1.8)
    return _probability(evidence + 0.8 * np.exp(-rows["hours_since_last"] / 2))


def features(rows: Columns) -> Columns:
    """Return what the models saw, for a learner to train on."""
    return {
        "amount": rows["amount"],
        "unusual_amount": rows["spend"],
        "unusual_place": rows["distance"],
        "device_risk": rows["device"],
        "login_risk": rows["login"],
        "hours_since_last": rows["hours_since_last"],
    }


def _blend(rows: Columns, **weights: float) -> Array:
    """Return a weighted sum of signals that is standard normal for honest payments."""
    total = sum(weight * rows[name] for name, weight in weights.items())
    return np.asarray(total / np.linalg.norm(list(weights.values())))


def _probability(evidence: Array) -> Array:
    probability: Array = 1 / (1 + np.exp(-2.2 * (evidence - 3.1)))
    return probability.round(8)
