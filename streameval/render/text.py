"""How numbers, times and users' own text are written, the same in every output.

Nothing here knows of a report. An undefined number is written as "n/a", and an approximate one has
"~" before it. Text from users' data must pass through `name`, `names` or `sentence`, which spell
out control characters and bound its length.
"""

import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import pairwise
from os.path import commonprefix

from streameval.evaluation.times import is_relative

UNDEFINED = "n/a"
LONGEST_NAME = 80

_HUGE = 1e15  # from here on a float has no more whole digits to show
_JOINERS = "\u200c\u200d"  # invisible, but part of ordinary spelling in several scripts
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def fixed(value: float | None, places: int) -> str:
    """Return a number with so many decimal places, and commas between the thousands."""
    if value is None or math.isnan(value):
        return UNDEFINED
    return f"{value:z,.{places}f}" if abs(value) < _HUGE else f"{value:.6g}"


def significant(value: float, digits: int = 3, places: int = 0) -> str:
    """Return a number with at least `digits` significant digits and `places` decimals.

    >>> significant(0.000123456), significant(123456.7)
    ('0.000123', '123,457')
    """
    if not value or not math.isfinite(value):
        return fixed(value, places)
    needed = digits - 1 - math.floor(math.log10(abs(value)))
    return fixed(value, max(needed, places)) if needed <= 9 else f"{value:.{digits}g}"


def count(value: float) -> str:
    """Return a number of rows, or a sum of weights, which need not be whole."""
    return fixed(value, 0) if float(value).is_integer() else significant(value, places=2)


def money(value: float) -> str:
    return significant(value, digits=1, places=2)


def rough(value: float) -> str:
    """Return money for a sentence, with no cents from 1,000 up."""
    return fixed(value, 0) if abs(value) >= 1_000 else money(value)


def percent(share: float | None) -> str:
    """Return a share as a percentage, which reads as 0% or 100% only when it is."""
    if share is None or math.isnan(share):
        return UNDEFINED
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    return f"{significant(100 * share, digits=2 if abs(share) < 0.01 else 1, places=1)}%"


def area(value: float, is_exact: bool = True, places: int = 6) -> str:
    """Return an area under a curve, with more places if it would wrongly read as 0 or as 1."""
    gap = min(value, 1 - value)
    if 1e-12 < gap < 10.0**-places:
        places = 1 - math.floor(math.log10(gap))
    return approximate(fixed(value, places), is_exact)


def approximate(figure: str, is_exact: bool) -> str:
    return figure if is_exact or figure == UNDEFINED else f"~{figure}"


def interval(ends: tuple[float, float], places: int = 4) -> str:
    if math.isnan(ends[0]):
        return UNDEFINED
    return f"{fixed(ends[0], places)} to {fixed(ends[1], places)}"


def bounds(ends: tuple[float, float]) -> tuple[str, str]:
    """Return a lower and an upper bound, rounded outwards so that they still hold."""
    if math.isnan(ends[0]):
        return UNDEFINED, UNDEFINED
    low, high = (Decimal(repr(float(end))) for end in ends)
    step = Decimal("0.000001")
    return str(low.quantize(step, ROUND_FLOOR)), str(high.quantize(step, ROUND_CEILING))


def signed(text: str) -> str:
    """Return a written number with a plus before it, if it is above zero."""
    return f"+{text}" if text[0].isdigit() and text.strip("0.") else text


def signed_interval(ends: tuple[float, float]) -> str:
    """Return the interval of a difference in cost, such as "-120 to +45"."""
    if math.isnan(ends[0]):
        return UNDEFINED
    return " to ".join(signed(significant(end, 2)) for end in ends)


def threshold(value: float) -> str:
    """Return a threshold with every digit, so that it flags the same rows when typed in."""
    return "flag nothing" if value == math.inf else repr(float(value)).removesuffix(".0")


def rounded_down(value: float, above: float) -> float:
    """Return a threshold in fewer digits that is still over `above`, the top unflagged score.

    >>> rounded_down(0.123456789, above=0.12341)
    0.12345
    """
    exact = Decimal(repr(float(value)))
    for digits in range(3, 17) if exact.is_finite() else ():
        step = Decimal(1).scaleb(exact.adjusted() + 1 - digits)
        if (short := float(exact.quantize(step, ROUND_FLOOR))) > above:
            return short
    return float(value)


def plural(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'' if number == 1 else 's'}"


def span(length: int | timedelta) -> str:
    """Return a number of rows, or a duration in the largest unit that divides it."""
    if not isinstance(length, timedelta):
        return plural(length, "row")
    seconds = length.total_seconds()
    unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "second")
    return plural(seconds / _UNITS[unit], unit)


def visible(text: str) -> str:
    """Return the text with control characters spelled out, so that none can act on a screen."""
    return text if text.isprintable() else "".join(map(_spelled, text))


def _spelled(char: str) -> str:
    harmless = char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
    return char if harmless else char.encode("unicode_escape").decode()


def shortened(text: str, limit: int) -> str:
    """Return `visible` text, without its middle if too long: names tend to differ at an end."""
    text, kept = visible(text), (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:kept]}...{text[-kept:]}"


def name(text: str) -> str:
    """Return a name from the user's data, such as a column or a segment, fit to be shown."""
    return shortened(text, LONGEST_NAME) if text.strip() else "(blank)"


def names(texts: Sequence[str], limit: int = LONGEST_NAME) -> list[str]:
    """Return names for one table. Those that would look alike keep the part in which they differ.

    >>> names(["a" * 20 + "-x-" + "z" * 20, "a" * 20 + "-y-" + "z" * 20, "b"], 20)
    ['aaaa...a-x-...zzzz', 'aaaa...a-y-...zzzz', 'b']
    """
    alike: dict[str, list[str]] = {}
    for whole in dict.fromkeys(texts):
        alike.setdefault(shortened(name(whole), limit), []).append(whole)
    written = {whole: short for short, group in alike.items() for whole in group}
    for group in alike.values():
        if len(group) > 1:
            written |= _told_apart(sorted(group), limit)
    return [written[whole] for whole in texts]


def _told_apart(group: list[str], limit: int) -> dict[str, str]:
    """Return each long name of a sorted group as its start, a telling middle, and its end.

    The middle lies around the place where the name first differs from its nearest neighbour.
    """
    third = (limit - 6) // 3
    shown = list(map(visible, group))
    common_starts = (commonprefix(pair) for pair in pairwise(shown))  # noqa: RUF071 (not paths)
    shared = [0, *map(len, common_starts), 0]
    written = {}
    for original, whole, with_neighbours in zip(group, shown, pairwise(shared), strict=True):
        if len(whole) > limit:
            start = max(max(with_neighbours) - third // 2, third)
            written[original] = f"{whole[:third]}...{whole[start:][:third]}...{whole[-third:]}"
    return written


def sentence(text: str) -> str:
    """Return a sentence made elsewhere fit to be shown, as it may quote a name of any length."""
    return shortened(text, 800)


def listed(words: list[str]) -> str:
    """Return the words as a list in prose, such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


@dataclass(frozen=True)
class Calendar:
    """A writer of times.

    A log's times are relative if they count seconds from its own start. Such times land in 1970,
    and are written as "day 1", "day 2" and so on.
    """

    is_relative: bool

    @classmethod
    def around(cls, time: datetime | None) -> "Calendar":
        return cls(time is not None and is_relative(time))

    def spoken(self, time: datetime, *, with_clock: bool = True) -> str:
        """Return a time for a sentence, such as "5 Feb 2025 14:30"."""
        day = self._day_number(time) or f"{time.day} {_MONTHS[time.month - 1]} {time.year}"
        return day + _clock(time, "minutes" if with_clock else "")

    def writer(self, times: list[datetime]) -> Callable[[datetime], str]:
        """Return a function that writes these times with the fewest digits that all need."""
        detail = ""
        if any(time.microsecond for time in times):
            detail = (
                "microseconds" if any(time.microsecond % 1000 for time in times) else "milliseconds"
            )
        elif any(time.second for time in times):
            detail = "seconds"
        elif any(time.hour or time.minute for time in times):
            detail = "minutes"
        return lambda time: (self._day_number(time) or str(time.date())) + _clock(time, detail)

    def _day_number(self, time: datetime) -> str:
        number = time.toordinal() - date(1970, 1, 1).toordinal() + 1
        return f"day {number}" if self.is_relative and number > 0 else ""


def _clock(time: datetime, detail: str) -> str:
    """Return the time of day, with its zone in the hour that a clock change repeats.

    `detail` is the smallest unit to write, as `isoformat` names it, or "" for no time of day.
    """
    if not detail:
        return ""
    is_repeated = time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset()
    return f" {time.time().isoformat(detail)}{f' {time.tzname()}' if is_repeated else ''}"
