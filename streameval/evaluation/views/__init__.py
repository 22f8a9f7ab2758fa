"""The state behind an evaluator: all rows, a window of them, or all with the old ones faded.

base.py         View, which takes in rows and chooses the quickest way to each figure
whole.py        all rows, in a sketch of bounded size
faded.py        the same, with each row's weight halving as it ages
window.py       the newest rows, kept whole
membership.py   the check that a row which is to be reverted was ever added
"""

from streameval.evaluation.settings import Settings
from streameval.evaluation.views.base import View
from streameval.evaluation.views.faded import Faded
from streameval.evaluation.views.whole import Whole
from streameval.evaluation.views.window import Window

__all__ = ["View", "make_view"]


def make_view(settings: Settings) -> View:
    """Return an empty view of the kind that the settings call for."""
    return (Window if settings.window else Faded if settings.half_life else Whole)(settings)
