"""Sharing a group of options between commands, and reading options from a TOML file."""

import functools
import inspect
import tomllib
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from streameval.cli.help import Command
from streameval.errors import InputError, show


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of its parameters that are dataclasses."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation) and isinstance(parameter.annotation, type):
            groups[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{key: values.pop(key) for key in inspect.signature(group).parameters}
            )
        command(**values)

    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


class WithSecrets(Command):
    """A command of options alone, which does not show a stray word, as it may be a secret."""

    allow_extra_args = True

    def invoke(self, ctx: Any) -> Any:
        if ctx.args:
            raise InputError(
                "a value has no option before it, and is not shown as it may be a secret; "
                "give each its own, as in --notify A --notify B"
            )
        return super().invoke(ctx)


def added_to_config(context: typer.Context, parameter: typer.CallbackParam, given: Any) -> Any:
    """The callback of an option whose values in the file must hold besides those of its flags."""
    in_file = (context.default_map or {}).get(parameter.name or "", ())
    return list(dict.fromkeys([*in_file, *(given or ())]))


def _load_config(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's values the defaults, so that they are checked like flags and flags win."""
    if path is None:
        return None
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    options = {
        flag.removeprefix("--"): option
        for option in context.command.params
        for flag in option.opts
        if flag.startswith("--") and flag != "--config"
    }
    context.default_map = {}
    for key, value in settings.items():
        option = options.get(key.replace("_", "-"))
        if option is None or option.name is None:
            raise InputError(f"{path}: {show(key)} is not an option; --help lists them")
        if not option.multiple and isinstance(value, list | dict):
            raise InputError(f"{path}: {show(key)} takes one value")
        try:
            texts = _several(value)
        except (ValueError, RecursionError):  # Python's limits on digits and on depth
            raise InputError(f"{path}: {show(key)} is too long or too deeply nested") from None
        if "\0" in "".join(texts):  # no flag can hold one, and no path may
            raise InputError(f"{path}: {show(key)} holds a NUL character")
        context.default_map[option.name] = texts if option.multiple else texts[0]
    return path


def _several(value: Any) -> list[str]:
    """A list's items, or a table's as KEY=VALUE, where a dotted key stays one key."""
    if isinstance(value, dict):
        return [
            f"{key}{'.' if isinstance(item, dict) else '='}{text}"
            for key, item in value.items()
            for text in _several(item)
        ]
    return [_one(item) for item in (value if isinstance(value, list) else [value])]


def _one(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A TOML file of options, named like the flags. Flags win.",
        callback=_load_config,
        is_eager=True,
    ),
]
