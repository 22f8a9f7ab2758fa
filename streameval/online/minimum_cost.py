"""A classifier that predicts the class of least expected cost, not the likeliest.

The expected cost of predicting a class is its price under each true class, weighted by the wrapped
classifier's probability of that class. So it is only as good as those probabilities are.
"""

from collections.abc import Mapping
from typing import Any

from river import base

from streameval.errors import InputError, InputTypeError
from streameval.metrics.cost import Cost, expected_costs, prices_actions
from streameval.metrics.numeric import TIE
from streameval.online.models import (
    Decided,
    Features,
    Field,
    is_positive,
    label_rule,
    positive_probability,
    read_field,
    require_amount,
    takes_weight,
)
from streameval.online.wrapper import Wrapper


class MinimumCost(Wrapper):
    """A wrapper of a probabilistic classifier whose `predict_one` gives the cheapest class.

    `cost` is a `Cost` or, for any number of classes, a dict from (true, predicted) to a price.
    `amount` is a feature's name or a function of the features. Wrap the whole pipeline, so that
    the amount is read before it is scaled. Learning and probabilities are left as they are.

    For text labels pass `pos_val`. `MeanCost` and `prequential` price its decisions. River's label
    metrics, such as F1, see them too, unless they are added to a metric that needs probabilities:
    river then hands them the likeliest class.

    >>> from river import dummy
    >>> model = MinimumCost(dummy.PriorClassifier(), Cost(fp=5, fn="amount"), amount="euros")
    >>> for y in [False] * 9 + [True]:
    ...     model.learn_one({}, y)
    >>> model.predict_one({"euros": 20}), model.predict_one({"euros": 200})
    (False, True)
    """

    def __init__(
        self,
        classifier: base.Classifier,
        cost: Cost | Mapping[tuple[Any, Any], float],
        amount: Field | None = None,
        pos_val: Any = True,
    ) -> None:
        if not isinstance(classifier, base.Classifier):
            raise InputTypeError(f"expected a river classifier, not {type(classifier).__name__}")
        if isinstance(cost, Mapping):
            expected_costs({}, cost)  # which refuses bad prices
            if prices_actions(cost):
                raise InputError("a classifier predicts classes; for actions, use expected_costs")
        elif not isinstance(cost, Cost):
            raise InputTypeError(f"cost must be a Cost or a dict of prices, not {cost!r}")
        else:
            require_amount(cost, amount)
        if not isinstance(pos_val, str | int | float):
            raise InputTypeError(
                f"pos_val must be one label, not {pos_val!r}; or give a dict of prices"
            )
        super().__init__(classifier, pos_val)
        self.cost, self.amount = cost, amount
        self._rule = label_rule(pos_val)
        self._takes_weight = takes_weight(classifier)

    def learn_one(self, x: Features, y: Any, **kwargs: Any) -> None:
        if not self._takes_weight:
            kwargs.pop("w", None)
        self.classifier.learn_one(x, y, **kwargs)
        if not is_positive(y, self._rule):
            self._negative = y

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Return the wrapped classifier's probabilities, which carry the cheapest class."""
        amount = None if self.amount is None else read_field(self.amount, x, "amount")
        probabilities: dict[Any, float] = self.classifier.predict_proba_one(x, **kwargs)
        if not any(probabilities.values()):
            return probabilities
        answer = Decided(probabilities)
        answer.label = self._cheapest(probabilities, amount)
        return answer

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the class of least expected cost, or None while the classifier has no answer."""
        return getattr(self.predict_proba_one(x, **kwargs), "label", None)

    def _cheapest(self, probabilities: dict[Any, float], amount: float | None) -> Any:
        """Return the class of least expected cost. Under a dict, the likeliest wins a tie."""
        if not isinstance(self.cost, Cost):
            costs = expected_costs(probabilities, self.cost)
            least = min(costs.values())
            tied = (label for label, cost in costs.items() if cost <= least + TIE * abs(least))
            return max(tied, key=lambda label: probabilities.get(label, 0.0))
        probability = positive_probability(probabilities, self._rule)
        if 1 < probability < 1 + TIE:  # an error of rounding
            probability = 1.0
        if self.cost.decide(probability, amount):
            return self.pos_val
        others = (label for label in probabilities if not is_positive(label, self._rule))
        return max(others, key=probabilities.__getitem__, default=self._negative)

    @property
    def _multiclass(self) -> bool:
        """Unlike the other wrappers, it has as many classes as its classifier."""
        return bool(self.classifier._multiclass)
