"""The options that a user gave, as a plain dict by name.

An option that was left out is not in the dict. That is how a daily job and the service know to
keep its stored value, and everything else takes the table's default.
"""

from collections.abc import Mapping
from typing import Any

from streameval.errors import InputError, InputTypeError, OptionError, option
from streameval.settings.option import Later, arguments_of
from streameval.settings.parsers import several
from streameval.settings.table import OPTIONS, names_that

Given = Mapping[str, Any]


def check_names(arguments: Given, group: Any) -> None:
    """Refuse an argument that is not one of the group's."""
    if unknown := arguments.keys() - arguments_of(group).keys():
        raise InputTypeError(f"unexpected argument {min(unknown)!r}")


def given_in(arguments: Given, group: Any) -> dict[str, Any]:
    """Return the options that a call gave. None gives nothing, but for `max_bins`: no limit."""
    check_names(arguments, group)
    return {
        name: value for name, value in arguments.items() if value is not None or name == "max_bins"
    }


def value_of(given: Given, name: str) -> Any:
    """Return an option's value as it was given, or else its default."""
    return given.get(name, OPTIONS[name].default)


def resets_in(given: Given) -> dict[str, Any]:
    """Return the default of each option that `reset` names.

    >>> resets_in({"reset": ["--cost-fn", "silence"]})
    {'cost_fn': 1, 'silence': 'unknown'}
    """
    resettable, defaults = names_that(Later.CHANGES), {}
    for text in several(given.get("reset")):
        if (name := text.lstrip("-").replace("-", "_")) not in resettable:
            choices = ", ".join(resettable).replace("_", "-")
            raise OptionError("reset", text, f"is not one of {choices}")
        if name in given:
            raise InputError(option(name), " is both given and reset; leave out one or the other")
        defaults[name] = OPTIONS[name].default
    return defaults
