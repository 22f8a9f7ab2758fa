"""`streameval backtest`: a run of `evaluate` in which policies decide the rows."""

from pathlib import Path
from typing import Annotated

from streameval.cli.config import Config
from streameval.cli.evaluate import run_files
from streameval.cli.options import argument, command, option
from streameval.cli.output import Outputs
from streameval.errors import InputError
from streameval.settings.table import FileOptions


@command
def backtest(
    files: Annotated[list[str], argument("FILE", "The log, in any format of evaluate.")],
    policies: Annotated[
        Path, option("Policies", "FILE", "TOML: [today], and under it block = 0.5, and so on.")
    ],
    outputs: Outputs,
    options: FileOptions,
    config: Config = None,
) -> None:
    """Find what policies that block, review and retune would have cost on a log."""
    from streameval.replay.policy import read_policies

    if outputs.save:
        raise InputError("a backtest has no state to keep; leave out --save")
    outputs.check(policies)
    run_files(files, options, outputs, read_policies(policies))
