"""What Spark is asked to do. The only module that uses pyspark, which it imports when called.

The plan is to select the columns, and, if there are ids, to shuffle each id's predictions and
labels into one partition. Each partition becomes a `PartialResult`, and those are merged in a tree.
A "side" is one of the two tables: "predictions" or "labels".
"""

import math
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from streameval.errors import InputError, InputTypeError, MissingExtra, show
from streameval.monitoring.breakdown.dimensions import band_of
from streameval.monitoring.control import MonitorControl
from streameval.readers.fields import Fields
from streameval.readers.text import plain, read_names
from streameval.spark.executor import IS_LABEL, KEY, aliases, combine, summarise, unpack
from streameval.spark.job import Job
from streameval.spark.partial import PartialResult

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

_FAN_IN = 8  # partial results in each merge of the tree
_SPACES = r"[\s\p{Z}\x1c-\x1f\x85]"


def need_spark() -> None:
    if not (find_spec("pyspark") and find_spec("pandas")):
        raise MissingExtra("this", "spark")


def collect(job: Job, df: "DataFrame", labels: "DataFrame | None" = None) -> PartialResult:
    """Return the result for all the rows. The driver receives only a few partial ones.

    If a dimension has more values than `max_segments`, each partition will have kept different
    ones. The job is then run again, with the largest segments reserved in every partition.
    """
    _check_frame(df)
    if labels is not None:
        _check_frame(labels)
    if job.settings.get("retention") is not None:
        job = replace(job, newest=_newest(job, df))
    result = _run(job, df, labels)
    control = MonitorControl(result.monitor)
    most, reserved = control.settings.max_segments, job.segments or [()] * len(job.dimensions)
    # A dimension is crowded if it filled all its places, and not all of those were reserved.
    crowded = [
        len(met) >= most > len(own)
        for met, own in zip(control.engine.segments, reserved, strict=True)
    ]
    if control.engine.has_other_segments and any(crowded):
        segments = [
            [*own, *(_largest_segments(job, df, name, most) if is_crowded else ())]
            for name, own, is_crowded in zip(job.dimensions, reserved, crowded, strict=True)
        ]
        result = _run(replace(job, segments=segments), df, labels)
    return result


def _check_frame(df: Any) -> None:
    """Refuse anything but a classic Spark DataFrame that is not a stream."""
    from pyspark.sql import DataFrame

    if not isinstance(df, DataFrame):
        kind = f"{type(df).__module__.partition('.')[0]}.{type(df).__name__}"
        raise InputTypeError(
            f"expected a Spark DataFrame, not a {kind}; Monitor takes other columns"
        )
    if type(df).__module__.startswith("pyspark.sql.connect"):
        raise InputTypeError("Spark Connect has no tree merge; use a classic SparkSession")
    if df.isStreaming:
        raise InputError("this DataFrame is a stream; give a spark.Sink to its foreachBatch")


def _run(job: Job, df: "DataFrame", labels: "DataFrame | None") -> PartialResult:
    """Run the job once on the cluster, and return the merged result, or raise for bad input."""
    rows = _select(job, "predictions", df)
    if job.predictions.id is not None:
        rows = _by_id(job, rows, None if labels is None else _select(job, "labels", labels))
    packed = rows.mapInArrow(partial(summarise, job), "result binary").rdd
    depth = 1 + math.ceil(math.log(max(packed.getNumPartitions(), 1), _FAN_IN))
    merge = partial(combine, job)
    merged: Any = packed.treeAggregate(None, lambda ours, row: merge(ours, row[0]), merge, depth)
    result = unpack(job, merged)
    result.check()
    return result


def _select(job: Job, side: str, df: "DataFrame") -> "DataFrame":
    """Return one side's columns under their aliases, with a key to shuffle by if there are ids."""
    from pyspark.sql import functions as sql

    columns = [_column(df, name, side).alias(alias) for alias, name in aliases(job, side).items()]
    if name := job.sides[side].id:
        columns += [_key(_column(df, name, side)), sql.lit(side == "labels").alias(IS_LABEL)]
    return df.select(columns)


def _by_id(job: Job, rows: "DataFrame", labels: "DataFrame | None") -> "DataFrame":
    """Return both sides as one table, with each id's rows together in one partition.

    An id's earliest prediction comes first, as that is the one that counts.
    """
    from pyspark.sql import functions as sql

    if labels is not None:
        rows = rows.unionByName(labels, allowMissingColumns=True)
    alias = {name: alias for alias, name in aliases(job, "predictions").items()}
    # Every column takes part, so that not even a tie in time depends on the partitioning.
    order = [alias[name] for name in (job.predictions.time, *alias) if name]
    return rows.repartition(KEY).sortWithinPartitions(KEY, *map(sql.asc_nulls_last, order))


def _key(ids: "Column") -> "Column":
    """Return a hash of each id, which is equal wherever the readers would find ids equal.

    It only brings rows together. The readers still decide which ids match, so a collision is
    harmless.
    """
    from pyspark.sql import functions as sql

    text = sql.regexp_replace(ids.cast("string"), _SPACES, "")
    whole = text.try_cast("decimal(38,0)").cast("string")  # 7, 7.0, 007 and 7e+00 alike
    return sql.xxhash64(sql.coalesce(whole, text)).alias(KEY)


def _column(df: "DataFrame", name: str, side: str) -> "Column":
    """Return a column by its exact name or dotted path; of an ML vector, the positive's entry."""
    path, kind = [name] if name in df.columns else name.split("."), df.schema
    for part in path:
        if part not in getattr(kind, "names", ()):
            present = ", ".join(map(show, df.columns[:30]))
            raise InputError(f"the {side} have no column {show(name)}; they have {present}")
        kind = kind[part].dataType  # type: ignore[assignment]
    column = df[".".join(f"`{part.replace('`', '``')}`" for part in path)]
    return _positive_entry(column, name) if kind.simpleString() == "vector" else column


def _positive_entry(vector: "Column", name: str) -> "Column":
    """Return the second entry of each vector. One without two entries fails the job."""
    from pyspark.ml.functions import vector_to_array
    from pyspark.sql import functions as sql

    entries = vector_to_array(vector)
    refusal = sql.raise_error(f"the vector {show(name)} must have an entry for each of two classes")
    return sql.when(
        vector.isNotNull(), sql.when(sql.size(entries) == 2, entries[1]).otherwise(refusal)
    )


def _newest(job: Job, df: "DataFrame") -> int:
    """Return the time of the newest prediction, from which the retention counts back.

    A small job of its own finds it, so that times are read by the same rules as in the real one.
    """
    own = job.predictions
    survey = Job(
        predictions=Fields(score=own.score, time=own.time, weight=own.weight),
        spelling=job.spelling,
        skip_invalid=True,
        settings={
            "max_bins": 2,
            "as_of": job.settings.get("as_of"),
            "timezone": job.spelling.timezone,
        },
    )
    return MonitorControl(_run(survey, df, None).monitor).clocks.newest


def _largest_segments(job: Job, df: "DataFrame", dimension: str | None, count: int) -> list[str]:
    """Return the commonest values of a dimension, or all its bands if it has edges."""
    from pyspark.sql import functions as sql

    if dimension and (edges := job.predictions.edges("segment", dimension)):
        return [band_of(float(low), edges) for low in ("-inf", *edges)]
    column = _column(df, dimension or str(job.predictions.model_version), "predictions")
    sizes = df.groupBy(column.alias("name")).count()
    # Take more than `count`, as several values, such as null and "", may be one segment.
    largest = sizes.orderBy(sql.desc("count"), "name").limit(4 * count).toArrow()
    return [name or "" for name in read_names(plain(largest["name"])).to_pylist()]
