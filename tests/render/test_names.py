"""Users' names and values are only ever text: none is taken for a word of ours, or acts."""

import csv
import io
import re
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streameval as se
from streameval.render import breakdowns, tables
from streameval.render.export import delimited, export_periods, export_table
from tests.render.streams import COST, columns, full, report_of
from tests.render.test_terminal import printed


def report_naming(name):
    """Return a report whose last challenger, dimension, segment and version have this name."""
    rows = columns(600, days=4, share=0.2)
    values = np.resize([name, "~"], 600)
    rows |= {"score": {"~": rows["score"], name: rows["score"] ** 2}}
    rows |= {"segment": {name: values}, "model_version": values}
    return report_of(rows, every="1d", maturity="1d", cost=COST, at="fpr=0.1")


def our_headings():
    found = tables.all_tables(full())
    every = [found["figures"], found["periods"], *breakdowns.by_model(full())]
    headings = {heading for table in every for heading in table.header if 0 < len(heading) < 24}
    return sorted(headings | {"Nowcast", "Usual AUC", "provisional"})


def test_a_name_that_is_one_of_our_headings_is_printed_like_any_other():
    assert "Status" in our_headings()
    for name in our_headings():
        stand_in = re.sub(r"\S", "Q", name)
        letters = cycle(name.replace(" ", ""))  # one by one, as a line may break within the name
        shown = printed(report_naming(stand_in), width=300)
        expected = "".join(next(letters) if letter == "Q" else letter for letter in shown)
        assert printed(report_naming(name), width=300) == expected, name


@pytest.mark.parametrize("separator", [",", "\t"])
def test_no_control_character_is_raw_in_a_csv(separator):
    controls = [*range(9), 11, 12, *range(14, 32), *range(127, 160), 0x202E, 0x2066]
    values = [f"a{chr(code)}b" for code in controls]
    written = delimited(pa.table({"\x1b[2J": values}), separator).decode()
    assert written.splitlines() == [r"\x1b[2J", *(ascii(value)[1:-1] for value in values)]


def test_a_csv_keeps_ordinary_text_as_it_is():
    values = ["two\r\nlines", "a\tb", "東京 café", "می\u200cرود", "\u05d0\u200f", "a\\b", '"x", y']
    written = delimited(pa.table({"value": values})).decode()
    cells = [value for [value] in csv.reader(io.StringIO(written, newline=""))]
    assert cells == ["value", *values]


def test_the_mistakes_and_the_periods_are_inert_in_csv_and_whole_in_parquet(tmp_path):
    name, monitor = "\x1b[2J", se.Monitor(every="1d")
    monitor.add_predictions(
        {"old": [0.9], name: [0.1]},
        id=[name], label=[0], time=[0], segment={name: [name]}, model_version=[name],
    )  # fmt: skip
    export_periods(monitor.report(), tmp_path / "periods.csv")
    for file in ("mistakes.csv", "mistakes.parquet"):
        export_table(monitor.mistakes(), tmp_path / file)
    assert r"models.\x1b[2J.n" in (tmp_path / "periods.csv").read_text()
    assert (tmp_path / "mistakes.csv").read_text().count(r"\x1b[2J") == 4
    assert pq.read_table(tmp_path / "mistakes.parquet")[name].to_pylist() == [name]


@pytest.mark.parametrize("names", [("undefined", "confusion"), ("value", "interval")], ids=str)
def test_models_that_are_named_like_our_keys_keep_their_flat_figures(names):
    scores = dict(zip(names, ([0.9, 0.1], [0.1, 0.9]), strict=True))
    report = report_of({"score": scores, "label": [1, 0]}, every=2)
    assert [report.metrics()[f"models.{name}.roc_auc"] for name in names] == [1, 0]
    assert list(report.to_frame()[f"models.{names[1]}.roc_auc"]) == [0]


def test_a_version_that_is_named_like_the_others_keeps_its_figures():
    versions = ["(all other versions)", "v2", "v3"]
    report = report_of(
        {"score": [0.5] * 3, "label": [0] * 3, "model_version": versions}, max_segments=1
    )
    counts = {name: part.n for name, part in report.versions.items()}
    assert counts == {"(all other versions)": 1, "((all other versions))": 2}


def test_a_dimension_does_not_take_the_heading_of_the_versions():
    monitor = se.Monitor()
    monitor.add_prediction(0.9, label=0, segment={"model_version": "web"}, model_version="v1")
    [row] = monitor.mistakes().to_pylist()
    assert (row["model_version"], row["model_version_segment"]) == ("v1", "web")
