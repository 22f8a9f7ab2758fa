"""Schemas: the types that saved data must have, and the check that it has them.

A schema is one of these:

    a Python type, or a union of them    a value of that type
    a NumPy dtype                        an array of that dtype
    [schema]                             a list of such items
    {"field": schema}                    a record with exactly these fields
    Maybe, MapOf or Default              see below

forms.py derives schemas from classes. Times and durations are microseconds, and a time that is not
known is the least int64.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

FORMAT = 3

F8, I8, U8, I1 = map(np.dtype, ("f8", "i8", "u8", "i1"))


class Maybe(NamedTuple):
    """A value of this type, or None."""

    type: Any


class MapOf(NamedTuple):
    """A dict whose keys are data, such as the kinds of alarm, with values of this type."""

    type: Any
    key: Any = object


class Default(NamedTuple):
    """A field that may be absent, and then has this value."""

    type: Any
    value: Any


class UnknownField(Exception):
    """A field that the schema does not list. It cannot be dropped, as figures may rest on it."""


def conform(value: Any, expected: Any, path: str = "") -> Any:
    """Return the value with its defaults filled in, or raise a TypeError that says what is amiss.

    `path` is the value's place in the file, with a dot before each name.

    >>> conform({"rows": 3}, {"rows": int, "late": Default(int, 0)})
    {'rows': 3, 'late': 0}
    """
    match expected:
        case dict():
            if isinstance(value, dict):
                return _conform_record(value, expected, path)
        case list():
            if isinstance(value, list | tuple):
                return [conform(item, expected[0], path) for item in value]
        case np.dtype():
            if isinstance(value, np.ndarray) and value.dtype == expected:
                return value
        case Maybe():
            return None if value is None else conform(value, expected.type, path)
        case Default():
            return conform(value, expected.type, path)
        case MapOf():
            if isinstance(value, dict):
                return {
                    conform(key, expected.key, path): conform(item, expected.type, f"{path}.{key}")
                    for key, item in value.items()
                }
        case _:
            value = value.item() if isinstance(value, np.generic) else value
            if isinstance(value, expected):
                return value
    raise TypeError(f"{path[1:]} cannot be {getattr(value, 'dtype', type(value).__name__)}")


def _conform_record(value: dict[str, Any], fields: dict[str, Any], path: str) -> dict[str, Any]:
    for name in value.keys() - fields.keys():
        raise UnknownField(f"{path}.{name}"[1:])
    record = {}
    for name, field in fields.items():
        if name not in value:
            if not isinstance(field, Default):
                raise TypeError(f"{path}.{name} is missing"[1:])
            record[name] = deepcopy(field.value)
        elif type(value[name]) is field:  # the commonest case, which needs no call
            record[name] = value[name]
        else:
            record[name] = conform(value[name], field, f"{path}.{name}")
    return record
