"""A wrapper that replaces its model when the model's ranking falls.

A row's *loss* is the share of the other class's recent scores that it is misranked against, so the
mean loss is 1 - ROC-AUC. Only the losses of the rarer class are counted, as they tell the most.

1. Half of a stake is bet on each loss being above the usual. The *evidence* is the log of the
   winnings, and never goes below 0, as in Page's cumulative sum. It was last 0 at the *onset*.
   A model that improves, as in its warm-up, only loses the bets.
2. With enough evidence, a *challenger* learns the rows since the onset, and then each new one.
3. It takes over once its losses since the onset are clearly less than the model's. It is dropped
   if the model recovers first, so a dip that a new model would not mend changes nothing.

The change test behind the alarms is not used here. It judges at every hundredth row, and by then a
model on a balanced stream has made most of the mistakes that retraining could save.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterator
from typing import Any

from streameval.errors import InputError, InputTypeError
from streameval.evaluation.columns import is_missing
from streameval.evaluation.labels import LabelRule
from streameval.judging import DriftDetector, Sensitivity, sensitivity_of
from streameval.online.adaptive import AdaptiveThreshold
from streameval.online.models import (
    Decided,
    Features,
    Learner,
    class_of,
    copied,
    is_detector,
    is_positive,
    label_rule,
)
from streameval.online.wrapper import Wrapper

_DEFAULT = Sensitivity.parse(false_alarm_every=100_000)  # as a false alarm only starts a trial
_RECENT_SCORES = 50  # of each class, which a row is ranked against
_CLEAR_LEAD = 2.0  # in summed losses
_LONGEST_TRIAL = 200  # counted losses, after which a challenger is dropped
_MOST_KEPT = 10_000  # rows since the onset


class _Ranker:
    """A model in training, with the recent scores that it gave to the negatives and positives."""

    def __init__(self, model: Any, rule: LabelRule) -> None:
        self.learner = Learner(model, rule)
        self._by_age: list[deque[float]] = [deque(), deque()]
        self._by_size: list[list[float]] = [[], []]

    def learn(self, x: Features, y: Any, extra: dict[str, Any], positive: bool) -> float:
        """Train the model on a row, and return the loss of the score that it gave before that."""
        score, _, wants_label, _ = self.learner.answer(x, extra)
        if wants_label:
            self.learner.learn(x, y, extra)
        if score is None or math.isnan(score):
            return 0.5
        own, others = self._by_size[positive], self._by_size[not positive]
        self._by_age[positive].append(score)
        insort(own, score)
        if len(own) > _RECENT_SCORES:
            del own[bisect_left(own, self._by_age[positive].popleft())]
        if not others:
            return 0.5
        below = (bisect_left(others, score) + bisect_right(others, score)) / (2 * len(others))
        return 1 - below if positive else below


class RetrainOnDrift(Wrapper):
    """A wrapper of a classifier or anomaly detector that retrains it when its ROC-AUC falls.

    A clone then learns the rows since the fall began, and replaces `classifier` as soon as it ranks
    clearly better. `retrained_at` lists how many rows had been learned at each replacement.

    `detector` is a DriftDetector, which only lends its settings: its `min_change` for `ranking`,
    and its `false_alarm_every`, which is otherwise 100,000 rows. For text labels pass `pos_val`.

    A late label's row is scored by the model as it is then, and a wrapped anomaly detector too
    learns only then. Such a detector's score stands in for the probability of the positive class.

    >>> import random
    >>> from river import naive_bayes
    >>> model, rng = RetrainOnDrift(naive_bayes.GaussianNB()), random.Random(0)
    >>> for row in range(2_000):
    ...     x = rng.gauss()
    ...     model.learn_one({"x": x}, x > 0 if row < 1_000 else x < 0)
    >>> model.retrained_at, model.predict_one({"x": -1})
    ([1012], True)
    """

    def __init__(
        self, classifier: Any, detector: DriftDetector | None = None, *, pos_val: Any = True
    ) -> None:
        if isinstance(classifier, AdaptiveThreshold) and is_detector(classifier.classifier):
            raise InputTypeError("put RetrainOnDrift inside AdaptiveThreshold, not around it")
        if not isinstance(detector, DriftDetector | None):
            raise InputTypeError(
                f"detector must be streameval's DriftDetector, not {type(detector).__name__}; "
                "river's own detectors go in its drift.DriftRetrainingClassifier"
            )
        super().__init__(classifier, pos_val)
        self.detector = detector
        self.retrained_at: list[int] = []
        self._sensitivity = sensitivity_of(detector or False) or _DEFAULT
        self._rule, self._is_detector = label_rule(pos_val), is_detector(classifier)
        self._rows = [0, 0]  # negative and positive
        self._unseen: deque[tuple[Any, float | None]] = deque(maxlen=_MOST_KEPT)  # by a challenger
        self._take_on(_Ranker(classifier, self._rule))

    def learn_one(self, x: Features, y: Any, **kwargs: Any) -> None:
        """Score the row, train the model on it, and replace the model if a better one is ready."""
        if type(y) is not bool and is_missing(y):
            raise InputError("learn_one needs a label, as it watches how the model ranks")
        positive = is_positive(y, self._rule)
        loss = self._ranker.learn(x, y, kwargs, positive)
        if not positive:
            self._negative = y
        self._rows[positive] += 1
        is_counted = self._rows[positive] <= self._rows[not positive]
        self._unseen.append(((copied(x), y, kwargs, positive), loss if is_counted else None))
        if is_counted:
            self._weigh(loss)

    def predict_proba_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the model's probabilities, or an anomaly detector's score in their form."""
        if not self._is_detector:
            return self.classifier.predict_proba_one(x, **kwargs)
        score = self.classifier.score_one(x, **kwargs)
        answer = {self.pos_val: score, self._negative: 1 - score}
        if (verdict := self._ranker.learner.verdict(score)) is not None:
            answer = Decided(answer)
            answer.label = self.pos_val if verdict else self._negative
        return answer

    def predict_one(self, x: Features, **kwargs: Any) -> Any:
        """Return the model's class. An anomaly detector that is no filter flags from 0.5."""
        if self._is_detector:
            return class_of(self.predict_proba_one(x, **kwargs))
        return self.classifier.predict_one(x, **kwargs)

    def _take_on(self, ranker: _Ranker) -> None:
        """Make a model the one that answers. Its usual loss starts as that of guessing."""
        self._ranker, self.classifier = ranker, ranker.learner.model
        self._usual, self._losses = 0.5, 1
        self._forget_the_fall()

    def _forget_the_fall(self) -> None:
        self._challenger: _Ranker | None = None
        self._evidence, self._lead, self._trial = 0.0, 0.0, 0
        self._unseen.clear()

    def _weigh(self, loss: float) -> None:
        """Add a counted loss to the evidence, and start, go on with or end a challenger's trial."""
        allowed = self._usual + self._sensitivity.min_change["ranking"]
        counted_share = min(self._rows) / sum(self._rows)
        enough = math.log(self._sensitivity.false_alarm_every * counted_share)
        self._evidence = min(self._evidence + math.log((1 + loss / allowed) / 2), enough)
        self._losses += 1
        self._usual += (loss - self._usual) / self._losses
        if self._evidence <= 0 or self._trial >= _LONGEST_TRIAL:
            self._forget_the_fall()
        elif self._challenger or self._evidence >= enough:
            self._challenger = self._challenger or _Ranker(self.classifier.clone(), self._rule)
            self._try(self._challenger)

    def _try(self, challenger: _Ranker) -> None:
        """Let the challenger catch up on the rows, and take over if it has a clear lead."""
        self._trial += 1
        while self._unseen:
            row, to_beat = self._unseen.popleft()
            loss = challenger.learn(*row)
            if to_beat is not None:
                self._lead += to_beat - loss
        if self._lead > _CLEAR_LEAD:
            self.retrained_at.append(sum(self._rows))
            self._take_on(challenger)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model

        yield {"classifier": linear_model.LogisticRegression()}
