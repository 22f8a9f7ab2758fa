"""Health: the findings that answer whether the model is all right, each with its next step.

Only harm is "failing". "ok" is said only when the model was seen to beat guessing, the newest rows
rule out a large fall, and nothing casts doubt on that. `report/sentences.py` has the words of
each finding.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.times import NO_TIME, microseconds
from streameval.judging import KINDS, Alarm, kind_named
from streameval.judging.feed import label_stall, prediction_stall
from streameval.judging.levels import Level
from streameval.judging.reading import Reading
from streameval.judging.standing import (
    BETTER,
    FEWEST_POSITIVES,
    NEAR_CHANCE,
    Standing,
    guessing_error,
)
from streameval.metrics.curve import bins_of
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.reporting.verdict import Verdict
from streameval.nowcast import Nowcast
from streameval.report.report import Finding, Health
from streameval.report.results import Results

MOST_UNMATCHED = 0.1  # of the newest labels
MOST_SKIPPED = 0.05  # of the newest predictions, or labels
MOST_MISSED = 0.1  # the fall in ROC-AUC that the newest rows must rule out, for "ok"
HELD = 0.05  # and the one that the rows since a shift must, to show that the model held

_SOME_ROWS, _SOME_OF_EACH_CLASS = 100, 10  # fewer may well be ranked without a fault
_BACKWARDS = 0.35  # a ROC-AUC under this suggests that the classes are swapped
_CAUSES_OF_SKIPPING = ("invalid", "too_late", "reused", "timeless")

RecentCounts = Mapping[str, Counter[str]]  # what became of the newest "predictions" and "labels"


def health_of(
    results: Results,
    nowcast: Nowcast | None,
    verdict: Verdict,
    recent: RecentCounts,
    context: Context,
) -> Health:
    """Return the health of the results.

    The `nowcast` is given apart, as it tells of the ranking even if the results withhold it.
    """
    reading, standing = verdict.reading, verdict.standing()
    measured = results.overall.measured
    findings = [*alarm_findings(results.alarms), *_of_skill(results, measured, standing)]
    could_miss = _could_miss(results, standing)
    if not findings:  # or else they say more
        findings += _of_standing(results, reading, standing, could_miss)
    is_failing = any(finding.status == "failing" for finding in findings)
    if nowcast and nowcast.projected_decay and not is_failing:
        area, (low, high) = nowcast.roc_auc.value, nowcast.roc_auc.interval
        findings.append(Finding.of("projected_decay", roc_auc=area, low=low, high=high))
    findings += _of_shifts(results, standing, reading.hides_outcomes)
    if nowcast and nowcast.label_delay_changed:
        findings.append(Finding.of("label_delay_changed", change=nowcast.withheld))
    findings += _of_unmatched_labels(results, recent["labels"], context.is_settled_merge)
    findings += [*_of_skipped_rows(recent), *_of_blocks(results, reading)]
    if not (results.overall.passed or reading.silent_top):  # or the flagged rows may be on no curve
        findings += _of_set_up(results)
    findings += _of_feeds(results, reading)
    if standing.lacks_pinned_rows and results.overall.n:
        findings.append(Finding.of("reference_empty"))
    kept = (finding for finding in findings if finding.kind not in context.omitted)
    return Health.of(filter(None, [context.stall, *kept, *context.findings]), could_miss)


def health_of_totals(results: Results) -> Health:
    """Return the health of rows of which only the overall figures are known."""
    return Health.of([*_of_skill(results, results.overall, Standing()), *_of_set_up(results)])


def alarm_findings(alarms: Sequence[Alarm]) -> Iterator[Finding]:
    """Yield one finding for all the active alarms that tell of harm, in the gravest one's words."""
    if harms := [alarm for alarm in alarms if alarm.active and kind_named(alarm.kind).is_harm]:
        incidents = len({alarm.incident for alarm in harms})
        several = incidents if incidents > 1 else None
        yield Finding.of("alarm", alarm=_gravest(harms).message, incidents=several)


def _gravest(alarms: Sequence[Alarm]) -> Alarm:
    return min(alarms, key=lambda alarm: (alarm.segment is not None, KINDS.index(alarm.kind)))


def _of_shifts(results: Results, standing: Standing, is_blind: bool) -> Iterator[Finding]:
    """Yield a warning of a change in scores or prevalence, until the ranking is seen to hold.

    That is never seen if the model `is_blind`, as it may be blocking other rows than it did.
    """
    told = {incident.id for incident in results.incidents if incident.status == "open"}
    shifts = [
        alarm
        for alarm in results.alarms
        if alarm.active
        and not kind_named(alarm.kind).is_harm
        and alarm.incident not in told
        and (is_blind or standing.could_miss_since(_onset(alarm)) > HELD)
    ]
    if shifts:
        yield Finding.of("shift", alarm=_gravest(shifts).message)


def _onset(alarm: Alarm) -> int:
    return microseconds(alarm.onset_time) if alarm.onset_time else alarm.onset_row


def _could_miss(results: Results, standing: Standing) -> float:
    """Return the largest fall that the newest rows allow: by `now`, or at equal label age.

    A span that a deployment has cut short of the recent window says too little.
    """
    now, reference, recent = results.now, results.reference, standing.recent
    if not (now and reference and reference.is_mature) or math.isnan(now.roc_auc.value):
        return standing.could_miss
    if recent and now.start_time and now.end_time:
        length = microseconds(now.end_time) - microseconds(now.start_time)
        if 2 * length < recent.length:
            return standing.could_miss
    return max(reference.roc_auc - now.roc_auc.interval[0], standing.could_miss if recent else 0.0)


def _of_standing(
    results: Results, reading: Reading, standing: Standing, could_miss: float
) -> Iterator[Finding]:
    """Yield a finding if the newest rows read below the reference, or are too few to tell."""
    now, reference = results.now, results.reference
    if window := standing.below:
        yield Finding.of(
            "below_reference.window", length=_length(reading, window.length),
            roc_auc=window.roc_auc, usual=window.usual, is_young=window.growth > 1,
        )  # fmt: skip
    elif now and reference and now.roc_auc.interval[1] < reference.roc_auc - HELD:
        yield Finding.of(
            "below_reference.now", roc_auc=now.roc_auc.value, usual=reference.roc_auc,
            alarms_wait=bool(reading.triangle.maturity and not reading.has_label_times),
        )  # fmt: skip
    elif could_miss > MOST_MISSED:
        yield Finding.of("not_enough_data.could_miss", fall=could_miss)
    elif math.isnan(could_miss) and not _is_one_measured_span(results.now):
        yield Finding.of("not_enough_data.no_reference")


def _is_one_measured_span(now: Level | None) -> bool:
    """Return whether the newest rows are all the rows, so that there are none to compare with."""
    if now is None or now.start_row:
        return False
    return now.is_estimate or not math.isnan(now.roc_auc.value)


def _of_blocks(results: Results, reading: Reading) -> Iterator[Finding]:
    """Yield a finding if flagged rows get no labels, unless the user has shown that they know."""
    hidden = results.hidden
    is_known = results.settings.on_flag == "block" or (hidden and hidden.holdout_rows)
    if top := reading.silent_top:
        yield Finding.of(
            "outcomes_hidden.noticed", score=top.score, rows=top.rows, labels=top.labels
        )
    elif hidden and results.overall.is_unknown and not is_known:
        yield Finding.of("outcomes_hidden", rows=hidden.rows)


def _of_skill(results: Results, overall: Snapshot, standing: Standing) -> Iterator[Finding]:
    """Yield a finding unless the model has been seen to beat guessing, and still does."""
    negatives = overall.n - overall.positives
    # A rare negative limits what a ranking can show as much as a rare positive does.
    rarer = overall.positives * negatives / max(overall.n, 1)
    error = guessing_error(rarer)
    is_shown = rarer >= _SOME_OF_EACH_CLASS and overall.roc_auc > 0.5 + BETTER * error
    if window := standing.like_guessing():
        yield _like_guessing(window.roc_auc, usual=window.usual)
    elif is_shown or standing.beats_guessing:
        return
    elif rarer >= FEWEST_POSITIVES and overall.roc_auc + 2 * error < NEAR_CHANCE:
        yield _like_guessing(overall.roc_auc, positives=overall.positives)
    else:
        is_waiting = results.rows.unlabelled and results.settings.silence == "unknown"
        case = (
            "only_positives" if is_waiting and overall.positives and not negatives else "too_early"
        )
        yield Finding.of(
            f"not_enough_data.{case}", positives=overall.positives, negatives=negatives
        )


def _like_guessing(
    roc_auc: float, usual: float | None = None, positives: int | None = None
) -> Finding:
    """Return the finding for the newest rows, which have a `usual`, or for all the `positives`."""
    case = "no_better_than_chance.backwards" if roc_auc < _BACKWARDS else "no_better_than_chance"
    return Finding.of(
        case, roc_auc=roc_auc, usual=usual, positives=positives, are_newest=positives is None
    )


def _of_unmatched_labels(
    results: Results, recent: Counter[str], is_settled_merge: bool
) -> Iterator[Finding]:
    rows = results.rows
    if not rows.read or recent["unmatched"] <= MOST_UNMATCHED * recent["read"]:
        return
    if is_settled_merge and rows.labels_unmatched:
        yield Finding.of(
            "labels_unmatched.merged", labels=rows.labels_unmatched, read=rows.labels_read
        )
    else:
        yield Finding.of("labels_unmatched", labels=recent["unmatched"], read=recent["read"])


def _of_skipped_rows(recent: RecentCounts) -> Iterator[Finding]:
    """Yield a finding on the first cause for which many of the newest rows were skipped."""
    for cause in _CAUSES_OF_SKIPPING:
        for noun, counts in recent.items():
            skipped, read = counts[cause], counts["read"]
            if skipped > MOST_SKIPPED * read:
                yield Finding.of(f"rows_skipped.{cause}", skipped=skipped, read=read, noun=noun)
                return


def _of_set_up(results: Results) -> Iterator[Finding]:
    """Yield findings on a threshold or a label column that seems to be the wrong one."""
    bins, threshold = bins_of(results.curve), results.settings.threshold
    is_outside = len(bins.low) > 1 and not bins.low[-1] < threshold <= bins.high[0]
    flags_all = is_outside and threshold <= bins.low[-1]
    # Another share is flagged if logged decisions overrule it, or earlier rows had another.
    is_new = any(change.setting == "threshold" for change in results.setting_changes)
    is_in_use = is_new or results.overall.confusion.flag_rate == flags_all
    if is_outside and is_in_use and results.overall.n >= _SOME_ROWS // 5:
        yield Finding.of(
            "threshold_outside_scores", threshold=threshold, flags_all=flags_all,
            low=bins.low[-1], high=bins.high[0],
        )  # fmt: skip
    if (cut := _cut_that_gives_the_labels(results)) is not None:
        yield Finding.of("label_is_prediction", cut=cut)


def _cut_that_gives_the_labels(results: Results) -> float | None:
    """Return the score above which every row is positive and below which none is, or None.

    Rows at that very score may be of either class.
    """
    figures, curve = results.overall, results.curve
    rarer = min(figures.positives, figures.n - figures.positives)
    if figures.n < _SOME_ROWS or rarer < _SOME_OF_EACH_CLASS or not figures.roc_auc > 0.99:
        return None
    if not figures.is_exact and figures.roc_auc_bounds[0] < 1:
        return None
    last_positive = int(curve.tp.searchsorted(curve.tp[-1]))
    return None if curve.fp[last_positive - 1] else float(curve.thresholds[last_positive])


def _of_feeds(results: Results, reading: Reading) -> Iterator[Finding]:
    """Yield a finding for each feed that is silent for much longer than is its own habit."""
    if stall := label_stall(reading):
        lacks_clock = reading.is_timed and reading.label_clock == NO_TIME
        case = "labels_stalled.no_clock" if lacks_clock else "labels_stalled"
        yield Finding.of(case, rows=stall.rows or None, silence=_length(reading, stall.silence))
    as_of = results.settings.as_of
    if as_of and (silence := prediction_stall(reading, microseconds(as_of))):
        yield predictions_stalled(silence)


def predictions_stalled(silence: int) -> Finding:
    """Return the finding that no prediction has come for `silence` microseconds."""
    return Finding.of("predictions_stalled", silence=timedelta(microseconds=int(silence)))


def _length(reading: Reading, places: int) -> timedelta | int:
    """Return a length of the stream as a duration or, if its rows have no times, as rows."""
    return timedelta(microseconds=int(places)) if reading.is_timed else places
