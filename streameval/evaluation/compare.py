"""`compare`: the test of whether one model ranks the same rows better than another.

This file checks the columns, and metrics/delong.py does the statistics.
"""

from typing import Any

import numpy as np

from streameval.errors import RowError
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.rows import read_rows
from streameval.evaluation.settings import Settings
from streameval.metrics.delong import Comparison, paired_test


def compare(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    weight: Any = None,
    *,
    level: float = 0.95,
    positive: Any = None,
    negative: Any = None,
) -> Comparison:
    """Return DeLong's paired test of two models' ROC-AUC on the same rows, a less b.

    Weights are sampling weights, so scaling them all changes nothing. The test is NaN without
    two rows of each class.

    >>> y = [1, 1, 1, 0, 0, 0]
    >>> result = compare(y, [0.9, 0.8, 0.4, 0.5, 0.2, 0.1], [0.9, 0.3, 0.4, 0.5, 0.6, 0.1])
    >>> round(result.difference, 3), round(result.p_value, 3)
    (0.333, 0.221)
    """
    rule = LabelRule(positive, negative)
    models = []
    for name, score in (("score_a", score_a), ("score_b", score_b)):
        try:
            models.append(read_rows(Settings(), rule, y_true, score, weight)[0])
        except RowError as error:
            raise error.changed(column=name if error.column == "score" else error.column) from None
        # The caller's columns may be iterators, so the second model takes them as they were read.
        y_true, weight, rule = models[0].label, models[0].weight, LabelRule()
    first, second = models
    weights = np.ones(len(first)) if first.weight is None else first.weight
    kept = weights > 0
    return paired_test(
        first.label[kept] == 1, first.score[kept], second.score[kept], weights[kept], level
    )
