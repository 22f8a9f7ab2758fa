"""Times and durations as the library takes them, and their conversion to whole microseconds.

Inside the package a time is a count of microseconds since 1970 in UTC, or NO_TIME for none. The
`as_` functions check what a user gave, and name the argument if they refuse it. The many ways in
which files write times are the business of readers/times.py.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, OptionError, refuse
from streameval.evaluation.columns import as_array, is_missing, number_or_nan
from streameval.sketch.packed import FIRST_TIME, LAST_TIME

Times = NDArray[np.int64]
Duration = str | timedelta | np.timedelta64

NO_TIME = int(np.iinfo(np.int64).min)
SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR

_MONTH = 2_629_746 * SECOND
_NOT_A_TIME = NO_TIME + 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ZONELESS_EPOCH = datetime(1970, 1, 1)
_NANOSECONDS = np.dtype("datetime64[ns]")
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": 60 * SECOND, "s": SECOND, "ms": 1_000, "us": 1}
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d|\d{8}T")  # bare digits may be seconds
_SUCH_AS = "such as '90s', '15m', '1h' or '30d'"
_PART = r"(\d{1,18}(?:\.\d{1,18})?) ?(ms|us|min|[wdhms]) ?"


def as_zone(name: str | tzinfo) -> tzinfo:
    if isinstance(name, tzinfo):
        return name
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        problem = "is not known; use a name such as 'Europe/Lisbon'"
        raise OptionError("timezone", name, problem) from None


def as_times(values: Any, timezone: str | tzinfo = "UTC", name: str = "time") -> Times:
    """Return a column of datetimes, ISO text or seconds as Times, with NO_TIME for a missing one.

    Zoneless datetimes are in `timezone`. One that a clock change repeats or skips takes the
    offset from before the change.
    """
    zone = as_zone(timezone)
    if len(columns := getattr(values, "columns", [])) == 1:  # a table hides its column's zone
        values = columns[0] if hasattr(values, "num_rows") else values[columns[0]]
    if getattr(getattr(values, "dtype", None), "tz", None):  # pandas would give objects, slowly
        values, zone = values.to_numpy("datetime64[us]"), UTC
    array = as_array(values, name, nulls_as_nan=True)
    if array.dtype.kind == "M":
        times = _from_datetime64(array, UTC if _has_zone(values) else zone)
    elif array.dtype.kind in "iuf":
        times = _from_seconds(array.astype(np.float64))
    else:
        times = np.fromiter((microseconds(value, zone) for value in array), np.int64, len(array))
    problem = (
        "is not a time in the years 1 to 9999; give a datetime, ISO text, or seconds since 1970"
    )
    refuse((times != NO_TIME) & ((times < FIRST_TIME) | (times > LAST_TIME)), name, array, problem)
    return times


def as_time(value: Any, timezone: str | tzinfo = "UTC", name: str = "time") -> int:
    """Return one time in microseconds, or raise OptionError if it is missing or not a time."""
    time = microseconds(value, as_zone(timezone))
    if not FIRST_TIME <= time <= LAST_TIME:
        raise OptionError(name, value, "is not a datetime, or seconds since 1970")
    return time


def microseconds(value: Any, zone: tzinfo = UTC) -> int:
    """Return one time, unchecked: anything that is not a time comes out below FIRST_TIME.

    This runs for every single row with a time, so the usual types come first.
    """
    if isinstance(value, datetime):
        if type(value) is not datetime and value.year != datetime.date(value).year:
            return NO_TIME if is_missing(value) else _NOT_A_TIME  # pandas' NaT, or a far year
        if value.tzinfo is None and zone is UTC:
            return datetime.__sub__(value, _ZONELESS_EPOCH) // _MICROSECOND
        if value.tzinfo is not None and hasattr(value, "asm8"):  # pandas has it in UTC already
            return microseconds(value.asm8)
        moment = value.replace(tzinfo=zone) if value.utcoffset() is None else value
        return datetime.__sub__(moment, _EPOCH) // _MICROSECOND  # pandas' own is much slower
    if isinstance(value, np.datetime64):
        item = value.item()  # a number if its unit is finer than a datetime's, or its year too far
        if type(item) is int and zone is UTC and value.dtype == _NANOSECONDS:
            return item // 1_000
        if type(item) is int:
            return int(_from_datetime64(np.array([value]), zone)[0])
        return microseconds(item, zone)
    if is_missing(value):
        return NO_TIME
    if isinstance(value, str) and _ISO_DAY.match(value):
        with suppress(ValueError):
            return microseconds(datetime.fromisoformat(value), zone)
    if isinstance(value, date):
        return microseconds(datetime(value.year, value.month, value.day), zone)
    seconds = math.nan if isinstance(value, bool | np.bool_) else number_or_nan(value)
    return round(seconds * SECOND) if abs(seconds) < 1e12 else _NOT_A_TIME


def _has_zone(values: Any) -> bool:
    """Return whether an Arrow or Polars column has a zone, so that NumPy gets it in UTC."""
    arrow = getattr(values, "type", None)
    arrow = getattr(arrow, "value_type", arrow)
    polars = getattr(values, "dtype", None)
    return bool(getattr(arrow, "tz", None) or getattr(polars, "time_zone", None))


def _from_seconds(seconds: NDArray[np.float64]) -> Times:
    times = np.rint(np.nan_to_num(np.clip(seconds, -1e12, 1e12)) * SECOND).astype(np.int64)
    times[np.isnan(seconds)] = NO_TIME
    return times


def _from_datetime64(array: NDArray[np.datetime64], zone: tzinfo) -> Times:
    if np.datetime_data(array.dtype)[0] not in ("us", "ns", "ps", "fs", "as"):
        far = np.array(["-9999", "19999"], "datetime64[s]")  # keeps the cast from overflowing
        array = np.clip(array.astype("datetime64[s]") if array.dtype < far.dtype else array, *far)
    times = array.astype("datetime64[us]").view(np.int64)
    if zone is not UTC:
        known = (times >= FIRST_TIME) & (times <= LAST_TIME)
        times[known] -= _offsets(times[known], zone)
    return times


def _offsets(wall: Times, zone: tzinfo) -> Times:
    """Return the zone's offset from UTC at each wall-clock time.

    It is looked up at both ends of each hour, and for single times only where those differ.
    """

    def look_up(times: Times) -> Times:
        moments = times.view("datetime64[us]").tolist()
        return times - np.array([microseconds(moment, zone) for moment in moments], np.int64)

    hours, index = np.unique(wall // HOUR, return_inverse=True)
    first, last = look_up(hours * HOUR), look_up((hours + 1) * HOUR - 1)
    offsets, changing = first[index], (first != last)[index]
    offsets[changing] = look_up(wall[changing])
    return offsets


def as_datetime(time: int, timezone: str | tzinfo = "UTC") -> datetime:
    return (_EPOCH + int(time) * _MICROSECOND).astimezone(as_zone(timezone))


def moment(time: int, timezone: str | tzinfo = "UTC") -> datetime | None:
    """Return a time as a datetime in the zone, or None for NO_TIME."""
    return None if time == NO_TIME else as_datetime(time, timezone)


def midnight(timezone: str | tzinfo) -> int:
    """Return a time from which whole days begin at the zone's midnight, as of January 2025."""
    return -((as_zone(timezone).utcoffset(datetime(2025, 1, 1)) or timedelta()) // _MICROSECOND)


def is_relative(time: datetime) -> bool:
    """Return whether a time seems to be plain seconds from some start, which land in 1970."""
    return time.year == 1970 and not time.utcoffset()


def iso(time: int, timezone: str | tzinfo = "UTC") -> str:
    return as_datetime(time, timezone).isoformat()


def as_duration(value: Any, name: str, *, allow_zero: bool = False) -> int:
    """Return a timedelta, or text such as "90s" or "1h30m", in microseconds."""
    length = -1
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] not in "YM":
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):
        length = value // _MICROSECOND
    elif isinstance(value, str):
        text = value.strip().replace("D", "d").replace("H", "h").replace("W", "w")
        if re.fullmatch(f"(?:{_PART}){{1,7}}", text):
            parts = re.findall(_PART, text.replace("min", "m"))
            length = round(sum(float(count) * _UNITS[unit] for count, unit in parts))
    if not (0 if allow_zero else 1) <= length <= LAST_TIME:
        raise OptionError(name, value, f"is not a positive duration {_SUCH_AS}")
    return length


def duration_text(length: int) -> str:
    """Return a duration in its largest whole unit up to days, as `as_duration` reads it."""
    unit = next(unit for unit, size in _UNITS.items() if unit != "w" and length % size == 0)
    return f"{length // _UNITS[unit]}{unit}"


class Span(NamedTuple):
    """A stretch of a stream: `length` rows or, if `timed`, microseconds.

    A period may be so many calendar `months`, and `length` is then their mean length.
    """

    length: int
    timed: bool
    months: int = 0

    def __str__(self) -> str:
        if self.months:
            return f"{self.months}mo"
        return duration_text(self.length) if self.timed else f"{self.length:,} rows"

    def to_plain(self) -> int | str:
        """Return the number or the text that `as_period` reads back."""
        return str(self) if self.timed else self.length


def as_span(value: Any, name: str) -> Span:
    """Return the Span for a whole number of rows or a duration, or raise OptionError."""
    if isinstance(value, Span):
        return value
    rows = math.nan if isinstance(value, bool) else number_or_nan(value)
    if isinstance(value, str) and re.fullmatch(r"\d[\d_]{0,24}(e\d)?", value.strip()):
        rows = float(value.replace("_", ""))
    if 1 <= rows < 2**62 and rows.is_integer():
        return Span(int(rows), timed=False)
    try:
        return Span(as_duration(value, name), timed=True)
    except InputError:
        problem = f"is neither a whole number of rows, at least 1, nor a duration {_SUCH_AS}"
        raise OptionError(name, value, problem) from None


def as_period(value: Any, name: str) -> Span:
    """Return the Span for what `as_span` takes, or for calendar months such as "1mo"."""
    months = isinstance(value, str) and re.fullmatch(r"([1-9]\d{0,2}) ?mo", value.strip())
    return Span(int(months[1]) * _MONTH, True, int(months[1])) if months else as_span(value, name)
