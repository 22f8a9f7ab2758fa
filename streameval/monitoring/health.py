"""Health: the findings that answer whether the model is all right, each with its next step.

"ok" is said only when the model was seen to beat guessing, and nothing casts doubt on that. Advice
names only options that both `evaluate` and `monitor` have, and says if a state cannot take one.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from streameval.drift import KINDS, Alarm
from streameval.errors import Message, keyword, option
from streameval.evaluation.times import DAY, HOUR, NO_TIME, SECOND, duration_text, microseconds
from streameval.explain import Evidence
from streameval.metrics.curve import bins_of
from streameval.monitoring.chance import Placed, ScoreSample, Skill, skill_of
from streameval.monitoring.report import NEEDS_NEW_STATE, Finding, Health, Report

MOST_UNMATCHED = 0.1  # of the newest labels
MOST_SKIPPED = 0.05  # of the newest predictions, or labels
MOST_OUT_OF_ORDER = 0.1  # of all pairs of rows; in a shuffled log it is nearly a half

_HABIT = 35 * DAY  # a feed's longest silence in so long is what is usual for it
_UNUSUAL = 2  # times that silence, for a stall
_FEWEST_ARRIVALS = 4
_PATIENCE = 7 * DAY  # with a label feed whose habit is not known
_TELLING = 15  # positives, by which a good model has shown itself
_SOME_ROWS, _SOME_OF_EACH_CLASS = 100, 10  # fewer may well be ranked without a fault


def health_of(
    report: Report,
    evidence: Evidence | None = None,
    sample: ScoreSample | None = None,
    recent: Mapping[str, Counter[str]] | None = None,
    *,
    has_label_times: bool = False,
) -> Health:
    """From a report and, for a monitor, its settled evidence, score sample and recent counts."""
    findings = list(alarm_findings(report.alarms))
    if evidence and sample and (why := _why_rows_seem_out_of_order(report, evidence, sample)):
        findings = list(_of_order(why, findings))
    findings += _of_skill(report, _skill(report, evidence, sample))
    findings += [*_of_nowcast(report), *(_of_rows(report, recent) if recent else ())]
    findings += _of_set_up(report)
    if evidence:
        findings += _of_feeds(report, evidence, has_label_times)
    return Health().plus(findings)


def alarm_findings(alarms: Sequence[Alarm]) -> Iterator[Finding]:
    """One for all the active alarms, in the words of the gravest."""
    if active := [alarm for alarm in alarms if alarm.active]:
        first = min(active, key=lambda it: (it.segment is not None, KINDS.index(it.kind)))
        more = f" {len(active):,} alarms are active in all." * (len(active) > 1)
        yield Finding("alarm", "failing", first.message + more)


def _why_rows_seem_out_of_order(
    report: Report, evidence: Evidence, sample: ScoreSample
) -> str | None:
    """Only alarms depend on the order, so a test set that raises none may be sorted by label."""
    statuses = set(report.drift_status.values())
    if statuses & {"watching", "alarm"} and sample.share_out_of_order() > MOST_OUT_OF_ORDER:
        return "The rows are not in time order"
    if any(alarm.active for alarm in report.alarms):
        kept = evidence.pieces[0].rows
        rows = kept.column("row")[kept.label == 1]
        if len(rows) >= _TELLING and np.ptp(rows) < len(rows):
            return "The rows seem sorted by label, as the positives all come together"
    return None


def _of_order(why: str, alarms: Sequence[Finding]) -> Iterator[Finding]:
    for it in alarms:
        yield replace(it, message=f"The order of the rows may be all that is wrong. {it.message}")
    words = Message(
        f"{why}. Alarms take rows as they come, so they may be false or miss a change. Give the "
        "rows oldest first, or turn alarms off with ",
        Message("drift=False", flags="--no-drift"),
        ".",
    )
    yield Finding("rows_out_of_order", "warning", words)


def _skill(report: Report, evidence: Evidence | None, sample: ScoreSample | None) -> Skill:
    """By single positives or, where they were not kept or are few, by whole periods."""
    if evidence and sample and sample.pieces:
        rows, others = evidence.pieces[0].rows, sample.pieces[0]
        since = rows.column("row") >= others.column("row")[0]
        place = "time" if evidence.is_timed else "row"
        placed = Placed.among(rows.take((rows.label == 1) & since), others, place)
        skill = skill_of(placed)
        if skill.is_lost or skill.is_shown:
            return skill
        if evidence.cut_by == "retention" and len(placed.positives) >= _TELLING:
            by_periods = _skill(report, None, None)  # which are too old to vouch for the model
            return by_periods if by_periods.is_lost else Skill(False, positives=len(placed.weight))
    snapshots = [period.snapshot for period in report.periods]
    for parts in (snapshots, [report.overall]):
        ranked = [it for it in parts if not math.isnan(it.roc_auc)]
        if ranked:
            # A rare negative limits what a ranking can show as much as a rare positive does.
            counts = np.array([it.positives * (1 - it.positives / it.n) for it in ranked])
            return skill_of(Placed(np.array([it.roc_auc for it in ranked]), counts, counts, counts))
    return Skill(is_shown=False)


def _of_skill(report: Report, skill: Skill) -> Iterator[Finding]:
    overall = report.overall
    if skill.is_lost:
        is_backwards = skill.roc_auc < 0.35
        before = "" if math.isnan(skill.before) else f", against {skill.before:.2f} before them"
        advice = "Check that its features arrive, and that its scores still vary."
        if is_backwards:
            advice = (
                "Check that a higher score means positive, and the class of "
                + keyword("positive")
                + "."
            )
        words = (
            f"The newest {skill.positives:,} positives rank "
            f"{'backwards' if is_backwards else 'no better than by guessing'}: ROC-AUC is about "
            f"{skill.roc_auc:.2f}{before}. "
        )
        yield Finding("no_better_than_chance", "failing", words + advice)
    elif not skill.is_shown and skill.positives:
        words = f"The {skill.positives:,} positives within the retention do not show that the "
        words += "model beats guessing. Check its scores, or lengthen "
        words += option("retention") + f". {NEEDS_NEW_STATE}"
        yield Finding("not_enough_data", "unknown", words)
    elif not skill.is_shown or math.isnan(overall.roc_auc):
        negatives = overall.n - overall.positives
        words = f"With {overall.positives:,} positives and {negatives:,} negatives scored, it is "
        words += "too early to tell the model from guessing. "
        advice = "Wait for more labelled rows."
        if report.rows.unlabelled and overall.positives and not negatives:
            advice = "If only positives get labels, pass " + option("silence", "negative") + "."
        yield Finding("not_enough_data", "unknown", words + advice)


def _of_nowcast(report: Report) -> Iterator[Finding]:
    nowcast = report.nowcast
    if nowcast and nowcast.projected_decay:
        area = nowcast.roc_auc
        yield Finding(
            "projected_decay", "warning",
            "Once their labels are in, the recent rows are likely to read ROC-AUC "
            f"{area.value:.2f} ({area.interval[0]:.2f} to {area.interval[1]:.2f}), well under the "
            "mature level. Look among the newest mistakes for a new kind of positive.",
        )  # fmt: skip
    if nowcast and nowcast.label_delay_changed:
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
    for cause, why in (("invalid", invalid), ("too_late", late)):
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


def _of_feeds(report: Report, evidence: Evidence, has_label_times: bool) -> Iterator[Finding]:
    """A feed is judged against its own habit, so a weekly export is no stall."""
    settings, newest = report.settings, microseconds(report.newest_time)
    if why := _why_labels_seem_stalled(report, evidence, has_label_times):
        words = Message(_sentence(why), " That is far longer than usual. Check the label feed.")
        if evidence.is_timed and not has_label_times:
            words += " If labels take that long, say so with " + keyword("maturity")
            words += f". {NEEDS_NEW_STATE}"
        yield Finding("labels_stalled", "warning", words)
    if settings.as_of and evidence.is_timed and evidence.traffic:
        traffic, silence = evidence.traffic[0], microseconds(settings.as_of) - newest
        busy = (traffic.first + np.flatnonzero(traffic.weights[:, 0] > 0)) * traffic.step
        if silence > HOUR and _stall(busy + evidence.offset, newest + silence, silence, _HABIT):
            yield predictions_stalled(silence)


def _why_labels_seem_stalled(
    report: Report, evidence: Evidence, has_label_times: bool
) -> str | None:
    rows, maturity = report.rows, _length(report.settings.maturity)
    if report.nowcast and report.nowcast.labels_stalled:
        return report.nowcast.withheld
    if not (silent := rows.unlabelled + rows.assumed_negative):
        return None
    kept = evidence.pieces[0].rows
    positives = kept.take(kept.label == 1)
    if not evidence.is_timed:
        silence = _stall(positives.column("row"), rows.scored + rows.unlabelled - 1, silent)
        return f"none of the newest {silence:,} rows is labelled positive" if silence else None
    if not evidence.traffic:
        return None
    newest, clock = microseconds(report.newest_time), microseconds(report.label_clock)
    start = max(evidence.start, evidence.offset + evidence.traffic[0].extent[0])
    patience = min(max(_PATIENCE, maturity), evidence.retention or math.inf)

    def stall(times: np.ndarray, now: int, most: int) -> int:
        """A new feed, or one whose rows have expired, has no habit but its first few waits."""
        times = np.unique(times[(times != NO_TIME) & (times <= now)])
        if len(times) >= _FEWEST_ARRIVALS:
            return _stall(times, now, most, _HABIT)
        waits = np.diff([start, *times, now])
        silence = min(most, int(waits[-1]))
        is_long = silence + newest - now >= patience
        return silence * bool(is_long and silence > _UNUSUAL * waits[:-1].max(initial=0))

    if clock == NO_TIME:
        if newest - start >= patience:
            return f"no label has come in {_rounded(newest - start)} of predictions"
    elif not has_label_times:  # such labels may each take as long as the maturity
        if stall(positives.column("time"), newest - maturity, newest - maturity - clock):
            return f"no row of the last {_rounded(newest - clock)} has a label"
    elif stall(positives.column("label_time"), newest, newest - clock):
        return f"no label has come in the last {_rounded(newest - clock)} of predictions"
    return None


def predictions_stalled(silence: int) -> Finding:
    words = f"No prediction has come for {_rounded(silence)}, which is far longer than usual, so "
    words += "this report is out of date. Check the model's own service and its feed."
    return Finding("predictions_stalled", "warning", words)


def _stall(arrivals: np.ndarray, now: int, most: int, habit: int | None = None) -> int:
    """The silence before `now`, of at most `most`, if that is far longer than usual; or else 0.

    That is twice the longest gap within the `habit` and, for an irregular feed, ten times the mean.
    """
    arrivals = np.unique(arrivals[(arrivals != NO_TIME) & (arrivals <= now)])
    if len(arrivals) < _FEWEST_ARRIVALS:
        return 0
    first = arrivals.searchsorted(arrivals[-1] - habit) if habit else 0
    gaps = np.diff(arrivals[min(first, max(len(arrivals) - 50, 0)) :])
    silence = min(most, now - int(arrivals[-1]))
    # Among few random gaps the longest may by chance be short, so their mean counts too.
    is_regular = gaps.std() < gaps.mean() / 3
    usual = max(gaps.max(), 0 if is_regular else 5 * gaps.mean())
    return silence if silence > _UNUSUAL * usual else 0


def _length(duration: timedelta | None) -> int:
    return (duration or timedelta()) // timedelta(microseconds=1)


def _rounded(length: int) -> str:
    unit = next((unit for unit in (DAY, HOUR, 60 * SECOND) if length >= 2 * unit), SECOND)
    return f"{length // DAY} days" if unit == DAY else duration_text(max(length // unit, 1) * unit)


def _sentence(clause: str | None) -> str:
    return f"{clause[0].upper()}{clause[1:]}." if clause else ""
