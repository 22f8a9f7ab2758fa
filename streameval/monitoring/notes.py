"""The sentences that tell a reader how far to trust a report."""

from collections.abc import Iterator
from datetime import timedelta

from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.times import duration_text
from streameval.monitoring.intake import SILENCE_ADVICE
from streameval.monitoring.report import Report, RowCounts

_YEAR = timedelta(days=365)


def notes_on(report: Report) -> Iterator[str]:
    yield from _on_maturity(report)
    yield from _on_rows(report)
    yield from _on_labels(report)
    if has_only_positives(report.rows, report.overall):
        yield f"Every label is positive, so there is nothing to rank against. {SILENCE_ADVICE}."
    if report.other_segments is not None:
        yield (
            f"Only {len(report.segments):,} segments have figures of their own; "
            "the others are counted together. Raise max_segments to see more."
        )
    gap = next((m.difference for m in report.models.values() if m.difference), None)
    if gap and gap.is_sampled:
        yield (
            "Differences between models are over all scored rows. Their intervals take their "
            f"spread from a sample of {gap.sample_positives:,} positives and "
            f"{gap.sample_negatives:,} negatives."
        )


def has_only_positives(rows: RowCounts, overall: Snapshot) -> bool:
    """Whether a file of chargebacks seems to have been read as if it were every label."""
    return bool(rows.unlabelled and 0 < overall.positives == overall.n)


def _on_maturity(report: Report) -> Iterator[str]:
    maturity, retention = report.settings.maturity, report.settings.retention
    if maturity is None:
        if report.rows.assumed_negative:
            yield (
                "Rows with no label count as negatives, so recent figures flatter the model until "
                "the missed positives are reported. Set maturity to mark them as provisional."
            )
        return
    young = sum(period.status == "provisional" for period in report.periods)
    if young and report.label_clock is None:
        yield (
            "Every period is provisional, as no label shows how far the label feed has come. "
            "Give label times, or labels_complete_until (--labels-until)."
        )
    elif young:
        yield (
            f"{young:,} of {len(report.periods):,} periods are provisional, and count in the "
            f"overall figures: labels are complete until {report.label_clock:%Y-%m-%d %H:%M %Z}, "
            f"and a period is mature {_text(maturity)} after its end."
        )
    clock, newest = report.label_clock, report.newest_time
    if clock and newest and clock - newest > maturity + _YEAR:
        yield (
            f"Every period is mature, as labels seem complete until {clock:%Y-%m-%d}, long after "
            "the newest prediction. If a label time is wrong, mend it, or set "
            "labels_complete_until (--labels-until)."
        )
    if retention is not None and retention < maturity:
        yield (
            f"The retention, {_text(retention)}, is shorter than the maturity, {_text(maturity)}, "
            "so even mature periods lack the labels that took longer than the retention."
        )


def _on_rows(report: Report) -> Iterator[str]:
    rows = report.rows
    if rows.too_late:
        yield (
            f"Predictions left out as older than the retention when they came: {rows.too_late:,}. "
            "Sort them by time, or lengthen the retention."
        )
    if rows.repeated:
        yield f"Predictions left out as their id had been seen: {rows.repeated:,}."
    counted = rows.scored + rows.unlabelled
    if report.periods and (timeless := counted - sum(p.rows for p in report.periods)):
        yield f"Rows that have no time, and so are in no period: {timeless:,}."
    segments = [*report.segments.values(), *filter(None, [report.other_segments])]
    if segments and (outside := rows.scored - sum(segment.n for segment in segments)):
        yield f"Scored rows that came with no segment column, and so are in none: {outside:,}."


def _on_labels(report: Report) -> Iterator[str]:
    rows, retention = report.rows, report.settings.retention
    if (unmatched := rows.labels_waiting + rows.labels_orphaned) and rows.read:
        cause = "Ids are compared as text, so 007 is not 7."
        if retention is not None:
            cause += f" A prediction is let go once there is one {_text(retention)} newer."
        yield (
            f"Labels that match no prediction on hold, and so count in no figure: {unmatched:,} "
            f"of {rows.labels_read:,}. {cause}"
        )
    if rows.labels_too_late:
        yield (
            "Labels left out as dated more than the retention after their prediction: "
            f"{rows.labels_too_late:,}. Slow labels are often of missed positives; lengthen the "
            "retention to count them."
        )
    if rows.labels_overruled:
        yield (
            f"Labels overruled by another for the same id: {rows.labels_overruled:,}. The latest "
            "label time wins and, at equal times or with none, the positive."
        )


def _text(duration: timedelta) -> str:
    return duration_text(duration // timedelta(microseconds=1))
