"""The same evaluation on a Spark cluster. Needs the `spark` extra, and Java.

`batch.evaluate` takes a DataFrame, and a `sink.Sink` the batches of a stream. Both go this way:

    job        checks the arguments, and is what every executor is sent
    cluster    asks Spark to select the columns, and to bring each id's rows together
    executor   turns each partition into a `partial` result, and merges those in a tree
    reporting  raises the alarms and makes the report from the merged result, on the driver
"""

from streameval.spark.batch import evaluate
from streameval.spark.sink import Sink

__all__ = ["Sink", "evaluate"]
