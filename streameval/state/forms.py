"""Forms: how a class is saved, declared once. Its schema, writing and reading all follow from it.

A dataclass or a named tuple is its own declaration. Each field is saved under its name, and must
have the type of its annotation. `saved` says where the stored names differ:

>>> from dataclasses import dataclass
>>> @saved(first_step="first", without=("limit",))
... @dataclass
... class Steps:
...     limit: int
...     first: int = 0
...     counts: tuple[int, ...] = ()
>>> schema_of(Steps)
{'counts': [<class 'int'>], 'first_step': <class 'int'>}
>>> to_state(Steps(limit=9, first=3, counts=(1, 2)))
{'counts': [1, 2], 'first_step': 3}

What is not saved, such as a setting, comes from an empty object that the reader starts with:

>>> from_state(Steps(limit=5), _)
Steps(limit=5, first=3, counts=(1, 2))

The empty object's parts serve in the same way for the parts of the state. So only a monitor needs
to be given its settings, and its constructor hands them down.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from operator import attrgetter, methodcaller
from types import NoneType, UnionType
from typing import (
    Any,
    Literal,
    NamedTuple,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import numpy as np

from streameval.state.schema import Default, MapOf, Maybe

T = TypeVar("T")
Class = TypeVar("Class", bound=type)

_PLAIN_TYPES = (int, float, str, bool, bytes, dict, list, NoneType)


def _same(value: Any) -> Any:
    return value


class Form(NamedTuple):
    """The way that one type of value is saved.

    `write` turns a value into plain data of this `schema`, and `read` turns that back. `fill`, if
    there is one, reads with the help of an empty value, which it may change.
    """

    schema: Any
    write: Callable[[Any], Any] = _same
    read: Callable[[Any], Any] = _same
    fill: Callable[[Any, Any], Any] | None = None


class Field(NamedTuple):
    """An attribute that is saved under another name. It may be a path, such as "ledger.recent".

    Its type is that of its annotation, unless one is given.
    """

    attribute: str
    type: Any = None


_DECLARED: dict[type, tuple[dict[str, Field], tuple[str, ...]]] = {}
_BY_HAND: dict[type, Form] = {}


def saved(*, without: tuple[str, ...] = (), **stored: Any) -> Callable[[Class], Class]:
    """Declare a class's saved fields, each by its stored name.

    The value is the name of an annotated attribute, a Field, or the type of the attribute that has
    the stored name. A dataclass or named tuple also saves its other fields, except those that it
    goes `without`. Any other class saves only those that are listed.
    """

    def as_field(name: str, given: Any) -> Field:
        if isinstance(given, Field):
            return given
        return Field(given) if isinstance(given, str) else Field(name, given)

    def declare(cls: Class) -> Class:
        _DECLARED[cls] = {name: as_field(name, given) for name, given in stored.items()}, without
        return cls

    return declare


def saved_by_hand(schema: Any) -> Callable[[Class], Class]:
    """Declare the schema of a class whose state is not laid out as its attributes are.

    The class has a method `to_state`. To read, it has either a class method `from_state`, or a
    method `restored` that an empty object answers with the saved one.
    """

    def declare(cls: Any) -> Any:
        read = getattr(cls, "from_state", cls)
        fill = _restored if hasattr(cls, "restored") else None
        _BY_HAND[cls] = Form(schema_of(schema), methodcaller("to_state"), read, fill)
        return cls

    return declare


def _restored(empty: Any, state: Any) -> Any:
    return empty.restored(state)


def saved_as(other: Any, to_other: Callable[[Any], Any], back: Callable[[Any], Any]) -> Form:
    """Return the form of a value that is saved as one of another type, given the two ways."""
    schema, write, read, _ = form_of(other)
    return Form(schema, lambda value: write(to_other(value)), lambda state: back(read(state)))


def counts_of(*names: str) -> Form:
    """Return the form of a Counter that has no other keys than these."""
    return Form(dict.fromkeys(names, Default(int, 0)), dict, Counter)


def schema_of(declared: Any) -> Any:
    """Return the schema of a type, or of a schema that names types."""
    return form_of(declared).schema


def to_state(value: Any, declared: Any = None) -> Any:
    """Return a value as plain data. `declared` is its type, where its class does not tell that."""
    return form_of(declared or type(value)).write(value)


@overload
def from_state(empty: type[T], state: Any) -> T: ...
@overload
def from_state(empty: T, state: Any) -> T: ...
def from_state(empty: Any, state: Any) -> Any:
    """Return the object that gave this state, given its class or an empty one to start from.

    The state must have passed `conform`, as all do that come from a file.
    """
    if isinstance(empty, type):
        return form_of(empty).read(state)
    return _read_into(empty, form_of(type(empty)), state)


def form_of(declared: Any) -> Form:
    """Return the form of a class, of an annotation, or of a schema that may name either."""
    match declared:
        case type():
            return _class_form(declared)
        case Form():
            return declared
        case Maybe():
            return _optional(form_of(declared.type))
        case Default():
            form = form_of(declared.type)
            return form._replace(schema=Default(form.schema, declared.value))
        case MapOf():
            return Form(MapOf(schema_of(declared.type), declared.key))
        case dict():
            return Form({name: schema_of(field) for name, field in declared.items()})
        case list():
            return Form([schema_of(declared[0])])
        case np.dtype():
            return Form(declared)
    return _annotation_form(get_origin(declared), get_args(declared))


def _annotation_form(origin: Any, arguments: tuple[Any, ...]) -> Form:
    """Return the form of an annotation such as `dict[str, int]`, given its two parts."""
    if origin in (Union, UnionType):
        return _union_form(arguments)
    if origin is Literal:
        return Form(type(arguments[0]))
    if origin in (list, tuple):
        return _collection_form(form_of(arguments[0]), origin, list)
    if origin in (set, frozenset):
        return _collection_form(form_of(arguments[0]), origin, sorted)
    if origin is Counter:
        return Form(MapOf(int, arguments[0]), dict, Counter)
    if origin in (dict, Mapping):
        return _mapping_form(arguments[0], form_of(arguments[1]))
    # An NDArray. NumPy's releases differ in whether they wrap its item's type in `dtype[...]`.
    [item] = get_args(arguments[-1]) or arguments[-1:]
    return Form(np.dtype(item))


def _union_form(members: tuple[Any, ...]) -> Form:
    """Return the form of a union, which is of plain types, or else of one type and None."""
    forms = [form_of(member) for member in members if member is not NoneType]
    form = forms[0]
    for other in forms[1:]:
        form = Form(form.schema | other.schema)
    return _optional(form) if NoneType in members else form


def _optional(form: Form) -> Form:
    if form.write is _same and form.read is _same:
        return Form(Maybe(form.schema))
    return Form(
        Maybe(form.schema),
        lambda value: None if value is None else form.write(value),
        lambda state: None if state is None else form.read(state),
        lambda empty, state: None if state is None else _read_into(empty, form, state),
    )


def _collection_form(item: Form, build: Any, listed: Callable[[Any], list[Any]]) -> Form:
    if item.write is _same and item.read is _same:
        return Form([item.schema], listed, build)
    return Form(
        [item.schema],
        lambda values: listed(map(item.write, values)),
        lambda states: build(map(item.read, states)),
    )


def _mapping_form(key_type: type, item: Form) -> Form:
    return Form(
        MapOf(item.schema, key_type),
        lambda values: {key: item.write(value) for key, value in values.items()},
        lambda states: {key: item.read(state) for key, state in states.items()},
    )


def _read_into(empty: Any, form: Form, state: Any) -> Any:
    return form.fill(empty, state) if form.fill and empty is not None else form.read(state)


@cache
def _class_form(cls: type) -> Form:
    if cls in _PLAIN_TYPES:
        return Form(cls)
    if cls in _BY_HAND:
        return _BY_HAND[cls]
    record = _Record(cls)
    return Form(record.schema, record.write, record.read, record.fill)


class _Record:
    """The saved fields of a class, each as its stored name, attribute, getter and form."""

    def __init__(self, cls: type) -> None:
        self._class = cls
        stored = _fields_of(cls)
        annotations = get_type_hints(cls)
        self._fields = [
            (name, attribute, attrgetter(attribute), form_of(declared or annotations[attribute]))
            for name, (attribute, declared) in stored.items()
        ]
        self.schema = {name: form.schema for name, _, _, form in self._fields}

    def write(self, value: Any) -> dict[str, Any]:
        return {name: form.write(get(value)) for name, _, get, form in self._fields}

    def read(self, state: dict[str, Any]) -> Any:
        """Return a new object. Its constructor takes each attribute, less any leading "_"."""
        arguments = {
            attribute.lstrip("_"): form.read(state[name])
            for name, attribute, _, form in self._fields
        }
        return self._class(**arguments)

    def fill(self, empty: Any, state: dict[str, Any]) -> Any:
        """Return a changed copy of a dataclass, or change any other object where it stands."""
        if isinstance(empty, tuple):
            return self.read(state)
        values = {
            attribute: _read_into(form.fill and get(empty), form, state[name])
            for name, attribute, get, form in self._fields
        }
        if is_dataclass(self._class):
            return replace(empty, **values)
        for path, value in values.items():
            owner, _, attribute = path.rpartition(".")
            setattr(attrgetter(owner)(empty) if owner else empty, attribute, value)
        return empty


def _fields_of(cls: type) -> dict[str, Field]:
    """Return a class's saved fields by their stored names, with those that its bases declare."""
    declarations = [_DECLARED[base] for base in reversed(cls.__mro__) if base in _DECLARED]
    listed = {name: field for stored, _ in declarations for name, field in stored.items()}
    taken = {field.attribute for field in listed.values()}
    taken.update(*(without for _, without in declarations))
    if is_dataclass(cls):
        own = [field.name for field in fields(cls)]
    else:
        own = list(getattr(cls, "_fields", ()))
    if not (own or listed):
        raise TypeError(f"{cls.__name__} does not declare how it is saved")
    return {name: Field(name) for name in own if name not in taken} | listed
