"""River's own metrics in a test-then-train run, which are fed as river's loop feeds them."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from river.metrics import ClassificationReport, ConfusionMatrix

from streameval.errors import InputError, InputTypeError
from streameval.evaluation.columns import is_missing
from streameval.online.models import class_of
from streameval.online.run import Examples, LearningLoop


def by_name(metrics: Any) -> dict[str, Any]:
    """Return one metric, several or a dict of them, by name. The default name is the class's."""
    if isinstance(metrics, Mapping):
        return dict(metrics)
    listed = list(metrics) if isinstance(metrics, Iterable) else [metrics]
    named = {type(metric).__name__: metric for metric in listed}
    if len(named) < len(listed):
        raise InputError("two metrics are of one class; name them, as in {'F2': metrics.FBeta(2)}")
    return named


class RiverMetrics:
    """A copy of each metric for each model of a run."""

    def __init__(self, metrics: Any, run: LearningLoop) -> None:
        named, self._run = by_name(metrics), run
        for name, metric in named.items():
            if isinstance(metric, ConfusionMatrix | ClassificationReport | type | str):
                raise InputTypeError(
                    "metrics must each give a number, as river's metrics.F1() does"
                )
            for model, learner in zip(run.names, run.learners, strict=True):
                learner.keeps_output = True
                if not metric.works_with(learner.model):
                    raise InputTypeError(
                        f"the metric {name} does not work with the model {model!r}"
                    )
        self._copies = [[*map(deepcopy, named.values())] for _ in run.names]
        self._names = list(named)

    def add(self, rows: Examples) -> None:
        """Give each metric the labelled rows, with the model's class if it asks for one."""
        labels, weights = rows.column("y"), rows.column("weight")
        for index, copies in enumerate(self._copies):
            for metric in copies:
                answers = zip(labels, weights, rows.scores(index), rows.outputs(index), strict=True)
                for y, weight, score, output in answers:
                    if isinstance(output, Mapping):
                        said = class_of(output) if metric.requires_labels else output
                    else:
                        said = output if metric.requires_labels else score
                    if weight and not is_missing(y):
                        metric.update(y, said, weight)

    def values(self, model: int) -> dict[str, float]:
        """Return the value of each metric for the model at this index."""
        pairs = zip(self._names, self._copies[model], strict=True)
        return {name: float(metric.get()) for name, metric in pairs}
