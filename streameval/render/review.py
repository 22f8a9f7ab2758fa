"""The model review: the tables and charts that a team owes each month."""

import math
from collections.abc import Iterator
from itertools import cycle

from streameval.render import style, text, wording
from streameval.render.style import Chart
from streameval.render.tables import TextTable, cells_of, label_of
from streameval.report.report import Report
from streameval.report.review import Vintage

_MOST_PERIODS, _MOST_VINTAGES = 24, 12
_FIGURES = {"gini": "Gini", "ks": "KS", "loss_bps": "Losses, bps"}


def tables(report: Report, most_periods: int = _MOST_PERIODS) -> Iterator[TextTable]:
    """Yield the tables that the report has rows for."""
    if not math.isnan(report.overall.roc_auc):
        made = (
            _by_period(report, most_periods),
            _gains(report),
            _calibration(report),
            _vintages(report),
        )
        yield from (table for table in made if table.rows)


def charts(report: Report) -> list[Chart]:
    """Return the vintage curves, if some month has two points."""
    vintages = [month for month in report.vintages[-_MOST_VINTAGES:] if len(month.ages_seconds) > 1]
    if not vintages:
        return []
    lines = [
        style.line(
            f"{month.start_time:%b %Y}", [age // 86_400 for age in month.ages_seconds],
            style.numbers(_losses(month), 4), colour, dash=dash,
        ) | {"mode": "lines+markers"}
        for month, (dash, colour) in zip(vintages[::-1], cycle(style.MODEL_LINES))
    ]  # fmt: skip
    axes = style.axis("Days since the row"), style.axis(_loss_unit(report), rangemode="tozero")
    caption = "A month that runs above the others at the same age is losing more."
    return [Chart("vintages", "Vintage curves", caption, style.figure(lines, *axes))]


def _by_period(report: Report, most: int) -> TextTable:
    periods, which = wording.newest_periods(report, most)
    named = [("All rows", report.overall), *((name, period.snapshot) for name, period in periods)]
    if report.mature and report.mature.n and wording.is_provisional(report):
        named.insert(1, ("Mature rows", report.mature))
    table = TextTable(f"Discrimination, losses and stability{which}", [""], [])
    for name, part in named:
        table.rows.append([name + (", estimated" if part.is_estimate else "")])
    for figure, heading in _FIGURES.items():
        if figure not in report.overall.undefined:
            table.add_column(heading, cells_of(report, figure, [part for _, part in named]))
    table.notes.append(
        f"{label_of(report, 'gini')} is twice ROC-AUC less 1, and KS the widest gap between the "
        "two classes' scores."
    )
    if any(not math.isnan(period.psi) for _, period in periods):
        indexes = [text.fixed(period.psi, 4) for _, period in periods]
        table.add_column("PSI", [""] * (len(named) - len(periods)) + indexes)
        table.notes.append(
            "PSI is how far all scores have moved from the reference's. By custom, under 0.1 is "
            "stable and over 0.25 is a large move."
        )
    if wording.awaits_labels(report):
        table.notes.append("A provisional period lacks losses that are yet to be reported.")
    if wording.has_blocks(report):
        table.notes.append("What is not marked as estimated is of the rows that were let through.")
    return table


def _gains(report: Report) -> TextTable:
    gains = report.gains
    table = TextTable(
        "Gains and lift", ["Top rows"], [[f"{gain.share_of_rows * 100:g}%"] for gain in gains]
    )
    table.add_column("From score", [text.significant(gain.threshold, 4) for gain in gains])
    table.add_column("Positives", [text.fixed(gain.positives, 0) for gain in gains])
    table.add_column("Caught", [text.percent(gain.recall) for gain in gains])
    if any(not math.isnan(gain.amount_recall) for gain in gains):
        table.add_column("Of money", [text.percent(gain.amount_recall) for gain in gains])
    table.add_column("Lift", [text.significant(gain.lift) for gain in gains])
    table.notes.append("Lift is how many times richer in positives those rows are than all rows.")
    if wording.is_estimate(report):
        table.notes.append("These are estimates from the hold-out.")
    if wording.awaits_labels(report):
        table.notes.append("This is of all rows, and the young ones lack some of their positives.")
    return table


def _calibration(report: Report) -> TextTable:
    is_mature = report.mature_curve is not None
    calibration = (report.mature_curve or report.curve).calibration()
    body = [
        [
            *(f"{band.low:g} to {band.high:g}", text.count(band.n), text.count(band.positives)),
            *(text.percent(band.mean_score), text.percent(band.prevalence)),
        ]
        for band in calibration.table
    ]
    notes = ["Where scores are good probabilities, the last two columns agree."]
    if not is_mature and (wording.awaits_labels(report) or wording.lacks_maturity(report)):
        notes.append("No row is known to be mature, so the last column may still be too low.")
    notes += _let_through(report)
    header = ["Scores", "Rows", "Positives", "Mean score", "Positive"]
    return TextTable(
        "Calibration on mature rows" if is_mature else "Calibration", header, body, notes
    )


def _vintages(report: Report) -> TextTable:
    months = [month for month in report.vintages[-_MOST_VINTAGES:] if month.ages_seconds]
    ages = max((month.ages_seconds for month in months), key=len, default=())
    body = [
        [f"{month.start_time:%b %Y}", *map(text.significant, _losses(month))]
        + [""] * (len(ages) - len(month.ages_seconds))
        for month in months
    ]
    header = ["Month", *(text.plural(age // 86_400, "day") for age in ages)]
    note = f"{_loss_unit(report)}, as known so many calendar days after each row."
    return TextTable("Losses by month and label age", header, body, [note, *_let_through(report)])


def _let_through(report: Report) -> list[str]:
    """Return a note if blocked rows are missing from a table, with no hold-out in their place."""
    if wording.has_blocks(report) and not report.overall.is_estimate:
        return ["This is of the rows that were let through, so it lacks what the blocks caught."]
    return []


def _losses(month: Vintage) -> list[float]:
    """Return a month's losses at each age, per 10,000 of its money or else of its rows."""
    if month.amount > 0:
        return [10_000 * amount / month.amount for amount in month.missed_amount]
    return [10_000 * missed / month.rows for missed in month.missed]


def _loss_unit(report: Report) -> str:
    has_money = any(month.amount > 0 for month in report.vintages)
    return "Missed money, in basis points" if has_money else "Misses in 10,000 rows"
