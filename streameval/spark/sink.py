"""A running report for Structured Streaming.

Each batch is evaluated on the cluster like a whole DataFrame, and merged into a state file on the
driver. After a restart Spark may send the last batch again. The file holds that batch's number, so
it is counted only once.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streameval.errors import InputError, check_same_settings
from streameval.judging import DriftDetector
from streameval.migration import read
from streameval.monitoring.control import MonitorControl
from streameval.readers.labels import canonical
from streameval.report.report import Report
from streameval.spark.cluster import collect, need_spark
from streameval.spark.job import Job
from streameval.spark.partial import PartialResult
from streameval.spark.reporting import judging_settings, report_of
from streameval.state import StrPath, write, write_atomically

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_START_AGAIN = "to start again, use a new file and a new checkpointLocation together"


class Sink:
    """The running report of a stream, which counts each batch once across restarts.

        sink = Sink("fraud.state", "score", "is_fraud", time="ts", every="1h")
        query = stream.writeStream.foreachBatch(sink).option("checkpointLocation", "...").start()
        sink.report()

    `path` is a file on the driver, which must last as long as the checkpoint does. It holds the
    figures together with the number of the last batch, and is replaced atomically. The options
    are `evaluate`'s, but for `id` and `retention`: rows come with their labels.

    The file is rewritten at each batch and grows by a sketch for each period, so choose a small
    `max_bins` and a trigger of seconds or more. `streameval.load` and `merge` read it too, without
    alarms. A bad row fails the query and leaves the file as it was: restart with
    `skip_invalid=True` to go on. Repeated predictions are not dropped.
    """

    def __init__(
        self,
        path: StrPath,
        score: str | Sequence[str] = "score",
        label: str = "label",
        *,
        drift: bool | DriftDetector = True,
        reference: Any = None,
        **options: Any,
    ) -> None:
        need_spark()
        for name in {"id", "labels", "labels_until", "retention"} & options.keys():
            raise InputError(
                f"a Sink takes no {name}, as it holds no ids from one batch to the next; "
                "join the labels upstream, or use `streameval monitor`"
            )
        if "://" in str(path) or not Path(path).parent.is_dir():
            raise InputError(f"{path} must be a file in a folder that exists on the driver")
        self._path = Path(path).resolve()
        self._job = Job.parse(joined=False, score=score, label=label, **options)
        self._judging = judging_settings(self._job, drift, reference)
        self._load()

    def __call__(self, batch: "DataFrame", batch_id: int) -> None:
        """Count one batch, unless it is the last one again. If this raises, nothing has changed."""
        query = batch.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
        result, progress = self._load()
        self._check_order(progress, query, batch_id)
        if batch_id == progress["batch"]:
            # Stateful steps upstream commit their state only if the batch is read.
            batch.write.format("noop").mode("overwrite").save()
            return
        segments = MonitorControl(result.monitor).segments
        result.merge(collect(replace(self._job, segments=segments), batch))
        result.check()
        progress = {"query": query, "batch": batch_id, "reading": self._reading()}
        state = result.to_state()
        state["spark"]["sink"] = progress
        write_atomically(self._path, write(state))

    def report(self, since: Any = None) -> Report:
        """Return the figures of every batch counted so far. Safe to call while the query runs."""
        return report_of(self._job, self._load()[0].monitor, self._judging, since)

    def _load(self) -> tuple[PartialResult, dict[str, Any]]:
        """Return the saved result, and the query and batch that it has reached.

        With no file yet, the result is empty. A file counted under other settings is refused.
        """
        if not self._path.exists():
            return PartialResult(self._job), {"query": None, "batch": -1}
        state = read(self._path.read_bytes(), str(self._path))
        if not (state["spark"] and state["spark"]["sink"]):
            raise InputError(f"{self._path} was not written by a Sink; choose another file")
        result, progress = PartialResult.from_state(self._job, state), state["spark"]["sink"]
        check_same_settings(
            progress["reading"] | MonitorControl(result.monitor).settings.described(),
            self._reading() | MonitorControl(self._job.monitor()).settings.described(),
            f"{self._path} was counted in another way",
            _START_AGAIN,
        )
        MonitorControl(result.monitor).rename_dimension(self._job.dimensions[0])
        return result, progress

    def _check_order(self, progress: dict[str, Any], query: str | None, batch_id: int) -> None:
        """Refuse a batch of another query, or one that is neither the last nor the next."""
        if progress["query"] not in (None, query):
            raise InputError(
                f"{self._path} belongs to a query with another checkpoint, so rows could be "
                f"counted twice; {_START_AGAIN}"
            )
        if batch_id - progress["batch"] not in (0, 1):
            raise InputError(
                f"Spark is at batch {batch_id}, but {self._path} expects batch "
                f"{progress['batch'] + 1}; restore the file or the checkpoint or, {_START_AGAIN}"
            )

    def _reading(self) -> dict[str, Any]:
        """Return the columns and their spelling by option name, as the file holds them."""
        columns, spelling = self._job.predictions, self._job.spelling
        layout = {
            name: value for name, value in columns.layout().items() if isinstance(value, list)
        }
        return (
            dict(columns.pairs())
            | layout
            | {
                "score": list(columns.score),
                "positive": sorted(map(canonical, spelling.positive)),
                "negative": sorted(map(canonical, spelling.negative)),
                "time_format": spelling.time_format,
                "decimal": spelling.decimal,
                "id_format": None if spelling.id_format == "text" else spelling.id_format,
            }
        )
