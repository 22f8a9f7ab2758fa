"""Whether one model ranks the same rows better than another."""

from typing import Any

import numpy as np

from streameval.evaluation.batch import read_batch
from streameval.evaluation.errors import RowError
from streameval.evaluation.labels import LabelRule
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
    """DeLong's paired test of two models' ROC-AUC on the same rows, a less b.

    Weights are sampling weights, so scaling them all changes nothing. The test is NaN without
    two rows of each class.

    >>> y = [1, 1, 1, 0, 0, 0]
    >>> result = compare(y, [0.9, 0.8, 0.4, 0.5, 0.2, 0.1], [0.9, 0.3, 0.4, 0.5, 0.6, 0.1])
    >>> round(result.difference, 3), round(result.p_value, 3)
    (0.333, 0.221)
    """
    rule = LabelRule(positive, negative)
    batches = []
    for name, score in (("score_a", score_a), ("score_b", score_b)):
        try:
            batches.append(read_batch(Settings(), rule, y_true, score, weight)[0])
        except RowError as error:
            column = name if error.column == "score" else error.column
            raise RowError(column, error.rows, error.value, error.problem) from None
        y_true, weight, rule = batches[0].label, batches[0].weight, LabelRule()
    a, b = batches
    weights = np.ones(len(a)) if a.weight is None else a.weight
    kept = weights > 0
    return paired_test(a.label[kept] == 1, a.score[kept], b.score[kept], weights[kept], level)
