"""The same evaluation on a Spark cluster. Needs the `spark` extra, and Java."""

from streameval.spark.batch import evaluate
from streameval.spark.sink import Sink

__all__ = ["Sink", "evaluate"]
