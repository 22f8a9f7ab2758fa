"""The report's main tables, as cells of text that the page and the terminal each lay out.

Each figure declares its own label, format and columns in `Snapshot.FIGURES` (see
evaluation/snapshot.py), so a new figure appears here without a change to this file. A table with
nothing to show has no rows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from streameval.evaluation.figures import Figure, Format
from streameval.evaluation.snapshot import NOT_RECORDED, OUTCOMES_HIDDEN, QuickFigures, Snapshot
from streameval.nowcast import FIGURES, Estimate
from streameval.render import text, thinning, wording
from streameval.render.text import count, fixed, percent
from streameval.report.parts import Period
from streameval.report.report import Report

MOST_ROWS = 500
MOST_MODELS = 50

# The label of each count in `report.rows`, for the tables of predictions and of labels.
_PREDICTIONS = {
    "read": "Read",
    "scored": "Scored",
    "unlabelled": "Waiting for a label",
    "hidden": "Blocked, so with no outcome",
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
_IN_NO_FIGURE = (
    *("unlabelled", "invalid", "zero_weight", "repeated", "too_late", "after_as_of"),
    *("labels_waiting", "labels_orphaned", "labels_too_late", "labels_empty"),
    *("labels_after_as_of", "labels_invalid"),
)
_ALWAYS_COUNTED = ("read", "scored", "unlabelled", "invalid")
_BRIEF_FIGURES = (
    *("roc_auc", "roc_auc_interval", "roc_auc_bounds"),
    *("average_precision", "average_precision_bounds", "precision", "recall", "total_cost"),
)
_TRACED = ("roc_auc", "average_precision", "total_cost")
_OUTCOMES = {
    "tp": "Caught (TP)",
    "fn": "Missed (FN)",
    "fp": "Wrongly flagged (FP)",
    "tn": "Rightly passed (TN)",
}


@dataclass(frozen=True)
class TextTable:
    """A table of text. A row's first cell names it; the others are figures, and are never cut.

    `spare` has the headings of the columns that a narrow terminal may drop, each with its turn: the
    lowest number goes first.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    spare: dict[str, int] = field(default_factory=dict)

    def add_column(self, name: str, cells: list[str]) -> None:
        for row, cell in zip([self.header, *self.rows], [name, *cells], strict=True):
            row.append(cell)

    def note_cut(self, which: str, shown: int, total: int) -> None:
        """Add a note if some rows were left out. `which` tells the shown ones, as in "newest"."""
        if shown < total:
            self.notes.append(
                f"Showing {shown:,} of {total:,} ({which}). The JSON report has them all."
            )


def all_tables(report: Report) -> dict[str, TextTable]:
    """Return the tables that have rows, each under the name of the function that makes it."""
    makers = figures, nowcast, track_record, periods, trace
    tables = {make.__name__: make(report) for make in (*makers, ages, rows, labels)}
    return {name: table for name, table in tables.items() if table.rows}


def _figures_in_order() -> list[tuple[str, Figure]]:
    return sorted(Snapshot.FIGURES.items(), key=lambda entry: entry[1].place)


def _worded(report: Report, words: str) -> str:
    """Return a figure's label with "{Cost}" and the like filled in: "Mistakes" if unpriced."""
    cost = wording.cost_name(report)
    total = "Total cost" if report.settings.cost else cost
    return words.format_map({"Total cost": total, "Cost": cost, "cost": cost.lower()})


def label_of(report: Report, name: str) -> str:
    return _worded(report, Snapshot.FIGURES[name].label)


def cells_of(
    report: Report, name: str, parts: Sequence[QuickFigures], area_places: int = 6, ends: int = 4
) -> list[str]:
    """Return one figure of each part as text. `ends` is the decimal places of an interval."""
    writers: dict[Format, Callable[[Any], str]] = {
        "count": count,
        "percent": percent,
        "area": partial(text.area, places=area_places),
        "decimal": partial(fixed, places=4),
        "significant": partial(text.significant, digits=4),
        "cost": wording.cost_writer(report),
        "interval": partial(text.interval, places=ends),
    }
    figure = Snapshot.FIGURES[name]
    write, is_always_exact = writers[figure.format], not figure.is_from_sketch
    return [
        text.approximate(write(getattr(part, name)), is_always_exact or part.is_exact)
        for part in parts
    ]


def figures(report: Report, *, is_brief: bool = False) -> TextTable:
    """Return the headline table: the whole stream, its mature periods and the window."""
    recent = "Faded" if report.settings.half_life else "Window"
    given = {"Overall": report.overall, "Mature": report.mature, recent: report.window}
    views = {_heading(report, name, view): view for name, view in given.items() if view is not None}
    undefined = report.overall.undefined
    shown = {
        name: figure
        for name, figure in _figures_in_order()
        if not (figure.is_optional and name in undefined)
        and (name in _BRIEF_FIGURES or not is_brief)
    }
    body = [line for name in shown for line in _lines(report, name, list(views.values()))]
    notes = list(_headline_notes(report, views))
    for name, view in views.items():
        notes += _why_undefined(report, name, view, shown)
    if any(view.is_withheld("recall") for view in views.values()):
        notes.append(f"{text.UNDEFINED}: {OUTCOMES_HIDDEN}.")
    return TextTable("Figures", ["", *views], body, notes)


def _heading(report: Report, name: str, view: Snapshot) -> str:
    """Return the heading of a view's column, which says what it has of any blocked rows."""
    if view.is_estimate:
        return f"{name}, estimated"
    return f"{name}, let through" if wording.has_blocks(report) and not view.passed else name


def _lines(report: Report, name: str, views: list[Snapshot]) -> Iterator[list[str]]:
    """Yield a figure's lines in the headline table. Most have one, and a confusion has four."""
    figure, values = Snapshot.FIGURES[name], [getattr(view, name) for view in views]
    label = _worded(report, figure.label)
    if figure.format == "bounds":
        if not all(view.is_exact for view in views):
            yield [f"{label} lower bound", *(text.bounds(ends)[0] for ends in values)]
            yield [f"{label} upper bound", *(text.bounds(ends)[1] for ends in values)]
    elif figure.format == "confusion":
        for cell, outcome in _OUTCOMES.items():
            yield [outcome, *(_outcome(report, view, cell) for view in views)]
    elif figure.format == "point":
        write, none = wording.cost_writer(report), text.UNDEFINED
        cells = (wording.threshold(report, point.threshold) if point else none for point in values)
        yield [label, *cells]
        costs = (write(point.total_cost) if point else none for point in values)
        yield [f"{wording.cost_name(report)} at that threshold", *costs]
    elif figure.format != "flag":
        yield [label, *cells_of(report, name, views)]


def _outcome(report: Report, view: Snapshot, cell: str) -> str:
    """Return a cell of the confusion matrix, unless it would need the hidden outcomes."""
    if cell in ("tp", "fp") and view.is_withheld("recall"):
        return text.UNDEFINED
    return wording.count_writer(report)(getattr(view.confusion, cell))


def _headline_notes(report: Report, views: dict[str, Snapshot]) -> Iterator[str]:
    """Yield the notes under the headline table, on how to read its figures."""
    recent = f"{list(views)[-1]}: {wording.recent(report)}. " if report.window else ""
    yield f"{recent}Rows are flagged by {wording.flagging(report)}. {wording.prices(report)}"
    if any(view.confusion.total != view.n for view in views.values()):
        yield "Rows and positives are counts. The other figures are weighted."
    if wording.awaits_labels(report):
        yield "All but the mature figures lack labels that are to come, and may mislead."
    if not all(view.is_exact for view in views.values()):
        yield (
            "~ approximate: close scores were grouped to save memory. The true areas lie within "
            "the bounds, and a better threshold may lie inside a group. Counts and costs are exact."
        )


def _why_undefined(
    report: Report, name: str, view: Snapshot, shown: dict[str, Figure]
) -> list[str]:
    """Return why each n/a in a column is undefined. Bounds share the reason of their area."""
    if not view.n:
        return [f"{name}: figures are undefined, as there are no rows."]
    by_reason: dict[str, list[str]] = {}
    for key, reason in view.undefined.items():
        if (figure := shown.get(key)) and figure.format != "bounds" and reason != OUTCOMES_HIDDEN:
            by_reason.setdefault(reason, []).append(_worded(report, figure.phrase or figure.label))
    return [
        f"{name}: no figure for {text.listed(phrases)}, as {reason}."
        for reason, phrases in by_reason.items()
    ]


def line_for_each(
    report: Report, kind: str, title: str, first_heading: str, named: Sequence[tuple[str, Snapshot]]
) -> TextTable:
    """Return a table with a line for each named snapshot.

    `kind` is "periods", "segments" or "models". The table has a column for each figure that asks to
    be in that kind.
    """
    table = TextTable(title, [first_heading], [[name] for name, _ in named])
    snapshots = [snapshot for _, snapshot in named]
    area_places = 6 if kind == "models" else 4  # models may differ by very little
    for name, figure in _figures_in_order():
        is_hidden = report.hidden and all(part.is_withheld(name) for part in snapshots)
        if (column := figure.column) and kind in column.tables and not is_hidden:
            heading = _worded(report, column.heading)
            table.add_column(heading, cells_of(report, name, snapshots, area_places, ends=3))
            if column.gives_way is not None:
                table.spare[heading] = column.gives_way
    if not all(snapshot.is_exact for snapshot in snapshots):
        table.notes.append("~ approximate; the JSON report has the bounds.")
    table.notes.extend(wording.basis(report, snapshots))
    if any(text.UNDEFINED in row[1:] for row in table.rows):
        is_old = any(NOT_RECORDED in snapshot.undefined.values() for snapshot in snapshots)
        also = f", or {NOT_RECORDED}" if is_old else ""
        if any(snapshot.is_withheld("recall") for snapshot in snapshots):
            also += ", or blocks hide the outcomes"
        table.notes.append(
            f"{text.UNDEFINED}: too few positives, negatives or flags to tell{also}."
        )
    return table


def periods(report: Report) -> TextTable:
    """Return the table of periods, the newest first."""
    shown = report.periods[::-1][:MOST_ROWS]
    names = wording.period_names(report, shown)
    first_heading = "Period from" if shown and shown[0].start_time else "Period's rows"
    named = [
        (name + wording.partial_mark(period), period.snapshot)
        for name, period in zip(names, shown, strict=True)
    ]
    title = f"Periods{wording.period_length(report)}"
    table = line_for_each(report, "periods", title, first_heading, named)
    if not wording.has_blocks(report):  # or else the highest scores are the hidden ones
        _add_top_k(table, shown, report.settings.top_k)
    if any(period.partial for period in shown):
        table.notes.append("(part): the rows cover only a part of the period.")
    _add_nowcasts(table, shown)
    if any(period.status for period in shown):
        table.add_column("Status", [period.status or "" for period in shown])
    table.note_cut("newest", len(shown), len(report.periods))
    return table


def _add_top_k(table: TextTable, shown: Sequence[Period], top_k: int | None) -> None:
    """Add the precision among each period's `top_k` highest scores, and among as many cards."""
    columns = {
        f"P@{top_k}": [period.precision_at_k for period in shown],
        f"Card P@{top_k}": [period.card_precision_at_k for period in shown],
    }
    for heading, values in columns.items():
        if any(value is not None for value in values):
            table.add_column(heading, list(map(percent, values)))
    if top_k:
        table.notes.append(f"P@{top_k}: precision among the period's {top_k:,} highest scores.")


def _add_nowcasts(table: TextTable, shown: Sequence[Period]) -> None:
    """Add those columns of the nowcast of ROC-AUC for which some period has a figure."""
    areas = [period.nowcast.roc_auc if period.nowcast else Estimate() for period in shown]
    columns = {
        "Usual AUC": [fixed(area.usual_at_this_age, 3) for area in areas],
        "Nowcast": [fixed(area.value, 3) for area in areas],
        "Nowcast interval": [text.interval(area.interval, 3) for area in areas],
    }
    for heading, cells in columns.items():
        if set(cells) - {text.UNDEFINED}:
            table.add_column(heading, [cell.replace(text.UNDEFINED, "") for cell in cells])
    if "Usual AUC" in table.header:
        table.spare["Usual AUC"] = 5
        table.notes.append("Usual AUC: what earlier rows read when their labels were as young.")
    if "Nowcast" in table.header:
        table.spare["Nowcast interval"] = 4
        table.notes.append(
            "Nowcast: an estimate of its ROC-AUC once its labels are in, if none is withdrawn."
        )


def nowcast(report: Report) -> TextTable:
    """Return the newest rows' figures: so far, as is usual at their age, and as they may end."""
    table, recent = TextTable("", ["", "So far", "Usual at this age"], []), report.nowcast
    if not recent or math.isnan(recent.positives.so_far):
        return table
    is_given = not recent.withheld
    if is_given:
        table.header.extend(["Nowcast", "95% interval"])
    for name in FIGURES:
        if name == "recall" and (wording.has_blocks(report) or wording.lacks_recall(report)):
            continue
        estimate, write = getattr(recent, name), wording.estimate_writer(report, name)
        low, high = map(write, estimate.interval)
        cells = [write(estimate.so_far), write(estimate.usual_at_this_age)]
        if is_given:
            cells += [write(estimate.value), low if low == high else f"{low} to {high}"]
        table.rows.append([label_of(report, name), *cells])
    table.notes.append(
        "Usual at this age: what as many earlier rows read when their labels were as young."
    )
    table.notes.extend(wording.basis(report, ()))
    if is_given:
        table.notes.append(
            f"The nowcast is an estimate, with about {recent.known_share:.0%} of the positives "
            "known. It cannot see new fraud that the model misses until some of that is reported."
        )
        table.notes.append(wording.track_record(recent))
    else:
        table.notes.append(f"The nowcast is withheld, as {recent.withheld}.")
    return replace(table, title=f"{wording.nowcast_span(report).capitalize()}, once labels are in")


def track_record(report: Report) -> TextTable:
    """Return the table of earlier nowcasts of ROC-AUC, beside what each came to."""
    record = report.nowcast.track_record if report.nowcast else None
    body = [
        [
            *(wording.moment(report, None, span.start_time), fixed(span.value, 3)),
            *(text.interval(span.interval, 3), fixed(span.final, 3)),
            "yes" if span.interval[0] <= span.final <= span.interval[1] else "no",
        ]
        for span in (record.spans if record else ())
    ]
    header = ["Span from", "Nowcast", "95% interval", "Came to", "Held"]
    note = "Each ROC-AUC was nowcast again from the labels that were known as its span ended."
    return TextTable("The nowcast's track record", header, body, [note])


def trace(report: Report) -> TextTable:
    """Return the table of the running figures, at evenly spaced points along the stream."""
    points = [report.trace[index] for index in thinning.evenly(len(report.trace), MOST_ROWS)]
    table = TextTable("Trace", ["After row"], [[count(point.row)] for point in points])
    name = wording.cost_name(report)
    views = {("ROC-AUC", "AP", name): [point.overall for point in points]}
    if recent := [point.window for point in points if point.window]:
        views["Window AUC", "Window AP", f"Window {name.lower()}"] = recent
    for headings, parts in views.items():
        for heading, figure in zip(headings, _TRACED, strict=True):
            table.add_column(heading, cells_of(report, figure, parts))
    table.note_cut("evenly spaced", len(points), len(report.trace))
    return table


def ages(report: Report) -> TextTable:
    """Return the table of the share of positives that were known within each delay."""
    table = TextTable("How soon positives become known", ["Label came", "Share"], [])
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


def rows(report: Report) -> TextTable:
    return TextTable("Rows", ["Predictions", "Count"], _counts(report, _PREDICTIONS))


def labels(report: Report) -> TextTable:
    table = TextTable("Labels", ["Labels", "Count"], _counts(report, _LABELS))
    if report.label_clock:
        table.notes.append(
            f"The label feed has reached {wording.calendar(report).spoken(report.label_clock)}."
        )
    return table


def left_out(report: Report) -> str:
    """Return a sentence on the predictions and labels that count in no figure, if any."""
    counts = report.rows.to_dict()
    phrases = [
        f"{text.plural(counts[key], noun)} {words.lower()}"
        for noun, kinds in (("prediction", _PREDICTIONS), ("label", _LABELS))
        for key, words in kinds.items()
        if counts[key] and key in _IN_NO_FIGURE
    ]
    return f"Not counted: {'; '.join(phrases)}." if phrases else ""


def _counts(report: Report, words: dict[str, str]) -> list[list[str]]:
    counts = report.rows.to_dict()
    return [
        [name, count(counts[key])]
        for key, name in words.items()
        if counts[key] or key in _ALWAYS_COUNTED
    ]
