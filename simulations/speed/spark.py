"""spark.evaluate beside Spark's own evaluator, and what a billion rows a day would take.

Two executor processes of one core each, on a cached DataFrame. Each piece of work is timed once,
after a run on a tenth of the rows to warm up.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.sql import SparkSession
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from simulations.shared.running import best_time, machine, print_table
from streameval.simulate import transactions
from streameval.spark import evaluate
from streameval.state import dumps

CORES, ROWS, SMALL_BINS, BILLION = 2, 2_000_000, 16_384, 1e9


def start():
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1", PYSPARK_PYTHON=sys.executable
    )
    return (
        SparkSession.builder.master(f"local-cluster[{CORES},1,2048]")
        .config("spark.executor.memory", "2g")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", CORES)
        .getOrCreate()
    )


def cached(spark, path, columns):
    pq.write_table(pa.table(columns), path)
    df = spark.read.parquet(str(path)).repartition(CORES).cache()
    df.count()
    return df


def warm_time(work, df):
    work(df.sample(0.1, seed=0))
    return best_time(partial(work, df), 1)


def theirs(df, bins):
    areas = ("areaUnderROC", "areaUnderPR")
    make = partial(BinaryClassificationEvaluator, rawPredictionCol="score", numBins=bins)
    return [make(metricName=area).evaluate(df) for area in areas]


def ours(df, **options):
    overall = evaluate(df, **options).overall
    return overall.roc_auc, overall.average_precision


def areas(spark, folder):
    rng = np.random.default_rng(0)
    label = (rng.random(ROWS) < 0.001).astype(float)
    score = rng.normal(size=ROWS) + 3 * label
    truth = roc_auc_score(label, score), average_precision_score(label, score)
    df = cached(spark, folder / "areas.parquet", {"score": score, "label": label})
    base = None
    for name, work in [
        ("BinaryClassificationEvaluator, its default 1,000 bins", partial(theirs, bins=1_000)),
        ("`spark.evaluate`, default `max_bins`", ours),
        (f"`spark.evaluate`, `max_bins={SMALL_BINS}`", partial(ours, max_bins=SMALL_BINS)),
    ]:
        seconds, found = warm_time(work, df)
        base = base or seconds
        errors = [f"{value - true:+.1e}" for value, true in zip(found, truth, strict=True)]
        yield name, f"{seconds:.2f}", f"{base / seconds:.1f}x", *errors


def a_day(spark, folder):
    """A day of simulated payments: two models, hourly periods, four segments and cost."""
    stream = transactions(1, ROWS / 0.92, label_days=0.1)  # Mondays are quiet
    rows = stream.predictions | {"label": stream.truth, "time": utc(stream.predictions["time"])}
    labels = stream.labels | {"label_time": utc(stream.labels["label_time"])}
    df = cached(spark, folder / "day.parquet", rows | {"id": text(rows["id"])})
    known = cached(spark, folder / "labels.parquet", labels | {"id": text(labels["id"])})
    settings = {"every": "1h", "cost": se.Cost(fp=5, fn="amount"), "max_bins": SMALL_BINS}
    columns = {"score": ["score", "challenger"], "time": "time", "amount": "amount"}
    job = partial(evaluate, segment="channel", **columns, **settings)
    join = {"labels": known, "id": "id", "label_time": "label_time", "silence": "negative"}
    state = state_bytes(rows, settings)
    for name, work in [("Labels in the rows", job), ("Labels joined by id", partial(job, **join))]:
        seconds, report = warm_time(work, df)
        assert report.overall.n == len(stream)
        assert report.overall.positives >= 0.9 * stream.truth.sum()
        rate = len(stream) / seconds / CORES
        hours = BILLION / rate / 3_600
        yield (
            name,
            f"{rate:,.0f}",
            f"{state / 1e6:.0f} MB",
            f"{hours:.1f}",
            f"{hours * 60 / 32:.0f}",
        )


def utc(times):
    return pa.array(times, pa.timestamp("us", "UTC"))


def text(ids):
    return pc.utf8_lpad(pa.array(ids).cast(pa.string()), 36, "0")


def state_bytes(rows, settings):
    """The size of the merged state. Its sketches are about full, so more rows would add little."""
    monitor = se.Monitor(drift=False, **settings)
    columns = {name: rows[name] for name in ("label", "time", "amount")}
    models = {name: rows[name] for name in ("score", "challenger")}
    monitor.add_predictions(models, segment=rows["channel"], **columns)
    return len(dumps(monitor))


if __name__ == "__main__":
    session = start()
    try:
        with tempfile.TemporaryDirectory() as name:
            print(f"{machine()}, Spark {session.version}; {ROWS:,} rows, 0.1% positives\n")
            header = ["ROC-AUC and PR area", "Seconds", "Speed", "AUC error", "Error against AP"]
            print_table(header, areas(session, Path(name)))
            header = ["A day's report", "Rows a second a core", "State"]
            header += ["Core-hours for 1e9 rows (estimate)", "Minutes on 32 cores (estimate)"]
            print_table(header, a_day(session, Path(name)))
    finally:
        session.stop()
