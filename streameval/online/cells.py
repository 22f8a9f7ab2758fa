"""The cells of a benchmark: one model on one data set with one seed. Each is run in a process.

A cell hands back its result in a JSON file, and those files are also what lets a stopped run carry
on. A file is named after its cell, and holds a fingerprint of the model, the options and the rows.
It is used again only if that still matches.
"""

import hashlib
import json
import multiprocessing
import sys
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, cast

from river import base
from river.datasets.base import SyntheticDataset

from streameval.errors import InputError
from streameval.online.fingerprint import fingerprint
from streameval.online.report import evaluate
from streameval.state import write_atomically

Key = tuple[str, str, int]


@dataclass(frozen=True)
class Cell:
    """One run. Its `key` is the names of the data set and the model, and the seed."""

    key: Key
    dataset: Any
    model: Any
    options: dict[str, Any]
    folder: Path
    is_kept: bool  # whether the folder outlives the benchmark

    @property
    def path(self) -> Path:
        return self.folder / f"{hashlib.sha256(ascii(self.key).encode()).hexdigest()[:24]}.json"

    def run(self) -> None:
        """Write the cell's figures and curve to its file, or its error, unless they are there."""
        seed = self.key[2]
        try:
            model = deepcopy(self.model(seed)) if callable(self.model) else seeded(self.model, seed)
            # `evaluate` is among the settings for the sake of this package's version.
            settings = evaluate, model, sorted(self._own_options().items())
            expected = fingerprint(settings, self._rows()) if self.is_kept else None
            if expected and self.result().get("fingerprint") == expected:
                return
            self.path.unlink(missing_ok=True)  # as the process may end without a word
            result = {"fingerprint": expected} | self._measure(model)
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        write_atomically(self.path, json.dumps({"cell": self.key} | result).encode())

    def result(self) -> dict[str, Any]:
        """Return what the cell's file holds, or an error if it is absent or damaged."""
        try:
            return dict(json.loads(self.path.read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return {"error": "its process ended with no result"}

    def _own_options(self) -> dict[str, Any]:
        """Return the options, with only this model's threshold if each has its own."""
        options, name = dict(self.options), self.key[1]
        if isinstance(options.get("threshold"), Mapping):
            thresholds = options.pop("threshold")
            options |= {"threshold": thresholds[name]} if name in thresholds else {}
        return options

    def _rows(self) -> Any:
        rows = self.dataset(self.key[2]) if callable(self.dataset) else self.dataset
        if isinstance(rows, SyntheticDataset) and rows.n_samples is None:
            raise InputError("the data set has no end; give its first rows, with .take(10_000)")
        return rows

    def _measure(self, model: Any) -> dict[str, Any]:
        report = evaluate(self._rows(), model, progress=False, **self._own_options())
        [learner] = report.learners.values()
        curve = {point.row: _numbers(point.window or point.overall) for point in learner.trace}
        return {"figures": _numbers(learner) | dict(learner.metrics), "curve": curve}


def seeded(part: Any, seed: int) -> Any:
    """Return an untrained copy of a river object, with `seed` added to every seed inside it."""
    if type(part) in (list, tuple) and part and isinstance(part[0], base.Base):
        return type(part)(seeded(member, seed) for member in part)
    if isinstance(part, dict) and any(isinstance(step, base.Base) for step in part.values()):
        return type(part)({name: seeded(step, seed) for name, step in part.items()})
    if not isinstance(part, base.Base):
        return part
    part = part.clone()
    for name, value in vars(part).items():
        vars(part)[name] = (value or 0) + seed if name == "seed" else seeded(value, seed)
    return part.clone()


def _numbers(figures: Any) -> dict[str, float]:
    """Return those of some figures that are single numbers, and are defined."""
    return {name: value for name, value in figures.to_dict().items() if type(value) in (int, float)}


def results_of(cells: Sequence[Cell], workers: int) -> Iterator[tuple[Key, dict[str, Any]]]:
    """Run so many cells at a time, and yield each key with its result as it ends.

    Each has a process of its own, so that even a crash ends no other. Where processes can safely be
    forked, nothing needs to be pickled, and so lambdas and a notebook's classes work.
    """
    if workers == 1:
        for cell in cells:
            cell.run()
            yield cell.key, cell.result()
        return
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    waiting, running = list(reversed(cells)), dict[int, tuple[Any, Cell]]()
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                process = context.Process(target=waiting[-1].run)
                process.start()
                running[process.sentinel] = process, waiting.pop()
            process, cell = running.pop(cast(int, wait(list(running))[0]))
            process.join()
            died = {"error": f"its process ended with status {process.exitcode}"}
            yield cell.key, died if process.exitcode else cell.result()
    finally:
        for process, _ in running.values():
            process.terminate()
            process.join()
