"""Notes: which circumstances a reader must know of, to see how far to trust the figures.

Each function yields notes by their kind and figures. `report/sentences.py` has their words.
"""

from collections.abc import Iterator
from datetime import timedelta

from streameval.explain import Explainer
from streameval.monitoring.blocked.estimates import FEWEST_HELD_OUT
from streameval.monitoring.engine import Engine
from streameval.monitoring.settings import AUTO
from streameval.monitoring.trace import MAX_POINTS
from streameval.report.results import Results, has_only_positives
from streameval.report.sentences import Note, note

_YEAR = timedelta(days=365)
# The settings whose change bears on how the figures read, by the kind of note that says how.
_CHANGES = {
    "new_threshold": ("threshold", "thresholds"),
    "new_prices": ("cost_fp", "cost_fn", "cost_tp", "cost_tn", "cost_review"),
    "new_on_flag": ("on_flag",),
    "new_silence": ("silence",),
    "new_dimension": ("segment", "model_version"),
}


def notes_on(results: Results, unlisted_rows: int, is_settled_merge: bool) -> Iterator[Note]:
    """Yield the notes that can be read from the results.

    `unlisted_rows` are in periods that are older than those which the results list.
    """
    yield from _on_blocks(results)
    yield from _on_maturity(results, lists_all=not unlisted_rows)
    yield from _on_rows(results, unlisted_rows)
    yield from _on_labels(results, is_settled_merge)
    yield from _on_changes(results)
    if has_only_positives(results.rows, results.overall):
        yield note("only_positives")
    yield from _on_breakdowns(results)


def notes_on_losses(engine: Engine, explainer: Explainer) -> Iterator[Note]:
    """Yield notes on what the results lack, for reasons that only the engine knows."""
    periods, trace = engine.breakdown.periods, engine.trace
    if undated := engine.counts["undated"]:
        yield note("labels_undated", labels=undated)
    if engine.lost_in_merge:
        yield note("lost_in_merge", parts=tuple(engine.lost_in_merge))
    if cut_short := engine.counts["cut_short"]:
        yield note("cut_short", rows=cut_short)
    if explainer.evidence.cut_by == "cap":
        yield note("mistakes_let_go", gap=explainer.gap)
    if unpaired := sum(end - start for start, end in engine.breakdown.groups.unpaired):
        yield note("unpaired", rows=unpaired)
    if periods and periods.has_cards and periods.lost_cards:
        yield note("lost_cards")
    if trace and engine.settings.trace not in (AUTO, trace.step):
        yield note("thinned_trace", step=trace.step, points=MAX_POINTS)


def _on_blocks(results: Results) -> Iterator[Note]:
    """Yield the notes on blocked rows and on reviews."""
    hidden, overall = results.hidden, results.overall
    if hidden and overall.is_estimate:
        yield note("held_out", rows=hidden.rows, held_out=hidden.holdout_rows)
    elif hidden:
        yield note("outcomes_unknown" if overall.is_unknown else "few_hidden", rows=hidden.rows)
    if hidden and hidden.unrepresented:
        yield note("unrepresented", rows=hidden.unrepresented)
    elif hidden and hidden.holdout_rows and overall.is_unknown:
        yield note("few_held_out", fewest=FEWEST_HELD_OUT)
    if hidden and hidden.holdout_rows > hidden.rows:
        yield note("most_held_out")
    if overall.confusion.reviewed:
        yield note("reviewed", rows=overall.confusion.reviewed.total)


def _on_maturity(results: Results, lists_all: bool) -> Iterator[Note]:
    """Yield the notes on labels that may still come. `lists_all` is whether all periods show."""
    maturity, retention = results.settings.maturity, results.settings.retention
    if maturity is None:
        if results.rows.assumed_negative:
            yield note("no_maturity")
        return
    clock, newest = results.label_clock, results.newest_time
    young = sum(period.status == "provisional" for period in results.periods)
    if young and clock is None:
        yield note("no_label_clock")
    elif young:
        yield note(
            "provisional", young=young, periods=len(results.periods) if lists_all else None,
            lists_all=lists_all, clock=clock, maturity=maturity,
        )  # fmt: skip
    if young and not (results.rows.unlabelled or results.rows.assumed_negative):
        yield note("all_labelled")
    if clock and newest and clock - newest > maturity + _YEAR:
        yield note("label_clock_far_ahead", clock=clock)
    if retention is not None and retention < maturity:
        yield note("short_retention", retention=retention, maturity=maturity)


def _on_rows(results: Results, unlisted_rows: int) -> Iterator[Note]:
    rows = results.rows
    if rows.too_late:
        yield note("too_late", rows=rows.too_late)
    if repeated := rows.repeated - rows.replaced:
        yield note("repeated", rows=repeated, reused=rows.reused or None)
    if rows.replaced:
        yield note("replaced", rows=rows.replaced)
    in_periods = unlisted_rows + sum(period.rows for period in results.periods)
    if results.periods and (timeless := rows.scored + rows.unlabelled + rows.hidden - in_periods):
        yield note("in_no_period", rows=timeless)
    segments = [*results.segments.values(), *filter(None, [results.other_segments])]
    outside = results.overall.measured.n - sum(segment.measured.n for segment in segments)
    if segments and outside:
        yield note("in_no_segment", rows=outside)


def _on_labels(results: Results, is_settled_merge: bool) -> Iterator[Note]:
    rows = results.rows
    if rows.labels_unmatched and rows.read:
        kind = "labels_unmatched.merged" if is_settled_merge else "unmatched"
        retention = results.settings.retention
        yield note(kind, labels=rows.labels_unmatched, read=rows.labels_read, retention=retention)
    if rows.labels_too_late:
        yield note("labels_too_late", labels=rows.labels_too_late)
    if rows.labels_overruled:
        yield note("labels_overruled", labels=rows.labels_overruled)


def _on_changes(results: Results) -> Iterator[Note]:
    """Yield a note on the newest change of each kind."""
    for kind, settings in _CHANGES.items():
        if changes := [change for change in results.setting_changes if change.setting in settings]:
            last = changes[-1]
            newest = tuple(change for change in changes if change.row == last.row)
            yield note(kind, changes=newest, time=last.time, row=None if last.time else last.row)


def _on_breakdowns(results: Results) -> Iterator[Note]:
    """Yield the notes on segments, versions and models."""
    for name, dimension in results.dimensions.items():
        if dimension.other_segments is not None:
            yield note("other_segments", dimension=name, segments=len(dimension.segments))
    if len(results.versions) > 1 and (results.settings.maturity or results.rows.assumed_negative):
        yield note("young_version")
    for name, model in results.models.items():
        if model.champion_on_same_rows:
            yield note("partly_scored", model=name, scored=model.snapshot.n, rows=results.overall.n)
    gap = next((model.difference for model in results.models.values() if model.difference), None)
    if gap and gap.is_sampled:
        positives, negatives = gap.sample_positives, gap.sample_negatives
        yield note("sampled_differences", positives=positives, negatives=negatives)
