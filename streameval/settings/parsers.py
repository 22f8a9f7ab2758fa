"""The table's parsers. Each takes a value and its option's name, and returns the checked value."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from streameval.errors import InputError, OptionError, option, show
from streameval.evaluation.settings import as_count, as_threshold
from streameval.evaluation.times import Span, as_period, as_time, as_zone
from streameval.metrics.rules import as_rule

AUTO: Final = "auto"


def several(given: Any) -> tuple[Any, ...]:
    """Return an argument that takes one value or a list of them as a tuple, without repeats."""
    if isinstance(given, list | tuple | set | frozenset):
        return tuple(dict.fromkeys(given))
    return () if given is None else (given,)


def thresholds(given: Any, name: str) -> dict[str | None, float]:
    """Return the thresholds by model. The key None is for the models with none of their own."""
    by_model = given if isinstance(given, Mapping) else {None: given}
    return {
        None if model is None else str(model): as_threshold(score, name)
        for model, score in by_model.items()
    }


def rules(given: Any, name: str) -> tuple[str, ...]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(dict.fromkeys(as_rule(rule, name) for rule in (given if is_several else [given])))


def period(given: Any, name: str) -> Span | str:
    return AUTO if given == AUTO else as_period(given, name)


def count_or_auto(given: Any, name: str) -> int | str:
    return AUTO if given == AUTO else as_count(given, name)


def zone_name(given: Any, name: str) -> str:
    """Return the name of a time zone, which may have been given as a ZoneInfo or as UTC."""
    as_zone(str(given))
    return str(given)


def silence(given: Any, name: str) -> str:
    if given not in ("unknown", "negative"):
        raise InputError(option(name), f" must be 'unknown' or 'negative', not {show(given)}")
    return str(given)


def on_flag(given: Any, name: str) -> str:
    if given not in ("block", "review", "pass"):
        raise InputError(option(name), f" must be 'block', 'review' or 'pass', not {show(given)}")
    return str(given)


def span_of_time(given: Any, timezone: str, name: str) -> tuple[int, int] | None:
    """Return the times of a span that is given as a pair, or as text with a slash. "" is none."""
    if isinstance(given, str) and not given:
        return None
    ends = given.split("/") if isinstance(given, str) else given
    if not (isinstance(ends, list | tuple) and len(ends) == 2):
        raise OptionError(name, given, "is not a span such as '2025-01-01/2025-03-01'")
    start, end = (as_time(time, timezone, name) for time in ends)
    if start >= end:
        raise OptionError(name, given, "must end after it begins")
    return start, end


def thresholds_from_flags(texts: list[str], name: str) -> dict[str | None, float]:
    """Return the thresholds by model, for flags that are SCORE or MODEL=SCORE."""
    pieces = (text.rpartition("=") for text in texts)
    return {model if equals else None: _number(score, name) for model, equals, score in pieces}


def changes_from_flags(texts: list[str], name: str) -> dict[str, float]:
    """Return the least changes by kind of alarm, for flags that are KIND=X."""
    changes = {}
    for text in texts:
        kind, equals, change = text.partition("=")
        if not equals:
            raise OptionError(name, text, "must be KIND=X, as in ranking=0.05")
        changes[kind.strip()] = _number(change, name)
    return changes


def limit_from_flag(text: str, name: str) -> float | None:
    return None if text.lower() == "none" else _number(text, name)


def _number(text: str, name: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise OptionError(name, text, "is not a number") from None
