"""RowBuffer: a Monitor's single rows, gathered into batches so that they share a batch's cost."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from streameval.evaluation.columns import is_missing
from streameval.evaluation.decisions import DECISION_WORDS
from streameval.evaluation.times import NO_TIME, as_zone, microseconds
from streameval.metrics.numeric import Index
from streameval.monitoring.breakdown.dimensions import band_of, split_bands
from streameval.monitoring.engine import Engine
from streameval.monitoring.intake import COLUMNS, Labels, Predictions, read_labels, read_predictions
from streameval.monitoring.ledger.ids import plain_text, read_text
from streameval.sketch.kernel import kernel
from streameval.sketch.packed import FIRST_TIME, LAST_TIME

MOST_BUFFERED = 8_192  # calls; `python -m simulations.speed.reads` gains little from more
MOST_DURING_READ = 2**18  # calls that can be taken while another thread reads the engine


class RowBuffer:
    """Predictions and labels that the engine has yet to be given, while nothing else changes it.

    It takes only a row that a batch is sure to accept. It declines any other, which must then go
    as a batch of one, so that an error is raised by the call that caused it.

    Taking a row does not touch the engine, which another thread may be reading.
    """

    def __init__(self, engine: Engine, room: int = MOST_BUFFERED) -> None:
        settings, periods = engine.settings, engine.breakdown.periods
        # Row after row: its scores, and then COLUMNS. Tuples would keep the collector busy.
        self._predictions: list[Any] = []
        self._labels: list[tuple[Any, ...]] = []  # id, label, time, and the predictions before it
        self._models = engine.breakdown.models
        self._width = len(self._models) + len(COLUMNS)
        self._has_ids, self._held_out = True, engine.held_out
        dimensions = engine.breakdown.dimensions
        self._dimensions = [
            dimension.name
            for dimension in dimensions
            if dimension.name and dimensions.first.is_used
        ]
        self._has_versions = bool(dimensions.versions)
        self._may_be_undated, self._can_join = settings.as_of is None, engine.ledger.models
        self._clock = partial(microseconds, zone=as_zone(settings.timezone))
        self._first, self._last, most = FIRST_TIME, LAST_TIME, room
        if periods:
            self._first, self._last, most = periods.sure_to_fit(engine.rows)
        self.room = min(most, room) if self._models else 0  # the first row names them
        log = kernel().Log()
        log.classes, log.clock = engine.rule.classes() | {None: 0}, self._clock
        log.needs_amount, log.timed = settings.prices.needs_amount, bool(settings.needing_time)
        # The kernel's check of one row: its time, or None unless a batch is sure to accept it.
        self._check = log.check

    def __bool__(self) -> bool:
        return bool(self._predictions or self._labels)

    def add_prediction(
        self, score: Any, id: Any, time: Any, label: Any, label_time: Any,
        amount: Any, weight: Any, decision: Any, holdout: Any, entity: Any, segment: Any,
        version: Any,
    ) -> bool:  # fmt: skip
        """Take a prediction, or return False."""
        if type(score) is dict:
            scores = tuple(map(score.get, self._models))
            if score.keys() != {*self._models} or not all(map(self._is_score, scores[1:])):
                return False
            score = scores[0]
        elif len(self._models) == 1:
            scores = (score,)
        else:
            return False
        weight, decided = 1.0 if weight is None else weight, decision
        if type(decision) is dict:
            decision, decided = dict(decision), None
            if not all(map(self._is_decision, decision, decision.values())):
                return False
        elif type(decision) is str and decision in DECISION_WORDS:
            decided = None
        if holdout is not None and not self._is_decision(self._models[0], holdout):
            return False
        place = self._check(label, score, weight, amount, time, decided)
        if place is None and is_missing(label):
            label, place = None, self._check(None, score, weight, amount, time, decided)
        if place is None or not (self._first <= place <= self._last or place == NO_TIME):
            return False
        if holdout and self._held_out.is_suspect(weight):
            return False
        label_time = NO_TIME if label_time is None else self._clock(label_time)
        if label_time != NO_TIME and not FIRST_TIME <= label_time <= LAST_TIME:
            return False
        if not self._predictions:
            self._has_ids = id is not None
        if not (id := plain_text(id, "id")) if self._has_ids else id is not None:
            return False
        if entity is not None and (entity := plain_text(entity, "entity")) is None:
            return False
        if segment is not None and (segment := self._segment_values(segment)) is None:
            return False
        if version is not None:
            version = plain_text(version, "model_version")
            if version is None or not self._has_versions:
                return False
        if self.room <= 0:
            return False
        self.room -= 1
        self._predictions += scores
        self._predictions += id, place, label, label_time, amount, weight
        self._predictions += decision, holdout, entity, segment, version
        return True

    def add_label(self, id: Any, label: Any, label_time: Any) -> bool:
        """Take a label, or return False."""
        time = NO_TIME if label_time is None else self._clock(label_time)
        is_plain = FIRST_TIME <= time <= LAST_TIME or (time == NO_TIME and self._may_be_undated)
        id = plain_text(id, "id")
        is_known = self._check(label, 0.0, 1.0, 0.0, 0.0, None) is not None or is_missing(label)
        if not (id and is_plain and is_known and self._can_join and self.room > 0):
            return False
        self.room -= 1
        self._labels.append((id, label, time, len(self._predictions) // self._width))
        return True

    def flush(self, engine: Engine) -> None:
        """Give the engine every row. The buffer must not be used again."""
        predictions = self._read_predictions(engine) if self._predictions else None
        labels, position = None, np.empty(0, np.intp)
        if self._labels:
            id, label, time, before = zip(*self._labels, strict=True)
            labels = read_labels(engine.settings, engine.rule, id, label, _as_times(time))
            position = np.array(before)
        _add_in_order(engine, predictions, labels, position)

    def _is_score(self, score: Any) -> bool:
        """Return whether a challenger's score is sure to be accepted. It may be missing."""
        return self._check(None, score, 1.0, 0.0, 0.0, None) is not None or is_missing(score)

    def _is_decision(self, model: Any, decision: Any) -> bool:
        is_plain = self._check(None, 0.0, 1.0, 0.0, 0.0, decision) is not None
        return is_plain and model in self._models

    def _segment_values(self, segment: Any) -> tuple[str, ...] | None:
        """Return the text of each dimension's value, if all are given and sure to be accepted."""
        if type(segment) is not dict:
            is_one = len(self._dimensions) == 1 and not isinstance(segment, Mapping)
            text = plain_text(segment, "segment") if is_one else None
            return None if text is None else (text,)
        texts = {}
        for key, value in segment.items():
            name, edges = split_bands(str(key))
            if edges and self._is_score(value):
                texts[name] = "" if is_missing(value) else band_of(float(value), edges)
            elif not edges and (text := plain_text(value, "segment")) is not None:
                texts[name] = text
        if len(texts) != len(segment) or not texts or texts.keys() != {*self._dimensions}:
            return None
        return tuple(texts[name] for name in self._dimensions)

    def _read_predictions(self, engine: Engine) -> Predictions:
        """Return the gathered predictions as the checked columns of one call."""
        columns = [self._predictions[at :: self._width] for at in range(self._width)]
        given: dict[str, Any] = {}
        for name, column in zip(COLUMNS, columns[len(self._models) :], strict=True):
            is_time = name.endswith("time")
            absent = NO_TIME if is_time else 1.0 if name == "weight" else None
            is_needed = name == "model_version" and self._has_versions
            is_absent = column.count(absent) == len(column) and not is_needed
            given[name] = None if is_absent else _as_times(column) if is_time else column
        segments = given["segment"] or [None] * len(columns[0])
        given["segment"] = {
            name: read_text([row and row[at] for row in segments], "segment")
            for at, name in enumerate(self._dimensions)
        }
        if dict in map(type, given["decision"] or ()):
            named = [
                decision if type(decision) is dict else {self._models[0]: decision}
                for decision in given["decision"]
            ]
            given["decision"] = {m: [row.get(m) for row in named] for m in set().union(*named)}
        score = dict(zip(self._models, columns, strict=False))
        return read_predictions(engine.settings, engine.rule, self._models, score=score, **given)


def _as_times(times: Sequence[int]) -> Any:
    """Microseconds as a column of instants, which no time zone will shift again."""
    import pyarrow as pa

    column = np.array(times, np.int64)
    return pa.array(column, pa.timestamp("us", "UTC"), mask=column == NO_TIME)


def _add_in_order(
    engine: Engine, predictions: Predictions | None, labels: Labels | None, position: Index
) -> None:
    """Add predictions, and labels that each came after `position` of them.

    All the predictions go first, unless that could change a figure. Then each half goes by itself.
    """
    count = len(predictions.rows) if predictions else 0
    is_mixed = len(position) and position[0] < count
    if predictions and labels and is_mixed and not engine.can_wait(labels, predictions):
        half = count // 2
        cut = int(position.searchsorted(half, "right"))
        for rows, part, start in (
            (slice(half), slice(cut), 0),
            (slice(half, None), slice(cut, None), half),
        ):
            first = predictions.take(np.arange(count)[rows])
            _add_in_order(engine, first, labels.take(part), position[part] - start)
        return
    if predictions and count:
        engine.add_predictions(engine.screen(predictions))
    if labels and len(position):
        engine.add_labels(labels)
