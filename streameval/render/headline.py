"""The table of headline figures."""

import math
from collections.abc import Callable, Iterator

from streameval.evaluation.snapshot import Snapshot
from streameval.monitoring.report import Report
from streameval.render import text, wording
from streameval.render.table import Table
from streameval.render.text import count, fixed, percent


def figures(report: Report) -> Table:
    """The whole stream, its mature periods and the window, side by side."""
    recent = "Faded" if report.settings.half_life else "Window"
    given = {"Overall": report.overall, "Mature": report.mature, recent: report.window}
    views = {name: view for name, view in given.items() if view is not None}
    lines = _ranking_lines(list(views.values())) | _decision_lines(report)
    body = [[name, *map(write, views.values())] for name, write in lines.items()]
    reasons = [reason for name, view in views.items() for reason in _reasons(report, name, view)]
    return Table("Figures", ["", *views], body, [*_notes(report, views), *reasons])


def _notes(report: Report, views: dict[str, Snapshot]) -> Iterator[str]:
    recent = f"{list(views)[-1]}: {wording.recent(report)}. " if report.window else ""
    rule = f"Rows are flagged from a score of {text.threshold(report.settings.threshold)}."
    rule = "The threshold flags nothing." if report.settings.threshold == math.inf else rule
    rule = "Rows are flagged as logged." if wording.is_logged(report) else rule
    yield f"{recent}{rule} {wording.prices(report)}"
    if any(view.confusion.total != view.n for view in views.values()):
        yield "Rows and positives are counts. The other figures are weighted."
    if wording.is_provisional(report):
        yield "All but the mature figures include provisional periods, and may still move."
    if not all(view.is_exact for view in views.values()):
        yield (
            "~ approximate: close scores were grouped to save memory. The true areas lie within "
            "the bounds, and a better threshold may lie inside a group. Counts and costs are exact."
        )


def _ranking_lines(views: list[Snapshot]) -> dict[str, Callable[[Snapshot], str]]:
    lines: dict[str, Callable[[Snapshot], str]] = {
        "Rows": lambda s: count(s.n),
        "Positives": lambda s: count(s.positives),
        "Prevalence": lambda s: percent(s.prevalence),
        "ROC-AUC": lambda s: text.area(s.roc_auc, s.is_exact),
        "ROC-AUC 95% interval": lambda s: text.interval(s.roc_auc_interval),
        "ROC-AUC lower bound": lambda s: text.bounds(s.roc_auc_bounds)[0],
        "ROC-AUC upper bound": lambda s: text.bounds(s.roc_auc_bounds)[1],
        "Average precision (AP)": lambda s: text.area(s.average_precision, s.is_exact),
        "AP lower bound": lambda s: text.bounds(s.average_precision_bounds)[0],
        "AP upper bound": lambda s: text.bounds(s.average_precision_bounds)[1],
        "Recall at 1% FPR": lambda s: text.approximate(percent(s.recall_at_1pct_fpr), s.is_exact),
    }
    is_exact = all(view.is_exact for view in views)
    return {name: line for name, line in lines.items() if not (is_exact and "bound" in name)}


def _decision_lines(report: Report) -> dict[str, Callable[[Snapshot], str]]:
    name, write = wording.cost_name(report), wording.cost_writer(report)
    lines: dict[str, Callable[[Snapshot], str]] = {
        "Caught (TP)": lambda s: count(s.confusion.tp),
        "Missed (FN)": lambda s: count(s.confusion.fn),
        "Wrongly flagged (FP)": lambda s: count(s.confusion.fp),
        "Rightly passed (TN)": lambda s: count(s.confusion.tn),
        "Precision": lambda s: percent(s.precision),
        "Recall": lambda s: percent(s.recall),
        "F1": lambda s: fixed(s.f1, 4),
    }
    if not math.isnan(report.overall.amount_recall):
        lines["Positives' money caught"] = lambda s: percent(s.amount_recall)
    return lines | {
        "Total cost" if report.settings.cost else name: lambda s: write(s.total_cost),
        f"{name} per row": lambda s: text.significant(s.mean_cost, 4),
        "Savings": lambda s: percent(s.savings),
        "Cheapest threshold": lambda s: (
            wording.threshold(report, s.cheapest.threshold) if s.cheapest else text.UNDEFINED
        ),
        f"{name} at that threshold": lambda s: (
            write(s.cheapest.total_cost) if s.cheapest else text.UNDEFINED
        ),
    }


def _reasons(report: Report, name: str, view: Snapshot) -> list[str]:
    """Why each n/a in a column is one."""
    if not view.n:
        return [f"{name}: figures are undefined, as there are no rows."]
    words = {
        "roc_auc": "ROC-AUC",
        "roc_auc_interval": "the interval",
        "average_precision": "AP",
        "recall_at_1pct_fpr": "recall at 1% FPR",
        "f1": "F1",
        "mean_cost": f"{wording.cost_name(report).lower()} per row",
        "cheapest": "the cheapest threshold",
    } | {key: key for key in ("prevalence", "precision", "recall", "savings")}
    if not math.isnan(report.overall.amount_recall):
        words["amount_recall"] = "money caught"
    by_reason: dict[str, list[str]] = {}
    for key, reason in view.undefined.items():
        if key in words:
            by_reason.setdefault(reason, []).append(words[key])
    return [
        f"{name}: no figure for {text.listed(keys)}, as {reason}."
        for reason, keys in by_reason.items()
    ]
