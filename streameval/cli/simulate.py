"""`streameval simulate`: write simulated transactions, their labels and the true change points."""

import shlex
import sys
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from streameval.cli.options import argument, command, option
from streameval.errors import InputError
from streameval.simulate import SCENARIOS, Stream, transactions

_SCENARIO_HELP = " ".join(f"{name}: {what}." for name, what in SCENARIOS.items())


def _number(text: str) -> Any:
    return option(None, "N", text)


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """The flags that are the arguments of `transactions`."""

    days: Annotated[float, _number("Length of the stream. Default: 90.")] = 90
    per_day: Annotated[float, _number("Mean number of transactions a day. Default: 16000.")] = (
        16_000
    )
    fraud_rate: Annotated[float, _number("Share of them that are fraud. Default: 0.005.")] = 0.005
    scenario: Annotated[str, option(None, "NAME", _SCENARIO_HELP)] = "none"
    change_day: Annotated[
        float | None, _number("Days until the scenario begins. Default: half way.")
    ] = None
    repair_day: Annotated[
        float | None, _number("Days until it ends. Default: never, but for a holiday.")
    ] = None
    strength: Annotated[float | None, _number("How large the change is.")] = None
    label_days: Annotated[float, _number("Days within which every label comes. Default: 45.")] = 45
    withdrawn: Annotated[
        float | None, _number("Share of chargebacks that are withdrawn. Default: about 0.04.")
    ] = None
    block: Annotated[
        float | None,
        _number("Block from this score up, and write truth.csv. Default: review only."),
    ] = None
    holdout: Annotated[
        float | None, _number("Share of the blocked rows that are let through at random.")
    ] = None
    start: Annotated[
        datetime, option(None, "TIME", "The first moment, in UTC. Default: 2025-01-06.")
    ] = datetime(2025, 1, 6)
    seed: Annotated[int, _number("The same seed gives the same stream. Default: 0.")] = 0


@command
def simulate(
    *,
    folder: Annotated[
        Path,
        argument("FOLDER", "Where to write, or - for JSON Lines. Default: simulated."),
    ] = Path("simulated"),
    simulation: Simulation,
    format: Annotated[
        Literal["csv", "jsonl", "parquet"],
        option(None, "csv|jsonl|parquet", "Default: csv."),
    ] = "csv",
    truth: Annotated[
        bool, option(None, None, "Add each prediction's true label as a column.")
    ] = False,
    features: Annotated[bool, option(None, None, "Add the models' inputs.")] = False,
    speed: Annotated[
        float | None, _number("Write live, at this many simulated seconds a second.")
    ] = None,
    overwrite: Annotated[bool, option(None, None, "Replace existing files.")] = False,
) -> None:
    """Write simulated card transactions, their late labels and the true change points."""
    from streameval.simulate import files

    to_output = str(folder) == "-"
    if format == "parquet" and (to_output or speed is not None):
        raise InputError("Parquet is written at once, to a folder; use --format jsonl for a feed")
    paths = files.paths(folder, format)
    truth_paths = [] if simulation.block is None else [folder / "truth.csv"]
    for path in (*paths, *truth_paths):
        if not (to_output or overwrite) and path.exists():
            raise InputError(f"{path} exists; choose another folder, or pass --overwrite")

    stream = transactions(**vars(simulation))
    extra = (stream.features if features else {}) | ({"label": stream.truth} if truth else {})
    stream = replace(stream, predictions=stream.predictions | extra)
    if to_output:
        files.write_feed(stream, sys.stdout.buffer, speed)
    else:
        files.write_folder(stream, folder, format, speed)
        for path in truth_paths:
            files.write_truth(stream, path)
            print(f"{path}: the true labels, which the blocks hide", file=sys.stderr)
        print(_summary(stream, *paths, simulation.label_days), file=sys.stderr)


def _summary(stream: Stream, predictions: Path, labels: Path, changes: Path, wait: float) -> str:
    """Return what each written file holds, and a command that evaluates them."""
    story = "; ".join(
        f"{'as before' if change.scenario == 'none' else change.scenario} "
        f"from {change.time:%Y-%m-%d %H:%M} UTC"
        for change in stream.changes
    )
    words = ["streameval", "evaluate", str(predictions), "--every", "1d", "--segment", "channel"]
    if "label" not in stream.predictions:
        words += ["--labels", str(labels), "--silence", "negative", "--maturity", f"{wait:g}d"]
        for flag, column in (("--decision", "action"), ("--holdout", "holdout")):
            words += [flag, column] if column in stream.predictions else []
    return (
        f"{predictions}: {len(stream):,} simulated transactions, {stream.truth.sum():,} fraud\n"
        f"{labels}: {len(stream.labels['id']):,} labels known by {stream.end:%Y-%m-%d %H:%M} UTC\n"
        f"{changes}: {story or 'no change'}\n"
        f"Try: {shlex.join(words)}"
    )
