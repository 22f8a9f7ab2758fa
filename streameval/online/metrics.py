"""Exact ROC-AUC, average precision and mean cost, as river metrics.

Each metric wraps an Evaluator, which does the counting. The work here is to turn whatever river
passes as a prediction (probabilities by class, a score or a label) into one score.
"""

import inspect
import math
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import numpy as np
from river import base
from river.metrics.base import BinaryMetric, Metrics

from streameval.errors import InputError, RowError, respelled
from streameval.evaluation.columns import number_or_nan
from streameval.evaluation.evaluator import Evaluator
from streameval.metrics.cost import Cost, as_cost
from streameval.metrics.curve import Curve
from streameval.metrics.numeric import as_number
from streameval.online.models import (
    Decided,
    class_of,
    is_detector,
    is_positive,
    label_rule,
    positive_probability,
)

# The modules of river that take a higher value to be better, whatever `bigger_is_better` says.
_MAXIMISERS = (
    "river.bandit.",
    "river.forest.adaptive_random_forest",
    "river.ensemble.streaming_random_patches",
)


class _Metric(BinaryMetric):
    """River's protocol over an Evaluator. A row with no prediction yet is skipped, as in river."""

    def __init__(
        self,
        window_size: int | None = None,
        pos_val: Any = True,
        *,
        neg_val: Any = None,
    ) -> None:
        rows = 1.0 if window_size is None else number_or_nan(window_size)
        if isinstance(window_size, bool) or not (rows >= 1 and rows.is_integer()):
            raise InputError(
                f"window_size {window_size!r} must be a whole number of rows, at least 1; "
                "for a duration use online.prequential(..., time=, window=)"
            )
        self.window_size, self.pos_val, self.neg_val = window_size, pos_val, neg_val
        self._rule = label_rule(pos_val, neg_val)
        self._evaluator = Evaluator(
            window=window_size, cost=self._prices(), positive=self._rule.positive, negative=neg_val
        )

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Add a row. `y_pred` is a dict of probabilities, a score or a boolean."""
        score = self._score(y_pred)
        if score is not None:
            try:
                self._evaluator.update(y_true, score, w)
            except RowError as error:
                _reword(error)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take back a row. A metric with a `window_size` drops its own rows, and refuses."""
        if self.window_size is not None:
            raise InputError(
                "a metric with a window_size drops its own rows, and cannot revert one; "
                "use either window_size or utils.Rolling"
            )
        score = self._score(y_pred)
        if score is not None:
            try:
                self._evaluator.revert(y_true, score, w)
            except RowError as error:
                _reword(error)

    @property
    def requires_labels(self) -> bool:
        return False

    def works_with(self, model: Any) -> bool:
        return isinstance(model, base.Classifier) or is_detector(model)

    def is_better_than(self, other: Any) -> bool:
        """Return whether this figure beats another. Any figure beats an undefined one."""
        ours, theirs = self.get(), other.get()
        if math.isnan(theirs):
            return not math.isnan(ours)
        return bool(ours > theirs if self.bigger_is_better else ours < theirs)

    def __add__(self, other: Any) -> Metrics:
        if isinstance(other, Metrics):
            return sum(other, Metrics([self]))  # type: ignore[no-untyped-call]
        return super().__add__(other)

    def __repr__(self) -> str:
        value = self.get()
        return f"{type(self).__name__}: {'undefined' if math.isnan(value) else self._show(value)}"

    def _show(self, value: float) -> str:
        return f"{value:.2%}"

    def _prices(self) -> Cost | None:
        return None

    def _score(self, y_pred: Any) -> Any:
        """Return a prediction as the positive class's score, or None if the model gave none."""
        # The two commonest cases come first, in their quickest form, as this runs for each row.
        if type(y_pred) is dict and self.pos_val is True and True in y_pred:
            return y_pred[True]
        if type(y_pred) is float:
            return y_pred
        if isinstance(y_pred, bool | np.bool_):  # a predicted label, and False may be positive
            return float(not y_pred if is_positive(False, self._rule) else y_pred)
        if not isinstance(y_pred, Mapping):
            return y_pred
        return positive_probability(y_pred, self._rule) if y_pred else None


class _RankingMetric(_Metric):
    """A metric of the order of the scores, which has a curve behind it."""

    def curve(self) -> Curve:
        """Return the ROC and precision-recall points of the rows counted now."""
        return self._evaluator.curve()


class ROCAUC(_RankingMetric):
    """The exact area under the ROC curve, of all rows or of the last `window_size`.

    `pos_val` is the positive label. With more than two classes, list the others in `neg_val`.

    `window_size` is quicker than `utils.Rolling`, and always exact. Without it, the area is exact
    up to 2**20 distinct scores. A row for which the model has no prediction yet is skipped.

    River's loop gives a metric only the verdicts of an anomaly filter, so the area is that of one
    ROC point; `prequential` ranks by the filter's scores. A bandit cannot rank NaN, so give it a
    `burn_in` long enough to see both classes.

    >>> metric = ROCAUC()
    >>> for y, p in [(True, 0.9), (False, 0.4), (True, 0.4)]:
    ...     metric.update(y, {True: p, False: 1 - p})
    >>> metric
    ROCAUC: 75.00%
    """

    def get(self) -> float:
        """Return the current value, which is NaN until both classes are in."""
        return self._evaluator.roc_auc


class AveragePrecision(_RankingMetric):
    """Exact average precision, as scikit-learn defines it. Takes the arguments of `ROCAUC`.

    >>> metric = AveragePrecision(window_size=2, pos_val="fraud")
    >>> for y, score in [("ok", 9.0), ("fraud", 3.5), ("ok", 1.2)]:
    ...     metric.update(y, score)
    >>> metric.get()
    1.0
    """

    def get(self) -> float:
        """Return the current value, which is NaN with no positives."""
        return self._evaluator.average_precision


class MeanCost(_Metric):
    """The mean cost of a model's decisions. Lower is better.

    A row is flagged when its score reaches `threshold`, unless the prediction is itself a
    decision: a boolean, a text label, or the answer of `MinimumCost`. With `threshold=None` the
    metric asks river for `predict_one`, which suits classifiers that give no probabilities.

    River's `SuccessiveHalvingClassifier` and `HoeffdingRaceClassifier` minimise it. Its bandits,
    `ARFClassifier` and `SRPClassifier` would favour the dearest model, so it refuses to serve them.

    >>> metric = MeanCost(Cost(fp=1, fn=2400))
    >>> metric.update(True, {True: 0.2, False: 0.8})
    >>> metric.update(False, False)
    >>> metric
    MeanCost: 1,200
    """

    def __init__(
        self,
        cost: Cost,
        window_size: int | None = None,
        pos_val: Any = True,
        *,
        neg_val: Any = None,
        threshold: float | None = 0.5,
    ) -> None:
        if as_cost(cost).needs_amount:
            raise InputError(
                f"{cost!r} needs each row's amount, which river does not give to a metric; "
                "use online.prequential(dataset, model, cost=cost, amount=...)"
            )
        if threshold is not None and math.isnan(as_number(threshold, "threshold")):
            raise InputError("threshold must be a number or None, not nan")
        self.cost, self.threshold = cost, threshold
        super().__init__(window_size, pos_val, neg_val=neg_val)

    def get(self) -> float:
        """Return the current value, which is NaN with no rows."""
        return self._evaluator.mean_cost

    def clone(self, *args: Any, **kwargs: Any) -> Self:
        """Return a fresh copy, unless it is for a part of river that would maximise it.

        Those parts tell a metric nothing of themselves, but each clones it for every member. So the
        caller's module is the only sign of them.
        """
        caller = (frame := inspect.currentframe()) and frame.f_back
        if caller and caller.f_globals.get("__name__", "").startswith(_MAXIMISERS):
            raise InputError(
                "river's bandits, ARFClassifier and SRPClassifier take a higher metric to be "
                "better, so MeanCost would make them favour the dearest model; give them another "
                "metric, or choose by cost with model_selection.SuccessiveHalvingClassifier"
            )
        return super().clone(*args, **kwargs)

    @property
    def bigger_is_better(self) -> bool:
        return False

    @property
    def requires_labels(self) -> bool:
        return self.threshold is None

    def works_with(self, model: Any) -> bool:
        only_scores = isinstance(model, base.AnomalyDetector)
        return super().works_with(model) and not (only_scores and self.threshold is None)

    def _show(self, value: float) -> str:
        return f"{value:,.6g}" if abs(value) < 1e5 else f"{value:,.0f}"

    def _prices(self) -> Cost:
        return self.cost

    def _score(self, y_pred: Any) -> Any:
        """Return the decision as a score of 1 or 0, so that the evaluator keeps just two bins."""
        if isinstance(y_pred, Decided):
            return float(is_positive(y_pred.label, self._rule))
        if isinstance(y_pred, bool | np.bool_):
            return super()._score(y_pred)
        if y_pred is None or (isinstance(y_pred, Mapping) and not y_pred):
            return None
        if isinstance(y_pred, str) and self.pos_val is True:
            raise InputError(f"y_pred {y_pred!r} is text; name the positive class with pos_val=")
        if self.threshold is None or isinstance(y_pred, str):
            return float(is_positive(_as_label(y_pred), self._rule))
        score = as_number(super()._score(y_pred), "y_pred")
        if isinstance(y_pred, int | np.integer):
            self._refuse_if_ambiguous(y_pred, flagged=score >= self.threshold)
        return float(score >= self.threshold) if math.isfinite(score) else score

    def _refuse_if_ambiguous(self, y_pred: Any, flagged: bool) -> None:
        """Refuse a whole number that decides one way as a class, and the other as a score.

        That can happen with classes such as 1 and 2.
        """
        positives = self._rule.positive or ()
        numbered = any(not isinstance(label, str) and label != 1 for label in positives)
        if numbered and flagged != is_positive(y_pred, self._rule):
            raise InputError(
                f"y_pred {y_pred} could be a label or a score, and the decision would differ; "
                "pass threshold=None for labels, or give scores as floats"
            )


def _as_label(y_pred: Any) -> Any:
    """Return the class that a prediction names: itself, or the likeliest of its classes."""
    if isinstance(y_pred, Mapping):
        return class_of(y_pred)
    if isinstance(y_pred, float | np.floating) and not float(y_pred).is_integer():
        raise InputError(f"y_pred {y_pred} is a score, not a label; give MeanCost a threshold")
    return y_pred


def _reword(error: RowError) -> NoReturn:
    """Raise an Evaluator's error again, with the arguments named as the metrics name them."""
    names = {"positive=": "pos_val=", "negative=": "neg_val="}
    raise error.changed(problem=respelled(error.problem, names)) from None
