"""`benchmark`: every model on every data set with every seed, and what a paper needs of that."""

import math
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Any

from streameval.errors import InputError, InputTypeError, MissingExtra, OptionError
from streameval.evaluation.settings import as_count
from streameval.online.cells import Cell, results_of
from streameval.online.report import check_options
from streameval.online.river_metrics import by_name
from streameval.render import benchmarks
from streameval.report.ranks import Ranking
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
    seed. Otherwise a model is cloned, and the seed is added to each `seed` parameter inside it, as
    it is for one of river's synthetic data sets. The given models are not trained.

    `workers` cells run at once, by default one for each core. Except on Linux, all that is given
    must then be picklable, and a script needs its `if __name__ == "__main__"`.

    Finished cells are kept in `folder`, and are not run again while the model's parameters, the
    options and the rows are the same. A change inside your own function or class is not noticed.
    A cell that fails gives a warning, is listed in `failures`, and is tried again in the next run.

    >>> from river import datasets, linear_model, tree
    >>> models = {"logistic": linear_model.LogisticRegression(), "tree": tree.HoeffdingTreeClassifier()}
    >>> benchmark({"Bananas": datasets.Bananas()}, models).ranking("accuracy").ranks
    {'tree': 1.0, 'logistic': 2.0}
    """
    from rich.console import Console
    from rich.progress import track

    check_options("online.benchmark", options)
    for name, given in (("datasets", datasets), ("models", models)):
        if not (isinstance(given, Mapping) and given and all(type(key) is str for key in given)):
            raise InputTypeError(f"{name} must be a dict of one or more, with text as their names")
    seeds = (
        dict.fromkeys(map(int, seeds))
        if isinstance(seeds, Iterable)
        else range(as_count(seeds, "seeds"))
    )
    workers = (os.cpu_count() or 1) if workers is None else as_count(workers, "workers")
    # An iterator could be read only once.
    datasets = {
        name: list(rows) if isinstance(rows, Iterator) else rows for name, rows in datasets.items()
    }
    options, console = {"drift": False} | options, Console(stderr=True)
    is_shown = console.is_terminal or console.is_jupyter if progress is None else progress
    with TemporaryDirectory() as scratch:
        Path(folder or scratch).mkdir(parents=True, exist_ok=True)
        cells = [
            Cell(
                key,
                datasets[key[0]],
                models[key[1]],
                options,
                Path(folder or scratch),
                bool(folder),
            )
            for key in product(datasets, models, seeds)
        ]
        # The bar has no thread to refresh it, as a process with threads is not safe to fork.
        ended = track(
            results_of(cells, workers), "Cells", len(cells),
            auto_refresh=False, console=console, disable=not is_shown,
        )  # fmt: skip
        results = {cell.key: result for cell, result in ended}
    metrics = by_name(options.get("metrics", ()))
    lower = _LOWER_IS_BETTER | {name for name in metrics if not metrics[name].bigger_is_better}
    is_recent = bool(options.get("window") or options.get("half_life"))
    done = Benchmark({cell.key: results[cell.key] for cell in cells}, lower, is_recent)
    for (dataset, model, seed), error in done.failures.items():
        warnings.warn(f"{model!r} failed on {dataset!r} with seed {seed}: {error}", stacklevel=2)
    return done


@dataclass(frozen=True, repr=False)
class Benchmark:
    """The results of `benchmark`. A `figure` is the name of a column of `to_frame`."""

    _cells: dict[tuple[str, str, int], dict[str, Any]]
    _lower_is_better: set[str]
    _is_recent: bool  # whether the curves are of a window or of faded rows

    def __repr__(self) -> str:
        return f"<Benchmark of {len(self._cells)} cells, {len(self.failures)} failed>"

    @property
    def failures(self) -> dict[tuple[str, str, int], str]:
        """The error of each cell that failed, by data set, model and seed."""
        return {key: cell["error"] for key, cell in self._cells.items() if "error" in cell}

    def to_frame(self) -> Any:
        """Return a pandas table with a row for each cell: its names, seed, figures and error."""
        try:
            import pandas as pd
        except ImportError:
            raise MissingExtra("to_frame", "pandas") from None
        return pd.DataFrame(
            {
                "dataset": dataset,
                "model": model,
                "seed": seed,
                **cell.get("figures", {}),
                "error": cell.get("error"),
            }
            for (dataset, model, seed), cell in self._cells.items()
        )

    def summary(self, figure: str = "roc_auc") -> dict[str, dict[str, tuple[float, float]]]:
        """Return a figure's mean and standard deviation over the seeds, by data set and model.

        Both are NaN if any seed failed or left the figure undefined, as the rest may flatter.
        """
        self._check(figure, (cell.get("figures", {}) for cell in self._cells.values()))
        return self._by_dataset_and_model(
            lambda cells: _spread(figure, [cell.get("figures", {}) for cell in cells])
        )

    def ranking(self, figure: str = "roc_auc") -> Ranking:
        """Return the ranks of the models' means, and the tests across data sets.

        A model with no mean anywhere is left out, and then so is a data set that lacks any mean.
        """
        means = self._losses(figure)
        models = [
            model
            for model in next(iter(means.values()))
            if any(not math.isnan(row[model]) for row in means.values())
        ]
        whole = [
            name
            for name, row in means.items()
            if not any(math.isnan(row[model]) for model in models)
        ]
        if len(models) < 2 or not whole:
            raise InputError(
                f"a ranking needs a data set on which two models or more, and all that ran, have {figure}"
            )
        return Ranking.of(
            {model: [means[name][model] for name in whole] for model in models}, whole
        )

    def to_markdown(self, figure: str = "roc_auc", digits: int = 3) -> str:
        """Return a table of the means, spreads and average ranks, with the best in bold."""
        return benchmarks.markdown(*self._table(figure, digits))

    def to_latex(self, figure: str = "roc_auc", digits: int = 3) -> str:
        """Return the same table as `to_markdown`, in LaTeX."""
        return benchmarks.latex(*self._table(figure, digits))

    def critical_difference(self, figure: str = "roc_auc") -> Any:
        """Return the critical-difference diagram of the `ranking`, as a Plotly figure."""
        return benchmarks.critical_difference(self.ranking(figure), figure)

    def learning_curves(self, figure: str = "roc_auc") -> Any:
        """Return a Plotly figure of each model's mean along each data set, with its spread."""

        def curve(cells: list[dict[str, Any]]) -> dict[int, tuple[float, float]]:
            curves = [cell.get("curve", {}) for cell in cells]
            points = {
                int(row): _spread(figure, [own.get(row, {}) for own in curves]) for row in curves[0]
            }
            return {row: point for row, point in points.items() if not math.isnan(point[0])}

        self._check(
            figure,
            (point for cell in self._cells.values() for point in cell.get("curve", {}).values()),
        )
        rows = "recent rows" if self._is_recent else "all rows so far"
        return benchmarks.learning_curves(
            self._by_dataset_and_model(curve), f"{figure} of {rows}, mean ± SD"
        )

    def _check(self, figure: str, found: Iterable[dict[str, Any]]) -> None:
        if figure not in (known := set[str]().union(*found)):
            raise OptionError(
                "figure", figure, f"is defined in no cell; these are: {', '.join(sorted(known))}"
            )

    def _by_dataset_and_model(self, of_seeds: Any) -> dict[str, dict[str, Any]]:
        """Return what a function makes of each model's cells on each data set."""
        found: dict[str, dict[str, Any]] = defaultdict(dict)
        for (dataset, model), keys in groupby(self._cells, lambda key: key[:2]):
            found[dataset][model] = of_seeds([self._cells[key] for key in keys])
        return dict(found)

    def _losses(self, figure: str) -> dict[str, dict[str, float]]:
        """Return the means by data set and model, with the sign that makes lower better."""
        sign = 1 if figure in self._lower_is_better else -1
        return {
            name: {model: sign * row[model][0] for model in row}
            for name, row in self.summary(figure).items()
        }

    def _table(self, figure: str, digits: int) -> tuple[benchmarks.Table, list[str]]:
        """Return the cells of the table, and its notes."""
        summary, losses = self.summary(figure), self._losses(figure)
        models, seeds = list(next(iter(summary.values()))), {seed for _, _, seed in self._cells}
        table = [[(name, False) for name in ("Data set", *models)]]
        for name, row in summary.items():
            best = min(
                (loss for loss in losses[name].values() if not math.isnan(loss)), default=None
            )
            cells = (
                " ± ".join(f"{value:,.{digits}f}" for value in row[model] if not math.isnan(value))
                for model in models
            )
            table.append(
                [
                    (name, False),
                    *(
                        (cell or "n/a", loss == best)
                        for cell, loss in zip(cells, losses[name].values(), strict=True)
                    ),
                ]
            )
        notes = [
            f"Mean {figure} ± standard deviation over {len(seeds)} seeds."
            if len(seeds) > 1
            else f"{figure} of one run."
        ]
        if self.failures:
            notes.append(f"Cells that failed: {len(self.failures)}.")
        with suppress(InputError):  # there may be nothing to rank
            ranking = self.ranking(figure)
            ranks = (
                f"{ranking.ranks[model]:.2f}" if model in ranking.ranks else "n/a"
                for model in models
            )
            table.append([(cell, False) for cell in ("Average rank", *ranks)])
            notes += benchmarks.verdict(ranking)
        return table, notes


def _spread(figure: str, by_seed: list[dict[str, Any]]) -> tuple[float, float]:
    """Return a figure's mean and standard deviation, or NaN if some seed lacks it."""
    values = [figures.get(figure) for figures in by_seed]
    if None in values:
        return math.nan, math.nan
    return fmean(values), stdev(values) if len(values) > 1 else math.nan
