"""Option: what the table says about one option, and how a group of them is read.

A group is a TypedDict whose keys are annotated with Options. So one line gives a type checker the
argument's type, and gives the rest of the package everything else.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

Function = TypeVar("Function", bound=Callable[..., Any])


class Later(Enum):
    """What a later run of a daily job, or a later start of the service, may do with an option."""

    FIXED = auto()  # it is stored, and another value is refused
    CHANGES = auto()  # it is stored, and can be changed or reset
    GROWS = auto()  # it is stored, and values can be added to it
    FORGOTTEN = auto()  # it holds for one run


@dataclass(frozen=True)
class Option:
    """One entry of the table.

    `topic`, `metavar` and `help` are what `--help` shows, which adds the default and whether the
    flag repeats. `flag` is the type that the command line reads. It follows from the argument's
    type unless it is given. `from_flag` turns it into the library's argument, if the two differ.

    `parse` takes the argument and the option's name, and returns the checked value. The parser of
    an option that `is_time` takes the time zone between the two.

    An option that `needs_order` depends on the order of the rows, so Spark and backtests refuse it.
    An argument such as `cost` has no flag of its own, but `parts`, each with its `flag`.
    """

    topic: str | None = None
    metavar: str | None = None
    help: str = ""
    default: Any = None
    flag: Any = None
    from_flag: Callable[[Any, str], Any] | None = None
    parse: Callable[..., Any] | None = None
    is_time: bool = False
    later: Later = Later.FIXED
    needs_order: bool = False
    parts: Mapping[str, "Option"] = field(default_factory=dict)

    def checked(self, name: str, value: Any, timezone: str = "UTC") -> Any:
        """Return the value as the code uses it, or raise an error that names the option."""
        if self.parse is None or (value is None and self.default is None):
            return value
        return self.parse(value, timezone, name) if self.is_time else self.parse(value, name)


def arguments_of(group: Any) -> dict[str, Option]:
    """Return a group's entries by the names of the library's arguments."""
    return {name: get_args(hint)[1] for name, hint in group.__annotations__.items()}


def flags_of(group: Any) -> dict[str, Option]:
    """Return a group's entries by the names of the flags, with parts in place of their whole."""
    flags: dict[str, Option] = {}
    for name, entry in arguments_of(group).items():
        flag = entry.flag or _flag_type(get_args(group.__annotations__[name])[0])
        flags |= entry.parts or {name: replace(entry, flag=flag)}
    return flags


def _flag_type(annotation: Any) -> Any:
    """Return what the command line reads for an argument: several texts, a choice, and so on."""
    is_union = get_origin(annotation) in (Union, UnionType)
    types = set(get_args(annotation) if is_union else [annotation]) - {NoneType}
    if any(get_origin(member) is Sequence for member in types):
        return list[str]
    only = types.pop() if len(types) == 1 else None
    return only if only in (bool, int) or get_origin(only) is Literal else str


def shows(group: Any) -> Callable[[Function], Function]:
    """Return a decorator after which `help` lists a group's options in place of `**options`."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        for name, hint in group.__annotations__.items():
            annotation, entry = get_args(hint)
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(
                inspect.Parameter(name, kind, default=entry.default, annotation=annotation)
            )
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return decorate
