"""pandas' Periods and intervals, which Arrow and Parquet store as plain numbers with a note.

They are read without pandas, which need not be installed.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, show
from streameval.readers.text import Column, plain

_BANDS = {"left": "[{left}, {right})", "right": "({left}, {right}]", "both": "[{left}, {right}]"}
# A Period counts its steps from 1970. Here is each kind's step, in NumPy's units.
_STEPS = {"Y": "12M", "Q": "3M", "M": "M", "W": "7D", "D": "D", "h": "h", "min": "m", "s": "s"}
_STEPS |= {"A": "12M", "H": "h", "T": "m", "S": "s"}  # as pandas called them until 2.2
# A year or a week may end with any month or day. That shifts its start by so many months or days.
_SHIFTS: dict[str, Any] = {
    name: np.array(shift, f"timedelta64[{unit}]")
    for names, first, unit in [
        ("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC", -11, "M"),
        ("SUN MON TUE WED THU FRI SAT", -10, "D"),
    ]
    for shift, name in enumerate(names.split(), first)
}


def without_pandas_type(field: Any, column: Column, *, as_time: bool) -> Column:
    """Return Periods and intervals by their printed names, and any other column as it is.

    With `as_time`, a Period gives the time at which it starts.
    """
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    notes = field.metadata or {}
    name = notes.get(b"ARROW:extension:name", b"").decode()
    if name.startswith("pandas."):
        values, details = plain(column), json.loads(notes[b"ARROW:extension:metadata"])
    elif (name := getattr(kind, "extension_name", "")).startswith("pandas."):  # pandas is loaded
        values, details = plain(column).storage, json.loads(kind.__arrow_ext_serialize__())
    else:
        return column
    if name == "pandas.period":
        return _periods(values, details["freq"], as_time) if len(values) else values
    form = _BANDS.get(details["closed"], "({left}, {right})")
    return pa.array([band and form.format(**band) for band in values.tolist()], pa.string())


def _periods(steps: Column, frequency: str, as_time: bool) -> Column:
    letter, _, last = frequency.lstrip("0123456789").partition("-")
    if letter not in _STEPS:
        raise InputError(f"Periods of {show(frequency)} are not read; convert them to times")
    coded = steps.dictionary_encode()
    numbers = np.asarray(coded.dictionary)
    starts = numbers.astype(f"datetime64[{_STEPS[letter]}]") + _SHIFTS.get(last, 0)
    if as_time:
        return pa.array(starts.astype("datetime64[s]")).take(coded.indices)
    match letter:
        case "Y" | "A":
            names = [f"{1970 + year}" for year in numbers]
        case "Q":
            names = [f"{1970 + quarter // 4}Q{quarter % 4 + 1}" for quarter in numbers]
        case "W":
            names = [f"{day}/{day + np.timedelta64(6, 'D')}" for day in starts]
        case "h" | "H":
            names = [f"{hour}:00" for hour in starts]
        case _:
            names = list(map(str, starts))
    return pa.array([name.replace("T", " ") for name in names], pa.string()).take(coded.indices)
