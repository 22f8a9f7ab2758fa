"""The report as one web page: a file that works offline, or the service's live page.

`_content` gathers the words, tables and charts that the other modules make. The Jinja template
assets/report.html lays them out as a `Body`, and assets/page.html frames that with the styles and
scripts. The templates escape all text.
"""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.resources import files
from itertools import islice
from typing import TYPE_CHECKING, Any

from streameval import __version__
from streameval.explain import Explanation
from streameval.render import (
    advice,
    blocked,
    breakdowns,
    curves,
    downloads,
    explanations,
    incidents,
    learners,
    policies,
    review,
    story,
    tables,
    text,
    threshold_charts,
    timeline_charts,
    wording,
)
from streameval.render.panel import Panel
from streameval.render.slider import Slider
from streameval.render.style import Chart
from streameval.render.timeline_axis import is_too_thin
from streameval.report.report import Report

if TYPE_CHECKING:
    from jinja2 import Template

_MOST_CURVES = 5
_SIGNS = {"alarm": "▲", "caution": "◐"}


@dataclass(frozen=True)
class Body:
    """A report as HTML, without the page around it. It is slow to make, so the service keeps it."""

    title: str
    html: str


def html(report: Report) -> str:
    """Return the report as a page that needs no network and no other file. Save it as UTF-8."""
    return offline_page(report)


def offline_page(report: Report, command: Sequence[str] = ()) -> str:
    """Return `html` of a report. `command` has the words that give that report in a shell."""
    content = _content(wording.as_report(report))
    laid_out = _template("report.html").render(page=content, live=False, command=command)
    body = Body(content["title"], laid_out)
    return _frame(body, [plotly_source(), _asset("charts.js"), _asset("slider.js"), "show();"])


def live_body(report: Report, ranged: Report | None = None, threshold: float | None = None) -> Body:
    """Return the live page's report, whose slider has a stop at the reader's `threshold`.

    `ranged` is the same report with a range of periods that the reader chose. It gives the tables
    and charts. The story still comes from `report`, as old periods do not tell how things stand
    now.
    """
    report, ranged = report.as_shown(), ranged and ranged.as_shown()
    content = _content(_within_periods(ranged) if ranged else report, threshold)
    content |= {"scope": wording.scope(report), "story": story.cards(report, is_live=True)}
    health, title = content["health"], content["title"]
    if health.tone in _SIGNS:
        title = f"{_SIGNS[health.tone]} {health.headline} · {title}"
    has_dates = bool(report.periods and report.periods[0].start_time)
    content["has_dates"] = has_dates and not wording.calendar(report).is_relative
    content["is_ranged"] = ranged is not None
    return Body(title, _template("report.html").render(page=content, live=True))


def live_page(body: Body | None = None, panel: Panel | None = None) -> str:
    """Return the live page, which fetches itself again to stay up to date.

    It loads `plotly_source()` from "plotly.js" beside it. With no body it waits for predictions.
    With no panel either, it holds no data and asks for the token, so it can be the answer of a 401.
    """
    scripts = [_asset("charts.js"), _asset("slider.js"), _asset("live.js")]
    return _frame(body, scripts, panel, is_live=True)


@cache
def plotly_source() -> str:
    """Return the chart library's JavaScript, as the installed plotly package ships it."""
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())


def _frame(
    body: Body | None, scripts: list[str], panel: Panel | None = None, *, is_live: bool = False
) -> str:
    """Return the whole page around a body, with its content security policy."""
    # The browser runs only these scripts and reaches no other host, whatever the data holds.
    digests = (
        base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts
    )
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; "
    policy += "base-uri 'none'; script-src " + " ".join(f"'sha256-{digest}'" for digest in digests)
    policy += " blob:; connect-src 'self'" if is_live else ""
    style = _asset("page.css") + (_asset("live.css") if is_live else "")
    assets = {"style": style, "scripts": scripts, "policy": policy, "version": __version__}
    return _template("page.html").render(body=body, panel=panel, live=is_live, **assets)


def _within_periods(report: Report) -> Report:
    """Return the report with its trace cut to its periods, so as not to stretch the timeline."""
    start = report.periods[0].start_time if report.periods else None
    end = report.periods[-1].end_time if report.periods else None
    if not (start and end):
        return replace(report, trace=())
    trace = (point for point in report.trace if point.time and start <= point.time <= end)
    return replace(report, trace=tuple(trace))


def _content(report: Report, threshold: float | None = None) -> dict[str, Any]:
    """Return all that assets/report.html shows. "data" is the JSON that the scripts read."""
    slider = (
        Slider.of(report, threshold)
        if report.overall.n and not wording.lacks_recall(report)
        else None
    )
    is_thin, rivals = is_too_thin(report), _rivals(report)
    panels = [] if is_thin else timeline_charts.panels(report)
    charts = threshold_charts.charts(slider) if slider else []
    costs = policies.charts(report)
    vintages = review.charts(report)
    every_chart = *vintages, *panels, *charts, *rivals, *costs
    data = {
        "figures": {chart.name: chart.figure for chart in every_chart if chart.figure},
        "slider": slider and slider.data(),
    }
    return {
        "title": f"Model report: {wording.champion(report)}",
        "scope": wording.scope(report),
        "health": story.health(report),
        "story": story.cards(report),
        "panels": panels,
        "is_too_thin": is_thin and bool(report.periods or report.trace),
        "timeline_caption": timeline_charts.caption(report),
        "incidents": incidents.entries(report),
        "shifts": incidents.shifts(report),
        "alarm_hints": incidents.hints(report),
        "explanation": _explained(report, report.explanation),
        "tables_of": partial(explanations.tables, report),
        "downloads_of": partial(downloads.of_event, report),
        "lacking": partial(downloads.lacking, report),
        "blocked": list(blocked.tables(report)),
        "review": list(review.tables(report)),
        "vintages": vintages,
        "by_segment": list(breakdowns.by_segment(report)),
        "by_model": list(breakdowns.by_model(report)),
        "models_by_part": list(breakdowns.models_by_part(report)),
        "policies": list(policies.totals(report)),
        "policies_by_period": list(policies.by_period(report)),
        "policy_charts": costs,
        "learners": list(learners.beside_baselines(report)),
        "by_rule": list(breakdowns.by_rule(report)),
        "rules_by_part": list(breakdowns.rules_by_part(report)),
        "calibration": list(breakdowns.calibration(report)),
        "slider": slider,
        "cost_name": wording.cost_name(report),
        "curves": [chart for chart in charts if chart.name != "roc-log"],
        "contest": advice.contest(report),
        "rivals": rivals,
        "tables": tables.all_tables(report),
        "notes": list(map(text.sentence, report.notes)),
        "data": data,
    }


def _explained(report: Report, explanation: Explanation | None) -> dict[str, Any] | None:
    if explanation is None:
        return None
    return {
        "title": explanations.title(report, explanation),
        "words": " ".join(explanations.sentences(report, explanation)),
        "tables": explanations.tables(report, explanation),
        "downloads": downloads.of_explanation(explanation),
    }


def _rivals(report: Report) -> list[Chart]:
    """Return the charts that set the models' curves side by side, if there are several."""
    if wording.policies(report) or wording.lacks_recall(report):
        return []
    if len(report.models) < 2 or not curves.has_both_classes(report.curve):
        return []
    named = {name: model.curve for name, model in islice(report.models.items(), _MOST_CURVES)}
    which = f" of the first {_MOST_CURVES} models" if len(report.models) > _MOST_CURVES else ""
    is_rare = report.overall.prevalence < 0.05
    return [
        Chart("models-roc", f"ROC curves{which}", "", curves.roc_figure(named, log_fpr=is_rare)),
        Chart(
            "models-pr", f"Precision and recall{which}", "", curves.precision_recall_figure(named)
        ),
    ]


@cache
def _asset(name: str) -> str:
    return (files("streameval.render") / "assets" / name).read_text(encoding="utf-8")


@cache
def _template(name: str) -> "Template":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(name)
