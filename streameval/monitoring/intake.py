"""Checks the columns of a Monitor's calls, so that nothing can be refused after a change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, RowError, option, refuse, show
from streameval.evaluation.columns import as_array, as_floats, as_scores, missing
from streameval.evaluation.decisions import (
    BLOCK,
    FLAG,
    UNDECIDED,
    Codes,
    acted_on,
    as_actions,
    as_flags,
)
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.rows import Rows, check_lengths, read_rows, require
from streameval.evaluation.times import NO_TIME, Times, as_times
from streameval.metrics.numeric import Floats, Index, Mask
from streameval.monitoring.breakdown import dimensions
from streameval.monitoring.breakdown.breakdown import UNNAMED
from streameval.monitoring.breakdown.dimensions import VERSION, Name, in_bands, split_bands
from streameval.monitoring.ledger.ids import Ids, Text, entity_codes, is_text, read_text
from streameval.monitoring.settings import MonitorSettings
from streameval.report.sentences import SILENCE_ADVICE

# What a prediction may have besides its score.
COLUMNS = (
    *("id", "time", "label", "label_time", "amount", "weight"),
    *("decision", "holdout", "entity", "segment", "model_version"),
)


@dataclass(frozen=True)
class Predictions:
    """One call's predictions. Until they are accepted, `rows.row` is their place in the call."""

    models: tuple[str, ...]
    rows: Rows
    ids: Ids | None
    segments: Mapping[Name, Text]  # the values of each dimension that was given
    rule: LabelRule
    is_decided: Mask  # which rows came with the champion's decision

    def labels(self) -> "Labels":
        """Return the labels that are on these rows, which must have ids."""
        assert self.ids is not None
        return Labels(self.ids, self.rows.label, self.rows.column("label_time"), self.rule)

    def without(self, unwanted: Mask) -> "Predictions":
        return self.take(np.flatnonzero(~unwanted)) if unwanted.any() else self

    def take(self, kept: Index) -> "Predictions":
        ids = None if self.ids is None else self.ids.take(kept)
        segments = {name: column.take(kept) for name, column in self.segments.items()}
        rows, is_decided = self.rows.take(kept), self.is_decided[kept]
        return replace(self, rows=rows, ids=ids, segments=segments, is_decided=is_decided)


@dataclass(frozen=True)
class Labels:
    """One call's labels, each 1, 0 or -1 for an empty one."""

    ids: Ids
    label: NDArray[np.int8]
    time: Times
    rule: LabelRule

    def take(self, kept: NDArray[Any] | slice) -> "Labels":
        return Labels(self.ids.take(kept), self.label[kept], self.time[kept], self.rule)

    @staticmethod
    def join(parts: "Sequence[Labels]") -> "Labels":
        """Return the parts end to end, without the text of their ids."""
        columns = ((part.ids.high, part.ids.low, part.label, part.time) for part in parts)
        high, low, label, time = map(np.concatenate, zip(*columns, strict=True))
        return Labels(Ids(high, low), label, time, parts[-1].rule)


def read_predictions(
    settings: MonitorSettings, rule: LabelRule, models: tuple[str, ...], **given: Any
) -> Predictions:
    """Check a call's columns. `models` are the names in use, if there have been rows before."""
    scores = _read_scores(given["score"], models)
    champion, *challengers = scores.values()
    plain = (given[name] for name in ("weight", "amount", "time"))
    rows, rule = read_rows(
        settings, rule, given["label"], champion, *plain,
        timezone=settings.timezone, allow_unlabelled=True,
    )  # fmt: skip
    ids = None if given["id"] is None else Ids.read(given["id"])
    entity = None if given["entity"] is None else read_text(given["entity"], "entity")
    segments = _read_segments(given["segment"])
    if given["model_version"] is not None:
        segments[VERSION] = read_text(given["model_version"], "model_version")
    label_time = (
        None if given["label_time"] is None else _label_times(given["label_time"], settings)
    )
    others = {"id": ids, "entity": entity, "label_time": label_time}
    others |= {_column_name(name): column for name, column in segments.items()}
    check_lengths({f"score {name!r}": s for name, s in scores.items()} | others)
    logged = _read_decisions(settings, given["decision"], list(scores))
    decision, *decisions = _actions(settings, logged, given["holdout"], scores)
    rows = replace(
        rows,
        decision=decision,
        challenger_decisions=_side_by_side(decisions, len(rows)),
        row=np.arange(len(rows)),
        challengers=np.stack(challengers, axis=1) if challengers else None,
        entity=None if entity is None else entity_codes(entity),
        label_time=None if label_time is None else np.where(rows.label < 0, NO_TIME, label_time),
    )
    is_decided = np.zeros(len(rows), bool) if logged[0] is None else logged[0] != UNDECIDED
    return Predictions(tuple(scores), rows, ids, segments, rule, is_decided)


def read_labels(
    settings: MonitorSettings, rule: LabelRule, id: Any, label: Any, label_time: Any
) -> Labels:
    ids = Ids.read(id)
    if label is None and settings.silence != "negative":
        raise InputError("these labels have ids alone, so all are positives. ", SILENCE_ADVICE)
    labels, rule = (np.ones(len(ids), np.int8), rule) if label is None else rule.read(label, True)
    times = np.full(len(ids), NO_TIME) if label_time is None else _label_times(label_time, settings)
    check_lengths({"id": ids, "label": labels, "label_time": times})
    if settings.as_of is not None:
        require((times == NO_TIME) & (labels >= 0), "label_time", option("as_of") + " needs")
    return Labels(ids, labels, times, rule)


def _label_times(values: Any, settings: MonitorSettings) -> Times:
    return as_times(values, settings.timezone, "label_time")


def _read_scores(score: Any, models: tuple[str, ...]) -> dict[str, Floats]:
    """Return the checked scores by model, the champion first. Only a challenger may lack some.

    `models` are those of the earlier rows, if there were any.
    """
    if not isinstance(score, Mapping):
        score = {models[0] if len(models) == 1 else UNNAMED: score}
    columns = {str(name): column for name, column in score.items()}
    if not columns:
        raise InputError("score has no models; give a column, or {name: column}")
    if models and set(columns) != set(models):
        raise InputError(
            f"score has the models {list(columns)}, but earlier rows had {list(models)}; "
            "give the same ones each time, with None where a challenger has no score"
        )
    scores: dict[str, Floats] = {}
    for name in models or columns:
        try:
            scores[name] = _numbers(columns[name], "score") if scores else as_scores(columns[name])
        except RowError as error:
            if len(columns) == 1:
                raise
            raise error.changed(problem=f"of the model {name!r} " + error.problem) from None
    return scores


def _numbers(values: Any, name: str) -> Floats:
    """Finite numbers, with NaN where one is missing."""
    array = as_array(values, name, nulls_as_nan=True)
    numbers = as_floats(array)
    problem = "is not a finite number; give a number, or None for none"
    refuse(~np.isfinite(numbers) & ~missing(array), name, array, problem)
    return numbers


def _read_decisions(settings: MonitorSettings, given: Any, models: list[str]) -> list[Codes | None]:
    """Return each model's logged decisions, or None if it has none."""
    named = given if isinstance(given, Mapping) else {models[0]: given}
    named = {str(model): column for model, column in named.items()}
    for name, by_model in (("decision", named), ("threshold", settings.thresholds)):
        if unknown := by_model.keys() - models:
            problem = f" names the model {show(min(unknown))}, but the models are {models}"
            raise InputError(option(name), problem)
    return [None if named.get(model) is None else as_actions(named[model]) for model in models]


def _actions(
    settings: MonitorSettings,
    decisions: list[Codes | None],
    holdout: Any,
    scores: dict[str, Floats],
) -> Iterator[Codes | None]:
    """Yield what each model did with the rows, or None if only the common threshold decided.

    Where a model has a threshold of its own, that decides the rows which lack a decision. Only
    the champion's decisions were carried out, so a challenger's block is a mere flag.
    """
    drawn = None if holdout is None else as_flags(holdout, "holdout", "is not True, False or None")
    for place, (model, score) in enumerate(scores.items()):
        logged = decisions[place]
        check_lengths({"score": score, "decision": logged, "holdout": drawn})
        if model in settings.thresholds or settings.on_flag or drawn is not None:
            codes = np.full(len(score), UNDECIDED, np.int8) if logged is None else logged
            reached = score >= settings.threshold_of(model)
            logged = acted_on(codes, reached, settings.on_flag, None if place else drawn)
        if place and logged is not None:
            logged = np.where(logged == BLOCK, np.int8(FLAG), logged)
        yield logged


def _side_by_side(decisions: list[Codes | None], rows: int) -> Codes | None:
    if all(column is None for column in decisions):
        return None
    return np.stack([np.full(rows, -1, np.int8) if c is None else c for c in decisions], axis=1)


def _read_segments(given: Any) -> dict[Name, Text]:
    """Return each dimension's values as text, by its name.

    A name such as "amount:50,200" cuts a column of numbers into bands at those edges. A column of
    text, such as the readers give, is left as it is.
    """
    named = given if isinstance(given, Mapping) else {dimensions.UNNAMED: given}
    segments: dict[Name, Text] = {}
    for key, column in named.items():
        if column is None:
            continue
        name, edges = split_bands(str(key))
        if edges and not is_text(column):
            text = in_bands(_numbers(column, "segment"), edges)
        else:
            name, text = str(key), read_text(column, "segment")
        if name in segments:
            raise InputError(option("segment"), f" has two dimensions called {show(name)}")
        segments[name] = text
    return segments


def _column_name(dimension: Name) -> str:
    if dimension is VERSION:
        return "model_version"
    return "segment" if dimension == dimensions.UNNAMED else f"segment {dimension!r}"
