"""The report's tables as text, shared by the page and the terminal."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from streameval.evaluation.snapshot import Reading, Snapshot
from streameval.monitoring.report import Report
from streameval.render import text, thinning, wording
from streameval.render.text import count, fixed, percent

MOST_ROWS = 500
MOST_MODELS = 50

_PREDICTIONS = {
    "read": "Read",
    "scored": "Scored",
    "unlabelled": "Waiting for a label",
    "invalid": "Skipped as invalid",
    "zero_weight": "Skipped for a weight of 0",
    "repeated": "Skipped for a repeated id",
    "too_late": "Skipped as past the retention",
    "after_as_of": "Skipped as after the as-of time",
    "assumed_negative": "Scored as negative for want of a label",
    "late": "Scored, but too old for the window",
    "pending": "Held in case a label comes",
}
_LABELS = {
    "labels_read": "Read",
    "labels_matched": "Matched to a prediction",
    "labels_repeated": "Repeats",
    "labels_overruled": "Overruled by another label",
    "labels_waiting": "Waiting for their prediction",
    "labels_orphaned": "Never matched",
    "labels_too_late": "Skipped as past the retention",
    "labels_empty": "Skipped as empty",
    "labels_after_as_of": "Skipped as after the as-of time",
    "labels_invalid": "Skipped as invalid",
}
_ALWAYS_COUNTED = ("read", "scored", "unlabelled", "invalid")


@dataclass(frozen=True)
class Table:
    """The first cell of a row names it. The others are figures, which must never be cut."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    spare: tuple[str, ...] = ()  # columns that may be left out, in turn, where there is no room


def all_tables(report: Report) -> dict[str, Table]:
    """The tables that have something to show, by name."""
    makers = figures, periods, trace, segments, models, differences, ages, rows, labels
    tables = {make.__name__: make(report) for make in makers}
    return {name: table for name, table in tables.items() if table.rows}


def figures(report: Report) -> Table:
    """The whole stream, its mature periods and the window, side by side."""
    recent = "Faded" if report.settings.half_life else "Window"
    given = {"Overall": report.overall, "Mature": report.mature, recent: report.window}
    views = {name: view for name, view in given.items() if view is not None}
    lines = _ranking_lines(list(views.values())) | _decision_lines(report)
    notes = [f"{recent}: {wording.recent(report)}."] if report.window else []
    rule = f"Rows are flagged from a score of {text.threshold(report.settings.threshold)}."
    notes += ["Rows are flagged as logged." if wording.is_logged(report) else rule]
    notes = [" ".join([*notes, wording.prices(report)])]
    if not all(view.is_exact for view in views.values()):
        notes.append(
            "Close scores were grouped to save memory. The true areas lie within the bounds, and "
            "the best thresholds are approximate. Counts and costs are exact."
        )
    notes += [reason for name, view in views.items() for reason in _reasons(report, name, view)]
    body = [[name, *map(write, views.values())] for name, write in lines.items()]
    return Table("Figures", ["", *views], body, notes)


def _ranking_lines(views: list[Snapshot]) -> dict[str, Callable[[Snapshot], str]]:
    lines: dict[str, Callable[[Snapshot], str]] = {
        "Rows": lambda s: count(s.n),
        "Positives": lambda s: count(s.positives),
        "Prevalence": lambda s: percent(s.prevalence),
        "ROC-AUC": lambda s: _area(s, s.roc_auc, 6),
        "ROC-AUC 95% interval": lambda s: text.interval(s.roc_auc_interval),
        "ROC-AUC lower bound": lambda s: text.bounds(s.roc_auc_bounds)[0],
        "ROC-AUC upper bound": lambda s: text.bounds(s.roc_auc_bounds)[1],
        "Average precision (AP)": lambda s: _area(s, s.average_precision, 6),
        "AP lower bound": lambda s: text.bounds(s.average_precision_bounds)[0],
        "AP upper bound": lambda s: text.bounds(s.average_precision_bounds)[1],
        "Recall at 1% FPR": lambda s: percent(s.recall_at_1pct_fpr),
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
        f"{name}: {text.listed(keys)} undefined: {reason}." for reason, keys in by_reason.items()
    ]


def _area(reading: Reading, value: float, places: int = 4) -> str:
    return ("" if reading.is_exact or math.isnan(value) else "~") + fixed(value, places)


def _brief(
    report: Report, title: str, key: str, named: Sequence[tuple[str, Snapshot]], places: int = 4
) -> Table:
    """A line for each snapshot."""
    write = wording.cost_writer(report)
    header = [key, "Rows", "Positives", "ROC-AUC", "95% interval", "AP", "Precision", "Recall"]
    body = [
        [
            *(name, count(s.n), count(s.positives)),
            *(_area(s, s.roc_auc, places), text.interval(s.roc_auc_interval, 3)),
            *(_area(s, s.average_precision, places), percent(s.precision), percent(s.recall)),
            write(s.total_cost),
        ]
        for name, s in named
    ]
    notes = (
        []
        if all(s.is_exact for _, s in named)
        else ["~ approximate; the JSON report has the bounds."]
    )
    if any(math.isnan(s.roc_auc) for _, s in named):
        notes.append(f"{text.UNDEFINED}: ROC-AUC needs both classes, and AP needs a positive.")
    return Table(
        title,
        [*header, wording.cost_name(report)],
        body,
        notes,
        ("Precision", "Recall", "95% interval"),
    )


def periods(report: Report) -> Table:
    shown = report.periods[-MOST_ROWS:]
    names = wording.period_names(report)[-MOST_ROWS:]
    key = "Period from" if shown and shown[0].start_time else "Period's rows"
    named = [(name, period.snapshot) for name, period in zip(names, shown, strict=True)]
    table = _brief(report, f"Periods{wording.period_length(report)}", key, named)
    extras = {
        f"P@{report.settings.top_k}": [p.precision_at_k for p in shown],
        f"Card P@{report.settings.top_k}": [p.card_precision_at_k for p in shown],
    }
    for name, values in extras.items():
        if any(value is not None for value in values):
            _add_column(table, name, list(map(percent, values)))
    if report.settings.top_k:
        k = report.settings.top_k
        table.notes.append(f"P@{k}: precision among the period's {k:,} highest scores.")
    if any(period.status for period in shown):
        _add_column(table, "Status", [period.status or "" for period in shown])
    if len(shown) < len(report.periods):
        table.notes.append(_capped("newest", len(shown), len(report.periods)))
    return table


def _capped(which: str, shown: int, total: int) -> str:
    return f"Showing {shown:,} of {total:,} ({which}). The JSON report has them all."


def _add_column(table: Table, name: str, cells: list[str]) -> None:
    for row, cell in zip([table.header, *table.rows], [name, *cells], strict=True):
        row.append(cell)


def trace(report: Report) -> Table:
    points = [report.trace[i] for i in thinning.evenly(len(report.trace), MOST_ROWS)]
    table = Table("Trace", ["After row"], [[count(point.row)] for point in points])
    write = wording.cost_writer(report)
    views = {
        "": [point.overall for point in points],
        "Window ": [p.window for p in points if p.window],
    }
    for prefix, readings in views.items():
        if len(readings) == len(points):
            name = wording.cost_name(report)
            _add_column(table, f"{prefix}ROC-AUC", [_area(r, r.roc_auc, 6) for r in readings])
            _add_column(table, f"{prefix}AP", [_area(r, r.average_precision, 6) for r in readings])
            _add_column(
                table,
                f"{prefix}{name.lower() if prefix else name}",
                [write(r.total_cost) for r in readings],
            )
    if len(points) < len(report.trace):
        table.notes.append(_capped("evenly spaced", len(points), len(report.trace)))
    return table


def segments(report: Report) -> Table:
    """Worst first by ROC-AUC; then those where it is undefined, largest first."""

    def rank(item: tuple[str, Snapshot]) -> tuple[float, int]:
        return math.inf if math.isnan(item[1].roc_auc) else item[1].roc_auc, -item[1].n

    ranked = sorted(report.segments.items(), key=rank)
    named = [(text.name(name), snapshot) for name, snapshot in ranked[:MOST_ROWS]]
    if report.other_segments:
        named.append(("(all other segments)", report.other_segments))
    table = _brief(report, "Segments, worst first", "Segment", named)
    if len(ranked) > MOST_ROWS:
        table.notes.append(_capped("worst", MOST_ROWS, len(ranked)))
    return table


def models(report: Report) -> Table:
    named = [(text.name(name), model.snapshot) for name, model in report.models.items()]
    table = _brief(report, "Models, the champion first", "Model", named[:MOST_MODELS], 6)
    for row in (table.header, *table.rows):
        del row[1:3]  # all models have the same rows and positives
    if len(named) > MOST_MODELS:
        table.notes.append(_capped("first", MOST_MODELS, len(named)))
    return table if len(named) > 1 else replace(table, rows=[])


def differences(report: Report) -> Table:
    write = wording.cost_writer(report)
    found = [(name, m.difference) for name, m in report.models.items() if m.difference]
    found = found[: MOST_MODELS - 1]
    body = [
        [
            *(text.name(name), text.signed(fixed(d.roc_auc, 6)), text.interval(d.roc_auc_interval)),
            "<0.001" if d.p_value < 0.001 else fixed(d.p_value, 3),
            *(text.signed(fixed(d.average_precision, 6)), text.signed(write(d.total_cost))),
        ]
        for name, d in found
    ]
    is_sampled = any(d.is_sampled for _, d in found)
    notes = ["The interval and the p-value come from a paired sample."] if is_sampled else []
    header = ["Challenger", "ROC-AUC", "95% interval", "p-value", "AP", wording.cost_name(report)]
    return Table("Each challenger less the champion", header, body, notes)


def ages(report: Report) -> Table:
    table = Table("How soon positives become known", ["Label came", "Share"], [])
    if (known := report.label_ages) and known.positives:
        table.rows.extend(
            [wording.age(age), percent(share)]
            for age, share in zip(known.ages, known.shares, strict=True)
        )
        basis = (
            " in mature periods."
            if known.mature_only
            else ". Young ones count too, so the shares are too high."
        )
        table.notes.append(f"Of {text.plural(known.positives, 'positive')}{basis}")
    return table


def rows(report: Report) -> Table:
    return Table("Rows", ["Predictions", "Count"], _counts(report, _PREDICTIONS))


def labels(report: Report) -> Table:
    table = Table("Labels", ["Labels", "Count"], _counts(report, _LABELS))
    if report.label_clock:
        table.notes.append(
            f"The label feed has reached {wording.calendar(report).spoken(report.label_clock)}."
        )
    return table


def _counts(report: Report, words: dict[str, str]) -> list[list[str]]:
    counts = report.rows.to_dict()
    return [
        [name, count(counts[key])]
        for key, name in words.items()
        if counts[key] or key in _ALWAYS_COUNTED
    ]
