"""The tables that cut a report by segment, version, model and threshold rule."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

from streameval.evaluation.snapshot import Snapshot
from streameval.metrics.point import OperatingPoint
from streameval.monitoring.report import Part, Report, Segments
from streameval.render import text, wording
from streameval.render.tables import MOST_MODELS, MOST_ROWS, TextTable, capped, line_for_each
from streameval.render.text import count, fixed, percent

_OTHERS = "(all other segments)"
_MODELS_SIDE_BY_SIDE = 5
_FEWEST_POSITIVES = 5
_MOST_PARTS = 100  # periods or segments, in the tables of models, rules and calibration

_Item = TypeVar("_Item")


def by_segment(report: Report) -> Iterator[TextTable]:
    """For each dimension its segments, after the costliest values if not all have figures."""
    for name, dimension in report.dimensions.items():
        if dimension.other_segments and dimension.costliest:
            yield _costliest(report, name, dimension)
        yield from _segments(report, name, dimension, MOST_ROWS // len(report.dimensions))
    if report.versions:
        named = _named(list(report.versions.items())[-MOST_ROWS:])
        table = line_for_each(report, "segments", "Versions, oldest first", "Version", named)
        if all(part.first_time for _, part in named):
            table.add_column(
                "From", [wording.moment(report, None, it.first_time) for _, it in named]
            )
        yield table


def _costliest(report: Report, name: str, dimension: Segments) -> TextTable:
    write, cost = wording.cost_writer(report), wording.cost_name(report)
    body = [
        [value, count(it.missed), count(it.wrong_flags), write(it.cost)]
        for value, it in _named([(it.value, it) for it in dimension.costliest])
    ]
    note = "Among all the values. A large one costs more by its size alone."
    notes = [note, *[f"Left out: {dimension.costliest_lacks}."] * bool(dimension.costliest_lacks)]
    header = [text.name(name), "Missed", "Wrongly flagged", cost]
    return TextTable(f"The costliest by {text.name(name)}", header, body, notes)


def worst_segments(report: Report, most: int) -> Iterator[TextTable]:
    """For each dimension, only the first of its tables."""
    for name, dimension in report.dimensions.items():
        yield from islice(_segments(report, name, dimension, most), 1)


def _segments(report: Report, name: str, dimension: Segments, most: int) -> Iterator[TextTable]:
    """Worst first by ROC-AUC; then, apart, those that are too thin to rank, largest first."""
    parts = dimension.segments.items()
    is_thin = {key: min(it.positives, it.n - it.positives) < _FEWEST_POSITIVES for key, it in parts}
    ranked = sorted(
        (it for it in parts if not is_thin[it[0]]), key=lambda it: (it[1].roc_auc, -it[1].n)
    )
    thin = sorted((it for it in parts if is_thin[it[0]]), key=lambda it: -it[1].n)
    others = [(_OTHERS, dimension.other_segments)] if dimension.other_segments else []
    if ranked or others:
        title = f"Segments{_by(name)}, worst first"
        table = line_for_each(report, "segments", title, "Segment", _named(ranked[:most]) + others)
        table.notes.extend([capped("worst", most, len(ranked))] * (len(ranked) > most))
        yield table
    if thin:
        title, most = f"Segments{_by(name)}, too thin to rank", max(most - len(ranked), most // 5)
        table = line_for_each(report, "segments", title, "Segment", _named(thin[:most]))
        table.notes.append(f"Each has under {_FEWEST_POSITIVES} positives, or as few negatives.")
        table.notes.extend([capped("largest", most, len(thin))] * (len(thin) > most))
        yield table


def _named(items: Sequence[tuple[str, _Item]]) -> list[tuple[str, _Item]]:
    """With names that can be shown, and told apart."""
    return list(zip(text.names([name for name, _ in items]), (it for _, it in items), strict=True))


def _by(dimension: str) -> str:
    return "" if dimension == "segment" else f" by {text.name(dimension)}"


def by_model(report: Report) -> Iterator[TextTable]:
    """The fair comparison first, and then each model as it is set."""
    if len(report.models) < 2 or wording.policies(report):
        return
    if (fair := _at_equal_alerts(report)).rows:
        yield fair
    named = _named([(name, model.snapshot) for name, model in report.models.items()])
    title = "Models at their own thresholds, the champion first"
    table = line_for_each(report, "models", title, "Model", named[:MOST_MODELS])
    table.add_column("Alerts", [_alerts(it) for _, it in named[:MOST_MODELS]])
    if any(model.champion_on_same_rows for model in report.models.values()):
        table.add_column("Rows", [count(it.n) for _, it in named[:MOST_MODELS]])
        table.notes.append("Their rows differ, so compare them by the other tables.")
    if len(named) > MOST_MODELS:
        table.notes.append(capped("first", MOST_MODELS, len(named)))
    yield table
    yield _differences(report)


def _alerts(figures: Snapshot | OperatingPoint) -> str:
    return count(figures.confusion.tp + figures.confusion.fp)


def _at_equal_alerts(report: Report) -> TextTable:
    write, cost = wording.cost_writer(report), wording.cost_name(report)
    table = TextTable(
        "Each challenger at the champion's number of alerts",
        ["Model", "Threshold", "Alerts", "Recall", cost, "Less the champion's", "95% interval"],
        [],
    )
    champion, above = next(iter(report.models.values())), None
    (first, _), *challengers = _named(list(report.models.items())[:MOST_MODELS])
    for name, model in challengers:
        if not (fair := model.at_equal_alerts):
            continue
        low, high = fair.cost_difference_interval
        gap = text.signed(write(fair.cost_difference))
        ends = text.UNDEFINED if math.isnan(low) else f"{_rough(low)} to {_rough(high)}"
        lines = [(first, champion, fair.champion, ["", ""])]
        lines *= fair.champion != above
        for label, own, point, more in [*lines, (name, model, fair, [gap, ends])]:
            threshold = wording.threshold(report, point.threshold, own.curve)
            figures = _alerts(point), percent(point.confusion.recall), write(point.total_cost)
            table.rows.append([label, threshold, *figures, *more])
        above = fair.champion
        rows = "the mature rows" if fair.mature_only else "all the rows"
        table.notes[:] = [f"On {rows} that both scored, with each flagging its highest scores."]
    return table


def _rough(value: float) -> str:
    return text.signed(text.significant(value, 2))


def _differences(report: Report) -> TextTable:
    write = wording.cost_writer(report)
    named = _named(list(report.models.items())[:MOST_MODELS])
    found = [(name, model.difference) for name, model in named if model.difference]
    body = [
        [
            *(name, text.signed(fixed(d.roc_auc, 6)), text.interval(d.roc_auc_interval)),
            "<0.001" if d.p_value < 0.001 else fixed(d.p_value, 3),
            *(text.signed(fixed(d.average_precision, 6)), text.signed(write(d.total_cost))),
        ]
        for name, d in found
    ]
    cost = wording.cost_name(report)
    notes = [f"{cost} here is at each model's own threshold, so more alerts may pass for a gain."]
    if any(d.is_sampled for _, d in found):
        notes.append("The interval and the p-value come from a paired sample.")
    header = ["Challenger", "ROC-AUC", "95% interval", "p-value", "AP", cost]
    return TextTable("Each challenger less the champion", header, body, notes)


def _parts(report: Report, most: int) -> Iterator[tuple[str, str, Sequence[tuple[str, Part]]]]:
    """The newest periods, and each dimension's largest segments: a phrase, a heading, the parts."""
    periods, which = wording.newest_periods(report, most)
    if named := [(name, Part.extend(it.snapshot, models=it.models)) for name, it in periods]:
        yield f"by period{which}", "Period", named
    for name, it in report.dimensions.items():
        largest = set(sorted(it.segments, key=lambda value: -it.segments[value].n)[:most])
        named = _named([item for item in it.segments.items() if item[0] in largest])
        named += [(_OTHERS, it.other_segments)] if it.other_segments else []
        which = f", the largest {most}" * (len(it.segments) > most)
        yield (_by(name).strip() or "by segment") + which, "Segment", named


def models_by_part(report: Report, most: int = _MOST_PARTS) -> Iterator[TextTable]:
    """The champion's ROC-AUC, and each challenger's lead over it on the same rows."""
    names = list(report.models)[1:_MODELS_SIDE_BY_SIDE]
    headings = text.names(list(report.models)[:_MODELS_SIDE_BY_SIDE], 24)
    for by, key, named in _parts(report, most) if names and not wording.policies(report) else ():
        table = TextTable(f"Each model's ROC-AUC {by}", [key], [[name] for name, _ in named])
        champion = [text.area(it.roc_auc, it.is_exact, 4) for _, it in named]
        table.add_column(headings[0], champion)
        for name, heading in zip(names, headings[1:], strict=True):
            table.add_column(heading, [_lead(it, name) for _, it in named])
        table.notes.append("In brackets: less the champion's, on the rows that both scored.")
        yield table


def _lead(champion: Part, name: str) -> str:
    own = champion.models[name]
    gap = own.roc_auc - (own.champion_on_same_rows or champion).roc_auc
    area = text.area(own.roc_auc, own.is_exact, 4)
    return area if math.isnan(gap) else f"{area} ({text.signed(fixed(gap, 4))})"


def by_rule(report: Report) -> Iterator[TextTable]:
    """What each rule picks over all rows, and over the mature ones."""
    named = [(rule, report.overall, rule) for rule in report.settings.at]
    if report.mature and report.mature.n:
        named += [(f"{rule}, mature", report.mature, rule) for rule in report.settings.at]
    if named:
        yield _points(report, "Operating points", "Rule", named)


def rules_by_part(report: Report, most: int = _MOST_PARTS) -> Iterator[TextTable]:
    for rule in report.settings.at:
        for by, key, named in _parts(report, most):
            title = f"At {text.name(rule)}, {by}"
            known = [(name, part, rule) for name, part in named if rule in part.at]
            yield _points(report, title, key, known)


def _points(
    report: Report, title: str, key: str, named: Sequence[tuple[str, Snapshot, str]]
) -> TextTable:
    write, has_money = wording.cost_writer(report), report.overall.confusion.amounts is not None
    body = []
    for name, snapshot, rule in named:
        point, confusion = snapshot.at[rule], snapshot.at[rule].confusion
        shares = confusion.flag_rate, confusion.precision, confusion.recall
        cells = map(percent, [*shares, *[confusion.amount_recall] * has_money])
        threshold = text.significant(point.threshold, 4) if point.threshold < math.inf else "none"
        threshold = text.approximate(threshold, point.is_exact)
        body.append([text.name(name), threshold, *cells, write(point.total_cost)])
    header = [key, "Threshold", "Flagged", "Precision", "Recall", *["Money caught"] * has_money]
    note = "Each threshold is picked in hindsight for its own rows, and is rounded here."
    return TextTable(title, [*header, wording.cost_name(report)], body, [note])


def calibration(report: Report, most: int = _MOST_PARTS) -> Iterator[TextTable]:
    """For each period, if the scores are probabilities."""
    if not report.periods or math.isnan(report.overall.brier):
        return
    by, key, named = next(_parts(report, most))
    body = [
        [name, percent(it.mean_score), percent(it.prevalence), text.significant(it.brier, 4)]
        for name, it in named
    ]
    note = "Where scores are good probabilities, their mean is near the prevalence."
    note += " That of a provisional period is still too low." * wording.is_provisional(report)
    header = [key, "Mean score", "Prevalence", "Brier score"]
    yield TextTable(f"Calibration {by}", header, body, [note])
