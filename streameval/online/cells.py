"""The cells of a benchmark: one model on one data set with one seed. Each is run in a process.

A cell hands back its result in a JSON file, and those files are also what lets a stopped run carry
on. A file is named after its cell, and holds a fingerprint of the model, the options and the rows.
It is used again only if that still matches.
"""

import hashlib
import json
import multiprocessing
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, cast

from river import base

import streameval
from streameval.online.report import evaluate
from streameval.online.river_metrics import by_name
from streameval.state import write_atomically

_ADDRESS = re.compile(r" at 0x\w+")  # in a repr, which differs from run to run


@dataclass(frozen=True)
class Cell:
    """One run. Its `key` is the names of the data set and the model, and the seed."""

    key: tuple[str, str, int]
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
        try:
            model = self._made(self.model)
            fingerprint = self._fingerprint(model) if self.is_kept else ""
            if self.path.exists() and self.result().get("fingerprint") == fingerprint:
                return
            report = evaluate(self._made(self.dataset), model, progress=False, **self.options)
            [learner] = report.learners.values()
            curve = {
                point.row: _numbers((point.window or point.overall).to_dict())
                for point in learner.trace
            }
            figures = learner.to_dict()
            figures = _numbers(figures) | figures["metrics"]
            result = {"fingerprint": fingerprint, "figures": figures, "curve": curve}
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        write_atomically(self.path, json.dumps({"cell": self.key} | result).encode())

    def result(self) -> dict[str, Any]:
        """Return what the cell's file holds. A damaged file is as good as none."""
        try:
            return dict(json.loads(self.path.read_bytes()))
        except ValueError:
            return {}

    def _made(self, source: Any) -> Any:
        """Return a data set or a model for this seed."""
        return source(self.key[2]) if callable(source) else seeded(source, self.key[2])

    def _fingerprint(self, model: Any) -> str:
        metrics = by_name(self.options.get("metrics", ()))
        options = self.options | {"metrics": {name: vars(metrics[name]) for name in metrics}}
        digest, settings = (
            hashlib.sha256(),
            (streameval.__version__, model, sorted(options.items())),
        )
        for part in chain(settings, self._made(self.dataset)):
            digest.update(_ADDRESS.sub("", ascii(part)).encode())
        return digest.hexdigest()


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


def _numbers(figures: dict[str, Any]) -> dict[str, Any]:
    """Return the single numbers among some figures in JSON. The undefined are left out."""
    names = [name for name, value in figures.items() if type(value) in (int, float)]
    return {name: figures[name] for name in names}


def results_of(cells: Sequence[Cell], workers: int) -> Iterator[tuple[Cell, dict[str, Any]]]:
    """Run so many cells at a time, and yield each with its result as it ends.

    Each has a process of its own, so that even a crash ends no other. Where processes can safely be
    forked, nothing needs to be pickled, and so lambdas and a notebook's classes work.
    """
    if workers == 1:
        for cell in cells:
            cell.run()
            yield cell, cell.result()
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
            yield cell, died if process.exitcode else cell.result()
    finally:
        for process, _ in running.values():
            process.terminate()
            process.join()
