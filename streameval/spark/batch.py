"""`evaluate`: the report of a whole Spark DataFrame.

The arguments are checked first, so that a mistake costs no work on the cluster. The executors then
count the rows into monitors that merge into one, from which the driver makes the report.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streameval.errors import InputError
from streameval.evaluation.times import as_time
from streameval.judging import DriftDetector
from streameval.monitoring.control import MonitorControl
from streameval.report.report import Report
from streameval.spark.cluster import collect, need_spark
from streameval.spark.job import Job
from streameval.spark.reporting import judging_settings, report_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def evaluate(
    df: "DataFrame",
    score: str | Sequence[str] = "score",
    label: str | None = "label",
    *,
    labels: "DataFrame | None" = None,
    labels_until: Any = None,
    since: Any = None,
    drift: bool | DriftDetector = True,
    reference: Any = None,
    **options: Any,
) -> Report:
    """Return the Report that one machine would give for these rows, worked out on the executors.

        report = evaluate(df, ["champion", "challenger"], "is_fraud", time="ts", every="1d")

    With `labels`, a second DataFrame joined by `id`, `label` and `label_time` name its columns,
    and `label=None` says that it lists only positives. `labels_until` is the time until which it
    is complete, if not its newest. `since` asks what changed from then on. The other options are:

    - names of columns: `id`, `time`, `label_time`, `amount`, `weight`, `decision`, `entity`,
      `segment` (one or several), `model_version` and `predicted_class`;
    - how values are read: `positive`, `negative`, `time_format`, `decimal`, `id_format` and
      `skip_invalid`;
    - Monitor's `threshold`, `at`, `cost`, `max_bins`, `every`, `timezone`, `top_k`,
      `max_segments`, `silence`, `maturity`, `retention`, `reference` and `as_of`.

    Windows, fading, traces and periods by rows need an order of rows, and are refused. Alarms
    are those of one ordered run, and need `time`. A bad row raises ValueError, with the values
    that identify it.

    No column is guessed, and "a.b" is a nested field. A `timestamp` is an instant whatever the
    session's time zone, and a `timestamp_ntz` is in `timezone`. Under a `retention`, which costs
    one more scan, no prediction is too late, and each later use of an id is left out as repeated.
    Without `id`, the interval of a difference between models varies with the partitioning, once a
    class has over 20,000 rows. Memory is bounded by `max_bins`, but card precision keeps each
    period's cards.
    """
    need_spark()
    job = Job.parse(joined=labels is not None, score=score, label=label, **options)
    judging = judging_settings(job, drift, reference)  # before the cluster does any work
    if labels_until is not None:
        as_time(labels_until, job.spelling.timezone, "labels_until")
    if since is not None:
        as_time(since, job.spelling.timezone, "since")
        if not job.predictions.time:
            raise InputError("since needs each row's time; name its column with time=")
    monitor = collect(job, df, labels).monitor
    if labels_until is not None:
        monitor.labels_complete_until(labels_until)
    MonitorControl(monitor).check_silence()
    return report_of(job, monitor, judging, since)
