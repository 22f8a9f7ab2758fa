"""The habits of particular programs: R, Spark, Excel, pandas and loggers."""

import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from streameval.readers.limits import BLOCK
from tests.readers.reading import column, read


def scored(rows):
    return list(zip(rows["score"], rows["label"], strict=True))


@pytest.mark.parametrize(
    "text",
    [
        '"score" "label"\n"ann" 0.2 0\n"bob" 0.9 1\n',
        "score\tlabel\nTCGA-1\t0.2\t0\nTCGA-2\t0.9\t1\n",
        '"id" "score" "label"\n"1" 101 0.2 0\n"2" 102 0.9 1\n',
        '"score" "age" "label" "note"\n"1" 0.2 1 0 ""\n"2" 0.9 0 1 ""\n',
        "id score n time label\n1 0.2 5 2024-01-01 10:00:00 0\n2 0.9 4 2024-01-01 11:00:00 1\n",
        '"at" "score" "label"\n"1" 2024-01-01 10:00:00 0.2 0\n"2" 2024-01-02 10:00:00 0.9 1\n',
        "score label date time\n1 0.2 0 2024-01-01 10:00:00\n2 0.9 1 2024-01-02 10:00:00\n",
    ],
)
def test_the_columns_of_write_table_stay_under_their_names(text):
    assert scored(read(text)) == [(0.2, 0), (0.9, 1)]


def test_an_empty_last_column_is_told_from_a_trailing_separator():
    rows = read("score\tage\tlabel\tnote\n1\t0.2\t1\t0\t\n2\t0.9\t0\t1\t\n3\t0.5\t0\t1\t\n")
    assert scored(rows) == [(0.2, 0), (0.9, 1), (0.5, 1)]
    rows = read('"n";"score";"label"\n"1";"0.2";"0";\n"2";"0.9";"1";\n')
    assert scored(rows) == [(0.2, 0), (0.9, 1)]


@pytest.mark.parametrize("time", ['"2024-01-01 10:30:00"', "2024-01-01 10:30:00"])
@pytest.mark.parametrize("gap", [" ", "   "])
def test_a_time_between_spaces_is_whole(time, gap):
    rows = read(f"score time label\n0.2{gap}{time} 0\n", time="time")
    assert rows["time"] == ["2024-01-01T10:30:00"]


@pytest.mark.parametrize(("heading", "first", "second"), [("id", 1, 2), ("name", "ann", "bob")])
def test_an_id_is_not_taken_for_a_row_name(heading, first, second):
    with pytest.raises(ValueError, match="line 2: the row should have 3 fields"):
        read(f"{heading},score,label\n{first},0.2,0,1\n{second},0.9,1,0\n")


@pytest.mark.parametrize("block", [16, BLOCK])
def test_quotes_after_a_backslash(block):
    lines = [r'"a \"b\", c",0.2,0', r'"27\"",0.9,1', r'"C:\dir\",0.5,1']
    rows = read("\n".join(["note,score,label", *lines]), segment="note", block=block)
    assert rows["segment"] == ['a "b", c', '27"', "C:\\dir\\"]


def test_ids_that_were_saved_as_floats():
    written = ["7.0", "1e+05", "1.2e+07", "7.10", "12e45", "a.0"]
    assert column("id", written) == ["7", "100000", "12000000", "7.10", "12e45", "a.0"]
    assert column("segment", ["1.0", "1"], segment="segment") == ["1.0", "1"]


@pytest.mark.parametrize("rounded", ["1.23457E+11", "1,23457E+15", "1.2345678901234568e+16"])
def test_an_id_that_lost_digits_is_never_skipped(rounded):
    with pytest.raises(ValueError, match=r"line 3, column 'id'.*lost digits"):
        column("id", ["1", rounded], skip=True)


def test_excel_money():
    assert column("amount", [" $1,250.50 ", " $-   ", " $(5.00)"]) == [1250.5, 0, -5]
    assert column("amount", [" 1.250,50 € ", " -   € ", "- 5,00 € "]) == [1250.5, 0, -5]
    assert column("amount", ["$1,250", "$80"]) == [1250, 80]
    assert read("score;label;amount\n0,5;1;1.250 €\n", amount="amount")["amount"] == [1250]
    for doubtful in ("$1.250", "1,250 KWD"):
        with pytest.raises(ValueError, match="--decimal"):
            column("amount", [doubtful])


@pytest.mark.parametrize(
    "written",
    [
        "20240131T100000+0100",
        "2024-01-31T10:00:00+01:00[Europe/Paris]",
        "2024-01-31 10:00:00 +0100 CET",
        "31/Jan/2024:10:00:00 +0100",
    ],
)
def test_the_times_of_loggers(written):
    assert column("time", [written]) == ["2024-01-31T09:00:00"]


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_a_predicted_class_does_not_outbid_a_vector_of_probabilities(kind):
    vectors = [{"values": [0.8, 0.2]}, None, {"values": [0.4]}, {"values": [0.1, 0.9]}]
    frame = pd.DataFrame({"probability": vectors, "prediction": 0, "label": [0, 0, 0, 1]})
    file = io.BytesIO()
    if kind == "parquet":
        pyarrow.parquet.write_table(pa.table(frame), file)
    else:
        frame.to_json(file, orient="records", lines=True)
    with pytest.raises(ValueError, match=r"'probability\.values\.1', 'prediction'; choose"):
        read(file.getvalue())
    rows = read(file.getvalue(), score=("probability.values.1",), skip=True)
    assert scored(rows) == [(0.2, 0), (0.9, 1)]


@pytest.mark.parametrize("block", [16, BLOCK])
def test_joined_files_whose_columns_swap_are_never_skipped(block):
    text = "score,age,label\n0.2,30,0\nage,score,label\n41,0.9,1\n"
    with pytest.raises(ValueError, match="line 3: the header comes again"):
        read(text, skip=True, block=block)


def test_the_newest_json_file_may_have_no_label_yet():
    first = '{"score": 0.2, "label": 0}\n'
    assert scored(read([first, '{"score": 0.9}\n'])) == [(0.2, 0), (0.9, None)]
    with pytest.raises(ValueError, match="file1: no column 'label'"):
        read([first, '{"score": 0.9, "is_fraud": 1}\n'])
