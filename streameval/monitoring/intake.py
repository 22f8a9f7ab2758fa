"""Checks the columns of a Monitor's calls, so that nothing can be refused after a change."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.batch import read_batch
from streameval.evaluation.columns import as_scores
from streameval.evaluation.errors import RowError, refuse
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import NO_TIME, Times, as_times
from streameval.metrics.numeric import Floats
from streameval.monitoring.ids import Ids, Text, as_text, entity_codes
from streameval.monitoring.models import UNNAMED
from streameval.monitoring.options import Options
from streameval.monitoring.rows import Rows

SILENCE_ADVICE = (
    "If a row with no label is legitimate, as with a chargeback file, use silence='negative' "
    "(--silence negative). Under 'unknown', the default, such rows are counted but not scored, "
    "so the labels must name negatives too"
)


@dataclass(frozen=True)
class Predictions:
    """One call's predictions. Until they are accepted, `rows.row` is their place in the call."""

    models: tuple[str, ...]
    rows: Rows
    ids: Ids | None
    segment: Text | None
    rule: LabelRule

    def without(self, unwanted: NDArray[np.bool_]) -> "Predictions":
        if not unwanted.any():
            return self
        kept = np.flatnonzero(~unwanted)
        ids = None if self.ids is None else self.ids.take(kept)
        segment = None if self.segment is None else self.segment.take(kept)
        return replace(self, rows=self.rows.take(kept), ids=ids, segment=segment)


@dataclass(frozen=True)
class Labels:
    ids: Ids
    label: NDArray[np.int8]
    time: Times
    rule: LabelRule


def read_predictions(
    settings: Settings, options: Options, rule: LabelRule, models: tuple[str, ...], **given: Any
) -> Predictions:
    """Check a call's columns. `models` are the names in use, if there have been rows before."""
    scores = _read_scores(given["score"], models)
    champion = next(iter(scores.values()))
    plain = (given[name] for name in ("weight", "amount", "time", "decision"))
    batch, rule = read_batch(
        settings, rule, given["label"], champion, *plain,
        timezone=options.timezone, allow_unlabelled=True,
    )  # fmt: skip
    if options.needing_time:
        absent = np.ones(len(batch), bool) if batch.time is None else batch.time == NO_TIME
        _refuse_missing(absent, "time", options.needing_time)
    ids = None if given["id"] is None else Ids.read(given["id"])
    entity, segment = (
        None if given[name] is None else as_text(given[name], name)
        for name in ("entity", "segment")
    )
    label_time = None if given["label_time"] is None else _label_times(given["label_time"], options)
    others = {"id": ids, "entity": entity, "segment": segment, "label_time": label_time}
    _check_lengths({f"score {name!r}": s for name, s in scores.items()} | others)
    rows = Rows(
        champion[:, None] if len(scores) == 1 else np.stack(list(scores.values()), axis=1),
        batch.label,
        np.arange(len(batch)),
        batch.time,
        batch.weight,
        batch.amount,
        batch.decision,
        entity=None if entity is None or options.top_k is None else entity_codes(entity),
        label_time=None if label_time is None else np.where(batch.label < 0, NO_TIME, label_time),
    )
    return Predictions(tuple(scores), rows, ids, segment, rule)


def read_labels(options: Options, rule: LabelRule, id: Any, label: Any, label_time: Any) -> Labels:
    ids = Ids.read(id)
    if label is None and options.silence != "negative":
        raise ValueError(f"these labels have ids alone, so all are positives. {SILENCE_ADVICE}")
    labels, rule = (np.ones(len(ids), np.int8), rule) if label is None else rule.read(label, True)
    times = np.full(len(ids), NO_TIME) if label_time is None else _label_times(label_time, options)
    _check_lengths({"id": ids, "label": labels, "label_time": times})
    if options.as_of is not None:
        _refuse_missing((times == NO_TIME) & (labels >= 0), "label_time", "as_of")
    return Labels(ids, labels, times, rule)


def _label_times(values: Any, options: Options) -> Times:
    return as_times(values, options.timezone, "label_time")


def _read_scores(score: Any, models: tuple[str, ...]) -> dict[str, Floats]:
    if not isinstance(score, Mapping):
        score = {models[0] if len(models) == 1 else UNNAMED: score}
    columns = {str(name): column for name, column in score.items()}
    if not columns:
        raise ValueError("score has no models; give a column, or {name: column}")
    if models and set(columns) != set(models):
        raise ValueError(
            f"score has the models {list(columns)}, but earlier rows had {list(models)}; "
            "give the same ones each time"
        )
    scores = {}
    for name in models or columns:
        try:
            scores[name] = as_scores(columns[name])
        except RowError as error:
            if len(columns) == 1:
                raise
            problem = f"of the model {name!r} {error.problem}"
            raise RowError(error.column, error.rows, error.value, problem) from None
    return scores


def _check_lengths(columns: Mapping[str, Sized | None]) -> None:
    (first, size), *others = ((n, len(c)) for n, c in columns.items() if c is not None)
    for name, length in others:
        if length != size:
            raise ValueError(
                f"{name} has {length:,} rows but {first} has {size:,}; "
                "columns must be of equal length"
            )


def _refuse_missing(absent: NDArray[np.bool_], name: str, option: str) -> None:
    nothing = np.broadcast_to(np.array(None), len(absent))
    refuse(absent, name, nothing, f"is missing, but {option} needs one for every row; pass {name}=")
