"""The cells of a benchmark: one model on one data set with one seed. Each is run in a process.

A cell hands back its result in a JSON file, and those files are also what lets a stopped run carry
on. A file is named after its cell, and holds a fingerprint of the model, the options and the rows.
It is used again only if that still matches.
"""

import hashlib
import json
import multiprocessing
import pickle
import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, cast

from river import base
from river.datasets.base import SyntheticDataset

import streameval
from streameval.errors import InputError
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
            fingerprint = self._fingerprint(model) if self.is_kept else ""
            if self.result().get("fingerprint") == fingerprint:
                return
            result = {"fingerprint": fingerprint} | self._measure(model)
        except Exception as error:
            result = {"error": f"{type(error).__name__}: {error}"}
        write_atomically(self.path, json.dumps({"cell": self.key} | result).encode())

    def result(self) -> dict[str, Any]:
        """Return what the cell's file holds. A damaged file is as good as none."""
        try:
            return dict(json.loads(self.path.read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def _rows(self) -> Any:
        rows = self.dataset(self.key[2]) if callable(self.dataset) else self.dataset
        if isinstance(rows, SyntheticDataset) and rows.n_samples is None:
            raise InputError("the data set has no end; give its first rows, with .take(10_000)")
        return rows

    def _measure(self, model: Any) -> dict[str, Any]:
        [learner] = evaluate(self._rows(), model, progress=False, **self.options).learners.values()
        curve = {point.row: _numbers(point.window or point.overall) for point in learner.trace}
        return {"figures": _numbers(learner) | dict(learner.metrics), "curve": curve}

    def _fingerprint(self, model: Any) -> str:
        digest = hashlib.sha256()
        settings = streameval.__version__, model, sorted(self.options.items())
        _Describer(SimpleNamespace(write=digest.update)).dump(settings)
        for row in self._rows():
            digest.update(ascii(row).encode())
        return digest.hexdigest()


class _Describer(pickle.Pickler):
    """A pickler whose bytes are only hashed. It takes lambdas too, and is alike in every run."""

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType):
            return thing.__code__, thing.__defaults__
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, set | frozenset):
            return sorted(map(ascii, thing))
        return thing.__qualname__ if isinstance(thing, type) else None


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
