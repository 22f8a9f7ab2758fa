"""A file as people save it reads like a clean one, or is refused with its place and cause."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from streameval.readers import records as json_reader
from streameval.readers.limits import MAX_COLUMNS, MAX_DEPTH, MAX_LINE, SAMPLE_ROWS
from tests.readers.reading import read

CLEAN = "score,label,segment\n0.25,0,café\n0.75,1,web\n0.5,1,web\n"
EXPECTED = {"score": [0.25, 0.75, 0.5], "label": [0, 1, 1], "segment": ["café", "web", "web"]}
FRAME = pd.DataFrame(EXPECTED)
HEADER, BODY = CLEAN.split("\n", 1)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "lined up": FRAME.to_string(index=False),
    "decimal commas": FRAME.to_csv(sep=";", decimal=",", index=False),
    "quoted decimal commas": FRAME.to_csv(decimal=",", index=False),
    "all quoted": FRAME.to_csv(quoting=1, index=False),
    "quoted with spaces": FRAME.to_csv(quoting=1, index=False).replace(",", " , "),
    "stray spaces": CLEAN.replace(",", " , "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title": "Model score and label report\n\n" + CLEAN,
    "padded title": "Score,,\nExported,2024-01-31,\n,,\n" + CLEAN,
    "comments": "# score label segment\n# by: risk, fraud, ops\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy header": "# " + CLEAN.replace(",", " "),
    "blank rows": CLEAN.replace("\n0.75", "\n\n  \n,,\n0.75") + ",,\n",
    "capitals": "SCORE, Label ,Segment\n" + BODY,
    "pandas index": FRAME.to_csv(),
    "r index": '"score" "label" "segment"\n"1" 0.25 0 "café"\n"2" 0.75 1 "web"\n"3" 0.5 1 "web"\n',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "header again": CLEAN.replace("\n0.5,", f"\n\ufeff{HEADER}\n0.5,"),
    "line break in a value": FRAME.assign(note=['a\n"b",c', "", '5" disk']).to_csv(index=False),
    "gzip": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "lz4": pa.compress(CLEAN.encode(), "lz4", asbytes=True),
    "zip": zipped(a=CLEAN),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json array": FRAME.to_json(orient="records"),
    "indented json": FRAME.to_json(orient="records", indent=2).encode("utf-16"),
    "json objects": "\n".join(json.dumps(row, indent=2) for row in FRAME.to_dict("records")),
    "json text": FRAME.astype(str).to_json(orient="records", lines=True),
    "parquet": FRAME.to_parquet(),
    "gzipped parquet": gzip.compress(FRAME.to_parquet()),
}


@pytest.mark.parametrize("way", [{}, {"block": 1}, {"pipe": True, "block": 17}], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(form, way):
    rows = read(FORMS[form], segment="segment", **way)
    assert {field: rows[field] for field in EXPECTED} == EXPECTED


def test_several_files_may_differ_in_form():
    reordered = FRAME[["segment", "label", "score"]].to_csv(index=False).upper()
    rows = read([FORMS["decimal commas"], FORMS["parquet"], HEADER, reordered], id="")
    assert rows["score"] == EXPECTED["score"] * 3
    with pytest.raises(ValueError, match="file1: no column 'score'"):
        read([CLEAN, "probability,label\n0.5,1\n"])


def test_the_separator_of_hive_is_text():
    rows = read(CLEAN.replace(",", "\x01"), segment="segment", separator="\x01")
    assert {field: rows[field] for field in EXPECTED} == EXPECTED


def test_flags_for_the_separator_and_the_encoding():
    text = "score:label:s\n0.5:1:Москва\n".encode("koi8-r")
    assert read(text, segment="s", separator=":", encoding="koi8-r")["segment"] == ["Москва"]


@pytest.mark.parametrize("block", [1, 2**20])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("high,1,x", "line 7, column 'score': 'high' is not a finite number"),
        (",1,x", "line 7, column 'score': the value is missing"),
        ("NaN,1,x", "line 7, column 'score': 'NaN' stands for no value"),
        ("0.5,2,x", "line 7, column 'label': '2' is neither"),
        ("0.5,1", "line 7: the row should have 3 fields, not 2"),
        ("0,5,1,x", "line 7: the row should have 3 fields, not 4.*must be in quotes"),
        ('0.5,1,"x', r'line 7: a quote \("\) opens'),
        ("Total,1,", "line 7: the row looks like a total"),
    ],
)
def test_a_bad_row_is_named_or_skipped(row, message, block):
    text = f'Title\nscore,label,note\n0.1,0,"two\nlines"\n\n0.2,1,x\n{row}\n0.3,0,"y"\n'
    with pytest.raises(ValueError, match=f"file0, {message}.*--skip-invalid"):
        read(text, block=block)
    rows = read(text, block=block, skip=True)
    assert (rows["score"], rows["place"], rows.skipped) == ([0.1, 0.2, 0.3], [3, 6, 8], 1)


@pytest.mark.parametrize(
    "text", ["label,score\n1,0,5\n0,0,25\n", "id,label,score\n1,1,0,5\n2,0,0,2\n"]
)
def test_an_unquoted_decimal_comma_is_not_taken_for_row_names(text):
    with pytest.raises(ValueError, match="must be in quotes"):
        read(text)


def test_stray_quotes_swallow_no_rows():
    rows = read("score,label,note\n0.1,0,x\n" + '5","b\n' * 3000 + "0.9,1,y\n", skip=True)
    assert (rows["score"], rows.skipped) == ([0.1, 0.9], 3000)


def test_a_type_may_change_deep_in_a_file():
    early = [{"id": 1, "score": 1, "label": True}] * 1200
    late = [{"id": "007", "score": "0.5", "label": 0}, {"id": 10**30, "score": 0.25}]
    text = "".join(json.dumps(record) + "\n" for record in early + late)
    for form in (text, json.dumps(early + late)):
        rows = read(form, id="id", block=10_000)
        assert rows["id"][-3:] == ["1", "007", str(10**30)]
        assert (rows["score"][-3:], rows["label"][-3:]) == ([1, 0.5, 0.25], [1, 0, None])


def test_regular_json_lines_are_left_to_arrow(monkeypatch):
    scores = np.random.default_rng(0).random(3_000).tolist()
    rows = ({"id": n, "m": {"p": p}, "label": n % 2 * 1.0} for n, p in enumerate(scores))
    built = mock.Mock(wraps=json_reader._column)
    monkeypatch.setattr(json_reader, "_column", built)
    found = read("".join(json.dumps(row) + "\n" for row in rows), id="id", score=("m.p",))
    assert (found["score"], found["id"][-1], found["label"][:2]) == (scores, "2999", [0, 1])
    assert all(len(call.args[0]) <= SAMPLE_ROWS for call in built.call_args_list)


@pytest.mark.parametrize("block", [5_000, 2**20])
def test_a_json_field_may_be_null_for_long(block):
    line = '{"score": 0.5, "label": null, "at": null}\n'
    last = '{"score": 0.5, "label": 1, "at": "2024-01-31T10:00:00+01:00"}\n'
    rows = read(line * 600 + last, label_time="at", block=block)
    assert rows["label"] == [None] * 600 + [1]
    assert rows["label_time"] == [None] * 600 + ["2024-01-31T09:00:00"]


def test_json_lines_keep_the_text_of_names_and_take_no_truth_value_for_a_number():
    line = '{"score": 0.5, "label": 1, "s": 1.10}\n'
    assert read(line * 2, segment="s")["segment"] == ["1.10"] * 2
    with pytest.raises(ValueError, match="'true' is not a finite number"):
        read(line.replace("0.5", "true") * 2)


@pytest.mark.parametrize(
    "cell", ["[0.2,0.8]", "[0.2 , 0.8]", "[0.2 0.8]", "[0,2; 0,8]", "(0,2, 0,8)"]
)
def test_a_list_in_a_cell_may_have_decimal_commas(cell):
    assert read(f"p\tlabel\n{cell}\t1\n", score=("p.1",))["score"] == [0.8]


def test_dotted_paths():
    records = [{"model": {"p": [0.75, 0.25], "score": 0.5}, "a.b": 1}] * 2
    lines = "".join(json.dumps(record) + "\n" for record in records)
    assert read(lines, score=("model.p.1",), label="a.b")["score"] == [0.25, 0.25]
    parquet = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_pylist(records), parquet)
    for form in (lines, parquet.getvalue()):
        rows = read(form, label="a.b")
        assert (rows.fields.score, rows["score"], rows["label"]) == (
            ("model.score",),
            [0.5] * 2,
            [1] * 2,
        )


def test_a_json_field_may_first_come_late_but_must_come():
    text = '{"score": 0.5}\n' * 1200
    assert read(text + '{"score": 0.5, "y": 1}\n', label="y")["label"][-2:] == [None, 1]
    with pytest.raises(ValueError, match="no column 'y' for --label"):
        read(text, label="y")


def test_json_numbers_keep_their_point_under_decimal_commas():
    text = '{"score": 1.234, "label": 1}\n{"score": "0,5", "label": 1}\n'
    assert read(text, decimal="comma")["score"] == [1.234, 0.5]
    with pytest.raises(ValueError, match="--decimal comma"):
        read(text)


@pytest.mark.parametrize("block", [1, 2**20])
def test_brackets_and_quotes_within_the_text_of_an_array_end_no_record(block):
    notes = ['}, {"', "\\", '\\"]', "é\n["]
    records = [{"score": 0.5, "label": 1, "note": note, "more": [{}]} for note in notes]
    text = json.dumps(records, indent=1, ensure_ascii=False)
    assert read(text, segment="note", block=block)["segment"] == notes


@pytest.mark.parametrize("second", ["7", '"text"', "}", '{"score": 0.5, "note": "open}'])
def test_a_broken_record_of_an_array_is_never_skipped(second):
    good = '{"score": 0.5, "label": 1}'
    with pytest.raises(ValueError, match="file0: record 2 is not"):
        read(f"[{good}, {second}, {good}]", skip=True)


def test_a_broken_json_line_is_named_or_skipped():
    good = '{"score": 0.5, "label": 1}\n'
    text = good[9:] + good * 3 + "[1]\n"
    with pytest.raises(ValueError, match="line 1: the line is not valid JSON"):
        read(text)
    assert read(text, skip=True)["place"] == [2, 3, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "file0 is empty"),
        ("\n \n", "file0 is empty"),
        ("[{}]", "file0: there are no records"),
        (gzip.compress(CLEAN.encode())[:-12], "file0 is cut off or damaged"),
        (FORMS["zstd"][:-4], "cut off or damaged"),
        (FORMS["parquet"][:-20], "cut off or damaged"),
        (FORMS["json array"][:-1], "never closes"),
        (FORMS["json array"][:-9], "record 3 is not valid JSON"),
        (FRAME.to_json(), 'orient="records"'),
        ("// a comment\n" + FORMS["indented json"].decode("utf-16"), "JSON from line 2"),
        ("p,kind\n0.5,fraud\n0.5,amount\n", "The columns are 'p', 'kind'"),
        (zipped(a=CLEAN, b=CLEAN), "unzip it"),
        (zipped(**{"[Content_Types].xml": ""}), "is not a workbook that can be read"),
        (bytes(range(1, 256)) + b"\0", "is not text"),
        (BODY, "has no header"),
        ("score,score,label\n1,2,1\n", "the same name"),
        (CLEAN + "x" * (MAX_LINE + 1), "line 5: the line is longer than the limit"),
        ("x" * (MAX_LINE + 1), "longer than the limit"),
        ('[{"a": "' + "x" * 3 * MAX_LINE, "longer than the limit"),
        ("score,label" + ",x" * MAX_COLUMNS, "20,000 columns"),
        ('[{"a":' + "[" * 100_000 + "]" * 100_000 + "}]", "nested deeper"),
        (FORMS["json lines"] + '{"a":' + "[" * MAX_DEPTH + "]" * MAX_DEPTH + "}", "nested deeper"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",  # archives hold the time
)
def test_what_cannot_be_read_says_why(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    "header",
    [
        "y_score,y_true",
        "Probability,Class",
        "y_pred_proba,isFraud",
        "predictions,labels",
        "p,Actual",
    ],
)
def test_usual_names_are_found_and_the_choice_is_told(header):
    score, label = header.split(",")
    rows = read(f"{header}\n0.5,1\n")
    assert rows.notices[0].endswith(f"reading --score '{score}', --label '{label}'")


def test_a_predicted_class_gives_way_to_a_probability():
    assert read("y_pred,y_prob,y_true\n1,0.75,1\n")["score"] == [0.75]


@pytest.mark.parametrize(
    ("score", "verdict", "whole"),
    [
        ("out.score", "out.label", 1),
        ("score", "verdict", 1),
        ("confidence", "x", 1),
        ("score", "pred", 100),
    ],
)
def test_a_confidence_is_known_by_other_names_and_as_a_percentage(score, verdict, whole):
    rows = [(1, 1, 0.75), (0, 0, 1), (1, 0, 0.5)]
    text = f"truth,{verdict},{score}\n" + "".join(f"{y},{c},{p * whole}\n" for y, c, p in rows)
    with pytest.raises(ValueError, match=f"pass --predicted-class {verdict}"):
        read(text, score=(score,))
    assert read(text, score=(score,), predicted_class="")["score"][1] == whole


@pytest.mark.parametrize(("positive", "score"), [("1", 0.25), ("2", 0.75)])
def test_columns_for_the_classes_1_and_2(positive, score):
    rows = "1,0.25,0.75\n2,0.25,0.75\n"
    assert read("label,prob_1,prob_2\n" + rows, positive=(positive,))["score"] == [score] * 2
    with pytest.raises(ValueError, match="any of 'prob_0', 'prob_1'"):
        read("label,prob_0,prob_1\n" + rows, positive=(positive,))


def test_a_usual_score_may_start_with_many_bad_rows():
    assert read("score,label\n" + "pending,0\n" * 1_200 + "0.5,1\n", skip=True)["score"] == [0.5]


def test_two_candidates_are_both_listed():
    with pytest.raises(ValueError, match="any of 'Score', 'Probability'; choose with --score"):
        read("Score,Probability,label\n1,0.5,1\n")


def test_a_space_in_a_name_does_not_separate():
    text = "Case,True Result,Result Probability\n1,0,0.25\n2,1,0.75\n"
    assert read(text)["score"] == [0.25, 0.75]
    with pytest.raises(ValueError, match="columns are 'Case', 'Real Result', 'Result Probability'"):
        read(text.replace("True", "Real"))


def test_a_single_column_is_not_taken_for_a_continental_one():
    assert read("score\n1.234\n", needed={"score": ""})["score"] == [1.234]


def test_a_wider_header_below_a_table_does_not_hide_its_rows():
    text = "score,label\n" + "0.5,1\n" * 30 + "score,label,time\n" + "0.5,1,7\n" * 30
    with pytest.raises(ValueError, match="line 32: the row should have 2 fields"):
        read(text)


def saved(save, *arguments):
    save(file := io.BytesIO(), *arguments)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("a NumPy array", saved(np.save, np.ones(3))),
        ("a NumPy array", saved(np.savez, np.ones(3))),
        ("a pickle", saved(FRAME.to_pickle)),
        ("an ORC file", saved(lambda file: FRAME.to_orc(file))),
        ("a Stata", saved(lambda file: FRAME.to_stata(file, version=118))),
        ("an ARFF file", b"% notes\n\n@RELATION log\n@attribute score numeric\n@data\n0.5\n"),
        ("an Avro file", b"Obj\x01\x04\x16avro.schema"),
        ("saved R data", gzip.compress(b"X\n\0\0\0\3\0\4")),
        ("XML or HTML", FRAME.to_html().encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(kind, content):
    with pytest.raises(ValueError, match=f"file0 is {kind}.*save it as CSV or Parquet"):
        read(content)


def test_a_misspelled_name_gets_a_suggestion():
    with pytest.raises(ValueError, match=r"did you mean 'segment'.*'score', 'label', 'segment'"):
        read(CLEAN, segment="segmnet")
