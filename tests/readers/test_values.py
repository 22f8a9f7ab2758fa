"""Numbers, labels, times and ids, as people write them."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.errors import in_flags
from streameval.readers.convert import Converter
from streameval.readers.fields import Fields, Spelling
from streameval.readers.records import BadJson, parse_records, to_table
from tests.readers.reading import column, read, values


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_scores_are_read_to_the_last_bit(scores, comma):
    cells = [repr(score).replace(".", "," if comma else ".") for score in [0.5, *scores]]
    assert column("score", cells)[1:] == scores


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.50", "12"], [1234.5, 12]),
        (["1.234,50", "1.234"], [1234.5, 1234]),
        (["1,234", "7", "0.5"], [1234, 7, 0.5]),
        (["1,234", "7", "0,5"], [1.234, 7, 0.5]),
        (["1.234", "7", "1.234.567"], [1234, 7, 1234567]),
        (["1.234", "7"], [1.234, 7]),
        (["1 234,5", "1\u00a0234,5", "1\u202f234"], [1234.5, 1234.5, 1234]),
        (["1'234.50", "12,34,567.00"], [1234.5, 1234567]),
        (["$1,234.50", "-$5", "$-5", "($5.25)", "5.25-"], [1234.5, -5, -5, -5.25, -5.25]),
        (["12,50 €", "EUR 3", "R$ 1.000,00", "\u22124,5"], [12.5, 3, 1000, -4.5]),
        (["", "NA", "nan", " 5 "], [None, None, None, 5]),
    ],
)
@pytest.mark.parametrize("block", [1, 2**20])
def test_amounts(cells, expected, block):
    assert column("amount", cells, block=block) == expected


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize(
    ("cells", "line"),
    [(["7", "1,234"], 3), (["1.234 €", "7"], 2), (["0.5", "0,5"], 3), (["0,5", "1", "0.5"], 4)],
)
def test_a_number_with_two_readings_asks_for_the_flag(cells, line, skip):
    with pytest.raises(ValueError, match=f"line {line}, column 'amount'.*--decimal comma"):
        column("amount", cells, skip=skip)


def test_the_flag_settles_it():
    assert column("amount", ["1,234"], decimal="point") == [1234]
    assert column("score", ["1,234", "1.234"], decimal="comma") == [1.234, 1234]


def test_a_point_is_doubted_beside_decimal_commas():
    with pytest.raises(ValueError, match=r"'1\.234' may hold"):
        read("score;label;amount\n0,5;1;1.234\n", amount="amount")


@pytest.mark.parametrize("cell", ["inf", "1e999", "1,2,3", "0x10", "1_0", "about 5", "$5", "1.2.3"])
def test_other_text_is_no_score(cell):
    with pytest.raises(ValueError, match=r"line 3, column 'score'.*not a finite number"):
        column("score", ["0.5", cell])


def test_percentages():
    assert column("score", ["12.5%", "7 %"]) == [0.125, 0.07]


def test_mixed_currencies_are_pointed_out():
    rows = read("score,label,amount\n0.5,1,$5\n0.5,0,5 €\n", amount="amount")
    assert "'$', '€' are added up unconverted" in rows.notices[-1]


@pytest.mark.parametrize(
    "cells",
    [
        *(["1", "0"], ["1.0", "0.0"], ["1,0", "0,0"], ["+1", "-1"], ["TRUE", "false"]),
        *(["Yes", "NO"], ["Fraud", " legit "], ["true", "0"], ["t", "f"]),
    ],
)
def test_usual_labels(cells):
    assert column("label", [*cells, "", "NA", cells[0].upper()]) == [1, 0, None, None, 1]


def test_other_labels_ask_for_the_positive_class():
    with pytest.raises(ValueError, match=r"'Good', 'Poor'.*--positive"):
        column("label", ["Good", "Poor"])
    assert column("label", ["Good", "Poor", ""], positive=("poor",)) == [0, 1, None]
    assert column("label", ["0", "1"], positive=("0",)) == [1, 0]
    assert column("label", ["none", "stolen"], positive=("stolen",)) == [0, 1]
    assert column("label", list("abcd"), positive=("a", "c"), negative=("b", "d")) == [1, 0, 1, 0]


@pytest.mark.parametrize("third", ["2", "-1", "maybe", "yes"])
@pytest.mark.parametrize("block", [1, 2**20])
def test_a_third_label_lists_the_values_seen(third, block):
    with pytest.raises(ValueError, match=f"line 4.*values seen: '1', '0', '{third}'"):
        column("label", ["1", "0", third], block=block)


def test_skipping_never_chooses_a_class():
    assert column("label", ["1", "oops", "0"], skip=True) == [1, 0]
    for cells, positive in [(["1", "-1", "0"], ()), (["a", "b", "c"], ("a",))]:
        with pytest.raises(ValueError, match="line 4"):
            column("label", cells, positive=positive, skip=True)


def test_decisions_mean_flagged_whatever_the_positive_label():
    text = "score,label,d\n0.5,Poor,Good\n0.5,Good,Poor\n0.5,Good,TRUE\n0.5,Good,\n"
    assert read(text, decision="d", positive=("Poor",))["decision"] == [0, 1, 1, None]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-01-31T13:04:05", "2024-01-31T13:04:05"),
        ("2024-01-31 13:04:05.123456789", "2024-01-31T13:04:05.123456"),
        ("2024-01-31T13:04:05Z", "2024-01-31T13:04:05"),
        ("2024-01-31T13:04:05-05:30", "2024-01-31T18:34:05"),
        ("2024-01-31 13:04:05 UTC", "2024-01-31T13:04:05"),
        ("2024-01-31", "2024-01-31T00:00:00"),
        ("2024/1/5", "2024-01-05T00:00:00"),
        ("31.01.2024 13:04", "2024-01-31T13:04:00"),
        ("1/31/2024 12:04:05 AM", "2024-01-31T00:04:05"),
        ("1/31/24 1:04 pm", "2024-01-31T13:04:00"),
        ("5 Jan 2024", "2024-01-05T00:00:00"),
        ("January 5, 2024", "2024-01-05T00:00:00"),
        ("Wed, 31 Jan 2024 13:04:05 +0100", "2024-01-31T12:04:05"),
        ("1706706245", "2024-01-31T13:04:05"),
        ("1706706245.25", "2024-01-31T13:04:05.250000"),
        ("1706706245250", "2024-01-31T13:04:05.250000"),
        ("1706706245250000000", "2024-01-31T13:04:05.250000"),
        ("90", "1970-01-01T00:01:30"),
        ("0,5", "1970-01-01T00:00:00.500000"),
    ],
)
def test_times(cell, expected):
    assert column("time", [cell, ""]) == [expected, None]


@given(
    st.lists(st.datetimes(datetime(1000, 1, 2), datetime(9999, 1, 1)), min_size=1, max_size=8),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m-%d-%Y", "%d %b %Y", "%B %d, %Y"]),
    st.sampled_from([" %H:%M:%S.%f", "T%H:%M:%S.%f%z", " %I:%M:%S.%f %p %z"]),
    st.integers(-1400, 1400),
)
def test_any_time_reads_back(times, day, clock, offset):
    zone = timezone(timedelta(minutes=offset)) if "%z" in clock else UTC
    times = [time.replace(tzinfo=zone) for time in [*times, datetime(2024, 1, 31)]]
    expected = [time.astimezone(UTC).replace(tzinfo=None).isoformat() for time in times]
    assert column("time", [time.strftime(day + clock) for time in times]) == expected


def test_only_zoneless_times_are_in_the_time_zone():
    cells = ["2024-07-01 12:00", "2024-07-01 12:00Z", "1719835200"]
    noon = "2024-07-01T12:00:00"
    assert column("time", cells, timezone="Europe/Berlin") == ["2024-07-01T10:00:00", noon, noon]


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize(("proof", "first"), [("13/02/2024", "02-01"), ("02/13/2024", "01-02")])
def test_a_late_row_proves_the_order_of_the_early_ones(proof, first, pipe):
    times = column("time", ["01/02/2024"] * 1500 + [proof], block=4000, pipe=pipe)
    assert times == [f"2024-{first}T00:00:00"] * 1500 + ["2024-02-13T00:00:00"]


@pytest.mark.parametrize(
    ("cells", "time_format", "first"),
    [
        (["01/02/2024"], "day-first", "2024-02-01"),
        (["01/02/2024"], "month-first", "2024-01-02"),
        (["01/02/2024"], "%d/%m/%Y", "2024-02-01"),
        (["13/01/24"], "day-first", "2024-01-13"),
        (["45322", "45323.5"], "excel", "2024-01-31"),
        (["20240131"], "%Y%m%d", "2024-01-31"),
        (["20240131000000"], "%Y%m%d%H%M%S", "2024-01-31"),
        (["45322"], "s", "1970-01-01"),
    ],
)
def test_a_time_with_two_readings_asks_for_the_flag(cells, time_format, first):
    with pytest.raises(ValueError, match=r"line 2, column 'time'.*--time-format"):
        column("time", cells, skip=True)
    assert column("time", cells, time_format=time_format)[0].startswith(first)


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["13/01/2024", "01/13/2024"], "not day-first like the dates before it"),
        (["2024-01-31", "2024-02-30"], "not a real date"),
        (["2024-01-31", "2024-01-31 24:30"], "not a real date"),
        (["2024-01-31", "2024-01-31 10:00 EST"], "not a time in a known form"),
        (["2024-01-31", "5"], "bare number among dates"),
        (["5", "1e30"], "years 1 to 9999"),
    ],
)
def test_bad_times(cells, problem):
    with pytest.raises(ValueError, match=f"line 3, column 'time'.*{problem}"):
        column("time", cells)


@pytest.mark.parametrize("good_rows", [1, 1_500])
@pytest.mark.parametrize("far", ["10000-01-01 00:00", "+10000-01-01T00:00:00Z", "1/1/10000", None])
def test_a_time_past_the_limit_is_refused_though_its_column_was_found_unasked(far, good_rows):
    times = ["2024-01-31"] * good_rows + [far]
    if far is None:
        times = pa.array([0] * good_rows + [253_402_300_800], pa.timestamp("s"))
    rows = {"time": times, "score": [0.5] * len(times), "label": [1] * len(times)}
    with pytest.raises(ValueError, match=f"row {good_rows + 1}, column 'time'.*years 1 to 9999"):
        se.evaluate(rows)
    assert se.evaluate(rows, skip_invalid=True).overall.n == good_rows


@pytest.mark.parametrize("time_format", ["dd/mm/yyyy", "%H:%M", "%Y %Q", "%Y %Y", "%Y %Z"])
def test_a_bad_time_format_is_refused(time_format):
    with pytest.raises(ValueError, match="is neither one of day-first"):
        column("time", ["2024"], time_format=time_format)


def test_ids_and_segments_are_text():
    ids = ["007", "7", "7.10", "NA", "12345678901234567890123"]
    assert column("id", ids) == ids
    text = "score,label,s\n0.5,1,caf\u00e9\n0.5,1, cafe\u0301\n0.5,1,NA\n0.5,1,\n"
    assert read(text, segment="s")["segment"] == ["café", "café", "NA", None]


def convert(field, array, **spelling):
    fields = Fields(**{field: ("x",) if field == "score" else "x"})
    table, faults = Converter(fields, Spelling(**spelling)).convert(pa.table({"x": array}))
    return faults or values(table[field])


def test_typed_columns():
    assert convert("score", pa.array([0.1], pa.float32())) == [0.1]
    assert convert("amount", pa.array([Decimal("1.234"), None])) == [1.234, None]
    assert convert("label", pa.array([True, None, False])) == [1, None, 0]
    assert convert("label", pa.array([1.0, float("nan"), -1.0])) == [1, None, 0]
    assert convert("label", pa.array(["no", "yes"]).dictionary_encode()) == [0, 1]
    assert convert("id", pa.array([7.0, 1e15])) == ["7", "1000000000000000"]
    assert "lost digits" in str(convert("id", pa.array([2.0**53]))[0])
    stamp = convert("time", pa.array([20240131130405.0]), time_format="%Y%m%d%H%M%S")
    assert stamp == ["2024-01-31T13:04:05"]
    assert convert("time", pa.array([timedelta(seconds=5)])) == ["1970-01-01T00:00:05"]
    assert convert("decision", pa.array(["1", "legit"], pa.string_view())) == [1, 0]
    midnight = convert("time", pa.array([date(2024, 7, 1), None]), timezone="Europe/Lisbon")
    assert midnight == ["2024-06-30T23:00:00", None]


@pytest.mark.parametrize(("field", "cell"), [("time", "13/01/2024"), ("amount", "0,5")])
def test_a_converter_on_its_own_guesses_nothing(field, cell):
    (fault,) = convert(field, pa.array([cell]))
    assert not fault.skippable
    assert "pass --" in in_flags(fault.message)


@pytest.mark.parametrize("decimal", [None, "comma"])
@pytest.mark.parametrize("layout", ["[A, B]", "A\nB\n", "\ufeffA\r\nB", "A B", "[A]\n[B]"])
def test_a_message_reads_alike_in_any_layout(layout, decimal):
    text = layout.replace("A", '{"id": 12345678901234567890, "p": 0.25}')
    records = parse_records(text.replace("B", '{"id": "007", "p": 1e-3}'), decimal)
    fields = Fields(id="id", score=("p",))
    raw = to_table(records, fields, decimal)
    table, faults = Converter(fields, Spelling(decimal=decimal)).convert(raw)
    assert table.to_pydict() == {"score": [0.25, 0.001], "id": ["12345678901234567890", "007"]}
    assert not faults


@pytest.mark.parametrize(
    ("second", "problem"),
    [("7", "not a JSON object"), ("{", "not valid"), ('{"a":' * 200 + "1" + "}" * 200, "deeper")],
    ids=["number", "cut off", "deep"],
)
def test_a_bad_record_of_a_message_is_named(second, problem):
    with pytest.raises(BadJson, match=f"record 1 .*{problem}"):
        parse_records(f"[{{}}, {second}]")
