"""What each policy does with each row, from what was known when the row came.

The log comes a batch at a time, in time order. A batch is cut at the retunes that fall within it.
At each of those the policy's thresholds are fitted to the rows that are mature by then, and the
rows up to the next get their actions all at once. Last, the reviews that exceed the capacity are
allowed.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, UserError, show
from streameval.evaluation.columns import as_scores
from streameval.evaluation.rows import Rows
from streameval.evaluation.summary import Summary
from streameval.evaluation.times import NO_TIME, Span, Times, as_datetime, as_zone
from streameval.metrics.curve import Curve
from streameval.metrics.numeric import TIE, Floats
from streameval.metrics.rules import fixed_threshold, point_at
from streameval.monitoring.breakdown.period_edges import MAX_PERIODS, period_edges
from streameval.monitoring.settings import MonitorSettings
from streameval.replay.history import LabelHistory
from streameval.replay.policy import Policy, Scorer
from streameval.report.policies import Fit

ALLOW, BLOCK, REVIEW, OVER_CAPACITY = range(4)  # a row over the capacity is allowed too


class Decisions(NamedTuple):
    """One policy's score and action for each row of a batch."""

    score: Floats
    action: NDArray[np.int8]


class Replay:
    """All the policies on their way through a log, with the rows whose labels may yet teach them.

    `columns` names the rows' scores. `features` is the pandas table that score functions read.
    """

    def __init__(
        self,
        policies: Mapping[str, Policy],
        columns: Sequence[str],
        settings: MonitorSettings,
        features: Any = None,
    ) -> None:
        self.runs = {
            name: PolicyRun(name, policy, columns, settings, features)
            for name, policy in policies.items()
        }
        self._is_trained, self._histories = features is not None, list[LabelHistory]()
        self._is_fitted = any(policy.is_fitted for policy in policies.values())
        self._known = np.zeros(2, int)  # how many mature rows are negative, and how many positive
        # Policies of one score share one summary of it on the mature rows.
        self._mature = {
            run.model: Summary.empty(settings)
            for run in self.runs.values()
            if run.policy.is_fitted and not callable(run.policy.score)
        }

    def decide(self, rows: Rows, history: Callable[[], LabelHistory]) -> dict[str, Decisions]:
        """Return what each policy does with the log's next rows, given a maker of their history."""
        if self._is_fitted:
            self._histories.append(history())
        rows = replace(rows, label=np.full(len(rows), -1, np.int8), label_time=None)
        retunes = {run: run.begin(rows) for run in self.runs.values()}
        for now in sorted(set[int]().union(*retunes.values())):
            self._move_to(now)
            if self._known.all():  # a fit needs both classes
                self._retune(now, [run for run, times in retunes.items() if now in times])
        return {name: run.finish() for name, run in self.runs.items()}

    def _retune(self, now: int, runs: Sequence["PolicyRun"]) -> None:
        """Fit these policies again. Those of one score share one curve of it."""
        curve_of = cache(lambda model: self._mature[model].curve())
        for run in runs:
            run.act_until(now)
            if callable(run.policy.score):
                run.retrain(now, Rows.join([past.rows.labelled() for past in self._histories]))
            else:
                run.fit(now, curve_of(run.model))

    def _move_to(self, now: int) -> None:
        """Recount the mature rows whose labels have changed, and forget those that never will."""
        changes = [history.move_to(now) for history in self._histories]
        before, after = (Rows.join(side).labelled() for side in zip(*changes, strict=True))
        self._known += np.bincount(after.label, minlength=2) - np.bincount(
            before.label, minlength=2
        )
        for rows in filter(len, (before.undoing(), after)):
            for model, summary in self._mature.items():
                self._mature[model] = summary.plus(_bare(rows, rows.of_model(model).score))
        if not self._is_trained:  # a score function is given every mature row each time
            self._histories[:-1] = (old for old in self._histories[:-1] if not old.is_settled(now))


class PolicyRun:
    """One policy on its way through the log, and what it has done so far.

    For each batch, call `begin`, then `act_until` and a fit at each retune, and last `finish`.

    - `model` is the place of its column among the rows' scores, which have lain from `low` to
      `high`.
    - `taken` counts the rows that met each action.
    - `parts_a_tie` is whether its capacity has run out among rows of one time.
    """

    def __init__(
        self,
        name: str,
        policy: Policy,
        columns: Sequence[str],
        settings: MonitorSettings,
        features: Any,
    ) -> None:
        self.policy, self._name, self._settings, self._features = policy, name, settings, features
        self.model = columns.index(policy.score) if isinstance(policy.score, str) else 0
        self.fits: list[Fit] = []
        self.low, self.high, self.taken = math.inf, -math.inf, np.zeros(4, int)
        self.parts_a_tie = False
        self._block, self._review = (self._threshold(rule, None) for rule in policy.rules())
        if callable(policy.score):
            self._block, self._review = settings.threshold, None
        self._scorer: Scorer | None = None
        self._first = self._last = self._last_review = NO_TIME  # times of the rows so far
        self._queued = 0.0  # the weight that has been sent to review in the newest period

    def begin(self, rows: Rows) -> set[int]:
        """Take the next batch, and return the times of the retunes that are due within it."""
        score, time = rows.of_model(self.model).score, rows.column("time")
        self.low, self.high = min(self.low, score.min()), max(self.high, score.max())
        self._rows, self._decided = rows, 0
        score = score.copy() if callable(self.policy.score) else score
        self._decisions = Decisions(score, np.zeros(len(rows), np.int8))
        if self._first == NO_TIME:
            self._first = self._last = int(time[0])
        span = self.policy.interval()
        return set(self._new_edges(span, "retune").tolist() if span else ())

    def act_until(self, now: int) -> None:
        """Give the batch's rows before a time their actions, under the thresholds that hold."""
        part = slice(self._decided, int(self._rows.column("time").searchsorted(now)))
        score, action = self._decisions.score[part], self._decisions.action[part]
        self._decided = part.stop
        if self.fits and callable(self.policy.score) and len(score):
            score[:] = self._scores(self._rows.column("row")[part])
        if self._review is not None:
            action[score >= self._review] = REVIEW
        amount = self._rows.column("amount")[part]
        action[self._pays(score, amount) if self._block is None else score >= self._block] = BLOCK

    def finish(self) -> Decisions:
        """Decide the rest of the batch, and return all its decisions."""
        last = int(self._rows.column("time")[-1])
        self.act_until(last + 1)
        self._limit_reviews(self._decisions.action)
        self.taken += np.bincount(self._decisions.action, minlength=4)
        self._last = last
        return self._decisions

    def fit(self, now: int, curve: Curve) -> None:
        """Pick the thresholds that hold from `now` on, from the curve of the mature rows."""
        self._block, self._review = (self._threshold(rule, curve) for rule in self.policy.rules())
        time = as_datetime(now, self._settings.timezone)
        self.fits.append(Fit(time=time, block=self._block, review=self._review))

    def retrain(self, now: int, known: Rows) -> None:
        """Call the policy's score function for a new scorer, and fit the rules to its scores."""
        assert callable(self.policy.score)
        places, past = known.column("row"), np.zeros(len(known))
        self._scorer = self.policy.score(self._features.iloc[places].assign(label=known.label))
        if any(fixed_threshold(rule) is None for rule in self.policy.rules() if rule):
            past = self._scores(places)
        self.fit(now, Summary.empty(self._settings).plus(_bare(known, past)).curve())

    def _threshold(self, rule: str | None, curve: Curve | None) -> float | None:
        """Return a rule's threshold on a curve. With no curve yet, it is the run's own."""
        if rule is None:
            return None
        if (number := fixed_threshold(rule)) is not None:
            return number
        return self._settings.threshold if curve is None else point_at(curve, rule).threshold

    def _pays(self, score: Floats, amount: Floats) -> NDArray[np.bool_]:
        """Return for each row whether blocking is expected to cost no more than allowing."""
        if len(outside := score[(score < 0) | (score > 1)]):
            raise self._refusal(
                f"'expected-cost' needs probabilities, but there is a score of {outside[0]:g}"
            )
        prices = self._settings.prices
        return prices.decide(score, amount if prices.needs_amount else None)

    def _limit_reviews(self, action: NDArray[np.int8]) -> None:
        """Mark the reviews that come after their period's capacity is used up, by weight."""
        most, span = self.policy.reviews_per_period()
        if span is None:
            return
        time, weight = self._rows.column("time"), self._rows.column("weight")
        queue = np.flatnonzero(action == REVIEW)
        period_starts = time[queue].searchsorted(self._new_edges(span, "capacity"))
        for at, period in enumerate(np.split(queue, period_starts)):
            queued = np.append(0 if at else self._queued, weight[period]).cumsum()
            action[period[queued[1:] > most * (1 + TIE)]], self._queued = OVER_CAPACITY, queued[-1]
        reviews = np.append(self._last_review, time[action == REVIEW])
        self.parts_a_tie |= bool(np.isin(time[action == OVER_CAPACITY], reviews).any())
        self._last_review = reviews[-1]

    def _new_edges(self, span: Span, name: str) -> Times:
        """Return the starts of the periods that the batch begins. `name` is for errors."""
        last = int(self._rows.column("time")[-1])
        if (last - self._first) // span.length >= MAX_PERIODS:
            raise self._refusal(
                f"{name} would make more than {MAX_PERIODS:,} periods of {span}; "
                "lengthen it, or look for a stray time"
            )
        return period_edges(span, as_zone(self._settings.timezone), self._last, last)[1:-1]

    def _scores(self, places: NDArray[np.int64]) -> Floats:
        """Return the scorer's checked scores for the rows at these places in the log."""
        if not callable(scorer := self._scorer):
            raise self._refusal(
                f"its score function returned {show(scorer)}; it must return a function, "
                "such as lambda rows: model.predict_proba(rows[columns])[:, 1]"
            )
        given = scorer(self._features.iloc[places].copy())
        try:
            scores = as_scores(given)
        except UserError as error:
            raise self._refusal("from its scorer, " + error.message) from None
        if len(scores) != len(places):
            raise self._refusal(f"its scorer gave {len(scores):,} scores for {len(places):,} rows")
        return scores

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"the policy {show(self._name)}: ", problem)


def _bare(rows: Rows, score: Floats) -> Rows:
    """Return the rows with this score, and only what else a curve needs."""
    return Rows(score, rows.label, rows.weight, rows.amount)
