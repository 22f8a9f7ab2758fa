"""`--config`: reading a command's options from a TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import click

from streameval.cli.options import option
from streameval.errors import InputError, show


def added_to_config(context: click.Context, parameter: click.Parameter, given: Any) -> Any:
    """Return an option's values in the `--config` file, and then those of its flags.

    This is the callback of an option whose flags must not replace what the file says.
    """
    in_file = (context.default_map or {}).get(parameter.name or "", ())
    return tuple(dict.fromkeys([*in_file, *(given or ())]))


def _load_config(context: click.Context, _: click.Parameter, path: Path | None) -> Path | None:
    """Make the file's values the defaults, so that they are checked like flags and flags win."""
    if path is None:
        return None
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    options = {
        flag.removeprefix("--"): known
        for known in context.command.params
        for flag in known.opts
        if flag.startswith("--") and flag != "--config"
    }
    context.default_map = {}
    for key, value in settings.items():
        known = options.get(key.replace("_", "-"))
        if known is None or known.name is None:
            raise InputError(f"{path}: {show(key)} is not an option; --help lists them")
        if not known.multiple and isinstance(value, list | dict):
            raise InputError(f"{path}: {show(key)} takes one value")
        try:
            texts = _several(value)
        except (ValueError, RecursionError):  # Python's limits on digits and on depth
            raise InputError(f"{path}: {show(key)} is too long or too deeply nested") from None
        if "\0" in "".join(texts):  # no flag can hold one, and no path may
            raise InputError(f"{path}: {show(key)} holds a NUL character")
        context.default_map[known.name] = texts if known.multiple else texts[0]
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
    option(
        None, "FILE", "A TOML file of options, named like the flags. Flags win.",
        callback=_load_config, is_eager=True,
    ),
]  # fmt: skip
