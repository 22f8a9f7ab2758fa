"""Spark itself, with two executor processes. One session serves every test, as it starts slowly."""

import json
import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from streameval.cli.main import main
from streameval.simulate import transactions
from streameval.spark import Sink, evaluate
from tests.compatibility import scenarios
from tests.compatibility.stored import assert_holds, every_format, reports, unpack
from tests.needs import need_module, need_program
from tests.spark.reports import assert_same

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]

STREAM = transactions(8, 1_500, fraud_rate=0.04, label_days=3)
ROWS = STREAM.predictions
COST = se.Cost(fp=5, fn="amount")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    need_module("pyspark")
    need_program("java")
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        session = (
            SparkSession.builder.master("local-cluster[2,1,1024]")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .config("spark.sql.shuffle.partitions", "3")
            .config("spark.sql.adaptive.coalescePartitions.enabled", "false")
            .config("spark.sql.session.timeZone", "Asia/Tokyo")
            .config("spark.sql.warehouse.dir", str(folder / "warehouse"))
            .config("spark.driver.extraJavaOptions", quick_start)
            .config("spark.executor.extraJavaOptions", quick_start)
            .getOrCreate()
        )
        yield session
        session.stop()


@pytest.fixture
def frame(spark, tmp_path):
    """Makes a DataFrame by way of a Parquet file, which the command line can read too."""

    def frame(columns, name="rows"):
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
        return spark.read.parquet(str(tmp_path / f"{name}.parquet"))

    return frame


def one_machine(capsys, *arguments):
    with pytest.raises(SystemExit) as end:
        main(["evaluate", "--json", *map(str, arguments)])
    printed = capsys.readouterr()
    assert end.value.code == 0, printed.err
    return json.loads(printed.out)


@pytest.mark.parametrize(("partitions", "max_bins"), [(1, 2**20), (12, 2**20), (5, 64)])
def test_any_partitioning_gives_one_machines_report(frame, partitions, max_bins):
    weight = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(STREAM))
    zoned = pa.array(ROWS["time"], pa.timestamp("us", "UTC"))
    table = ROWS | {"label": STREAM.truth, "weight": weight, "time": zoned}
    df = frame(table)
    columns = {"time": "time", "amount": "amount", "weight": "weight"}
    columns |= {"entity": "card", "segment": "channel"}
    settings = {"every": "1d", "timezone": "America/Lima", "top_k": 20, "cost": COST}

    report = evaluate(df.repartition(partitions), max_bins=max_bins, **columns, **settings)

    monitor = se.Monitor(max_bins=max_bins, **settings)
    given = {field: table[name] for field, name in columns.items()}
    given["segment"] = {"channel": ROWS["channel"]}
    monitor.add_predictions(ROWS["score"], label=STREAM.truth, **given)
    assert_same(report.to_dict(), monitor.report().to_dict())
    assert report.overall.is_exact == (max_bins > 64)
    for metric, (low, high) in [
        (roc_auc_score, report.overall.roc_auc_bounds),
        (average_precision_score, report.overall.average_precision_bounds),
    ]:
        assert (
            low - 1e-12 <= metric(STREAM.truth, ROWS["score"], sample_weight=weight) <= high + 1e-12
        )


def test_a_blocked_log_gives_one_machines_estimates(frame):
    log = transactions(8, 1_500, fraud_rate=0.06, label_days=3, block=0.7, holdout=0.2)
    options = {"decision": "action", "holdout": "holdout", "silence": "negative", "cost": COST}
    options |= {"id": "id", "time": "time", "amount": "amount", "label_time": "label_time"}
    rows = log.predictions | {"holdout": log.predictions["holdout"].astype(bool)}
    report = evaluate(frame(rows), labels=frame(log.labels, "labels"), **options)
    whole = se.evaluate(rows, labels=log.labels, **options)
    assert report.overall.is_estimate
    assert_same(report.to_dict(), whole.to_dict())


@pytest.mark.parametrize(
    "options",
    [
        {"silence": "negative", "maturity": "3d"},
        {"silence": "unknown", "retention": "4d", "as_of": datetime(2025, 1, 12, 6, tzinfo=UTC)},
    ],
)
def test_late_labels_are_joined_as_in_files(frame, tmp_path, capsys, options):
    rows = pa.table(ROWS)
    again = rows.slice(0, 50).set_column(2, "score", [np.full(50, 0.99)])
    again = again.set_column(1, "time", [ROWS["time"][:50] + np.timedelta64(1, "s")])
    predictions = frame(pa.concat_tables([rows, again]).sort_by("time"), "predictions")
    known = pa.table(
        STREAM.labels | {"id": [f"\N{NO-BREAK SPACE}{i} " for i in STREAM.labels["id"]]}
    )
    strays = known.slice(0, 3).set_column(0, "id", [["007", "unheard of", None]])
    labels = frame(pa.concat_tables([known, known.slice(0, 20), strays]), "labels")

    report = evaluate(
        predictions.repartition(4), ["score", "challenger"], labels=labels, id="id", time="time",
        label_time="label_time", every="1d", skip_invalid=True, **options,
    )  # fmt: skip

    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = one_machine(
        capsys, tmp_path / "predictions.parquet", "--labels", tmp_path / "labels.parquet",
        "--score=score", "--score=challenger", "--every=1d", "--skip-invalid", *flags,
    )  # fmt: skip
    assert_same(report.to_dict(), expected)
    assert (report.rows.repeated, report.rows.labels_invalid) == (50, 1)
    assert report.rows.labels_waiting + report.rows.labels_orphaned == 2


def test_dimensions_versions_and_an_explanation_are_one_machines(frame, tmp_path, capsys):
    version = np.where(np.arange(len(STREAM)) < 9_000, "v1", "v2")
    predictions = frame(ROWS | {"version": version}, "predictions")
    dimensions = ["channel", "merchant", "amount:50,200"]

    report = evaluate(
        predictions.repartition(3), ["score", "challenger"], labels=frame(STREAM.labels, "labels"),
        id="id", time="time", label_time="label_time", amount="amount", segment=dimensions,
        model_version="version", at="fpr=0.01", every="1d", silence="negative", cost=COST,
        max_segments=4, since=datetime(2025, 1, 12, tzinfo=UTC), drift=False,
    ).to_dict()  # fmt: skip

    expected = one_machine(
        capsys, tmp_path / "predictions.parquet", "--labels", tmp_path / "labels.parquet",
        "--score=score", "--score=challenger", "--every=1d", "--silence=negative", "--at=fpr=0.01",
        "--cost-fp=5", "--cost-fn=amount", "--model-version=version", "--since=2025-01-12",
        "--max-segments=4", "--no-drift", *(f"--segment={name}" for name in dimensions),
    )  # fmt: skip
    for it in (report, expected):  # Spark gives figures to the largest merchants, not the first
        it["dimensions"]["merchant"] = it["dimensions"]["merchant"]["costliest"]
    assert report["explanation"]["before"]["missed"]
    assert_same(report, expected)


def test_ids_held_as_floats_meet_the_same_ids_as_text(frame):
    ids = np.arange(40) / 2
    rows = frame({"id": ids, "score": ids})
    labels = frame({"id": [f"{i:g}" for i in ids], "label": ids >= 10}, "labels")
    report = evaluate(rows, labels=labels, id="id")
    assert (report.overall.n, report.overall.roc_auc) == (40, 1.0)


@pytest.mark.parametrize(("form", "id_format"), [("{}.0", "text"), ("{:05}", "number")])
def test_ids_that_the_readers_find_equal_meet_in_one_partition(frame, form, id_format):
    ids = np.arange(40)
    rows = frame({"id": list(map(form.format, ids)), "score": ids})
    labels = frame({"id": list(map(str, ids)), "label": ids >= 20}, "labels")
    report = evaluate(rows, labels=labels, id="id", id_format=id_format)
    assert (report.overall.n, report.overall.roc_auc) == (40, 1.0)


def test_a_confidence_is_turned_by_its_predicted_class(frame):
    rows = frame({"score": [0.9, 0.8, 0.6], "guess": [0, 1, 0], "label": [0, 1, 1]})
    assert evaluate(rows, predicted_class="guess").overall.roc_auc == 1.0


def test_a_chargeback_table_needs_silence_to_be_negative(frame):
    df = frame({"id": [1.0, 2.0, 3e8], "score": [0.9, 0.4, 0.2]})
    chargebacks = frame({"id": [1, 300_000_000]}, "chargebacks")
    report = evaluate(df, label=None, id="id", labels=chargebacks, silence="negative")
    assert (report.overall.positives, report.overall.roc_auc) == (2, 0.5)
    with pytest.raises(ValueError, match="silence='negative'"):
        evaluate(df, label=None, id="id", labels=chargebacks)


def test_past_the_cap_the_largest_segments_keep_all_their_rows(frame):
    df = frame(ROWS | {"label": STREAM.truth}).repartition(3, "channel")
    report = evaluate(df, segment="channel", max_segments=2)
    sizes = {name: int((ROWS["channel"] == name).sum()) for name in ("in_store", "online")}
    assert {name: snapshot.n for name, snapshot in report.segments.items()} == sizes
    assert report.other_segments.n == len(STREAM) - sum(sizes.values())


def test_a_bad_row_is_named_or_counted(frame):
    scores, labels = ["0.9", "high", None, "0.2", "0.5"], ["Fraud", "legit", "legit", "legit", None]
    df = frame({"ts": [10, 20, 30, 40, 50], "score": scores, "label": labels})
    with pytest.raises(ValueError, match="is not a finite number") as error:
        evaluate(df, time="ts")
    assert str(error.value) == (
        "predictions, the row with 'ts' = '20' and 'label' = 'legit', column 'score': 'high' is "
        "not a finite number; or pass skip_invalid=True to count such rows and go on"
    )
    rows = evaluate(df, skip_invalid=True).rows
    assert (rows.read, rows.scored, rows.unlabelled, rows.invalid) == (5, 2, 1, 2)


def test_odd_names_nested_fields_and_spark_ml_vectors_are_read(frame):
    from pyspark.ml.functions import array_to_vector

    df = frame(
        {
            "a.`b` c": [0.1, 0.2, 0.3],
            "model": [{"p": 0.3}, {"p": 0.2}, {"p": 0.1}],
            "pair": [[0.8, 0.2], [0.9, 0.1], [0.7, 0.3]],
            "label": [True, False, False],
        }
    ).withColumn("probability", array_to_vector("pair"))
    models = evaluate(df, ["a.`b` c", "model.p", "probability"]).models
    assert [model.snapshot.roc_auc for model in models.values()] == [0, 1, 0.5]
    with pytest.raises(ValueError, match=r"the predictions have no column 'model\.q'; they have"):
        evaluate(df, "model.q")


def test_no_rows_give_an_empty_report(frame):
    report = evaluate(frame({"score": [0.5], "label": [1]}).limit(0))
    assert report.overall.n == 0
    assert np.isnan(report.overall.roc_auc)


def test_a_stream_counts_each_batch_once_across_crashes(spark, tmp_path):
    from pyspark.errors import StreamingQueryException

    table, inbox = pa.table(ROWS | {"label": STREAM.truth}), tmp_path / "inbox"
    inbox.mkdir()
    for part in range(3):
        pq.write_table(table.filter(ROWS["id"] % 3 == part), inbox / f"{part}.parquet")
    source = spark.readStream.schema(spark.read.parquet(str(inbox)).schema)
    stream = source.option("maxFilesPerTrigger", 1).parquet(str(inbox)).dropDuplicates(["id"])
    state, offered = tmp_path / "state", []

    def run(checkpoint="checkpoint", crash_after=None):
        sink = Sink(state, time="time", segment="channel", every="1d")

        def count(batch, batch_id):
            offered.append(batch_id)
            sink(batch, batch_id)
            if batch_id == crash_after:
                raise RuntimeError("crashed before Spark could record the batch")

        writer = stream.writeStream.foreachBatch(count).trigger(availableNow=True)
        writer.option("checkpointLocation", str(tmp_path / checkpoint)).start().awaitTermination()
        return sink

    with pytest.raises(StreamingQueryException, match="crashed before"):
        run(crash_after=1)
    sink = run()
    assert offered == [0, 1, 1, 2]

    monitor = se.Monitor(every="1d")
    monitor.add_predictions(
        ROWS["score"], label=STREAM.truth, time=ROWS["time"], segment={"channel": ROWS["channel"]}
    )
    assert_same(sink.report().to_dict(), monitor.report().to_dict())
    assert se.load(state).report().overall.n == len(STREAM)

    before = state.read_bytes()
    with pytest.raises(StreamingQueryException, match="another checkpoint"):
        run("a new checkpoint")
    with pytest.raises(ValueError, match=r"threshold was 0.5 and is now 0.9"):
        Sink(state, time="time", segment="channel", every="1d", threshold=0.9)
    assert state.read_bytes() == before
    with pytest.raises(ValueError, match="this DataFrame is a stream"):
        evaluate(stream)


def test_a_sink_whose_file_was_lost_refuses_to_go_on(frame, tmp_path):
    with pytest.raises(ValueError, match=r"Spark is at batch 7, but .* expects batch 0"):
        Sink(tmp_path / "lost")(frame({"score": [0.5], "label": [1]}), 7)


def test_the_examples_in_the_manual(spark, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "spark.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    code = code.replace("/mnt/monitoring", str(tmp_path))
    code = re.sub(r"\w+\.parquet(?=\")", lambda name: str(tmp_path / name[0]), code)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(
            ["simulate", ".", "--format", "parquet", "--days", "3", "--per-day", "2000", "--truth"]
        )
    rows = spark.read.parquet(str(tmp_path / "predictions.parquet"))
    source = spark.readStream.schema(rows.schema).option("pathGlobFilter", "predictions.*")
    names = {"spark": spark, "stream": source.parquet(str(tmp_path))}
    exec(code, names)
    names["query"].processAllAvailable()
    names["query"].stop()
    assert names["report"].overall.n == names["sink"].report().overall.n == rows.count()
    assert (tmp_path / "report.html").stat().st_size > 0


@every_format
def test_a_released_sinks_file_carries_on(spark, folder, tmp_path):
    saved, later = reports(folder, "sink")
    sink = scenarios.sink(unpack(folder / "sink.state.xz", tmp_path))
    assert_holds(sink.report().to_dict(), saved)
    for number in (1, 2):  # the first of these was counted before
        sink(scenarios.sink_batch(spark, number), number)
    assert_holds(sink.report().to_dict(), later)
