"""The report's tables as text, shared by the page and the terminal."""

import math
from collections.abc import Sequence
from dataclasses import replace

from streameval.evaluation.snapshot import Snapshot
from streameval.monitoring.report import Report
from streameval.render import text, thinning, wording
from streameval.render.headline import figures
from streameval.render.table import Table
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


def all_tables(report: Report) -> dict[str, Table]:
    """The tables that have something to show, by name."""
    makers = figures, periods, trace, segments, models, differences, ages, rows, labels
    tables = {make.__name__: make(report) for make in makers}
    return {name: table for name, table in tables.items() if table.rows}


def _brief(
    report: Report, title: str, key: str, named: Sequence[tuple[str, Snapshot]], places: int = 4
) -> Table:
    """A line for each snapshot."""
    write = wording.cost_writer(report)
    header = [key, "Rows", "Positives", "ROC-AUC", "95% interval", "AP", "Precision", "Recall"]
    body = [
        [
            *(name, count(s.n), count(s.positives)),
            *(text.area(s.roc_auc, s.is_exact, places), text.interval(s.roc_auc_interval, 3)),
            *(
                text.area(s.average_precision, s.is_exact, places),
                percent(s.precision),
                percent(s.recall),
            ),
            write(s.total_cost),
        ]
        for name, s in named
    ]
    notes = []
    if not all(s.is_exact for _, s in named):
        notes.append("~ approximate; the JSON report has the bounds.")
    if any(text.UNDEFINED in row[1:] for row in body):
        notes.append(f"{text.UNDEFINED}: too few positives, negatives or flags to tell.")
    spare = "Precision", "Recall", "95% interval"
    return Table(title, [*header, wording.cost_name(report)], body, notes, spare)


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
            table.add_column(name, list(map(percent, values)))
    if report.settings.top_k:
        k = report.settings.top_k
        table.notes.append(f"P@{k}: precision among the period's {k:,} highest scores.")
    if any(period.status for period in shown):
        table.add_column("Status", [period.status or "" for period in shown])
    if len(shown) < len(report.periods):
        table.notes.append(_capped("newest", len(shown), len(report.periods)))
    return table


def _capped(which: str, shown: int, total: int) -> str:
    return f"Showing {shown:,} of {total:,} ({which}). The JSON report has them all."


def trace(report: Report) -> Table:
    points = [report.trace[i] for i in thinning.evenly(len(report.trace), MOST_ROWS)]
    table = Table("Trace", ["After row"], [[count(point.row)] for point in points])
    write, name = wording.cost_writer(report), wording.cost_name(report)
    views = {("ROC-AUC", "AP", name): [point.overall for point in points]}
    if recent := [point.window for point in points if point.window]:
        views["Window AUC", "Window AP", f"Window {name.lower()}"] = recent
    for (auc, ap, cost), readings in views.items():
        table.add_column(auc, [text.area(r.roc_auc, r.is_exact) for r in readings])
        table.add_column(ap, [text.area(r.average_precision, r.is_exact) for r in readings])
        table.add_column(cost, [write(r.total_cost) for r in readings])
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
