"""Sharing a group of options between commands, and reading options from a TOML file."""

import functools
import inspect
import tomllib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, get_args, is_typeddict

import typer

from streameval.cli.help import Command
from streameval.cli.options import given_by_flags, parameters_for
from streameval.errors import InputError, show


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of each parameter that is a group.

    A dataclass has a flag for each field. A group of the table arrives as a dict of the options
    that were given, and may be annotated with help texts that differ for this command.
    """
    parameters: list[inspect.Parameter] = []
    builders: dict[str, Callable[[dict[str, Any]], Any]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        group, *own_help = get_args(parameter.annotation) or [parameter.annotation]
        if is_typeddict(group):
            parameters += parameters_for(group, *own_help)
            builders[name] = functools.partial(given_by_flags, group)
        elif is_dataclass(group):
            parameters += inspect.signature(parameter.annotation).parameters.values()
            builders[name] = functools.partial(_filled, group)
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
            builders[name] = itemgetter(name)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        command(**{name: build(values) for name, build in builders.items()})

    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _filled(group: Any, values: dict[str, Any]) -> Any:
    return group(**{field.name: values[field.name] for field in fields(group)})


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
    """Return an option's values in the `--config` file, and then those of its flags.

    This is the callback of an option whose flags must not replace what the file says.
    """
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
    """Return a list's items, or a table's as KEY=VALUE, where a dotted key stays one key."""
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
