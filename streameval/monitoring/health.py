"""Health: the findings that answer whether the model is all right, each with its next step.

Only harm is "failing". "ok" is said only when the model was seen to beat guessing, the newest rows
rule out a large fall, and nothing casts doubt on that. Advice names only options that both
`evaluate` and `monitor` have, and says if a state cannot take one.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from streameval.errors import Message, keyword, option
from streameval.evaluation.times import DAY, HOUR, NO_TIME, SECOND, duration_text, microseconds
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
from streameval.monitoring.report import NEEDS_NEW_STATE, Finding, Health, Report

MOST_UNMATCHED = 0.1  # of the newest labels
MOST_SKIPPED = 0.05  # of the newest predictions, or labels
MOST_MISSED = 0.1  # the fall in ROC-AUC that the newest rows must rule out, for "ok"
HELD = 0.05  # and the one that the rows since a shift must, to show that the model held

_SOME_ROWS, _SOME_OF_EACH_CLASS = 100, 10  # fewer may well be ranked without a fault
_EMPTY_REFERENCE = Finding(
    "reference_empty",
    "warning",
    Message(
        "No row in the span of ",
        option("reference"),
        " is known to be positive, so the history outside incidents serves in its place. Check "
        "its dates.",
    ),
)


def health_of(
    report: Report, reading: Reading, standing: Standing, recent: Mapping[str, Counter[str]]
) -> Health:
    """Return a report's health. `recent` counts what became of the newest rows and labels."""
    findings = [*alarm_findings(report.alarms), *_of_skill(report, standing)]
    could_miss = _could_miss(report, standing)
    if not findings:  # or else they say more
        findings += _of_standing(report, reading, standing, could_miss)
    if not any(finding.status == "failing" for finding in findings):
        findings += _of_nowcast(report)
    findings += _of_shifts(report, standing)
    findings += [*_of_delays(report), *_of_rows(report, recent), *_of_set_up(report)]
    findings += _of_feeds(report, reading)
    if standing.lacks_pinned_rows and report.overall.n:
        findings.append(_EMPTY_REFERENCE)
    return Health(could_miss=could_miss).plus(findings)


def health_of_totals(report: Report) -> Health:
    """Return the health of rows of which only the overall figures are known."""
    return Health().plus([*_of_skill(report, Standing()), *_of_set_up(report)])


def alarm_findings(alarms: Sequence[Alarm]) -> Iterator[Finding]:
    """Yield one finding for all the active alarms that tell of harm, in the gravest one's words."""
    if harms := [alarm for alarm in alarms if alarm.active and kind_named(alarm.kind).is_harm]:
        incidents = len({alarm.incident for alarm in harms})
        more = f" {incidents:,} incidents are open in all." if incidents > 1 else ""
        yield Finding("alarm", "failing", _gravest(harms).message + more)


def _gravest(alarms: Sequence[Alarm]) -> Alarm:
    return min(alarms, key=lambda alarm: (alarm.segment is not None, KINDS.index(alarm.kind)))


def _of_shifts(report: Report, standing: Standing) -> Iterator[Finding]:
    """A change of scores or prevalence is a warning, until labels show that the ranking held."""
    told = {incident.id for incident in report.incidents if incident.status == "open"}
    shifts = [
        alarm
        for alarm in report.alarms
        if alarm.active
        and not kind_named(alarm.kind).is_harm
        and alarm.incident not in told
        and standing.could_miss_since(_onset(alarm)) > HELD
    ]
    if shifts:
        words = f"{_gravest(shifts).message} Labels do not yet show whether the ranking has held."
        yield Finding("shift", "warning", words)


def _onset(alarm: Alarm) -> int:
    return microseconds(alarm.onset_time) if alarm.onset_time else alarm.onset_row


def _could_miss(report: Report, standing: Standing) -> float:
    """Return the largest fall that the newest rows allow: by `now`, or at equal label age.

    A span that a deployment has cut short of the recent window says too little.
    """
    now, reference, recent = report.now, report.reference, standing.recent
    if not (now and reference and reference.is_mature) or math.isnan(now.roc_auc.value):
        return standing.could_miss
    if recent and now.start_time and now.end_time:
        length = microseconds(now.end_time) - microseconds(now.start_time)
        if 2 * length < recent.length:
            return standing.could_miss
    return max(reference.roc_auc - now.roc_auc.interval[0], standing.could_miss if recent else 0.0)


def _of_standing(
    report: Report, reading: Reading, standing: Standing, could_miss: float
) -> Iterator[Finding]:
    now, reference = report.now, report.reference
    if window := standing.below:
        basis = " at this label age" if window.growth > 1 else ""
        yield Finding(
            "below_reference", "warning",
            f"The newest {_length(reading, window.length)} read ROC-AUC {window.roc_auc:.3f}, "
            f"against {window.usual:.3f} for the reference{basis}. That is beyond chance, but not "
            "yet beyond how far this stream may wander. Look at the newest mistakes.",
        )  # fmt: skip
    elif now and reference and now.roc_auc.interval[1] < reference.roc_auc - HELD:
        why = "No alarm bears that out yet."
        if reading.triangle.maturity and not reading.has_label_times:
            why = "Their labels have no times, so the alarms wait until these rows are mature."
        words = f"The newest rows come to ROC-AUC {now.roc_auc.value:.3f}, against "
        words += f"{reference.roc_auc:.3f} for the reference. {why} Look at the newest mistakes."
        yield Finding("below_reference", "warning", words)
    elif could_miss > MOST_MISSED:
        words = f"The newest rows do not rule out a fall in ROC-AUC of {could_miss:.2f}."
        yield Finding("not_enough_data", "unknown", f"{words} Wait for more labelled rows.")
    elif math.isnan(could_miss) and not _is_one_measured_span(report.now):
        words = "The newest rows cannot be held against earlier ones yet."
        yield Finding("not_enough_data", "unknown", f"{words} Wait for more labelled rows.")


def _is_one_measured_span(now: Level | None) -> bool:
    """Return whether the newest rows are all the rows, so that there are none to compare with."""
    if now is None or now.start_row:
        return False
    return now.is_estimate or not math.isnan(now.roc_auc.value)


def _of_skill(report: Report, standing: Standing) -> Iterator[Finding]:
    """The model must have been seen to beat guessing, and its newest rows must not guess."""
    overall = report.overall
    negatives = overall.n - overall.positives
    # A rare negative limits what a ranking can show as much as a rare positive does.
    rarer = overall.positives * negatives / max(overall.n, 1)
    error = guessing_error(rarer)
    is_shown = rarer >= _SOME_OF_EACH_CLASS and overall.roc_auc > 0.5 + BETTER * error
    if window := standing.like_guessing():
        before = f", against {window.usual:.2f} before them"
        yield _like_guessing("The newest rows", window.roc_auc, before)
    elif is_shown or standing.beats_guessing:
        return
    elif rarer >= FEWEST_POSITIVES and overall.roc_auc + 2 * error < NEAR_CHANCE:
        yield _like_guessing(f"The {overall.positives:,} positives", overall.roc_auc)
    else:
        words = f"With {overall.positives:,} positives and {negatives:,} negatives scored, it is "
        words += "too early to tell the model from guessing. "
        advice = "Wait for more labelled rows."
        if report.rows.unlabelled and overall.positives and not negatives:
            advice = "If only positives get labels, pass " + option("silence", "negative") + "."
        yield Finding("not_enough_data", "unknown", words + advice)


def _like_guessing(rows: str, roc_auc: float, before: str = "") -> Finding:
    how = "no better than by guessing"
    advice = "its features arrive, and that its scores still vary"
    if roc_auc < 0.35:
        how = "backwards"
        advice = "a higher score means positive, and the class of " + keyword("positive")
    words = Message(
        f"{rows} rank {how}: ROC-AUC is about {roc_auc:.2f}{before}. Check that ", advice, "."
    )
    return Finding("no_better_than_chance", "failing", words)


def _of_nowcast(report: Report) -> Iterator[Finding]:
    nowcast = report.nowcast
    if nowcast and nowcast.projected_decay:
        area = nowcast.roc_auc
        yield Finding(
            "projected_decay", "warning",
            "Once their labels are in, the recent rows are likely to read ROC-AUC "
            f"{area.value:.2f} ({area.interval[0]:.2f} to {area.interval[1]:.2f}), well under the "
            "reference. Look among the newest mistakes for a new kind of positive.",
        )  # fmt: skip


def _of_delays(report: Report) -> Iterator[Finding]:
    if (nowcast := report.nowcast) and nowcast.label_delay_changed:
        advice = "Ask what changed in how they are reported: recent figures may mislead meanwhile."
        yield Finding("label_delay_changed", "warning", f"{_sentence(nowcast.withheld)} {advice}")


def _of_rows(report: Report, recent: Mapping[str, Counter[str]]) -> Iterator[Finding]:
    unmatched, read = recent["labels"]["unmatched"], recent["labels"]["read"]
    if report.rows.read and unmatched > MOST_UNMATCHED * read:
        words = Message(
            f"{unmatched:,} of the newest {read:,} labels match no prediction, so the figures "
            "lack them. Check that both have the same ids; if 03 is 3, pass ",
            option("id_format", "number"),
            f". {NEEDS_NEW_STATE} A label also matches none if its prediction is not in this log, "
            "is past the retention, or was in another state before a merge.",
        )
        yield Finding("labels_unmatched", "warning", words)
    invalid = "invalid. Mend them at their source."
    late = "past the retention. Send them in time order, or lengthen " + option("retention")
    late += f". {NEEDS_NEW_STATE}"
    reused = "their ids had been used for rows with other scores or times. Give each row an id of "
    reused += "its own. If they are corrections, give them to a daily job with " + option("replace")
    timeless = "they have no time, though earlier rows had. They count in the overall figures, but "
    timeless += "in no alarm, and not in how the model does now. Mend their times at their source."
    causes = {"invalid": invalid, "too_late": late, "reused": reused + ".", "timeless": timeless}
    for cause, why in causes.items():
        for noun, counts in recent.items():
            if counts[cause] > MOST_SKIPPED * counts["read"]:
                skipped = f"{counts[cause]:,} of the newest {counts['read']:,} {noun} were skipped"
                yield Finding("rows_skipped", "warning", Message(skipped, " as ", why))
                return


def _of_set_up(report: Report) -> Iterator[Finding]:
    bins, threshold = bins_of(report.curve), report.settings.threshold
    is_outside = len(bins.low) > 1 and not bins.low[-1] < threshold <= bins.high[0]
    flags_all = is_outside and threshold <= bins.low[-1]
    # Another share is flagged if logged decisions overrule it, or earlier rows had another.
    is_new = any(change.setting == "threshold" for change in report.setting_changes)
    is_in_use = is_new or report.overall.confusion.flag_rate == flags_all
    if is_outside and is_in_use and report.overall.n >= _SOME_ROWS // 5:
        words = Message(
            f"The threshold, {threshold:g}, flags {'every' if flags_all else 'no'} row, as the "
            f"scores run from {bins.low[-1]:g} to {bins.high[0]:g}. So recall, precision and cost "
            "say nothing of the model: pass the one in use as ",
            keyword("threshold"),
            ".",
        )
        yield Finding("threshold_outside_scores", "warning", words)
    if (cut := _cut_that_gives_the_labels(report)) is not None:
        words = Message(
            f"Every row with a score over {cut:.6g} is positive, and every row under it negative, "
            "so the label may be the model's own prediction. If so, these figures say nothing of "
            "the model: name the true class with ",
            keyword("label"),
            ".",
        )
        yield Finding("label_is_prediction", "warning", words)


def _cut_that_gives_the_labels(report: Report) -> float | None:
    """But for ties at it."""
    figures, curve = report.overall, report.curve
    rarer = min(figures.positives, figures.n - figures.positives)
    if figures.n < _SOME_ROWS or rarer < _SOME_OF_EACH_CLASS or not figures.roc_auc > 0.99:
        return None
    if not figures.is_exact and figures.roc_auc_bounds[0] < 1:
        return None
    last_positive = int(curve.tp.searchsorted(curve.tp[-1]))
    return None if curve.fp[last_positive - 1] else float(curve.thresholds[last_positive])


def _of_feeds(report: Report, reading: Reading) -> Iterator[Finding]:
    """A feed is judged against its own habit, so a weekly export is no stall."""
    if stall := label_stall(reading):
        rows = f"{stall.rows} row" if stall.rows else "row"
        words = Message(
            f"No {rows} has been given a label during the newest "
            f"{_length(reading, stall.silence)}. That is far longer than usual. "
            "Check the label feed."
        )
        if reading.is_timed and reading.label_clock == NO_TIME:
            words += " If labels take that long, say so with " + keyword("maturity")
            words += f". {NEEDS_NEW_STATE}"
        yield Finding("labels_stalled", "warning", words)
    as_of = report.settings.as_of
    if as_of and (silence := prediction_stall(reading, microseconds(as_of))):
        yield predictions_stalled(silence)


def predictions_stalled(silence: int) -> Finding:
    words = f"No prediction has come for {_rounded(silence)}, which is far longer than usual, so "
    words += "this report is out of date. Check the model's own service and its feed."
    return Finding("predictions_stalled", "warning", words)


def _length(reading: Reading, places: int) -> str:
    """Return a length of the stream in words, such as "7 days of rows" or "5,000 rows"."""
    return f"{_rounded(places)} of rows" if reading.is_timed else f"{places:,} rows"


def _rounded(length: int) -> str:
    unit = next((unit for unit in (DAY, HOUR, 60 * SECOND) if length >= 2 * unit), SECOND)
    return f"{length // DAY} days" if unit == DAY else duration_text(max(length // unit, 1) * unit)


def _sentence(clause: str | None) -> str:
    return f"{clause[0].upper()}{clause[1:]}." if clause else ""
