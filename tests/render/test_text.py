import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval.render import text

finite = st.floats(allow_nan=False, allow_infinity=False)


@given(finite, finite)
def test_a_shortened_threshold_flags_the_same_rows(a, b):
    below, score = sorted((a, b))
    if below == score:
        below = math.nextafter(score, -math.inf)
    assert below < float(text.threshold(text.rounded_down(score, below))) <= score
    assert float(text.threshold(score)) == score


@given(st.floats(0, 1), st.floats(0, 1))
def test_written_bounds_still_hold(low, high):
    written = [float(end) for end in text.bounds((low, high))]
    assert low - 1.1e-6 < written[0] <= low
    assert high <= written[1] < high + 1.1e-6


@pytest.mark.parametrize(
    ("write", "value", "expected"),
    [
        (text.percent, 0.99999, ">99.9%"),
        (text.percent, 1.0, "100.0%"),
        (text.percent, 0.0000123, "0.0012%"),
        (text.percent, -12.5, "-1,250.0%"),
        (text.percent, math.nan, "n/a"),
        (text.money, 1234567.891, "1,234,567.89"),
        (text.money, 0.0004, "0.0004"),
        (text.money, -0.0, "0.00"),
        (text.money, 1e300, "1e+300"),
        (text.count, 284807.0, "284,807"),
        (text.count, 0.001234, "0.00123"),
        (text.signed, "0.00", "0.00"),
        (text.signed, "0.01", "+0.01"),
        (text.span, timedelta(minutes=90), "90 minutes"),
        (text.span, timedelta(milliseconds=250), "0.250 seconds"),
        (text.name, " ", "(blank)"),
        (text.name, "a\x1b[0m\n\u202e\ud800 é", r"a\x1b[0m\n\u202e\ud800 é"),
    ],
)
def test_spelling(write, value, expected):
    assert write(value) == expected


def test_the_hour_that_a_clock_change_repeats_is_told_apart():
    first = datetime(2025, 10, 26, 0, tzinfo=UTC)
    times = [(first + timedelta(hours=h)).astimezone(ZoneInfo("Europe/Berlin")) for h in range(3)]
    assert list(map(text.Calendar.around(first).writer(times), times)) == [
        "2025-10-26 02:00 CEST",
        "2025-10-26 02:00 CET",
        "2025-10-26 03:00",
    ]


def test_seconds_from_a_start_are_not_dated_1970():
    time = datetime.fromtimestamp(86_400 + 3_600, UTC)
    assert text.Calendar.around(time).spoken(time) == "day 2 01:00"


@pytest.mark.parametrize(
    ("value", "written"),
    [(0, "0.000"), (0.00021, "0.00021"), (0.5, "0.500"), (0.9999996, "0.99999960"), (1, "1.000")],
)
def test_an_area_reads_as_0_or_1_only_when_it_is(value, written):
    assert text.area(value, places=3) == written
