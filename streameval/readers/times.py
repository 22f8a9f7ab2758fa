"""Times as people write them: ISO, local date orders, and counts of seconds.

TimeRule reads a column in the first of these ways that fits:

    a timestamp column of Arrow's    as it is
    a --time-format with % in it     by strptime, once for each distinct value
    numbers                          as a count since 1970, in the unit given or shown by its size
    ISO text throughout              by Arrow
    any other text                   by Dates, which takes apart 31 Jan 2024 or 1/31/24 5:00 PM
"""

import re
from datetime import UTC, datetime, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.errors import Message, OptionError, RowError, keyword, option, show
from streameval.evaluation.times import (
    DAY,
    NO_TIME,
    SECOND,
    Times,
    as_datetime,
    as_times,
    as_zone,
    microseconds,
)
from streameval.metrics.numeric import Floats, Mask
from streameval.readers.numbers import NumberRule
from streameval.readers.text import (
    Ambiguous,
    Column,
    as_text,
    blank,
    fail,
    is_numeric,
    mask,
    matches,
    present,
    tidy,
    try_cast,
)
from streameval.sketch.packed import FIRST_TIME, LAST_TIME

_UNITS = {"s": SECOND, "ms": 1_000, "us": 1, "ns": 0.001, "excel": DAY}  # in microseconds
_ORDERS = ("day-first", "month-first")
_EXCEL_1970 = 25_569  # Excel's number for 1 January 1970
_NUMBER = r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?"
_ISO_BASIC = r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)"
# Dates written as one number, each with what to divide it by to leave only the day.
_RUN_TOGETHER = {"%Y%m%d": 1, "%Y%m%d%H": 1e2, "%Y%m%d%H%M": 1e4, "%Y%m%d%H%M%S": 1e6}
_EXAMPLE = "'%d/%m/%Y %H:%M'"
_UNKNOWN = Message(
    "is not a time in a known form; describe it with ",
    keyword("time_format"),
    f", as in {_EXAMPLE}",
)

_DATE = (
    r"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{4}|\d{1,2}|[a-z]{3,9})(?:[-/. ]|\. )(?P<b>\d{1,2}|[a-z]{3,9})(?:[-/. ]|[.,] )"
    r"(?P<c>\d{4}|\d{1,2})"
    r"(?:(?:t|:|,? +)(?P<hour>\d{1,2})"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<micro>\d{1,6})\d*)?)?)?"
    r"(?:[ \x{202f}]?(?P<half>[ap])m)?"
    r"(?: ?(?P<zone>z|utc|gmt|(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?"
    r"(?:\[[\w/+-]+\]| [a-z]{3,5})?))?)?"  # Java and Go add the zone's name to its offset
)
_ORDERED = r"\d{1,2}[-/. ]+\d{1,2}[-/., ]+\d.*"  # of the dates, those whose order must be told

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NAMES = [*_MONTHS, *(month[:3] for month in _MONTHS), "sept"]
_MONTH_NUMBERS = np.array([*range(1, 13), *range(1, 13), 9, 0])  # the last is for any other word

Integers = NDArray[np.int64]


def _pass_either(first: str, second: str) -> Message:
    return Message("pass ", option("time_format", first), " or ", option("time_format", second))


_CHOOSE = _pass_either(*_ORDERS)


def check_format(time_format: str | None) -> None:
    """Raise OptionError unless this is None, a unit, an order of dates, or a usable pattern."""
    if time_format is None or time_format in (*_UNITS, *_ORDERS):
        return
    reason = "a pattern needs a year, and a zone must be an offset, %z"
    if re.search("%[YycxG]", time_format) and "%Z" not in time_format:
        try:
            datetime.strptime(datetime(2000, 1, 2, tzinfo=UTC).strftime(time_format), time_format)
        except (ValueError, re.error) as error:
            reason = str(error)
        else:
            return
    names = ", ".join((*_ORDERS, *_UNITS))
    problem = f"is neither one of {names} nor a pattern such as {_EXAMPLE} ({reason})"
    raise OptionError("time_format", time_format, problem)


class TimeRule:
    """The reader of one column of times.

    `observe` looks for proof of the order of dates such as 01/02/2024, and for proof that numbers
    such as 45321 or 20240131 are not dates. Until there is some, the rule is `in_doubt`.
    """

    def __init__(self, time_format: str | None, zone: tzinfo, numbers: NumberRule) -> None:
        self.numbers = numbers
        self.order = time_format if time_format in _ORDERS else None
        self._format, self._zone = time_format, zone
        self._pattern = time_format if time_format and "%" in time_format else None
        self._first: str | None = None  # the kind of the first time: "number", "ordered" or "date"
        # The date formats that every number observed would fit.
        self._lookalikes = [] if time_format else ["excel", *_RUN_TOGETHER]

    @property
    def in_doubt(self) -> bool:
        """Whether the values observed so far have two readings, which a later one may settle."""
        if self._first == "number":
            return bool(self._lookalikes) or self.numbers.in_doubt
        return self._first == "ordered" and self.order is None

    def observe(self, column: Column) -> None:
        if self._pattern or pa.types.is_temporal(column.type):
            return
        self._first = self._first or _kind_of_first(tidy(column))
        if self._first == "ordered" and self.order is None:
            self.order = Dates(tidy(column)).proven_order()
        elif self._first == "number":
            self.numbers.observe(column)
            if self._lookalikes:
                text = tidy(column)
                digits = pc.replace_substring(text.filter(matches(text, _NUMBER)), ",", ".")
                counts = np.asarray(digits.cast(pa.float64()))
                self._lookalikes = [form for form in self._lookalikes if _look_like(form, counts)]

    def read(self, column: Column) -> Times:
        """Return microseconds since 1970 in UTC, with NO_TIME where there is none.

        A bad value raises RowError.
        """
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return self._from_stamps(column)
        if pa.types.is_duration(column.type):  # since some start
            return self._from_stamps(column.view(pa.timestamp(column.type.unit, "UTC")))
        if self._pattern:
            return self._from_pattern(tidy(column), self._pattern)
        if is_numeric(column):
            return self._from_counts(column)
        text = as_text(column)
        times = self._from_clean(text)
        if times is None:
            text = tidy(text)
            times = self._from_clean(text)
        return self._from_any(text) if times is None else times

    def _from_clean(self, text: Column) -> Times | None:
        """Return the times if Arrow can cast all the text to times or numbers, or else None."""
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            if (stamps := try_cast(text, kind)) is not None:
                return self._from_stamps(stamps)
        return None if try_cast(text, pa.float64()) is None else self._from_counts(text)

    def _from_stamps(self, stamps: Column) -> Times:
        zone = UTC if getattr(stamps.type, "tz", None) else self._zone
        return as_times(stamps.to_numpy(zero_copy_only=False), zone)

    def _from_any(self, text: Column) -> Times:
        """Return the times of text that may mix written dates of any known form with numbers."""
        text = pc.replace_substring_regex(text, _ISO_BASIC, r"\1-\2-\3T\4:\5:\6")
        dates, is_number = Dates(text), matches(text, _NUMBER)
        fail(present(text) & ~dates.found & ~is_number, text, _UNKNOWN)
        wall, valid = dates.wall_times(self.order)
        self._check_dates(text, dates, valid)
        times = self._from_counts(blank(text, ~is_number))
        for rows, zone in ((valid & dates.zoned, UTC), (valid & ~dates.zoned, self._zone)):
            stamps = np.where(rows, wall, NO_TIME).view("datetime64[us]")
            times = np.where(rows, as_times(stamps, zone), times)
        return times

    def _check_dates(self, text: Column, dates: "Dates", valid: Mask) -> None:
        """Raise for dates that do not exist, that have two readings, or that break the order."""
        if not valid[dates.found].all():
            either = dates.wall_times("day-first")[1] | dates.wall_times("month-first")[1]
            fail(dates.found & ~either, text, "is not a real date and time")
        if self.order is None:
            problem = "does not show the order of its day, month and year; " + _CHOOSE
            fail(dates.needing_order(), text, problem, Ambiguous)
        if self._format in _ORDERS:
            fail(dates.found & ~valid, text, f"is not a {self.order} date")
        problem = f"is not {self.order} like the dates before it; mend it, or " + _CHOOSE
        fail(dates.found & ~valid, text, problem, Ambiguous)

    def _from_counts(self, column: Column) -> Times:
        """Return the times of numbers that count some unit since 1970, or Excel's days."""
        numbers = column.cast(pa.float64(), safe=False) if is_numeric(column) else column
        counts = self.numbers.read(numbers)
        given, size = ~np.isnan(counts), np.abs(counts)
        if self._first == "number" and self._lookalikes:
            advice = _pass_either(self._lookalikes[0], "s")
            fail(given, column, "may be a date or a count of seconds; " + advice, Ambiguous)
        if self._format in _UNITS:
            unit: float | Floats = _UNITS[self._format]
        else:
            if self._first in ("date", "ordered"):
                fail(size < 1e8, column, "is a bare number among dates")
            # Seconds, ms, us or ns: whichever first gives a time before about the year 5000.
            unit = np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3)
        start = _EXCEL_1970 if self._format == "excel" else 0
        micro = np.rint((np.clip(counts, -1e30, 1e30) - start) * unit)
        fail((micro < FIRST_TIME) | (micro > LAST_TIME), column, "is not in the years 1 to 9999")
        if self._format == "excel":  # a wall-clock time, kept too coarsely to tell milliseconds
            wall = np.where(given, np.round(micro, -6), NO_TIME).astype(np.int64)
            return as_times(wall.view("datetime64[us]"), self._zone)
        return np.where(given, micro, NO_TIME).astype(np.int64)

    def _from_pattern(self, text: Column, pattern: str) -> Times:
        """Return the times by a strptime pattern, which is applied once to each distinct value."""
        coded = text.dictionary_encode()
        times = np.full(len(coded.dictionary) + 1, NO_TIME)
        for index, value in enumerate(coded.dictionary.to_pylist()):
            try:
                moment = datetime.strptime(value, pattern)
            except ValueError:
                continue
            times[index] = microseconds(moment, self._zone)
        times = times.take(np.asarray(coded.indices.fill_null(-1)))
        problem = Message("does not fit ", option("time_format"), f" {show(pattern)}")
        fail(present(text) & (times == NO_TIME), text, problem)
        return times


def read_time(text: str, name: str, time_format: str | None, timezone: str) -> datetime:
    """Return the time given for the option `name`: in ISO, or written like the rows' times."""
    check_format(time_format)
    column, problem = pa.array([text.encode(errors="replace")], pa.string()), "is empty"
    for attempt in (time_format, None):
        try:
            time = TimeRule(attempt, as_zone(timezone), NumberRule()).read(column)[0]
        except RowError as error:
            problem = error.problem
        else:
            if time != NO_TIME:
                return as_datetime(time)
    raise OptionError(name, text, problem)


def _kind_of_first(text: Column) -> str | None:
    """Return what the first time in a column is, or None if there is none.

    That is "number", "ordered" for a date whose order must be told, such as 01/02/2024, or "date".
    """
    numbers, dates = matches(text, _NUMBER), matches(text, _DATE)
    if not (times := numbers | dates).any():
        return None
    first = times.argmax()
    if numbers[first]:
        return "number"
    return "ordered" if matches(text.slice(first, 1), _ORDERED)[0] else "date"


def _look_like(time_format: str, counts: Floats) -> bool:
    """Return whether every number would be a date between 1990 and 2050 in that format."""
    if time_format == "excel":
        return bool(((counts >= 32_874) & (counts < 55_154)).all())
    days = np.clip(counts, 0, 1e15) // _RUN_TOGETHER[time_format]
    year, month, day = days // 10_000, days // 100 % 100, days % 100
    is_date = (abs(year - 2020) <= 30) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool(is_date.all())


class Dates:
    """A column of written dates, taken apart. `found` says which values look like one.

    The parts a, b and c of _DATE are the day, month and year in the order written. A year of four
    digits in front, or a month's name, shows that order. Otherwise the caller must give it.
    """

    def __init__(self, text: Column) -> None:
        parts = pc.extract_regex(text, f"^{_DATE}$")
        self.found = present(parts)
        names = [field.name for field in parts.type]
        self._parts = dict(zip(names, parts.flatten(), strict=True))
        self.zoned = self._has("zone")
        self._a, self._b, self._c = map(self._number, "abc")
        self._year_first = self._digits("a") == 4
        self._short_year = ~self._year_first & (self._digits("c") <= 2)
        self._named_a, self._named_b = (matches(self._parts[name], r"\D+") for name in "ab")
        self._ordered = self.found & ~(self._year_first | self._named_a | self._named_b)

    def needing_order(self) -> Mask:
        """Return which dates, such as 01/02/2024, cannot be read without being told their order."""
        return np.asarray(self._ordered & ((self._a != self._b) | self._short_year))

    def proven_order(self) -> str | None:
        """Return the order of the first date that can have only one, or None.

        31/01/24 proves nothing, as it may be a date in 2031.
        """
        day_first, month_first = self.wall_times("day-first")[1], self.wall_times("month-first")[1]
        proofs = (month_first & ~day_first) | (day_first & ~month_first & ~self._short_year)
        if not proofs.any():
            return None
        return "day-first" if day_first[proofs.argmax()] else "month-first"

    def wall_times(self, order: str | None) -> tuple[Times, Mask]:
        """Return each date as its clock shows it, and whether it is a real date and time.

        The times are microseconds since 1970, in UTC where `zoned`. `order` applies to the dates
        that do not show their own, and None reads those day first.
        """
        first = np.where(self._named_a, self._month("a"), self._a)
        second = np.where(self._named_b, self._month("b"), self._b)
        month_first = self._named_a | (self._ordered & (order == "month-first"))
        year = np.where(self._year_first, first, self._c)
        century = np.where(year < 69, 2000, 1900)  # as strptime has it
        year = np.where(self._short_year, century + year, year)
        month = np.where(month_first, first, second)
        day = np.where(self._year_first, self._c, np.where(month_first, second, first))
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        dates = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
        clock, valid = self._clock()
        valid &= self.found & ~(self._named_a & self._named_b)
        valid &= self._digits("c") >= np.where(self._year_first, 1, 2)  # a day, or a year
        valid &= (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
        return dates.astype(np.int64) * DAY + clock, valid

    def _clock(self) -> tuple[Times, Mask]:
        """Return the time of day in microseconds, less the zone's offset, and if it is real."""
        hour, minute, second = map(self._number, ("hour", "minute", "second"))
        zone_hours, zone_minutes = self._number("hours"), self._number("minutes")
        has_am_pm = self._has("half")
        valid = np.where(has_am_pm, (hour >= 1) & (hour <= 12), hour < 24)
        valid &= (minute < 60) & (second < 60) & (zone_hours < 24) & (zone_minutes < 60)
        afternoon = np.where(matches(self._parts["half"], "[pP]"), 12, 0)
        hour = np.where(has_am_pm, hour % 12 + afternoon, hour)
        offset = zone_hours * 60 + zone_minutes
        offset = np.where(matches(self._parts["sign"], "-"), -offset, offset)
        micro = self._number("micro") * 10 ** (6 - self._digits("micro"))
        return ((hour * 60 + minute - offset) * 60 + second) * SECOND + micro, valid

    def _has(self, name: str) -> Mask:
        return mask(pc.not_equal(self._parts[name], ""))

    def _number(self, name: str) -> Integers:
        """Return a part as a number, or 0 where it is absent or a word."""
        part = self._parts[name]
        digits = blank(part, ~mask(pc.ascii_is_decimal(part)))
        return np.asarray(digits.cast(pa.int64()).fill_null(0))

    def _digits(self, name: str) -> Integers:
        """Return how many digits a part has, or 0 where it is absent or a word."""
        part = self._parts[name]
        lengths = np.asarray(pc.binary_length(part).fill_null(0), np.int64)
        return np.where(mask(pc.ascii_is_decimal(part)), lengths, 0)

    def _month(self, name: str) -> Integers:
        """Return the number of the month that a part names, or 0."""
        places = pc.index_in(pc.ascii_lower(self._parts[name]), pa.array(_MONTH_NAMES))
        return np.asarray(_MONTH_NUMBERS[np.asarray(places.fill_null(-1))])
