"""The times in options, which as text may be written like the times of the rows."""

from contextlib import suppress
from typing import Any

from streameval.errors import OptionError, keyword
from streameval.readers.fields import Spelling
from streameval.readers.times import read_time
from streameval.settings.given import Given


def with_times_read(given: Given, spelling: Spelling) -> dict[str, Any]:
    """Return the options with their times read in this spelling, and with its time zone."""
    options = {**given, "timezone": spelling.timezone}
    for name in ("as_of", "labels_until", "since"):
        if name in given:
            options[name] = _time(given[name], name, spelling)
    if "reference" in given:
        options["reference"] = _reference(given["reference"], spelling)
    return options


def _time(value: Any, name: str, spelling: Spelling) -> Any:
    if isinstance(value, str):
        return read_time(value, name, spelling.time_format, spelling.timezone)
    return value


def _reference(value: Any, spelling: Spelling) -> Any:
    """Return a reference with its two times read.

    The times may hold slashes themselves, so the text is cut at the one that leaves two times.

    >>> spelling = Spelling(time_format="day-first")
    >>> [time.month for time in _reference("31/01/2025/28/02/2025", spelling)]
    [1, 2]
    """
    if isinstance(value, list | tuple):
        return [_time(time, "reference", spelling) for time in value]
    if not (isinstance(value, str) and value):
        return value
    for slash in (at for at, sign in enumerate(value) if sign == "/"):
        with suppress(OptionError):
            start, end = _reference((value[:slash], value[slash + 1 :]), spelling)
            if start < end:
                return start, end
    problem = "is not a time, a slash and a later time, such as 2025-01-01/2025-03-01"
    advice = ". Times that are not in ISO may need " + keyword("time_format")
    raise OptionError("reference", value, problem + advice)
