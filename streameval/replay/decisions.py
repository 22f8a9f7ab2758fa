"""What each policy does with each row, from what was known when the row came.

There are two passes. The first goes through the retunes in time order, and at each fits a policy's
thresholds to the rows that are mature by then. The second gives each stretch of rows between two
fits its actions all at once, and then allows the reviews that exceed the capacity.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, UserError, show
from streameval.evaluation.columns import as_scores
from streameval.evaluation.rows import Rows
from streameval.evaluation.summary import Summary
from streameval.evaluation.times import Span, Times, as_datetime, as_zone
from streameval.metrics.curve import Curve
from streameval.metrics.numeric import TIE, Floats
from streameval.metrics.rules import fixed_threshold, point_at
from streameval.monitoring.breakdown.period_edges import MAX_PERIODS, period_edges
from streameval.monitoring.settings import MonitorSettings
from streameval.replay.history import Classes, LabelHistory
from streameval.replay.policy import Policy, Scorer
from streameval.report.policies import Fit

ALLOW, BLOCK, REVIEW, OVER_CAPACITY = range(4)  # a row over the capacity is allowed too


class Decisions(NamedTuple):
    """One policy's score and action for each row, and the fits behind them."""

    score: Floats
    action: NDArray[np.int8]
    fits: tuple[Fit, ...]


def decide(
    policies: Mapping[str, Policy],
    scores: Mapping[str, Floats],
    rows: Rows,
    history: LabelHistory,
    settings: MonitorSettings,
    features: Any = None,
) -> dict[str, Decisions]:
    """Walk through the retunes of all policies in time order, and then decide every row.

    `scores` has each policy's column. `features` is the pandas table that score functions read.
    """
    rows = Rows(rows.score, rows.label[:0], rows.weight, rows.amount, rows.time)  # no labels
    # Policies of one score hold the same array, and so share one summary of it.
    mature = {id(column): _MatureRows(rows, column, settings) for column in scores.values()}
    runs = {
        name: _PolicyRun(name, policy, scores[name], rows, settings)
        for name, policy in policies.items()
    }
    for now in sorted({time for run in runs.values() for time in run.retunes}):
        known = history.mature_at(now)
        can_fit = (known == 0).any() and (known == 1).any()
        for name, run in runs.items():
            if now not in run.retunes:
                continue
            if callable(run.policy.score):
                if can_fit:
                    run.retrain(now, known, features)
                run.score_until_next(now, features)
            elif can_fit:
                run.fit(now, mature[id(scores[name])].curve(known))
    return {name: run.decisions() for name, run in runs.items()}


class _MatureRows:
    """The summary of one score on the mature rows. Only the labels that changed are recounted."""

    def __init__(self, rows: Rows, score: Floats, settings: MonitorSettings) -> None:
        self._rows = Rows(score, np.full(len(score), -1, np.int8), rows.weight, rows.amount)
        self._summary = Summary.empty(settings)

    def curve(self, known: Classes) -> Curve:
        """Return the curve of the log's first rows, whose labels are now `known`."""
        counted = self._rows.label
        changed = np.flatnonzero(counted[: len(known)] != known)
        if len(old := self._rows.take(changed).labelled()):
            self._summary = self._summary.plus(old.undoing())
        counted[changed] = known[changed]
        if len(new := self._rows.take(changed).labelled()):
            self._summary = self._summary.plus(new)
        return self._summary.curve()


class _PolicyRun:
    """One policy on its way through the log, with the fits that it has made so far."""

    def __init__(
        self, name: str, policy: Policy, score: Floats, rows: Rows, settings: MonitorSettings
    ) -> None:
        self.policy, self._name, self._rows, self._settings = policy, name, rows, settings
        self._score = score.copy() if callable(policy.score) else score
        self._time: Times = rows.column("time")
        span = policy.interval()
        edges = self._edges(span, "retune").tolist() if span else []
        self.retunes = dict(pairwise(edges[1:]))  # the time of each, mapped to that of the next
        self._fits: list[Fit] = []
        self._scorer: Scorer | None = None
        self._starts = [0]  # the first row under the starting thresholds, and under each fit's

    def fit(self, now: int, curve: Curve) -> None:
        """Pick the thresholds that hold from `now` on, from the curve of the mature rows."""
        block, review = (self._threshold(rule, curve) for rule in self.policy.rules())
        time = as_datetime(now, self._settings.timezone)
        self._fits.append(Fit(time=time, block=block, review=review))
        self._starts.append(int(self._time.searchsorted(now)))

    def retrain(self, now: int, known: Classes, features: Any) -> None:
        """Call the policy's score function for a new scorer, and fit the rules to its scores."""
        assert callable(self.policy.score)
        labelled = np.flatnonzero(known >= 0)
        self._scorer = self.policy.score(features.iloc[labelled].assign(label=known[labelled]))
        past = np.zeros(len(known))
        if any(fixed_threshold(rule) is None for rule in self.policy.rules() if rule):
            past[labelled] = self._scores(features.iloc[labelled])
        self.fit(now, _MatureRows(self._rows, past, self._settings).curve(known))

    def score_until_next(self, now: int, features: Any) -> None:
        """Score the rows up to the next retune with the newest scorer, if there is one."""
        first, last = self._time.searchsorted([now, self.retunes[now]])
        if self._fits and last > first:
            self._score[first:last] = self._scores(features.iloc[first:last])

    def decisions(self) -> Decisions:
        """Return each row's action, under the thresholds that held when it came."""
        score, rows = self._score, self._rows
        is_trained = callable(self.policy.score)
        start = [self._threshold(rule, None) for rule in self.policy.rules()]
        start = [self._settings.threshold, None] if is_trained else start
        thresholds = [start, *([fit.block, fit.review] for fit in self._fits)]
        action = np.zeros(len(score), np.int8)
        ends = [*self._starts[1:], len(score)]
        for first, last, (block, review) in zip(self._starts, ends, thresholds, strict=True):
            scores, actions = score[first:last], action[first:last]
            if review is not None:
                actions[scores >= review] = REVIEW
            amount = rows.column("amount")[first:last]
            actions[self._pays(scores, amount) if block is None else scores >= block] = BLOCK
        self._limit_reviews(action)
        return Decisions(score, action, tuple(self._fits))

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
        queue = np.flatnonzero(action == REVIEW)
        weight = self._rows.column("weight")
        period_starts = self._time[queue].searchsorted(self._edges(span, "capacity"))
        for period in np.split(queue, period_starts):
            action[period[weight[period].cumsum() > most * (1 + TIE)]] = OVER_CAPACITY

    def _edges(self, span: Span, name: str) -> Times:
        """Return the edges of the periods of `span` that cover the log. `name` is for errors."""
        first, last = int(self._time[0]), int(self._time[-1])
        if (last - first) // span.length >= MAX_PERIODS:
            raise self._refusal(
                f"{name} would make more than {MAX_PERIODS:,} periods of {span}; "
                "lengthen it, or look for a stray time"
            )
        return period_edges(span, as_zone(self._settings.timezone), first, last)

    def _scores(self, table: Any) -> Floats:
        """Return the scorer's checked scores for a pandas table of rows."""
        if not callable(scorer := self._scorer):
            raise self._refusal(
                f"its score function returned {show(scorer)}; it must return a function, "
                "such as lambda rows: model.predict_proba(rows[columns])[:, 1]"
            )
        given = scorer(table.copy())
        try:
            scores = as_scores(given)
        except UserError as error:
            raise self._refusal("from its scorer, " + error.message) from None
        if len(scores) != len(table):
            raise self._refusal(f"its scorer gave {len(scores):,} scores for {len(table):,} rows")
        return scores

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"the policy {show(self._name)}: ", problem)
