"""Simulated labels, and when each one arrives.

An alert is reviewed within hours. Fraud that the champion missed is charged back after days or
weeks. An honest payment that was passed gets no label, unless it is charged back by mistake, and
then a second label clears it later. A blocked payment never gets a label.
"""

import numpy as np
from numpy.random import Generator

from streameval.simulate.columns import Array, Columns, interleave

_MEAN_REVIEW_DAYS = 5 / 24
_MISTAKEN_PER_FRAUD = 0.02
_USUALLY_MISSED = 0.45  # the share of fraud that the healthy champion passes, and is charged back


def draw_labels(
    rng: Generator,
    rows: Columns,
    alert: Array,
    *,
    fraud_rate: float,
    max_delay: float,
    withdrawn: float | None,
    blocked: Array,
) -> Columns:
    """Return every label's `row`, `label` and `day`, in order of arrival.

    Each comes within `max_delay` days. A row's last label is the truth, and a row with none is
    honest, unless it was `blocked`. `alert` marks the rows that were reviewed.
    """
    day, fraud = rows["day"], rows["fraud"]
    # Every row draws its own luck, so that later rows have no bearing on its labels.
    review_rng, dispute_rng, mistake_rng = rng.spawn(3)
    review = np.minimum(review_rng.gamma(2, _MEAN_REVIEW_DAYS / 2, len(day)), max_delay)
    dispute = max_delay * dispute_rng.beta(2, 4, len(day))
    mistaken = mistake_rng.random(len(day)) < _chance_of_mistake(fraud_rate, withdrawn)
    mistaken &= ~fraud & ~alert & ~blocked
    withdrawal = (dispute + max_delay) / 2

    def labels(which: Array, label: bool, delay: Array) -> Columns:
        row = np.flatnonzero(which)
        return {
            "row": row,
            "label": np.full(len(row), label, np.int8),
            "day": day[row] + delay[row],
        }

    parts = [
        labels(alert & fraud, True, review),
        labels(alert & ~fraud, False, review),
        labels(~alert & ~blocked & fraud, True, dispute),
        labels(mistaken, True, dispute),
        labels(mistaken, False, withdrawal),
    ]
    return interleave(parts, by="day")


def _chance_of_mistake(fraud_rate: float, withdrawn: float | None) -> float:
    """Return the chance that an honest payment is charged back by mistake.

    It is set so that the share `withdrawn` of all chargebacks are mistakes while the champion is
    healthy. No scenario changes it.
    """
    if withdrawn is None:
        return _MISTAKEN_PER_FRAUD * fraud_rate
    true_chargebacks_per_honest_payment = _USUALLY_MISSED * fraud_rate / (1 - fraud_rate)
    return true_chargebacks_per_honest_payment * withdrawn / (1 - withdrawn)
