"""Option: what the table says about one option, and how a group of them is read.

A group is a TypedDict whose keys are annotated with Options. So one line gives a type checker the
argument's type, and gives the rest of the package everything else.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeVar, get_args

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

    `topic`, `metavar` and `help` are what `--help` shows. `flag` is the type that the command line
    reads, where a list means that the flag repeats. `from_flag` turns that into the library's
    argument, if the two differ.

    `parse` takes the argument and the option's name, and returns the checked value. The parser of
    an option that `is_time` takes the time zone between the two.

    An option that `needs_order` depends on the order of the rows, so Spark and backtests refuse it.
    An argument such as `cost` has no flag of its own, but `parts`, each of which has one.
    """

    topic: str | None = None
    metavar: str | None = None
    help: str = ""
    default: Any = None
    flag: Any = str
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
        flags |= entry.parts or {name: entry}
    return flags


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
