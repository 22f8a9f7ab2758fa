"""The monitor behind `se.backtest` and the backtest command.

The log is read as for any evaluation, but into a `Backtest`, which holds the rows back on disk.
Once all have come it goes through them in time order, a batch at a time, and decides them under
each policy. It counts each policy as one model whose decisions were logged, so that periods,
segments and alarms need no code of their own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, Message, MissingExtra, keyword, option, show
from streameval.evaluation.rows import Rows, require
from streameval.evaluation.snapshot import hides_outcomes
from streameval.evaluation.times import NO_TIME, Span
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.intake import COLUMNS, Labels, Predictions, read_labels, read_predictions
from streameval.monitoring.ledger.table import MemoryTable
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.screening import Screened
from streameval.monitoring.settings import AUTO
from streameval.readers.names import name_key, usual
from streameval.replay.blocks import Blocks, LeftOut, in_draw
from streameval.replay.decisions import Decisions, Replay
from streameval.replay.health import once_each, threshold_findings
from streameval.replay.held_log import HeldLog
from streameval.replay.history import LabelHistory, LabelsApart
from streameval.replay.outcomes import Acted, PolicyOutcomes, as_logged
from streameval.replay.policy import EXPECTED_COST, Policy, as_policies
from streameval.report.report import Report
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
        self._policies, settings = policies, self._engine.settings
        self._check_settings()
        self._log, self._replay = HeldLog(settings), Replay(policies, columns, settings, features)
        self._labels: list[Labels] = []
        self._has_draw = self._has_decisions = self._has_weights = self._has_dated_labels = False
        self._acted: list[Acted] = []
        self._positives, self._left_out = 0, LeftOut()

    def add_predictions(self, score: Any, **columns: Any) -> None:
        """Check some rows, and hold them."""
        given = dict.fromkeys(COLUMNS) | columns | {"score": score}
        new = read_predictions(self._engine.settings, self._engine.rule, (), **given)
        rows = new.rows
        require(rows.column("time") == NO_TIME, "time", "a backtest needs")
        require(np.isnan(rows.scores().max(axis=1)), "score", "each policy needs")
        if isinstance(logged := given["decision"], Mapping) and logged.keys() - new.models[:1]:
            raise InputError(option("decision"), " is what the log really blocked; give one column")
        self._log.add(new)
        self._engine.rule = new.rule
        self._has_draw |= bool(in_draw(rows).any())
        self._has_dated_labels |= bool((rows.column("label_time") != NO_TIME).any())
        self._has_decisions, self._has_weights = rows.decision is not None, rows.weight is not None

    def add_labels(self, id: Any, label: Any = None, *, label_time: Any = None) -> None:
        """Add labels for the figures, and keep them for the fits."""
        super().add_labels(id, label, label_time=label_time)
        engine = self._engine
        self._labels.append(read_labels(engine.settings, engine.rule, id, label, label_time))

    def _report(self, since: Any, context: Context) -> Report:
        """Decide the rows that are held, count them, and return the report.

        Ask for the report only once, when all the rows have come.
        """
        engine, runs, left_out = self._engine, self._replay.runs, self._left_out
        apart, blocks = self._labels_apart(), self._blocks()
        for batch in self._log.screened():
            if len(batch.predictions.rows):
                batch = self._decided(batch, apart, blocks)
            self._change("report", engine.add_predictions, batch._replace(repeats=None))
            self._let_go(batch.newest)
        if not self._acted:
            raise InputError("no row is left to backtest: all weigh 0, or are past the as-of time")
        engine.check_silence()
        counts = engine.row_counts()
        if not counts.scored:
            raise InputError("no row has a label, so no policy can be priced")
        # The user's own weights may stand for the rows with unknown outcomes.
        unjudged = LeftOut() if self._has_weights else left_out
        releases = {name: unjudged.releases[name] for name in runs}
        outcomes = PolicyOutcomes(self._acted, runs, self._cost or engine.settings.prices, releases)
        notes = *self._notes_on_blocked_rows(blocks), *self._notes_on_policies(counts)
        findings = [
            finding
            for name, run in runs.items()
            for finding in threshold_findings(name, run, engine.settings.threshold)
        ]
        context = replace(
            context,
            revise=partial(self._revised, outcomes=outcomes, hidden=left_out.rows),
            lacks_blocked_rows=hides_outcomes(unjudged.unknown, self._positives),
            first_notes=(*context.first_notes, *notes),
            findings=findings if counts.scored >= _FEWEST_ROWS else (),
            omitted=_OMITTED,
        )
        return super()._report(since, context)

    def _let_go(self, newest: int) -> None:
        """Free what a monitor keeps for later labels, as none is to come for the rows so far.

        Under a maturity a period is sealed only once it is mature for good, so that it joins the
        mature figures exactly. A first dated label can still put the clock back.
        """
        engine, clock = self._engine, self._engine.clock
        if engine.settings.retention is None:
            engine.ledger.predictions = MemoryTable()
        if engine.settings.maturity:
            newest = min(newest, clock.dated if self._has_dated_labels else clock.time)
        engine.breakdown = engine.breakdown.flushed(clock.time, newest)

    def _labels_apart(self) -> LabelsApart | None:
        """Return the labels that are not on their own rows, once the figures have them all."""
        if labels := self._log.relabellings(has_other_labels=bool(self._labels)):
            self._change("report", self._engine.add_labels, labels)
            self._labels.append(labels)
        parts, self._labels = self._labels, []
        return LabelsApart(parts) if parts else None

    def _blocks(self) -> Blocks:
        """Return the weights of the hold-out, which depend on the whole log."""
        batches = self._log.screened() if self._has_draw else ()
        parts = [rows.take(in_draw(rows)) for batch in batches if (rows := batch.predictions.rows)]
        drawn = Rows.join(parts or [Rows.empty()])
        self._engine.held_out.check_weights(drawn)
        return Blocks(drawn, self._engine.settings.on_flag)

    def _decided(self, screened: Screened, apart: LabelsApart | None, blocks: Blocks) -> Screened:
        """Return the log's next rows with each policy as a model, and note what each did."""
        engine, batch = self._engine, screened.predictions
        engine.check_room(batch)
        rows, is_represented = blocks.weighted(batch.rows)
        batch = replace(batch, rows=rows)
        # The outcomes need a history of their own, as they run its clock to the end.
        history = partial(LabelHistory, batch, apart, engine.settings, engine.clock.declared)
        decisions, label = self._replay.decide(rows, history), history().outcomes()
        self._acted.append(Acted.of(batch, label, decisions))
        self._positives += int((label == 1).sum())
        kept = np.flatnonzero(~self._left_out.among(rows, label, is_represented, decisions))
        return screened._replace(
            predictions=_as_models(batch, decisions).take(kept), horizons=screened.horizons[kept]
        )

    def _revised(self, results: Results, outcomes: PolicyOutcomes, hidden: int) -> Results:
        """Return the monitor's results as those of policies. The `hidden` rows had no outcome."""
        results = once_each(outcomes.added_to(results))
        settings = replace(results.settings, cost=self._cost)
        return replace(
            results, rows=replace(results.rows, hidden=hidden), settings=settings, tuning=None
        )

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

    def _notes_on_blocked_rows(self, blocks: Blocks) -> Iterator[Note]:
        """Yield notes on what is known of the rows that the log blocked."""
        if not self._has_decisions and self._engine.settings.silence == "negative":
            yield note("blocks_unknown")
        if blocks.held_out:
            yield note("held_out_weighted", held_out=blocks.held_out)
        if (left_out := self._left_out).unknown:
            yield note(
                "blocked_without_outcome", rows=left_out.unknown, allowed=dict(left_out.releases),
                amount=None if np.isnan(left_out.amount) else left_out.amount,
            )  # fmt: skip

    def _notes_on_policies(self, counts: RowCounts) -> Iterator[Note]:
        """Yield notes on when each policy was first fitted, and on what reviews assume."""
        threshold, runs = self._engine.settings.threshold, self._replay.runs
        for name, run in runs.items():
            if run.fits:
                yield note("first_fit", policy=name, threshold=threshold, time=run.fits[0].time)
            elif run.policy.is_fitted:
                yield note("never_fitted", policy=name, threshold=threshold)
        if any(policy.review is not None for policy in self._policies.values()):
            yield note("reviews_are_right")
            if counts.unlabelled:
                yield note("unlabelled_reviews")
        yield from (note("tied_reviews", policy=name) for name in runs if runs[name].parts_a_tie)


def _as_models(batch: Predictions, decisions: Mapping[str, Decisions]) -> Predictions:
    """Return the rows with each policy as a model, whose actions are logged decisions."""
    score, *scores = (decided.score for decided in decisions.values())
    flag, *flags = (as_logged(decided.action) for decided in decisions.values())
    rows = replace(
        batch.rows, score=score, decision=flag,
        challengers=np.stack(scores, axis=1) if scores else None,
        challenger_decisions=np.stack(flags, axis=1) if flags else None,
    )  # fmt: skip
    return replace(batch, models=tuple(decisions), rows=rows)
