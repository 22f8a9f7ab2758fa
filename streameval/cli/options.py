"""How a function's annotated parameters become a command's flags and arguments.

A parameter is annotated with `option` or `argument`, or else it is a group of them. A dataclass has
a flag for each field. A group of the table of options arrives as a dict of those that were given,
and may be annotated with help texts that differ for this command.
"""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, is_typeddict

import click

from streameval.cli.help import Argument, Command, Flag
from streameval.settings.given import Given
from streameval.settings.option import Option, flags_of

Text = str | None
Texts = list[str] | None

_PARSERS = {
    Path: click.Path(path_type=Path),
    datetime: lambda text: datetime.fromisoformat(str(text)),
}


def option(topic: str | None, metavar: str | None, text: str, **more: Any) -> Any:
    """Return the annotation of a flag, which is named after its parameter. `more` is for Click."""
    return partial(Flag, topic=topic, metavar=metavar, help=text, **more)


def argument(metavar: str, text: str) -> Any:
    """Return the annotation of an argument."""
    return partial(Argument, metavar=metavar, text=text)


def command(function: Callable[..., None], kind: type[Command] = Command) -> Command:
    """Return the command that calls a function with the values of its flags and arguments."""

    def run(**values: Any) -> None:
        repeated = {name: list(one) or None for name, one in values.items() if type(one) is tuple}
        _call(function, values | repeated)

    parameters = list(_parameters(function))
    return kind(function.__name__, callback=run, params=parameters, help=inspect.getdoc(function))


def _parameters(function: Callable[..., Any]) -> Iterator[click.Parameter]:
    """Yield the flags and arguments of a function, or of a dataclass."""
    for name, parameter in inspect.signature(function).parameters.items():
        kind, *notes = get_args(parameter.annotation) or [parameter.annotation]
        if is_typeddict(kind):
            for key, entry in flags_of(kind).items():
                text = dict(*notes).get(key) or _help(entry)
                yield _parameter(option(entry.topic, entry.metavar, text), key, entry.flag, None)
        elif is_dataclass(kind):
            yield from _parameters(parameter.annotation)
        else:
            yield _parameter(notes[0], name, kind, parameter.default)


def _parameter(make: Any, name: str, kind: Any, default: Any) -> click.Parameter:
    """Return what an `option` or an `argument` makes of a parameter of this type."""
    if get_origin(kind) in (Union, UnionType):
        [kind] = set(get_args(kind)) - {NoneType}
    terms = {"required": True} if default is inspect.Parameter.empty else {"default": default}
    if repeats := get_origin(kind) is list:
        [kind] = get_args(kind)
    parser = _PARSERS.get(kind, kind)
    if get_origin(kind) is Literal:
        parser = click.Choice(get_args(kind))
    made: click.Parameter = make(name, repeats, **{"type": parser} | terms | make.keywords)
    return made


def _call(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    """Call a function, or make a dataclass, from the values of all the flags and arguments."""
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        kind, *_ = get_args(parameter.annotation) or [parameter.annotation]
        if is_typeddict(kind):
            arguments[name] = given_by_flags(kind, values)
        elif is_dataclass(kind):
            arguments[name] = _call(parameter.annotation, values)
        else:
            arguments[name] = values[name]
    return function(**arguments)


def _help(entry: Option) -> str:
    sentences = [entry.help]
    if entry.default is not None and entry.flag is not bool:
        sentences.append(f"Default: {entry.default}.")
    if entry.flag == list[str]:
        sentences.append("Repeats.")
    return " ".join(sentences)


def given_by_flags(group: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that a flag or `--config` gave, as the library takes them."""
    return {
        name: entry.from_flag(values[name], name) if entry.from_flag else values[name]
        for name, entry in flags_of(group).items()
        if values.get(name) is not None
    }


def notify_urls(given: Given) -> list[str]:
    """Return those of `--notify`, and then those that the environment keeps out of sight."""
    return [*given.get("notify", ()), *os.environ.get("STREAMEVAL_NOTIFY", "").split()]
