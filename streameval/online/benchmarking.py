"""`benchmark`: every model on every data set with every seed, and what a paper needs of that."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from streameval.errors import InputError, InputTypeError, MissingExtra, OptionError
from streameval.evaluation.settings import as_count
from streameval.metrics.numeric import Floats
from streameval.online.cells import Cell, Key, results_of
from streameval.online.report import check_options
from streameval.online.river_metrics import by_name
from streameval.online.run import progress_console
from streameval.render import benchmarks
from streameval.report.ranks import Ranking, Standings
from streameval.state import StrPath

_LOWER_IS_BETTER = {"total_cost", "mean_cost", "brier", "seconds", "memory_bytes"}


def benchmark(
    datasets: Mapping[str, Any],
    models: Mapping[str, Any],
    *,
    seeds: int | Iterable[int] = 1,
    folder: StrPath | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> "Benchmark":
    """Run `evaluate` with these options for each data set, model and seed: each is one *cell*.

    `seeds` is how many, or the seeds themselves. A data set or a model may be a function of the
    seed. Otherwise a model is cloned, and the seed is added to each `seed` parameter inside it. The
    given models are not trained.

    `workers` cells run at once, by default one for each core. Except on Linux, all that is given
    must then be picklable, and a script needs its `if __name__ == "__main__"`.

    Finished cells are kept in `folder`, and are not run again while the model, the options, the
    rows, your own code in them and the libraries' versions are the same.
    A cell that fails gives a warning, is listed in `failures`, and is tried again in the next run.

    >>> from river import datasets, dummy, tree
    >>> models = {"prior": dummy.PriorClassifier(), "tree": tree.HoeffdingTreeClassifier()}
    >>> benchmark({"Bananas": datasets.Bananas()}, models).ranking("accuracy").ranks
    {'tree': 1.0, 'prior': 2.0}
    """
    from rich.progress import track

    check_options("online.benchmark", options)
    for name, given in (("datasets", datasets), ("models", models)):
        if not (isinstance(given, Mapping) and given and all(type(key) is str for key in given)):
            raise InputTypeError(f"{name} must be a dict of one or more, with text as their names")
        if any(isinstance(value, type) for value in given.values()):
            raise InputTypeError(f"{name} has a class, and needs an instance of it; add ()")
    thresholds = options.get("threshold")
    if isinstance(thresholds, Mapping) and thresholds.keys() - models.keys():
        raise OptionError("threshold", thresholds, f"names a model that is not in {list(models)}")
    numbers = list(seeds) if isinstance(seeds, Iterable) else range(as_count(seeds, "seeds"))
    if not (numbers and all(isinstance(seed, int | np.integer) for seed in numbers)):
        raise OptionError("seeds", seeds, "is neither a count nor some whole numbers")
    workers = (os.cpu_count() or 1) if workers is None else as_count(workers, "workers")
    # An iterator could be read only once.
    read = {name: list(rows) for name, rows in datasets.items() if isinstance(rows, Iterator)}
    datasets, options = {**datasets, **read}, {"drift": False} | options
    console = progress_console(progress)
    with TemporaryDirectory() as scratch:
        home = Path(folder or scratch)
        home.mkdir(parents=True, exist_ok=True)
        cells = [
            Cell(key, datasets[key[0]], models[key[1]], options, home, is_kept=bool(folder))
            for key in product(datasets, models, dict.fromkeys(map(int, numbers)))
        ]
        # The bar has no thread to refresh it, as a process with threads is not safe to fork.
        bar: dict[str, Any] = {"auto_refresh": False, "console": console, "disable": not console}
        results = dict(track(results_of(cells, workers), "Cells", len(cells), **bar))
    done = Benchmark({cell.key: results[cell.key] for cell in cells}, options)
    for (dataset, model, seed), error in done.failures.items():
        warnings.warn(f"{model!r} failed on {dataset!r} with seed {seed}: {error}", stacklevel=2)
    return done


class Benchmark:
    """The results of `benchmark`. A `figure` is the name of a column of `to_frame`.

    `failures` has the error of each cell that failed, by data set, model and seed. A mean over the
    seeds is NaN if any of them failed or left the figure undefined, as the rest may flatter.
    """

    def __init__(self, cells: dict[Key, dict[str, Any]], options: Mapping[str, Any]) -> None:
        self.datasets, self.models, self.seeds = (
            list(dict.fromkeys(names)) for names in zip(*cells, strict=True)
        )
        self.failures = {key: cell["error"] for key, cell in cells.items() if "error" in cell}
        self._figures = {key: cell.get("figures", {}) for key, cell in cells.items()}
        self._curves = [cell.get("curve", {}) for cell in cells.values()]
        self._is_recent = bool(options.get("window") or options.get("half_life"))
        metrics = by_name(options.get("metrics", ()))
        self._losses = {name for name, metric in metrics.items() if not metric.bigger_is_better}

    def __repr__(self) -> str:
        return f"<Benchmark of {len(self._figures)} cells, {len(self.failures)} failed>"

    def to_frame(self) -> Any:
        """Return a pandas table with a row for each cell: its names, seed, figures and error."""
        try:
            import pandas as pd
        except ImportError:
            raise MissingExtra("to_frame", "pandas") from None
        names = pd.DataFrame(list(self._figures), columns=["dataset", "model", "seed"])
        errors = list(map(self.failures.get, self._figures))
        return names.join(pd.DataFrame(list(self._figures.values()))).assign(error=errors)

    def summary(self, figure: str = "roc_auc") -> dict[tuple[str, str], tuple[float, float]]:
        """Return a figure's mean and standard deviation over the seeds, by data set and model."""
        standings = self._standings(figure)
        pairs = np.stack([standings.means, standings.spreads], -1).reshape(-1, 2)
        keys = product(self.datasets, self.models)
        return {key: (mean, sd) for key, (mean, sd) in zip(keys, pairs.tolist(), strict=True)}

    def ranking(self, figure: str = "roc_auc") -> Ranking:
        """Return the average ranks of the models' means, and the tests across data sets."""
        if not (ranking := self._standings(figure).ranking()):
            raise InputError(
                f"a ranking needs two models or more, and a data set where each has a {figure}"
            )
        return ranking

    def to_markdown(self, figure: str = "roc_auc", digits: int = 3) -> str:
        """Return a table of the means, spreads and average ranks, with the best in bold."""
        return benchmarks.markdown(self._standings(figure), digits)

    def to_latex(self, figure: str = "roc_auc", digits: int = 3) -> str:
        """Return the same table as `to_markdown`, in LaTeX."""
        return benchmarks.latex(self._standings(figure), digits)

    def critical_difference(self, figure: str = "roc_auc") -> Any:
        """Return the critical-difference diagram of the `ranking`, as a Plotly figure."""
        return benchmarks.critical_difference(self.ranking(figure), figure)

    def learning_curves(self, figure: str = "roc_auc") -> Any:
        """Return a Plotly figure of each model's mean along each data set, with its spread."""
        _check(figure, (point for curve in self._curves for point in curve.values()))
        rows = sorted({int(row) for curve in self._curves for row in curve})
        points = [[curve.get(str(row), {}) for curve in self._curves] for row in rows]
        curves = np.array([self._mean_and_spread(figure, cells) for cells in points])
        title = f"{figure} of {'recent rows' if self._is_recent else 'all rows so far'}, mean ± SD"
        return benchmarks.learning_curves(self.datasets, self.models, rows, curves, title)

    def _mean_and_spread(self, figure: str, cells: Iterable[Any]) -> tuple[Floats, Floats]:
        """Return both by data set and model, from each cell's figures. One seed has no spread."""
        values = np.array([figures.get(figure) for figures in cells], float)
        values = values.reshape(len(self.datasets), len(self.models), -1)
        spread = values.std(2, ddof=1) if len(self.seeds) > 1 else values[..., 0] * np.nan
        return values.mean(2), spread

    def _standings(self, figure: str) -> Standings:
        cells = self._figures.values()
        _check(figure, cells)
        sign = 1 if figure in _LOWER_IS_BETTER | self._losses else -1
        measured = *self._mean_and_spread(figure, cells), self._mean_and_spread("n", cells)[0]
        return Standings(figure, sign, self.datasets, self.models, len(self.seeds), *measured)


def _check(figure: str, found: Iterable[dict[str, Any]]) -> None:
    """Refuse a figure that is in none of these sets of figures."""
    if figure not in (known := sorted(set[str]().union(*found))):
        advice = f"these are: {', '.join(known)}" if known else "all failed, or were too short"
        raise OptionError("figure", figure, f"is defined in no cell; {advice}")
