"""Values within values, and the dotted paths that name them.

A model server's log keeps the score deep in its response. A step of a path enters any of these:

    an object                    by key
    a list                       by position, from 0
    classes and probabilities    by class, as their order often changes from row to row
    text                         as the JSON or the list that it holds, plain or in base64

>>> find({"response": '{"p": [0.2, 0.8]}'}, "response.p.1")
'0.8'
>>> find({"top": [{"label": "spam", "p": 0.7}, {"label": "ham", "p": 0.3}]}, "top.ham.p")
0.3
>>> find({"classes": ["spam", "ham"], "scores": [0.7, 0.3]}, "scores.ham")
0.3
"""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from streameval.readers.limits import MAX_DEPTH
from streameval.readers.text import Column

CLASS_LISTS = ("classes", "labels", "displayNames")  # beside a list of their probabilities
_CLASS_KEYS = ("label", "class", "className", "class_name", "name", "Name")
_ITEMS_NAMED = 10  # of a list, among a file's column names


class Number(str):
    """A JSON number as it was written, so that no digit of an id or a score is lost."""

    __slots__ = ()


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number)


def find(value: Any, path: str) -> Any:
    """Return what a value holds under a key or a dotted path, or None."""
    members = _members(value)
    if path in members:
        return members[path]
    key, dot, rest = path.partition(".")
    while dot:
        if key in members and (found := find(members[key], rest)) is not None:
            return found
        step, dot, rest = rest.partition(".")
        key += f".{step}"  # a key may hold dots of its own
    return None


def paths_in(values: Iterable[Any]) -> list[str]:
    """Return the dotted paths in some values. Text is entered only if it is such a value itself.

    A path that is null in one value and leads further in another is left out.
    """
    leaves = [leaf for value in values for leaf in _leaves(value, "", MAX_DEPTH)]
    paths = dict.fromkeys(path for path, _ in leaves)
    parents = {path[:end] for path in paths for end, mark in enumerate(path[:200]) if mark == "."}
    parents -= {path for path, leaf in leaves if isinstance(leaf, str | bool)}
    return [path for path in paths if path not in parents]


def text_column(values: Sequence[Any], *, with_commas: bool) -> Column:
    """Return JSON values as a column of text, in which an object or a list is written as JSON.

    A JSON number always has a decimal point, so it is respelled if it will be read `with_commas`.
    """
    if with_commas:
        values = [
            str(own).replace(".", ",") if type(own) in (Number, float) else own for own in values
        ]
    try:
        return pa.array(values, pa.string())
    except (pa.ArrowException, UnicodeError):  # half of a surrogate pair is written as an escape
        texts = (_written(value).encode(errors="backslashreplace") for value in values)
        return pa.array(texts, pa.string(), mask=[value is None for value in values])


def with_classes(value: Any, classes: Any) -> Any:
    """Return a list as an object whose keys are `classes`, if each item has a class of its own.

    Any other value is returned as it is.
    """
    items, classes = _unpacked(value), _unpacked(classes)
    if isinstance(items, list) and isinstance(classes, list) and items != classes:
        names = list(map(_written, classes))
        if 1 < len(items) == len(names) == len(set(names)):
            return dict(zip(names, items, strict=True))
    return value


def _written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str).strip('"')


def _leaves(value: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the path of each value within a value, and that value. Of a list, only the first."""
    members = _members(value).items()
    for key, member in islice(members, _ITEMS_NAMED) if isinstance(value, list) else members:
        if member and isinstance(member, dict | list) and depth:
            yield from _leaves(member, f"{prefix}{key}.", depth - 1)
        else:
            yield prefix + key, member


def _members(value: Any) -> dict[str, Any]:
    """Return what a value holds, by the step of a path that leads to each."""
    value = _unpacked(value)
    if isinstance(value, list):
        return _by_class(value) or {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return {}
    for key in CLASS_LISTS:
        if key in value:
            return {name: with_classes(item, value[key]) for name, item in value.items()}
    return value


def _by_class(entries: list[Any]) -> dict[str, Any]:
    """Return entries such as {"label": 1, "p": 0.9} or ["spam", 0.9] by class, if all are such."""
    found = {}
    for entry in entries:
        match entry:
            case [name, chance] if not re.search(r"\d[.e]", _written(name)):  # nor a fraction
                found[_written(name)] = chance
            case dict() if len(entry) == 2 and (keys := entry.keys() & _CLASS_KEYS):
                name = entry[min(keys)]
                found[_written(name)] = {key: entry[key] for key in entry.keys() - keys}
    return found if 1 < len(found) == len(entries) else {}


def _unpacked(value: Any) -> Any:
    """Return the object or the list that some text holds, and any other value as it is.

    Text such as [0.2 0.8], (0,2; 0,8) or 1,0.8 is a list too, and so is one number in base64.
    """
    if not isinstance(value, str | bytes):
        return value
    text, fewest = value.decode(errors="replace") if isinstance(value, bytes) else value, 2
    with suppress(ValueError):
        if re.match(r"\s*[\[{\d.-]", decoded := base64.b64decode(text, validate=True).decode()):
            text, fewest = decoded, 1
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := DECODER.decode(text), dict | list):
            return parsed
    inside = text.strip("[]() \r\n")  # if it has gaps, then 0,2 has a decimal comma
    items = re.split(r"\s*;\s*|\s+,\s*|,?\s+" if re.search(r"[;\s]", inside) else ",", inside)
    return items if len(items) >= fewest and "{" not in inside else value
