"""The learners of a test-then-train run beside its baselines, with their learning curves."""

from collections.abc import Iterator
from itertools import cycle

from streameval.evaluation.snapshot import Snapshot
from streameval.render import style, text, thinning, wording
from streameval.render.tables import MOST_MODELS, MOST_ROWS, TextTable
from streameval.render.timeline_axis import TimelineAxis
from streameval.report.learners import LearningReport
from streameval.report.report import Report


def beside_baselines(report: Report) -> Iterator[TextTable]:
    """Yield the table of learners and baselines, if the report is of a test-then-train run."""
    if not isinstance(report, LearningReport):
        return

    def cells(snapshot: Snapshot) -> list[str]:
        confusion = snapshot.confusion
        shares = confusion.accuracy, snapshot.precision, snapshot.recall, confusion.g_mean
        return [*map(text.percent, shares), wording.cost_writer(report)(snapshot.total_cost)]

    learners, body = list(report.learners.items())[:MOST_MODELS], []
    for name, model in learners:
        kappas = (text.fixed(kappa, 3) for kappa in (model.kappa_t, model.kappa_m))
        seconds = text.significant(model.seconds, 2)
        memory = f"{text.significant(model.memory_bytes / 1000, 2)} kB"
        body.append([text.name(name), *cells(model.snapshot), *kappas, seconds, memory])
    for name, snapshot in report.baselines.items():
        body.append([f"Baseline: {name}", *cells(snapshot), "", "", "", ""])
    header = ["Model", "Accuracy", "Precision", "Recall", "G-mean", wording.cost_name(report)]
    header += ["Kappa-T", "Kappa-M", "Seconds", "Memory"]
    note = (
        "All on the same rows. A baseline repeats the last, or the commonest, label known so far. "
        "Kappa-T and kappa-M are the shares of their mistakes that a learner avoids."
    )
    yield TextTable("Learners and baselines", header, body, [note])
    if names := list(learners[0][1].metrics):
        body = [
            [text.name(name), *(text.significant(value, 4) for value in model.metrics.values())]
            for name, model in learners
        ]
        yield TextTable("River's metrics", ["Model", *text.names(names)], body)


def curves(report: Report, axis: TimelineAxis) -> Iterator[style.Json]:
    """Yield a line of each learner's ROC-AUC along the trace, in the window if there is one."""
    if not isinstance(report, LearningReport) or len(report.models) < 2 or not report.trace:
        return
    names = style.legend_names(list(report.models))
    lines = cycle(style.MODEL_LINES)
    for name, model, (dash, colour) in zip(names, report.learners.values(), lines, strict=False):
        points = [model.trace[index] for index in thinning.evenly(len(model.trace), MOST_ROWS)]
        x = [axis.x(axis.place(point.row, point.time) or 0) for point in points]
        y = style.numbers((point.window or point.overall).roc_auc for point in points)
        yield style.line(name, x, y, colour, dash=dash)
