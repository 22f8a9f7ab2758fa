"""The monitor behind `se.backtest` and the backtest command.

The log is read as for any evaluation, but into a `Backtest`, which holds the rows back. Once all
have come it decides them in time order under each policy. It then counts each policy as one model
whose decisions were logged, so that periods, segments and alarms need no code of their own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, Message, MissingExtra, keyword, option, show
from streameval.evaluation.decisions import BLOCK, HELD_OUT, NOT_DRAWN
from streameval.evaluation.rows import Rows, require
from streameval.evaluation.snapshot import hides_outcomes
from streameval.evaluation.times import NO_TIME, Span
from streameval.metrics.numeric import Floats, Index, Mask
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.intake import COLUMNS, Labels, Predictions, read_labels, read_predictions
from streameval.monitoring.ledger.table import MemoryTable
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.screening import Screened
from streameval.monitoring.settings import AUTO
from streameval.readers.limits import CHUNK_ROWS
from streameval.readers.names import name_key, usual
from streameval.replay.blocks import with_blocks
from streameval.replay.decisions import ALLOW, OVER_CAPACITY, REVIEW, Decisions, decide
from streameval.replay.health import once_each, threshold_findings
from streameval.replay.history import LabelHistory
from streameval.replay.outcomes import PolicyOutcomes, as_logged
from streameval.replay.policy import EXPECTED_COST, Policy, as_policies
from streameval.report.report import Finding, Report
from streameval.report.results import Results, RowCounts
from streameval.report.sentences import Note, note
from streameval.settings.given import Given
from streameval.settings.parsers import several
from streameval.settings.table import OPTIONS

_FEWEST_ROWS = 20  # with fewer, every score may well lie on one side of a sound threshold
# The monitor's note on the interval of ROC-AUC would be taken for one on those of the costs, and
# each policy's threshold is checked in place of the run's.
_OMITTED = ("sampled_differences", "threshold_outside_scores", "reviewed")


def prepared(
    data: Any, policies: Mapping[str, Policy] | Policy, options: Given
) -> tuple[Callable[[Monitor], Monitor], Given]:
    """Return what turns a new Monitor into a Backtest, and the options to read the log by."""
    named = as_policies(policies)
    columns = score_columns(named, options.get("score"))
    is_trained = any(callable(policy.score) for policy in named.values())
    features = _features(data, options) if is_trained else None
    make = partial(Backtest, policies=named, columns=columns, features=features)
    return make, {"every": AUTO, **options, "score": columns or None}


def score_columns(policies: Mapping[str, Policy], given: Any) -> list[str]:
    """Return the columns of scores to read: the run's own, as `given`, and then the policies'.

    If nobody names one the list is empty, and the reader finds the score by its usual name.
    """
    own = several(given)
    named = [policy.score for policy in policies.values() if isinstance(policy.score, str)]
    if unused := [name for name in own[1:] if name not in named]:
        raise InputError(
            f"no policy uses the score {show(unused[0])}; give one ", keyword("score"),
            ", and name any other in its policy",
        )  # fmt: skip
    # Beside policies that name a column, one that names none still needs the run's own.
    default = ["score"] if 0 < len(named) < len(policies) else []
    return list(dict.fromkeys([*(own or default), *named]))


def _features(data: Any, options: Mapping[str, Any]) -> Any:
    """Return the log as a pandas table for score functions, without labels or their times."""
    try:
        import pandas as pd
    except ImportError:
        raise MissingExtra("a score function", "pandas") from None
    if isinstance(data, str | PathLike | list | tuple | Iterator) or options.get("skip_invalid"):
        raise InputError(
            "a score function reads the log's other columns, so give the log as one data frame, "
            "and without skip_invalid"
        )
    if not isinstance(data, pd.DataFrame):
        data = pd.DataFrame(data) if isinstance(data, Mapping) else pa.table(data).to_pandas()
    names, hidden = list(map(str, data.columns)), set[str]()
    for field in ("label", "label_time"):
        given = options.get(field) or ""
        if given.startswith("@"):
            raise InputError(f"with a score function, give {field}= as a name, not as a position")
        hidden |= {name for name in names if name_key(name) == name_key(given)}
        hidden |= {name for name in names if usual(field, [name])}
    return data.loc[:, [name not in hidden for name in names]]


class Backtest(Monitor):
    """A monitor that holds a log back until `report`, and then counts each policy as a model.

    It takes the settings of a new `monitor`. `columns` names the scores in the order in which they
    will come, and `features` has a row for each prediction that will.
    """

    def __init__(
        self,
        monitor: Monitor,
        policies: Mapping[str, Policy],
        columns: Sequence[str] = (),
        features: Any = None,
    ) -> None:
        state, self._cost = monitor.__getstate__(), MonitorControl(monitor).engine.settings.cost
        # The alarms and the nowcast know one price of a review, which is the first policy's.
        if self._cost and (prices := [p.review_cost for p in policies.values() if p.review_cost]):
            state["settings"]["cost"]["review"] = prices[0]
        self.__setstate__(state)
        self._policies, self._columns, self._features = policies, columns, features
        self._held: list[dict[str, Any]] = []
        self._labels: list[Labels] = []
        self.decisions: dict[str, Decisions] = {}  # of the rows in time order, after `report`
        self._check_settings()

    def add_predictions(self, score: Any, **columns: Any) -> None:
        """Check some rows, and hold them."""
        given = dict.fromkeys(COLUMNS) | columns | {"score": score}
        rows = self._read(given).rows
        require(rows.column("time") == NO_TIME, "time", "a backtest needs")
        require(np.isnan(rows.scores().max(axis=1)), "score", "each policy needs")
        if rows.challenger_decisions is not None:
            raise InputError(option("decision"), " is what the log really blocked; give one column")
        self._held.append(given)

    def add_labels(self, id: Any, label: Any = None, *, label_time: Any = None) -> None:
        """Add labels for the figures, and keep them for the fits."""
        super().add_labels(id, label, label_time=label_time)
        engine = self._engine
        self._labels.append(read_labels(engine.settings, engine.rule, id, label, label_time))

    def _report(self, since: Any, context: Context) -> Report:
        """Decide the rows that are held, count them, and return the report.

        Ask for the report only once, when all the rows have come.
        """
        engine, settings = self._engine, self._engine.settings
        screened = engine.screen(self._in_time_order())
        has_weights = screened.predictions.rows.weight is not None
        rows, is_represented = with_blocks(screened.predictions.rows, settings.on_flag)
        log = replace(screened.predictions, rows=rows)
        if not len(rows):
            raise InputError("no row is left to backtest: all weigh 0, or are past the as-of time")
        history = LabelHistory(rows, log.ids, self._labels, settings, engine.clock.declared)
        features = None if self._features is None else self._features.iloc[rows.column("row")]
        scores = self._scores(rows)
        self.decisions = decide(self._policies, scores, rows, history, settings, features)
        label = history.outcomes()
        del history
        # A row that the log really blocked could get no label, so its silence tells nothing.
        left_out = (label < 0) & np.isin(rows.column("decision"), (BLOCK, NOT_DRAWN))
        unknown = left_out & ~is_represented
        for batch in self._batches(screened._replace(predictions=log), left_out):
            self._change("report", engine.add_predictions, batch)
            if settings.retention is None and not screened.repeats:
                engine.ledger.predictions = MemoryTable()  # no label is still to come for them
        control = MonitorControl(self)
        control.engine.check_silence()
        counts = control.engine.row_counts()
        if not counts.scored:
            raise InputError("no row has a label, so no policy can be priced")
        unjudged = unknown & (not has_weights)  # the user's own weights may stand for them
        outcomes = PolicyOutcomes(
            log, label, self._policies, self.decisions, self._cost or settings.prices,
            self._releases(unjudged),
        )  # fmt: skip
        notes = *self._notes_on_blocked_rows(rows, unknown), *self._notes_on_policies(counts)
        notes += tuple(self._notes_on_ties(rows))
        context = replace(
            context,
            revise=partial(self._revised, outcomes=outcomes, hidden=int(left_out.sum())),
            lacks_blocked_rows=hides_outcomes(int(unjudged.sum()), int((label == 1).sum())),
            first_notes=(*context.first_notes, *notes),
            findings=self._threshold_findings(scores) if counts.scored >= _FEWEST_ROWS else (),
            omitted=_OMITTED,
        )
        return super()._report(since, context)

    def _revised(self, results: Results, outcomes: PolicyOutcomes, hidden: int) -> Results:
        """Return the monitor's results as those of policies. The `hidden` rows had no outcome."""
        results = once_each(outcomes.added_to(results))
        settings = replace(results.settings, cost=self._cost)
        return replace(
            results, rows=replace(results.rows, hidden=hidden), settings=settings, tuning=None
        )

    def _threshold_findings(self, scores: Mapping[str, Floats]) -> list[Finding]:
        start = self._engine.settings.threshold
        return [
            finding
            for name, policy in self._policies.items()
            for finding in threshold_findings(
                name, policy, scores[name], self.decisions[name], start
            )
        ]

    def _check_settings(self) -> None:
        """Refuse settings that a backtest cannot honour, or that a policy lacks."""
        settings = self._engine.settings
        for name, entry in OPTIONS.items():
            if entry.needs_order and getattr(settings, name):
                remedy = "; read it by period, with " + option("every")
                raise InputError("a backtest has no ", option(name), remedy)
        if isinstance(settings.every, Span) and not settings.every.timed:
            raise InputError("in a backtest, ", option("every"), " is a duration, such as '7d'")
        if settings.thresholds:
            raise InputError(
                "a backtest has one ", option("threshold"), "; set each policy's block"
            )
        for name, policy in self._policies.items():
            if policy.is_fitted and settings.maturity is None:
                raise InputError(
                    f"the policy {show(name)} is fitted on mature rows, so say how long labels "
                    "take with ", keyword("maturity"), ": '30d', say, or '0s' if they come at once",
                )  # fmt: skip
            if settings.cost is None and (policy.block == EXPECTED_COST or policy.review_cost):
                prices = Message("cost=", flags="--cost-fp and --cost-fn")
                raise InputError(f"the policy {show(name)} needs prices; pass ", prices)

    def _read(self, given: dict[str, Any]) -> Predictions:
        return read_predictions(self._engine.settings, self._engine.rule, (), **given)

    def _in_time_order(self) -> Predictions:
        """Return and release the held rows. Those of equal times keep the log's order."""
        log = self._read(_concatenated(self._held))
        self._held = []
        time = log.rows.column("time")
        return log.take(np.argsort(time, kind="stable")) if (time[1:] < time[:-1]).any() else log

    def _scores(self, rows: Rows) -> dict[str, Floats]:
        """Return each policy's scores: those of its own column, or else the run's."""
        by_column = {name: rows.of_model(index).score for index, name in enumerate(self._columns)}
        return {
            name: by_column[policy.score] if isinstance(policy.score, str) else rows.score
            for name, policy in self._policies.items()
        }

    def _batches(self, screened: Screened, left_out: Mask) -> Iterator[Screened]:
        """Yield the decided rows a few at a time, and last what their screening set aside."""
        log, nothing = screened.predictions, np.arange(0)
        for start in range(0, len(log.rows), CHUNK_ROWS):
            kept = start + np.flatnonzero(~left_out[start : start + CHUNK_ROWS])
            decided = self._as_models(log, kept)
            newest = int(decided.rows.column("time").max(initial=NO_TIME))
            yield Screened(decided, screened.horizons[kept], newest, {}, nothing, None, nothing)
        yield screened._replace(predictions=log.take(nothing))

    def _as_models(self, log: Predictions, kept: Index) -> Predictions:
        """Return some rows with each policy as a model, whose actions are logged decisions."""
        log = log.take(kept)
        score, *scores = (decided.score[kept] for decided in self.decisions.values())
        flag, *flags = (as_logged(decided.action[kept]) for decided in self.decisions.values())
        rows = replace(
            log.rows, score=score, decision=flag,
            challengers=np.stack(scores, axis=1) if scores else None,
            challenger_decisions=np.stack(flags, axis=1) if flags else None,
        )  # fmt: skip
        return replace(log, models=tuple(self.decisions), rows=rows)

    def _releases(self, unknown: Mask) -> dict[str, int]:
        """Return how many of the rows with `unknown` outcomes each policy would let through."""
        return {
            name: int(np.isin(decided.action[unknown], (ALLOW, OVER_CAPACITY)).sum())
            for name, decided in self.decisions.items()
        }

    def _notes_on_blocked_rows(self, rows: Rows, unknown: Mask) -> Iterator[Note]:
        """Yield notes on the blocked rows for whose `unknown` outcomes nothing stands."""
        if rows.decision is None and self._engine.settings.silence == "negative":
            yield note("blocks_unknown")
        if held_out := int((rows.column("decision") == HELD_OUT).sum()):
            yield note("held_out_weighted", held_out=held_out)
        if unknown.any():
            amount = float(rows.column("amount")[unknown].sum())
            yield note(
                "blocked_without_outcome", rows=int(unknown.sum()), allowed=self._releases(unknown),
                amount=None if np.isnan(amount) else amount,
            )  # fmt: skip

    def _notes_on_ties(self, rows: Rows) -> Iterator[Note]:
        """Yield a note on each policy whose capacity runs out among rows of one time."""
        time = rows.column("time")
        for name, (_, action, _) in self.decisions.items():
            if np.isin(time[action == OVER_CAPACITY], time[action == REVIEW]).any():
                yield note("tied_reviews", policy=name)

    def _notes_on_policies(self, counts: RowCounts) -> Iterator[Note]:
        """Yield notes on when each policy was first fitted, and on what reviews assume."""
        threshold = self._engine.settings.threshold
        for name, policy in self._policies.items():
            if fits := self.decisions[name].fits:
                yield note("first_fit", policy=name, threshold=threshold, time=fits[0].time)
            elif policy.is_fitted:
                yield note("never_fitted", policy=name, threshold=threshold)
        if any(policy.review is not None for policy in self._policies.values()):
            yield note("reviews_are_right")
            if counts.unlabelled:
                yield note("unlabelled_reviews")


def _concatenated(parts: list[Any]) -> Any:
    """Return batches end to end. Each is a column, a dict of columns by name, or None."""
    first = parts[0]
    if first is None or len(parts) == 1:
        return first
    if isinstance(first, dict):
        return {name: _concatenated([part[name] for part in parts]) for name in first}
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    arrays = [pa.array(part) if isinstance(part, np.ndarray) else part for part in parts]
    if len({array.type for array in arrays}) > 1:  # as ids from files of two formats may be
        arrays = [array.cast(pa.string()) for array in arrays]
    return pa.concat_arrays(arrays)
