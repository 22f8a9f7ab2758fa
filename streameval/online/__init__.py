"""streameval inside river: metrics, a test-then-train loop, and decisions of least cost."""

from streameval.online.loop import prequential
from streameval.online.metrics import ROCAUC, AveragePrecision, MeanCost
from streameval.online.minimum_cost import MinimumCost

__all__ = ["ROCAUC", "AveragePrecision", "MeanCost", "MinimumCost", "prequential"]
