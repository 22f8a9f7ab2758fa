"""How numbers, times and users' own text are written, the same in every output."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from itertools import pairwise, takewhile

from streameval.evaluation.times import is_relative

UNDEFINED = "n/a"
LONGEST_NAME = 80

_HUGE = 1e15  # from here on a float has no more whole digits to show
_JOINERS = "\u200c\u200d"  # invisible, but part of ordinary spelling in several scripts
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def fixed(value: float | None, places: int) -> str:
    if value is None or math.isnan(value):
        return UNDEFINED
    return f"{value:z,.{places}f}" if abs(value) < _HUGE else f"{value:.6g}"


def significant(value: float, digits: int = 3, places: int = 0) -> str:
    """At least `digits` significant digits and `places` decimals, so nothing small reads as 0."""
    if not value or not math.isfinite(value):
        return fixed(value, places)
    needed = digits - 1 - math.floor(math.log10(abs(value)))
    return fixed(value, max(needed, places)) if needed <= 9 else f"{value:.{digits}g}"


def count(value: float) -> str:
    """Rows, or a sum of weights, which need not be whole."""
    return fixed(value, 0) if float(value).is_integer() else significant(value, places=2)


def money(value: float) -> str:
    return significant(value, digits=1, places=2)


def rough(value: float) -> str:
    """Money for a sentence, with no cents where they would say nothing."""
    return fixed(value, 0) if abs(value) >= 1_000 else money(value)


def percent(share: float | None) -> str:
    """A share that reads as 0% or 100% only when it is."""
    if share is None or math.isnan(share):
        return UNDEFINED
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    return f"{significant(100 * share, digits=2 if abs(share) < 0.01 else 1, places=1)}%"


def area(value: float, is_exact: bool = True, places: int = 6) -> str:
    """An area under a curve, with more places if it would wrongly read as 0 or as 1."""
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
    """Proved bounds, rounded outwards so that they still hold."""
    if math.isnan(ends[0]):
        return UNDEFINED, UNDEFINED
    low, high = (Decimal(repr(float(end))) for end in ends)
    step = Decimal("0.000001")
    return str(low.quantize(step, ROUND_FLOOR)), str(high.quantize(step, ROUND_CEILING))


def signed(text: str) -> str:
    return f"+{text}" if text[0].isdigit() and text.strip("0.") else text


def threshold(value: float) -> str:
    """Every digit, so that it flags the same rows when typed back in."""
    return "flag nothing" if value == math.inf else repr(float(value)).removesuffix(".0")


def rounded_down(value: float, above: float) -> float:
    """A threshold in fewer digits that is still over `above`, the highest score it must pass.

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
    if not isinstance(length, timedelta):
        return plural(length, "row")
    seconds = length.total_seconds()
    unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "second")
    return plural(seconds / _UNITS[unit], unit)


def visible(text: str) -> str:
    """Text in which control characters are spelled out, so that none can act on a screen."""
    return text if text.isprintable() else "".join(map(_spelled, text))


def _spelled(char: str) -> str:
    harmless = char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
    return char if harmless else char.encode("unicode_escape").decode()


def shortened(text: str, limit: int) -> str:
    """Visible text that loses its middle if need be, as long names tend to differ at an end."""
    text, kept = visible(text), (limit - 3) // 2
    return text if len(text) <= limit else f"{text[:kept]}...{text[-kept:]}"


def name(text: str) -> str:
    """A column name or a segment value."""
    return shortened(text, LONGEST_NAME) if text.strip() else "(blank)"


def names(texts: Sequence[str], limit: int = LONGEST_NAME) -> list[str]:
    """Names for one table. Those that would look alike keep the part in which they differ.

    >>> names(["a" * 20 + "-x-" + "z" * 20, "a" * 20 + "-y-" + "z" * 20, "b"], 20)
    ['aaaa...a-x-...zzzz', 'aaaa...a-y-...zzzz', 'b']
    """
    alike: dict[str, list[str]] = {}
    for it in texts:
        alike.setdefault(shortened(name(it), limit), []).append(it)
    written = {it: short for short, group in alike.items() for it in group}
    third = (limit - 6) // 3
    for group in (sorted(set(it)) for it in alike.values()):
        shared = [0, *(_shared(*map(visible, pair)) for pair in pairwise(group)), 0]
        for it, ends in zip(group, pairwise(shared), strict=True):
            if len(group) > 1 and len(whole := visible(it)) > limit:
                middle = whole[max(max(ends) - third // 2, third) :][:third]
                written[it] = f"{whole[:third]}...{middle}...{whole[-third:]}"
    return [written[it] for it in texts]


def _shared(one: str, other: str) -> int:
    """The length of the start that two texts have in common."""
    return len(list(takewhile(bool, map(str.__eq__, one, other))))


def sentence(text: str) -> str:
    """A sentence made elsewhere, which may quote a name of any length."""
    return shortened(text, 800)


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


@dataclass(frozen=True)
class Calendar:
    """A writer of times. Seconds from a start land in 1970, and read better as day numbers."""

    is_relative: bool

    @classmethod
    def around(cls, time: datetime | None) -> "Calendar":
        return cls(time is not None and is_relative(time))

    def spoken(self, time: datetime, *, with_clock: bool = True) -> str:
        """A time for a sentence, such as "5 Feb 2025 14:30"."""
        day = self._day_number(time) or f"{time.day} {_MONTHS[time.month - 1]} {time.year}"
        return day + _clock(time, "minutes" if with_clock else "")

    def writer(self, times: list[datetime]) -> Callable[[datetime], str]:
        """Writes these times for a table, with the fewest digits that all of them need."""
        detail = ""
        if any(time.microsecond for time in times):
            detail = "microseconds" if any(t.microsecond % 1000 for t in times) else "milliseconds"
        elif any(time.second for time in times):
            detail = "seconds"
        elif any(time.hour or time.minute for time in times):
            detail = "minutes"
        return lambda time: (self._day_number(time) or str(time.date())) + _clock(time, detail)

    def _day_number(self, time: datetime) -> str:
        number = time.toordinal() - date(1970, 1, 1).toordinal() + 1
        return f"day {number}" if self.is_relative and number > 0 else ""


def _clock(time: datetime, detail: str) -> str:
    """The time of day, with its zone in the hour that a clock change repeats."""
    if not detail:
        return ""
    is_repeated = time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset()
    return f" {time.time().isoformat(detail)}{f' {time.tzname()}' if is_repeated else ''}"
