"""The learners of a test-then-train run beside its baselines, with their time and memory."""

from collections.abc import Iterator

from streameval.evaluation.snapshot import Snapshot
from streameval.render import text, wording
from streameval.render.tables import MOST_MODELS, TextTable
from streameval.report.learners import LearnerModel, LearningReport
from streameval.report.report import Report


def beside_baselines(report: Report) -> Iterator[TextTable]:
    """Yield the table of learners and baselines, if the report is of a test-then-train run."""
    if not isinstance(report, LearningReport):
        return

    def cells(snapshot: Snapshot) -> list[str]:
        shares = snapshot.confusion.accuracy, snapshot.precision, snapshot.recall
        return [*map(text.percent, shares), wording.cost_writer(report)(snapshot.total_cost)]

    body = []
    for name, model in list(report.models.items())[:MOST_MODELS]:
        if isinstance(model, LearnerModel):
            seconds = text.significant(model.seconds, 2)
            memory = f"{text.significant(model.memory_bytes / 1000, 2)} kB"
            body.append([text.name(name), *cells(model.snapshot), seconds, memory])
    for name, snapshot in report.baselines.items():
        body.append([f"Baseline: {name}", *cells(snapshot), "", ""])
    header = ["Model", "Accuracy", "Precision", "Recall", wording.cost_name(report)]
    note = (
        "All on the same rows. A baseline repeats the commonest, or the last, label known so far."
    )
    yield TextTable("Learners and baselines", [*header, "Seconds", "Memory"], body, [note])
