"""Times as people write them: ISO, local date orders, and counts of seconds.

TimeRule reads a column in the first of these ways that fits:

    a timestamp column of Arrow's    as it is
    a --time-format with % in it     by strptime, once for each distinct value
    numbers                          as a count since 1970, in the unit given or shown by its size
    ISO text throughout              by Arrow
    any other text                   as a day, by strptime, and a time of day: 1/31/24 5:00 PM
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
_YYYYMMDD = r"(199|20[0-4])\d(0[1-9]|1[0-2])[0-3]\d"
_LOOKALIKES = {  # formats, with the numbers that would be dates of about 1990 to 2050 in each
    "excel": r"(3[3-9]|4\d|5[0-4])\d{3}([.,]\d*)?",
    "%Y%m%d": _YYYYMMDD + r"([.,]\d*)?",
    "%Y%m%d%H": _YYYYMMDD + r"\d{2}([.,]\d*)?",
    "%Y%m%d%H%M": _YYYYMMDD + r"\d{4}([.,]\d*)?",
    "%Y%m%d%H%M%S": _YYYYMMDD + r"\d{6}([.,]\d*)?",
}
_EXAMPLE = "'%d/%m/%Y %H:%M'"
_NOT_REAL = "is not a real date and time"
_UNKNOWN = Message(
    "is not a time in a known form; describe it with ",
    keyword("time_format"),
    f", as in {_EXAMPLE}",
)

_PARTS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
_PARTS_BY_ORDER = {
    "day-first": (*_PARTS, "%d %m %Y", "%d %m %y"),
    "month-first": (*_PARTS, "%m %d %Y", "%m %d %y"),
    "year-first": ("%y %m %d",),  # never chosen, but 31/01/24 may be a date in 2031
}
_DATE = (
    r"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>(?:\d{4}|\d\d?|[a-z]{3,9})(?:[-/. ]|\. )(?:\d\d?|[a-z]{3,9})(?:[-/. ]|[.,] )\d{1,4})"
    r"(?:(?:t|:|,? +)(?P<hour>\d\d?)"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<micro>\d{1,6})\d*)?)?)?"
    r"(?:[ \x{202f}]?(?P<half>[ap])m)?"
    r"(?: ?(?P<zone>z|utc|gmt|(?P<sign>[+-])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?"
    r"(?:\[[\w/+-]+\]| [a-z]{3,5})?))?)?"  # Java and Go add the zone's name to its offset
)
_KINDS = {"number": _NUMBER, "ordered": r"\d\d?\W+\d\d?\W+\d.*", "date": _DATE}
_FAR_YEAR = r"(\+?[1-9]\d{4,5}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.][1-9]\d{4})([ T].*)?"
OUT_OF_RANGE = "is not in the years 1 to 9999"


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
        self._lookalikes = [] if time_format else list(_LOOKALIKES)  # those that fit every number

    @property
    def in_doubt(self) -> bool:
        """Whether the values observed so far have two readings, which a later one may settle."""
        if self._first == "number":
            return bool(self._lookalikes) or self.numbers.in_doubt
        return self._first == "ordered" and self.order is None

    def observe(self, column: Column) -> None:
        if self._pattern or pa.types.is_temporal(column.type):
            return
        if self._first is None:
            text = tidy(column)
            first = text.filter(matches(text, f"{_NUMBER}|{_DATE}"))[:1]
            self._first = next(
                (kind for kind in _KINDS if matches(first, _KINDS[kind]).any()), None
            )
        if self._first == "ordered" and self.order is None:
            days = pc.struct_field(pc.extract_regex(tidy(column), f"^{_DATE}$"), "day")
            day_first, month_first, year_first = (times != NO_TIME for times in _readings(days))
            if (
                proofs := (month_first & ~day_first) | (day_first & ~month_first & ~year_first)
            ).any():
                self.order = "day-first" if day_first[proofs.argmax()] else "month-first"
        elif self._first == "number":
            self.numbers.observe(column)
            for form in list(self._lookalikes):
                text = tidy(column)
                if (matches(text, _NUMBER) & ~matches(text, _LOOKALIKES[form])).any():
                    self._lookalikes.remove(form)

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
        try:
            return as_times(stamps.to_numpy(zero_copy_only=False), zone)
        except RowError as error:
            raise error.changed(problem=OUT_OF_RANGE) from None

    def _from_any(self, text: Column) -> Times:
        """Return the times of text that may mix written dates of any known form with numbers."""
        text = pc.replace_substring_regex(text, _ISO_BASIC, r"\1-\2-\3T\4:\5:\6")
        parts = pc.extract_regex(text, f"^{_DATE}$")
        is_date = present(parts)
        others = blank(text, is_date)
        fail(matches(others, _FAR_YEAR), text, OUT_OF_RANGE)
        fail(present(others) & ~matches(others, _NUMBER), text, _UNKNOWN)
        clock, is_real = _clock(parts)
        fail(is_date & ~is_real, text, _NOT_REAL)
        wall = self._days(text, pc.struct_field(parts, "day")) + clock
        zoned = matches(pc.struct_field(parts, "zone"), ".+")
        local = self._from_stamps(pa.array(wall.view("datetime64[us]"), mask=zoned | ~is_date))
        return np.where(is_date, np.where(zoned, wall, local), self._from_counts(others))

    def _days(self, text: Column, days: Column) -> Times:
        """Return the start of each day, unless one is not real, is in doubt, or breaks the order.

        `days` are those parts of `text`, whose values an error quotes.
        """
        day_first, month_first, year_first = _readings(days)
        fail(present(days) & (day_first == NO_TIME) & (month_first == NO_TIME), text, _NOT_REAL)
        if self.order is None:
            differ = (day_first != month_first) | (year_first != NO_TIME)
            problem = "does not show the order of its day, month and year; " + _CHOOSE
            fail(differ, text, problem, Ambiguous)
        starts = month_first if self.order == "month-first" else day_first
        misfits = present(days) & (starts == NO_TIME)
        if self._format in _ORDERS:
            fail(misfits, text, f"is not a {self.order} date")
        problem = f"is not {self.order} like the dates before it; mend it, or " + _CHOOSE
        fail(misfits, text, problem, Ambiguous)
        return starts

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
        fail((micro < FIRST_TIME) | (micro > LAST_TIME), column, OUT_OF_RANGE)
        if self._format == "excel":  # a wall-clock time, kept too coarsely to tell milliseconds
            wall = np.where(given, np.round(micro, -6), NO_TIME).astype(np.int64)
            return as_times(wall.view("datetime64[us]"), self._zone)
        return np.where(given, micro, NO_TIME).astype(np.int64)

    def _from_pattern(self, text: Column, pattern: str) -> Times:
        """Return the times of text that must fit the user's strptime pattern."""
        times = _by_patterns(text, [pattern], self._zone)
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


def _by_patterns(text: Column, patterns: Sequence[str], zone: tzinfo = UTC) -> Times:
    """Return each value's time by the strptime pattern that fits it, or NO_TIME if none does.

    Each distinct value is read once. Arrow's strptime would take 30 February for a day in March.
    """
    coded = text.dictionary_encode()
    times = np.full(len(coded.dictionary) + 1, NO_TIME)
    for index, value in enumerate(coded.dictionary.to_pylist()):
        for pattern in patterns:
            with suppress(ValueError):
                times[index] = microseconds(datetime.strptime(value, pattern), zone)
                break
    return times.take(np.asarray(coded.indices.fill_null(-1)))


def _readings(days: Column) -> list[Times]:
    """Return days such as 01/02/24 or 5 May 2024 as read day first, month first and year first."""
    coded = days.dictionary_encode()
    words = pc.replace_substring_regex(coded.dictionary, r"([a-zA-Z]{3})[a-zA-Z]*", r"\1")
    words = pc.replace_substring_regex(words, r"\W+", " ").take(coded.indices)
    return [_by_patterns(words, patterns) for patterns in _PARTS_BY_ORDER.values()]


def _clock(parts: Column) -> tuple[Times, Mask]:
    """Return the time of day in some matches of _DATE, less their offset, and if it is real."""

    def number(name: str, width: int = 1) -> Times:
        digits = pc.ascii_rpad(pc.struct_field(parts, name), width, "0")
        return np.asarray(digits.cast(pa.int64()).fill_null(0))

    hour, half = number("hour"), pc.struct_field(parts, "half")
    has_am_pm = matches(half, ".")
    is_real = np.where(has_am_pm, (hour >= 1) & (hour <= 12), hour < 24)
    hour = np.where(has_am_pm, hour % 12 + 12 * matches(half, "[pP]"), hour)
    offset = number("hours") * 60 + number("minutes")
    offset = np.where(matches(pc.struct_field(parts, "sign"), "-"), -offset, offset)
    seconds = (hour * 60 + number("minute") - offset) * 60 + number("second")
    return seconds * SECOND + number("micro", 6), is_real
