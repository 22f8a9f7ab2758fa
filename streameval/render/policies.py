"""A backtest's policies side by side: which costs least, the tables, and the cumulative cost.

Each policy's cost is held against the first's and the cheapest's. The verdict rests on the mature
periods where there are any, since provisional ones still lack some of their positives.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, cycle

from streameval.render import style, text, wording
from streameval.render.style import Chart
from streameval.render.tables import MOST_MODELS, MOST_ROWS, TextTable
from streameval.render.timeline_axis import TimelineAxis
from streameval.report.parts import Part
from streameval.report.policies import Outcome, PolicyPart
from streameval.report.report import Report

_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PINK, style.RED, style.GREY)


def verdict(report: Report) -> tuple[str, list[str]]:
    """Return the cheapest policy's name, with any doubt about its lead, and sentences on it."""
    policies, write = wording.policies(report), wording.cost_writer(report)
    outcomes = {name: policy.mature or policy.outcome for name, policy in policies.items()}
    first = next(iter(outcomes))
    # A policy that lets more of the log's blocked rows through is charged nothing for them.
    fewest = min(policy.releases for policy in policies.values())
    judged = [name for name in outcomes if policies[name].releases == fewest]
    best, *dearer = sorted(judged, key=lambda name: outcomes[name].total_cost)
    cheapest = outcomes[best]
    has_mature, is_young = policies[first].mature is not None, wording.is_provisional(report)
    rows = "the mature periods" if has_mature and is_young else "the whole log"
    verb = "costs" if report.settings.cost else "makes"
    unit = "" if report.settings.cost else f" {wording.cost_name(report).lower()}"
    words = f"Over {rows}, {text.name(best)} {verb} {write(cheapest.total_cost)}{unit}"
    if best != first and first in judged:
        interval = text.signed_interval(cheapest.cost_difference_interval)
        words += f", which is {write(-cheapest.cost_difference)} less than {text.name(first)}"
        words += f" (95% interval of the difference: {interval})"
    elif dearer:
        words += ", and no other policy does better"
    headline, sentences = text.name(best), [f"{words}."]
    if unjudged := [text.name(name) for name in outcomes if name not in judged]:
        headline += ", of those that can be judged"
        sentences.append(
            f"{text.listed(unjudged)} would let through rows that the log blocked, whose outcomes "
            "are not known."
        )
    elif not all(outcomes[name].above_cheapest_interval[0] > 0 for name in dearer):
        headline += ", though not clearly" if best == first else ", perhaps by chance"
    if has_mature:
        sentences += _fitted_too_late(report)
    elif is_young:
        sentences.append("No mature period has a positive yet, so the order may still change.")
    if dearer and first not in (best, dearer[0]):
        second = outcomes[dearer[0]]
        more = write(second.total_cost - cheapest.total_cost)
        interval = text.signed_interval(second.above_cheapest_interval)
        sentences.append(f"Next is {text.name(dearer[0])}, with {more} more ({interval}).")
    return headline, [*sentences, wording.prices(report)]


def _fitted_too_late(report: Report) -> Iterator[str]:
    """Yield a warning for each policy whose rule was first fitted after the mature periods."""
    mature = (period for period in report.periods if period.status == "mature")
    ends = [period.end_time for period in mature if period.end_time]
    for name, policy in wording.policies(report).items():
        if policy.fits and policy.fits[0].time >= ends[-1]:
            yield (
                f"Those periods say nothing of the rule of {text.name(name)}, which was first "
                "fitted after them."
            )


def _interval(ends: tuple[float, float]) -> str:
    """Return the interval of a difference in cost, or nothing if no row's cost differs."""
    return "" if ends == (0, 0) else text.signed_interval(ends)


def _table(
    report: Report, title: str, first_heading: str, named: list[tuple[str, Outcome]]
) -> TextTable:
    """Return a line for each named outcome, without the columns that would say nothing."""
    write, count = wording.cost_writer(report), wording.count_writer(report)
    columns: dict[str, Callable[[Outcome], str]] = {
        wording.cost_name(report): lambda outcome: write(outcome.total_cost),
        "Less the first": lambda outcome: text.signed(write(outcome.cost_difference)),
        "95% interval": lambda outcome: _interval(outcome.cost_difference_interval),
        "Less the cheapest, 95%": lambda outcome: (
            _interval(outcome.above_cheapest_interval) or "cheapest"
        ),
        "Money caught": lambda outcome: text.fixed(outcome.amount_caught, 0),
        "Blocked": lambda outcome: count(outcome.blocked),
        "Reviewed": lambda outcome: count(outcome.reviewed),
        "Overflow": lambda outcome: count(outcome.over_capacity),
    }
    if report.overall.confusion.amounts is None:
        del columns["Money caught"]
    if not any(outcome.reviewed or outcome.over_capacity for _, outcome in named):
        del columns["Reviewed"], columns["Overflow"]
    if all(outcome.cost_difference_interval == (0, 0) for _, outcome in named):
        del columns["Less the first"], columns["95% interval"]
    if len(wording.policies(report)) < 2:
        del columns["Less the cheapest, 95%"]
    body = [[name, *(cell(outcome) for cell in columns.values())] for name, outcome in named]
    notes = ["Cost includes the reviews. Overflow found no capacity left, and was allowed."]
    notes = notes if "Overflow" in columns else []
    if wording.has_blocks(report):
        notes.append("No column counts the rows that the log blocked.")
    return TextTable(title, [first_heading, *columns], body, notes)


def totals(report: Report) -> Iterator[TextTable]:
    """Yield a table of the policies over the mature periods, and one over the whole log."""
    if not (policies := list(wording.policies(report).items())):
        return
    shown, is_young = policies[:MOST_MODELS], wording.is_provisional(report)
    mature = [(text.name(name), policy.mature) for name, policy in shown if policy.mature]
    if is_young and mature:
        yield _table(report, "Policies over the mature periods", "Policy", mature)
    named = [(text.name(name), policy.outcome) for name, policy in shown]
    table = _table(report, "Policies over the whole log", "Policy", named)
    if is_young:
        table.notes.append(
            "This counts provisional periods, where a positive that is not reported yet makes "
            "blocking look dearer than it is, and allowing cheaper."
        )
    table.note_cut("first", len(shown), len(policies))
    yield table


def _outcome(part: Part) -> Outcome:
    assert isinstance(part, PolicyPart)
    return part.outcome


def by_period(report: Report, most: int = MOST_ROWS) -> Iterator[TextTable]:
    """Yield a table for each policy, of the `most` newest periods."""
    periods, which = wording.newest_periods(report, most)
    for name in list(wording.policies(report))[:MOST_MODELS]:
        named = [(start, _outcome(period.models[name])) for start, period in periods]
        yield _table(report, f"{text.name(name)}, by period{which}", "Period", named)


def charts(report: Report) -> list[Chart]:
    """Return a chart of each policy's cumulative cost, and one of that less the first's."""
    if not (names := list(wording.policies(report))[: 2 * len(_COLOURS)]):
        return []
    axis, periods = TimelineAxis.of(report), report.periods
    x = [axis.x(axis.edges(periods[0])[0]), *(axis.x(axis.edges(period)[1]) for period in periods)]
    provisional = [period for period in periods if period.status == "provisional"]
    shade = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "x1": x[-1], "layer": "below"}
    shade |= {"fillcolor": style.faint(style.ORANGE, 0.12), "line": {"width": 0}}
    caption = "The shaded periods are provisional." if provisional else ""
    legend = style.legend_names(names)

    def chart(key: str, title: str, figure: str) -> Chart:
        """Return the chart of the running sum of one `figure` of each policy's outcomes."""
        lines = []
        for index, (name, colour) in enumerate(zip(names, cycle(_COLOURS))):
            costs = (getattr(_outcome(period.models[name]), figure) for period in periods)
            y = style.numbers(accumulate(costs, initial=0.0))
            dash = "solid" if index < len(_COLOURS) else "dash"
            lines.append(style.line(legend[index], x, y, colour, dash=dash))
        shapes = [shade | {"x0": axis.x(axis.edges(provisional[0])[0])}] if provisional else []
        drawn = style.figure(
            lines, axis.layout() | {"automargin": True}, style.axis(), shapes=shapes
        )
        return Chart(key, title, caption, drawn)

    title = f"Cumulative {wording.cost_name(report).lower()}"
    costs = chart("policies-cost", title, "total_cost")
    gaps = chart("policies-gap", f"{title}, less the first policy's", "cost_difference")
    return [costs, gaps] if len(names) > 1 else [costs]
