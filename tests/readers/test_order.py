"""A log that has times gives one report, in whatever order it is stored."""

import io
from datetime import UTC, datetime
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import streameval as se
from streameval.readers import limits
from streameval.run import order
from streameval.store import spool
from tests.readers.comparing import assert_same, log_with_a_break

LOG = log_with_a_break()
ROWS = np.arange(len(LOG))
ORDERS = {
    "newest first": ROWS[::-1],
    "shuffled": np.random.default_rng(0).permutation(ROWS),
    "the oldest row last": np.roll(ROWS, -1),
}
OPTIONS = [
    {"window": 500, "every": 1_000, "trace": 700, "segment": "shop"},
    {"half_life": 300, "retention": "7d", "every": "1d", "id": "id", "maturity": "2d"},
]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_ROWS", 1_024)
    monkeypatch.setattr(limits, "BLOCK", 2**16)


def as_folder(rows, path):
    for number, part in enumerate(rows.to_batches(1_500)):
        pq.write_table(pa.table(part), path / f"part-{number}.parquet")
    return path


def as_pipe(rows, monkeypatch):
    pyarrow.csv.write_csv(rows, text := io.BytesIO())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.getvalue())))
    return "-"


def said(report, words):
    return [note for note in report.notes if words in note]


@pytest.mark.parametrize("options", OPTIONS, ids=["by rows", "by time"])
@pytest.mark.parametrize("stored", ["frame", "folder", "pipe", "stream"])
@pytest.mark.parametrize("name", ORDERS)
def test_any_order_gives_the_report_of_time_order(name, stored, options, tmp_path, monkeypatch):
    rows = LOG.take(ORDERS[name])
    data = {
        "frame": lambda: rows,
        "folder": lambda: as_folder(rows, tmp_path),
        "pipe": lambda: as_pipe(rows, monkeypatch),
        "stream": lambda: iter(rows.to_batches(700)),
    }[stored]()
    report = se.evaluate(data, **options)
    assert_same(report, se.evaluate(LOG, **options))
    assert report.health.status == "failing"
    assert len(said(report, "sorted by time")) == len(said(report, "reading score")) == 1


@pytest.mark.parametrize("name", ORDERS)
@pytest.mark.parametrize("trace", [None, 900])
def test_late_labels_and_challengers_in_any_order(name, trace):
    late = pa.array(LOG["time"].to_numpy() + np.timedelta64(3, "D"))
    labels = LOG.select(["id", "label"]).append_column("label_time", late)
    rows = LOG.drop_columns("label").append_column("new", pa.array(np.sin(ROWS)))
    options = {"score": ["score", "new"], "retention": "9d", "maturity": "4d", "trace": trace}
    report = se.evaluate(rows.take(ORDERS[name]), labels=labels.take(ORDERS[name]), **options)
    assert_same(report, se.evaluate(rows, labels=labels, **options))


def test_a_daily_job_sorts_each_runs_rows(tmp_path):
    for state, step in (("sorted", 1), ("reversed", -1)):
        for rows in np.array_split(ROWS, 2):
            options = {"retention": "3d", "window": 500, "state": tmp_path / state}
            report = se.evaluate(LOG.take(rows[::step]), **options)
    assert report.overall.n == len(LOG)
    assert_same(se.load(tmp_path / "reversed").report(), se.load(tmp_path / "sorted").report())


def test_a_backtest_in_any_order():
    policy = se.Policy(block=0.9, review=0.4, capacity="10/1d")
    report = se.backtest(LOG.take(ORDERS["shuffled"]), policy, retention="5d")
    assert_same(report, se.backtest(LOG, policy, retention="5d"))


def test_a_sorted_file_is_neither_copied_nor_sorted(tmp_path, monkeypatch):
    monkeypatch.setattr(order, "Spool", None)
    report = se.evaluate(as_folder(LOG, tmp_path))
    assert report.overall.n == len(LOG) and not said(report, "sorted by time")


def test_a_sorted_stream_is_not_sorted(monkeypatch):
    monkeypatch.setattr(spool, "_sorted", None)
    assert se.evaluate(iter(LOG.to_batches(700))).overall.n == len(LOG)


@pytest.mark.parametrize("distinct", [2, 300, 10**9])
def test_a_log_that_is_larger_than_the_sorters_memory(monkeypatch, tmp_path, distinct):
    monkeypatch.setattr(spool, "_RUN_ROWS", 2_048)
    monkeypatch.setattr(spool, "_PIECE_ROWS", 100)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    times = np.random.default_rng(0).integers(0, distinct, 50_000)
    with TemporaryFile() as file:
        tables = spool.Spool(pa.table({"time": times}).to_batches(1_000), file).tables()
        first = next(tables)
        assert not list(tmp_path.iterdir()), "a kill would leave this behind"
        rows = pa.concat_tables([first, *tables])
    assert np.array_equal(rows["time"], np.sort(times))
    assert np.array_equal(rows["number"], np.argsort(times, kind="stable"))
    assert not list(tmp_path.iterdir())


def test_a_log_read_without_times_keeps_its_order():
    report = se.evaluate(LOG.take(ORDERS["newest first"]), time="", window=500)
    assert report.window.roc_auc == se.evaluate(LOG.slice(0, 500)).overall.roc_auc


def test_a_row_with_no_time_stays_behind_the_row_before_it():
    days = [datetime(2025, 1, day) if day else None for day in (3, 1, 0, 2)]
    rows = {"time": days, "score": [0.3, 0.1, 0.9, 0.2], "label": [1, 0, 1, 0]}
    assert se.evaluate(rows, every=1).to_frame("periods").positives.tolist() == [0, 1, 0, 1]


def test_a_bad_row_is_named_by_its_own_place_after_a_sort():
    rows = {"time": [30, 20, None, 10], "score": [0.1, 0.2, 0.3, 0.4], "label": [0, 1, 0, 1]}
    with pytest.raises(ValueError, match="data, row 3, column 'time'"):
        se.evaluate(rows, every="10s", time_format="s")


def test_skipped_rows_count_once_when_a_run_begins_again():
    scores = pa.array(LOG["score"].to_numpy(), mask=ROWS == 5)
    rows = LOG.set_column(2, "score", scores).take(ORDERS["the oldest row last"])
    report = se.evaluate(rows, skip_invalid=True)
    assert (report.rows.read, report.rows.invalid) == (len(LOG), 1)


BY_DATE = LOG.set_column(1, "time", LOG["time"].cast(pa.date32()))  # 150 rows have each


@pytest.mark.parametrize(
    ("options", "depends"),
    [
        ({"window": 200}, True),
        ({"window": 300}, False),
        ({"window": 10**6}, False),
        ({"window": "2d", "every": "1d"}, False),
        ({"window": 300, "as_of": "2025-01-20"}, False),
        ({"every": 1_000}, True),
        ({"every": 1_500}, False),
        ({"half_life": 300}, True),
        ({"trace": 100}, True),
    ],
    ids=str,
)
def test_ties_are_mentioned_if_and_only_if_a_figure_depends_on_them(options, depends):
    first, second = (
        se.evaluate(rows, **options) for rows in (BY_DATE, BY_DATE.take(ORDERS["shuffled"]))
    )
    assert len(said(first, "the same time")) == len(said(second, "the same time")) == depends
    figures = [
        [
            report.window and report.window.roc_auc,
            *(part.snapshot.roc_auc for part in report.periods),
            *(point.overall.roc_auc for point in report.trace),
        ]
        for report in (first, second)
    ]
    assert (figures[0] != pytest.approx(figures[1])) == depends


@pytest.mark.parametrize(("capacity", "depends"), [("10/1d", True), ("1000/1d", False)])
def test_a_backtest_says_when_ties_decide_which_rows_are_reviewed(capacity, depends):
    policy = se.Policy(block=0.9, review=0.4, capacity=capacity)
    assert len(said(se.backtest(BY_DATE, policy), "the same time")) == depends
    assert not said(se.backtest(LOG, policy), "the same time")


def test_periods_of_rows_have_the_times_of_their_rows(tmp_path):
    days = [datetime(2025, *day, tzinfo=UTC) for day in [(2, 2), (1, 1), (2, 1), (1, 2)]]
    rows = {"time": days, "score": [0.4, 0.9, 0.6, 0.2], "label": [1, 1, 0, 0]}
    report = se.evaluate(rows, every=2, state=tmp_path / "state")
    for periods in (report.periods, se.load(tmp_path / "state").report().periods):
        assert [time for part in periods for time in (part.first_time, part.last_time)] == sorted(
            days
        )
    assert report.to_frame("periods").first_time[1] == days[2]
    assert "first_time" not in se.evaluate(rows, every=2, time="").periods[0].to_dict()
