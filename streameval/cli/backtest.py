"""`streameval backtest`: replay decision policies over files of predictions and labels."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from streameval.cli.evaluate import FileOptions, run
from streameval.cli.groups import Config, with_groups
from streameval.cli.options import Options, option
from streameval.cli.output import Outputs
from streameval.errors import InputError


@with_groups
def backtest(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="The log, in any format of evaluate.")
    ],
    policies: Annotated[
        Path, option("Policies", "FILE", "TOML: [today], and under it block = 0.5, and so on.")
    ],
    options: Options,
    file_options: FileOptions,
    outputs: Outputs,
    config: Config = None,
) -> None:
    """Find what policies that block, review and retune would have cost on a log."""
    from streameval.replay.backtest import prepared
    from streameval.replay.policy import read_policies

    if outputs.save:
        raise InputError("a backtest has no state to keep; leave out --save")
    outputs.check(policies)
    make, changes = prepared(
        files, read_policies(policies), {"score": options.score, "every": options.every}
    )
    run(files, replace(options, **changes), file_options, outputs, make=make)
