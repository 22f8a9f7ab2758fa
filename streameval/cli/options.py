"""The flags of the options in the table, and of those that only the command line has."""

import os
from collections.abc import Mapping
from inspect import Parameter
from typing import Annotated, Any, cast

import typer

from streameval.settings.given import Given
from streameval.settings.option import Option, flags_of

Text = str | None
Texts = list[str] | None


def option(topic: str | None, metavar: str | None, text: str, *flags: str, **more: Any) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=text, rich_help_panel=topic, show_default=False, **more
    )


def parameters_for(group: Any, own_help: Mapping[str, str] | None = None) -> list[Parameter]:
    """Return a command's parameters for a group of the table, some with help of its own."""
    parameters = []
    for name, entry in flags_of(group).items():
        text = (own_help or {}).get(name) or _help(entry)
        flag = option(entry.topic, entry.metavar, text, "--" + name.replace("_", "-"))
        annotation = cast(Any, Annotated)[entry.flag | None, flag]
        parameters.append(
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    return parameters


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
