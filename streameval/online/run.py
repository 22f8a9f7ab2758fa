"""LearningLoop: test-then-train over a river dataset, for both `prequential` and `evaluate`.

For each row, the models first learn the labels that have fallen due. Each then answers the row, and
its label goes to the `Schedule`, or is learned at once if there is no delay. It computes no
figure: it collects the answers, which its caller takes in batches as `Examples`.
"""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import chain
from typing import Any

import numpy as np

from streameval.errors import InputError, RowError
from streameval.evaluation.columns import is_missing, number_or_nan
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.settings import Settings
from streameval.evaluation.times import as_time, as_zone
from streameval.online.models import Features, Field, Learner, copied, read_field, require_amount
from streameval.online.schedule import Delay, Schedule

_FIELDS = (
    "position",  # in the dataset
    "place",  # among the rows that weigh something, which alone fill a window
    "y",
    "amount",
    "weight",
    "time",
    "due",  # when its label is known, on the schedule's clock
    "majority",  # whether most of the labels known so far are positive
    "last_label",  # and whether the last of them is
)
_NO_ARGUMENTS: Mapping[str, Any] = {}
_Y = _FIELDS.index("y")
_ANSWER_WIDTH = 4  # the values in an Answer


class Examples:
    """Rows, with what each model said of them before it learned their labels.

    A row is its _FIELDS and then each model's Answer, and all lie end to end in one list. An object
    for each row would keep Python's garbage collector busy for a quarter of the run.
    """

    def __init__(self, values: list[Any], models: int) -> None:
        self._values, self._models = values, models
        self._width = len(_FIELDS) + _ANSWER_WIDTH * models

    def __len__(self) -> int:
        return len(self._values) // self._width

    def column(self, field: str) -> list[Any]:
        return self._values[_FIELDS.index(field) :: self._width]

    def scores(self, model: int) -> list[Any]:
        return self._values[len(_FIELDS) + _ANSWER_WIDTH * model :: self._width]

    def decisions(self, model: int) -> list[Any]:
        return self._values[len(_FIELDS) + _ANSWER_WIDTH * model + 1 :: self._width]

    def outputs(self, model: int) -> list[Any]:
        return self._values[len(_FIELDS) + _ANSWER_WIDTH * model + 3 :: self._width]

    def answered(self) -> "Examples":
        """Return the rows that every model answered, so that all are judged on the same rows."""
        scores, width = list(map(self.scores, range(self._models))), self._width
        if not any(None in column for column in scores):
            return self
        kept: list[Any] = []
        for index, row_scores in enumerate(zip(*scores, strict=True)):
            if None not in row_scores:
                kept += self._values[index * width : (index + 1) * width]
        return Examples(kept, self._models)

    def placed(self, error: RowError) -> RowError:
        """Return an error about one of these rows, with the row's position in the dataset."""
        return _in_row(self.column("position")[error.row], error)


class LearningLoop:
    """The models, the labels that are not due yet, and the rows that have not been taken."""

    def __init__(
        self,
        model: Any,
        settings: Settings,
        rule: LabelRule,
        fields: dict[str, Field | None],
        delay: Delay | None,
        timezone: str,
    ) -> None:
        require_amount(settings.cost, fields["amount"])
        models = dict(model) if isinstance(model, Mapping) else {"model": model}
        if not models or len({*map(id, models.values())}) < len(models):
            raise InputError("give one model or more, each a separate object; use model.clone()")
        self.names, self.rule = list(models), rule
        self.learners = [Learner(estimator, rule) for estimator in models.values()]
        self._zone, self._classes = as_zone(timezone), rule.classes()
        self._fields = {name: field for name, field in fields.items() if field is not None}
        self._schedule = Schedule[tuple[list[Any], Features, dict[str, Any]]](
            delay, timed="time" in self._fields
        )
        self._is_delayed = delay is not None
        self.count = 0  # of the rows so far
        self._weightless = 0  # how many of those weigh 0
        self._positive_lead = 0  # the positive labels that were learned, less the negative ones
        self._last_label = False
        self._scored: list[Any] = []
        self._labelled: list[Any] = []

    @property
    def is_waiting(self) -> bool:
        """Whether some labels are not due yet."""
        return bool(self._schedule)

    def over(self, dataset: Iterable[Any], progress: bool | None, *steps: float) -> Iterator[int]:
        """Go through the dataset, and yield the `count` whenever it is a multiple of a step."""
        pause, console = min(steps), progress_console(progress)
        # With `chain`, a user's generator stays open if the loop is closed.
        for row in _tracked(dataset, console) if console else chain(dataset):
            try:
                self._step(*row)
            except RowError as error:
                raise _in_row(self.count, error) from None
            except Exception as error:
                error.add_note(f"in row {self.count} of the dataset")
                raise
            self.count += 1
            if self.count == pause:
                yield self.count
                pause = min(self.count + step - self.count % step for step in steps)

    def reveal(self, now: float = math.inf) -> None:
        """Let the models learn the labels that are due."""
        for held in self._schedule.release(now):
            self._learn(*held)

    def take(self) -> tuple[Examples, Examples]:
        """Return the rows that were scored, and those whose labels came, since the last call."""
        taken = Examples(self._scored, len(self.names)), Examples(self._labelled, len(self.names))
        self._scored, self._labelled = [], []
        return taken

    def columns(self, rows: Examples) -> dict[str, Any]:
        """Return the rows' weight, amount and time, each None if it was not asked for."""
        given: dict[str, Any] = dict.fromkeys(("weight", "amount", "time"))
        given |= {field: rows.column(field) for field in self._fields}
        if "time" in self._fields:
            given["time"] = np.array(given["time"], "datetime64[us]")
        return given

    def _step(self, x: Features, y: Any, extra: Mapping[str, Any] = _NO_ARGUMENTS) -> None:
        """Learn the labels that are due, score one row, and then hold or learn its label."""
        amount, weight, time, place = None, 1.0, None, self.count - self._weightless
        if self._fields:
            values = {name: read_field(field, x, name) for name, field in self._fields.items()}
            amount, weight = values.get("amount"), values.get("weight", 1.0)
            time = as_time(values["time"], self._zone) if "time" in values else None
            if "weight" in values and number_or_nan(weight) == 0:
                self._weightless += 1
        now = self.count if time is None else time
        has_label = type(y) is bool or not is_missing(y)
        if has_label and y not in self._classes:
            _, self.rule = self.rule.read([y])
            self._classes = self.rule.classes()
        due: float = now
        if self._is_delayed:
            self.reveal(now)
            due += self._schedule.wait(x, y) if has_label else 0
        majority = self._positive_lead > 0
        row = [self.count, place, y, amount, weight, time, due, majority, self._last_label]
        for learner in self.learners:
            row += learner.answer(x, extra)
        self._scored += row
        if has_label and self._is_delayed:
            self._schedule.hold((row, copied(x), dict(extra)), due)
            self.reveal(now)
        elif has_label:
            self._learn(row, x, extra)

    def _learn(self, row: list[Any], x: Features, extra: Mapping[str, Any]) -> None:
        """Count a row as labelled, and train each model that asked for its label."""
        self._labelled += row
        y, wish = row[_Y], len(_FIELDS) + 2  # the value there says whether a model wants the label
        self._last_label = self._classes[y] == 1
        self._positive_lead += 1 if self._last_label else -1
        for learner in self.learners:
            if row[wish]:
                learner.learn(x, y, extra)
            wish += _ANSWER_WIDTH


def _in_row(position: int, error: RowError) -> RowError:
    return error.changed(rows=np.array([position]))


def progress_console(wanted: bool | None) -> Any:
    """Return the console for a progress bar if one is wanted or, by default, can be seen."""
    from rich.console import Console

    console = Console(stderr=True)
    is_shown = (console.is_terminal or console.is_jupyter) if wanted is None else wanted
    return console if is_shown else None


def _tracked(dataset: Iterable[Any], console: Any) -> Iterator[Any]:
    from rich.progress import MofNCompleteColumn, Progress

    total = len(dataset) if isinstance(dataset, Sized) else getattr(dataset, "n_samples", None)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(dataset, total, description="Test, then train")
