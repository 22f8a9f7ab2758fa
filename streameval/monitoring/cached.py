"""A view that remembers its results until it changes."""

from functools import cached_property
from typing import Any

from streameval.evaluation.batch import Batch
from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.views import make_view, restore_view


class CachedView:
    def __init__(self, settings: Settings) -> None:
        self.view = make_view(settings)

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.view.snapshot()

    def change(self, batch: Batch, sign: int) -> None:
        """Add rows or, with a sign of -1, take them back."""
        (self.view.add if sign > 0 else self.view.remove)(batch)
        self._forget()

    def restate(self, old: Batch, new: Batch) -> None:
        self.view.restate(old, new)
        self._forget()

    def merge(self, other: "CachedView") -> None:
        self.view.merge(other.view)
        self._forget()

    def _forget(self) -> None:
        vars(self).pop("snapshot", None)

    def __getstate__(self) -> dict[str, Any]:
        return self.view.__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.view = restore_view(state)
