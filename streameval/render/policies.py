"""A backtest's policies side by side: which costs least, the tables, and the cumulative cost."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, cycle

from streameval.monitoring.report import Part, Report
from streameval.render import style, text, wording
from streameval.render.style import Chart
from streameval.render.tables import MOST_MODELS, MOST_ROWS, TextTable, capped
from streameval.render.timeline_charts import TimelineAxis
from streameval.replay.results import Outcome, PolicyPart

_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PINK, style.RED, style.GREY)


def verdict(report: Report) -> tuple[str, list[str]]:
    """A headline and sentences on the cheapest policy: over the mature periods, if any."""
    policies, write = wording.policies(report), wording.cost_writer(report)
    outcomes = {name: it.mature or it.outcome for name, it in policies.items()}
    first, best = next(iter(outcomes)), min(outcomes, key=lambda name: outcomes[name].total_cost)
    found, (_, high) = outcomes[best], outcomes[best].cost_difference_interval
    has_mature, is_young = policies[first].mature is not None, wording.is_provisional(report)
    rows = "the mature periods" if has_mature and is_young else "the whole log"
    verb, unit = ("costs", "") if report.settings.cost else ("makes", " mistakes")
    words = f"Over {rows}, {text.name(best)} {verb} {write(found.total_cost)}{unit}"
    headline = text.name(best)
    if best != first:
        words += f", which is {write(-found.cost_difference)} less than {text.name(first)}"
        words += f" (95% interval of the difference: {_interval(found)})"
        headline += "" if high < 0 else ", perhaps by chance"
    elif len(policies) > 1:
        words += ", and no other policy does better"
        is_clear = all(it.cost_difference_interval[0] > 0 for it in list(outcomes.values())[1:])
        headline += "" if is_clear else ", though not clearly"
    sentences = [words + ".", wording.prices(report)]
    _, *rest = sorted(outcomes, key=lambda name: outcomes[name].total_cost)
    if rest and first not in (best, rest[0]):
        more = write(outcomes[rest[0]].total_cost - found.total_cost)
        sentences[1:1] = [
            f"Next is {text.name(rest[0])}, with {more} more. To see whether that is chance, "
            "put one of the two first."
        ]
    ends = [it.end_time for it in report.periods if it.status == "mature" and it.end_time]
    for name, policy in policies.items():
        if has_mature and policy.fits and policy.fits[0].time >= ends[-1]:
            sentences.append(
                f"Those periods say nothing of the rule of {text.name(name)}, which was first "
                "fitted after them."
            )
    if is_young and not has_mature:
        sentences.append("No mature period has a positive yet, so the order may still change.")
    return headline, sentences


def _interval(outcome: Outcome) -> str:
    ends = outcome.cost_difference_interval
    if math.isnan(ends[0]):
        return text.UNDEFINED
    return " to ".join(text.signed(text.significant(end, 2)) for end in ends)


def _table(report: Report, title: str, key: str, named: list[tuple[str, Outcome]]) -> TextTable:
    write = wording.cost_writer(report)
    columns: dict[str, Callable[[Outcome], str]] = {
        wording.cost_name(report): lambda it: write(it.total_cost),
        "Less the first": lambda it: text.signed(write(it.cost_difference)),
        "95% interval": lambda it: "" if it.cost_difference_interval == (0, 0) else _interval(it),
        "Money caught": lambda it: text.fixed(it.amount_caught, 0),
        "Blocked": lambda it: text.count(it.blocked),
        "Reviewed": lambda it: text.count(it.reviewed),
        "Overflow": lambda it: text.count(it.over_capacity),
    }
    if report.overall.confusion.amounts is None:
        del columns["Money caught"]
    if not any(it.reviewed or it.over_capacity for _, it in named):
        del columns["Reviewed"], columns["Overflow"]
    if not any(it.cost_difference_interval != (0, 0) for _, it in named):
        del columns["Less the first"], columns["95% interval"]
    body = [[name, *(cell(it) for cell in columns.values())] for name, it in named]
    notes = ["Cost includes the reviews. Overflow found no capacity left, and was allowed."]
    return TextTable(title, [key, *columns], body, notes * ("Overflow" in columns))


def totals(report: Report) -> Iterator[TextTable]:
    """All policies over the mature periods, and over the whole log."""
    if not (policies := list(wording.policies(report).items())):
        return
    shown, is_young = policies[:MOST_MODELS], wording.is_provisional(report)
    if is_young and (mature := [(text.name(name), it.mature) for name, it in shown if it.mature]):
        yield _table(report, "Policies over the mature periods", "Policy", mature)
    named = [(text.name(name), it.outcome) for name, it in shown]
    table = _table(report, "Policies over the whole log", "Policy", named)
    if is_young:
        table.notes.append(
            "This counts provisional periods, where a positive that is not reported yet makes "
            "blocking look dearer than it is, and allowing cheaper."
        )
    if len(policies) > len(shown):
        table.notes.append(capped("first", len(shown), len(policies)))
    yield table


def _outcome(part: Part) -> Outcome:
    assert isinstance(part, PolicyPart)
    return part.outcome


def by_period(report: Report, most: int = MOST_ROWS) -> Iterator[TextTable]:
    """A table for each policy, of the newest periods."""
    periods, which = wording.newest_periods(report, most)
    for name in list(wording.policies(report))[:MOST_MODELS]:
        named = [(start, _outcome(period.models[name])) for start, period in periods]
        yield _table(report, f"{text.name(name)}, by period{which}", "Period", named)


def charts(report: Report) -> list[Chart]:
    """Each policy's cost so far at the end of each period, and the same less the first policy's."""
    if not (names := list(wording.policies(report))[: 2 * len(_COLOURS)]):
        return []
    axis, periods = TimelineAxis.of(report), report.periods
    x = [axis.x(axis.edges(periods[0])[0]), *(axis.x(axis.edges(it)[1]) for it in periods)]
    young = [axis.x(axis.edges(it)[0]) for it in periods if it.status == "provisional"]
    shade = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "x1": x[-1], "layer": "below"}
    shade |= {"fillcolor": style.faint(style.ORANGE, 0.12), "line": {"width": 0}}
    caption = "The shaded periods are provisional." if young else ""
    legend = style.legend_names(names)

    def chart(key: str, title: str, figure: str) -> Chart:
        lines = []
        for at, (name, colour) in enumerate(zip(names, cycle(_COLOURS))):
            costs = (getattr(_outcome(it.models[name]), figure) for it in periods)
            y = style.numbers(accumulate(costs, initial=0.0))
            dash = "solid" if at < len(_COLOURS) else "dash"
            lines.append(style.line(legend[at], x, y, colour, dash=dash))
        shapes = [shade | {"x0": start} for start in young[:1]]
        drawn = style.figure(
            lines, axis.layout() | {"automargin": True}, style.axis(), shapes=shapes
        )
        return Chart(key, title, caption, drawn)

    title = f"Cumulative {wording.cost_name(report).lower()}"
    gaps = chart("policies-gap", f"{title}, less the first policy's", "cost_difference")
    return [chart("policies-cost", title, "total_cost"), *[gaps] * (len(names) > 1)]
