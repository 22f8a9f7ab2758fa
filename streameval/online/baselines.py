"""The two baselines of a test-then-train run, and each learner's kappas against them.

Which rows make up a period or a point of the trace is settled only when the run ends. So the
baselines' mistakes are kept until then, at two bytes a row beside any weight and time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streameval.evaluation.evaluator import Evaluator
from streameval.evaluation.rows import Rows
from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import QuickFigures, Snapshot
from streameval.evaluation.times import microseconds
from streameval.evaluation.views import make_view
from streameval.metrics.confusion import Confusion
from streameval.metrics.numeric import ratio
from streameval.online.run import Examples
from streameval.report.learners import LearnerFigures
from streameval.report.parts import Period
from streameval.report.results import Results

_COLUMNS = {"majority class": "majority", "last label": "last_label"}  # of Examples


class Baselines:
    """Guessing the commonest label that is known so far, and guessing the last one.

    Among their *misses*, a row is positive if "last label" got it wrong, and flagged if "majority
    class" did. So one confusion matrix has both their error rates.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = Settings(window=settings.window, half_life=settings.half_life)
        self._evaluators = {name: Evaluator(cost=settings.cost) for name in _COLUMNS}
        self._misses: list[Rows] = []

    def add(self, examples: Examples, rows: Rows) -> None:
        """Count the guesses in some examples, of which `rows` are the checked columns."""
        errs = []
        for name, column in _COLUMNS.items():
            guess = np.frombuffer(bytes(examples.column(column)), np.int8)
            known = replace(rows, score=guess.astype(float)).labelled()
            self._evaluators[name].update_many(
                known.label, known.score, known.weight, amount=known.amount
            )
            errs.append((guess != rows.label).view(np.int8))
        majority_errs, last_errs = errs
        last_errs[rows.label < 0] = -1
        no_score = np.broadcast_to(0.0, len(rows))
        self._misses.append(
            Rows(no_score, last_errs, rows.weight, time=rows.time, decision=majority_errs)
        )

    def snapshots(self) -> dict[str, Snapshot]:
        return {name: evaluator.snapshot() for name, evaluator in self._evaluators.items()}

    def against(self, learners: Sequence[Results]) -> Iterator[dict[str, Any]]:
        """Yield the figures of each LearnerModel, from results with the same periods and points."""
        misses = Rows.join(self._misses)
        misses = misses.take(misses.column("weight") > 0)  # as a monitor numbers only those
        ends = [*(point.row for point in learners[0].trace), len(misses)]
        *so_far, overall = _counted(self._settings.whole(), misses, ends)
        *recent, window = *so_far, overall
        if self._settings.recent:
            *recent, window = _counted(self._settings, misses, ends)
        periods = [
            next(_counted(Settings(), inside, [len(inside)]))
            for inside in _by_period(misses, learners[0].periods)
        ]
        for own in learners:
            snapshots = (period.snapshot for period in own.periods)
            running = map(_with_kappas, (point.overall for point in own.trace), so_far)
            windows = map(_with_kappas, (point.window for point in own.trace), recent)
            yield {
                "overall": _with_kappas(own.overall, overall),
                "window": _with_kappas(own.window, window),
                "periods": tuple(map(_with_kappas, snapshots, periods)),
                "trace": tuple(
                    replace(point, overall=all_rows, window=newest)
                    for point, all_rows, newest in zip(own.trace, running, windows, strict=True)
                ),
            }


def _counted(settings: Settings, rows: Rows, ends: Sequence[int]) -> Iterator[Confusion]:
    """Yield the confusion matrix of all the rows, or of their window, at each of the ends."""
    view = make_view(settings)
    for start, end in pairwise([0, *ends]):
        view.add(rows.take(slice(start, end)))
        yield view.confusion()


def _by_period(rows: Rows, periods: Sequence[Period]) -> Iterator[Rows]:
    if periods and periods[0].start_time:
        rows = rows.take(rows.column("time").argsort(kind="stable"))
        edges = [(microseconds(one.start_time), microseconds(one.end_time)) for one in periods]
        return (rows.take(slice(*ends)) for ends in rows.column("time").searchsorted(edges))
    return (rows.take(slice(period.start_row, period.end_row)) for period in periods)


def _with_kappas(figures: QuickFigures | None, misses: Confusion) -> Any:
    if figures is None:
        return None
    errors = figures.confusion.error_rate
    return LearnerFigures(
        **{name: getattr(figures, name) for name in QuickFigures.COMPUTATIONS},
        kappa_t=1 - ratio(errors, misses.prevalence),
        kappa_m=1 - ratio(errors, misses.flag_rate),
    )
