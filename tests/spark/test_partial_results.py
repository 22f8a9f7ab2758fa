"""What executors and the driver do, which needs neither Spark nor Java."""

import pickle
import subprocess
import sys
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.simulate import transactions
from streameval.spark import executor
from streameval.spark.job import Job
from streameval.spark.reporting import judging_settings, report_of
from tests.explain.test_explanations import SINCE, hide, log
from tests.spark.reports import assert_same


def job_for(joined=False, **options):
    return Job.parse(joined=joined, **{"score": "score", "label": "label"} | options)


def merged(job, partitions):
    """Each partition is a list of Arrow batches. Results travel between merges, as in Spark."""
    packed = [next(executor.summarise(job, batches))["result"][0].as_py() for batches in partitions]

    def merge(ours, theirs):
        return pickle.loads(pickle.dumps(executor.combine(job, ours, theirs)))

    result = executor.unpack(job, reduce(merge, packed, None))
    result.check()
    return result


def of_tables(job, *tables):
    names = executor.aliases(job, "predictions")
    return merged(job, [[pa.record_batch({a: t[n] for a, n in names.items()})] for t in tables])


def travelling(job, side, names, rows):
    """Rows as the shuffle gives them. Pairs of ids share a key, as if their hashes had collided."""
    alias = {name: alias for alias, name in executor.aliases(job, side).items()}
    return [
        dict(
            zip(map(alias.get, names), row, strict=True), key=row[0] // 2, is_label=side == "labels"
        )
        for row in rows
    ]


IDS, TIMES = st.integers(0, 12), st.integers(0, 9)


@given(
    predictions=st.lists(st.tuples(IDS, TIMES, st.sampled_from([0.1, 0.5, 0.9])), min_size=1),
    labels=st.lists(st.tuples(IDS, st.integers(0, 1), TIMES), min_size=1),
    silence=st.sampled_from(["unknown", "negative"]),
    partitions=st.integers(1, 4),
    at_once=st.integers(1, 6),
)
def test_a_join_is_the_same_wherever_batches_cut_an_id(
    predictions, labels, silence, partitions, at_once
):
    options = {"every": "3s", "maturity": "2s", "silence": silence}
    job = job_for(True, id="id", time="time", label_time="label_time", **options)
    rows = travelling(job, "predictions", ["id", "time", "score"], sorted(predictions))
    rows += travelling(job, "labels", ["id", "label", "label_time"], labels)
    rows.sort(key=lambda row: row["key"])
    table = pa.table(pa.array(rows))
    keys = table["key"].to_numpy()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executor, "_ROWS_AT_ONCE", at_once)
        parts = [table.filter(keys % partitions == part) for part in range(partitions)]
        result = merged(job, [part.to_batches(at_once) for part in parts])

    monitor = se.Monitor(drift=False, **options)
    id, time, score = zip(*sorted(predictions), strict=True)
    monitor.add_predictions(score, id=id, time=time)
    id, label, label_time = zip(*labels, strict=True)
    monitor.add_labels(id, label, label_time=label_time)
    assert_same(result.monitor.report().to_dict(), monitor.report().to_dict())


@pytest.mark.parametrize("skip_invalid", [False, True])
def test_a_third_label_is_refused_though_no_partition_has_three(skip_invalid):
    job = job_for(positive="bad", skip_invalid=skip_invalid)
    parts = [{"score": [0.9, 0.1], "label": ["bad", other]} for other in ("good", "pending")]
    with pytest.raises(ValueError, match=r"label 'pending' is neither .* positive= or negative="):
        of_tables(job, *parts)


def test_a_fault_of_ours_fails_the_task_and_is_not_kept_as_bad_input(monkeypatch):
    monkeypatch.setattr(se.Monitor, "add_predictions", lambda *_, **__: int("our fault"))
    job = job_for(skip_invalid=True)
    batch = pa.record_batch({alias: [1] for alias in executor.aliases(job, "predictions")})
    with pytest.raises(ValueError, match="our fault"):
        next(executor.summarise(job, [batch]))


def test_numbers_that_may_be_dates_are_judged_on_the_whole_column():
    def part(*times):
        return {"score": [0.9, 0.1], "label": [1, 0], "day": times}

    dates, job = part(20240131, 20240201), partial(job_for, time="day")
    with pytest.raises(ValueError, match="pass time_format='%Y%m%d' or time_format='s'"):
        of_tables(job(), dates, dates)
    assert of_tables(job(), dates, part(0, 60)).monitor.report().newest_time.year == 1970
    assert of_tables(job(time_format="%Y%m%d"), dates).monitor.report().newest_time.year == 2024


def test_a_result_too_large_to_send_says_what_to_do(monkeypatch):
    monkeypatch.setattr(executor, "_MAX_STATE_BYTES", 10_000)
    with pytest.raises(ValueError, match="pass a smaller max_bins"):
        of_tables(job_for(), {"score": np.arange(5_000.0), "label": np.arange(5_000) % 2})


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"window": 100}, ValueError, "window depends on the order"),
        ({"half_life": "1d"}, ValueError, "half_life depends on the order"),
        ({"trace": 100}, ValueError, "trace depends on the order"),
        ({"every": 1000}, ValueError, "periods by rows depend on the order"),
        ({"every": "auto"}, ValueError, "every needs each row's time"),
        ({"maturity": "1d"}, ValueError, "maturity needs each row's time"),
        ({"cost": se.Cost(fn="amount")}, ValueError, "with amount="),
        ({"joined": True}, ValueError, "pass id="),
        ({"label": None}, ValueError, "label names no column"),
        ({"score": []}, ValueError, "score names no column"),
        ({"segment": ["a", 2]}, TypeError, "segment must be the name of a column"),
        ({"treshold": 0.3}, TypeError, "unexpected argument 'treshold'"),
        ({"time_format": "sometimes"}, ValueError, "'sometimes' is neither"),
    ],
)
def test_bad_arguments_are_refused_before_spark_is_asked(options, kind, message):
    with pytest.raises(kind, match=message):
        job_for(**options)


def test_without_the_extra_the_module_imports_and_names_the_install_command():
    code = (
        "import sys; sys.modules['pyspark'] = None; from streameval import spark; spark.evaluate(0)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "the spark extra: pip install 'streameval[spark]'" in result.stderr


def reported(job, *tables, drift=True, since=None):
    return report_of(
        job, of_tables(job, *tables).monitor, judging_settings(job, drift, None), since
    )


@pytest.mark.parametrize("scenario", ["sudden-decay", "fraud-wave", "score-shift"])
def test_merged_partitions_raise_the_alarms_of_one_ordered_run(scenario):
    stream = transactions(50, 1_000, fraud_rate=0.08, scenario=scenario, change_day=30)
    columns = {name: stream.predictions[name] for name in ("score", "time", "channel")}
    table = pa.table(columns | {"label": stream.truth})
    options = {"time": "time", "segment": "channel", "timezone": "Asia/Tokyo", "max_bins": 64}
    order = np.random.default_rng(0).permutation(len(table))
    shares = (table.take(part).to_pydict() for part in np.array_split(order, 3))
    report, expected = reported(job_for(**options), *shares), se.evaluate(table, **options)
    assert report.alarms == expected.alarms and report.alarms[0].kind == stream.changes[0].kind
    assert_same(report.to_dict(), expected.to_dict())


def test_without_times_a_note_says_how_to_get_alarms():
    table = {"score": [0.1, 0.9], "label": [0, 1]}
    assert reported(job_for(), table).notes[-1].kind == "no_order"
    assert reported(job_for(), table, drift=False).notes == ()


def test_dimensions_versions_and_explanations_equal_one_machines():
    frame = log(per_day=300).drop(columns=["id", "reported"])
    frame["merchant"] %= 60
    frame = hide(frame, frame["merchant"] == 3).assign(
        rival=frame["amount"].where(frame["time"] > SINCE / 2), version=frame["time"] >= SINCE
    )
    options = {"score": ["score", "rival"], "label": "fraud", "time": "time", "amount": "amount"}
    options |= {"segment": ["channel", "merchant", "amount:200"], "model_version": "version"}
    options |= {"at": "fpr=0.01", "threshold": {"rival": 390}, "every": "7d", "max_segments": 300}
    options |= {"time_format": "s"}
    shares = (pa.table(frame[part::3]).to_pydict() for part in range(3))
    report = reported(job_for(**options), *shares, drift=False, since=SINCE)
    expected = se.evaluate(frame, since=SINCE, drift=False, **options)
    assert report.explanation.slices[0].where == {"merchant": "3"}
    assert_same(report.to_dict(), expected.to_dict())


@pytest.mark.parametrize(("version", "kinds"), [(None, ["scores"]), ("version", [])])
def test_a_deployment_is_no_drift_of_scores(version, kinds):
    frame = log(days=60, per_day=1_200)
    frame["version"] = frame["time"] >= 45.5 * 86_400
    frame["score"] += 2 * frame["version"]
    job = job_for(label="fraud", time="time", time_format="s", every="1d", model_version=version)
    report = reported(job, frame)
    assert sorted({alarm.kind for alarm in report.alarms}) == kinds


def test_a_date_that_may_be_seconds_is_refused_in_large_text_too():
    rows = {"score": [0.9], "label": [1], "day": pa.array(["20240101"], pa.large_string())}
    with pytest.raises(ValueError, match="pass time_format='%Y%m%d' or time_format='s'"):
        of_tables(job_for(time="day"), rows)


@pytest.mark.parametrize("at_once", [3, 4, 5, 100])
@pytest.mark.parametrize(
    ("time_format", "earlier", "later"),
    [("day-first", "31/01/2024", "01/02/2024"), ("s", "9", "10")],
)
def test_the_earliest_prediction_of_an_id_stands_though_its_text_sorts_last(
    monkeypatch, at_once, time_format, earlier, later
):
    monkeypatch.setattr(executor, "_ROWS_AT_ONCE", at_once)
    job = job_for(id="id", time="time", time_format=time_format)
    rows = [row for id in range(0, 12, 2) for row in [(id, later, 0.1, 1), (id, earlier, 0.9, 1)]]
    table = pa.table(
        pa.array(travelling(job, "predictions", ["id", "time", "score", "label"], rows))
    )
    overall = merged(job, [table.to_batches(1)]).monitor.report().overall
    assert (overall.n, overall.recall) == (6, 1)
