"""Arrow streams, Feather files, and the types that only pandas and Polars have."""

import sqlite3
import subprocess
import sys
import weakref
from contextlib import closing
from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.feather
import pytest

import streameval as se
from streameval.readers import limits
from tests.needs import need_module
from tests.readers.comparing import assert_same, log_with_a_break
from tests.readers.reading import read

LOG = log_with_a_break(days=20)
OPTIONS = {"every": "1d", "window": 400, "segment": "shop"}
FOUR = {"score": [0.9, 0.2, 0.6, 0.4], "label": [1, 0, 0, 1]}


@pytest.mark.parametrize(
    "stream",
    [
        lambda: duckdb.connect().from_arrow(LOG).order("score"),
        lambda: LOG.to_reader(100),
        lambda: (batch.to_pandas() for batch in LOG.to_batches(700)),
        lambda: pl.from_arrow(LOG).iter_slices(1_300),
        lambda: iter([pd.DataFrame(), LOG.slice(0, 0), LOG]),
    ],
    ids=["duckdb", "reader", "pandas", "polars", "empty first"],
)
def test_a_stream_gives_the_report_of_its_table(stream):
    assert_same(se.evaluate(stream(), **OPTIONS), se.evaluate(LOG, **OPTIONS))


def test_an_adbc_cursor_serves_as_predictions_and_as_labels():
    with need_module("adbc_driver_sqlite.dbapi").connect() as database:
        database.cursor().adbc_ingest("log", LOG)
        rows = database.cursor().execute("SELECT id, time, score, shop FROM log")
        labels = database.cursor().execute("SELECT id, label FROM log")
        report = se.evaluate(rows, labels=labels, **OPTIONS)
    assert report.overall == se.evaluate(LOG).overall


def test_the_chunks_of_read_sql_may_differ_in_their_types():
    rows = [(0.5, None)] * 1_200 + [(0.9, "fraud"), (0.1, "legit")]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE log (score, label)")
        database.executemany("INSERT INTO log VALUES (?, ?)", rows)
        report = se.evaluate(pd.read_sql("SELECT * FROM log", database, chunksize=300))
    assert (report.overall.roc_auc, report.rows.unlabelled) == (1, 1_200)


def test_a_stream_is_not_held_in_memory(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 1_000)
    alive, counts = [], []

    def frames():
        for _ in range(30):
            scores = LOG["score"].to_numpy()[:1_000].copy()
            alive.append(weakref.ref(scores))
            counts.append(sum(array() is not None for array in alive))
            yield {"score": scores, "label": LOG["label"][:1_000], "time": LOG["time"][:1_000]}

    assert se.evaluate(frames()).overall.n == 30_000
    assert max(counts) < 10


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "empty, or has been read already"),
        ([LOG, LOG.drop_columns("label")], "a later frame lacks the column 'label'"),
        ([LOG, {"score": [None], "label": [1], "time": [0]}], "row 3001, column 'score'"),
    ],
)
def test_a_bad_stream_is_refused(frames, message):
    with pytest.raises(ValueError, match=message):
        se.evaluate(iter(frames))


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather(tmp_path, compression):
    pyarrow.feather.write_feather(LOG, tmp_path / "log", compression, chunksize=700)
    assert_same(se.evaluate(tmp_path / "log", **OPTIONS), se.evaluate(LOG, **OPTIONS))
    whole = (tmp_path / "log").read_bytes()
    assert read(whole, pipe=True)["score"] == LOG["score"].to_pylist()
    with pytest.raises(ValueError, match="cut off or damaged"):
        read(whole[:-20])


@pytest.mark.parametrize(
    "frequency", ["M", "D", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "h", "min", "s"]
)
@pytest.mark.parametrize("stored", ["frame", "category", "parquet"])
def test_periods_are_their_starts_as_times_and_their_names_as_segments(tmp_path, frequency, stored):
    periods = pd.period_range("2024-11-30 23:00", periods=2, freq=frequency)
    data = pd.DataFrame(FOUR | {"date": periods.repeat(2)})
    if stored == "category":
        data = data.astype({"date": "category"})
    elif stored == "parquet":
        data.to_parquet(data := tmp_path / "log")
    assert list(se.evaluate(data, segment="date").segments) == list(map(str, periods))
    assert se.evaluate(data).newest_time == periods[-1].start_time.tz_localize(UTC)


def test_the_command_line_reads_periods_and_intervals_without_pandas(tmp_path):
    months = pd.period_range("2025-01", periods=2, freq="M").repeat(2)
    bands = pd.interval_range(0, 100, 2).repeat(2)
    pd.DataFrame(FOUR | {"date": months, "band": bands}).to_parquet(tmp_path / "log")
    command = [sys.executable, "-m", "streameval", "evaluate", tmp_path / "log", "--json"]
    printed = subprocess.check_output([*command, "--every=1mo", "--segment=band"], text=True)
    assert '"start_time": "2025-02-01' in printed and '"(50, 100]"' in printed


def test_periods_of_another_length_are_refused_only_if_they_are_read():
    data = pd.DataFrame(FOUR | {"instant": pd.period_range("2025", periods=4, freq="ms")})
    assert se.evaluate(data).overall.n == 4
    with pytest.raises(ValueError, match="Periods of 'ms' are not read"):
        se.evaluate(data, time="instant")


@pytest.mark.parametrize("edges", [[0, 50, 100], [0, 12.5, float("inf")]])
@pytest.mark.parametrize("right", [True, False])
def test_the_bands_of_cut_have_their_printed_names(edges, right):
    bands = pd.cut([10, 70, 10, float("nan")], edges, right=right)
    report = se.evaluate(pd.DataFrame(FOUR | {"band": bands}), segment="band")
    assert set(report.segments) == {*map(str, bands.categories), "(missing)"}


@pytest.mark.parametrize("holder", [pd.DataFrame, dict])
@pytest.mark.parametrize("first", [date(2025, 1, 1), datetime(2025, 1, 1, tzinfo=UTC)])
def test_each_time_of_an_object_column_is_read_as_it_is(first, holder):
    times = [first, *(datetime(2025, 1, 2, hour) for hour in (1, 2, 15))]
    report = se.evaluate(holder(FOUR | {"time": times}), timezone="America/New_York")
    assert report.newest_time == datetime(2025, 1, 2, 20, tzinfo=UTC)


def test_sparse_columns():
    data = pd.DataFrame(FOUR).astype({"label": pd.SparseDtype(int, 0), "score": "Sparse[float]"})
    assert se.evaluate(data).overall.roc_auc == 0.75


def test_integers_of_128_bits():
    ids = [2**100 + number for number in range(4)]
    data = pl.DataFrame({"score": FOUR["score"], "id": pl.Series(ids, dtype=pl.Int128)})
    data = data.with_columns(nested=pl.struct("id"), listed=pl.concat_list("id"))
    labels = {"id": list(map(str, ids)), "label": FOUR["label"]}
    assert se.evaluate(data, labels=labels).overall.roc_auc == 0.75


@pytest.mark.parametrize("column", [list, np.array, pd.Series])
def test_a_date_does_not_cut_the_later_times_in_any_column_of_a_dict(column):
    times = [date(2025, 1, 1), None, date(2025, 1, 2), datetime(2025, 1, 2, 5)]
    assert se.evaluate(FOUR | {"time": column(times)}).newest_time.hour == 5


def test_a_column_of_a_dict_may_be_a_list_of_arrays():
    chances = [np.array([1 - score, score]) for score in FOUR["score"]]
    assert se.evaluate({"p": chances, "label": FOUR["label"]}, score="p.1").overall.roc_auc == 0.75
