"""The tables that cut a report by segment, version, model and threshold rule.

Each public function yields its tables, and yields none if the report has nothing for it. So the
page and the terminal can ask for all of them. A dimension is a column such as "channel", and a
segment is one of its values. A part is a period or a segment.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

from streameval.evaluation.snapshot import Snapshot
from streameval.metrics.point import OperatingPoint
from streameval.render import text, wording
from streameval.render.tables import MOST_MODELS, MOST_ROWS, TextTable, line_for_each
from streameval.render.text import count, fixed, percent
from streameval.report.parts import Model, Part, Segments
from streameval.report.report import Report

_OTHERS = "(all other segments)"
_MODELS_SIDE_BY_SIDE = 5
_FEWEST_POSITIVES = 5  # a segment with fewer rows of either class is too thin to rank
_MOST_PARTS = 100  # periods or segments, in the tables of models, rules and calibration

_Item = TypeVar("_Item")


def by_segment(report: Report) -> Iterator[TextTable]:
    """Yield the tables of each dimension's segments, and then that of the model's versions.

    Where a dimension has more values than get figures, a table of the costliest ones comes first.
    """
    for name, dimension in report.dimensions.items():
        if dimension.other_segments and dimension.costliest:
            yield _costliest(report, name, dimension)
        yield from _segments(report, name, dimension, MOST_ROWS // len(report.dimensions))
    if report.versions:
        named = _named(list(report.versions.items())[-MOST_ROWS:])
        table = line_for_each(report, "segments", "Versions, oldest first", "Version", named)
        starts = [version.first_time for _, version in named]
        if all(starts):
            table.add_column("From", [wording.moment(report, None, start) for start in starts])
        yield table


def _costliest(report: Report, name: str, dimension: Segments) -> TextTable:
    """Return the table of a dimension's costliest values, including those with no figures."""
    write, cost = wording.cost_writer(report), wording.cost_name(report)
    body = [
        [value, count(segment.missed), count(segment.wrong_flags), write(segment.cost)]
        for value, segment in _named([(segment.value, segment) for segment in dimension.costliest])
    ]
    notes = ["Among all the values. A large one costs more by its size alone."]
    if dimension.costliest_lacks:
        notes.append(f"Left out: {dimension.costliest_lacks}.")
    header = [text.name(name), "Missed", "Wrongly flagged", cost]
    return TextTable(f"The costliest by {text.name(name)}", header, body, notes)


def worst_segments(report: Report, most: int) -> Iterator[TextTable]:
    """Yield one table for each dimension, of its `most` worst segments."""
    for name, dimension in report.dimensions.items():
        yield from islice(_segments(report, name, dimension, most), 1)


def _segments(report: Report, name: str, dimension: Segments, most: int) -> Iterator[TextTable]:
    """Yield a table of the segments by rising ROC-AUC, and one of those too thin to rank."""
    ranked, thin = [], []
    for value, part in sorted(dimension.segments.items(), key=lambda pair: -pair[1].n):
        if min(part.positives, part.n - part.positives) < _FEWEST_POSITIVES:
            thin.append((value, part))
        else:
            ranked.append((value, part))
    ranked.sort(key=lambda pair: pair[1].roc_auc)
    others = [(_OTHERS, dimension.other_segments)] if dimension.other_segments else []
    if ranked or others:
        title = f"Segments{_by(name)}, worst first"
        table = line_for_each(report, "segments", title, "Segment", _named(ranked[:most]) + others)
        table.note_cut("worst", len(ranked[:most]), len(ranked))
        yield table
    if thin:
        title, most = f"Segments{_by(name)}, too thin to rank", max(most - len(ranked), most // 5)
        table = line_for_each(report, "segments", title, "Segment", _named(thin[:most]))
        table.notes.append(f"Each has under {_FEWEST_POSITIVES} positives, or as few negatives.")
        table.note_cut("largest", len(thin[:most]), len(thin))
        yield table


def _named(items: Sequence[tuple[str, _Item]]) -> list[tuple[str, _Item]]:
    """Return the items with their names made safe to show, short and still distinct."""
    return list(
        zip(text.names([name for name, _ in items]), (item for _, item in items), strict=True)
    )


def _by(dimension: str) -> str:
    """Return words such as " by channel" for a title, or none for the unnamed dimension."""
    return "" if dimension == "segment" else f" by {text.name(dimension)}"


def by_model(report: Report) -> Iterator[TextTable]:
    """Yield the models at equal alerts, then at their own thresholds, then their differences."""
    if len(report.models) < 2 or wording.policies(report):
        return
    if (at_equal_alerts := _at_equal_alerts(report)).rows:
        yield at_equal_alerts
    named = _named([(name, model.snapshot) for name, model in report.models.items()])[:MOST_MODELS]
    title = "Models at their own thresholds, the champion first"
    table = line_for_each(report, "models", title, "Model", named)
    if not wording.lacks_recall(report):  # or else they lack the blocked rows
        table.add_column("Alerts", [_alerts(report, snapshot) for _, snapshot in named])
    if any(model.champion_on_same_rows for model in report.models.values()):
        table.add_column("Rows", [count(snapshot.n) for _, snapshot in named])
        table.notes.append("Their rows differ, so compare them by the other tables.")
    table.note_cut("first", len(named), len(report.models))
    yield table
    if (differences := _differences(report)).rows:
        yield differences


def _alerts(report: Report, figures: Snapshot | OperatingPoint) -> str:
    return wording.count_writer(report)(figures.confusion.tp + figures.confusion.fp)


def _at_equal_alerts(report: Report) -> TextTable:
    """Return the table of the challengers, each flagging as many rows as the champion.

    Challengers may have scored different rows, so the champion's line is repeated wherever its
    figures on those rows differ from the ones above.
    """
    write, cost = wording.cost_writer(report), wording.cost_name(report)
    table = TextTable(
        "Each challenger at the champion's number of alerts",
        ["Model", "Threshold", "Alerts", "Recall", cost, "Less the champion's", "95% interval"],
        [],
    )

    def add_line(name: str, model: Model, point: OperatingPoint, gap: str, interval: str) -> None:
        threshold = wording.threshold(report, point.threshold, model.curve)
        figures = _alerts(report, point), percent(point.confusion.recall), write(point.total_cost)
        table.rows.append([name, threshold, *figures, gap, interval])

    (champions_name, champion), *challengers = _named(list(report.models.items())[:MOST_MODELS])
    champion_above = None
    for name, model in challengers:
        if not (comparison := model.at_equal_alerts):
            continue
        if comparison.champion != champion_above:
            add_line(champions_name, champion, comparison.champion, "", "")
            champion_above = comparison.champion
        gap = text.signed(write(comparison.cost_difference))
        interval = text.signed_interval(comparison.cost_difference_interval)
        add_line(name, model, comparison, gap, interval)
        rows = "the mature rows" if comparison.mature_only else "all the rows"
        table.notes[:] = [f"On {rows} that both scored, with each flagging its highest scores."]
    return table


def _differences(report: Report) -> TextTable:
    """Return the table of each challenger's figures less the champion's, with a p-value."""
    write = wording.cost_writer(report)
    named = _named(list(report.models.items())[:MOST_MODELS])
    differences = [(name, model.difference) for name, model in named if model.difference]
    body = [
        [
            *(name, text.signed(fixed(gap.roc_auc, 6)), text.interval(gap.roc_auc_interval)),
            "<0.001" if gap.p_value < 0.001 else fixed(gap.p_value, 3),
            *(text.signed(fixed(gap.average_precision, 6)), text.signed(write(gap.total_cost))),
        ]
        for name, gap in differences
    ]
    cost = wording.cost_name(report)
    notes = [f"{cost} here is at each model's own threshold, so more alerts may pass for a gain."]
    if any(gap.is_sampled for _, gap in differences):
        notes.append("The interval and the p-value come from a paired sample.")
    notes += [note for note in report.notes if note.kind == "two_runs"]
    header = ["Challenger", "ROC-AUC", "95% interval", "p-value", "AP", cost]
    return TextTable("Each challenger less the champion", header, body, notes)


def _parts(report: Report, most: int) -> Iterator[tuple[str, str, Sequence[tuple[str, Part]]]]:
    """Yield each way to cut the report: by period, and then by each dimension.

    A cut is the end of a table's title, such as "by period", the heading of its first column, and
    the named parts. Those are the `most` newest periods, or the `most` largest segments.
    """
    periods, which = wording.newest_periods(report, most)
    named = [(name, Part.extend(period.snapshot, models=period.models)) for name, period in periods]
    if named:
        yield f"by period{which}", "Period", named
    for name, dimension in report.dimensions.items():
        segments = dimension.segments
        largest = set(sorted(segments, key=lambda value: -segments[value].n)[:most])
        named = _named([(value, part) for value, part in segments.items() if value in largest])
        if dimension.other_segments:
            named.append((_OTHERS, dimension.other_segments))
        which = f", the largest {most}" if len(segments) > most else ""
        yield f"by {text.name(name)}{which}", "Segment", named


def models_by_part(report: Report, most: int = _MOST_PARTS) -> Iterator[TextTable]:
    """Yield tables of the champion's ROC-AUC in each part, with each challenger's lead."""
    names = list(report.models)[1:_MODELS_SIDE_BY_SIDE]
    headings = text.names(list(report.models)[:_MODELS_SIDE_BY_SIDE], 24)
    if not names or wording.policies(report):
        return
    for by, first_heading, named in _parts(report, most):
        table = TextTable(
            f"Each model's ROC-AUC {by}", [first_heading], [[name] for name, _ in named]
        )
        champion = [text.area(part.roc_auc, part.is_exact, 4) for _, part in named]
        table.add_column(headings[0], champion)
        for name, heading in zip(names, headings[1:], strict=True):
            table.add_column(heading, [_lead(part, name) for _, part in named])
        table.notes.append("In brackets: less the champion's, on the rows that both scored.")
        if any(part.is_withheld("recall") and not part.passed for _, part in named):
            table.notes.append("They leave out the champion's blocks, which favours a challenger.")
        yield table


def _lead(champion: Part, name: str) -> str:
    """Return a challenger's ROC-AUC in one part, and in brackets its lead over the champion."""
    own = champion.models[name]
    gap = own.roc_auc - (own.champion_on_same_rows or champion).roc_auc
    area = text.area(own.roc_auc, own.is_exact, 4)
    return area if math.isnan(gap) else f"{area} ({text.signed(fixed(gap, 4))})"


def by_rule(report: Report) -> Iterator[TextTable]:
    """Yield a table of the threshold that each rule, such as "fpr=0.01", picks over all rows."""
    named = [(rule, report.overall, rule) for rule in report.overall.at]
    if report.mature and report.mature.n:
        named += [(f"{rule}, mature", report.mature, rule) for rule in report.mature.at]
    if named:
        yield _points(report, "Operating points", "Rule", named)


def rules_by_part(report: Report, most: int = _MOST_PARTS) -> Iterator[TextTable]:
    """Yield tables of the threshold that each rule picks in each period and segment."""
    for rule in report.settings.at:
        for by, first_heading, named in _parts(report, most):
            title = f"At {text.name(rule)}, {by}"
            if known := [(name, part, rule) for name, part in named if rule in part.at]:
                yield _points(report, title, first_heading, known)


def _points(
    report: Report, title: str, first_heading: str, named: Sequence[tuple[str, Snapshot, str]]
) -> TextTable:
    """Return a table of operating points, given each line's name, its figures and its rule."""
    write, has_money = wording.cost_writer(report), report.overall.confusion.amounts is not None
    body = []
    for name, snapshot, rule in named:
        point, confusion = snapshot.at[rule], snapshot.at[rule].confusion
        shares = confusion.flag_rate, confusion.precision, confusion.recall
        cells = list(map(percent, shares))
        if has_money:
            cells.append(percent(confusion.amount_recall))
        threshold = text.significant(point.threshold, 4) if point.threshold < math.inf else "none"
        threshold = text.approximate(threshold, point.is_exact)
        body.append([text.name(name), threshold, *cells, write(point.total_cost)])
    header = [first_heading, "Threshold", "Flagged", "Precision", "Recall"]
    if has_money:
        header.append("Money caught")
    notes = ["Each threshold is picked in hindsight for its own rows, and is rounded here."]
    notes += wording.basis(report, (snapshot for _, snapshot, _ in named))
    return TextTable(title, [*header, wording.cost_name(report)], body, notes)


def calibration(report: Report, most: int = _MOST_PARTS) -> Iterator[TextTable]:
    """Yield a table of each period's mean score and prevalence, if scores are probabilities."""
    if not report.periods or math.isnan(report.overall.brier):
        return
    by, first_heading, named = next(_parts(report, most))
    body = [
        [name, percent(part.mean_score), percent(part.prevalence), text.significant(part.brier, 4)]
        for name, part in named
    ]
    note = "Where scores are good probabilities, their mean is near the prevalence."
    if wording.is_provisional(report):
        note += " That of a provisional period is still too low."
    header = [first_heading, "Mean score", "Prevalence", "Brier score"]
    yield TextTable(f"Calibration {by}", header, body, [note, *wording.basis(report, ())])
