"""Each model's figures over all rows, and how each challenger differs from the champion."""

from typing import Any

from streameval.evaluation.saved import restore
from streameval.evaluation.settings import Settings
from streameval.monitoring.cached import CachedView
from streameval.monitoring.report import Difference, Model
from streameval.monitoring.rows import Rows
from streameval.monitoring.sample import PairedSample

UNNAMED = "score"  # the model of a bare score column


class Models:
    """Until the first rows name the models, there is one, with no name."""

    def __init__(self, settings: Settings, names: tuple[str, ...] = ()) -> None:
        self.names = names
        self.views = [CachedView(settings.whole()) for _ in names or [None]]
        self.sample = PairedSample(len(names)) if len(names) > 1 else None
        self._results: dict[str, Model] | None = None

    def change(self, rows: Rows, sign: int) -> None:
        """Change the figures. The sample must be told apart, in the order things happened."""
        for model, view in enumerate(self.views):
            view.change(rows.batch(model), sign)
        self._results = None

    def merge(self, other: "Models") -> None:
        for ours, theirs in zip(self.views, other.views, strict=True):
            ours.merge(theirs)
        if self.sample and other.sample:
            self.sample.merge(other.sample)
        self._results = None

    def results(self) -> dict[str, Model]:
        if self._results is None:
            self._results = {
                name: Model(snapshot=v.snapshot, curve=v.view.curve(), difference=self._gap(model))
                for model, (name, v) in enumerate(zip(self.names or [""], self.views, strict=True))
            }
        return dict(self._results)

    def _gap(self, model: int) -> Difference | None:
        if not (model and self.sample):
            return None
        ours, champion = self.views[model].snapshot, self.views[0].snapshot
        difference, (negatives, positives) = ours.roc_auc - champion.roc_auc, self.sample.sizes()
        classes = ours.n - ours.positives, ours.positives
        test = self.sample.test(model, difference, *classes)
        return Difference(
            roc_auc=difference,
            average_precision=ours.average_precision - champion.average_precision,
            total_cost=ours.total_cost - champion.total_cost,
            roc_auc_interval=test.interval,
            p_value=test.p_value,
            sample_positives=positives,
            sample_negatives=negatives,
            is_sampled=positives + negatives < ours.n,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {
            "names": list(self.names),
            "views": [view.__getstate__() for view in self.views],
            "sample": self.sample and self.sample.__getstate__(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.names, self._results = tuple(state["names"]), None
        self.views = [restore(CachedView, view) for view in state["views"]]
        self.sample = state["sample"] and restore(PairedSample, state["sample"])
