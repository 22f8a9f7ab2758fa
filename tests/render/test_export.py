import csv
import math
from functools import partial

import pandas as pd
import pytest

from streameval.render.export import export_periods
from tests.render.streams import AWKWARD, full, marked_up, report_of

close = partial(pytest.approx, abs=1e-15)

READERS = {
    "periods.csv": pd.read_csv,
    "periods.TSV": lambda path: pd.read_csv(path, sep="\t"),
    "periods.parquet": pd.read_parquet,
}


@pytest.mark.parametrize("name", READERS)
def test_an_export_holds_every_digit(name, tmp_path):
    export_periods(full(), tmp_path / name)
    table, periods = READERS[name](tmp_path / name), full().periods
    assert list(pd.to_datetime(table.start_time)) == [p.start_time for p in periods]
    assert list(table.status) == [p.status for p in periods]
    assert list(table.roc_auc) == close([p.snapshot.roc_auc for p in periods])
    assert list(table.roc_auc_interval_low) == close(
        [p.snapshot.roc_auc_interval[0] for p in periods]
    )
    assert list(table.precision_at_k) == close([p.precision_at_k for p in periods])
    assert table.total_cost.sum() == pytest.approx(full().overall.total_cost)


@pytest.mark.parametrize("name", READERS)
def test_an_undefined_figure_is_empty_and_not_zero(name, tmp_path):
    export_periods(
        report_of({"score": [0.1, 0.9, 0.4], "label": [0, 1, 0]}, every=2), tmp_path / name
    )
    table = READERS[name](tmp_path / name)
    assert list(table.start_row) == [0, 2]
    assert table.roc_auc[0] == 1
    assert math.isnan(table.roc_auc[1])


@pytest.mark.parametrize("name", READERS)
def test_no_periods_leave_just_the_header(name, tmp_path):
    export_periods(AWKWARD["empty"](), tmp_path / name)
    table = READERS[name](tmp_path / name)
    assert (len(table), "roc_auc" in table) == (0, True)


def test_no_text_of_the_input_reaches_a_spreadsheet(tmp_path):
    export_periods(marked_up(), tmp_path / "periods.csv")
    with (tmp_path / "periods.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert all(name[0].isalpha() for name in header)
    cells = {cell for row in rows for cell in row} - {"True", "False"}
    assert set("".join(cells)) <= set("0123456789.:+-eT")


def test_an_unknown_format_is_refused_and_nothing_written(tmp_path):
    with pytest.raises(ValueError, match=r"end its name in \.csv"):
        export_periods(full(), tmp_path / "periods.xlsx")
    assert not list(tmp_path.iterdir())


def test_an_export_names_the_incidents_of_each_period(tmp_path):
    export_periods(full(), tmp_path / "periods.csv")
    named = pd.read_csv(tmp_path / "periods.csv").incidents.fillna("")
    assert list(named) == [""] * 4 + ["cost6"] * 3 + [""] * 3 + ["ranking12"] * 10


def test_incidents_make_a_frame_and_levels_make_metrics():
    table, figures = full().to_frame("incidents"), full().metrics()
    assert list(table.status) == ["recovered", "open"]
    assert table.onset_time[1] == full().incidents[1].onset_time
    assert (table["before.roc_auc"][1], table["since.roc_auc"][1]) == (0.96, 0.71)
    assert table["since.roc_auc_interval_low"][1] == close(0.66)
    assert (figures["open_incidents"], figures["active_alarms"]) == (1, 2)
    assert figures["now.roc_auc"] == full().now.roc_auc.value
    assert figures["now.recall_interval_high"] == full().now.recall.interval[1]
    assert figures["reference.roc_auc"] == full().reference.roc_auc
