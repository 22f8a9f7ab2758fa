"""Reporting: how a Report is put together from what an engine holds.

A Report is built once. The results come first, then the notes on them, and the health last, as it
is judged on the finished results. What only the caller knows comes in as a `Context`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from operator import methodcaller

from streameval.errors import InputError, show
from streameval.evaluation.evaluator import Evaluator, settings_of
from streameval.evaluation.snapshot import OF_THE_FLAGS
from streameval.evaluation.times import NO_TIME, Span, moment
from streameval.explain import Explainer
from streameval.judging.alarm import FOR_EVER
from streameval.judging.counts import Counts
from streameval.judging.judge import Acceptance, Names
from streameval.judging.levels import Level
from streameval.judging.reading import Reading
from streameval.metrics.numeric import Mask
from streameval.metrics.point import OperatingPoint
from streameval.monitoring.blocked.results import hidden_of
from streameval.monitoring.breakdown.breakdown import Breakdown
from streameval.monitoring.breakdown.groups import MATURE, Group
from streameval.monitoring.breakdown.period_results import period_results
from streameval.monitoring.engine import Engine
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.reporting.health import health_of, health_of_totals
from streameval.monitoring.reporting.notes import notes_on, notes_on_losses
from streameval.monitoring.reporting.review import vintages_of
from streameval.monitoring.reporting.terms import terms_of
from streameval.monitoring.reporting.tuning import tuning_of
from streameval.monitoring.reporting.verdict import Verdict
from streameval.monitoring.settings import AUTO
from streameval.nowcast import Nowcaster
from streameval.report.parts import Model, Segments
from streameval.report.report import Report
from streameval.report.results import Months, ReportSettings, Results, RowCounts
from streameval.report.review import Tuning
from streameval.report.sentences import note


def report_of(engine: Engine, since: int | None, context: Context) -> Report:
    """Return the engine's report, with an explanation of what changed `since` a time."""
    explainer = engine.explainer()
    verdict = _verdict(engine, explainer, context.lacks_blocked_rows)
    counted, unlisted_rows = _results(engine, explainer, verdict, since, context.every)
    results = context.revise(counted) if context.revise else counted
    own_notes = (
        *([] if verdict.reading.miscounted_until is None else [note("blocks_miscounted")]),
        *notes_on(counted, unlisted_rows, context.is_settled_merge),
        *notes_on_losses(engine, explainer),
    )
    kept_notes = (note for note in own_notes if note.kind not in context.omitted)
    recent = {"predictions": engine.recent.newest(), "labels": engine.ledger.recent.newest()}
    return Report(
        **vars(results),
        notes=(*context.first_notes, *kept_notes, *context.notes),
        health=health_of(results, counted.nowcast, verdict, recent, context),
        display=_notebook_cell,
    )


def report_of_evaluator(evaluator: Evaluator) -> Report:
    """Return the report of an Evaluator, which knows only its overall figures."""
    settings, snapshot, curve = settings_of(evaluator), evaluator.snapshot(), evaluator.curve()
    in_use = OperatingPoint(settings.threshold, snapshot.confusion, snapshot.total_cost)
    results = Results(
        overall=snapshot,
        curve=curve,
        models={"score": Model(snapshot=snapshot, curve=curve)},
        tuning=Tuning(cheapest=snapshot.cheapest, in_use=in_use, mature_only=False)
        if snapshot.cheapest
        else None,
        rows=RowCounts(read=snapshot.n, scored=snapshot.n),
        settings=ReportSettings(threshold=settings.threshold, cost=settings.cost),
    )
    notes = []
    if settings.window:
        notes.append(note("evaluator_window", window=settings.window))
    if settings.half_life:
        notes.append(note("evaluator_fades", half_life=settings.half_life))
    return Report(**vars(results), notes=tuple(notes), health=health_of_totals(results))


def _notebook_cell(report: Report) -> str:
    """Return a report's HTML for a notebook. The drawing libraries are loaded only now."""
    from streameval.render.cell import summary_html

    return summary_html(report)


def _results(
    engine: Engine, explainer: Explainer, verdict: Verdict, since: int | None, every: Span | None
) -> tuple[Results, int]:
    """Return the results, and how many rows are in periods that are too old to be listed."""
    breakdown = engine.breakdown
    timezone, names = engine.settings.timezone, breakdown.models
    periods, groups = breakdown.periods, breakdown.groups
    periods, groups = periods.joined_if_thin(groups) if periods else (None, groups)
    newest_mature = periods.newest_mature_time if periods else NO_TIME
    estimator, mature = engine.estimator(verdict.reading), groups[Group(MATURE)].champion
    if estimator:
        breakdown = breakdown.with_groups(estimator.of_groups(groups, newest_mature))
        mature = breakdown.groups[Group(MATURE)].champion
    models = breakdown.model_results()
    for place, name in enumerate(models) if estimator else ():
        assert estimator
        models[name] = estimator.compared(models[name], place, breakdown.groups, newest_mature)
    hidden = hidden_of(groups, breakdown, periods, estimator, verdict.reading)
    if periods and every:
        periods, groups = periods.joined(every, engine.clock.time, groups)
    champion, first = next(iter(models.values())), breakdown.dimensions.first
    dimensions = _dimensions(breakdown, explainer)
    segments = dimensions.get(str(first.name))
    has_mature = periods and engine.settings.maturity is not None
    nowcaster = verdict.nowcaster
    now = verdict.now()
    listed = periods.listed(engine.ledger.horizon) if periods else (0, 0)
    unlisted_rows = periods.rows_before(listed[0]) if periods else 0
    estimate = estimator.of_period if estimator else None
    reference, stability = verdict.reference(now)
    listed_periods = (
        period_results(periods, listed, engine.clock.time, groups, names, nowcaster, estimate)
        if periods
        else ()
    )
    has_amounts = champion.snapshot.confusion.amounts is not None
    results = Results(
        now=now,
        reference=reference,
        incidents=verdict.incidents,
        overall=champion.snapshot,
        curve=champion.curve,
        hidden=hidden,
        mature=mature.snapshot if has_mature else None,
        mature_curve=mature.curve() if has_mature and mature.snapshot.positives else None,
        window=groups[Group()].champion.lend_to(engine.window.snapshot())
        if engine.window
        else None,
        trace=tuple(engine.trace.points) if engine.trace else (),
        periods=stability.added_to(listed_periods) if stability else listed_periods,
        stability=stability,
        segments=segments.segments if segments else {},
        other_segments=segments.other_segments if segments else None,
        dimensions=dimensions,
        versions=breakdown.version_results(),
        models=models if breakdown.models else {},
        alarms=verdict.alarms,
        drift_status=verdict.status,
        vintages=tuple(vintages_of(verdict.reading, has_amounts=has_amounts)),
        tuning=tuning_of(engine, breakdown, verdict.reading),
        label_ages=engine.judging.triangle.labels.label_ages(newest_mature),
        nowcast=nowcaster.recent() if nowcaster else None,
        explanation=None if since is None else verdict.explanation(since),
        rows=engine.row_counts(),
        setting_changes=engine.changes.listed(),
        oldest_time=moment(periods.oldest_time, timezone) if periods else None,
        newest_time=moment(engine.ledger.newest, timezone),
        label_clock=moment(engine.clock.time, timezone),
        settings=_report_settings(engine, periods.span if periods else None, names),
    )
    return _as_known(results, verdict.reading), unlisted_rows


def _as_known(results: Results, reading: Reading) -> Results:
    """Return the results less what blocks hide, where only the triangle shows that they do."""
    if reading.has_blocks and results.hidden and not results.overall.passed:  # they began lately
        overall = results.overall.beside_blocked(results.overall.blocked, math.inf)
        hidden = replace(results.hidden, passed=overall.measured)
        results = replace(results, overall=overall, hidden=hidden)
    if reading.silent_top or reading.lacks_blocked_rows:
        return _without_flags(results)
    if reading.miscounted_until is None:
        return results
    wary = _without_flags(results)
    pairs = zip(results.periods, wary.periods, strict=True)
    return replace(wary, periods=tuple(own if own.snapshot.blocked else cut for own, cut in pairs))


def _without_flags(results: Results) -> Results:
    """Return the results less all that judges the flags, as flagged rows have no outcomes."""
    models = {
        name: replace(model, difference=None, at_equal_alerts=None)
        for name, model in results.models.items()
    }
    withhold = methodcaller("withholding", (*OF_THE_FLAGS, "cheapest"))
    return replace(results, models=models).with_figures(withhold, withhold)


def acceptances_of(engine: Engine, id: str) -> list[Acceptance]:
    """Return what accepting an incident comes to, or refuse an id that no open one has."""
    if not (acceptances := _verdict(engine, engine.explainer()).acceptances(id)):
        raise InputError(f"no open incident has the id {show(id)}; the report lists them")
    return acceptances


def newest_levels_of(engine: Engine) -> dict[tuple[Names, bool], Level]:
    return _verdict(engine, engine.explainer()).newest_levels()


def _verdict(engine: Engine, explainer: Explainer, lacks_blocked_rows: bool = False) -> Verdict:
    settings = engine.settings
    reading = replace(engine.reading(), lacks_blocked_rows=lacks_blocked_rows)
    terms = terms_of(settings, engine.breakdown, engine.changes, reading)
    mature_until = FOR_EVER
    if settings.maturity:
        mature_until = max(engine.clock.time - settings.maturity, NO_TIME)
    return Verdict(
        *engine.judging.hear(reading, terms), explainer, partial(_nowcaster, engine), mature_until
    )


def _dimensions(breakdown: Breakdown, explainer: Explainer) -> dict[str, Segments]:
    found = {}
    for at, dimension in enumerate(breakdown.dimensions):
        if dimension.name is not None and dimension.is_used:
            segments, others = breakdown.segment_results(at)
            found[dimension.name] = Segments(
                segments=segments, other_segments=others,
                costliest=explainer.costliest(at), costliest_lacks=explainer.gap,
            )  # fmt: skip
    return found


def _nowcaster(
    engine: Engine, reading: Reading, reference: Callable[[Counts], Mask]
) -> Nowcaster | None:
    if not engine.settings.maturity:
        return None
    window = engine.settings.window
    length = window.length if window and window.timed else None
    return Nowcaster(reading, length, engine.changes.for_nowcasts(), reference)


def _report_settings(engine: Engine, every: Span | None, models: tuple[str, ...]) -> ReportSettings:
    """Return the settings as a report shows them. `every` is the length of its periods."""
    settings = engine.settings
    return ReportSettings(
        threshold=settings.threshold_of(models[0]) if models else settings.threshold,
        thresholds={model: settings.threshold_of(model) for model in models},
        at=settings.at,
        cost=settings.cost,
        window=_length(settings.window),
        half_life=_length(settings.half_life),
        every=Months(every.months) if every and every.months else _length(every),
        timezone=settings.timezone,
        silence=settings.silence,
        on_flag=settings.on_flag,
        has_decisions=bool(engine.counts["decided"]),
        maturity=_duration(settings.maturity),
        retention=_duration(settings.retention),
        top_k=settings.top_k,
        every_is_automatic=settings.every == AUTO,
        trace_is_automatic=settings.trace == AUTO,
        as_of=None if settings.as_of is None else moment(settings.as_of, settings.timezone),
    )


def _length(span: Span | None) -> int | timedelta | None:
    return span and (_duration(span.length) if span.timed else span.length)


def _duration(length: int | None) -> timedelta | None:
    return None if length is None else timedelta(microseconds=length)
