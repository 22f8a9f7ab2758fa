"""Reads a monitor's state into a Report."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from streameval.evaluation.times import NO_TIME, as_datetime
from streameval.monitoring.ages import label_ages
from streameval.monitoring.engine import TALLIES, Engine
from streameval.monitoring.notes import notes_on
from streameval.monitoring.options import AUTO
from streameval.monitoring.report import Report, RowCounts
from streameval.monitoring.trace import MAX_POINTS


def make_report(engine: Engine) -> Report:
    engine.catch_up()
    figures, watch, timezone = engine.figures, engine.watch, engine.options.timezone
    periods, models, names = figures.periods, figures.models.results(), figures.models.names
    champion = next(iter(models.values()))
    segments, other_segments = figures.segments.results()
    mature_ages = periods and label_ages(periods.mature_ages(), mature_only=True)
    report = Report(
        overall=champion.snapshot,
        curve=champion.curve,
        mature=periods.mature.snapshot if periods and periods.mature else None,
        window=engine.window.snapshot if engine.window else None,
        trace=tuple(engine.trace.points) if engine.trace else (),
        periods=periods.results(engine.clock.time) if periods else (),
        segments=segments,
        other_segments=other_segments,
        models=models if names else {},
        alarms=watch.alarms(names, figures.segments.names, timezone) if watch else (),
        drift_status=watch.status() if watch else {},
        label_ages=mature_ages or label_ages(figures.ages, mature_only=False),
        rows=row_counts(engine),
        newest_time=_moment(engine.ledger.newest, timezone),
        label_clock=_moment(engine.clock.time, timezone),
        settings=engine.options.describe(engine.settings, periods.span if periods else None),
    )
    return replace(report, notes=(*notes_on(report), *_losses(engine)))


def row_counts(engine: Engine) -> RowCounts:
    """The counts alone, which cost next to nothing."""
    counts = engine.counts + engine.ledger.counts
    silent = counts["silent"]
    unlabelled = silent if engine.options.silence == "unknown" else 0
    return RowCounts(
        **{name: count for name, count in counts.items() if name not in TALLIES},
        scored=engine.rows - unlabelled,
        unlabelled=unlabelled,
        assumed_negative=silent - unlabelled,
        late=engine.window.view.late if engine.window else 0,
    )


def _losses(engine: Engine) -> Iterator[str]:
    periods, trace = engine.figures.periods, engine.trace
    if undated := engine.counts["undated"]:
        yield (
            f"Labels on their rows with no label time: {undated:,}. They are taken to have been "
            "known at once, so the figures may use labels that came after the as-of time."
        )
    if engine.unmerged:
        yield (
            "This report is of merged monitors. What depends on the order of the rows does not "
            f"merge, and is left out: {', '.join(engine.unmerged)}."
        )
    if cut_short := engine.counts["cut_short"]:
        yield (
            f"Rows that are mature only by the label clock of another merged part: {cut_short:,}. "
            "Their own part had stopped waiting for labels, so their figures may flatter the model."
        )
    if periods and periods.has_cards and periods.lost_cards:
        yield "Card precision is left out: the merge needed cards that were past the retention."
    if trace and engine.options.trace not in (AUTO, trace.step):
        yield f"The trace is thinned to every {trace.step:,} rows: it holds {MAX_POINTS:,} points."


def _moment(time: int, timezone: str) -> datetime | None:
    return None if time == NO_TIME else as_datetime(time, timezone)
