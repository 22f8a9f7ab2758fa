"""A classifier whose threshold follows a rule, such as 1% FPR, over its newest labelled rows.

It keeps those rows in a windowed Evaluator, and asks that for the rule's threshold after each one.
"""

import math
from collections.abc import Iterator
from typing import Any

from river import base

from streameval.errors import InputError, InputTypeError
from streameval.evaluation.evaluator import Evaluator
from streameval.evaluation.settings import Settings, as_count
from streameval.metrics.cost import Cost
from streameval.metrics.numeric import TIE
from streameval.metrics.rules import as_rule, fixed_threshold, method_of
from streameval.online.models import (
    Decided,
    Features,
    Field,
    is_detector,
    is_positive,
    label_rule,
    positive_probability,
    read_field,
    require_amount,
    takes_weight,
)
from streameval.online.wrapper import Wrapper


class AdaptiveThreshold(Wrapper):
    """A wrapper of a classifier or anomaly detector that keeps its decisions at a threshold rule.

    `rule` is "fpr=0.01", "recall=0.8", "alert-rate=0.01", "cheapest" or a number. Each row that is
    learned is scored first, and the rule then picks `threshold` from the last `window` such rows,
    in O(log window). It starts at 0.5, and stays put while those rows lack a class that the rule
    needs. "cheapest" uses `cost`, and `amount` is a feature's name or a function of the features.

    With few positives in the window, "fpr" stays well under its limit, as it stops at the last
    positive that it can reach. A late label's row is scored by the model as it is then, and a
    wrapped detector too learns only then. For text labels pass `pos_val`.

    >>> from river import datasets, linear_model
    >>> model = AdaptiveThreshold(linear_model.LogisticRegression(), "recall=0.95", window=500)
    >>> for x, y in datasets.Phishing():
    ...     model.learn_one(x, y)
    >>> model.threshold < 0.5
    True
    """

    def __init__(
        self,
        classifier: Any,
        rule: str | float,
        *,
        window: int,
        cost: Cost | None = None,
        amount: Field | None = None,
        pos_val: Any = True,
    ) -> None:
        if not (isinstance(classifier, base.Classifier) or is_detector(classifier)):
            raise InputTypeError(
                f"expected a river classifier or anomaly detector, not {type(classifier).__name__}"
            )
        require_amount(cost, amount)
        super().__init__(classifier, pos_val)
        self.rule, self.window, self.cost, self.amount = rule, window, cost, amount
        checked = as_rule(rule, "rule")
        self._method, self._arguments = method_of(checked)
        self._labels = label_rule(pos_val)
        self._recent = Evaluator(
            window=as_count(window, "window"), cost=cost, positive=self._labels.positive
        )
        self._is_detector, self._takes_weight = is_detector(classifier), takes_weight(classifier)
        fixed = fixed_threshold(checked)
        self.threshold = Settings.threshold if fixed is None else fixed

    def learn_one(self, x: Features, y: Any = None, **kwargs: Any) -> None:
        """Score the row, move the threshold, and then train the wrapped model.

        A detector under an "alert-rate" rule needs no `y`. A weight `w` is used only for training.
        """
        if y is None and not (self._is_detector and self._method == "at_alert_rate"):
            raise InputError("learn_one needs a label, but for a detector under 'alert-rate'")
        weight = {"w": kwargs.pop("w")} if "w" in kwargs else {}
        if (score := self.score_one(x, **kwargs)) is not None:
            amount = None if self.amount is None else read_field(self.amount, x, "amount")
            self._recent.update(self.pos_val if y is None else y, score, amount=amount)
            self._retune()
        if self._is_detector:
            self.classifier.learn_one(x, **kwargs)
        else:
            self.classifier.learn_one(x, y, **kwargs, **(weight if self._takes_weight else {}))
        if y is not None and not is_positive(y, self._labels):
            self._negative = y

    def score_one(self, x: Features, **kwargs: Any) -> float | None:
        """Return the score that is compared with the threshold, or None if there is none yet."""
        if self._is_detector:
            return float(self.classifier.score_one(x, **kwargs))
        probabilities = self.classifier.predict_proba_one(x, **kwargs)
        return positive_probability(probabilities, self._labels) if probabilities else None

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Return the wrapped classifier's probabilities. A detector has none, and raises."""
        if self._is_detector:
            raise NotImplementedError("an anomaly detector gives no probabilities; use score_one")
        answer = Decided(self.classifier.predict_proba_one(x, **kwargs))
        if answer:
            answer.label = self._label(positive_probability(answer, self._labels))
        return answer

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the class that the threshold picks, or None while there is no score."""
        score = self.score_one(x, **kwargs)
        return None if score is None else self._label(score)

    def _label(self, score: float) -> Any:
        return self.pos_val if score >= self.threshold else self._negative

    def _retune(self) -> None:
        """Set the threshold by the rule. All but "alert-rate" need both classes in the window."""
        recent = self._recent
        if self._method == "at_alert_rate":
            top = math.floor(self._arguments[0] * recent.n * (1 + TIE))
            self.threshold = recent.at_top(top).threshold if top else math.inf
        elif self._method != "at_threshold" and not math.isnan(recent.roc_auc):
            self.threshold = getattr(recent, self._method)(*self._arguments).threshold

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model

        yield {"classifier": linear_model.LogisticRegression(), "rule": "fpr=0.1", "window": 50}
