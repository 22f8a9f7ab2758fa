"""Reporting: how a Report is put together from what an engine holds."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streameval.errors import InputError, show
from streameval.evaluation.times import NO_TIME, Span, moment
from streameval.explain import Explainer
from streameval.judging.alarm import FOR_EVER
from streameval.judging.counts import Counts
from streameval.judging.judge import Acceptance
from streameval.judging.reading import Reading
from streameval.metrics.cost import prices_by_cell
from streameval.metrics.numeric import Mask
from streameval.monitoring.engine import Engine
from streameval.monitoring.groups import MATURE, Group
from streameval.monitoring.health import health_of
from streameval.monitoring.period_results import period_results
from streameval.monitoring.report import Report, ReportSettings, Segments, notes_on
from streameval.monitoring.settings import AUTO
from streameval.monitoring.terms import terms_of
from streameval.monitoring.trace import MAX_POINTS
from streameval.monitoring.verdict import Verdict
from streameval.nowcast import Nowcaster


def report_of(engine: Engine, since: int | None = None, every: Span | None = None) -> Report:
    """Return the report, with its periods joined into those of `every` if that is given."""
    explainer, breakdown = engine.explainer(), engine.breakdown
    timezone, names = engine.settings.timezone, breakdown.models
    periods, groups, models = breakdown.periods, breakdown.groups, breakdown.model_results()
    periods, groups = periods.joined_if_thin(groups) if periods else (None, groups)
    mature = groups[Group(MATURE)].champion
    newest_mature = periods.newest_mature_time if periods else NO_TIME
    if periods and every:
        periods, groups = periods.joined(every, engine.clock.time, groups)
    champion, first = next(iter(models.values())), breakdown.dimensions.first
    dimensions = _dimensions(engine, explainer)
    segments = dimensions.get(str(first.name))
    has_mature = periods and engine.settings.maturity is not None
    verdict = _verdict(engine, explainer)
    nowcaster = verdict.nowcaster
    now = verdict.now()
    listed = periods.listed(engine.ledger.horizon) if periods else (0, 0)
    unlisted_rows = periods.rows_before(listed[0]) if periods else 0
    report = Report(
        now=now,
        reference=verdict.reference(now),
        incidents=verdict.incidents,
        overall=champion.snapshot,
        curve=champion.curve,
        mature=mature.snapshot if has_mature else None,
        window=groups[Group()].champion.lend_to(engine.window.snapshot())
        if engine.window
        else None,
        trace=tuple(engine.trace.points) if engine.trace else (),
        periods=period_results(periods, listed, engine.clock.time, groups, names, nowcaster)
        if periods
        else (),
        segments=segments.segments if segments else {},
        other_segments=segments.other_segments if segments else None,
        dimensions=dimensions,
        versions=breakdown.version_results(),
        models=models if breakdown.models else {},
        alarms=verdict.alarms,
        drift_status=verdict.status,
        label_ages=engine.judging.triangle.labels.label_ages(newest_mature),
        nowcast=nowcaster.recent() if nowcaster else None,
        explanation=None if since is None else verdict.explanation(since),
        rows=engine.row_counts(),
        setting_changes=engine.changes.listed(),
        oldest_time=moment(periods.oldest_time, timezone) if periods else None,
        newest_time=moment(engine.ledger.newest, timezone),
        label_clock=moment(engine.clock.time, timezone),
        settings=ReportSettings.of(engine.settings, periods.span if periods else None, names),
    )
    recent = {"predictions": engine.recent.newest(), "labels": engine.ledger.recent.newest()}
    return replace(
        report,
        health=health_of(report, verdict.reading, verdict.standing(), recent),
        notes=(*notes_on(report, unlisted_rows), *_notes_on_losses(engine, explainer)),
    )


def acceptances_of(engine: Engine, id: str) -> list[Acceptance]:
    """Return what accepting an incident comes to, or refuse an id that no open one has."""
    if not (acceptances := _verdict(engine, engine.explainer()).acceptances(id)):
        raise InputError(f"no open incident has the id {show(id)}; the report lists them")
    return acceptances


def _verdict(engine: Engine, explainer: Explainer) -> Verdict:
    settings, triangle = engine.settings, engine.judging.triangle
    reading = Reading(
        triangle, engine.rows, np.array(prices_by_cell(settings.prices), float),
        settings.silence == "negative", engine.clock.dated, settings.timezone,
        is_in_order=engine.ledger.expires,
    )  # fmt: skip
    terms = terms_of(settings, engine.breakdown, engine.changes, triangle)
    mature_until = FOR_EVER
    if settings.maturity:
        mature_until = max(engine.clock.time - settings.maturity, NO_TIME)
    return Verdict(
        *engine.judging.hear(reading, terms), explainer, partial(_nowcaster, engine), mature_until
    )


def _dimensions(engine: Engine, explainer: Explainer) -> dict[str, Segments]:
    found = {}
    for at, dimension in enumerate(engine.breakdown.dimensions):
        if dimension.name is not None and dimension.is_used:
            segments, others = engine.breakdown.segment_results(at)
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


def _notes_on_losses(engine: Engine, explainer: Explainer) -> Iterator[str]:
    """What the report lacks, for reasons that cannot be read from it."""
    periods, trace = engine.breakdown.periods, engine.trace
    if undated := engine.counts["undated"]:
        yield (
            f"Labels on their rows with no label time: {undated:,}. They are taken to have "
            "been known at once, so the figures may use labels that came after the as-of time."
        )
    if engine.lost_in_merge:
        yield (
            "This report is of merged monitors. What depends on the order of the rows does not "
            f"merge, and is left out: {', '.join(engine.lost_in_merge)}."
        )
    if cut_short := engine.counts["cut_short"]:
        yield (
            "Rows that are mature only by the label clock of another merged part: "
            f"{cut_short:,}. Their own part had stopped waiting for labels, so their figures "
            "may flatter the model."
        )
    if explainer.evidence.cut_by == "cap":
        yield f"For explanations and the list of mistakes, {explainer.gap}."
    if unpaired := sum(end - start for start, end in engine.breakdown.groups.unpaired):
        yield (
            "Rows that count for the challengers overall, but in none of their periods or "
            f"segments, as the release that saved this state kept none: {unpaired:,}."
        )
    if periods and periods.has_cards and periods.lost_cards:
        yield "Card precision is left out: the merge needed cards that were past the retention."
    if trace and engine.settings.trace not in (AUTO, trace.step):
        yield (
            f"The trace is thinned to every {trace.step:,} rows: it holds {MAX_POINTS:,} points."
        )
