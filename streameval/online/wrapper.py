"""The base of our wrappers, which holds river's protocol for a classifier around another model."""

from typing import Any

from river import base
from river.active.base import ActiveLearningClassifier

from streameval.errors import InputTypeError


class Wrapper(base.Wrapper[Any], base.Classifier):
    """A classifier around `classifier`, which may also be an anomaly detector.

    It needs labels and tells two classes apart, whatever the wrapped model does. `pos_val` is the
    positive class. Unless that is a truth value, the other class is known only once it is learned.
    """

    def __init__(self, classifier: Any, pos_val: Any) -> None:
        if isinstance(classifier, ActiveLearningClassifier):
            raise InputTypeError(
                f"{type(classifier).__name__} is an active learner, whose answers also ask for "
                f"labels; put {type(self).__name__} inside it, around the classifier"
            )
        self.classifier, self.pos_val = classifier, pos_val
        self._negative = (not pos_val) if pos_val in (True, False) else None

    @property
    def _wrapped_model(self) -> Any:
        return self.classifier

    @property
    def _supervised(self) -> bool:
        return True

    @property
    def _multiclass(self) -> bool:
        return False
