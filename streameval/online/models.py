"""What river's models give and take, in terms of scores and decisions.

River's models answer in several ways: with probabilities by class, a bare label, or an anomaly
score. `Learner` turns each into an `Answer`. The functions before it read labels and features, for
the loops, the metrics and the wrappers alike.
"""

import inspect
from collections.abc import Callable, Mapping
from copy import copy
from time import perf_counter
from typing import Any

from river import base
from river.active.base import ActiveLearningClassifier

from streameval.errors import InputError, InputTypeError
from streameval.evaluation.labels import LabelRule
from streameval.metrics.cost import Cost, as_cost

Features = dict[Any, Any]
Field = str | Callable[[Features], Any]
"""The name of a feature, or a function of the features."""


class Decided(dict[Any, float]):
    """Class probabilities that also carry the class that was chosen.

    When any metric wants probabilities, river never calls `predict_one`, and takes the likeliest
    class as the decision. This is how a choice of least cost still reaches our metrics.
    """

    label: Any = None


def copied(x: Features) -> Features:
    """Return a shallow copy of the features, by the quickest way for a plain dict."""
    return x.copy() if type(x) is dict else copy(x)


def read_field(field: Field, x: Features, name: str) -> Any:
    """Return a field's value in one row. `name` is the argument that gave it, for errors."""
    if callable(field):
        return field(x)
    if not isinstance(x, Mapping):
        raise InputTypeError(f"the features have no names, so {name}= must be a function of them")
    if field not in x:
        raise InputError(
            f"{name}={field!r} is not among the features {list(x)[:10]}; "
            "give a feature's name, or a function of the features"
        )
    return x[field]


def require_amount(cost: Cost | None, amount: Field | None) -> None:
    """Refuse prices that depend on each row's amount, if nothing says where to read that."""
    if cost is not None and as_cost(cost).needs_amount and amount is None:
        raise InputError(f"{cost!r} needs an amount; name its feature with amount=")


def label_rule(pos_val: Any, neg_val: Any = None) -> LabelRule:
    """Return the rule for reading labels. River's default, True, suits booleans, 0/1 and -1/1."""
    return LabelRule(None if pos_val is True else pos_val, neg_val)


def is_positive(label: Any, rule: LabelRule) -> bool:
    return label in (rule.positive or (True,))


def positive_probability(probabilities: Mapping[Any, float], rule: LabelRule) -> float:
    """Return the summed probability of the positive classes.

    A class that the model has not yet met is missing from its answer, and has probability 0.
    """
    if not rule.positive and True in probabilities:
        return probabilities[True] + 0.0
    of_positives = [probabilities[label] for label in probabilities if is_positive(label, rule)]
    if not of_positives and len(probabilities) > 1 and not rule.negative:
        raise InputError(
            f"the model predicts the classes {list(probabilities)[:10]}, and none is the positive "
            f"one, {sorted(rule.positive or [True], key=repr)}; name the positive class, "
            "and the negative ones too if there are several"
        )
    return sum(of_positives, 0.0)


def class_of(probabilities: Mapping[Any, float]) -> Any:
    """Return the class that was decided on, or else the first of the likeliest, as river does."""
    if isinstance(probabilities, Decided):
        return probabilities.label
    return max(probabilities, key=probabilities.__getitem__)


def takes_weight(model: Any) -> bool:
    """Return whether a model's `learn_one` accepts a training weight, `w`."""
    parameters = inspect.signature(model.learn_one).parameters.values()
    return any(
        parameter.name == "w" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters
    )


def _without_weight(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name != "w"}


def is_detector(model: Any) -> bool:
    return isinstance(model, base.AnomalyDetector | base.AnomalyFilter)


Answer = tuple[float | None, bool | None, bool, Any]
"""What a model says of a row: its score, its decision, whether it wants to learn the label, and its
own probabilities or class, for river's metrics.

The score is None if it has no answer yet, and the decision is None if the threshold is to decide.
"""


class Learner:
    """A classifier, active learner, anomaly detector or anomaly filter, behind one interface.

    Each call gets its own copy of the features, so no model can alter what another sees.
    """

    def __init__(self, model: Any, rule: LabelRule) -> None:
        if not (isinstance(model, base.Classifier) or is_detector(model)):
            raise InputTypeError(
                "model must be a river classifier or anomaly detector, or a dict of them by name, "
                f"not {type(model).__name__}"
            )
        self.model: Any = model
        self._rule = rule
        self.seconds = 0.0  # of wall time, in scoring and learning
        self.keeps_output = False  # as a dict for each row keeps the garbage collector busy
        self._is_detector = is_detector(model)
        self._is_active = isinstance(model, ActiveLearningClassifier)
        self._takes_weight = takes_weight(model)
        last = getattr(model, "_last_step", model)  # of a pipeline
        self._filter: Any = last if isinstance(model, base.AnomalyFilter) else None
        self._has_score = hasattr(last, "score_one")  # as AdaptiveThreshold around a detector has

    def answer(self, x: Features, extra: Mapping[str, Any]) -> Answer:
        """Score a row. A detector needs no label, so it then learns the row at once."""
        arguments = extra and _without_weight(extra)
        began = perf_counter()
        answer = self._detect(x, arguments) if self._is_detector else self._classify(x, arguments)
        self.seconds += perf_counter() - began
        return answer

    def learn(self, x: Features, y: Any, extra: Mapping[str, Any]) -> None:
        """Train the model on a row. `extra` is the row's further arguments, such as a weight."""
        began = perf_counter()
        if extra:
            arguments = extra if self._takes_weight else _without_weight(extra)
            self.model.learn_one(copied(x), y, **arguments)
        else:  # a call that unpacks nothing is quicker
            self.model.learn_one(copied(x), y)
        self.seconds += perf_counter() - began

    def memory_bytes(self) -> int:
        """Return the model's size, as river's own loop measures it."""
        return int(getattr(self.model, "_raw_memory_usage"))  # noqa: B009

    def verdict(self, score: float) -> bool | None:
        """Return whether an anomaly filter flags a score, or None if the model is no filter."""
        return None if self._filter is None else bool(self._filter.classify(score))

    def _detect(self, x: Features, arguments: Mapping[str, Any]) -> Answer:
        score = self.model.score_one(copied(x), **arguments)
        decision = self.verdict(score)
        self.model.learn_one(copied(x), **arguments)
        return score, decision, False, decision

    def _classify(self, x: Features, arguments: Mapping[str, Any]) -> Answer:
        """Return a classifier's answer. One without probabilities scores 1 or 0 by its label."""
        try:
            if arguments:
                answer = self.model.predict_proba_one(copied(x), **arguments)
            else:
                answer = self.model.predict_proba_one(copied(x))
        except NotImplementedError:
            label = self.model.predict_one(copied(x), **arguments)
            flagged = is_positive(label, self._rule)
            if self._has_score:
                return self.model.score_one(copied(x), **arguments), flagged, True, label
            return None if label is None else float(flagged), flagged, True, label
        probabilities, wants_label = answer if self._is_active else (answer, True)
        if not probabilities:
            return None, None, wants_label, None
        decision = None
        if isinstance(probabilities, Decided):
            decision = is_positive(probabilities.label, self._rule)
        output = probabilities if self.keeps_output else None
        return positive_probability(probabilities, self._rule), decision, wants_label, output
