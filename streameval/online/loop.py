"""`prequential`: test-then-train over a river dataset, with snapshots as it goes.

A `LearningLoop` scores the rows and trains the models. This module counts its rows, in batches,
into one view for each model. A view keeps the figures of all rows, of a window or of faded rows.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from river import base

from streameval.errors import InputError, RowError
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.rows import Rows, read_rows
from streameval.evaluation.settings import MAX_BINS, Settings
from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.times import Duration, as_span
from streameval.evaluation.views import make_view
from streameval.metrics.cost import Cost
from streameval.online.models import Field
from streameval.online.run import Examples, LearningLoop
from streameval.online.schedule import Delay

_BATCH = 1000  # rows between calls to a view, each of which has a fixed cost


def prequential(
    dataset: Iterable[Any],
    model: base.Estimator | Mapping[str, base.Estimator],
    *,
    every: int | None = 1000,
    amount: Field | None = None,
    weight: Field | None = None,
    time: Field | None = None,
    delay: Delay | None = None,
    timezone: str = "UTC",
    threshold: float = 0.5,
    cost: Cost | None = None,
    window: int | Duration | None = None,
    half_life: int | Duration | None = None,
    max_bins: int | None = MAX_BINS,
    positive: Any = None,
    negative: Any = None,
    progress: bool | None = None,
) -> Iterator[Any]:
    """Score each row, then learn from it once its label is due.

    Yields a Snapshot after each `every` rows and at the end, when the labels still out come in.
    For a dict of models it yields a dict of snapshots. The models are trained in place, and are
    measured on the same rows: those that all of them answered.

    `amount`, `weight` and `time` are features' names or functions of the features. `delay` is
    a duration, a number (of rows or, with `time`, of seconds), or a feature's name or a function
    of (x, y) that gives one. `progress` shows a bar; by default, only on a terminal or in a
    notebook. The other options are those of `Evaluator`.

    A label is learned just before the first row at or after its due time, so the rows must be in
    time order. It counts in its own row's place, so a window shorter than the delay holds no
    labelled row. A row whose label is None is scored but never counted. An anomaly detector learns
    each row at once. `weight` weighs the figures only: a training weight goes in the row, as in (x,
    y, {"w": 3}).

    >>> from river import datasets, linear_model
    >>> for snapshot in prequential(datasets.Phishing(), linear_model.LogisticRegression()):
    ...     print(snapshot.n, round(snapshot.roc_auc, 2))
    1000 0.9
    1250 0.91
    """
    settings = Settings.parse(
        threshold=threshold, cost=cost, window=window, half_life=half_life, max_bins=max_bins
    )
    if settings.needing_time and time is None:
        raise InputError(f"a window or half-life of {settings.recent} needs time=")
    span = None if every is None else as_span(every, "every")
    if span and span.timed:
        raise InputError(
            f"every {every!r} must be a number of rows, or None for the end only; "
            "online.evaluate takes a duration"
        )
    fields = {"amount": amount, "weight": weight, "time": time}
    run = LearningLoop(model, settings, LabelRule(positive, negative), fields, delay, timezone)
    steps = _Views(run, settings).over(dataset, progress, span.length if span else math.inf)
    return steps if isinstance(model, Mapping) else (step["model"] for step in steps)


class _Views:
    """The running figures of each model of a run."""

    def __init__(self, run: LearningLoop, settings: Settings) -> None:
        self._run, self._settings = run, settings
        self._views = {name: make_view(settings) for name in run.names}

    def over(
        self, dataset: Iterable[Any], progress: bool | None, every: float
    ) -> Iterator[dict[str, Snapshot]]:
        """Go through the dataset, and yield snapshots after each `every` rows and at the end."""
        run = self._run
        for count in run.over(dataset, progress, every, _BATCH):
            if count % every == 0:
                yield self._snapshots()
            else:
                self._flush()
        if run.count % every or not run.count or run.is_waiting:
            run.reveal()
            yield self._snapshots()

    def _snapshots(self) -> dict[str, Snapshot]:
        self._flush()
        return {name: view.snapshot() for name, view in self._views.items()}

    def _flush(self) -> None:
        """Count the run's new rows in every view.

        Predictions go in first, without labels, and move the window on. Each label that has come
        then counts in its own row's place.
        """
        scored, labelled = self._run.take()
        answered = labelled.answered()
        for model, view in enumerate(self._views.values()):
            view.add(self._batch(model, scored, labelled=False))
            view.add(self._batch(model, answered, labelled=True))

    def _batch(self, model: int, rows: Examples, labelled: bool) -> Rows:
        """Return checked rows with the scores and decisions of the model at this index."""
        try:
            batch, _ = read_rows(
                self._settings,
                self._run.rule,
                rows.column("y") if labelled else None,
                [0.0 if score is None else score for score in rows.scores(model)],
                **self._run.columns(rows),
                allow_unlabelled=True,
            )
        except RowError as error:
            raise rows.placed(error) from None
        decisions = [-1 if decision is None else decision for decision in rows.decisions(model)]
        places = np.array(rows.column("place"), np.int64)
        return replace(batch, row=places, decision=np.array(decisions, np.int8))
