"""Blocked rows in words and tables: what is known with a hold-out or without, and its price."""

import math
from collections.abc import Iterator

from streameval.evaluation.snapshot import Snapshot
from streameval.render import text, wording
from streameval.render.tables import TextTable, label_of
from streameval.report.report import Report

_ESTIMATED = ("roc_auc", "average_precision", "precision", "recall", "total_cost")
_PLAN_TO_NAME = 0.02  # the share that the advice gives as its example


def tables(report: Report) -> Iterator[TextTable]:
    """Yield the hold-out's estimates, the challengers' standing without one, and what one buys."""
    if not report.hidden:
        return
    if estimated(report):
        yield _estimates(report)
    if report.hidden.challengers and wording.lacks_recall(report):
        yield _challengers(report)
    if report.hidden.plans:
        yield _plans(report)


def estimated(report: Report) -> dict[str, Snapshot]:
    """Return the hold-out's estimates by heading. The last is of the rows that tell most."""
    views = {"Overall": report.overall, "Mature": report.mature}
    if since := report.hidden and report.hidden.since_holdout:
        views[f"Since {wording.moment(report, since.start_row, since.start_time)}"] = since.snapshot
    return {heading: view for heading, view in views.items() if view and view.is_estimate}


def caught(report: Report) -> str:
    """Return a sentence on the share of positives that are caught, as far as that is known.

    It speaks of the past, as the rows may be from before a change.
    """
    if not (views := estimated(report)):
        return "The share of positives that it catches is not known, as blocked rows get no labels."
    heading, figures = views.popitem()
    if "recall" not in figures.intervals:
        return "No positive is known yet."
    rows = "all mature rows" if heading == "Mature" else "all rows"
    if since := report.hidden and report.hidden.since_holdout:
        rows = f"{'mature' if since.status else 'the'} rows {heading.replace('Since', 'since')}"
    low, high = map(text.percent, figures.intervals["recall"])
    return (
        f"By the hold-out, it caught about {text.percent(figures.recall)} of positives over "
        f"{rows} ({low} to {high})."
    )


def losses(report: Report) -> Iterator[str]:
    """Yield sentences on what went through and what was blocked, where there is no hold-out."""
    assert report.hidden
    passed, amount = report.hidden.passed, report.hidden.amount
    share = (
        ""
        if math.isnan(passed.loss_bps)
        else f", {text.significant(passed.loss_bps)} bps of their money"
    )
    missed = text.plural(passed.confusion.fn, "missed positive")
    yield f"The rows that went through had {missed}{share}."
    worth = "" if math.isnan(amount) else f", worth {text.rough(amount)},"
    rows = text.plural(report.hidden.rows, "row")
    yield f"What blocking {rows}{worth} saved or cost is not known."


def challenger(report: Report, name: str) -> str:
    """Return a sentence on what a challenger would catch besides, and what cannot be judged."""
    assert report.hidden
    shadow = report.hidden.challengers[name]
    more, wrong = (
        f"{text.fixed(abs(rows), 0)} {'fewer' if rows < 0 else 'more'}"
        for rows in (shadow.more_caught, shadow.more_wrong_flags)
    )
    releases = text.plural(round(shadow.releases), "blocked row")
    return (
        f"Of the rows that went through, {text.name(name)} would catch {more} and wrongly flag "
        f"{wrong}. It would release {releases}"
        + (", at an unknown cost." if shadow.releases else ".")
    )


def plan(report: Report) -> Iterator[str]:
    """Yield a sentence on what a small hold-out would cost and show."""
    for chosen in report.hidden.plans if report.hidden else ():
        if chosen.share == _PLAN_TO_NAME and not math.isnan(chosen.recall_margin):
            cost = ""
            if report.settings.cost:
                low, high = (text.significant(cost, 2) for cost in (chosen.cost, chosen.most_cost))
                cost = f", for about {low}, or {high} if all are positive"
            yield (
                f"Letting {chosen.share:.0%} of the blocked rows through would show recall to "
                f"within about {text.plural(math.ceil(100 * chosen.recall_margin), 'point')} "
                f"{_horizon(report)}{cost}."
            )


def _horizon(report: Report) -> str:
    return "in 30 days" if report.newest_time else "in as many rows again"


def _estimates(report: Report) -> TextTable:
    table = TextTable(
        "Estimates from the hold-out", [""], [[label_of(report, name)] for name in _ESTIMATED]
    )
    for heading, view in estimated(report).items():
        intervals = {"roc_auc": view.roc_auc_interval, **view.intervals}
        values = [wording.estimate_writer(report, name)(getattr(view, name)) for name in _ESTIMATED]
        table.add_column(heading, values)
        table.add_column(
            "95% interval", [_interval(report, name, intervals.get(name)) for name in _ESTIMATED]
        )
    if report.hidden and (since := report.hidden.since_holdout) and since.status:
        table.notes.append("These are of mature rows.")
    elif wording.awaits_labels(report) or wording.lacks_maturity(report):
        table.notes.append("No interval allows for the labels that young rows still lack.")
    return table


def _interval(report: Report, name: str, ends: tuple[float, float] | None) -> str:
    write = wording.estimate_writer(report, name)
    return " to ".join(map(write, ends)) if ends else text.UNDEFINED


def _challengers(report: Report) -> TextTable:
    assert report.hidden
    header = ["Model", "More caught", "Their money", "More wrong flags", "Releases", "Worth"]
    body = [
        [text.name(name), *(text.fixed(value, 0) for value in vars(shadow).values())]
        for name, shadow in report.hidden.challengers.items()
    ]
    note = (
        "Each is at its own threshold. A release is a blocked row that it would let through. Those "
        "have no labels, so it is not known which model is cheaper, or ranks better."
    )
    return TextTable("Challengers, as far as can be known", header, body, [note])


def _plans(report: Report) -> TextTable:
    assert report.hidden
    plans, precision = report.hidden.plans, text.percent(report.hidden.assumed_precision)
    title = f"What a hold-out would buy {_horizon(report)}"
    table = TextTable(title, ["Share"], [[f"{plan.share:.0%}"] for plan in plans])
    table.add_column("Rows", [text.significant(plan.rows, 2) for plan in plans])
    if report.settings.cost:
        table.add_column("Cost", [text.significant(plan.cost, 2) for plan in plans])
        table.add_column("If all positive", [text.significant(plan.most_cost, 2) for plan in plans])
    margins = [text.fixed(100 * plan.recall_margin, 1) for plan in plans]
    table.add_column("Recall ±", margins)
    basis = "as the hold-out shows" if estimated(report) else "which is a guess"
    table.notes.append(
        f"This takes {precision} of the blocked rows to be positive, {basis}, with the mean amount "
        "of all blocked rows, and blocks and misses to go on at their rates so far. "
        "Recall ± is the margin of its 95% interval, in points."
    )
    return table
