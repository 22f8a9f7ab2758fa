"""A wrapper that replaces its model when the model's ranking falls.

It keeps the newest labelled rows, with the scores that the model gave them, and shows those scores
to a DriftDetector. The private properties at the end are river's protocol for wrappers.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from river import base
from river.active.base import ActiveLearningClassifier

from streameval.errors import InputTypeError
from streameval.evaluation.settings import as_count
from streameval.judging import KINDS, DriftDetector, sensitivity_of
from streameval.online.models import (
    Decided,
    Features,
    Learner,
    copied,
    is_detector,
    is_positive,
    label_rule,
)

_FALSE_ALARM_EVERY = 1_000_000  # rows; a needless retraining costs less than a needless page
_STEP = 100  # the rows to which a detector dates an onset, at best


class RetrainOnDrift(base.Wrapper[Any], base.Classifier):
    """A wrapper of a classifier or anomaly detector that retrains it when its ROC-AUC falls.

    At a `ranking` alarm, `classifier` is replaced by a clone that has learned only the rows since
    the fall began, or the newest `window` of them. With `window=0` the clone starts afresh.
    `retrained_at` lists how many rows had been learned at each replacement.

    `detector` is a DriftDetector, which lends its `false_alarm_every` and its `min_change` for
    `ranking`. The default aims at one needless retraining in a million rows. For text labels pass
    `pos_val`.

    A late label's row is scored by the model as it is then, and a wrapped anomaly detector too
    learns only then. Its score stands in for the probability of the positive class.

    >>> from river import naive_bayes
    >>> model = RetrainOnDrift(naive_bayes.GaussianNB())
    >>> for row, x in enumerate(np.random.default_rng(0).normal(size=4_000).tolist()):
    ...     model.learn_one({"x": x}, x > 0 if row < 3_050 else x < 0)
    >>> model.retrained_at, model.predict_one({"x": -1})
    ([3100], True)
    """

    def __init__(
        self,
        classifier: Any,
        detector: DriftDetector | None = None,
        *,
        window: int = 5_000,
        pos_val: Any = True,
    ) -> None:
        if isinstance(classifier, ActiveLearningClassifier):
            raise InputTypeError("put RetrainOnDrift inside an active learner, not around it")
        if not isinstance(detector, DriftDetector | None):
            raise InputTypeError(
                f"detector must be streameval's DriftDetector, not {type(detector).__name__}; "
                "river's own detectors go in its drift.DriftRetrainingClassifier"
            )
        self.detector, self.window, self.pos_val = detector, window, pos_val
        self.retrained_at: list[int] = []
        self._rule, self._learned = label_rule(pos_val), 0
        self._negative = (not pos_val) if pos_val in (True, False) else None
        self._recent: deque[tuple[float, bool, Features, Any, dict[str, Any]]] = deque(
            maxlen=0 if window == 0 else as_count(window, "window")
        )
        self._is_detector = is_detector(classifier)
        self._start(classifier)

    def learn_one(self, x: Features, y: Any, **kwargs: Any) -> None:
        """Score the row, train the model on it, and replace the model if its ranking has fallen."""
        score, positive = self._train(x, y, kwargs), is_positive(y, self._rule)
        self._learned += 1
        if not positive:
            self._negative = y
        if score is None:
            return
        self._recent.append((score, positive, copied(x), y, kwargs))
        self._watched += 1
        if alarms := self._watcher.update(positive, score):
            self._retrain(self._watched - alarms[0].onset_row)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """Return the model's probabilities, or an anomaly detector's score in their form."""
        if not self._is_detector:
            return self.classifier.predict_proba_one(x, **kwargs)  # type: ignore[no-any-return]
        score = self.classifier.score_one(x, **kwargs)
        answer = {self._negative: 1 - score, self.pos_val: score}
        if (verdict := self._learner.verdict(score)) is not None:
            answer = Decided(answer)
            answer.label = self.pos_val if verdict else self._negative
        return answer

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the model's class. An anomaly detector that is no filter flags from 0.5."""
        if not self._is_detector:
            return self.classifier.predict_one(x, **kwargs)
        answer = self.predict_proba_one(x, **kwargs)
        by_score = self.pos_val if answer[self.pos_val] >= 0.5 else self._negative
        return getattr(answer, "label", by_score)

    def _start(self, classifier: Any) -> None:
        """Take on a model, and a new detector that watches only its ranking."""
        self.classifier, self._learner = classifier, Learner(classifier, self._rule)
        lent = sensitivity_of(self.detector or DriftDetector(false_alarm_every=_FALSE_ALARM_EVERY))
        assert lent
        least = dict.fromkeys(KINDS, math.inf) | {"ranking": lent.min_change["ranking"]}
        self._watcher = DriftDetector(false_alarm_every=lent.false_alarm_every, min_change=least)
        self._watched = 0

    def _train(self, x: Features, y: Any, extra: dict[str, Any]) -> float | None:
        """Train the model on a row, and return the score that it gave the row before that."""
        answer = self._learner.answer(x, extra)
        if not self._is_detector:
            self._learner.learn(x, y, extra)
        return answer[0]

    def _retrain(self, since_onset: int) -> None:
        """Replace the model by one that has learned the rows since the onset."""
        rows = list(self._recent)[-since_onset - _STEP :]
        self._start(self.classifier.clone())
        self._recent.clear()
        self.retrained_at.append(self._learned)
        for _, _, x, y, extra in rows[_onset(rows) :]:
            self._train(x, y, extra)

    @property
    def _wrapped_model(self) -> Any:
        return self.classifier

    @property
    def _supervised(self) -> bool:
        return True

    @property
    def _multiclass(self) -> bool:
        return False

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model

        yield {"classifier": linear_model.LogisticRegression()}


def _onset(rows: list[Any]) -> int:
    """Return the row, in the first two steps, from which the scores fit the labels worse.

    The detector dates an onset only to a step, and a few rows of the old concept would mislead a
    model that has seen little else. A row's misfit is the gap between its label and its score's
    rank from 0 to 1. The onset is where the running sum of misfit, less its mean, turns upwards.
    """
    if not rows:
        return 0
    scores, labels = np.array([row[:2] for row in rows]).T
    misfit = np.abs(labels - np.sort(scores).searchsorted(scores) / len(rows))
    return int((misfit - misfit.mean()).cumsum()[: 2 * _STEP].argmin()) + 1
