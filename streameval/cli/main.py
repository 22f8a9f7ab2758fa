"""The `streameval` command."""

import io
import os
import re
import sys
from contextlib import nullcontext
from importlib.abc import MetaPathFinder
from typing import Annotated, Any

import typer

import streameval
from streameval.cli.backup import backup
from streameval.cli.demo import demo
from streameval.cli.evaluate import backtest, evaluate
from streameval.cli.groups import WithSecrets
from streameval.cli.help import Command, Program
from streameval.cli.merge import merge
from streameval.cli.messages import say
from streameval.cli.monitor import monitor
from streameval.cli.simulate import simulate
from streameval.errors import UserError, in_flags

BAD_INPUT, FAULT, BROKEN_PIPE = 2, 70, 141

# The password of a URL that was given in place of a file, whose name an error would show.
_PASSWORD = re.compile(r"(\w\w:/+[^\s:/]*:)\S+(?=@)|([?&]password=)[^\s&]+(?<!:)")
# All that the parser refuses. Typer exports only this one kind of it.
_UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    cls=Program,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (demo, evaluate, backtest, simulate, monitor, backup, merge):
    app.command(cls=WithSecrets if _command is monitor else Command)(_command)


def _print_version(asked: bool) -> None:
    if asked:
        from streameval.sketch.kernel import kernel_name

        print(f"streameval {streameval.__version__} ({kernel_name()} kernel)")
        raise typer.Exit


@app.callback()
def _streameval(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Name the release and kernel."
        ),
    ] = False,
) -> None:
    """Exact streaming ROC-AUC, average precision, cost and drift for binary classifiers."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. Status 1 is kept for gates, so that no failure passes for one."""
    try:
        with _WithoutPandas() if arguments is None else nullcontext():
            status = app(arguments, prog_name="streameval", standalone_mode=False)
    except SystemExit as end:
        if isinstance(end.__context__, BrokenPipeError):  # typer makes this status 1
            sys.exit(BROKEN_PIPE)
        raise
    except _UsageError as error:
        error.show(usage := io.StringIO())
        sys.stderr.write(_without_passwords(usage.getvalue()))
        status = BAD_INPUT
    except Exception as error:
        if os.environ.get("STREAMEVAL_TRACEBACK"):
            raise
        status, message = _explain(error)
        say("Error: " + _without_passwords(in_flags(message)))
    sys.exit(status or 0)


def _without_passwords(message: str) -> str:
    return _PASSWORD.sub(r"\1\2***", message)


class _WithoutPandas(MetaPathFinder):
    """An import hook that hides pandas, which pyarrow would load at a cost of half a second."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does without pandas", name=name)

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *error: object) -> None:
        sys.meta_path.remove(self)


def _explain(error: Exception) -> tuple[int, str]:
    """Return the exit status and the message. Only a refusal or an OSError blames the input."""
    if isinstance(error, OSError):
        return BAD_INPUT, f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, UserError):
        return BAD_INPUT, error.message
    if isinstance(error, MemoryError):
        return FAULT, "out of memory; --retention and a smaller --max-bins bound what is kept"
    return FAULT, f"a fault in streameval, {error!r}; STREAMEVAL_TRACEBACK=1 shows where"
