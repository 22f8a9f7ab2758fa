"""One threshold, and what it does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streameval.metrics.confusion import Confusion
from streameval.metrics.numeric import finite_or_none


@dataclass(frozen=True)
class OperatingPoint:
    """Flagging the rows with score >= `threshold` gives `confusion`, and costs `total_cost`.

    A threshold of inf flags nothing. When `is_exact` is false the counts are still those of the
    threshold, but a better threshold may lie inside one of the sketch's coarse bins.
    """

    threshold: float
    confusion: Confusion
    total_cost: float
    is_exact: bool = True

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, with None for undefined and for the threshold that flags nothing."""
        return {
            "threshold": finite_or_none(self.threshold),
            "confusion": self.confusion.to_dict(),
            "amounts": self.confusion.amounts,
            "precision": finite_or_none(self.confusion.precision),
            "recall": finite_or_none(self.confusion.recall),
            "fpr": finite_or_none(self.confusion.fpr),
            "total_cost": finite_or_none(self.total_cost),
            "is_exact": self.is_exact,
        }


def restore_point(data: Mapping[str, Any]) -> OperatingPoint:
    """Undo `to_dict`."""
    return OperatingPoint(
        math.inf if data["threshold"] is None else data["threshold"],
        Confusion(**data["confusion"], amounts=data["amounts"]),
        math.nan if data["total_cost"] is None else data["total_cost"],
        data["is_exact"],
    )
