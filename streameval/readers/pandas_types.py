"""pandas' Periods and intervals, which Arrow and Parquet store as plain numbers with a note.

They are read without pandas, which need not be installed.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, show
from streameval.readers.text import Column, plain

# A Period counts its steps from 1970. NumPy has the same units, under these names.
_UNITS = {"Y": "Y", "A": "Y", "Q": "3M", "M": "M", "W": "W", "D": "D", "h": "h", "H": "h"}
_UNITS |= {"min": "m", "T": "m", "s": "s", "S": "s"}
_BANDS = {"left": "[{left}, {right})", "right": "({left}, {right}]", "both": "[{left}, {right}]"}
_WEEKDAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]


def without_pandas_type(field: Any, column: Column, *, as_time: bool) -> Column:
    """Return Periods and intervals by their printed names, and any other column as it is.

    With `as_time`, a Period gives the time at which it starts.
    """
    kind, notes = getattr(field.type, "value_type", field.type), field.metadata or {}
    name = getattr(kind, "extension_name", notes.get(b"ARROW:extension:name", b"").decode())
    if name not in ("pandas.period", "pandas.interval") or pa.types.is_list(field.type):
        return column
    values = plain(column)
    if isinstance(kind, pa.ExtensionType):  # as pandas has been imported
        values, notes = (
            values.storage,
            {b"ARROW:extension:metadata": kind.__arrow_ext_serialize__()},
        )
    details = json.loads(notes[b"ARROW:extension:metadata"])
    if name == "pandas.period":
        return _periods(values, details["freq"], field.name, as_time)
    form = _BANDS.get(details["closed"], "({left}, {right})")
    return pa.array([band and form.format(**band) for band in values.tolist()], pa.string())


def _periods(steps: Column, frequency: str, name: str, as_time: bool) -> Column:
    letter, _, last = frequency.partition("-")  # `last` ends each: a month, or a day of the week
    if letter not in _UNITS or last not in ("", "DEC", *_WEEKDAYS):
        problem = f"has Periods of {show(frequency)}, which are not read; convert them to times"
        raise InputError(f"the column {show(name)} {problem}")
    coded = steps.dictionary_encode()
    starts = np.asarray(coded.dictionary).astype(f"datetime64[{_UNITS[letter]}]")
    if letter == "W":  # pandas numbers as 2 the week that ends in that from Monday, 5 January 1970
        starts = starts + np.timedelta64(_WEEKDAYS.index(last) - 16, "D")
    if as_time:
        return pa.array(starts.astype("datetime64[s]")).take(coded.indices)
    names = [f"{start}:00" if letter in "hH" else str(start) for start in starts]
    if letter == "Q":
        names = [f"{month[:-3]}Q{int(month[-2:]) // 3 + 1}" for month in names]
    elif letter == "W":
        names = [f"{start}/{start + np.timedelta64(6, 'D')}" for start in starts]
    return pa.array([name.replace("T", " ") for name in names], pa.string()).take(coded.indices)
