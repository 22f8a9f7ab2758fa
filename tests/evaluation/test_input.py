"""What counts as a valid column, label, time or setting, and what is said of the rest."""

import json
import math
import pickle
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streameval as se
from streameval.evaluation.times import as_duration, as_span, as_times

COLUMNS = {
    "list": list,
    "generator": iter,
    "numpy": np.array,
    "pandas": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "pandas nullable": lambda values: pd.Series(values).convert_dtypes(),
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow dictionary": lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
    "arrow chunks": lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
}
every_column = pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)


@every_column
@pytest.mark.parametrize(
    ("y", "options"),
    [
        ([0, 1, 0, 1], {}),
        ([-1, 1, -1, 1], {}),
        ([0.0, 1.0, 0.0, 1.0], {}),
        ([False, True, False, True], {}),
        ([1, 0, 1, 0], {"positive": 0}),
        (["z", "a", "z", "a"], {"positive": "a"}),
        (
            ["ok", "lost", "fine", "stolen"],
            {"positive": ["lost", "stolen"], "negative": ("ok", "fine")},
        ),
    ],
)
def test_columns_and_labels(column, y, options):
    ev = se.Evaluator(cost=se.Cost(fp=5, fn="amount"), window="1h", **options)
    ev.update_many(
        column(y),
        column([0.1, 0.4, 0.6, 0.9]),
        column([1, 1, 3, 1]),
        amount=column([1.5, 20.5, 3.0, 4.0]),
        time=column([datetime(2026, 1, 1, 0, minute) for minute in range(4)]),
        decision=column([False, False, True, True]),
    )
    assert (ev.roc_auc, ev.total_cost, ev.mean_cost) == (0.625, 35.5, 35.5 / 6)
    assert ev.savings == 1 - 35.5 / 20


@every_column
@pytest.mark.parametrize("name", ["y_true", "score", "weight", "amount", "time"])
def test_a_null_is_refused_with_its_row(column, name):
    ev = se.Evaluator(cost=se.Cost(fn="amount"), window="1h")
    columns = dict.fromkeys(["y_true", "score", "weight", "amount", "time"], (1, 1, 1))
    with pytest.raises(ValueError, match=f"row 1: {name.replace('y_true', 'label')}"):
        ev.update_many(**columns | {name: column([1, None, 1])})
    assert ev.n == 0


def test_a_masked_value_is_missing():
    with pytest.raises(ValueError, match="row 1: score None"):
        se.Evaluator().update_many([0, 1], np.ma.array([0.1, 0.2], mask=[False, True]))


@pytest.mark.parametrize(
    ("y", "score", "extra", "message"),
    [
        ([0, 1], [0.1, math.inf], {}, "row 1: score inf is not a finite"),
        ([0, 1], [0.1, "0.2"], {}, "row 1: score '0.2' is not a finite"),
        ([0, 2], [0.1, 0.2], {}, "row 1: label 2 .* positive="),
        (["0", "1"], [0.1, 0.2], {}, "row 0: label '0' .* positive="),
        ([0, 1, -1], [0.1, 0.2, 0.3], {}, "row 2: label -1 is neither"),
        ([0, 1], [0.1], {}, "label has 2 rows but score has 1"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], {}, "score .0.9, 0.1. is not a finite"),
        ([0, 1], np.eye(2), {}, "predict_proba"),
        ([0, 1], [0.1, 0.2], {"weight": [1, -1]}, "row 1: weight -1"),
        ([0, 1], [0.1, 0.2], {"weight": [1, 1e308]}, "scale the weights down"),
        ([0, 1], [0.1, 0.2], {"weight": [1, 5e-324]}, "scale the weights up"),
        ([0, 1], [0.1, 0.2], {"amount": [1, math.nan]}, "row 1: amount nan"),
        ([0, 1], [0.1, 0.2], {"time": [0, 1.7e12]}, "row 1: time .* seconds since 1970"),
        ([0, 1], [0.1, 0.2], {"decision": ["no", "yes"]}, "row 0: decision 'no'"),
        ([0, 1], 0.5, {}, "score must be a column"),
    ],
)
def test_errors_name_the_row_the_value_and_the_remedy(y, score, extra, message):
    with pytest.raises((ValueError, TypeError), match=message) as caught:
        se.Evaluator().update_many(y, score, **extra)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_third_label_is_an_error_but_a_refused_batch_teaches_none():
    ev = se.Evaluator(positive="fraud")
    with pytest.raises(ValueError, match="score"):
        ev.update_many(["typo"], [math.nan])
    ev.update("ok", 0.1)
    with pytest.raises(
        ValueError, match=r"'Fraud' is neither positive \('fraud'\) nor negative \('ok'\)"
    ):
        pickle.loads(pickle.dumps(ev)).update("Fraud", 0.9)


def test_the_callers_arrays_are_neither_changed_nor_kept():
    y, score = np.array([1, 0, 1]), np.array([0.9, 0.5, 0.7])
    for ev in (se.Evaluator(), se.Evaluator(window=9)):
        columns = y.copy(), score.copy()
        ev.update_many(*columns)
        assert columns[1].tolist() == score.tolist()
        columns[1][:] = 0
        assert ev.roc_auc == 1


def test_amounts_are_known_only_while_every_row_has_one():
    ev = se.Evaluator(window=2)
    ev.update(1, 0.9)
    ev.update(1, 0.9, amount=30)
    assert ev.confusion.amounts is None
    ev.update(1, 0.1, amount=10)
    assert ev.confusion.amount_recall == 0.75


@pytest.mark.parametrize(
    "options",
    [
        {"window": 0},
        {"window": 2.5},
        {"window": True},
        {"window": "1 month"},
        {"window": "1M"},
        {"window": 5, "half_life": 5},
        {"half_life": "-1h"},
        {"max_bins": 1},
        {"threshold": math.nan},
        {"cost": 5},
        {"positive": "a", "negative": "a"},
        {"positive": []},
    ],
    ids=str,
)
def test_bad_settings_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        se.Evaluator(**options)


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ({}, {"threshold": 0.9}, "threshold differs"),
        ({}, {"cost": se.Cost(fp=2)}, "cost differs"),
        ({}, {"max_bins": 8}, "max_bins differs"),
        ({}, {"window": 5}, "window differs"),
        ({}, {"positive": 0}, "labels differ"),
        ({"window": 5}, {"window": 5}, "cannot merge windows"),
    ],
)
def test_unlike_evaluators_do_not_merge(ours, theirs, message):
    with pytest.raises(ValueError, match=message):
        se.Evaluator(**ours).merge(se.Evaluator(**theirs))


@pytest.mark.parametrize("options", [{"window": 5}, {"half_life": 5}])
def test_revert_needs_the_whole_stream(options):
    with pytest.raises(ValueError, match="no window or half_life"):
        se.Evaluator(**options).revert(1, 0.5)


def test_a_snapshot_is_strict_json_and_explains_each_null():
    ev = se.Evaluator()
    for row in [(0, 0.1), (1, 0.2), (1, 0.9), (0, 0.3)]:
        figures = json.loads(json.dumps(ev.snapshot().to_dict(), allow_nan=False))
        nulls = {name for name, value in figures.items() if value in (None, [None, None])}
        assert nulls - {"amounts"} == set(figures["undefined"])
        assert se.Snapshot.from_dict(figures) == ev.snapshot()
        ev.update(*row)


LISBON = ZoneInfo("Europe/Lisbon")
SUMMER = datetime(2026, 7, 1, tzinfo=LISBON)


@pytest.mark.parametrize(
    "values",
    [
        [SUMMER],
        [SUMMER.astimezone(UTC)],
        [datetime(2026, 7, 1)],
        [date(2026, 7, 1)],
        [SUMMER.timestamp()],
        [np.datetime64("2026-07-01")],
        *(np.array(["2026-07-01"], f"datetime64[{unit}]") for unit in ("M", "D", "s", "us", "ns")),
        *(
            make([time])
            for make in (pd.Series, pl.Series, pa.array)
            for time in (SUMMER, datetime(2026, 7, 1))
        ),
    ],
    ids=lambda values: type(values).__name__,
)
def test_every_spelling_of_a_time(values):
    assert as_times(values, "Europe/Lisbon").tolist() == [SUMMER.timestamp() * 1e6]


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "Australia/Lord_Howe", "America/St_Johns"])
def test_zoneless_times_across_clock_changes(zone):
    wall = np.arange("2026-03-01", "2026-04-10", np.timedelta64(25, "m"), "datetime64[s]")
    expected = [time.replace(tzinfo=ZoneInfo(zone)).timestamp() * 1e6 for time in wall.tolist()]
    assert as_times(wall, zone).tolist() == expected


def test_durations():
    for value in (
        "90m",
        "1.5h",
        "1h30m",
        "90min",
        "5400s",
        timedelta(minutes=90),
        np.timedelta64(90, "m"),
    ):
        assert as_duration(value, "window") == 5_400_000_000
    assert [as_span(value, "window").to_plain() for value in ("5000", 1e4, "48h")] == [
        5000,
        10_000,
        "2d",
    ]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_a_table_of_one_column_is_a_column(table):
    ev = se.Evaluator()
    ev.update_many(table({"y": [0, 1]}), table({"score": [0.1, 0.9]}))
    assert ev.roc_auc == 1


def test_an_error_is_one_line():
    with pytest.raises(TypeError, match="score must be a column") as caught:
        se.Evaluator().update_many([1], pa.table({"score": [0.1]}))
    assert "\n" not in str(caught.value)


def test_decimal_labels_are_numbers():
    ev = se.Evaluator()
    ev.update_many(pa.array([0, 1], pa.decimal128(1)), [0.1, 0.9])
    assert pickle.loads(pickle.dumps(ev)).roc_auc == 1


def test_pandas_na_is_no_amount_row_by_row_too():
    ev = se.Evaluator()
    for amount in pd.Series([5, None], dtype="Int64"):
        ev.update(1, 0.9, amount=amount)
    assert (ev.n, ev.confusion.amounts) == (2, None)
