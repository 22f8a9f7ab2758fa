"""`evaluate`: test-then-train over a river dataset, to a full Report.

A `LearningLoop` scores the rows and trains the models. This module gives its rows, in batches, to a
Monitor and to the Baselines. A Monitor keeps a window and a trace only of its first model, so each
other model also has a small monitor of its own.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from river import base

from streameval.errors import InputError, InputTypeError, RowError
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.rows import read_rows
from streameval.evaluation.times import Duration
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.reporting.context import Context
from streameval.online.baselines import Baselines
from streameval.online.models import Field
from streameval.online.river_metrics import RiverMetrics
from streameval.online.run import Examples, LearningLoop
from streameval.online.schedule import Delay
from streameval.report.learners import LearnerModel, LearningReport
from streameval.report.results import Results
from streameval.report.sentences import Note, counts_by_name, note
from streameval.settings.table import MonitorOptions

_BATCH = 16_384  # rows between calls to the monitor, each of which has a fixed cost
# The options that the small monitors share with the main one.
_SHARED = {"trace", "window", "half_life", "cost", "max_bins", "timezone"}


def evaluate(
    dataset: Iterable[Any],
    models: base.Estimator | Mapping[str, base.Estimator],
    *,
    every: int | Duration | None = "auto",
    amount: Field | None = None,
    weight: Field | None = None,
    time: Field | None = None,
    delay: Delay | None = None,
    metrics: Any = (),
    progress: bool | None = None,
    **options: Any,
) -> LearningReport:
    """Return the Report of scoring each row, and then learning from it once its label is due.

    It takes the options of `prequential`, and those of Monitor. `every` is the length of a period:
    rows, or with `time` a duration such as "7d". The first model is the champion, and all are
    trained in place. The report has `baselines`, and each of its `models` is a `LearnerModel`.
    `health` judges the champion against guessing, and not against the baselines.

    Unlike `prequential`, it keeps a few bytes of each row until the end, for the kappas.

    `metrics` are river metrics, in a list or by name. Each model gets a copy of each.

    >>> from river import datasets, linear_model
    >>> report = evaluate(datasets.Phishing(), linear_model.LogisticRegression(), every=500)
    >>> round(report.overall.roc_auc, 2), len(report.periods), list(report.baselines)
    (0.91, 3, ['majority class', 'last label'])
    """
    check_options("online.evaluate", options)
    arguments: dict[str, Any] = {"every": every, "trace": "auto"} | options
    monitor = Monitor(**arguments)
    settings = MonitorControl(monitor).settings
    if settings.needing_time and time is None:
        raise InputError(f"{settings.needing_time} needs time=")
    if settings.silence != "unknown" or settings.as_of is not None or settings.retention:
        raise InputError(
            "silence, as_of and retention are for logs; here a label's delay is delay="
        )
    rule = LabelRule(options.get("positive"), options.get("negative"))
    fields = {"amount": amount, "weight": weight, "time": time}
    run = LearningLoop(models, settings, rule, fields, delay, settings.timezone)
    recorder = _Recorder(
        run,
        monitor,
        RiverMetrics(metrics, run),
        shared={name: arguments[name] for name in arguments.keys() & _SHARED},
        is_dated=time is not None and delay is not None,
    )
    for _ in run.over(dataset, progress, _BATCH):
        recorder.add(run.take()[0])
    run.reveal()
    recorder.add(run.take()[0])
    notes = [] if delay is None else [note("delayed_learning", is_timed=bool(time))]
    if len(run.names) > 1:
        notes.append(note("two_runs"))
    return recorder.report(notes)


def check_options(function: str, options: Iterable[str]) -> None:
    """Refuse an option that `evaluate` does not have, in the name of the function that got it."""
    known = [*(evaluate.__kwdefaults__ or ()), *MonitorOptions.__annotations__]
    for name in options:
        if name not in known:
            guess = "".join(
                f"; did you mean {near!r}?" for near in get_close_matches(name, known, 1)
            )
            raise InputTypeError(f"{function}() got an unexpected argument {name!r}{guess}")


class _Recorder:
    """The monitor and the baselines, which are given the rows that every model answered."""

    def __init__(
        self,
        run: LearningLoop,
        monitor: Monitor,
        metrics: RiverMetrics,
        shared: dict[str, Any],
        is_dated: bool,
    ) -> None:
        self._run, self._monitor, self._metrics, self._is_dated = run, monitor, metrics, is_dated
        self._settings = MonitorControl(monitor).settings
        self._names = list(map(str, run.names))
        self._baselines = Baselines(self._settings)
        self._challengers = {
            name: Monitor(**shared, drift=False, threshold=self._settings.threshold_of(name))
            for name in self._names[1:]
        }
        self._counted = self._left_out = 0
        self._uses_threshold = False  # whether the champion left some row to it
        self._silent: Counter[str] = Counter()  # the rows for which each model had no answer

    def add(self, scored: Examples) -> None:
        """Record the rows that every model answered, and count the others as left out."""
        rows = scored.answered()
        self._counted += len(rows)
        self._left_out += len(scored) - len(rows)
        for index, name in enumerate(self._names if len(rows) < len(scored) else ()):
            self._silent[name] += scored.scores(index).count(None)
        if not rows:
            return
        try:
            self._add(rows)
            self._metrics.add(rows)
        except RowError as error:
            raise rows.placed(error) from None

    def _add(self, rows: Examples) -> None:
        """Give answered rows to the monitor, and their guesses to the baselines."""
        labels, given = rows.column("y"), self._run.columns(rows)
        scores, decisions = {}, {}
        for index, name in enumerate(self._names):
            # Scores are checked here, as a monitor would take a NaN for a missing score.
            checked, _ = read_rows(
                self._settings, self._run.rule, labels, rows.scores(index), **given,
                allow_unlabelled=True,
            )  # fmt: skip
            scores[name] = checked.score
            if (decided := rows.decisions(index)).count(None) < len(rows):
                decisions[name] = decided
        if None in rows.decisions(0):
            self._uses_threshold = True
        if given["time"] is not None:  # as seconds would lose digits, and NumPy's times their zone
            given["time"] = _in_utc(checked.column("time"))
        due = _in_utc(np.array(rows.column("due"), np.int64)) if self._is_dated else None
        self._monitor.add_predictions(
            scores, label=labels, label_time=due, decision=decisions or None, **given
        )
        truth = np.where(checked.label < 0, np.nan, checked.label)
        for name, monitor in self._challengers.items():
            monitor.add_predictions(
                scores[name], label=truth, decision=decisions.get(name), **given
            )
        self._baselines.add(rows, checked)

    def report(self, notes: Sequence[Note]) -> LearningReport:
        """Return the monitor's report with the baselines beside it, and with `notes` at its end."""
        silent = dict(+self._silent)
        if not self._counted:
            why = "no row was answered by every model. Rows without an answer: "
            why = why + counts_by_name(silent) if silent else "no row came"
            raise InputError("there is nothing to evaluate: ", why)
        if self._left_out:
            notes = [note("unanswered", rows=self._left_out, by_model=silent), *notes]
        omitted = () if self._uses_threshold else ("threshold_outside_scores",)
        context = Context(revise=self._with_learners, notes=notes, omitted=omitted)
        report = MonitorControl(self._monitor).report(None, context)
        return LearningReport(**vars(report), baselines=self._baselines.snapshots())

    def _with_learners(self, results: Results) -> Results:
        """Return the results with what a learner has beyond any other model."""
        own, models = [results], {}
        for name, monitor in self._challengers.items():
            periods = tuple(replace(one, snapshot=one.models[name]) for one in results.periods)
            own.append(replace(monitor.report(), periods=periods))
        for index, figures in enumerate(self._baselines.against(own)):
            name, learner = self._names[index], self._run.learners[index]
            models[name] = LearnerModel(
                **vars(results.models[name]),
                **figures,
                metrics=self._metrics.values(index),
                seconds=learner.seconds,
                memory_bytes=learner.memory_bytes(),
            )
        return replace(results, models=models)


def _in_utc(microseconds: Any) -> Any:
    import pyarrow as pa

    return pa.array(microseconds, pa.timestamp("us", "UTC"))
