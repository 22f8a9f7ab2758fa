"""The `streameval` command."""

import errno
import io
import os
import re
import sys
from contextlib import nullcontext
from importlib import import_module
from importlib.abc import MetaPathFinder

import click

import streameval
from streameval.cli.help import Command
from streameval.cli.messages import say
from streameval.cli.process import importing, prepare
from streameval.errors import UserError, in_flags

BAD_INPUT, FAULT, INTERRUPTED, BROKEN_PIPE = 2, 70, 130, 141

# The password of a URL that was given in place of a file, whose name an error would show.
_PASSWORD = re.compile(r"(\w\w:/+[^\s:/]*:)\S+(?=@)|([?&]password=)[^\s&]+(?<!:)")


class _Program(Command, click.Group):
    """The commands. Each is in the module of its name, which is imported when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["demo", "evaluate", "backtest", "simulate", "monitor", "backup", "merge"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        for name in [cmd_name] if cmd_name in names else names:  # all, for "Did you mean"
            with importing():
                module = import_module(f"streameval.cli.{name}")
            self.add_command(getattr(module, name))
        return self.commands.get(cmd_name)

    def summaries(self, ctx: click.Context) -> list[tuple[str, str]]:
        commands = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        return [(name, str(one and one.help).split("\n")[0]) for name, one in commands.items()]


def _print_version(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        from streameval.sketch.kernel import kernel_name

        print(f"streameval {streameval.__version__} ({kernel_name()} kernel)")
        context.exit()


@click.group(
    "streameval",
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--version", is_flag=True, callback=_print_version, expose_value=False,
    help="Name the release and kernel.",
)  # fmt: skip
def program() -> None:
    """Exact streaming ROC-AUC, average precision, cost and drift for binary classifiers."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. Status 1 is kept for gates, so that no failure passes for one."""
    if arguments is None:  # so the process is the command's own
        prepare()
    try:
        with _WithoutPandas() if arguments is None else nullcontext():
            status = program(arguments, prog_name="streameval", standalone_mode=False)
    except SystemExit as end:  # Click exits by itself, with status 1, if the output is closed
        status = BROKEN_PIPE if end.code == 1 else end.code
    except click.UsageError as error:
        error.show(usage := io.StringIO())
        sys.stderr.write(_without_passwords(usage.getvalue()))
        status = BAD_INPUT
    except Exception as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # which Click has wrapped
            sys.exit(INTERRUPTED)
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
    if isinstance(error, OSError) and error.errno == errno.ENOSPC and not error.filename:
        return BAD_INPUT, "a disk is full: that of the output, or of TMPDIR, where rows may wait"
    if isinstance(error, OSError):
        return BAD_INPUT, f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, UserError):
        return BAD_INPUT, error.message
    if isinstance(error, MemoryError):
        return FAULT, "out of memory; --retention and a smaller --max-bins bound what is kept"
    return FAULT, f"a fault in streameval, {error!r}; STREAMEVAL_TRACEBACK=1 shows where"
