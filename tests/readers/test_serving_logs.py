"""The logs of model servers, whose scores lie deep in a response."""

import base64
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streameval as se
from tests.readers.reading import read

CHANCES, TRUTH = [0.875, 0.25, 0.625, 0.375], [1, 0, 0, 1]


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


def csv(records):
    cells = pd.DataFrame(records).map(lambda cell: cell if type(cell) is str else json.dumps(cell))
    return cells.to_csv(index=False)


def labelled(name, values):
    return [{"label": label, name: value} for label, value in zip(TRUTH, values, strict=True)]


def ranked(chance, negative, positive):
    """The classes and their probabilities, with the likelier first."""
    return sorted([(negative, 1 - chance), (positive, chance)], key=lambda pair: -pair[1])


FORMATS = pytest.mark.parametrize("write", [lines, json.dumps, parquet, csv])


@FORMATS
@pytest.mark.parametrize("pack", [str, in_base64])
def test_json_within_text(write, pack):
    answers = ({"predictions": [{"score": chance}], "model": "v2"} for chance in CHANCES)
    content = write(labelled("response", [pack(json.dumps(own, indent=1)) for own in answers]))
    rows = read(content, segment="Response.Model")
    assert rows.fields.score == ("response.predictions.0.score",)
    assert (rows["score"], rows["segment"]) == (CHANCES, ["v2"] * 4)
    with pytest.raises(ValueError, match=r"did you mean 'response\.predictions\.0\.score'"):
        read(content, score=("response.predictions.0.scor",))


def test_text_within_text():
    answers = (json.dumps({"body": in_base64(json.dumps({"p": chance}))}) for chance in CHANCES)
    assert read(csv(labelled("r", answers)), score=("r.body.p",))["score"] == CHANCES


@pytest.mark.parametrize(("form", "path"), [("{}\n", "out.0"), ("1,{}", "out.1")])
def test_a_response_of_plain_numbers_in_base64(form, path):
    answers = [in_base64(form.format(chance)) for chance in CHANCES]
    assert read(lines(labelled("out", answers)), score=(path,))["score"] == CHANCES


@FORMATS
def test_a_response_with_no_score_is_a_bad_row(write):
    answers = ['{"score": 0.5}', "Bad gateway", '{"score": 0.', '{"score": 0.25}']
    content = write(labelled("response", answers))
    with pytest.raises(ValueError, match=r"column 'response\.score': the value is missing"):
        read(content)
    assert read(content, skip=True)["score"] == [0.5, 0.25]


def test_json_in_a_cell_keeps_its_point_under_decimal_commas():
    text = 'label;response\n1;"{""score"": 1.234}"\n'
    assert read(text, decimal="comma")["score"] == [1.234]


@FORMATS
@pytest.mark.parametrize("classes", [(0, 1), ("ham", "spam")])
def test_entries_are_named_by_class_in_any_order(write, classes):
    answers = [[{"label": c, "prob": p} for c, p in ranked(own, *classes)] for own in CHANCES]
    content, wanted = write(labelled("probs", answers)), f"probs.{classes[1]}.prob"
    assert read(content, score=(wanted,))["score"] == CHANCES
    with pytest.raises(ValueError, match=f"any of '{wanted}'.*choose with --score"):
        read(content)


def test_a_position_is_refused_where_classes_change_places():
    answers = [[list(pair) for pair in ranked(own, "ham", "spam")] for own in CHANCES]
    content = lines(labelled("top", answers))
    assert read(content, score=("top.spam",))["score"] == CHANCES
    with pytest.raises(ValueError, match=r"no column 'top\.0\.1'.*'top\.spam'"):
        read(content, score=("top.0.1",))


@FORMATS
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_list_of_classes_beside_their_scores(write, is_nested):
    pairs = (zip(*ranked(chance, "0", "1"), strict=True) for chance in CHANCES)
    records = labelled("out", [{"classes": list(c), "scores": list(p)} for c, p in pairs])
    if not is_nested:
        records = [{"label": record["label"], **record["out"]} for record in records]
    path = "out.scores.1" if is_nested else "scores.1"
    assert read(write(records), score=(path,))["score"] == CHANCES


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        (pa.map_(pa.int64(), pa.float32()), "probs.1"),
        (pa.list_(pa.struct([("label", pa.int64()), ("p", pa.float32())])), "probs.1.p"),
    ],
)
def test_typed_classes_keep_a_float32_as_it_is_printed(kind, path):
    probs = pa.array([[(1, 0.7), (0, 0.3)], [(0, 0.9), (1, 0.1)]], kind)
    report = se.evaluate({"label": [1, 0], "probs": probs}, score=path, threshold=0.7)
    assert (report.overall.confusion.tp, report.overall.confusion.fp) == (1, 0)


def test_a_response_is_left_alone_if_another_column_has_the_score():
    rows = read('label,churn_prob,response\n1,0.5,"{""score"": 0.25}"\n')
    assert rows["score"] == [0.5]


def test_other_lists_keep_their_positions():
    rows = labelled("out", [[[0.5, 0.5], [1 - chance, chance]] for chance in CHANCES])
    assert read(lines(rows), score=("out.1.1",))["score"] == CHANCES
    rows = labelled("out", [[{"label": "spam", "p": chance}] for chance in CHANCES])
    assert read(lines(rows), score=("out.0.p",))["score"] == CHANCES


@pytest.mark.parametrize("key", ["eventId", "inferenceId"])
def test_a_sagemaker_capture_needs_no_flags(tmp_path, key):
    captured = [
        {
            "captureData": {"endpointOutput": {"data": in_base64(json.dumps({"score": chance}))}},
            "eventMetadata": {"eventId": f"own{n}", "inferenceTime": f"2025-05-0{n}T08:00:00Z"}
            | {key: f"e{n}"},
        }
        for n, chance in enumerate(CHANCES, 1)
    ]
    truths = [
        {
            "groundTruthData": {"data": str(label), "encoding": "CSV"},
            "eventMetadata": {"eventId": f"e{n}"},
        }
        for n, label in enumerate(TRUTH, 1)
    ]
    (tmp_path / "capture").write_text(lines(captured))
    (tmp_path / "truth").write_text(lines(truths))
    for silence in ("unknown", "negative"):
        report = se.evaluate(
            tmp_path / "capture", labels=tmp_path / "truth", every="1d", silence=silence
        )
        assert (report.overall.roc_auc, len(report.periods)) == (0.75, 4)
