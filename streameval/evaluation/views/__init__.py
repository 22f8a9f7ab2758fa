"""The state behind an evaluator: all rows, a window of them, or all with the old ones faded."""

from typing import Any

from streameval.evaluation.saved import restore
from streameval.evaluation.settings import Settings
from streameval.evaluation.views.base import View
from streameval.evaluation.views.faded import Faded
from streameval.evaluation.views.whole import Whole
from streameval.evaluation.views.window import Window

__all__ = ["View", "make_view", "restore_view"]


def make_view(settings: Settings) -> View:
    return _kind(settings)(settings)


def restore_view(state: dict[str, Any]) -> View:
    return restore(_kind(Settings.from_dict(state["settings"])), state)


def _kind(settings: Settings) -> type[View]:
    return Window if settings.window else Faded if settings.half_life else Whole
