"""Folders, Delta tables, workbooks and the typed columns of Parquet."""

import io
import json
import os
import sys
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import streameval as se
from tests.needs import need_module
from tests.readers.reading import read, workbook

pytestmark = pytest.mark.filterwarnings("ignore:.*holds only two values")


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"score": [0.2, 0.8], "label": [0, 1]} | columns), path)


def test_every_data_file_of_a_folder_is_read(tmp_path):
    for name in ("part-0.parquet", "late.parquet", "more/0001.parquet", "_temporary/a.parquet"):
        write(tmp_path / name)
    for name in ("_SUCCESS", ".part-0.parquet.crc", "README.md", "model.metadata.json"):
        (tmp_path / name).write_text("no rows")
    report = se.evaluate(tmp_path, id="")  # as the files are alike
    assert report.overall.n == 6
    assert any("left out" in note and "'README.md'" in note for note in report.notes)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_partitions_are_columns(tmp_path, suffix):
    for day, shop in (("01", "a%2Fb"), ("02", "007"), ("02", "__HIVE_DEFAULT_PARTITION__")):
        write(path := tmp_path / f"day=2024-03-{day}/shop={shop}/0.{suffix}")
        if suffix == "csv":
            path.write_text("score,label\n0.2,0\n0.8,1\n")
    report = se.evaluate(tmp_path, time="day", every="1d", segment="shop")
    assert report.to_frame("periods").n.tolist() == [2, 4]
    assert set(report.segments) == {"a/b", "007", "(missing)"}


def test_a_stored_column_outbids_a_partition(tmp_path):
    write(tmp_path / "date=2024-03-01/target=web/part-0", created_at=[0, 86_400])
    assert se.evaluate(tmp_path, every="1d").to_frame("periods").n.tolist() == [1, 1]


def test_only_the_files_that_a_spark_stream_committed_count(tmp_path):
    (tmp_path / "_spark_metadata").mkdir()
    for number, batch in enumerate(["9.compact", "10", ".11.tmp"]):
        write(path := tmp_path / f"day=1/part-{number}.parquet")
        entry = json.dumps({"path": path.as_uri(), "action": "add"}, separators=",:")
        (tmp_path / "_spark_metadata" / batch).write_text(f"v1\n{entry}")
    for folder in (tmp_path, tmp_path / "day=1"):
        assert se.evaluate(folder, id="").overall.n == 4


@pytest.fixture
def delta(tmp_path):
    """A Delta table of four rows, whose last label was put right by a MERGE."""
    deltalake, path = need_module("deltalake"), tmp_path / "tables" / "log"
    rows = {"id": [1, 2, 3, 4], "score": [0.1, 0.9, 0.2, 0.8], "label": [0, 1, 0, 0]}
    rows["shop"] = ["z: 1", "z: 1", "a 2", "a 2"]
    for half in pa.table(rows).to_batches(2):
        deltalake.write_deltalake(path, pa.table(half), partition_by=["shop"], mode="append")
    late = pa.table({"id": [4], "label": [1]})
    merge = deltalake.DeltaTable(path).merge(late, "s.id = t.id", "s", "t")
    merge.when_matched_update({"label": "s.label"}).execute()
    return path


def test_a_delta_table_is_its_current_rows_in_the_order_written(delta):
    for file in delta.glob("shop=a*/*"):
        os.utime(file, (0, 0))  # as a copy may leave it
    report = se.evaluate(delta, segment="shop", window=2)
    assert (report.overall.n, report.overall.positives) == (4, 2)
    assert set(report.segments) == {"z: 1", "a 2"}
    assert report.window.cheapest.threshold == 0.8


def test_the_files_of_a_delta_table_are_not_read_as_a_folder(delta):
    for folder in (delta.parent, next(delta.glob("shop=a*"))):
        with pytest.raises(ValueError, match="may hold deleted rows"):
            se.evaluate(folder)


def test_the_files_of_a_delta_table_get_a_notice_if_they_are_named(delta):
    notes = se.evaluate(sorted(delta.glob("shop=*/*.parquet")), id="").notes
    assert sum("may hold deleted rows" in note for note in notes) == 1


def test_a_delta_table_with_deletion_vectors_is_refused(delta):
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7} | features
    (delta / "_delta_log" / f"{3:020}.json").write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(ValueError, match=r"(?i)cannot be read.*deletionVectors"):
        se.evaluate(delta)


def test_a_damaged_delta_table_is_bad_input(delta):
    next(delta.glob("shop=z*/*")).write_bytes(b"PAR1" * 9)
    with pytest.raises(ValueError, match="cut off or damaged"):
        se.evaluate(delta)


def test_a_delta_table_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "_delta_log").mkdir()
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match=r"streameval\[delta\]"):
        se.evaluate(tmp_path)


def test_the_int96_times_of_spark_are_instants(tmp_path):
    times = [datetime(2024, 1, 1, 5, tzinfo=UTC) + timedelta(hours=hour) for hour in range(48)]
    rows = pa.table({"time": times, "score": [0.5] * 48, "label": [0, 1] * 24})
    pq.write_table(rows, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    report = se.evaluate(tmp_path / "a", every="1d", timezone="America/New_York")
    assert report.to_frame("periods").n.tolist() == [24, 24]


UUIDS = [uuid.UUID(int=number * 2**100) for number in (1, 2)]


@pytest.mark.parametrize(
    ("stored", "plain"),
    [
        (pa.array([Decimal(0), Decimal(700)], pa.decimal128(38, 10)), [0, 700]),
        (pa.array([key.bytes for key in UUIDS], pa.uuid()), list(map(str, UUIDS))),
    ],
    ids=["decimal", "uuid"],
)
def test_typed_ids_join_their_labels(tmp_path, stored, plain):
    rows = pa.table({"id": stored, "score": [0.2, 0.8]})
    pq.write_table(rows, tmp_path / "a", store_schema=False)  # as other writers than Arrow do
    assert se.evaluate(tmp_path / "a", labels={"id": plain, "label": [0, 1]}).overall.n == 2


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view(), pa.binary()])
@pytest.mark.parametrize("way", [{}, {"use_dictionary": False}, {"row_group_size": 1}], ids=str)
def test_parquet_text_in_any_layout(tmp_path, kind, way):
    for notes in (["a", "x" * 2_000], [None, "b"], [None, None]):
        rows = pa.table({"score": [0.2, 0.8], "label": [0, 1], "note": pa.array(notes, kind)})
        pq.write_table(rows, tmp_path / "a", **way)
        assert read((tmp_path / "a").read_bytes(), segment="note")["segment"] == notes


def test_the_cells_of_a_sheet_keep_their_meaning():
    rows = [
        [],
        ["", "Scores for May"],
        ["", "id", "time", "score", "label", "amount", "shop"],
        ["", 7, datetime(2024, 2, 1, 13, 30), 1 / 3, True, "2.5", 'a\t"b"\nc'],
        [],
        ["", "007", datetime(2024, 2, 2), 1e-9, False, 1.234, 12],
    ]
    book = workbook(Log=rows, Empty=[], hidden=[["score"]])
    for way in ({}, {"pipe": True}):
        found = read(book, id="id", time="time", amount="amount", segment="shop", **way)
        assert (found["id"], found["segment"]) == (["7", "007"], ['a\t"b"\nc', "12"])
        assert found["time"] == ["2024-02-01T13:30:00", "2024-02-02T00:00:00"]
        assert (found["score"], found["label"]) == ([1 / 3, 1e-9], [1, 0])
        assert found["amount"] == [2.5, 1.234]


def test_a_number_in_a_sheet_is_not_read_by_the_decimal_comma_of_text():
    book = workbook(Log=[["score", "label"], ["0,5", 1], [1.234, 0]])
    with pytest.raises(ValueError, match="--decimal comma"):
        read(book)
    assert read(book, decimal="comma")["score"] == [0.5, 1.234]


@pytest.mark.parametrize(
    ("row", "message"),
    [([1, "high", 1], "line 4, column 'score'"), ([1.234567890123457e15, 0.5, 1], "lost digits")],
)
def test_a_bad_cell_is_named_by_its_row(row, message):
    with pytest.raises(ValueError, match=message):
        read(workbook(Log=[[], ["id", "score", "label"], [2, 0.5, 0], row]), id="id")


def with_formulas(*results):
    """A sheet whose labels are formulas with these saved results. XlsxWriter's default is 0."""
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["score", "label", "unread"])
        for row, result in enumerate(results, 1):
            sheet.write(row, 0, 0.5)
            sheet.write_formula(row, 1, "=Z1>0", None, result)
            sheet.write_formula(row, 2, "=Z2", None, "")
    return file.getvalue()


def test_a_formula_counts_as_its_saved_result():
    assert read(with_formulas(1, 0, "#N/A"))["label"] == [1, 0, None]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ((1, "#REF!"), "line 3, column 'label': '#REF!'"),
        ((1, 0, ""), "line 4, column 'label': .*no saved result"),
        ((0, 0), "line 2, column 'label': .*no saved result"),
    ],
)
def test_an_error_or_a_formula_with_no_result_is_not_a_blank(results, message):
    with pytest.raises(ValueError, match=message):
        read(with_formulas(*results))
    with pytest.raises(ValueError, match="column 'label': '#"):  # nor is it the other class
        read(with_formulas(*results), positive=("1",))


def test_an_empty_first_batch_hides_no_column():
    rows = pa.table({"Churn_Prob": [0.2, 0.9], "Actual_Churn": [0, 1]})
    assert se.evaluate(pa.concat_tables([rows.schema.empty_table(), rows])).overall.roc_auc == 1


@pytest.mark.parametrize("name", ["part-1.csv", "day.csv"])
def test_a_file_that_hadoop_is_still_copying_is_left_out(tmp_path, name):
    (tmp_path / "part-0.csv").write_text("score,label\n0.2,0\n0.8,1\n")
    (tmp_path / f"{name}._COPYING_").write_text("score,label\n0.3,1\n")
    assert se.evaluate(tmp_path).overall.n == 2


@pytest.mark.parametrize("is_delta", [False, True])
def test_a_page_that_fails_its_checksum_is_refused(tmp_path, is_delta):
    rows, file = pa.table({"score": [0.25, 0.75], "label": [0, 1]}), tmp_path / "log.parquet"
    if is_delta:
        need_module("deltalake").write_deltalake(tmp_path, rows)
        file = next(tmp_path.glob("*.parquet"))
    pq.write_table(rows, file, compression=None, write_page_checksum=True, write_statistics=False)
    good, bad = (pa.array([score]).buffers()[1].to_pybytes() for score in (0.25, 0.875))
    file.write_bytes(file.read_bytes().replace(good, bad))
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        se.evaluate(tmp_path)
