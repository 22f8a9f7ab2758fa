"""Delta tables that are compacted, and those whose files lie or are written in unusual ways."""

import json
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streameval as se
from tests.needs import need_module
from tests.readers.comparing import assert_same, log_with_a_break

deltalake = need_module("deltalake")
LOG = log_with_a_break(days=20)


def append(path, rows, **options):
    for part in rows.to_batches(500):
        deltalake.write_deltalake(path, pa.table(part), mode="append", **options)


def compact(path, vacuum=False):
    table = deltalake.DeltaTable(path)
    table.optimize.z_order(["score"])
    if vacuum:
        table.vacuum(0, dry_run=False, enforce_retention_duration=False)


@pytest.mark.parametrize("partition_by", [None, ["shop"]])
def test_a_compacted_table_reads_as_before(tmp_path, partition_by):
    append(tmp_path, LOG, partition_by=partition_by)
    deltalake.DeltaTable(tmp_path).optimize.compact()
    options = {"window": 500, "retention": "3d", "segment": "shop"}
    assert_same(se.evaluate(tmp_path, **options), se.evaluate(LOG, **options))


@pytest.mark.parametrize(
    "options", [{"id": ""}, {"id": "", "time": ""}, {"retention": "9d"}], ids=str
)
def test_a_daily_job_counts_each_row_of_a_compacted_table_once(tmp_path, options):
    table, options = tmp_path / "log", options | {"state": tmp_path / "state", "segment": "shop"}
    is_late = np.arange(len(LOG)) == 1_400
    append(table, LOG.filter(~is_late).slice(0, 1_499), partition_by=["shop"])
    assert se.evaluate(table, **options).overall.n == 1_499
    compact(table, vacuum=True)
    assert se.evaluate(table, **options).overall.n == 1_499
    append(table, pa.concat_tables([LOG.slice(1_500), LOG.filter(is_late)]), partition_by=["shop"])
    compact(table)
    report = se.evaluate(table, **options)
    assert report.rows.read == len(LOG)
    assert report.segments["a"].roc_auc == se.evaluate(LOG, segment="shop").segments["a"].roc_auc


def test_a_job_with_no_ids_goes_by_time_once_the_appended_files_are_gone(tmp_path):
    table = tmp_path / "log"
    append(table, LOG.slice(0, 1_500))
    se.evaluate(table, state=tmp_path / "timed", id="")
    se.evaluate(table, state=tmp_path / "timeless", id="", time="")
    append(table, LOG.slice(1_500))
    compact(table, vacuum=True)
    report = se.evaluate(table, state=tmp_path / "timed")
    assert report.overall.n == len(LOG)
    assert any("Only rows that are newer" in note for note in report.notes)
    with pytest.raises(ValueError, match="has no ids to tell its new rows by"):
        se.evaluate(table, state=tmp_path / "timeless")


def test_a_job_takes_labels_that_were_merged_in(tmp_path):
    table, state = tmp_path / "log", tmp_path / "state"
    append(table, LOG)
    se.evaluate(table, state=state)
    deltalake.DeltaTable(table).update({"label": "1"}, predicate="id < 100")
    report = se.evaluate(table, state=state)
    assert report.overall.positives == 100 + LOG["label"].to_numpy()[100:].sum()


def rewrite_log(table, **changes):
    """Change the one file's entry in the log."""
    commit = table / "_delta_log" / f"{0:020}.json"
    actions = list(map(json.loads, commit.read_text().splitlines()))
    next(action["add"] for action in actions if "add" in action).update(changes)
    commit.write_text("\n".join(map(json.dumps, actions)))


def test_int96_times_at_the_end_of_the_calendar(tmp_path):
    times = [datetime(2025, 1, 1), datetime(9999, 12, 31)]
    rows = pa.table({"score": [0.2, 0.8], "label": [0, 1], "valid_until": times})
    append(tmp_path, rows)
    pq.write_table(
        rows,
        file := next(tmp_path.glob("*.parquet")),
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    rewrite_log(tmp_path, size=file.stat().st_size)
    assert "9999-12-31 00:00:00.000000Z" in se.evaluate(tmp_path, segment="valid_until").segments


def test_a_file_that_lies_outside_the_table(tmp_path):
    append(tmp_path / "log", LOG.slice(0, 100))
    moved = next(tmp_path.glob("log/*.parquet")).rename(tmp_path / "else where.parquet")
    rewrite_log(tmp_path / "log", path=moved.as_uri())
    assert se.evaluate(tmp_path / "log").overall.n == 100


@pytest.mark.parametrize("name", ["a%20b", "a b", "a#b", "zürich"])
def test_names_that_look_like_urls(tmp_path, name):
    rows = LOG.slice(0, 100).set_column(4, "shop", pa.array([name] * 100))
    append(tmp_path / "log", rows, partition_by=["shop"])
    table = (tmp_path / "log").rename(tmp_path / name)
    assert se.evaluate(table, segment="shop").segments[name].n == 100


def test_a_partition_of_instants_is_in_utc_in_every_run(tmp_path):
    table, options = tmp_path / "log", {"state": tmp_path / "state", "timezone": "Asia/Tokyo"}
    for day in (1, 2):
        time = datetime(2025, 1, day, 12, tzinfo=UTC)
        append(
            table,
            pa.table({"score": [0.1, 0.4, 0.9], "label": [0, 0, 1], "time": [time] * 3}),
            partition_by=["time"],
        )
        assert se.evaluate(table, **options).newest_time == time


def test_a_column_that_older_files_lack(tmp_path):
    append(tmp_path, LOG.slice(0, 100).drop_columns("shop"))
    append(tmp_path, LOG.slice(100, 100), schema_mode="merge")
    assert se.evaluate(tmp_path, segment="shop").segments["(missing)"].n == 100
